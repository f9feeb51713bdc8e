//! The thread that sleeps until a checkpoint, a tick or a window's edge is due, or a signal is ending the program.
//!
//! Any thread may call, but a signal handler only uses [`wakeup`].

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use caliper_core::lock::Lock;
use caliper_core::os::{self, OwnThread, ThreadRole};
use caliper_core::tls::guarded;
use caliper_core::{ProcStatus, anchor, descriptors};

use super::process::{PROCESS, Process};
use super::schedule::{Schedule, keep_schedule};
use super::signals;
use super::wakeup::{self, GUARDIAN_PID, GUARDIAN_THREAD};

/// Whether the main thread has ended with `pthread_exit`, or could do so unseen.
static MAY_BE_LAST: AtomicBool = AtomicBool::new(false);
static MUST_STOP: AtomicBool = AtomicBool::new(false);
/// What a guardian that has been stopped leaves to the next in the process with this id.
static HANDOVER: Lock<Option<(u32, Schedule)>> = Lock::new(None);

/// Asked before each round, with the start of the guardian. While it gives a time to wait, the jobs are not done.
type HoldBack = fn(&Process, Instant) -> Option<Duration>;
static HOLD_BACK: OnceLock<HoldBack> = OnceLock::new();

fn is_main_thread() -> bool {
    os::thread_id() == os::main_thread_id()
}

pub(super) fn start(hold_back: HoldBack) -> std::io::Result<OwnThread> {
    HOLD_BACK.get_or_init(|| hold_back);
    static ROLE: ThreadRole = ThreadRole { name: c"caliper", run };
    MAY_BE_LAST.store(!is_main_thread(), Ordering::SeqCst);
    MUST_STOP.store(false, Ordering::SeqCst);
    let thread = OwnThread::spawn(&ROLE)?;
    GUARDIAN_THREAD.store(thread.identity(), Ordering::SeqCst);
    GUARDIAN_PID.store(std::process::id(), Ordering::SeqCst);
    Ok(thread)
}

/// It first finishes what it is doing.
pub(super) fn stop(thread: OwnThread) {
    MUST_STOP.store(true, Ordering::SeqCst);
    wakeup::wake();
    thread.join(|| descriptors::own_threads()[1]);
    descriptors::set_guardian(0);
    GUARDIAN_PID.store(0, Ordering::SeqCst);
}

pub(super) fn thread_exits() {
    if is_main_thread() {
        MAY_BE_LAST.store(true, Ordering::SeqCst);
        wakeup::wake();
    }
}

/// Whether the main thread is a zombie and all others are ours.
fn is_last_thread() -> bool {
    let own = descriptors::own_threads().into_iter().filter(|&id| id != 0).count();
    ProcStatus::of("self").is_some_and(|status| status.state() == Some('Z') && status.first("Threads") == Some(own + 1))
}

fn run() {
    descriptors::set_guardian(os::thread_id());
    anchor::own().checkpoints.listener.store(std::process::id(), Ordering::SeqCst);
    let earlier = HANDOVER.try_lock().and_then(|mut left| left.take()).filter(|(id, _)| *id == std::process::id());
    let mut schedule = earlier.map_or_else(Schedule::new, |(_, schedule)| schedule);
    let (process, start, mut counted) = (PROCESS.wait(), Instant::now(), Instant::now());
    loop {
        let wakeups = wakeup::count();
        signals::serve(process);
        let work = || HOLD_BACK.wait()(process, start).or_else(|| keep_schedule(process, &mut schedule));
        let mut wait = guarded(work).flatten().unwrap_or(Duration::from_secs(1 << 24));
        if MUST_STOP.load(Ordering::SeqCst) {
            if let Some(mut left) = HANDOVER.try_lock() {
                *left = Some((std::process::id(), schedule));
            }
            return;
        } else if MAY_BE_LAST.load(Ordering::SeqCst) {
            let is_due = wait > Duration::from_millis(100) || counted.elapsed() > Duration::from_millis(100);
            counted = if is_due { Instant::now() } else { counted };
            if is_due && guarded(is_last_thread) == Some(true) {
                // SAFETY: the process would have done this when its last thread ended, had ours not been there.
                unsafe { libc::exit(0) };
            }
            wait = wait.min(Duration::from_millis(250));
        }
        wakeup::sleep_unless_woken(wakeups, wait);
    }
}
