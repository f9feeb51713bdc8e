//! One run of a program: the mean over its ranks.

use std::collections::BTreeSet;

use caliper_format::measure::{Combining, Measure};

use crate::Frame;
use crate::facts::Origin;
use crate::mean::{Divisor, Mean, Values};
use crate::metrics::{MAIN, Metric, Metrics};
use crate::process::Process;
use crate::stream::Extent;
use crate::table::Table;

/// What a run's main metric is.
#[derive(Clone, Debug)]
pub struct Headline {
    /// What it is called.
    pub title: String,
    /// What is measured, and the unit of what is no time.
    pub(crate) quantity: String,
    pub(crate) unit: Option<String>,
    /// Whether its values are seconds.
    pub is_time: bool,
    /// Whether it is the time of the frames, in whichever attribute.
    pub is_region_time: bool,
    /// Whether it is that time, or else a figure of it such as the greatest of the ranks.
    pub is_of_time: bool,
    /// Whether the time before the first mark and after the last is known, and could not be put into it.
    pub lacks_outside: bool,
    /// Whether the run has no rows that would say what it is.
    pub(crate) is_blank: bool,
    /// Whether the time comes from samples.
    pub is_sampled: bool,
    /// In an overview, the seconds that one sample stands for.
    pub sample_period: Option<f64>,
    /// How its values have been combined.
    pub combining: Combining,
    /// Whether it has come as a sum over ranks.
    pub sums_ranks: bool,
    /// The titles of all the metrics that the run has.
    pub choices: Vec<String>,
}

impl Headline {
    pub(crate) fn of(metric: &Metric, choices: Vec<String>) -> Headline {
        Headline {
            title: metric.title.clone(),
            quantity: metric.measure.quantity.clone(),
            unit: metric.unit.clone(),
            is_time: metric.measure.seconds().is_some(),
            is_region_time: metric.is_region_time(),
            is_of_time: metric.measure.seconds().is_some()
                && [Measure::TIME, Measure::SAMPLED_TIME, Measure::MARKED_TIME].into_iter().any(|time| metric.is(time)),
            lacks_outside: false,
            is_blank: false,
            is_sampled: metric.is(Measure::SAMPLED_TIME),
            sample_period: None,
            combining: metric.measure.combining,
            sums_ranks: metric.sums_ranks,
            choices,
        }
    }

    /// That of a run with no rows, all of whose time is outside the regions.
    pub(crate) fn of_empty_run() -> Headline {
        Headline {
            title: "Time".to_owned(),
            quantity: Measure::TIME.to_owned(),
            unit: None,
            is_time: true,
            is_region_time: true,
            is_of_time: true,
            lacks_outside: false,
            is_blank: false,
            is_sampled: false,
            sample_period: None,
            combining: Combining::Sum,
            sums_ranks: false,
            choices: Vec::new(),
        }
    }

    /// Whether the numbers of two runs are of the same thing.
    pub fn matches(&self, other: &Headline) -> bool {
        self.is_blank || other.is_blank || self.is_region_time && other.is_region_time || self.title == other.title
    }
}

/// How each metric combines over ranks and runs.
pub(crate) fn combinings(metrics: &Metrics, headline: &Headline) -> Vec<Combining> {
    let all = [headline.combining].into_iter().chain(metrics.all[1..].iter().map(|metric| metric.measure.combining));
    let across = |combining| {
        if matches!(combining, Combining::Derived | Combining::SumOfLevels) { Combining::Mean } else { combining }
    };
    all.map(across).collect()
}

/// A frame's value with the frames inside it, and without them.
#[derive(Clone, Copy, Debug)]
pub struct Amount {
    /// The frame's number.
    pub frame: usize,
    /// NaN if it has none.
    pub total: f64,
    /// NaN also if the metric does not add up.
    pub own: f64,
}

/// By row.
pub(crate) fn amounts(table: &Table, metric: usize, combining: Combining) -> Vec<Amount> {
    let totals = combining.is_additive().then(|| table.totals(metric));
    let amount = |(row, &(frame, _)): (usize, &(u32, u32))| {
        let (frame, cell) = (frame as usize, table.get(row, metric));
        match totals.as_ref().map(|totals| totals[row].number(combining)) {
            Some(total) => Amount { frame, total, own: if total.is_nan() { total } else { cell.value } },
            None => Amount { frame, total: cell.number(combining), own: f64::NAN },
        }
    };
    table.frames.iter().enumerate().map(amount).collect()
}

/// See the module.
#[derive(Debug)]
pub struct Run {
    /// The name of its first file.
    pub source: String,
    /// Its main metric.
    pub headline: Headline,
    /// How many ranks its numbers are of.
    pub ranks: usize,
    /// The seconds that its slowest process took, if all files say so.
    pub elapsed: Option<f64>,
    /// The mean CPU time of its processes, if all files say so.
    pub cpu: Option<f64>,
    /// Whether it has the time before the first mark and after the last.
    pub is_whole: bool,
    /// The numbers of its ranks, if its rows have them.
    pub(crate) rank_numbers: Vec<i64>,
    pub(crate) world_size: Option<usize>,
    /// How many streams a query has made it of.
    pub(crate) streams: usize,
    /// Where its rows are, if the profiler has been told.
    pub(crate) extents: Vec<Extent>,
    pub(crate) values: Values,
    combinings: Vec<Combining>,
    /// The metric that has the time for which any thread was in a region.
    on_the_clock: Option<usize>,
}

/// `0 to 3, 7`, from numbers in order.
fn ranges(numbers: &[i64]) -> String {
    const MOST: usize = 6;
    let range = |range: &[i64]| match range {
        [first, _, .., last] => format!("{first} to {last}"),
        _ => range.iter().map(i64::to_string).collect::<Vec<_>>().join(", "),
    };
    let all: Vec<_> =
        numbers.chunk_by(|left, right| left.checked_add(1) == Some(*right)).map(range).take(MOST + 1).collect();
    all[..all.len().min(MOST)].join(", ") + if all.len() > MOST { " and others" } else { "" }
}

impl Run {
    /// How many ranks it has had, even if the files of some are missing.
    pub fn job_size(&self) -> usize {
        self.world_size.unwrap_or(0).max(self.ranks)
    }

    /// The numbers of its ranks as text, if they are known.
    pub(crate) fn rank_list(&self) -> Option<String> {
        match self.ranks {
            _ if !self.rank_numbers.is_empty() => Some(ranges(&self.rank_numbers)),
            ranks if Some(ranks) != self.world_size => None,
            ranks @ ..3 => Some(ranges(&[0, 1][..ranks])),
            ranks => Some(format!("0 to {}", ranks - 1)),
        }
    }

    /// A sentence for each way in which its numbers are not those of one whole run.
    pub fn warnings(&self) -> Vec<String> {
        let size = self.world_size.filter(|size| self.ranks < *size && !self.rank_numbers.is_empty());
        let only = if self.ranks == 1 { "is only rank" } else { "are only ranks" };
        let missing =
            size.map(|size| format!("Of the {size} ranks of the run, there {only} {}.", ranges(&self.rank_numbers)));
        let is_joined = !self.source.is_empty() && self.streams > self.rank_numbers.len().max(1);
        let joined = is_joined.then(|| {
            format!(
                "A query has made {} of {} runs or ranks, and rows of one path are added up.",
                self.source, self.streams
            )
        });
        let outside = self
            .headline
            .lacks_outside
            .then(|| format!("{} lacks the time before the first mark and after the last.", self.headline.title));
        missing.into_iter().chain(joined).chain(outside).collect()
    }

    /// The main metric, for each frame that occurs. The first is the whole.
    pub fn amounts(&self) -> Vec<Amount> {
        amounts(&self.values.table, MAIN, self.combinings[MAIN])
    }

    /// Where times are sums over threads: the same for the time on the clock, on the slowest rank.
    pub fn elapsed_amounts(&self) -> Option<Vec<Amount>> {
        let table = &self.values.table;
        let mut amounts = amounts(table, self.on_the_clock?, Combining::Greatest);
        let mut inside = vec![0.0; amounts.len()];
        for (row, amount) in amounts.iter_mut().enumerate().rev() {
            amount.total = if amount.total.is_nan() { inside[row] } else { amount.total };
            amount.own = (amount.total - inside[row]).max(0.0);
            inside[table.frames[row].1 as usize] += amount.total;
        }
        Some(amounts)
    }
}

/// A run whose ranks are still coming.
#[derive(Debug)]
pub(crate) struct OpenRun {
    run: Run,
    mean: Mean,
}

impl OpenRun {
    pub fn new(source: &str, extents: Vec<Extent>, headline: Headline, origin: &Origin) -> OpenRun {
        let run = Run {
            source: source.to_owned(),
            headline,
            ranks: 0,
            elapsed: Some(0.0),
            cpu: Some(0.0),
            is_whole: true,
            rank_numbers: Vec::new(),
            world_size: origin.world_size,
            streams: origin.streams,
            extents,
            values: Values::default(),
            combinings: Vec::new(),
            on_the_clock: None,
        };
        OpenRun { run, mean: Mean::default() }
    }

    pub fn headline(&self) -> &Headline {
        &self.run.headline
    }

    /// The same run, which may now learn what its main metric is.
    pub fn joined_by(mut self, other: OpenRun) -> OpenRun {
        self.run.extents.extend(other.run.extents);
        if self.run.headline.is_blank {
            self.run.headline = other.run.headline;
        }
        self
    }

    pub fn has_all_ranks(&self) -> bool {
        Some(self.run.ranks) == self.run.world_size
    }

    pub fn add(&mut self, process: Process, origin: &Origin, frames: &[Frame], metrics: &Metrics) {
        let run = &mut self.run;
        run.ranks = run.ranks.saturating_add(process.ranks);
        run.elapsed = run.elapsed.zip(origin.elapsed).map(|(known, own)| known.max(own));
        run.cpu = run.cpu.zip(origin.cpu).map(|(known, own)| known + own);
        run.is_whole &= process.is_whole;
        self.mean.add(process.values, process.rank, frames, &combinings(metrics, &run.headline));
    }

    pub fn close(mut self, metrics: &Metrics) -> Run {
        let (count, combinings) = (self.mean.members.len() as f64, combinings(metrics, &self.run.headline));
        let values = self.mean.take(&combinings, Divisor::All);
        let is_on_the_clock = |&number: &usize| {
            metrics.all[number].is(Measure::ELAPSED)
                && matches!(combinings[number], Combining::Greatest | Combining::Level)
        };
        let on_the_clock = values.table.metrics().find(is_on_the_clock);
        Run {
            cpu: self.run.cpu.map(|sum| sum / count),
            rank_numbers: Vec::from_iter(BTreeSet::from_iter(self.mean.members.into_iter().flatten())),
            on_the_clock,
            values,
            combinings,
            ..self.run
        }
    }
}
