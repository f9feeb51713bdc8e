//! Finds a running thread that the kernel's tick keeps missing, with `perf_event_open`.
//!
//! Reading its own CPU clock lets the scheduler end a thread's turn between ticks. On a shared CPU all its turns can then
//! start at one tick and end before the next, so that its timer never expires. The task clock of perf has a
//! high-resolution timer. It sends no signal: the kernel copies the registers and the top of the stack to a buffer.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use caliper_core::os;
use perf_event_open_sys::bindings as perf;

use crate::code::unwind::Rules;
use crate::counters::ring::{REGISTERS, Ring, STACK_BYTES, take_stack};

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
        let mut event = perf::perf_event_attr {
            size: size_of::<perf::perf_event_attr>() as u32,
            type_: perf::PERF_TYPE_SOFTWARE,
            config: perf::PERF_COUNT_SW_TASK_CLOCK.into(),
            sample_type: (perf::PERF_SAMPLE_REGS_USER | perf::PERF_SAMPLE_STACK_USER).into(),
            sample_regs_user: REGISTERS,
            sample_stack_user: STACK_BYTES,
            ..Default::default()
        };
        event.sample_period = interval;
        event.set_exclude_kernel(1);
        event.set_exclude_hv(1);
        // SAFETY: the event is initialised, and a result that is not negative is a new descriptor.
        let opened = unsafe {
            let number =
                perf_event_open_sys::perf_event_open(&mut event, id, -1, -1, perf::PERF_FLAG_FD_CLOEXEC.into());
            (number >= 0).then(|| OwnedFd::from_raw_fd(number))?
        };
        let ring = Ring::new(opened.as_raw_fd(), BYTES / os::page_size()).ok()?;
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
