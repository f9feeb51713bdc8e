//! Reads the stack of a blocked thread from outside. Only the file thread calls.
//!
//! The kernel's word on where the thread was blocked is always true. Its callers come from its memory a little later, and
//! after a wait of some microseconds they may have changed by then.

use caliper_core::clock;
use caliper_format::NodeId;

use crate::code::memory::OtherStack;
use crate::code::placeless::Reason;
use crate::code::python::own as python;
use crate::code::unwind::{MOST_FRAMES, Registers, Rules};
use crate::sampler::shared::Shared;
use crate::sampler::tasks::{self, Doing};
use crate::sampler::waits;

/// How often a thread is read that keeps going on meanwhile.
const MOST_TRIES: usize = 4;

/// A wait in which a thread has been found.
pub(super) struct Sighting {
    pub stack: Vec<u64>,
    /// Whether its callers can be trusted.
    pub is_sure: bool,
    /// Whether it waits for a file, if the kernel's word on its system call tells.
    pub is_for_file: Option<bool>,
    pub process_regions: Option<NodeId>,
    /// The thread's CPU time before it was found.
    pub cpu_time: u64,
    /// It was in the wait at some moment between these.
    pub span: [u64; 2],
}

fn stack_of(id: libc::pid_t, at: Registers, shared: &Shared, rules: &mut Rules) -> Vec<u64> {
    // It takes the whole stack to tell that a thread is idle.
    let (mut memory, mut stack, mut may_be_idle) = (OtherStack::default(), Vec::new(), true);
    if shared.shows_python && python::exists() {
        let native = rules.frames_with_sp(at, &mut memory);
        python::Stacks::default().join(id, native, MOST_FRAMES, |pc| stack.push(pc));
        return stack;
    }
    for pc in rules.frames(at, &mut memory) {
        stack.push(pc);
        may_be_idle = may_be_idle && shared.runtimes.may_be_idle(pc);
        if !may_be_idle && stack.len() >= shared.depth {
            break;
        }
    }
    stack
}

/// Finds the wait that a thread is in. Otherwise returns its CPU time from before it was found runnable, if it was.
pub(super) fn find(id: libc::pid_t, shared: &Shared, rules: &mut Rules) -> Result<Sighting, Option<u64>> {
    let mut doubtful: Option<Sighting> = None;
    for _ in 0..MOST_TRIES {
        let (from, cpu_time) = (clock::monotonic(), tasks::cpu_time(id).ok_or(None)?);
        let doing = tasks::doing(id);
        let (span, process_regions) = ([from, clock::monotonic()], shared.runtime.process_regions());
        let (stack, call) = match doing {
            Doing::Waiting(at, call) => (stack_of(id, at, shared, rules), Some(call)),
            _ if doubtful.is_some() => continue,
            Doing::Running => return Err(Some(cpu_time)),
            Doing::Unknown => {
                tasks::status(id).filter(|status| status.is_blocked).ok_or(None)?;
                (vec![Reason::WaitNotSeen.address()], None)
            }
        };
        let is_sure = tasks::cpu_time(id) == Some(cpu_time) || doubtful.is_some_and(|earlier| earlier.stack == stack);
        let is_for_file = call.filter(|_| shared.states.is_some()).and_then(|call| waits::is_for_file(id, call));
        let sighting = Sighting { stack, is_sure, is_for_file, process_regions, cpu_time, span };
        if is_sure {
            return Ok(sighting);
        }
        doubtful = Some(sighting);
    }
    doubtful.ok_or(None)
}
