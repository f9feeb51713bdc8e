//! What the library does in a process that `cali-run` has started. `libcaliper-preload.so` calls the public functions.
//!
//! The child of a `vfork` shares our memory, so its calls write no output and install no handler.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use caliper_core::Cause;
use caliper_core::os::{self, NoCancellation};
use caliper_core::tls::{self, guarded};

use super::entry::{control, init};
use super::process::{LAUNCHED_PID, LIFECYCLE_LOCK, PROCESS, Process, is_initialized};
use super::{flush, fork, run_log, signals, wakeup};

/// Nobody waits for a process that leaves of its own accord.
const NO_HURRY: Duration = Duration::from_secs(1 << 24);

fn is_owner() -> bool {
    LAUNCHED_PID.load(Ordering::SeqCst) == std::process::id()
}

/// The signal that the program must not wait for, or 0.
pub fn own_signal() -> libc::c_int {
    caliper_services::sampling_signal().unwrap_or(0)
}

/// Starts measuring. `sigaction` is the C library's own, and `is_static` says that the library is part of the program.
pub fn start(sigaction: os::Sigaction, is_static: bool) {
    LAUNCHED_PID.store(std::process::id(), Ordering::SeqCst);
    os::use_sigaction(sigaction);
    guarded(|| run_log::append("start\n"));
    // The program has settings to give first, so it is left to start the runtime.
    if is_static || caliper_services::is_imported("cali_config_") {
        return fork::register();
    }
    let is_guest = !caliper_services::is_imported("cali_");
    if is_guest {
        caliper_services::leave_names_to_children();
    }
    init();
    if let Some(process) = PROCESS.get().filter(|_| caliper_services::mpi::world().is_none()) {
        process.runtime.skips_empty_output.store(is_guest, Ordering::Relaxed);
    }
}

/// After the program has asked what a signal did, and perhaps `changed` that. A signal handler may call it.
pub fn signal_is_set(signal: libc::c_int, changed: bool, mut before: Option<&mut libc::sigaction>) {
    caliper_services::share_sampling_signal(signal, changed && is_owner(), before.as_deref_mut());
    if let Some(before) = before {
        signals::conceal(signal, before);
    }
    if changed && is_owner() && signals::are_installed() {
        let _errno = os::KeepErrno::now();
        signals::adopt(signal);
    }
}

fn own_process() -> Option<&'static Process> {
    PROCESS.get().filter(|process| is_owner() && is_initialized() && !process.is_idle_child())
}

/// Before `_exit`, which a signal handler may call.
pub fn exits() {
    let Some(process) = own_process() else { return };
    caliper_core::stop_calling_thread();
    // Such a stack may be too small for writing.
    if !(os::is_on_signal_stack() && signals::write_for_exit()) {
        let _cancellation = NoCancellation::now();
        tls::set_controlling(true);
        tls::on_own_stack(|| {
            flush::end_run(process, Cause::Signal { name: "_exit", deadline: Instant::now() + NO_HURRY })
        });
    }
}

/// Before `exec`: writes the output. If that fails, [`stays`] must follow.
pub fn may_be_replaced() {
    if tls::is_inside() {
        // A signal handler has interrupted a call, so the data can be had only by ending the run.
        exits();
    } else if own_process().is_some() {
        control(|process| {
            let (_lock, runtime) = (LIFECYCLE_LOCK.unless_abandoned(), process.runtime);
            let cause = Cause::Signal { name: "exec", deadline: Instant::now() + NO_HURRY };
            runtime.set_held(true);
            for channel in runtime.channels().iter().filter(|channel| flush::is_due(channel, cause)) {
                runtime.flush(channel, cause, false);
            }
            run_log::report(process);
        });
    }
}

/// After an `exec` that has failed.
pub fn stays() {
    if own_process().is_some() && !tls::is_inside() {
        control(|process| process.runtime.set_held(false));
        wakeup::wake();
    }
}
