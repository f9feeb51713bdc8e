//! The ways into the runtime. [`with_state`] and [`control`] start it if need be.
//!
//! Any thread may call at any time. No panic gets out and `errno` is kept. A call from a signal handler that has
//! interrupted the library is dropped where it could deadlock.

use caliper_core::settings::Sources;
use caliper_core::tls::{self, guarded, on_own_stack};
use caliper_core::{Cause, State, warn};
use caliper_services::mpi;
use caliper_services::runtimes::ompt;

use super::process::{PROCESS, Process, SOURCES, as_controller, is_initialized, is_stray_child};
use super::start::{MPI_EVENTS, process};
use super::{callbacks, early, early_tasks, flush, signals, wakeup};

/// Uses the calling thread's state.
#[inline]
pub(crate) fn with_state<R>(act: impl FnOnce(&mut State) -> R) -> Option<R> {
    let enter = || match process().runtime {
        // A signal handler has interrupted a step that may hold the locks which this would need.
        runtime if tls::is_controlling() => runtime.drop_call(),
        _ if is_stray_child() => None,
        runtime => runtime.with_thread(|state| {
            early_tasks::take_up(state);
            act(state)
        }),
    };
    let result = guarded(enter).flatten()?;
    if let Some(thread) = tls::thread() {
        thread.call_back();
    }
    Some(result)
}

/// Uses the runtime from outside the calling thread's state, as all must that waits for other threads.
pub(crate) fn control<R>(act: impl FnOnce(&'static Process) -> R) -> Option<R> {
    as_controller(|| act(process()))
}

/// The runtime, for reading what needs no lock.
pub(crate) fn runtime() -> Option<&'static caliper_core::Runtime> {
    PROCESS.get().map(|process| process.runtime).or_else(|| with_state(|state| state.runtime()))
}

/// Reads the settings of the log, and starts nothing.
pub(crate) fn configure_log() {
    on_own_stack(|| (!is_initialized()).then(|| SOURCES.lock().resolve().0.configure_log()));
}

/// Starts the runtime and the channels that the environment configures. The first annotation does this too.
pub fn init() {
    with_state(|_| ());
}

fn set_paused(is_paused: bool) {
    // The caller needs a state, to have the regions of the process.
    init();
    control(|process| process.runtime.set_paused(is_paused));
    if !is_paused {
        wakeup::wake();
    }
}

/// Stops collecting, in every channel and on every thread, until [`resume`]. Calls do not nest.
///
/// The time in between is charged to no region, and the regions that are open end here as far as the data goes.
pub fn pause() {
    set_paused(true);
}

/// Goes on collecting after [`pause`], or starts to with the option `selected_regions`.
pub fn resume() {
    set_paused(false);
}

/// Writes the output now, as the end of the program would. Nothing is written after that unless the program asks.
///
/// Call it before leaving by a way that runs no exit handler, such as `_exit` or `exec`. `signal` is the one that the
/// program is about to end itself with, if any.
pub fn finish(signal: Option<i32>) {
    if is_initialized() {
        control(|process| {
            if signal.is_none() {
                callbacks::finish(process);
            }
            flush::end_run(process, signal.and_then(|signal| signals::cause(process, signal)).unwrap_or(Cause::Exit))
        });
    }
}

fn configure(what: &str, change: impl FnOnce(&mut Sources)) {
    guarded(|| {
        if is_initialized() {
            return warn!("Caliper is already initialized, so {what} has no effect");
        }
        change(&mut SOURCES.lock());
    });
}

/// Gives a setting a value that the user can change. Call it before anything starts the runtime.
pub fn preset(name: &str, value: &str) {
    configure(name, |sources| sources.preset(name, value));
}

/// Gives a setting a value that the user cannot change. Call it before anything starts the runtime.
pub fn set(name: &str, value: &str) {
    configure(name, |sources| sources.set(name, value));
}

/// Says whether `CALI_*` variables are read. Call it before anything starts the runtime.
pub fn read_environment(allowed: bool) {
    configure("the choice to read the environment", |sources| sources.ignores_environment = !allowed);
}

/// For bindings to other languages: warns once of wrong use that only they can see, and counts it for `CALI_STRICT`.
pub fn warn_of_misuse(message: &str) {
    with_state(|state| state.runtime().misuse(message, || message.to_owned()));
}

/// Has this rank take part in the flush at `MPI_Finalize`, even if it never starts a channel.
pub(crate) fn expect_mpi_finalize() {
    mpi::expect_meeting(false);
    on_own_stack(|| {
        mpi::watch(None, &MPI_EVENTS);
        mpi::notice(None);
    });
}

/// What `ompt_start_tool` answers, unless nobody wants to measure OpenMP.
pub fn openmp_tool() -> Option<&'static ompt::Tool> {
    let is_configured = || {
        on_own_stack(|| early::configured_services(&["openmp"]).iter().any(|service| service == "ompt")) == Some(true)
    };
    let start = |is_forced| {
        if !is_initialized() && (is_forced || is_configured()) {
            init();
        }
        PROCESS.get().map(|process| process.runtime)
    };
    on_own_stack(|| ompt::tool(start)).flatten()
}
