//! The json format.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use caliper_format::{Metadata, NodeId, Properties, Record, Tree, Type};

use super::fields::{Content, Selection, joined};
use super::json_text::{globals, push_member, push_string};
use super::line::{Line, Style};
use super::spec::Parameter::Switch;
use super::spec::{Ending, Format, FormatSpec, Formatter, Intake};
use crate::{PATH, Query};

pub(super) static SPEC: FormatSpec = FormatSpec {
    name: "json",
    description: "A JSON object for each record",
    extension: "json",
    options: &[
        ("object", Switch),
        ("pretty", Switch),
        ("quote-all", Switch),
        ("separate-nested", Switch),
        ("records", Switch),
        ("split", Switch),
    ],
    create: Ok(create),
};

/// What surrounds the records.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Layout {
    /// An array.
    Records,
    /// Nothing.
    Split,
    /// An object that also has the globals and the attributes.
    Object,
}

#[derive(Debug)]
struct Json {
    selection: Selection,
    layout: Layout,
    /// A line for each value.
    pretty: bool,
    /// Numbers as strings.
    quote_all: bool,
    /// Nested attributes under their own names, not joined as `path`.
    separate_nested: bool,
}

fn create(format: &Format, query: &Query) -> Box<dyn Formatter> {
    let layouts = [("split", Layout::Split), ("records", Layout::Records), ("object", Layout::Object)];
    let layout = layouts.into_iter().find(|(name, _)| format.is_on(name)).map_or(Layout::Records, |(_, layout)| layout);
    let [pretty, quote_all, separate_nested] =
        ["pretty", "quote-all", "separate-nested"].map(|name| format.is_on(name));
    Box::new(Json { selection: Selection::of(query), layout, pretty, quote_all, separate_nested })
}

impl Formatter for Json {
    fn intake(&self) -> Intake {
        Intake::Lines
    }

    fn needs_globals(&self) -> bool {
        self.layout == Layout::Object
    }

    fn catch_up(&mut self, metadata: &Metadata) {
        self.selection.finder.catch_up(metadata);
    }

    fn shows(&mut self, row: Record<'_>, metadata: &Metadata) -> bool {
        self.selection.has_field(row, metadata, false)
    }

    fn opening(&self) -> (String, &'static str) {
        let opening = match self.layout {
            Layout::Records => "[\n",
            Layout::Object => "{\n\"records\": [\n",
            Layout::Split => "",
        };
        (opening.to_owned(), ",\n")
    }

    /// Strings come first, and each kind is sorted by key.
    fn line(&self, record: Record<'_>, metadata: &Metadata) -> Line {
        let selection = &self.selection;
        let fields = selection.fields(record, metadata);
        let mut levels = BTreeMap::<&str, Vec<(Reverse<usize>, NodeId)>>::new();
        let mut members = BTreeMap::new();
        for field in fields.iter().filter(|field| !selection.is_incidental(field)) {
            let is_joined = field.attribute.properties.has(Properties::NESTED) && !self.separate_nested;
            let key = if is_joined && field.name != PATH { PATH } else { field.label };
            match &field.content {
                Content::Levels { branch, nodes } if field.name == PATH => {
                    members.insert((false, key), Content::Levels { branch: *branch, nodes: nodes.clone() });
                }
                Content::Levels { branch, nodes } => {
                    levels.entry(key).or_default().extend(nodes.iter().map(|&id| (Reverse(*branch), id)));
                }
                Content::Immediate { position, .. } => {
                    let is_text = matches!(record.value(*position).value_type(), Type::String | Type::Usr);
                    members.insert((!is_text && !self.quote_all, key), field.content.clone());
                }
            }
        }
        for (key, mut nodes) in levels {
            nodes.sort_unstable();
            nodes.dedup();
            members
                .entry((false, key))
                .or_insert(Content::Levels { branch: 0, nodes: nodes.iter().map(|n| n.1).collect() });
        }
        let mut line = Line::default();
        for (&(is_bare, key), content) in &members {
            line.text.extend_from_slice(if line.is_empty() { b",\n{" } else { b"," });
            line.text.extend_from_slice(if self.pretty { b"\n\t" } else { b"" });
            push_string(&mut line.text, key);
            line.text.push(b':');
            match content {
                Content::Levels { nodes, .. } => push_string(&mut line.text, &joined(nodes, metadata)),
                _ => line.push(content, if is_bare { Style::Json } else { Style::JsonString }, record, metadata),
            }
        }
        if !line.is_empty() {
            line.text.extend_from_slice(if self.pretty { b"\n}" } else { b"}" });
        }
        line
    }

    fn finish(self: Box<Self>, ending: Ending<'_>, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(&self.closing(&ending))
    }
}

impl Json {
    fn closing(&self, ending: &Ending<'_>) -> Vec<u8> {
        let (selection, &Ending { metadata, unused, .. }) = (&self.selection, ending);
        let mut out = match self.layout {
            Layout::Records => return b"\n]\n".to_vec(),
            Layout::Split => return b"\n".to_vec(),
            Layout::Object => b"\n],\n\"globals\": {\n".to_vec(),
        };
        let indent = if self.pretty { "\t" } else { "" };
        for (number, (name, text)) in globals(ending.merged_globals().view(), metadata).enumerate() {
            push_member(&mut out, &[if number > 0 { ",\n" } else { "" }, indent].concat(), name, &text);
        }
        out.extend_from_slice(b"\n},\n\"attributes\": {");
        let listed: BTreeMap<_, _> = (metadata.attributes().iter())
            .filter(|attribute| selection.has_everything() || selection.names(attribute))
            .filter(|attribute| self.separate_nested || !attribute.properties.has(Properties::NESTED))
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
}
