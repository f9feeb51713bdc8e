//! The table format.

use std::io::{self, Write};

use caliper_format::{Metadata, Record};

use super::columns::{Columns, Style};
use super::fields::Selection;
use super::grid;
use super::spec::{Ending, Format, FormatSpec, Formatter, Intake, Parameter, drain};
use crate::Query;

pub(super) static SPEC: FormatSpec = FormatSpec {
    name: "table",
    description: "Aligned columns",
    extension: "txt",
    options: &[("column-width", Parameter::Width), ("print-globals", Parameter::Switch)],
    create: Ok(create),
};

#[derive(Debug)]
struct Table {
    columns: Columns,
    is_sorted: bool,
    prints_globals: bool,
}

fn create(format: &Format, query: &Query) -> Box<dyn Formatter> {
    let style = Style { is_tree: false, shows_incidental: false, width_limit: format.column_width().unwrap_or(60) };
    let (is_sorted, prints_globals) = (!query.order.is_empty(), format.is_on("print-globals"));
    Box::new(Table { columns: Columns::new(Selection::of(query), style), is_sorted, prints_globals })
}

impl Formatter for Table {
    fn intake(&self) -> Intake {
        Intake::AllRows
    }

    fn catch_up(&mut self, metadata: &Metadata) {
        self.columns.catch_up(metadata);
    }

    fn notice(&mut self, row: Record<'_>, metadata: &Metadata) {
        // The order of the columns does not depend on that of the rows.
        if self.is_sorted {
            self.columns.notice(row, metadata);
        }
    }

    fn shows(&mut self, row: Record<'_>, metadata: &Metadata) -> bool {
        self.columns.has_text(row, metadata)
    }

    fn finish(mut self: Box<Self>, ending: Ending<'_>, out: &mut dyn Write) -> io::Result<()> {
        let (metadata, mut text) = (ending.metadata, Vec::new());
        if self.prints_globals {
            grid::push_globals(ending.merged_globals().view(), metadata, &mut text);
        }
        let is_shown: Vec<_> = ending.rows.iter().map(|&row| self.columns.measure(row, metadata)).collect();
        self.columns.push_headings(&mut text);
        for (&row, _) in ending.rows.iter().zip(is_shown).filter(|(_, is_shown)| *is_shown) {
            self.columns.push_row(row, metadata, &mut text);
            text.push(b'\n');
            drain(&mut text, out)?;
        }
        out.write_all(&text)
    }
}
