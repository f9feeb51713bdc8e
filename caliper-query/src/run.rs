//! Applies a query to records.
//!
//! Records are added in *batches*. A batch only reads the run and the tree, so many can be filled at once. The run
//! then absorbs their parts one by one; in the order of the input, the result does not depend on who filled them.

use std::io::{self, Write};

use caliper_format::{Metadata, NodeId, Record, RecordBuf, Records};

use crate::aggregate::{Aggregator, Table};
use crate::compute::Formula;
use crate::filter::Test;
use crate::finder::{Finder, Place};
use crate::format::{Lines, Printer};
use crate::notes::{self, Expectation};
use crate::variables::Variables;
use crate::{Notes, Query};

/// A query at work.
#[derive(Debug)]
pub struct Run {
    query: Query,
    finder: Finder,
    formulas: Vec<Formula>,
    tests: Vec<Test>,
    aggregator: Option<Aggregator>,
    printer: Printer,
    /// Records that cannot be printed until all are known.
    held: Vec<Records>,
    expectations: Vec<Expectation>,
    observed: Observed,
}

/// What was noticed about the records.
#[derive(Debug, Default)]
struct Observed {
    any_record: bool,
    /// By slot.
    seen: Vec<bool>,
    /// The attributes of LET that carried a value.
    computed: Vec<NodeId>,
    overflowed: bool,
}

/// Some of the input, being processed.
#[derive(Debug)]
pub struct Batch<'a> {
    run: &'a Run,
    metadata: &'a Metadata,
    part: Part,
    unseen: Vec<usize>,
    places: Vec<Place>,
    computed: Vec<bool>,
    key: Vec<u8>,
    extended: RecordBuf,
}

/// What a batch came to.
#[derive(Debug, Default)]
pub struct Part {
    groups: Table,
    lines: Lines,
    records: Records,
    observed: Observed,
}

impl Run {
    /// Starts a query. Its own attributes are added to `metadata`.
    pub fn new(query: &Query, metadata: &mut Metadata) -> Run {
        let (query, mut finder) = (query.with_aliases_resolved(), Finder::default());
        let formulas =
            query.lets.iter().map(|computed| Formula::new(computed, &query, &mut finder, metadata)).collect();
        let tests = query.conditions.iter().map(|condition| Test::new(condition, &mut finder)).collect();
        let aggregator = (!query.aggregations.is_empty()).then(|| Aggregator::new(&query, &mut finder));
        let expectations = notes::expectations(&query, &mut finder);
        let observed = Observed { seen: vec![false; finder.slot_count()], ..Observed::default() };
        Run {
            printer: Printer::new(&query),
            query,
            finder,
            formulas,
            tests,
            aggregator,
            held: Vec::new(),
            expectations,
            observed,
        }
    }

    /// Learns the nodes that were added to the tree. Call it before a batch gets records that use them.
    pub fn catch_up(&mut self, metadata: &mut Metadata) {
        self.finder.catch_up(metadata);
        self.formulas.iter_mut().for_each(|formula| formula.catch_up(&self.finder, metadata));
        self.tests.iter_mut().for_each(|test| test.catch_up(&self.finder, metadata));
        match &mut self.aggregator {
            Some(aggregator) => aggregator.catch_up(&self.finder, metadata),
            None => self.printer.catch_up(metadata),
        }
    }

    /// An empty batch.
    pub fn batch<'a>(&'a self, metadata: &'a Metadata) -> Batch<'a> {
        let slots = self.finder.slot_count();
        Batch {
            run: self,
            metadata,
            part: Part { lines: self.printer.empty_lines(), ..Part::default() },
            unseen: (0..slots).filter(|&slot| !self.observed.seen[slot]).collect(),
            places: vec![Place::Missing; slots],
            computed: vec![false; slots],
            key: Vec::new(),
            extended: RecordBuf::default(),
        }
    }

    /// Takes in the next part of the input. What can be printed already goes to `out`.
    pub fn absorb(&mut self, part: Part, metadata: &mut Metadata, out: &mut dyn Write) -> io::Result<()> {
        let observed = &mut self.observed;
        observed.any_record |= part.observed.any_record;
        observed.overflowed |= part.observed.overflowed;
        observed.seen.iter_mut().zip(part.observed.seen).for_each(|(seen, now)| *seen |= now);
        observed.computed.extend(part.observed.computed);
        observed.computed.sort_unstable();
        observed.computed.dedup();
        if let Some(aggregator) = &mut self.aggregator {
            aggregator.merge(&part.groups, metadata);
        } else if self.printer.streams {
            self.printer.print_lines(part.lines, out)?;
            self.printer.print_cali(part.records.iter(), metadata, out)?;
        } else if !part.records.is_empty() {
            self.held.push(part.records);
        }
        Ok(())
    }

    /// Adds records on the calling thread, as one batch.
    pub fn add_all<'a>(
        &mut self,
        records: impl IntoIterator<Item = Record<'a>>,
        metadata: &mut Metadata,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        self.catch_up(metadata);
        let mut batch = self.batch(metadata);
        records.into_iter().for_each(|record| batch.add(record));
        let part = batch.finish();
        self.absorb(part, metadata, out)
    }

    /// Whether records are printed as they come, and not only at the end.
    pub fn streams(&self) -> bool {
        self.printer.streams
    }

    /// Whether LIMIT has been reached, so that more input would change nothing.
    pub fn is_satisfied(&self) -> bool {
        self.printer.streams && self.printer.is_full() && !self.printer.needs_globals()
    }

    /// Prints the rest of the result. `globals` has a record for each stream of the input.
    pub fn finish(mut self, metadata: &mut Metadata, globals: &Records, out: &mut dyn Write) -> io::Result<Notes> {
        let notes = self.close(metadata);
        let made = self.formulas.iter().flat_map(|formula| &formula.attributes);
        let unused: Vec<_> = made.filter(|id| !self.observed.computed.contains(id)).copied().collect();
        let rows = self.held.iter().flat_map(Records::iter).collect();
        self.printer.finish(rows, globals, &unused, metadata, out)?;
        Ok(notes)
    }

    /// The groups of a query that aggregates, for another query to read. Nothing is printed.
    pub fn into_groups(mut self, metadata: &mut Metadata) -> (Records, Notes) {
        let notes = self.close(metadata);
        (self.held.pop().unwrap_or_default(), notes)
    }

    fn close(&mut self, metadata: &mut Metadata) -> Notes {
        let mut notes = Notes::default();
        if self.observed.any_record {
            notes.warnings = notes::warnings(&self.query, &self.expectations, &self.observed.seen, metadata);
        }
        let mut overflowed = Vec::from_iter(self.observed.overflowed.then(|| "a sum of LET".to_owned()));
        if let Some(aggregator) = self.aggregator.take() {
            self.held.push(aggregator.finish(&self.query, metadata, &mut overflowed));
        }
        let error = |name| format!("overflow: {name} does not fit in 64 bits, and is given as the nearest double");
        notes.errors = overflowed.into_iter().map(error).collect();
        notes
    }
}

impl Batch<'_> {
    /// Processes a record.
    #[inline]
    pub fn add(&mut self, record: Record<'_>) {
        let Batch { run, metadata, part, .. } = self;
        part.observed.any_record = true;
        run.finder.locate(record, metadata, &mut self.places);
        self.unseen.retain(|&slot| matches!(self.places[slot], Place::Missing));
        let mut variables =
            Variables { record, metadata, finder: &run.finder, places: &mut self.places, computed: &mut self.computed };
        run.formulas.iter().for_each(|formula| variables.computed[formula.target] = false);
        run.formulas.iter().for_each(|formula| formula.apply(&mut variables, &mut part.observed.overflowed));
        if !run.tests.iter().all(|test| test.passes(&variables)) {
            return;
        }
        if let Some(aggregator) = &run.aggregator {
            return aggregator.add(&variables, &mut part.groups, &mut self.key);
        }
        let mut printed = record;
        if !run.formulas.is_empty() {
            let is_replaced = |id| {
                run.finder.answers(id, metadata).iter().any(|&(slot, found)| found.is_own && variables.computed[slot])
            };
            self.extended.assign(record, |id| !is_replaced(id));
            for attribute in run.formulas.iter().filter_map(|formula| formula.append(&variables, &mut self.extended)) {
                if !part.observed.computed.contains(&attribute) {
                    part.observed.computed.push(attribute);
                }
            }
            printed = self.extended.view();
        }
        if run.printer.streams && run.printer.has_lines() {
            run.printer.render(printed, metadata, &mut part.lines);
        } else {
            part.records.push(printed);
        }
    }

    /// Ends the batch.
    pub fn finish(mut self) -> Part {
        self.part.observed.seen = vec![true; self.places.len()];
        self.unseen.iter().for_each(|&slot| self.part.observed.seen[slot] = false);
        self.part
    }
}
