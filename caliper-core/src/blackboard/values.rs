//! The part of a blackboard that holds attributes which are stored as values.

use caliper_format::{NodeId, Properties, RecordBuf, Type, Value};

use crate::clock::Ticks;
use crate::plan::NO_NODE;
use crate::tree::Attribute;

/// A value that has begun and not ended.
#[derive(Clone, Debug)]
pub(crate) struct Held {
    pub index: u32,
    pub id: NodeId,
    pub is_hidden: bool,
    pub value_type: Type,
    pub bits: u64,
    bytes: Vec<u8>,
    pub began: Ticks,
    /// The blackboard's innermost region at the begin.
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
struct Entry {
    /// How many of its values are held.
    depth: u32,
    /// Where the innermost is, if there is one.
    position: u32,
}

#[derive(Debug, Default)]
pub(crate) struct Values {
    /// In the order in which they began. Those from `len` on are spare, so that a begin does not allocate.
    stack: Vec<Held>,
    pub(super) len: usize,
    /// The address of the first, for the [anchor](crate::anchor).
    pub(super) start: usize,
    /// By the attribute's index.
    entries: Vec<Entry>,
}

impl Values {
    /// All, in the order in which they began.
    #[inline(always)]
    pub fn held(&mut self) -> &mut [Held] {
        self.stack.get_mut(..self.len).unwrap_or_default()
    }

    /// How many values the attribute with this index has.
    #[inline(always)]
    pub fn depth(&self, index: u32) -> u32 {
        self.entries.get(index as usize).map_or(0, |entry| entry.depth)
    }

    #[inline(always)]
    pub fn innermost(&mut self, index: u32) -> Option<&mut Held> {
        let entry = self.entries.get(index as usize).filter(|entry| entry.depth > 0)?;
        self.stack.get_mut(entry.position as usize)
    }

    /// Whether [`Values::push`] will succeed.
    #[inline(always)]
    pub fn has_room(&self, index: u32) -> bool {
        self.len < self.stack.len() && (index as usize) < self.entries.len()
    }

    /// Whether one more takes no memory, or only as much as programs that end their values need.
    pub fn has_spare(&self) -> bool {
        self.len < self.stack.len().max(1024)
    }

    /// Adds a value of a fixed size.
    #[inline(always)]
    pub fn push(
        &mut self,
        (index, id): (u32, NodeId),
        value: (Type, u64),
        now: Ticks,
        region: NodeId,
    ) -> Option<&mut Held> {
        let (held, entry) = (self.stack.get_mut(self.len)?, self.entries.get_mut(index as usize)?);
        (held.index, held.id, held.is_hidden, held.region, held.began) = (index, id, false, region, now);
        (held.value_type, held.bits) = value;
        (entry.depth, entry.position, self.len) = (entry.depth + 1, self.len as u32, self.len + 1);
        Some(held)
    }

    /// Removes the latest value, which must be the only one of the attribute with this index.
    #[inline(always)]
    pub fn pop(&mut self, index: u32) -> Option<()> {
        (self.entries.get_mut(index as usize)?.depth, self.len) = (0, self.len - 1);
        Some(())
    }

    pub fn begin(&mut self, attribute: &Attribute, value: Value<'_>, now: Ticks, region: NodeId) {
        let (index, id) = (attribute.index, attribute.id());
        if self.stack.len() == self.len {
            let (value_type, bytes) = (Type::Int, Vec::new());
            crate::memory::take(size_of::<Held>() + value.parts().2.len());
            self.stack.push(Held { index, id, is_hidden: false, value_type, bits: 0, bytes, began: 0, region });
            self.start = self.stack.as_ptr().addr();
        }
        self.entries.resize(self.entries.len().max(index as usize + 1), Entry::default());
        let held = self.push((index, id), (Type::Int, 0), now, region).expect("there is room");
        held.is_hidden = attribute.has(Properties::HIDDEN);
        held.assign(value, now);
    }

    pub fn set(&mut self, attribute: &Attribute, value: Value<'_>, now: Ticks) {
        match self.innermost(attribute.index) {
            Some(held) => held.assign(value, now),
            None => self.begin(attribute, value, now, NO_NODE),
        }
    }

    /// Removes the innermost value, which must be there.
    pub fn end(&mut self, attribute: &Attribute) {
        let position = self.entries[attribute.index as usize].position as usize;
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

    pub fn clear(&mut self) {
        self.len = 0;
        self.entries.fill(Entry::default());
    }
}
