//! The regions and iterations that are open at the edge of a collection window. For one channel they end or begin there,
//! and the blackboard stays as the program left it.

use caliper_format::{Properties, Value};

use super::State;
use super::annotate::Change;
use super::closing::INHERITED;
use super::events::Delivery;
use super::routing::SLOW;
use crate::blackboard::{Frame, REGIONS};
use crate::clock::Ticks;
use crate::event::{Event, EventKind};
use crate::runtime::Channel;

#[derive(Clone, Copy)]
enum Open {
    Frame(&'static Frame),
    /// Its position among the values.
    Iteration(usize),
}

impl Change<'_> {
    /// What is open, innermost first.
    fn open(&mut self) -> Vec<Open> {
        let (runtime, tip, floor) = (self.state.runtime, self.blackboard().tip(REGIONS), self.floor());
        let values = self.blackboard().values.held().iter().enumerate().skip(floor).rev();
        let mut iterations = values
            .filter(|(_, held)| !held.is_hidden && held.value().parts().2.is_empty() && held.began != INHERITED)
            .filter(|(_, held)| runtime.builtin.is_iteration(runtime.tree.attribute(held.id)))
            .peekable();
        let mut open = Vec::new();
        for (frame, _) in tip.open() {
            let inside = std::iter::from_fn(|| iterations.next_if(|(_, held)| held.region == frame.id));
            open.extend(inside.map(|(position, _)| Open::Iteration(position)));
            open.push(Open::Frame(frame));
        }
        open.extend(iterations.map(|(position, _)| Open::Iteration(position)));
        open
    }

    /// Lets snapshots show something that is open, or not.
    fn show(&mut self, open: Open, is_shown: bool) {
        match open {
            Open::Frame(frame) => {
                self.blackboard().tips[REGIONS] = frame.parent.filter(|_| !is_shown).unwrap_or(frame);
                self.branch_has_changed(SLOW);
            }
            Open::Iteration(position) => {
                self.blackboard().values.held()[position].is_hidden = !is_shown;
                self.value_has_changed(SLOW);
            }
        }
    }

    fn announce_edge(&mut self, open: Open, channel: &Channel, kind: EventKind, time: Ticks) {
        let tree = self.state.runtime.tree;
        let event = match open {
            Open::Frame(frame) => {
                let Some(node) = frame.node.filter(|node| tree.attribute(node.attribute).has(Properties::NESTED))
                else {
                    return;
                };
                Event {
                    node: Some(node),
                    ..Event::new(kind, tree.attribute(node.attribute), node.value, frame.began.get())
                }
            }
            Open::Iteration(position) => {
                let held = &self.blackboard().values.held()[position];
                Event::new(
                    kind,
                    tree.attribute(held.id),
                    Value::from_parts(held.value_type, held.bits, &[]),
                    held.began,
                )
            }
        };
        if event.began != INHERITED {
            let route = self.state.route(event.attribute, Some(event.value), event.node.and_then(|node| node.parent));
            let began = if kind == EventKind::End { event.began } else { 0 };
            self.announce(
                Event { began, is_clipped: true, ..event },
                Delivery { route, mark: None, only: Some(channel), time },
            );
        }
    }

    fn clip(&mut self, channel: &Channel, kind: EventKind, now: Ticks) {
        let open = self.open();
        for &item in &open {
            if kind == EventKind::End {
                self.announce_edge(item, channel, kind, now);
            }
            self.show(item, false);
        }
        for &item in open.iter().rev() {
            if kind == EventKind::Begin {
                self.announce_edge(item, channel, kind, now);
            }
            self.show(item, true);
        }
    }
}

impl State {
    /// Ends or begins for one channel what this thread has open and, `with_process`, what the process has.
    pub(in crate::runtime) fn clip(&mut self, channel: &Channel, kind: EventKind, now: Ticks, with_process: bool) {
        let Some(own) = self.channels.iter_mut().find(|own| own.channel.id == channel.id) else { return };
        if kind == EventKind::Begin {
            (own.previous, own.resumed) = (own.previous.min(now), now);
        } else {
            Change::own(self).clip(channel, kind, now);
        }
        if with_process {
            // Only the thread's own regions have ended or have yet to begin, and those of the process are outside them.
            let own = Change::own(self).open();
            own.iter().for_each(|&item| Change::own(self).show(item, false));
            if let Some(mut change) = Change::of_process(self) {
                change.clip(channel, kind, now);
            }
            own.iter().rev().for_each(|&item| Change::own(self).show(item, true));
        }
        if kind == EventKind::Begin {
            Change::own(self).clip(channel, kind, now);
        }
    }
}
