//! Keeps the time of each region in that region, for a thread that is hard to observe.
//!
//! On a shared CPU a thread's turns can keep falling between the kernel's ticks, and the guardian can be kept from
//! looking. While its marks are far apart, such a thread is woken for each, so that it brings its ledger up to date.
//! All between two marks in a row is then known to be in one region.

use caliper_core::NO_NODE;
use caliper_format::NodeId;

use super::{Kind, Place, Target};
use crate::code::placeless::Reason;
use crate::sampler::shared::Shared;
use crate::sampler::states::Times;

/// Marks are followed until more than so many have come, each within so many nanoseconds of the one before.
const MOST_CLOSE: u8 = 5;
const CLOSE: u64 = 2_000_000;
/// A thread that waits for a CPU for so many nanoseconds on average shares it.
const LONG_QUEUE: u64 = 300_000;
const MOST_UNPLACED: usize = 16;
/// So many marks are noted while the guardian searches for a wait.
const MOST_NOTED: usize = 8;

#[derive(Default)]
pub(super) struct Marks {
    /// The time and the CPU time at the last mark that the thread has told of.
    last: [u64; 2],
    /// Whether it has been woken for the next.
    is_following: bool,
    close: u8,
    /// How many looks there have been since. Each has woken it, so it has passed no mark from the first of them on.
    pub looks: u8,
    /// While the guardian searches for a wait: when each mark came, and the region until then.
    pub noted: Option<Vec<(u64, NodeId)>>,
    /// Whether its timer has answered since.
    pub has_answered: bool,
    /// The running time of regions that were too brief to be found. It is kept for the next brief one that is.
    reserve: Times,
    /// The running time of longer ones, by region, until the thread is found there.
    unplaced: Vec<(NodeId, Times)>,
}

impl Marks {
    /// Whether the thread has passed no mark without telling, since its last look or mark.
    pub fn are_all_told(&self) -> bool {
        self.is_following || self.looks > 0
    }

    /// Ends the notes. Returns the region during a span of time if that is known, with `None` for the present one.
    pub fn region_during(&mut self, [from, until]: [u64; 2]) -> Option<Option<NodeId>> {
        let noted = self.noted.take()?;
        match noted.iter().find(|(time, _)| *time >= from) {
            Some(&(time, region)) => (time > until).then_some(Some(region)),
            None => (noted.len() < MOST_NOTED).then_some(None),
        }
    }
}

impl Target {
    /// For the thread's state, which is up to date and in this region.
    pub(super) fn follow_marks(&mut self, shared: &Shared, region: NodeId) {
        let Some(thread) = self.thread.filter(|thread| self.window.is_some() && thread.is_calling()) else { return };
        self.note_mark(shared, region);
        let noted = self.marks.noted.as_mut().filter(|noted| noted.len() < MOST_NOTED);
        let is_noting = noted.map(|noted| noted.push((self.ledger.last().time, region))).is_some();
        if self.marks.is_following || is_noting {
            thread.wake();
        }
    }

    pub(super) fn stop_following_marks(&mut self) {
        self.marks.is_following = false;
        self.ledger.owe_running(std::mem::take(&mut self.marks.reserve));
    }

    /// Pays the running time to a place in this region, or keeps it until one is found.
    fn pay_for_region(&mut self, shared: &Shared, region: NodeId, has_answered: bool) {
        let place = self.places[Kind::Running as usize].as_ref();
        let is_here = has_answered || region != NO_NODE && place.is_some_and(|place| place.region == Some(region));
        let earlier = self.marks.unplaced.iter().position(|(other, _)| *other == region);
        self.ledger.owe_running(earlier.map(|at| self.marks.unplaced.swap_remove(at).1).unwrap_or_default());
        // The process's regions may be others by then.
        let can_wait = shared.runtime.process_regions().is_none_or(|regions| regions == NO_NODE);
        if is_here || !can_wait || self.doubts > 0 || self.marks.unplaced.len() == MOST_UNPLACED {
            self.pay_all_running(shared, is_here, Reason::RunNotSeen);
        } else {
            self.marks.unplaced.push((region, self.ledger.pay_running(0)));
        }
    }

    /// Pays the time of the regions in which no place has been found.
    pub(super) fn pay_unplaced(&mut self, shared: &Shared) {
        for (region, time) in std::mem::take(&mut self.marks.unplaced) {
            let (stack, process_regions) = (vec![Reason::RunNotSeen.address()], Some(NO_NODE));
            self.pay(shared, &Place { stack, process_regions, region: Some(region), ..Place::default() }, time);
        }
    }

    /// Keeps the blocked time of a region that has lasted for several looks from going to a later one.
    fn settle_waits(&mut self, shared: &Shared, region: NodeId) {
        let is_here = self.places[Kind::Blocked as usize].as_ref().is_some_and(|place| place.region == Some(region));
        if !(is_here && self.waits_briefly) {
            // One interval may be from before the first of those looks, or from the end of the latest wait.
            let time = self.ledger.pay_blocked_beyond(self.ledger.before_mark() + shared.interval());
            self.pay_placeless(shared, Reason::WaitNotSeen, time);
        }
        if is_here {
            let time = self.ledger.pay_blocked_beyond(self.ledger.before_mark());
            self.pay_again(shared, Kind::Blocked, time, Reason::WaitNotSeen);
        }
    }

    fn note_mark(&mut self, shared: &Shared, region: NodeId) {
        let now = *self.ledger.last();
        let [then, earlier_cpu_time] = std::mem::replace(&mut self.marks.last, [now.time, now.cpu_time]);
        let (ran, has_answered) =
            (now.cpu_time.saturating_sub(earlier_cpu_time), std::mem::take(&mut self.marks.has_answered));
        self.ran_at = now.time;
        let is_late = shared.is_guardian_late();
        // A brief thread may end before it is ever found running.
        let is_new = self.places[Kind::Running as usize].is_none();
        if self.marks.is_following {
            if has_answered && ran < shared.usual_cpu_time() {
                self.stop_following_marks();
            }
            if has_answered || is_new || ran > 2 * shared.usual_cpu_time() || self.doubts > 0 {
                self.pay_for_region(shared, region, has_answered);
            }
        }
        if std::mem::take(&mut self.marks.looks) >= 2 || is_late && self.marks.is_following {
            self.settle_waits(shared, region);
        }
        self.ledger.note_mark();
        self.marks.close = if now.time < then + CLOSE { self.marks.close.saturating_add(1) } else { 0 };
        let may_share_cpu = shared.counts_waiting && self.queue[0] == 0 || self.ledger.queue_time > LONG_QUEUE;
        let is_hard_to_observe = is_new || is_late || self.doubts > 0 || may_share_cpu;
        if is_hard_to_observe && self.marks.close <= MOST_CLOSE {
            self.marks.is_following = true;
            self.marks.reserve += self.ledger.pay_running(0);
        } else {
            self.stop_following_marks();
        }
    }
}
