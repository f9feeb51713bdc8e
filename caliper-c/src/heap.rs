//! The library's own heap. Heap hooks never see it, and a flush does not depend on a heap that the program has locked
//! or corrupted.
//!
//! A thread that finds the lock held by itself, or by one that has stopped for good, takes memory from a reserve that
//! needs no lock, and frees nothing.
//!
//! Rust aborts if an allocation fails. So the heap keeps a last segment for when the system refuses, which is enough to
//! write a profile of usual size after the program has used up its memory.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::{Cell, UnsafeCell};
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use caliper::launched::LEAVES_BLOCKS;
use caliper_core::clock::monotonic;
use caliper_core::lock::is_abandoned;
use caliper_core::os::{self, HeldSignals, KeepErrno};
use dlmalloc::Dlmalloc;

struct Heap {
    /// The identity of the thread that has the lock, or 0.
    holder: AtomicUsize,
    is_lost: AtomicBool,
    main: UnsafeCell<Dlmalloc<Segments>>,
}

// SAFETY: `main` is used only under the lock.
unsafe impl Sync for Heap {}

#[global_allocator]
static HEAP: Heap = Heap {
    holder: AtomicUsize::new(0),
    is_lost: AtomicBool::new(false),
    main: UnsafeCell::new(Dlmalloc::new_with_allocator(Segments(Cell::new(0)))),
};

impl Heap {
    #[inline]
    fn lock(&self) -> bool {
        os::hold_signals();
        let own = os::thread_identity();
        self.holder.compare_exchange(0, own, Ordering::Acquire, Ordering::Relaxed).is_ok() || self.wait_for_lock(own)
    }

    #[cold]
    fn wait_for_lock(&self, own: usize) -> bool {
        let (_errno, start) = (KeepErrno::now(), monotonic());
        while let Err(holder) = self.holder.compare_exchange(0, own, Ordering::Acquire, Ordering::Relaxed) {
            let waited = monotonic() - start;
            if is_abandoned() && waited > 200_000_000 {
                self.is_lost.store(true, Ordering::Relaxed);
            }
            if holder == own || self.is_lost.load(Ordering::Relaxed) {
                return false;
            }
            // Sleeping lets a holder of lower priority run.
            if waited < 100_000 { std::thread::yield_now() } else { os::sleep(std::time::Duration::from_micros(50)) }
        }
        true
    }

    #[inline]
    fn with_main<R>(&self, act: impl FnOnce(&mut Dlmalloc<Segments>) -> R) -> Option<R> {
        self.lock().then(|| {
            // SAFETY: this thread has the lock.
            let result = act(unsafe { &mut *self.main.get() });
            self.holder.store(0, Ordering::Release);
            result
        })
    }
}

/// The reserve's address plus the logarithm of its size, or 0 until it is needed; and how much of it is used.
static RESERVE: (AtomicUsize, AtomicUsize) = (AtomicUsize::new(0), AtomicUsize::new(0));

fn reserve() -> std::ops::Range<usize> {
    let packed = RESERVE.0.load(Ordering::Acquire);
    let start = packed & !63;
    start..start + (usize::from(packed != 0) << (packed & 63))
}

#[cold]
fn from_reserve(layout: Layout) -> *mut u8 {
    if reserve().is_empty() {
        let (_signals, flags) = (HeldSignals::all(), libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE);
        let map = |bits: usize| {
            // SAFETY: the mapping is new.
            let memory = unsafe { libc::mmap(null_mut(), 1 << bits, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) };
            (memory != libc::MAP_FAILED).then(|| memory.expose_provenance() | bits)
        };
        // If another thread was quicker, a mapping that was never touched is left over.
        let _ = RESERVE.0.compare_exchange(
            0,
            (20..34).rev().find_map(map).unwrap_or(0),
            Ordering::AcqRel,
            Ordering::Acquire,
        );
    }
    let (reserve, room) = (reserve(), layout.size() + layout.align());
    let start = reserve.start + RESERVE.1.fetch_add(room, Ordering::Relaxed);
    if start + room > reserve.end {
        null_mut()
    } else {
        std::ptr::with_exposed_provenance_mut(start.next_multiple_of(layout.align()))
    }
}

/// A block of this size is a mapping of its own: it grows without being copied, and goes back to the system.
fn is_large(size: usize, layout: Layout) -> bool {
    size >= 1 << 20 && layout.align() <= 4096
}

/// The memory that `mmap` or `mremap` gave. Huge pages spare a table of a million regions most of its page faults.
fn mapped(memory: *mut libc::c_void, size: usize) -> *mut u8 {
    // One stands for a page of page-table entries: 2 MiB with pages of 4 KiB, but 512 MiB with those of 64 KiB.
    let huge_page = (os::page_size() as usize).pow(2) / size_of::<u64>();
    if memory != libc::MAP_FAILED && size >= 4 * huge_page {
        let _errno = KeepErrno::now();
        // SAFETY: the advice changes no content.
        unsafe { libc::madvise(memory, size, libc::MADV_HUGEPAGE) };
    }
    if memory == libc::MAP_FAILED { null_mut() } else { memory.cast() }
}

fn map_small_pages(size: usize) -> *mut u8 {
    os::hold_signals();
    let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the mapping is new.
    mapped(unsafe { libc::mmap(null_mut(), size, access, flags, -1, 0) }, 0)
}

fn map(size: usize) -> *mut u8 {
    let memory = map_small_pages(size);
    if memory.is_null() { memory } else { mapped(memory.cast(), size) }
}

/// The address of the last segment until it is used. Its pages cost no memory before.
static LAST_SEGMENT: AtomicUsize = AtomicUsize::new(0);
const LAST_SIZE: usize = 16 << 20;

/// Whether a block is a mapping of its own. A large one that the system has refused is in the main heap, and is given
/// an address that no mapping has.
fn is_mapping(block: *mut u8, layout: Layout) -> bool {
    is_large(layout.size(), layout) && block.addr().is_multiple_of(4096)
}

/// The main heap's memory, and how much it has had. Segments grow with the heap, so that a large one gets huge pages.
struct Segments(Cell<usize>);

// SAFETY: each segment is a new mapping, and none is ever given back.
unsafe impl dlmalloc::Allocator for Segments {
    fn alloc(&self, least: usize) -> (*mut u8, usize, u32) {
        let size = least.max((self.0.get() / 2).min(64 << 20).next_multiple_of(64 << 10));
        self.0.update(|total| total + size);
        if self.0.get() == size {
            LAST_SEGMENT.store(map_small_pages(LAST_SIZE).expose_provenance(), Ordering::Relaxed);
        }
        let attempt = |size| Some((map(size), size, 0)).filter(|(memory, ..)| !memory.is_null());
        attempt(size).or_else(|| attempt(least)).unwrap_or_else(|| {
            caliper_core::memory::was_refused();
            let last = if least <= LAST_SIZE { LAST_SEGMENT.swap(0, Ordering::Relaxed) } else { 0 };
            (std::ptr::with_exposed_provenance_mut(last), LAST_SIZE, 0)
        })
    }

    fn remap(&self, _: *mut u8, _: usize, _: usize, _: bool) -> *mut u8 {
        null_mut()
    }

    fn free_part(&self, _: *mut u8, _: usize, _: usize) -> bool {
        false
    }

    fn free(&self, _: *mut u8, _: usize) -> bool {
        false
    }

    fn can_release_part(&self, _: u32) -> bool {
        false
    }

    fn allocates_zeros(&self) -> bool {
        true
    }

    fn page_size(&self) -> usize {
        4096
    }
}

/// How far a large block in the main heap is from the start of a page, and the layout that it has there.
const OFFSET: usize = 2048;

fn padded(layout: Layout) -> Option<Layout> {
    Layout::from_size_align(layout.size() + OFFSET, 4096).ok().filter(|_| layout.align() <= OFFSET)
}

impl Heap {
    fn in_main(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the layout is valid.
        self.with_main(|main| unsafe { main.malloc(layout.size(), layout.align()) })
            .unwrap_or_else(|| from_reserve(layout))
    }

    /// # Safety
    /// The block came from [`Heap::in_main`] with this layout.
    unsafe fn free_in_main(&self, block: *mut u8, layout: Layout) {
        if !reserve().contains(&block.addr()) && !LEAVES_BLOCKS.load(Ordering::Relaxed) {
            // SAFETY: as for the caller.
            self.with_main(|main| unsafe { main.free(block, layout.size(), layout.align()) });
        }
    }
}

// SAFETY: each block is a mapping, or comes from the main heap or from the reserve, and goes back only to where it came from.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if !is_large(layout.size(), layout) {
            return self.in_main(layout);
        }
        let in_main = || padded(layout).and_then(|padded| NonNull::new(self.in_main(padded)));
        NonNull::new(map(layout.size()))
            .map(NonNull::as_ptr)
            .or_else(|| Some(in_main()?.as_ptr().wrapping_add(OFFSET)))
            .unwrap_or_default()
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the block has that size. A new mapping has zeros already, and its pages cost nothing until they are used.
        unsafe {
            let block = self.alloc(layout);
            if !block.is_null() && !is_mapping(block, layout) {
                block.write_bytes(0, layout.size());
            }
            block
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        os::hold_signals();
        // SAFETY: the block has this layout, and goes back the way that it came.
        unsafe {
            if !is_large(layout.size(), layout) {
                self.free_in_main(block, layout);
            } else if is_mapping(block, layout) {
                libc::munmap(block.cast(), layout.size());
            } else if let Some(padded) = padded(layout) {
                self.free_in_main(block.sub(OFFSET), padded);
            }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        os::hold_signals();
        // SAFETY: the block has this layout. It goes to the main heap only if it came from there.
        unsafe {
            let (was_large, will_be_large) = (is_large(layout.size(), layout), is_large(size, layout));
            let resized = if is_mapping(block, layout) && will_be_large {
                Some(mapped(libc::mremap(block.cast(), layout.size(), size, libc::MREMAP_MAYMOVE), size))
            } else if !was_large && !will_be_large && !reserve().contains(&block.addr()) {
                self.with_main(|main| main.realloc(block, layout.size(), layout.align(), size))
            } else {
                None
            };
            resized.filter(|resized| !resized.is_null()).unwrap_or_else(|| {
                let new = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
                if !new.is_null() {
                    new.copy_from_nonoverlapping(block, size.min(layout.size()));
                    self.dealloc(block, layout);
                }
                new
            })
        }
    }
}

/// Handlers that are registered first run last before a `fork`, which is when the runtime's have done allocating.
#[used]
#[unsafe(link_section = ".init_array.00001")]
static AT_LOAD: extern "C" fn() = {
    static IS_HELD_FOR_FORK: AtomicBool = AtomicBool::new(false);

    extern "C" fn before_fork() {
        if HEAP.lock() {
            IS_HELD_FOR_FORK.store(true, Ordering::Relaxed);
        }
    }

    extern "C" fn after_fork() {
        if HEAP.holder.load(Ordering::Relaxed) == os::thread_identity()
            && IS_HELD_FOR_FORK.swap(false, Ordering::Relaxed)
        {
            HEAP.holder.store(0, Ordering::Release);
        }
    }

    extern "C" fn register() {
        caliper_core::memory::HAS_OWN_HEAP.store(true, Ordering::Relaxed);
        os::at_fork(before_fork, after_fork, after_fork);
    }
    register
};
