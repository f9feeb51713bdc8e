//! Adds up the runs of each size, and compares each size with the base.

use std::collections::{BTreeMap, BTreeSet};

use caliper_query::NO_REGION;

use super::axis::{Axis, AxisError, Sizes};
use super::clock::{self, Clock, Tree};
use super::model::{Mode, Point, Scaling, Series, Size};
use super::reader::RunReader;
use super::survey::{FoundRun, Survey};
use super::{findings, functions};
use crate::ranks::Efficiency;
use crate::report::places::depth_first;
use crate::rounded;

const VERSION: u32 = 1;

/// Some values, one from each run that has one.
#[derive(Clone, Copy, Debug, Default)]
struct Sample {
    count: usize,
    sum: f64,
    least: f64,
    greatest: f64,
}

impl Sample {
    fn add(&mut self, value: Option<f64>) {
        let Some(value) = value else { return };
        let least = if self.count == 0 { value } else { self.least.min(value) };
        *self = Sample { count: self.count + 1, sum: self.sum + value, least, greatest: self.greatest.max(value) };
    }

    fn mean(&self) -> Option<f64> {
        (self.count > 0).then(|| rounded(self.sum / self.count as f64, 0.0))
    }
}

/// The whole, a region or a function in the runs of one size.
#[derive(Clone, Copy, Debug, Default)]
struct Tally {
    /// How many runs have it.
    runs: usize,
    /// As the mean over the ranks, and on the slowest rank.
    mean: Sample,
    slowest: Sample,
    efficiencies: [Sample; 3],
}

impl Tally {
    fn add(&mut self, mean: Option<f64>, slowest: Option<f64>, efficiency: Efficiency) {
        let Efficiency { load_balance, communication_efficiency, parallel_efficiency, .. } = efficiency;
        self.runs += 1;
        self.mean.add(mean);
        self.slowest.add(slowest);
        let values = [load_balance, communication_efficiency, parallel_efficiency];
        self.efficiencies.iter_mut().zip(values).for_each(|(sample, value)| sample.add(value));
    }

    /// Its time over so many runs. One that lacks it counts as 0, and one that cannot tell leaves it unknown.
    fn times(&self, is_slowest: bool, runs: usize) -> Option<Sample> {
        let sample = if is_slowest { self.slowest } else { self.mean };
        let least = if sample.count < runs { 0.0 } else { sample.least };
        (sample.count == self.runs && runs > 0).then_some(Sample { count: runs, least, ..sample })
    }
}

/// What the runs of one size come to.
#[derive(Debug, Default)]
struct Sums {
    /// The elapsed time, and that of all regions.
    elapsed: Tally,
    marked: Tally,
    /// With the regions inside, and without them.
    regions: BTreeMap<usize, [Tally; 2]>,
    functions: BTreeMap<String, (Tally, Option<String>)>,
    /// How many runs have functions.
    sampled_runs: usize,
}

/// See the module.
#[derive(Debug)]
pub struct Study {
    mode: Mode,
    runs: Vec<FoundRun>,
    sizes: Sizes,
    /// By run, the number of its size.
    size_of: Vec<usize>,
    sums: Vec<Sums>,
    tree: Tree,
    command: Option<String>,
    warnings: Vec<String>,
    /// The regions that are [`Clock::Repeated`] in any run.
    repeated: BTreeSet<usize>,
}

fn say_once(sentences: &mut Vec<String>, holds: bool, sentence: &str) {
    sentences.extend((holds && !sentences.iter().any(|known| known == sentence)).then(|| sentence.to_owned()));
}

impl Study {
    /// `warn` hears of the runs that are left out, if the others are too few.
    pub fn new(survey: Survey, axis: &Axis, mode: Mode, warn: impl FnMut(&String)) -> Result<Study, AxisError> {
        let (runs, frames, mut warnings) = survey.finish();
        let mut sizes = axis.sort(&runs).inspect_err(|_| warnings.iter().for_each(warn))?;
        let mut size_of = vec![0; runs.len()];
        for (size, group) in sizes.groups.iter().enumerate() {
            group.runs.iter().for_each(|&run| size_of[run] = size);
        }
        warnings.append(&mut sizes.warnings);
        let sums = sizes.groups.iter().map(|_| Sums::default()).collect();
        let tree = Tree::new(frames);
        Ok(Study { mode, runs, sizes, size_of, sums, tree, command: None, warnings, repeated: BTreeSet::new() })
    }

    /// Each has to be read, and given to [`Study::add`].
    pub fn runs(&self) -> &[FoundRun] {
        &self.runs
    }

    /// Takes in the rows of the run with this number.
    pub fn add(&mut self, number: usize, reader: RunReader) {
        let Study { runs, sizes, size_of, sums, tree, command, warnings, repeated, .. } = self;
        let (run, reports, threads) = (&runs[number], reader.finish(), sizes.threads[number]);
        let (report, sums) = (&reports.all, &mut sums[size_of[number]]);
        if sizes.groups[0].runs[0] == number {
            command.clone_from(&report.command);
        }
        warnings.extend(report.warnings.iter().map(|warning| format!("{}: {warning}", run.source)));
        let clocks = clock::clocks(run, &reports, threads, tree);
        let (mut slowest_root, mut has_sums) = (0.0_f64, false);
        for (&(number, region, clock), own) in clocks.regions.iter().zip(clocks.own_times()) {
            let [mean, slowest] = match clock {
                Clock::Known { mean, slowest } => [mean, slowest],
                Clock::Summed | Clock::Repeated => [None; 2],
            };
            repeated.extend((clock == Clock::Repeated).then_some(number));
            let tallies = sums.regions.entry(number).or_default();
            tallies[0].add(mean, slowest, region.efficiency);
            tallies[1].add(own[0], own[1], Efficiency::default());
            slowest_root = slowest_root.max(slowest.unwrap_or(0.0));
            has_sums |= clock == Clock::Summed;
        }
        say_once(warnings, has_sums, findings::SUMMED);
        say_once(warnings, clocks.is_unchecked, findings::UNCHECKED);
        if let Some(elapsed) = report.elapsed.filter(|_| !clocks.regions.is_empty()) {
            let outside = clocks.inside.map(|inside| (elapsed - inside).max(0.0));
            let slowest = outside.filter(|_| report.rank_count == 1);
            let tallies = sums.regions.entry(tree.child(0, NO_REGION)).or_default();
            tallies.iter_mut().for_each(|tally| tally.add(outside, slowest, Efficiency::default()));
        }
        let times = report.samples.as_ref().map(|_| functions::times(&reports, threads));
        say_once(warnings, matches!(times, Some(None)), findings::UNKNOWN_THREADS);
        let sampled = times.iter().flatten().map(|times| times.values().map(|(seconds, _)| seconds).sum()).next();
        sums.sampled_runs += usize::from(sampled.is_some());
        for (name, (seconds, caller)) in times.into_iter().flatten().flatten() {
            let (tally, known) = sums.functions.entry(name.to_owned()).or_default();
            tally.add(Some(seconds), None, Efficiency::default());
            *known = known.take().or(caller.map(str::to_owned));
        }
        let efficiency = report.ranks.as_ref().map(|ranks| ranks.efficiency).unwrap_or_default();
        let marked = clocks.inside.map(|inside| inside.max(slowest_root)).filter(|time| *time > 0.0);
        sums.elapsed.add(None, report.elapsed, efficiency);
        sums.marked.add(None, marked.or(sampled.filter(|_| clocks.regions.is_empty())), efficiency);
    }

    /// How many times as great as the base a size is.
    fn growth(&self, size: usize) -> Option<f64> {
        let groups = &self.sizes.groups;
        Some(groups[size].value? / groups[0].value?)
    }

    /// By size. A tally without runs is of something that the size does not have.
    fn points(&self, tallies: &[Tally], is_slowest: bool, runs: &[usize]) -> Vec<Point> {
        let base = tallies[0].times(is_slowest, runs[0]).and_then(|times| times.mean());
        let point = |(size, tally): (usize, &Tally)| {
            let (times, growth) = (tally.times(is_slowest, runs[size]), self.growth(size));
            let (time, shown) = (times.and_then(|times| times.mean()), times.filter(|_| tally.runs > 0));
            let (ideal, work) = match self.mode {
                Mode::Strong => (base.zip(growth).map(|(base, growth)| base / growth), 1.0),
                Mode::Weak => (base.filter(|_| growth.is_some()), growth.unwrap_or(1.0)),
            };
            let speedup =
                base.zip(time).filter(|(base, time)| base.min(*time) > 0.0).map(|(base, time)| work * base / time);
            let lost = time.zip(ideal).map(|(time, ideal)| rounded(time - ideal, time));
            let [load_balance, communication_efficiency, parallel_efficiency] =
                tally.efficiencies.map(|one| one.mean());
            Point {
                time: shown.and(time),
                least: shown.map(|times| rounded(times.least, 0.0)),
                greatest: shown.map(|times| rounded(times.greatest, 0.0)),
                speedup: speedup.map(|speedup| rounded(speedup, 0.0)),
                efficiency: speedup.zip(growth).map(|(speedup, growth)| rounded(speedup / growth, 0.0)),
                lost,
                self_lost: lost,
                load_balance,
                communication_efficiency,
                parallel_efficiency,
            }
        };
        tallies.iter().enumerate().map(point).collect()
    }

    /// With the slowest rank's times if all runs have them, since a mean hides that one rank does all the work.
    fn series(&self, name: &str, tallies: &[Tally], runs: &[usize]) -> Series {
        let count = |sample: fn(&Tally) -> Sample| tallies.iter().map(|tally| sample(tally).count).sum::<usize>();
        let slowest_rank = count(|tally| tally.slowest) >= count(|tally| tally.mean);
        let sizes = self.points(tallies, slowest_rank, runs);
        Series { name: name.to_owned(), depth: 0, caller: None, slowest_rank, sizes }
    }

    fn regions(&self, runs: &[usize]) -> Vec<Series> {
        let frames = &self.tree.frames;
        let mut all = BTreeMap::new();
        for number in self.sums.iter().flat_map(|sums| sums.regions.keys().copied()) {
            all.entry(number).or_insert_with(|| {
                let tallies = self.sums.iter().map(|sums| sums.regions.get(&number).copied().unwrap_or_default());
                let (totals, own): (Vec<_>, Vec<_>) = tallies.map(|[total, own]| (total, own)).unzip();
                let mut series = self.series(&frames[number].name, &totals, runs);
                let own = self.points(&own, series.slowest_rank, runs);
                series.sizes.iter_mut().zip(own).for_each(|(point, own)| point.self_lost = own.lost);
                series
            });
        }
        all.retain(|number, series| {
            !self.repeated.contains(number) || series.sizes.iter().any(|point| point.time.is_some())
        });
        let mut listed = Vec::from_iter(all.keys().copied());
        let time = |number: &usize| all[number].last().time.unwrap_or(0.0);
        let is_outside = |&number: &usize| frames[number].parent == 0 && frames[number].name == NO_REGION;
        listed.sort_by(|one, other| is_outside(one).cmp(&is_outside(other)).then(time(other).total_cmp(&time(one))));
        let placed = depth_first(&listed, |number| frames[number].parent).into_iter();
        placed.filter_map(|(number, depth)| Some(Series { depth, ..all.remove(&number)? })).collect()
    }

    fn functions(&self) -> Vec<Series> {
        let runs = Vec::from_iter(self.sums.iter().map(|sums| sums.sampled_runs));
        let mut callers = BTreeMap::new();
        for (name, (_, caller)) in self.sums.iter().flat_map(|sums| &sums.functions) {
            let known: &mut Option<&String> = callers.entry(name).or_default();
            *known = caller.as_ref().or(*known);
        }
        let series = |(name, caller): (&String, Option<&String>)| {
            let tally = |sums: &Sums| sums.functions.get(name).map(|(tally, _)| *tally).unwrap_or_default();
            Series { caller: caller.cloned(), ..self.series(name, &Vec::from_iter(self.sums.iter().map(tally)), &runs) }
        };
        let mut all = Vec::from_iter(callers.into_iter().map(series));
        let key = |one: &Series| one.last().lost.or(one.last().time).unwrap_or(0.0);
        all.sort_by(|one, other| key(other).total_cmp(&key(one)));
        all
    }

    /// The report of all runs. `warnings` come before its own.
    pub fn finish(self, mut warnings: Vec<String>) -> Scaling {
        /// More would hide the report.
        const MOST_WARNINGS: usize = 10;
        let Sizes { axis, groups, threads, .. } = &self.sizes;
        let runs = Vec::from_iter(groups.iter().map(|group| group.runs.len()));
        let elapsed = self.sums.iter().all(|sums| sums.elapsed.slowest.count == sums.elapsed.runs);
        let whole = Vec::from_iter(self.sums.iter().map(|sums| if elapsed { sums.elapsed } else { sums.marked }));
        let sizes =
            groups.iter().zip(self.points(&whole, true, &runs)).enumerate().map(|(size, (group, point))| Size {
                label: group.label.clone(),
                value: group.value,
                ideal_speedup: self.growth(size).map(|growth| rounded(growth, 0.0)),
                ranks: self.runs[group.runs[0]].ranks,
                threads: group.runs.iter().find_map(|&run| threads[run]),
                runs: group.runs.iter().map(|&run| self.runs[run].source.clone()).collect(),
                point: Point { self_lost: None, ..point },
            });
        warnings.extend(self.warnings.iter().cloned());
        if let more @ 2.. = warnings.len().saturating_sub(MOST_WARNINGS) {
            warnings.splice(MOST_WARNINGS.., [format!("There are {more} more warnings.")]);
        }
        let mut scaling = Scaling {
            version: VERSION,
            command: self.command.clone(),
            mode: self.mode,
            axis: axis.clone(),
            elapsed,
            warnings,
            notes: Vec::from_iter((!self.repeated.is_empty()).then(|| findings::REPEATED.to_owned())),
            findings: Vec::new(),
            sizes: sizes.collect(),
            regions: self.regions(&runs),
            functions: self.functions(),
        };
        scaling.findings = findings::of(&scaling);
        scaling.notes.splice(..0, findings::notes(&scaling));
        scaling
    }
}
