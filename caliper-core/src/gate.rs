//! The handshake by which a flush borrows the state of a running thread.
//!
//! The *owner* sets `busy` and then looks at `attention`. A *visitor* sets `attention` and then looks at `busy`. With
//! a full fence between the two steps on each side, at least one of them sees the other. The owner's quick entry has
//! no fence of its own: the visitor supplies it, with a system call that fences every thread.
//!
//! One thread owns a gate at a time, and one visits at a time. `make test` checks this file with loom, where a real
//! fence stands in for that system call.

#[cfg(not(caliper_loom))]
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering, compiler_fence as quick_fence, fence};

#[cfg(caliper_loom)]
use loom::cell::UnsafeCell;
#[cfg(caliper_loom)]
use loom::sync::atomic::{AtomicU32, AtomicUsize, Ordering, fence, fence as quick_fence};

use crate::cpu::{cold_path, stack_pointer};

/// What the owner is doing. On the quick path, the word is its stack pointer.
const IDLE: usize = 0;
const SLOW: usize = 1;

/// A visitor has the state, or is about to.
const VISITED: u32 = 1;
/// Something that the state mirrors has changed.
const STALE: u32 = 2;
/// The quick entry is shut for good, because the machine lacks what it relies on.
const SHUT: u32 = 4;
/// The owner has closed the quick entry for a while.
const CLOSED: u32 = 8;
/// Another thread has closed it, to hear of the owner's next mark.
const WATCHED: u32 = 16;

#[cfg(not(caliper_loom))]
struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

#[cfg(not(caliper_loom))]
impl<T> UnsafeCell<T> {
    fn new(value: T) -> Self {
        UnsafeCell(value.into())
    }

    #[inline(always)]
    fn with_mut<R>(&self, act: impl FnOnce(*mut T) -> R) -> R {
        act(self.0.get())
    }
}

/// Waits a little longer each time.
#[cfg(not(caliper_loom))]
fn pause(round: u32) {
    if round < 100 { std::thread::yield_now() } else { crate::os::sleep(std::time::Duration::from_micros(200)) }
}

#[cfg(caliper_loom)]
fn pause(_round: u32) {
    loom::thread::yield_now();
}

#[repr(C)]
pub(crate) struct Gate<T> {
    busy: AtomicUsize,
    attention: AtomicU32,
    state: UnsafeCell<T>,
}

// SAFETY: the handshake gives the state to one thread at a time.
unsafe impl<T: Send> Sync for Gate<T> {}

struct Leave<'a>(&'a AtomicUsize);

impl Drop for Leave<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.store(IDLE, Ordering::Release);
    }
}

/// A visitor's claim. The owner waits until it is dropped.
pub(crate) struct Visit<'a, T>(&'a Gate<T>);

impl<T> Gate<T> {
    pub const STATE_AT: usize = std::mem::offset_of!(Self, state);

    pub fn new(state: T, allows_quick_entry: bool) -> Self {
        let attention = AtomicU32::new(if allows_quick_entry { STALE } else { STALE | SHUT });
        Gate { busy: AtomicUsize::new(IDLE), attention, state: UnsafeCell::new(state) }
    }

    /// For the owner: whether it is using the state, as a signal handler may find.
    #[inline(always)]
    pub fn is_busy(&self) -> bool {
        self.busy.load(Ordering::Relaxed) != IDLE
    }

    /// The owner's stack pointer, if it is on the quick path.
    pub fn quick_mark(&self) -> Option<usize> {
        Some(self.busy.load(Ordering::Relaxed)).filter(|&busy| busy > SLOW)
    }

    /// For the owner: uses the state if nothing needs attention.
    #[inline(always)]
    pub fn enter_quickly<R>(&self, act: impl FnOnce(&mut T) -> Option<R>) -> Option<R> {
        if self.is_busy() {
            cold_path();
            return None;
        }
        // Nobody goes on after reading this value, and on Arm a release would hold the next load up.
        self.busy.store(stack_pointer(), Ordering::Relaxed);
        let _leave = Leave(&self.busy);
        quick_fence(Ordering::SeqCst);
        if self.attention.load(Ordering::Acquire) != 0 {
            cold_path();
            return None;
        }
        // SAFETY: the owner was not using the state, and a visitor that has not been seen will see `busy`.
        self.state.with_mut(|state| act(unsafe { &mut *state }))
    }

    /// For the owner: uses the state, after any visitor. `act` is told whether it is stale. Fails only in a signal
    /// handler that has interrupted another use.
    #[inline]
    pub fn enter<R>(&self, act: impl FnOnce(&mut T, bool) -> R) -> Option<R> {
        self.enter_while(|| true, act)
    }

    /// The same, but it also fails if a visitor stays for longer than it `is_patient`.
    #[inline]
    pub fn enter_while<R>(&self, is_patient: impl Fn() -> bool, act: impl FnOnce(&mut T, bool) -> R) -> Option<R> {
        if self.is_busy() {
            return None;
        }
        let _leave = Leave(&self.busy);
        self.busy.store(SLOW, Ordering::Release);
        quick_fence(Ordering::SeqCst);
        let is_stale = self.attention.load(Ordering::Acquire) != 0 && self.attend(&is_patient)?;
        // SAFETY: as for the quick entry.
        Some(self.state.with_mut(|state| act(unsafe { &mut *state }, is_stale)))
    }

    /// Waits until there is no visitor, and says whether the state is stale.
    #[cold]
    fn attend(&self, is_patient: &dyn Fn() -> bool) -> Option<bool> {
        loop {
            fence(Ordering::SeqCst);
            if self.attention.load(Ordering::Acquire) & VISITED == 0 {
                break;
            }
            self.busy.store(IDLE, Ordering::Release);
            let mut rounds = (0..).take_while(|_| self.attention.load(Ordering::Relaxed) & VISITED != 0);
            rounds.try_for_each(|round| is_patient().then(|| pause(round)))?;
            self.busy.store(SLOW, Ordering::Release);
        }
        Some(self.is_stale() && self.attention.fetch_and(!STALE, Ordering::AcqRel) != 0)
    }

    /// For any thread: whether the owner has yet to see a call of [`Gate::mark_stale`].
    pub fn is_stale(&self) -> bool {
        self.attention.load(Ordering::Relaxed) & STALE != 0
    }

    /// For any thread: tells the owner to refresh the state at its next entry.
    pub fn mark_stale(&self) {
        self.attention.fetch_or(STALE, Ordering::AcqRel);
    }

    pub fn allows_quick_entry(&self) -> bool {
        self.attention.load(Ordering::Relaxed) & (SHUT | CLOSED) == 0
    }

    /// For whoever has the state: makes the quick entry fail, or lets it succeed again.
    pub fn close_quick_entry(&self, is_closed: bool) {
        match is_closed {
            true => self.attention.fetch_or(CLOSED, Ordering::AcqRel),
            false => self.attention.fetch_and(!CLOSED, Ordering::AcqRel),
        };
    }

    /// For any thread: makes the quick entry fail until [`Gate::end_watch`].
    pub fn watch(&self) {
        self.attention.fetch_or(WATCHED, Ordering::AcqRel);
    }

    /// For the owner.
    #[inline]
    pub fn end_watch(&self) {
        if self.attention.load(Ordering::Relaxed) & WATCHED != 0 {
            self.attention.fetch_and(!WATCHED, Ordering::AcqRel);
        }
    }

    /// For any thread: takes away something that the owner uses only in its quick entry, and gives up when it is stale.
    /// `fence_all` fences every thread. Waits while `is_patient`, and says whether the owner has let go.
    pub fn evict(&self, fence_all: impl FnOnce(), is_patient: impl Fn() -> bool) -> bool {
        self.mark_stale();
        fence(Ordering::SeqCst);
        fence_all();
        self.wait_while(|busy| busy > SLOW, is_patient)
    }

    fn wait_while(&self, is_in_the_way: impl Fn(usize) -> bool, is_patient: impl Fn() -> bool) -> bool {
        let mut rounds = (0..).take_while(|_| is_in_the_way(self.busy.load(Ordering::Acquire)));
        rounds.try_for_each(|round| is_patient().then(|| pause(round))).is_some()
    }

    /// The owner is gone, after a `fork` or a `longjmp`, perhaps between setting `busy` and seeing the visitor.
    pub fn forget_owner(&self) {
        self.busy.store(IDLE, Ordering::Release);
    }

    /// For the visitor: asks for the state. Every thread must then be fenced before [`Visit::wait`].
    pub fn announce(&self) -> Visit<'_, T> {
        self.attention.fetch_or(VISITED, Ordering::SeqCst);
        fence(Ordering::SeqCst);
        Visit(self)
    }
}

impl<T> Visit<'_, T> {
    /// Waits for the owner to leave, while `is_patient`, and says whether it has.
    pub fn wait(&self, is_patient: impl Fn() -> bool) -> bool {
        self.0.wait_while(|busy| busy != IDLE, is_patient)
    }

    /// Uses the state.
    ///
    /// # Safety
    /// [`Visit::wait`] has succeeded, or the owner will never run again.
    pub unsafe fn with<R>(&mut self, act: impl FnOnce(&mut T) -> R) -> R {
        // SAFETY: the owner has left, and cannot enter until this is dropped.
        self.0.state.with_mut(|state| act(unsafe { &mut *state }))
    }
}

impl<T> Drop for Visit<'_, T> {
    fn drop(&mut self) {
        self.0.attention.fetch_and(!VISITED, Ordering::Release);
    }
}

#[cfg(all(test, caliper_loom))]
mod tests {
    use loom::sync::Arc;

    use super::*;

    /// The owner counts to 2 while a visitor takes what is there. loom itself fails on any overlap.
    fn nothing_is_lost(allows_quick_entry: bool) {
        loom::model(move || {
            let gate = Arc::new(Gate::new(0, allows_quick_entry));
            gate.enter(|_, is_stale| assert!(is_stale));
            let owner = loom::thread::spawn({
                let gate = gate.clone();
                move || {
                    for _ in 0..2 {
                        let quickly = gate.enter_quickly(|count| {
                            *count += 1;
                            Some(())
                        });
                        quickly.or_else(|| gate.enter(|count, _| *count += 1)).unwrap();
                    }
                }
            });
            let take = || {
                let mut visit = gate.announce();
                assert!(visit.wait(|| true));
                // SAFETY: the wait has succeeded.
                unsafe { visit.with(std::mem::take) }
            };
            let early = take();
            owner.join().unwrap();
            assert_eq!(early + take(), 2);
        });
    }

    #[test]
    fn a_visitor_and_a_quick_owner_never_meet() {
        nothing_is_lost(true);
    }

    #[test]
    fn a_visitor_and_a_fenced_owner_never_meet() {
        nothing_is_lost(false);
    }

    /// As the process's blackboard does it: the owner counts without the lock until another thread takes that.
    #[test]
    fn an_evicted_owner_and_the_holder_of_the_lock_never_meet() {
        loom::model(|| {
            let (is_owned, count) = (loom::sync::atomic::AtomicBool::new(true), UnsafeCell::new(0));
            let shared = Arc::new((Gate::new(true, true), loom::sync::Mutex::new(()), is_owned, count));
            // SAFETY: loom fails on any overlap.
            let add =
                |count: &UnsafeCell<u32>| count.with_mut(|count| unsafe { std::mem::replace(&mut *count, *count + 1) });
            shared.0.enter(|_, _| ());
            let owner = loom::thread::spawn({
                let shared = shared.clone();
                move || {
                    let (gate, lock, is_owned, count) = &*shared;
                    let slowly = |owns: &mut bool, is_stale: bool| {
                        *owns &= !is_stale || is_owned.load(Ordering::Acquire);
                        lock.lock().map(|_locked| add(count)).unwrap()
                    };
                    for _ in 0..2 {
                        gate.enter_quickly(|owns| owns.then(|| add(count))).or_else(|| gate.enter(slowly)).unwrap();
                    }
                }
            });
            let locked = shared.1.lock().unwrap();
            shared.2.swap(false, Ordering::AcqRel);
            assert!(shared.0.evict(|| (), || true));
            add(&shared.3);
            drop(locked);
            owner.join().unwrap();
            assert_eq!(add(&shared.3), 3);
        });
    }

    #[test]
    fn a_change_is_never_missed() {
        loom::model(|| {
            let shared = Arc::new((Gate::new(0, true), AtomicU32::new(0)));
            let changer = loom::thread::spawn({
                let shared = shared.clone();
                move || {
                    shared.1.store(7, Ordering::Relaxed);
                    shared.0.mark_stale();
                }
            });
            let mirror = |copy: &mut u32, is_stale| {
                if is_stale {
                    *copy = shared.1.load(Ordering::Relaxed);
                }
                *copy
            };
            shared.0.enter(mirror);
            changer.join().unwrap();
            assert_eq!(shared.0.enter(mirror), Some(7));
        });
    }
}
