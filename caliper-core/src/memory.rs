//! How much memory the names of a run may take. Any thread may call.
//!
//! Rule: at a stated limit, or when the system refuses, we stop taking new names, count them, and go on. An allocation
//! cannot fail gracefully, so the system is asked beforehand, for enough to write what has been taken too.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use crate::os::KeepErrno;
use crate::warn;

/// The system is asked each time that so many more bytes have been taken.
const STEP: usize = 256 << 10;
/// The profiles of a name, and writing them, take up to so many times the bytes that are counted for it.
const FACTOR: usize = 8;
/// What a flush needs however few names there are.
const LEAST_ROOM: usize = 8 << 20;

static LIMIT: AtomicUsize = AtomicUsize::new(usize::MAX);
static TAKEN: AtomicUsize = AtomicUsize::new(0);
static IS_SHORT: AtomicBool = AtomicBool::new(false);
static LEFT_OUT: AtomicU64 = AtomicU64::new(0);

/// Whether the library has a heap of its own. In a Rust program it shares the program's global allocator.
pub static HAS_OWN_HEAP: AtomicBool = AtomicBool::new(false);

pub(crate) fn set_limit(bytes: usize) {
    LIMIT.store(bytes, Relaxed);
}

/// `CALI_MEMORY_LIMIT` in bytes.
pub fn limit() -> usize {
    LIMIT.load(Relaxed)
}

/// How many bytes count towards the limit.
pub(crate) fn taken() -> usize {
    TAKEN.load(Relaxed)
}

/// Whether the system would give so many bytes more, and enough for a flush besides.
#[cold]
pub fn has_room(bytes: usize) -> bool {
    let (_errno, size) = (KeepErrno::now(), bytes.saturating_add(LEAST_ROOM));
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: the mapping is new, and is never touched. The calls are raw, so that no tool takes them for the program's.
    unsafe {
        let memory =
            libc::syscall(libc::SYS_mmap, 0_usize, size, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0_usize);
        memory != -1 && libc::syscall(libc::SYS_munmap, memory, size) == 0
    }
}

fn review() {
    let taken = TAKEN.load(Relaxed);
    IS_SHORT.store(taken >= limit() || !has_room(taken.saturating_mul(FACTOR)), Relaxed);
}

/// Counts bytes that are taken for a name, and never freed.
#[inline]
pub(crate) fn take(bytes: usize) {
    if TAKEN.fetch_add(bytes, Relaxed) % STEP + bytes >= STEP {
        review();
    }
}

/// For the heap: the system has refused memory.
pub fn was_refused() {
    IS_SHORT.store(true, Relaxed);
}

/// Whether no new name is taken.
#[inline]
pub(crate) fn is_short() -> bool {
    IS_SHORT.load(Relaxed)
}

/// Counts a mark that is left out, and says so the first time.
#[cold]
pub(crate) fn leave_out() {
    let count = LEFT_OUT.fetch_add(1, Relaxed);
    if count == 0 {
        let cause = match TAKEN.load(Relaxed) >= limit() {
            true => format!("the names so far take all of CALI_MEMORY_LIMIT, {} MiB", limit() >> 20),
            false => "the system has little memory left for the process".to_owned(),
        };
        warn!(
            "Regions and values with new names are left out from now on, because {cause}. The global cali.dropped.marks counts them."
        );
    } else if count.is_multiple_of(4096) {
        // The program may have freed some.
        review();
    }
}

/// How many marks have been left out.
pub(crate) fn left_out() -> u64 {
    LEFT_OUT.load(Relaxed)
}

/// In the child of a `fork`.
pub(crate) fn forked() {
    LEFT_OUT.store(0, Relaxed);
}
