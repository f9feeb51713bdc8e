//! The right to visit other threads and to change the channels, which one thread has at a time.

use std::sync::MutexGuard;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
use std::time::Duration;

use super::{Thread, tls};
use crate::lock::{self, Lock};
use crate::os;

/// How long a thread is given to finish an annotation. Only one that is stopped takes longer.
pub(super) const PATIENCE: Duration = Duration::from_secs(5);

/// A thread that has stopped for good inside the library: its identity, and its part of the runtime.
static STOPPED: (AtomicUsize, AtomicPtr<Thread>) = (AtomicUsize::new(0), AtomicPtr::new(std::ptr::null_mut()));

/// Says that the calling thread will never return from the call to the library that it is in, if it is in one.
/// A signal handler may call it.
pub fn stop_calling_thread() {
    if tls::is_inside() {
        STOPPED.0.store(os::thread_identity(), Ordering::SeqCst);
        STOPPED.1.store(tls::thread().map_or(std::ptr::null(), std::ptr::from_ref).cast_mut(), Ordering::SeqCst);
        lock::abandon();
    }
}

pub(super) fn has_stopped(thread: &Thread) -> bool {
    std::ptr::eq(STOPPED.1.load(Ordering::SeqCst), thread)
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
            || ![0, STOPPED.0.load(Ordering::SeqCst)].contains(&self.holder.load(Ordering::SeqCst));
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
