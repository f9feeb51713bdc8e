//! Reads each file as one run, or as one rank of a run. Only one file's profile is in memory at a time.

use anyhow::{Result, anyhow, bail};
use caliper_format::{Metadata, Record, Records};
use caliper_query::{Facts, Profile, Profiler, Query};

use super::summary::Summary;
use super::{Arguments, TOOL};
use crate::input::{self, Consumer, Source};

/// All that is kept of the runs before and after the change.
pub(super) struct Runs {
    pub summary: Summary,
    pub facts: [Facts; 2],
    /// Whether the times are those on the clock, and not sums over threads.
    pub is_elapsed: bool,
}

struct Reader<'a> {
    sources: &'a [Source],
    /// The one that is being read.
    source: usize,
    /// How many sources are of the base.
    first_new: usize,
    wanted: Option<&'a str>,
    profiler: Profiler,
    /// Or what was wrong with the first file that did not fit.
    summary: Result<Summary>,
    /// The same for the time on the clock, for as long as all files have that.
    elapsed: Option<Summary>,
    facts: [Facts; 2],
}

impl Reader<'_> {
    fn side(&self) -> usize {
        usize::from(self.source >= self.first_new)
    }

    fn check(&self, profile: &Profile, titles: &str) -> Result<()> {
        let name = self.sources[self.source].name();
        Err(match self.wanted {
            _ if profile.regions.len() < 2 => {
                anyhow!("{name} has no nested regions: name the attributes of the tree with --path-attributes")
            }
            _ if titles.is_empty() => anyhow!("{name} has no times or other metrics"),
            Some(wanted) if profile.metric.is_none() => anyhow!("{name} has no metric \"{wanted}\", but {titles}"),
            None if !profile.is_time => anyhow!("{name} has no times of regions: give --metric one of {titles}"),
            _ => return Ok(()),
        })
    }

    fn end_source(&mut self) {
        let titles = self.profiler.titles().map(|title| format!("\"{title}\"")).collect::<Vec<_>>().join(", ");
        let (elapsed, profile) = (self.profiler.elapsed(), self.profiler.take());
        let (side, source) = (self.side(), &self.sources[self.source]);
        match (self.check(&profile, &titles), &mut self.summary) {
            (Ok(()), Ok(summary)) => summary.add(side, source, &profile),
            (Err(error), Ok(_)) => self.summary = Err(error),
            (_, Err(_)) => {}
        }
        match (elapsed, &mut self.elapsed) {
            (Some(numbers), Some(summary)) => {
                summary.add(side, source, &Profile { regions: profile.regions, ..numbers })
            }
            _ => self.elapsed = None,
        }
        self.source += 1;
    }
}

impl Consumer for Reader<'_> {
    /// The snapshots and the globals.
    type Batch<'a>
        = [Records; 2]
    where
        Self: 'a;
    type Part = [Records; 2];

    fn batch(&self, _: &Metadata) -> [Records; 2] {
        Default::default()
    }

    fn add(batch: &mut [Records; 2], record: Record<'_>, _: Option<usize>) {
        batch[0].push(record);
    }

    fn add_globals(batch: &mut [Records; 2], record: Record<'_>) {
        batch[1].push(record);
    }

    fn finish(batch: [Records; 2]) -> [Records; 2] {
        batch
    }

    fn enter(&mut self, source: usize) {
        while self.source < source {
            self.end_source();
        }
    }

    fn absorb(&mut self, [snapshots, globals]: [Records; 2], metadata: &mut Metadata) -> Result<()> {
        snapshots.iter().for_each(|record| self.profiler.add(record, metadata));
        let facts = &mut self.facts[self.side()];
        globals.iter().for_each(|record| facts.add(record, metadata));
        Ok(())
    }
}

/// Fails unless all files are whole, and have regions with the metric.
pub(super) fn read(sides: &[Vec<Source>; 2], arguments: &Arguments) -> Result<Runs> {
    let (sources, wanted) = (sides.concat(), arguments.metric.as_deref());
    let mut reader = Reader {
        sources: &sources,
        source: 0,
        first_new: sides[0].len(),
        wanted,
        profiler: Profiler::new(&Query::default(), &arguments.path_attributes, wanted),
        summary: Ok(Summary::default()),
        elapsed: wanted.is_none().then(Summary::default),
        facts: Default::default(),
    };
    let options = input::Options { tool: TOOL, threads: None, is_verbose: false, allows_progress_bar: true };
    if input::read_all(&sources, &options, &mut Metadata::default(), &mut reader)?.has_errors {
        bail!("nothing is compared, because a part of the input could not be read");
    }
    reader.enter(sources.len());
    let (is_elapsed, mut summary) = (reader.elapsed.is_some(), reader.elapsed.map_or(reader.summary, Ok)?);
    summary.finish();
    Ok(Runs { summary, facts: reader.facts, is_elapsed })
}
