//! For bindings whose programs work with the context tree itself.

use caliper_core::{Cause, Flush, SharedTree, State, Target};
use caliper_format::{NodeId, Properties, Record, Value};

use crate::lifecycle::{self, control, with_state};
use crate::{Attribute, Channel, Snapshot};

/// What [`look_up`] looks for.
#[derive(Clone, Copy, Debug)]
pub enum Wanted {
    /// An attribute's innermost value.
    Value(Attribute),
    /// The innermost of all values that share a branch with the attribute's.
    Branch(Attribute),
    /// The innermost region.
    Path,
}

/// A value on a blackboard.
#[derive(Clone, Copy, Debug)]
pub enum Found {
    /// One in the tree.
    Node(NodeId),
    /// One that is stored as a value.
    Value(Value<'static>),
}

/// The tree of the process. This starts the runtime if need be, and otherwise takes no lock.
pub fn tree() -> Option<&'static SharedTree> {
    lifecycle::runtime().map(|runtime| runtime.tree)
}

/// The node for a value inside `parent`, which must be a node of the tree.
pub fn child(parent: Option<NodeId>, attribute: Attribute, value: Value<'_>) -> Option<NodeId> {
    attribute
        .with(|state, key| Some(state.fitted_node(parent.map(|id| state.runtime().tree.get(id)), key, value)?.id))?
}

/// Reads a channel's own blackboard, or else the one that the attribute's scope chooses.
pub fn look_up(channel: Option<&Channel>, wanted: Wanted) -> Option<Found> {
    let target = channel.map_or(Target::Scope, |channel| Target::Channel(&channel.0));
    let (Wanted::Value(attribute) | Wanted::Branch(attribute)) = wanted else {
        return with_state(State::path_node)?.map(|node| Found::Node(node.id));
    };
    attribute.with(|state, key| match wanted {
        _ if key.has(Properties::AS_VALUE) => state.get(target, key).map(Found::Value),
        Wanted::Branch(_) => state.tip_of(target, key).map(|node| Found::Node(node.id)),
        // `region` also finds the values of its classic kinds, and the caller expects its own attribute.
        _ => match state.node_of(target, key)? {
            node if node.attribute == key.id() => Some(Found::Node(node.id)),
            node => Some(Found::Node(state.node(node.parent, key, node.value).id)),
        },
    })?
}

/// The calling thread's blackboard and the process's.
pub fn context() -> Snapshot {
    with_state(|state| Snapshot::new(state.blackboards().view(), state.runtime())).unwrap_or_default()
}

/// Takes a snapshot with `extra` in place of a branch of the blackboards, or of an attribute's value there.
pub fn push_replacing(channel: &Channel, extra: Record<'_>, left_out: Option<NodeId>) {
    with_state(|state| state.snapshot_replacing(&channel.0, extra, left_out));
}

/// Gives the records in a channel's buffers to `each`, which runs inside the library.
pub fn buffered(channel: &Channel, each: &mut dyn FnMut(Snapshot)) {
    let read = |flush: &Flush<'_>| flush.records(&mut 0, &mut |record| each(Snapshot::new(record, flush.runtime)));
    control(|process| process.runtime.collect(&channel.0, Cause::Request, false, read));
}

/// Reads the settings of the log, unless that has been done. It does not start the runtime.
pub fn configure_log() {
    lifecycle::configure_log();
}
