//! The time on the clock that each region of a run has taken.
//!
//! A report has sums over threads, which stay the same when a region scales ideally and when it does not scale at all. So
//! a region gets a time here only if the input tells how its threads have shared it, or shows that only one was in it.

use caliper_format::globals;
use hashbrown::{HashMap, HashSet};

use super::reader::Reports;
use super::survey::FoundRun;
use crate::report::names::mpi_call;
use crate::report::{Region, Report};
use crate::{Frame, Kind};

/// By how much times may exceed the elapsed time before they must be of several threads.
const SLACK: f64 = 1.02;

/// The regions of all runs. Number 0 is the whole.
#[derive(Debug)]
pub(super) struct Tree {
    pub frames: Vec<Frame>,
    numbers: HashMap<(usize, String), usize>,
}

impl Tree {
    /// It starts with the survey's frames, whose numbers stay.
    pub fn new(frames: Vec<Frame>) -> Tree {
        let regions = frames.iter().enumerate().skip(1).filter(|(_, frame)| frame.kind == Kind::Region);
        Tree { numbers: regions.map(|(number, frame)| ((frame.parent, frame.name.clone()), number)).collect(), frames }
    }

    pub fn child(&mut self, parent: usize, name: &str) -> usize {
        *self.numbers.entry((parent, name.to_owned())).or_insert_with(|| {
            self.frames.push(Frame { parent, name: name.to_owned(), kind: Kind::Region });
            self.frames.len() - 1
        })
    }

    /// The regions of a report with their numbers.
    pub fn place<'a>(&mut self, report: &'a Report) -> Vec<(usize, &'a Region)> {
        let mut path = vec![0];
        let place = |region: &'a Region| {
            path.truncate(region.depth + 1);
            path.push(self.child(path[path.len() - 1], &region.name));
            (path[path.len() - 1], region)
        };
        report.regions.iter().map(place).collect()
    }
}

/// What a region's sum over threads is worth.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Clock {
    /// The seconds as the mean over the ranks, and those of the slowest rank.
    Known { mean: Option<f64>, slowest: Option<f64> },
    /// It is the workers' part of a region that the main thread has under another path.
    Repeated,
    /// An unknown number of threads have been in it.
    Summed,
}

/// The regions of one run, each before those inside it.
pub(super) struct Clocks<'a> {
    pub regions: Vec<(usize, &'a Region, Clock)>,
    /// The time in regions on the main thread, as the mean over the ranks.
    pub inside: Option<f64>,
    /// Whether threads may have been added up without a sign of it.
    pub is_unchecked: bool,
}

impl Clocks<'_> {
    /// For each region, its time without those inside: the mean over the ranks, and that of the slowest. The latter is
    /// known only to be no less than the mean, or than what is left if the same rank is the slowest in all of them.
    pub fn own_times(&self) -> Vec<[Option<f64>; 2]> {
        let (mut own, mut path) = (Vec::<[Option<f64>; 2]>::new(), Vec::<usize>::new());
        for (_, region, clock) in &self.regions {
            let times = if let Clock::Known { mean, slowest } = *clock { [mean, slowest] } else { [None; 2] };
            path.truncate(region.depth);
            if let Some(&outer) = path.last() {
                own[outer] = [0, 1].map(|kind| Some(own[outer][kind]? - times[kind]?));
            }
            path.push(own.len());
            own.push(times);
        }
        let at_least_0 = |seconds: Option<f64>| seconds.map(|seconds| seconds.max(0.0));
        let bounded = |[mean, slowest]: [Option<f64>; 2]| [mean, mean.into_iter().chain(slowest).reduce(f64::max)];
        own.into_iter().map(|times| bounded(times).map(at_least_0)).collect()
    }
}

/// The time of a place on the busiest thread, from its sum and the main thread's part of that. It is exact if the main
/// thread has the most, or if all have the same.
pub(super) fn busiest(sum: f64, main: f64, threads: Option<f64>) -> Option<f64> {
    threads.map(|threads| main.max(sum / threads)).or((main > 0.0 || sum == 0.0).then_some(main))
}

struct Judge<'a> {
    run: &'a FoundRun,
    threads: Option<f64>,
    elapsed: Option<f64>,
    /// The names of the regions that are inside others.
    inner_names: HashSet<&'a str>,
    /// Whether a region without a slowest rank is the same on all.
    ranks_agree: bool,
}

impl Judge<'_> {
    /// A region whose time on the clock is this share of its sum.
    fn share(&self, region: &Region, share: f64) -> Clock {
        let slowest = region.greatest_total.or(region.total.filter(|_| self.ranks_agree));
        Clock::Known { mean: region.total.map(|total| total * share), slowest: slowest.map(|total| total * share) }
    }

    fn fits(&self, seconds: f64) -> bool {
        self.elapsed.is_none_or(|elapsed| seconds <= SLACK * elapsed)
    }

    fn is_namesake(&self, region: &Region) -> bool {
        region.depth == 0 && self.inner_names.contains(region.name.as_str()) && mpi_call(&region.name).is_none()
    }

    /// Where rows tell their threads. `parts` are the region's times on the main thread and on the others.
    fn by_parts(&self, region: &Region, [main, workers]: [f64; 2]) -> Clock {
        match workers > 0.0 {
            false => self.share(region, 1.0),
            true if main == 0.0 && self.is_namesake(region) => Clock::Repeated,
            true => {
                let share = busiest(1.0, main / (main + workers), self.threads);
                share.map_or(Clock::Summed, |share| self.share(region, share))
            }
        }
    }

    /// Where they do not, and workers have marked regions or may have: how many threads were in each outermost region.
    fn by_calls(&self, roots: &[&Region]) -> Vec<Result<f64, Clock>> {
        let total = |region: &Region| region.total.unwrap_or(0.0);
        let others = roots.iter().filter(|root| !self.is_namesake(root) || total(root) == 0.0);
        let unrecorded = self.run.number(globals::UNRECORDED).unwrap_or(0.0);
        let others_fit = self.fits(others.map(|root| total(root)).sum::<f64>() + unrecorded);
        let count = |root: &&Region| match root.calls {
            _ if self.is_namesake(root) => Err(Clock::Repeated),
            _ if others_fit && self.elapsed.is_some() => Ok(1.0),
            Some(1.0) if self.fits(total(root)) => Ok(1.0),
            Some(calls) if Some(calls) == self.threads => Ok(calls),
            _ if others_fit => Ok(1.0),
            _ => Err(Clock::Summed),
        };
        roots.iter().map(count).collect()
    }
}

/// `threads` is how many a rank has.
pub(super) fn clocks<'a>(run: &FoundRun, reports: &'a Reports, threads: Option<f64>, tree: &mut Tree) -> Clocks<'a> {
    let report = &reports.all;
    let has_no_slowest = report.regions.iter().all(|region| region.greatest_total.is_none());
    let judge = Judge {
        run,
        threads,
        elapsed: report.elapsed.or(run.number("walltime")),
        inner_names: report.regions.iter().filter(|region| region.depth > 0).map(|region| &*region.name).collect(),
        ranks_agree: report.rank_count == 1 || run.has_extremes && has_no_slowest && !run.is_overview(),
    };
    let placed = tree.place(report);
    let nested: HashMap<_, _> = run.on_the_clock.iter().copied().collect();
    let parts = reports.by_thread.as_ref().map(|reports| {
        let totals = |report| tree.place(report).into_iter().map(|(number, region)| (number, region.total));
        reports.each_ref().map(totals).map(HashMap::<_, _>::from_iter)
    });
    let marked = report.region_time.as_ref().map_or(0.0, |time| time.inside + time.outside.unwrap_or(0.0));
    let is_in_doubt = !reports.tells_threads && nested.is_empty();
    let is_unchecked = is_in_doubt && judge.elapsed.is_none() && threads > Some(1.0);
    let has_workers = is_unchecked || is_in_doubt && !judge.fits(marked);
    let roots = Vec::from_iter(report.regions.iter().filter(|region| region.depth == 0));
    let mut counts = if has_workers { judge.by_calls(&roots) } else { vec![Ok(1.0); roots.len()] }.into_iter();
    let (mut count, mut inside, mut regions) = (Ok(1.0), Some(0.0), Vec::new());
    for (number, region) in placed {
        if region.depth == 0 {
            count = counts.next().unwrap_or(count);
        }
        let part = |totals: &HashMap<usize, Option<f64>>| totals.get(&number).copied().flatten().unwrap_or(0.0);
        let shared = parts.as_ref().map(|parts| parts.each_ref().map(part));
        let mut clock = match (nested.get(&number), count, shared) {
            (Some(&slowest), ..) => {
                Clock::Known { mean: (report.rank_count == 1).then_some(slowest), slowest: Some(slowest) }
            }
            (_, Err(clock), _) => clock,
            (.., Some(shared)) => judge.by_parts(region, shared),
            (_, Ok(count), None) => judge.share(region, 1.0 / count),
        };
        // The main threads of several processes add up too.
        if matches!(clock, Clock::Known { mean: Some(mean), .. } if !judge.fits(mean)) && report.elapsed.is_some() {
            clock = Clock::Summed;
        }
        if region.depth == 0 {
            count = if let Clock::Known { .. } = clock { count } else { Err(clock) };
            let is_of_workers = shared.is_some_and(|[main, workers]| main == 0.0 && workers > 0.0);
            inside = match clock {
                _ if is_of_workers => inside,
                Clock::Known { mean, slowest } => inside.map(|inside| inside + mean.or(slowest).unwrap_or(0.0)),
                Clock::Repeated => inside,
                Clock::Summed => None,
            };
        }
        regions.push((number, region, clock));
    }
    Clocks { regions, inside, is_unchecked: is_unchecked && !roots.is_empty() }
}
