//! What the rows of one process come to at the end of their stream.

use caliper_format::measure::{Combining, Measure};

use crate::frames::Frames;
use crate::mean::{Extremes, UNKNOWN, Values};
use crate::metrics::{MAIN, Metric, Metrics};
use crate::table::{Cell, Table};
use crate::{Kind, Purpose};

/// One rank's numbers, or those of a report across ranks.
#[derive(Debug)]
pub(crate) struct Process {
    pub values: Values,
    pub rank: Option<i64>,
    /// How many ranks it stands for.
    pub ranks: usize,
    /// Whether it has the time before the first mark and after the last.
    pub is_whole: bool,
}

/// What holds for all processes of a stream.
pub(crate) struct Closing<'a> {
    pub metrics: &'a Metrics,
    /// The metrics that the stream has, and its main one.
    pub present: Vec<usize>,
    pub main: usize,
    pub purpose: Purpose,
    pub wants_extremes: bool,
    /// How many ranks a row is of, and by how many a sum of means is divided.
    pub ranks: f64,
    pub sums: f64,
    /// The seconds to add outside all regions, and whether they are the mean of several ranks.
    pub unrecorded: Option<f64>,
    pub is_shared: bool,
    /// Whether the row outside all regions has only a part of that time.
    pub has_unrecorded: bool,
}

impl Closing<'_> {
    /// Mends or removes the figures of a report across ranks that do not allow for what it has no row of.
    fn correct_figures(&self, table: &mut Table, frames: &Frames) {
        use Combining::{Derived, GreatestOfSums, Identity, LeastOfSums};
        let is_outside =
            |&(frame, _): &(u32, u32)| self.has_unrecorded && frames.all[frame as usize].kind == Kind::Outside;
        let outside = table.frames.iter().position(is_outside);
        for &number in &self.present {
            let Metric { name, measure, .. } = &self.metrics.all[number];
            let mean = name.strip_prefix("min#").and_then(|input| self.metrics.find(&format!("avg#{input}")));
            if let Some(mean) = mean.filter(|_| measure.combining == LeastOfSums) {
                let lacks_ranks = |table: &Table, row| (1.0..self.ranks).contains(&table.get(row, mean).weight);
                let rows = Vec::from_iter((0..table.frames.len()).filter(|&row| lacks_ranks(table, row)));
                rows.into_iter().for_each(|row| table.cell(row, number).value = 0.0);
            }
            if let Some(row) =
                outside.filter(|_| matches!(measure.combining, LeastOfSums | GreatestOfSums | Derived | Identity))
            {
                *table.cell(row, number) = Cell::default();
            }
        }
    }

    pub fn process(&self, mut table: Table, rank: Option<i64>, frames: &mut Frames) -> Process {
        let Closing { metrics, main, ranks, unrecorded, .. } = *self;
        self.present.iter().for_each(|&metric| settle(&mut table, metric, &metrics.all[metric], self.sums));
        let mut extremes =
            (self.wants_extremes && ranks > 1.0).then(|| extremes_across(&table, main, ranks, metrics)).flatten();
        self.correct_figures(&mut table, frames);
        *table.column(MAIN) = std::mem::take(table.column(main));
        for &number in &self.present {
            if !is_kept(&metrics.all[number], &metrics.all[main], self.purpose) {
                *table.column(number) = Vec::new();
            }
        }
        let outside = unrecorded.filter(|seconds| *seconds > 0.0).map(|seconds| {
            let row = table.row(frames.outside(), &frames.all);
            table.cell(row, MAIN).merge(Cell { value: seconds, weight: 1.0 }, Combining::Sum);
            row
        });
        if self.wants_extremes && rank.is_some() {
            extremes = Some(table.totals(MAIN).iter().map(|total| [(total.value, rank); 2]).collect());
        }
        if let Some((extremes, outside)) = extremes.as_mut().zip(outside).filter(|_| self.is_shared) {
            extremes.resize(table.frames.len(), UNKNOWN);
            (extremes[0], extremes[outside]) = (UNKNOWN, UNKNOWN);
        }
        Process { values: Values { table, extremes }, rank, ranks: ranks as usize, is_whole: unrecorded.is_some() }
    }
}

/// Whether a metric says anything that the main one does not.
fn is_kept(other: &Metric, main: &Metric, purpose: Purpose) -> bool {
    use Combining::{Greatest, Least, Mean};
    let is_asked_for = other.named.is_some() && matches!(other.measure.combining, Least | Greatest | Mean);
    let repeats =
        main.is_region_time() && (other.is_region_time() || other.is(&main.measure.quantity) && !is_asked_for);
    let is_beside_samples = other.is(Measure::MARKED_TIME) && main.is(Measure::SAMPLED_TIME);
    !other.is_hidden && (!repeats || is_beside_samples) && (purpose == Purpose::Showing || other.is(Measure::ELAPSED))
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
