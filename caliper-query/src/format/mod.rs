//! Printing. The layouts are Caliper's, because scripts depend on them.

mod abridge;
mod columns;
pub(crate) mod csv;
mod fields;
mod folded;
mod grid;
mod held;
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

use abridge::Abridger;
use caliper_format::template::Piece;
use caliper_format::{Metadata, NodeId, Record, RecordBuf, Records, Writer};
use columns::{Columns, Style};
use fields::{Selection, Shapes};
use hashbrown::HashSet;
use held::Held;
use line::Line;
use page::Page;
use profile::Profiler;
use sheet::Sheet;

use crate::order::Sorter;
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

impl Lines {
    /// Whether more may be added. A short record can have a very long line, if its path is deep.
    #[inline]
    pub fn has_room(&self) -> bool {
        self.text.len() < 4 << 20
    }
}

#[derive(Debug)]
pub(crate) struct Printer {
    query: Query,
    format: Format,
    selection: Selection,
    /// Whether a record can be printed without the others.
    pub streams: bool,
    has_started: bool,
    /// That of LIMIT, or more than there can be.
    most_rows: usize,
    printed: usize,
    writer: Writer,
    held: Held,
    sorter: Sorter,
    /// For finding out whether a row has any field.
    abridger: Abridger,
    /// For the formats that take in all rows before they print any.
    columns: Option<Columns>,
    tree: Option<tree::Layout>,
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
        let needs_all = match format {
            Format::Table(_) | Format::Tree { .. } | Format::JsonSplit => true,
            Format::Folded { .. } | Format::Html { .. } => query.limit.is_some(),
            _ => false,
        };
        let (style, tree) = match &format {
            Format::Table(grid) => (
                Some(Style { is_tree: false, shows_incidental: false, width_limit: grid.column_width.unwrap_or(60) }),
                None,
            ),
            Format::Tree { path, grid } => {
                let width_limit = grid.column_width.unwrap_or(48);
                let style = Style { is_tree: true, shows_incidental: query.select_all, width_limit };
                (Some(style), Some(tree::Layout::new(path, width_limit)))
            }
            _ => (None, None),
        };
        Printer {
            streams: !needs_all && query.order.is_empty(),
            selection: selection(query, &format),
            query: query.clone(),
            held: Held::default(),
            sorter: Sorter::new(&query.order),
            abridger: Abridger::keeping(1),
            columns: style.map(|style| Columns::new(selection(query, &format), style)),
            tree,
            sheet: matches!(format, Format::Csv | Format::Parquet).then(|| Sheet::new(query)),
            profiler: match &format {
                Format::Folded { path } | Format::Html { path } => Some(Profiler::new(query, path, None)),
                _ => None,
            },
            format,
            has_started: false,
            most_rows: query.limit.unwrap_or(usize::MAX),
            printed: 0,
            writer: Writer::default(),
            spare: Mutex::default(),
        }
    }

    pub fn catch_up(&mut self, metadata: &Metadata) {
        if self.has_lines() || self.format == Format::JsonSplit {
            self.selection.finder.catch_up(metadata);
        }
        if let Some(columns) = &mut self.columns {
            columns.catch_up(metadata);
        }
        if let Some(layout) = &mut self.tree {
            layout.finder.catch_up(metadata);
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
        self.most_rows - self.printed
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

    /// Takes in the next rows of the result, and prints them if they need no others.
    pub fn add(&mut self, records: Records, metadata: &Metadata, out: &mut dyn Write) -> io::Result<()> {
        if self.streams {
            return self.print_rows(records.iter(), metadata, out);
        }
        self.hold(records, metadata);
        Ok(())
    }

    /// Prints rows in one of the formats that need no other row.
    fn print_rows<'a>(
        &mut self,
        rows: impl Iterator<Item = Record<'a>>,
        metadata: &Metadata,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let mut rows = rows.peekable();
        while self.has_lines() && rows.peek().is_some() && !self.is_full() {
            self.catch_up(metadata);
            let mut lines = self.empty_lines();
            for row in rows.by_ref().take(1024) {
                self.render(row, None, metadata, &mut lines);
                if !lines.has_room() {
                    break;
                }
            }
            self.print_lines(lines, out)?;
        }
        let mut text = Vec::new();
        for row in rows.take(if self.is_full() { 0 } else { usize::MAX }) {
            self.printed += match (&mut self.sheet, &mut self.profiler) {
                (Some(sheet), _) => sheet.add(row, metadata)?.into(),
                (_, Some(profiler)) => {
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
        globals: &Records,
        unused: &[NodeId],
        metadata: &Metadata,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        self.catch_up(metadata);
        let held = std::mem::take(&mut self.held);
        // A tree sorts the siblings of each branch itself.
        let is_unsorted = self.tree.is_some() && self.query.limit.is_none();
        let rows = if is_unsorted { held.rows() } else { self.shown(held.rows(), metadata) };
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
            Format::Csv | Format::Parquet => {
                self.print_rows(rows.into_iter(), metadata, out)?;
                let write = if self.format == Format::Csv {
                    Some(csv::print as sheet::SheetWriter)
                } else {
                    sheet::PARQUET.get().copied()
                };
                let (write, sheet) = write.zip(self.sheet.take()).ok_or(io::ErrorKind::Unsupported)?;
                write(sheet, out)?;
            }
            Format::Folded { .. } | Format::Html { .. } => {
                let mut profiler = self.profiler.take().expect("these formats have one");
                let listed: Vec<_> = rows.into_iter().filter_map(|row| profiler.region_of(row, metadata)).collect();
                let mut profile = profiler.take();
                drop(profiler);
                if !self.streams {
                    profile.restrict(&listed);
                }
                match self.format {
                    Format::Folded { .. } => folded::print(&profile, out)?,
                    _ => Page::of_run(profile, globals, metadata).write(out)?,
                }
            }
            Format::JsonSplit => json_split::print(&self.selection, &rows, run.view(), metadata, out)?,
            Format::Table(_) | Format::Tree { .. } => {
                let columns = self.columns.as_mut().expect("these formats have them");
                if let Some(layout) = &self.tree {
                    return tree::print(layout, columns, &mut self.sorter, &rows, metadata, out);
                }
                let shown: Vec<_> = rows.into_iter().filter(|&row| columns.measure(row, metadata)).collect();
                columns.push_headings(&mut text);
                for row in shown {
                    columns.push_row(row, metadata, &mut text);
                    text.push(b'\n');
                    drain(&mut text, out)?;
                }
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
