//! What the process's regions were when a sample was taken. Another thread may have changed them before it is read.

use std::collections::VecDeque;

use caliper_core::lock::Lock;
use caliper_core::{Runtime, clock};
use caliper_format::NodeId;

/// Samples are read every 10 ms, and a mark takes longer than a microsecond while they are taken.
const MOST_CHANGES: usize = 1 << 16;

/// The latest changes, each with its time on `CLOCK_MONOTONIC` and the innermost region until then.
pub(super) struct History(Lock<VecDeque<(u64, Option<NodeId>)>>);

impl History {
    pub fn new() -> History {
        History(Lock::new(VecDeque::new()))
    }

    /// Hears that they are about to change.
    pub fn note_change(&self, runtime: &Runtime) {
        let Some(mut changes) = self.0.unless_stuck() else { return };
        if changes.len() == MOST_CHANGES {
            changes.pop_front();
        }
        changes.push_back((clock::monotonic(), runtime.process_regions()));
    }

    pub fn regions_at(&self, time: u64, runtime: &Runtime) -> Option<NodeId> {
        let changes = self.0.unless_stuck()?;
        let next = changes.get(changes.partition_point(|(until, _)| *until < time));
        next.map_or_else(|| runtime.process_regions(), |(_, regions)| *regions)
    }
}
