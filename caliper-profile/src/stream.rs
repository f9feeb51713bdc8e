//! The rows of one stream by rank, and the processes that they come to.

use std::collections::BTreeMap;

use caliper_format::measure::{Combining, Measure};

use crate::facts::Origin;
use crate::frames::{Frames, Row};
use crate::mean::{Extremes, UNKNOWN, Values};
use crate::metrics::{MAIN, Metric, Metrics, RECORDS, Reading};
use crate::table::{Cell, Table};
use crate::{Frame, Headline, Purpose};

#[derive(Debug, Default)]
pub(crate) struct Stream {
    tables: BTreeMap<Option<i64>, Table>,
    /// The most sums that any mean of sums is of.
    most_sums: f64,
}

/// One rank's numbers, or those of a report across ranks.
#[derive(Debug)]
pub(crate) struct Process {
    pub values: Values,
    pub rank: Option<i64>,
    /// How many ranks it stands for.
    pub ranks: usize,
    /// The seconds outside all regions that no row has, if the stream says how long it is.
    pub unrecorded: Option<f64>,
}

/// What a stream is read with.
pub(crate) struct Context<'a> {
    pub frames: &'a mut Frames,
    pub metrics: &'a mut Metrics,
    pub purpose: Purpose,
    /// Whether the query may have left rows out.
    pub is_filtered: bool,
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

impl Stream {
    pub fn is_empty(&self) -> bool {
        self.tables.is_empty()
    }

    pub fn add(
        &mut self,
        row: Row<'_>,
        rank: Option<i64>,
        readings: &[Reading],
        frames: &mut Frames,
        metrics: &Metrics,
    ) {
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
    }

    /// Takes in a later stream of the same process.
    pub fn extend(&mut self, later: Stream, frames: &[Frame], metrics: &Metrics) {
        self.most_sums = self.most_sums.max(later.most_sums);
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

    /// Returns the main metric and the processes, or else the titles of the metrics that there are.
    pub fn close(mut self, origin: &Origin, context: Context<'_>) -> Result<(Headline, Vec<Process>), Vec<String>> {
        let Context { frames, metrics, purpose, is_filtered } = context;
        self.share_out(&frames.all, metrics);
        let mut present = Vec::from_iter(self.tables.values().flat_map(Table::metrics));
        present.sort_unstable();
        present.dedup();
        let has_ranks = !self.tables.contains_key(&None) && !self.is_empty();
        // A mean of more sums than there are processes is one over something else, such as iterations.
        let is_over_ranks = !has_ranks && origin.most_processes.is_none_or(|most| self.most_sums <= most);
        let said = origin.ranks.filter(|_| !has_ranks && (!is_filtered || self.most_sums == 0.0));
        let ranks = if is_over_ranks { said.unwrap_or(1.0).max(self.most_sums) } else { 1.0 };
        let divisor = if is_over_ranks { ranks } else { self.most_sums };
        for &number in &present {
            let Metric { measure, sums_ranks, .. } = &mut metrics.all[number];
            *sums_ranks |= ranks > 1.0 && measure.combining == Combining::Sum;
            if measure.combining == Combining::MeanOfSums && !is_over_ranks && !measure.is_inclusive {
                measure.combining = Combining::Mean;
            }
        }
        let shown = present.iter().map(|&number| &metrics.all[number]).filter(|metric| !metric.is_hidden);
        let titles = || shown.clone().map(|metric| metric.title.clone()).collect();
        let main = metrics.choose(&present).ok_or_else(titles)?;
        let unrecorded = origin.unrecorded.filter(|_| !is_filtered);
        let mut headline = Headline::of(&metrics.all[main], titles());
        if self.is_empty() && origin.elapsed.is_some() {
            headline = Headline::of_empty_run();
            self.tables.insert(None, Table::default());
        }
        let is_clock = metrics.all[main].is(Measure::TIME) && headline.is_region_time || present.is_empty();
        let unrecorded =
            unrecorded.filter(|_| is_clock).map(|mean| if headline.sums_ranks { mean * ranks } else { mean });
        // In a report across ranks, the rank among the globals is only the one that has written it.
        let is_one_process = ranks == 1.0 && (origin.elapsed.is_some() || self.most_sums == 1.0);
        let process = |(rank, mut table): (Option<i64>, Table)| {
            present.iter().for_each(|&metric| settle(&mut table, metric, &metrics.all[metric], divisor));
            let rank = rank.or(origin.rank.filter(|_| is_one_process));
            let is_wanted = purpose == Purpose::Showing && headline.combining.is_additive();
            let across = (is_wanted && ranks > 1.0).then(|| extremes_across(&table, main, ranks, metrics)).flatten();
            *table.column(MAIN) = std::mem::take(table.column(main));
            for &number in present.iter().filter(|&&number| !is_kept(&metrics.all[number], &metrics.all[main], purpose))
            {
                *table.column(number) = Vec::new();
            }
            let mut values = Values { table, extremes: across };
            if let Some(seconds) = unrecorded.filter(|seconds| *seconds > 0.0) {
                let outside = values.table.row(frames.outside(), &frames.all);
                values.table.cell(outside, MAIN).merge(Cell { value: seconds, weight: 1.0 }, Combining::Sum);
                if let Some(extremes) = &mut values.extremes {
                    extremes.resize(values.table.frames.len(), UNKNOWN);
                    extremes[outside] = UNKNOWN;
                }
            }
            if is_wanted && rank.is_some() {
                values.extremes =
                    Some(values.table.totals(MAIN).iter().map(|total| [(total.value, rank); 2]).collect());
            }
            Process { values, rank, ranks: ranks as usize, unrecorded }
        };
        let processes = self.tables.into_iter().map(process).collect();
        Ok((headline, processes))
    }
}

/// Whether a metric says anything that the main one does not.
fn is_kept(other: &Metric, main: &Metric, purpose: Purpose) -> bool {
    use Combining::{Greatest, Least, Mean};
    let is_asked_for = other.named.is_some() && matches!(other.measure.combining, Least | Greatest | Mean);
    let repeats =
        main.is_region_time() && (other.is_region_time() || other.is(&main.measure.quantity) && !is_asked_for);
    !other.is_hidden && !repeats && (purpose == Purpose::Showing || other.is(Measure::ELAPSED))
}

/// Makes a metric's cells what the steps after this one combine.
fn settle(table: &mut Table, number: usize, metric: &Metric, sums: f64) {
    let Measure { combining, is_inclusive, .. } = metric.measure;
    if combining == Combining::MeanOfSums {
        table.divide(number, sums);
    }
    if matches!(combining, Combining::Derived | Combining::SumOfLevels) {
        table.column(number).iter_mut().for_each(|cell| cell.weight = cell.weight.min(1.0));
    }
    if is_inclusive && combining.is_additive() {
        for row in (1..table.column(number).len()).rev() {
            // A region that has no row, or has not ended, is as great as those inside it.
            let (cell, parent) = (table.get(row, number), table.frames[row].1 as usize);
            if cell.value < 0.0 && (cell.weight == 0.0 || metric.measure.seconds().is_some()) {
                table.cell(row, number).value = 0.0;
                table.cell(parent, number).value += if parent > 0 { cell.value } else { 0.0 };
            }
        }
    }
}

/// By row: the extremes of the main metric's total, if a report across ranks has them.
fn extremes_across(table: &Table, main: usize, ranks: f64, metrics: &Metrics) -> Option<Vec<Extremes>> {
    let Measure { quantity, combining: Combining::MeanOfSums, is_inclusive, .. } = &metrics.all[main].measure else {
        return None;
    };
    let column = |combining| {
        let fits = |other: &Metric| other.is(quantity) && other.measure.combining == combining;
        let found = table
            .metrics()
            .find(|&one| fits(&metrics.all[one]) && metrics.all[one].measure.is_inclusive == *is_inclusive)?;
        Some((found, metrics.find(&metrics.all[found].name.replacen('#', ".rank#", 1))))
    };
    let columns = [column(Combining::LeastOfSums)?, column(Combining::GreatestOfSums)?];
    let mut has_children = vec![false; table.frames.len()];
    table.frames.iter().for_each(|&(_, parent)| has_children[parent as usize] = true);
    let of_row = |row| {
        // The least of a sum does not follow from those of its parts.
        if columns.iter().any(|&(metric, _)| table.get(row, metric).weight != 1.0) || has_children[row] && !is_inclusive
        {
            return UNKNOWN;
        }
        let [least, greatest] = columns.map(|(metric, rank)| {
            let rank = rank.map(|rank| table.get(row, rank).number(Combining::Identity)).filter(|rank| !rank.is_nan());
            (table.get(row, metric).value, rank.map(|rank| rank as i64))
        });
        [if table.get(row, main).weight < ranks { (0.0, None) } else { least }, greatest]
    };
    Some((0..table.frames.len()).map(of_row).collect())
}
