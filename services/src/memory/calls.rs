//! The hooks of `malloc` and its relatives. A function has one hook, so these serve both sysalloc and heap_profile.
#![allow(unsafe_code, reason = "hooks")]

use caliper_core::Topic;

use super::block::{Block, BlockChange, BlockNews};
use super::sampled::Heap;
use crate::code::definition;
use crate::code::hooks::{Caller, Caught, Demand, Hook, hooks};

pub(super) static EACH_BLOCK: Topic = Topic("the heap's blocks, besides those that the program names");
/// Counts the services that want [`EACH_BLOCK`].
pub(super) static DEMAND: Demand = Demand::new();

/// `reallocarray`, `strdup`, libstdc++'s `operator new` and the like call these in turn.
static OF_C: &[&Hook] = hooks! {
    for is_client;
    "malloc" | "valloc" | "pvalloc" => |call| allocated(call.hook.name, call.proceed(), call.arguments[0], 1);
    "calloc" => |call| allocated(call.hook.name, call.proceed(), call.arguments[0], call.arguments[1]);
    "aligned_alloc" | "memalign" => |call| allocated(call.hook.name, call.proceed(), call.arguments[1], 1);
    "posix_memalign" => posix_memalign;
    "realloc" => realloc;
    "free" | "free_sized" | "free_aligned_sized" => free;
};

/// The operators `new` and `delete` of C++, and jemalloc's own functions.
static OF_REPLACEMENTS: &[&Hook] = hooks! {
    for is_client;
    "_Znwm" | "_ZnwmRKSt9nothrow_t" | "_ZnwmSt11align_val_t" | "_ZnwmSt11align_val_tRKSt9nothrow_t"
        | "_Znam" | "_ZnamRKSt9nothrow_t" | "_ZnamSt11align_val_t" | "_ZnamSt11align_val_tRKSt9nothrow_t"
        | "mallocx" => |call| allocated("malloc", call.proceed(), call.arguments[0], 1);
    "rallocx" => realloc;
    "_ZdlPv" | "_ZdlPvm" | "_ZdlPvRKSt9nothrow_t" | "_ZdlPvSt11align_val_t" | "_ZdlPvmSt11align_val_t"
        | "_ZdlPvSt11align_val_tRKSt9nothrow_t"
        | "_ZdaPv" | "_ZdaPvm" | "_ZdaPvRKSt9nothrow_t" | "_ZdaPvSt11align_val_t" | "_ZdaPvmSt11align_val_t"
        | "_ZdaPvSt11align_val_tRKSt9nothrow_t"
        | "dallocx" | "sdallocx" => free;
};

/// Whether an object is no allocator's library, whose calls are on behalf of one that has been counted.
pub(super) fn is_client(caller: &Caller<'_>) -> bool {
    caller.file.is_empty() || caller.file.starts_with(b"libc.so") || !caller.defines("malloc")
}

/// The address of a function, if the program gets it from where it gets `malloc`.
pub(super) fn of_allocator(function: &str) -> Option<usize> {
    let (address, object) = definition(function)?;
    (object == definition("malloc")?.1).then_some(address)
}

/// Those that this process needs. An allocator such as jemalloc or tcmalloc has a `new` that does not call `malloc`.
pub(super) fn hooks() -> Vec<&'static Hook> {
    let of_replacements = OF_REPLACEMENTS.iter().filter(|hook| of_allocator(hook.name).is_some());
    OF_C.iter().chain(of_replacements).copied().collect()
}

/// The news is put together in place, since a copy would have to wait for the stores of its parts.
#[inline(always)]
fn tell(address: usize, change: BlockChange) {
    #[inline(never)]
    fn observe(news: &BlockNews) {
        DEMAND.observe(|state| news.tell(state, |channel| channel.plan.has(&EACH_BLOCK)));
    }
    if address != 0 && DEMAND.exists() {
        observe(&BlockNews { address: address as u64, change });
    }
}

#[inline(always)]
fn allocated(function: &'static str, address: usize, count: usize, element_size: usize) -> usize {
    let (size, element_size) = (count.wrapping_mul(element_size) as u64, element_size as u64);
    let label = function.as_bytes();
    tell(address, BlockChange::Comes(Block { label, size, element_size, details: None, is_fresh: true }));
    if let Some(heap) = Heap::of_block(address) {
        heap.allocated(address, size);
    }
    address
}

#[inline(always)]
fn free(call: Caught) -> usize {
    // Afterwards another thread may already have the address.
    let address = call.arguments[0];
    tell(address, BlockChange::Goes);
    if let Some(heap) = Heap::of_block(address) {
        heap.before_free(address);
    }
    call.proceed()
}

fn posix_memalign(call: Caught) -> usize {
    let error = call.proceed();
    if error as libc::c_int == 0 {
        // SAFETY: the call has just written the address there.
        let address = unsafe { *std::ptr::with_exposed_provenance(call.arguments[0]) };
        allocated(call.hook.name, address, call.arguments[2], 1);
    }
    error
}

fn realloc(call: Caught) -> usize {
    let [old, size, ..] = call.arguments;
    tell(old, BlockChange::MayGo);
    let before = Heap::of_block(old).map(|heap| (heap, heap.before_realloc(old)));
    let new = call.proceed();
    if new == 0 && size != 0 {
        tell(old, BlockChange::Stays);
    } else if let Some((heap, block)) = before {
        heap.freed(block);
    }
    allocated(call.hook.name, new, size, 1)
}
