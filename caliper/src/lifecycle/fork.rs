//! The handlers around `fork`. The child starts with no data, and writes only if it annotates or, under `cali-run`,
//! is sampled.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::MutexGuard;
use std::sync::atomic::{AtomicBool, Ordering};

use caliper_core::Paused;
use caliper_core::os::HeldSignals;
use caliper_core::tls::{self, guarded};

use super::process::{LAUNCHED_PID, LIFECYCLE_LOCK, PROCESS, Process, is_launched};
use super::{guardian, signals, wakeup};

/// What the forking thread holds from before the `fork` until after it.
struct Held {
    runtime: Option<Paused>,
    _lock: MutexGuard<'static, ()>,
    _signals: HeldSignals,
}

thread_local!(static HELD: Cell<Option<ManuallyDrop<Box<Held>>>> = const { Cell::new(None) });

pub(super) fn register() {
    static IS_REGISTERED: AtomicBool = AtomicBool::new(false);
    if !IS_REGISTERED.swap(true, Ordering::SeqCst) {
        // SAFETY: the handlers are never unloaded.
        unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
    }
}

extern "C" fn before() {
    // From a signal handler that has interrupted the library, the child can only go on to `exec` or `_exit`.
    if !tls::is_inside() {
        guarded(|| {
            let (_lock, runtime) = (LIFECYCLE_LOCK.lock(), PROCESS.get().map(|process| process.runtime.pause()));
            HELD.set(Some(ManuallyDrop::new(Box::new(Held { runtime, _lock, _signals: HeldSignals::all() }))));
        });
    }
}

extern "C" fn in_parent() {
    guarded(|| drop(HELD.take().map(ManuallyDrop::into_inner)));
}

extern "C" fn in_child() {
    guarded(|| {
        if let Some(process) = PROCESS.get() {
            process.runtime.is_dormant.store(true, Ordering::SeqCst);
        }
        wakeup::GUARDIAN_PID.store(0, Ordering::SeqCst);
        signals::forked();
        let Some(mut held) = HELD.take().map(ManuallyDrop::into_inner) else { return };
        if let Some(runtime) = held.runtime.take() {
            runtime.become_child();
        }
        drop(held);
        if is_launched() {
            LAUNCHED_PID.store(std::process::id(), Ordering::SeqCst);
            if let Some(process) = PROCESS.get() {
                follow_child(process);
            }
        }
    });
}

/// Under `cali-run` a child is sampled whether or not it annotates.
fn follow_child(process: &'static Process) {
    process.runtime.skips_empty_output.store(true, Ordering::Relaxed);
    if process.runtime.channels().iter().any(|channel| channel.is_started() && channel.plan.ticks().next().is_some()) {
        child_annotates(process);
    }
}

/// A thread annotates. If this is a child, it now has data of its own for the guardian to watch.
pub(super) fn child_annotates(process: &'static Process) {
    if process.is_idle_child() && process.runtime.is_dormant.swap(false, Ordering::SeqCst) {
        for channel in process.runtime.channels().iter().filter(|channel| channel.is_started()) {
            guardian::watch(process, channel);
        }
    }
}
