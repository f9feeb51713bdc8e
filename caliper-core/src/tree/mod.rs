//! The context tree and the attributes of the process.
//!
//! Both only grow, and nothing in them is ever freed, so any thread reads them without a lock. Adding takes a lock
//! for the index; threads keep caches so that this happens once for each node.

mod attribute;

use std::ffi::CStr;
use std::hash::BuildHasher;
use std::sync::OnceLock;

pub use attribute::{Attribute, Builtin, FIXED_ATTRIBUTES, RegionKind};
use caliper_format::measure::Measure;
use caliper_format::{NodeId, Properties, Tree, Type, Value, names};
use foldhash::fast::FixedState;
use hashbrown::{HashMap, HashTable};

use crate::anchor::{self, NamedAttribute};
use crate::clock::TimeUnit;
use crate::lock::Lock;
use crate::memory;

/// Tallies and journals keep an id in 29 bits. The greatest `CALI_MEMORY_LIMIT` allows half as many.
const MOST_NODES: usize = 1 << 29;
/// About what a node and an attribute take, with their entries in the tables of one thread.
const NODE_BYTES: usize = 120;
const ATTRIBUTE_BYTES: usize = 512;

/// An attribute:value pair, inside those of its ancestors.
#[derive(Debug)]
pub struct Node {
    /// Its number in the tree.
    pub id: NodeId,
    /// The id of its attribute.
    pub attribute: NodeId,
    /// The enclosing node.
    pub parent: Option<&'static Node>,
    /// The value. A NUL follows the bytes of a string.
    pub value: Value<'static>,
    /// The index of the attribute that this node names, if it names one.
    defines: OnceLock<u32>,
}

const _: () = assert!(size_of::<Node>() <= 48);

impl Node {
    /// This node and its ancestors, innermost first.
    pub fn branch(&'static self) -> impl Iterator<Item = &'static Node> + Clone {
        std::iter::successors(Some(self), |node| node.parent)
    }

    #[inline]
    fn content(&self) -> caliper_format::Node<'static> {
        caliper_format::Node {
            attribute: self.attribute,
            parent: self.parent.map(|parent| parent.id),
            value: self.value,
        }
    }
}

fn hash(content: caliper_format::Node<'_>) -> u64 {
    FixedState::default().hash_one(content)
}

/// A thread's own index of the nodes that it has used.
#[derive(Debug, Default)]
pub struct NodeCache {
    children: HashTable<&'static Node>,
    /// By the inner and the outer branch.
    joined: hashbrown::HashMap<[NodeId; 2], &'static Node>,
}

impl NodeCache {
    /// [`SharedTree::child`], with a lock only the first time.
    #[inline]
    pub fn child(
        &mut self,
        tree: &SharedTree,
        parent: Option<&'static Node>,
        attribute: NodeId,
        value: Value<'_>,
    ) -> &'static Node {
        let content = caliper_format::Node { attribute, parent: parent.map(|parent| parent.id), value };
        let entry = self.children.entry(hash(content), |node| node.content() == content, |node| hash(node.content()));
        entry.or_insert_with(|| tree.child(parent, attribute, value)).get()
    }

    /// One branch that has the values of `inner` inside those of `outer`.
    pub fn join(&mut self, tree: &SharedTree, inner: &'static Node, outer: &'static Node) -> &'static Node {
        if let Some(known) = self.joined.get(&[inner.id, outer.id]) {
            return known;
        }
        let known = |node: &Node| self.joined.get(&[node.id, outer.id]).copied();
        let new: Vec<_> = inner.branch().take_while(|node| known(node).is_none()).collect();
        let start = new.last().and_then(|node| known(node.parent?)).unwrap_or(outer);
        new.iter().rfold(start, |parent, node| {
            let joined = tree.child(Some(parent), node.attribute, node.value);
            self.joined.insert([node.id, outer.id], joined);
            joined
        })
    }
}

/// Room for strings that are never freed.
#[derive(Debug, Default)]
struct Strings(&'static mut [u8]);

impl Strings {
    /// A copy with a NUL after it, so that C can be given the pointer.
    fn keep(&mut self, bytes: &[u8]) -> &'static [u8] {
        const CHUNK: usize = 8 << 10;
        if bytes.len() > CHUNK / 8 {
            return &with_nul(bytes)[..bytes.len()];
        } else if self.0.len() <= bytes.len() {
            self.0 = vec![0; CHUNK].leak();
        }
        let copy = &mut self.0.split_off_mut(..=bytes.len()).expect("there is room")[..bytes.len()];
        copy.copy_from_slice(bytes);
        copy
    }
}

fn with_nul(bytes: &[u8]) -> &'static [u8] {
    [bytes, &[0]].concat().leak()
}

/// The tree that all threads and channels share.
#[derive(Debug)]
pub struct SharedTree {
    nodes: &'static boxcar::Vec<Node>,
    by_content: Lock<(HashTable<NodeId>, Strings)>,
    attributes: boxcar::Vec<&'static Attribute>,
    by_name: Lock<HashMap<&'static [u8], &'static Attribute>>,
    /// Properties that the user has chosen for attributes, by name.
    presets: Vec<(String, Properties)>,
    default_scope: Properties,
}

impl Tree for SharedTree {
    #[inline]
    fn node(&self, id: NodeId) -> caliper_format::Node<'_> {
        self.get(id).content()
    }
}

impl SharedTree {
    pub(crate) fn new(presets: Vec<(String, Properties)>, default_scope: Properties) -> SharedTree {
        let (nodes, attributes) = (&*Box::leak(Box::default()), boxcar::Vec::new());
        let tree = SharedTree {
            nodes,
            by_content: Lock::default(),
            attributes,
            by_name: Lock::default(),
            presets,
            default_scope,
        };
        for node in caliper_format::Node::bootstrap() {
            let added = tree.child(node.parent.map(|id| tree.get(id)), node.attribute, node.value);
            if let (Value::String(name), Some(Value::Type(value_type))) =
                (added.value, added.parent.map(|root| root.value))
            {
                let attribute = tree.define(added, value_type, Properties::THREAD | Properties::SKIP_EVENTS, None);
                tree.by_name.lock().insert(name, attribute);
            }
        }
        tree
    }

    pub(crate) fn node_count(&self) -> usize {
        self.nodes.count()
    }

    /// The node with this id, if there is one.
    #[inline]
    pub fn try_get(&self, id: NodeId) -> Option<&'static Node> {
        self.nodes.get(id.index())
    }

    /// The node with this id, which must have come from this tree.
    #[inline]
    pub fn get(&self, id: NodeId) -> &'static Node {
        self.try_get(id).expect("ids come from the tree")
    }

    /// The node for a value inside `parent`.
    pub fn child(&self, parent: Option<&'static Node>, attribute: NodeId, value: Value<'_>) -> &'static Node {
        let add = |strings: &mut Strings| {
            assert!(self.nodes.count() < MOST_NODES, "the context tree is full");
            let (value_type, bits, bytes) = value.parts();
            let bytes = if matches!(value_type, Type::String | Type::Usr) { strings.keep(bytes) } else { &[] };
            let value = Value::from_parts(value_type, bits, bytes);
            memory::take(NODE_BYTES + bytes.len());
            let node = |index| Node { id: NodeId(index as u32), attribute, parent, value, defines: OnceLock::new() };
            NodeId(self.nodes.push_with(node) as u32)
        };
        // Without the index the node may be a duplicate, which readers merge.
        let Some(mut guard) = self.by_content.unless_abandoned() else { return self.get(add(&mut Strings::default())) };
        let ((index, strings), parent) = (&mut *guard, parent.map(|parent| parent.id));
        let content = caliper_format::Node { attribute, parent, value };
        let entry = index.entry(hash(content), |&id| self.node(id) == content, |&id| hash(self.node(id)));
        self.get(*entry.or_insert_with(|| add(strings)).get())
    }

    /// Whether [`SharedTree::child`] would find the node.
    pub(crate) fn has_child(&self, parent: Option<&'static Node>, attribute: NodeId, value: Value<'_>) -> bool {
        let content = caliper_format::Node { attribute, parent: parent.map(|parent| parent.id), value };
        let index = self.by_content.unless_abandoned();
        index.is_some_and(|index| index.0.find(hash(content), |&id| self.node(id) == content).is_some())
    }

    /// The attribute with this id, which must have come from this tree.
    #[inline]
    pub fn attribute(&self, id: NodeId) -> &'static Attribute {
        self.try_attribute(id).expect("ids come from the tree")
    }

    /// The attribute that a node of this tree defines, if it defines one.
    #[inline]
    pub fn try_attribute(&self, id: NodeId) -> Option<&'static Attribute> {
        self.get(id).defines.get().and_then(|&index| self.attribute_at(index))
    }

    /// The attribute with this [`Attribute::index`], if there is one.
    #[inline]
    pub fn attribute_at(&self, index: u32) -> Option<&'static Attribute> {
        self.attributes.get(index as usize).copied()
    }

    /// Makes the next index lead to an attribute that already has one.
    pub(crate) fn add_index_for(&self, attribute: &'static Attribute) {
        self.attributes.push(attribute);
    }

    /// The attribute with this name, if there is one.
    pub fn find_attribute(&self, name: &[u8]) -> Option<&'static Attribute> {
        self.by_name.unless_abandoned()?.get(name).copied()
    }

    /// The attribute with this name. If it is new, it gets this type, these properties and this metadata.
    pub fn create_attribute(
        &self,
        name: &[u8],
        value_type: Type,
        properties: Properties,
        metadata: &[(&Attribute, Value<'_>)],
    ) -> &'static Attribute {
        let mut by_name = self.by_name.unless_abandoned();
        if let Some(existing) = by_name.as_ref().and_then(|by_name| by_name.get(name)) {
            return existing;
        }
        let attribute = self.build(name, value_type, self.completed(name, properties, metadata), metadata, None);
        if let Some(by_name) = &mut by_name {
            by_name.insert(attribute.node.value.parts().2, attribute);
        }
        attribute
    }

    /// A global attribute that no name leads to, so that the program is still free to define its own of this name.
    pub fn create_unlisted_global(
        &self,
        name: &[u8],
        value_type: Type,
        metadata: &[(&Attribute, Value<'_>)],
    ) -> &'static Attribute {
        let properties = Properties::GLOBAL | Properties::SKIP_EVENTS | Properties::PROCESS | Properties::UNALIGNED;
        self.build(name, value_type, properties, metadata, None)
    }

    /// The same for one that is stored as a value.
    pub(crate) fn create_unlisted_value(&self, name: &[u8], value_type: Type) -> &'static Attribute {
        let properties = Properties::GLOBAL | Properties::SKIP_EVENTS | Properties::PROCESS | Properties::AS_VALUE;
        self.build(name, value_type, properties, &[], None)
    }

    /// An attribute for what a service measures: its values are in the records, and trigger nothing.
    pub fn create_measurement(&self, name: &str, value_type: Type, properties: Properties) -> &'static Attribute {
        let properties = properties | Properties::AS_VALUE | Properties::SKIP_EVENTS | Properties::THREAD;
        let measure = properties.has(Properties::AGGREGATABLE).then(|| Measure::named(name, None));
        self.create_attribute(name.as_bytes(), value_type, properties, &self.metadata_of(measure.as_ref()))
    }

    /// The node of a text that describes a service's records, and is on no blackboard.
    pub fn string_node(&self, parent: Option<&'static Node>, name: &str, value: &str) -> &'static Node {
        let attribute = self.create_attribute(name.as_bytes(), Type::String, Properties::SKIP_EVENTS, &[]);
        self.child(parent, attribute.id(), value.into())
    }

    /// The metadata that tells the readers of a file what an attribute's numbers mean.
    pub fn metadata_of<'a>(&self, measure: Option<&'a Measure>) -> Vec<(&'static Attribute, Value<'a>)> {
        let key =
            |name: &str, value: Value<'_>| self.build(name.as_bytes(), value.value_type(), Properties::KEY, &[], None);
        measure.into_iter().flat_map(Measure::described).map(|(name, value)| (key(name, value), value)).collect()
    }

    /// What an attribute's numbers mean, by its metadata or else by its name.
    pub fn measure_of(&self, attribute: &Attribute) -> Measure {
        let described = || attribute.node.branch();
        let value =
            |key: &str| described().find(|node| self.attribute(node.attribute).name == key).map(|node| node.value);
        Measure::from_metadata(&attribute.name, value)
    }

    /// An attribute whose values are ticks. If the program has its own of this name, this is a second one.
    pub fn create_time_attribute(&self, name: &str, unit: TimeUnit, properties: Properties) -> &'static Attribute {
        let (value_type, unit_name) = unit.described();
        let key = self.create_attribute(b"time.unit", Type::String, Properties::SKIP_EVENTS, &[]);
        let properties = properties | Properties::AS_VALUE | Properties::SKIP_EVENTS | Properties::THREAD;
        let measure = properties.has(Properties::AGGREGATABLE).then(|| Measure::named(name, Some(unit_name)));
        let metadata = [self.metadata_of(measure.as_ref()), vec![(key, unit_name.into())]].concat();
        let mut by_name = self.by_name.lock();
        let attribute = self.build(name.as_bytes(), value_type, properties, &metadata, Some(unit));
        by_name.entry(attribute.node.value.parts().2).or_insert(attribute);
        attribute
    }

    fn completed(&self, name: &[u8], asked: Properties, metadata: &[(&Attribute, Value<'_>)]) -> Properties {
        let name = String::from_utf8_lossy(name);
        let own = self.presets.iter().find(|(preset, _)| *preset == name);
        let preset = own.or_else(|| self.presets.iter().find(|(preset, _)| names::means(preset, &name)));
        let mut properties = preset.map_or(asked, |(_, properties)| *properties);
        if properties.has(Properties::GLOBAL) {
            properties = properties.without(Properties::SCOPE_MASK) | Properties::PROCESS | Properties::UNALIGNED;
        }
        if properties.scope().is_none() {
            properties = properties | self.default_scope;
        }
        if metadata.iter().any(|(key, value)| key.name == "class.aggregatable" && *value == Value::Bool(true)) {
            properties = properties | Properties::AGGREGATABLE;
        }
        properties
    }

    fn build(
        &self,
        name: &[u8],
        value_type: Type,
        properties: Properties,
        metadata: &[(&Attribute, Value<'_>)],
        time_unit: Option<TimeUnit>,
    ) -> &'static Attribute {
        let ending = [(NodeId::PROPERTIES, Value::Int(properties.0.into())), (NodeId::NAME, Value::String(name))];
        let pairs = metadata.iter().map(|(key, value)| (key.id(), *value)).chain(ending);
        let node = pairs
            .fold(self.get(NodeId::of_type(value_type)), |parent, (key, value)| self.child(Some(parent), key, value));
        let is_iteration = metadata.iter().any(|(key, _)| key.name == "class.iteration");
        if is_iteration || properties.has(Properties::NESTED) {
            let named = NamedAttribute { node: std::ptr::from_ref(node).addr(), is_iteration: is_iteration.into() };
            anchor::own().attributes.push(named);
        }
        self.define(node, value_type, properties, time_unit)
    }

    fn define(
        &self,
        node: &'static Node,
        value_type: Type,
        properties: Properties,
        time_unit: Option<TimeUnit>,
    ) -> &'static Attribute {
        let attribute = |index| {
            memory::take(ATTRIBUTE_BYTES);
            &*Box::leak(Box::new(Attribute {
                node,
                index: index as u32,
                c_name: CStr::from_bytes_until_nul(with_nul(node.value.parts().2)).unwrap_or_default(),
                name: node.value.to_string(),
                value_type,
                properties,
                time_unit,
                has_visits: true.into(),
                family: OnceLock::new(),
                event_attributes: Default::default(),
            }))
        };
        self.attributes[*node.defines.get_or_init(|| self.attributes.push_with(attribute) as u32) as usize]
    }
}
