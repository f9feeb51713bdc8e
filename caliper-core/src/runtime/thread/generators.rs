//! Generators: code that its caller resumes, and whose regions are open only while it runs.
//!
//! At a yield they end, and at the next step they begin again inside whatever the caller is in then. As at the edges of
//! collection windows those events are *clipped*, so that all the pieces of a region are one visit.

use super::State;
use super::annotate::Change;
use super::closing::INHERITED;
use super::events::Delivery;
use super::routing::{LOOPS, SLOW};
use crate::blackboard::{Aside, Frame, REGIONS};
use crate::clock::Ticks;
use crate::event::{Event, EventKind};

/// What a generator has open.
#[derive(Debug, Default)]
pub struct Generator {
    aside: Aside,
    /// When it last yielded.
    since: Ticks,
    /// While it runs: what its caller has open.
    base: Option<Base>,
}

#[derive(Clone, Copy, Debug)]
struct Base {
    /// The address of the flow.
    flow: usize,
    frames: usize,
    values: usize,
}

impl Change<'_> {
    /// Ends the innermost frame, or begins one inside that.
    fn turn(&mut self, kind: EventKind, frame: &'static Frame, time: Ticks) {
        let (Some(node), Some(parent)) = (frame.node, frame.parent) else { return };
        let attribute = self.state.runtime.tree.attribute(node.attribute);
        // A loop goes on where it was.
        let route = self.state.route_of_frame(frame, attribute) & !LOOPS;
        let event = Event::new(kind, attribute, node.value, 0);
        let event = Event { is_clipped: true, is_yield: true, node: Some(node), ..event };
        self.announce(event, Delivery { route, time, ..Delivery::default() });
        self.blackboard().tips[REGIONS] = if kind == EventKind::End { parent } else { frame };
        self.branch_has_changed(route);
    }
}

impl State {
    fn base(&mut self) -> Base {
        let frames = self.blackboard.open(REGIONS).count();
        let values = self.blackboard.values.held().len().saturating_sub(self.flow.floor);
        Base { flow: std::ptr::from_ref(&*self.flow).addr(), frames, values }
    }

    /// Before a step of a generator.
    pub fn resume_generator(&mut self, generator: &mut Generator) {
        generator.base = Some(self.base());
        let (now, mut change) = (self.runtime.clock.now(), Change::own(self));
        for (node, began) in generator.aside.nodes.drain(..).rev() {
            let blackboard = change.blackboard();
            let frame =
                blackboard.child(blackboard.tips[REGIONS], blackboard.tree.attribute(node.attribute), node.value);
            change.turn(EventKind::Begin, frame, now);
            frame.began.set(if began > INHERITED { began + now.saturating_sub(generator.since) } else { began });
        }
        if change.blackboard().move_values_in(&mut generator.aside) {
            change.value_has_changed(SLOW);
        }
    }

    /// After one.
    pub fn suspend_generator(&mut self, generator: &mut Generator) {
        let top = self.base();
        // It may have entered a context, which it then leaves to its caller.
        let Some(base) = generator.base.take().filter(|base| base.flow == top.flow) else { return };
        generator.since = self.runtime.clock.now();
        let mut change = Change::own(self);
        for (frame, node) in change.blackboard().tips[REGIONS].open().take(top.frames.saturating_sub(base.frames)) {
            generator.aside.nodes.push((node, frame.began.get()));
            change.turn(EventKind::End, frame, generator.since);
        }
        let floor = change.floor() + base.values;
        if change.blackboard().move_values_out(floor, &mut generator.aside) {
            change.value_has_changed(SLOW);
        }
    }
}
