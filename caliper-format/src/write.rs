//! Writes records as `.cali` text.

use crate::text::{push_escaped, push_integer, put_common};
use crate::{NodeId, Record, Tree};

/// Writes one stream. Each node is defined once, before the first line that needs it.
#[derive(Clone, Debug, Default)]
pub struct Writer {
    defined: Vec<bool>,
    /// Lines repeat everything but their values, so the text of recent beginnings is kept.
    recent: Vec<Beginning>,
}

#[derive(Clone, Debug, Default)]
struct Beginning {
    nodes: Vec<NodeId>,
    /// See [`first_nodes`].
    first: [u64; 3],
    attributes: Vec<NodeId>,
    /// Padded to at least [`LINE`] bytes.
    text: Vec<u8>,
    length: usize,
}

const RECENT: usize = 1024;
/// Room for a common line. It is copied without a call, and the values are then put into it.
const LINE: usize = 128;

/// One more than each of the first six ids, or 0 where there is none. They are compared without a loop.
#[inline(always)]
fn first_nodes(nodes: &[NodeId]) -> [u64; 3] {
    let id = |position: usize| nodes.get(position).map_or(0, |id| u64::from(id.0) + 1);
    [0, 2, 4].map(|position| id(position) | id(position + 1) << 32)
}

impl Writer {
    /// Appends a snapshot record to `out`.
    #[inline]
    pub fn snapshot(&mut self, tree: &impl Tree, record: Record<'_>, out: &mut Vec<u8>) {
        let (first, start) = (first_nodes(record.nodes), out.len());
        let mixed = first.iter().fold(record.values().len() as u64, |sum, pair| sum.rotate_left(11) ^ pair);
        let slot = (mixed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - RECENT.ilog2())) as usize;
        if let Some(known) = self.recent.get(slot)
            && let Some(text) = known.text.first_chunk::<LINE>()
            && (known.first[0] ^ first[0]) | (known.first[1] ^ first[1]) | (known.first[2] ^ first[2]) == 0
            && known.attributes.len() == record.values().len()
            && (record.nodes.len() < 6 || known.nodes == record.nodes)
        {
            out.extend_from_slice(text);
            if let Some(length) = put_numbers(&mut out[start..], known, record) {
                return out.truncate(start + length);
            }
            out.truncate(start);
        }
        self.any_snapshot(slot, tree, record, out);
    }

    #[inline(never)]
    fn any_snapshot(&mut self, slot: usize, tree: &impl Tree, record: Record<'_>, out: &mut Vec<u8>) {
        let attributes = record.value_types().map(|(attribute, _)| attribute);
        let is_it = |known: &Beginning| {
            known.length > 0 && known.nodes == record.nodes && known.attributes.iter().copied().eq(attributes)
        };
        if !self.recent.get(slot).is_some_and(is_it) {
            self.learn(slot, tree, record, out);
        }
        out.extend_from_slice(&self.recent[slot].text[..self.recent[slot].length]);
        push_values(record, out);
    }

    fn learn(&mut self, slot: usize, tree: &impl Tree, record: Record<'_>, out: &mut Vec<u8>) {
        self.define_all(tree, record, out);
        self.recent.resize_with(RECENT, Beginning::default);
        let known = &mut self.recent[slot];
        record.nodes.clone_into(&mut known.nodes);
        known.first = first_nodes(record.nodes);
        known.attributes.clear();
        known.attributes.extend(record.value_types().map(|(attribute, _)| attribute));
        known.text.clear();
        push_beginning(b"__rec=ctx", record, &mut known.text);
        known.length = known.text.len();
        known.text.resize(known.length.max(LINE), 0);
    }

    /// Appends the record of the run's globals to `out`. A stream has one, at its end.
    pub fn globals(&mut self, tree: &impl Tree, record: Record<'_>, out: &mut Vec<u8>) {
        self.define_all(tree, record, out);
        push_beginning(b"__rec=globals", record, out);
        push_values(record, out);
    }

    fn define_all(&mut self, tree: &impl Tree, record: Record<'_>, out: &mut Vec<u8>) {
        for id in record.nodes.iter().copied().chain(record.value_types().map(|(attribute, _)| attribute)) {
            if !self.is_defined(id) {
                self.define(tree, id, out);
            }
        }
    }

    fn is_defined(&self, id: NodeId) -> bool {
        // Node 11 is written although it is fixed, because releases before 2.0 do not have it.
        id.0 < 11 || self.defined.get(id.index()) == Some(&true)
    }

    /// Uses a list of its own, because branches are too deep for the call stack.
    fn define(&mut self, tree: &impl Tree, id: NodeId, out: &mut Vec<u8>) {
        let mut waiting = vec![id];
        while let Some(&id) = waiting.last() {
            let node = tree.node(id);
            if let Some(needed) =
                [Some(node.attribute), node.parent].into_iter().flatten().find(|&id| !self.is_defined(id))
            {
                waiting.push(needed);
                continue;
            }
            waiting.pop();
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

fn push_beginning(kind: &[u8], record: Record<'_>, out: &mut Vec<u8>) {
    out.extend_from_slice(kind);
    push_ids(b",ref", record.nodes.iter().copied(), out);
    push_ids(b",attr", record.value_types().map(|(attribute, _)| attribute), out);
    if record.values().len() > 0 {
        out.extend_from_slice(b",data");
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

/// The same in place, if the record has the known attributes, all its values are common numbers, and they fit. Returns the
/// length of the line.
#[inline(always)]
fn put_numbers(line: &mut [u8], known: &Beginning, record: Record<'_>) -> Option<usize> {
    let (line, mut length) = (line.first_chunk_mut::<LINE>()?, known.length);
    for (expected, (attribute, value_type, bits)) in known.attributes.iter().zip(record.packed()) {
        (*expected == attribute && length <= LINE - 18).then_some(())?;
        line[length] = b'=';
        length += 1 + put_common(line[length + 1..].first_chunk_mut()?, value_type, bits)?;
    }
    *line.get_mut(length)? = b'\n';
    Some(length + 1)
}
