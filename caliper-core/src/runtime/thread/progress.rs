//! What others can see of a thread's progress without stopping it: another process through the [anchor](crate::anchor),
//! and a thread of ours that watches for a hang.
//!
//! The quick path counts nothing. So the watcher closes it, and the thread's next mark is counted on the slow one.

use std::mem::offset_of;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use caliper_format::Properties;

use super::{Runtime, State, Thread};
use crate::anchor::{self, Layout};
use crate::blackboard::Blackboard;
use crate::clock::Ticks;
use crate::gate::Gate;
use crate::tree::{Attribute, Node};

const STATE_AT: usize = offset_of!(Thread, gate) + Gate::<State>::STATE_AT;

static LAYOUT: Layout = Layout {
    thread_id: offset_of!(Thread, id),
    thread_is_owned: offset_of!(Thread, is_owned),
    thread_call: offset_of!(Thread, call),
    thread_blackboard: STATE_AT + offset_of!(State, blackboard),
    thread_outer: STATE_AT + offset_of!(State, outer),
    blackboard: Blackboard::LAYOUT,
    node_id: offset_of!(Node, id),
    node_attribute: offset_of!(Node, attribute),
    node_parent: offset_of!(Node, parent),
    node_value: offset_of!(Node, value),
};

#[derive(Debug, Default)]
pub(super) struct SlowMarks {
    count: AtomicU64,
    has_region: AtomicBool,
}

/// What the threads of a process have done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// It grows with the first mark of any thread since it was last asked for, and with each hooked call that ends.
    steps: u64,
    /// Whether there has ever been a region or such a call.
    pub has_any: bool,
}

impl Thread {
    pub(super) fn add_to_anchor(&'static self) {
        let (anchor, runtime) = (anchor::own(), self.runtime);
        anchor.ticks_are_counted.store(runtime.clock.is_counter().into(), Relaxed);
        anchor.process_blackboard.store(runtime.process.address(), Relaxed);
        anchor.layout.store((&raw const LAYOUT).cast_mut(), std::sync::atomic::Ordering::Release);
        anchor.threads.push(std::ptr::from_ref(self).addr());
    }

    /// The time by the runtime's clock, for a [`CurrentCall`](anchor::CurrentCall).
    pub fn now(&self) -> Ticks {
        self.runtime.clock.now()
    }

    /// For whoever has its state, on the slow path.
    #[inline]
    pub(super) fn count_mark(&self, attribute: &Attribute) {
        if !attribute.has(Properties::GLOBAL) && self.is_calling() {
            let SlowMarks { count, has_region } = &self.slow_marks;
            // Had the count come first, the watcher could take it in and lose its next watch.
            self.gate.end_watch();
            count.store(count.load(Relaxed) + 1, Relaxed);
            has_region.store(has_region.load(Relaxed) || attribute.is_region(), Relaxed);
        }
    }
}

impl Runtime {
    /// For one thread of ours. Each call costs each thread of the program one mark on the slow path.
    pub fn progress(&self) -> Progress {
        self.threads.iter().fold(Progress::default(), |all, (_, thread)| {
            let (marks, calls) = (&thread.slow_marks, thread.call.finished.load(Relaxed));
            let steps = all.steps + marks.count.load(Relaxed) + calls;
            thread.gate.watch();
            let is_in_call = thread.call.name.load(Relaxed) != 0;
            Progress { steps, has_any: all.has_any || calls > 0 || is_in_call || marks.has_region.load(Relaxed) }
        })
    }
}
