//! The two ends of a long path, for the formats that do not show its middle.
//!
//! A tree of depth n has n paths of up to n levels, so walking each to the root would take quadratic time. The result is
//! therefore remembered at some levels on the way, and a later walk stops at the first of those.

use caliper_format::{Metadata, NodeId, Tree};
use hashbrown::HashMap;

use crate::finder::Finder;

/// The least number of levels between two results that are remembered. Most paths are shorter, and cost no memory.
pub(super) const STRIDE: usize = 32;

/// Lists the levels of a branch. The default leaves none out.
#[derive(Debug, Default)]
pub(super) struct Abridger {
    /// How many levels are kept at each end.
    ends: Option<usize>,
    /// By slot and innermost level.
    known: HashMap<(usize, NodeId), Vec<NodeId>>,
}

impl Abridger {
    pub fn keeping(ends: usize) -> Abridger {
        Abridger { ends: Some(ends), ..Abridger::default() }
    }

    /// The nodes of a branch that answer to a slot, sorted by `group` and then outermost first. Some in the middle of
    /// a group may be missing. A slot must always come with the same `group`.
    pub fn levels(
        &mut self,
        (finder, slot): (&Finder, usize),
        branch: NodeId,
        group: impl Fn(&NodeId) -> NodeId,
        metadata: &Metadata,
    ) -> Vec<NodeId> {
        let mut known = &[][..];
        let is_new = |level: &NodeId| self.known.get(&(slot, *level)).map(|found| known = found).is_none();
        let mut levels: Vec<_> = finder.outward(branch, slot, metadata).take_while(is_new).collect();
        levels.reverse();
        if let Some(ends) = self.ends.filter(|_| !known.is_empty() || levels.len() >= STRIDE) {
            let new = std::mem::replace(&mut levels, known.to_vec());
            // What is remembered is never much longer than the walk that it saves.
            let next_stop = |kept: usize| kept + kept.max(STRIDE);
            let mut stop = next_stop(levels.len());
            for level in new {
                levels.push(level);
                if levels.len() == stop {
                    levels.sort_by_key(&group);
                    let groups = levels.chunk_by(|left, right| group(left) == group(right));
                    levels = groups.flat_map(|nodes| both_ends(nodes, ends)).flatten().copied().collect();
                    self.known.insert((slot, level), levels.clone());
                    stop = next_stop(levels.len());
                }
            }
        }
        levels.sort_by_key(group);
        levels
    }
}

fn both_ends(nodes: &[NodeId], ends: usize) -> [&[NodeId]; 2] {
    let (head, rest) = nodes.split_at(ends.min(nodes.len()));
    [head, &rest[rest.len().saturating_sub(ends)..]]
}

/// The first attribute with the same name as a node's.
pub(super) fn name_of(id: NodeId, metadata: &Metadata) -> NodeId {
    metadata.attribute(metadata.node(id).attribute).first
}
