//! The formats that print a line for each record, as text with holes for the immediate values.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use caliper_format::template::{Alignment, Piece};
use caliper_format::text::{push_exact, push_rounded};
use caliper_format::{Metadata, NodeId, Properties, Record, Type, Value};

use super::fields::{Content, Field, Selection, joined};
use super::{grid, json};
use crate::finder::scaled;
use crate::{Json, PATH};

#[derive(Clone, Copy, Debug)]
enum Style {
    Exact,
    Json,
    JsonString,
    Padded(usize, Alignment),
}

#[derive(Debug)]
struct Hole {
    /// The end of the text before it.
    after: usize,
    position: usize,
    factor: f64,
    style: Style,
}

/// The line of every record with one shape. It is empty if they have nothing to show.
#[derive(Debug, Default)]
pub(super) struct Line {
    text: Vec<u8>,
    holes: Vec<Hole>,
}

impl Style {
    #[inline(always)]
    fn push(self, out: &mut Vec<u8>, value: Value<'_>) {
        match (self, value) {
            (Style::Exact | Style::Json, Value::Uint(_)) => push_exact(out, value),
            _ => self.push_any(out, value),
        }
    }

    fn push_any(self, out: &mut Vec<u8>, value: Value<'_>) {
        match self {
            Style::Exact => push_exact(out, value),
            Style::Json => json::push_value(out, value),
            Style::JsonString => json::push_string(out, &value.to_string()),
            Style::Padded(width, alignment) => {
                let mut text = Vec::new();
                push_rounded(&mut text, value);
                grid::push_padded(out, &text, width, alignment);
            }
        }
    }
}

impl Line {
    #[inline]
    pub fn fill(&self, record: Record<'_>, out: &mut Vec<u8>) {
        let mut done = 0;
        for hole in &self.holes {
            out.extend_from_slice(&self.text[done..hole.after]);
            let value = record.value(hole.position);
            hole.style.push(out, if hole.factor == 1.0 { value } else { scaled(value, hole.factor) });
            done = hole.after;
        }
        out.extend_from_slice(&self.text[done..]);
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    fn push(&mut self, content: &Content, style: Style, record: Record<'_>, metadata: &Metadata) {
        match *content {
            Content::Immediate { position, factor } => {
                self.holes.push(Hole { after: self.text.len(), position, factor, style })
            }
            Content::Levels { .. } => {
                let mut text = Vec::new();
                content.push(
                    record,
                    metadata,
                    if let Style::Padded(..) = style { push_rounded } else { push_exact },
                    &mut text,
                );
                style.push(&mut self.text, Value::String(&text));
            }
        }
    }

    pub fn expand(selection: &Selection, record: Record<'_>, metadata: &Metadata) -> Line {
        let mut fields = selection.fields(record, metadata);
        let branch =
            |field: &Field<'_>| if let Content::Levels { branch, .. } = field.content { Some(branch) } else { None };
        for of_branch in fields.chunk_by_mut(|left, right| branch(left).is_some() && branch(left) == branch(right)) {
            of_branch.sort_by_key(|field| Reverse(field.attribute.first));
        }
        let mut line = Line::default();
        for field in &fields {
            line.text.extend_from_slice(field.label.as_bytes());
            line.text.push(b'=');
            line.push(&field.content, Style::Exact, record, metadata);
            line.text.push(b',');
        }
        if let Some(last) = line.text.last_mut() {
            *last = b'\n';
        }
        line
    }

    /// Starts with the comma that parts it from the record before. Strings come first, and each kind is sorted by key.
    pub fn json(options: Json, selection: &Selection, record: Record<'_>, metadata: &Metadata) -> Line {
        let fields = selection.fields(record, metadata);
        let mut levels = BTreeMap::<&str, Vec<(Reverse<usize>, NodeId)>>::new();
        let mut members = BTreeMap::new();
        for field in fields.iter().filter(|field| !selection.is_incidental(field)) {
            let is_joined = field.attribute.properties.has(Properties::NESTED) && !options.separate_nested;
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
                    members.insert((!is_text && !options.quote_all, key), field.content.clone());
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
            line.text.extend_from_slice(if options.pretty { b"\n\t" } else { b"" });
            json::push_string(&mut line.text, key);
            line.text.push(b':');
            match content {
                Content::Levels { nodes, .. } => json::push_string(&mut line.text, &joined(nodes, metadata)),
                _ => line.push(content, if is_bare { Style::Json } else { Style::JsonString }, record, metadata),
            }
        }
        if !line.is_empty() {
            line.text.extend_from_slice(if options.pretty { b"\n}" } else { b"}" });
        }
        line
    }

    /// `selection` must name the template's fields, in order.
    pub fn template(pieces: &[Piece], selection: &Selection, record: Record<'_>, metadata: &Metadata) -> Line {
        let mut contents = vec![None; selection.named.len()];
        for Field { selected, content, .. } in selection.fields(record, metadata) {
            if let Some(number) = selected {
                contents[number].get_or_insert(content);
            }
        }
        let (mut line, mut contents) = (Line::default(), contents.into_iter());
        for piece in pieces {
            match *piece {
                Piece::Text(ref text) => line.text.extend_from_slice(text.as_bytes()),
                Piece::Field { width, alignment, .. } => {
                    let style = Style::Padded(width.into(), alignment);
                    match contents.next().flatten() {
                        Some(content) => line.push(&content, style, record, metadata),
                        None => style.push(&mut line.text, "".into()),
                    }
                }
            }
        }
        line.text.push(b'\n');
        line
    }
}
