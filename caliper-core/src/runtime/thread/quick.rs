//! The quick path. Each step does all of an annotation and returns `Some`, or changes nothing that can be seen.
//!
//! No step allocates, locks, waits or panics. Each exists twice. The *inline* one serves a frame that is guessed
//! rightly, for no channel or one plain one, and makes no call, so that a function of the API needs no stack frame for
//! it. The *full* one also searches, changes values that are not innermost, and serves any plan.

use std::cell::Cell;

use caliper_format::{NodeId, Value};

use super::routing::{LOOPS, SLOW, Slot, TRIGGERS};
use super::{SharedTips, State};
use crate::blackboard::{Blackboard, Frame, NEAR, REGIONS, UNBUILT};
use crate::clock::{self, Ticks};
use crate::event::EventKind;
use crate::plan::{NO_NODE, SnapshotMode};
use crate::recording::{Journal, Mark, Word};
use crate::runtime::tls;
use crate::tree::RegionKind;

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

/// The quick steps of the calling thread.
#[derive(Debug)]
pub struct Marks<const FULL: bool>;

/// The steps to try first, in line.
pub type InlineMarks = Marks<false>;
/// The steps to try before the slow path.
pub type QuickMarks = Marks<true>;

#[inline(always)]
fn enter<const FULL: bool, R>(act: impl FnOnce(Step<'_, FULL>) -> Option<R>) -> Option<R> {
    let thread = tls::thread()?;
    thread.gate.enter_quickly(
        #[inline(always)]
        |state| act(Step { state, tips: &thread.tips }),
    )
}

/// Calls a step with a constant for whether its blackboard is the process's, so that each gets code of its own.
macro_rules! on_blackboard {
    ($is_shared:expr, $step:ident.$method:ident($($argument:expr),*)) => {
        if $is_shared { $step.$method(true, $($argument),*) } else { $step.$method(false, $($argument),*) }
    };
}

impl<const FULL: bool> Marks<FULL> {
    /// Begins a value. Returns its node, if it is in the tree.
    #[inline(always)]
    pub fn begin(which: Which, value: Value<'_>) -> Option<NodeId> {
        enter::<FULL, _>(
            #[inline(always)]
            |mut step| match step.locate(which)? {
                (is_shared, Storage::Branch(branch, index)) => {
                    let value = step.fitted(which, value)?;
                    on_blackboard!(is_shared, step.begin_node(branch, index, value))
                }
                (is_shared, Storage::Value(slot)) => {
                    on_blackboard!(is_shared, step.change_number(EventKind::Begin, slot, Some(value))).map(|()| NO_NODE)
                }
            },
        )
    }

    /// Ends a value.
    #[inline(always)]
    pub fn end(ending: Ending<'_>) -> Option<()> {
        enter::<FULL, _>(
            #[inline(always)]
            |mut step| {
                let (which, name) = match ending {
                    Ending::Value(which, name) => (which, name),
                    Ending::Loop(name) => (Which::Region(RegionKind::Loop), name),
                    Ending::Node(id) => {
                        let is_it = |frame: &Frame| Some(frame.id == id);
                        return step.end_node(false, REGIONS, is_it).or_else(|| step.end_node(true, REGIONS, is_it));
                    }
                };
                match step.locate(which)? {
                    (is_shared, Storage::Branch(branch, index)) => {
                        if matches!(ending, Ending::Loop(_)) && step.has_open_iteration(is_shared)? {
                            return None;
                        }
                        let is_named = |frame: &Frame| name.is_none_or(|name| frame.has_value(Value::String(name)));
                        let is_it = |frame: &Frame| {
                            if frame.index == index { is_named(frame).then_some(true) } else { Some(false) }
                        };
                        on_blackboard!(is_shared, step.end_node(branch, is_it))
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
    pub fn set(index: u32, value: Value<'_>) -> Option<()> {
        enter::<FULL, _>(|mut step| match step.locate(Which::Index(index))? {
            (is_shared, Storage::Branch(branch, index)) => {
                step.set_node(is_shared, branch, index, step.fitted(Which::Index(index), value)?)
            }
            (is_shared, Storage::Value(slot)) => step.change_number(is_shared, EventKind::Set, slot, Some(value)),
        })
    }

    /// The index of the attribute with this name, if the thread has used that before.
    #[inline(always)]
    pub fn find_attribute(name: &[u8]) -> Option<u32> {
        enter::<FULL, _>(|step| Some(step.state.names.attributes.find(name)?.index))
    }

    /// The same for the iterations of the loop with this name.
    #[inline(always)]
    pub fn find_iteration(loop_name: &[u8]) -> Option<u32> {
        enter::<FULL, _>(|step| Some(step.state.names.iterations.find(loop_name)?.index))
    }
}

/// Where a blackboard has an attribute's values.
#[derive(Clone, Copy)]
enum Storage {
    /// On this branch, under this index.
    Branch(usize, u32),
    Value(&'static Slot),
}

struct Step<'a, const FULL: bool> {
    state: &'a mut State,
    tips: &'a SharedTips,
}

/// An open frame near the tip, with no region inside it. `is_it` gives `None` to stop the search.
#[inline(always)]
fn near<const FULL: bool>(
    tip: &'static Frame,
    is_it: impl Fn(&Frame) -> Option<bool>,
) -> Option<Result<&'static Frame, &'static Frame>> {
    let mut frame = tip;
    for _ in 0..if FULL { NEAR } else { 1 } {
        match is_it(frame)? {
            true => return Some(Ok(frame)),
            false if frame.is_region => return Some(Err(frame)),
            false => frame = frame.parent?,
        }
    }
    None
}

/// What `tip` becomes if `new` takes the place of `old`, if those frames exist.
fn moved(blackboard: &mut Blackboard, tip: &Frame, old: &Frame, new: &'static Frame) -> Option<&'static Frame> {
    if std::ptr::eq(tip, old) {
        return Some(new);
    }
    let parent = moved(blackboard, tip.parent?, old, new)?;
    blackboard.frames.find::<true>(parent, tip.index, tip.node?.value)
}

/// Gives the frames that have been [`moved`] their times, outermost first, since one may be both an old and a new one.
fn move_times(tip: &Frame, old: &Frame, new_tip: &Frame) {
    if let (false, Some(parent), Some(new_parent)) = (std::ptr::eq(tip, old), tip.parent, new_tip.parent) {
        move_times(parent, old, new_parent);
        new_tip.began.set(tip.began.get());
    }
}

impl<const FULL: bool> Step<'_, FULL> {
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

    /// A value in the attribute's type. The inline step finds no frame for one in another.
    #[inline(always)]
    fn fitted<'v>(&self, which: Which, value: Value<'v>) -> Option<Value<'v>> {
        match (which, value) {
            (Which::Index(index), Value::Int(_) | Value::Uint(_) | Value::Double(_)) if FULL => {
                value.converted(self.state.routing.slot(index)?.value_type)
            }
            _ => Some(value),
        }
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
        self.tips.set(2 * usize::from(is_shared) + branch, tip.id);
        self.blackboard(is_shared).map(|blackboard| blackboard.tips[branch] = tip)
    }

    #[inline(always)]
    fn has_open_iteration(&mut self, is_shared: bool) -> Option<bool> {
        let blackboard = self.blackboard(is_shared)?;
        Some(blackboard.values.held().last().is_some_and(|held| held.region == blackboard.tips[REGIONS].id))
    }

    #[inline(always)]
    fn begin_node(&mut self, is_shared: bool, branch: usize, index: u32, value: Value<'_>) -> Option<NodeId> {
        let blackboard = self.blackboard(is_shared)?;
        let frame = blackboard.frames.find::<FULL>(blackboard.tips[branch], index, value)?;
        let mark = frame.mark(EventKind::Begin, 2 * usize::from(is_shared) + branch, 0)?;
        frame.began.set(self.record(&frame.route, &mark)?);
        self.move_to(is_shared, branch, frame).map(|()| frame.id)
    }

    #[inline(always)]
    fn end_node(&mut self, is_shared: bool, branch: usize, is_it: impl Fn(&Frame) -> Option<bool>) -> Option<()> {
        let blackboard = self.blackboard(is_shared)?;
        let tip = blackboard.tips[branch];
        let frame = near::<FULL>(tip, is_it)?.ok()?;
        let is_tip = !FULL || std::ptr::eq(tip, frame);
        let new_tip = if is_tip { frame.parent? } else { moved(blackboard, tip, frame, frame.parent?)? };
        self.record(
            &frame.route,
            &frame.mark(EventKind::End, 2 * usize::from(is_shared) + branch, frame.began.get())?,
        )?;
        if !is_tip {
            move_times(tip, frame, new_tip);
        }
        self.move_to(is_shared, branch, new_tip)
    }

    #[inline(always)]
    fn set_node(&mut self, is_shared: bool, branch: usize, index: u32, value: Value<'_>) -> Option<()> {
        let tip = self.blackboard(is_shared)?.tips[branch];
        let old = match near::<FULL>(tip, |frame| Some(frame.index == index))? {
            Ok(old) => Some(old),
            Err(region) => region.parent.is_none().then_some(None)?,
        };
        // The value that goes may be one that a service has to hear of.
        (old.is_none_or(|old| self.state.routing.current(&old.route) < LOOPS)).then_some(())?;
        let blackboard = self.blackboard(is_shared)?;
        let new = blackboard.frames.find::<FULL>(old.map_or(Some(tip), |old| old.parent)?, index, value)?;
        let new_tip = old.map_or(Some(new), |old| moved(blackboard, tip, old, new))?;
        let mark =
            new.mark(EventKind::Set, 2 * usize::from(is_shared) + branch, old.map_or(0, |old| old.began.get()))?;
        let now = self.record(&new.route, &mark)?;
        if let Some(old) = old {
            move_times(tip, old, new_tip);
        }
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
            Some(value) if FULL => Some(value.converted(slot.value_type)?),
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
        let (is_new, bits) = (old.is_none(), value.map_or(0, |value| value.parts().1));
        let now = self.record(&slot.route, &slot.mark(kind, bits, began))?;
        self.state.values_version = self.state.values_version.wrapping_add(1);
        let blackboard = self.blackboard(is_shared)?;
        let region = if kind == EventKind::Begin { blackboard.tips[REGIONS].id } else { NO_NODE };
        match value {
            None => blackboard.values.pop(slot.index),
            Some(value) if is_new => blackboard.values.push((slot.index, slot.id), value, now, region).map(drop),
            Some(_) => blackboard.values.innermost(slot.index).map(|held| (held.bits, held.began) = (bits, now)),
        }
    }

    /// Does what a route asks for, and returns the time, or 0 if that was not needed.
    #[inline(always)]
    fn record(&mut self, route: &Cell<u64>, mark: &Mark) -> Option<Ticks> {
        match self.state.routing.current(route) {
            0 => Some(0),
            route if FULL => self.state.record_for_all(self.tips, route, mark),
            1 => self.record_for_first(mark),
            _ => None,
        }
    }

    #[inline(always)]
    fn record_for_first(&mut self, mark: &Mark) -> Option<Ticks> {
        let (own, tips) = (self.state.channels.first_mut()?, self.tips.get());
        if own.inline_mode == SnapshotMode::Tally {
            let tally = own.tallies.hinted(mark.hint, &own.key(tips, mark.word))?;
            let now = clock::counter();
            tally.count(&mut own.previous, now);
            return Some(now);
        }
        let is_ready = own.journal.is_ready(self.state.values_version) && own.journal.has_tips(tips);
        let now = (own.inline_mode == SnapshotMode::Journal && is_ready).then(clock::counter)?;
        Journal::fits(mark, own.previous, now).then_some(())?;
        own.journal.push(mark, &mut own.previous, now).map(|()| now)
    }
}

/// The positions of the channels that a route names.
#[inline(always)]
fn triggered(route: u64) -> impl Iterator<Item = usize> {
    let rests = std::iter::successors(Some(route & TRIGGERS), |rest| Some(rest & rest.wrapping_sub(1)));
    rests.take_while(|&rest| rest != 0).map(|rest| rest.trailing_zeros() as usize)
}

impl State {
    /// First finds all that the channels need, and then changes them.
    #[inline(always)]
    fn record_for_all(&mut self, tips: &SharedTips, route: u64, mark: &Mark) -> Option<Ticks> {
        (route < SLOW).then_some(())?;
        let (tips, mut now) = (tips.get(), if route & TRIGGERS != 0 { self.runtime.clock.now() } else { 0 });
        for position in triggered(route) {
            let own = self.channels.get_mut(position)?;
            match own.mode {
                SnapshotMode::Tally => own.found = own.tallies.position(mark.hint, &own.key(tips, mark.word))?,
                SnapshotMode::Journal if own.journal.is_ready(self.values_version) && !tips.contains(&UNBUILT) => {
                    Journal::fits(mark, own.previous, now).then_some(())?
                }
                _ => return None,
            }
        }
        if route & LOOPS != 0 {
            now = self.follow_loops_quickly(tips, mark, now)?;
        }
        for position in triggered(route) {
            let own = self.channels.get_mut(position)?;
            if own.mode == SnapshotMode::Tally {
                own.tally_event(own.found, mark, now)?;
            } else {
                own.journal.push_tips(tips)?;
                own.journal.push(mark, &mut own.previous, now)?;
            }
        }
        Some(now)
    }

    #[inline(never)]
    fn follow_loops_quickly(&mut self, tips: crate::plan::Tips, mark: &Mark, mut now: Ticks) -> Option<Ticks> {
        let (clock, event) = (&self.runtime.clock, self.loop_event(tips, mark)?);
        let channels = self.channels.get_mut(..self.active)?;
        for own in channels.iter_mut().filter(|own| own.channel.plan.has_loop_trigger()) {
            let step = own.loops.step(&own.channel.plan, &event.since(own.resumed), || clock.once(&mut now));
            (step.interval.is_none() && own.loops.has_room(&step)).then_some(())?;
            let tally =
                |(attribute, _)| own.tallies.position(&own.amount_hint, &own.key(tips, Word::of_amount(attribute)));
            own.loop_step = (step, step.amount.map_or(Some(0), tally)?);
        }
        for own in channels.iter_mut().filter(|own| own.channel.plan.has_loop_trigger()) {
            let (step, position) = own.loop_step;
            own.loops.apply(&step);
            if let Some((attribute, amount)) = step.amount {
                own.tally(position, clock.once(&mut now), Some((Some(attribute), amount)))?;
            }
        }
        Some(now)
    }
}
