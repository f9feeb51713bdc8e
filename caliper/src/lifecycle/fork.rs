//! The handlers around `fork`. The child starts with no data, and writes only if it annotates or, under `cali-run`,
//! is sampled.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::MutexGuard;
use std::sync::atomic::{AtomicBool, Ordering};

use caliper_core::os::HeldSignals;
use caliper_core::{Paused, tls};

use super::{PROCESS, Process, TURNING, guarded, guardian, launched};

/// What the forking thread holds from before the `fork` until after it.
struct Held {
    runtime: Option<Paused>,
    _turning: MutexGuard<'static, ()>,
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
            let (_turning, runtime) = (TURNING.lock(), PROCESS.get().map(|process| process.runtime.pause()));
            HELD.set(Some(ManuallyDrop::new(Box::new(Held { runtime, _turning, _signals: HeldSignals::all() }))));
        });
    }
}

extern "C" fn in_parent() {
    guarded(|| drop(HELD.take().map(ManuallyDrop::into_inner)));
}

extern "C" fn in_child() {
    guarded(|| {
        PROCESS.get().into_iter().for_each(|process| process.runtime.is_dormant.store(true, Ordering::SeqCst));
        guardian::forked();
        if let Some(mut held) = HELD.take().map(ManuallyDrop::into_inner) {
            held.runtime.take().into_iter().for_each(Paused::become_child);
            drop(held);
            launched::forked();
            PROCESS.get().into_iter().filter(|_| launched::is_launched()).for_each(follow_child);
        }
    });
}

/// Under `cali-run` a child is sampled whether or not it annotates.
fn follow_child(process: &'static Process) {
    process.runtime.skips_empty_output.store(true, Ordering::Relaxed);
    if process.runtime.channels().iter().any(|channel| channel.is_started() && !channel.ticks.is_empty()) {
        child_annotates(process);
    }
}

/// A thread annotates. If this is a child, it now has data of its own to protect.
pub(super) fn child_annotates(process: &'static Process) {
    if process.is_silent() && process.runtime.is_dormant.swap(false, Ordering::SeqCst) {
        process
            .runtime
            .channels()
            .iter()
            .filter(|channel| channel.is_started())
            .for_each(|channel| process.protect(channel));
    }
}
