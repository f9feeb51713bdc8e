//! Applies a query to records.
//!
//! Records are added in *batches*. A batch only reads the run and the tree, so many can be filled at once. The run
//! then absorbs their parts one by one; in the order of the input, the result does not depend on who filled them. On one
//! thread, a query that aggregates needs no batches.

use std::io::{self, Write};

use caliper_format::{Metadata, NodeId, Record, Records};

use crate::aggregate::{Aggregator, export};
use crate::batch::Observed;
use crate::compute::Formula;
use crate::filter::Test;
use crate::finder::{Finder, ValueLocation};
use crate::format::{Intake, Printer};
use crate::measures::Measures;
use crate::notes::{self, Expectation};
use crate::transfer::misfit;
use crate::variables::Variables;
use crate::{Batch, Decoder, Let, Notes, Part, Query, Statistic};

/// A query at work.
#[derive(Debug)]
pub struct Run {
    query: Query,
    pub(crate) finder: Finder,
    pub(crate) formulas: Vec<Formula>,
    pub(crate) tests: Vec<Test>,
    pub(crate) aggregator: Option<Aggregator>,
    pub(crate) printer: Printer,
    /// Records that follow the result as they are.
    appended: Vec<Records>,
    /// By slot: whether LET may put a value there.
    pub(crate) is_computed: Vec<bool>,
    expectations: Vec<Expectation>,
    pub(crate) observed: Observed,
    /// The [`Variables`] of the latest record that had no batch.
    pub(crate) places: Vec<ValueLocation>,
    pub(crate) computed: Vec<bool>,
    /// The results that 64 bits could not hold.
    overflowed: Vec<String>,
    /// A sentence for each part of the input that is missing or damaged, for the formats that say so.
    pub losses: Vec<String>,
}

impl Run {
    /// Starts a query. Its own attributes are added to `metadata`.
    pub fn new(query: &Query, metadata: &mut Metadata) -> Run {
        let (query, mut finder) = (query.with_aliases_resolved(), Finder::default());
        let measures = Measures::new(&query, metadata);
        let formula = |computed: &Let| {
            Formula::new(computed, &measures.of_computed(&computed.target), &query, &mut finder, metadata)
        };
        let formulas: Vec<_> = query.lets.iter().map(formula).collect();
        let tests = query.conditions.iter().map(|condition| Test::new(condition, &mut finder)).collect();
        let aggregator = (!query.aggregations.is_empty()).then(|| Aggregator::new(&query, &mut finder));
        let expectations = notes::expectations(&query, &mut finder);
        let is_computed =
            (0..finder.slot_count()).map(|slot| formulas.iter().any(|formula| formula.target == slot)).collect();
        let observed = Observed { seen: vec![false; finder.slot_count()], ..Observed::default() };
        Run {
            printer: Printer::new(&query),
            query: query.clone(),
            places: vec![ValueLocation::Missing; finder.slot_count()],
            computed: vec![false; finder.slot_count()],
            finder,
            formulas,
            tests,
            aggregator,
            appended: Vec::new(),
            is_computed,
            expectations,
            observed,
            overflowed: Vec::new(),
            losses: Vec::new(),
        }
    }

    /// Learns the nodes that were added to the tree. Call it before a batch gets records that use them.
    pub fn catch_up(&mut self, metadata: &mut Metadata) {
        self.finder.catch_up(metadata);
        self.formulas.iter_mut().for_each(|formula| formula.catch_up(&self.finder, metadata));
        self.tests.iter_mut().for_each(|test| test.catch_up(&self.finder, metadata));
        match &mut self.aggregator {
            Some(aggregator) => aggregator.catch_up(&self.finder, metadata),
            None => self.printer.formatter.catch_up(metadata),
        }
    }

    /// Whether the result can depend on the immediate values of an attribute, which the run has caught up with.
    pub fn reads(&self, attribute: NodeId, metadata: &Metadata) -> bool {
        !self.finder.answers(attribute, metadata).is_empty()
            || self.aggregator.as_ref().is_none_or(|aggregator| aggregator.groups_by_class_of(attribute, metadata))
    }

    /// Whether the format tells the streams of the input apart.
    pub(crate) fn follows_streams(&self) -> bool {
        self.printer.intake == Intake::Merged && self.aggregator.is_none()
    }

    /// Says that the next part is of another file.
    pub fn begin_source(&mut self, name: impl FnOnce() -> String) {
        if self.follows_streams() {
            self.printer.formatter.begin_source(&name());
        }
    }

    /// An empty batch.
    pub fn batch<'a>(&'a self, metadata: &'a Metadata) -> Batch<'a> {
        Batch::new(self, metadata)
    }

    /// Takes in the next part of the input. What can be printed already goes to `out`.
    pub fn absorb(&mut self, part: Part, metadata: &mut Metadata, out: &mut dyn Write) -> io::Result<()> {
        self.observe(part.observed);
        if let Some(aggregator) = &mut self.aggregator {
            aggregator.merge(&part.groups, metadata);
            return Ok(());
        }
        self.printer.print_lines(part.lines, out)?;
        self.printer.add(part.records, &part.stream_ends, metadata, out)
    }

    fn observe(&mut self, more: Observed) {
        let observed = &mut self.observed;
        observed.any_record |= more.any_record;
        observed.overflowed |= more.overflowed;
        observed.seen.iter_mut().zip(more.seen).for_each(|(seen, now)| *seen |= now);
        observed.computed.extend(more.computed);
        observed.computed.sort_unstable();
        observed.computed.dedup();
    }

    /// Applies LET to a record whose nodes the run knows, and returns the answer of WHERE.
    #[inline]
    pub(crate) fn passes(&mut self, record: Record<'_>, metadata: &Metadata) -> bool {
        let Run { finder, formulas, tests, observed, places, computed, .. } = self;
        finder.locate(record, metadata, places);
        observed.any_record = true;
        for (seen, place) in observed.seen.iter_mut().zip(&*places) {
            *seen |= !matches!(place, ValueLocation::Missing);
        }
        formulas.iter().for_each(|formula| computed[formula.target] = false);
        let mut variables = Variables { record, metadata, finder, places, computed };
        formulas.iter().for_each(|formula| formula.apply(&mut variables, &mut observed.overflowed));
        tests.iter().all(|test| test.passes(&variables))
    }

    /// Adds records on the calling thread.
    pub fn add_all<'a>(
        &mut self,
        records: impl IntoIterator<Item = Record<'a>>,
        metadata: &mut Metadata,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        self.catch_up(metadata);
        let mut records = records.into_iter().peekable();
        while let Some(record) = records.next_if(|_| self.aggregator.is_some()) {
            if self.passes(record, metadata)
                && let Run { aggregator: Some(aggregator), finder, places, computed, .. } = self
            {
                aggregator.take_key(&Variables { record, metadata, finder, places, computed });
                let group = aggregator.settle(metadata);
                aggregator.add_settled(&Variables { record, metadata, finder, places, computed }, group);
            }
        }
        while records.peek().is_some() {
            // So many stay in the cache.
            let mut batch = self.batch(metadata);
            records.by_ref().take(256).for_each(|record| batch.add(record));
            let part = batch.finish();
            self.absorb(part, metadata, out)?;
        }
        Ok(())
    }

    /// For a query that aggregates: all that it has so far, for [`Run::import`] in another process.
    pub fn export(&mut self, metadata: &mut Metadata) -> Vec<u8> {
        let Observed { any_record, seen, overflowed, .. } = &self.observed;
        let bytes = postcard::to_stdvec(&(any_record, seen, overflowed)).unwrap_or_default();
        match &mut self.aggregator {
            Some(aggregator) => aggregator.export(&self.query, metadata, bytes),
            None => bytes,
        }
    }

    /// Takes in what a run of the same query has exported, as if its records came next.
    pub fn import(&mut self, bytes: &[u8], metadata: &mut Metadata) -> io::Result<()> {
        let ((any_record, seen, overflowed), groups) = postcard::take_from_bytes(bytes).map_err(|_| misfit())?;
        let (keys, mut cells) = export::split(groups).ok_or_else(misfit)?;
        self.observe(Observed { any_record, seen, overflowed, computed: Vec::new() });
        self.computed.fill(false);
        let mut keys = Decoder::new(keys);
        while let Some(batch) = keys.next_batch(metadata)? {
            self.catch_up(metadata);
            let Run { aggregator: Some(aggregator), finder, places, computed, .. } = self else { return Err(misfit()) };
            for record in batch.iter() {
                finder.locate(record, metadata, places);
                aggregator.take_key(&Variables { record, metadata, finder, places, computed });
                aggregator.import(&mut cells, metadata).ok_or_else(misfit)?;
            }
        }
        if cells.is_empty() { Ok(()) } else { Err(misfit()) }
    }

    /// Prints the result as a query would that selects less. Call it before the result has any row.
    pub fn print_as(&mut self, query: &Query) {
        self.printer = Printer::new(&query.with_aliases_resolved());
    }

    /// Adds records that are printed after the result, without passing through the query.
    pub fn append(&mut self, records: Records) {
        self.appended.push(records);
    }

    /// Whether no operator looks beyond its own group, so that groups can be passed on before all records have come.
    pub fn has_independent_groups(&self) -> bool {
        let mut operators = self.query.aggregations.iter().map(|aggregation| aggregation.operator);
        !operators.any(|operator| operator.inclusive || operator.statistic == Statistic::PercentTotal)
    }

    /// Passes the groups so far on to be printed, as `amend` leaves them. No later record may belong to one of them.
    pub fn pass_groups(
        &mut self,
        metadata: &mut Metadata,
        out: &mut dyn Write,
        mut amend: impl FnMut(Records, &Metadata) -> Records,
    ) -> io::Result<()> {
        self.give_groups(metadata, |run, groups, metadata| run.printer.add(amend(groups, metadata), &[], metadata, out))
    }

    fn give_groups(
        &mut self,
        metadata: &mut Metadata,
        mut each: impl FnMut(&mut Run, Records, &mut Metadata) -> io::Result<()>,
    ) -> io::Result<()> {
        let Some(mut aggregator) = self.aggregator.take() else { return Ok(()) };
        let mut overflowed = std::mem::take(&mut self.overflowed);
        aggregator
            .finish(&self.query.clone(), metadata, &mut overflowed, |groups, metadata| each(self, groups, metadata))?;
        (self.aggregator, self.overflowed) = (Some(aggregator), overflowed);
        Ok(())
    }

    /// Whether records are printed as they come, and not only at the end.
    pub fn streams(&self) -> bool {
        self.printer.streams && self.aggregator.is_none()
    }

    /// Whether LIMIT has been reached, so that more input would change nothing.
    pub fn is_satisfied(&self) -> bool {
        self.streams() && self.printer.is_full() && !self.printer.formatter.needs_globals()
    }

    /// Prints the rest of the result. `globals` has a record for each stream of the input.
    pub fn finish(mut self, metadata: &mut Metadata, globals: &Records, out: &mut dyn Write) -> io::Result<Notes> {
        let mut notes = self.close(metadata, |run, groups, metadata| run.printer.add(groups, &[], metadata, out))?;
        std::mem::take(&mut self.appended)
            .into_iter()
            .try_for_each(|records| self.printer.add(records, &[], metadata, out))?;
        let made = self.formulas.iter().flat_map(|formula| &formula.attributes);
        let unused: Vec<_> = made.filter(|id| !self.observed.computed.contains(id)).copied().collect();
        self.printer.finish((globals, &self.losses), &unused, metadata, &mut notes, out)?;
        Ok(notes)
    }

    /// Ends a query that aggregates, and gives its groups to `each` some at a time, for another query to read.
    pub fn into_groups(
        mut self,
        metadata: &mut Metadata,
        mut each: impl FnMut(Records, &mut Metadata) -> io::Result<()>,
    ) -> io::Result<Notes> {
        self.close(metadata, |_, groups, metadata| each(groups, metadata))
    }

    fn close(
        &mut self,
        metadata: &mut Metadata,
        each: impl FnMut(&mut Run, Records, &mut Metadata) -> io::Result<()>,
    ) -> io::Result<Notes> {
        let mut notes = Notes { warnings: self.query.warnings.clone(), ..Notes::default() };
        if self.observed.any_record {
            notes.warnings.extend(notes::warnings(&self.query, &self.expectations, &self.observed.seen, metadata));
        }
        self.overflowed.extend(self.observed.overflowed.then(|| "a sum of LET".to_owned()));
        self.give_groups(metadata, each)?;
        let error = |name| format!("overflow: {name} does not fit in 64 bits, and is given as the nearest double");
        notes.errors = self.overflowed.iter().map(error).collect();
        Ok(notes)
    }
}
