//! The ranges and marks of NVTX and ROCTx, for the C library.
//!
//! Each domain has its own stack of ranges, which need not nest with other domains or with Caliper's regions.

use std::collections::BTreeMap;

use caliper_core::lock::Lock;
use caliper_core::{Ending, QuickMarks, RegionKind};
use caliper_format::{NodeId, Value};

use crate::lifecycle::{guarded, with_state};
use crate::{AsyncEvent, begin_scope};

/// ROCTx has one stack of ranges. No domain of NVTX has this number.
pub const ROCTX: usize = usize::MAX;

/// A range that has been pushed.
struct Range {
    domain: usize,
    scope: u32,
    /// How many of its domain are around it.
    level: i32,
}

caliper_services::open_stack!(fn with_pushed of Range);

/// The latest id, and the ranges that have been started.
static STARTED: Lock<(u64, BTreeMap<u64, AsyncEvent>)> = Lock::new((0, BTreeMap::new()));

/// Begins a region, and returns its level from 0 on.
pub fn push(domain: usize, name: &[u8]) -> i32 {
    with_pushed(|pushed| {
        let level = pushed.iter().rfind(|range| range.domain == domain).map_or(0, |outer| outer.level + 1);
        pushed.push(Range { domain, scope: begin_scope(RegionKind::Annotation, name), level });
        Some(level)
    })
    .unwrap_or(-1)
}

/// Ends the domain's innermost range, and returns its level, or -1 if there is none.
pub fn pop(domain: usize) -> i32 {
    with_pushed(|pushed| {
        let Range { scope, level, .. } = pushed.remove(pushed.iter().rposition(|range| range.domain == domain)?);
        if QuickMarks::get().and_then(|marks| marks.end(Ending::Node(NodeId(scope)))).is_none() {
            with_state(|state| state.runtime().tree.try_get(NodeId(scope)).map(|region| state.end_alone(region)));
        }
        Some(level)
    })
    .unwrap_or(-1)
}

/// A region that takes no time.
pub fn mark(name: &[u8]) {
    with_state(|state| {
        state.mark(state.runtime().builtin.regions[RegionKind::Annotation as usize], Value::String(name))
    });
}

/// Begins a range that any thread can end, and returns its id, which is not 0.
pub fn start(name: &[u8]) -> u64 {
    let event = AsyncEvent::begin(name);
    let keep = || {
        let (latest, started) = &mut *STARTED.unless_abandoned()?;
        *latest += 1;
        started.insert(*latest, event);
        Some(*latest)
    };
    guarded(keep).flatten().unwrap_or(u64::MAX)
}

/// Ends the range with this id, if there is one.
pub fn stop(id: u64) {
    if let Some(event) = guarded(|| STARTED.unless_abandoned()?.1.remove(&id)).flatten() {
        event.end();
    }
}

/// A copy of a name that is never freed, with a NUL after it. Equal names have the same.
pub fn lasting(name: &[u8]) -> Option<&'static [u8]> {
    with_state(|state| state.lasting(state.runtime().builtin.region, Value::String(name)).parts().2)
}
