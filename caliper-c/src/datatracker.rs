//! Blocks of memory that the program names.

use std::ffi::{c_char, c_int, c_void};

use caliper::{MemoryBlock, guarded};
use caliper_core::Callback;

use crate::attribute::pairs;
use crate::convert::{INVALID_ID, Id, array, bytes, channel};
use crate::events::{Block, tell_of_block};
use crate::variant::Variant;

fn in_channel(block: MemoryBlock, id: Id) -> Option<MemoryBlock> {
    if id == INVALID_ID { Some(block) } else { Some(block.only_in(&channel(id)?)) }
}

unsafe fn count(dimensions: *const usize, rank: usize) -> usize {
    // SAFETY: the caller has the array.
    unsafe { array(dimensions, rank) }.iter().fold(1, |count, length| length.saturating_mul(count))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_track(
    channel_id: Id,
    start: usize,
    label: *const c_char,
    element_size: usize,
    dimensions: *const usize,
    rank: usize,
    detail_count: c_int,
    ids: *const Id,
    values: *const Variant,
) {
    // SAFETY: the caller has a C string and the three arrays.
    guarded(|| unsafe {
        let block = in_channel(MemoryBlock::new(start, element_size, count(dimensions, rank)), channel_id);
        block.zip(bytes(label)).map(|(block, label)| block.track(label, pairs(detail_count, ids, values)))
    });
    if !label.is_null() {
        let count = detail_count.try_into().unwrap_or(0);
        let block = Block { start, label, element_size, rank, dimensions, count, attributes: ids, values };
        tell_of_block(channel_id, Callback::TrackMemory, &block);
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_untrack(channel_id: Id, start: usize) {
    guarded(|| in_channel(MemoryBlock::new(start, 0, 0), channel_id).map(MemoryBlock::untrack));
    tell_of_block(channel_id, Callback::UntrackMemory, &Block { start, ..Block::default() });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_datatracker_track_dimensional(
    start: *const c_void,
    label: *const c_char,
    element_size: usize,
    dimensions: *const usize,
    rank: usize,
) {
    use std::ptr::null;
    // SAFETY: as for the caller.
    unsafe { cali_impl_track(INVALID_ID, start.addr(), label, element_size, dimensions, rank, 0, null(), null()) };
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_datatracker_track(start: *const c_void, label: *const c_char, size: usize) {
    // SAFETY: as for the caller.
    unsafe { cali_datatracker_track_dimensional(start, label, 1, &size, 1) };
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_datatracker_untrack(start: *const c_void) {
    cali_impl_untrack(INVALID_ID, start.addr());
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_datatracker_allocate_dimensional(
    label: *const c_char,
    element_size: usize,
    dimensions: *const usize,
    rank: usize,
) -> *mut c_void {
    // SAFETY: as for the caller. Inside the guard no hook counts the block a second time.
    unsafe {
        let size = element_size.saturating_mul(count(dimensions, rank));
        let start = guarded(|| libc::malloc(size)).unwrap_or_default();
        cali_datatracker_track_dimensional(start, label, element_size, dimensions, rank);
        start
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_datatracker_allocate(label: *const c_char, size: usize) -> *mut c_void {
    // SAFETY: as for the caller.
    unsafe { cali_datatracker_allocate_dimensional(label, 1, &size, 1) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_datatracker_free(start: *mut c_void) {
    cali_datatracker_untrack(start);
    // SAFETY: the caller has it from `malloc`.
    guarded(|| unsafe { libc::free(start) });
}
