//! JSON text, and the parts of the json format that surround the records.

use std::collections::BTreeMap;

use caliper_format::text::push_exact;
use caliper_format::{Metadata, NodeId, Properties, Record, Tree, Value};

use super::fields::Selection;
use crate::{Json, JsonLayout};

pub(super) fn push_string(out: &mut Vec<u8>, text: &str) {
    // Writing a string to a vector cannot fail.
    let _ = serde_json::to_writer(out, text);
}

/// JSON has no number for NaN and the infinities. They become strings that Python and JavaScript convert back.
#[inline]
pub(super) fn push_value(out: &mut Vec<u8>, value: Value<'_>) {
    match value {
        Value::Double(number) if number.is_nan() => push_string(out, "NaN"),
        Value::Double(f64::INFINITY) => push_string(out, "Infinity"),
        Value::Double(f64::NEG_INFINITY) => push_string(out, "-Infinity"),
        Value::Int(_) | Value::Uint(_) | Value::Double(_) | Value::Bool(_) => push_exact(out, value),
        _ => push_string(out, &value.to_string()),
    }
}

/// Appends `"key": "text"`, after `before`.
pub(super) fn push_member(out: &mut Vec<u8>, before: &str, key: &str, text: &str) {
    out.extend_from_slice(before.as_bytes());
    push_string(out, key);
    out.extend_from_slice(b": ");
    push_string(out, text);
}

/// The name and text of each global. Where there are several values, as from several runs, `/` joins them.
pub(super) fn globals<'a>(record: Record<'_>, metadata: &'a Metadata) -> impl Iterator<Item = (&'a str, String)> {
    let in_tree = record.nodes.iter().flat_map(|&id| metadata.branch(id)).map(|(_, node)| (node.attribute, node.value));
    let mut by_attribute = BTreeMap::<NodeId, Vec<String>>::new();
    for (attribute, value) in in_tree.chain(record.values()) {
        by_attribute.entry(metadata.attribute(attribute).first).or_default().push(value.to_string());
    }
    by_attribute.into_iter().map(|(attribute, mut texts)| {
        texts.reverse();
        (metadata.attribute(attribute).name.as_str(), texts.join("/"))
    })
}

pub(super) fn opening(options: Json) -> &'static str {
    match options.layout {
        JsonLayout::Records => "[\n",
        JsonLayout::Object => "{\n\"records\": [\n",
        JsonLayout::Split => "",
    }
}

/// `unused` are attributes that the query prepared and did not need.
pub(super) fn closing(
    options: Json,
    selection: &Selection,
    run: Record<'_>,
    unused: &[NodeId],
    metadata: &Metadata,
) -> Vec<u8> {
    let mut out = match options.layout {
        JsonLayout::Records => return b"\n]\n".to_vec(),
        JsonLayout::Split => return b"\n".to_vec(),
        JsonLayout::Object => b"\n],\n\"globals\": {\n".to_vec(),
    };
    let indent = if options.pretty { "\t" } else { "" };
    for (number, (name, text)) in globals(run, metadata).enumerate() {
        push_member(&mut out, &[if number > 0 { ",\n" } else { "" }, indent].concat(), name, &text);
    }
    out.extend_from_slice(b"\n},\n\"attributes\": {");
    let listed: BTreeMap<_, _> = (metadata.attributes().iter())
        .filter(|attribute| selection.has_everything() || selection.names(attribute))
        .filter(|attribute| options.separate_nested || !attribute.properties.has(Properties::NESTED))
        .filter(|attribute| !attribute.properties.has(Properties::HIDDEN) && !unused.contains(&attribute.id))
        .filter(|attribute| ![NodeId::TYPE, NodeId::PROPERTIES].contains(&attribute.id))
        .map(|attribute| (&attribute.name, attribute))
        .collect();
    for (number, (name, attribute)) in listed.into_iter().enumerate() {
        out.extend_from_slice([if number > 0 { ",\n" } else { "\n" }, indent].concat().as_bytes());
        push_string(&mut out, name);
        let [global, nested] = [Properties::GLOBAL, Properties::NESTED].map(|flag| attribute.properties.has(flag));
        out.extend_from_slice(format!(": {{\"is_global\": {global},\"is_nested\": {nested}").as_bytes());
        for (_, node) in metadata.branch(attribute.id) {
            push_member(&mut out, ",", &metadata.attribute(node.attribute).name, &node.value.to_string());
        }
        out.push(b'}');
    }
    out.extend_from_slice(b"\n}\n}\n");
    out
}
