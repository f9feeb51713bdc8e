//! The memory that HSA allocates, on GPUs and pinned on the host, as blocks for alloc and allocstats.

use std::ffi::c_int;

use caliper_core::{CallContext, Topic};

use super::super::field;
use super::DEVICE;
use crate::memory::block::{Block, BlockChange, BlockNews};

pub(super) static TOPIC: Topic = Topic("the blocks of memory of ROCm");

/// # Safety
/// The payload is a `rocprofiler_callback_tracing_memory_allocation_data_t`.
pub(super) unsafe fn hear(operation: c_int, enters: bool, payload: *const u8) {
    // SAFETY: the caller says so.
    let (address, size) = unsafe { (field(payload, 32), field(payload, 40)) };
    // The second of each is for virtual memory, whose handle stands for an address.
    let change = match (operation, enters) {
        (1 | 2, false) => {
            BlockChange::Comes(Block { label: b"hip", size, element_size: 1, details: None, is_fresh: true })
        }
        // Afterwards another thread may already have the address.
        (3 | 4, true) => BlockChange::Goes,
        _ => return,
    };
    if let Some(runtime) = DEVICE.runtime().filter(|_| address != 0) {
        let news = BlockNews { address, change };
        runtime.observe(CallContext::Caller, |state| news.tell(state, |channel| channel.plan.has(&TOPIC)));
    }
}
