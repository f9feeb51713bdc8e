//! The page that `cali-run -o NAME.html` makes: the regions, and in those the sampled call stacks.
//!
//! Its time is that of the samples. The regions' time by the clock and their calls are columns beside it. The processes of
//! the run are added up, where `cali-query` would take their files for repeated runs.

use std::path::Path;

use anyhow::{Context, Result};
use caliper_format::measure::{Combining, Measure};
use caliper_format::read::{Contents, read_all};
use caliper_format::{Metadata, NodeId, Properties, Record, RecordBuf, Type, Value, globals};
use caliper_profile::{Facts, Page, Profiler, Purpose, Runs};
use caliper_query::Query;

use super::supervisor::Ending;

/// The folder of each recipe's profiles, its name and its options.
pub(super) const RECIPES: [[&str; 3]; 2] = [
    ["samples", "sample-profile", "callpath,source.module=false"],
    ["regions", "runtime-profile", "region.count,time.inclusive"],
];

const MARKED_TIME: &str = "Region's time";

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
fn add_regions(files: &[Contents], marked: NodeId, metadata: &Metadata, profiler: &mut Profiler) {
    let measures: Vec<_> = metadata.attributes().iter().map(|attribute| Measure::of(attribute, metadata)).collect();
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

/// `folder` has a folder for each of [`RECIPES`]. With `has_ranks`, a process of the run was a rank of MPI. There is no
/// page if the folder has no profile, as where the first rank has them all.
pub(super) fn of_run(folder: &Path, has_ranks: bool, ending: &Ending) -> Result<Option<Page>> {
    let metadata = &mut Metadata::default();
    let [samples, regions] = RECIPES.map(|[name, ..]| read_folder(&folder.join(name), metadata));
    let (mut samples, mut regions, marked) = (samples?, regions?, marked_time(metadata));
    // The others are mpirun or a wrapper script, which only wait for the ranks.
    let is_of_ranks = |file: &Contents| global(file, "mpi.world.size", metadata).is_some();
    let has_ranks = has_ranks || samples.iter().any(is_of_ranks);
    [&mut samples, &mut regions].into_iter().for_each(|files| files.retain(|file| !has_ranks || is_of_ranks(file)));
    let cpu = |file: &&Contents| global(file, globals::CPU, metadata).unwrap_or(0.0);
    let Some(busiest) = samples.iter().max_by(|one, other| cpu(one).total_cmp(&cpu(other))) else { return Ok(None) };

    let has_calls =
        |record: Record<'_>| record.values().any(|(id, _)| metadata.attribute(id).name.ends_with("rc.count"));
    let query: Query = "select *, count as Samples".parse()?;
    let mut profiler = Profiler::new(&query, None, None, Purpose::Showing);
    profiler.catch_up(metadata);
    samples.iter().flat_map(|file| file.snapshots.iter()).for_each(|record| profiler.add(record, metadata));
    // Without marks, the columns would only have what lies outside all regions.
    if regions.iter().flat_map(|file| file.snapshots.iter()).any(has_calls) {
        add_regions(&regions, marked, metadata, &mut profiler);
    }
    let (mut facts, mut facts_of_all, mut runs) = (Facts::default(), Facts::default(), Runs::default());
    samples.iter().flat_map(|file| file.globals.iter()).for_each(|record| facts_of_all.add(record, metadata));
    if let Some(record) = busiest.globals.iter().last() {
        facts.add(record, metadata);
        profiler.end_stream(record, metadata);
    }
    profiler.end_runs();
    profiler.take_runs().into_iter().for_each(|run| runs.add(run, &profiler));
    let mut profile = runs.into_profile(profiler, None);
    profile.warnings.extend(facts_of_all.warnings());
    if samples.len() > 1 {
        let (count, elapsed) = (samples.len(), ending.elapsed.as_secs_f64());
        let what = if has_ranks { "MPI jobs, each as the mean over its ranks" } else { "processes" };
        profile.notes =
            vec![format!("Time: from samples, sum over the threads of {count} {what}. The run took {elapsed:.3} s.")];
    }
    Ok(Some(Page::of(profile, facts)))
}
