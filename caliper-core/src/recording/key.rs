//! Events as a few numbers, and a table by those.

use std::cell::Cell;
use std::hash::BuildHasher;

use caliper_format::{NodeId, Value};
use foldhash::fast::FixedState;
use hashbrown::HashTable;

use crate::clock::Ticks;
use crate::event::{Event, EventKind};
use crate::os::HeldSignals;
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
        [EventKind::Begin, EventKind::Set, EventKind::End].into_iter().find(|&kind| kind as u32 == self.0 & 3)
    }

    #[inline(always)]
    pub fn is_of_attribute(self) -> bool {
        self.0 & Self::OF_ATTRIBUTE != 0
    }
}

/// Where a key was in a table last time. It is checked before it is used, so any number is safe.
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

#[inline(always)]
fn same(left: [u64; 3], right: [u64; 3]) -> bool {
    (left[0] ^ right[0]) | (left[1] ^ right[1]) | (left[2] ^ right[2]) == 0
}

#[inline(always)]
fn hash([first, second, third]: [u64; 3]) -> u64 {
    FixedState::default().hash_one((first ^ second.rotate_left(16), third))
}

impl EventKey {
    #[inline(always)]
    fn words(&self) -> [u64; 3] {
        let ([a, b, c, d], pair) = (self.tips, |low: NodeId, high: u32| u64::from(low.0) | u64::from(high) << 32);
        [pair(a, b.0), pair(c, d.0), pair(self.outer, self.word.0)]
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
#[derive(Debug)]
pub(super) struct EventTable<T> {
    pub entries: Vec<Entry<T>>,
    index: HashTable<u16>,
}

impl<T> Default for EventTable<T> {
    fn default() -> Self {
        EventTable { entries: Vec::new(), index: HashTable::new() }
    }
}

impl<T> EventTable<T> {
    /// The value at a hint, if its key `is_it`.
    #[inline(always)]
    pub fn hinted(&mut self, hint: &Hint, is_it: impl Fn(&EventKey) -> bool) -> Option<&mut T> {
        self.entries.get_mut(usize::from(hint.get())).filter(|entry| is_it(&entry.key)).map(|entry| &mut entry.value)
    }

    /// Where a key is. Corrects the hint.
    #[inline(always)]
    pub fn position(&self, hint: &Hint, key: &EventKey) -> Option<usize> {
        if !self.entries.get(usize::from(hint.get())).is_some_and(
            #[inline(always)]
            |entry| same(entry.key.words(), key.words()),
        ) {
            hint.set(self.search(key.words())?);
        }
        Some(hint.get().into())
    }

    #[inline(never)]
    fn search(&self, words: [u64; 3]) -> Option<u16> {
        let is_it = |position: u16| self.entries.get(usize::from(position)).map(|entry| same(entry.key.words(), words));
        self.index.find(hash(words), |&position| is_it(position) == Some(true)).copied()
    }

    pub fn is_full(&self) -> bool {
        self.entries.len() > u16::MAX.into()
    }

    /// Adds a key that is new to a table that is not full, and returns where it is.
    pub fn insert(&mut self, hint: &Hint, key: EventKey, value: T) -> usize {
        let will_move = self.entries.len() == self.entries.capacity() || self.index.len() == self.index.capacity();
        let _signals = will_move.then(HeldSignals::all);
        hint.set(self.entries.len() as u16);
        self.entries.push(Entry { key, value });
        let rehash = |position: &u16| hash(self.entries[usize::from(*position)].key.words());
        usize::from(*self.index.insert_unique(hash(key.words()), hint.get(), rehash).get())
    }

    pub fn clear(&mut self) {
        self.index.clear();
        self.entries.clear();
    }
}
