//! The regions of all runs in one tree, with what has happened to each.

use std::collections::BTreeSet;

use caliper_query::Facts;

use super::runs::Runs;
use super::{Arguments, noise};

/// Without repeats, a change of so many percent counts as significant, unless `--fail-above` names less.
const WITHOUT_REPEATS: f64 = 10.0;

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
    pub parent: usize,
    pub name: String,
    pub depth: usize,
    /// The mean of the runs, with the regions inside, unless no run has it.
    pub total: [Option<f64>; 2],
    pub own: [f64; 2],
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

    pub fn size(&self) -> f64 {
        self.total.iter().flatten().fold(0.0, |greatest, total| total.abs().max(greatest))
    }
}

pub(super) struct Comparison {
    pub names: [String; 2],
    pub run_counts: [usize; 2],
    pub metric: String,
    pub is_time: bool,
    /// Each comes after its parent. Number 0 is the whole.
    pub rows: Vec<Row>,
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
        (!is_same && !VOLATILE.contains(&name.as_str())).then(|| [name.clone(), base.join(", "), new.join(", ")])
    };
    names.into_iter().filter_map(compare).collect()
}

impl Comparison {
    pub fn new(arguments: &Arguments, names: [String; 2], Runs { summary, facts, is_elapsed }: Runs) -> Comparison {
        let (run_counts, mut rows) = (summary.run_counts, Vec::<Row>::with_capacity(summary.regions.len()));
        for region in &summary.regions {
            rows.push(Row {
                parent: region.parent,
                name: region.name.clone(),
                depth: rows.get(region.parent).map_or(0, |parent| parent.depth + 1),
                total: [0, 1].map(|side| region.totals[side].mean(run_counts[side])),
                own: [0, 1].map(|side| region.own[side] / run_counts[side] as f64),
                ..Row::default()
            });
        }
        let least = rows[0].total.map(|whole| whole.unwrap_or(0.0).abs() * arguments.negligible / 100.0);
        for row in &mut rows {
            row.is_negligible = row.total.iter().zip(least).all(|(total, least)| total.unwrap_or(0.0).abs() < least);
        }
        let least_change =
            (run_counts == [1, 1]).then(|| arguments.fail_above.unwrap_or(f64::MAX).min(WITHOUT_REPEATS));
        let is_beyond =
            |row: &Row, percent: f64| row.change().map_or(row.difference() != 0.0, |change| change.abs() > percent);
        if let Some(least_change) = least_change {
            rows.iter_mut().for_each(|row| row.is_significant = !row.is_negligible && is_beyond(row, least_change));
        } else {
            let p_values: Vec<_> =
                summary.regions.iter().map(|region| noise::p_value(region.totals, run_counts)).collect();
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
        let mut failures: Vec<_> = (0..rows.len()).filter(|&number| fails(&rows[number])).collect();
        failures.sort_by(|&left, &right| rows[right].difference().total_cmp(&rows[left].difference()));
        let ((metric, is_time), time) = (summary.metric, TIMES[usize::from(is_elapsed)]);
        Comparison {
            names,
            run_counts,
            metric: metric.filter(|_| arguments.metric.is_some()).unwrap_or(time.to_owned()),
            is_time,
            rows,
            facts: differing_facts(&facts),
            least_change,
            fail_above: arguments.fail_above,
            failures,
        }
    }

    /// The names of a region and of those around it, with `/` between them, but no more than `levels`.
    pub fn path(&self, number: usize, levels: usize) -> String {
        let outward =
            std::iter::successors(Some(number), |&inner| Some(self.rows[inner].parent)).take_while(|&outer| outer > 0);
        let names: Vec<_> = outward.take(levels).map(|outer| self.rows[outer].name.as_str()).collect();
        if number == 0 { "(all)".to_owned() } else { names.into_iter().rev().collect::<Vec<_>>().join("/") }
    }

    /// The regions in the order of a tree, the greater of two siblings first.
    pub fn in_order(&self) -> Vec<usize> {
        let (mut children, mut order, mut waiting) = (vec![Vec::new(); self.rows.len()], Vec::new(), vec![0]);
        (1..self.rows.len()).rev().for_each(|number| children[self.rows[number].parent].push(number));
        while let Some(number) = waiting.pop() {
            order.extend((number > 0).then_some(number));
            children[number].sort_by(|&left, &right| self.rows[left].size().total_cmp(&self.rows[right].size()));
            waiting.append(&mut children[number]);
        }
        order
    }
}
