//! JSON text, for the formats json and json-split.

use std::collections::BTreeMap;

use caliper_format::text::push_exact;
use caliper_format::{Metadata, NodeId, Record, Value};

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
    let mut by_attribute = BTreeMap::<NodeId, Vec<String>>::new();
    for (attribute, value) in record.entries(metadata) {
        by_attribute.entry(metadata.attribute(attribute).first).or_default().push(value.to_string());
    }
    by_attribute.into_iter().map(|(attribute, mut texts)| {
        texts.reverse();
        (metadata.attribute(attribute).name.as_str(), texts.join("/"))
    })
}
