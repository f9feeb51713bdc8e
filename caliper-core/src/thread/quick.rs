//! The quick path. Each method does all of an annotation and returns `Some`, or does nothing.
//!
//! Nothing here calls, allocates, locks or panics, so that the functions of the API need no stack frame.

use std::hint::cold_path;

use caliper_format::{NodeId, Type};

use super::{State, Thread};
use crate::RegionKind;
use crate::blackboard::{Frame, REGIONS, Route};
use crate::clock::{self, Ticks};
use crate::journal::{REGION_BEGIN, REGION_END, VALUE_BEGIN, VALUE_END};

/// An attribute, as the quick path knows it.
#[derive(Clone, Copy, Debug)]
pub enum Which {
    /// That of a kind of region.
    Region(RegionKind),
    /// The one with this [`crate::Attribute::index`].
    Index(u32),
}

/// Compares without a call, and without reading past either end. A name's address proves nothing: programs reuse buffers.
#[inline(always)]
fn same_bytes(left: &[u8], right: &[u8]) -> bool {
    #[inline(always)]
    fn same_ends<const N: usize>(left: &[u8], right: &[u8]) -> bool {
        (left.first_chunk::<N>() == right.first_chunk()) & (left.last_chunk::<N>() == right.last_chunk())
    }
    match left.len() {
        length if length != right.len() => false,
        8..=16 => same_ends::<8>(left, right),
        17..=32 => same_ends::<16>(left, right),
        4..=7 => same_ends::<4>(left, right),
        2..=3 => same_ends::<2>(left, right),
        0..=1 => left.first() == right.first(),
        _ => {
            left.as_chunks::<16>().0.iter().zip(right.as_chunks().0).all(|(a, b)| a == b)
                && same_ends::<16>(left, right)
        }
    }
}

macro_rules! result {
    () => {
        ()
    };
    ($given:ty) => {
        $given
    };
}

/// Offers a quick method of the calling thread's state. If it gives `None`, nothing has happened.
macro_rules! offer {
    ($($(#[$doc:meta])* $name:ident($($argument:ident: $kind:ty),*) $(-> $result:ty)? = $method:ident;)*) => {
        impl Thread {$(
            $(#[$doc])*
            #[inline(always)]
            pub fn $name($($argument: $kind),*) -> Option<result!($($result)?)> {
                crate::tls::thread()?.gate.enter_quickly(#[inline(always)] move |state| state.$method($($argument),*))
            }
        )*}
    };
}

offer! {
    /// Begins a region or another string, if it is the one that came at this point last time. Returns its node.
    try_begin(which: Which, name: &[u8]) -> NodeId = quick_begin;
    /// Ends the innermost region, if it has this node.
    try_end_node(id: NodeId) = quick_end_node;
    /// Ends the innermost region, if it is a loop with no iteration open, and has this name if one is given.
    try_end_loop(name: Option<&[u8]>) = quick_end_loop;
    /// Ends the innermost region, if it has this attribute and this name.
    try_end_named(which: Which, name: &[u8]) = quick_end_named;
    /// Ends the innermost region or the latest integer, if it has this attribute.
    try_end(which: Which) = quick_end;
    /// Begins an integer of an attribute that is stored as a value, as a loop's iterations are.
    try_begin_integer(index: u32, number: i32) = quick_begin_integer;
}

impl State {
    /// The ticks that a begin or an end takes here for a channel that profiles, from a trial on a state of its own.
    pub fn quick_mark_ticks(runtime: &'static crate::Runtime) -> f64 {
        const PAIRS: u32 = 500;
        let mut state = State::new(runtime);
        let root = state.blackboard.tips[REGIONS];
        let frame = Frame::leak(Some(root), None);
        frame.route.set(Route::Profile);
        [root, frame].iter().for_each(|frame| frame.tally.is_listed.set(true));
        let mut trial = || {
            let start = runtime.clock.now();
            for _ in 0..PAIRS {
                std::hint::black_box(&mut state).step_into(frame, || runtime.clock.now());
                std::hint::black_box(&mut state).step_out(|| runtime.clock.now());
            }
            runtime.clock.now() - start
        };
        (0..8).map(|_| trial()).min().unwrap_or(0) as f64 / f64::from(2 * PAIRS)
    }

    #[inline(always)]
    fn index_of(&self, which: Which) -> u32 {
        match which {
            Which::Region(kind) => self.region_indexes[kind as usize],
            Which::Index(index) => index,
        }
    }

    #[inline(always)]
    fn quick_begin(&mut self, which: Which, name: &[u8]) -> Option<NodeId> {
        let frame = self.blackboard.forecast.get()?;
        if frame.index != self.index_of(which) || !same_bytes(frame.name, name) {
            cold_path();
            return None;
        }
        self.step_into(frame, clock::counter).map(|()| frame.id)
    }

    #[inline(always)]
    fn quick_end_node(&mut self, id: NodeId) -> Option<()> {
        if self.blackboard.tips[REGIONS].id == id { self.step_out(clock::counter) } else { None }
    }

    #[inline(always)]
    fn quick_end_loop(&mut self, name: Option<&[u8]>) -> Option<()> {
        let (values, which) = (&self.blackboard.values, Which::Region(RegionKind::Loop));
        let latest = values.stack.get(values.len.wrapping_sub(1));
        match name {
            _ if latest.is_some_and(|held| held.region == self.blackboard.tips[REGIONS].id) => None,
            Some(name) => self.quick_end_named(which, name),
            None => self.quick_end(which),
        }
    }

    #[inline(always)]
    fn quick_end_named(&mut self, which: Which, name: &[u8]) -> Option<()> {
        let frame = self.blackboard.tips[REGIONS];
        if frame.index != self.index_of(which) || !same_bytes(frame.name, name) {
            cold_path();
            return None;
        }
        self.step_out(clock::counter)
    }

    #[inline(always)]
    fn quick_end(&mut self, which: Which) -> Option<()> {
        match (self.index_of(which), which) {
            (index, _) if self.blackboard.tips[REGIONS].index == index => self.step_out(clock::counter),
            (index, Which::Index(_)) => self.drop_integer(index, clock::counter),
            _ => None,
        }
    }

    #[inline(always)]
    fn quick_begin_integer(&mut self, index: u32, number: i32) -> Option<()> {
        self.hold_integer(index, number, clock::counter)
    }

    #[inline(always)]
    pub(super) fn step_into(&mut self, frame: &'static Frame, clock: impl Fn() -> Ticks) -> Option<()> {
        frame.began.set(self.record(frame.route.get(), REGION_BEGIN, frame.id, clock, |_| [])?);
        (self.blackboard.tips[REGIONS], self.blackboard.forecast) = (frame, &frame.first);
        Some(())
    }

    #[inline(always)]
    pub(super) fn step_out(&mut self, clock: impl Fn() -> Ticks) -> Option<()> {
        let frame = self.blackboard.tips[REGIONS];
        let parent = frame.parent?;
        self.record(frame.route.get(), REGION_END, frame.id, clock, |now| [since(frame.began.get(), now)])?;
        (self.blackboard.tips[REGIONS], self.blackboard.forecast) = (parent, &frame.next);
        Some(())
    }

    #[inline(always)]
    pub(super) fn hold_integer(&mut self, index: u32, number: i32, clock: impl Fn() -> Ticks) -> Option<()> {
        let (values, region) = (&self.blackboard.values, self.blackboard.tips[REGIONS].id);
        let (entry, position) = (*values.entries.get(index as usize)?, values.len);
        if entry.depth != 0 || position >= values.stack.len() {
            return None;
        }
        let id = NodeId(entry.id);
        let began = self.record(entry.route, VALUE_BEGIN, id, clock, |_| [(number as u32).into(), region.0.into()])?;
        let values = &mut self.blackboard.values;
        let (held, entry) = (values.stack.get_mut(position)?, values.entries.get_mut(index as usize)?);
        (held.index, held.id, held.is_hidden, held.region) = (index, id, false, region);
        (held.value_type, held.bits, held.began) = (Type::Int, i64::from(number) as u64, began);
        (entry.depth, entry.position, values.len) = (1, position as u32, position + 1);
        Some(())
    }

    #[inline(always)]
    pub(super) fn drop_integer(&mut self, index: u32, clock: impl Fn() -> Ticks) -> Option<()> {
        let (values, region) = (&self.blackboard.values, self.blackboard.tips[REGIONS].id);
        let (entry, position) = (*values.entries.get(index as usize)?, values.len.wrapping_sub(1));
        let held = values.stack.get(position).filter(|held| held.index == index && held.value_type == Type::Int)?;
        let began = (entry.depth == 1).then_some(held.began)?;
        self.record(entry.route, VALUE_END, held.id, clock, |now| [since(began, now), region.0.into()])?;
        self.blackboard.values.entries.get_mut(index as usize)?.depth = 0;
        self.blackboard.values.len = position;
        Some(())
    }

    /// Does what a route asks for, and returns the time, or 0 if that was not needed.
    #[inline(always)]
    fn record<const N: usize>(
        &mut self,
        route: Route,
        kind: u32,
        id: NodeId,
        clock: impl Fn() -> Ticks,
        words: impl Fn(Ticks) -> [u64; N],
    ) -> Option<Ticks> {
        // A `match` would become an indirect jump, which costs more than all the rest of an idle mark.
        let has = |part: Route| route as u8 & part as u8 != 0;
        if route as u8 == Route::Quiet as u8 {
            return Some(0);
        }
        let tally = &self.blackboard.tips[REGIONS].tally;
        if !has(Route::Both) || has(Route::Profile) && !tally.is_listed.get() {
            return None;
        }
        let now = clock();
        if has(Route::Trace) {
            self.journal.push(kind, id, now, words(now))?;
        }
        if !has(Route::Profile) {
            return Some(now);
        }
        let duration = now.saturating_sub(std::mem::replace(&mut self.tallied_until, now));
        tally.counts[kind as usize & 1].update(|count| count.wrapping_add(1));
        tally.sum.update(|sum| sum.wrapping_add(duration));
        // New extremes soon become rare, and a branch that is not taken costs less than a store.
        if duration < tally.min.get() {
            cold_path();
            tally.min.set(duration);
        }
        if duration > tally.max.get() {
            cold_path();
            tally.max.set(duration);
        }
        Some(now)
    }
}

/// The ticks since a begin. Where that is unknown, it is too large for the journal.
#[inline(always)]
fn since(began: Ticks, now: Ticks) -> u64 {
    if began > super::closing::INHERITED { now.wrapping_sub(began) } else { u64::MAX }
}

#[cfg(test)]
mod tests {
    use super::same_bytes;

    #[test]
    fn a_difference_is_seen_at_every_place_of_every_length() {
        for length in 0..80 {
            let name: Vec<u8> = (0..length).collect();
            assert!(same_bytes(&name, &name.clone()));
            assert!(!same_bytes(&name, &[&name[..], &[0]].concat()));
            for place in 0..name.len() {
                let mut other = name.clone();
                other[place] = 255;
                assert!(!same_bytes(&name, &other), "{length} {place}");
            }
        }
    }
}
