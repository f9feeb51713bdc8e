//! The handlers around `fork`. The child starts with no data, and writes only if it annotates or, under `cali-run`,
//! is sampled.

use std::sync::atomic::{AtomicBool, Ordering};

use caliper_core::lock::Lock;
use caliper_core::{descriptors, fork, os, tls};
use caliper_services::Inherited;

use super::process::{LAUNCHED_PID, LIFECYCLE_LOCK, PROCESS, Process, is_launched};
use super::{signals, threads, wakeup};

/// For the child of the `fork` that is under way.
static OBJECTS: Lock<Option<Inherited>> = Lock::new(None);

/// Set while the child of a `fork` drops its parent's data. The heap then frees no small block, since that would copy
/// a page of the parent's for each, and most children go on to `exec`.
pub static LEAVES_BLOCKS: AtomicBool = AtomicBool::new(false);

pub(super) fn register() {
    static IS_REGISTERED: AtomicBool = AtomicBool::new(false);
    if !IS_REGISTERED.swap(true, Ordering::SeqCst) {
        os::at_fork(before, in_parent, in_child);
    }
}

extern "C" fn before() {
    if !PROCESS.get().is_some_and(|process| process.runtime.is_stray_child()) {
        fork::before(|| {
            let runtime = PROCESS.get().map(|process| process.runtime);
            let objects = runtime.filter(|runtime| !runtime.channels().is_empty()).map(|_| Inherited::now());
            let lock = LIFECYCLE_LOCK.lock();
            *OBJECTS.lock() = objects;
            (lock, PROCESS.get().map(|process| process.runtime))
        });
    }
}

extern "C" fn in_parent() {
    fork::after(false);
}

extern "C" fn in_child() {
    wakeup::GUARDIAN_PID.store(0, Ordering::SeqCst);
    signals::forked();
    // Only the first generation does so, or a chain of forks would grow.
    static IS_DESCENDANT: AtomicBool = AtomicBool::new(false);
    LEAVES_BLOCKS.store(is_launched() && !IS_DESCENDANT.swap(true, Ordering::Relaxed), Ordering::Relaxed);
    let was_paused = fork::after(true);
    LEAVES_BLOCKS.store(false, Ordering::Relaxed);
    if was_paused {
        tls::on_own_stack(|| {
            threads::forked();
            if let Some(objects) = OBJECTS.try_lock().and_then(|mut objects| objects.take()) {
                objects.adopt();
            }
            if is_launched() {
                LAUNCHED_PID.store(std::process::id(), Ordering::SeqCst);
                if let Some(process) = PROCESS.get() {
                    follow_child(process);
                }
            }
        });
    }
}

/// Under `cali-run` a child is sampled whether or not it annotates.
fn follow_child(process: &'static Process) {
    process.runtime.skips_empty_output.store(true, Ordering::Relaxed);
    let is_sampled =
        process.runtime.channels().iter().any(|channel| channel.is_started() && channel.plan.ticks().next().is_some());
    if is_sampled && process.starts_children_late {
        threads::start_guardian_alone();
    } else if is_sampled {
        child_annotates(process);
    }
}

/// A thread annotates. If this is a child, it now has data of its own for the guardian to watch.
pub(super) fn child_annotates(process: &'static Process) {
    if process.is_idle_child() && process.runtime.is_dormant.swap(false, Ordering::SeqCst) {
        tls::on_own_stack(|| {
            descriptors::follow_redirections();
            for channel in process.runtime.channels().iter().filter(|channel| channel.is_started()) {
                threads::watch(process, channel);
            }
        });
    }
}
