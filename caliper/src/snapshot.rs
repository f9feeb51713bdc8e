//! Snapshots that the program holds itself.

use caliper_core::Runtime;
use caliper_format::{Record, Type};

/// The values of a snapshot, as numbers that mean something only in this process.
///
/// Each entry is a node of the context tree and a type's number. With 0 for the type it stands for the node's whole
/// branch. Otherwise the node is an attribute, and the third number is its value, or the node that holds its text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Snapshot(pub Vec<[u64; 3]>);

impl Snapshot {
    pub(crate) fn new(record: Record<'_>, runtime: &Runtime) -> Snapshot {
        let values = record.values().map(|(attribute, value)| match value.parts() {
            (value_type @ (Type::String | Type::Usr), ..) => {
                [attribute.0.into(), value_type as u64, runtime.tree.child(None, attribute, value).id.0.into()]
            }
            (value_type, bits, _) => [attribute.0.into(), value_type as u64, bits],
        });
        Snapshot(record.nodes.iter().map(|id| [id.0.into(), 0, 0]).chain(values).collect())
    }
}
