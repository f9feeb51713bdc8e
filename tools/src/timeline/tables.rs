//! The rows of rocprofv3's files as they were, so that a conversion to CSV changes none of their cells.

use std::path::PathBuf;

use anyhow::Result;
use caliper_core::codec;
use caliper_format::{NodeId, RecordBuf};

use super::spool::{Chunk, Spool};

/// The columns that every row has a place for.
pub(crate) const COLUMNS: [&str; 7] =
    ["Domain", "Function", "Process_Id", "Thread_Id", "Correlation_Id", "Start_Timestamp", "End_Timestamp"];

pub(crate) struct Tables {
    /// [`COLUMNS`], and then all others of the files.
    pub columns: Vec<String>,
    spool: Spool,
    strand: usize,
    chunks: Vec<Chunk>,
}

impl Tables {
    /// What does not fit in memory waits in `folder`.
    pub(super) fn new(folder: PathBuf) -> Tables {
        let mut spool = Spool::new(folder);
        Tables { columns: COLUMNS.map(str::to_owned).into(), strand: spool.new_strand(), spool, chunks: Vec::new() }
    }

    /// The position of a file's column. The kind and the name of a kernel or a copy go where those of a call do.
    pub(super) fn position(&mut self, column: &str) -> usize {
        let column = match column.to_lowercase().as_str() {
            "kind" => "Domain",
            "kernel_name" | "direction" => "Function",
            _ => column,
        };
        self.columns.iter().position(|known| known.eq_ignore_ascii_case(column)).unwrap_or_else(|| {
            self.columns.push(column.to_owned());
            self.columns.len() - 1
        })
    }

    /// Adds a row: cells with their positions.
    pub(super) fn push<'a>(&mut self, cells: impl Iterator<Item = (usize, &'a str)>) -> Result<()> {
        let (mut record, mut bytes) = (RecordBuf::default(), Vec::new());
        cells.for_each(|(position, cell)| record.push(NodeId(position as u32), cell.into()));
        codec::encode(record.view(), &mut bytes);
        self.spool.push(self.strand, 0, &bytes)
    }

    /// After the last row.
    pub(super) fn close(&mut self) {
        self.chunks = self.spool.take(self.strand);
    }

    /// Calls `act` with a cell for each column of each row.
    pub fn read(&self, mut act: impl FnMut(&[String]) -> Result<()>) -> Result<()> {
        let mut cells = vec![String::new(); self.columns.len()];
        self.spool.read(&self.chunks, |_, record| {
            cells.iter_mut().for_each(String::clear);
            for (position, cell) in record.values() {
                cells[position.index()] = String::from_utf8_lossy(cell.parts().2).into_owned();
            }
            act(&cells)
        })
    }
}
