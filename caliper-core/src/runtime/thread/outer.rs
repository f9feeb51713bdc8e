//! A thread's *outer context*: a branch of another thread's regions, which its snapshots show around its own.
//!
//! That is how the work of a team, a pool or a task appears under what started it. A task or a job brings its own, and
//! otherwise services decide what it is and when.

use caliper_format::NodeId;

use super::State;
use super::annotate::Change;
use crate::blackboard::REGIONS;
use crate::clock::Ticks;
use crate::plan::NO_NODE;
use crate::runtime::Channel;
use crate::tree::{Attribute, Node};

impl State {
    /// Gives the thread an outer context, or takes that away, in each channel that `is_wanted`. There the time since its
    /// last snapshot is charged to nothing, since the thread was idle.
    pub fn set_outer(&mut self, outer: Option<&'static Node>, is_wanted: impl Fn(&Channel) -> bool) {
        let (now, outer) = (self.runtime.clock.now(), outer.or(self.flow.context.regions));
        for position in 0..self.channels.len() {
            if is_wanted(&self.channels[position].channel) {
                self.show_outer(position, outer);
                self.channels[position].note_idle();
                if self.channels[position].is_active {
                    self.channels[position].previous = now;
                }
            }
        }
        self.outer = outer;
        self.follow_branch_filters();
    }

    pub(super) fn show_outer(&mut self, position: usize, outer: Option<&'static Node>) {
        self.settle_journal(position);
        let outer = outer.or(self.flow.context.regions);
        (self.channels[position].outer, self.outer) = (outer.map_or(NO_NODE, |node| node.id), outer);
    }

    /// The thread's own regions inside its outer context, as one branch: an outer context for the work that it shares.
    pub fn regions(&mut self) -> Option<&'static Node> {
        let (own, tree) = (self.blackboard.tip(REGIONS).node, self.runtime.tree);
        let (Some(own), Some(outer)) = (own, self.outer) else { return own.or(self.outer) };
        Some(self.nodes.join(tree, own, outer))
    }

    /// The branches that the work which the thread starts now belongs to, innermost first.
    pub fn context(&mut self) -> impl Iterator<Item = NodeId> + Clone + use<> {
        let ([own, _, shared, shared_unaligned], outer) = (self.tips(), self.outer.map_or(NO_NODE, |node| node.id));
        [own, outer, shared, shared_unaligned].into_iter().filter(|&id| id != NO_NODE)
    }

    /// Ends the thread's innermost values on its branch of regions, for as long as `is_due`, at a time that has passed.
    pub fn end_at(&mut self, time: Ticks, is_due: impl Fn(&Attribute, &Node) -> bool) {
        let mut change = Change::own(self);
        while let Some((frame, attribute)) = change.blackboard().open(REGIONS).next()
            && frame.node.is_some_and(|node| is_due(attribute, node))
        {
            change.end_frame(REGIONS, frame, false, time.max(frame.began.get()));
        }
    }
}
