//! Group keys.
//!
//! A key is two branches and some immediate values. The *path* branch has the nested attributes, in their order, and
//! is what inclusive operators climb. The other has the rest, sorted, so that their order makes no difference.
//!
//! As bytes, a key is a count, that many pairs of branches, and the values. A record gives a pair for each of its own
//! branches, which needs no change to the tree; [`Keys::settle`] later joins them into one.

use caliper_format::{Attribute, Metadata, Node, NodeId, Properties, RecordBuf, Tree, Type, Value, names};
use hashbrown::HashMap;

use super::describe;
use crate::finder::{Finder, ValueLocation, Wanted};
use crate::variables::Variables;
use crate::{CONTEXT, PATH, Query};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Branches {
    path: Option<NodeId>,
    other: Option<NodeId>,
}

/// Marks a value's tag as the id of an attribute. Otherwise it is the key's position in GROUP BY.
const BY_CLASS: u32 = 1 << 31;

#[derive(Debug)]
pub(super) struct Keys {
    /// The names of GROUP BY with their slots, or none for the whole tree.
    named: Option<Vec<(String, usize)>>,
    /// By attribute: whether a name is that of its metadata, as in `class.iteration`.
    pub by_class: Vec<bool>,
    has_classes: bool,
    /// By node: the part of its branch that belongs to the key.
    projected: Vec<Branches>,
    /// The one attribute that stands for all with the same name, type and nesting.
    canonical: HashMap<(String, Type, bool), NodeId>,
    /// By attribute: which of them it is under its own name, once that is known.
    under_own_name: Vec<Option<NodeId>>,
    /// Those of them that hold regions, in either generation of names.
    regions: Vec<NodeId>,
    /// By node: the first node whose path it is.
    first_of_path: Vec<Option<NodeId>>,
    /// By an outer and an inner path: the two as one.
    joined: HashMap<(NodeId, NodeId), NodeId>,
    /// The attributes of the immediate values, by tag and type.
    immediates: HashMap<(u32, Type), NodeId>,
}

fn is_context(Attribute { name, properties, .. }: &Attribute) -> bool {
    let is_result = ["count", "aggregate.slot"].contains(&name.as_str())
        || ["min#", "max#", "sum#", "avg#"].iter().any(|operator| name.starts_with(operator));
    !is_result && !properties.has(Properties::AGGREGATABLE) && !properties.has(Properties::HIDDEN)
}

fn push_branch(key: &mut Vec<u8>, branch: Option<NodeId>) {
    key.extend_from_slice(&branch.map_or(u32::MAX, |id| id.0).to_le_bytes());
}

fn take<const N: usize>(key: &mut &[u8]) -> [u8; N] {
    let (first, rest) = key.split_first_chunk().expect("keys are made in this module");
    *key = rest;
    *first
}

fn take_branch(key: &mut &[u8]) -> Option<NodeId> {
    Some(NodeId(u32::from_le_bytes(take(key)))).filter(|id| id.0 != u32::MAX)
}

#[inline]
fn push_value(key: &mut Vec<u8>, tag: u32, value: Value<'_>) {
    let (value_type, bits, bytes) = value.parts();
    key.extend_from_slice(&tag.to_le_bytes());
    key.push(value_type as u8);
    key.extend_from_slice(&(bits + bytes.len() as u64).to_le_bytes());
    key.extend_from_slice(bytes);
}

fn take_value<'a>(key: &mut &'a [u8]) -> Option<(u32, Value<'a>)> {
    let tag = (!key.is_empty()).then(|| u32::from_le_bytes(take(key)))?;
    let (value_type, bits) = (Type::from_number(take::<1>(key)[0].into())?, u64::from_le_bytes(take(key)));
    let length = if matches!(value_type, Type::String | Type::Usr) { bits as usize } else { 0 };
    Some((tag, Value::from_parts(value_type, bits, key.split_off(..length)?)))
}

/// The path of a settled key.
#[inline]
pub(super) fn path(key: &[u8]) -> Option<NodeId> {
    take_branch(&mut &key[4..])
}

/// Changes the path of a settled key.
pub(super) fn set_path(key: &mut [u8], path: NodeId) {
    key[4..8].copy_from_slice(&path.0.to_le_bytes());
}

/// Adds a copy of the node `source` to a branch, under another attribute.
#[inline]
fn append(branch: Option<NodeId>, attribute: NodeId, source: NodeId, metadata: &mut Metadata) -> Option<NodeId> {
    let node = metadata.node(source);
    if (node.attribute, node.parent) == (attribute, branch) {
        return Some(source);
    }
    let (value_type, bits, bytes) = node.value.parts();
    let bytes = bytes.to_vec();
    Some(metadata.intern(Node { attribute, parent: branch, value: Value::from_parts(value_type, bits, &bytes) }))
}

fn append_all(mut branch: Option<NodeId>, inner_first: Vec<NodeId>, metadata: &mut Metadata) -> Option<NodeId> {
    for id in inner_first.into_iter().rev() {
        branch = append(branch, metadata.node(id).attribute, id, metadata);
    }
    branch
}

impl Branches {
    fn add(&mut self, attribute: NodeId, source: NodeId, metadata: &mut Metadata) {
        if metadata.attribute(attribute).properties.has(Properties::NESTED) {
            self.path = append(self.path, attribute, source, metadata);
            return;
        }
        let mut later = Vec::new();
        while let Some(id) = self.other.filter(|&id| metadata.node(id).attribute > attribute) {
            later.push(id);
            self.other = metadata.node(id).parent;
        }
        self.other = append_all(append(self.other, attribute, source, metadata), later, metadata);
    }
}

fn outermost_first(branch: Option<NodeId>, metadata: &Metadata) -> Vec<NodeId> {
    let mut ids: Vec<_> = branch.into_iter().flat_map(|id| metadata.branch(id)).map(|(id, _)| id).collect();
    ids.reverse();
    ids
}

impl Keys {
    pub fn new(query: &Query, finder: &mut Finder) -> Keys {
        let named = query.group_by.as_ref().map(|names| {
            let mut named: Vec<_> = names.iter().map(|name| (name.clone(), finder.slot(Wanted::name(name)))).collect();
            // A node that is in the path keeps its own attribute, whatever else it answers to.
            named.sort_by_key(|(name, slot)| (name != PATH, *slot));
            named.dedup();
            named
        });
        let (canonical, immediates) = (HashMap::new(), HashMap::new());
        Keys {
            named,
            by_class: Vec::new(),
            has_classes: false,
            projected: Vec::new(),
            canonical,
            under_own_name: Vec::new(),
            regions: Vec::new(),
            first_of_path: Vec::new(),
            joined: HashMap::new(),
            immediates,
        }
    }

    /// Projects the nodes that `finder` knows. That can add nodes to the tree.
    pub fn catch_up(&mut self, known_nodes: usize, finder: &Finder, metadata: &mut Metadata) {
        for attribute in &metadata.attributes()[self.by_class.len()..] {
            let is_key = self.named.iter().flatten().any(|(name, _)| {
                metadata.described(attribute.id, name).is_some() || name == CONTEXT && is_context(attribute)
            });
            self.by_class.push(is_key);
            self.under_own_name.push(None);
            self.has_classes |= is_key;
        }
        for id in (self.projected.len()..known_nodes).map(|index| NodeId(index as u32)) {
            let parent = metadata.node(id).parent.filter(|parent| *parent < id);
            let mut branches = parent.map(|parent| self.projected[parent.index()]).unwrap_or_default();
            if branches != Branches::default() && finder.turns_classic(id, metadata) {
                branches = Branches::default();
                for source in outermost_first(parent, metadata) {
                    self.project(&mut branches, (source, id), finder, metadata);
                }
            }
            self.project(&mut branches, (id, id), finder, metadata);
            self.projected.push(branches);
        }
    }

    /// Adds `source` to the key of the branch `tip`, if it belongs there.
    #[inline]
    fn project(&mut self, key: &mut Branches, (source, tip): (NodeId, NodeId), finder: &Finder, tree: &mut Metadata) {
        let Some(attribute) = self.key_attribute(source, source != tip, finder, tree) else { return };
        key.add(self.twin(attribute, source, key.path, tree), source, tree);
        if let Some(path) = key.path {
            if self.first_of_path.len() <= path.index() {
                self.first_of_path.resize(tree.node_count(), None);
            }
            self.first_of_path[path.index()].get_or_insert(tip);
        }
    }

    /// A path is the same under both generations of names, so a region takes the attribute that it first had there.
    fn twin(&self, attribute: NodeId, source: NodeId, path: Option<NodeId>, metadata: &Metadata) -> NodeId {
        let is_by_path = || self.named.iter().flatten().any(|(name, _)| name == PATH);
        if self.regions.len() < 2 || !self.regions.contains(&attribute) || !is_by_path() {
            return attribute;
        }
        let (name, value) = (&metadata.attribute(attribute).name, metadata.node(source).value);
        let namesakes =
            self.regions.iter().copied().filter(|&other| names::means(name, &metadata.attribute(other).name));
        // The tree may also have nodes of later input, which must not count.
        let first = |id: NodeId| *self.first_of_path.get(id.index())?;
        let known = namesakes
            .filter_map(|other| Some((first(metadata.find(Node { attribute: other, parent: path, value })?)?, other)));
        known.min().map_or(attribute, |(_, first)| first)
    }

    /// The attribute under which a node enters the key, if it does. A stand-in takes the name that was asked for.
    fn key_attribute(&mut self, id: NodeId, yields: bool, finder: &Finder, metadata: &mut Metadata) -> Option<NodeId> {
        let attribute = metadata.attribute(metadata.node(id).attribute);
        let answers = finder.answers(attribute.id, metadata);
        let other_name = match &self.named {
            Some(named) if !self.by_class[attribute.index] => named.iter().find_map(|(name, slot)| {
                let (_, found) = answers.iter().find(|(answered, _)| answered == slot)?;
                let counts = finder.innermost(id, *slot) == Some(id) && !(yields && found.yields);
                counts.then_some((!found.is_own).then_some(name))
            })?,
            _ => None,
        };
        let Attribute { id, index, value_type, properties, .. } = *attribute;
        let is_renamed = other_name.is_some_and(|name| *name != attribute.name);
        if let Some(known) = self.under_own_name[index].filter(|_| !is_renamed) {
            return Some(known);
        }
        let name = other_name.unwrap_or(&attribute.name).clone();
        let entry = self.canonical.entry((name, value_type, properties.has(Properties::NESTED)));
        let canonical = *entry.or_insert_with_key(|(name, ..)| {
            let id = if is_renamed { metadata.create_attribute(name, value_type, properties, &[]) } else { id };
            self.regions.extend((properties.has(Properties::NESTED) && names::means("region", name)).then_some(id));
            id
        });
        if !is_renamed {
            self.under_own_name[index] = Some(canonical);
        }
        Some(canonical)
    }

    /// Whether all records of one shape have the same key, given where that shape has each value.
    pub fn is_settled(&self, places: &[ValueLocation], is_computed: &[bool]) -> bool {
        let varies = |slot: usize| is_computed[slot] || matches!(places[slot], ValueLocation::Immediate { .. });
        !self.has_classes && !self.named.iter().flatten().any(|(_, slot)| varies(*slot))
    }

    /// Writes a record's key.
    #[inline]
    pub fn encode(&self, variables: &Variables<'_>, key: &mut Vec<u8>) {
        key.clear();
        key.extend_from_slice(&[0; 4]);
        let mut count = 0_u32;
        for branches in variables.record.nodes.iter().map(|branch| self.projected[branch.index()]) {
            if branches != Branches::default() {
                count += 1;
                push_branch(key, branches.path);
                push_branch(key, branches.other);
            }
        }
        key[..4].copy_from_slice(&count.to_le_bytes());
        for (tag, (_, slot)) in (0..).zip(self.named.iter().flatten()) {
            if let Some(value) = variables.outside_tree(*slot) {
                push_value(key, tag, value);
            }
        }
        if self.has_classes {
            let attributes = variables.record.values().map(|(id, value)| (variables.metadata.attribute(id), value));
            let mut classed: Vec<_> = attributes.filter(|(attribute, _)| self.by_class[attribute.index]).collect();
            classed.sort_by_key(|(attribute, _)| attribute.first);
            classed.into_iter().for_each(|(attribute, value)| push_value(key, BY_CLASS | attribute.first.0, value));
        }
    }

    /// Copies only the levels that no earlier call has, so that the time does not grow with the square of the depth.
    fn join(&mut self, outer: NodeId, inner: NodeId, metadata: &mut Metadata) -> NodeId {
        let mut path = outer;
        let is_new = |level: &NodeId| self.joined.get(&(outer, *level)).map(|known| path = *known).is_none();
        for level in Vec::from_iter(metadata.branch(inner).map(|(id, _)| id).take_while(is_new)).into_iter().rev() {
            path = append(Some(path), metadata.node(level).attribute, level, metadata).unwrap_or(path);
            self.joined.insert((outer, level), path);
        }
        path
    }

    /// Rewrites a record's key with exactly one pair of branches. A record's later branches are the outer ones.
    pub fn settle(&mut self, mut key: &[u8], metadata: &mut Metadata, settled: &mut Vec<u8>) {
        if key.starts_with(&1_u32.to_le_bytes()) {
            return key.clone_into(settled);
        }
        let count = u32::from_le_bytes(take(&mut key)) as usize;
        let ((pairs, key), mut joined) = (key.split_at(8 * count), Branches::default());
        for mut pair in pairs.chunks_exact(8).rev() {
            let inner = Branches { path: take_branch(&mut pair), other: take_branch(&mut pair) };
            joined.path = match (joined.path, inner.path) {
                (Some(outer), Some(inner)) => Some(self.join(outer, inner, metadata)),
                (outer, inner) => outer.or(inner),
            };
            if joined.other.is_none() || inner.other.is_none() {
                joined.other = joined.other.or(inner.other);
                continue;
            }
            for id in outermost_first(inner.other, metadata) {
                joined.add(metadata.node(id).attribute, id, metadata);
            }
        }
        settled.clear();
        settled.extend_from_slice(&1_u32.to_le_bytes());
        push_branch(settled, joined.path);
        push_branch(settled, joined.other);
        settled.extend_from_slice(key);
    }

    /// Starts a group's record with its settled key.
    pub fn decode(&mut self, key: &[u8], query: &Query, metadata: &mut Metadata, record: &mut RecordBuf) {
        let mut key = &key[4..];
        let (path, other) = (take_branch(&mut key), take_branch(&mut key));
        record.clear();
        record.nodes.extend(other.into_iter().chain(path));
        if key.is_empty() {
            return;
        }
        let mut values: Vec<_> = std::iter::from_fn(|| take_value(&mut key))
            .map(|(tag, value)| (self.immediate_attribute(tag, value.value_type(), query, metadata), value))
            .collect();
        values.sort_by_key(|(attribute, _)| *attribute);
        values.dedup_by_key(|(attribute, _)| *attribute);
        record.leading = values.len();
        values.into_iter().for_each(|(attribute, value)| record.push(attribute, value));
    }

    fn immediate_attribute(&mut self, tag: u32, value_type: Type, query: &Query, metadata: &mut Metadata) -> NodeId {
        *self.immediates.entry((tag, value_type)).or_insert_with(|| {
            let name = match self.named.as_ref().and_then(|named| named.get(tag as usize)) {
                Some((name, _)) => name.clone(),
                None => metadata.attribute(NodeId(tag & !BY_CLASS)).name.clone(),
            };
            let fits = |known: &&Attribute| known.name == name && known.value_type == value_type;
            let first = metadata.find_attribute(&name).map_or(0, |first| first.index);
            match metadata.attributes()[first..].iter().find(fits).filter(|_| !query.is_computed(&name)) {
                Some(known) => known.id,
                None => describe((&name, value_type, Properties::DEFAULT), None, query, metadata),
            }
        })
    }
}
