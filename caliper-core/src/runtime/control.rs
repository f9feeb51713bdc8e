//! The right to visit other threads and to change the channels, which one thread has at a time.

use std::sync::MutexGuard;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use super::tls;
use crate::lock::{self, Lock};
use crate::os;

/// The identity of a thread that has stopped for good inside the library.
static STOPPED: AtomicUsize = AtomicUsize::new(0);

/// Says that the calling thread will never return from the call to the library that it is in, if it is in one.
/// A signal handler may call it.
pub fn stop_calling_thread() {
    if tls::is_inside() {
        STOPPED.store(os::thread_identity(), Ordering::SeqCst);
        if let Some(thread) = tls::thread() {
            thread.has_stopped.store(true, Ordering::SeqCst);
        }
        lock::abandon();
    }
}

#[derive(Debug, Default)]
pub(super) struct Control {
    lock: Lock<()>,
    holder: AtomicUsize,
}

pub(super) struct Controlling<'a> {
    control: &'a Control,
    _guard: Option<MutexGuard<'a, ()>>,
}

impl Control {
    /// Waits for the right, or takes it over from a thread that has stopped for good.
    pub fn take(&self) -> Controlling<'_> {
        let is_held_by_live_thread =
            || ![0, STOPPED.load(Ordering::SeqCst)].contains(&self.holder.load(Ordering::SeqCst));
        while lock::is_abandoned() && is_held_by_live_thread() {
            os::sleep(Duration::from_millis(1));
        }
        let guard = self.lock.unless_abandoned();
        self.holder.store(os::thread_identity(), Ordering::SeqCst);
        Controlling { control: self, _guard: guard }
    }

    /// Takes the right if nobody has it.
    pub fn try_take(&self) -> Option<Controlling<'_>> {
        let guard = self.lock.try_lock()?;
        self.holder.store(os::thread_identity(), Ordering::SeqCst);
        Some(Controlling { control: self, _guard: Some(guard) })
    }
}

impl Drop for Controlling<'_> {
    fn drop(&mut self) {
        self.control.holder.store(0, Ordering::SeqCst);
    }
}
