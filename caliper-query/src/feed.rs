//! A query for a caller that has one record at a time, and wants each line as soon as its record has come.

use std::io;

use caliper_format::{Metadata, Record, RecordBuf, Records};

use crate::Run;
use crate::batch::with_computed;
use crate::format::{Intake, Lines};
use crate::variables::Variables;

/// So many records make a batch worth its cost.
const BATCH: usize = 1024;

/// A run, and the scratch space that a batch would have. In steady state a record allocates nothing.
#[derive(Debug)]
pub struct Feed {
    run: Run,
    known_nodes: usize,
    extended: RecordBuf,
    lines: Lines,
    waiting: Records,
}

impl Feed {
    /// Goes on with a run.
    pub fn new(run: Run) -> Feed {
        let (extended, lines, waiting) = Default::default();
        Feed { run, known_nodes: 0, extended, lines, waiting }
    }

    /// Applies LET, and returns the answer of WHERE.
    pub fn passes(&mut self, record: Record<'_>, metadata: &mut Metadata) -> bool {
        if self.known_nodes != metadata.node_count() {
            self.run.catch_up(metadata);
            self.known_nodes = metadata.node_count();
        }
        self.run.passes(record, metadata)
    }

    /// For a query that does not aggregate: the values that LET gives a record.
    pub fn computed(&mut self, record: Record<'_>, metadata: &mut Metadata) -> Record<'_> {
        self.passes(record, metadata);
        let Feed { run: Run { finder, formulas, places, computed, .. }, extended, .. } = self;
        let variables = Variables { record, metadata, finder, places, computed };
        extended.clear();
        formulas.iter().for_each(|formula| _ = formula.append(&variables, extended));
        extended.view()
    }

    /// Takes in a record, and prints it if it needs no other. Returns whether it is time to [`settle`](Feed::settle).
    pub fn add(&mut self, record: Record<'_>, metadata: &mut Metadata, out: &mut Vec<u8>) -> io::Result<bool> {
        if !self.run.streams() || self.run.printer.intake == Intake::Merged {
            self.waiting.push(record);
        } else if self.passes(record, metadata) {
            let Feed {
                run: Run { finder, formulas, places, computed, observed, printer, .. }, extended, lines, ..
            } = self;
            let row =
                with_computed(formulas, &Variables { record, metadata, finder, places, computed }, observed, extended);
            printer.print_row(row, metadata, lines, out)?;
        }
        Ok(self.waiting.len() >= BATCH)
    }

    /// The run, once it has had the records that were waiting.
    pub fn settle(&mut self, metadata: &mut Metadata, out: &mut Vec<u8>) -> io::Result<&mut Run> {
        self.run.add_all(self.waiting.iter(), metadata, out)?;
        self.waiting.clear();
        Ok(&mut self.run)
    }

    /// The same for good.
    pub fn into_run(mut self, metadata: &mut Metadata, out: &mut Vec<u8>) -> io::Result<Run> {
        self.settle(metadata, out)?;
        Ok(self.run)
    }
}
