//! Turns the segments of journals into snapshots, at a flush.
//!
//! All snapshots with one key differ only in their times and in the values of the blackboards. So the plan is run once
//! for each key, which gives a *stencil*, and then only those are filled in.

use caliper_format::{NodeId, Record, RecordBuf, Type, Value};

use super::journal::{self, TIPS};
use super::key::{EventKey, EventTable, Hint, Word};
use crate::clock::{Rate, TimeUnit};
use crate::codec::take_u32;
use crate::event::{Event, EventKind, began_in_window};
use crate::plan::{NO_NODE, Plan, Quantity, Start};
use crate::tree::{NodeCache, SharedTree};

/// What an event does to the blackboards.
#[derive(Clone, Copy, Debug)]
enum Effect {
    /// The tip at this position becomes this node.
    Tip(usize, NodeId),
    /// It changes a value of this type. The event is the first field, if it is one.
    Value(Type),
}

#[derive(Debug)]
struct Stencil {
    /// The nodes and the fields.
    record: RecordBuf,
    /// The positions of the fields that are times.
    times: Vec<(usize, Start, TimeUnit)>,
    effect: Effect,
}

/// Replays the segments of one channel.
pub struct Replay<'a> {
    plan: &'a Plan,
    tree: &'a SharedTree,
    rate: Rate,
    nodes: NodeCache,
    /// For events without a time since their begin, and for those with one.
    stencils: [EventTable<Stencil>; 2],
    hints: Box<[Hint; 1024]>,
    /// What all stencils have: the nodes of the channel's own blackboard, and one that the caller adds.
    shared: (RecordBuf, Option<NodeId>),
    /// The values of the blackboards, which the fields are added to.
    snapshot: RecordBuf,
    spare: RecordBuf,
}

impl<'a> Replay<'a> {
    pub(crate) fn new(plan: &'a Plan, tree: &'a SharedTree, rate: Rate) -> Replay<'a> {
        let (nodes, stencils, shared, snapshot, spare) = Default::default();
        Replay {
            plan,
            tree,
            rate,
            nodes,
            stencils,
            hints: Box::new([const { Hint::new(0) }; _]),
            shared,
            snapshot,
            spare,
        }
    }

    #[cold]
    fn add_stencil(&mut self, key: EventKey, has_begin: bool, hint: usize) -> Option<usize> {
        let (plan, tree, mut record, mut times) = (self.plan, self.tree, RecordBuf::default(), Vec::new());
        let event = key.event(tree, 0, if has_begin { plan.origin } else { 0 })?;
        plan.capture(key.tips, key.outer, self.shared.0.view(), &mut record);
        plan.mark(&event, tree, &mut self.nodes, &mut record);
        record.nodes.extend(self.shared.1);
        for (attribute, quantity) in plan.values(Some(&event)) {
            if let (Quantity::Since(start), Some(unit)) = (quantity, attribute.time_unit) {
                times.push((record.view().values().len(), start, unit));
            }
            record.push(attribute.id(), Value::Uint(1));
        }
        let Event { attribute, kind, node, .. } = event;
        let effect = node.map_or(Effect::Value(attribute.value_type), |node| {
            let tip = if kind == EventKind::End { node.parent } else { Some(node) };
            Effect::Tip(attribute.tip_position(), tip.map_or(NO_NODE, |tip| tip.id))
        });
        let stencils = &mut self.stencils[usize::from(has_begin)];
        if stencils.is_full() {
            stencils.clear();
        }
        Some(stencils.insert(&self.hints[hint], key, Stencil { record, times, effect }))
    }

    /// Takes an encoded segment off the front of `bytes`, and gives its snapshots to `sink`, each with the `extra` node.
    #[inline]
    pub fn segment(
        &mut self,
        bytes: &mut &[u8],
        extra: Option<NodeId>,
        mut sink: impl FnMut(Record<'_>),
    ) -> Option<()> {
        let (opening, mut entries) = journal::decode(bytes, &mut self.snapshot)?;
        if (&self.shared.0.nodes, self.shared.1) != (&self.snapshot.nodes, extra) {
            self.shared.0.nodes.clone_from(&self.snapshot.nodes);
            self.shared.1 = extra;
            self.stencils.iter_mut().for_each(EventTable::clear);
        }
        let (plan, mut now, mut tips) = (self.plan, opening.previous, [NO_NODE; 4]);
        while let Some(word) = take_u32(&mut entries).map(Word) {
            if word == TIPS {
                tips.iter_mut().try_for_each(|tip| take_u32(&mut entries).map(|id| *tip = NodeId(id)))?;
                continue;
            }
            let (kind, previous) = (word.kind()?, now);
            now += u64::from(take_u32(&mut entries)?);
            let since_begin = if kind == EventKind::Begin { 0 } else { take_u32(&mut entries)? };
            let began = since_begin.checked_sub(1).map_or(0, |ticks| now - u64::from(ticks));
            let began = began_in_window(kind, began, opening.resumed);

            let (key, has_begin) = (EventKey { tips, outer: opening.outer, word }, began >= plan.origin);
            let hint = (word.id().index() * 4 + kind as usize) % self.hints.len();
            let known = self.stencils[usize::from(has_begin)].position(&self.hints[hint], &key);
            let position = known.or_else(|| self.add_stencil(key, has_begin, hint))?;
            let Stencil { record, times, effect } = &mut self.stencils[usize::from(has_begin)].entries[position].value;
            for &(position, start, unit) in &*times {
                let ticks = now.saturating_sub(plan.time_of(start, previous, began));
                // Most are told apart without a table of jumps.
                if unit == TimeUnit::Nanoseconds {
                    record.set(position, self.rate.convert(ticks, TimeUnit::Nanoseconds));
                } else {
                    record.set(position, self.rate.convert(ticks, unit));
                }
            }

            let snapshot = &mut self.snapshot;
            let (held, mut change) = (snapshot.view().values().len(), None);
            match *effect {
                Effect::Tip(position, node) => tips[position % 4] = node,
                Effect::Value(value_type) => {
                    let old = snapshot.view().value_types().rposition(|(attribute, _)| attribute == word.id());
                    let bits = match kind {
                        EventKind::End => snapshot.view().value(old?).parts().1,
                        _ => u64::from(take_u32(&mut entries)?) | u64::from(take_u32(&mut entries)?) << 32,
                    };
                    let value = Value::from_parts(value_type, bits, &[]);
                    if plan.marks_events {
                        record.set(0, value);
                    }
                    change = Some((old, value));
                }
            }
            if held == 0 {
                sink(record.view());
            } else {
                snapshot.nodes.clear();
                snapshot.extend(record.view());
                sink(snapshot.view());
                snapshot.truncate(held);
            }
            match (change, kind) {
                (None, _) => {}
                (Some((Some(old), _)), EventKind::End) if old + 1 == held => snapshot.truncate(old),
                (Some(_), EventKind::End) => {
                    self.spare.assign(snapshot.view(), |attribute| attribute != word.id());
                    std::mem::swap(snapshot, &mut self.spare);
                }
                (Some((Some(old), value)), _) => snapshot.set(old, value),
                (Some((None, value)), _) => snapshot.push(word.id(), value),
            }
        }
        Some(())
    }
}
