//! The blackboards as nodes, for a program that works with the tree itself.

use caliper_format::{NodeId, Properties, Record, RecordBuf, Value};

use super::snapshots::Occasion;
use super::{State, Target};
use crate::blackboard::{Blackboard, REGIONS, branch_of};
use crate::runtime::Channel;
use crate::tree::{Attribute, Node};

impl State {
    /// The node of the innermost value of an attribute that is stored in the tree.
    pub fn node_of(&mut self, target: Target<'_>, attribute: &Attribute) -> Option<&'static Node> {
        self.read(target, attribute.is_process_wide(), |blackboard| blackboard.node_of(attribute))
    }

    /// The tip of the branch that such an attribute's values go on.
    pub fn tip_of(&mut self, target: Target<'_>, attribute: &Attribute) -> Option<&'static Node> {
        self.read(target, attribute.is_process_wide(), |blackboard| blackboard.tip(branch_of(attribute)?).node)
    }

    /// The node of the thread's innermost region, or else of the process's.
    pub fn path_node(&mut self) -> Option<&'static Node> {
        let innermost = |blackboard: &mut Blackboard| {
            blackboard.open(REGIONS).find(|(_, attribute)| attribute.has(Properties::NESTED))?.0.node
        };
        [false, true].into_iter().find_map(|is_shared| self.read(Target::Scope, is_shared, innermost))
    }

    /// As [`State::node`], with the value in the attribute's type. One that does not fit is reported as misuse.
    pub fn fitted_node(
        &mut self,
        parent: Option<&'static Node>,
        attribute: &Attribute,
        value: Value<'_>,
    ) -> Option<&'static Node> {
        let mut node = None;
        self.with_fitted(attribute, value, |state, value| node = Some(state.node(parent, attribute, value)));
        node
    }

    /// What snapshots show of the thread's blackboard and of the process's.
    pub fn blackboards(&mut self) -> RecordBuf {
        let mut record = RecordBuf::default();
        self.capture_own(&mut record);
        self.runtime.capture(&mut record);
        record
    }

    /// Takes a snapshot in a channel, if that is active, with `extra` in place of a branch or an attribute's value.
    pub fn snapshot_replacing(&mut self, channel: &Channel, extra: Record<'_>, left_out: Option<NodeId>) {
        if let Some(position) = self.channels[..self.active].iter().position(|own| own.channel.id == channel.id) {
            let (now, extra) = (self.runtime.clock.now(), Some(extra));
            self.take_snapshot(position, Occasion { now, extra, left_out, ..Occasion::default() });
        }
    }
}
