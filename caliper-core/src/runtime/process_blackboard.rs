//! The process's blackboard, behind a biased lock. Any thread may use it, inside its gate or under `control`.
//!
//! In most programs one thread changes it. A thread that has done so several times, with no other looking, becomes its
//! *owner*, and may then change it on the quick path without the lock. The next other thread that takes the lock
//! [evicts](crate::gate::Gate::evict) the owner. Off the quick path the owner takes the lock like any other thread.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::ptr::{self, NonNull};
use std::sync::MutexGuard;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering};
use std::time::{Duration, Instant};

use caliper_format::NodeId;

use super::stopping::patience_with;
use super::{Thread, tls};
use crate::blackboard::{Blackboard, REGIONS, UNBUILT};
use crate::lock::Lock;
use crate::os;

/// How many changes in a row make an owner.
const STREAK: u32 = 4;
/// After an eviction by a thread of the program, there is no owner for so many times as long as that took, up to a
/// second. So evictions take a small share of any thread's time, even where the owner is often waiting for a CPU.
const BACKOFF: u32 = 64;

#[derive(Default)]
struct Tenure {
    /// Who has made the latest changes, and how many since another thread has looked.
    changer: Option<&'static Thread>,
    streak: u32,
    no_owner_until: Option<Instant>,
    /// Whether the owner has failed to leave the quick path in time, so that nobody waits for it again.
    is_stuck: bool,
    /// Whether that has ever been so. The program then stops its threads, and none becomes the owner again.
    has_been_stuck: bool,
    /// Who has last begun or ended a region.
    marker: Option<&'static Thread>,
}

pub(super) struct ProcessBlackboard {
    tenure: Lock<Tenure>,
    /// Null, or the changer. It changes only under the lock.
    owner: AtomicPtr<Thread>,
    /// While there is no owner: the tip of the branch of regions.
    regions: AtomicU32,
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
        let (tenure, owner, regions) = Default::default();
        ProcessBlackboard { tenure, owner, regions, blackboard: blackboard.into() }
    }

    /// That of the blackboard itself.
    pub fn address(&self) -> usize {
        self.blackboard.get().addr()
    }

    pub fn is_owned_by(&self, thread: &Thread) -> bool {
        ptr::eq(self.owner.load(Ordering::Acquire), thread)
    }

    /// The tip of its branch of regions at this moment. It takes no lock, and a signal handler may call it.
    pub fn regions(&self) -> Option<NodeId> {
        // SAFETY: a thread's state is never freed.
        let owner = unsafe { self.owner.load(Ordering::Acquire).as_ref() };
        let tip = owner.map_or(NodeId(self.regions.load(Ordering::Acquire)), Thread::process_regions);
        Some(tip).filter(|&tip| tip != UNBUILT)
    }

    /// Returns whether there was one.
    fn remove_owner(&self) -> bool {
        self.regions.store(self.regions().unwrap_or(UNBUILT).0, Ordering::Release);
        !self.owner.swap(ptr::null_mut(), Ordering::AcqRel).is_null()
    }

    /// Fails if a thread that will not go on has it.
    pub fn lock(&self) -> Option<Locked<'_>> {
        let mut tenure = self.tenure.unless_abandoned()?;
        if let Some(changer) = tenure.changer.filter(|changer| !changer.is_calling()) {
            tenure.streak = 0;
            if tenure.is_stuck || self.remove_owner() {
                let (start, was_stuck) = (Instant::now(), tenure.is_stuck);
                let is_patient = patience_with(changer, start, Duration::from_millis(1));
                tenure.is_stuck = !changer.gate.evict(os::fence_all_threads, || !was_stuck && is_patient())
                    && !changer.has_stopped.load(Ordering::SeqCst);
                tenure.has_been_stuck |= tenure.is_stuck;
                if tls::thread().is_some_and(Thread::is_busy) {
                    tenure.no_owner_until = Some(start + (start.elapsed() * BACKOFF).min(Duration::from_secs(1)));
                }
            }
        } else {
            tenure.is_stuck = false;
        }
        (!tenure.is_stuck).then(|| Locked { tenure, shared: self })
    }

    /// For a thread that ends, or that the child of a `fork` lacks.
    pub fn give_up(&self, thread: &Thread) {
        let Some(mut tenure) = self.tenure.unless_abandoned() else { return };
        tenure.marker.take_if(|marker| ptr::eq(*marker, thread));
        if tenure.changer.take_if(|changer| ptr::eq(*changer, thread)).is_some() {
            self.remove_owner();
            tenure.is_stuck = false;
        }
    }

    /// The thread that has last begun or ended a region in it, if that is still there.
    pub fn marker(&self) -> Option<&'static Thread> {
        self.tenure.unless_abandoned()?.marker
    }
}

impl Locked<'_> {
    /// Counts a change by the calling thread. Every other thread must be stale before the lock is released.
    pub fn count_change(&mut self, is_region: bool) -> Option<Ownership> {
        let (thread, tenure) = (tls::thread()?, &mut *self.tenure);
        if !tenure.changer.replace(thread).is_some_and(|before| ptr::eq(before, thread)) {
            tenure.streak = 0;
        }
        tenure.marker = Some(thread).filter(|_| is_region).or(tenure.marker);
        tenure.streak = tenure.streak.saturating_add(1);
        (tenure.streak >= STREAK && !tenure.has_been_stuck && thread.gate.allows_quick_entry()).then_some(())?;
        tenure.no_owner_until.take_if(|until| *until < Instant::now());
        tenure.no_owner_until.is_none().then_some(())?;
        self.shared.owner.store(ptr::from_ref(thread).cast_mut(), Ordering::Release);
        NonNull::new(self.shared.blackboard.get()).map(Ownership)
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        self.shared.regions.store(self.tips[REGIONS].id.0, Ordering::Release);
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
