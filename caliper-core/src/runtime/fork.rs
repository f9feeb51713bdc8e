//! `fork` beside running threads. The child has only the calling thread, so no other may hold a lock at that moment.

use std::sync::atomic::Ordering;
use std::sync::{Arc, MutexGuard};

use super::control::Controlling;
use super::flush::{Stopped, visit};
use super::thread::inherit;
use super::{Channel, Runtime, Thread, tls};
use crate::clock;

/// The runtime with every thread outside it. Dropping this lets them go on.
pub struct Paused {
    runtime: &'static Runtime,
    threads: Vec<Stopped>,
    channels: MutexGuard<'static, Vec<Arc<Channel>>>,
    idle: MutexGuard<'static, Vec<&'static Thread>>,
    _forking: Forking,
    _feeding: MutexGuard<'static, ()>,
    _control: Controlling<'static>,
}

/// Keeps hooks from waiting for the `fork` for ever.
struct Forking {
    runtime: &'static Runtime,
    was_unobserved: bool,
}

impl Drop for Forking {
    fn drop(&mut self) {
        self.runtime.forking_since.store(0, Ordering::Relaxed);
        tls::set_unobserved(self.was_unobserved);
    }
}

impl Runtime {
    /// Runs a step that takes locks of the runtime or of services outside any thread's state. No `fork` comes meanwhile.
    pub fn feed<R>(&self, act: impl FnOnce() -> R) -> Option<R> {
        let _signals = crate::os::HeldSignals::all();
        self.feeding.unless_abandoned().map(|_feeding| act())
    }

    /// Waits until no thread holds a lock of the runtime, and keeps it so. The calling thread must be outside it.
    pub fn pause(&'static self) -> Paused {
        let (_control, _feeding, idle) = (self.control.take(), self.feeding.lock(), self.idle_threads.lock());
        self.forking_since.store(clock::monotonic(), Ordering::Relaxed);
        let _forking = Forking { runtime: self, was_unobserved: tls::set_unobserved(true) };
        let threads = self.stop_threads(&|_| true).collect();
        Paused { runtime: self, threads, channels: self.channels.lock(), idle, _forking, _feeding, _control }
    }
}

impl Paused {
    /// In the child: drops what the parent measured, and the states of its other threads.
    pub fn become_child(mut self) {
        drop(self.channels);
        self.idle.clear();
        for stopped in &mut self.threads {
            let thread = stopped.1;
            visit(stopped, |state, is_own| {
                state.forked(is_own);
                if is_own {
                    return thread.take_over(false);
                }
                thread.gate.forget_owner();
                thread.is_owned.store(false, Ordering::SeqCst);
                self.idle.push(thread);
            });
        }
        if let Some(mut process) = self.runtime.process.lock() {
            inherit(&mut process);
        }
        self.runtime.forget_misuses();
        self.runtime.interrupted_calls.store(0, Ordering::Relaxed);
        self.runtime.change_channels(|channels| {
            for channel in channels {
                channel.services.iter().for_each(|service| service.forked());
                channel.dropped.store(0, Ordering::Relaxed);
                channel.has_unfinished.store(false, Ordering::Relaxed);
            }
        });
    }
}
