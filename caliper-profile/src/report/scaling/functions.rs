//! The time on the clock that each sampled function of a run has taken by itself, running or waiting.
//!
//! A thread that waits while others work costs the run nothing. So the waits of each kind are scaled down to the part of
//! the elapsed time that an overview has for it.

use std::collections::BTreeMap;

use super::clock::busiest;
use super::reader::Reports;
use crate::overview::Part;
use crate::report::Report;

/// The time in which the run had work to do, and no core to do it on.
pub(super) const WAITING_FOR_CPU: &str = "(waiting for a CPU)";

/// A function's seconds as the mean over the ranks, and the function that has called it for the most time.
pub(super) type Times<'a> = BTreeMap<&'a str, (f64, Option<&'a str>)>;

/// Puts in the calls in which threads have waited.
fn add_waits<'a>(times: &mut Times<'a>, report: &'a Report) {
    let Some(parts) = report.time.filter(|time| time.compute.is_some()) else { return };
    for part in [Part::Mpi, Part::Io, Part::Blocked] {
        let waits = || report.waits.iter().filter(|wait| wait.part == part.name());
        let scale = (parts.of(part).unwrap_or(0.0) / waits().map(|wait| wait.time).sum::<f64>()).min(1.0);
        let mut calls = Times::new();
        for (call, wait) in waits().filter_map(|wait| Some((wait.call.as_deref()?, wait))) {
            calls.entry(call).or_insert((0.0, wait.function.as_deref())).0 += scale * wait.time;
        }
        for (call, (seconds, from)) in calls {
            let (known, caller) = times.entry(call).or_default();
            // A call to MPI or for I/O has its CPU time among its waits.
            *known = if part == Part::Blocked { *known + seconds } else { known.max(seconds) };
            *caller = from.or(*caller);
        }
    }
    times.extend(parts.waiting_for_cpu.map(|seconds| (WAITING_FOR_CPU, (seconds, None))));
}

/// There are none if the samples are of processes or threads that ran at once, and their number is not known.
pub(super) fn times(reports: &Reports, threads: Option<f64>) -> Option<Times<'_>> {
    /// Samples are coarser than the clock.
    const SLACK: f64 = 1.1;
    let report = &reports.all;
    let fits = |seconds: f64| report.elapsed.is_none_or(|elapsed| seconds <= SLACK * elapsed);
    let total = |report: &Report| report.samples.as_ref().map_or(0.0, |samples| samples.total);
    let main = Some(reports.by_thread.as_ref().map_or(report, |[main, _]| main)).filter(|main| fits(total(main)));
    let threads = threads.filter(|threads| fits(total(report) / threads));
    if main.is_none() && threads.is_none() {
        return None;
    }
    let on_main = main.iter().flat_map(|main| &main.functions).map(|function| (function.name.as_str(), function.own));
    let (on_main, mut times) = (BTreeMap::from_iter(on_main), Times::new());
    let mut unknown = 0.0;
    for function in report.functions.iter().filter(|function| function.own > 0.0) {
        let caller = function.callers.first().map(|caller| caller.name.as_str());
        match busiest(function.own, on_main.get(&*function.name).copied().unwrap_or(0.0), threads) {
            Some(seconds) => _ = times.insert(&function.name, (seconds, caller)),
            None => unknown += function.own,
        }
    }
    add_waits(&mut times, report);
    // A library's helper thread does not spoil the rest, but a pool that does the work does.
    (unknown <= 0.25 * total(report)).then_some(times)
}
