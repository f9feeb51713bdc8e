//! Events as a few numbers, and a table by those.

use crate::cpu::cold_path;
use std::cell::Cell;

use caliper_format::{NodeId, Value};

use crate::clock::Ticks;
use crate::event::{Event, EventKind};
use crate::plan::{NO_NODE, Tips};
use crate::tree::SharedTree;

/// What happens, and to what: an id above three bits. The lower two are the [`EventKind`], or 3 for no event. The third
/// says that the id is an attribute's and not a node's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Word(pub u32);

impl Word {
    const NO_EVENT: u32 = 3;
    const OF_ATTRIBUTE: u32 = 4;

    #[inline(always)]
    pub fn of_node(kind: EventKind, node: NodeId) -> Word {
        Word(node.0 << 3 | kind as u32)
    }

    #[inline(always)]
    pub fn of_value(kind: EventKind, attribute: NodeId) -> Word {
        Word(attribute.0 << 3 | Self::OF_ATTRIBUTE | kind as u32)
    }

    /// For a snapshot with no event, which has this branch besides those of the blackboards.
    #[inline(always)]
    pub const fn of_branch(branch: NodeId) -> Word {
        Word(branch.0 << 3 | Self::NO_EVENT)
    }

    /// For a snapshot with no event, which has a value of this attribute.
    #[inline(always)]
    pub fn of_amount(attribute: NodeId) -> Word {
        Word(attribute.0 << 3 | Self::OF_ATTRIBUTE | Self::NO_EVENT)
    }

    #[inline(always)]
    pub fn id(self) -> NodeId {
        NodeId(self.0 >> 3)
    }

    #[inline(always)]
    pub fn kind(self) -> Option<EventKind> {
        [Some(EventKind::Begin), Some(EventKind::Set), Some(EventKind::End), None][self.0 as usize & 3]
    }

    #[inline(always)]
    pub fn is_of_attribute(self) -> bool {
        self.0 & Self::OF_ATTRIBUTE != 0
    }
}

/// Where a key was in a table last time, modulo 65,536. It is checked before it is used, so any number is safe.
pub(crate) type Hint = Cell<u16>;

/// An event as the quick path knows it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Mark {
    pub word: Word,
    pub kind: EventKind,
    pub hint: &'static Hint,
    /// See [`Event::began`].
    pub began: Ticks,
    /// For a number that is stored as a value.
    pub bits: u64,
    /// For a node: which of the [`Tips`] changes, and what it becomes if the node is, or replaces, the innermost.
    pub tip: Option<(usize, NodeId)>,
}

/// An event with all the branches that its snapshot shows.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct EventKey {
    pub tips: Tips,
    pub outer: NodeId,
    pub word: Word,
}

/// [`Tips`], wherever they are kept.
pub(crate) trait TipSource {
    fn tip(&self, position: usize) -> NodeId;

    /// One by one, which needs only one register.
    #[inline(always)]
    fn are(&self, tips: &Tips) -> bool {
        self.tip(0) == tips[0] && self.tip(1) == tips[1] && self.tip(2) == tips[2] && self.tip(3) == tips[3]
    }
}

impl TipSource for Tips {
    #[inline(always)]
    fn tip(&self, position: usize) -> NodeId {
        self[position]
    }
}

#[inline(always)]
fn hash(tips: &impl TipSource, outer: NodeId, word: Word) -> usize {
    let mix = |sum: u32, id: NodeId| sum.wrapping_mul(0x9e37_79b9).wrapping_add(id.0);
    let sum = mix(mix(mix(mix(mix(word.0, outer), tips.tip(0)), tips.tip(1)), tips.tip(2)), tips.tip(3));
    // The highest bits are the best, and a table uses the lowest.
    let product = sum.wrapping_mul(0x9e37_79b9);
    (product ^ product >> 15) as usize
}

impl EventKey {
    fn newest(&self) -> NodeId {
        self.tips.into_iter().fold(self.word.id(), NodeId::max)
    }

    /// The event, if it is one. A number that is stored as a value gets these bits.
    pub fn event(&self, tree: &SharedTree, bits: u64, began: Ticks) -> Option<Event<'static>> {
        let (kind, id) = (self.word.kind()?, self.word.id());
        if self.word.is_of_attribute() {
            let attribute = tree.attribute(id);
            return Some(Event::new(kind, attribute, Value::from_parts(attribute.value_type, bits, &[]), began));
        }
        let (node, attribute) = (tree.get(id), tree.attribute(tree.get(id).attribute));
        let branch = Some(self.tips[attribute.tip_position()]).filter(|&tip| tip != NO_NODE).map(|tip| tree.get(tip));
        Some(Event { branch, node: Some(node), ..Event::new(kind, attribute, node.value, began) })
    }
}

/// The key shares a line of the cache with the start of the value.
#[derive(Debug)]
#[repr(C, align(64))]
pub(super) struct Entry<T> {
    pub key: EventKey,
    pub value: T,
}

/// Something for each key, in the order in which the keys came.
///
/// It has an index of its own, with linear probing, because the quick path can search that with no call and few registers.
#[derive(Debug)]
pub(super) struct EventTable<T> {
    pub entries: Vec<Entry<T>>,
    /// Positions of entries, or [`VACANT`]. Its length is a power of two, and at least twice their number.
    index: Vec<u32>,
    /// How many entries make it full, and the newest node that it had when it was last full.
    limit: usize,
    newest: NodeId,
}

const VACANT: u32 = u32::MAX;

impl<T> Default for EventTable<T> {
    fn default() -> Self {
        EventTable { entries: Vec::new(), index: Vec::new(), limit: 1 << 16, newest: NO_NODE }
    }
}

impl<T> EventTable<T> {
    /// Where a key is. Corrects the hint.
    #[inline(always)]
    pub fn position(&self, hint: &Hint, tips: &impl TipSource, outer: NodeId, word: Word) -> Option<usize> {
        let mut position = usize::from(hint.get());
        if self.has_at(position, tips, outer, word) != Some(true) {
            cold_path();
            for slot in hash(tips, outer, word).. {
                position = *self.index.get(slot & self.index.len().wrapping_sub(1))? as usize;
                if self.has_at(position, tips, outer, word)? {
                    break;
                }
            }
            hint.set(position as u16);
        }
        Some(position)
    }

    #[inline(always)]
    fn has_at(&self, position: usize, tips: &impl TipSource, outer: NodeId, word: Word) -> Option<bool> {
        let key = &self.entries.get(position)?.key;
        Some(key.word == word && tips.are(&key.tips) && key.outer == outer)
    }

    /// Whether it should be cleared before it takes another key. Keys that come once are not worth their memory, but if most
    /// are of nodes that it has had before, the program is repeating itself and the table grows instead.
    pub fn is_full(&mut self) -> bool {
        if self.entries.len() < self.limit {
            return false;
        }
        let nodes = self.entries.iter().map(|entry| entry.key.newest());
        let is_repeating = nodes.clone().filter(|&node| node <= self.newest).count() > self.limit / 2;
        self.newest = nodes.fold(self.newest, NodeId::max);
        self.limit <<= u32::from(is_repeating);
        !is_repeating
    }

    /// Adds a key that is new, and returns where it is.
    pub fn insert(&mut self, hint: &Hint, key: EventKey, value: T) -> usize {
        let (position, is_crowded) = (self.entries.len(), 2 * self.entries.len() >= self.index.len());
        if is_crowded || position == self.entries.capacity() {
            crate::os::hold_signals();
        }
        self.entries.push(Entry { key, value });
        if is_crowded {
            self.index.fill(VACANT);
            self.index.resize((2 * self.index.len()).max(64), VACANT);
        }
        for (listed, Entry { key, .. }) in self.entries.iter().enumerate().skip(if is_crowded { 0 } else { position }) {
            let mut slots = (hash(&key.tips, key.outer, key.word)..).map(|slot| slot % self.index.len());
            let slot = slots.find(|&slot| self.index[slot] == VACANT).expect("half are vacant");
            self.index[slot] = listed as u32;
        }
        hint.set(position as u16);
        position
    }

    /// Takes time by the number of entries, however many there once were.
    pub fn clear(&mut self) {
        self.index.truncate((4 * self.entries.len()).next_power_of_two().max(64));
        self.index.fill(VACANT);
        self.entries.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Looks up the keys of some nodes, as a thread does, and returns how many were missing.
    fn misses(table: &mut EventTable<u32>, nodes: std::ops::Range<u32>) -> usize {
        let is_missing = |&node: &u32| {
            let (key, hint) = (EventKey { tips: [NodeId(node); 4], outer: NO_NODE, word: Word(2) }, Hint::default());
            if let Some(position) = table.position(&hint, &key.tips, key.outer, key.word) {
                assert_eq!(table.entries[position].value, node);
                return false;
            } else if table.is_full() {
                table.clear();
            }
            table.insert(&hint, key, node);
            true
        };
        nodes.filter(is_missing).count()
    }

    #[test]
    fn a_table_grows_only_for_keys_that_come_again() {
        let (mut repeated, mut once) = (EventTable::default(), EventTable::default());
        assert_eq!([(); 4].map(|()| misses(&mut repeated, 0..100_000))[3], 0);
        assert_eq!(misses(&mut once, 0..400_000), 400_000);
        assert!(once.entries.capacity() <= 1 << 16);
    }
}
