//! General snapshots, which pass through every service, and the settling of tallies and journals before them.

use std::sync::atomic::Ordering;

use caliper_format::{NodeId, Properties, Record, RecordBuf, Value};

use super::State;
use super::channels::ThreadChannel;
use crate::blackboard::{REGIONS, UNALIGNED, UNBUILT};
use crate::clock::{Rate, Ticks};
use crate::event::Event;
use crate::plan::{Keeping, NO_NODE, Plan, Quantity, Samples, SnapshotMode, Start, Tips};
use crate::runtime::{Channel, Moment, Sample};

/// What a snapshot is taken for.
#[derive(Clone, Copy, Default)]
pub(super) struct Occasion<'a> {
    pub now: Ticks,
    pub is_late: bool,
    pub event: Option<Event<'a>>,
    pub extra: Option<Record<'a>>,
    /// A branch of the blackboards, or the attribute of a value there, that the snapshot lacks.
    pub left_out: Option<NodeId>,
    pub sample: Option<&'a Sample>,
    pub is_discarded: bool,
    /// Known where the snapshot goes straight to the program.
    pub rate: Option<Rate>,
}

impl State {
    /// Makes the tips those of the thread's blackboard, and of the process's while the thread has that locked.
    #[inline]
    pub(super) fn publish_tips(&mut self) {
        self.thread().built_regions.store(self.blackboard.built_tip(REGIONS).id.0, Ordering::Release);
        let blackboards = [Some(&self.blackboard), self.process.locked.as_deref()];
        for (first, blackboard) in [0, 2].into_iter().zip(blackboards).filter_map(|(first, it)| Some((first, it?))) {
            [REGIONS, UNALIGNED]
                .into_iter()
                .for_each(|branch| self.thread().tips.set(first + branch, blackboard.tips[branch].id));
        }
    }

    /// The tips for a snapshot.
    #[inline]
    pub(super) fn tips(&mut self) -> Tips {
        let tips = self.thread().tips.get();
        if tips.iter().fold(0, |all, tip| all | tip.0) == UNBUILT.0 {
            self.build_branches();
            return self.thread().tips.get();
        }
        tips
    }

    #[cold]
    fn build_branches(&mut self) {
        [REGIONS, UNALIGNED].into_iter().for_each(|branch| _ = self.blackboard.tip(branch));
        self.publish_tips();
        if self.copy_process() {
            self.values_version += 1;
        }
    }

    /// Brings what the thread has of the process's blackboard up to date. Returns whether its values were others.
    pub(super) fn copy_process(&mut self) -> bool {
        let (tips, mut locked) = (&self.thread().tips, None);
        let Some(process) = self.process.locked.as_mut().or_else(|| Some(locked.insert(self.runtime.process.lock()?)))
        else {
            [2, 3].into_iter().for_each(|position| tips.set(position, NO_NODE));
            return false;
        };
        [REGIONS, UNALIGNED].into_iter().for_each(|branch| tips.set(2 + branch, process.tip(branch).id));
        self.rest.clear();
        process.values.capture(&mut self.rest);
        std::mem::swap(&mut self.rest, &mut self.process.values);
        // The copy is not one to compare with later if this thread's own changes can outdate it, or if it may already have
        // another thread's change that the next refresh is for.
        let will_hold = self.process.ownership.is_none() && !self.thread().gate.is_stale();
        !std::mem::replace(&mut self.process.is_copied, will_hold) || self.rest.view() != self.process.values.view()
    }

    /// Puts into `rest` all that a channel shows of the blackboards, apart from the tips.
    #[inline]
    pub(super) fn capture_rest(&mut self, position: usize) {
        if !self.process.is_copied {
            self.copy_process();
        }
        let (own, rest) = (&self.channels[position], &mut self.rest);
        rest.clear();
        if own.channel.plan.scopes.process {
            rest.extend(self.process.values.view());
        }
        rest.extend(own.own.view());
        if own.channel.plan.scopes.thread {
            self.blackboard.values.capture(rest);
        }
        if self.flow.is_apart && own.channel.plan.is_trace() {
            self.capture_task();
        }
    }

    #[inline]
    pub(super) fn settle_journal(&mut self, position: usize) {
        let ThreadChannel { journal, parts, .. } = &mut self.channels[position];
        journal.close(|segment| parts.iter_mut().for_each(|part| part.keep_segment(segment)));
    }

    /// Hands a channel's journal to its services, and its new tallies or `all`.
    #[inline]
    pub(super) fn settle(&mut self, position: usize, all: bool) {
        self.settle_journal(position);
        let ThreadChannel { mode, tallies, parts, channel, .. } = &mut self.channels[position];
        if *mode == SnapshotMode::Tally {
            let scratch = (self.runtime.tree, &mut self.nodes, &mut self.snapshot);
            tallies.settle(all, &channel.plan, scratch, |context, count, metrics| {
                parts.iter_mut().for_each(|part| part.keep_many(context, count, metrics));
            });
        }
    }

    /// Builds a snapshot for one channel in `self.snapshot`, and lets its services keep it.
    pub(super) fn take_snapshot(&mut self, position: usize, occasion: Occasion<'_>) {
        let Occasion { now, is_late, event, extra, left_out, sample, is_discarded, rate } = occasion;
        self.settle(position, false);
        self.capture_rest(position);
        let (mut tips, runtime) = (self.tips(), self.runtime);
        tips[2 + REGIONS] = sample.and_then(|sample| sample.process_regions).unwrap_or(tips[2 + REGIONS]);
        let ThreadChannel { channel, previous, parts, part_of, outer, .. } = &mut self.channels[position];
        let (plan, snapshot, previous) = (&channel.plan, &mut self.snapshot, std::mem::replace(previous, now));
        let is_nested = plan.capture(tips, *outer, self.rest.view(), snapshot);
        if let Some(left_out) = left_out {
            let whole = std::mem::take(snapshot);
            snapshot.assign(whole.view(), |attribute| attribute != left_out);
            snapshot.nodes.retain(|&tip| tip != left_out);
        }
        if let Some(extra) = extra {
            snapshot.extend(extra);
        }
        if let Some(event) = &event {
            plan.mark(event, is_nested, runtime.tree, &mut self.nodes, snapshot);
        }
        Plan::join(*outer, runtime.tree, &mut self.nodes, snapshot);
        let starts = plan.starts(previous, event.map_or(0, |event| event.began));
        for (attribute, quantity) in plan.values(event.as_ref()) {
            let value = Value::Uint(match quantity {
                Quantity::One => 1,
                Quantity::Since(start) => now.saturating_sub(starts[start.position()]),
                Quantity::Level(service) => part_of[service].map_or(0, |part| {
                    let pulled = rate.as_ref().and_then(|_| parts[part].peek_level([previous, now]));
                    pulled.unwrap_or_else(|| parts[part].level([previous, now]))
                }),
            });
            snapshot.push(attribute.id(), rate.as_ref().map_or(value, |rate| attribute.finished(value, rate)));
        }
        let (is_kept, context, nodes) = (!is_discarded, self.context, &mut self.nodes);
        let side_records = Vec::new();
        let defers_readings = sample.is_some() && plan.events.is_some();
        let mut moment = Moment {
            now,
            is_late,
            event,
            extra,
            sample,
            defers_readings,
            context,
            is_kept,
            runtime,
            nodes,
            side_records,
        };
        for (service, _) in channel.services.iter().zip(&plan.declarations).filter(|(_, declared)| declared.measures) {
            service.measure(&mut moment, snapshot);
        }
        parts.iter_mut().for_each(|part| part.measure(&mut moment, snapshot));
        if event.is_some_and(|event| event.is_unfinished) {
            snapshot.push(runtime.builtin.unfinished.id(), Value::Uint(1));
            channel.has_unfinished.store(true, Ordering::Relaxed);
        }
        if event.is_some_and(|event| event.is_clipped) {
            snapshot.push(runtime.clipped_attribute().id(), Value::Uint(1));
        }
        let side_records = moment.side_records;
        // A snapshot that goes straight to the program gets its callbacks there.
        let subscription = self.channels[position].subscription.filter(|_| rate.is_none());
        if !subscription.is_some_and(|subscription| self.queue_snapshot(subscription, occasion)) && is_kept {
            self.channels[position].parts.iter_mut().for_each(|part| part.keep(self.snapshot.view()));
        }
        if is_kept && !side_records.is_empty() {
            self.keep_side_records(position, tips, now, &side_records);
        }
    }

    /// See [`Moment::side_records`].
    #[cold]
    fn keep_side_records(&mut self, position: usize, tips: Tips, now: Ticks, records: &[RecordBuf]) {
        let mut whole = RecordBuf::default();
        for record in records {
            let ThreadChannel { channel, parts, outer, subscription, .. } = &mut self.channels[position];
            let plan = &channel.plan;
            plan.capture(tips, *outer, self.rest.view(), &mut whole);
            Plan::join(*outer, self.runtime.tree, &mut self.nodes, &mut whole);
            for (attribute, quantity) in plan.values(None) {
                if let Quantity::Since(start @ (Start::Clock | Start::Channel)) = quantity {
                    whole.push(attribute.id(), Value::Uint(now.saturating_sub(plan.starts(0, 0)[start.position()])));
                }
            }
            whole.extend(record.view());
            parts.iter_mut().for_each(|part| part.keep(whole.view()));
            if let Some(subscription) = *subscription {
                self.show_later(subscription, Record::default(), whole.view());
            }
        }
    }

    /// Turns the samples that have come in into snapshots, in each channel that has at least this kind.
    #[inline]
    pub(super) fn take_samples(&mut self, kind: Samples) {
        for position in 0..self.channels.len() {
            if self.channels[position].channel.plan.samples >= kind {
                self.take_samples_of(position);
            }
        }
    }

    fn take_samples_of(&mut self, position: usize) {
        let mut sample = Sample { region: self.blackboard.tip(REGIONS).node.map(|node| node.id), ..Sample::default() };
        let is_stand_in = self.thread().id().is_none();
        while self.channels[position].parts.iter_mut().any(|part| part.next_sample(&mut sample, is_stand_in)) {
            let ([from, until], own) = (sample.span, &mut self.channels[position]);
            if !own.channel.was_active_at(until) {
                continue;
            } else if is_stand_in {
                own.previous = from;
            }
            let from = from.max(own.previous);
            let step = until.saturating_sub(from) / sample.count.max(1);
            for number in 1..=sample.count {
                let (now, extra) = (from + step * number, Some(sample.values.view()));
                self.take_snapshot(position, Occasion { now, extra, sample: Some(&sample), ..Occasion::default() });
                if number == 1 && sample.count > 1 && self.repeat_snapshot(position, &sample) {
                    break;
                }
            }
        }
    }

    /// Keeps a sample's first snapshot for all its others at once, if nothing would tell them apart: the channel keeps
    /// only statistics, and no service has added a value.
    fn repeat_snapshot(&mut self, position: usize, sample: &Sample) -> bool {
        let ThreadChannel { channel, parts, subscription, .. } = &mut self.channels[position];
        let mut keeps = channel.plan.declarations.iter().map(|declared| declared.keeps);
        let count = |record: &RecordBuf| record.view().values().len();
        let are_alike = subscription.is_none()
            && keeps.all(|keeps| matches!(keeps, Keeping::Nothing | Keeping::Statistics))
            && count(&self.snapshot) == count(&self.rest) + count(&sample.values);
        if are_alike {
            parts.iter_mut().for_each(|part| part.keep_many(self.snapshot.view(), sample.count - 1, &[]));
        }
        are_alike
    }

    /// Takes a snapshot in each active channel that `is_wanted`. The `extra` values come with their attributes' indexes.
    pub fn push_snapshot<'a>(
        &mut self,
        is_wanted: impl Fn(&Channel) -> bool,
        extra: impl Iterator<Item = (u32, Value<'a>)>,
    ) {
        if !self.active_channels().any(|(channel, _)| is_wanted(channel)) {
            return;
        }
        let mut record = std::mem::take(&mut self.extra);
        self.fill_record(&mut record, extra);
        self.snapshot_where(is_wanted, Some(record.view()));
        self.extra = record;
    }

    /// Makes a record of values that come with their attributes' indexes.
    pub(super) fn fill_record<'a>(&mut self, record: &mut RecordBuf, extra: impl Iterator<Item = (u32, Value<'a>)>) {
        let mut branch = None;
        record.clear();
        for (index, value) in extra {
            let Some(attribute) = self.attribute_at(index) else { continue };
            self.with_fitted(attribute, value, |state, value| match attribute.has(Properties::AS_VALUE) {
                true => record.push(attribute.id(), attribute.buffered(value, &state.runtime.clock)),
                false => branch = Some(state.node(branch, attribute, value)),
            });
        }
        record.nodes.extend(branch.map(|node| node.id));
    }

    /// Takes a snapshot with these extra values in each active channel that `is_wanted`.
    pub fn snapshot_where(&mut self, is_wanted: impl Fn(&Channel) -> bool, extra: Option<Record<'_>>) {
        let now = self.runtime.clock.now();
        for position in 0..self.active {
            if is_wanted(&self.channels[position].channel) {
                self.take_snapshot(position, Occasion { now, extra, ..Occasion::default() });
            }
        }
    }

    /// Whether the thread is in a region. The process's count for the thread that marks them, or else for the first.
    pub(super) fn is_in_own_region(&mut self) -> bool {
        let ([own, _, shared, _], thread) = (self.tips(), self.thread());
        let mut live = self.runtime.threads.iter().map(|(_, &other)| other);
        let marker = self
            .runtime
            .process
            .marker()
            .or_else(|| live.find(|other| other.is_owned.load(Ordering::SeqCst) && other.id().is_some()));
        let works_for_region = self.is_in_task_or_job() && self.outer.is_some();
        own != NO_NODE
            || works_for_region
            || shared != NO_NODE && marker.is_some_and(|marker| std::ptr::eq(marker, thread))
    }

    /// Adds the time since the thread's last event in a region to a profile, so that a checkpoint has it.
    pub(in crate::runtime) fn charge_open_region(&mut self, channel: &Channel) {
        if channel.plan.is_profile() && self.is_in_own_region() {
            self.snapshot_where(|other| other.id == channel.id, None);
        }
    }

    /// The same as a snapshot that changes nothing.
    pub(in crate::runtime) fn peek_open_region(&mut self, channel: &Channel) -> Option<RecordBuf> {
        let position = self.channels[..self.active].iter().position(|own| own.channel.id == channel.id)?;
        (channel.plan.is_profile() && self.is_in_own_region()).then(|| self.peek(position, self.runtime.clock.now()))
    }

    /// A snapshot with the times until `now`. It is not kept, and no service measures for it.
    pub(super) fn peek(&mut self, position: usize, now: Ticks) -> RecordBuf {
        self.capture_rest(position);
        let (tips, mut snapshot) = (self.tips(), RecordBuf::default());
        let ThreadChannel { previous, outer, channel, parts, part_of, .. } = &self.channels[position];
        let plan = &channel.plan;
        plan.capture(tips, *outer, self.rest.view(), &mut snapshot);
        Plan::join(*outer, self.runtime.tree, &mut self.nodes, &mut snapshot);
        for (attribute, quantity) in plan.values(None) {
            let value = match quantity {
                Quantity::Since(start) => Some(now.saturating_sub(plan.starts(*previous, 0)[start.position()])),
                Quantity::Level(service) => part_of[service].and_then(|part| parts[part].peek_level([*previous, now])),
                Quantity::One => None,
            };
            if let Some(value) = value {
                snapshot.push(attribute.id(), Value::Uint(value));
            }
        }
        snapshot
    }

    /// Takes a snapshot with a channel's measurements, and returns it instead of keeping it.
    pub fn pull_snapshot(&mut self, channel: &Channel) -> Record<'_> {
        match self.channels.iter().position(|own| own.channel.id == channel.id) {
            Some(position) => {
                // With no active channel, the thread does not follow the process's blackboard.
                self.process.is_copied &= self.active > 0;
                // The time since the previous snapshot stays with the next one that is kept.
                let previous = self.channels[position].previous;
                let (now, rate) = (self.runtime.clock.now(), Some(self.runtime.clock.rate()));
                self.take_snapshot(position, Occasion { now, rate, is_discarded: true, ..Occasion::default() });
                self.channels[position].previous = previous;
            }
            None => self.snapshot.clear(),
        }
        self.snapshot.view()
    }

    /// Adds what snapshots show of this thread's blackboard.
    pub(in crate::runtime) fn capture_own(&mut self, record: &mut RecordBuf) {
        self.blackboard.capture(record);
    }
}
