//! Combines processes into a run, and in the same way runs into a profile.

use caliper_format::measure::Combining;

use crate::Frame;
use crate::metrics::MAIN;
use crate::table::Table;

/// The main metric's total on one rank, and that rank if it is known.
pub(crate) type Extreme = (f64, Option<i64>);

/// The least and the greatest.
pub(crate) type Extremes = [Extreme; 2];

pub(crate) const UNKNOWN: Extremes = [(f64::NAN, None); 2];

/// The numbers of a process, a run or a profile.
#[derive(Debug, Default)]
pub(crate) struct Values {
    pub table: Table,
    /// By row, if the spread over ranks is known and wanted.
    pub extremes: Option<Vec<Extremes>>,
}

/// See the module.
#[derive(Debug, Default)]
pub(crate) struct Mean {
    table: Table,
    /// By row: its extremes, and how many of the members they are of.
    extremes: Vec<(Extremes, usize)>,
    lacks_extremes: bool,
    /// For each member, the rank that it is.
    pub members: Vec<Option<i64>>,
    /// By metric: how many members have it.
    pub counts: Vec<usize>,
}

/// By what the sums of the members are divided. One that lacks a frame always counts as 0 there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Divisor {
    /// Their number.
    All,
    /// The number of those that have the metric.
    #[default]
    Measured,
    /// Nothing.
    One,
}

fn widen((known, count): &mut (Extremes, usize), [least, greatest]: Extremes) {
    if *count == 0 || least.0 < known[0].0 || least.0.is_nan() {
        known[0] = least;
    }
    if *count == 0 || greatest.0 > known[1].0 || greatest.0.is_nan() {
        known[1] = greatest;
    }
}

impl Mean {
    /// Counts the members since the last that had this row as 0.
    fn fill_in(&mut self, row: usize) {
        self.extremes.resize(self.extremes.len().max(row + 1), (UNKNOWN, 0));
        if let Some(&rank) = self.members.get(self.extremes[row].1) {
            widen(&mut self.extremes[row], [(0.0, rank); 2]);
            self.extremes[row].1 = self.members.len();
        }
    }

    pub fn add(&mut self, member: Values, rank: Option<i64>, frames: &[Frame], combinings: &[Combining]) {
        self.counts.resize(combinings.len(), 0);
        member.table.metrics().for_each(|metric| self.counts[metric] += 1);
        let rows = self.table.merge(member.table, frames, |metric| combinings[metric]);
        self.lacks_extremes |= member.extremes.is_none();
        for (&row, extremes) in rows.iter().zip(member.extremes.into_iter().flatten()) {
            self.fill_in(row);
            widen(&mut self.extremes[row], extremes);
            self.extremes[row].1 += 1;
        }
        self.members.push(rank);
    }

    pub fn take(&mut self, combinings: &[Combining], divisor: Divisor) -> Values {
        for (metric, &count) in self.counts.iter().enumerate().filter(|(metric, _)| combinings[*metric].is_additive()) {
            let count = match divisor {
                Divisor::One => 1,
                Divisor::Measured if metric != MAIN => count,
                _ => self.members.len(),
            };
            self.table.divide(metric, count as f64);
        }
        let has_extremes = !self.lacks_extremes && (divisor != Divisor::One || self.members.len() == 1);
        let extremes = has_extremes.then(|| {
            (0..self.table.frames.len()).for_each(|row| self.fill_in(row));
            self.extremes.drain(..).map(|(extremes, _)| extremes).collect()
        });
        Values { table: std::mem::take(&mut self.table), extremes }
    }
}
