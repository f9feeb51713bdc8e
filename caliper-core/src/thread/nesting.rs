//! Workers' regions inside the main thread's.
//!
//! A worker looks at the main thread when it begins an outermost region, and keeps what it saw until the next. So the
//! main thread's marks cost no more than without it.
#![allow(unsafe_code, reason = "a worker reads one word of the main thread's blackboard")]

use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering};

use caliper_format::{NodeId, Properties};

use super::State;
use crate::blackboard::{Frame, REGIONS};
use crate::{Event, Needs, Node};

/// What workers can see of the main thread.
#[derive(Debug, Default)]
pub(crate) struct MainThread {
    /// Where its state, which is never freed, has the innermost frame. Null if it has no state.
    tip: AtomicPtr<*mut Frame>,
    /// While it runs a parallel region: one more than the id of the frame in which it began that. Else 0.
    pinned: AtomicU32,
}

impl MainThread {
    fn innermost(&self) -> Option<NodeId> {
        let tip = self.tip.load(Ordering::Acquire);
        // SAFETY: it is an aligned word that always points to a frame, and frames are never freed. Of the frame, only
        // the id is read, which the caller looks up in the tree.
        (!tip.is_null()).then(|| unsafe { (*AtomicPtr::from_ptr(tip).load(Ordering::Acquire)).id })
    }
}

fn is_region(frame: &Frame) -> bool {
    frame.meaning.is_some_and(|(attribute, _)| attribute.has(Properties::NESTED))
}

fn is_in_region(frame: &Frame) -> bool {
    std::iter::successors(Some(frame), |frame| frame.parent).any(is_region)
}

impl State {
    fn own_tip(&mut self) -> *mut *mut Frame {
        (&raw mut self.blackboard.tips[REGIONS]).cast()
    }

    /// After a change of the channels.
    pub(super) fn plan_nesting(&mut self) {
        let is_main = self.thread().id().is_some_and(crate::os::is_main_thread);
        if is_main {
            self.runtime.main_thread.tip.store(self.own_tip(), Ordering::Release);
        }
        self.is_nesting = !is_main && self.lanes.iter().any(|lane| lane.channel.needs.has(Needs::NESTING));
    }

    /// When the thread gives up its channels.
    pub(super) fn forget_nesting(&mut self) {
        let main = &self.runtime.main_thread;
        if main.tip.compare_exchange(self.own_tip(), std::ptr::null_mut(), Ordering::AcqRel, Ordering::Relaxed).is_ok()
        {
            main.pinned.store(0, Ordering::Release);
        }
        self.is_nesting = false;
    }

    /// Whether the frame is an outermost region of a worker that nests.
    #[inline]
    pub(super) fn follows_main_at(&self, frame: &Frame) -> bool {
        self.is_nesting && is_region(frame) && !frame.parent.is_some_and(is_in_region)
    }

    /// The main thread's region that snapshots show around this frame. A worker that has no region is idle.
    #[inline]
    pub(super) fn outer_of(&self, frame: &Frame) -> Option<NodeId> {
        self.outer.filter(|_| self.team.is_none() && is_in_region(frame)).map(|node| node.id)
    }

    /// The same for an event, which may begin the worker's outermost region.
    #[inline]
    pub(super) fn outer_at(&self, event: &Event<'_>) -> Option<NodeId> {
        let is_working = || event.attribute.has(Properties::NESTED) || is_in_region(self.blackboard.tips[REGIONS]);
        self.outer.filter(|_| self.team.is_none() && is_working()).map(|node| node.id)
    }

    /// Finds what lies outside the region that the worker begins.
    pub(super) fn follow_main(&mut self, region: &Frame) {
        let (main, tree) = (&self.runtime.main_thread, &self.runtime.tree);
        let node = |id: NodeId| tree.try_get(id).filter(|_| id.0 != 0);
        if let Some(id) = main.pinned.load(Ordering::Acquire).checked_sub(1) {
            return self.outer = node(NodeId(id));
        }
        // The main thread may be at the same work, beside this thread and not around it.
        let is_same = |other: &&Node| region.node().is_some_and(|own| own.value == other.value);
        let innermost = main.innermost().and_then(node);
        self.outer =
            innermost.and_then(|tip| tip.branch().filter(is_same).last()).map_or(innermost, |same| same.parent);
    }

    /// For the main thread, before it shares work in which it takes part: workers nest in its present region, whichever
    /// it begins next. Returns whether [`State::unpin_workers`] is to follow.
    pub fn pin_workers(&mut self) -> bool {
        let (main, id) = (&self.runtime.main_thread, self.blackboard.tips[REGIONS].id);
        main.tip.load(Ordering::Acquire) == self.own_tip()
            && main.pinned.compare_exchange(0, id.0 + 1, Ordering::AcqRel, Ordering::Relaxed).is_ok()
    }

    /// When that work is done.
    pub fn unpin_workers(&mut self) {
        self.runtime.main_thread.pinned.store(0, Ordering::Release);
    }
}
