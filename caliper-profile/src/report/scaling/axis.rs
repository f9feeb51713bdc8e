//! The size of each run: its ranks, its threads, a value of its metadata, or what the user says.

use std::collections::BTreeSet;

use super::survey::{FoundRun, positive};
use crate::report::names::clipped;

/// The globals in which programs tell the threads of a rank, and last the one that has `OMP_NUM_THREADS`.
const THREADS: [&str; 7] =
    ["threads", "num_threads", "nthreads", "numthreads", "omp_threads", "omp_max_threads", "omp_num_threads"];

const OTHER_WAYS: &str = "or give each input's size with --sizes, as in --sizes 1,2,4";

/// What the user has said about the sizes.
#[derive(Debug, Default)]
pub struct Axis {
    /// `ranks`, `threads`, `cores`, or the name of a global.
    pub name: Option<String>,
    /// By the number of a file: the position of its argument on the command line.
    pub arguments: Vec<usize>,
    /// By that position: the size of its runs. It may be empty.
    pub sizes: Vec<String>,
}

/// Why the runs have no sizes to compare. It is a sentence with the remedy.
#[derive(Debug)]
pub struct AxisError(String);

impl std::fmt::Display for AxisError {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for AxisError {}

/// The runs of one size.
#[derive(Debug)]
pub(super) struct Group {
    pub label: String,
    pub value: Option<f64>,
    pub runs: Vec<usize>,
}

/// What the axis makes of the runs.
#[derive(Debug)]
pub(super) struct Sizes {
    pub axis: String,
    /// The smallest first. There are two or more.
    pub groups: Vec<Group>,
    /// By run: the threads of a rank.
    pub threads: Vec<Option<f64>>,
    pub warnings: Vec<String>,
}

fn varies<T: PartialEq>(mut values: impl Iterator<Item = T>) -> bool {
    values.next().is_some_and(|first| values.any(|other| other != first))
}

/// From the first global that all runs have and that varies, or else the first that each has.
fn threads_of(runs: &[FoundRun]) -> Vec<Option<f64>> {
    let of_all = |name: &&str| runs.iter().map(|run| run.number(name)).collect::<Option<Vec<_>>>();
    match THREADS.iter().filter_map(of_all).find(|counts| varies(counts.iter())) {
        Some(counts) => counts.into_iter().map(Some).collect(),
        None => runs.iter().map(|run| THREADS.iter().find_map(|name| run.number(name))).collect(),
    }
}

/// The start of a remedy, with the globals that could be the axis.
fn choices(runs: &[FoundRun]) -> String {
    const MOST: usize = 8;
    const BY_CHANCE: [&str; 9] =
        ["cali.", "starttime.", "launchda", "cmdline", "opts:output", "spot.", "jobid", "os.", "mpi.rank"];
    let is_choice = |name: &&String| {
        let values = || runs.iter().map(|run| run.facts.values(name));
        !BY_CHANCE.iter().any(|start| name.starts_with(start)) && values().all(|own| own.len() == 1) && varies(values())
    };
    let names = Vec::from_iter(runs[0].facts.0.keys().filter(is_choice).take(MOST).map(|name| clipped(name, 40)));
    match names.is_empty() {
        true => "Record the size, as with metadata(nodes=2) in the recipe, and name it with --axis".to_owned(),
        false => format!("Give --axis the metadata that varies ({})", names.join(", ")),
    }
}

/// The name as the files spell it.
fn spelled(name: &str, runs: &[FoundRun]) -> String {
    let names = || runs.iter().flat_map(|run| run.facts.0.keys());
    let exact = names().find(|own| *own == name);
    exact.or_else(|| names().find(|own| own.eq_ignore_ascii_case(name))).map_or(name, String::as_str).to_owned()
}

impl Axis {
    fn argument(&self, run: &FoundRun) -> usize {
        run.extents.first().map_or(0, |extent| self.arguments[extent.source])
    }

    /// Its name, which is `ranks` or `threads` if the user has given none and only that varies.
    fn choose(&self, runs: &[FoundRun], threads: &[Option<f64>]) -> Result<String, String> {
        if let Some(name) = self.name.as_deref().map(str::trim) {
            let own = ["ranks", "threads", "cores"].into_iter().find(|own| own.eq_ignore_ascii_case(name));
            return Ok(own.map_or_else(|| spelled(name, runs), str::to_owned));
        }
        let threads_vary = varies(threads.iter().flatten());
        match (varies(runs.iter().map(|run| run.ranks)), threads_vary) {
            (false, _) if !self.sizes.is_empty() && !threads_vary => Ok("size".to_owned()),
            (true, true) if !self.sizes.is_empty() => Ok("size".to_owned()),
            (true, false) => Ok("ranks".to_owned()),
            (false, true) => Ok("threads".to_owned()),
            (true, true) => {
                Err("the runs differ both in their ranks and in their threads. Choose with --axis ranks or \
                --axis threads, or take their product with --axis cores"
                    .to_owned())
            }
            (false, false) => {
                let ranks = crate::report::layout::counted(runs[0].ranks as u64, "rank");
                let threads = match threads.iter().flatten().next() {
                    Some(count) if threads.iter().all(Option::is_some) => format!("threads={count}"),
                    _ => "not all tell their threads, as they would with OMP_NUM_THREADS".to_owned(),
                };
                Err(format!(
                    "there is only one size: all {} runs have {ranks}, and {threads}. {}, {OTHER_WAYS}",
                    runs.len(),
                    choices(runs)
                ))
            }
        }
    }

    fn label(&self, axis: &str, run: &FoundRun, threads: Option<f64>) -> Result<String, String> {
        let lacks_threads = || "does not tell its threads, as it would with OMP_NUM_THREADS".to_owned();
        match (axis, run.facts.values(axis)) {
            _ if !self.sizes.is_empty() => Ok(self.sizes[self.argument(run)].trim().to_owned()),
            ("ranks", _) => Ok(run.ranks.to_string()),
            ("threads", _) => threads.map(|threads| threads.to_string()).ok_or_else(lacks_threads),
            ("cores", []) => threads.map(|threads| (threads * run.ranks as f64).to_string()).ok_or_else(lacks_threads),
            (_, [value]) => Ok(value.clone()),
            (_, []) => Err(format!("has no metadata \"{axis}\"")),
            (_, values) => Err(format!("has several values of \"{axis}\" ({})", clipped(&values.join(", "), 60))),
        }
    }

    /// Sorts the runs by size. Sizes that are no numbers are in the order of the command line.
    pub(super) fn sort(&self, runs: &[FoundRun]) -> Result<Sizes, AxisError> {
        if let [] | [_] = runs {
            let found =
                runs.first().map_or("there is no run".to_owned(), |run| format!("{} is the only run", run.source));
            return Err(AxisError(format!("{found}, and --scaling compares runs of two sizes or more")));
        }
        let mut threads = threads_of(runs);
        let axis = self.choose(runs, &threads).map_err(AxisError)?;
        let label = |(run, threads): (&FoundRun, &Option<f64>)| {
            let explained = |why| AxisError(format!("{} {why}. {}, {OTHER_WAYS}", run.source, choices(runs)));
            self.label(&axis, run, *threads).map_err(explained)
        };
        let labels = runs.iter().zip(&threads).map(label).collect::<Result<Vec<_>, _>>()?;
        let values = labels.iter().map(|label| positive(label)).collect::<Option<Vec<_>>>();
        let mut order = Vec::from_iter(0..runs.len());
        order.sort_by_key(|&run| self.argument(&runs[run]));
        if let Some(values) = &values {
            order.sort_by(|&one, &other| values[one].total_cmp(&values[other]));
            if axis == "threads" {
                threads = values.iter().copied().map(Some).collect();
            }
        }
        let (mut groups, mut known) = (Vec::<Group>::new(), hashbrown::HashMap::new());
        for run in order {
            let value = values.as_ref().map(|values| values[run]);
            let label = value.map_or_else(|| labels[run].clone(), |value| value.to_string());
            let number = *known.entry(label.clone()).or_insert(groups.len());
            groups.extend((number == groups.len()).then(|| Group { label, value, runs: Vec::new() }));
            groups[number].runs.push(run);
        }
        if let [Group { label, .. }] = &groups[..] {
            let found = format!("all {} runs have {axis}={}", runs.len(), clipped(label, 60));
            return Err(AxisError(format!("there is only one size: {found}. {}, {OTHER_WAYS}", choices(runs))));
        }
        let mut sizes = Sizes { axis, groups, threads, warnings: Vec::new() };
        sizes.check(runs)?;
        Ok(sizes)
    }
}

impl Sizes {
    /// The runs of one size must be repeats, and nothing but the axis should differ between sizes.
    fn check(&mut self, runs: &[FoundRun]) -> Result<(), AxisError> {
        let Sizes { axis, groups, threads, warnings } = self;
        for Group { label, runs: own, .. } in groups.iter() {
            let differing = [
                ("ranks", varies(own.iter().map(|&run| runs[run].ranks))),
                ("threads", varies(own.iter().filter_map(|&run| threads[run]))),
            ];
            if let Some((what, _)) = differing.into_iter().find(|(_, differs)| *differs) {
                let names = clipped(&Vec::from_iter(own.iter().map(|&run| &*runs[run].source)).join(", "), 200);
                return Err(AxisError(format!(
                    "the runs with {axis}={label} differ in their {what}, so they are no repeats. Give only some of {names}"
                )));
            }
        }
        let ranks_vary = varies(runs.iter().map(|run| run.ranks));
        let other = match axis.as_str() {
            "ranks" if varies(threads.iter().flatten()) => Some("threads"),
            "threads" if ranks_vary => Some("ranks"),
            _ => None,
        };
        warnings.extend(other.map(|other| {
            format!("The runs also differ in their {other}, which the ideal does not allow for. --axis cores does.")
        }));
        let programs = BTreeSet::from_iter(runs.iter().filter_map(|run| run.facts.values("executable").first()));
        if programs.len() > 1 {
            let names = Vec::from_iter(programs.into_iter().map(String::as_str)).join(", ");
            warnings.push(format!("The runs are of different programs: {}.", clipped(&names, 200)));
        }
        let differs =
            |group: &&Group| varies(group.runs.iter().filter_map(|&run| runs[run].facts.values("cmdline").first()));
        warnings.extend(groups.iter().find(differs).map(|Group { label, .. }| {
            format!("The runs with {axis}={label} count as repeats, though their command lines differ.")
        }));
        Ok(())
    }
}
