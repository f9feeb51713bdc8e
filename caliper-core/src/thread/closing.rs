//! Which value an end closes, and what happens to marks that do not pair up.
//!
//! - An end whose region has others still open inside it closes those too, as unfinished: an early return has
//!   probably skipped their ends. Values that are not regions stay.
//! - The end of a loop closes an iteration that a `break` has left open.
//! - An end that fits nothing is ignored.
//! - Regions that are open when their thread or the run ends are closed as unfinished.

use caliper_format::{NodeId, Properties, Value};

use super::State;
use super::annotate::Change;
use crate::blackboard::{Frame, REGIONS, branch_of};
use crate::clock::Ticks;
use crate::{Attribute, Node};

/// In place of the time of a begin: the value was open at a `fork`, so it is the parent's to finish.
pub(super) const INHERITED: Ticks = 1;

/// How many levels an end looks through for a named region. Without a limit, a mistyped name in a loop, which
/// deepens the stack each time, would cost quadratic time.
const SEARCH_DEPTH: usize = 1000;

fn shown(attribute: &Attribute, value: Value<'_>) -> String {
    let text = value.to_string();
    format!("{} \"{}\"", attribute.name, &text[..text.floor_char_boundary(200)])
}

impl Change<'_> {
    #[inline]
    pub(super) fn end(&mut self, attribute: &'static Attribute, expected: Option<Value<'_>>) {
        let expected = expected.map(|value| value.converted(attribute.value_type).unwrap_or(value));
        let is_expected = |value| expected.is_none_or(|expected| expected == value);
        let Some(branch) = branch_of(attribute) else {
            return match self.blackboard().values.innermost(attribute) {
                Some(held) if is_expected(held.value()) => self.end_value(attribute, false),
                _ => self.ignore_end(attribute, expected),
            };
        };
        let mut open =
            self.blackboard().tips[branch].open().take(if expected.is_some() { SEARCH_DEPTH } else { usize::MAX });
        let Some((frame, ..)) = open.find(|(_, own, node)| attribute.closes(own) && is_expected(node.value)) else {
            return self.ignore_end(attribute, expected);
        };
        if branch == REGIONS
            && attribute.has(Properties::NESTED)
            && !std::ptr::eq(self.blackboard().tips[branch], frame)
        {
            self.close_inside(frame);
        }
        self.end_frame(branch, frame, false);
    }

    #[cold]
    fn ignore_end(&mut self, attribute: &Attribute, expected: Option<Value<'_>>) {
        let (runtime, innermost) = (self.state.runtime, self.blackboard().tips[REGIONS].meaning);
        runtime.misuse((attribute.index, expected), || {
            let ended = expected.map_or_else(|| format!("\"{}\"", attribute.name), |value| shown(attribute, value));
            let inside = innermost.map(|(own, node)| format!(" (the current region is {})", shown(own, node.value)));
            format!(
                "Region stack mismatch: the end of {ended} is ignored, because it is not open{}",
                inside.unwrap_or_default()
            )
        });
    }

    /// Closes the regions inside `outer`.
    #[cold]
    fn close_inside(&mut self, outer: &'static Frame) {
        loop {
            let mut inside =
                self.blackboard().tips[REGIONS].open().take_while(|(frame, ..)| !std::ptr::eq(*frame, outer));
            let Some((frame, attribute, node)) = inside.find(|(_, attribute, _)| attribute.has(Properties::NESTED))
            else {
                return;
            };
            self.state.runtime.misuse((node.value, outer.name), || {
                let ending = outer.meaning.map(|(own, node)| shown(own, node.value)).unwrap_or_default();
                format!(
                    "Region stack mismatch: {ending} ends while {} is open, so both are closed",
                    shown(attribute, node.value)
                )
            });
            self.end_frame(REGIONS, frame, true);
        }
    }

    /// Closes iterations and regions, innermost first.
    fn close_all(&mut self) {
        let runtime = self.state.runtime;
        loop {
            let values = &self.blackboard().values;
            let iteration = values.stack[..values.len].iter().rev().find_map(|held| {
                let attribute = runtime.tree.attribute(held.id);
                runtime.builtin.is_iteration(attribute).then_some((attribute, held.began))
            });
            let region =
                self.blackboard().tips[REGIONS].open().find(|(_, attribute, _)| attribute.has(Properties::NESTED));
            let region = region.filter(|(frame, ..)| frame.began.get() != INHERITED);
            match (iteration.filter(|(_, began)| *began != INHERITED), region) {
                (Some((attribute, began)), region) if region.is_none_or(|(frame, ..)| frame.began.get() <= began) => {
                    runtime.left_open(|| attribute.name.clone());
                    self.end_value(attribute, true);
                }
                (_, Some((frame, attribute, node))) => {
                    runtime.left_open(|| shown(attribute, node.value));
                    self.end_frame(REGIONS, frame, true);
                }
                _ => return,
            }
        }
    }
}

impl State {
    /// Before the end of the innermost region, a loop: closes an iteration of it that is still open.
    pub fn close_iteration(&mut self) {
        let (runtime, values, region) = (self.runtime, &self.blackboard.values, self.blackboard.tips[REGIONS]);
        let is_loop = region.index == runtime.builtin.loops().index;
        let latest = values.stack[..values.len].last().filter(|held| is_loop && held.region == region.id);
        let attribute = latest.map(|held| runtime.tree.attribute(held.id));
        if let Some(attribute) = attribute.filter(|attribute| runtime.builtin.is_iteration(attribute)) {
            runtime.misuse(attribute.index, || {
                format!("Region stack mismatch: the loop ends while {} is open, so both are closed", attribute.name)
            });
            self.own().end_value(attribute, true);
        }
    }

    /// Ends the innermost region with this node's name, if there is one. Those inside it stay open.
    pub fn end_alone(&mut self, region: &Node) {
        let attribute = self.runtime.tree.attribute(region.attribute);
        self.change(super::Target::Scope, attribute, |mut change| {
            let mut open = change.blackboard().tips[REGIONS].open().take(SEARCH_DEPTH);
            if let Some((frame, ..)) =
                open.find(|(.., node)| (node.attribute, node.value) == (region.attribute, region.value))
            {
                change.end_frame(REGIONS, frame, false);
            }
        });
    }

    /// A node for a region that has just begun, from which its name can be had. The quick path knows the thread's own.
    pub fn node_of_latest(&mut self, attribute: &Attribute, name: &[u8]) -> NodeId {
        let own = self.blackboard.tips[REGIONS].node().filter(|_| !attribute.is_process_wide());
        let is_it = |node: &&Node| node.attribute == attribute.id() && node.value == Value::String(name);
        own.filter(is_it)
            .unwrap_or_else(|| self.nodes.child(&self.runtime.tree, None, attribute.id(), Value::String(name)))
            .id
    }

    /// Closes the regions that this thread has left open.
    pub(crate) fn close_regions(&mut self) {
        self.leave_ended_team();
        self.own().close_all();
    }

    /// Closes the regions of the process's blackboard that were left open.
    pub(crate) fn close_process_regions(&mut self) {
        self.change_process(|mut change| change.close_all());
    }
}
