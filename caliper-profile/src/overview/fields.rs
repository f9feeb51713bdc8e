//! Reads and writes the rows of an overview that do not add up by their keys, such as those of processes and of activity.

use caliper_format::{Metadata, Node, NodeId, Properties, Record, RecordBuf, Records, Type, Value};
use hashbrown::HashMap;

use super::{names, schema};

/// The values of a record, or of the globals, by name.
#[derive(Clone, Copy, Debug)]
pub(super) struct Fields<'a>(pub Record<'a>, pub &'a Metadata);

impl<'a> Fields<'a> {
    pub fn get(self, name: &str) -> Option<Value<'a>> {
        let Fields(record, metadata) = self;
        record.entries(metadata).find(|(id, _)| metadata.attribute(*id).name == name).map(|(_, value)| value)
    }

    pub fn number(self, name: &str) -> Option<f64> {
        self.get(name)?.as_double().filter(|number| number.is_finite())
    }

    pub fn text(self, name: &str) -> Option<String> {
        Some(self.get(name)?.to_string())
    }
}

/// Adds rows to a list.
#[derive(Debug)]
pub(super) struct RowWriter<'a> {
    records: &'a mut Records,
    metadata: &'a mut Metadata,
    attributes: HashMap<&'static str, NodeId>,
}

impl<'a> RowWriter<'a> {
    pub fn new(records: &'a mut Records, metadata: &'a mut Metadata) -> Self {
        RowWriter { records, metadata, attributes: HashMap::new() }
    }

    /// Adds a row of some kind. What has no value is left out.
    pub fn write(
        &mut self,
        kind: &str,
        texts: &[(&'static str, Option<&str>)],
        numbers: &[(&'static str, Option<f64>)],
    ) {
        self.write_at(None, kind, texts, numbers);
    }

    /// The same for the row of a region.
    pub fn write_at(
        &mut self,
        region: Option<NodeId>,
        kind: &str,
        texts: &[(&'static str, Option<&str>)],
        numbers: &[(&'static str, Option<f64>)],
    ) {
        let (RowWriter { records, metadata, attributes }, mut record, mut tip) = (self, RecordBuf::default(), None);
        for &(name, text) in [(names::KIND, Some(kind))].iter().chain(texts) {
            let attribute =
                *attributes.entry(name).or_insert_with(|| schema::key_attribute(name, Type::String, metadata));
            tip = text.map(|text| metadata.intern(Node { attribute, parent: tip, value: text.into() })).or(tip);
        }
        record.nodes.extend(region.into_iter().chain(tip));
        for (name, number) in numbers.iter().filter_map(|&(name, number)| Some((name, number?))) {
            let attribute = *attributes.entry(name).or_insert_with(|| schema::fact_attribute(name, metadata));
            let is_whole = metadata.attribute(attribute).value_type == Type::Uint;
            record.push(attribute, if is_whole { Value::Uint(number as u64) } else { Value::Double(number) });
        }
        records.push(record.view());
    }
}

/// The globals without those that have some names.
pub(super) fn globals_without(
    globals: Record<'_>,
    is_left_out: impl Fn(&str) -> bool,
    metadata: &mut Metadata,
) -> RecordBuf {
    let (mut kept, mut in_tree) = (RecordBuf::default(), RecordBuf::default());
    let is_kept = |id| !is_left_out(&metadata.attribute(id).name);
    kept.assign(globals, is_kept);
    let entries = Vec::from_iter(globals.entries(metadata));
    let outermost_first = entries[..entries.len() - globals.values().len()].iter().rev();
    outermost_first.filter(|(id, _)| is_kept(*id)).for_each(|&(id, value)| in_tree.push(id, value));
    let add = |parent, (attribute, value)| Some(metadata.intern(Node { attribute, parent, value }));
    kept.nodes = Vec::from_iter(in_tree.view().values().fold(None, add));
    kept
}

/// Adds a value to the globals.
pub(super) fn add_global(globals: &mut RecordBuf, name: &str, value: Value<'_>, metadata: &mut Metadata) {
    let properties = Properties::GLOBAL | Properties::AS_VALUE | Properties::SKIP_EVENTS;
    globals.push(metadata.create_attribute(name, value.value_type(), properties, &[]), value);
}
