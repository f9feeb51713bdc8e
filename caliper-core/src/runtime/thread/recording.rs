//! What the channels do at an event on the full quick path: any number of them, with any plan.
//!
//! All that they need is found first, and only then is anything changed. Nothing allocates, locks, waits or panics.

use super::channels::ThreadChannel;
use super::routing::{HEARD, LOOPS, TRIGGERS};
use super::{SharedTips, State};
use crate::blackboard::UNBUILT;
use crate::clock::{Clock, Ticks};
use crate::event::EventKind;
use crate::plan::{SnapshotMode, Tips};
use crate::recording::{Journal, LoopEvent, LoopKind, Loops, Mark, Word};

/// The positions of the channels that a route names.
#[inline(always)]
fn triggered(route: u64) -> impl Iterator<Item = usize> {
    let rests = std::iter::successors(Some(route & TRIGGERS), |rest| Some(rest & rest.wrapping_sub(1)));
    rests.take_while(|&rest| rest != 0).map(|rest| rest.trailing_zeros() as usize)
}

impl ThreadChannel {
    /// Whether it can take an event. If so, [`ThreadChannel::record`] is given the result.
    #[inline(always)]
    fn find_room(&self, tips: Tips, version: u64, mark: &Mark, now: Ticks) -> Option<usize> {
        if self.mode == SnapshotMode::Tally {
            return self.tallies.position(mark.hint, &tips, self.outer, mark.word);
        }
        // Only a channel with that mode ever opens its journal.
        (self.journal.is_ready(version) && !tips.contains(&UNBUILT) && Journal::fits(mark, self.previous, now))
            .then_some(0)
    }

    #[inline(always)]
    fn record(&mut self, room: usize, tips: Tips, mark: &Mark, now: Ticks) -> Option<()> {
        if self.mode == SnapshotMode::Tally {
            return self.tally_event(room, mark, now);
        }
        self.journal.push_tips(tips)?;
        self.journal.push(mark, &mut self.previous, now)
    }

    /// Follows an event of a loop if that needs no general snapshot, or without `acts` only says whether it would.
    #[inline(always)]
    fn follow_loops(
        &mut self,
        all: &mut [Loops],
        tips: Tips,
        event: &LoopEvent,
        clock: &Clock,
        now: &mut Ticks,
        acts: bool,
    ) -> Option<()> {
        let loops = all.iter_mut().find(|loops| loops.channel == self.channel.id)?;
        let step = loops.step(&event.since(self.resumed), || clock.once(now));
        (step.interval.is_none() && loops.has_room(&step)).then_some(())?;
        if let Some((attribute, amount)) = step.amount {
            let tally = self.tallies.position(&self.amount_hint, &tips, self.outer, Word::of_amount(attribute))?;
            if acts {
                self.tally(tally, clock.once(now), Some((Some(attribute), amount)))?;
            }
        }
        if acts {
            loops.apply(&step);
        }
        Some(())
    }
}

impl State {
    /// Returns the time, or 0 if that was not needed.
    #[inline(always)]
    pub(super) fn record_quickly(&mut self, tips: &SharedTips, route: u64, mark: &Mark) -> Option<Ticks> {
        if route >= LOOPS || route & TRIGGERS != 1 {
            return if route == LOOPS {
                self.follow_all_loops(tips.get(), mark, 0)
            } else {
                self.record_for_all(tips, route, mark)
            };
        }
        let (own, tips, now) = (self.channels.first_mut()?, tips.get(), self.runtime.clock.now());
        own.record(own.find_room(tips, self.values_version, mark, now)?, tips, mark, now).map(|()| now)
    }

    #[inline(never)]
    fn record_for_all(&mut self, tips: &SharedTips, route: u64, mark: &Mark) -> Option<Ticks> {
        (route < HEARD).then_some(())?;
        let (tips, now) = (tips.get(), self.runtime.clock.now());
        for position in triggered(route) {
            let own = self.channels.get_mut(position)?;
            own.room = own.find_room(tips, self.values_version, mark, now)?;
        }
        if route & LOOPS != 0 {
            self.follow_all_loops(tips, mark, now)?;
        }
        for position in triggered(route) {
            let own = self.channels.get_mut(position)?;
            own.record(own.room, tips, mark, now)?;
        }
        Some(now)
    }

    #[inline(always)]
    fn follow_all_loops(&mut self, tips: Tips, mark: &Mark, mut now: Ticks) -> Option<Ticks> {
        let kind = match (mark.kind, mark.tip) {
            (EventKind::Begin, Some(_)) => LoopKind::LoopBegin(self.runtime.tree.try_get(mark.word.id())?),
            (EventKind::End, Some(_)) => LoopKind::LoopEnd,
            (EventKind::Begin, None) => LoopKind::IterationBegin(Some(mark.bits as i64)),
            (EventKind::End, None) => LoopKind::IterationEnd(mark.began),
            (EventKind::Set, _) => return None,
        };
        let (event, clock) =
            (LoopEvent { kind, around: self.innermost_loop(tips)?, is_clipped: false }, &self.runtime.clock);
        let all = match &mut self.process.ownership {
            _ if !self.routing.has_shared_loops() => &mut self.blackboard.loops,
            // SAFETY: this is the quick path, and `State::refresh` checks.
            ownership => &mut unsafe { ownership.as_mut()?.blackboard() }.loops,
        };
        // With one channel there is nothing to check beforehand.
        for acts in [false, true].into_iter().skip(usize::from(self.loop_channels.len() == 1)) {
            for &position in &self.loop_channels {
                self.channels.get_mut(position)?.follow_loops(all, tips, &event, clock, &mut now, acts)?;
            }
        }
        Some(now)
    }
}
