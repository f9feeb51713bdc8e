//! Frames: a blackboard's own mirror of the nodes that it has used, with what the quick path needs beside each.
//!
//! Frames are never freed, and only the holder of their blackboard uses them.

use std::cell::{Cell, OnceCell};

use caliper_format::{NodeId, Value};
use hashbrown::HashTable;

use super::label::Label;
use crate::clock::Ticks;
use crate::event::EventKind;
use crate::plan::NO_NODE;
use crate::recording::{Hint, Mark, Word};
use crate::tree::{Attribute, Node, SharedTree};

#[derive(Debug)]
#[repr(align(64))]
pub(crate) struct Frame {
    pub label: Label<'static>,
    /// See [`Attribute::is_region`]. It also holds for a root.
    pub is_region: bool,
    /// The id of the node. A root has [`NO_NODE`].
    pub id: NodeId,
    /// What the thread's channels do at its events. See `Routing`.
    pub route: Cell<u64>,
    /// For its begin or set, and for its end.
    hints: [Hint; 2],
    /// The number of the frame that was wanted when this one was last guessed wrongly.
    successor: Cell<u32>,
    /// When it began, if it is open and anybody read the clock then.
    pub began: Cell<Ticks>,
    /// A root has neither of these.
    pub parent: Option<&'static Frame>,
    pub node: Option<&'static Node>,
}

const _: () = assert!(size_of::<OnceCell<Frame>>() == 64);

impl Frame {
    pub fn root(id: NodeId) -> Frame {
        let (route, hints, successor, began, parent, node) = Default::default();
        Frame { label: Label::NONE, is_region: true, id, route, hints, successor, began, parent, node }
    }

    /// The index of its attribute.
    #[inline(always)]
    pub fn index(&self) -> u32 {
        self.label.index()
    }

    #[inline(always)]
    pub fn has_value(&self, value: Value<'_>) -> bool {
        self.label.is(Label::new(self.index(), value))
    }

    #[inline(always)]
    fn is_child(&self, parent: &Frame, label: Label<'_>) -> bool {
        self.parent.is_some_and(|own| std::ptr::eq(own, parent)) && self.label.is(label)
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
    /// By the parent and [`Label::guess`].
    guesses: [&'static Frame; GUESSES],
    chunks: Vec<&'static [OnceCell<Frame>; CHUNK]>,
    /// Each frame's number in those.
    numbers: HashTable<u32>,
    /// By the attribute's index: whether any frame is or will be of it, or of a kind of it.
    has_frames: Vec<bool>,
}

#[inline(always)]
fn numbered(chunks: &[&'static [OnceCell<Frame>; CHUNK]], number: u32) -> Option<&'static Frame> {
    chunks.get(number as usize / CHUNK)?[number as usize % CHUNK].get()
}

impl Frames {
    pub fn new(root: &'static Frame) -> Frames {
        Frames { guesses: [root; GUESSES], chunks: Vec::new(), numbers: HashTable::new(), has_frames: Vec::new() }
    }

    pub fn count(&self) -> usize {
        self.numbers.len()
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

    /// A child that exists. Unless it `searches`, only if the guess is right.
    #[inline(always)]
    pub fn find(&mut self, parent: &Frame, label: Label<'_>, searches: bool) -> Option<&'static Frame> {
        // Each mark waits for the parent, so that takes no part in the multiplication.
        let slot = ((std::ptr::from_ref(parent).addr() / size_of::<Frame>()) ^ label.guess()) % GUESSES;
        let guessed = self.guesses[slot];
        if guessed.is_child(parent, label) {
            return Some(guessed);
        }
        self.guesses[slot] = searches.then(|| self.search(guessed, parent, label))??;
        Some(self.guesses[slot])
    }

    /// Names that come through one buffer mostly do so in the same order each time.
    #[inline(never)]
    fn search(&self, guessed: &Frame, parent: &Frame, label: Label<'_>) -> Option<&'static Frame> {
        let successor = numbered(&self.chunks, guessed.successor.get());
        if let Some(frame) = successor
            && frame.is_child(parent, label)
        {
            return successor;
        }
        for &number in self.numbers.iter_hash(label.hash(parent.id)) {
            let frame = numbered(&self.chunks, number)?;
            if frame.is_child(parent, label) {
                guessed.successor.set(number);
                return Some(frame);
            }
        }
        None
    }

    /// A child, which is made if it is new.
    pub fn child(
        &mut self,
        tree: &SharedTree,
        parent: &'static Frame,
        attribute: &'static Attribute,
        value: Value<'_>,
    ) -> &'static Frame {
        if let Some(frame) = self.find(parent, Label::new(attribute.index, value), true) {
            return frame;
        }
        let (node, number) = (tree.child(parent.node, attribute.id(), value), self.numbers.len());
        if number == self.chunks.len() * CHUNK {
            self.chunks.push(Box::leak(Box::new([const { OnceCell::new() }; CHUNK])));
        }
        let frame = self.chunks[number / CHUNK][number % CHUNK].get_or_init(|| Frame {
            label: Label::new(attribute.index, node.value),
            is_region: attribute.is_region(),
            parent: Some(parent),
            node: Some(node),
            ..Frame::root(node.id)
        });
        let rehash = |&number: &u32| {
            let frame = numbered(&self.chunks, number).expect("it has been made");
            frame.label.hash(frame.parent.map_or(NO_NODE, |parent| parent.id))
        };
        self.numbers.insert_unique(frame.label.hash(parent.id), number as u32, rehash);
        self.expect_one_of(attribute);
        frame
    }
}
