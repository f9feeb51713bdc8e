//! Where the threads of a running process are: for `cali-status`, and for a process that finds itself hung.
//!
//! Rule: a look changes nothing in the process. It stops no thread and sends no signal. The kernel copies memory, and
//! tells the registers of a thread that waits, or samples one that runs. All that is read may be torn, and is checked.
//!
//! A tool calls from one thread. In the library only the guardian does.
#![allow(unsafe_code, reason = "copies of another process's structs, and an ioctl")]

mod capture;
mod places;
mod process;
mod python;
mod stack;

use std::io;
use std::time::{Duration, Instant};

use caliper_core::{Runtime, descriptors, warn};
use caliper_profile::report::status::{Detail, MpiCall, State, Thread, lines};
use capture::Walk;
pub use capture::{Capture, Stopper};
use hashbrown::HashMap;
use libc::pid_t;
pub use places::Place;
pub use process::{Library, Process, Task};
use rustix::process::{WaitId, WaitIdOptions, waitid};

use self::python::PythonThread;
use crate::code::memory::OtherStack;
use crate::mpi::useful;
use crate::sampler::stacks::Runtimes;

/// On a host with many more threads than CPUs, each has to get its turn.
const PATIENCE: Duration = Duration::from_secs(1);
/// How often a thread is sampled at most.
const ROUNDS: u32 = 6;
/// In seconds.
const LASTING: f64 = 0.5;

/// What a look has found.
#[derive(Debug, Default)]
pub struct Look {
    /// For each process: its threads, each with whether it is an idle helper.
    pub threads: Vec<Vec<(Thread, bool)>>,
    /// Why running threads could not be sampled, if that has left any without a stack.
    pub refusal: Option<io::Error>,
    /// Whether hooks see the calls to MPI of any process.
    pub has_measured_calls: bool,
    /// Why the stacks of a process lack the frames of its Python.
    pub python_obstacles: Vec<String>,
}

/// Makes the calling process ready to look at itself, and has hooks tell of its calls to MPI.
pub fn prepare(runtime: &'static Runtime) {
    // Without this there are no stacks, and the status says so.
    _ = crate::code::keep_addresses_unique(runtime);
    if let Some(cause) = useful::is_expected().then(|| useful::time_calls(runtime).err()).flatten() {
        warn!("Calls to MPI do not count as progress for hang_after, because {cause}");
    }
}

fn describe(
    process: &Process,
    common: &Thread,
    task: &Task,
    mut place: Place,
    walk: Option<Walk>,
    python: Option<&PythonThread>,
) -> (Thread, bool) {
    let state = match &walk {
        Some(walk) if walk.was_running => State::Running,
        Some(_) if task.state == State::Running => State::Waiting,
        _ => task.state,
    };
    // The callers of a call that lasts stay as they are.
    let lasts = place.mpi.as_ref().and_then(|call| call.seconds).is_some_and(|seconds| seconds > LASTING);
    let caller = place.caller.filter(|_| walk.as_ref().is_none_or(|walk| !walk.is_whole() && lasts));
    let walk = caller.map(|caller| Capture::at(caller).unwind(OtherStack::of(process.reader))).or(walk);
    let (is_whole, is_captured) = (walk.as_ref().is_some_and(Walk::is_whole), walk.is_some() && caller.is_none());
    let Walk { addresses, stack_pointers, python: seen, .. } = walk.unwrap_or_default();
    let joined = python.and_then(|python| {
        let (frames, fits) = if is_captured { seen? } else { (python.frames()?, true) };
        Some(python.join(frames, addresses.iter().copied().zip(stack_pointers).filter(|_| fits)))
    });
    let mut stack = stack::Stack::new(joined.as_ref().unwrap_or(&addresses), OtherStack::of(process.reader));
    // The call has begun since the stack was taken, or has been left by `longjmp`.
    place.mpi.take_if(|_| is_whole && place.caller.is_none_or(|caller| !addresses.contains(&caller.pc)));
    if let Some(call) = place.mpi.as_ref().filter(|_| caller.is_some()) {
        stack.add_callee(&call.call);
    }
    let is_idle = task.id != process.pid && !place.has_own_regions && Runtimes::default().is_idle(&stack.addresses);
    let thread = Thread {
        tid: task.id as u32,
        name: task.name.clone(),
        state,
        regions: place.regions,
        iterations: place.iterations,
        seconds: place.seconds,
        mpi: place.mpi.or_else(|| stack.mpi_call.map(MpiCall::named)),
        stack: stack.functions,
        lines: stack.lines,
        library_frames: stack.library_frames,
        ..common.clone()
    };
    (thread, is_idle)
}

/// The stack of each thread that has been found, by its id, and any [refusal](Look::refusal).
///
/// A sample that falls in a signal handler, such as the sampler's, has a copy of that one's stack and not of the
/// program's. So it is taken again.
fn walk_all(
    processes: &[Process],
    tasks: &[Vec<Task>],
    pythons: &HashMap<pid_t, PythonThread>,
    stop: Option<Stopper<'_>>,
) -> (HashMap<pid_t, Walk>, Option<io::Error>) {
    let (mut due, deadline) = (Vec::from_iter(tasks.iter().flatten().map(|task| task.id)), Instant::now() + PATIENCE);
    let (mut walks, mut refusal) = (HashMap::<_, Walk>::new(), None);
    for round in 0..ROUNDS {
        let frames = |thread| pythons.get(&thread)?.frames();
        let (mut captures, refused) = descriptors::privately(|| capture::all(&due, round, deadline, stop, frames));
        (due, refusal) = (Vec::new(), refusal.or(refused));
        for (process, tasks) in processes.iter().zip(tasks) {
            let found = Vec::from_iter(tasks.iter().filter_map(|task| captures.remove_entry(&task.id)));
            if !found.is_empty() {
                process.adopt_code();
            }
            for (id, capture) in found {
                let walk = capture.unwind(OtherStack::of(process.reader));
                due.extend((walk.was_running && (walk.is_in_handler || !walk.is_whole())).then_some(id));
                if walk.is_whole() || !walks.get(&id).is_some_and(Walk::is_whole) {
                    walks.insert(id, walk);
                }
            }
        }
        if due.is_empty() || Instant::now() > deadline {
            break;
        }
    }
    (walks, refusal)
}

/// Looks at all threads of some processes. Where the kernel refuses to sample one that runs, `stop` is tried.
pub fn look(processes: &mut [Process], stop: Option<Stopper<'_>>) -> Look {
    let tasks: Vec<_> = descriptors::privately(|| processes.iter().map(Process::tasks).collect());
    processes.iter_mut().for_each(Process::find_python);
    let pythons = python::threads(processes, &tasks);
    let (mut walks, refusal) = walk_all(processes, &tasks, &pythons, stop);
    // This takes microseconds for each process, so the calls of all ranks are of nearly one moment.
    let places: Vec<_> = processes.iter_mut().zip(&tasks).map(|(process, tasks)| process.places(tasks)).collect();
    let has_measured_calls = places.iter().flatten().any(|place| place.has_measured_calls);
    let threads = processes.iter().zip(tasks).zip(places).map(|((process, tasks), places)| {
        process.adopt_code();
        let common = process.describe();
        let found = tasks.iter().zip(places).map(|(task, place)| (task, place, walks.remove(&task.id)));
        // A thread without a stack may have ended meanwhile.
        let present = found.filter(|(task, _, walk)| walk.is_some() || process.has(task));
        present
            .map(|(task, place, walk)| describe(process, &common, task, place, walk, pythons.get(&task.id)))
            .collect()
    });
    let python_obstacles = processes.iter().filter_map(|process| process.python.as_ref()?.as_ref().err().cloned());
    Look { threads: threads.collect(), refusal, has_measured_calls, python_obstacles: python_obstacles.collect() }
}

/// The lines of `cali-status` for the calling process.
pub fn own_text() -> String {
    let Ok(own) = Process::own() else { return "(/proc does not show this process)".to_owned() };
    let all = look(&mut [own], None).threads.into_iter().flatten();
    lines(&Vec::from_iter(all.filter(|(_, is_idle)| !is_idle).map(|(thread, _)| thread)), Detail::Brief, |_| Vec::new())
}

/// Whether the calling process has any, and has reaped all that have ended, as a script does. None is waited for.
pub fn has_children() -> bool {
    waitid(WaitId::All, WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT)
        .is_ok_and(|ended| ended.is_none())
}
