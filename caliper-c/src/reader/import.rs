//! Entries of any tree as a record of one [`Metadata`].

use caliper_format::{Metadata, NodeId, RecordBuf};
use hashbrown::HashMap;

use crate::convert::Id;
use crate::node::{Content, Entry, Node, OF_PROGRAM};

/// More than any real branch has. The program's own nodes may need each other in a circle.
const DEEPEST: usize = 1 << 24;

#[derive(Debug, Default)]
pub struct Importer {
    /// By a node's tree and index, which never stand for another.
    known: HashMap<(u32, u32), NodeId>,
    /// By address, for one call. The program may reuse the memory of its nodes.
    of_program: HashMap<usize, NodeId>,
}

impl Importer {
    #[inline]
    fn known(&self, node: &Node) -> Option<NodeId> {
        match node.tree {
            OF_PROGRAM => self.of_program.get(&std::ptr::from_ref(node).addr()).copied(),
            tree => self.known.get(&(tree, node.index)).copied(),
        }
    }

    #[inline]
    fn node(&mut self, wanted: &Node, metadata: &mut Metadata) -> Option<NodeId> {
        self.known(wanted).or_else(|| self.add(wanted, metadata))
    }

    /// Uses a list of its own, because branches are too deep for the call stack.
    #[cold]
    fn add(&mut self, wanted: &Node, metadata: &mut Metadata) -> Option<NodeId> {
        let mut waiting = vec![wanted];
        while let Some(&node) = waiting.last().filter(|_| waiting.len() < DEEPEST) {
            let fixed = [NodeId::NAME, NodeId::TYPE, NodeId::PROPERTIES]
                .into_iter()
                .find(|id| node.attribute == Id::from(id.0));
            let needed = [if fixed.is_some() { node.key() } else { Some(node.key()?) }, node.parent()];
            if let Some(missing) = needed.into_iter().flatten().find(|needed| self.known(needed).is_none()) {
                waiting.push(missing);
                continue;
            }
            let [key, parent] = needed.map(|needed| self.known(needed?));
            let attribute = metadata.try_attribute(fixed.or(key)?)?.id;
            // SAFETY: a node's string lasts as long as the node.
            let id = metadata.intern(caliper_format::Node { attribute, parent, value: unsafe { node.value.value() }? });
            match node.tree {
                OF_PROGRAM => self.of_program.insert(std::ptr::from_ref(node).addr(), id),
                tree => self.known.insert((tree, node.index), id),
            };
            waiting.pop();
        }
        self.known(wanted)
    }

    /// Makes `record` what the entries are. Returns false if it lacks any, whose attribute is not known.
    #[inline]
    pub unsafe fn record(&mut self, entries: &[Entry], metadata: &mut Metadata, record: &mut RecordBuf) -> bool {
        let mut is_whole = true;
        record.clear();
        self.of_program.clear();
        // SAFETY: the caller's entries are valid.
        for content in entries.iter().filter_map(|entry| unsafe { entry.content() }) {
            let (node, value) = match content {
                Content::Branch(tip) => (Some(tip), None),
                Content::Immediate(key, value) => (Some(key), Some(value)),
                Content::OfRuntime(id, value) => (crate::tree::find(id), Some(value)),
            };
            match (node.and_then(|node| self.node(node, metadata)), value) {
                (Some(key), Some(value)) if metadata.try_attribute(key).is_some() => record.push(key, value),
                (Some(tip), None) => {
                    let values = record.view().values().len();
                    record.leading = if record.nodes.is_empty() { values } else { record.leading };
                    record.nodes.push(tip);
                }
                _ => is_whole = false,
            }
        }
        is_whole
    }
}
