//! Routes: what a thread's active channels do at the events of a frame, or of an attribute that is stored as a value.
//!
//! A route is worked out from the channels' plans at the first such event, and is kept with the *stamp* that the thread
//! has then. A thread gets a new stamp when its channels change, so all its routes become unknown at once.

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering};

use caliper_format::{NodeId, Properties, Type, Value};

use super::State;
use super::quick::tier;
use crate::blackboard::{Frame, REGIONS, branch_of};
use crate::clock::Ticks;
use crate::event::EventKind;
use crate::plan::{NO_NODE, SnapshotMode};
use crate::recording::{Hint, Mark, Word};
use crate::tree::{Attribute, Builtin, Node, RegionKind};

/// Each of the lowest so many bits says that the channel at that position triggers.
pub(super) const ROUTED_CHANNELS: usize = 27;
pub(super) const TRIGGERS: u64 = (1 << ROUTED_CHANNELS) - 1;
/// The whole route where only the first channel triggers, and the steps of one [`tier`] can serve that.
pub(super) const TALLIES: u64 = 1 | 1 << ROUTED_CHANNELS;
pub(super) const JOURNALS: u64 = 1 | 2 << ROUTED_CHANNELS;
/// It is of a loop or an iteration, and a channel has triggers in loops.
pub(super) const LOOPS: u64 = 4 << ROUTED_CHANNELS;
/// One channel has callbacks for it.
pub(super) const HEARD: u64 = LOOPS << 1;
/// It has to take the slow path. A route that is unknown is greater still.
pub(super) const SLOW: u64 = HEARD << 1;

/// What the quick path knows of an attribute.
#[derive(Debug)]
pub(super) struct Slot {
    pub index: u32,
    pub id: NodeId,
    pub value_type: Type,
    pub is_process_wide: bool,
    pub is_region: bool,
    /// Unless it is stored as a value.
    pub branch: Option<u8>,
    /// If it is: the route of its numbers, and hints by [`EventKind`].
    pub route: Cell<u64>,
    pub hints: [Hint; 3],
}

impl Slot {
    /// A number in the attribute's type.
    #[inline(always)]
    pub fn fitted<'v>(&self, value: Value<'v>) -> Option<Value<'v>> {
        #[cold]
        fn converted(value: Value<'_>, value_type: Type) -> Option<Value<'_>> {
            value.converted(value_type)
        }
        if value.value_type() == self.value_type { Some(value) } else { converted(value, self.value_type) }
    }

    /// An event of a number that is stored as a value.
    #[inline(always)]
    pub fn mark(&'static self, kind: EventKind, bits: u64, began: Ticks) -> Mark {
        Mark { word: Word::of_value(kind, self.id), kind, hint: &self.hints[kind as usize], began, bits, tip: None }
    }
}

#[derive(Debug)]
#[repr(C)]
pub(super) struct Routing {
    /// In the upper half.
    stamp: u64,
    /// It lacks the bits of the channels whose branch filters the thread is outside of.
    mask: u64,
    /// For each of [`Builtin::regions`]: its index, and whether it is the process's.
    pub regions: [(u32, bool); 6],
    /// By the attribute's index. Hidden attributes have none.
    slots: Vec<Option<&'static Slot>>,
}

impl Routing {
    pub fn new(builtin: &Builtin) -> Routing {
        let regions = builtin.regions.map(|attribute| (attribute.index, attribute.is_process_wide()));
        Routing { stamp: 0, mask: u64::MAX, regions, slots: Vec::new() }
    }

    /// Makes all routes unknown. No other thread has the new stamp, so that holds for the process's frames too.
    pub fn restamp(&mut self) {
        static LATEST: AtomicU32 = AtomicU32::new(0);
        self.stamp = u64::from(LATEST.fetch_add(1, Ordering::Relaxed).wrapping_add(1).max(1)) << 32;
    }

    /// Whether loops are the process's.
    #[inline(always)]
    pub fn has_shared_loops(&self) -> bool {
        self.regions[RegionKind::Loop as usize].1
    }

    /// What holds now of a route that has been kept.
    #[inline(always)]
    pub fn current(&self, kept: &Cell<u64>) -> u64 {
        (kept.get() ^ self.stamp) & self.mask
    }

    #[inline(always)]
    pub fn slot(&self, index: u32) -> Option<&'static Slot> {
        *self.slots.get(index as usize)?
    }
}

impl State {
    /// The attribute's slot, which is made if it is new.
    #[inline]
    pub(super) fn slot_of(&mut self, attribute: &'static Attribute) -> Option<&'static Slot> {
        self.routing.slot(attribute.index).or_else(|| self.add_slot(attribute))
    }

    #[cold]
    fn add_slot(&mut self, attribute: &'static Attribute) -> Option<&'static Slot> {
        (!attribute.has(Properties::HIDDEN)).then_some(())?;
        let (&Attribute { index, value_type, .. }, (route, hints)) = (attribute, Default::default());
        let (id, branch) = (attribute.id(), branch_of(attribute).map(|branch| branch as u8));
        let (is_process_wide, is_region) = (attribute.is_process_wide(), attribute.is_region());
        let slot = Slot { index, id, value_type, is_process_wide, is_region, branch, route, hints };
        let (slot, slots) = (&*Box::leak(Box::new(slot)), &mut self.routing.slots);
        for alias in self.runtime.builtin.indexes_of(attribute).map(|index| index as usize) {
            slots.resize(slots.len().max(alias + 1), None);
            slots[alias] = Some(slot);
        }
        Some(slot)
    }

    /// A frame's route, whatever branch filters the thread is in.
    #[inline]
    pub(super) fn route_of_frame(&mut self, frame: &Frame, attribute: &'static Attribute) -> u64 {
        self.keep_route(&frame.route, attribute, frame.node)
    }

    /// The route in a cell. If it is unknown, it becomes that of a node, or else of an attribute's numbers.
    #[inline]
    pub(super) fn keep_route(&mut self, kept: &Cell<u64>, attribute: &'static Attribute, node: Option<&Node>) -> u64 {
        if (kept.get() ^ self.routing.stamp) >> 32 != 0 {
            kept.set(
                self.route(attribute, node.map(|node| node.value), node.and_then(|node| node.parent))
                    | self.routing.stamp,
            );
        }
        kept.get() ^ self.routing.stamp
    }

    /// The route of a value inside `parent`. Without a value, it is that of all numbers.
    pub(super) fn route(
        &mut self,
        attribute: &'static Attribute,
        value: Option<Value<'_>>,
        parent: Option<&'static Node>,
    ) -> u64 {
        let (builtin, tree) = (&self.runtime.builtin, self.runtime.tree);
        let is_slow = self.polls_samples || self.active > ROUTED_CHANNELS;
        let mut route = if is_slow { SLOW } else { 0 };
        if self.backlog.hears_of(attribute) {
            route |= if self.backlog.only_listener.is_some() { HEARD } else { SLOW };
        }
        // The quick path tells a loop from an iteration by how it is stored, which a setting can change.
        let is_count = attribute.has(Properties::AS_VALUE) && matches!(attribute.value_type, Type::Int | Type::Uint);
        let of_loops = match (attribute.index == builtin.loops().index, builtin.is_iteration(attribute)) {
            (false, false) => 0,
            (true, _) if branch_of(attribute) == Some(REGIONS) => LOOPS,
            (false, true) if is_count => LOOPS,
            _ => LOOPS | SLOW,
        };
        for (position, own) in self.channels[..self.active].iter_mut().enumerate() {
            let plan = &own.channel.plan;
            let triggers = plan.events.as_ref().is_some_and(|trigger| (trigger.passes)(attribute, value));
            route |= u64::from(triggers && position < ROUTED_CHANNELS) << (position % ROUTED_CHANNELS);
            if plan.has_loop_trigger() {
                route |= of_loops;
            }
            let is_marked =
                |kind: EventKind| triggers && plan.marks_events && plan.matters(kind.marker_of(attribute, tree));
            let splits_tallies = plan.mode == SnapshotMode::Tally
                && attribute.has(Properties::AS_VALUE)
                && (plan.matters(attribute)
                    || [EventKind::Begin, EventKind::Set, EventKind::End].into_iter().any(is_marked));
            let is_heard = own.parts.iter().any(|part| part.listens_to(attribute, parent));
            if splits_tallies
                || is_heard
                || value.is_some_and(|value| own.starts_branch(value)) && !own.is_in_branch(parent)
            {
                route |= SLOW;
            }
        }
        match (route, self.channels.first().map(|own| own.tier)) {
            (1, Some(tier::TALLY)) => TALLIES,
            (1, Some(tier::JOURNAL)) => JOURNALS,
            _ => route,
        }
    }

    /// After a change of the branches that may have entered or left one that a filter names.
    pub(super) fn follow_branch_filters(&mut self) {
        self.routing.mask = u64::MAX;
        for position in 0..self.active {
            if self.channels[position].has_branch_filter() {
                let ([own, _, shared, _], tree) = (self.tips(), self.runtime.tree);
                let channel = &mut self.channels[position];
                let mut tips = [own, channel.outer, shared].into_iter().filter(|&id| id != NO_NODE);
                channel.is_inside = tips.any(|id| channel.is_in_branch(Some(tree.get(id))));
                let bits =
                    if position == 0 { TALLIES | JOURNALS } else { 1 << position.min(ROUTED_CHANNELS) & TRIGGERS };
                self.routing.mask &= if channel.is_inside { u64::MAX } else { !bits };
            }
        }
    }
}
