//! The process's blackboard, behind a biased lock. Any thread may use it, inside its gate or under `control`.
//!
//! In most programs one thread changes it. A thread that has done so several times, with no other looking, becomes its
//! *owner*, and may then change it on the quick path without the lock. The next other thread that takes the lock
//! [evicts](crate::gate::Gate::evict) the owner. Off the quick path the owner takes the lock like any other thread.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::ptr::{self, NonNull};
use std::sync::MutexGuard;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::time::Instant;

use super::control::{PATIENCE, has_stopped};
use super::{Thread, tls};
use crate::blackboard::Blackboard;
use crate::lock::Lock;
use crate::os;

/// How many changes in a row make an owner at first, and after many evictions. One costs about as much as the latter
/// number of changes under the lock.
const STREAKS: [u32; 2] = [4, 256];

struct Tenure {
    /// Who has made the latest changes, and how many since another thread has looked.
    changer: Option<&'static Thread>,
    streak: u32,
    needed: u32,
    /// Whether the owner has failed to leave the quick path in time, so that nobody waits for it again.
    is_stuck: bool,
}

pub(super) struct ProcessBlackboard {
    tenure: Lock<Tenure>,
    /// Null, or the changer. It changes only under the lock.
    owner: AtomicPtr<Thread>,
    blackboard: UnsafeCell<Blackboard>,
}

// SAFETY: the blackboard is used under the lock, or on the owner's quick path. Whoever has the lock is the owner, or has
// evicted it.
unsafe impl Sync for ProcessBlackboard {}

/// The process's blackboard while it is locked.
pub(super) struct Locked<'a> {
    tenure: MutexGuard<'a, Tenure>,
    shared: &'a ProcessBlackboard,
}

/// The owner's way to the blackboard.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ownership(NonNull<Blackboard>);

impl Ownership {
    /// # Safety
    /// The owner's thread is on its quick path, and has checked [`ProcessBlackboard::is_owned_by`] each time that it was
    /// stale.
    #[inline(always)]
    pub unsafe fn blackboard(&mut self) -> &mut Blackboard {
        // SAFETY: an eviction makes the thread stale, and waits for it to leave the quick path.
        unsafe { self.0.as_mut() }
    }
}

impl ProcessBlackboard {
    pub fn new(blackboard: Blackboard) -> ProcessBlackboard {
        let tenure = Lock::new(Tenure { changer: None, streak: 0, needed: STREAKS[0], is_stuck: false });
        ProcessBlackboard { tenure, owner: AtomicPtr::default(), blackboard: blackboard.into() }
    }

    pub fn is_owned_by(&self, thread: &Thread) -> bool {
        ptr::eq(self.owner.load(Ordering::Acquire), thread)
    }

    /// Fails if a thread that will not go on has it.
    pub fn lock(&self) -> Option<Locked<'_>> {
        let mut tenure = self.tenure.unless_abandoned()?;
        if let Some(changer) = tenure.changer.filter(|changer| !changer.is_calling()) {
            tenure.streak = 0;
            if tenure.is_stuck || !self.owner.swap(ptr::null_mut(), Ordering::AcqRel).is_null() {
                let (start, was_stuck) = (Instant::now(), tenure.is_stuck);
                let is_patient = || !was_stuck && !has_stopped(changer) && start.elapsed() < PATIENCE;
                tenure.is_stuck = !changer.gate.evict(os::fence_all_threads, is_patient) && !has_stopped(changer);
                tenure.needed = (tenure.needed * 4).min(STREAKS[1]);
            }
        }
        (!tenure.is_stuck).then_some(Locked { tenure, shared: self })
    }

    /// For a thread that ends, or that the child of a `fork` lacks.
    pub fn give_up(&self, thread: &Thread) {
        if let Some(mut tenure) = self.tenure.unless_abandoned()
            && tenure.changer.take_if(|changer| ptr::eq(*changer, thread)).is_some()
        {
            self.owner.store(ptr::null_mut(), Ordering::Release);
            tenure.is_stuck = false;
        }
    }

    /// The thread that has last marked in it, if that is still there.
    pub fn changer(&self) -> Option<&'static Thread> {
        self.tenure.unless_abandoned()?.changer
    }
}

impl Locked<'_> {
    /// Counts a mark of the calling thread. Every other thread must be stale before the lock is released.
    pub fn count_change(&mut self) -> Option<Ownership> {
        let thread = tls::thread()?;
        if !self.tenure.changer.replace(thread).is_some_and(|before| ptr::eq(before, thread)) {
            self.tenure.streak = 0;
        }
        self.tenure.streak = self.tenure.streak.saturating_add(1);
        (self.tenure.streak >= self.tenure.needed && thread.gate.allows_quick_entry()).then_some(())?;
        self.shared.owner.store(ptr::from_ref(thread).cast_mut(), Ordering::Release);
        NonNull::new(self.shared.blackboard.get()).map(Ownership)
    }
}

impl Deref for Locked<'_> {
    type Target = Blackboard;

    fn deref(&self) -> &Blackboard {
        // SAFETY: see `ProcessBlackboard`.
        unsafe { &*self.shared.blackboard.get() }
    }
}

impl DerefMut for Locked<'_> {
    fn deref_mut(&mut self) -> &mut Blackboard {
        // SAFETY: see `ProcessBlackboard`.
        unsafe { &mut *self.shared.blackboard.get() }
    }
}
