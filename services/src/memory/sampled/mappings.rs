//! The hooks of `mmap` and its relatives. They run on any thread, and in signal handlers.
//!
//! A mapping that is anonymous or private counts, in whole pages, from when it is writable until it is unmapped or made
//! `PROT_NONE`. A shared mapping of a file never does, since its pages are the file's.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use caliper_core::os;
use libc::c_int;

use super::profile::{Serial, Source};
use super::{Growth, Heap, tell};
use crate::code::hooks::{Caller, Caught, Hook, hooks};

/// Whether the program's own calls are left alone. Set it before the hooks are put in place.
pub static SPARES_PROGRAM: AtomicBool = AtomicBool::new(false);

pub static HOOKS: &[&Hook] = hooks! {
    for maps_for_itself;
    "mmap" | "mmap64" => mmap;
    "munmap" => munmap;
    "mremap" => mremap;
    "mprotect" | "pkey_mprotect" => mprotect;
};

/// What a library with `malloc` maps is for blocks that are counted already.
fn maps_for_itself(caller: &Caller<'_>) -> bool {
    if caller.file.is_empty() { !SPARES_PROGRAM.load(Relaxed) } else { !caller.defines("malloc") }
}

const FAILED: usize = usize::MAX;

fn pages(start: usize, length: usize) -> Range<usize> {
    start..start + length.next_multiple_of(os::page_size() as usize)
}

fn forget(heap: &Heap, range: Range<usize>, serial: Serial) {
    if !range.is_empty() {
        heap.with_each(Source::Mmap, |profile| profile.unmap(range.clone(), serial));
    }
}

/// A new mapping takes the place of all that was there. `counts` is missing if it never can.
fn replace(heap: &Heap, range: Range<usize>, counts: Option<bool>) {
    forget(heap, range.clone(), Serial::MAX);
    if let Some(counts) = counts {
        tell(Growth::Mapping(range, counts));
    }
}

fn mmap(call: Caught) -> usize {
    let ([_, length, access, flags, ..], address) = (call.arguments, call.proceed());
    if let Some(heap) = Heap::in_use().filter(|_| address != FAILED) {
        let flags = flags as c_int;
        let can_count = flags & libc::MAP_ANONYMOUS != 0 || flags & libc::MAP_SHARED == 0;
        replace(heap, pages(address, length), can_count.then_some(access as c_int & libc::PROT_WRITE != 0));
    }
    address
}

fn munmap(call: Caught) -> usize {
    let ([address, length, ..], before) = (call.arguments, Heap::in_use().map(|heap| (heap, heap.serial())));
    let result = call.proceed();
    if let Some((heap, serial)) = before.filter(|_| result as c_int == 0) {
        forget(heap, pages(address, length), serial);
    }
    result
}

fn mremap(call: Caught) -> usize {
    const MREMAP_DONTUNMAP: c_int = 4;
    let Some(heap) = Heap::in_use() else { return call.proceed() };
    let ([old, old_length, length, flags, ..], serial, mut counts) = (call.arguments, heap.serial(), None);
    heap.with_each(Source::Mmap, |profile| counts = counts.max(profile.counts_mapping(old)));
    let address = call.proceed();
    if address != FAILED {
        if flags as c_int & MREMAP_DONTUNMAP == 0 {
            forget(heap, pages(old, old_length), serial);
        }
        // Without an old length it is a second view of shared pages.
        replace(heap, pages(address, length), counts.filter(|_| old_length != 0));
    }
    address
}

fn mprotect(call: Caught) -> usize {
    let ([address, length, access, ..], result) = (call.arguments, call.proceed());
    if let Some(heap) = Heap::in_use().filter(|_| result as c_int == 0 && length != 0) {
        let range = pages(address, length);
        match access as c_int {
            libc::PROT_NONE => heap.with_each(Source::Mmap, |profile| profile.release(range.clone(), heap.serial())),
            access if access & libc::PROT_WRITE != 0 => tell(Growth::Commit(range)),
            _ => {}
        }
    }
    result
}
