//! One vendor's GPUs as a source of activities for all channels. Any thread may use it.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use caliper_core::lock::Lock;
use caliper_core::{Runtime, Topic, tls};

use super::activity::{Activity, CounterValue, Kind, Names, Work};
use super::drainer::Drainer;
use super::feed::Feed;
use super::ledger::{Ledger, Ticket};
use super::origin;
use super::timebase::Timebase;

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
    /// Whether a channel has ever wanted the times of activities.
    pub is_traced: AtomicBool,
    timebase: Timebase,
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
            is_traced: AtomicBool::new(false),
            timebase: Timebase::new(),
        }
    }
}

impl Device {
    pub fn serve(&self, runtime: &'static Runtime) {
        self.state.runtime.get_or_init(|| runtime);
    }

    pub fn runtime(&self) -> Option<&'static Runtime> {
        self.state.runtime.get().copied()
    }

    /// For the thread that launches work. Returns its origin.
    pub fn launch(&'static self, kind: Kind, correlation: u64) -> u32 {
        let Some(runtime) = self.runtime() else { return origin::UNKNOWN };
        let number = origin::launch(runtime, &self.topics[kind as usize], correlation);
        if self.state.is_traced.load(Ordering::Relaxed) && self.state.timebase.is_due(&runtime.clock) {
            tls::guarded(|| self.state.timebase.note_launch(&runtime.clock, self.now));
        }
        number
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

    /// Gives each channel that wants activities or counters a feed.
    fn update(&'static self, runtime: &'static Runtime, feeds: &mut Vec<Feed>) {
        let channels = runtime.channels();
        feeds.retain(|feed| channels.iter().any(|channel| channel.id == feed.channel));
        for channel in &channels {
            let kinds = self.topics.each_ref().map(|topic| channel.plan.has(topic));
            let is_wanted = kinds.contains(&true) || channel.plan.has(&origin::COUNTERS);
            if is_wanted && !feeds.iter().any(|feed| feed.channel == channel.id) {
                feeds.push(Feed::new(runtime, channel, &self.names, kinds));
            }
        }
    }

    /// Gives activities to the channels that want them.
    #[inline]
    pub fn deliver(&'static self, activities: impl Iterator<Item = Activity>) {
        let act = |runtime: &'static Runtime, feeds: &mut Vec<Feed>| {
            self.update(runtime, feeds);
            self.state.timebase.read(&runtime.clock, self.now, |mut conversion| {
                activities.for_each(|activity| feeds.iter_mut().for_each(|feed| feed.take(&activity, &mut conversion)));
            });
        };
        tls::guarded(|| self.with_feeds(act));
    }

    /// The same for the counters of one kernel, from inside [`tls::guarded`].
    pub fn deliver_counters(&'static self, origin: u32, work: Work, dispatch: u64, values: &[CounterValue<'_>]) {
        self.with_feeds(|runtime, feeds| {
            self.update(runtime, feeds);
            feeds.iter_mut().for_each(|feed| feed.take_counters(origin, work, dispatch, values));
        });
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
