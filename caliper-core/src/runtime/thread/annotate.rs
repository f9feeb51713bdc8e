//! Begin, set and end for any attribute on any blackboard: the slow path.

use std::sync::atomic::Ordering;

use caliper_format::{Properties, Type, Value};

use super::State;
use super::events::Delivery;
use super::routing::{SLOW, TRIGGERS};
use crate::blackboard::{Blackboard, Frame, REGIONS, branch_of};
use crate::clock::Ticks;
use crate::event::{Event, EventKind};
use crate::runtime::Channel;
use crate::tree::Attribute;

/// Which blackboard an annotation is for.
#[derive(Clone, Copy, Debug)]
pub enum Target<'a> {
    /// The thread's or the process's, as the attribute's scope says. Every active channel hears of it.
    Scope,
    /// A channel's own. Only that channel hears of it.
    Channel(&'a Channel),
}

/// A blackboard that is being changed.
pub(super) struct Change<'a> {
    pub state: &'a mut State,
    subject: Subject<'a>,
    pub stage: Stage,
}

/// How much of an annotation a change makes. The [backlog](super::backlog) explains the halves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// All of it. Callbacks hear of it afterwards.
    Whole,
    /// All of it if no callback is due, and else the first half.
    First,
    /// The second half, with the time of the first.
    Second(Ticks),
}

enum Subject<'a> {
    Thread,
    /// The state has it locked.
    Process,
    Channel(&'a Channel, &'a mut Blackboard),
}

impl State {
    /// Adds a value inside the attribute's present one.
    pub fn begin(&mut self, target: Target<'_>, attribute: &'static Attribute, value: Value<'_>) {
        if self.backlog.has_half_mark {
            return self.queue_annotation(EventKind::Begin, target, attribute, Some(value));
        }
        self.with_fitted(attribute, value, |state, value| {
            state.change(target, attribute, |change| {
                if !change.leaves_out_begin(attribute, value) {
                    change.stage = Stage::First;
                    change.begin(attribute, value);
                }
            })
        });
    }

    /// Replaces the attribute's innermost value, or begins one.
    pub fn set(&mut self, target: Target<'_>, attribute: &'static Attribute, value: Value<'_>) {
        if self.backlog.has_half_mark {
            return self.queue_annotation(EventKind::Set, target, attribute, Some(value));
        }
        self.with_fitted(attribute, value, |state, value| {
            state.change(target, attribute, |change| {
                if !change.leaves_out_set(attribute, value) {
                    change.stage = Stage::First;
                    change.set(attribute, value);
                }
            })
        });
    }

    /// Removes the attribute's innermost value, or the innermost that equals `expected`.
    pub fn end(&mut self, target: Target<'_>, attribute: &'static Attribute, expected: Option<Value<'_>>) {
        if self.backlog.has_half_mark {
            return self.queue_annotation(EventKind::End, target, attribute, expected);
        }
        self.change(target, attribute, |change| {
            change.stage = Stage::First;
            change.end(attribute, expected);
        });
    }

    /// Begins and ends a region at one moment.
    pub fn mark(&mut self, attribute: &'static Attribute, value: Value<'_>) {
        if let Some(branch) = branch_of(attribute).filter(|_| self.active > 0) {
            self.change(Target::Scope, attribute, |change| {
                if change.leaves_out_begin(attribute, value) {
                    change.leaves_out_end(attribute);
                    return;
                }
                let (now, frame) = (change.begin(attribute, value), change.blackboard().tip(branch));
                change.end_frame(branch, frame, false, now);
            });
        }
    }

    /// Uses a blackboard without changing its values.
    pub(super) fn read<R>(
        &mut self,
        target: Target<'_>,
        is_shared: bool,
        act: impl FnOnce(&mut Blackboard) -> Option<R>,
    ) -> Option<R> {
        match target {
            Target::Channel(channel) => act(&mut *channel.blackboard.unless_abandoned()?),
            Target::Scope if is_shared => act(&mut *self.runtime.process.lock()?),
            Target::Scope => act(&mut self.blackboard),
        }
    }

    /// The attribute's innermost value. The bytes of a string are never freed.
    pub fn get(&mut self, target: Target<'_>, attribute: &Attribute) -> Option<Value<'static>> {
        let mut nodes = std::mem::take(&mut self.nodes);
        let value = self.read(target, attribute.is_process_wide(), |blackboard| {
            if branch_of(attribute).is_some() {
                return blackboard.get_in_tree(attribute);
            }
            let tree = blackboard.tree;
            Some(match blackboard.values.innermost(attribute.index)?.value() {
                value @ (Value::String(_) | Value::Usr(_)) => nodes.child(tree, None, attribute.id(), value).value,
                value => Value::from_parts(value.value_type(), value.parts().1, &[]),
            })
        });
        self.nodes = nodes;
        value
    }

    /// The value of the thread's innermost region, or else of the process's.
    pub fn current_region(&mut self) -> Option<Value<'static>> {
        self.path_node().map(|node| node.value)
    }

    /// Calls `act` with the value in the attribute's type. A number that the type cannot hold stays as it is.
    #[inline]
    pub(super) fn with_fitted(
        &mut self,
        attribute: &Attribute,
        value: Value<'_>,
        act: impl FnOnce(&mut State, Value<'_>),
    ) {
        let text;
        let fitted = match value.converted(attribute.value_type) {
            Some(fitted) => fitted,
            None if attribute.value_type.is_number() && value.value_type().is_number() => value,
            None if attribute.value_type == Type::String => {
                text = value.to_string();
                Value::from(&*text)
            }
            None => {
                let (name, wanted, given) = (&attribute.name, attribute.value_type.name(), value.value_type().name());
                return self.runtime.misuse((name, given), || {
                    format!("\"{name}\" has the type {wanted}, so the {given} value \"{value}\" is ignored")
                });
            }
        };
        act(self, fitted);
    }

    #[inline]
    pub(super) fn change(&mut self, target: Target<'_>, attribute: &Attribute, act: impl FnOnce(&mut Change<'_>)) {
        self.thread().count_mark(attribute);
        match target {
            Target::Scope if attribute.is_process_wide() => {
                let runtime = self.runtime;
                let Some(mut change) = Change::of_process(self).or_else(|| runtime.drop_call()) else { return };
                act(&mut change);
                let has_left_out = !change.blackboard().left_out.is_empty();
                change.state.follow_left_out(true, has_left_out);
                let is_mark = !attribute.has(Properties::GLOBAL) && change.state.thread().is_calling();
                let process = &mut change.state.process;
                if let Some(locked) = process.locked.as_mut().filter(|_| is_mark) {
                    process.ownership = locked.count_change(attribute.is_region());
                    process.is_copied &= process.ownership.is_none();
                }
            }
            Target::Scope => {
                act(&mut Change::own(self));
                self.follow_left_out(false, !self.blackboard.left_out.is_empty());
            }
            Target::Channel(channel) => {
                if let Some(mut blackboard) = channel.blackboard.unless_abandoned() {
                    let subject = Subject::Channel(channel, &mut blackboard);
                    act(&mut Change { state: self, subject, stage: Stage::Whole });
                }
                if channel.plan.scopes.channel {
                    self.runtime.mark_threads_stale(None);
                }
            }
        }
    }
}

impl Drop for Change<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Subject::Process = self.subject {
            let runtime = self.state.runtime;
            if runtime.has_active_channel() {
                runtime.has_process_changed.store(true, Ordering::Relaxed);
                runtime.mark_threads_stale(self.state.thread);
            }
            self.state.process.locked = None;
        }
    }
}

impl<'a> Change<'a> {
    pub fn own(state: &'a mut State) -> Change<'a> {
        Change { state, subject: Subject::Thread, stage: Stage::Whole }
    }

    pub fn of_process(state: &'a mut State) -> Option<Change<'a>> {
        state.process.locked = Some(state.runtime.process.lock()?);
        let change = Change { state, subject: Subject::Process, stage: Stage::Whole };
        // Another thread may have changed it since this one entered.
        if change.state.active > 0 && change.state.thread().gate.is_stale() {
            change.state.follow_process();
        }
        Some(change)
    }

    #[inline]
    pub fn blackboard(&mut self) -> &mut Blackboard {
        match &mut self.subject {
            Subject::Thread => &mut self.state.blackboard,
            Subject::Process => self.state.process.locked.as_mut().expect("it is locked for the change"),
            Subject::Channel(_, blackboard) => blackboard,
        }
    }

    /// How many of its values belong to the flows that the running one has interrupted.
    pub fn floor(&self) -> usize {
        if let Subject::Thread = self.subject { self.state.flow.floor } else { 0 }
    }

    /// The id of the channel whose own blackboard it is.
    pub fn channel(&self) -> Option<u64> {
        if let Subject::Channel(channel, _) = self.subject { Some(channel.id) } else { None }
    }

    /// Makes the second half of an annotation. An end leaves open what its callbacks have begun.
    pub fn complete(&mut self, kind: EventKind, attribute: &'static Attribute, value: Value<'_>, now: Ticks) {
        self.stage = Stage::Second(now);
        match (kind, branch_of(attribute)) {
            (EventKind::Begin, _) => _ = self.begin(attribute, value),
            (EventKind::Set, _) => self.set(attribute, value),
            (EventKind::End, None) => self.end_value(attribute, false),
            (EventKind::End, Some(branch)) => self.end_alone(branch, attribute, value),
        }
    }

    /// Lets the channels take their snapshots, and returns the time, or 0 if none did.
    #[inline]
    pub fn announce(&mut self, event: Event<'_>, delivery: Delivery<'_>) -> Ticks {
        if let Stage::Second(now) = self.stage {
            return now;
        } else if delivery.route == 0 {
            return 0;
        }
        let branch = branch_of(event.attribute).and_then(|branch| self.blackboard().tip(branch).node);
        let delivery = match self.subject {
            Subject::Channel(channel, _) => Delivery { mark: None, only: Some(channel), ..delivery },
            _ => delivery,
        };
        self.state.announce(&Event { branch, ..event }, delivery)
    }

    /// After a change of a branch whose events had this route.
    #[inline]
    pub fn branch_has_changed(&mut self, route: u64) {
        self.state.publish_tips();
        if route >= SLOW {
            self.state.follow_branch_filters();
        }
    }

    /// The same for a value.
    #[inline]
    pub fn value_has_changed(&mut self, route: u64) {
        self.state.values_version += 1;
        self.state.process.is_copied &= !matches!(self.subject, Subject::Process);
        if route >= SLOW {
            self.state.follow_values();
        }
    }

    /// For an event of a frame.
    #[inline]
    fn delivery_of_frame(&mut self, event: &Event<'_>, frame: &'static Frame) -> Delivery<'static> {
        let (slot, route) = (self.state.slot_of(event.attribute), self.state.route_of_frame(frame, event.attribute));
        let mark = slot.and_then(|_| frame.mark(event.kind, event.attribute.tip_position(), event.began));
        Delivery { route, mark: mark.map(|mark| (mark, true)), ..Delivery::default() }
    }

    /// For an event of an attribute that is stored as a value.
    fn delivery_of_value(&mut self, event: &Event<'_>) -> Delivery<'static> {
        let (&Event { kind, attribute, value, began, .. }, slot) = (event, self.state.slot_of(event.attribute));
        let is_number = !matches!(value, Value::String(_) | Value::Usr(_));
        let route = match slot.filter(|_| is_number) {
            Some(slot) => self.state.keep_route(&slot.route, attribute, None),
            None => self.state.route(attribute, Some(value), None),
        };
        // A journal's reader knows only the innermost value, and only by its bits.
        let is_alone = self.blackboard().values.depth(attribute.index) <= u32::from(kind != EventKind::Begin);
        let fits_journal = is_number && is_alone && value.value_type() == attribute.value_type;
        Delivery {
            route,
            mark: slot.map(|slot| (slot.mark(kind, value.parts().1, began), fits_journal)),
            ..Delivery::default()
        }
    }

    /// Returns the time, if any channel has read it.
    #[inline]
    pub fn begin(&mut self, attribute: &'static Attribute, value: Value<'_>) -> Ticks {
        let event = Event::new(EventKind::Begin, attribute, value, 0);
        let Some(branch) = branch_of(attribute) else {
            let delivery = self.delivery_of_value(&event);
            let (now, region) = (self.announce(event, delivery), self.blackboard().tip(REGIONS).id);
            if !self.waits_for_callbacks(&event, now) {
                self.blackboard().values.begin(attribute, value, now, region);
                self.value_has_changed(delivery.route);
            }
            return now;
        };
        let parent = self.blackboard().tip(branch);
        let frame = self.blackboard().child(parent, attribute, value);
        let delivery = self.delivery_of_frame(&event, frame);
        let event = Event { node: frame.node, ..event };
        let now = self.announce(event, delivery);
        if !self.waits_for_callbacks(&event, now) {
            frame.began.set(now);
            self.blackboard().tips[branch] = frame;
            self.branch_has_changed(delivery.route);
        }
        now
    }

    fn set(&mut self, attribute: &'static Attribute, value: Value<'_>) {
        let event = |began| Event::new(EventKind::Set, attribute, value, began);
        let Some(branch) = branch_of(attribute) else {
            let event = event(self.blackboard().values.innermost(attribute.index).map_or(0, |held| held.began));
            let delivery = self.delivery_of_value(&event);
            let now = self.announce(event, delivery);
            if self.waits_for_callbacks(&event, now) {
                return;
            }
            self.blackboard().values.set(attribute, value, now);
            return self.value_has_changed(delivery.route);
        };
        // A snapshot needs the branch at once.
        if self.blackboard().is_buried(branch, attribute)
            && let route = self.state.route(attribute, Some(value), None)
            && route & TRIGGERS == 0
        {
            let old = (route != 0).then(|| self.blackboard().find(attribute)).flatten();
            let event = event(old.map_or(0, |old| old.began.get()));
            let now = self.announce(event, Delivery { route, ..Delivery::default() });
            if self.waits_for_callbacks(&event, now) {
                return;
            }
            self.blackboard().set(attribute, value, now);
            return self.branch_has_changed(if branch == REGIONS { SLOW } else { route });
        }
        let (old, new) = self.blackboard().frames_of_set(branch, attribute, value);
        let event = Event { node: new.node, ..event(old.map_or(0, |old| old.began.get())) };
        let delivery = self.delivery_of_frame(&event, new);
        let (now, old_route) =
            (self.announce(event, delivery), old.map_or(0, |old| self.state.route_of_frame(old, attribute)));
        if self.waits_for_callbacks(&event, now) {
            return;
        }
        self.blackboard().replace(branch, old, new);
        new.began.set(now);
        self.branch_has_changed(delivery.route | old_route);
    }

    /// Ends an open frame, now or at a `time` that has passed. Those inside it stay open.
    #[inline]
    pub fn end_frame(&mut self, branch: usize, frame: &'static Frame, is_unfinished: bool, time: Ticks) {
        let (Some(node), Some(parent)) = (frame.node, frame.parent) else { return };
        let event = Event::new(
            EventKind::End,
            self.state.runtime.tree.attribute(node.attribute),
            node.value,
            frame.began.get(),
        );
        let delivery = self.delivery_of_frame(&event, frame);
        let mark = delivery.mark.filter(|_| !is_unfinished);
        let event = Event { is_unfinished, node: Some(node), ..event };
        let now = self.announce(event, Delivery { mark, time, ..delivery });
        if !self.waits_for_callbacks(&event, now) {
            self.blackboard().replace(branch, Some(frame), parent);
            self.branch_has_changed(delivery.route);
        }
    }

    /// Ends the innermost value of an attribute that is stored as a value. It must have one.
    pub fn end_value(&mut self, attribute: &'static Attribute, is_unfinished: bool) {
        // The event gets a copy of the bytes, because taking a snapshot borrows the blackboard.
        let mut bytes = std::mem::take(&mut self.state.bytes);
        let Some(held) = self.blackboard().values.innermost(attribute.index) else { return };
        held.value().parts().2.clone_into(&mut bytes);
        let event =
            Event::new(EventKind::End, attribute, Value::from_parts(held.value_type, held.bits, &bytes), held.began);
        let delivery = self.delivery_of_value(&event);
        let event = Event { is_unfinished, ..event };
        let now = self.announce(event, Delivery { mark: delivery.mark.filter(|_| !is_unfinished), ..delivery });
        let waits = self.waits_for_callbacks(&event, now);
        self.state.bytes = bytes;
        if !waits {
            self.blackboard().values.end(attribute);
            self.value_has_changed(delivery.route);
        }
    }
}
