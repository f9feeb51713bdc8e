//! The json-split format: rows of values, in which a value from the tree is the number of a node.

use std::collections::BTreeMap;
use std::io::{self, Write};

use caliper_format::measure::Measure;
use caliper_format::text::push_integer;
use caliper_format::{Attribute, Metadata, NodeId, Properties, Record, Tree};
use hashbrown::HashMap;

use super::abridge::{Abridger, STRIDE};
use super::fields::{Content, Field, Selection, Shapes};
use super::json_text;
use super::spec::{Ending, FormatSpec, Formatter, Intake, Parameter, drain};
use crate::PATH;

pub(super) static SPEC: FormatSpec = FormatSpec {
    name: "json-split",
    description: "JSON with rows, columns and a tree of nodes, as Hatchet reads it",
    extension: "json",
    options: &[("fill", Parameter::Switch)],
    create: Ok(|format, query| Box::new(JsonSplit(Selection::of(query), format.is_on("fill")))),
};

/// With whether the cells that a row lacks are filled.
#[derive(Debug)]
struct JsonSplit(Selection, bool);

impl Formatter for JsonSplit {
    fn intake(&self) -> Intake {
        Intake::AllRows
    }

    fn catch_up(&mut self, metadata: &Metadata) {
        self.0.finder.catch_up(metadata);
    }

    fn finish(self: Box<Self>, ending: Ending<'_>, out: &mut dyn Write) -> io::Result<()> {
        print(&self.0, self.1, ending.rows, ending.merged_globals().view(), ending.metadata, out)
    }
}

/// A column's place: those of single attributes go by name, and the path is last.
type Key<'a> = (bool, &'a str);

struct Column<'a> {
    title: &'a str,
    attribute: &'a Attribute,
    is_value: bool,
}

fn key<'a>(name: &'a str, attribute: &Attribute) -> Key<'a> {
    if attribute.properties.has(Properties::NESTED) { (true, PATH) } else { (false, name) }
}

/// Where a walk outward through a branch is: the next node of each slot that a column draws on.
type Cursors = Vec<(usize, NodeId)>;

/// The tree of the output, which gets a node for each path that a cell has, and for those around it.
struct Nodes<'a> {
    selection: &'a Selection,
    metadata: &'a Metadata,
    /// By parent, label and column.
    numbers: HashMap<(Option<usize>, String, &'a str), usize>,
    /// Where the rest of a walk leads, by the column and the node that the branch lies in. Only one place in
    /// [`STRIDE`] is here, which bounds the next walk.
    walks: HashMap<(Key<'a>, Option<usize>, Cursors), Option<usize>>,
    text: Vec<u8>,
}

impl<'a> Nodes<'a> {
    fn child(&mut self, parent: Option<usize>, label: String, column: &'a str) -> usize {
        let next = self.numbers.len();
        let entry = self.numbers.entry((parent, label, column));
        *entry.or_insert_with_key(|(_, label, _)| {
            json_text::push_member(&mut self.text, if next > 0 { ", { " } else { " { " }, "label", label);
            json_text::push_member(&mut self.text, ", ", "column", column);
            let parent = parent.map_or_else(String::new, |parent| format!(", \"parent\": {parent}"));
            self.text.extend_from_slice(format!("{parent} }}").as_bytes());
            next
        })
    }

    /// The node that a column's levels in one branch lead to from `start`.
    fn follow(&mut self, place: Key<'a>, title: &'a str, start: Option<usize>, cursors: Cursors) -> Option<usize> {
        let (selection, metadata) = (self.selection, self.metadata);
        let (mut walk, mut new, mut number) = ((place, start, cursors), Vec::new(), start);
        while let Some(level) = walk.2.iter().map(|&(_, id)| id).max() {
            if let Some(known) = self.walks.get(&walk) {
                number = *known;
                break;
            }
            let attribute = metadata.attribute(metadata.node(level).attribute);
            let is_own = |&(slot, id): &(usize, NodeId)| {
                id == level
                    && (Some(slot) != selection.rest
                        || selection.adds(attribute) && key(&attribute.name, attribute) == place)
            };
            new.push((level, walk.2.iter().any(is_own), walk.2.clone()));
            walk.2.retain_mut(|(slot, id)| {
                *id != level || selection.finder.outer(level, *slot, metadata).map(|outer| *id = outer).is_some()
            });
        }
        for (count, (level, is_own, cursors)) in (1..).zip(new.into_iter().rev()) {
            if is_own {
                number = Some(self.child(number, metadata.node(level).value.to_string(), title));
            }
            if count % STRIDE == 0 {
                self.walks.insert((place, start, cursors), number);
            }
        }
        number
    }

    /// The node of a row's cell, given its fields in that column. A record's later branches are the outer ones.
    fn number(&mut self, place: Key<'a>, title: &'a str, row: Record<'_>, fields: &[Field<'_>]) -> Option<usize> {
        let (selection, whole_path) =
            (self.selection, fields.iter().find(|field| field.name == PATH && field.selected.is_some()));
        row.nodes.iter().enumerate().rfold(None, |start, (position, &tip)| {
            let cursor = |field: &Field<'_>| match (selection.slot_of(field), &field.content) {
                (slot, _) if whole_path.is_some() => Some((slot, selection.finder.innermost(tip, slot)?)),
                (slot, Content::Levels { branch, nodes }) if *branch == position => Some((slot, *nodes.last()?)),
                _ => None,
            };
            let mut cursors: Cursors =
                whole_path.map_or(fields, std::slice::from_ref).iter().filter_map(cursor).collect();
            cursors.sort_unstable_by(|left, right| right.cmp(left));
            cursors.dedup_by_key(|(slot, _)| *slot);
            self.follow(place, title, start, cursors)
        })
    }
}

enum Cell {
    Node(usize),
    Value(Content),
    Zero,
    Null,
}

fn print(
    selection: &Selection,
    fills: bool,
    rows: &[Record<'_>],
    run: Record<'_>,
    metadata: &Metadata,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut abridger = Abridger::keeping(1);
    let (mut columns, mut seen) = (BTreeMap::<Key<'_>, Column<'_>>::new(), Shapes::default());
    for &row in rows {
        seen.get(row, || {
            for (place, fields) in by_column(selection, row, metadata, &mut abridger) {
                let (first, attribute) = (&fields[0], fields[0].attribute);
                let title = if place.0 && first.name != PATH { PATH } else { first.label };
                let is_value = fields.iter().any(|field| matches!(field.content, Content::Immediate { .. }));
                columns.entry(place).or_insert(Column { title, attribute, is_value }).is_value |= is_value;
            }
            ((), 0)
        });
    }
    let mut nodes = Nodes { selection, metadata, numbers: HashMap::new(), walks: HashMap::new(), text: Vec::new() };
    let (mut shapes, mut text) = (Shapes::default(), b"{\n  \"data\": [".to_vec());
    for (number, &row) in rows.iter().enumerate() {
        let cells = shapes.get(row, || cells(row, &columns, fills, &mut nodes, &mut abridger));
        text.extend_from_slice(if number > 0 { b",\n    [ " } else { b"\n    [ " });
        for (position, cell) in cells.iter().enumerate() {
            text.extend_from_slice(if position > 0 { b", " } else { b"" });
            match cell {
                Cell::Node(number) => push_integer(&mut text, *number as u64),
                Cell::Value(content) => match content.single(row, metadata) {
                    Some(value) if value.value_type().is_number() => json_text::push_value(&mut text, value),
                    _ => {
                        let mut levels = Vec::new();
                        content.push(row, metadata, caliper_format::text::push_exact, &mut levels);
                        json_text::push_string(&mut text, &String::from_utf8_lossy(&levels));
                    }
                },
                Cell::Zero => text.push(b'0'),
                Cell::Null => text.extend_from_slice(b"null"),
            }
        }
        text.extend_from_slice(b" ]");
        drain(&mut text, out)?;
    }
    push_columns(&columns, metadata, &mut text);
    text.extend_from_slice(b" ],\n  \"nodes\": [");
    text.append(&mut nodes.text);
    text.extend_from_slice(b" ]");
    json_text::globals(run, metadata)
        .for_each(|(name, value)| json_text::push_member(&mut text, ",\n  ", name, &value));
    text.extend_from_slice(b"\n}\n");
    out.write_all(&text)
}

fn by_column<'a>(
    selection: &'a Selection,
    row: Record<'_>,
    metadata: &'a Metadata,
    abridger: &mut Abridger,
) -> HashMap<Key<'a>, Vec<Field<'a>>> {
    let mut columns = HashMap::<_, Vec<_>>::new();
    for field in selection.abridged_fields(row, metadata, abridger) {
        if !selection.is_incidental(&field) {
            columns.entry(key(field.name, field.attribute)).or_default().push(field);
        }
    }
    columns
}

/// With about how many bytes they take.
fn cells<'a>(
    row: Record<'_>,
    columns: &BTreeMap<Key<'a>, Column<'a>>,
    fills: bool,
    nodes: &mut Nodes<'a>,
    abridger: &mut Abridger,
) -> (Vec<Cell>, usize) {
    let (selection, metadata) = (nodes.selection, nodes.metadata);
    let (abridged, mut whole, mut bytes) = (by_column(selection, row, metadata, abridger), None, 0);
    let cell = |(place, column): (&Key<'a>, &Column<'a>)| match abridged.get(place).map(Vec::as_slice) {
        // Hatchet fails at a null for a label, and one for a number spoils each sum that it is in. It leaves out a row
        // that has no place in the hierarchy.
        None if !fills || place.0 || column.attribute.name.ends_with("callpath.address") => Cell::Null,
        None if !column.is_value => {
            // It also takes a source location apart.
            let label = if column.attribute.name.starts_with("sourceloc#") { ":0" } else { "" };
            Cell::Node(nodes.child(None, label.to_owned(), column.title))
        }
        None if Measure::of(column.attribute, metadata).combining.is_additive() => Cell::Zero,
        None => Cell::Null,
        Some(fields) if !column.is_value => {
            nodes.number(*place, column.title, row, fields).map_or(Cell::Null, Cell::Node)
        }
        Some([Field { content, .. }, ..]) if content.single(row, metadata).is_some() => Cell::Value(content.clone()),
        // Another row has a value of its own in this column, so the levels are spelled out.
        Some(_) => {
            let whole = whole.get_or_insert_with(|| by_column(selection, row, metadata, &mut Abridger::default()));
            let content = whole[place][0].content.clone();
            bytes += content.bytes();
            Cell::Value(content)
        }
    };
    let cells: Vec<_> = columns.iter().map(cell).collect();
    bytes += size_of_val(&cells[..]);
    (cells, bytes)
}

fn push_columns(columns: &BTreeMap<Key<'_>, Column<'_>>, metadata: &Metadata, text: &mut Vec<u8>) {
    text.extend_from_slice(b"\n  ],\n  \"columns\": [");
    for (number, column) in columns.values().enumerate() {
        text.extend_from_slice(if number > 0 { b", " } else { b" " });
        json_text::push_string(text, column.title);
    }
    text.extend_from_slice(b" ],\n  \"column_metadata\": [");
    for (number, (&(is_path, _), column)) in columns.iter().enumerate() {
        let comma = if number > 0 { "," } else { "" };
        text.extend_from_slice(format!("{comma} {{ \"is_value\": {}", column.is_value).as_bytes());
        for (_, node) in metadata.branch(column.attribute.id).filter(|_| !is_path) {
            let key = metadata.attribute(node.attribute);
            if key.id > NodeId::PROPERTIES && !key.properties.has(Properties::HIDDEN) {
                json_text::push_member(text, ", ", &key.name, &node.value.to_string());
            }
        }
        text.extend_from_slice(if number + 1 == columns.len() { b" } " } else { b" }" });
    }
}
