//! The first reading of the input: which runs it has, where their rows are, and what their globals say.

use std::collections::BTreeMap;

use caliper_format::{Metadata, Record, globals};
use caliper_query::Query;

use crate::overview::names::VERSION;
use crate::{Extent, Facts, Frame, Profiler, Purpose, Run};

/// One run of the input.
#[derive(Debug)]
pub struct FoundRun {
    /// The name of its first file.
    pub source: String,
    /// Where its rows are, in order.
    pub extents: Vec<Extent>,
    pub(super) facts: Facts,
    pub(super) ranks: usize,
    /// Whether the input tells the time of each region's slowest rank.
    pub(super) has_extremes: bool,
    /// With `nest_threads`: the survey's frames, each with its time on the clock on the slowest rank.
    pub(super) on_the_clock: Vec<(usize, f64)>,
}

impl FoundRun {
    /// A global's value, if it has one that is a positive number.
    pub(super) fn number(&self, name: &str) -> Option<f64> {
        let [value] = self.facts.values(name) else { return None };
        positive(value)
    }

    pub(super) fn is_overview(&self) -> bool {
        !self.facts.values(VERSION).is_empty()
    }
}

pub(super) fn positive(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_normal() && *number > 0.0)
}

/// See the module. It is used as a [`Profiler`] is.
#[derive(Debug)]
pub struct Survey {
    profiler: Profiler,
    /// Of the streams whose runs are not whole yet.
    facts: BTreeMap<Extent, Facts>,
    runs: Vec<FoundRun>,
    warnings: Vec<String>,
}

impl Default for Survey {
    fn default() -> Survey {
        let (facts, runs, warnings) = Default::default();
        Survey { profiler: Profiler::new(&Query::default(), None, None, Purpose::Showing), facts, runs, warnings }
    }
}

/// Why a run's times cannot be compared with those of others.
fn obstacle(run: &Run, facts: &Facts) -> Option<String> {
    let is_early = |reason: &&String| match reason.as_str() {
        globals::INCOMPLETE => run.elapsed.is_none(),
        reason => matches!(reason, "checkpoint" | "MPI_Abort") || reason.starts_with("SIG"),
    };
    if let Some(reason) = facts.values(globals::END_REASON).iter().find(is_early) {
        return Some(format!("its run was cut off ({reason})"));
    }
    if run.streams > run.rank_numbers.len().max(1) {
        return Some(format!("a query has added up {} runs or ranks in it", run.streams));
    }
    let has_times =
        run.headline.is_region_time || run.elapsed.is_some() || !facts.values("sample.frequency").is_empty();
    (!has_times).then(|| "it has no times".to_owned())
}

impl Survey {
    /// Learns the nodes that were added to the tree. Call it before it gets rows that use them.
    pub fn catch_up(&mut self, metadata: &Metadata) {
        self.profiler.catch_up(metadata);
    }

    /// Says that the next rows are from another file. Files must come in the order of a walk through their folders.
    pub fn begin_source(&mut self, name: &str) {
        self.profiler.begin_source(name);
        self.gather();
    }

    /// Takes in a row, or the globals that end its extent.
    pub fn add(&mut self, extent: Extent, record: Record<'_>, is_globals: bool, metadata: &Metadata) {
        self.profiler.extent = Some(extent);
        if is_globals {
            self.facts.entry(extent).or_default().add(record, metadata);
            self.profiler.end_stream(record, metadata);
            self.gather();
        } else {
            self.profiler.add(record, metadata);
        }
    }

    fn gather(&mut self) {
        for mut run in self.profiler.take_runs() {
            run.extents.sort();
            run.extents.dedup();
            let mut facts = Facts::default();
            run.extents.iter().filter_map(|extent| self.facts.remove(extent)).for_each(|more| facts.extend(more));
            if let Some(why) = obstacle(&run, &facts) {
                self.warnings.push(format!("{} is left out, since {why}.", run.source));
                continue;
            }
            let on_the_clock = run.elapsed_amounts().into_iter().flatten().map(|amount| (amount.frame, amount.total));
            let mut found = FoundRun {
                on_the_clock: on_the_clock.collect(),
                has_extremes: run.values.extremes.is_some(),
                ranks: run.job_size(),
                source: run.source,
                extents: run.extents,
                facts,
            };
            // Adiak knows the size of a job in which Caliper has not used MPI.
            if run.world_size.is_none() {
                found.ranks = found.ranks.max(found.number("jobsize").unwrap_or(1.0) as usize);
            }
            self.runs.push(found);
        }
    }

    /// The runs, the frames that they name, and a sentence for each that is left out.
    pub(super) fn finish(mut self) -> (Vec<FoundRun>, Vec<Frame>, Vec<String>) {
        self.profiler.end_runs();
        self.gather();
        (self.runs, self.profiler.into_frames(), self.warnings)
    }
}
