//! The sentences of a report of scaling.

use caliper_query::NO_REGION;

use super::functions::WAITING_FOR_CPU;
use super::model::{Mode, Point, Scaling, Series};
use crate::report::Finding;
use crate::report::layout::seconds;
use crate::report::names::abridged;

pub(super) const SUMMED: &str = "Several threads were in some regions, and the files have only the sum of their times. \
    Such a region has no time at that size. For all of them, add nest_threads to spot or runtime-profile.";
pub(super) const UNCHECKED: &str = "The files have several threads and no elapsed time. The times hold only if the main \
    thread alone marks the regions, since those of other threads are added to its own.";
pub(super) const UNKNOWN_THREADS: &str = "Some runs have no functions, since they do not tell how many threads or \
    processes have shared the work. Say so with --axis threads --sizes, or with metadata(threads=N) in the recipe.";
pub(super) const REPEATED: &str =
    "Where workers have marked the same region as the main thread, only the main thread's is shown.";

/// A part stops the scaling if it loses this share of the whole run's time, and this share of what the worst part does.
const LEAST_OF_TIME: f64 = 0.02;
const LEAST_OF_WORST: f64 = 0.1;
/// How many regions are named at most, and how many functions.
const MOST_NAMED: usize = 3;
/// Nothing is named above this efficiency.
const GOOD: f64 = 0.95;
const WIDEST_NAME: usize = 70;

pub(super) fn as_percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

fn whole(scaling: &Scaling) -> Option<String> {
    let (base, last) = (&scaling.sizes[0], scaling.last());
    let (from, to, time) = (scaling.size_name(base), scaling.size_name(last), last.point.time?);
    let change = format!("From {from} to {to} the time goes from {} to {}", seconds(base.point.time?), seconds(time));
    let (Some(efficiency), Some(lost)) = (last.point.efficiency, last.point.lost) else {
        return Some(format!("{change}, a speed-up of {:.2}.", last.point.speedup?));
    };
    let speedup = match scaling.mode {
        Mode::Strong => format!("a speed-up of {:.2} and ", last.point.speedup?),
        Mode::Weak => String::new(),
    };
    let loss = if lost > 0.0 { format!(" That is {} more than ideal.", seconds(lost)) } else { String::new() };
    Some(format!("{change}: {speedup}an efficiency of {}.{loss}", as_percent(efficiency)))
}

/// If a smaller size was quicker than the greatest in all its runs.
fn turning_point(scaling: &Scaling) -> Option<String> {
    let time = |point: &Point| point.time.unwrap_or(f64::INFINITY);
    let best = scaling.sizes[1..].iter().min_by(|one, other| time(&one.point).total_cmp(&time(&other.point)))?;
    let is_clear = best.point.greatest? < (1.0 - LEAST_OF_TIME) * scaling.last().point.least?;
    let is_gain = scaling.mode == Mode::Strong && best.value.is_some() && best.point.speedup? > 1.0;
    (is_clear && is_gain).then(|| format!("It is quickest at {}, and slower beyond.", scaling.size_name(best)))
}

/// Which of the POP efficiencies have fallen from the base.
fn causes(base: Point, last: Point) -> Option<String> {
    let all = [
        ("load balance", base.load_balance, last.load_balance),
        ("communication efficiency", base.communication_efficiency, last.communication_efficiency),
    ];
    let fallen = all.into_iter().filter_map(|(name, before, after)| {
        let after = after.filter(|after| *after < GOOD * before.unwrap_or(1.0))?;
        let from = before.map(|before| format!(" from {}", as_percent(before))).unwrap_or_default();
        Some(format!("{name} falls{from} to {}", as_percent(after)))
    });
    fallen.reduce(|one, other| format!("{one}, and {other}"))
}

/// Those that stop the scaling, the worst first. A loss within the spread of repeated runs may be noise.
fn culprits(scaling: &Scaling, list: &[Series]) -> Vec<usize> {
    let lost = |&number: &usize| list[number].last().self_lost.unwrap_or(0.0);
    let mut losers = Scaling::losers(list, LEAST_OF_TIME * scaling.last().point.time.unwrap_or(0.0));
    losers.retain(|&number| {
        let Point { time, least, lost, .. } = list[number].last();
        time.zip(least).zip(lost).is_some_and(|((time, least), lost)| lost > time - least)
    });
    let worst = losers.first().map_or(0.0, lost);
    losers.into_iter().take(MOST_NAMED).filter(|number| lost(number) >= LEAST_OF_WORST * worst).collect()
}

/// The rest of a sentence that begins with a name.
fn loss(scaling: &Scaling, series: &Series) -> String {
    let (base, last) = (series.sizes[0], series.last());
    let own = if last.self_lost == last.lost { "" } else { " by itself" };
    let (lost, size) = (seconds(last.self_lost.unwrap_or(0.0)), scaling.size_name(scaling.last()));
    let detail = match last.efficiency {
        _ if base.time.is_none_or(|time| time == 0.0) => {
            format!(", and has no time at {}", scaling.size_name(&scaling.sizes[0]))
        }
        Some(efficiency) if own.is_empty() => format!(", with an efficiency of {}", as_percent(efficiency)),
        _ => String::new(),
    };
    let why = causes(base, last).map(|why| format!(" Its {why}.")).unwrap_or_default();
    format!("loses {lost}{own} at {size}{detail}.{why}")
}

pub(super) fn of(scaling: &Scaling) -> Vec<Finding> {
    let (mut findings, last) = (Vec::new(), scaling.last().point);
    let mut add = |rule, text: Option<String>| findings.extend(text.map(|text| Finding { rule, text }));
    add("scaling", whole(scaling));
    add("turning_point", turning_point(scaling));
    if last.efficiency.is_some_and(|efficiency| efficiency < GOOD) {
        add("ranks", causes(scaling.sizes[0].point, last).map(|why| format!("Between the ranks, {why}.")));
        for number in culprits(scaling, &scaling.regions) {
            let subject = match scaling.path(number, WIDEST_NAME) {
                path if path == NO_REGION => "The time outside all regions".to_owned(),
                path => format!("The region `{path}`"),
            };
            add("region", Some(format!("{subject} {}", loss(scaling, &scaling.regions[number]))));
        }
        for function in culprits(scaling, &scaling.functions).into_iter().map(|number| &scaling.functions[number]) {
            let subject = match (function.name.as_str(), &function.caller) {
                (WAITING_FOR_CPU, _) => "Waiting for a CPU".to_owned(),
                (name, None) => format!("`{}`", abridged(name, WIDEST_NAME)),
                (name, Some(caller)) => {
                    format!(
                        "`{}`, mostly called from `{}`,",
                        abridged(name, WIDEST_NAME),
                        abridged(caller, WIDEST_NAME)
                    )
                }
            };
            add("function", Some(format!("{subject} {}", loss(scaling, function))));
        }
    }
    findings
}

/// What the numbers are.
pub(super) fn notes(scaling: &Scaling) -> Vec<String> {
    let (base, last) = (scaling.size_name(&scaling.sizes[0]), scaling.last());
    let ideal = match scaling.mode {
        _ if last.value.is_none() => {
            format!("Not all values of {} are positive numbers, so there is no ideal, and no efficiency.", scaling.axis)
        }
        Mode::Strong if last.point.speedup.is_some_and(|speedup| speedup < 1.1) => {
            "Ideally the time falls as the size grows. If the problem grows too, use --scaling=weak.".to_owned()
        }
        Mode::Strong => "Ideally the time falls as the size grows.".to_owned(),
        Mode::Weak => "Ideally the time stays the same, and the speed-up counts the greater problem.".to_owned(),
    };
    let is_mean = |region: &Series| !region.slowest_rank && region.name != NO_REGION;
    let others = [
        (
            last.ranks > 1 && scaling.regions.iter().any(|region| region.slowest_rank),
            "Each region has its own slowest rank, so their losses can add up to more than the run's.",
        ),
        (!scaling.elapsed, "Not all files have their run's elapsed time, so the whole is the time in regions."),
        (
            scaling.regions.iter().any(is_mean),
            "Where the files lack a region's slowest rank, its time is the mean over ranks. A rank that has too much work \
            then shows as a loss in the places where the others wait for it.",
        ),
    ];
    let others = others.into_iter().filter(|(holds, _)| *holds).map(|(_, note)| note.to_owned());
    [format!("The base is {base}. {ideal}")].into_iter().chain(others).collect()
}
