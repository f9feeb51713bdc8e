//! Frames: a blackboard's own mirror of the nodes that it has used, with what the quick path needs beside each.
//!
//! Frames are never freed, and never leave the thread that holds their blackboard.

use std::cell::Cell;
use std::hash::BuildHasher;

use caliper_format::{NodeId, Value};
use foldhash::fast::FixedState;
use hashbrown::HashTable;

use crate::clock::Ticks;
use crate::os::HeldSignals;
use crate::{Attribute, Node, SharedTree};

/// What the active channels do at a frame's begin and end. The quick path tests the bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Route {
    /// Nothing.
    Quiet = 0,
    /// All that profile take a snapshot.
    Profile = 1,
    /// All that trace take one.
    Trace = 2,
    /// Both of those.
    Both = 3,
    /// Something else.
    General = 4,
    /// Not worked out since the channels changed.
    #[default]
    Unknown = 8,
}

/// The snapshots that were taken with a frame innermost, and are not yet in the channels' own tables.
#[derive(Debug, Default)]
pub(crate) struct Tally {
    /// Whether the thread lists the frame for settling. The quick path adds to a tally only then.
    pub is_listed: Cell<bool>,
    /// At begins, and at ends.
    pub counts: [Cell<u64>; 2],
    pub sum: Cell<Ticks>,
    pub min: Cell<Ticks>,
    pub max: Cell<Ticks>,
}

/// Where the frame that will probably begin next is noted. It has a string value, and its parent is the innermost.
pub(crate) type Forecast = Cell<Option<&'static Frame>>;

#[derive(Debug)]
#[repr(align(64))]
pub(crate) struct Frame {
    /// The value, if that is a string.
    pub name: &'static [u8],
    /// The index of the attribute. A root has `u32::MAX`.
    pub index: u32,
    /// The id of the node. A root has 0, which is no region's.
    pub id: NodeId,
    pub route: Cell<Route>,
    pub parent: Option<&'static Frame>,
    /// The child that began first last time.
    pub first: Forecast,
    /// The sibling that followed last time.
    pub next: Forecast,
    /// When it began, if it is open and anybody read the clock then.
    pub began: Cell<Ticks>,
    pub tally: Tally,
    /// A root has none.
    pub meaning: Option<(&'static Attribute, &'static Node)>,
}

impl Frame {
    pub fn leak(
        parent: Option<&'static Frame>,
        meaning: Option<(&'static Attribute, &'static Node)>,
    ) -> &'static Frame {
        Box::leak(Box::new(Frame {
            name: meaning.map_or(&[], |(_, node)| node.value.parts().2),
            index: meaning.map_or(u32::MAX, |(attribute, _)| attribute.index),
            id: meaning.map_or(NodeId(0), |(_, node)| node.id),
            route: Cell::default(),
            parent,
            first: Cell::default(),
            next: Cell::default(),
            began: Cell::default(),
            tally: Tally::default(),
            meaning,
        }))
    }

    #[inline]
    pub fn node(&self) -> Option<&'static Node> {
        self.meaning.map(|(_, node)| node)
    }

    /// This frame and those around it, without the root.
    pub fn open(&'static self) -> impl Iterator<Item = (&'static Frame, &'static Attribute, &'static Node)> {
        let frames = std::iter::successors(Some(self), |frame| frame.parent);
        frames.map_while(|frame| frame.meaning.map(|(attribute, node)| (frame, attribute, node)))
    }
}

/// Finds a frame's children in constant time, however many it has.
#[derive(Debug, Default)]
pub(crate) struct Frames(HashTable<(u64, &'static Frame)>);

impl Frames {
    #[inline]
    pub fn child(
        &mut self,
        tree: &SharedTree,
        parent: &'static Frame,
        attribute: &'static Attribute,
        value: Value<'_>,
    ) -> &'static Frame {
        let hash = FixedState::default().hash_one((parent.id.0, attribute.index, value));
        let is_it = |&(other, frame): &(u64, &Frame)| {
            other == hash
                && frame.index == attribute.index
                && frame.parent.is_some_and(|own| std::ptr::eq(own, parent))
                && frame.node().is_some_and(|node| node.value == value)
        };
        if let Some(&(_, frame)) = self.0.find(hash, is_it) {
            return frame;
        }
        let frame = Frame::leak(Some(parent), Some((attribute, tree.child(parent.node(), attribute.id(), value))));
        let _signals = (self.0.len() == self.0.capacity()).then(HeldSignals::all);
        self.0.insert_unique(hash, (hash, frame), |&(hash, _)| hash);
        frame
    }
}
