//! Rows that wait for the end of the input, because of ORDER BY or of a format that needs them all.
//!
//! With LIMIT, they are sorted from time to time, and those beyond it are dropped. The sort is stable, and the rows that
//! stay come before all later ones, so the result is that of one sort of all rows.

use caliper_format::{Metadata, Record, Records};
use hashbrown::HashSet;

use super::Printer;
use crate::Format;

/// The least number of new rows that is worth a sort. So many stay in the cache.
const WORTH_SORTING: usize = 4096;

#[derive(Debug, Default)]
pub(super) struct Held {
    parts: Vec<Records>,
    count: usize,
    /// How many rows the last sort has left, plus the levels of paths that it had to look at.
    last_cost: usize,
}

impl Held {
    pub fn rows(&self) -> Vec<Record<'_>> {
        self.parts.iter().flat_map(Records::iter).collect()
    }
}

impl Printer {
    pub(super) fn hold(&mut self, records: Records, metadata: &Metadata) {
        self.catch_up(metadata);
        if let Some(profiler) = &mut self.profiler {
            // A region's values depend on all rows. Those that are held only say which regions come first.
            records.iter().for_each(|row| profiler.add(row, metadata));
        }
        if let (Some(columns), Format::Table(_), false) = (&mut self.columns, &self.format, self.query.order.is_empty())
        {
            // The order of a table's columns does not depend on that of its rows.
            columns.notice(&records, metadata);
        }
        self.held.count += records.len();
        self.held.parts.extend((!records.is_empty()).then_some(records));
        // Waiting for as many new rows as the last sort has cost keeps the time of all sorts in proportion.
        let least = if self.profiler.is_some() { 0 } else { self.most_rows };
        if self.held.count.saturating_sub(WORTH_SORTING) / 2 > least.max(self.held.last_cost) {
            let (held, mut kept) = (std::mem::take(&mut self.held), Records::default());
            self.shown(held.rows(), metadata).into_iter().for_each(|row| kept.push(row));
            self.held = Held { count: kept.len(), last_cost: kept.len() + self.sorter.levels, parts: vec![kept] };
        }
    }

    /// The rows in their order, up to LIMIT. One that the format would pass over does not count.
    pub(super) fn shown<'a>(&mut self, rows: Vec<Record<'a>>, metadata: &Metadata) -> Vec<Record<'a>> {
        let (rows, room) = (self.sorter.sorted(rows, metadata).into_iter(), self.room());
        if let Some(profiler) = &mut self.profiler {
            let mut seen = HashSet::new();
            let is_first =
                |row: &Record<'_>| profiler.region_of(*row, metadata).is_some_and(|found| seen.insert(found));
            rows.filter(is_first).take(room).collect()
        } else if self.query.limit.is_some() {
            rows.filter(|&row| self.shows(row, metadata)).take(room).collect()
        } else {
            rows.collect()
        }
    }

    fn shows(&mut self, row: Record<'_>, metadata: &Metadata) -> bool {
        if let Some(layout) = &self.tree {
            return layout.shows(row, metadata);
        } else if let Some(columns) = &mut self.columns {
            return columns.has_text(row, metadata);
        }
        let selection = match (&mut self.sheet, &self.format) {
            (Some(sheet), _) => sheet.selection(metadata),
            (_, Format::Expand | Format::Json(_)) => &self.selection,
            _ => return true,
        };
        let fields = selection.abridged_fields(row, metadata, &mut self.abridger);
        fields.iter().any(|field| self.format == Format::Expand || !selection.is_incidental(field))
    }
}
