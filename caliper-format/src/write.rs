//! Writes records as `.cali` text.

use crate::text::{push_escaped, push_integer};
use crate::{Beginning, Line, NodeId, Record, Tree};

/// Writes one stream. Each node is defined once, before the first line that needs it.
#[derive(Clone, Debug, Default)]
pub struct Writer {
    defined: Vec<bool>,
    /// Lines repeat everything but their values, so the text of recent beginnings is kept.
    recent: Vec<Recent>,
    /// The rows of a profile differ in their nodes, and have the same attributes. These are the latest, and their text.
    attributes: (Vec<NodeId>, Vec<u8>),
    waiting: Vec<NodeId>,
}

#[derive(Clone, Debug, Default)]
struct Recent {
    nodes: Vec<NodeId>,
    attributes: Vec<NodeId>,
    text: Vec<u8>,
    short: Option<Beginning>,
}

const RECENT: usize = 1024;

impl Writer {
    /// Appends a snapshot record to `out`.
    #[inline]
    pub fn snapshot(&mut self, tree: &impl Tree, record: Record<'_>, out: &mut Vec<u8>) {
        let known = self.recent(tree, record, out);
        let fill =
            |line: &mut Line<'_>| record.packed().try_for_each(|(_, value_type, bits)| line.number(value_type, bits));
        if known.short.as_ref().and_then(|short| short.push_line(out, fill)).is_none() {
            out.extend_from_slice(&known.text);
            push_values(record, out);
        }
    }

    /// Appends the nodes that a snapshot record needs to `out`. Returns what its line begins with, and so that of any
    /// later one with the same nodes and attributes, unless that is too long.
    pub fn beginning(&mut self, tree: &impl Tree, record: Record<'_>, out: &mut Vec<u8>) -> Option<Beginning> {
        self.recent(tree, record, out).short.clone()
    }

    #[inline(always)]
    fn recent(&mut self, tree: &impl Tree, record: Record<'_>, out: &mut Vec<u8>) -> &Recent {
        let attributes = || record.value_types().map(|(attribute, _)| attribute);
        let slot =
            record.nodes.iter().fold(record.values().len(), |sum, id| sum.wrapping_mul(31) ^ id.index()) % RECENT;
        let is_known = self.recent.get(slot).is_some_and(|known| {
            (known.nodes.len(), known.attributes.len(), known.text.is_empty())
                == (record.nodes.len(), attributes().len(), false)
                && known.nodes.iter().zip(record.nodes).all(|(left, right)| left == right)
                && known.attributes.iter().zip(attributes()).all(|(left, right)| *left == right)
        });
        if !is_known {
            self.learn(slot, tree, record, out);
        }
        &self.recent[slot]
    }

    #[inline(never)]
    fn learn(&mut self, slot: usize, tree: &impl Tree, record: Record<'_>, out: &mut Vec<u8>) {
        record.nodes.iter().for_each(|&id| self.define(tree, id, out));
        self.learn_attributes(tree, record, out);
        self.recent.resize_with(RECENT, Recent::default);
        let known = &mut self.recent[slot];
        record.nodes.clone_into(&mut known.nodes);
        known.attributes.clone_from(&self.attributes.0);
        b"__rec=ctx"[..].clone_into(&mut known.text);
        push_ids(b",ref", record.nodes.iter().copied(), &mut known.text);
        known.text.extend_from_slice(&self.attributes.1);
        known.short = Beginning::new(&known.text);
    }

    /// Appends the record of the run's globals to `out`. A stream has one, at its end.
    pub fn globals(&mut self, tree: &impl Tree, record: Record<'_>, out: &mut Vec<u8>) {
        record.nodes.iter().for_each(|&id| self.define(tree, id, out));
        self.learn_attributes(tree, record, out);
        out.extend_from_slice(b"__rec=globals");
        push_ids(b",ref", record.nodes.iter().copied(), out);
        out.extend_from_slice(&self.attributes.1);
        push_values(record, out);
    }

    fn learn_attributes(&mut self, tree: &impl Tree, record: Record<'_>, out: &mut Vec<u8>) {
        let wanted = || record.value_types().map(|(attribute, _)| attribute);
        if !wanted().eq(self.attributes.0.iter().copied()) {
            wanted().for_each(|id| self.define(tree, id, out));
            let (attributes, text) = &mut self.attributes;
            attributes.splice(.., wanted());
            text.clear();
            push_ids(b",attr", wanted(), text);
            text.extend_from_slice(if attributes.is_empty() { b"" } else { b",data" });
        }
    }

    fn is_defined(&self, id: NodeId) -> bool {
        // Node 11 is written although it is fixed, because releases before 2.0 do not have it.
        id.0 < 11 || self.defined.get(id.index()) == Some(&true)
    }

    /// Uses a list of its own, because branches are too deep for the call stack.
    fn define(&mut self, tree: &impl Tree, id: NodeId, out: &mut Vec<u8>) {
        self.waiting.extend((!self.is_defined(id)).then_some(id));
        while let Some(&id) = self.waiting.last() {
            let node = tree.node(id);
            if let Some(needed) =
                [Some(node.attribute), node.parent].into_iter().flatten().find(|&id| !self.is_defined(id))
            {
                self.waiting.push(needed);
                continue;
            }
            self.waiting.pop();
            push_ids(b"__rec=node,id", [id], out);
            push_ids(b",attr", [node.attribute], out);
            out.extend_from_slice(b",data=");
            push_escaped(out, node.value);
            push_ids(b",parent", node.parent, out);
            out.push(b'\n');
            if self.defined.len() <= id.index() {
                self.defined.resize(id.index() + 1, false);
            }
            self.defined[id.index()] = true;
        }
    }
}

/// Appends a field, unless it has no ids.
fn push_ids(key: &[u8], ids: impl IntoIterator<Item = NodeId>, out: &mut Vec<u8>) {
    for (position, id) in ids.into_iter().enumerate() {
        if position == 0 {
            out.extend_from_slice(key);
        }
        out.push(b'=');
        push_integer(out, id.0.into());
    }
}

/// Ends a line.
fn push_values(record: Record<'_>, out: &mut Vec<u8>) {
    for (_, value) in record.values() {
        out.push(b'=');
        push_escaped(out, value);
    }
    out.push(b'\n');
}
