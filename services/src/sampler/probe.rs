//! Finds a running thread that the kernel's tick keeps missing, with `perf_event_open`.
//!
//! Reading its own CPU clock lets the scheduler end a thread's turn between ticks. On a shared CPU all its turns can then
//! start at one tick and end before the next, so that its timer never expires. The task clock of perf has a
//! high-resolution timer. It sends no signal: the kernel copies the registers and the top of the stack to a buffer.

use std::os::fd::AsRawFd;

use caliper_core::os;
use perf_event_open_sys::bindings as perf;

use crate::code::unwind::Rules;
use crate::counters::ring::{Ring, STACK_BYTES, open_task_clock, take_stack};

/// The buffer has room for seven samples.
const BYTES: u64 = 128 << 10;

pub(super) struct Probe {
    ring: Ring,
    record: Vec<u64>,
    rules: Box<Rules>,
}

impl Probe {
    /// Samples a thread after each `interval` nanoseconds of its CPU time, if the kernel allows. Only for the file thread.
    pub fn open(id: libc::pid_t, interval: u64) -> Option<Probe> {
        let event = open_task_clock(id, interval, STACK_BYTES, |event| event.set_exclude_kernel(1)).ok()?;
        let ring = Ring::new(event.as_raw_fd(), BYTES / os::page_size()).ok()?;
        Some(Probe { ring, record: Vec::new(), rules: Box::default() })
    }

    /// Takes the samples that have come, oldest first, as stacks of up to `depth` frames.
    pub fn take_stacks(&mut self, depth: usize) -> Vec<Vec<u64>> {
        let mut stacks = Vec::new();
        if !self.ring.is_empty() {
            // The caller may be a mark on a small stack.
            os::on_own_stack(|| {
                while let Some(kind) = self.ring.take(&mut self.record) {
                    let sample =
                        (kind == perf::PERF_RECORD_SAMPLE).then(|| take_stack(&mut &self.record[..])).flatten();
                    stacks.extend(sample.map(|(at, mut copy)| self.rules.frames(at, &mut copy).take(depth).collect()));
                }
            });
        }
        stacks
    }
}
