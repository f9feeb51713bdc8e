//! Keeps a `fork` and the end of the process from waiting for each other. A signal handler may call.
//!
//! A thread that forks has the library's locks while it waits for those of `malloc`. A signal handler that has
//! interrupted `malloc` must therefore not wait for output while a `fork` is under way, and no new one may begin.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use caliper_core::os;

static FORKS: AtomicUsize = AtomicUsize::new(0);
/// How many threads are keeping new ones back.
static HOLDS: AtomicUsize = AtomicUsize::new(0);

const STEP: Duration = Duration::from_micros(500);

/// Before a `fork`. [`end`] must follow in the parent, and [`forked`] in the child.
pub(super) fn begin() {
    FORKS.fetch_add(1, SeqCst);
    while HOLDS.load(SeqCst) > 0 && !caliper_core::tls::is_inside() {
        FORKS.fetch_sub(1, SeqCst);
        os::sleep(STEP);
        FORKS.fetch_add(1, SeqCst);
    }
}

pub(super) fn end() {
    FORKS.fetch_sub(1, SeqCst);
}

pub(super) fn forked() {
    FORKS.store(0, SeqCst);
    HOLDS.store(0, SeqCst);
}

/// Keeps new forks back until [`release`]. Returns whether those that were under way have ended in time.
pub(super) fn hold(patience: Duration) -> bool {
    HOLDS.fetch_add(1, SeqCst);
    let start = Instant::now();
    while FORKS.load(SeqCst) > 0 {
        if start.elapsed() >= patience {
            return false;
        }
        os::sleep(STEP);
    }
    true
}

pub(super) fn release() {
    HOLDS.fetch_sub(1, SeqCst);
}
