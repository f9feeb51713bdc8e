//! Locks that no signal handler finds held, and that a last flush can get past.
//!
//! Waiting for one [holds signals](crate::os::hold_signals) until the call to the library returns. A thread can still be
//! stopped for good while it has a lock: it crashes, or the handler of a fault calls `exit` on top of it.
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

    /// Waits for the lock. Hold it only briefly, or where no flush needs it.
    pub fn lock(&self) -> MutexGuard<'_, T> {
        crate::os::hold_signals();
        self.mutex.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes the lock if it is open. It holds no signals.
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
        if is_abandoned() { self.wait_for(Duration::from_millis(200)) } else { Some(self.lock()) }
    }

    /// For a hook that cannot afford the system calls of holding signals. So the holder may be stopped or gone, and this
    /// gives up after a second, and from then on at once until it finds the lock open.
    #[inline]
    pub fn unless_stuck(&self) -> Option<MutexGuard<'_, T>> {
        let is_in_order = !self.is_lost.load(Ordering::Relaxed);
        is_in_order.then(|| self.try_lock()).flatten().or_else(|| self.wait_for(Duration::from_secs(1)))
    }

    #[cold]
    fn wait_for(&self, patience: Duration) -> Option<MutexGuard<'_, T>> {
        let start = Instant::now();
        loop {
            let guard = self.try_lock();
            if guard.is_some() || self.is_lost.load(Ordering::Relaxed) || start.elapsed() > patience {
                self.is_lost.store(guard.is_none(), Ordering::Relaxed);
                return guard;
            } else if start.elapsed() < Duration::from_micros(100) {
                std::thread::yield_now();
            } else {
                crate::os::sleep(Duration::from_micros(50));
            }
        }
    }
}
