//! The futex that the guardian thread sleeps on, and who that thread is. Any thread or signal handler may call.
//!
//! No wake-up is lost: the guardian reads [`count`] before it looks for work, and sleeps only while that is unchanged.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering};
use std::time::Duration;

use caliper_core::os;

/// The process that has the thread. A child of `fork` or `vfork` has a different id.
pub(super) static GUARDIAN_PID: AtomicU32 = AtomicU32::new(0);
pub(super) static GUARDIAN_THREAD: AtomicUsize = AtomicUsize::new(0);
/// Whether it has ended for the length of a call of the program's, and will be back.
pub(super) static IS_PAUSED: AtomicBool = AtomicBool::new(false);
static COUNT: AtomicU32 = AtomicU32::new(0);

/// Whether there is a guardian to do the writing, other than the calling thread.
pub(super) fn has_guardian() -> bool {
    GUARDIAN_PID.load(Ordering::SeqCst) == std::process::id()
        && GUARDIAN_THREAD.load(Ordering::SeqCst) != os::thread_identity()
}

/// How often [`wake`] has been called.
pub(super) fn count() -> u32 {
    COUNT.load(Ordering::SeqCst)
}

pub(super) fn wake() {
    COUNT.fetch_add(1, Ordering::SeqCst);
    os::futex_wake(&COUNT);
}

pub(super) fn sleep_unless_woken(count: u32, time: Duration) {
    os::futex_wait(&COUNT, count, time);
}
