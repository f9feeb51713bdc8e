//! `fork` beside running threads. The child has only the calling thread, so no other may hold a lock at that moment.

use std::sync::atomic::Ordering;
use std::sync::{Arc, MutexGuard};

use crate::control::Controlling;
use crate::flush::is_own;
use crate::gate::Visit;
use crate::{Channel, Runtime, State, Thread};

/// The runtime with every thread outside it. Dropping this lets them go on.
pub struct Paused {
    runtime: &'static Runtime,
    threads: Vec<(Visit<'static, State>, &'static Thread)>,
    channels: MutexGuard<'static, Vec<Arc<Channel>>>,
    idle: MutexGuard<'static, Vec<&'static Thread>>,
    _control: Controlling<'static>,
}

impl Runtime {
    /// Waits until no thread holds a lock of the runtime, and keeps it so. The calling thread must be outside it.
    pub fn pause(&'static self) -> Paused {
        let (_control, idle) = (self.control.take(), self.idle_threads.lock());
        let threads = self.stop_threads().collect();
        Paused { runtime: self, threads, channels: self.channels.lock(), idle, _control }
    }
}

impl Paused {
    /// In the child: drops what the parent measured, and the states of its other threads.
    pub fn become_child(mut self) {
        drop(self.channels);
        self.idle.clear();
        for (visit, thread) in &mut self.threads {
            // SAFETY: `stop_threads` gave only threads that had left.
            unsafe { visit.with(|state| state.forked(is_own(thread))) };
            if !is_own(thread) {
                thread.gate.forget_owner();
                thread.is_owned.store(false, Ordering::SeqCst);
                self.idle.push(thread);
            }
        }
        self.runtime.forget_misuses();
        self.runtime.interrupted_calls.store(0, Ordering::Relaxed);
        self.runtime.change_plan(|channels| {
            for channel in channels {
                channel.services.iter().for_each(|service| service.forked());
                channel.dropped.store(0, Ordering::Relaxed);
                channel.has_unfinished.store(false, Ordering::Relaxed);
            }
        });
    }
}
