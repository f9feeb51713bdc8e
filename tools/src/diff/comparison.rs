//! The regions of all runs in one tree, with what has happened to each.

use std::collections::BTreeSet;

use caliper_profile::{Facts, Frame, Headline, Kind, rounded};

use super::runs::Runs;
use super::{Arguments, noise};

/// Without repeats, a change of so many percent counts as significant, unless `--fail-above` names less.
const WITHOUT_REPEATS: f64 = 10.0;

/// The start and the end of a process vary by some milliseconds, so less than this many seconds outside the regions is
/// not significant.
const START_UP_NOISE: f64 = 0.02;

/// The rows after those of the frames.
const WHOLE_RUN: [&str; 2] = ["(elapsed time)", "(CPU time)"];

/// What the metric is called unless the user has chosen it.
pub(super) const TIMES: [&str; 2] = ["Time", "Elapsed time"];

/// Globals that differ between any two runs, or only repeat others.
const VOLATILE: [&str; 14] = [
    "starttime.sec",
    "starttime.nsec",
    "launchdate",
    "launchday",
    "jobid",
    "os.pid",
    "walltime",
    "cputime",
    "systime",
    "elapsed_time",
    "opts:output",
    "opts:outdir",
    "spot.metrics",
    "cali.collection.windows",
];

/// Each pair is of the base and of the new runs.
#[derive(Debug, Default)]
pub(super) struct Row {
    pub frame: Frame,
    pub depth: usize,
    /// The mean of the runs, with the regions inside, unless no run has it.
    pub total: [Option<f64>; 2],
    pub own: [f64; 2],
    /// Whether it is the time outside all regions, and no more than any process takes to start and end.
    pub is_start_up: bool,
    pub is_negligible: bool,
    pub is_significant: bool,
}

impl Row {
    /// In percent, unless it has come or gone, or was 0.
    pub fn change(&self) -> Option<f64> {
        let [base, new] = [self.total[0]?, self.total[1]?];
        if base == new {
            Some(0.0)
        } else {
            Some(100.0 * (new - base) / base.abs()).filter(|change| change.is_finite())
        }
    }

    pub fn difference(&self) -> f64 {
        self.total[1].unwrap_or(0.0) - self.total[0].unwrap_or(0.0)
    }

    /// Whether it is a function whose counts of samples differ by no more than three standard deviations.
    fn is_within_sampling_error(&self, period: f64) -> bool {
        let variance = period * self.total.iter().flatten().sum::<f64>();
        self.frame.kind == Kind::Function && self.difference() * self.difference() <= 9.0 * variance
    }

    pub fn size(&self) -> f64 {
        self.total.iter().flatten().fold(0.0, |greatest, total| total.abs().max(greatest))
    }
}

pub(super) struct Comparison {
    pub names: [String; 2],
    pub run_counts: [usize; 2],
    pub metric: String,
    pub headline: Headline,
    /// Each comes after its parent. Number 0 is the whole. Those from `frame_count` on are the times of the whole run.
    pub rows: Vec<Row>,
    pub frame_count: usize,
    /// The row that gives the verdict on the whole.
    pub whole: usize,
    pub warnings: Vec<String>,
    /// The name of each global that differs, with its values.
    pub facts: Vec<[String; 3]>,
    /// Without repeats: the least change that is significant.
    pub least_change: Option<f64>,
    pub fail_above: Option<f64>,
    /// The rows that are beyond that, the greatest difference first.
    pub failures: Vec<usize>,
}

fn in_order_of_names(lists: Vec<String>) -> Vec<String> {
    lists.iter().map(|list| Vec::from_iter(BTreeSet::from_iter(list.split(','))).join(",")).collect()
}

fn differing_facts([base, new]: &[Facts; 2]) -> Vec<[String; 3]> {
    let names: BTreeSet<_> = base.0.keys().chain(new.0.keys()).collect();
    let compare = |name: &String| {
        let [base, new] = [base, new].map(|facts| facts.0.get(name).cloned().unwrap_or_default());
        // The order of a recipe's options means nothing.
        let [base, new] = if name == "spot.options" { [base, new].map(in_order_of_names) } else { [base, new] };
        let is_same = base.len() == new.len() && base.iter().all(|value| new.contains(value));
        let is_volatile = VOLATILE.contains(&name.as_str()) || name.starts_with("cali.run.");
        (!is_same && !is_volatile).then(|| [name.clone(), base.join(", "), new.join(", ")])
    };
    names.into_iter().filter_map(compare).collect()
}

impl Comparison {
    pub fn new(arguments: &Arguments, names: [String; 2], runs: Runs) -> Comparison {
        let Runs { frames, headline, counts: run_counts, summary, whole, facts, is_elapsed, warnings } = runs;
        let (frame_count, mut rows) = (frames.len(), Vec::<Row>::new());
        let mut sums = summary.into_sums(frame_count);
        sums.extend(whole.sums().filter(|_| headline.is_of_time).into_iter().flatten());
        let of_whole_run = WHOLE_RUN.map(|name| Frame { name: name.to_owned(), ..Frame::default() });
        for (frame, sums) in frames.into_iter().chain(of_whole_run).zip(&sums) {
            let total = [0, 1].map(|side| sums.totals[side].mean(run_counts[side]));
            rows.push(Row {
                depth: rows.get(frame.parent).map_or(0, |parent| parent.depth + 1),
                frame,
                total: total.map(|total| total.map(|total| rounded(total, total))),
                own: [0, 1].map(|side| rounded(sums.own[side] / run_counts[side] as f64, total[side].unwrap_or(0.0))),
                ..Row::default()
            });
        }
        // A level has no whole, and the greatest stands for that.
        let size = |side: usize| {
            rows[..frame_count].iter().filter_map(|row| row.total[side]).map(f64::abs).fold(0.0, f64::max)
        };
        let least = [0, 1].map(|side| size(side) * arguments.negligible / 100.0);
        let outside = rows.iter().find(|row| row.frame.kind == Kind::Outside).map_or(0.0, |row| row.difference().abs());
        for (number, row) in rows.iter_mut().enumerate() {
            let is_noise = match number {
                _ if !headline.is_of_time => false,
                0 => outside < START_UP_NOISE && outside > row.difference().abs() / 2.0,
                _ => {
                    (number >= frame_count || row.frame.kind == Kind::Outside)
                        && row.difference().abs() < START_UP_NOISE
                }
            };
            let is_small =
                row.total.iter().zip(least).all(|(total, least)| total.is_none_or(|total| total.abs() < least));
            row.is_start_up = headline.is_region_time && row.frame.kind == Kind::Outside && row.size() < START_UP_NOISE;
            row.is_negligible = is_noise || is_small && number < frame_count;
        }
        let least_change =
            (run_counts == [1, 1]).then(|| arguments.fail_above.unwrap_or(f64::MAX).min(WITHOUT_REPEATS));
        let is_beyond =
            |row: &Row, percent: f64| row.change().map_or(row.difference() != 0.0, |change| change.abs() > percent);
        if let Some(least_change) = least_change {
            for row in &mut rows {
                let is_chance = headline.sample_period.is_some_and(|period| row.is_within_sampling_error(period));
                row.is_significant = !row.is_negligible && !is_chance && is_beyond(row, least_change);
            }
        } else {
            let p_values: Vec<_> = sums.iter().map(|sums| noise::p_value(sums.totals, run_counts)).collect();
            let threshold = noise::threshold(
                rows.iter().zip(&p_values).filter(|(row, _)| !row.is_negligible).map(|(_, p_value)| *p_value).collect(),
            );
            rows.iter_mut()
                .zip(p_values)
                .for_each(|(row, p_value)| row.is_significant = !row.is_negligible && p_value <= threshold);
        }
        // A region that has only come is no slowdown, since it may have a new name. Those around it tell.
        let fails = |row: &Row| {
            let is_worse = row.is_significant && row.total[0].is_some() && row.difference() > 0.0;
            arguments.fail_above.is_some_and(|percent| is_worse && is_beyond(row, percent))
        };
        // An overview has the time of all threads and processes, of which a faster run may well have more.
        let is_overview = headline.sample_period.is_some() && arguments.metric.is_none();
        let whole = if is_overview && rows.len() > frame_count { frame_count } else { 0 };
        // More CPU time in the same elapsed time is no slowdown.
        let mut failures: Vec<_> =
            (usize::from(whole > 0)..rows.len().min(frame_count + 1)).filter(|&number| fails(&rows[number])).collect();
        failures.sort_by(|&left, &right| rows[right].difference().total_cmp(&rows[left].difference()));
        let metric = if arguments.metric.is_some() { &headline.title } else { TIMES[usize::from(is_elapsed)] };
        Comparison {
            names,
            run_counts,
            metric: metric.to_owned(),
            headline,
            rows,
            frame_count,
            whole,
            warnings,
            facts: differing_facts(&facts),
            least_change,
            fail_above: arguments.fail_above,
            failures,
        }
    }

    /// The names of a region and of those around it, with `/` between them, but no more than `levels`.
    pub fn path(&self, number: usize, levels: usize) -> String {
        let outward = std::iter::successors(Some(number), |&inner| Some(self.rows[inner].frame.parent))
            .take_while(|&outer| outer > 0);
        let names: Vec<_> = outward.take(levels).map(|outer| self.rows[outer].frame.name.as_str()).collect();
        if number == 0 { "(all)".to_owned() } else { names.into_iter().rev().collect::<Vec<_>>().join("/") }
    }

    /// The frames that have the metric in the order of a tree, the greater of two siblings first.
    pub fn in_order(&self) -> Vec<usize> {
        let (mut children, mut order, mut waiting) = (vec![Vec::new(); self.rows.len()], Vec::new(), vec![0]);
        for (number, row) in self.rows[..self.frame_count].iter().enumerate().skip(1).rev() {
            if row.total != [None; 2] || !children[number].is_empty() {
                children[row.frame.parent].push(number);
            }
        }
        while let Some(number) = waiting.pop() {
            order.extend((number > 0).then_some(number));
            children[number].sort_by(|&left, &right| self.rows[left].size().total_cmp(&self.rows[right].size()));
            waiting.append(&mut children[number]);
        }
        order
    }
}
