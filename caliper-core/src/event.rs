//! An event: what an annotation is about to do to a blackboard.

use caliper_format::{NodeId, Properties, RecordBuf, Type, Value};

use crate::clock::Ticks;
use crate::tree::{Attribute, Node, NodeCache, SharedTree};

/// What an annotation does to an attribute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    /// It adds a value inside the present one.
    Begin,
    /// It replaces the present value.
    Set,
    /// It removes the present value.
    End,
}

impl EventKind {
    /// `event.begin#name`, `event.set#name` or `event.end#name`.
    #[inline]
    pub(crate) fn marker_of(self, attribute: &'static Attribute, tree: &SharedTree) -> &'static Attribute {
        let known = &attribute.event_attributes[self as usize];
        known.get().copied().unwrap_or_else(|| {
            let verb = ["begin", "set", "end"][self as usize];
            let hidden = Properties::SKIP_EVENTS | Properties::HIDDEN;
            let source = tree.create_attribute(format!("cali.event.{verb}").as_bytes(), Type::Uint, hidden, &[]);
            let name = [b"event.", verb.as_bytes(), b"#", attribute.node.value.parts().2].concat();
            let properties =
                attribute.properties.without(Properties::NESTED | Properties::GLOBAL) | Properties::SKIP_EVENTS;
            let metadata = [(source, attribute.id().0.into())];
            let made = tree.create_attribute(&name, attribute.value_type, properties, &metadata);
            known.get_or_init(|| made)
        })
    }
}

/// An annotation that is about to change a blackboard.
#[derive(Clone, Copy, Debug)]
pub struct Event<'a> {
    /// What happens.
    pub kind: EventKind,
    /// To which attribute.
    pub attribute: &'static Attribute,
    /// The value that comes or goes.
    pub value: Value<'a>,
    /// When the value that goes came, or 0 if nobody read the clock then.
    pub began: Ticks,
    /// Whether the library ends a region that the program left open.
    pub is_unfinished: bool,
    /// Whether the library ends or begins a region at the edge of a collection window.
    pub is_clipped: bool,
    /// Whether it does so because a generator yields or goes on. Such an event is clipped too.
    pub is_yield: bool,
    /// Whether it is a call that a hook has seen, which no blackboard holds and no region counts.
    pub is_call: bool,
    /// The tip of the branch that changes.
    pub branch: Option<&'static Node>,
    /// The node that comes or goes, unless the attribute is stored as a value.
    pub node: Option<&'static Node>,
}

impl<'a> Event<'a> {
    pub(crate) fn new(kind: EventKind, attribute: &'static Attribute, value: Value<'a>, began: Ticks) -> Event<'a> {
        let (is_unfinished, is_clipped, is_yield, is_call, branch, node) = Default::default();
        Event { kind, attribute, value, began, is_unfinished, is_clipped, is_yield, is_call, branch, node }
    }

    /// Adds it to a snapshot as `event.begin#name=value` or the like. In the tree, that extends the branch that changes.
    #[inline]
    pub(crate) fn push_marker(
        &self,
        is_nested: bool,
        tree: &SharedTree,
        nodes: &mut NodeCache,
        snapshot: &mut RecordBuf,
    ) {
        let attribute = self.kind.marker_of(self.attribute, tree).id();
        if self.attribute.has(Properties::AS_VALUE) {
            return snapshot.push(attribute, self.value);
        }
        let marker = nodes.child(tree, self.branch, attribute, self.value).id;
        let is_branch = |id: &NodeId| self.branch.is_some_and(|branch| branch.id == *id);
        // The marker takes the place of its branch. It goes last, as in Caliper, unless that would turn a path inside out.
        match snapshot.nodes.iter().rposition(is_branch) {
            Some(0) if is_nested && self.attribute.tip_position() == 0 => return snapshot.nodes[0] = marker,
            Some(position) => _ = snapshot.nodes.remove(position),
            None => {}
        }
        snapshot.nodes.push(marker);
    }
}

/// [`Event::began`] as a channel sees it whose collection window has been open since `resumed`.
#[inline(always)]
pub(crate) fn began_in_window(kind: EventKind, began: Ticks, resumed: Ticks) -> Ticks {
    if kind == EventKind::End || began != 0 { began.max(resumed) } else { 0 }
}
