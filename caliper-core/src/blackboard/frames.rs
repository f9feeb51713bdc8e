//! Frames: a blackboard's own mirror of the nodes that it has used, with what the quick path needs beside each.
//!
//! Frames are never freed, and only the holder of their blackboard uses them.

use std::cell::{Cell, OnceCell};
use std::hash::BuildHasher;

use caliper_format::{NodeId, Properties, Value};
use foldhash::fast::FixedState;
use hashbrown::HashTable;

use crate::clock::Ticks;
use crate::event::EventKind;
use crate::os::HeldSignals;
use crate::plan::NO_NODE;
use crate::recording::{Hint, Mark, Word};
use crate::tree::{Attribute, Node, SharedTree};

#[derive(Debug)]
#[repr(align(64))]
pub(crate) struct Frame {
    /// The value, if that is a string.
    name: &'static [u8],
    is_string: bool,
    /// Whether its attribute is nested, or is `region` or a kind of that. No search on the quick path passes one.
    pub is_region: bool,
    /// The index of the attribute. A root has `u32::MAX`.
    pub index: u32,
    /// The id of the node. A root has [`NO_NODE`].
    pub id: NodeId,
    /// What the thread's channels do at its events. See `Routing`.
    pub route: Cell<u64>,
    /// For its begin or set, and for its end.
    pub hints: [Hint; 2],
    /// When it began, if it is open and anybody read the clock then.
    pub began: Cell<Ticks>,
    /// A root has neither of these.
    pub parent: Option<&'static Frame>,
    pub node: Option<&'static Node>,
}

const _: () = assert!(size_of::<OnceCell<Frame>>() == 64);

/// Compares without a call, and without reading past either end.
#[inline(always)]
pub(crate) fn same_bytes(left: &[u8], right: &[u8]) -> bool {
    #[inline(always)]
    fn same_ends<const N: usize>(left: &[u8], right: &[u8]) -> bool {
        (left.first_chunk::<N>() == right.first_chunk()) & (left.last_chunk::<N>() == right.last_chunk())
    }
    match left.len() {
        length if length != right.len() => false,
        8..=16 => same_ends::<8>(left, right),
        17..=32 => same_ends::<16>(left, right),
        4..=7 => same_ends::<4>(left, right),
        2..=3 => same_ends::<2>(left, right),
        0..=1 => left.first() == right.first(),
        _ => {
            left.as_chunks::<16>().0.iter().zip(right.as_chunks().0).all(|(a, b)| a == b)
                && same_ends::<16>(left, right)
        }
    }
}

/// A place in a table of `N` guesses for a name or a number, in the context that `seed` stands for. A name goes by its
/// address, which is quick and mostly the same each time. Programs reuse buffers, so that proves nothing.
#[inline(always)]
pub(crate) fn guess<const N: usize>(seed: usize, value: Value<'_>) -> usize {
    let word = match value {
        Value::String(name) => name.as_ptr().addr().wrapping_add(name.len() << 24) as u64,
        _ => value.parts().1 ^ value.parts().1 >> 32,
    };
    ((word ^ (seed as u64) << 8).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - N.ilog2())) as usize
}

impl Frame {
    pub fn root(id: NodeId) -> Frame {
        let (name, is_string, route, hints, began, parent, node) = Default::default();
        Frame { name, is_string, is_region: true, index: u32::MAX, id, route, hints, began, parent, node }
    }

    #[inline(always)]
    pub fn has_value(&self, value: Value<'_>) -> bool {
        match value {
            Value::String(name) => self.is_string && same_bytes(self.name, name),
            _ => self.node.is_some_and(|node| node.value == value),
        }
    }

    #[inline(always)]
    fn is_child(&self, parent: &Frame, index: u32, value: Value<'_>) -> bool {
        self.parent.is_some_and(|own| std::ptr::eq(own, parent)) && self.index == index && self.has_value(value)
    }

    /// One of its events, for the branch at this position of the tips. A root has none.
    #[inline(always)]
    pub fn mark(&'static self, kind: EventKind, position: usize, began: Ticks) -> Option<Mark> {
        let (is_end, word) = (kind == EventKind::End, Word::of_node(kind, self.id));
        let tip = Some((position, if is_end { self.parent?.id } else { self.id }));
        Some(Mark { word, kind, hint: &self.hints[usize::from(is_end)], began, bits: 0, tip })
    }

    /// This frame and those around it, without the root.
    #[inline(always)]
    pub fn open(&'static self) -> impl Iterator<Item = (&'static Frame, &'static Node)> {
        std::iter::successors(Some(self), |frame| frame.parent).map_while(|frame| Some((frame, frame.node?)))
    }
}

const GUESSES: usize = 1024;
const CHUNK: usize = 64;

/// Finds a frame's children in constant time, however many it has.
#[derive(Debug)]
pub(crate) struct Frames {
    /// See [`guess`].
    guesses: [&'static Frame; GUESSES],
    chunks: Vec<&'static [OnceCell<Frame>; CHUNK]>,
    /// Each frame's number in those.
    numbers: HashTable<u32>,
    /// By the attribute's index: whether any frame is or will be of it, or of a kind of it.
    has_frames: Vec<bool>,
}

#[inline(always)]
fn hash(parent: NodeId, index: u32, value: Value<'_>) -> u64 {
    FixedState::default().hash_one((u64::from(parent.0) << 32 | u64::from(index), value))
}

#[inline(always)]
fn numbered(chunks: &[&'static [OnceCell<Frame>; CHUNK]], number: u32) -> Option<&'static Frame> {
    chunks.get(number as usize / CHUNK)?[number as usize % CHUNK].get()
}

impl Frames {
    pub fn new(root: &'static Frame) -> Frames {
        Frames { guesses: [root; GUESSES], chunks: Vec::new(), numbers: HashTable::new(), has_frames: Vec::new() }
    }

    pub fn has_any_of(&self, attribute: &Attribute) -> bool {
        self.has_frames.get(attribute.index as usize) == Some(&true)
    }

    pub fn expect_one_of(&mut self, attribute: &Attribute) {
        for index in attribute.family.get().into_iter().chain([&attribute.index]).map(|&index| index as usize) {
            self.has_frames.resize(self.has_frames.len().max(index + 1), false);
            self.has_frames[index] = true;
        }
    }

    /// A child that exists. Unless it `SEARCHES`, only if the guess is right.
    #[inline(always)]
    pub fn find<const SEARCHES: bool>(
        &mut self,
        parent: &Frame,
        index: u32,
        value: Value<'_>,
    ) -> Option<&'static Frame> {
        let guessed = &mut self.guesses[guess::<GUESSES>(std::ptr::from_ref(parent).addr(), value)];
        if !guessed.is_child(parent, index, value) {
            SEARCHES.then_some(())?;
            let is_it =
                |&number: &u32| numbered(&self.chunks, number).is_some_and(|it| it.is_child(parent, index, value));
            *guessed = numbered(&self.chunks, *self.numbers.find(hash(parent.id, index, value), is_it)?)?;
        }
        Some(*guessed)
    }

    /// A child, which is made if it is new.
    pub fn child(
        &mut self,
        tree: &SharedTree,
        parent: &'static Frame,
        attribute: &'static Attribute,
        value: Value<'_>,
    ) -> &'static Frame {
        if let Some(frame) = self.find::<true>(parent, attribute.index, value) {
            return frame;
        }
        let (node, number) = (tree.child(parent.node, attribute.id(), value), self.numbers.len());
        let _signals = (number == self.numbers.capacity()).then(HeldSignals::all);
        if number == self.chunks.len() * CHUNK {
            self.chunks.push(Box::leak(Box::new([const { OnceCell::new() }; CHUNK])));
        }
        let frame = self.chunks[number / CHUNK][number % CHUNK].get_or_init(|| Frame {
            name: node.value.parts().2,
            is_string: matches!(value, Value::String(_)),
            is_region: attribute.has(Properties::NESTED) || attribute.family.get().is_some(),
            index: attribute.index,
            parent: Some(parent),
            node: Some(node),
            ..Frame::root(node.id)
        });
        let rehash = |&number: &u32| {
            let (frame, node) = numbered(&self.chunks, number).and_then(|it| it.open().next()).expect("it is a child");
            hash(node.parent.map_or(NO_NODE, |parent| parent.id), frame.index, node.value)
        };
        self.numbers.insert_unique(hash(parent.id, attribute.index, value), number as u32, rehash);
        self.expect_one_of(attribute);
        frame
    }
}

#[cfg(test)]
mod tests {
    use super::same_bytes;

    #[test]
    fn a_difference_is_seen_at_every_place_of_every_length() {
        for length in 0..80 {
            let name: Vec<u8> = (0..length).collect();
            assert!(same_bytes(&name, &name.clone()));
            assert!(!same_bytes(&name, &[&name[..], &[0]].concat()));
            for place in 0..name.len() {
                let mut other = name.clone();
                other[place] = 255;
                assert!(!same_bytes(&name, &other), "{length} {place}");
            }
        }
    }
}
