//! The time that a thread spends in some calls, which a hook measures without entering the thread's state.
//!
//! One thread starts and stops a stopwatch, and any may read it.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::clock::Ticks;

/// See the module.
#[derive(Debug, Default)]
pub struct Stopwatch {
    /// One word, so that no reading is torn. Its lowest bit says whether it runs, and the others have the total, or
    /// while it runs the time at which that was 0.
    word: AtomicU64,
    stopped: AtomicU64,
}

impl Stopwatch {
    /// One that stands at 0.
    pub const fn new() -> Stopwatch {
        Stopwatch { word: AtomicU64::new(0), stopped: AtomicU64::new(0) }
    }

    /// Its total. The clock is asked only while it runs.
    #[inline(always)]
    pub fn read(&self, now: impl FnOnce() -> Ticks) -> Ticks {
        match self.word.load(Ordering::Relaxed) {
            word if word & 1 == 0 => word >> 1,
            word => now().saturating_sub(word >> 1),
        }
    }

    /// Whether it has run at any moment after that time.
    pub fn has_run_since(&self, time: Ticks) -> bool {
        self.word.load(Ordering::Relaxed) & 1 == 1 || self.stopped.load(Ordering::Relaxed) > time
    }

    /// At the begin of a call.
    #[inline(always)]
    pub fn start(&self, now: Ticks) {
        self.word.store(now.saturating_sub(self.read(|| now)) << 1 | 1, Ordering::Relaxed);
    }

    /// At its end. Calls are not counted, since `longjmp` may leave one. So a call inside another stops it too, and the
    /// end of the outer one adds the time since then.
    #[inline(always)]
    pub fn stop(&self, now: Ticks) {
        if self.word.load(Ordering::Relaxed) & 1 == 0 {
            self.start(self.stopped.load(Ordering::Relaxed));
        }
        self.word.store(self.read(|| now) << 1, Ordering::Relaxed);
        self.stopped.store(now, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_adds_up_calls_nested_ones_once_and_an_open_one_so_far() {
        let watch = Stopwatch::new();
        watch.start(100);
        assert_eq!(watch.read(|| 107), 7);
        watch.stop(110);
        assert_eq!(watch.read(|| unreachable!()), 10);
        assert!(watch.has_run_since(109) && !watch.has_run_since(110));
        watch.start(200);
        watch.start(210);
        watch.stop(220);
        watch.stop(250);
        assert_eq!(watch.read(|| 999), 60);
    }
}
