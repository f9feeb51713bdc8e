//! The general path, and settling what the quick path has gathered.

use caliper_format::{Properties, Record, RecordBuf, Value};

use super::{Lane, State};
use crate::blackboard::{Frame, REGIONS, Route};
use crate::channel::Pace;
use crate::clock::{Rate, Ticks};
use crate::{Channel, Event, Moment, Needs, Notice, Role, Sample, Statistic};

fn active(lanes: &mut [Lane], pace: Pace) -> impl Iterator<Item = &mut Lane> {
    lanes.iter_mut().filter(move |lane| lane.is_active && lane.channel.pace == pace)
}

/// What a snapshot is taken for.
#[derive(Clone, Copy, Default)]
pub(super) struct Occasion<'a> {
    pub now: Ticks,
    pub event: Option<Event<'a>>,
    pub extra: Option<Record<'a>>,
    pub sample: Option<&'a Sample>,
    pub is_discarded: bool,
    pub rate: Option<Rate>,
}

impl State {
    /// Puts what one lane's channel shows of the blackboards into `snapshot`, with `region` as the innermost region.
    #[inline]
    pub(super) fn capture_for(&mut self, lane: usize, region: &Frame) {
        let scopes = self.lanes[lane].channel.scopes;
        self.snapshot.clear();
        self.snapshot.nodes.extend(region.node().filter(|_| scopes.thread).map(|node| node.id));
        if let Some((team, _)) = self.team.as_ref().filter(|_| self.lanes[lane].channel.needs.has(Needs::TEAMS)) {
            self.snapshot.nodes.extend(&team.regions);
        }
        if let Some(outer) = self.outer_of(region).filter(|_| self.lanes[lane].channel.needs.has(Needs::NESTING)) {
            self.snapshot.nodes.push(outer);
        }
        if scopes.process {
            self.snapshot.extend(self.process.view());
        }
        if scopes.channel {
            self.snapshot.extend(self.lanes[lane].own.view());
        }
        if scopes.thread {
            self.blackboard.capture_rest(&mut self.snapshot);
        }
    }

    /// Makes ready what the quick steps need on this route, if they can be taken.
    #[inline]
    pub(super) fn prepare(&mut self, route: Route) {
        if matches!(route, Route::Trace | Route::Both) && (!self.journal.is_open() || self.journal.is_full()) {
            self.settle_journal();
            // The thread's own values come last, where replay adds and removes them.
            self.journal.base.assign(self.process.view(), |_| true);
            self.blackboard.capture_rest(&mut self.journal.base);
            self.journal.open(self.runtime.clock.now());
        }
        let innermost = self.blackboard.tips[REGIONS];
        if matches!(route, Route::Profile | Route::Both) && !innermost.tally.is_listed.get() {
            if self.tallied.is_empty() {
                // One tally serves all channels, so they must measure from the same snapshot.
                let mut previous = active(&mut self.lanes, Pace::Profile).map(|lane| lane.previous);
                let Some(shared) = previous.next().filter(|&first| previous.all(|other| other == first)) else {
                    return;
                };
                self.tallied_until = shared;
            }
            self.tallied.push(innermost);
            innermost.tally.min.set(Ticks::MAX);
            innermost.tally.is_listed.set(true);
        }
    }

    /// Hands the journal and the tallies to the channels' services.
    #[inline]
    pub(crate) fn settle(&mut self) {
        self.settle_journal();
        if !self.tallied.is_empty() {
            self.settle_tallies();
        }
    }

    fn settle_journal(&mut self) {
        if let Some((mut segment, last)) = self.journal.close() {
            for lane in active(&mut self.lanes, Pace::Trace) {
                segment.resumed = lane.resumed;
                segment.previous = std::mem::replace(&mut lane.previous, last);
                lane.parts.iter_mut().for_each(|part| part.keep_segment(&segment));
            }
        }
    }

    fn settle_tallies(&mut self) {
        for position in 0..self.tallied.len() {
            let frame = self.tallied[position];
            frame.tally.is_listed.set(false);
            let [begins, ends] = [0, 1].map(|kind| frame.tally.counts[kind].take());
            let (count, sum, min, max) =
                (begins + ends, frame.tally.sum.take(), frame.tally.min.take(), frame.tally.max.take());
            for lane in 0..self.lanes.len() {
                if count == 0 || !self.lanes[lane].is_active || self.lanes[lane].channel.pace != Pace::Profile {
                    continue;
                }
                self.capture_for(lane, frame);
                let (lane, attribute) = (&mut self.lanes[lane], self.runtime.builtin.region_count);
                self.statistics.clear();
                let has_visits = frame.meaning.is_none_or(|(attribute, _)| attribute.has_visits());
                self.statistics.extend((ends > 0 && has_visits).then_some(Statistic {
                    attribute,
                    count: ends,
                    sum: ends,
                    min: 1,
                    max: 1,
                }));
                self.statistics.extend(lane.channel.durations.iter().map(|attribute| Statistic {
                    attribute,
                    count,
                    sum,
                    min,
                    max,
                }));
                lane.parts.iter_mut().for_each(|part| part.keep_many(self.snapshot.view(), count, &self.statistics));
            }
        }
        self.tallied.clear();
        self.settle_extras();
        active(&mut self.lanes, Pace::Profile).for_each(|lane| lane.previous = self.tallied_until);
    }

    /// Shows an event to the active channels, or to `only` one. Its time is `now` unless that is 0. Returns the time if it
    /// is known or any asked for it, and else 0.
    pub(super) fn announce(&mut self, event: Event<'_>, only: Option<&Channel>, mut now: Ticks) -> Ticks {
        if self.has_unannounced_samples {
            self.take_samples(Needs::UNANNOUNCED_SAMPLES);
        }
        let (region, runtime) = (self.blackboard.tips[REGIONS].node(), self.runtime);
        let (outer, is_late) = (self.outer_at(&event), now != 0);
        for lane in &mut self.lanes {
            let (event, needs) = (event.since(lane.resumed), lane.channel.needs);
            let around = match &self.team {
                Some((team, _)) if needs.has(Needs::TEAMS) => &team.regions,
                _ if needs.has(Needs::NESTING) => outer.as_slice(),
                _ => &[],
            };
            let mut notice =
                Notice { event, region, around, is_late, runtime, now: &mut now, request: &mut lane.request };
            lane.is_triggered = lane.is_active
                && only.is_none_or(|channel| channel.id == lane.channel.id)
                && lane.parts.iter_mut().fold(false, |any, part| part.triggers(&mut notice) | any);
            if lane.is_triggered {
                notice.now();
            }
        }
        self.settle();
        for lane in 0..self.lanes.len() {
            if let Some(is_kept) = self.lanes[lane].request.is_kept.take() {
                let mut values = std::mem::take(&mut self.lanes[lane].request.values);
                let extra = Some(values.view());
                self.take_snapshot(lane, Occasion { now, extra, is_discarded: !is_kept, ..Occasion::default() });
                values.clear();
                self.lanes[lane].request.values = values;
            }
            if self.lanes[lane].is_triggered {
                let event = Some(event.since(self.lanes[lane].resumed));
                self.take_snapshot(lane, Occasion { now, event, ..Occasion::default() });
            }
        }
        now
    }

    /// Builds a snapshot for one lane in `self.snapshot`, and lets its services keep it.
    #[inline]
    pub(super) fn take_snapshot(&mut self, lane: usize, occasion: Occasion<'_>) {
        let Occasion { now, event, extra, sample, is_discarded, rate } = occasion;
        self.capture_for(lane, self.blackboard.tips[REGIONS]);
        extra.into_iter().for_each(|extra| self.snapshot.extend(extra));
        let shows_branch = |event: &Event<'_>| self.lanes[lane].channel.scopes.thread || event.is_call;
        let event =
            event.map(|event| if shows_branch(&event) { event } else { Event { branch: None, tip: None, ..event } });
        let Lane { channel, previous, parts, .. } = &mut self.lanes[lane];
        let (runtime, origin, previous) = (self.runtime, channel.origin, std::mem::replace(previous, now));
        let (is_kept, taker, nodes) = (!is_discarded, self.taker, &mut self.nodes);
        let mut moment = Moment { now, previous, origin, event, extra, sample, taker, is_kept, runtime, rate, nodes };
        channel.measure(&mut moment, &mut self.snapshot);
        if channel.pace == Pace::General {
            parts.iter_mut().for_each(|part| part.measure(&mut moment, &mut self.snapshot));
        }
        if event.is_some_and(|event| event.is_unfinished) {
            self.snapshot.push(runtime.builtin.unfinished.id(), Value::Uint(1));
            channel.has_unfinished.store(true, std::sync::atomic::Ordering::Relaxed);
        }
        if event.is_some_and(|event| event.is_clipped) {
            self.snapshot.push(runtime.clipped_attribute().id(), Value::Uint(1));
        }
        if is_kept {
            parts.iter_mut().for_each(|part| part.keep(self.snapshot.view()));
        }
    }

    /// Takes a snapshot in each active channel that `is_wanted`. The `extra` values come with their attributes' indexes.
    pub fn push_snapshot<'a>(
        &mut self,
        is_wanted: impl Fn(&Channel) -> bool,
        extra: impl Iterator<Item = (u32, Value<'a>)>,
    ) {
        if !self.lanes.iter().any(|lane| lane.is_active && is_wanted(&lane.channel)) {
            return;
        }
        let (mut record, mut branch) = (std::mem::take(&mut self.extra), None);
        record.clear();
        for (index, value) in extra {
            let Some(attribute) = self.attribute_at(index) else { continue };
            self.with_fitted(attribute, value, |state, value| match attribute.has(Properties::AS_VALUE) {
                true => record.push(attribute.id(), value),
                false => branch = Some(state.nodes.child(&state.runtime.tree, branch, attribute.id(), value)),
            });
        }
        record.nodes.extend(branch.map(|node| node.id));
        self.snapshot_where(is_wanted, Some(record.view()));
        self.extra = record;
    }

    /// Takes a snapshot with these extra values in each active channel that `is_wanted`.
    pub fn snapshot_where(&mut self, is_wanted: impl Fn(&Channel) -> bool, extra: Option<Record<'_>>) {
        let now = self.runtime.clock.now();
        self.settle();
        for lane in 0..self.lanes.len() {
            if self.lanes[lane].is_active && is_wanted(&self.lanes[lane].channel) {
                self.take_snapshot(lane, Occasion { now, extra, ..Occasion::default() });
            }
        }
    }

    /// Adds the time since the thread's last event to a profile, so that a checkpoint has it for a long region.
    pub(crate) fn charge_open_region(&mut self, channel: &Channel) {
        let is_profile = channel.services.iter().any(|service| matches!(service.role(), Role::Profile));
        if is_profile && self.blackboard.tips[REGIONS].meaning.is_some() {
            self.snapshot_where(|other| other.id == channel.id, None);
        }
    }

    /// Takes a snapshot with a channel's measurements, and returns it instead of keeping it.
    pub fn pull_snapshot(&mut self, channel: &Channel) -> Record<'_> {
        self.settle();
        match self.lanes.iter().position(|lane| lane.channel.id == channel.id) {
            Some(lane) => {
                // The time since the previous snapshot stays with the next one that is kept.
                let previous = self.lanes[lane].previous;
                let (now, rate) = (self.runtime.clock.now(), Some(self.runtime.clock.rate()));
                self.take_snapshot(lane, Occasion { now, rate, is_discarded: true, ..Occasion::default() });
                self.lanes[lane].previous = previous;
            }
            None => self.snapshot.clear(),
        }
        self.snapshot.view()
    }

    /// Adds what snapshots show of this thread's blackboard.
    pub(crate) fn capture_own(&self, record: &mut RecordBuf) {
        self.blackboard.capture(record);
    }
}
