//! A thread's journal: its latest traced events, at 8 to 16 bytes each. They become snapshots only at a flush.
//!
//! An entry is two to four 32-bit words. The first has an id above two bits for the kind; the second has the ticks
//! since the entry before.
//!
//! | kind | id | third word | fourth word |
//! | --- | --- | --- | --- |
//! | 0, a region begins | its node | | |
//! | 1, a region ends | its node | ticks since it began | |
//! | 2, an integer begins | its attribute | the integer | the innermost region's node, or 0 |
//! | 3, an integer ends | its attribute | ticks since it began | the innermost region's node, or 0 |
//!
//! An event that does not fit, such as one after a second of silence, takes the general path.

use caliper_format::{NodeId, Record, RecordBuf, Value};
use hashbrown::HashMap;

use crate::clock::Ticks;
use crate::codec::{self, take_u32, take_u64};
use crate::stencil::{self, Knowledge, Stencil};
use crate::{Attribute, Event, EventKind, Flush, Moment, Node, NodeCache, Taker};

pub(crate) const REGION_BEGIN: u32 = 0;
pub(crate) const REGION_END: u32 = 1;
pub(crate) const VALUE_BEGIN: u32 = 2;
pub(crate) const VALUE_END: u32 = 3;

/// Small enough to stay in the first-level cache beside the program's own data.
const CAPACITY: usize = 16 << 10;

#[derive(Debug, Default)]
pub(crate) struct Journal {
    /// The entries. There is room for more only while the journal is open.
    bytes: Box<[u8]>,
    end: usize,
    last: Ticks,
    count: u32,
    /// While it is open: when it was opened.
    opened: Option<Ticks>,
    /// All that snapshots showed then, apart from the branch of regions.
    pub base: RecordBuf,
}

impl Journal {
    pub fn is_open(&self) -> bool {
        self.opened.is_some()
    }

    pub fn is_full(&self) -> bool {
        self.end + 16 > self.bytes.len()
    }

    pub fn open(&mut self, now: Ticks) {
        if self.bytes.is_empty() {
            self.bytes = vec![0; CAPACITY].into();
        }
        (self.end, self.last, self.count, self.opened) = (0, now, 0, Some(now));
    }

    /// Adds an entry with `N` words after the first two, if there is room and all fits in 32 bits.
    #[inline(always)]
    pub fn push<const N: usize>(&mut self, kind: u32, id: NodeId, now: Ticks, more: [u64; N]) -> Option<()> {
        let distance = now.wrapping_sub(self.last);
        if more.iter().fold(distance, |all, word| all | word) > u32::MAX.into() {
            return None;
        }
        let end = self.end + 8 + 4 * N;
        let (first, rest) = self.bytes.get_mut(self.end..end)?.split_first_chunk_mut::<8>()?;
        first[..4].copy_from_slice(&(id.0 << 2 | kind).to_ne_bytes());
        first[4..].copy_from_slice(&(distance as u32).to_ne_bytes());
        for (place, word) in rest.chunks_exact_mut(4).zip(more) {
            place.copy_from_slice(&(word as u32).to_ne_bytes());
        }
        (self.end, self.last, self.count) = (end, now, self.count.wrapping_add(1));
        Some(())
    }

    /// Closes the journal. If it has entries, returns them with the time of the last.
    pub fn close(&mut self) -> Option<(Segment<'_>, Ticks)> {
        let (opened, end) = (self.opened.take()?, std::mem::replace(&mut self.end, self.bytes.len()));
        let (base, entries) = (self.base.view(), &self.bytes[..end]);
        let segment =
            Segment { snapshot_count: self.count.into(), previous: opened, resumed: 0, opened, base, entries };
        (end > 0).then_some((segment, self.last))
    }
}

/// The entries of a journal from its opening to its closing, with all that is needed to replay them.
#[derive(Clone, Copy, Debug)]
pub struct Segment<'a> {
    /// How many snapshots it stands for.
    pub snapshot_count: u64,
    pub(crate) previous: Ticks,
    /// When the collection window opened.
    pub(crate) resumed: Ticks,
    opened: Ticks,
    base: Record<'a>,
    entries: &'a [u8],
}

struct Entry {
    kind: u32,
    id: NodeId,
    distance: u32,
    third: u32,
    fourth: u32,
}

#[inline]
fn entries(mut bytes: &[u8]) -> impl Iterator<Item = Entry> {
    std::iter::from_fn(move || {
        let (first, distance) = (take_u32(&mut bytes)?, take_u32(&mut bytes)?);
        let kind = first & 3;
        let third = if kind == REGION_BEGIN { 0 } else { take_u32(&mut bytes)? };
        let fourth = if kind < VALUE_BEGIN { 0 } else { take_u32(&mut bytes)? };
        Some(Entry { kind, id: NodeId(first >> 2), distance, third, fourth })
    })
}

impl Segment<'_> {
    /// Appends it as bytes, for [`Replay::segment`].
    pub fn encode(&self, out: &mut Vec<u8>) {
        for number in [self.previous, self.resumed, self.opened, self.entries.len() as u64] {
            out.extend_from_slice(&number.to_ne_bytes());
        }
        out.extend_from_slice(self.entries);
        codec::encode(self.base, out);
    }
}

/// Turns segments into snapshots, by showing their events to the same services as the general path does. What those
/// add to a region's begin or end is then learned as a stencil.
#[derive(Debug, Default)]
pub struct Replay {
    snapshot: RecordBuf,
    other_nodes: Vec<NodeId>,
    extra: Option<NodeId>,
    nodes: NodeCache,
    /// By an entry's kind and id, for snapshots with the `other_nodes` and the `extra` one.
    known: HashMap<u32, Knowledge>,
}

impl Replay {
    /// Takes an encoded segment off the front of `bytes`, and gives its snapshots to `sink`, each with the `extra` node.
    pub fn segment(
        &mut self,
        bytes: &mut &[u8],
        extra: Option<NodeId>,
        flush: &Flush<'_>,
        sink: &mut dyn FnMut(Record<'_>),
    ) -> Option<()> {
        let (previous, resumed, now, length) = (take_u64(bytes)?, take_u64(bytes)?, take_u64(bytes)?, take_u64(bytes)?);
        let journal = bytes.split_off(..length as usize)?;
        let Replay { snapshot, other_nodes, extra: last_extra, nodes, known } = self;
        codec::decode(bytes, snapshot, |_, value| value)?;
        if std::mem::replace(last_extra, extra) != extra || *other_nodes != snapshot.nodes {
            other_nodes.clone_from(&snapshot.nodes);
            *known = HashMap::new();
        }
        let (runtime, tree, origin) = (flush.runtime, &flush.runtime.tree, flush.channel.origin);
        let rate = Some(flush.rate);
        let mut moment = Moment {
            now,
            previous,
            origin,
            event: None,
            extra: None,
            sample: None,
            taker: Taker::Visitor,
            is_kept: true,
            runtime,
            rate,
            nodes,
        };
        let mut recent = [None::<(&Node, &Attribute)>; 64];
        for entry in entries(journal) {
            moment.now += u64::from(entry.distance);
            let (is_region, is_end, held) =
                (entry.kind < VALUE_BEGIN, entry.kind & 1 == 1, snapshot.view().values().len());
            let began = if is_end { resumed.max(moment.now - u64::from(entry.third)) } else { 0 };
            // A region that began before the channel did has no inclusive time.
            let key = (is_region && (!is_end || began >= origin)).then_some(entry.id.0 << 2 | entry.kind);
            if let Some(Knowledge::Learned(stencil)) = key.and_then(|key| known.get_mut(&key)) {
                let filled = stencil.fill(&flush.rate, moment.now, stencil::starts(&moment, began));
                if held == 0 {
                    sink(filled);
                } else {
                    snapshot.nodes.clear();
                    snapshot.extend(filled);
                    sink(snapshot.view());
                    snapshot.truncate(held);
                }
                moment.previous = moment.now;
                continue;
            }
            let (subject, attribute) = match &mut recent[entry.id.index() % 64] {
                Some(known) if known.0.id == entry.id => *known,
                slot => {
                    let subject = tree.try_get(entry.id)?;
                    *slot.insert((subject, tree.attribute(if is_region { subject.attribute } else { subject.id })))
                }
            };
            let (value, branch, tip) = if is_region {
                (subject.value, if is_end { Some(subject) } else { subject.parent }, Some(subject))
            } else {
                let number = if is_end {
                    snapshot.view().value(held.checked_sub(1)?).parts().1 as i64
                } else {
                    (entry.third as i32).into()
                };
                (Value::Int(number), tree.try_get(NodeId(entry.fourth)).filter(|_| entry.fourth != 0), None)
            };
            snapshot.nodes.clear();
            branch.into_iter().for_each(|node| snapshot.nodes.push(node.id));
            other_nodes.iter().for_each(|&id| snapshot.nodes.push(id));
            moment.event = Some(Event {
                kind: if is_end { EventKind::End } else { EventKind::Begin },
                attribute,
                value,
                began,
                is_unfinished: false,
                is_clipped: false,
                is_call: false,
                branch,
                tip,
            });
            match key.map(|key| known.entry(key).or_default()) {
                Some(knowledge @ Knowledge::Nothing) => *knowledge = Knowledge::Seen,
                Some(knowledge @ Knowledge::Seen) => {
                    let stencil = Stencil::learn(flush.channel, &mut moment, &snapshot.nodes, extra);
                    *knowledge = stencil.map(Box::new).map_or(Knowledge::Irregular, Knowledge::Learned);
                }
                _ => {}
            }
            flush.channel.measure(&mut moment, snapshot);
            snapshot.nodes.extend(extra);
            sink(snapshot.view());
            snapshot.truncate(held - usize::from(entry.kind == VALUE_END));
            if entry.kind == VALUE_BEGIN {
                snapshot.push(attribute.id(), value);
            }
            moment.previous = moment.now;
        }
        Some(())
    }
}
