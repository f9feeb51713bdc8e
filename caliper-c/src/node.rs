//! `cali::Node` and `cali::Entry`, with the layouts that their headers give them.
//!
//! C++ walks nodes without a call. So a tree of ours has a *mirror* of such nodes, which never move. Any thread may read
//! one, and the program may append its own.

use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};

use caliper_format::{NodeId, Record, Value};

use crate::convert::{INVALID_ID, Id};
use crate::variant::Variant;

/// [`Node::tree`] of a node that the program has constructed.
pub const OF_PROGRAM: u32 = 0;
/// [`Node::tree`] of the runtime's nodes. Greater numbers are those of databases.
pub const OF_RUNTIME: u32 = 1;

#[repr(C)]
#[derive(Debug)]
pub struct Node {
    pub id: Id,
    pub attribute: Id,
    pub value: Variant,
    parent: AtomicPtr<Node>,
    next_sibling: AtomicPtr<Node>,
    first_child: AtomicPtr<Node>,
    /// The node that defines the attribute. It is null for the fixed ones, and until the program's nodes are told. In a
    /// database, a node that defines an attribute has the previous such node here, so that copies keep their order.
    key: AtomicPtr<Node>,
    /// No two trees of a process ever have the same number.
    pub tree: u32,
    /// Its id in the tree that it mirrors.
    pub index: u32,
}

const _: () = assert!(size_of::<Node>() == 72 && size_of::<Entry>() == 24);

fn pointer(node: Option<&Node>) -> *mut Node {
    node.map_or(null_mut(), |node| std::ptr::from_ref(node).cast_mut())
}

impl Node {
    /// What every branch of a tree starts at.
    pub const fn root(tree: u32) -> Node {
        const fn none() -> AtomicPtr<Node> {
            AtomicPtr::new(null_mut())
        }
        let (id, attribute, value, index) = (INVALID_ID, INVALID_ID, Variant::EMPTY, u32::MAX);
        Node {
            id,
            attribute,
            value,
            parent: none(),
            next_sibling: none(),
            first_child: none(),
            key: none(),
            tree,
            index,
        }
    }

    /// A node inside `parent`, which does not list it before [`Node::link`]. Without a `key`, the attribute is a fixed one.
    pub fn new((id, index): (Id, NodeId), attribute: Id, key: Option<&Node>, value: Value<'_>, parent: &Node) -> Node {
        let [parent_link, key] = [Some(parent), key].map(|node| AtomicPtr::new(pointer(node)));
        Node { id, attribute, value: value.into(), parent: parent_link, key, index: index.0, ..Node::root(parent.tree) }
    }

    /// Makes it its parent's first child. It must not move afterwards.
    pub fn link(&self) {
        let Some(parent) = self.follow(&self.parent) else { return };
        let _ = parent.first_child.fetch_update(Ordering::SeqCst, Ordering::SeqCst, |first| {
            self.next_sibling.store(first, Ordering::Relaxed);
            Some(pointer(Some(self)))
        });
    }

    fn follow(&self, link: &AtomicPtr<Node>) -> Option<&Node> {
        // SAFETY: a node lasts as long as those that lead to it.
        unsafe { link.load(Ordering::Acquire).as_ref() }
    }

    /// The enclosing node, unless that is the root.
    pub fn parent(&self) -> Option<&Node> {
        self.follow(&self.parent).filter(|parent| !parent.is_root())
    }

    pub fn key(&self) -> Option<&Node> {
        self.follow(&self.key)
    }

    pub fn is_root(&self) -> bool {
        self.attribute == INVALID_ID
    }
}

/// The top two bits of the word say what the others are: 0 an attribute of the runtime, 1 a node's address.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    word: u64,
    value: Variant,
}

/// What an entry adds to a record.
pub enum Content<'a> {
    Branch(&'a Node),
    /// The attribute's node, and a value.
    Immediate(&'a Node, Value<'a>),
    /// The same with the id of an attribute of the runtime.
    OfRuntime(Id, Value<'a>),
}

impl Entry {
    pub const EMPTY: Entry = Entry { word: INVALID_ID, value: Variant::EMPTY };

    #[inline]
    pub fn branch(tip: &Node) -> Entry {
        Entry { word: 1 << 62 | pointer(Some(tip)).expose_provenance() as u64 >> 2, value: tip.value }
    }

    #[inline]
    pub fn immediate(attribute: &Node, value: Value<'_>) -> Entry {
        Entry { value: value.into(), ..Entry::branch(attribute) }
    }

    #[inline]
    pub fn of_runtime(attribute: Id, value: Value<'_>) -> Entry {
        Entry { word: attribute, value: value.into() }
    }

    /// Nothing for an empty entry, and for one that only repeats an outer value of another's branch.
    #[inline]
    pub unsafe fn content<'a>(self) -> Option<Content<'a>> {
        // SAFETY: the caller's entry has a node and a string that still exist.
        unsafe {
            match self.word >> 62 {
                0 => Some(Content::OfRuntime(self.word, self.value.value()?)),
                1 => match &*std::ptr::with_exposed_provenance::<Node>((self.word << 2) as usize) {
                    node if node.attribute == Id::from(NodeId::NAME.0) => {
                        Some(Content::Immediate(node, self.value.value()?))
                    }
                    node => (!node.is_root()).then_some(Content::Branch(node)),
                },
                _ => None,
            }
        }
    }
}

/// Appends a record's entries in the order in which it shows them.
#[inline]
pub fn push_entries<'a>(
    record: Record<'a>,
    branch: impl Fn(NodeId) -> Entry,
    mut immediate: impl FnMut(NodeId, Value<'a>) -> Entry,
    entries: &mut Vec<Entry>,
) {
    let mut values = record.values().map(|(attribute, value)| immediate(attribute, value));
    entries.extend(values.by_ref().take(record.leading));
    entries.extend(record.nodes.iter().map(|&id| branch(id)));
    entries.extend(values);
}
