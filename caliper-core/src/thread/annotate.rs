//! Begin, set and end for any attribute on any blackboard.

use caliper_format::{Properties, Type, Value};

use super::State;
use crate::blackboard::{Blackboard, Frame, REGIONS, Route, branch_of};
use crate::channel::Pace;
use crate::clock::Ticks;
use crate::{Attribute, Channel, Event, EventKind, Verdict};

/// Which blackboard an annotation is for.
#[derive(Clone, Copy, Debug)]
pub enum Target<'a> {
    /// The thread's or the process's, as the attribute's scope says. Every active channel hears of it.
    Scope,
    /// A channel's own. Only that channel hears of it.
    Channel(&'a Channel),
}

/// A blackboard that is being changed: the thread's own, or one that is locked.
pub(super) struct Change<'a> {
    pub state: &'a mut State,
    shared: Option<&'a mut Blackboard>,
    only: Option<&'a Channel>,
}

impl State {
    /// Adds a value inside the attribute's present one.
    pub fn begin(&mut self, target: Target<'_>, attribute: &'static Attribute, value: Value<'_>) {
        self.with_fitted(attribute, value, |state, value| {
            state.change(target, attribute, |mut change| change.begin(attribute, value))
        });
    }

    /// Replaces the attribute's innermost value, or begins one.
    pub fn set(&mut self, target: Target<'_>, attribute: &'static Attribute, value: Value<'_>) {
        self.with_fitted(attribute, value, |state, value| {
            state.change(target, attribute, |mut change| change.set(attribute, value))
        });
    }

    /// Removes the attribute's innermost value, or the innermost that equals `expected`.
    pub fn end(&mut self, target: Target<'_>, attribute: &'static Attribute, expected: Option<Value<'_>>) {
        self.change(target, attribute, |mut change| change.end(attribute, expected));
    }

    /// Begins and ends a region of the thread at one moment.
    pub fn mark(&mut self, attribute: &'static Attribute, value: Value<'_>) {
        if self.has_active_lane {
            let frame = self.blackboard.child(&self.runtime.tree, REGIONS, attribute, value);
            let begin = Event { tip: frame.node(), ..self.own().event(EventKind::Begin, attribute, value, 0) };
            self.own().follow_main_at(frame);
            let now = self.announce(begin, None, 0);
            self.blackboard.move_to(REGIONS, frame);
            self.announce(Event { kind: EventKind::End, began: now, branch: frame.node(), ..begin }, None, now);
            self.blackboard.remove(&self.runtime.tree, REGIONS, frame);
        }
    }

    /// The attribute's innermost value. The bytes of a string are never freed.
    pub fn get(&mut self, target: Target<'_>, attribute: &Attribute) -> Option<Value<'static>> {
        let shared = match target {
            Target::Channel(channel) => Some(channel.blackboard.unless_abandoned()?),
            Target::Scope if attribute.is_process_wide() => Some(self.runtime.process.unless_abandoned()?),
            Target::Scope => None,
        };
        let blackboard = shared.as_deref().unwrap_or(&self.blackboard);
        if branch_of(attribute).is_some() {
            return Some(blackboard.find(attribute)?.node()?.value);
        }
        Some(match blackboard.get(attribute)?.0.parts() {
            (value_type @ (Type::String | Type::Usr), bits, bytes) => {
                self.nodes
                    .child(&self.runtime.tree, None, attribute.id(), Value::from_parts(value_type, bits, bytes))
                    .value
            }
            (value_type, bits, _) => Value::from_parts(value_type, bits, &[]),
        })
    }

    /// The value of the thread's innermost region, or else of the process's.
    pub fn current_region(&self) -> Option<Value<'static>> {
        let innermost = |blackboard: &Blackboard| {
            blackboard.tips[REGIONS]
                .open()
                .find(|(_, attribute, _)| attribute.has(Properties::NESTED))
                .map(|(.., node)| node.value)
        };
        innermost(&self.blackboard).or_else(|| innermost(&*self.runtime.process.unless_abandoned()?))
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
    pub(super) fn change(&mut self, target: Target<'_>, attribute: &Attribute, act: impl FnOnce(Change<'_>)) {
        match target {
            Target::Scope if attribute.is_process_wide() => self.change_process(act),
            Target::Scope => act(self.own()),
            Target::Channel(channel) => {
                if let Some(mut blackboard) = channel.blackboard.unless_abandoned() {
                    act(Change { state: self, shared: Some(&mut blackboard), only: Some(channel) });
                }
                if channel.scopes.channel {
                    self.runtime.mark_threads_stale();
                }
            }
        }
    }

    pub(super) fn change_process(&mut self, act: impl FnOnce(Change<'_>)) {
        let runtime = self.runtime;
        let Some(mut process) = runtime.process.unless_abandoned() else { return };
        self.mirror_process(&process);
        act(Change { state: self, shared: Some(&mut process), only: None });
        self.mirror_process(&process);
        if runtime.has_active_channel() {
            runtime.has_process_changed.store(true, std::sync::atomic::Ordering::Relaxed);
            runtime.mark_threads_stale();
        }
    }

    pub(super) fn own(&mut self) -> Change<'_> {
        Change { state: self, shared: None, only: None }
    }

    pub(super) fn mirror_process(&mut self, process: &Blackboard) {
        if self.has_active_lane {
            self.settle();
            self.process.clear();
            process.capture(&mut self.process);
        }
    }

    /// The route for a value's events. Without a value: for the integers of an attribute that is stored as a value.
    fn route(&self, attribute: &Attribute, value: Option<Value<'_>>) -> Route {
        // Whether the channels of each quick pace trigger. They must agree.
        let (mut profiles, mut traces) = (None, None);
        for channel in self.lanes.iter().filter(|lane| lane.is_active).map(|lane| &lane.channel) {
            let verdict = channel.verdict(attribute, value);
            let triggers = verdict == Verdict::Trigger;
            let agrees = match channel.pace {
                Pace::Profile => *profiles.get_or_insert(triggers) == triggers,
                // Replay learns the integers from their entries, so none may come or go without one.
                Pace::Trace => *traces.get_or_insert(triggers) == triggers && (triggers || value.is_some()),
                Pace::General => !triggers,
            };
            if !agrees || verdict == Verdict::Ask {
                return Route::General;
            }
        }
        match (profiles == Some(true), traces == Some(true)) {
            (false, false) => Route::Quiet,
            (true, false) => Route::Profile,
            (false, true) => Route::Trace,
            (true, true) => Route::Both,
        }
    }

    /// Finds a frame's route, and prepares the quick steps along it.
    #[inline]
    fn prepare_frame(&mut self, frame: &'static Frame) {
        if let (Route::Unknown, Some((attribute, node))) = (frame.route.get(), frame.meaning) {
            let follows = self.follows_main_at(frame);
            frame.route.set(if follows { Route::General } else { self.route(attribute, Some(node.value)) });
            self.routed.push(frame);
        }
        self.prepare(frame.route.get());
    }

    fn prepare_integer(&mut self, attribute: &Attribute) {
        let mut route = self.blackboard.values.entry(attribute).route;
        if route == Route::Unknown {
            let is_plain = attribute.value_type == Type::Int && !attribute.has(Properties::HIDDEN);
            route = if is_plain { self.route(attribute, None) } else { Route::General };
            self.blackboard.values.entry(attribute).route = route;
        }
        self.blackboard.values.reserve();
        self.prepare(route);
    }
}

impl Change<'_> {
    pub fn blackboard(&mut self) -> &mut Blackboard {
        self.shared.as_deref_mut().unwrap_or(&mut self.state.blackboard)
    }

    /// Lets the channels take their snapshots, and returns the time, or 0 if none did.
    fn announce(&mut self, event: Event<'_>) -> Ticks {
        if self.state.has_active_lane { self.state.announce(event, self.only, 0) } else { 0 }
    }

    /// Brings the thread's copy of the process's blackboard up to date in the middle of a change to that.
    pub fn mirror(&mut self) {
        self.shared.iter().for_each(|process| self.state.mirror_process(process));
    }

    pub fn event<'a>(
        &mut self,
        kind: EventKind,
        attribute: &'static Attribute,
        value: Value<'a>,
        began: Ticks,
    ) -> Event<'a> {
        let branch = branch_of(attribute).and_then(|branch| self.blackboard().tips[branch].node());
        Event {
            kind,
            attribute,
            value,
            began,
            is_unfinished: false,
            is_clipped: false,
            is_call: false,
            branch,
            tip: None,
        }
    }

    #[inline]
    fn begin(&mut self, attribute: &'static Attribute, value: Value<'_>) {
        let (runtime, is_own) = (self.state.runtime, self.shared.is_none());
        let Some(branch) = branch_of(attribute) else {
            if let (true, Value::Int(number)) = (is_own, value)
                && let Ok(number) = number.try_into()
            {
                self.state.prepare_integer(attribute);
                if self.state.hold_integer(attribute.index, number, || runtime.clock.now()).is_some() {
                    return;
                }
            }
            let event = self.event(EventKind::Begin, attribute, value, 0);
            let (now, region) = (self.announce(event), self.state.blackboard.tips[REGIONS].id);
            return self.blackboard().values.begin(attribute, value, now, region);
        };
        let frame = self.blackboard().child(&runtime.tree, branch, attribute, value);
        if is_own && branch == REGIONS {
            if let Value::String(_) = value {
                self.state.blackboard.forecast.set(Some(frame));
            }
            self.state.prepare_frame(frame);
            if self.state.step_into(frame, || runtime.clock.now()).is_some() {
                return;
            }
        }
        let event = Event { tip: frame.node(), ..self.event(EventKind::Begin, attribute, value, 0) };
        self.follow_main_at(frame);
        frame.began.set(self.announce(event));
        self.blackboard().move_to(branch, frame);
    }

    #[inline]
    fn follow_main_at(&mut self, frame: &Frame) {
        if self.shared.is_none() && self.state.follows_main_at(frame) {
            self.state.follow_main(frame);
        }
    }

    fn set(&mut self, attribute: &'static Attribute, value: Value<'_>) {
        let began = self.blackboard().get(attribute).map_or(0, |(_, began)| began);
        let event = self.event(EventKind::Set, attribute, value, began);
        let (now, tree) = (self.announce(event), &self.state.runtime.tree);
        self.blackboard().set(tree, attribute, value, now);
        if attribute.has(Properties::NESTED) {
            self.follow_main_at(self.state.blackboard.tips[REGIONS]);
        }
    }

    /// Ends an open frame. Those inside it stay open.
    #[inline]
    pub fn end_frame(&mut self, branch: usize, frame: &'static Frame, is_unfinished: bool) {
        let (runtime, Some((attribute, node))) = (self.state.runtime, frame.meaning) else { return };
        let is_tip = std::ptr::eq(self.blackboard().tips[branch], frame);
        if is_tip && branch == REGIONS && self.shared.is_none() && !is_unfinished {
            self.state.prepare_frame(frame);
            if self.state.step_out(|| runtime.clock.now()).is_some() {
                return;
            }
        }
        let event = self.event(EventKind::End, attribute, node.value, frame.began.get());
        self.announce(Event { is_unfinished, tip: is_tip.then_some(node), ..event });
        self.blackboard().remove(&runtime.tree, branch, frame);
    }

    /// Ends the innermost value of an attribute that is stored as a value. It must have one.
    pub fn end_value(&mut self, attribute: &'static Attribute, is_unfinished: bool) {
        let runtime = self.state.runtime;
        if self.shared.is_none() && !is_unfinished {
            self.state.prepare_integer(attribute);
            if self.state.drop_integer(attribute.index, || runtime.clock.now()).is_some() {
                return;
            }
        }
        // The event gets a copy of the bytes, because taking a snapshot borrows the blackboard.
        let Some(held) = self.blackboard().values.innermost(attribute) else { return };
        let ((value_type, bits, _), began) = (held.value().parts(), held.began);
        let mut bytes = std::mem::take(&mut self.state.bytes);
        bytes.clear();
        bytes.extend(self.blackboard().values.innermost(attribute).iter().flat_map(|held| held.value().parts().2));
        let event = self.event(EventKind::End, attribute, Value::from_parts(value_type, bits, &bytes), began);
        self.announce(Event { is_unfinished, ..event });
        self.state.bytes = bytes;
        self.blackboard().values.end(attribute);
    }
}
