//! What a thread has measured since its last event, for a profile that [covers all](Channel::covers_all) of the run.
//!
//! A snapshot gives its time to the regions that are open, so only a closing one shows what follows the last mark. The
//! main thread also gets the time from before it was measured. Any other thread's time outside all regions counts only
//! between its marks, as in every profile. The rest is idle time, such as that of MPI's helpers or of a waiting team.

use caliper_format::{RecordBuf, Value};

use super::State;
use super::channels::ThreadChannel;
use super::snapshots::Occasion;
use crate::blackboard::REGIONS;
use crate::clock::Ticks;
use crate::os;
use crate::plan::{NO_NODE, Quantity, Start};
use crate::runtime::{Channel, Thread};

/// A thread's part in the time outside all regions of one channel.
#[derive(Default)]
pub(super) struct Outside {
    is_main: bool,
    /// Whether it has marked no region, so that its time between the calls that hooks see does not count.
    pub is_idle: bool,
    /// For the main thread, until it has been charged: for how long the channel was active before the thread knew of it.
    unseen: Option<Ticks>,
    /// For how long the channel had been active when the thread's time began to count.
    first: Ticks,
}

impl Outside {
    /// For a thread whose time in the channel counts from `first`.
    pub fn new(channel: &Channel, thread: &Thread, first: Ticks) -> Outside {
        let is_main = channel.covers_all && thread.id() == Some(os::main_thread_id());
        let first = channel.active_time(first);
        let unseen = is_main.then(|| channel.coverage.kept(first));
        Outside { is_main, is_idle: channel.covers_all && !is_main, unseen, first }
    }
}

impl ThreadChannel {
    pub fn note_idle(&mut self) {
        self.outside.is_idle = self.channel.covers_all && !self.outside.is_main;
    }
}

impl State {
    /// Charges the time until `now` to nothing, if the thread was idle.
    #[inline]
    pub(super) fn skip_idle_time(&mut self, position: usize, now: Ticks) {
        let own = &self.channels[position];
        if own.outside.is_idle && own.outer == NO_NODE && self.tips()[REGIONS] == NO_NODE {
            self.channels[position].previous = now;
        }
    }

    fn position_in(&self, channel: &Channel) -> Option<usize> {
        self.thread().id().and(self.channels.iter().position(|own| own.channel.id == channel.id))
    }

    /// A snapshot with no region and no measurement, for the time that no other will have, if there is any.
    fn time_outside(&mut self, position: usize) -> Option<RecordBuf> {
        let (runtime, own) = (self.runtime, &self.channels[position]);
        let lead_in = own.outside.unseen.map(|unseen| unseen + runtime.lead_in(&own.channel, &runtime.clock.rate()));
        // The edge of a window has ended the regions, so what is left lies outside them.
        let last = own.channel.inactive_since().filter(|_| own.outside.is_main);
        let time = lead_in.unwrap_or(0) + last.map_or(0, |last| last.saturating_sub(own.previous));
        if time == 0 {
            return None;
        }
        self.capture_rest(position);
        let ([_, unaligned, _, shared], mut snapshot) = (self.tips(), RecordBuf::default());
        let plan = &self.channels[position].channel.plan;
        plan.capture([NO_NODE, unaligned, NO_NODE, shared], NO_NODE, self.rest.view(), &mut snapshot);
        for (attribute, _) in plan.values(None).filter(|(_, own)| matches!(own, Quantity::Since(Start::Previous))) {
            snapshot.push(attribute.id(), Value::Uint(time));
        }
        Some(snapshot)
    }

    /// Whether the time since its last event is the thread's own to charge, and not only spent beside another's regions.
    pub(super) fn has_time_of_its_own(&mut self, position: usize) -> bool {
        let ([_, _, shared, _], own) = (self.tips(), &self.channels[position]);
        own.outside.is_main && own.outer == NO_NODE && shared == NO_NODE || self.is_in_own_region()
    }

    /// Gives the channel all that the thread has measured until now. The thread has caught up with the channel.
    pub(in crate::runtime) fn charge_all(&mut self, channel: &Channel) {
        let Some(position) = self.position_in(channel) else { return };
        if let Some(snapshot) = self.time_outside(position) {
            self.settle(position, false);
            let own = &mut self.channels[position];
            own.parts.iter_mut().for_each(|part| part.keep(snapshot.view()));
            own.previous = own.previous.max(channel.inactive_since().unwrap_or(0));
        }
        self.channels[position].outside.unseen = None;
        if self.channels[position].is_active {
            let (now, previous) = (self.runtime.clock.now(), self.channels[position].previous);
            let has_time = self.has_time_of_its_own(position);
            self.channels[position].previous = if has_time { previous } else { now };
            self.take_snapshot(position, Occasion { now, ..Occasion::default() });
        }
    }

    /// The times that [`State::charge_all`] would add, as snapshots that change nothing.
    pub(in crate::runtime) fn peek_all(&mut self, channel: &Channel) -> Vec<RecordBuf> {
        let Some(position) = self.position_in(channel) else { return Vec::new() };
        let has_time = self.channels[position].is_active && self.has_time_of_its_own(position);
        has_time
            .then(|| self.peek(position, self.runtime.clock.now()))
            .into_iter()
            .chain(self.time_outside(position))
            .collect()
    }

    /// The time from the start of the thread's first snapshot until its latest, and until now, without pauses. Only the
    /// `main` thread has one, and one that marks the process's regions in its place.
    pub(in crate::runtime) fn recorded_time(&self, channel: &Channel, main: libc::pid_t) -> Option<[Ticks; 2]> {
        let (own, thread) = (&self.channels[self.position_in(channel)?], self.thread());
        let is_marker = || self.runtime.process.marker().is_some_and(|marker| std::ptr::eq(marker, thread));
        let since_first = |time: Ticks| time.saturating_sub(channel.plan.origin + own.paused + own.outside.first);
        (thread.id() == Some(main) || is_marker()).then(|| [own.previous, self.runtime.clock.now()].map(since_first))
    }

    /// At the end of the thread. An idle one does not make a process write that has nothing else.
    pub(super) fn charge_at_end(&mut self) {
        let is_quiet = self.runtime.skips_empty_output.load(std::sync::atomic::Ordering::Relaxed);
        let is_due = |own: &&ThreadChannel| own.channel.covers_all && !(is_quiet && own.outside.is_idle);
        let due: Vec<_> = self.channels.iter().filter(is_due).map(|own| own.channel.clone()).collect();
        due.iter().for_each(|channel| self.charge_all(channel));
        for ThreadChannel { channel, .. } in &self.channels {
            if let Some([recorded, _]) = self.recorded_time(channel, os::main_thread_id()) {
                channel.coverage.note_recorded(recorded);
            }
        }
    }
}
