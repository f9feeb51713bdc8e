//! Threads that work for another for a while, as in a parallel region of OpenMP, and work that is handed to a device.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use caliper_format::NodeId;

use super::State;
use crate::blackboard::REGIONS;
use crate::{Event, EventKind, Runtime};

/// See the module.
#[derive(Debug)]
pub struct Team {
    /// The branches of regions of the thread that has formed it, innermost first.
    pub(super) regions: Vec<NodeId>,
    /// When it ended, or 0.
    ended: AtomicU64,
}

impl Team {
    /// The other threads may hear of it much later, and the time until then is charged to nothing.
    pub fn end(&self, runtime: &Runtime) {
        self.ended.store(runtime.clock.now(), Ordering::Release);
    }
}

impl State {
    fn regions(&self) -> impl Iterator<Item = NodeId> {
        let outer = self.team.iter().flat_map(|(team, _)| &team.regions).copied();
        let outer = outer.chain(self.outer_of(self.blackboard.tips[REGIONS]));
        self.blackboard.tips[REGIONS].node().map(|node| node.id).into_iter().chain(outer)
    }

    /// The branches that the work which the thread starts now belongs to, innermost first.
    pub fn context(&self) -> impl Iterator<Item = NodeId> {
        self.regions().chain(self.process.nodes.iter().copied())
    }

    /// A team inside the thread's present regions.
    pub fn form_team(&self) -> Arc<Team> {
        Arc::new(Team { regions: self.regions().collect(), ended: 0.into() })
    }

    /// For a thread that has been idle.
    pub fn join_team(&mut self, team: Arc<Team>) {
        self.leave_ended_team();
        self.skip_idle_time();
        self.team = Some((team, self.blackboard.tips[REGIONS]));
    }

    /// If the thread's team has ended, ends at that time what the thread has begun in it.
    pub fn leave_ended_team(&mut self) {
        let ended = self.team.as_ref().map_or(0, |(team, _)| team.ended.load(Ordering::Acquire));
        let Some(base) = self.team.as_ref().filter(|_| ended != 0).map(|(_, base)| *base) else { return };
        let inside = self.blackboard.tips[REGIONS].open().take_while(|(frame, ..)| !std::ptr::eq(*frame, base));
        // The program may end a region of its own in a later team.
        let ours: Vec<_> =
            inside.take_while(|(_, attribute, _)| !attribute.has(caliper_format::Properties::NESTED)).collect();
        for (frame, attribute, node) in ours {
            let event = self.own().event(EventKind::End, attribute, node.value, frame.began.get());
            self.announce(Event { tip: Some(node), ..event }, None, ended.max(frame.began.get()));
            self.blackboard.remove(&self.runtime.tree, REGIONS, frame);
        }
        self.skip_idle_time();
        self.team = None;
    }

    fn skip_idle_time(&mut self) {
        self.settle();
        let now = self.runtime.clock.now();
        let lanes = self.lanes.iter_mut().filter(|lane| lane.is_active && lane.channel.needs.has(crate::Needs::TEAMS));
        lanes.for_each(|lane| lane.previous = now);
    }
}
