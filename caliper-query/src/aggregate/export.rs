//! Groups on their way to another process, with all that merging them needs.
//!
//! Each has its key as a record, after the nodes that this is the first to use, and then its cells.

use caliper_format::{Metadata, Node, NodeId, RecordBuf, Records, Tree, Type, Value};
use serde::{Deserialize, Serialize};

use super::Aggregator;
use super::cell::{Cell, Moments, Sum};
use crate::Query;
use crate::finder::{Finder, ValueLocation};
use crate::variables::Variables;

/// A type's number, the bits and the bytes. Bits of fixed width are quicker than postcard's own numbers.
type Parts<'a> = (u8, [u8; 8], &'a [u8]);

fn parts(value: Value<'_>) -> Parts<'_> {
    let (value_type, bits, bytes) = value.parts();
    (value_type as u8, bits.to_le_bytes(), bytes)
}

fn value((number, bits, bytes): Parts<'_>) -> Option<Value<'_>> {
    Some(Value::from_parts(Type::from_number(number.into())?, u64::from_le_bytes(bits), bytes))
}

/// Nodes are numbered in the order of their definition, after the fixed ones.
#[derive(Serialize, Deserialize)]
enum OfKey<'a> {
    Node {
        attribute: u32,
        parent: Option<u32>,
        #[serde(borrow)]
        value: Parts<'a>,
    },
    Branch(u32),
    Value(u32, Parts<'a>),
    End,
}

#[derive(Serialize, Deserialize)]
enum Saved<'a> {
    Nothing,
    Sum(Sum),
    Moments(Moments),
    Value(#[serde(borrow)] Parts<'a>),
}

pub(crate) fn put(item: &impl Serialize, out: &mut Vec<u8>) {
    // Adding to a vector cannot fail.
    *out = postcard::to_extend(item, std::mem::take(out)).unwrap_or_default();
}

pub(crate) fn take<'a, T: Deserialize<'a>>(bytes: &mut &'a [u8]) -> Option<T> {
    let (item, rest) = postcard::take_from_bytes(bytes).ok()?;
    *bytes = rest;
    Some(item)
}

/// By id: the numbers of the nodes that have been defined.
struct Numbers(Vec<Option<u32>>, u32);

impl Numbers {
    /// Uses a list of its own, because branches are too deep for the call stack.
    fn of(&mut self, wanted: NodeId, metadata: &Metadata, waiting: &mut Vec<NodeId>, out: &mut Vec<u8>) -> u32 {
        self.0.resize(metadata.node_count(), None);
        loop {
            if let Some(number) = self.0[wanted.index()] {
                return number;
            }
            let id = waiting.pop().unwrap_or(wanted);
            let (node, known) = (metadata.node(id), |id: NodeId| self.0[id.index()].ok_or(id));
            match known(node.attribute).and_then(|attribute| Ok((attribute, node.parent.map(known).transpose()?))) {
                Ok((attribute, parent)) => {
                    put(&OfKey::Node { attribute, parent, value: parts(node.value) }, out);
                    (self.0[id.index()], self.1) = (Some(self.1), self.1 + 1);
                }
                Err(needed) => waiting.extend((id != wanted).then_some(id).into_iter().chain([needed])),
            }
        }
    }
}

const FIXED: u32 = 12;

/// Takes the keys off the front of what [`Aggregator::export`] has written.
pub(crate) fn take_keys(bytes: &mut &[u8], metadata: &mut Metadata) -> Option<Records> {
    let (count, mut ids): (usize, Vec<_>) = (take(bytes)?, (0..FIXED).map(NodeId).collect());
    let (mut keys, mut record) = (Records::default(), RecordBuf::default());
    while keys.len() < count {
        let id = |number: u32| ids.get(number as usize).copied();
        match take(bytes)? {
            OfKey::Node { attribute, parent, value: given } => {
                let node = Node { attribute: id(attribute)?, parent: parent.and_then(id), value: value(given)? };
                ids.push(metadata.intern(node));
            }
            OfKey::Branch(tip) => record.nodes.push(id(tip)?),
            OfKey::Value(attribute, given) => record.push(id(attribute)?, value(given)?),
            OfKey::End => {
                keys.push(record.view());
                record.clear();
            }
        }
    }
    Some(keys)
}

impl Aggregator {
    pub fn export(&mut self, query: &Query, metadata: &mut Metadata, out: &mut Vec<u8>) {
        let (mut numbers, mut record, mut waiting) =
            (Numbers((0..FIXED).map(Some).collect(), FIXED), RecordBuf::default(), Vec::new());
        put(&self.groups.len(), out);
        for group in 0..self.groups.len() {
            self.keys.decode(self.groups.key(group), query, metadata, &mut record);
            for &tip in &record.nodes {
                put(&OfKey::Branch(numbers.of(tip, metadata, &mut waiting, out)), out);
            }
            for (attribute, value) in record.view().values() {
                put(&OfKey::Value(numbers.of(attribute, metadata, &mut waiting, out), parts(value)), out);
            }
            put(&OfKey::End, out);
        }
        for cell in &self.groups.cells {
            let saved = match cell {
                Cell::Sum(sum) => Saved::Sum(*sum),
                Cell::Moments(moments) => Saved::Moments(**moments),
                Cell::Chosen(_) => cell.value(&mut false).map(parts).map_or(Saved::Nothing, Saved::Value),
            };
            put(&saved, out);
        }
    }

    /// `finder` has caught up with the `keys`, and the `bytes` are what follows them.
    pub fn import(&mut self, keys: &Records, mut bytes: &[u8], finder: &Finder, metadata: &mut Metadata) -> Option<()> {
        let (width, slots, mut key, mut settled) = (self.blank.len(), finder.slot_count(), Vec::new(), Vec::new());
        let (mut places, mut computed) = (vec![ValueLocation::Missing; slots], vec![false; slots]);
        for record in keys.iter() {
            if record.values().len() > 0 {
                finder.locate(record, metadata, &mut places);
            } else {
                places.fill(ValueLocation::Missing);
            }
            self.keys.encode(
                &Variables { record, metadata, finder, places: &mut places, computed: &mut computed },
                &mut key,
            );
            self.keys.settle(&key, metadata, &mut settled);
            let group = self.groups.settled_group(&settled, &self.blank);
            for cell in &mut self.groups.cells[group * width..][..width] {
                match (take(&mut bytes)?, cell) {
                    (Saved::Sum(other), Cell::Sum(sum)) => sum.merge(&other),
                    (Saved::Moments(other), cell) => cell.merge(&Cell::Moments(Box::new(other))),
                    (Saved::Value(given), cell) => cell.add(value(given)?),
                    _ => {}
                }
            }
            self.link_upward(group, &mut settled, metadata);
        }
        bytes.is_empty().then_some(())
    }
}
