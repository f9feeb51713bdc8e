//! Locks that a last flush can get past.
//!
//! A thread can be stopped for good while it holds a lock: it crashes, or a signal handler calls `exit` on top of it.
//! The flush that follows must not wait for it. Once [`abandon`] has been called, [`Lock::unless_abandoned`] gives up
//! after a moment, and its callers do without.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};
use std::time::{Duration, Instant};

static ABANDONED: AtomicBool = AtomicBool::new(false);

/// Says that a thread has stopped inside the library and will not go on. A signal handler may call it.
pub fn abandon() {
    ABANDONED.store(true, Ordering::SeqCst);
}

/// Whether [`abandon`] has been called.
#[inline]
pub fn is_abandoned() -> bool {
    ABANDONED.load(Ordering::Relaxed)
}

/// A mutex that a panic does not poison.
#[derive(Debug, Default)]
pub struct Lock<T> {
    mutex: Mutex<T>,
    is_lost: AtomicBool,
}

impl<T> Lock<T> {
    /// An open lock.
    pub const fn new(value: T) -> Self {
        Lock { mutex: Mutex::new(value), is_lost: AtomicBool::new(false) }
    }

    /// Waits for the lock. Hold it only briefly and with signals held back, or where no flush needs it.
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.mutex.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes the lock if it is open.
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        match self.mutex.try_lock() {
            Ok(guard) => Some(guard),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    /// Waits for the lock, unless its holder may never release it.
    #[inline]
    pub fn unless_abandoned(&self) -> Option<MutexGuard<'_, T>> {
        if is_abandoned() { self.wait_briefly() } else { Some(self.lock()) }
    }

    #[cold]
    fn wait_briefly(&self) -> Option<MutexGuard<'_, T>> {
        let start = Instant::now();
        loop {
            if let Some(guard) = self.try_lock() {
                return Some(guard);
            }
            std::thread::yield_now();
            if self.is_lost.load(Ordering::Relaxed) || start.elapsed() > Duration::from_millis(200) {
                self.is_lost.store(true, Ordering::Relaxed);
                return None;
            }
        }
    }
}
