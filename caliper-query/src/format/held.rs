//! Rows that wait for the end of the input, because of ORDER BY or of a format that needs them all.
//!
//! With LIMIT, they are sorted from time to time, and those beyond it are dropped. The sort is stable, and the rows that
//! stay come before all later ones, so the result is that of one sort of all rows.

use caliper_format::{Metadata, Record, Records};
use hashbrown::HashSet;

use super::spec::{Formatter, Intake};
use crate::order::Sorter;

/// The least number of new rows that is worth a sort. So many stay in the cache.
const WORTH_SORTING: usize = 4096;

#[derive(Debug)]
pub(super) struct Held {
    pub sorter: Sorter,
    limit: Option<usize>,
    parts: Vec<Records>,
    count: usize,
    /// How many rows the last sort has left, plus the levels of paths that it had to look at.
    last_cost: usize,
}

impl Held {
    pub fn new(sorter: Sorter, limit: Option<usize>) -> Held {
        Held { sorter, limit, parts: Vec::new(), count: 0, last_cost: 0 }
    }

    pub fn take(&mut self) -> Vec<Records> {
        std::mem::take(&mut self.parts)
    }

    pub fn add(&mut self, rows: Records, formatter: &mut dyn Formatter, metadata: &Metadata) {
        self.count += rows.len();
        self.parts.extend((!rows.is_empty()).then_some(rows));
        // Waiting for as many new rows as the last sort has cost keeps the time of all sorts in proportion.
        let least = if formatter.intake() == Intake::Merged { 0 } else { self.limit.unwrap_or(usize::MAX) };
        if self.count.saturating_sub(WORTH_SORTING) / 2 > least.max(self.last_cost) {
            let (parts, mut kept) = (self.take(), Records::default());
            let rows = parts.iter().flat_map(Records::iter).collect();
            self.shown(rows, formatter, metadata).into_iter().for_each(|row| kept.push(row));
            (self.count, self.last_cost) = (kept.len(), kept.len() + self.sorter.levels);
            self.parts.push(kept);
        }
    }

    /// The rows in their order, up to LIMIT. One that the format would pass over does not count.
    pub fn shown<'a>(
        &mut self,
        rows: Vec<Record<'a>>,
        formatter: &mut dyn Formatter,
        metadata: &Metadata,
    ) -> Vec<Record<'a>> {
        let (rows, room) = (self.sorter.sorted(rows, metadata).into_iter(), self.limit.unwrap_or(usize::MAX));
        if formatter.intake() == Intake::Merged {
            let mut seen = HashSet::new();
            let is_first = |row: &Record<'_>| formatter.merged_into(*row, metadata).is_some_and(|one| seen.insert(one));
            rows.filter(is_first).take(room).collect()
        } else if self.limit.is_some() {
            rows.filter(|&row| formatter.shows(row, metadata)).take(room).collect()
        } else {
            rows.collect()
        }
    }
}
