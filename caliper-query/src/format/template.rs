//! The format that is called format: a line of the user's own.

use caliper_format::template::Piece;
use caliper_format::{Metadata, Record};

use super::fields::{Field, Selection};
use super::line::{Line, Style};
use super::spec::{Argument, Format, FormatSpec, Formatter, Intake, Parameter};
use crate::{Query, Selected};

pub(super) static SPEC: FormatSpec = FormatSpec {
    name: "format",
    description: "A line of your own for each record, with %attribute% fields",
    extension: "txt",
    options: &[("format", Parameter::Template), ("title", Parameter::Text)],
    create: Ok(create),
};

#[derive(Debug)]
struct Template {
    pieces: Vec<Piece>,
    heading: String,
    /// It names the fields, in order.
    selection: Selection,
}

fn create(format: &Format, query: &Query) -> Box<dyn Formatter> {
    let field = |name: &String| {
        let labelled = query.selected.iter().find(|selected| selected.label() == name);
        labelled.or(query.selection(name)).cloned().unwrap_or(Selected { name: name.clone(), ..Selected::default() })
    };
    Box::new(Template {
        pieces: if let Some(Argument::Template(pieces)) = format.get("format") { pieces.clone() } else { Vec::new() },
        heading: if let Some(Argument::Text(title)) = format.get("title") {
            format!("{title}\n")
        } else {
            String::new()
        },
        selection: Selection::new(query, format.attributes().into_iter().map(field).collect(), false, &[]),
    })
}

impl Formatter for Template {
    fn intake(&self) -> Intake {
        Intake::Lines
    }

    fn catch_up(&mut self, metadata: &Metadata) {
        self.selection.finder.catch_up(metadata);
    }

    fn opening(&self) -> (String, &'static str) {
        (self.heading.clone(), "")
    }

    fn line(&self, record: Record<'_>, metadata: &Metadata) -> Line {
        let Template { pieces, selection, .. } = self;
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
