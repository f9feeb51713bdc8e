//! What the library does in a process that `cali-run` has started. `libcaliper-preload.so` calls the public functions.

use std::sync::atomic::Ordering;

use caliper_core::os;
use caliper_core::tls::{guarded, on_own_stack};
pub use caliper_services::interpose::Executable;

use super::entry::init;
pub use super::fork::LEAVES_BLOCKS;
pub use super::leave::{after_exec, before_exec, before_exit};
use super::process::{LAUNCHED_PID, PROCESS};
pub use super::signals::on_signal_action;
use super::{early, fork, run_log};

/// Starts measuring. `sigaction` is the C library's own, and `is_static` says that the library is part of the program.
pub fn start(sigaction: os::Sigaction, is_static: bool) {
    LAUNCHED_PID.store(std::process::id(), Ordering::SeqCst);
    os::use_sigaction(sigaction);
    guarded(run_log::start);
    let is_guest = !is_static && !caliper_services::is_imported("cali_");
    // The program has settings to give first, so it is left to start the runtime.
    if is_static || !is_guest && caliper_services::is_imported("cali_config_") {
        on_own_stack(early::start_timing_mpi);
        return fork::register();
    }
    if is_guest {
        caliper_services::leave_names_to_children();
    }
    init();
    // The main thread's counters have to run from now on, though it may never mark anything.
    let is_main = os::thread_id() == os::main_thread_id();
    if let Some(process) =
        PROCESS.get().filter(|process| is_main && process.configured_channels().any(|channel| channel.covers_all))
    {
        guarded(|| process.runtime.with_thread(|_| ()));
    }
    if let Some(process) = PROCESS.get().filter(|_| caliper_services::mpi::world().is_none()) {
        process.runtime.skips_empty_output.store(is_guest, Ordering::Relaxed);
    }
}
