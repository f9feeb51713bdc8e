//! `fork` beside running threads. The child has only the calling thread, so no other may hold a lock at that moment.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, Ordering};
use std::sync::{Arc, MutexGuard};
use std::time::Duration;

use super::control::Controlling;
use super::entry::FORK_PATIENCE;
use super::stopping::{Stopped, visit};
use super::thread::inherit;
use super::{Channel, Runtime, Thread, tls};
use crate::os::HeldSignals;
use crate::{clock, descriptors};

/// The runtime with every thread outside it. Dropping this lets them go on.
struct Paused {
    runtime: &'static Runtime,
    threads: Vec<Stopped>,
    channels: MutexGuard<'static, Vec<Arc<Channel>>>,
    idle: MutexGuard<'static, Vec<&'static Thread>>,
    _forking: Forking,
    _feeding: MutexGuard<'static, ()>,
    _control: Controlling<'static>,
}

/// What the forking thread holds from before the `fork` until after it.
struct Held {
    paused: Option<Paused>,
    _lock: MutexGuard<'static, ()>,
}

/// That of the `fork` that is under way, and since when by the monotonic clock. Whoever swaps it out drops it.
static HELD: (AtomicPtr<Held>, AtomicU64) = (AtomicPtr::new(std::ptr::null_mut()), AtomicU64::new(0));

thread_local! {
    /// While the thread forks: what it has put there. It has no destructor, since registering one would call `malloc`.
    static OWN: Cell<Option<(*mut Held, ManuallyDrop<HeldSignals>)>> = const { Cell::new(None) };
}

fn take_held(held: *mut Held) -> Option<Box<Held>> {
    let is_taken = !held.is_null()
        && HELD.0.compare_exchange(held, std::ptr::null_mut(), Ordering::SeqCst, Ordering::SeqCst).is_ok();
    // SAFETY: it came from a box, and only this thread has taken it. Any thread may open a futex's lock.
    is_taken.then(|| unsafe { Box::from_raw(held) })
}

/// Before a `fork`: takes a lock, and pauses the runtime if there is one. Both last until [`after`].
pub fn before(take: impl FnOnce() -> (MutexGuard<'static, ()>, Option<&'static Runtime>)) {
    // From a signal handler that has interrupted the library, the child is a stray one.
    if !tls::is_inside() {
        let signals = HeldSignals::all();
        let held = tls::on_own_stack(|| {
            let (_lock, runtime) = take();
            Box::new(Held { paused: runtime.map(Runtime::pause), _lock })
        });
        let Some(held) = held.map(Box::into_raw) else { return };
        HELD.1.store(clock::monotonic(), Ordering::SeqCst);
        HELD.0.store(held, Ordering::SeqCst);
        // The program's own handlers for the `fork` may mark, and would wait at the gate for ever.
        tls::set_controlling(true);
        OWN.set(Some((held, ManuallyDrop::new(signals))));
    }
}

/// After it: lets the runtime go on. Returns whether it was paused all the time.
pub fn after(is_child: bool) -> bool {
    let Some((held, _signals)) = OWN.take().map(|(held, signals)| (held, ManuallyDrop::into_inner(signals))) else {
        return false;
    };
    tls::set_controlling(false);
    let go_on = |held: Box<Held>| {
        let Held { paused, _lock } = *held;
        if is_child {
            descriptors::forked();
            paused.into_iter().for_each(Paused::become_child);
        }
        drop(_lock);
    };
    take_held(held).and_then(|held| tls::on_own_stack(|| go_on(held))).is_some()
}

/// For a thread that waits for the last flush, also in a signal handler: lets the runtime go on if a `fork` has had it
/// paused for long. That may be waiting for a lock of the program's or of `malloc` that this thread has, or be this thread's.
pub fn take_over_if_stuck() {
    let held = HELD.0.load(Ordering::SeqCst);
    let is_stuck =
        Duration::from_nanos(clock::monotonic().saturating_sub(HELD.1.load(Ordering::SeqCst))) > FORK_PATIENCE;
    if let Some(held) = is_stuck.then(|| take_held(held)).flatten() {
        // The forking thread may have the lock of our heap too.
        crate::lock::abandon();
        // The box stays, so that no later one has its address.
        let held = Box::leak(held);
        // SAFETY: nobody uses it again.
        unsafe { std::ptr::drop_in_place(held) };
    }
}

/// A word that is set in the process that has made it, and that the kernel clears in any child.
pub(super) fn cleared_at_fork() -> &'static AtomicBool {
    let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the mapping is new, and stays. Linux before 4.14 ignores the advice.
    let word = unsafe {
        match libc::mmap(std::ptr::null_mut(), 1, access, flags, -1, 0) {
            libc::MAP_FAILED => &*Box::leak(Box::default()),
            page => {
                libc::madvise(page, 1, libc::MADV_WIPEONFORK);
                AtomicBool::from_ptr(page.cast())
            }
        }
    };
    word.store(true, Ordering::SeqCst);
    word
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
        let _signals = HeldSignals::all();
        self.feeding.unless_abandoned().map(|_feeding| act())
    }

    /// Whether this is a child that was made without the handlers of `fork`, by `_Fork` or `clone`. Its locks may be held
    /// by threads that it lacks, so the library does nothing in it.
    #[inline]
    pub fn is_stray_child(&self) -> bool {
        !self.is_own_process.load(Ordering::Relaxed)
    }

    /// Waits until no thread holds a lock of the runtime, and keeps it so. The calling thread must be outside it.
    fn pause(&'static self) -> Paused {
        let (_control, _feeding, idle) = (self.control.take(), self.feeding.lock(), self.idle_threads.lock());
        self.forking_since.store(clock::monotonic(), Ordering::Relaxed);
        let _forking = Forking { runtime: self, was_unobserved: tls::set_unobserved(true) };
        // The child drops the states of the other threads, whatever they were doing.
        let [mut threads, stuck] = self.stop_together(true);
        threads.extend(stuck);
        Paused { runtime: self, threads, channels: self.channels.lock(), idle, _forking, _feeding, _control }
    }
}

impl Paused {
    /// In the child: drops what the parent measured, and the states of its other threads.
    fn become_child(mut self) {
        self.runtime.is_own_process.store(true, Ordering::SeqCst);
        self.runtime.only_writer.store(0, Ordering::SeqCst);
        self.runtime.is_dormant.store(true, Ordering::SeqCst);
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
                thread.is_stuck.store(false, Ordering::SeqCst);
                thread.is_owned.store(false, Ordering::SeqCst);
                self.idle.push(thread);
            });
        }
        if let Some(mut process) = self.runtime.process.lock() {
            inherit(&mut process);
        }
        self.runtime.tasks.forked();
        self.runtime.forget_misuses();
        crate::memory::forked();
        crate::uptime::note_start();
        self.runtime.interrupted_calls.store(0, Ordering::Relaxed);
        self.runtime.change_channels(|channels| {
            for channel in channels {
                channel.services.iter().for_each(|service| service.forked());
                channel.subscription.get().inspect(|subscription| subscription.forked());
                self.runtime.restart_coverage(channel);
                channel.dropped.store(0, Ordering::Relaxed);
                channel.has_unfinished.store(false, Ordering::Relaxed);
            }
        });
    }
}
