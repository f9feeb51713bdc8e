//! What a thread has to do for [callbacks](crate::runtime::subscription) once it has left its gate.
//!
//! A mark that has any is made in two halves. The first lets the channels take their snapshots. The callbacks then run
//! outside the gate, and see the blackboard as it was. The second half changes it. A callback's own marks have a
//! backlog on top of that, so the steps are a stack.

use std::sync::atomic::Ordering;

use caliper_format::{Properties, Record, RecordBuf, Value};

use super::annotate::{Change, Stage};
use super::snapshots::Occasion;
use super::{State, Target, Thread};
use crate::clock::Ticks;
use crate::event::{Event, EventKind};
use crate::runtime::subscription::{Arguments, Callback, Results, Subscription};
use crate::runtime::{CallContext, Channel, Runtime, tls};
use crate::tree::Attribute;

/// A begin, set or end.
#[derive(Clone, Copy, Debug)]
pub(super) struct Annotation {
    pub kind: EventKind,
    pub attribute: &'static Attribute,
    pub value: Option<Value<'static>>,
    /// The channel whose own blackboard it is for.
    pub channel: Option<u64>,
}

/// Buffers that go from one snapshot to the next.
#[derive(Debug, Default)]
pub(super) struct Snapshot {
    trigger: RecordBuf,
    record: RecordBuf,
    /// The record with times in place of ticks.
    shown: RecordBuf,
    added: Results,
    is_kept: bool,
}

#[derive(Debug)]
pub(super) enum Step {
    /// An annotation that has come while an earlier one was half made.
    Annotate(Annotation),
    /// The second half of one, with the time of the first.
    Complete(Annotation, Ticks),
    /// A snapshot that its callbacks have seen.
    Keep(u64, Box<Snapshot>),
    Call(&'static Subscription, Call),
}

/// A step that is made outside the gate.
#[derive(Debug)]
pub(super) enum Call {
    Mark(Callback, Annotation),
    Snapshot(Box<Snapshot>),
    AsyncEvent(Box<Snapshot>),
    NewAttributes,
    LateSnapshots,
}

#[derive(Debug, Default)]
pub(super) struct Backlog {
    /// Those of all channels, each with whether its channel has been started.
    subscriptions: Vec<(&'static Subscription, bool)>,
    /// If only one has callbacks for marks.
    pub only_listener: Option<&'static Subscription>,
    /// The steps of the present entry, oldest first.
    new: Vec<Step>,
    /// Whether a mark among those is half made.
    pub has_half_mark: bool,
    /// The steps of earlier entries. The last is next.
    pub stack: Vec<Step>,
    #[allow(clippy::vec_box, reason = "steps hold them, and should stay small")]
    spare: Vec<Box<Snapshot>>,
    /// Whether the thread is ending, so that nothing can wait.
    pub is_closed: bool,
}

impl Backlog {
    pub fn follow<'a>(&mut self, channels: impl Iterator<Item = &'a Channel>) {
        self.subscriptions.clear();
        self.subscriptions
            .extend(channels.filter_map(|channel| Some((*channel.subscription.get()?, channel.is_started()))));
        let mut listeners =
            self.subscriptions.iter().filter(|(own, is_started)| *is_started && own.has(Callback::OF_MARKS));
        self.only_listener = listeners.next().filter(|_| listeners.next().is_none()).map(|(own, _)| *own);
    }

    /// Whether the events of an attribute have callbacks.
    pub fn hears_of(&self, attribute: &Attribute) -> bool {
        !attribute.has(Properties::SKIP_EVENTS)
            && self.subscriptions.iter().any(|(own, is_started)| *is_started && own.has(Callback::OF_MARKS))
    }

    #[inline]
    pub fn is_used(&self) -> bool {
        !self.subscriptions.is_empty()
    }
}

impl Change<'_> {
    /// After the channels have heard of an event: queues its callbacks. Returns whether the change has to wait for them.
    #[inline]
    pub(super) fn waits_for_callbacks(&mut self, event: &Event<'_>, now: Ticks) -> bool {
        self.state.backlog.is_used() && self.queue_callbacks(event, now)
    }

    #[inline(never)]
    fn queue_callbacks(&mut self, event: &Event<'_>, now: Ticks) -> bool {
        let (stage, channel, state) = (self.stage, self.channel(), &mut *self.state);
        let is_heard = state.backlog.hears_of(event.attribute);
        if matches!(stage, Stage::Second(_)) || !state.can_call_back() || !is_heard && state.backlog.new.is_empty() {
            return false;
        }
        let value = event.node.map_or_else(|| state.kept(event.attribute, event.value), |node| node.value);
        let annotation = Annotation { kind: event.kind, attribute: event.attribute, value: Some(value), channel };
        state.queue_new_attributes();
        state.queue_mark(Callback::before(event.kind), annotation);
        let waits = stage == Stage::First && !event.is_unfinished && !state.backlog.new.is_empty();
        if waits {
            state.queue(Step::Complete(annotation, now));
            state.backlog.has_half_mark = true;
            state.expect_other_values(event.attribute);
        }
        if event.kind == EventKind::Begin {
            state.queue_mark(Callback::PostBegin, annotation);
        }
        waits
    }
}

impl State {
    fn can_call_back(&self) -> bool {
        self.context == CallContext::Caller && !self.backlog.is_closed
    }

    /// After the first half of a mark. A journal would take the next change of any value for the second.
    pub(super) fn expect_other_values(&mut self, attribute: &Attribute) {
        self.values_version += 2 * u64::from(attribute.has(Properties::AS_VALUE));
    }

    fn queue(&mut self, step: Step) {
        self.backlog.new.push(step);
        self.thread().has_backlog.store(true, Ordering::Relaxed);
    }

    fn kept(&mut self, attribute: &Attribute, value: Value<'_>) -> Value<'static> {
        match value {
            Value::String(_) | Value::Usr(_) => self.lasting(attribute, value),
            number => Value::from_parts(number.value_type(), number.parts().1, &[]),
        }
    }

    /// Queues a call for each subscription that `is_due`, which is also told whether its channel has been started.
    fn queue_calls(&mut self, is_due: impl Fn(&Subscription, bool) -> bool, mut call: impl FnMut(&mut State) -> Call) {
        for position in 0..self.backlog.subscriptions.len() {
            let (subscription, is_started) = self.backlog.subscriptions[position];
            if is_due(subscription, is_started) {
                let call = call(self);
                self.queue(Step::Call(subscription, call));
            }
        }
    }

    fn queue_mark(&mut self, callback: Callback, annotation: Annotation) {
        let is_due = |own: &Subscription, is_started| {
            is_started && own.has(&[callback]) && annotation.channel.is_none_or(|id| id == own.channel)
        };
        if !annotation.attribute.has(Properties::SKIP_EVENTS) {
            self.queue_calls(is_due, |_| Call::Mark(callback, annotation));
        }
    }

    pub(super) fn queue_new_attributes(&mut self) {
        let (runtime, can_call_back) = (self.runtime, self.can_call_back());
        self.queue_calls(|own, _| can_call_back && own.lacks_attributes(runtime), |_| Call::NewAttributes);
    }

    /// Puts a whole annotation behind the one that is half made.
    #[cold]
    pub(super) fn queue_annotation(
        &mut self,
        kind: EventKind,
        target: Target<'_>,
        attribute: &'static Attribute,
        value: Option<Value<'_>>,
    ) {
        let channel = if let Target::Channel(channel) = target { Some(channel.id) } else { None };
        let value = value.map(|value| self.kept(attribute, value));
        self.queue(Step::Annotate(Annotation { kind, attribute, value, channel }));
    }

    /// As [`State::push_snapshot`], and shows the values to the callbacks for asynchronous events.
    pub fn push_async_event<'a>(
        &mut self,
        is_wanted: impl Fn(&Channel) -> bool,
        values: impl Iterator<Item = (u32, Value<'a>)>,
    ) {
        if !self.backlog.is_used() {
            return self.push_snapshot(is_wanted, values);
        }
        let mut record = std::mem::take(&mut self.extra);
        self.fill_record(&mut record, values);
        self.snapshot_where(is_wanted, Some(record.view()));
        let call = |state: &mut State| {
            let mut buffers = state.backlog.spare.pop().unwrap_or_default();
            buffers.trigger.assign(record.view(), |_| true);
            Call::AsyncEvent(buffers)
        };
        self.queue_calls(|own, is_started| is_started && own.has(&[Callback::AsyncEvent]), call);
        self.extra = record;
    }

    /// Shows the snapshot in `self.snapshot` to a channel's callbacks. Returns whether it is kept only after them.
    #[inline(never)]
    pub(super) fn queue_snapshot(&mut self, subscription: &'static Subscription, occasion: Occasion<'_>) -> bool {
        let (mut snapshot, is_kept) = (self.backlog.spare.pop().unwrap_or_default(), !occasion.is_discarded);
        snapshot.trigger.assign(occasion.extra.unwrap_or_default(), |_| true);
        if let Some(event) = occasion.event {
            event.push_marker(false, self.runtime.tree, &mut self.nodes, &mut snapshot.trigger);
        }
        snapshot.record.assign(self.snapshot.view(), |_| true);
        snapshot.is_kept = is_kept;
        if self.can_call_back() {
            self.queue_new_attributes();
            self.queue(Step::Call(subscription, Call::Snapshot(snapshot)));
            return true;
        }
        if is_kept {
            self.show_later(subscription, snapshot.trigger.view(), snapshot.record.view());
        }
        self.backlog.spare.push(snapshot);
        false
    }

    /// Shows a snapshot that has been kept to the callbacks, at the thread's next mark or at the flush.
    pub(super) fn show_later(&mut self, subscription: &'static Subscription, trigger: Record<'_>, record: Record<'_>) {
        if subscription.has(&[Callback::ProcessSnapshot]) {
            let mut snapshot = self.backlog.spare.pop().unwrap_or_default();
            snapshot.trigger.assign(trigger, |_| true);
            snapshot.record.assign(record, |_| true);
            snapshot.finish_times(self.runtime);
            if subscription.add_late(snapshot.trigger.view(), snapshot.shown.view()) && !self.backlog.is_closed {
                self.queue(Step::Call(subscription, Call::LateSnapshots));
                self.thread().wake();
            }
            self.backlog.spare.push(snapshot);
        }
    }

    fn annotate(&mut self, Annotation { kind, attribute, value, channel }: Annotation, first_half: Option<Ticks>) {
        let channel = match channel.map(|id| self.channel(id)) {
            Some(None) => return,
            channel => channel.flatten(),
        };
        let target = channel.as_deref().map_or(Target::Scope, Target::Channel);
        match (kind, value, first_half) {
            (_, Some(value), Some(now)) => {
                self.change(target, attribute, |change| change.complete(kind, attribute, value, now))
            }
            (EventKind::Begin, Some(value), _) => self.begin(target, attribute, value),
            (EventKind::Set, Some(value), _) => self.set(target, attribute, value),
            _ => self.end(target, attribute, value),
        }
    }

    fn keep_snapshot(&mut self, channel: u64, snapshot: Box<Snapshot>) {
        let position = self.channels.iter().position(|own| own.channel.id == channel);
        if let Some(own) = position.filter(|_| snapshot.is_kept).map(|position| &mut self.channels[position]) {
            own.parts.iter_mut().for_each(|part| part.keep(snapshot.record.view()));
        }
        self.backlog.spare.push(snapshot);
    }

    /// Moves the new steps to the stack, and returns how many were there before.
    fn set_steps_aside(&mut self) -> usize {
        self.thread().has_backlog.store(false, Ordering::Relaxed);
        let Backlog { new, stack, has_half_mark, .. } = &mut self.backlog;
        let floor = stack.len();
        stack.extend(new.drain(..).rev());
        *has_half_mark = false;
        floor
    }

    /// Makes the steps above `floor` in the stack, up to the next that has to be made outside.
    fn next_call(&mut self, floor: usize) -> Option<(&'static Subscription, Call)> {
        loop {
            self.set_steps_aside();
            match (self.backlog.stack.len() > floor).then(|| self.backlog.stack.pop())?? {
                Step::Annotate(annotation) => self.annotate(annotation, None),
                Step::Complete(annotation, now) => self.annotate(annotation, Some(now)),
                Step::Keep(channel, snapshot) => self.keep_snapshot(channel, snapshot),
                Step::Call(subscription, call) => return Some((subscription, call)),
            }
        }
    }

    /// At the end of the thread or the run, which may come in the middle of a callback: makes all steps without theirs.
    pub(super) fn drop_callbacks(&mut self) {
        while let Some((subscription, call)) = self.next_call(0) {
            if let Call::Snapshot(snapshot) = call {
                self.keep_snapshot(subscription.channel, snapshot);
            }
        }
    }
}

impl Snapshot {
    fn finish_times(&mut self, runtime: &Runtime) {
        let (rate, Snapshot { trigger, record, shown, .. }) = (runtime.clock.rate(), self);
        shown.assign(record.view(), |_| true);
        for buffer in [trigger, shown] {
            let count = buffer.view().values().len();
            for position in 0..count {
                let (id, value_type, bits) = buffer.view().packed().nth(position).expect("it has so many");
                let attribute = runtime.tree.attribute(id);
                if value_type.is_number() {
                    buffer.set(position, attribute.finished(Value::from_parts(value_type, bits, &[]), &rate));
                }
            }
        }
    }

    fn call_back(&mut self, subscription: &Subscription, runtime: &Runtime) {
        self.added.records.clear();
        tls::guarded(|| self.finish_times(runtime));
        let (info, record, results) = (self.trigger.view(), self.shown.view(), Some(&mut self.added));
        subscription.call(Callback::Snapshot, Arguments { info, record, results, ..Arguments::default() });
        tls::guarded(|| {
            for added in self.added.records.iter() {
                self.record.nodes.extend(added.nodes);
                for (id, value) in added.values() {
                    self.record.push(id, runtime.tree.attribute(id).buffered(value, &runtime.clock));
                }
                self.shown.extend(added);
            }
        });
        if self.is_kept {
            let (info, record) = (self.trigger.view(), self.shown.view());
            subscription.call(Callback::ProcessSnapshot, Arguments { info, record, ..Arguments::default() });
        }
    }
}

impl Thread {
    /// For the thread itself, which has left its gate after a call of the program's: runs the callbacks that are due.
    #[inline]
    pub fn call_back(&self) {
        if self.has_backlog.load(Ordering::Relaxed) {
            self.work_off_backlog(None);
        }
    }

    /// Makes the new steps, and any above `floor` in the stack.
    #[cold]
    pub(super) fn work_off_backlog(&self, mut floor: Option<usize>) {
        let (runtime, mut seen) = (self.runtime, None);
        if self.is_new.load(Ordering::Relaxed) {
            self.is_new.store(false, Ordering::Relaxed);
            // Its first mark is half made, and must not be taken for one of the callback's.
            floor = tls::guarded(|| self.enter(State::set_steps_aside)).flatten();
            runtime.call_all(Callback::CreateThread);
        }
        loop {
            let next = |state: &mut State| {
                let floor = *floor.get_or_insert(state.backlog.stack.len());
                state.backlog.stack.extend(seen.take());
                state.next_call(floor)
            };
            let Some((subscription, call)) = tls::guarded(|| self.enter(next)).flatten().flatten() else { return };
            match call {
                Call::Mark(callback, Annotation { attribute, value, .. }) => {
                    subscription
                        .call(callback, Arguments { attribute: Some(attribute), value, ..Arguments::default() });
                }
                Call::Snapshot(mut snapshot) => {
                    snapshot.call_back(subscription, runtime);
                    seen = Some(Step::Keep(subscription.channel, snapshot));
                }
                Call::AsyncEvent(mut values) => {
                    let info = values.trigger.view();
                    subscription.call(Callback::AsyncEvent, Arguments { info, ..Arguments::default() });
                    values.is_kept = false;
                    seen = Some(Step::Keep(subscription.channel, values));
                }
                Call::NewAttributes => subscription.tell_of_attributes(runtime),
                Call::LateSnapshots => subscription.tell_of_late_snapshots(),
            }
        }
    }
}
