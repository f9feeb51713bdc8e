//! Printing. The layouts are Caliper's, because scripts depend on them.

mod columns;
pub(crate) mod csv;
mod fields;
mod folded;
mod grid;
mod json;
mod json_split;
mod line;
mod metric;
pub(crate) mod page;
pub(crate) mod profile;
pub(crate) mod sheet;
mod tree;

use std::io::{self, Write};
use std::sync::Mutex;

use caliper_format::template::Piece;
use caliper_format::{Metadata, NodeId, Record, RecordBuf, Records, Writer};
use columns::{Columns, Style};
use fields::{Selection, Shapes};
use hashbrown::HashSet;
use line::Line;
use page::Page;
use profile::Profiler;
use sheet::Sheet;

use crate::order::sorted;
use crate::{Format, JsonLayout, PATH, Query, Selected};

/// Writes `text` once it is worth a system call.
fn drain(text: &mut Vec<u8>, out: &mut dyn Write) -> io::Result<()> {
    if text.len() >= 1 << 16 {
        out.write_all(text)?;
        text.clear();
    }
    Ok(())
}

/// Records that are rendered and not yet printed.
#[derive(Debug, Default)]
pub(crate) struct Lines {
    text: Vec<u8>,
    count: usize,
    /// Where each record ends, if LIMIT may have to cut them short.
    ends: Vec<usize>,
    shapes: Shapes<Line>,
}

#[derive(Debug)]
pub(crate) struct Printer {
    query: Query,
    format: Format,
    selection: Selection,
    /// Whether a record can be printed without the others.
    pub streams: bool,
    has_started: bool,
    printed: usize,
    writer: Writer,
    /// For the formats that take in all rows before they print any.
    sheet: Option<Sheet>,
    profiler: Option<Profiler>,
    /// Buffers to reuse, since fresh memory costs a page fault for every 4 KiB of output.
    spare: Mutex<Vec<Vec<u8>>>,
}

fn selection(query: &Query, format: &Format) -> Selection {
    let plain = |name: &String| {
        query.selection(name).cloned().unwrap_or(Selected { name: name.clone(), ..Selected::default() })
    };
    match format {
        Format::Template { pieces, .. } => {
            let behind = |name: &String| query.selected.iter().find(|selected| selected.label() == name).cloned();
            let field = |piece: &Piece| match piece {
                Piece::Field { name, .. } => Some(behind(name).unwrap_or_else(|| plain(name))),
                Piece::Text(_) => None,
            };
            Selection::new(query, pieces.iter().filter_map(field).collect(), false, &[])
        }
        Format::Tree { path, .. } => {
            let columns =
                query.selected.iter().filter(|selected| selected.name != PATH && !path.contains(&selected.name));
            Selection::new(query, columns.cloned().collect(), query.selects_everything(), path)
        }
        _ => Selection::new(query, query.selected.clone(), query.selects_everything(), &[]),
    }
}

impl Printer {
    pub fn new(query: &Query) -> Printer {
        let format = query.format.clone().unwrap_or(Format::Cali);
        let needs_all = matches!(format, Format::Table(_) | Format::Tree { .. } | Format::JsonSplit);
        Printer {
            streams: !needs_all && query.order.is_empty(),
            selection: selection(query, &format),
            query: query.clone(),
            sheet: matches!(format, Format::Csv | Format::Parquet).then(|| Sheet::new(query)),
            profiler: match &format {
                Format::Folded { path } | Format::Html { path } => Some(Profiler::new(query, path, None)),
                _ => None,
            },
            format,
            has_started: false,
            printed: 0,
            writer: Writer::default(),
            spare: Mutex::default(),
        }
    }

    pub fn catch_up(&mut self, metadata: &Metadata) {
        if self.format != Format::Cali {
            self.selection.finder.catch_up(metadata);
        }
    }

    pub fn has_lines(&self) -> bool {
        matches!(self.format, Format::Expand | Format::Json(_) | Format::Template { .. })
    }

    pub fn needs_globals(&self) -> bool {
        matches!(
            self.format,
            Format::Cali | Format::Html { .. } | Format::Json(crate::Json { layout: JsonLayout::Object, .. })
        )
    }

    fn room(&self) -> usize {
        self.query.limit.map_or(usize::MAX, |limit| limit - self.printed)
    }

    pub fn is_full(&self) -> bool {
        self.room() == 0
    }

    pub fn empty_lines(&self) -> Lines {
        Lines { text: self.spare.lock().ok().and_then(|mut spare| spare.pop()).unwrap_or_default(), ..Lines::default() }
    }

    /// Returns the number of the line's layout, which may be passed back as `known` for a record of the same shape.
    #[inline]
    pub fn render(&self, record: Record<'_>, known: Option<usize>, metadata: &Metadata, lines: &mut Lines) -> usize {
        let lay_out = || match &self.format {
            Format::Json(options) => Line::json(*options, &self.selection, record, metadata),
            Format::Template { pieces, .. } => Line::template(pieces, &self.selection, record, metadata),
            _ => Line::expand(&self.selection, record, metadata),
        };
        let number = known.unwrap_or_else(|| lines.shapes.number(record, lay_out));
        let line = &lines.shapes.known[number];
        if !line.is_empty() {
            line.fill(record, &mut lines.text);
            lines.count += 1;
            if self.query.limit.is_some() {
                lines.ends.push(lines.text.len());
            }
        }
        number
    }

    fn start(&mut self, out: &mut dyn Write) -> io::Result<()> {
        match &self.format {
            _ if std::mem::replace(&mut self.has_started, true) => Ok(()),
            Format::Json(options) => out.write_all(json::opening(*options).as_bytes()),
            Format::Template { title: Some(title), .. } => writeln!(out, "{title}"),
            _ => Ok(()),
        }
    }

    pub fn print_lines(&mut self, mut lines: Lines, out: &mut dyn Write) -> io::Result<()> {
        let count = lines.count.min(self.room());
        if count > 0 {
            self.start(out)?;
            let first_comma = if self.printed == 0 && matches!(self.format, Format::Json(_)) { ",\n".len() } else { 0 };
            out.write_all(&lines.text[first_comma..lines.ends.get(count - 1).copied().unwrap_or(lines.text.len())])?;
            self.printed += count;
        }
        lines.text.clear();
        if let Ok(spare) = self.spare.get_mut() {
            spare.push(lines.text);
        }
        Ok(())
    }

    /// Prints rows in one of the formats that need no other row.
    pub fn print_rows<'a>(
        &mut self,
        rows: impl Iterator<Item = Record<'a>>,
        metadata: &Metadata,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let mut rows = rows.peekable();
        while self.has_lines() && rows.peek().is_some() && !self.is_full() {
            self.catch_up(metadata);
            let mut lines = self.empty_lines();
            rows.by_ref().take(1024).for_each(|row| _ = self.render(row, None, metadata, &mut lines));
            self.print_lines(lines, out)?;
        }
        let mut text = Vec::new();
        for row in rows.take(if self.is_full() { 0 } else { usize::MAX }) {
            self.printed += match (&mut self.sheet, &mut self.profiler) {
                (Some(sheet), _) => sheet.add(row, metadata)?.into(),
                (_, Some(profiler)) => {
                    // It sees to LIMIT itself, since a region's own value depends on the rows of others.
                    profiler.add(row, metadata);
                    0
                }
                _ => {
                    self.writer.snapshot(metadata, row, &mut text);
                    1
                }
            };
            if self.is_full() {
                break;
            }
            drain(&mut text, out)?;
        }
        out.write_all(&text)
    }

    /// Prints the rows that were held back, and whatever ends the output.
    pub fn finish(
        mut self,
        mut rows: Vec<Record<'_>>,
        globals: &Records,
        unused: &[NodeId],
        metadata: &Metadata,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        self.catch_up(metadata);
        // The order of a table's columns does not depend on that of its rows.
        let has_open_columns = matches!(self.format, Format::Table(_)) && self.selection.has_everything();
        let unsorted = if has_open_columns && !self.query.order.is_empty() { rows.clone() } else { Vec::new() };
        if !matches!(self.format, Format::Tree { .. }) || self.query.limit.is_some() {
            rows = sorted(rows, &self.query.order, metadata);
        }
        let (run, mut text) = (merged(globals), Vec::new());
        if let Format::Table(options) | Format::Tree { grid: options, .. } = &self.format
            && options.print_globals
        {
            grid::push_globals(run.view(), metadata, &mut text);
            out.write_all(&std::mem::take(&mut text))?;
        }
        match self.format.clone() {
            Format::Cali => {
                self.print_rows(rows.into_iter(), metadata, out)?;
                if !globals.is_empty() {
                    self.writer.globals(metadata, run.view(), &mut text);
                }
            }
            Format::Csv | Format::Parquet | Format::Folded { .. } | Format::Html { .. } => {
                self.print_rows(rows.into_iter(), metadata, out)?;
                match (&self.format, self.sheet.take(), self.profiler.take().map(Profiler::finish)) {
                    (Format::Csv, Some(sheet), _) => csv::print(sheet, out)?,
                    (_, Some(sheet), _) => sheet::PARQUET.get().ok_or(io::ErrorKind::Unsupported)?(sheet, out)?,
                    (Format::Folded { .. }, _, Some(profile)) => folded::print(&profile, out)?,
                    (_, _, profile) => Page::of_run(profile.unwrap_or_default(), globals, metadata).write(out)?,
                }
            }
            Format::JsonSplit => {
                json_split::print(&self.selection, &rows[..rows.len().min(self.room())], run.view(), metadata, out)?
            }
            Format::Table(options) => {
                let style =
                    Style { is_tree: false, shows_incidental: false, width_limit: options.column_width.unwrap_or(60) };
                let mut columns = Columns::new(&self.selection, metadata, style);
                unsorted.into_iter().for_each(|row| columns.notice(row));
                let shown: Vec<_> = rows.into_iter().filter(|&row| columns.measure(row)).take(self.room()).collect();
                columns.push_headings(&mut text);
                for row in shown {
                    columns.push_row(row, &mut text);
                    text.push(b'\n');
                    drain(&mut text, out)?;
                }
            }
            Format::Tree { path, grid: options } => {
                let width_limit = options.column_width.unwrap_or(48);
                let style = Style { is_tree: true, shows_incidental: self.query.select_all, width_limit };
                let layout = tree::Layout { path: &path, order: &self.query.order, width_limit, limit: self.room() };
                tree::print(&layout, Columns::new(&self.selection, metadata, style), &rows, metadata, out)?;
            }
            Format::Expand | Format::Json(_) | Format::Template { .. } => {
                self.print_rows(rows.into_iter(), metadata, out)?;
                self.start(out)?;
                if let Format::Json(options) = self.format {
                    text = json::closing(options, &self.selection, run.view(), unused, metadata);
                }
            }
        }
        out.write_all(&text)
    }
}

/// The globals of all streams as one record, without repeats.
fn merged(globals: &Records) -> RecordBuf {
    let (mut run, mut nodes, mut values) = (RecordBuf::default(), HashSet::new(), HashSet::new());
    for record in globals.iter() {
        run.nodes.extend(record.nodes.iter().filter(|&&id| nodes.insert(id)));
        record.values().filter(|&pair| values.insert(pair)).for_each(|(attribute, value)| run.push(attribute, value));
    }
    run
}
