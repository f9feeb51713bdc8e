//! The expand format: `name=value` pairs.

use std::cmp::Reverse;

use caliper_format::{Metadata, Record};

use super::fields::{Content, Field, Selection};
use super::line::{Line, Style};
use super::spec::{FormatSpec, Formatter, Intake};

pub(super) static SPEC: FormatSpec = FormatSpec {
    name: "expand",
    description: "A line of name=value pairs for each record",
    extension: "txt",
    options: &[],
    create: Ok(|_, query| Box::new(Expand(Selection::of(query)))),
};

#[derive(Debug)]
struct Expand(Selection);

impl Formatter for Expand {
    fn intake(&self) -> Intake {
        Intake::Lines
    }

    fn catch_up(&mut self, metadata: &Metadata) {
        self.0.finder.catch_up(metadata);
    }

    fn shows(&mut self, row: Record<'_>, metadata: &Metadata) -> bool {
        self.0.has_field(row, metadata, true)
    }

    fn line(&self, record: Record<'_>, metadata: &Metadata) -> Line {
        let mut fields = self.0.fields(record, metadata);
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
}
