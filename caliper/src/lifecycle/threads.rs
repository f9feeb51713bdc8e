//! When the library's two threads run: the guardian, and the file thread of [`descriptors`]. Any thread may call.
//!
//! Rule: they do not upset `setuid` and its relatives, `unshare` or sanitizers. They start with the first channel that
//! needs them. Around such a call they end, and the caller starts new ones, which so have its rights and namespaces.

use std::sync::atomic::{AtomicPtr, Ordering};
use std::time::{Duration, Instant};

use caliper_core::lock::Lock;
use caliper_core::os::{self, OwnThread};
use caliper_core::{Channel, descriptors, inform, log, tls, uptime, warn};
use caliper_services::single_threaded;

use super::process::{LIFECYCLE_LOCK, PROCESS, Process, register_thread_destructor};
use super::{guardian, interpose, run_log, schedule, wakeup};

#[derive(Default)]
struct Threads {
    are_wanted: bool,
    guardian: Option<OwnThread>,
    /// The program's threads that are in a call which must find none of ours.
    callers: Vec<usize>,
}

static FIRST: Lock<Threads> = Lock::new(Threads { are_wanted: false, guardian: None, callers: Vec::new() });
/// The child of a `fork` gets new ones, since another thread may have had the lock.
static CURRENT: AtomicPtr<Lock<Threads>> = AtomicPtr::new((&raw const FIRST).cast_mut());

#[allow(unsafe_code, reason = "a pointer to what is never freed")]
fn threads() -> &'static Lock<Threads> {
    // SAFETY: it is static or leaked.
    unsafe { &*CURRENT.load(Ordering::SeqCst) }
}

fn warn_of_none(cause: &str) {
    if log::is_first("no threads") {
        warn!("There will be no samples, no checkpoints and no output on a signal, because {cause}");
    }
}

impl Threads {
    fn start(&mut self) {
        if !self.are_wanted || !self.callers.is_empty() {
            return;
        }
        if let Err(error) = descriptors::start_thread() {
            inform!("Files are opened in the program's own table of descriptors, because no other can be had: {error}");
        }
        if self.guardian.is_none() {
            self.guardian = guardian::start(start_late)
                .inspect_err(|error| {
                    self.are_wanted = false;
                    descriptors::stop_thread();
                    warn_of_none(&format!("no thread can be started: {error}"));
                })
                .ok();
        }
        wakeup::wake();
    }

    fn stop(&mut self) {
        if let Some(thread) = self.guardian.take() {
            guardian::stop(thread);
        }
        descriptors::stop_thread();
    }
}

/// Sees to it that an active channel's data survives a signal, and that it gets its checkpoints, ticks and windows.
pub(super) fn watch(process: &Process, channel: &Channel) {
    let survives_signals = channel.plan.writes() && process.signal_deadline.is_some();
    let needs_threads = survives_signals || schedule::has_jobs(channel);
    let obstacle = single_threaded::obstacle().filter(|_| needs_threads).inspect(|cause| warn_of_none(cause));
    if needs_threads && obstacle.is_none() {
        single_threaded::watch(process.runtime, alone);
        let mut threads = threads().lock();
        threads.are_wanted = true;
        threads.start();
        register_thread_destructor();
        if process.has_launcher {
            run_log::keep_open();
        }
    } else if channel.plan.writes() {
        let _threads = threads().lock();
        descriptors::keep_streams();
    }
    if survives_signals {
        interpose::install(process);
    }
}

/// In the child of a `fork`, which may well be about to call `exec`.
pub(super) fn start_guardian_alone() {
    let mut threads = threads().lock();
    if threads.callers.is_empty() && single_threaded::obstacle().is_none() {
        threads.guardian = guardian::start(start_late).ok();
        threads.are_wanted = threads.guardian.is_some();
    }
}

/// For the guardian of a child that has begun at `start` and has not annotated: begins to measure it once it has run for
/// as long as in `preload/late.c`. Until then, it returns when to ask again.
fn start_late(process: &Process, start: Instant) -> Option<Duration> {
    const CPU_TIME: Duration = Duration::from_millis(10);
    const ELAPSED: Duration = Duration::from_millis(100);
    let rest = CPU_TIME.saturating_sub(uptime::cpu_time());
    let is_due = rest.is_zero() || start.elapsed() > ELAPSED;
    (process.is_idle_child() && !(is_due && complete(process))).then(|| rest.max(CPU_TIME / 5))
}

/// Has the child measured from now on, unless another thread may be waiting for the guardian to end.
fn complete(process: &Process) -> bool {
    let Some(mut threads) = threads().try_lock() else { return false };
    let Some(_lock) = LIFECYCLE_LOCK.try_lock().filter(|_| !process.has_ended.load(Ordering::SeqCst)) else {
        return false;
    };
    descriptors::follow_redirections();
    threads.start();
    run_log::keep_open();
    process.runtime.is_dormant.store(false, Ordering::SeqCst);
    true
}

/// Makes a call of the program's while the library has no thread.
fn alone(call: &mut dyn FnMut()) {
    // The child of a `vfork` shares our memory, and has no threads.
    let is_own = PROCESS.get().is_some_and(|process| !process.runtime.is_stray_child()) && !tls::is_inside();
    if !is_own || !wakeup::has_guardian() && wakeup::GUARDIAN_PID.load(Ordering::SeqCst) != 0 {
        return call();
    }
    let caller = os::thread_identity();
    tls::on_own_stack(|| {
        let mut threads = threads().lock();
        threads.callers.push(caller);
        wakeup::IS_PAUSED.store(threads.are_wanted, Ordering::SeqCst);
        threads.stop();
    });
    call();
    tls::on_own_stack(|| {
        let mut threads = threads().lock();
        threads.callers.retain(|other| *other != caller);
        threads.start();
        wakeup::IS_PAUSED.fetch_and(!threads.callers.is_empty(), Ordering::SeqCst);
    });
}

/// In the child of a `fork`, which has neither thread.
pub(super) fn forked() {
    let own = os::thread_identity();
    wakeup::IS_PAUSED.store(false, Ordering::SeqCst);
    let is_in_call = threads().try_lock().is_some_and(|threads| threads.callers.contains(&own));
    let fresh = Threads { callers: Vec::from_iter(is_in_call.then_some(own)), ..Threads::default() };
    CURRENT.store(Box::into_raw(Box::new(Lock::new(fresh))), Ordering::SeqCst);
}
