//! The start of the runtime, and the callbacks of threads and of MPI that it registers.
//!
//! It starts once, on the first thread that calls [`process`], with signals blocked. Other callers wait until the
//! channels of the environment exist. The callbacks are here because they can be that first caller.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use caliper_core::clock::{self, Clock};
use caliper_core::settings::{self, Sources};
use caliper_core::tls::{guarded, on_own_stack};
use caliper_core::{Callback, Callbacks, Cause, Runtime, descriptors, os, sanitizer};
use caliper_services::mpi::{self, Events};

use super::process::{
    IS_READY, LIFECYCLE_LOCK, PROCESS, Process, SOURCES, as_controller, is_initialized, register_thread_destructor,
};
use super::{callbacks, channels, early, exit, flush, fork, guardian, signals};

/// The identity of the thread that is letting the program's own services into the channels of the environment, or 0.
static REGISTERING: AtomicUsize = AtomicUsize::new(0);

#[inline]
pub(super) fn process() -> &'static Process {
    match PROCESS.get() {
        Some(process) if IS_READY.load(Ordering::Acquire) => process,
        _ => os::on_own_stack(start),
    }
}

#[cold]
fn start() -> &'static Process {
    if let Some(process) = PROCESS.get().filter(|_| REGISTERING.load(Ordering::SeqCst) == os::thread_identity()) {
        return process;
    }
    sanitizer::notice();
    let _ignored = sanitizer::Ignored::now();
    descriptors::follow_redirections();
    fork::register();
    // Naming the constructors and the destructor keeps the linker from dropping them from a static link.
    std::hint::black_box([&AT_LOAD, &early::AT_LOAD, &exit::AT_EXIT]);
    let lock = LIFECYCLE_LOCK.lock();
    let mut new_settings = None;
    let process = PROCESS.get_or_init(|| {
        let settings = new_settings.insert(channels::resolve(&SOURCES.lock()));
        let clock = [Clock::best, || Clock::from_function(clock::monotonic)]
            [settings.choice(&settings::CLOCK, &["auto", "monotonic"])];
        let mut thread_key = 0;
        // SAFETY: the key can be written, and the destructor is never unloaded.
        unsafe { libc::pthread_key_create(&mut thread_key, Some(on_thread_exit)) };
        Process {
            runtime: Runtime::new(
                settings,
                clock(),
                Callbacks { on_first: register_thread_destructor, on_refresh: on_thread_refresh },
            ),
            configured: OnceLock::new(),
            signal_deadline: settings
                .seconds(&settings::SIGNAL_DEADLINE)
                .filter(|_| settings.flag(&settings::SIGNAL_HANDLERS)),
            thread_key,
            mpi_events: &MPI_EVENTS,
            has_launcher: settings.is_set(&settings::RUN_LOG),
            starts_children_late: settings.is_set(&settings::RUN_LAUNCHER),
            has_ended: false.into(),
        }
    });
    let started =
        new_settings.map(|settings| process.configured.get_or_init(|| channels::start_configured(process, &settings)));
    let added = started.into_iter().flatten().map(|channel| (channel, callbacks::added_services(channel)));
    let added: Vec<_> = added.filter(|(_, services)| !services.is_empty()).collect();
    if !added.is_empty() {
        REGISTERING.store(os::thread_identity(), Ordering::SeqCst);
        drop(lock);
        added.iter().for_each(|(channel, services)| callbacks::register(channel, services));
        REGISTERING.store(0, Ordering::SeqCst);
    } else if REGISTERING.load(Ordering::SeqCst) != 0 {
        drop(lock);
        // The program's service may itself be waiting for this thread.
        let start = Instant::now();
        while REGISTERING.load(Ordering::SeqCst) != 0 && start.elapsed() < Duration::from_secs(1) {
            os::sleep(Duration::from_micros(100));
        }
    }
    IS_READY.store(true, Ordering::Release);
    process
}

extern "C" fn on_thread_exit(_: *mut libc::c_void) {
    if process().runtime.is_stray_child() {
        return;
    }
    process().runtime.call_all(Callback::ReleaseThread);
    on_own_stack(|| {
        process().runtime.release_thread();
        guardian::thread_exits();
    });
}

fn on_thread_refresh() {
    if let Some(process) = PROCESS.get() {
        fork::child_annotates(process);
        caliper_services::notice_libraries();
        if signals::are_installed() {
            caliper_services::interpose::provide_signal_stack();
        }
    }
}

pub(super) static MPI_EVENTS: Events =
    Events { on_turn: on_mpi_init_or_finalize, on_finalize: on_mpi_finalize, on_abort: on_mpi_abort };

/// A rank that never marks anything has to take part in the flush at `MPI_Finalize` too.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = at_load;

extern "C" fn at_load() {
    guarded(sanitizer::notice);
    on_own_stack(|| {
        let (given, _) = Sources::new().resolve();
        if given.config_strings().next().is_some() || given.is_set(&settings::SERVICES) {
            mpi::watch(None, &MPI_EVENTS);
            early::announce_rank();
            // Under the launcher, the runtime mostly starts before the program does.
            if !given.is_set(&settings::RUN_LOG) {
                early::start_timing_mpi();
            }
        }
    });
}

fn on_mpi_init_or_finalize(is_finalize: bool) {
    if is_finalize || is_initialized() {
        as_controller(|| mpi::notice(Some(process().runtime)));
    }
    if !is_finalize {
        on_own_stack(early::announce_rank);
    }
}

extern "C" fn on_mpi_finalize() {
    as_controller(|| flush::at_mpi_finalize(process()));
}

fn on_mpi_abort() {
    if is_initialized() {
        as_controller(|| {
            let deadline = Instant::now() + process().signal_deadline.unwrap_or(Duration::from_secs(20));
            flush::end_process(process(), Cause::Signal { name: "MPI_Abort", deadline });
        });
    }
}
