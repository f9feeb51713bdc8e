//! Which value an end closes, and what happens to marks that do not pair up.
//!
//! - An end whose region has others still open inside it closes those too, as unfinished: an early return has
//!   probably skipped their ends. Values that are not regions stay.
//! - The end of a loop closes an iteration that a `break` has left open.
//! - An end that fits nothing is ignored.
//! - Regions that are open when their thread or the run ends are closed as unfinished.

use caliper_format::text::floor_char_boundary;
use caliper_format::{NodeId, Properties, Value};

use super::annotate::{Change, Stage};
use super::{State, Target};
use crate::blackboard::{Blackboard, Frame, REGIONS, branch_of};
use crate::clock::Ticks;
use crate::plan::NO_NODE;
use crate::tree::{Attribute, Node};

/// In place of the time of a begin: the value was open at a `fork`, so it is the parent's to finish.
pub(super) const INHERITED: Ticks = 1;

/// How many levels an end looks through for a named region. Without a limit, a mistyped name in a loop, which
/// deepens the stack each time, would cost quadratic time.
const SEARCH_DEPTH: usize = 1000;

/// For an end that fits nothing where there are tasks.
const TASK_ADVICE: &str =
    ". A task ends its own regions; in Python, PYCALIPER_TASKS=0 lets one end those of another on its thread";

/// In the child of a `fork`: makes all that is open the parent's.
pub(in crate::runtime) fn inherit(blackboard: &mut Blackboard) {
    blackboard.loops.clear();
    blackboard.open(REGIONS).for_each(|(frame, _)| frame.began.set(INHERITED));
    blackboard.values.held().iter_mut().for_each(|held| held.began = INHERITED);
}

/// Whether a region has begun after an iteration, which has begun at a time and in the region `around`. Both can fall in
/// one tick of the clock. The ids then tell, since a node is made after its parent.
fn is_in_iteration(region: &Frame, began: Ticks, around: NodeId) -> bool {
    region.began.get() > began || region.began.get() == began && around != NO_NODE && region.id > around
}

fn shown(attribute: &Attribute, value: Value<'_>) -> String {
    let text = value.to_string();
    format!("{} \"{}\"", attribute.name, &text[..floor_char_boundary(&text, 200)])
}

fn shown_frame((frame, attribute): (&Frame, &Attribute)) -> String {
    frame.node.map(|node| shown(attribute, node.value)).unwrap_or_default()
}

impl Change<'_> {
    #[inline]
    pub(super) fn end(&mut self, attribute: &'static Attribute, expected: Option<Value<'_>>) {
        if self.leaves_out_end(attribute) {
            return;
        }
        let expected = expected.map(|value| value.converted(attribute.value_type).unwrap_or(value));
        let Some(branch) = branch_of(attribute) else {
            return match self.blackboard().values.innermost(attribute.index) {
                Some(held) if expected.is_none_or(|expected| expected == held.value()) => {
                    self.end_value(attribute, false)
                }
                _ => self.ignore_end(attribute, expected),
            };
        };
        let mut open = self.blackboard().open(branch).take(if expected.is_some() { SEARCH_DEPTH } else { usize::MAX });
        let is_it = |(frame, own): &(&Frame, &Attribute)| {
            attribute.closes(own) && expected.is_none_or(|value| frame.has_value(value))
        };
        let Some((frame, own)) = open.find(is_it) else { return self.ignore_end(attribute, expected) };
        if branch == REGIONS
            && attribute.has(Properties::NESTED)
            && !std::ptr::eq(self.blackboard().tips[branch], frame)
        {
            self.close_inside((frame, own));
        }
        self.end_frame(branch, frame, false, 0);
    }

    /// Ends the innermost frame with this value, if there is one. Those inside it stay open.
    pub(super) fn end_alone(&mut self, branch: usize, attribute: &Attribute, value: Value<'_>) {
        let is_it = |(frame, _): &(&Frame, _)| frame.index() == attribute.index && frame.has_value(value);
        let mut open = self.blackboard().open(branch).take(if branch == REGIONS { SEARCH_DEPTH } else { usize::MAX });
        if let Some((frame, _)) = open.find(is_it) {
            self.end_frame(branch, frame, false, 0);
        }
    }

    #[cold]
    fn ignore_end(&mut self, attribute: &Attribute, expected: Option<Value<'_>>) {
        let (runtime, innermost) = (self.state.runtime, self.blackboard().open(REGIONS).next());
        let place = if self.state.is_in_task_or_job() { " in this task or job" } else { "" };
        let advice = if self.state.is_in_task_or_job() || self.state.flow.has_children() { TASK_ADVICE } else { "" };
        runtime.misuse((attribute.index, expected), || {
            let ended = expected.map_or_else(|| format!("\"{}\"", attribute.name), |value| shown(attribute, value));
            let inside = innermost.map(|innermost| format!(" (the current region is {})", shown_frame(innermost)));
            format!(
                "Region stack mismatch: the end of {ended} is ignored, because it is not open{place}{}{advice}",
                inside.unwrap_or_default()
            )
        });
    }

    fn innermost_region(&mut self) -> Option<(&'static Frame, &'static Attribute)> {
        self.blackboard().open(REGIONS).find(|(_, attribute)| attribute.has(Properties::NESTED))
    }

    /// Closes the regions inside `outer`.
    #[cold]
    fn close_inside(&mut self, outer: (&'static Frame, &'static Attribute)) {
        while let Some(inner) = self.innermost_region().filter(|(frame, _)| !std::ptr::eq(*frame, outer.0)) {
            self.state.runtime.misuse([inner.0, outer.0].map(|frame| frame.node.map(|node| node.value)), || {
                let [outer, inner] = [outer, inner].map(shown_frame);
                format!("Region stack mismatch: {outer} ends while {inner} is open, so both are closed")
            });
            self.end_frame(REGIONS, inner.0, true, 0);
        }
    }

    /// Closes iterations and regions, innermost first.
    pub(super) fn close_all(&mut self) {
        let (runtime, floor) = (self.state.runtime, self.floor());
        loop {
            let iteration = self.blackboard().values.held().iter().skip(floor).rev().find_map(|held| {
                let attribute = runtime.tree.attribute(held.id);
                runtime.builtin.is_iteration(attribute).then_some((attribute, held.began, held.region))
            });
            let region = self.innermost_region().filter(|(frame, _)| frame.began.get() != INHERITED);
            match (iteration.filter(|(_, began, _)| *began != INHERITED), region) {
                (Some((attribute, began, around)), region)
                    if region.is_none_or(|(frame, _)| !is_in_iteration(frame, began, around)) =>
                {
                    runtime.left_open(|| attribute.name.clone());
                    self.end_value(attribute, true);
                }
                (_, Some(region)) => {
                    runtime.left_open(|| shown_frame(region));
                    self.end_frame(REGIONS, region.0, true, 0);
                }
                _ => return,
            }
        }
    }
}

impl State {
    /// Before the end of the innermost region, a loop: closes an iteration of it that is still open.
    pub fn close_iteration(&mut self) {
        let (runtime, loops) = (self.runtime, self.runtime.builtin.loops());
        self.change(Target::Scope, loops, |change| {
            let region = change.blackboard().tip(REGIONS);
            let latest = change.blackboard().values.held().last().filter(|held| held.region == region.id);
            let attribute =
                latest.filter(|_| region.index() == loops.index).map(|held| runtime.tree.attribute(held.id));
            if let Some(attribute) = attribute.filter(|attribute| runtime.builtin.is_iteration(attribute)) {
                runtime.misuse(attribute.index, || {
                    format!("Region stack mismatch: the loop ends while {} is open, so both are closed", attribute.name)
                });
                change.end_value(attribute, true);
            }
        });
    }

    /// Ends the innermost region with this node's name, if there is one. Those inside it stay open.
    pub fn end_alone(&mut self, region: &Node) {
        let attribute = self.runtime.tree.attribute(region.attribute);
        self.change(Target::Scope, attribute, |change| {
            if !change.leaves_out_end(attribute) {
                change.stage = Stage::First;
                change.end_alone(REGIONS, attribute, region.value);
            }
        });
    }

    /// A node for a region that has just begun, from which its name can be had. The quick path knows the innermost.
    pub fn node_of_latest(&mut self, attribute: &Attribute, name: &[u8]) -> NodeId {
        let tip = self.runtime.tree.try_get(self.thread().tips.get()[attribute.tip_position()]);
        let is_it = |node: &&Node| node.attribute == attribute.id() && node.value == Value::String(name);
        // The end of one that was left out looks only at the attribute.
        let own = if self.has_left_out[usize::from(attribute.is_process_wide())] && crate::memory::is_short() {
            b""
        } else {
            name
        };
        let new = || self.nodes.child(self.runtime.tree, None, attribute.id(), Value::String(own));
        tip.filter(is_it).unwrap_or_else(new).id
    }

    /// Closes the regions that this thread has left open.
    pub(in crate::runtime) fn close_regions(&mut self) {
        self.drop_callbacks();
        self.prepare_for_flush();
        self.end_flows();
        Change::own(self).close_all();
    }

    /// Closes the regions of the process's blackboard that were left open.
    pub(in crate::runtime) fn close_process_regions(&mut self) {
        if let Some(mut change) = Change::of_process(self) {
            change.close_all();
        }
    }
}
