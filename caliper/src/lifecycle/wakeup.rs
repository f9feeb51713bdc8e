//! The futex that the guardian thread sleeps on, and who that thread is. Any thread or signal handler may call.
//!
//! No wake-up is lost: the guardian reads [`count`] before it looks for work, and sleeps only while that is unchanged.

use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};
use std::time::Duration;

use caliper_core::os;

/// The process that has the thread. A child of `fork` or `vfork` has a different id.
pub(super) static GUARDIAN_PID: AtomicU32 = AtomicU32::new(0);
pub(super) static GUARDIAN_THREAD: AtomicUsize = AtomicUsize::new(0);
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
    // SAFETY: the word is static.
    unsafe { libc::syscall(libc::SYS_futex, COUNT.as_ptr(), libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG, 1) };
}

pub(super) fn sleep_unless_woken(count: u32, time: Duration) {
    let time = libc::timespec { tv_sec: time.as_secs() as _, tv_nsec: time.subsec_nanos().into() };
    // SAFETY: the word is static, and the time is initialised.
    unsafe {
        libc::syscall(libc::SYS_futex, COUNT.as_ptr(), libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG, count, &time)
    };
}
