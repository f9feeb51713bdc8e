//! The quick path. Each step does all of an annotation and returns `Some`, or changes nothing that can be seen.
//!
//! No step allocates, locks, waits or panics. Each is compiled once for each [`tier`].

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::atomic::Ordering;

use caliper_format::{NodeId, Value};

use super::routing::{JOURNALS, LOOPS, Slot, TALLIES};
use super::{SharedTips, State, Thread};
use crate::blackboard::{Blackboard, Frame, Label, NEAR, REGIONS};
use crate::clock::Ticks;
use crate::cpu;
use crate::event::EventKind;
use crate::plan::NO_NODE;
use crate::recording::{Journal, Mark, TipSource};
use crate::runtime::tls;
use crate::tree::RegionKind;

/// What the steps of [`Marks`] can serve. All but the full ones need a frame that is guessed rightly and is or becomes
/// the innermost. They make no call, and need so few registers that a function of the API has no stack frame for them.
pub mod tier {
    /// Marks at which no channel does anything.
    pub const IDLE: u8 = 0;
    /// Also those that one channel tallies, if it needs only the CPU's counter for that.
    pub const TALLY: u8 = 1;
    /// The same for a journal.
    pub const JOURNAL: u8 = 2;
    /// Any plan. These steps also search for frames, and change values that are not innermost.
    pub const FULL: u8 = 3;
    /// The same for a mark that has callbacks. See [`super::QuickMarks::in_halves`].
    pub const HALVES: u8 = 4;
}

/// An attribute, as the quick path knows it.
#[derive(Clone, Copy, Debug)]
pub enum Which {
    /// That of a kind of region.
    Region(RegionKind),
    /// The one with this [`crate::Attribute::index`].
    Index(u32),
}

/// What is ended.
#[derive(Clone, Copy, Debug)]
pub enum Ending<'a> {
    /// An attribute's innermost value, if that has this name where one is given.
    Value(Which, Option<&'a [u8]>),
    /// The same for a loop, if no iteration of it is open.
    Loop(Option<&'a [u8]>),
    /// The region with this node.
    Node(NodeId),
}

/// The quick steps of the calling thread, in one [`tier`].
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Marks<const TIER: u8>(&'static Thread, PhantomData<*const ()>);

/// The steps to try before the slow path.
pub type QuickMarks = Marks<{ tier::FULL }>;

impl QuickMarks {
    /// Those of the calling thread, once it has been on the slow path. Use them at once.
    #[inline(always)]
    pub fn get() -> Option<QuickMarks> {
        tls::thread().map(|thread| Marks(thread, PhantomData))
    }

    #[inline(always)]
    pub(super) fn thread(self) -> &'static Thread {
        self.0
    }

    /// The tier to try first.
    #[inline(always)]
    pub fn likely_tier(self) -> u8 {
        self.0.tier.load(Ordering::Relaxed)
    }
}

/// Calls a step with a constant for whether its blackboard is the process's, so that each gets code of its own.
macro_rules! on_blackboard {
    ($is_shared:expr, $step:ident.$method:ident($($argument:expr),*)) => {
        if $is_shared {
            cpu::cold_path();
            $step.$method(true, $($argument),*)
        } else {
            $step.$method(false, $($argument),*)
        }
    };
}

impl<const TIER: u8> Marks<TIER> {
    /// The steps of another tier.
    #[inline(always)]
    pub fn at<const OTHER: u8>(self) -> Marks<OTHER> {
        Marks(self.0, PhantomData)
    }

    #[inline(always)]
    fn enter<R>(self, act: impl FnOnce(Step<'_, TIER>) -> Option<R>) -> Option<R> {
        self.0.gate.enter_quickly(
            #[inline(always)]
            |state| act(Step { state, tips: &self.0.tips }),
        )
    }

    /// Begins a value. Returns its node, if it is in the tree.
    #[inline(always)]
    pub fn begin(self, which: Which, value: Value<'_>) -> Option<NodeId> {
        self.enter(
            #[inline(always)]
            |mut step| match step.locate(which)? {
                (is_shared, Storage::Branch(branch, index)) => {
                    let label = Label::new(index, step.fitted(which, value)?);
                    on_blackboard!(is_shared, step.begin_node(branch, label))
                }
                (is_shared, Storage::Value(slot)) => {
                    on_blackboard!(is_shared, step.change_number(EventKind::Begin, slot, Some(value))).map(|()| NO_NODE)
                }
            },
        )
    }

    /// Ends a value.
    #[inline(always)]
    pub fn end(self, ending: Ending<'_>) -> Option<()> {
        self.enter(
            #[inline(always)]
            |mut step| {
                let (which, name) = match ending {
                    Ending::Value(which, name) => (which, name),
                    Ending::Loop(name) => (Which::Region(RegionKind::Loop), name),
                    Ending::Node(id) => {
                        let is_own = step.near(step.state.blackboard.tips[REGIONS], |frame| frame.id == id).is_some();
                        return on_blackboard!(!is_own, step.end_node(REGIONS, |frame| frame.id == id, None));
                    }
                };
                match step.locate(which)? {
                    (is_shared, Storage::Branch(branch, index)) => {
                        if matches!(ending, Ending::Loop(_)) && step.has_open_iteration(is_shared)? {
                            return None;
                        }
                        let label = name.map(|name| Label::new(index, Value::String(name)));
                        // The name says it all where only the tip is looked at.
                        let is_it = |frame: &Frame| TIER < tier::FULL && name.is_some() || frame.index() == index;
                        on_blackboard!(is_shared, step.end_node(branch, is_it, label))
                    }
                    (is_shared, Storage::Value(slot)) if name.is_none() => {
                        on_blackboard!(is_shared, step.change_number(EventKind::End, slot, None))
                    }
                    _ => None,
                }
            },
        )
    }

    /// Replaces the innermost value of the attribute with this index, or begins one.
    #[inline(always)]
    pub fn set(self, index: u32, value: Value<'_>) -> Option<()> {
        self.enter(
            #[inline(always)]
            |mut step| {
                let slot = step.state.routing.slot(index)?;
                let Some(branch) = slot.branch else {
                    return on_blackboard!(slot.is_process_wide, step.change_number(EventKind::Set, slot, Some(value)));
                };
                let label = Label::new(slot.index, step.fitted(Which::Index(index), value)?);
                on_blackboard!(slot.is_process_wide, step.set_node(slot, usize::from(branch) % 2, label))
            },
        )
    }

    /// The index of the attribute with this name, if the thread has used that before.
    #[inline(always)]
    pub fn find_attribute(self, name: &[u8]) -> Option<u32> {
        self.enter(
            #[inline(always)]
            |step| Some(step.state.names.attributes.find(name)?.index),
        )
    }

    /// The same for the iterations of the loop with this name.
    #[inline(always)]
    pub fn find_iteration(self, loop_name: &[u8]) -> Option<u32> {
        self.enter(
            #[inline(always)]
            |step| Some(step.state.names.iterations.find(loop_name)?.index),
        )
    }
}

/// Where a blackboard has an attribute's values.
#[derive(Clone, Copy)]
enum Storage {
    /// On this branch, under this index.
    Branch(usize, u32),
    Value(&'static Slot),
}

struct Step<'a, const TIER: u8> {
    state: &'a mut State,
    tips: &'a SharedTips,
}

/// What `tip` becomes if `new` takes the place of `old`, if those frames exist.
#[inline(always)]
fn moved(blackboard: &mut Blackboard, tip: &Frame, old: &Frame, new: &'static Frame) -> Option<&'static Frame> {
    fn rebuilt(blackboard: &mut Blackboard, tip: &Frame, old: &Frame, new: &'static Frame) -> Option<&'static Frame> {
        let parent = moved(blackboard, tip.parent?, old, new)?;
        blackboard.frames.find(parent, tip.label, true)
    }
    if std::ptr::eq(tip, old) { Some(new) } else { rebuilt(blackboard, tip, old, new) }
}

/// Gives the frames that have been [`moved`] their times. An old frame may be a new one too, and is read first.
#[inline(always)]
fn move_times(mut tip: &Frame, old: &Frame, mut new_tip: &Frame) {
    let mut began = tip.began.get();
    while let (false, Some(parent), Some(new_parent)) = (std::ptr::eq(tip, old), tip.parent, new_tip.parent) {
        new_tip.began.set(std::mem::replace(&mut began, parent.began.get()));
        (tip, new_tip) = (parent, new_parent);
    }
}

impl<const TIER: u8> Step<'_, TIER> {
    const IS_FULL: bool = TIER >= tier::FULL;

    /// Whether an attribute is the process's, and where its values are.
    #[inline(always)]
    fn locate(&self, which: Which) -> Option<(bool, Storage)> {
        let index = match which {
            // If a setting has put the attribute elsewhere, no frame is found.
            Which::Region(kind) => {
                let (index, is_shared) = self.state.routing.regions[kind as usize];
                return Some((is_shared, Storage::Branch(REGIONS, index)));
            }
            Which::Index(index) => index,
        };
        let slot = self.state.routing.slot(index)?;
        let storage =
            slot.branch.map_or(Storage::Value(slot), |branch| Storage::Branch(usize::from(branch) % 2, slot.index));
        Some((slot.is_process_wide, storage))
    }

    /// A value in the attribute's type. Other tiers find no frame for one in another.
    #[inline(always)]
    fn fitted<'v>(&self, which: Which, value: Value<'v>) -> Option<Value<'v>> {
        match (which, value) {
            (Which::Index(index), Value::Int(_) | Value::Uint(_) | Value::Double(_)) if Self::IS_FULL => {
                self.state.routing.slot(index)?.fitted(value)
            }
            _ => Some(value),
        }
    }

    /// An open frame near the tip, with no region inside it.
    #[inline(always)]
    fn near(&self, mut frame: &'static Frame, is_it: impl Fn(&Frame) -> bool) -> Option<&'static Frame> {
        for _ in 0..if Self::IS_FULL { NEAR } else { 1 } {
            if is_it(frame) {
                return Some(frame);
            }
            frame = frame.parent.filter(|_| !frame.is_region)?;
        }
        None
    }

    #[inline(always)]
    fn blackboard(&mut self, is_shared: bool) -> Option<&mut Blackboard> {
        match (is_shared, &mut self.state.process.ownership) {
            (false, _) => Some(&mut self.state.blackboard),
            // SAFETY: this is the quick path, and `State::refresh` checks.
            (true, ownership) => ownership.as_mut().map(|ownership| unsafe { ownership.blackboard() }),
        }
    }

    #[inline(always)]
    fn move_to(&mut self, is_shared: bool, branch: usize, tip: &'static Frame) -> Option<()> {
        self.blackboard(is_shared)?.tips[branch] = tip;
        self.tips.set(2 * usize::from(is_shared) + branch, tip.id);
        Some(())
    }

    #[inline(always)]
    fn has_open_iteration(&mut self, is_shared: bool) -> Option<bool> {
        let blackboard = self.blackboard(is_shared)?;
        Some(blackboard.values.held().last().is_some_and(|held| held.region == blackboard.tips[REGIONS].id))
    }

    #[inline(always)]
    fn begin_node(&mut self, is_shared: bool, branch: usize, label: Label<'_>) -> Option<NodeId> {
        let blackboard = self.blackboard(is_shared)?;
        let frame = blackboard.frames.find(blackboard.tips[branch], label, Self::IS_FULL)?;
        let mark = frame.mark(EventKind::Begin, 2 * usize::from(is_shared) + branch, 0)?;
        frame.began.set(self.record(&frame.route, &mark)?);
        self.move_to(is_shared, branch, frame).map(|()| frame.id)
    }

    /// Ends the innermost frame that `is_it`, if that has the `expected` label.
    #[inline(always)]
    fn end_node(
        &mut self,
        is_shared: bool,
        branch: usize,
        is_it: impl Fn(&Frame) -> bool,
        expected: Option<Label<'_>>,
    ) -> Option<()> {
        let tip = self.blackboard(is_shared)?.tips[branch];
        let frame = self.near(tip, is_it)?;
        if let Some(label) = expected {
            frame.label.is(label).then_some(())?;
        }
        let new_tip = moved(self.blackboard(is_shared)?, tip, frame, frame.parent?)?;
        let mark = frame.mark(EventKind::End, 2 * usize::from(is_shared) + branch, frame.began.get())?;
        self.record(&frame.route, &mark)?;
        move_times(tip, frame, new_tip);
        self.move_to(is_shared, branch, new_tip)
    }

    #[inline(always)]
    fn set_node(&mut self, is_shared: bool, slot: &Slot, branch: usize, label: Label<'_>) -> Option<()> {
        let tip = self.blackboard(is_shared)?.tips[branch];
        let (mut old, mut steps) = (tip, if Self::IS_FULL { NEAR } else { 1 });
        // The search ends at the value that goes, or at the root. One for a region fails at any other region.
        while old.index() != slot.index
            && let Some(parent) = old.parent
        {
            steps -= 1;
            (steps > 0 && !(slot.is_region && old.is_region)).then_some(())?;
            old = parent;
        }
        let position = 2 * usize::from(is_shared) + branch;
        let Some(parent) = old.parent else {
            let new = self.blackboard(is_shared)?.frames.find(tip, label, Self::IS_FULL)?;
            new.began.set(self.record(&new.route, &new.mark(EventKind::Set, position, 0)?)?);
            return self.move_to(is_shared, branch, new);
        };
        // The value that goes may be one that a service has to hear of.
        (self.state.routing.current(&old.route) < LOOPS).then_some(())?;
        let blackboard = self.blackboard(is_shared)?;
        let new = blackboard.frames.find(parent, label, Self::IS_FULL)?;
        let new_tip = moved(blackboard, tip, old, new)?;
        let now = self.record(&new.route, &new.mark(EventKind::Set, position, old.began.get())?)?;
        move_times(tip, old, new_tip);
        new.began.set(now);
        self.move_to(is_shared, branch, new_tip)
    }

    /// Begins, sets or ends a number, if it is the attribute's only one. One that ends must be the latest to have begun.
    #[inline(always)]
    fn change_number(
        &mut self,
        is_shared: bool,
        kind: EventKind,
        slot: &'static Slot,
        value: Option<Value<'_>>,
    ) -> Option<()> {
        let value = match value {
            Some(Value::String(_) | Value::Usr(_)) => return None,
            Some(value) if Self::IS_FULL => Some(slot.fitted(value)?),
            Some(value) => Some((value.value_type() == slot.value_type).then_some(value)?),
            None => None,
        };
        let values = &mut self.blackboard(is_shared)?.values;
        let old = match (values.depth(slot.index), kind) {
            (0, EventKind::Begin | EventKind::Set) if values.has_room(slot.index) => None,
            (1, EventKind::Set) => Some(values.innermost(slot.index)?),
            (1, EventKind::End) => Some(values.held().last_mut().filter(|held| held.index == slot.index)?),
            _ => return None,
        };
        let began = old.as_ref().map_or(Some(0), |old| (old.value_type == slot.value_type).then_some(old.began))?;
        let going = old.as_ref().filter(|_| TIER == tier::HALVES).map_or(0, |old| old.bits);
        let (is_new, bits) = (old.is_none(), value.map_or(going, |value| value.parts().1));
        let now = self.record(&slot.route, &slot.mark(kind, bits, began))?;
        self.state.values_version = self.state.values_version.wrapping_add(1);
        let blackboard = self.blackboard(is_shared)?;
        let region = if kind == EventKind::Begin { blackboard.tips[REGIONS].id } else { NO_NODE };
        match value {
            None => blackboard.values.pop(slot.index),
            Some(_) if is_new => {
                blackboard.values.push((slot.index, slot.id), (slot.value_type, bits), now, region).map(drop)
            }
            Some(_) => blackboard.values.innermost(slot.index).map(|held| (held.bits, held.began) = (bits, now)),
        }
    }

    /// Does what a route asks for, and returns the time, or 0 if that was not needed.
    #[inline(always)]
    fn record(&mut self, route: &Cell<u64>, mark: &Mark) -> Option<Ticks> {
        let route = self.state.routing.current(route);
        if TIER == tier::HALVES {
            self.state.record_half(self.tips, route, mark)
        } else if TIER == tier::TALLY && route == TALLIES {
            let own = self.state.channels.first_mut()?;
            let tally = own.tallies.position(mark.hint, self.tips, own.outer, mark.word)?;
            let tally = own.tallies.at(tally)?;
            let now = cpu::counter();
            tally.count(&mut own.previous, now);
            Some(now)
        } else if TIER == tier::JOURNAL && route == JOURNALS {
            let own = self.state.channels.first_mut()?;
            let now = (own.journal.is_ready(self.state.values_version) && self.tips.are(&own.journal.tips))
                .then(cpu::counter)?;
            Journal::fits(mark, own.previous, now).then_some(())?;
            own.journal.push(mark, &mut own.previous, now).map(|()| now)
        } else if route == 0 {
            Some(0)
        } else if Self::IS_FULL {
            self.state.record_quickly(self.tips, route, mark)
        } else {
            None
        }
    }
}
