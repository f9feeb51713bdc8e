//! One vendor's GPUs as a source of activities for all channels. Any thread may use it.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use caliper_core::lock::Lock;
use caliper_core::{Runtime, Topic, tls};

use super::activity::{Activity, Kind, Names};
use super::drainer::Drainer;
use super::feed::Feed;
use super::ledger::{Ledger, Ticket};
use super::origin;

pub(super) struct Device {
    pub names: Names,
    /// By [`Kind`].
    pub topics: [Topic; 2],
    /// Has the vendor's library deliver what is complete or, if it is forced, all that it has.
    pub flush: fn(is_forced: bool),
    /// Reads the vendor's clock.
    pub now: fn() -> u64,
    pub state: Shared,
}

pub(super) struct Shared {
    runtime: OnceLock<&'static Runtime>,
    /// It is locked only inside [`Runtime::feed`].
    feeds: Lock<Vec<Feed>>,
    pub ledger: Ledger,
    /// How many activities the vendor's library has dropped, has given without their times, or cannot be asked for.
    pub dropped: AtomicU64,
    /// Whether the vendor's library has ever called.
    pub is_heard: AtomicBool,
    pub drainer: Drainer,
}

impl Shared {
    pub const fn new() -> Shared {
        Shared {
            runtime: OnceLock::new(),
            feeds: Lock::new(Vec::new()),
            ledger: Ledger::new(),
            dropped: AtomicU64::new(0),
            is_heard: AtomicBool::new(false),
            drainer: Drainer::new(),
        }
    }
}

impl Device {
    pub fn serve(&self, runtime: &'static Runtime) {
        self.state.runtime.get_or_init(|| runtime);
    }

    /// For the thread that launches work. Returns its origin.
    pub fn launch(&'static self, kind: Kind, correlation: u64) -> u32 {
        let runtime = self.state.runtime.get();
        runtime.map_or(origin::UNKNOWN, |runtime| origin::launch(runtime, &self.topics[kind as usize], correlation))
    }

    /// Notes that a delivery will come.
    pub fn expect(&'static self) -> Ticket {
        self.state.drainer.start(self);
        self.state.ledger.promise()
    }

    fn with_feeds(&self, act: impl FnOnce(&'static Runtime, &mut Vec<Feed>)) {
        if let Some(&runtime) = self.state.runtime.get() {
            runtime.feed(|| self.state.feeds.unless_abandoned().map(|mut feeds| act(runtime, &mut feeds)));
        }
    }

    /// Gives activities to the channels that want them.
    #[inline]
    pub fn deliver(&'static self, activities: impl Iterator<Item = Activity>) {
        let act = |runtime: &'static Runtime, feeds: &mut Vec<Feed>| {
            let (channels, rate) = (runtime.channels(), runtime.clock.rate());
            // Of a few tries, the one that was interrupted least.
            let tries = [(); 4].map(|()| (runtime.clock.now(), (self.now)(), runtime.clock.now()));
            let (before, theirs, after) =
                tries.into_iter().min_by_key(|(before, _, after)| after.abs_diff(*before)).unwrap_or_default();
            feeds.retain(|feed| channels.iter().any(|channel| channel.id == feed.channel));
            for channel in &channels {
                let kinds = self.topics.each_ref().map(|topic| channel.plan.has(topic));
                if kinds.contains(&true) && !feeds.iter().any(|feed| feed.channel == channel.id) {
                    feeds.push(Feed::new(runtime, channel, &self.names, kinds));
                }
                let offset = rate.nanoseconds(before.midpoint(after).saturating_sub(channel.plan.origin));
                feeds
                    .iter_mut()
                    .filter(|feed| feed.channel == channel.id)
                    .for_each(|feed| feed.set_shift(offset.wrapping_sub(theirs)));
            }
            activities.for_each(|activity| feeds.iter_mut().for_each(|feed| feed.take(&activity)));
        };
        tls::guarded(|| self.with_feeds(act));
    }

    pub fn hand_over(&self, channel: u64) {
        self.with_feeds(|_, feeds| feeds.iter_mut().filter(|feed| feed.channel == channel).for_each(Feed::hand_over));
    }

    /// In the child of a `fork`.
    pub fn forked(&self) {
        self.state.feeds.lock().clear();
        self.state.ledger.forked();
        self.state.dropped.store(0, Ordering::Relaxed);
    }
}
