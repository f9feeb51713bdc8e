//! What goes on in a stream of stdio between the calls that hooks see. A hook on any thread may call.
//!
//! `getc_unlocked` and `putc_unlocked` are inline code that moves a pointer in the `FILE`. So how far that has moved since
//! the last hooked call is how many of them there were. This holds while one thread uses the stream. Once a second has,
//! the pointer may have moved for a hooked call that is under way, and nothing is inferred any more.

use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize, fence};

use caliper_core::os;
use libc::{FILE, c_int};

use super::arguments::descriptor_of;

/// The start of glibc's `FILE`. The inline functions have made it part of the ABI.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub(super) struct Pointers {
    _flags: c_int,
    read: usize,
    read_end: usize,
    read_base: usize,
    write_base: usize,
    write: usize,
    _write_end: usize,
    buffer: usize,
    buffer_end: usize,
}

impl Pointers {
    /// The bytes that a call has read since `before`, if it has filled the buffer once at the most.
    pub fn read_since(self, before: Pointers) -> u64 {
        let is_same_fill = self.read_end == before.read_end && self.read >= before.read;
        let bytes = match is_same_fill {
            true => self.read - before.read,
            false => before.read_end.saturating_sub(before.read) + self.read.saturating_sub(self.read_base),
        };
        bytes as u64
    }

    /// A stream without a buffer has one of a single byte.
    pub fn is_buffered(self) -> bool {
        self.buffer_end.wrapping_sub(self.buffer) != 1
    }

    pub fn has_output(self) -> bool {
        self.write != self.write_base || !cfg!(target_env = "gnu")
    }
}

/// Each has its own line of the cache.
#[repr(align(64))]
struct Slot {
    /// The [`os::thread_identity`] of the one thread that has used the stream, 0 or [`SHARED`].
    owner: AtomicUsize,
    stream: AtomicPtr<FILE>,
    /// The pointers after the last hooked call.
    read: AtomicUsize,
    write: AtomicUsize,
    /// How many bytes `ungetc` has put back, which have been counted.
    pushed_back: AtomicU64,
}

const SHARED: usize = usize::MAX;

impl Slot {
    const fn new() -> Slot {
        let (read, write, stream) = (AtomicUsize::new(0), AtomicUsize::new(0), AtomicPtr::new(std::ptr::null_mut()));
        Slot { owner: AtomicUsize::new(0), stream, read, write, pushed_back: AtomicU64::new(0) }
    }

    /// Makes the calling thread the owner if there is none, and returns whether it is that.
    #[inline]
    fn claim(&self, descriptor: c_int) -> bool {
        let (own, owner) = (os::thread_identity(), self.owner.load(Relaxed));
        if owner == own || owner == SHARED {
            return owner == own;
        }
        let is_first = self.owner.compare_exchange(0, own, SeqCst, SeqCst).is_ok();
        if is_first {
            USED.fetch_max(descriptor as usize + 1, Relaxed);
        } else {
            self.owner.store(SHARED, SeqCst);
        }
        is_first
    }
}

/// By descriptor. Higher ones have none.
static SLOTS: [Slot; 4096] = [const { Slot::new() }; 4096];
/// No later one has had an owner.
static USED: AtomicUsize = AtomicUsize::new(0);

/// A stream that is open, with its descriptor.
#[derive(Clone, Copy)]
pub(super) struct Stream {
    stream: *mut FILE,
    pub descriptor: c_int,
}

impl Stream {
    /// # Safety
    /// Unless it is null, the stream is open while the result is used.
    #[inline]
    pub unsafe fn new(stream: *mut FILE, descriptor: c_int) -> Option<Stream> {
        (!stream.is_null()).then_some(Stream { stream, descriptor })
    }

    /// Those of the calling thread that have not been closed.
    pub fn all_own() -> impl Iterator<Item = Stream> {
        let own = os::thread_identity();
        (0..).zip(&SLOTS[..USED.load(Relaxed)]).filter(move |(_, slot)| slot.owner.load(Relaxed) == own).filter_map(
            |(descriptor, slot)| {
                // It may have been closed and freed without a hook.
                let stream = slot.stream.load(Relaxed);
                let is_there =
                    [0, 256].iter().all(|offset| !stream.is_null() && os::is_readable(stream.addr() + offset));
                (is_there && descriptor_of(stream) == Some(descriptor)).then_some(Stream { stream, descriptor })
            },
        )
    }

    #[inline]
    fn slot(self) -> Option<&'static Slot> {
        SLOTS.get(self.descriptor as usize)
    }

    #[inline]
    pub fn pointers(self) -> Pointers {
        if !cfg!(target_env = "gnu") {
            return Pointers::default();
        }
        // SAFETY: the stream is open. What another thread changes meanwhile is only compared, and never followed.
        unsafe { self.stream.cast::<Pointers>().read_volatile() }
    }

    /// Before a hooked call: how many bytes have been read and written inline since the last.
    #[inline]
    pub fn take_inlined(self) -> [u64; 2] {
        let now = self.pointers();
        // A second thread says that it is there before it moves a pointer.
        fence(Acquire);
        let Some(slot) = self.slot().filter(|slot| slot.claim(self.descriptor)) else { return [0; 2] };
        let moved = |last: &AtomicUsize, base: usize, now: usize| {
            let before = last.load(Relaxed);
            last.store(now, Relaxed);
            if before != 0 && (base..now).contains(&before) { (now - before) as u64 } else { 0 }
        };
        [moved(&slot.read, now.read_base, now.read), moved(&slot.write, now.write_base, now.write)]
    }

    /// After a hooked call.
    #[inline]
    pub fn note(self) -> Pointers {
        let now = self.pointers();
        if let Some(slot) = self.slot().filter(|slot| slot.owner.load(Relaxed) != SHARED) {
            slot.stream.store(self.stream, Relaxed);
            slot.read.store(now.read, Relaxed);
            slot.write.store(now.write, Relaxed);
        }
        now
    }

    /// The next stream with its descriptor starts afresh.
    pub fn forget(self) {
        if let Some(slot) = self.slot() {
            slot.stream.store(std::ptr::null_mut(), Relaxed);
            [&slot.read, &slot.write, &slot.owner].into_iter().for_each(|word| word.store(0, Relaxed));
            slot.pushed_back.store(0, Relaxed);
        }
    }

    pub fn push_back(self) {
        if let Some(slot) = self.slot() {
            slot.pushed_back.fetch_add(1, Relaxed);
        }
    }

    /// How many of the bytes that have been read are new.
    #[inline]
    pub fn without_pushed_back(self, bytes: u64) -> u64 {
        let slot = self.slot().filter(|slot| slot.pushed_back.load(Relaxed) > 0);
        let pay =
            |slot: &Slot| slot.pushed_back.fetch_update(Relaxed, Relaxed, |old| Some(old.saturating_sub(bytes))).ok();
        bytes.saturating_sub(slot.and_then(pay).unwrap_or(0))
    }
}
