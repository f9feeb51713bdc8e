//! The rows of one stream by rank.

use std::collections::{BTreeMap, BTreeSet};

use caliper_format::measure::{Combining, Measure};
use caliper_query::{Condition, Query};

use crate::facts::Origin;
use crate::frames::{Frames, Row};
use crate::metrics::{Metric, Metrics, RECORDS, Reading};
use crate::process::{Closing, Process};
use crate::table::{Cell, Table};
use crate::{Frame, Headline, Kind, Purpose};

#[derive(Debug, Default)]
pub(crate) struct Stream {
    tables: BTreeMap<Option<i64>, Table>,
    /// The most sums that any mean of sums is of.
    most_sums: f64,
    /// Where in the input its rows are.
    pub extents: Vec<Extent>,
}

/// The rows of a file up to a record of globals, or up to its end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Extent {
    /// The number of the file.
    pub source: usize,
    /// How many records of globals it has before these rows.
    pub index: usize,
}

/// What a stream is read with.
pub(crate) struct Context<'a> {
    pub frames: &'a mut Frames,
    pub metrics: &'a mut Metrics,
    pub purpose: Purpose,
    pub filter: Filter,
}

/// What WHERE may leave out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Filter {
    /// Nothing of the main thread.
    None,
    Rows,
    Ranks,
}

impl Filter {
    pub fn of(query: &Query) -> Filter {
        let keeps_main_thread =
            |one: &Condition| (one.negated, &*one.name, &*one.value) == (false, "pthread.is_master", "true");
        if query.conditions.iter().all(keeps_main_thread) {
            Filter::None
        } else if query.chooses_ranks() {
            Filter::Ranks
        } else {
            Filter::Rows
        }
    }
}

/// Whether a row is from the end of something that has no frame, such as an iteration.
fn ends_no_frame(Row { record, metadata }: Row<'_>, frames: &Frames) -> bool {
    let tips = record.nodes.iter().map(|&tip| caliper_format::Tree::node(metadata, tip).attribute);
    let ended = tips.chain(record.value_types().map(|(id, _)| id)).find_map(|id| {
        let name = &metadata.attribute(id).name;
        name.strip_prefix("event.end#").or(name.strip_prefix("event.set#"))
    });
    ended.is_some_and(|name| metadata.find_attribute(name).is_none_or(|ended| !frames.is_in_path(ended.id, metadata)))
}

pub(crate) fn is_timed(readings: &[Reading], metrics: &Metrics) -> bool {
    readings
        .iter()
        .map(|reading| &metrics.all[reading.metric])
        .any(|metric| metric.is(Measure::TIME) || metric.is(Measure::VISIT_TIME))
}

/// Gives each region its own time by the clock, which its functions share as they do its samples.
fn fit_to_clock(table: &mut Table, [sampled, marked]: [usize; 2], frames: &[Frame]) {
    let (mut regions, mut sums) = (Vec::from_iter(0..table.frames.len()), vec![0.0; table.frames.len()]);
    for (row, &(frame, parent)) in table.frames.iter().enumerate().skip(1) {
        if frames[frame as usize].kind == Kind::Function {
            regions[row] = regions[parent as usize];
        }
        sums[regions[row]] += table.get(row, sampled).value;
    }
    for (row, region) in regions.into_iter().enumerate().filter(|(_, region)| *region > 0) {
        let clock = table.get(region, marked);
        if clock.weight > 0.0 && frames[table.frames[region].0 as usize].kind == Kind::Region {
            if sums[region] > 0.0 {
                table.cell(row, sampled).value *= clock.value / sums[region];
            } else if row == region {
                *table.cell(row, sampled) = clock;
            }
        }
    }
}

impl Stream {
    pub fn is_empty(&self) -> bool {
        self.tables.is_empty()
    }

    /// Returns the row's frame.
    pub fn add(
        &mut self,
        row: Row<'_>,
        rank: Option<i64>,
        readings: &[Reading],
        frames: &mut Frames,
        metrics: &Metrics,
    ) -> usize {
        let (table, is_timed) = (self.tables.entry(rank).or_default(), is_timed(readings, metrics));
        let frame = frames.place(row, is_timed);
        let (own, mut around) = (table.row(frame, &frames.all), None);
        table.cell(own, RECORDS).merge(Cell { value: 1.0, weight: 1.0 }, Combining::Increment);
        for &Reading { metric, value, weight } in readings {
            let (&Measure { combining, is_inclusive, .. }, mut place) = (&metrics.all[metric].measure, own);
            if combining == Combining::MeanOfSums {
                self.most_sums = self.most_sums.max(weight);
            }
            let is_visit = metrics.all[metric].is(Measure::VISIT_TIME);
            if is_visit && ends_no_frame(row, frames) {
                continue;
            } else if is_inclusive && combining.is_additive() {
                let outer = match is_visit {
                    true => Some(frames.all[frame].parent).filter(|parent| *parent > 0),
                    false => *around.get_or_insert_with(|| frames.place_around(row, is_timed)),
                };
                if let Some(outer) = outer.map(|outer| table.row(outer, &frames.all)) {
                    table.cell(outer, metric).merge(Cell { value: -value * weight, weight: 0.0 }, combining);
                }
            } else if is_inclusive && frames.has_regions() {
                place = table.row(frames.region(row), &frames.all);
            }
            table.cell(place, metric).merge(Cell { value: value * weight, weight }, combining);
        }
        frame
    }

    /// Whether both have the same numbers, as when a file is given twice.
    pub fn is_copy_of(&self, other: &Stream) -> bool {
        let numbers = |stream| Stream::cells(stream).map(|cell| cell.value.to_bits());
        numbers(self).eq(numbers(other))
    }

    fn has_regions(&self, frames: &[Frame]) -> bool {
        let mut occurring = self.tables.values().flat_map(|table| &table.frames[1..]);
        occurring.any(|&(frame, _)| frames[frame as usize].kind == Kind::Region)
    }

    fn cells(&self) -> impl Iterator<Item = &Cell> {
        self.tables.values().flat_map(|table| table.columns.iter().flatten())
    }

    /// A rank that has marked nothing has no rows, and counts as 0.
    fn add_idle_ranks(&mut self, origin: &Origin) {
        const MOST_RANKS: usize = 1 << 20;
        let count = origin.world_size.filter(|&size| origin.processes() >= size as f64 && size <= MOST_RANKS);
        if !self.is_empty() && !self.tables.contains_key(&None) {
            (0..count.unwrap_or(0) as i64).for_each(|rank| _ = self.tables.entry(Some(rank)).or_default());
        }
    }

    /// Takes in a later stream of the same process.
    pub fn extend(&mut self, later: Stream, frames: &[Frame], metrics: &Metrics) {
        self.most_sums = self.most_sums.max(later.most_sums);
        self.extents.extend(later.extents);
        for (rank, table) in later.tables {
            self.tables.entry(rank).or_default().merge(table, frames, |metric| metrics.all[metric].measure.combining);
        }
    }

    /// Rows from before `MPI_Init` have no rank, and are shared among those that there are.
    fn share_out(&mut self, frames: &[Frame], metrics: &Metrics) {
        let combining = |metric: usize| metrics.all[metric].measure.combining;
        if self.tables.len() > 1
            && let Some(mut shared) = self.tables.remove(&None)
        {
            let sums = Vec::from_iter(shared.metrics().filter(|&metric| combining(metric).is_additive()));
            sums.into_iter().for_each(|metric| shared.divide(metric, self.tables.len() as f64));
            self.tables.values_mut().for_each(|table| drop(table.merge(shared.clone(), frames, combining)));
        }
    }

    /// How many ranks its rows are of, and by how many a sum of means is divided.
    fn size(&self, origin: &Origin, filter: Filter) -> (f64, f64) {
        let has_ranks = !self.tables.contains_key(&None) && !self.is_empty();
        // A mean of more sums than there are processes is one over something else, such as iterations.
        if has_ranks || origin.most_processes.is_some_and(|most| self.most_sums > most) {
            return (1.0, self.most_sums);
        }
        let ranks = origin.ranks.filter(|_| filter != Filter::Ranks).unwrap_or(1.0).max(self.most_sums);
        (ranks, ranks)
    }

    /// Returns the main metric and the processes, or else the titles of the metrics that there are.
    pub fn close(mut self, origin: &Origin, context: Context<'_>) -> Result<(Headline, Vec<Process>), Vec<String>> {
        let Context { frames, metrics, purpose, filter } = context;
        self.share_out(&frames.all, metrics);
        if filter != Filter::Ranks {
            self.add_idle_ranks(origin);
        }
        let is_filtered = filter != Filter::None;
        let present = Vec::from_iter(BTreeSet::from_iter(self.tables.values().flat_map(Table::metrics)));
        let (ranks, sums) = self.size(origin, filter);
        for &number in &present {
            let Metric { measure, sums_ranks, .. } = &mut metrics.all[number];
            let is_sum = matches!(measure.combining, Combining::Sum | Combining::SumOverRanks);
            *sums_ranks |= ranks > 1.0 && is_sum && !origin.is_overview;
            if measure.combining == Combining::MeanOfSums && sums > ranks && !measure.is_inclusive {
                measure.combining = Combining::Mean;
            }
        }
        let shown = present.iter().map(|&number| &metrics.all[number]).filter(|metric| !metric.is_hidden);
        let titles = || shown.clone().map(|metric| metric.title.clone()).collect();
        let main = metrics.choose(&present, is_filtered).ok_or_else(titles)?;
        let mut headline = Headline::of(&metrics.all[main], titles());
        if self.is_empty() && origin.elapsed.is_some() && filter != Filter::Ranks {
            headline = Headline { is_blank: is_filtered, ..Headline::of_empty_run() };
            self.tables.insert(None, Table::default());
        }
        let is_marked = |number: &usize| metrics.all[*number].is(Measure::MARKED_TIME);
        let wants_clock = purpose == Purpose::Comparing && headline.is_sampled && metrics.all[main].named.is_none();
        if let Some(marked) = present.iter().copied().find(is_marked).filter(|_| wants_clock) {
            self.tables.values_mut().for_each(|table| fit_to_clock(table, [main, marked], &frames.all));
        }
        headline.sample_period = origin.frequency.filter(|_| origin.is_overview).map(f64::recip);
        headline.is_sampled &= !(wants_clock && present.iter().any(is_marked) && self.has_regions(&frames.all));
        let is_clock = headline.is_of_time && headline.is_region_time || present.is_empty();
        // A sum is of all the processes behind its rows, and a mean is of one.
        let copies = match headline.combining {
            _ if !is_clock || is_filtered => None,
            Combining::Compound => None,
            _ if present.is_empty() => Some(1.0),
            Combining::MeanOfSums => Some(1.0),
            _ => Some((origin.processes() / self.tables.len() as f64).max(1.0)),
        };
        headline.lacks_outside =
            copies.is_none() && headline.is_of_time && !is_filtered && origin.unrecorded > Some(0.0);
        let closing = Closing {
            metrics,
            present,
            main,
            purpose,
            wants_extremes: purpose == Purpose::Showing && headline.combining.is_additive(),
            ranks,
            sums,
            unrecorded: origin.unrecorded.zip(copies).map(|(mean, copies)| mean * copies),
            has_unrecorded: origin.unrecorded > Some(0.0),
            is_shared: ranks > 1.0 || self.tables.len() > 1,
        };
        // In a report across ranks, the rank among the globals is only the one that has written it.
        let own_rank = origin.rank.filter(|_| ranks == 1.0 && (origin.elapsed.is_some() || self.most_sums == 1.0));
        let processes = self.tables.into_iter().map(|(rank, table)| closing.process(table, rank.or(own_rank), frames));
        Ok((headline, processes.collect()))
    }
}
