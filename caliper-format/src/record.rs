//! Records: one that is being built, many that are kept, and a view of either.

use crate::value::Packed;
use crate::{NodeId, Tree, Type, Value};

#[derive(Clone, Copy, Debug)]
struct Immediate {
    attribute: NodeId,
    value: Packed,
}

/// A view of one record.
#[derive(Clone, Copy, Debug, Default)]
pub struct Record<'a> {
    /// The branches of the tree that the record refers to.
    pub nodes: &'a [NodeId],
    /// How many of the immediate values are shown before the branches. A query's group keys are.
    pub leading: usize,
    immediates: &'a [Immediate],
    text: &'a [u8],
}

impl PartialEq for Record<'_> {
    fn eq(&self, other: &Self) -> bool {
        (self.nodes, self.leading) == (other.nodes, other.leading) && self.values().eq(other.values())
    }
}

impl<'a> Record<'a> {
    /// The immediate values, with their attributes.
    #[inline]
    pub fn values(self) -> impl ExactSizeIterator<Item = (NodeId, Value<'a>)> + Clone {
        self.immediates.iter().map(|immediate| (immediate.attribute, immediate.value.value(self.text)))
    }

    /// All values with their attributes: those of each branch from the inside out, and then the immediate ones.
    pub fn entries(self, tree: &'a impl Tree) -> impl Iterator<Item = (NodeId, Value<'a>)> {
        let in_tree = self.nodes.iter().flat_map(|&id| tree.branch(id)).map(|(_, node)| (node.attribute, node.value));
        in_tree.chain(self.values())
    }

    /// The attribute and type of each immediate value.
    #[inline]
    pub fn value_types(self) -> impl ExactSizeIterator<Item = (NodeId, Type)> + DoubleEndedIterator {
        self.immediates.iter().map(|immediate| (immediate.attribute, immediate.value.value_type))
    }

    /// The same with the bits, which are the value if that is a number.
    #[inline(always)]
    pub fn packed(self) -> impl ExactSizeIterator<Item = (NodeId, Type, u64)> {
        self.immediates.iter().map(|Immediate { attribute, value }| (*attribute, value.value_type, value.bits))
    }

    /// The immediate value at this position.
    #[inline(always)]
    pub fn value(self, position: usize) -> Value<'a> {
        self.immediates[position].value.value(self.text)
    }
}

/// A record that is being built. Clear and reuse it to avoid allocation.
#[derive(Clone, Debug, Default)]
pub struct RecordBuf {
    /// See [`Record::nodes`].
    pub nodes: Vec<NodeId>,
    /// See [`Record::leading`].
    pub leading: usize,
    immediates: Vec<Immediate>,
    text: Vec<u8>,
}

impl RecordBuf {
    /// Makes the record empty.
    #[inline]
    pub fn clear(&mut self) {
        self.nodes.clear();
        self.leading = 0;
        self.immediates.clear();
        self.text.clear();
    }

    /// Adds an immediate value.
    #[inline(always)]
    pub fn push(&mut self, attribute: NodeId, value: Value<'_>) {
        self.immediates.push(Immediate { attribute, value: Packed::new(value, &mut self.text) });
    }

    /// Replaces the immediate value at this position.
    #[inline(always)]
    pub fn set(&mut self, position: usize, value: Value<'_>) {
        self.immediates[position].value = Packed::new(value, &mut self.text);
    }

    /// Adds all that another record has.
    #[inline]
    pub fn extend(&mut self, record: Record<'_>) {
        self.nodes.extend_from_slice(record.nodes);
        if record.text.is_empty() {
            return self.immediates.extend_from_slice(record.immediates);
        }
        record.values().for_each(|(attribute, value)| self.push(attribute, value));
    }

    /// Keeps only the first `count` immediate values.
    #[inline]
    pub fn truncate(&mut self, count: usize) {
        self.immediates.truncate(count);
    }

    /// Makes this a copy of `record`.
    #[inline]
    pub fn copy_from(&mut self, record: Record<'_>) {
        self.clear();
        self.leading = record.leading;
        self.extend(record);
    }

    /// Replaces each branch and each attribute by what it is in another tree.
    #[inline]
    pub fn renumber(&mut self, mut new: impl FnMut(NodeId) -> NodeId) {
        self.nodes.iter_mut().for_each(|id| *id = new(*id));
        self.immediates.iter_mut().for_each(|immediate| immediate.attribute = new(immediate.attribute));
    }

    /// Makes this a copy of `record`, with only the immediate values whose attribute is `wanted`.
    #[inline]
    pub fn assign(&mut self, record: Record<'_>, wanted: impl Fn(NodeId) -> bool) {
        self.clear();
        self.nodes.extend_from_slice(record.nodes);
        for (position, (attribute, value)) in record.values().enumerate().filter(|(_, value)| wanted(value.0)) {
            self.leading += usize::from(position < record.leading);
            self.push(attribute, value);
        }
    }

    /// The record so far.
    #[inline]
    pub fn view(&self) -> Record<'_> {
        Record { nodes: &self.nodes, leading: self.leading, immediates: &self.immediates, text: &self.text }
    }
}

/// Many records, stored end to end.
#[derive(Clone, Debug, Default)]
pub struct Records {
    all: RecordBuf,
    ends: Vec<End>,
}

#[derive(Clone, Copy, Debug, Default)]
struct End {
    nodes: usize,
    immediates: usize,
    leading: usize,
}

impl Records {
    /// Adds a copy of a record.
    #[inline]
    pub fn push(&mut self, record: Record<'_>) {
        self.all.extend(record);
        self.ends.push(End {
            nodes: self.all.nodes.len(),
            immediates: self.all.immediates.len(),
            leading: record.leading,
        });
    }

    /// Removes all, and keeps the room.
    pub fn clear(&mut self) {
        self.all.clear();
        self.ends.clear();
    }

    /// How many records there are.
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Whether there is no record.
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// The record at this position.
    #[inline]
    pub fn get(&self, position: usize) -> Record<'_> {
        let start = position.checked_sub(1).map_or_else(End::default, |previous| self.ends[previous]);
        let end = self.ends[position];
        Record {
            nodes: &self.all.nodes[start.nodes..end.nodes],
            leading: end.leading,
            immediates: &self.all.immediates[start.immediates..end.immediates],
            text: &self.all.text,
        }
    }

    /// The records in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Record<'_>> + Clone {
        (0..self.len()).map(|position| self.get(position))
    }
}
