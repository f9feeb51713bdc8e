//! The page that `cali-run -o NAME.html` makes: the regions, and in those the sampled call stacks.
//!
//! Its time is that of the samples. The regions' time by the clock and their calls are columns beside it. The processes of
//! the run are added up, where `cali-query` would take their files for repeated runs.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use caliper_format::measure::{Combining, Measure};
use caliper_format::read::{Contents, read_all};
use caliper_format::{Metadata, NodeId, Properties, Record, RecordBuf, Type, Value, globals};
use caliper_profile::{Facts, Page, Profiler, Purpose, Runs};
use caliper_query::Query;

/// The folder of each recipe's profiles, its name and its options.
pub(super) const RECIPES: [[&str; 3]; 2] = [
    ["samples", "sample-profile", "callpath,source.module=false"],
    ["regions", "runtime-profile", "region.count,time.inclusive,outside_regions"],
];

const MARKED_TIME: &str = "Region's time";
const CALLS: &str = "sum#rc.count";
const NO_SAMPLES: &str = "There are no samples: the run was too short for one, or cali-run has said why it has none.";

/// A number among the globals of a file.
fn global(file: &Contents, name: &str, metadata: &Metadata) -> Option<f64> {
    let mut entries = file.globals.iter().flat_map(|record| record.entries(metadata));
    entries.find(|(id, _)| metadata.attribute(*id).name == name)?.1.as_double()
}

fn read_folder(folder: &Path, metadata: &mut Metadata) -> Result<Vec<Contents>> {
    let read = |path: &Path| std::fs::read(path).with_context(|| format!("cannot read {}", path.display()));
    super::files_in(folder).iter().map(|path| Ok(read_all(&read(path)?, metadata))).collect()
}

/// An attribute for the inclusive seconds of regions that a profile does not take for its main time.
fn marked_time(metadata: &mut Metadata) -> NodeId {
    let measure = Measure { is_inclusive: true, ..Measure::new(MARKED_TIME, Combining::Sum) };
    let measure = measure.declared_in(Some(Measure::SECONDS));
    let described: Vec<_> = measure.described().map(|(key, value)| (metadata.create_key(key, value), value)).collect();
    metadata.create_attribute(MARKED_TIME, Type::Double, Properties::AS_VALUE | Properties::AGGREGATABLE, &described)
}

/// Adds the rows of regions, with `marked` in the place of their times.
fn add_regions(
    files: &[&Contents],
    (marked, measures): (NodeId, &[Measure]),
    metadata: &Metadata,
    profiler: &mut Profiler,
) {
    let time = |id| Some(&measures[metadata.attribute(id).index]).filter(|measure| measure.quantity == Measure::TIME);
    let mut row = RecordBuf::default();
    for record in files.iter().flat_map(|file| file.snapshots.iter()) {
        let seconds = |(id, value): (_, Value<'_>)| {
            Some(time(id).filter(|measure| measure.is_inclusive)?.seconds()? * value.as_double()?)
        };
        row.assign(record, |id| time(id).is_none());
        if let Some(seconds) = record.values().find_map(seconds) {
            row.push(marked, Value::Double(seconds));
        }
        profiler.add(row.view(), metadata);
    }
}

/// What the launcher knows of a run.
pub(super) struct Run<'a> {
    pub program: &'a str,
    /// It has a folder for each of [`RECIPES`].
    pub folder: &'a Path,
    /// Whether a process was a rank of MPI.
    pub has_ranks: bool,
    pub elapsed: Duration,
}

impl Run<'_> {
    /// The files of samples, and those of regions.
    fn read(&self, metadata: &mut Metadata) -> Result<[Vec<Contents>; 2]> {
        let [samples, regions] = RECIPES.map(|[name, ..]| read_folder(&self.folder.join(name), metadata));
        let mut files = [samples?, regions?];
        // The others are of mpirun or a wrapper script, which only wait for the ranks.
        let is_of_ranks = |file: &Contents| global(file, "mpi.world.size", metadata).is_some();
        if self.has_ranks || files.iter().flatten().any(is_of_ranks) {
            files.iter_mut().for_each(|files| files.retain(is_of_ranks));
        }
        Ok(files)
    }

    /// There is none for a rank that has passed its data to the first.
    pub fn page(&self) -> Result<Option<Page>> {
        let metadata = &mut Metadata::default();
        let ([samples, regions], marked) = (self.read(metadata)?, marked_time(metadata));
        let has_samples = samples.iter().any(|file| !file.snapshots.is_empty());
        let timed = if has_samples { &samples } else { &regions };
        if timed.is_empty() && caliper_core::process::launched_rank().is_some_and(|rank| rank > 0) {
            return Ok(None);
        }
        let query: Query = if has_samples { "select *, count as Samples" } else { "" }.parse()?;
        let mut profiler = Profiler::new(&query, None, None, Purpose::Showing);
        profiler.catch_up(metadata);
        // Without marks, the columns would only have what lies outside all regions.
        let has_calls = |record: Record<'_>| record.values().any(|(id, _)| metadata.attribute(id).name == CALLS);
        let has_marks = has_samples && regions.iter().flat_map(|file| file.snapshots.iter()).any(has_calls);
        let measures: Vec<_> = metadata.attributes().iter().map(|attribute| Measure::of(attribute, metadata)).collect();
        // A process has a file from before `exec` too, and a job has the id of its first rank.
        let mut processes = BTreeMap::<_, [Vec<&Contents>; 2]>::new();
        for (kind, files) in [timed, &regions].into_iter().enumerate().take(1 + usize::from(has_marks)) {
            for file in files {
                processes.entry(global(file, globals::PID, metadata).map(f64::to_bits)).or_default()[kind].push(file);
            }
        }
        processes.retain(|_, [timed, _]| !timed.is_empty());
        for [timed, regions] in processes.values() {
            timed.iter().flat_map(|file| file.snapshots.iter()).for_each(|record| profiler.add(record, metadata));
            add_regions(regions, (marked, &measures), metadata, &mut profiler);
            if let Some(record) = timed.iter().flat_map(|file| file.globals.iter()).last() {
                profiler.end_stream(record, metadata);
            }
        }

        // The process that has done the most gives the title and the metadata.
        let cpu = |file: &&Contents| global(file, globals::CPU, metadata).unwrap_or(0.0);
        let busiest = timed.iter().max_by(|one, other| cpu(one).total_cmp(&cpu(other)));
        let (mut facts, mut facts_of_all, mut runs) = (Facts::default(), Facts::default(), Runs::added_up());
        timed.iter().flat_map(|file| file.globals.iter()).for_each(|record| facts_of_all.add(record, metadata));
        if let Some(record) = busiest.and_then(|file| file.globals.iter().last()) {
            facts.add(record, metadata);
        }
        facts.0.entry("executable".to_owned()).or_insert_with(|| vec![self.program.to_owned()]);
        profiler.end_runs();
        profiler.take_runs().into_iter().for_each(|run| runs.add(run, &profiler));
        let mut profile = runs.into_profile(profiler, None);
        profile.warnings.extend(facts_of_all.warnings());
        profile.warnings.extend((!has_samples).then(|| NO_SAMPLES.to_owned()));
        let took = format!("The run took {:.3} s.", self.elapsed.as_secs_f64());
        let of_ranks = busiest.is_some_and(|file| global(file, "mpi.world.size", metadata).is_some());
        let what = if of_ranks { "MPI jobs, each as the mean over its ranks" } else { "processes" };
        let source = if has_samples { " from samples" } else { "" };
        match processes.len() {
            0 => profile.notes = vec![took],
            1 if timed.len() == 1 => {}
            1 => profile.notes = vec![format!("Time{source} is the sum over the threads of 1 process. {took}")],
            count => {
                profile.notes = vec![format!("Time{source} is the sum over the threads of {count} {what}. {took}")]
            }
        }
        Ok(Some(Page::of(profile, facts)))
    }
}
