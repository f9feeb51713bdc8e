//! Fills the `%attribute%` fields of a file name or a line from a record of the runtime.

use std::fmt::Write;

use caliper_core::SharedTree;
use caliper_format::template::{Alignment, Piece};
use caliper_format::{Record, Value, names};

/// The values that a name means in a record, outermost first, in the unit that the name asks for.
fn values<'a>(name: &str, record: Record<'a>, tree: &SharedTree) -> Vec<Value<'a>> {
    let in_tree = record.nodes.iter().flat_map(|&id| tree.get(id).branch()).map(|node| (node.attribute, node.value));
    let all = in_tree.chain(record.values()).map(|(id, value)| (tree.attribute(id), value));
    let has_own = all.clone().any(|(attribute, _)| attribute.name == name && attribute.time_unit.is_some());
    let meant = all.filter_map(|(attribute, value)| {
        if attribute.name == name {
            return Some(value);
        }
        let unit = attribute.time_unit.map(|unit| unit.described().1.as_bytes());
        let factor = names::stand_in(name, &attribute.name, unit).filter(|_| !has_own)?;
        Some(value.as_double().filter(|_| unit.is_some()).map_or(value, |time| Value::Double(time * factor)))
    });
    let mut values: Vec<_> = meant.collect();
    values.reverse();
    values
}

/// The text, with each field taken from the first of `records` that has it. `on_field` hears whether any had.
pub(crate) fn fill(
    pieces: &[Piece],
    records: &[Record<'_>],
    tree: &SharedTree,
    mut on_field: impl FnMut(&str, bool),
) -> String {
    let mut filled = String::new();
    for piece in pieces {
        match piece {
            Piece::Text(text) => filled.push_str(text),
            Piece::Field { name, width, alignment } => {
                let found = records.iter().map(|&record| values(name, record, tree)).find(|values| !values.is_empty());
                on_field(name, found.is_some());
                let shown = |value: &Value<'_>| match value {
                    Value::Double(number) if *width > 0 => format!("{number:.6}"),
                    _ => value.to_string().replace('\0', ""),
                };
                let text = found.iter().flatten().map(shown).collect::<Vec<_>>().join("/");
                let is_number = matches!(found.as_deref(), Some([Value::Int(_) | Value::Uint(_) | Value::Double(_)]));
                let alignment =
                    if *alignment == Alignment::Natural && is_number { Alignment::Right } else { *alignment };
                let (before, after) = alignment.split(usize::from(*width).saturating_sub(text.chars().count()));
                // Writing to a string cannot fail.
                let _ = write!(filled, "{:before$}{text}{:after$}", "", "");
            }
        }
    }
    filled
}
