//! Reads each file as one run, or as one rank of a run.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use caliper_format::{Metadata, Record, Records};
use caliper_query::{Facts, Profile, Profiler, Query};
use hashbrown::HashMap;

use super::{Arguments, TOOL};
use crate::input::{self, Consumer, Source};

/// The runs before or after the change.
#[derive(Default)]
pub(super) struct Side {
    /// Each has one profile, or one for each rank.
    pub runs: Vec<Vec<Profile>>,
    pub facts: Facts,
    /// Whether the times are those on the clock, and not sums over threads.
    pub is_elapsed: bool,
    /// By folder: its runs that have a file for each rank.
    of_folders: HashMap<Option<PathBuf>, Vec<usize>>,
}

impl Side {
    /// The ranks of a run are no repeats. A rank's file joins the first run in its folder that lacks that rank.
    fn add(&mut self, source: &Source, profile: Profile) {
        let Some(rank) = profile.rank else { return self.runs.push(vec![profile]) };
        let runs = self.of_folders.entry(Path::new(&source.name()).parent().map(Path::to_owned)).or_default();
        match runs.iter().find(|&&run| self.runs[run].iter().all(|other| other.rank != Some(rank))) {
            Some(&run) => self.runs[run].push(profile),
            None => {
                runs.push(self.runs.len());
                self.runs.push(vec![profile]);
            }
        }
    }
}

struct Reader {
    /// By source.
    profilers: Vec<Profiler>,
    source: usize,
    /// How many sources are of the base.
    first_new: usize,
    facts: [Facts; 2],
}

impl Consumer for Reader {
    /// The snapshots and the globals.
    type Batch<'a> = [Records; 2];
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
        self.source = source;
    }

    fn absorb(&mut self, [snapshots, globals]: [Records; 2], metadata: &mut Metadata) -> Result<()> {
        snapshots.iter().for_each(|record| self.profilers[self.source].add(record, metadata));
        globals.iter().for_each(|record| self.facts[usize::from(self.source >= self.first_new)].add(record, metadata));
        Ok(())
    }
}

/// Fails unless all files are whole, and have regions with the metric.
pub(super) fn read(sides: &[Vec<Source>; 2], arguments: &Arguments) -> Result<[Side; 2]> {
    let (sources, wanted) = (sides.concat(), arguments.metric.as_deref());
    let profilers =
        sources.iter().map(|_| Profiler::new(&Query::default(), &arguments.path_attributes, wanted)).collect();
    let mut reader = Reader { profilers, source: 0, first_new: sides[0].len(), facts: Default::default() };
    let options = input::Options { tool: TOOL, threads: None, is_verbose: false, allows_progress_bar: true };
    if input::read_all(&sources, &options, &mut Metadata::default(), &mut reader)?.has_errors {
        bail!("nothing is compared, because a part of the input could not be read");
    }
    let is_elapsed = wanted.is_none() && reader.profilers.iter().all(|profiler| profiler.elapsed().is_some());
    reader.profilers.iter_mut().filter(|_| is_elapsed).for_each(Profiler::choose_elapsed);
    let mut read = reader.facts.map(|facts| Side { facts, is_elapsed, ..Side::default() });
    for (number, (source, profiler)) in sources.iter().zip(reader.profilers).enumerate() {
        let (name, titles) =
            (source.name(), profiler.titles().map(|title| format!("\"{title}\"")).collect::<Vec<_>>().join(", "));
        let profile = profiler.finish();
        match wanted {
            _ if profile.regions.len() < 2 => {
                bail!("{name} has no nested regions: name the attributes of the tree with --path-attributes")
            }
            _ if titles.is_empty() => bail!("{name} has no times or other metrics"),
            Some(wanted) if profile.metric.is_none() => bail!("{name} has no metric \"{wanted}\", but {titles}"),
            None if !profile.is_time => bail!("{name} has no times of regions: give --metric one of {titles}"),
            _ => read[usize::from(number >= reader.first_new)].add(source, profile),
        }
    }
    Ok(read)
}
