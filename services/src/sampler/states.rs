//! The states of a thread, and the parts of the elapsed time that they count as.

use std::ops::{Add, AddAssign};

use caliper_core::Runtime;
use caliper_format::{NodeId, Properties, Type};
use caliper_profile::overview::{Part, names};

/// What the scheduler has a thread do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    Running,
    /// It would run if it had a CPU.
    Runnable,
    Blocked,
}

/// The kind of call that a thread is in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Call {
    #[default]
    Other,
    Io,
    Mpi,
}

impl State {
    pub const ALL: [State; 3] = [State::Running, State::Runnable, State::Blocked];

    fn name(self) -> &'static str {
        ["running", "runnable", "blocked"][self as usize]
    }

    pub fn part(self, call: Call) -> Part {
        match (self, call) {
            (_, Call::Mpi) => Part::Mpi,
            (State::Runnable, _) => Part::WaitingForCpu,
            (_, Call::Io) => Part::Io,
            (State::Running, Call::Other) => Part::Compute,
            (State::Blocked, Call::Other) => Part::Blocked,
        }
    }
}

/// Something for each [`State`] and [`Call`].
pub(super) type ByStateAndCall<T> = [[T; 3]; 3];

/// The branches that give a sample its state and its part.
pub(super) fn labels(runtime: &Runtime) -> ByStateAndCall<NodeId> {
    let (tree, properties) = (runtime.tree, Properties::THREAD | Properties::SKIP_EVENTS | Properties::UNALIGNED);
    let [of_state, of_part] = [names::sample::STATE, names::sample::PART]
        .map(|name| tree.create_attribute(name.as_bytes(), Type::String, properties, &[]).id());
    State::ALL.map(|state| {
        let outer = tree.child(None, of_state, state.name().into());
        [Call::Other, Call::Io, Call::Mpi]
            .map(|call| tree.child(Some(outer), of_part, state.part(call).name().into()).id)
    })
}

/// Nanoseconds, by [`State`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Times(pub [u64; 3]);

impl Times {
    pub fn of(state: State, time: u64) -> Times {
        Times(State::ALL.map(|other| if other == state { time } else { 0 }))
    }

    pub fn total(self) -> u64 {
        self.0.iter().sum()
    }

    /// One of so many equal shares, and what is left over.
    pub fn divided(self, count: u64) -> (Times, Times) {
        (Times(self.0.map(|time| time / count)), Times(self.0.map(|time| time % count)))
    }
}

impl Add for Times {
    type Output = Times;

    fn add(self, other: Times) -> Times {
        Times(std::array::from_fn(|state| self.0[state] + other.0[state]))
    }
}

impl AddAssign for Times {
    fn add_assign(&mut self, other: Times) {
        *self = *self + other;
    }
}
