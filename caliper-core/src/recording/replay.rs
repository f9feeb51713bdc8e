//! Turns the segments of journals into snapshots, at a flush.
//!
//! All snapshots with one key differ only in their times and in the values of the blackboards. So the plan is run once
//! for each key, which gives a *stencil*, and then only those are filled in.

use caliper_format::{Beginning, NodeId, Record, RecordBuf, Type, Value, Writer};

use super::journal::{self, TIPS};
use super::key::{EventKey, EventTable, Hint, Word};
use crate::clock::{Rate, Ticks, TimeUnit};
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
    /// For each field that is a time: the position of its start, and its unit.
    times: Vec<Option<(u8, TimeUnit)>>,
    effect: Effect,
    line: Option<Box<Pattern>>,
}

/// How a stencil's line in a file is put together, where the blackboards have values of the `held` attributes.
#[derive(Debug)]
struct Pattern {
    beginning: Beginning,
    held: Vec<NodeId>,
    fields: Vec<Blank>,
}

/// What a field is filled with. A time has the position of its start.
#[derive(Clone, Copy, Debug)]
enum Blank {
    Nanoseconds(u8),
    Seconds(u8),
    OtherTime(u8, TimeUnit),
    /// The value at this position of the stencil's record.
    Own(u32),
}

/// One of a segment's snapshots.
struct Snapshot<'a> {
    stencil: &'a mut Stencil,
    /// The values of the blackboards.
    held: &'a mut RecordBuf,
    /// The ticks since each start.
    times: &'a [Ticks; 4],
    rate: &'a Rate,
}

impl Snapshot<'_> {
    #[inline(always)]
    fn time(&self, start: u8, unit: TimeUnit) -> Value<'static> {
        self.rate.convert(self.times[usize::from(start) % 4], unit)
    }

    #[inline(always)]
    fn with_record(self, act: impl FnOnce(Record<'_>)) {
        for (position, time) in self.stencil.times.iter().enumerate() {
            if let Some((start, unit)) = *time {
                self.stencil.record.set(position, self.time(start, unit));
            }
        }
        let count = self.held.view().values().len();
        self.held.nodes.clear();
        self.held.extend(self.stencil.record.view());
        act(self.held.view());
        self.held.truncate(count);
    }

    /// Appends its line without making the record, if the stencil has a pattern and all values are common.
    #[inline(always)]
    fn push_line(&self, out: &mut Vec<u8>) -> Option<()> {
        let Pattern { beginning, held, fields } = self.stencil.line.as_deref()?;
        (held.len() == self.held.view().packed().len()).then_some(())?;
        // All at once, so that no multiplication waits for the length of the field before.
        let times = self.times.map(|ticks| self.rate.nanoseconds(ticks));
        let nanoseconds = |start: u8| times[usize::from(start) % 4];
        beginning.push_line(
            out,
            #[inline(always)]
            |line| {
                for ((attribute, value_type, bits), expected) in self.held.view().packed().zip(held) {
                    line.number(value_type, bits).filter(|()| attribute == *expected)?;
                }
                for &field in fields {
                    match field {
                        Blank::Nanoseconds(start) => line.number(Type::Uint, nanoseconds(start))?,
                        Blank::Seconds(start) => line.seconds(nanoseconds(start))?,
                        Blank::OtherTime(start, unit) => {
                            let (value_type, bits, _) = self.time(start, unit).parts();
                            line.number(value_type, bits)?
                        }
                        Blank::Own(position) => {
                            let (_, value_type, bits) = self.stencil.record.view().packed().nth(position as usize)?;
                            line.number(value_type, bits)?
                        }
                    }
                }
                Some(())
            },
        )
    }

    /// Appends its line in any case, and lets the stencil learn the pattern.
    #[inline(never)]
    fn write(self, writer: &mut Writer, tree: &SharedTree, out: &mut Vec<u8>) {
        let known = self.stencil.line.as_ref().map(|line| line.held.iter().copied());
        let is_known = known.is_some_and(|known| known.eq(self.held.view().value_types().map(|(id, _)| id)));
        let mut beginning = None;
        Snapshot { stencil: &mut *self.stencil, held: &mut *self.held, ..self }.with_record(|record| {
            beginning = (!is_known).then(|| writer.beginning(tree, record, out)).flatten();
            writer.snapshot(tree, record, out);
        });
        if let Some(beginning) = beginning {
            let held = self.held.view().value_types().map(|(id, _)| id).collect();
            let fields = (0..).zip(&self.stencil.times).map(|(position, &time)| Blank::of(position, time)).collect();
            self.stencil.line = Some(Box::new(Pattern { beginning, held, fields }));
        }
    }
}

impl Blank {
    fn of(position: u32, time: Option<(u8, TimeUnit)>) -> Blank {
        match time {
            None => Blank::Own(position),
            Some((start, TimeUnit::Nanoseconds)) => Blank::Nanoseconds(start),
            Some((start, TimeUnit::Seconds)) => Blank::Seconds(start),
            Some((start, unit)) => Blank::OtherTime(start, unit),
        }
    }
}

/// Takes the records of a flush.
pub trait RecordSink {
    /// Takes one.
    fn record(&mut self, record: Record<'_>);

    /// Takes an encoded segment off the front of `bytes`, and then its snapshots, each with the `extra` node.
    fn segment(&mut self, replay: &mut Replay<'_>, bytes: &mut &[u8], extra: Option<NodeId>) {
        replay.walk(bytes, extra, |snapshot| snapshot.with_record(|record| self.record(record)));
    }
}

impl<F: FnMut(Record<'_>)> RecordSink for F {
    #[inline]
    fn record(&mut self, record: Record<'_>) {
        self(record);
    }
}

/// Replays the segments of one channel.
pub struct Replay<'a> {
    plan: &'a Plan,
    tree: &'a SharedTree,
    rate: Rate,
    /// A value that each snapshot gets unless it has one of that attribute.
    rank: Option<(NodeId, Value<'a>)>,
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
    pub(crate) fn new(
        plan: &'a Plan,
        tree: &'a SharedTree,
        rate: Rate,
        rank: Option<(NodeId, Value<'a>)>,
    ) -> Replay<'a> {
        let (nodes, stencils, shared, snapshot, spare) = Default::default();
        Replay {
            plan,
            tree,
            rate,
            rank,
            nodes,
            stencils,
            hints: Box::new([const { Hint::new(0) }; 4096]),
            shared,
            snapshot,
            spare,
        }
    }

    #[cold]
    fn add_stencil(&mut self, key: EventKey, hint: usize) -> Option<usize> {
        let (plan, tree, mut record, mut times) = (self.plan, self.tree, RecordBuf::default(), Vec::new());
        let event = key.event(tree, 0, if key.outer.0 & HAS_BEGIN == 0 { 0 } else { plan.origin })?;
        let outer = NodeId(key.outer.0 & !HAS_BEGIN);
        let is_nested = plan.capture(key.tips, outer, self.shared.0.view(), &mut record);
        plan.mark(&event, is_nested, tree, &mut self.nodes, &mut record);
        Plan::join(outer, tree, &mut self.nodes, &mut record);
        record.nodes.extend(self.shared.1);
        times.resize(record.view().values().len(), None);
        for (attribute, quantity) in plan.values(Some(&event)) {
            let start = if let Quantity::Since(start) = quantity { Some(start.position() as u8) } else { None };
            times.push(start.zip(attribute.time_unit));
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
        Some(self.stencils.insert(&self.hints[hint], key, Stencil { record, times, effect, line: None }))
    }

    /// [`RecordSink::segment`] for a sink that writes a `.cali` stream to `out`, mostly without making the records. It
    /// must be the same writer each time. `drain` gets `out` after each line.
    #[inline]
    pub fn write(
        &mut self,
        bytes: &mut &[u8],
        extra: Option<NodeId>,
        (writer, out): (&mut Writer, &mut Vec<u8>),
        mut drain: impl FnMut(&mut Vec<u8>),
    ) {
        let tree = self.tree;
        self.walk(
            bytes,
            extra,
            #[inline(always)]
            |snapshot| {
                if snapshot.push_line(out).is_none() {
                    // A copy, so that the original can stay in registers.
                    Snapshot { ..snapshot }.write(writer, tree, out);
                }
                drain(out);
            },
        );
    }

    #[inline(always)]
    fn walk(&mut self, bytes: &mut &[u8], extra: Option<NodeId>, mut take: impl FnMut(Snapshot<'_>)) -> Option<()> {
        let (opening, mut entries) = journal::decode(bytes, &mut self.snapshot)?;
        if let Some((attribute, rank)) = self.rank
            && self.snapshot.view().value_types().all(|(own, _)| own != attribute)
        {
            self.snapshot.push(attribute, rank);
        }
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
            let (stencil, held) = (&mut self.stencils.entries.get_mut(position)?.value, &mut self.snapshot);
            let (times, rate) = (&plan.starts(previous, began).map(|start| now.saturating_sub(start)), &self.rate);
            let value_type = match stencil.effect {
                Effect::Tips(after) => {
                    tips = after;
                    take(Snapshot { stencil, held, times, rate });
                    continue;
                }
                Effect::Value(value_type) => value_type,
            };
            let old = held.view().value_types().rposition(|(attribute, _)| attribute == word.id());
            let bits = match kind {
                EventKind::End => held.view().value(old?).parts().1,
                _ => u64::from(take_u32(&mut entries)?) | u64::from(take_u32(&mut entries)?) << 32,
            };
            let value = Value::from_parts(value_type, bits, &[]);
            if plan.marks_events {
                stencil.record.set(0, value);
            }
            take(Snapshot { stencil, held, times, rate });
            match (old, kind) {
                (Some(old), EventKind::End) if old + 1 == held.view().values().len() => held.truncate(old),
                (_, EventKind::End) => {
                    self.spare.assign(held.view(), |attribute| attribute != word.id());
                    std::mem::swap(held, &mut self.spare);
                }
                (Some(old), _) => held.set(old, value),
                (None, _) => held.push(word.id(), value),
            }
        }
        Some(())
    }
}
