//! Finds the few values of a record that matter, without walking over the others.

use caliper_format::{Attribute, Metadata, NodeId, Record, Tree, Value};

/// A value of a record.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Field<'a> {
    pub attribute: NodeId,
    pub value: Value<'a>,
    /// Unless it is immediate.
    pub node: Option<NodeId>,
}

#[derive(Debug)]
pub(crate) struct Roles<R> {
    /// By the attribute's index.
    roles: Vec<Option<R>>,
    /// By node: the innermost of its branch that has a role, or 0, which has none.
    nearest: Vec<u32>,
}

impl<R> Default for Roles<R> {
    fn default() -> Self {
        Roles { roles: Vec::new(), nearest: Vec::new() }
    }
}

impl<R: Copy> Roles<R> {
    pub fn new(metadata: &Metadata, role: impl FnMut(&Attribute) -> Option<R>) -> Self {
        let mut roles = Roles::default();
        roles.catch_up(metadata, role);
        roles
    }

    /// Learns of the attributes and nodes that are new.
    pub fn catch_up(&mut self, metadata: &Metadata, role: impl FnMut(&Attribute) -> Option<R>) {
        self.roles.extend(metadata.attributes()[self.roles.len()..].iter().map(role));
        for id in self.nearest.len() as u32..metadata.node_count() as u32 {
            let node = metadata.node(NodeId(id));
            let outer = node.parent.map_or(0, |parent| self.nearest[parent.index()]);
            self.nearest.push(if self.of(node.attribute, metadata).is_some() { id } else { outer });
        }
    }

    #[inline]
    pub fn of(&self, attribute: NodeId, metadata: &Metadata) -> Option<R> {
        self.roles[metadata.attribute(attribute).index]
    }

    /// The nodes of a branch that have a role, innermost first.
    #[inline]
    pub fn branch<'a>(&'a self, tip: NodeId, metadata: &'a Metadata) -> impl Iterator<Item = NodeId> + 'a {
        let nearest = |id: NodeId| Some(NodeId(self.nearest[id.index()])).filter(|id| id.0 != 0);
        std::iter::successors(nearest(tip), move |&id| nearest(metadata.node(id).parent?))
    }

    /// Calls `act` with the values that have a role: the immediate ones, and then each branch's, innermost first.
    #[inline]
    pub fn each<'a>(&self, record: Record<'a>, metadata: &'a Metadata, mut act: impl FnMut(R, Field<'a>)) {
        for (attribute, value) in record.values() {
            if let Some(role) = self.of(attribute, metadata) {
                act(role, Field { attribute, value, node: None });
            }
        }
        for &tip in record.nodes {
            for id in self.branch(tip, metadata) {
                let node = metadata.node(id);
                if let Some(role) = self.of(node.attribute, metadata) {
                    act(role, Field { attribute: node.attribute, value: node.value, node: Some(id) });
                }
            }
        }
    }
}

/// Keeps the first value with the lowest rank.
#[inline]
pub(crate) fn prefer<T>(best: &mut Option<(u8, T)>, rank: u8, value: Option<T>) {
    if let Some(value) = value.filter(|_| best.as_ref().is_none_or(|(known, _)| rank < *known)) {
        *best = Some((rank, value));
    }
}

/// A time in nanoseconds, from a value whose unit has so many. No time reaches the year 2116, so sums do not overflow.
#[inline]
pub(crate) fn nanoseconds(value: Value<'_>, unit: f64) -> Option<u64> {
    let time = match value {
        Value::Uint(time) if unit == 1.0 => time,
        Value::Int(time) if unit == 1.0 => time.max(0) as u64,
        _ => (value.as_double()? * unit).round() as u64,
    };
    Some(time.min(1 << 62))
}

/// The value of a global, by its attribute's name.
pub(crate) fn global<'a>(record: Record<'a>, metadata: &'a Metadata, name: &str) -> Option<Value<'a>> {
    all_values(record, metadata)
        .find(|(attribute, _)| metadata.attribute(*attribute).name == name)
        .map(|(_, value)| value)
}

/// Innermost first.
pub(crate) fn all_values<'a>(record: Record<'a>, metadata: &'a Metadata) -> impl Iterator<Item = (NodeId, Value<'a>)> {
    let nodes = record.nodes.iter().flat_map(|&tip| metadata.branch(tip));
    record.values().chain(nodes.map(|(_, node)| (node.attribute, node.value)))
}
