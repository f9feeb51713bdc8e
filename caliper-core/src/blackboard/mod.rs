//! A blackboard: the current values of a thread's, the process's or a channel's attributes.
//!
//! Values in the tree lie on three branches: regions and other attributes that nest with them; unaligned attributes;
//! and hidden ones. The rest are held as they are.

mod frames;
mod values;

use caliper_format::{Properties, RecordBuf, Value};
use frames::Frames;
pub(crate) use frames::{Forecast, Frame, Route};
use values::Values;

use crate::clock::Ticks;
use crate::{Attribute, SharedTree};

/// The branch of regions.
pub(crate) const REGIONS: usize = 0;
const UNALIGNED: usize = 1;
const HIDDEN: usize = 2;

#[derive(Debug)]
pub(crate) struct Blackboard {
    /// The innermost frame of each branch.
    pub tips: [&'static Frame; 3],
    pub forecast: &'static Forecast,
    pub values: Values,
    frames: Frames,
    /// Scratch space: the frames inside one that is replaced.
    moved: Vec<&'static Frame>,
}

// SAFETY: frames have cells, but they belong to one blackboard, and only its holder ever has references to them.
unsafe impl Send for Blackboard {}

impl Default for Blackboard {
    fn default() -> Self {
        let tips = [(); 3].map(|()| Frame::leak(None, None));
        Blackboard {
            tips,
            forecast: &tips[REGIONS].first,
            values: Values::default(),
            frames: Frames::default(),
            moved: Vec::new(),
        }
    }
}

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
    /// The frame that a begin on this branch leads to.
    #[inline]
    pub fn child(
        &mut self,
        tree: &SharedTree,
        branch: usize,
        attribute: &'static Attribute,
        value: Value<'_>,
    ) -> &'static Frame {
        self.frames.child(tree, self.tips[branch], attribute, value)
    }

    pub fn move_to(&mut self, branch: usize, tip: &'static Frame) {
        self.tips[branch] = tip;
        if branch == REGIONS {
            self.forecast = &tip.first;
        }
    }

    /// The innermost frame with a value of this attribute.
    pub fn find(&self, attribute: &Attribute) -> Option<&'static Frame> {
        self.tips[branch_of(attribute)?].open().find(|(_, own, _)| attribute.includes(own)).map(|(frame, ..)| frame)
    }

    /// An attribute's innermost value, and when it began.
    pub fn get(&self, attribute: &Attribute) -> Option<(Value<'_>, Ticks)> {
        match branch_of(attribute) {
            None => self.values.innermost(attribute).map(|held| (held.value(), held.began)),
            Some(_) => self.find(attribute).and_then(|frame| Some((frame.node()?.value, frame.began.get()))),
        }
    }

    /// Adds a value inside the present one, at no particular time.
    pub fn begin(&mut self, tree: &SharedTree, attribute: &'static Attribute, value: Value<'_>) {
        let Some(branch) = branch_of(attribute) else {
            return self.values.begin(attribute, value, 0, self.tips[REGIONS].id);
        };
        let frame = self.child(tree, branch, attribute, value);
        self.move_to(branch, frame);
    }

    /// Replaces an attribute's innermost value where it is, or else begins one.
    pub fn set(&mut self, tree: &SharedTree, attribute: &'static Attribute, value: Value<'_>, now: Ticks) {
        let Some(branch) = branch_of(attribute) else { return self.values.set(attribute, value, now) };
        let old = self.find(attribute);
        let new =
            self.frames.child(tree, old.and_then(|old| old.parent).unwrap_or(self.tips[branch]), attribute, value);
        match old {
            Some(old) => self.replace(tree, branch, old, new),
            None => self.move_to(branch, new),
        }
        new.began.set(now);
    }

    /// Removes an open frame, and keeps those inside it.
    pub fn remove(&mut self, tree: &SharedTree, branch: usize, frame: &'static Frame) {
        let was_tip = std::ptr::eq(self.tips[branch], frame);
        self.replace(tree, branch, frame, frame.parent.unwrap_or(frame));
        if was_tip && branch == REGIONS {
            self.forecast = &frame.next;
        }
    }

    fn replace(&mut self, tree: &SharedTree, branch: usize, old: &'static Frame, mut new: &'static Frame) {
        self.moved.clear();
        self.moved
            .extend(self.tips[branch].open().map(|(frame, ..)| frame).take_while(|frame| !std::ptr::eq(*frame, old)));
        for (frame, (attribute, node)) in self.moved.iter().rev().filter_map(|frame| Some((frame, frame.meaning?))) {
            new = self.frames.child(tree, new, attribute, node.value);
            new.began.set(frame.began.get());
        }
        self.move_to(branch, new);
    }

    /// Adds all that snapshots show, apart from the branch of regions.
    #[inline]
    pub fn capture_rest(&self, snapshot: &mut RecordBuf) {
        snapshot.nodes.extend(self.tips[UNALIGNED].node().map(|node| node.id));
        self.values.capture(snapshot);
    }

    /// Adds all that snapshots show.
    pub fn capture(&self, snapshot: &mut RecordBuf) {
        snapshot.nodes.extend(self.tips[REGIONS].node().map(|node| node.id));
        self.capture_rest(snapshot);
    }

    /// Forgets all values, and keeps the frames for the next thread.
    pub fn clear(&mut self) {
        for branch in [REGIONS, UNALIGNED, HIDDEN] {
            let root = self.tips[branch].open().last().and_then(|(frame, ..)| frame.parent);
            self.move_to(branch, root.unwrap_or(self.tips[branch]));
        }
        self.values.len = 0;
        self.values.entries.iter_mut().for_each(|entry| entry.depth = 0);
    }
}
