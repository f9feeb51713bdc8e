//! One channel's sampler as all its threads see it: its settings, and the little that they have in common.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use caliper_core::lock::Lock;
use caliper_core::{Runtime, Sample, Thread, clock};
use caliper_format::{NodeId, Value};

use super::stacks::Runtimes;
use super::states::ByStateAndCall;
use crate::activity::Timeline;
use crate::code::wrappers::IoWrappers;

/// What it takes to give samples their states and parts.
pub(super) struct States {
    pub labels: ByStateAndCall<NodeId>,
    pub wrappers: &'static IoWrappers,
}

pub(super) struct Shared {
    pub runtime: &'static Runtime,
    /// The attribute `cali.sampler.pc`.
    pub pc: NodeId,
    /// What one sample stands for. Times are in nanoseconds.
    pub period: u64,
    /// Between the guardian's looks, at present.
    pub interval: AtomicU64,
    /// The CPU time between a thread's answers, as far as the kernel's tick allows.
    pub timer_interval: u64,
    pub kernel_tick: u64,
    pub counts_waiting: bool,
    pub counts_idle_threads: bool,
    pub runtimes: Runtimes,
    pub states: Option<States>,
    pub timeline: Option<Arc<Timeline>>,
    pub folds_mpi: bool,
    /// How many frames a sample keeps.
    pub depth: usize,
    /// Whether the channel has the `symbollookup` service.
    pub has_names: bool,
    /// Whether Python's frames take the place of its interpreter's.
    pub shows_python: bool,
    /// Whether the user has asked for the library's frames.
    pub shows_library: bool,
    /// Whether the channel has the `pthread` service.
    pub names_threads: bool,
    /// The attribute `os.tid`, if the channel's records have that.
    pub thread_id: Option<NodeId>,
    /// The latest mean time in the run queue of any thread.
    pub queue_time: AtomicU64,
    /// Whether there are so many threads that looking at them costs more than waking the guardian.
    pub is_crowded: AtomicBool,
    /// When the guardian last looked.
    pub last_look: AtomicU64,
    /// When a thread that is not idle was last known to have begun a wait, or else when sampling began.
    pub last_wait: AtomicU64,
    /// Whether any thread but the first has run with the signal unblocked, and whether any has kept it blocked.
    pub masks: [AtomicBool; 2],
    /// The samples that the stand-in is to take: of threads without state, or in a region that their thread has left.
    pub strays: Lock<Vec<Sample>>,
}

impl Shared {
    pub fn interval(&self) -> u64 {
        self.interval.load(Relaxed)
    }

    /// The CPU time that an answer stands for on average.
    pub fn usual_cpu_time(&self) -> u64 {
        self.timer_interval.max(self.kernel_tick)
    }

    pub fn is_crowded(&self) -> bool {
        self.is_crowded.load(Relaxed)
    }

    pub fn is_guardian_late(&self) -> bool {
        self.counts_waiting && clock::monotonic() > self.last_look.load(Relaxed) + 3 * self.interval()
    }

    /// Whether a new thread may set its own timer, since it is not likely to block the signal.
    pub fn trusts_new_threads(&self) -> bool {
        self.masks[0].load(Relaxed) && !self.masks[1].load(Relaxed)
    }

    pub fn note_open_signal(&self) {
        self.masks[0].store(true, Relaxed);
    }

    pub fn note_blocked_signal(&self) {
        self.masks[1].store(true, Relaxed);
    }

    /// The node that says which thread a sample is of, if the channel's snapshots do.
    pub fn identity(&self, thread: &Thread) -> Option<NodeId> {
        self.names_threads.then(|| crate::pthread::identity(self.runtime, thread))
    }

    pub fn leave_to_stand_in(&self, mut sample: Sample, thread: libc::pid_t) {
        let node = |attribute| self.runtime.tree.child(None, attribute, Value::Int(thread.into())).id;
        sample.values.nodes.extend(self.thread_id.map(node));
        if let Some(mut strays) = self.strays.unless_abandoned() {
            strays.push(sample);
        }
    }
}
