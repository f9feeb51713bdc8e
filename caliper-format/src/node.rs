//! Nodes of the context tree, and the twelve that every tree starts with.

use crate::{Type, Value};

/// A node's number in its tree. An attribute is identified by the node that holds its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(pub u32);

impl NodeId {
    /// The attribute `cali.attribute.name`.
    pub const NAME: NodeId = NodeId(8);
    /// The attribute `cali.attribute.type`.
    pub const TYPE: NodeId = NodeId(9);
    /// The attribute `cali.attribute.prop`.
    pub const PROPERTIES: NodeId = NodeId(10);

    /// The root of the attributes that have this type.
    pub fn of_type(value_type: Type) -> NodeId {
        NodeId(if value_type == Type::Ptr { 11 } else { value_type as u32 - 1 })
    }

    /// The id as an index into a table.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// An attribute:value pair in the tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node<'a> {
    /// The node that defines the attribute.
    pub attribute: NodeId,
    /// The enclosing node.
    pub parent: Option<NodeId>,
    /// The value.
    pub value: Value<'a>,
}

impl Node<'static> {
    /// Nodes 0 to 11, which files use without defining them.
    pub fn bootstrap() -> [Self; 12] {
        let root = |named| Node { attribute: NodeId::TYPE, parent: None, value: Value::Type(named) };
        let attribute = |name: &'static str, value_type| Node {
            attribute: NodeId::NAME,
            parent: Some(NodeId::of_type(value_type)),
            value: name.into(),
        };
        std::array::from_fn(|id| match id {
            8 => attribute("cali.attribute.name", Type::String),
            9 => attribute("cali.attribute.type", Type::Type),
            10 => attribute("cali.attribute.prop", Type::Int),
            11 => root(Type::Ptr),
            _ => root(Type::ALL[id]),
        })
    }
}

/// A context tree. It begins with [`Node::bootstrap`], and each later node comes after its parent and its attribute.
pub trait Tree {
    /// The node with this id, which must be in the tree.
    fn node(&self, id: NodeId) -> Node<'_>;

    /// A node and its ancestors, innermost first.
    fn branch(&self, id: NodeId) -> impl Iterator<Item = (NodeId, Node<'_>)>
    where
        Self: Sized,
    {
        let with_node = |id| (id, self.node(id));
        std::iter::successors(Some(with_node(id)), move |(_, node)| node.parent.map(with_node))
    }
}
