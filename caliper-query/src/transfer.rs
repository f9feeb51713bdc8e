//! Records as bytes that need no tree, on their way to another process of the same build. They are never stored.
//!
//! The bytes are a row of items, each after its tag. A *node* comes before the first item that uses it, and is numbered
//! in the order of definition, after the fixed ones. A *layout* has the attributes and types of the immediate values,
//! for all records up to the next layout. Numbers have a fixed width, which is several times quicker than postcard's.

use caliper_format::{Metadata, Node, NodeId, Record, RecordBuf, Records, Tree, Type, Value};

const NODE: u8 = 0;
const LAYOUT: u8 = 1;
const RECORD: u8 = 2;

/// How many nodes every tree begins with.
const FIXED: u32 = 12;
const NONE: u32 = u32::MAX;

#[inline(always)]
fn put_u32(number: u32, out: &mut Vec<u8>) {
    out.extend_from_slice(&number.to_le_bytes());
}

#[inline(always)]
pub(crate) fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (first, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*first)
}

#[inline(always)]
fn take_u32(bytes: &mut &[u8]) -> Option<u32> {
    take(bytes).map(u32::from_le_bytes)
}

#[inline(always)]
pub(crate) fn take_type(bytes: &mut &[u8]) -> Option<Type> {
    Type::from_number(take::<1>(bytes)?[0].into())
}

/// Appends a value without its type.
#[inline(always)]
pub(crate) fn put_value(value: Value<'_>, out: &mut Vec<u8>) {
    let (_, bits, bytes) = value.parts();
    out.extend_from_slice(&(bits + bytes.len() as u64).to_le_bytes());
    if !bytes.is_empty() {
        out.extend_from_slice(bytes);
    }
}

#[inline(always)]
pub(crate) fn take_value<'a>(value_type: Type, bytes: &mut &'a [u8]) -> Option<Value<'a>> {
    let bits = u64::from_le_bytes(take(bytes)?);
    Some(match value_type {
        Type::Uint => Value::Uint(bits),
        Type::Double => Value::Double(f64::from_bits(bits)),
        Type::String | Type::Usr => Value::from_parts(value_type, 0, bytes.split_off(..bits as usize)?),
        _ => Value::from_parts(value_type, bits, &[]),
    })
}

/// Turns records of one tree into bytes for a [`Decoder`].
#[derive(Debug)]
pub struct Encoder {
    /// By id: the numbers of the nodes that have been defined.
    numbers: Vec<u32>,
    count: u32,
    waiting: Vec<NodeId>,
    layout: (usize, Vec<(NodeId, Type)>),
    /// What it has made so far.
    pub bytes: Vec<u8>,
}

impl Default for Encoder {
    fn default() -> Encoder {
        let (waiting, layout, bytes) = Default::default();
        Encoder { numbers: (0..FIXED).collect(), count: FIXED, waiting, layout, bytes }
    }
}

impl Encoder {
    /// Uses a list of its own, because branches are too deep for the call stack.
    fn define(&mut self, wanted: NodeId, metadata: &Metadata) {
        if self.numbers.len() <= wanted.index() {
            self.numbers.resize(metadata.node_count(), NONE);
        }
        while self.numbers[wanted.index()] == NONE {
            let id = self.waiting.pop().unwrap_or(wanted);
            let (node, is_new) = (metadata.node(id), |id: &NodeId| self.numbers[id.index()] == NONE);
            if let Some(needed) = Some(node.attribute).filter(is_new).or(node.parent.filter(is_new)) {
                self.waiting.extend((id != wanted).then_some(id).into_iter().chain([needed]));
                continue;
            }
            self.bytes.extend_from_slice(&[NODE, node.value.value_type() as u8]);
            put_u32(self.numbers[node.attribute.index()], &mut self.bytes);
            put_u32(node.parent.map_or(NONE, |parent| self.numbers[parent.index()]), &mut self.bytes);
            put_value(node.value, &mut self.bytes);
            (self.numbers[id.index()], self.count) = (self.count, self.count + 1);
        }
    }

    /// Appends a record.
    pub fn push(&mut self, record: Record<'_>, metadata: &Metadata) {
        let (leading, known) = &self.layout;
        if *leading != record.leading || !record.value_types().eq(known.iter().copied()) {
            record.value_types().for_each(|(attribute, _)| self.define(attribute, metadata));
            self.layout.0 = record.leading;
            self.layout.1.splice(.., record.value_types());
            self.bytes.push(LAYOUT);
            put_u32(record.leading as u32, &mut self.bytes);
            put_u32(self.layout.1.len() as u32, &mut self.bytes);
            for (attribute, value_type) in record.value_types() {
                put_u32(self.numbers[attribute.index()], &mut self.bytes);
                self.bytes.push(value_type as u8);
            }
        }
        record.nodes.iter().for_each(|&tip| self.define(tip, metadata));
        self.bytes.push(RECORD);
        put_u32(record.nodes.len() as u32, &mut self.bytes);
        record.nodes.iter().for_each(|tip| put_u32(self.numbers[tip.index()], &mut self.bytes));
        for (position, (_, value_type, bits)) in record.packed().enumerate() {
            match value_type {
                Type::String | Type::Usr => put_value(record.value(position), &mut self.bytes),
                _ => self.bytes.extend_from_slice(&bits.to_le_bytes()),
            }
        }
    }

    /// The bytes of some records.
    pub fn all(records: &Records, metadata: &Metadata) -> Vec<u8> {
        let mut encoder = Encoder::default();
        records.iter().for_each(|record| encoder.push(record, metadata));
        encoder.bytes
    }
}

/// Brings what an [`Encoder`] has made into a tree.
#[derive(Debug)]
pub struct Decoder<'a> {
    bytes: &'a [u8],
    /// By number.
    ids: Vec<NodeId>,
    layout: Vec<(NodeId, Type)>,
    record: RecordBuf,
    records: Records,
}

impl<'a> Decoder<'a> {
    /// So many records stay in the cache.
    const BATCH: usize = 256;

    /// Starts at the first record.
    pub fn new(bytes: &'a [u8]) -> Decoder<'a> {
        let (layout, record, records) = Default::default();
        Decoder { bytes, ids: (0..FIXED).map(NodeId).collect(), layout, record, records }
    }

    /// The next records, or `None` after the last.
    pub fn next_batch(&mut self, metadata: &mut Metadata) -> std::io::Result<Option<&Records>> {
        self.records.clear();
        while self.records.len() < Self::BATCH && !self.bytes.is_empty() {
            self.take_item(metadata).ok_or_else(misfit)?;
        }
        Ok(Some(&self.records).filter(|records| !records.is_empty()))
    }

    /// All records at once.
    pub fn all(bytes: &[u8], metadata: &mut Metadata) -> std::io::Result<Records> {
        let mut decoder = Decoder::new(bytes);
        while !decoder.bytes.is_empty() {
            decoder.take_item(metadata).ok_or_else(misfit)?;
        }
        Ok(decoder.records)
    }

    fn take_item(&mut self, metadata: &mut Metadata) -> Option<()> {
        let Decoder { bytes, ids, layout, record, records } = self;
        let take_id = |bytes: &mut &[u8]| ids.get(take_u32(bytes)? as usize).copied();
        match take(bytes)? {
            [NODE] => {
                let (value_type, attribute, parent) = (take_type(bytes)?, take_id(bytes)?, take_id(bytes));
                ids.push(metadata.intern(Node { attribute, parent, value: take_value(value_type, bytes)? }));
            }
            [LAYOUT] => {
                record.leading = take_u32(bytes)? as usize;
                layout.clear();
                for _ in 0..take_u32(bytes)? {
                    layout.push((take_id(bytes)?, take_type(bytes)?));
                }
            }
            [RECORD] => {
                let leading = record.leading;
                record.clear();
                record.leading = leading;
                for _ in 0..take_u32(bytes)? {
                    record.nodes.push(take_id(bytes)?);
                }
                for &(attribute, value_type) in &*layout {
                    record.push(attribute, take_value(value_type, bytes)?);
                }
                records.push(record.view());
            }
            _ => return None,
        }
        Some(())
    }
}

pub(crate) fn misfit() -> std::io::Error {
    std::io::Error::other("another process has sent data that does not fit the query")
}
