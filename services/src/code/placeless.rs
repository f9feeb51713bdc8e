//! Why a sample has no place in the program's code. Any thread may call.
//!
//! Such a sample keeps its share. Its address is the number of its [`Reason`], where no code can be, so it is
//! aggregated like any other, and the reason becomes the name of its function.

/// What stands in place of an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// The thread was in this library, or in a function that it had called for itself.
    Library = 1,
    SignalBlocked,
    /// The kernel gave no timer, or the program has taken the signal.
    NoTimer,
    ThreadEnded,
    /// The thread ran before it had a timer, or only between the kernel's ticks.
    RunNotSeen,
    /// It gave its CPU up over and over in some way other than `sched_yield`.
    WaitingForCpu,
    /// It was blocked, but no look found it so, or the kernel does not tell where.
    WaitNotSeen,
    /// This stands for one frame: the caller of a function that waits with its return address in a register.
    CallerNotSeen,
    /// This is the outermost frame of a call path that is cut short, and stands for all that are missing.
    CallersNotSeen,
    /// It was in MPI, in no call of the program's that is known: on a thread of MPI's own, or with a path that is cut.
    InMpi,
    /// This stands for a function of Python or of a JIT compiler, once there is no more room for their names.
    NameNotKept,
}

const NAMES: [&str; 11] = [
    "(caliper)",
    "(signal blocked)",
    "(no timer)",
    "(thread ended)",
    "(running, place not seen)",
    "(waiting for a CPU)",
    "(blocked, place not seen)",
    "(caller not seen)",
    "(callers not seen)",
    "(in MPI)",
    "(name not kept)",
];

impl Reason {
    pub fn address(self) -> u64 {
        self as u64
    }
}

/// The name of the [`Reason`] that an address stands for, if it does.
pub fn name(address: u64) -> Option<&'static str> {
    NAMES.get(usize::try_from(address).ok()?.checked_sub(1)?).copied()
}
