//! A thread's share of each channel, and how it catches up with what other threads have changed.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use caliper_format::{NodeId, RecordBuf, Value};
use hashbrown::HashMap;

use super::State;
use super::outside::Outside;
use super::quick::tier;
use crate::clock::Ticks;
use crate::event::began_in_window;
use crate::os;
use crate::plan::{NO_NODE, Samples, SnapshotMode};
use crate::recording::{Hint, Journal, Mark, Tallies};
use crate::runtime::{CallContext, Callback, Channel, Subscription, Thread, ThreadService};
use crate::tree::Node;

/// A thread's share of one channel. The fields that the quick path uses come first.
#[repr(C)]
pub(super) struct ThreadChannel {
    pub mode: SnapshotMode,
    /// The least [`tier`] that can serve its events.
    pub tier: u8,
    /// The outer context that its snapshots show.
    pub outer: NodeId,
    /// The time of the previous snapshot, less any time for which the channel was inactive.
    pub previous: Ticks,
    pub tallies: Tallies,
    pub journal: Journal,
    /// When the latest collection window opened, if the thread was there.
    pub resumed: Ticks,
    has_inclusive_times: bool,
    /// Between the quick path's check and its change: the position of the event's tally.
    pub room: usize,
    pub amount_hint: Hint,
    pub channel: Arc<Channel>,
    pub parts: Vec<Box<dyn ThreadService>>,
    /// For each of the channel's services that has a part: its position among those.
    pub part_of: Vec<Option<usize>>,
    /// The part whose level tallies keep, and those that hear of hooks.
    level: Option<usize>,
    pub hearing: Vec<usize>,
    pub is_active: bool,
    /// Whether the channel's services have yet to hear that it is active.
    is_starting: bool,
    /// How much of the channel's inactive time `previous` has been moved by.
    pub paused: Ticks,
    /// A copy of the channel's own blackboard, if its snapshots show that.
    pub own: RecordBuf,
    /// Whether the thread is in a branch that the plan's filter passes, or there is no such filter.
    pub is_inside: bool,
    /// The same for some nodes.
    in_branch: HashMap<NodeId, bool>,
    pub outside: Outside,
    /// The channel's subscription, if it has callbacks for snapshots.
    pub subscription: Option<&'static Subscription>,
}

impl ThreadChannel {
    fn new(channel: &Arc<Channel>, thread: &Thread, previous: Ticks, paused: Ticks) -> ThreadChannel {
        let (plan, mut parts) = (&channel.plan, Vec::new());
        let mut add = |part| {
            parts.push(part);
            parts.len() - 1
        };
        let part_of: Vec<_> = channel.services.iter().map(|service| service.for_thread().map(&mut add)).collect();
        let hearing = part_of.iter().zip(&plan.declarations).filter(|(_, declared)| declared.hears_hooks);
        let (level, has_inclusive_times) =
            (plan.levels().find_map(|service| part_of[service]), plan.has_inclusive_times());
        let (tallies, journal, room, amount_hint, own, in_branch) = Default::default();
        ThreadChannel {
            mode: plan.mode,
            tier: tier::FULL,
            outer: NO_NODE,
            previous,
            tallies,
            journal,
            resumed: 0,
            has_inclusive_times,
            room,
            amount_hint,
            channel: channel.clone(),
            parts,
            level,
            hearing: hearing.filter_map(|(part, _)| *part).collect(),
            part_of,
            is_active: false,
            is_starting: false,
            paused,
            own,
            is_inside: true,
            in_branch,
            outside: Outside::new(channel, thread, previous),
            subscription: None,
        }
    }

    /// Chooses how its snapshots are taken. Its tallies and its journal must be settled.
    fn choose_mode(&mut self, has_counter: bool) {
        let plan = &self.channel.plan;
        self.subscription = self.channel.subscription(Callback::OF_SNAPSHOTS);
        self.mode = if self.subscription.is_some() { SnapshotMode::General } else { plan.mode };
        self.tier = match self.mode {
            _ if plan.events.is_none() => tier::IDLE,
            SnapshotMode::Tally if has_counter && self.level.is_none() && !self.has_inclusive_times => tier::TALLY,
            SnapshotMode::Journal if has_counter => tier::JOURNAL,
            _ => tier::FULL,
        };
    }

    /// Counts a snapshot in the tally at a position. With an attribute, the amount is a value of that.
    #[inline(always)]
    pub fn tally(&mut self, position: usize, now: Ticks, amount: Option<(Option<NodeId>, i64)>) -> Option<()> {
        let tally = self.tallies.at(position)?;
        let previous = self.previous;
        tally.count(&mut self.previous, now);
        if let Some((attribute, amount)) = amount {
            tally.attribute = attribute;
            tally.amounts.add(amount);
        }
        if let Some(part) = self.level {
            tally.levels.add(self.parts.get_mut(part)?.level([previous, now]) as i64);
        }
        Some(())
    }

    /// The same for an event.
    #[inline(always)]
    pub fn tally_event(&mut self, position: usize, mark: &Mark, now: Ticks) -> Option<()> {
        let began = self.has_inclusive_times.then(|| began_in_window(mark.kind, mark.began, self.resumed));
        let began = began.filter(|&began| began >= self.channel.plan.origin);
        self.tally(position, now, began.map(|began| (None, now.saturating_sub(began) as i64)))
    }

    pub fn has_branch_filter(&self) -> bool {
        self.channel.plan.events.as_ref().is_some_and(|trigger| trigger.branches.is_some())
    }

    pub fn starts_branch(&self, value: Value<'_>) -> bool {
        let filter = self.channel.plan.events.as_ref().and_then(|trigger| trigger.branches.as_ref());
        matches!((filter, value), (Some(passes), Value::String(name)) if passes(name))
    }

    /// Whether a node or any around it starts a branch.
    pub fn is_in_branch(&mut self, tip: Option<&'static Node>) -> bool {
        let Some(tip) = tip else { return false };
        let known = |node: &Node| {
            self.in_branch.get(&node.id).copied().or_else(|| self.starts_branch(node.value).then_some(true))
        };
        let is_inside = tip.branch().find_map(known).unwrap_or(false);
        self.in_branch.insert(tip.id, is_inside);
        is_inside
    }
}

impl State {
    /// For the thread itself, when it enters.
    #[inline]
    pub(in crate::runtime) fn catch_up(&mut self, context: CallContext, is_stale: bool) {
        self.context = context;
        if is_stale {
            self.thread().is_stuck.store(false, Ordering::Release);
            self.refresh();
            (self.runtime.callbacks.on_refresh)();
        }
    }

    /// Catches up with the runtime's channels and the blackboards that threads share.
    #[cold]
    pub(in crate::runtime) fn refresh(&mut self) {
        let (runtime, thread) = (self.runtime, self.thread());
        self.process.ownership.take_if(|_| !runtime.process.is_owned_by(thread));
        if thread.has_jumped.swap(false, Ordering::Relaxed) {
            self.publish_tips();
            self.channels_version = 0;
        }
        if self.started == 0 {
            self.started = runtime.clock.now();
        }
        self.take_samples(Samples::Announced);
        let have_changed = runtime.channels_version.load(Ordering::Acquire) != self.channels_version;
        if !have_changed {
            return self.follow_blackboards();
        }
        os::on_own_stack(|| {
            self.follow_channels();
            self.follow_blackboards();
            self.start_channels();
            self.take_samples(Samples::Announced);
        });
    }

    fn follow_blackboards(&mut self) {
        self.copy_channel_blackboards();
        if self.active > 0 {
            self.follow_process();
        }
    }

    fn copy_channel_blackboards(&mut self) {
        let mut has_any = false;
        for own in self.channels.iter_mut().filter(|own| own.channel.plan.scopes.channel) {
            own.own.clear();
            own.channel.capture(&mut own.own);
            has_any = true;
        }
        if has_any {
            self.values_version += 1;
            self.follow_values();
        }
    }

    /// Catches up with what other threads have done to the process's blackboard.
    pub(super) fn follow_process(&mut self) {
        if self.copy_process() {
            self.values_version += 1;
            self.follow_values();
        }
        self.follow_branch_filters();
    }

    fn start_channels(&mut self) {
        let (thread, context, mut started) = (self.thread(), self.context, Vec::new());
        for position in 0..self.active {
            let own = &mut self.channels[position];
            if own.is_starting {
                own.parts.iter_mut().for_each(|part| part.start(thread, context));
                started.push(own.channel.clone());
                let shown = (own.outer != NO_NODE).then(|| self.runtime.tree.get(own.outer));
                let outer = own.parts.iter_mut().fold(shown, |outer, part| part.outer_at_start(thread, outer));
                if outer.map_or(NO_NODE, |node| node.id) != own.outer {
                    self.show_outer(position, outer);
                    self.follow_branch_filters();
                }
            }
        }
        started.iter().flat_map(|channel| &channel.services).for_each(|service| service.on_thread_activate(self));
    }

    fn follow_channels(&mut self) {
        (0..self.channels.len()).for_each(|position| self.settle(position, true));
        let (has_counter, thread) = (self.runtime.clock.is_counter(), self.thread());
        let channels = self.runtime.channels.lock();
        self.channels_version = self.runtime.channels_version.load(Ordering::Acquire);
        self.channels.retain(|own| channels.iter().any(|channel| channel.id == own.channel.id));
        for channel in channels.iter() {
            let paused = channel.paused();
            let own = match self.channels.iter().position(|own| own.channel.id == channel.id) {
                Some(position) => &mut self.channels[position],
                None => {
                    let previous = self.started.max(channel.plan.origin + paused);
                    let outer = self.flow.context.regions.map_or(NO_NODE, |node| node.id);
                    self.channels
                        .push(ThreadChannel { outer, ..ThreadChannel::new(channel, thread, previous, paused) });
                    self.channels.last_mut().expect("it has just been added")
                }
            };
            own.is_starting = !own.is_active || own.paused != paused;
            own.previous += paused - std::mem::replace(&mut own.paused, paused);
            if std::mem::replace(&mut own.is_active, channel.is_active()) && !own.is_active {
                own.parts.iter_mut().for_each(|part| part.pause());
            }
            own.choose_mode(has_counter);
        }
        self.backlog.follow(channels.iter().map(Arc::as_ref));
        thread.has_one_listener.store(self.backlog.only_listener.is_some(), Ordering::Relaxed);
        self.channels.sort_by_key(|own| (!own.is_active, own.channel.plan.events.is_none(), own.channel.id));
        self.active = self.channels.partition_point(|own| own.is_active);
        self.polls_samples = self.channels.iter().any(|own| own.channel.plan.samples == Samples::Polled);
        let active = &self.channels[..self.active];
        self.loop_channels =
            (0..active.len()).filter(|&position| active[position].channel.plan.has_loop_trigger()).collect();
        let tier = match active {
            [_, second, ..] if second.tier != tier::IDLE => tier::FULL,
            _ => active.first().map_or(tier::IDLE, |first| first.tier),
        };
        self.thread().tier.store(tier, Ordering::Relaxed);
        self.routing.restamp();
    }

    /// Lets services finish what they do on this thread.
    pub(in crate::runtime) fn prepare_for_flush(&mut self) {
        let channels: Vec<_> = self.channels.iter().map(|own| own.channel.clone()).collect();
        channels.iter().flat_map(|channel| &channel.services).for_each(|service| service.on_thread_flush(self));
    }

    /// Gives a channel's services all that this thread has for them.
    pub(in crate::runtime) fn hand_over(&mut self, is_wanted: impl Fn(&Channel) -> bool) {
        for position in 0..self.channels.len() {
            if is_wanted(&self.channels[position].channel) {
                self.settle(position, true);
                self.channels[position].parts.iter_mut().for_each(|part| part.hand_over());
            }
        }
    }

    pub(super) fn forget_channels(&mut self) {
        self.channels.clear();
        (self.active, self.channels_version, self.started) = (0, 0, 0);
    }
}
