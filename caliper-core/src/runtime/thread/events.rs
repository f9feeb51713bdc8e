//! What the channels do at an event on the slow path.

use caliper_format::{NodeId, Properties, RecordBuf, Value};

use super::State;
use super::routing::{LOOPS, ROUTED_CHANNELS, SLOW};
use super::snapshots::Occasion;
use crate::clock::Ticks;
use crate::event::{Event, EventKind, began_in_window};
use crate::plan::{NO_NODE, Samples, SnapshotMode, Tips};
use crate::recording::{
    EventKey, Hint, IntervalStep, Journal, LoopEvent, LoopKind, LoopStep, Loops, Mark, OpenLoop, Word,
};
use crate::runtime::{Channel, Notice};
use crate::tree::Node;

/// How the channels hear of an event.
#[derive(Clone, Copy, Default)]
pub(super) struct Delivery<'a> {
    pub route: u64,
    /// The event for tallies, and whether journals can take it too. Without one, each snapshot is a general one.
    pub mark: Option<(Mark, bool)>,
    /// The one channel that hears of it, if not all do.
    pub only: Option<&'a Channel>,
    /// Its time, if that has passed.
    pub time: Ticks,
}

impl State {
    /// Shows an event to the active channels. Returns its time if that is known or any asked for it, and else 0.
    pub(super) fn announce(&mut self, event: &Event<'_>, delivery: Delivery<'_>) -> Ticks {
        let (Delivery { route, mut mark, only, time }, clock) = (delivery, &self.runtime.clock);
        if self.polls_samples {
            self.take_samples(Samples::Polled);
        }
        let (tips, mut now) = (self.tips(), time);
        let loop_event = (route & LOOPS != 0).then(|| self.loop_event_of(tips, event)).flatten();
        for position in 0..self.active {
            if only.is_some_and(|only| only.id != self.channels[position].channel.id) {
                continue;
            }
            let event =
                Event { began: began_in_window(event.kind, event.began, self.channels[position].resumed), ..*event };
            if let Some(loop_event) = &loop_event {
                self.follow_loops(position, loop_event, &mut now);
            }
            let (next_outer, must_be_measured) =
                if route >= SLOW { self.tell_listeners(position, event, &mut now) } else { (None, false) };
            let own = &mut self.channels[position];
            own.outside.is_idle &= !event.attribute.has(Properties::NESTED);
            let passes = match &own.channel.plan.events {
                Some(trigger) if position >= ROUTED_CHANNELS => (trigger.passes)(event.attribute, Some(event.value)),
                Some(_) => route >> position & 1 == 1,
                None => false,
            };
            if passes && (own.is_inside || own.starts_branch(event.value) || own.is_in_branch(next_outer.flatten())) {
                let (now, mark) = (clock.once(&mut now), mark.as_mut().filter(|_| !must_be_measured));
                if event.is_yield && own.mode == SnapshotMode::Tally && !own.channel.plan.marks_events {
                    self.extra.clear();
                    self.tally_extra(position, now, Word::of_branch(NO_NODE));
                } else if mark
                    .and_then(|(mark, fits_journal)| self.record(position, &event, mark, *fits_journal, now))
                    .is_none()
                {
                    self.take_snapshot(
                        position,
                        Occasion { now, is_late: time != 0, event: Some(event), ..Occasion::default() },
                    );
                }
            }
            if let Some(outer) = next_outer {
                self.show_outer(position, outer);
            }
        }
        now
    }

    /// Returns the outer context that they ask for, and whether they have to measure.
    fn tell_listeners(
        &mut self,
        position: usize,
        event: Event<'_>,
        now: &mut Ticks,
    ) -> (Option<Option<&'static Node>>, bool) {
        let (runtime, own) = (self.runtime, &mut self.channels[position]);
        let (outer, values) = ((own.outer != NO_NODE).then(|| runtime.tree.get(own.outer)), &mut self.extra);
        values.clear();
        let mut notice =
            Notice { event, runtime, must_be_measured: false, next_outer: None, outer, request: None, values };
        own.parts.iter_mut().for_each(|part| part.on_event(&mut notice));
        let Notice { request, next_outer, must_be_measured, .. } = notice;
        if let Some(is_kept) = request {
            self.snapshot_extra(position, runtime.clock.once(now), is_kept);
        }
        (next_outer, must_be_measured)
    }

    /// Adds an event to a channel's tallies or journal, if they can take it.
    #[inline]
    fn record(
        &mut self,
        position: usize,
        event: &Event<'_>,
        mark: &Mark,
        fits_journal: bool,
        now: Ticks,
    ) -> Option<()> {
        let (tips, own) = (self.tips(), &self.channels[position]);
        match own.mode {
            SnapshotMode::Tally => {
                let plan = &own.channel.plan;
                let is_marked = plan.marks_events && event.attribute.has(Properties::AS_VALUE);
                (!is_marked || !plan.matters(event.kind.marker_of(event.attribute, self.runtime.tree))).then_some(())?;
                let tally = self.tally_of(position, mark.hint, mark.word);
                self.channels[position].tally_event(tally, mark, now)
            }
            SnapshotMode::Journal if fits_journal && Journal::fits(mark, own.previous, now) => {
                if !own.journal.is_ready(self.values_version) {
                    self.settle(position, true);
                    self.capture_rest(position);
                    let own = &mut self.channels[position];
                    std::mem::swap(&mut own.journal.rest, &mut self.rest);
                    own.journal.open(own.previous, own.resumed, own.outer, self.values_version);
                }
                let own = &mut self.channels[position];
                own.journal.push_tips(tips)?;
                own.journal.push(mark, &mut own.previous, now)
            }
            _ => None,
        }
    }

    /// The position of a channel's tally for what happens now, which is made if it is new.
    #[inline]
    pub(super) fn tally_of(&mut self, position: usize, hint: &Hint, word: Word) -> usize {
        let (tips, outer) = (self.tips(), self.channels[position].outer);
        self.channels[position].tallies.position(hint, &tips, outer, word).unwrap_or_else(|| {
            if self.channels[position].tallies.is_full() {
                self.settle(position, true);
            }
            if self.channels[position].tallies.is_empty() {
                self.capture_what_matters(position);
                std::mem::swap(&mut self.channels[position].tallies.rest, &mut self.snapshot);
            }
            self.channels[position].tallies.insert(hint, EventKey { tips, outer, word })
        })
    }

    /// Puts into `snapshot` the values that a channel's statistics depend on.
    fn capture_what_matters(&mut self, position: usize) {
        self.capture_rest(position);
        let (plan, tree) = (&self.channels[position].channel.plan, self.runtime.tree);
        self.snapshot.assign(self.rest.view(), |id| plan.matters(tree.attribute(id)));
    }

    /// After a change of values that may matter: settles the tallies that have others.
    pub(super) fn follow_values(&mut self) {
        for position in 0..self.channels.len() {
            if !self.channels[position].tallies.is_empty() {
                self.capture_what_matters(position);
                if self.snapshot.view() != self.channels[position].tallies.rest.view() {
                    self.settle(position, true);
                }
            }
        }
    }

    /// An event of a loop or of an iteration. A set is neither.
    fn loop_event_of(&mut self, tips: Tips, event: &Event<'_>) -> Option<LoopEvent> {
        let kind = match (event.kind, event.attribute.index == self.runtime.builtin.loops().index) {
            (EventKind::Begin, true) => LoopKind::LoopBegin(event.node?),
            (EventKind::End, true) => LoopKind::LoopEnd,
            (EventKind::Begin, false) => LoopKind::IterationBegin(event.value.as_integer().map(|number| number as i64)),
            (EventKind::End, false) => LoopKind::IterationEnd(event.began),
            (EventKind::Set, _) => return None,
        };
        Some(LoopEvent { kind, around: self.innermost_loop(tips)?, is_clipped: event.is_clipped })
    }

    /// Fails while the branch of loops has yet to be built.
    #[inline(always)]
    pub(super) fn innermost_loop(&mut self, tips: Tips) -> Option<Option<OpenLoop>> {
        let [own, _, shared, _] = tips;
        let tip = if self.routing.has_shared_loops() { shared } else { own };
        if tip != self.latest_loop.0 {
            let (node, loops) = (self.runtime.tree.try_get(tip)?, self.runtime.builtin.loops().id());
            self.latest_loop = (tip, OpenLoop::all(node, loops).next());
        }
        Some(self.latest_loop.1)
    }

    /// Takes a step for a channel in the loops of the blackboard that has them. Returns the ticks of a stretch that ends.
    fn step_loops(&mut self, position: usize, event: &LoopEvent, now: &mut Ticks) -> Option<(LoopStep, Ticks)> {
        let (runtime, own, mut locked) = (self.runtime, &self.channels[position], None);
        let all = match &mut self.process.locked {
            _ if !self.routing.has_shared_loops() => &mut self.blackboard.loops,
            Some(process) => &mut process.loops,
            None => &mut locked.insert(runtime.process.lock()?).loops,
        };
        let (id, clock) = (own.channel.id, &runtime.clock);
        if !all.iter().any(|loops| loops.channel == id) {
            all.retain(|loops| loops.channel > id || self.channels.iter().any(|own| own.channel.id == loops.channel));
            all.push(Loops::new(id, &own.channel.plan, own.previous.saturating_sub(own.paused)));
        }
        let loops = all.iter_mut().find(|loops| loops.channel == id)?;
        let step = loops.step(&event.since(own.resumed), || clock.once(now));
        loops.make_room(&step);
        loops.apply(&step);
        let duration = step.interval.map_or(0, |_| {
            loops.start_period(clock.once(now), || clock.rate());
            let active = now.saturating_sub(own.paused);
            active.saturating_sub(std::mem::replace(&mut loops.previous, active))
        });
        Some((step, duration))
    }

    fn follow_loops(&mut self, position: usize, event: &LoopEvent, now: &mut Ticks) {
        let Some((step, duration)) = self.step_loops(position, event, now) else { return };
        let (clock, own) = (&self.runtime.clock, &self.channels[position]);
        if let Some((interval, trigger)) = step.interval.zip(own.channel.plan.intervals.as_ref()) {
            self.extra.clear();
            if let IntervalStep::Snapshot(count, first) = interval {
                self.extra.push(trigger.duration, duration.into());
                self.extra.push(trigger.count, Value::Int(count as i64));
                if let Some(first) = first {
                    self.extra.push(trigger.first, Value::Int(first));
                }
            }
            self.snapshot_extra(position, *now, matches!(interval, IntervalStep::Snapshot(..)));
        }
        if let Some((attribute, amount)) = step.amount {
            self.extra.clear();
            self.extra.push(attribute, Value::Uint(amount as u64));
            self.tally_extra(position, clock.once(now), Word::of_amount(attribute));
        }
    }

    /// Takes a snapshot with the values in `extra`, of which only the first is a metric, as a tally if it can be one.
    #[inline]
    pub(super) fn tally_extra(&mut self, position: usize, now: Ticks, word: Word) {
        let (own, tree) = (&self.channels[position], self.runtime.tree);
        if own.mode != SnapshotMode::Tally || own.channel.plan.has_key_in(self.extra.view(), tree) {
            return self.snapshot_extra(position, now, true);
        }
        let hint = own.amount_hint.clone();
        let (tally, extra) = (self.tally_of(position, &hint, word), self.extra.view());
        let amount = |(attribute, _): (NodeId, _)| (Some(attribute), extra.value(0).parts().1 as i64);
        self.channels[position].amount_hint = hint;
        self.channels[position].tally(tally, now, extra.value_types().next().map(amount));
    }

    /// Takes a general snapshot with the values in `extra`.
    #[inline(never)]
    pub(super) fn snapshot_extra(&mut self, position: usize, now: Ticks, is_kept: bool) {
        let values: RecordBuf = std::mem::take(&mut self.extra);
        let extra = Some(values.view());
        self.take_snapshot(position, Occasion { now, extra, is_discarded: !is_kept, ..Occasion::default() });
        self.extra = values;
    }
}
