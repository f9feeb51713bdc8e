//! The sysalloc service: tells alloc and allocstats of the heap's blocks.

use caliper_core::{Declaration, Service, Setup};

use super::calls;
use crate::ServiceSpec;
use crate::code::hooks::Share;

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "sysalloc",
    description: "Tracks the blocks of malloc, calloc, realloc and the aligned allocators, for alloc and allocstats.",
    create,
    obstacle: crate::code::hooks::obstacle,
    measures: &["alloc.region.highwatermark", "alloc.tally", "alloc.count", "alloc.size"],
    ..ServiceSpec::PLAIN
};

struct SysAlloc(#[allow(dead_code, reason = "it counts until it is dropped")] Share);

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    Ok(Box::new(SysAlloc(calls::DEMAND.join(setup.runtime, &calls::hooks())?)))
}

impl Service for SysAlloc {
    fn declare(&self) -> Declaration {
        Declaration::of_topics([&calls::EACH_BLOCK])
    }
}
