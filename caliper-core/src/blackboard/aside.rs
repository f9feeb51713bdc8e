//! What a task or a generator has open while it does not run. It belongs to no blackboard, so any can take it up.

use super::Blackboard;
use super::values::Held;
use crate::clock::Ticks;
use crate::tree::Node;

#[derive(Debug, Default)]
pub(crate) struct Aside {
    /// A part of the branch of regions, innermost first, with the time of each begin.
    pub nodes: Vec<(&'static Node, Ticks)>,
    /// Latest first.
    values: Vec<Held>,
}

impl Aside {
    pub fn clear(&mut self) {
        self.nodes.clear();
        self.values.clear();
    }
}

impl Blackboard {
    /// Moves out all but the first `floor` of the values that are held as they are. Returns whether there were any.
    pub fn move_values_out(&mut self, floor: usize, aside: &mut Aside) -> bool {
        while let Some(latest) = self.values.held().get(floor..).and_then(<[_]>::last) {
            let attribute = self.tree.attribute(latest.id);
            aside.values.push(latest.clone());
            self.values.end(attribute);
        }
        !aside.values.is_empty()
    }

    /// Undoes that, on any blackboard.
    pub fn move_values_in(&mut self, aside: &mut Aside) -> bool {
        let has_any = !aside.values.is_empty();
        for held in aside.values.drain(..).rev() {
            self.values.begin(self.tree.attribute(held.id), held.value(), held.began, held.region);
        }
        has_any
    }
}
