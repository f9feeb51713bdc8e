//! What a stream's ids mean.

use std::borrow::Cow;

use hashbrown::{HashMap, HashSet};

use super::cursor::{digits_one_by_one, with_value};
use super::{Definition, Problem};
use crate::{Metadata, Node, NodeId, Type, Value};

/// Ids below this are looked up in an array. The limit keeps a sparse id from costing memory.
const DENSE_SLACK: usize = 4096;

#[derive(Clone, Copy, Debug)]
pub(super) struct Meaning {
    pub node: NodeId,
    /// The type of the attribute that the node defines, if it defines one.
    pub defines: Option<Type>,
}

/// The state of reading one file or pipe: the nodes that its ids stand for.
///
/// A later definition of an id replaces the earlier one, so concatenated streams read as they would apart.
#[derive(Debug)]
pub struct Stream {
    dense: Vec<Option<Meaning>>,
    sparse: HashMap<u64, Meaning>,
    defined: usize,
    /// The node that was defined last.
    pub(super) newest: NodeId,
    /// Definitions that wait for the node with the key's id, each with its caller's position.
    waiting: HashMap<u64, Vec<(u64, Definition<'static>)>>,
}

impl Default for Stream {
    fn default() -> Self {
        let defines = |id| match NodeId(id) {
            NodeId::NAME => Some(Type::String),
            NodeId::TYPE => Some(Type::Type),
            NodeId::PROPERTIES => Some(Type::Int),
            _ => None,
        };
        let mut dense = Vec::with_capacity(256);
        dense.extend((0..12).map(|id| Some(Meaning { node: NodeId(id), defines: defines(id) })));
        Stream { dense, sparse: HashMap::new(), defined: 0, newest: NodeId::NAME, waiting: HashMap::new() }
    }
}

impl Stream {
    #[inline(always)]
    pub(super) fn meaning(&self, id: u64) -> Option<Meaning> {
        match self.dense.get(id as usize) {
            Some(&Some(meaning)) => Some(meaning),
            _ => self.sparse.get(&id).copied(),
        }
    }

    #[inline]
    fn set_meaning(&mut self, id: u64, meaning: Option<Meaning>) {
        if !self.sparse.is_empty() {
            self.sparse.remove(&id);
        }
        let index = usize::try_from(id).unwrap_or(usize::MAX);
        if index >= self.dense.len() && index < DENSE_SLACK + 8 * self.defined {
            self.dense.resize((index + 1).next_multiple_of(256), None);
        }
        match self.dense.get_mut(index) {
            Some(slot) => *slot = meaning,
            None => self.sparse.extend(meaning.map(|meaning| (id, meaning))),
        }
    }

    /// Whether `definition` changes what an id means, so that the records before it have to be read first.
    pub fn is_redefined_by(&self, definition: &Definition<'_>) -> bool {
        self.meaning(definition.id).is_some()
    }

    /// Adds a node. One that uses a node from a later line waits for it. `report` gets each node that is added, and
    /// each problem, with the `position` that came with its definition.
    pub fn define(
        &mut self,
        definition: Definition<'_>,
        position: u64,
        metadata: &mut Metadata,
        mut report: impl FnMut(u64, Result<NodeId, Problem>),
    ) {
        // Releases before 2.0 begin a stream by spelling out the fixed nodes.
        if definition.id <= u64::from(NodeId::PROPERTIES.0) {
            if definition.id == 0 {
                std::mem::take(self)
                    .finish()
                    .into_iter()
                    .for_each(|(position, problem)| report(position, Err(problem)));
            }
            return;
        }
        if self.is_redefined_by(&definition) {
            self.set_meaning(definition.id, None);
        }
        let id = definition.id;
        if self.add(definition, position, metadata, &mut report) && self.has_waiting() {
            self.add_waiting(id, metadata, &mut report);
        }
    }

    /// Whether any definition waits for a later line.
    pub fn has_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Does what [`Stream::define`] would for a new id while none waits, where the caller knows which node that comes to.
    #[inline]
    pub fn assign(&mut self, id: u64, node: NodeId, metadata: &Metadata) {
        self.defined += 1;
        self.newest = node;
        self.set_meaning(
            id,
            Some(Meaning { node, defines: metadata.try_attribute(node).map(|named| named.value_type) }),
        );
    }

    /// Adds the nodes that have waited for one, and those that have waited for them.
    #[cold]
    fn add_waiting(&mut self, id: u64, metadata: &mut Metadata, report: &mut impl FnMut(u64, Result<NodeId, Problem>)) {
        let mut ready: Vec<_> = self.waiting.remove(&id).into_iter().flatten().rev().collect();
        while let Some((position, definition)) = ready.pop() {
            let id = definition.id;
            if self.add(definition, position, metadata, report) {
                ready.extend(self.waiting.remove(&id).into_iter().flatten().rev());
            }
        }
    }

    /// Returns whether the node is in the tree now.
    #[inline(always)]
    fn add(
        &mut self,
        definition: Definition<'_>,
        position: u64,
        metadata: &mut Metadata,
        report: &mut impl FnMut(u64, Result<NodeId, Problem>),
    ) -> bool {
        match self.resolve(&definition, metadata) {
            Ok(node) => {
                self.assign(definition.id, node, metadata);
                report(position, Ok(node));
                return true;
            }
            Err(Problem::UnknownNode(missing)) => {
                let kept = Definition { data: Cow::Owned(definition.data.into_owned()), ..definition };
                self.waiting.entry(missing).or_default().push((position, kept));
            }
            Err(problem) => report(position, Err(problem)),
        }
        false
    }

    #[inline(always)]
    fn resolve(&self, definition: &Definition<'_>, metadata: &mut Metadata) -> Result<NodeId, Problem> {
        let (attribute, value_type) = self.attribute(definition.attribute)?;
        let parent = definition.parent.map(|id| self.node(id)).transpose()?;
        Ok(if value_type == Type::String {
            metadata.intern(Node { attribute, parent, value: Value::String(&definition.data) })
        } else if attribute == NodeId::PROPERTIES
            && let (Some((flags, ..=18)), []) = digits_one_by_one(&definition.data)
        {
            metadata.intern(Node { attribute, parent, value: Value::Int(flags as i64) })
        } else {
            with_value(&definition.data, value_type, |value| metadata.intern(Node { attribute, parent, value }))?
        })
    }

    #[inline(always)]
    pub(super) fn node(&self, id: u64) -> Result<NodeId, Problem> {
        self.meaning(id).map(|meaning| meaning.node).ok_or(Problem::UnknownNode(id))
    }

    #[inline(always)]
    pub(super) fn attribute(&self, id: u64) -> Result<(NodeId, Type), Problem> {
        let meaning = self.meaning(id).ok_or(Problem::UnknownNode(id))?;
        Ok((meaning.node, meaning.defines.ok_or(Problem::NotAnAttribute(id))?))
    }

    /// Ends the stream, and reports why definitions are still waiting: the missing node or the cycle, once each.
    pub fn finish(&mut self) -> Vec<(u64, Problem)> {
        let mut problems = Vec::new();
        let mut stuck: Vec<_> = (self.waiting.drain())
            .flat_map(|(missing, waiting)| {
                waiting.into_iter().map(move |(position, node)| (position, node.id, missing))
            })
            .collect();
        stuck.sort_unstable();
        let needs: HashMap<_, _> = stuck.iter().map(|&(position, id, missing)| (id, (position, missing))).collect();
        let mut explained = HashSet::new();
        for &(mut position, mut id, _) in &stuck {
            let mut passed = HashSet::new();
            while explained.insert(id) {
                passed.insert(id);
                let Some(&next) = needs.get(&id) else {
                    problems.push((position, Problem::UnknownNode(id)));
                    break;
                };
                (position, id) = next;
                if passed.contains(&id) {
                    problems.push((position, Problem::Cycle(id)));
                }
            }
        }
        problems
    }
}
