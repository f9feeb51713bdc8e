//! One look at the processes of this host.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::Result;
use caliper_core::launch;
use caliper_profile::report::status::{History, Rates, State, Thread};
use caliper_services::status::{self, Process};
use libc::pid_t;

use super::processes::{Choice, Environment, Tree};
use super::{Arguments, Findings, ptrace};

/// While it watches, the tool looks at most this often, and takes at most this part of a core.
const LOOK_INTERVAL: Duration = Duration::from_millis(5);
const PARTS_OF_CORE: u32 = 10;

/// Follows the regions of each thread for a time. It takes no stacks.
fn watch(processes: &mut [Process], time: Duration) -> BTreeMap<pid_t, Rates> {
    let tasks = Vec::from_iter(processes.iter().map(Process::tasks));
    let (before, start) = (Vec::from_iter(processes.iter().map(Process::memory)), Instant::now());
    let mut histories = BTreeMap::<_, History>::new();
    for number in 0_u32.. {
        let round = Instant::now();
        for (process, tasks) in processes.iter_mut().zip(&tasks) {
            for (task, place) in tasks.iter().zip(process.places(tasks)) {
                let (history, call) = (histories.entry(task.id).or_default(), place.mpi.map(|call| call.call));
                history.add(start.elapsed().as_secs_f64(), place.regions, &place.iterations, call);
            }
        }
        let Some(rest) = time.checked_sub(start.elapsed()) else { break };
        // A steady interval would keep meeting the same part of a steady loop.
        let spread = 0.5 + (f64::from(number) * 0.618_034).fract();
        std::thread::sleep(LOOK_INTERVAL.max(round.elapsed() * PARTS_OF_CORE).mul_f64(spread).min(rest));
    }
    let mut all = BTreeMap::new();
    for ((process, tasks), before) in processes.iter().zip(tasks).zip(before) {
        let growth = before
            .zip(process.memory())
            .map(|(before, after)| (after as f64 - before as f64) / start.elapsed().as_secs_f64());
        all.extend(tasks.iter().filter_map(|task| Some((task.id, histories.remove(&task.id)?.rates(growth)))));
    }
    all
}

/// Gives each process its job, and its rank if only its launcher has told that. A child inherits the launcher's variables
/// from a rank, and a rank from a wrapper, so they count only for the first in a line of descent that has an MPI.
fn add_ranks(processes: &[Process], threads: &mut [Vec<(Thread, bool)>], tree: &Tree) {
    let identify = |(process, threads): (&Process, &Vec<(Thread, bool)>)| {
        let (environment, told) = (Environment::of(process.reader), threads.first().and_then(|own| own.0.rank));
        let rank = told.or_else(|| process.has_mpi().then(|| launch::rank_in(&|name| environment.get(name)))?)?;
        Some((process.pid, (rank, told.is_some(), tree.job(process.pid, &environment))))
    };
    let ranks = BTreeMap::from_iter(processes.iter().zip(&*threads).filter_map(identify));
    let told = BTreeSet::from_iter(ranks.values().filter(|(_, is_told, _)| *is_told).map(|(rank, _, job)| (rank, job)));
    for (process, threads) in processes.iter().zip(threads) {
        let Some((rank, is_told, job)) = ranks.get(&process.pid) else { continue };
        let is_inherited = tree.ancestors(process.pid).any(|above| ranks.get(&above) == ranks.get(&process.pid));
        if *is_told || !is_inherited && !told.contains(&(rank, job)) {
            // One that has started MPI by itself is a job of its own.
            let is_alone = threads.first().is_some_and(|own| own.0.ranks == Some(1));
            let job = if is_alone { Some(format!("{}:{}", threads[0].0.host, process.pid)) } else { job.clone() };
            threads.iter_mut().for_each(|(thread, _)| (thread.rank, thread.job) = (Some(*rank), job.clone()));
        }
    }
}

/// Whether a process is a script or a launcher, which only waits for others that are shown. A program in Python may be
/// what its workers wait for.
fn is_launcher(threads: &[(Thread, bool)], parents: &BTreeSet<pid_t>) -> bool {
    threads.iter().all(|(thread, _)| {
        let is_locked_out = thread.stack.iter().any(|function| function.contains("pthread_mutex_lock"));
        let is_unmarked = thread.regions.is_empty() && thread.rank.is_none() && !thread.has_python() && !is_locked_out;
        is_unmarked && thread.state == State::Waiting && parents.contains(&(thread.pid as pid_t))
    })
}

fn remark_on_perf(error: &std::io::Error, stops: bool) -> String {
    let level = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap_or_default();
    let (cause, remedy) = match level.trim().parse() {
        Ok(level @ 3_i32..) => (format!("kernel.perf_event_paranoid is {level}"), "Have root set that to 2"),
        _ => (format!("perf_event_open fails: {error}"), "In a container, add the capability PERFMON"),
    };
    format!("running threads have no stack, because {cause}. {remedy}{}", if stops { "" } else { ", or use --ptrace" })
}

pub(super) fn look(choice: &Choice, arguments: &Arguments) -> Result<Findings> {
    let (tree, mut found) = (Tree::now()?, Findings::default());
    let mut processes = choice.open(&tree, arguments.all, &mut found);
    if processes.is_empty() {
        found.failures.extend(choice.absence().filter(|_| found.failures.is_empty()));
        return Ok(found);
    }
    let mut rates = arguments.interval().map(|time| watch(&mut processes, time)).unwrap_or_default();
    let mut look = status::look(&mut processes, arguments.ptrace.then_some(&ptrace::capture));
    found.remarks.extend(look.refusal.map(|error| remark_on_perf(&error, arguments.ptrace)));
    found.remarks.extend(look.python_obstacles);
    add_ranks(&processes, &mut look.threads, &tree);
    let parents = BTreeSet::from_iter(processes.iter().flat_map(|process| tree.ancestors(process.pid)));
    for threads in look.threads.into_iter().filter(|threads| arguments.all || !is_launcher(threads, &parents)) {
        let shown = threads.into_iter().filter(|(_, is_idle)| arguments.all || !is_idle);
        found.threads.extend(shown.map(|(thread, _)| Thread { rates: rates.remove(&(thread.tid as pid_t)), ..thread }));
    }
    if !look.has_measured_calls && found.threads.iter().any(|thread| thread.mpi.is_some()) {
        found.remarks.insert(
            "for peers, tags and times, measure the calls to MPI: with cali-run, profile.mpi or hang_after".to_owned(),
        );
    }
    Ok(found)
}
