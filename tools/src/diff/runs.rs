//! Reads the runs of both sides. Only those that still wait for ranks are in memory.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow, bail};
use caliper_format::measure::Combining;
use caliper_format::read::Streams;
use caliper_format::{Metadata, Record};
use caliper_profile::{Facts, Frame, Headline, Kind, Profiler, Purpose, Run};
use caliper_query::Query;

use super::summary::{Summary, Whole};
use super::{Arguments, TOOL};
use crate::input::{self, Consumer, Source};

/// All that is kept of the runs before and after the change.
pub(super) struct Runs {
    pub frames: Vec<Frame>,
    pub headline: Headline,
    pub counts: [usize; 2],
    pub summary: Summary,
    pub whole: Whole,
    pub facts: [Facts; 2],
    /// Whether the times are those on the clock, and not sums over threads.
    pub is_elapsed: bool,
    /// A sentence for each thing that the files lack.
    pub warnings: Vec<String>,
}

struct Reader<'a> {
    arguments: &'a Arguments,
    sources: &'a [Source],
    /// How many of them have begun, and how many are of the base.
    begun: usize,
    first_new: usize,
    side: usize,
    profiler: Profiler,
    /// The first run's, or what was wrong with the first that did not fit.
    headline: Option<Result<Headline>>,
    counts: [usize; 2],
    summary: Summary,
    /// The same for the time on the clock, for as long as all runs have that.
    on_the_clock: Option<Summary>,
    whole: Whole,
    facts: [Facts; 2],
    /// For each side, what the first run that is not whole lacks.
    warnings: [Vec<String>; 2],
    /// Whether any run's time is from the clock, and whether any is from samples.
    kinds_of_time: [bool; 2],
    /// For each side, how many ranks its runs have had.
    rank_counts: [BTreeSet<usize>; 2],
}

fn listed(titles: &[String]) -> String {
    titles.iter().map(|title| format!("\"{title}\"")).collect::<Vec<_>>().join(", ")
}

impl Reader<'_> {
    fn lacks_metric(&self, name: &str, titles: &[String]) -> anyhow::Error {
        match &self.arguments.metric {
            _ if titles.is_empty() => anyhow!("{name} has no times or other metrics"),
            Some(wanted) => anyhow!("{name} has no metric \"{wanted}\", but {}", listed(titles)),
            None => anyhow!("{name} has no times of regions: give --metric one of {}", listed(titles)),
        }
    }

    fn add(&mut self, run: Run) -> Result<Headline> {
        let (frames, amounts, name) = (self.profiler.frames(), run.amounts(), &run.source);
        if self.arguments.metric.is_none() && !run.headline.is_region_time {
            return Err(self.lacks_metric(name, &run.headline.choices));
        }
        if !self.arguments.path_attributes.is_empty()
            && amounts[1..].iter().all(|one| frames[one.frame].kind == Kind::Outside)
        {
            bail!("{name} has no nested regions with the attributes of --path-attributes");
        }
        if run.headline.combining == Combining::Identity {
            bail!("\"{}\" names something, such as a rank, and is no amount to compare", run.headline.title);
        }
        if self.warnings[self.side].is_empty() {
            self.warnings[self.side] = run.warnings();
        }
        self.kinds_of_time[usize::from(run.headline.is_sampled)] = true;
        self.counts[self.side] += 1;
        self.rank_counts[self.side].insert(run.job_size());
        self.whole.add(self.side, &run);
        self.summary.add(self.side, &amounts, run.is_whole, frames);
        self.on_the_clock = self.on_the_clock.take().zip(run.elapsed_amounts()).map(|(mut summary, amounts)| {
            summary.add(self.side, &amounts, true, frames);
            summary
        });
        Ok(run.headline)
    }

    fn gather(&mut self) {
        let runs = self.profiler.take_runs().into_iter().map(|run| self.add(run)).collect::<Vec<_>>();
        let unfit = self.profiler.unfit.take().map(|(name, titles)| Err(self.lacks_metric(&name, &titles)));
        for outcome in runs.into_iter().chain(unfit) {
            if self.headline.as_ref().is_none_or(|known| known.is_ok() && outcome.is_err()) {
                self.headline = Some(outcome);
            }
        }
    }

    fn end_side(&mut self) {
        self.profiler.end_runs();
        self.gather();
    }
}

impl Consumer for Reader<'_> {
    type Batch<'a>
        = Self::Part
    where
        Self: 'a;
    type Part = Streams;

    fn batch(&self, _: &Metadata) -> Self::Part {
        Default::default()
    }

    fn add(batch: &mut Self::Part, record: Record<'_>, _: Option<usize>) {
        batch.push(record, false);
    }

    fn add_globals(batch: &mut Self::Part, record: Record<'_>) {
        batch.push(record, true);
    }

    fn finish(batch: Self::Part) -> Self::Part {
        batch
    }

    fn enter(&mut self, source: usize) {
        for number in std::mem::replace(&mut self.begun, source + 1)..=source {
            if number == self.first_new {
                self.end_side();
                self.side = 1;
            }
            self.profiler.begin_source(&self.sources[number].name());
            self.gather();
        }
    }

    fn absorb(&mut self, part: Self::Part, metadata: &mut Metadata) -> Result<()> {
        self.profiler.catch_up(metadata);
        for (record, is_globals) in part.iter() {
            if is_globals {
                self.profiler.end_stream(record, metadata);
                self.facts[self.side].add(record, metadata);
                self.gather();
            } else {
                self.profiler.add(record, metadata);
            }
        }
        Ok(())
    }
}

/// Fails unless all files can be read, and have the metric.
pub(super) fn read(sides: &[Vec<Source>; 2], arguments: &Arguments) -> Result<Runs> {
    let (sources, wanted) = (sides.concat(), arguments.metric.as_deref());
    let path = Some(&arguments.path_attributes[..]).filter(|path| !path.is_empty());
    let mut reader = Reader {
        arguments,
        sources: &sources,
        begun: 0,
        first_new: sides[0].len(),
        side: 0,
        profiler: Profiler::new(&Query::default(), path, wanted, Purpose::Comparing),
        headline: None,
        counts: [0; 2],
        summary: Summary::default(),
        on_the_clock: wanted.is_none().then(Summary::default),
        whole: Whole::default(),
        facts: Default::default(),
        warnings: Default::default(),
        kinds_of_time: [false; 2],
        rank_counts: Default::default(),
    };
    let options = input::Options { tool: TOOL, threads: None, is_verbose: false, allows_progress_bar: true };
    let read = input::read_all(&sources, &options, &mut Metadata::default(), &mut reader)?;
    if read.has_errors {
        bail!("nothing is compared, because a part of the input could not be read");
    }
    reader.enter(sources.len() - 1);
    reader.end_side();
    let Reader {
        profiler,
        headline,
        counts,
        summary,
        on_the_clock,
        whole,
        facts,
        warnings: of_runs,
        kinds_of_time,
        rank_counts,
        ..
    } = reader;
    let mut warnings = read.losses;
    for ((side, of_runs), facts) in ["Base", "New"].into_iter().zip(of_runs).zip(&facts) {
        warnings.extend(of_runs.into_iter().chain(facts.warnings()).map(|text| format!("{side}: {text}")));
    }
    let remarks = [
        (kinds_of_time == [true; 2], "Some runs have samples and others times by the clock, so their trees differ."),
        (summary.is_uneven(), "Only some files record the whole run, so the time outside all regions is not compared."),
        (arguments.whole_run && !whole.is_known(), "Not all files record the elapsed and CPU time of their run."),
    ];
    warnings.extend(remarks.into_iter().filter(|(holds, _)| *holds).map(|(_, remark)| remark.to_owned()));
    if rank_counts[0].union(&rank_counts[1]).nth(1).is_some() {
        let [base, new] = rank_counts.map(|counts| Vec::from_iter(counts.iter().map(usize::to_string)).join(" or "));
        warnings.push(format!(
            "The runs differ in their number of ranks: {base} in the base, and {new} in the new. \
            For speed-up and efficiency, use cali-report --scaling."
        ));
    }
    Ok(Runs {
        headline: headline.unwrap_or_else(|| Err(anyhow!("there are no runs")))?,
        frames: profiler.into_frames(),
        counts,
        is_elapsed: on_the_clock.is_some(),
        summary: on_the_clock.unwrap_or(summary),
        whole,
        warnings,
        facts,
    })
}
