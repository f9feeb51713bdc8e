//! Snapshots that the program holds itself.

use caliper_core::Runtime;
use caliper_format::{NodeId, Record, Type, Value};

use crate::Attribute;
use crate::lifecycle::with_state;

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

    /// Each attribute and value. Those of one attribute come innermost first. A NUL follows the bytes of a string,
    /// and they are never freed.
    pub fn values(&self) -> Vec<(Attribute, Value<'static>)> {
        let read = |runtime: &Runtime| {
            let (tree, mut pairs) = (&runtime.tree, Vec::new());
            let node = |id: u64| tree.try_get(NodeId(id.try_into().ok()?));
            for &[id, value_type, bits] in &self.0 {
                match (node(id)?, Type::from_number(value_type)) {
                    (tip, None) => pairs.extend(tip.branch().map(|node| (node.attribute, node.value))),
                    (attribute, Some(Type::String | Type::Usr)) => pairs.push((attribute.id, node(bits)?.value)),
                    (attribute, Some(value_type)) => {
                        pairs.push((attribute.id, Value::from_parts(value_type, bits, &[])))
                    }
                }
            }
            Some(
                pairs.into_iter().map(|(id, value)| (Attribute::from_index(tree.attribute(id).index), value)).collect(),
            )
        };
        with_state(|state| read(state.runtime())).flatten().unwrap_or_default()
    }
}
