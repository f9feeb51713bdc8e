//! A row for each slice, with the columns of rocprofv3's traces of markers and API calls.

use std::borrow::Cow;
use std::io::Write;

use anyhow::Result;
use caliper_format::text::push_integer;

use crate::command::Output;
use crate::timeline::{Arguments, Name, Sink, Track};

const COLUMNS: [&str; 7] =
    ["Domain", "Function", "Process_Id", "Thread_Id", "Correlation_Id", "Start_Timestamp", "End_Timestamp"];

/// What a slice is of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Domain {
    Marker,
    Mpi,
}

impl Domain {
    pub const ALL: [Domain; 2] = [Domain::Marker, Domain::Mpi];

    pub fn of(name: &Name) -> Domain {
        if name.is_of_mpi() { Domain::Mpi } else { Domain::Marker }
    }

    /// Its name in rows, in summaries, and in the names of files.
    pub fn names(self) -> [&'static str; 3] {
        match self {
            Domain::Marker => ["MARKER_CORE_API", "MARKER_API", "marker_api"],
            Domain::Mpi => ["MPI_API", "MPI_API", "mpi_api"],
        }
    }
}

/// A cell that a spreadsheet takes for text, and not for a formula.
pub(super) fn as_text(name: &str) -> Cow<'_, str> {
    if name.starts_with(['=', '+', '-', '@', '\t', '\r']) { format!("'{name}").into() } else { name.into() }
}

/// Appends cells in quotes, with commas between them.
pub(super) fn push_texts<'a>(out: &mut Vec<u8>, cells: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let mut writer =
        csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Always).buffer_capacity(256).from_writer(&mut *out);
    writer.write_record(cells)?;
    drop(writer);
    out.pop();
    Ok(())
}

pub(crate) struct Csv {
    output: Output,
    bytes: Vec<u8>,
    /// The one domain that gets rows, unless all do.
    only: Option<Domain>,
    /// By name: the first two cells.
    names: Vec<Vec<u8>>,
    /// Slices of all domains are counted, so that no two files of a run have the same id.
    count: u64,
}

impl Csv {
    pub fn new(output: Output, only: Option<Domain>) -> Result<Csv> {
        let mut bytes = Vec::new();
        push_texts(&mut bytes, COLUMNS)?;
        writeln!(bytes)?;
        Ok(Csv { output, bytes, only, names: Vec::new(), count: 0 })
    }
}

impl Sink for Csv {
    fn end(&mut self, track: &Track, [began, time]: [u64; 2], name: &Name, _: Arguments<'_>) -> Result<()> {
        self.count += 1;
        if self.only.is_some_and(|only| only != Domain::of(name)) {
            return Ok(());
        }
        self.names.resize(self.names.len().max(name.id as usize + 1), Vec::new());
        let cells = &mut self.names[name.id as usize];
        if cells.is_empty() {
            push_texts(cells, [Domain::of(name).names()[0], &as_text(&name.text)])?;
        }
        self.bytes.extend_from_slice(cells);
        for number in [track.process.into(), track.thread.into(), self.count, began, time] {
            self.bytes.push(b',');
            push_integer(&mut self.bytes, number);
        }
        self.bytes.push(b'\n');
        self.output.drain(&mut self.bytes, false)
    }

    fn finish(&mut self) -> Result<()> {
        self.output.drain(&mut self.bytes, true)
    }
}
