//! The line of a format that prints one for each record, as text with holes for the immediate values.

use caliper_format::template::Alignment;
use caliper_format::text::{push_exact, push_rounded};
use caliper_format::{Metadata, Record, Value};

use super::fields::Content;
use super::{grid, json_text};
use crate::finder::scaled;

#[derive(Clone, Copy, Debug)]
pub(super) enum Style {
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
pub struct Line {
    pub(super) text: Vec<u8>,
    holes: Vec<Hole>,
}

impl Style {
    #[inline(always)]
    pub fn push(self, out: &mut Vec<u8>, value: Value<'_>) {
        match (self, value) {
            (Style::Exact | Style::Json, Value::Uint(_)) => push_exact(out, value),
            _ => self.push_any(out, value),
        }
    }

    fn push_any(self, out: &mut Vec<u8>, value: Value<'_>) {
        match self {
            Style::Exact => push_exact(out, value),
            Style::Json => json_text::push_value(out, value),
            Style::JsonString => json_text::push_string(out, &value.to_string()),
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
    pub(super) fn fill(&self, record: Record<'_>, out: &mut Vec<u8>) {
        let mut done = 0;
        for hole in &self.holes {
            out.extend_from_slice(&self.text[done..hole.after]);
            let value = record.value(hole.position);
            hole.style.push(out, if hole.factor == 1.0 { value } else { scaled(value, hole.factor) });
            done = hole.after;
        }
        out.extend_from_slice(&self.text[done..]);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    pub(super) fn push(&mut self, content: &Content, style: Style, record: Record<'_>, metadata: &Metadata) {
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
}
