//! Gives the rows of a result to its format, in the order of ORDER BY and up to LIMIT.

use std::io::{self, Write};
use std::sync::Mutex;

use caliper_format::{Metadata, NodeId, Record, RecordBuf, Records};

use super::fields::Shapes;
use super::held::Held;
use super::line::Line;
use super::spec::{Ending, Format, Formatter, Intake, drain};
use crate::order::Sorter;
use crate::{Notes, Query};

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
    pub formatter: Box<dyn Formatter>,
    pub intake: Intake,
    /// Whether a record can be dealt with before the others have come.
    pub streams: bool,
    has_started: bool,
    limit: Option<usize>,
    printed: usize,
    held: Held,
    /// Buffers to reuse, since fresh memory costs a page fault for every 4 KiB of output.
    spare: Mutex<Vec<Vec<u8>>>,
}

impl Printer {
    pub fn new(query: &Query) -> Printer {
        let format = query.format.clone().unwrap_or(Format::new(&super::cali::SPEC));
        let formatter = format.spec.create.expect("parsing refuses a format that this program lacks")(&format, query);
        let intake = formatter.intake();
        let needs_all = match intake {
            Intake::Lines | Intake::Rows => false,
            Intake::AllRows | Intake::UnsortedRows => true,
            Intake::Merged => query.limit.is_some(),
        };
        Printer {
            formatter,
            intake,
            streams: !needs_all && query.order.is_empty(),
            has_started: false,
            limit: query.limit,
            printed: 0,
            held: Held::new(Sorter::new(&query.order), query.limit),
            spare: Mutex::default(),
        }
    }

    fn room(&self) -> usize {
        self.limit.unwrap_or(usize::MAX) - self.printed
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
        let number = known.unwrap_or_else(|| lines.shapes.number(record, || self.formatter.line(record, metadata)));
        let line = &lines.shapes.known[number];
        if !line.is_empty() {
            line.fill(record, &mut lines.text);
            lines.count += 1;
            if self.limit.is_some() {
                lines.ends.push(lines.text.len());
            }
        }
        number
    }

    /// Returns how many bytes the next line leaves out.
    fn start(&mut self, out: &mut dyn Write) -> io::Result<usize> {
        if std::mem::replace(&mut self.has_started, true) {
            return Ok(0);
        }
        let (opening, separator) = self.formatter.opening();
        out.write_all(opening.as_bytes()).map(|()| separator.len())
    }

    pub fn print_lines(&mut self, mut lines: Lines, out: &mut dyn Write) -> io::Result<()> {
        let count = lines.count.min(self.room());
        if count > 0 {
            let start = self.start(out)?;
            out.write_all(&lines.text[start..lines.ends.get(count - 1).copied().unwrap_or(lines.text.len())])?;
            self.printed += count;
        }
        lines.text.clear();
        if let Ok(spare) = self.spare.get_mut() {
            spare.push(lines.text);
        }
        Ok(())
    }

    /// Prints one row of a format that [streams](Printer::streams). `lines` keeps the layouts from call to call.
    pub fn print_row(
        &mut self,
        row: Record<'_>,
        metadata: &Metadata,
        lines: &mut Lines,
        out: &mut Vec<u8>,
    ) -> io::Result<()> {
        if self.is_full() {
            return Ok(());
        } else if self.intake == Intake::Rows {
            return self.formatter.print(row, metadata, out).map(|is_shown| self.printed += usize::from(is_shown));
        }
        let line = lines.shapes.get(row, || (self.formatter.line(row, metadata), 0));
        if !line.is_empty() {
            lines.text.clear();
            line.fill(row, &mut lines.text);
            let start = self.start(out)?;
            out.extend_from_slice(&lines.text[start..]);
            self.printed += 1;
        }
        Ok(())
    }

    /// Takes in the next rows of the result, and prints them if they need no others. Each of `stream_ends` has the
    /// number of rows before it, and its globals.
    pub fn add(
        &mut self,
        rows: Records,
        stream_ends: &[(usize, RecordBuf)],
        metadata: &Metadata,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        if rows.is_empty() && stream_ends.is_empty() {
            return Ok(());
        }
        self.formatter.catch_up(metadata);
        if self.streams && self.intake != Intake::Merged {
            return self.print_rows(rows.iter(), metadata, out);
        }
        let mut next = 0;
        for (end, globals) in stream_ends.iter().map(|(end, globals)| (*end, Some(globals))).chain([(rows.len(), None)])
        {
            (std::mem::replace(&mut next, end)..end).for_each(|row| self.formatter.notice(rows.get(row), metadata));
            if let Some(globals) = globals {
                self.formatter.end_stream(globals.view(), metadata);
            }
        }
        if !self.streams {
            self.held.add(rows, &mut *self.formatter, metadata);
        }
        Ok(())
    }

    /// Prints rows in one of the formats that need no other row.
    fn print_rows<'a>(
        &mut self,
        rows: impl Iterator<Item = Record<'a>>,
        metadata: &Metadata,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let (mut rows, mut text) = (rows.peekable(), Vec::new());
        while self.intake == Intake::Lines && rows.peek().is_some() && !self.is_full() {
            let mut lines = self.empty_lines();
            for row in rows.by_ref().take(1024) {
                self.render(row, None, metadata, &mut lines);
                if !lines.has_room() {
                    break;
                }
            }
            self.print_lines(lines, out)?;
        }
        while let Some(row) = rows.next().filter(|_| !self.is_full()) {
            self.printed += usize::from(self.formatter.print(row, metadata, &mut text)?);
            drain(&mut text, out)?;
        }
        out.write_all(&text)
    }

    /// Prints the rows that were held back, and whatever ends the output.
    pub fn finish(
        mut self,
        (globals, losses): (&Records, &[String]),
        unused: &[NodeId],
        metadata: &Metadata,
        notes: &mut Notes,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        self.formatter.catch_up(metadata);
        let parts = self.held.take();
        let mut rows: Vec<_> = parts.iter().flat_map(Records::iter).collect();
        if self.intake != Intake::UnsortedRows || self.limit.is_some() {
            rows = self.held.shown(rows, &mut *self.formatter, metadata);
        }
        if matches!(self.intake, Intake::Lines | Intake::Rows) {
            self.print_rows(rows.drain(..), metadata, out)?;
        }
        self.start(out)?;
        let sorter = &mut self.held.sorter;
        self.formatter.finish(Ending { rows: &rows, globals, losses, metadata, notes, unused, sorter }, out)
    }
}
