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
use crate::plan::{NO_NODE, Plan, Quantity, Tips};
use crate::tree::{NodeCache, SharedTree};

/// No id is that large, since a [`Word`] has to hold it.
const HAS_BEGIN: u32 = 1 << 31;

/// What an event does to the blackboards.
#[derive(Clone, Copy, Debug)]
enum Effect {
    /// The tips become these.
    Tips(Tips),
    /// It changes a value of this type. The event is the first field, if it is one.
    Value(Type),
}

#[derive(Debug)]
struct Stencil {
    /// The nodes and the fields.
    record: RecordBuf,
    /// The fields that are times: the position of each, that of its start, and its unit.
    times: Vec<(usize, usize, TimeUnit)>,
    effect: Effect,
}

/// Replays the segments of one channel.
pub struct Replay<'a> {
    plan: &'a Plan,
    tree: &'a SharedTree,
    rate: Rate,
    nodes: NodeCache,
    /// The key of an event with a time since its begin has [`HAS_BEGIN`] beside its outer context.
    stencils: EventTable<Stencil>,
    hints: Box<[Hint; 4096]>,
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
    fn add_stencil(&mut self, key: EventKey, hint: usize) -> Option<usize> {
        let (plan, tree, mut record, mut times) = (self.plan, self.tree, RecordBuf::default(), Vec::new());
        let event = key.event(tree, 0, if key.outer.0 & HAS_BEGIN == 0 { 0 } else { plan.origin })?;
        let is_nested = plan.capture(key.tips, NodeId(key.outer.0 & !HAS_BEGIN), self.shared.0.view(), &mut record);
        plan.mark(&event, is_nested, tree, &mut self.nodes, &mut record);
        record.nodes.extend(self.shared.1);
        for (attribute, quantity) in plan.values(Some(&event)) {
            if let (Quantity::Since(start), Some(unit)) = (quantity, attribute.time_unit) {
                times.push((record.view().values().len(), start.position(), unit));
            }
            record.push(attribute.id(), Value::Uint(1));
        }
        let Event { attribute, kind, node, .. } = event;
        let effect = node.map_or(Effect::Value(attribute.value_type), |node| {
            let tip = if kind == EventKind::End { node.parent } else { Some(node) };
            let mut tips = key.tips;
            tips[attribute.tip_position()] = tip.map_or(NO_NODE, |tip| tip.id);
            Effect::Tips(tips)
        });
        if self.stencils.is_full() {
            self.stencils.clear();
        }
        Some(self.stencils.insert(&self.hints[hint], key, Stencil { record, times, effect }))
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
            self.stencils.clear();
        }
        let (plan, mut now, mut tips) = (self.plan, opening.previous, [NO_NODE; 4]);
        while let Some(word) = take_u32(&mut entries).map(Word) {
            if word == TIPS {
                tips.iter_mut().try_for_each(|tip| take_u32(&mut entries).map(|id| *tip = NodeId(id)))?;
                continue;
            }
            let (kind, previous) = (word.kind()?, now);
            now += u64::from(take_u32(&mut entries)?);
            let (mut began, mut outer) = (0, opening.outer);
            if kind != EventKind::Begin {
                let ticks = take_u32(&mut entries)?.checked_sub(1);
                began = began_in_window(kind, ticks.map_or(0, |ticks| now - u64::from(ticks)), opening.resumed);
                outer.0 |= if began >= plan.origin { HAS_BEGIN } else { 0 };
            }

            let hint = word.0 as usize % self.hints.len();
            let known = self.stencils.position(&self.hints[hint], &tips, outer, word);
            let position = known.or_else(|| self.add_stencil(EventKey { tips, outer, word }, hint))?;
            let Stencil { record, times, effect } = &mut self.stencils.entries[position].value;
            let starts = plan.starts(previous, began);
            for &(position, start, unit) in &*times {
                let ticks = now.saturating_sub(starts[start % starts.len()]);
                // The units of traces are told apart without a table of jumps.
                if unit == TimeUnit::Nanoseconds {
                    record.set(position, self.rate.convert(ticks, TimeUnit::Nanoseconds));
                } else if unit == TimeUnit::Seconds {
                    record.set(position, self.rate.convert(ticks, TimeUnit::Seconds));
                } else {
                    record.set(position, self.rate.convert(ticks, unit));
                }
            }

            let snapshot = &mut self.snapshot;
            let (held, mut change) = (snapshot.view().values().len(), None);
            match *effect {
                Effect::Tips(after) => tips = after,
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
