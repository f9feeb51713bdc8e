//! The json-split format: rows of values, in which a value from the tree is the number of a node.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use caliper_format::text::push_integer;
use caliper_format::{Attribute, Metadata, NodeId, Properties, Record, Tree};
use hashbrown::HashMap;

use super::fields::{Content, Field, Selection, Shapes};
use super::json;
use crate::PATH;

/// A column's place: those of single attributes go by name, and the path is last.
type Key<'a> = (bool, &'a str);

struct Column<'a> {
    title: &'a str,
    attribute: &'a Attribute,
    is_value: bool,
}

fn key<'a>(field: &Field<'a>) -> Key<'a> {
    if field.attribute.properties.has(Properties::NESTED) { (true, PATH) } else { (false, field.name) }
}

#[derive(Default)]
struct Nodes {
    numbers: HashMap<(Option<usize>, String, String), usize>,
    text: Vec<u8>,
}

impl Nodes {
    fn number(&mut self, levels: &[NodeId], column: &str, metadata: &Metadata) -> Option<usize> {
        levels.iter().fold(None, |parent, &id| {
            let next = self.numbers.len();
            let entry = self.numbers.entry((parent, metadata.node(id).value.to_string(), column.to_owned()));
            Some(*entry.or_insert_with_key(|(_, label, _)| {
                json::push_member(&mut self.text, if next > 0 { ", { " } else { " { " }, "label", label);
                json::push_member(&mut self.text, ", ", "column", column);
                let parent = parent.map_or_else(String::new, |parent| format!(", \"parent\": {parent}"));
                self.text.extend_from_slice(format!("{parent} }}").as_bytes());
                next
            }))
        })
    }
}

enum Cell {
    Node(usize),
    Value(Content),
    Null,
}

pub(super) fn print(
    selection: &Selection,
    rows: &[Record<'_>],
    run: Record<'_>,
    metadata: &Metadata,
    out: &mut dyn Write,
) -> io::Result<()> {
    let fields = |row| selection.fields(row, metadata).into_iter().filter(|field| !selection.is_incidental(field));
    let (mut columns, mut seen) = (BTreeMap::<Key<'_>, Column<'_>>::new(), Shapes::default());
    for &row in rows {
        seen.get(row, || {
            for field in fields(row) {
                let title = if key(&field).0 && field.name != PATH { PATH } else { field.label };
                let is_value = matches!(field.content, Content::Immediate { .. });
                columns
                    .entry(key(&field))
                    .or_insert(Column { title, attribute: field.attribute, is_value })
                    .is_value |= is_value;
            }
        });
    }
    let (mut nodes, mut shapes, mut text) = (Nodes::default(), Shapes::default(), b"{\n  \"data\": [".to_vec());
    for (number, &row) in rows.iter().enumerate() {
        let cells = shapes.get(row, || cells(&fields(row).collect::<Vec<_>>(), &columns, &mut nodes, metadata));
        text.extend_from_slice(if number > 0 { b",\n    [ " } else { b"\n    [ " });
        for (position, cell) in cells.iter().enumerate() {
            text.extend_from_slice(if position > 0 { b", " } else { b"" });
            match cell {
                Cell::Node(number) => push_integer(&mut text, *number as u64),
                Cell::Value(content) => match content.single(row, metadata) {
                    Some(value) if value.value_type().is_number() => json::push_value(&mut text, value),
                    _ => {
                        let mut levels = Vec::new();
                        content.push(row, metadata, caliper_format::text::push_exact, &mut levels);
                        json::push_string(&mut text, &String::from_utf8_lossy(&levels));
                    }
                },
                Cell::Null => text.extend_from_slice(b"null"),
            }
        }
        text.extend_from_slice(b" ]");
        super::drain(&mut text, out)?;
    }
    push_columns(&columns, metadata, &mut text);
    text.extend_from_slice(b" ],\n  \"nodes\": [");
    text.append(&mut nodes.text);
    text.extend_from_slice(b" ]");
    json::globals(run, metadata).for_each(|(name, value)| json::push_member(&mut text, ",\n  ", name, &value));
    text.extend_from_slice(b"\n}\n");
    out.write_all(&text)
}

fn cells(
    fields: &[Field<'_>],
    columns: &BTreeMap<Key<'_>, Column<'_>>,
    nodes: &mut Nodes,
    metadata: &Metadata,
) -> Vec<Cell> {
    let cell = |(place, column): (&Key<'_>, &Column<'_>)| {
        let mut own = fields.iter().filter(|field| key(field) == *place);
        if column.is_value {
            return own.next().map_or(Cell::Null, |field| Cell::Value(field.content.clone()));
        }
        let whole_path = own.clone().find(|field| field.name == PATH);
        let mut levels = Vec::new();
        for field in own.filter(|field| whole_path.is_none() || field.name == PATH) {
            if let Content::Levels { branch, nodes } = &field.content {
                levels.extend(nodes.iter().map(|&id| (Reverse(*branch), id)));
            }
        }
        if whole_path.is_none() {
            levels.sort_unstable();
        }
        levels.dedup();
        let levels: Vec<_> = levels.into_iter().map(|(_, id)| id).collect();
        nodes.number(&levels, column.title, metadata).map_or(Cell::Null, Cell::Node)
    };
    columns.iter().map(cell).collect()
}

fn push_columns(columns: &BTreeMap<Key<'_>, Column<'_>>, metadata: &Metadata, text: &mut Vec<u8>) {
    text.extend_from_slice(b"\n  ],\n  \"columns\": [");
    for (number, column) in columns.values().enumerate() {
        text.extend_from_slice(if number > 0 { b", " } else { b" " });
        json::push_string(text, column.title);
    }
    text.extend_from_slice(b" ],\n  \"column_metadata\": [");
    for (number, (&(is_path, _), column)) in columns.iter().enumerate() {
        let comma = if number > 0 { "," } else { "" };
        text.extend_from_slice(format!("{comma} {{ \"is_value\": {}", column.is_value).as_bytes());
        for (_, node) in metadata.branch(column.attribute.id).filter(|_| !is_path) {
            let key = metadata.attribute(node.attribute);
            if key.id > NodeId::PROPERTIES && !key.properties.has(Properties::HIDDEN) {
                json::push_member(text, ", ", &key.name, &node.value.to_string());
            }
        }
        text.extend_from_slice(if number + 1 == columns.len() { b" } " } else { b" }" });
    }
}
