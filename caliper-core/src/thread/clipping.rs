//! The regions and iterations that are open at the edge of a collection window. For one channel they end or begin there,
//! and the blackboard stays as the program left it.

use caliper_format::{Properties, Value};

use super::State;
use super::annotate::Change;
use super::closing::INHERITED;
use crate::blackboard::{Frame, REGIONS};
use crate::clock::Ticks;
use crate::{Channel, Event, EventKind};

#[derive(Clone, Copy)]
enum Open {
    Frame(&'static Frame),
    /// Its position among the values.
    Iteration(usize),
}

impl Change<'_> {
    /// What is open, innermost first.
    fn open(&mut self) -> Vec<Open> {
        let (runtime, blackboard) = (self.state.runtime, self.blackboard());
        let values = blackboard.values.stack[..blackboard.values.len].iter().enumerate().rev();
        let mut iterations = values
            .filter(|(_, held)| !held.is_hidden && held.bytes.is_empty() && held.began != INHERITED)
            .filter(|(_, held)| runtime.builtin.is_iteration(runtime.tree.attribute(held.id)))
            .peekable();
        let mut open = Vec::new();
        for (frame, ..) in blackboard.tips[REGIONS].open() {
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
            Open::Frame(frame) => self.blackboard().tips[REGIONS] = frame.parent.filter(|_| !is_shown).unwrap_or(frame),
            Open::Iteration(position) => self.blackboard().values.stack[position].is_hidden = !is_shown,
        }
    }

    fn announce_edge(&mut self, open: Open, channel: &Channel, kind: EventKind, now: Ticks) {
        let event = match open {
            Open::Frame(frame) => {
                let is_region = |(attribute, _): &(&crate::Attribute, _)| attribute.has(Properties::NESTED);
                let Some((attribute, node)) = frame.meaning.filter(is_region) else { return };
                Event { tip: Some(node), ..self.event(kind, attribute, node.value, frame.began.get()) }
            }
            Open::Iteration(position) => {
                let (tree, held) = (&self.state.runtime.tree, &self.blackboard().values.stack[position]);
                let (id, value, began) = (held.id, Value::from_parts(held.value_type, held.bits, &[]), held.began);
                self.event(kind, tree.attribute(id), value, began)
            }
        };
        if event.began != INHERITED {
            self.mirror();
            let began = if kind == EventKind::End { event.began } else { 0 };
            self.state.announce(Event { began, is_clipped: true, ..event }, Some(channel), now);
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
    /// Each active channel, with when its present collection window opened, or 0 if that was not at an edge.
    pub fn active_channels(&self) -> impl Iterator<Item = (&Channel, Ticks)> {
        self.lanes.iter().filter(|lane| lane.is_active).map(|lane| (&*lane.channel, lane.resumed))
    }

    /// Ends or begins for one channel what this thread has open and, `with_process`, what the process has.
    pub(crate) fn clip(&mut self, channel: &Channel, kind: EventKind, now: Ticks, with_process: bool) {
        let Some(lane) = self.lanes.iter_mut().find(|lane| lane.channel.id == channel.id) else { return };
        if kind == EventKind::Begin {
            (lane.previous, lane.resumed) = (lane.previous.min(now), now);
        }
        self.settle();
        if kind == EventKind::End {
            self.own().clip(channel, kind, now);
        }
        if with_process {
            // Only the thread's own regions have ended or have yet to begin, and those of the process are outside them.
            let own = self.own().open();
            own.iter().for_each(|&item| self.own().show(item, false));
            self.change_process(|mut change| change.clip(channel, kind, now));
            own.iter().rev().for_each(|&item| self.own().show(item, true));
        }
        if kind == EventKind::Begin {
            self.own().clip(channel, kind, now);
        }
    }
}
