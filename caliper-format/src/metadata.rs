//! The tree and the attributes behind the records of any number of streams.
//!
//! Equal nodes are stored once, so two branches are equal exactly if their ids are. Several attributes can share a
//! name, as happens when files differ in its type or properties.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::fast::FixedState;
use hashbrown::{HashMap, HashTable};

use crate::value::Packed;
use crate::{Node, NodeId, Properties, Tree, Type, Value};

/// The definition of an attribute.
#[derive(Clone, Debug)]
pub struct Attribute {
    /// The node that holds the name.
    pub id: NodeId,
    /// The position in [`Metadata::attributes`].
    pub index: usize,
    /// The name, with bytes that are not UTF-8 spelled `\xHH`.
    pub name: String,
    /// The declared type of its values.
    pub value_type: Type,
    /// Its flags.
    pub properties: Properties,
    /// The first attribute that has this name.
    pub first: NodeId,
}

#[derive(Clone, Copy, Debug)]
struct Stored {
    attribute: NodeId,
    parent: Option<NodeId>,
    /// The index of the attribute that this node defines, or `u32::MAX`.
    defines: u32,
    value: Packed,
}

/// An append-only context tree with its attributes.
#[derive(Clone, Debug)]
pub struct Metadata {
    nodes: Vec<Stored>,
    text: Vec<u8>,
    by_content: HashTable<(u32, NodeId)>,
    attributes: Vec<Attribute>,
    by_name: HashMap<String, NodeId>,
}

/// The table looks at both ends of a hash.
fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

#[inline(always)]
fn hash_of(node: Node<'_>) -> u32 {
    let mut hasher = FixedState::default().build_hasher();
    hasher.write_u64(u64::from(node.attribute.0) << 32 | node.parent.map_or(0, |parent| u64::from(parent.0) + 1));
    node.value.hash(&mut hasher);
    hasher.finish() as u32
}

impl Default for Metadata {
    fn default() -> Self {
        let mut metadata = Metadata {
            nodes: Vec::new(),
            text: Vec::new(),
            by_content: HashTable::new(),
            attributes: Vec::new(),
            by_name: HashMap::new(),
        };
        for node in Node::bootstrap() {
            metadata.intern(node);
        }
        metadata
    }
}

impl Tree for Metadata {
    #[inline(always)]
    fn node(&self, id: NodeId) -> Node<'_> {
        let stored = &self.nodes[id.index()];
        Node { attribute: stored.attribute, parent: stored.parent, value: stored.value.value(&self.text) }
    }
}

impl Metadata {
    /// The attribute of the metadata that gives an attribute's displayed name.
    pub const ALIAS: &str = "attribute.alias";
    /// The attribute of the metadata that gives an attribute's unit.
    pub const UNIT: &str = "attribute.unit";

    /// How many nodes there are. Their ids count up from 0.
    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// The id of this node, which is added if it is new. Its parent and attribute must be in the tree.
    #[inline(always)]
    pub fn intern(&mut self, node: Node<'_>) -> NodeId {
        let hash = hash_of(node);
        self.find_hashed(node, hash).unwrap_or_else(|| self.add(node, hash))
    }

    /// The id of this node, if it is in the tree.
    pub fn find(&self, node: Node<'_>) -> Option<NodeId> {
        self.find_hashed(node, hash_of(node))
    }

    #[inline(always)]
    fn find_hashed(&self, node: Node<'_>, hash: u32) -> Option<NodeId> {
        for &(other, id) in self.by_content.iter_hash(spread(hash)) {
            if other == hash && self.node(id) == node {
                return Some(id);
            }
        }
        None
    }

    #[inline(never)]
    fn add(&mut self, node: Node<'_>, hash: u32) -> NodeId {
        let id = NodeId(self.nodes.len() as u32);
        let defines = if node.attribute == NodeId::NAME { self.define(id, node) } else { u32::MAX };
        let value = Packed::new(node.value, &mut self.text);
        self.nodes.push(Stored { attribute: node.attribute, parent: node.parent, defines, value });
        self.by_content.insert_unique(spread(hash), (hash, id), |&(hash, _)| spread(hash));
        id
    }

    fn define(&mut self, id: NodeId, node: Node<'_>) -> u32 {
        let inherited =
            |wanted| self.branch(node.parent?).find(|(_, node)| node.attribute == wanted).map(|n| n.1.value);
        let value_type = match inherited(NodeId::TYPE) {
            Some(Value::Type(named)) => named,
            _ => Type::String,
        };
        let properties = Properties(inherited(NodeId::PROPERTIES).and_then(Value::as_integer).unwrap_or(0) as u32);
        let name = node.value.to_string();
        let first = *self.by_name.entry_ref(&name).or_insert(id);
        let index = self.attributes.len();
        self.attributes.push(Attribute { id, index, name, value_type, properties, first });
        index as u32
    }

    /// The attribute with exactly this definition, which is added if it is new.
    pub fn create_attribute(
        &mut self,
        name: &str,
        value_type: Type,
        properties: Properties,
        described: &[(NodeId, Value<'_>)],
    ) -> NodeId {
        let ending = [(NodeId::PROPERTIES, Value::Int(properties.0.into())), (NodeId::NAME, name.into())];
        described.iter().chain(&ending).fold(NodeId::of_type(value_type), |parent, &(attribute, value)| {
            self.intern(Node { attribute, parent: Some(parent), value })
        })
    }

    /// A hidden attribute for metadata such as `value`.
    pub fn create_key(&mut self, name: &str, value: Value<'_>) -> NodeId {
        self.create_attribute(name, value.value_type(), Properties::KEY, &[])
    }

    /// Every attribute, in the order of definition.
    pub fn attributes(&self) -> &[Attribute] {
        &self.attributes
    }

    /// The attribute that this node defines, if it defines one.
    #[inline]
    pub fn try_attribute(&self, id: NodeId) -> Option<&Attribute> {
        self.attributes.get(self.nodes.get(id.index())?.defines as usize)
    }

    /// The attribute with this id, which must be that of an attribute.
    #[inline]
    pub fn attribute(&self, id: NodeId) -> &Attribute {
        &self.attributes[self.nodes[id.index()].defines as usize]
    }

    /// The first attribute with this name.
    pub fn find_attribute(&self, name: &str) -> Option<&Attribute> {
        self.by_name.get(name).map(|&id| self.attribute(id))
    }

    /// The value that an attribute's definition gives to the attribute named `key`.
    pub fn described(&self, attribute: NodeId, key: &str) -> Option<Value<'_>> {
        let mut ancestors = self.branch(attribute).skip(1).map(|(_, node)| node);
        ancestors.find(|node| self.attribute(node.attribute).name == key).map(|node| node.value)
    }
}
