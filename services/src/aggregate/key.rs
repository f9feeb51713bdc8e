//! What of a snapshot is its key, and what is a metric.

use std::collections::BTreeSet;

use caliper_core::lock::Lock;
use caliper_core::settings::split_list;
use caliper_core::{Attribute, Node, Runtime, codec};
use caliper_format::{NodeId, Properties, Record, RecordBuf, names};
use hashbrown::{HashMap, HashSet};

use crate::{callpath, symbollookup};

/// The user's choice of key.
#[derive(Debug)]
pub(super) struct Choice {
    pub runtime: &'static Runtime,
    pub names: Vec<String>,
    /// Whether the names are all of the key. Otherwise it also has everything that is in the tree.
    pub is_whole: bool,
    /// The attributes of the tree that a whole key has left out.
    pub omitted: Lock<BTreeSet<NodeId>>,
}

impl Choice {
    pub fn names_in(listed: &str) -> Vec<String> {
        let listed = listed.replace("prop:nested", caliper_query::PATH);
        // A colon separates names, but can also be part of one.
        split_list(&listed, &[',']).chain(split_list(&listed, &[',', ':'])).map(str::to_owned).collect()
    }

    pub fn includes(&self, attribute: &Attribute) -> bool {
        self.names.iter().any(|name| {
            let is_class =
                || attribute.node.branch().any(|node| self.runtime.tree.attribute(node.attribute).name == *name);
            names::means(name, &attribute.name)
                // Names are looked up at the flush, so until then the addresses stand for them.
                || name == callpath::NAME && attribute.name == callpath::ADDRESS
                || name.split_once('#').is_some_and(|(fact, of)| symbollookup::FACTS.contains(&fact) && of == attribute.name)
                || name == caliper_query::PATH && attribute.has(Properties::NESTED)
                || name == caliper_query::CONTEXT && attribute.time_unit.is_none() && !attribute.has(Properties::AGGREGATABLE)
                || is_class()
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Use {
    is_key: bool,
    pub is_metric: bool,
}

/// A thread's means of making keys.
#[derive(Debug, Default)]
pub(super) struct Keys {
    /// By attribute.
    uses: HashMap<NodeId, Use>,
    /// For a whole key: the part of each branch that belongs to it.
    projected: HashMap<NodeId, Option<&'static Node>>,
    /// Those of [`Choice::omitted`] that this thread has put there.
    omitted: HashSet<NodeId>,
    record: RecordBuf,
    positions: Vec<(NodeId, usize)>,
    bytes: Vec<u8>,
}

impl Keys {
    #[inline]
    pub fn use_of(&mut self, attribute: NodeId, choice: &Choice) -> Use {
        *self.uses.entry(attribute).or_insert_with(|| {
            let attribute = choice.runtime.tree.attribute(attribute);
            Use { is_key: choice.includes(attribute), is_metric: attribute.has(Properties::AGGREGATABLE) }
        })
    }

    fn project(&mut self, branch: NodeId, choice: &Choice) -> Option<&'static Node> {
        let tree = choice.runtime.tree;
        let new: Vec<_> = tree.get(branch).branch().take_while(|node| !self.projected.contains_key(&node.id)).collect();
        for node in new.into_iter().rev() {
            let outer = node.parent.and_then(|parent| self.projected[&parent.id]);
            let is_key = self.use_of(node.attribute, choice).is_key;
            if !is_key && self.omitted.insert(node.attribute) {
                choice.omitted.lock().insert(node.attribute);
            }
            self.projected
                .insert(node.id, if is_key { Some(tree.child(outer, node.attribute, node.value)) } else { outer });
        }
        self.projected[&branch]
    }

    /// The snapshot's key, as an encoded record.
    #[inline]
    pub fn of(&mut self, snapshot: Record<'_>, choice: &Choice) -> &[u8] {
        self.record.clear();
        for &branch in snapshot.nodes {
            let kept = if choice.is_whole { self.project(branch, choice).map(|node| node.id) } else { Some(branch) };
            self.record.nodes.extend(kept);
        }
        self.positions.clear();
        for (position, (attribute, _)) in snapshot.value_types().enumerate().filter(|_| !choice.names.is_empty()) {
            if self.use_of(attribute, choice).is_key {
                self.positions.push((attribute, position));
            }
        }
        self.positions.sort_unstable();
        self.positions.iter().for_each(|&(attribute, position)| self.record.push(attribute, snapshot.value(position)));
        self.bytes.clear();
        codec::encode(self.record.view(), &mut self.bytes);
        &self.bytes
    }
}
