//! Calls that hooks see. Each has a snapshot before and after it, and is on no blackboard.

use caliper_format::NodeId;

use super::State;
use super::snapshots::Occasion;
use crate::clock::Ticks;
use crate::{Event, EventKind, Needs, Node};

/// The begin or the end of a call that a hook sees.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// The value that names it, inside those that describe it.
    pub node: &'static Node,
    /// For an end, the time of the begin.
    pub began: Option<Ticks>,
    /// One more metric for the snapshot.
    pub amount: Option<(NodeId, u64)>,
}

impl State {
    /// Whether any active channel has these needs.
    #[inline]
    pub fn is_needed(&self, needs: Needs) -> bool {
        self.lanes.iter().any(|lane| lane.is_active && lane.channel.needs.has(needs))
    }

    /// Takes a snapshot of a call in each active channel that has these needs, and returns the time.
    #[inline]
    pub fn mark_call(&mut self, needs: Needs, call: Call) -> Ticks {
        let (now, branch) =
            (self.runtime.clock.now(), if call.began.is_some() { Some(call.node) } else { call.node.parent });
        let amount = call.amount.map(|(attribute, amount)| (attribute, amount as i64));
        match self.tally(|channel| channel.needs.has(needs), branch.map(|branch| branch.id), amount, now) {
            Some(()) => now,
            None => self.snapshot_of_call(needs, call, now),
        }
    }

    #[inline(never)]
    fn snapshot_of_call(&mut self, needs: Needs, Call { node, began, amount }: Call, now: Ticks) -> Ticks {
        let (kind, branch) =
            if began.is_some() { (EventKind::End, Some(node)) } else { (EventKind::Begin, node.parent) };
        let (attribute, began) = (self.runtime.tree.attribute(node.attribute), began.unwrap_or(0));
        let event = Event {
            kind,
            attribute,
            value: node.value,
            began,
            is_unfinished: false,
            is_clipped: false,
            is_call: true,
            branch,
            tip: Some(node),
        };
        self.settle();
        let mut values = std::mem::take(&mut self.extra);
        values.clear();
        values.nodes.extend(branch.map(|branch| branch.id));
        amount.into_iter().for_each(|(attribute, value)| values.push(attribute, value.into()));
        for lane in 0..self.lanes.len() {
            if self.lanes[lane].is_active && self.lanes[lane].channel.needs.has(needs) {
                let (event, extra) = (Some(event), Some(values.view()));
                self.take_snapshot(lane, Occasion { now, event, extra, ..Occasion::default() });
            }
        }
        self.extra = values;
        now
    }
}
