//! What the library does in a process that `cali-run` has started. `libcaliper-preload.so` calls the public functions.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use caliper_core::os::{self, NoCancellation};
use caliper_core::settings::{self, Sources};
use caliper_core::{Cause, tls};

use super::{PROCESS, Process, TURNING, control, guarded, init, is_initialized, signals};

/// The process that the library's memory belongs to. The child of a `vfork` shares that, and has another id.
static OWNER: AtomicU32 = AtomicU32::new(0);

/// Nobody waits for a process that leaves of its own accord.
const NO_HURRY: Duration = Duration::from_secs(1 << 24);

fn is_owner() -> bool {
    OWNER.load(Ordering::SeqCst) == std::process::id()
}

pub(super) fn is_launched() -> bool {
    OWNER.load(Ordering::SeqCst) != 0
}

pub(super) fn forked() {
    if is_launched() {
        OWNER.store(std::process::id(), Ordering::SeqCst);
    }
}

/// Adds lines to the launcher's log, in one write.
fn log(lines: &str) {
    static PATH: OnceLock<PathBuf> = OnceLock::new();
    let path = PATH.get_or_init(|| Sources::new().resolve().0.text(&settings::RUN_LOG).into());
    // The launcher may have gone.
    let _ = File::options().append(true).open(path).and_then(|mut file| file.write_all(lines.as_bytes()));
}

/// Tells the launcher whether the process has had data, and its windows in nanoseconds since 1970.
pub(super) fn report(process: &Process) {
    let (runtime, mut lines) = (process.runtime, String::new());
    if !process.has_launcher {
        return;
    }
    if runtime.has_data.load(Ordering::Relaxed) {
        lines += "data\n";
    }
    let windows =
        |channel: &crate::Channel| Some((channel.0.created, runtime.windows(&channel.0, &runtime.clock.rate())?));
    for (created, windows) in process.configured_channels().filter_map(windows).take(1) {
        let start = created.as_nanos() as u64;
        lines.extend(windows.iter().map(|[from, until]| format!("window {} {}\n", start + from, start + until)));
    }
    log(&lines);
}

/// The signal that the program must not wait for, or 0.
pub fn own_signal() -> libc::c_int {
    caliper_services::sampling_signal().unwrap_or(0)
}

/// Starts measuring. `sigaction` is the C library's own, and `is_static` says that the library is part of the program.
pub fn start(sigaction: os::Sigaction, is_static: bool) {
    OWNER.store(std::process::id(), Ordering::SeqCst);
    os::use_sigaction(sigaction);
    guarded(|| log("start\n"));
    // The program has settings to give first, so it is left to start the runtime.
    if is_static || caliper_services::is_imported("cali_config_") {
        return super::fork::register();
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
    before.into_iter().for_each(|before| signals::conceal(signal, before));
    if changed && is_owner() && signals::are_installed() {
        let _errno = os::KeepErrno::now();
        signals::adopt(signal);
    }
}

fn own_process() -> Option<&'static Process> {
    PROCESS.get().filter(|process| is_owner() && is_initialized() && !process.is_silent())
}

/// Before `_exit`, which a signal handler may call.
pub fn exits() {
    let Some(process) = own_process() else { return };
    tls::recover();
    caliper_core::stop_calling_thread();
    // Such a stack may be too small for writing.
    if !(os::is_on_signal_stack() && signals::write_for_exit()) {
        let _cancellation = NoCancellation::now();
        tls::set_controlling(true);
        guarded(|| process.end(Cause::Signal { name: "_exit", deadline: Instant::now() + NO_HURRY }));
    }
}

/// Before `exec`: writes the output. If that fails, [`stays`] must follow.
pub fn may_be_replaced() {
    if tls::is_inside() {
        // A signal handler has interrupted a call, so the data can be had only by ending the run.
        exits();
    } else if own_process().is_some() {
        control(|process| {
            let (_turning, runtime) = (TURNING.unless_abandoned(), process.runtime);
            let cause = Cause::Signal { name: "exec", deadline: Instant::now() + NO_HURRY };
            runtime.set_held(true);
            for channel in runtime.channels().iter().filter(|channel| super::is_due(channel, cause)) {
                runtime.flush(channel, cause, false);
            }
            report(process);
        });
    }
}

/// After an `exec` that has failed.
pub fn stays() {
    if own_process().is_some() && !tls::is_inside() {
        control(|process| process.runtime.set_held(false));
        super::guardian::wake();
    }
}
