//! The part of a blackboard that holds attributes which are stored as values.

use caliper_format::{NodeId, Properties, RecordBuf, Type, Value};

use super::Route;
use crate::Attribute;
use crate::clock::Ticks;

/// A value that has begun and not ended.
#[derive(Debug)]
pub(crate) struct Held {
    pub index: u32,
    pub id: NodeId,
    pub is_hidden: bool,
    pub value_type: Type,
    pub bits: u64,
    pub bytes: Vec<u8>,
    pub began: Ticks,
    /// The thread's innermost region at the begin.
    pub region: NodeId,
}

impl Held {
    pub fn value(&self) -> Value<'_> {
        Value::from_parts(self.value_type, self.bits, &self.bytes)
    }

    fn assign(&mut self, value: Value<'_>, now: Ticks) {
        let (value_type, bits, bytes) = value.parts();
        (self.value_type, self.bits, self.began) = (value_type, bits, now);
        bytes.clone_into(&mut self.bytes);
    }
}

/// What a blackboard knows of one attribute.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Entry {
    /// How many of its values are held.
    pub depth: u32,
    /// Where the innermost is, if there is one.
    pub position: u32,
    /// For the integers of an attribute that the quick path can take.
    pub route: Route,
    pub id: u32,
}

#[derive(Debug, Default)]
pub(crate) struct Values {
    /// In the order in which they began. Those from `len` on are spare, so that a begin does not allocate.
    pub stack: Vec<Held>,
    pub len: usize,
    /// By the attribute's index.
    pub entries: Vec<Entry>,
}

impl Values {
    pub fn entry(&mut self, attribute: &Attribute) -> &mut Entry {
        let index = attribute.index as usize;
        if self.entries.len() <= index {
            self.entries.resize(index + 1, Entry::default());
        }
        self.entries[index].id = attribute.id().0;
        &mut self.entries[index]
    }

    pub fn innermost(&self, attribute: &Attribute) -> Option<&Held> {
        let entry = self.entries.get(attribute.index as usize).filter(|entry| entry.depth > 0)?;
        self.stack.get(entry.position as usize)
    }

    /// Makes sure that one more value has a place.
    pub fn reserve(&mut self) {
        if self.stack.len() == self.len {
            let bytes = Vec::new();
            self.stack.push(Held {
                index: 0,
                id: NodeId(0),
                is_hidden: false,
                value_type: Type::Int,
                bits: 0,
                bytes,
                began: 0,
                region: NodeId(0),
            });
        }
    }

    pub fn begin(&mut self, attribute: &Attribute, value: Value<'_>, now: Ticks, region: NodeId) {
        self.reserve();
        let position = self.len;
        let held = &mut self.stack[position];
        (held.index, held.id, held.is_hidden) = (attribute.index, attribute.id(), attribute.has(Properties::HIDDEN));
        held.assign(value, now);
        held.region = region;
        let entry = self.entry(attribute);
        (entry.depth, entry.position) = (entry.depth + 1, position as u32);
        self.len += 1;
    }

    pub fn set(&mut self, attribute: &Attribute, value: Value<'_>, now: Ticks) {
        match *self.entry(attribute) {
            Entry { depth: 0, .. } => self.begin(attribute, value, now, NodeId(0)),
            Entry { position, .. } => self.stack[position as usize].assign(value, now),
        }
    }

    /// Removes the innermost value, which must be there.
    pub fn end(&mut self, attribute: &Attribute) {
        let position = self.entry(attribute).position as usize;
        self.stack[position..self.len].rotate_left(1);
        self.len -= 1;
        for (moved, held) in self.stack.iter().enumerate().take(self.len).skip(position) {
            self.entries[held.index as usize].position = moved as u32;
        }
        let entry = &mut self.entries[attribute.index as usize];
        entry.depth -= 1;
        if entry.depth > 0 {
            entry.position =
                self.stack[..position].iter().rposition(|held| held.index == attribute.index).unwrap_or(0) as u32;
        }
    }

    /// Adds the innermost value of each attribute that is not hidden.
    #[inline]
    pub fn capture(&self, snapshot: &mut RecordBuf) {
        for (position, held) in self.stack[..self.len].iter().enumerate() {
            if !held.is_hidden && self.entries[held.index as usize].position as usize == position {
                snapshot.push(held.id, held.value());
            }
        }
    }
}
