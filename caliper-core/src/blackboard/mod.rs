//! A blackboard: the current values of a thread's, the process's or a channel's attributes. One thread uses it at a time.
//!
//! Values in the tree lie on three branches: regions and other attributes that nest with them; unaligned attributes;
//! and hidden ones. The rest are held as they are.
//!
//! Replacing a value makes a new node of each one inside it. So a set of one that is *buried* under many others,
//! unless it takes a snapshot, only notes the value, and the branch is built again once, when it is next needed.

mod aside;
mod frames;
mod label;
mod values;

use std::mem::offset_of;

pub(crate) use aside::Aside;
use caliper_format::{NodeId, Properties, RecordBuf, Value};
pub(crate) use frames::Frame;
use frames::Frames;
use hashbrown::HashMap;
pub(crate) use label::{Label, same_bytes};
use values::{Held, Values};

use crate::anchor::BlackboardLayout;
use crate::clock::Ticks;
use crate::plan::NO_NODE;
use crate::recording::Loops;
use crate::tree::{Attribute, Node, SharedTree};

/// The branch of regions.
pub(crate) const REGIONS: usize = 0;
pub(crate) const UNALIGNED: usize = 1;
const HIDDEN: usize = 2;

/// How far the quick path looks for a value. One that lies under so many others, with no region among them, is buried.
pub(crate) const NEAR: usize = 16;

/// The id of a branch's tip while that has yet to be built again. It has bits that no node's id has.
pub(crate) const UNBUILT: NodeId = NodeId(u32::MAX);

/// The sets that a branch has yet to show.
#[derive(Debug, Default)]
struct Deferred {
    /// By the attribute's index: its turn, a node with its value, and the time.
    sets: HashMap<u32, (u64, &'static Node, Ticks)>,
    count: u64,
}

#[derive(Debug)]
#[repr(C)]
pub(crate) struct Blackboard {
    /// The innermost frame of each branch. One with deferred sets has `unbuilt`, from which no quick step leads.
    pub tips: [&'static Frame; 3],
    pub values: Values,
    pub frames: Frames,
    pub tree: &'static SharedTree,
    /// How far each channel has followed the loops on it.
    pub loops: Vec<Loops>,
    /// By [`Attribute::family_index`]: how many open values are not on it, because memory was short, and whether
    /// the outermost of those came from a set.
    pub left_out: HashMap<u32, (u64, bool)>,
    roots: [&'static Frame; 3],
    unbuilt: &'static Frame,
    deferred: [Option<Deferred>; 3],
    /// The tip that each branch had before those.
    built_tips: [&'static Frame; 3],
    /// Scratch space: the frames inside one that is replaced.
    moved: Vec<(&'static Frame, &'static Node)>,
}

// SAFETY: frames have cells, but they belong to one blackboard, and only its holder ever uses them.
unsafe impl Send for Blackboard {}

/// The branch that holds an attribute's values, unless it is stored as a value.
#[inline]
pub(crate) fn branch_of(attribute: &Attribute) -> Option<usize> {
    match attribute {
        _ if attribute.has(Properties::AS_VALUE) => None,
        _ if attribute.has(Properties::HIDDEN) => Some(HIDDEN),
        _ if attribute.has(Properties::UNALIGNED) => Some(UNALIGNED),
        _ => Some(REGIONS),
    }
}

impl Blackboard {
    pub const LAYOUT: BlackboardLayout = BlackboardLayout {
        tip: offset_of!(Blackboard, tips) + REGIONS * size_of::<&Frame>(),
        built_tip: offset_of!(Blackboard, built_tips) + REGIONS * size_of::<&Frame>(),
        values: offset_of!(Blackboard, values.start),
        value_count: offset_of!(Blackboard, values.len),
        frame_id: offset_of!(Frame, id),
        frame_began: offset_of!(Frame, began),
        frame_parent: offset_of!(Frame, parent),
        frame_node: offset_of!(Frame, node),
        held_size: size_of::<Held>(),
        held_attribute: offset_of!(Held, id),
        held_type: offset_of!(Held, value_type),
        held_bits: offset_of!(Held, bits),
        held_began: offset_of!(Held, began),
        held_region: offset_of!(Held, region),
    };

    pub fn new(tree: &'static SharedTree) -> Blackboard {
        let [roots @ .., unbuilt] =
            Box::leak(Box::new([NO_NODE, NO_NODE, NO_NODE, UNBUILT].map(Frame::root))).each_ref();
        let (values, loops, left_out, deferred, moved) = Default::default();
        Blackboard {
            tips: roots,
            values,
            frames: Frames::new(unbuilt),
            tree,
            loops,
            left_out,
            roots,
            unbuilt,
            deferred,
            built_tips: roots,
            moved,
        }
    }

    /// The innermost frame of a branch.
    #[inline]
    pub fn tip(&mut self, branch: usize) -> &'static Frame {
        if self.tips[branch].id == UNBUILT {
            self.build(branch);
        }
        self.tips[branch]
    }

    /// The innermost frame of a branch, before any sets that it has yet to show.
    pub fn built_tip(&self, branch: usize) -> &'static Frame {
        if self.deferred[branch].is_some() { self.built_tips[branch] } else { self.tips[branch] }
    }

    /// The frames of a branch, innermost first.
    pub fn open(&mut self, branch: usize) -> impl Iterator<Item = (&'static Frame, &'static Attribute)> + use<> {
        let tree = self.tree;
        self.tip(branch).open().map(|(frame, node)| (frame, tree.attribute(node.attribute)))
    }

    #[inline]
    pub fn child(&mut self, parent: &'static Frame, attribute: &'static Attribute, value: Value<'_>) -> &'static Frame {
        self.frames.child(self.tree, parent, attribute, value)
    }

    /// The innermost frame with a value of this attribute.
    pub fn find(&mut self, attribute: &Attribute) -> Option<&'static Frame> {
        let branch = branch_of(attribute).filter(|_| self.frames.has_any_of(attribute))?;
        self.open(branch).find(|(_, own)| attribute.includes(own)).map(|(frame, _)| frame)
    }

    /// An attribute's innermost value.
    pub fn get(&mut self, attribute: &Attribute) -> Option<Value<'_>> {
        match branch_of(attribute) {
            None => self.values.innermost(attribute.index).map(|held| held.value()),
            Some(_) => self.get_in_tree(attribute),
        }
    }

    /// The same for one that is not stored as a value. It leaves deferred sets as they are.
    pub fn get_in_tree(&self, attribute: &Attribute) -> Option<Value<'static>> {
        self.node_of(attribute).map(|node| node.value)
    }

    /// The node of that value. One whose set is deferred has no parent.
    pub fn node_of(&self, attribute: &Attribute) -> Option<&'static Node> {
        let branch = branch_of(attribute).filter(|_| self.frames.has_any_of(attribute))?;
        let set = self.deferred[branch].as_ref().and_then(|deferred| deferred.sets.get(&attribute.index));
        let mut nodes = self.built_tip(branch).open().map(|(_, node)| node);
        set.map(|&(_, node, _)| node)
            .or_else(|| nodes.find(|node| attribute.includes(self.tree.attribute(node.attribute))))
    }

    /// Adds a value inside the present one, at no particular time.
    pub fn begin(&mut self, attribute: &'static Attribute, value: Value<'_>) {
        let Some(branch) = branch_of(attribute) else { return self.values.begin(attribute, value, 0, NO_NODE) };
        let parent = self.tip(branch);
        self.tips[branch] = self.child(parent, attribute, value);
    }

    /// Replaces an attribute's innermost value, or else begins one.
    pub fn set(&mut self, attribute: &'static Attribute, value: Value<'_>, now: Ticks) {
        let Some(branch) = branch_of(attribute) else { return self.values.set(attribute, value, now) };
        if self.is_buried(branch, attribute) {
            return self.defer(branch, attribute, value, now);
        }
        let (old, new) = self.frames_of_set(branch, attribute, value);
        self.replace(branch, old, new);
        new.began.set(now);
    }

    /// The frame that a set replaces, if there is one, and the frame that it makes.
    pub fn frames_of_set(
        &mut self,
        branch: usize,
        attribute: &'static Attribute,
        value: Value<'_>,
    ) -> (Option<&'static Frame>, &'static Frame) {
        let (old, tip) = (self.find(attribute), self.tip(branch));
        (old, self.child(old.and_then(|old| old.parent).unwrap_or(tip), attribute, value))
    }

    /// Puts `new` in the place of an open frame, and those inside that inside `new`. Without one, `new` becomes the tip.
    pub fn replace(&mut self, branch: usize, old: Option<&'static Frame>, mut new: &'static Frame) {
        let (tip, mut moved) = (self.tip(branch), std::mem::take(&mut self.moved));
        moved.extend(tip.open().take_while(|(frame, _)| old.is_some_and(|old| !std::ptr::eq(*frame, old))));
        for (frame, node) in moved.drain(..).rev() {
            new = self.child(new, self.tree.attribute(node.attribute), node.value);
            new.began.set(frame.began.get());
        }
        (self.tips[branch], self.moved) = (new, moved);
    }

    /// Whether a set of this attribute would be deferred. Its value then becomes the innermost.
    pub fn is_buried(&self, branch: usize, attribute: &Attribute) -> bool {
        let is_other = |(frame, _): &(&Frame, _)| !frame.is_region && frame.index() != attribute.index;
        !attribute.is_region()
            && (self.deferred[branch].is_some()
                || self.frames.has_any_of(attribute)
                    && self.tips[branch].open().take_while(is_other).nth(NEAR - 1).is_some())
    }

    fn defer(&mut self, branch: usize, attribute: &'static Attribute, value: Value<'_>, now: Ticks) {
        (self.built_tips[branch], self.tips[branch]) = (self.built_tip(branch), self.unbuilt);
        let deferred = self.deferred[branch].get_or_insert_default();
        deferred.count += 1;
        deferred.sets.insert(attribute.index, (deferred.count, self.tree.child(None, attribute.id(), value), now));
        self.frames.expect_one_of(attribute);
    }

    #[cold]
    fn build(&mut self, branch: usize) {
        let Some(Deferred { sets, .. }) = self.deferred[branch].take() else { return };
        let (tip, mut left, mut kept) = (self.built_tips[branch], sets.clone(), Vec::new());
        for (frame, node) in tip.open().filter(|(frame, _)| left.remove(&frame.index()).is_none()) {
            kept.push((frame.index(), (0, node, frame.began.get())));
        }
        kept.reverse();
        kept.extend(sets);
        kept.sort_by_key(|(_, (turn, ..))| *turn);
        let mut tip = self.roots[branch];
        for (index, (_, node, began)) in kept {
            tip = self.child(tip, self.tree.attribute_at(index).expect("it has had a value"), node.value);
            tip.began.set(began);
        }
        self.tips[branch] = tip;
    }

    /// Adds all that snapshots show.
    pub fn capture(&mut self, snapshot: &mut RecordBuf) {
        snapshot.nodes.extend([REGIONS, UNALIGNED].into_iter().filter_map(|branch| Some(self.tip(branch).node?.id)));
        self.values.capture(snapshot);
    }

    /// Forgets all values, and keeps the frames for the next thread.
    pub fn clear(&mut self) {
        (self.tips, self.deferred) = (self.roots, Default::default());
        self.values.clear();
        self.loops.clear();
        self.left_out.clear();
    }
}
