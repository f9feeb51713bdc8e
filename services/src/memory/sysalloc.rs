//! The sysalloc service: tells alloc and allocstats of the heap's blocks.
#![allow(unsafe_code, reason = "hooks")]

use caliper_core::{Declaration, Service, Setup, Topic};

use super::block::{Block, BlockChange, BlockNews};
use crate::ServiceSpec;
use crate::code::hooks::{Caught, Demand, Hook, Share, hooks};

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "sysalloc",
    description: "Tracks the blocks of malloc, calloc, realloc and the aligned allocators, for alloc and allocstats.",
    create,
    obstacle: crate::code::hooks::obstacle,
    measures: &["alloc.region.highwatermark", "alloc.tally", "alloc.count", "alloc.size"],
    ..ServiceSpec::PLAIN
};

static HEAP: Topic = Topic("the heap's blocks, besides those that the program names");
static DEMAND: Demand = Demand::new();

/// `reallocarray`, `strdup`, `operator new` and the like call these in turn.
static HOOKS: &[&Hook] = hooks! {
    "malloc" | "valloc" | "pvalloc" => |call| allocated(call, call.proceed(), call.arguments[0], 1);
    "calloc" => |call| allocated(call, call.proceed(), call.arguments[0], call.arguments[1]);
    "aligned_alloc" | "memalign" => |call| allocated(call, call.proceed(), call.arguments[1], 1);
    "posix_memalign" => posix_memalign;
    "realloc" => realloc;
    "free" | "free_sized" | "free_aligned_sized" => |call| {
        // Afterwards another thread may already have the address.
        tell(call.arguments[0], BlockChange::Goes);
        call.proceed()
    };
};

struct SysAlloc(#[allow(dead_code, reason = "it counts until it is dropped")] Share);

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    Ok(Box::new(SysAlloc(DEMAND.join(setup.runtime, HOOKS)?)))
}

impl Service for SysAlloc {
    fn declare(&self) -> Declaration {
        Declaration::of_topics([&HEAP])
    }
}

/// The news is put together in place, since a copy would have to wait for the stores of its parts.
#[inline(always)]
fn tell(address: usize, change: BlockChange) {
    #[inline(never)]
    fn observe(news: &BlockNews) {
        DEMAND.observe(|state| news.tell(state, |channel| channel.plan.has(&HEAP)));
    }
    if address != 0 {
        observe(&BlockNews { address: address as u64, change });
    }
}

#[inline]
fn allocated(call: Caught, address: usize, count: usize, element_size: usize) -> usize {
    let (size, element_size) = (count.wrapping_mul(element_size) as u64, element_size as u64);
    tell(
        address,
        BlockChange::Comes(Block {
            label: call.hook.name.as_bytes(),
            size,
            element_size,
            details: None,
            is_fresh: true,
        }),
    );
    address
}

fn posix_memalign(call: Caught) -> usize {
    let error = call.proceed();
    if error as libc::c_int == 0 {
        // SAFETY: the call has just written the address there.
        allocated(call, unsafe { *std::ptr::with_exposed_provenance(call.arguments[0]) }, call.arguments[2], 1);
    }
    error
}

fn realloc(call: Caught) -> usize {
    let [old, size, ..] = call.arguments;
    tell(old, BlockChange::MayGo);
    let new = allocated(call, call.proceed(), size, 1);
    if new == 0 && size != 0 {
        tell(old, BlockChange::Stays);
    }
    new
}
