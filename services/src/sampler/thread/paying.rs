//! Makes a [`Place`] of a call stack, and samples of the time that is paid to it.

use caliper_core::{NO_NODE, Sample};
use caliper_format::Value;

use super::{Kind, Place, Target};
use crate::code::jit;
use crate::code::mpi::MpiCall;
use crate::code::placeless::Reason;
use crate::sampler::shared::Shared;
use crate::sampler::stacks;
use crate::sampler::states::{Call, State, Times};

/// A stretch on the timeline ends at most so many nanoseconds before it is paid.
const MOST_LAG: u64 = 100_000_000;

/// Ends a stack at its call to MPI. The library's own time in that, as for output in `MPI_Finalize`, stays its own.
fn fold(stack: &mut Vec<u64>, call: MpiCall, shared: &Shared) {
    let callers = &stack[call.frames..];
    if callers == [Reason::CallersNotSeen.address()] {
        stack.splice(..call.frames, [Reason::InMpi.address()]);
    } else if callers.iter().all(|&pc| shared.runtimes.may_be_idle(pc)) {
        *stack = vec![Reason::InMpi.address()];
    } else {
        stack.splice(usize::from(stack[0] == Reason::Library.address())..call.frames, [call.function]);
    }
}

impl Target {
    pub(super) fn place(&mut self, shared: &Shared, stack: Vec<u64>, is_waiting: bool, is_inside: bool) -> Place {
        // Where the kernel does not tell, a thread that has never marked or been seen to run is taken for a helper.
        let is_unknown = stack == [Reason::WaitNotSeen.address()]
            && self.thread.is_none()
            && self.places[Kind::Running as usize].is_none();
        let is_helper = || is_unknown || shared.runtimes.is_idle(&stack);
        let is_idle = is_waiting && !is_inside && is_helper() && !self.is_main;
        let mut stack = if shared.shows_library { stack } else { stacks::without_library(stack, is_inside) };
        let mpi = (shared.states.is_some() || shared.folds_mpi).then(|| self.call_sites.find_mpi(&stack)).flatten();
        let is_io = || shared.states.as_ref().is_some_and(|states| states.wrappers.have(&stack));
        let call = match mpi {
            Some(_) => Call::Mpi,
            None if is_io() => Call::Io,
            None => Call::Other,
        };
        if let Some(mpi) = mpi.filter(|_| shared.folds_mpi) {
            fold(&mut stack, mpi, shared);
        }
        if stack.len() > shared.depth {
            stacks::cut(&mut stack, (shared.depth - 1).max(1));
        }
        if shared.has_names {
            jit::name_frames(&mut stack);
        }
        Place { stack, is_idle, call, process_regions: shared.runtime.process_regions(), ..Place::default() }
    }

    /// The accounts pay late and out of order, so their times are laid end to end, which leaves no gap between them.
    fn add_to_timeline(&mut self, shared: &Shared, place: &Place, times: Times) {
        let Some(timeline) = &shared.timeline else { return };
        let now = self.ledger.last().time;
        let until = (self.laid_until + times.total()).clamp(now.saturating_sub(MOST_LAG), now);
        self.laid_until = until;
        if !place.is_idle {
            let parts = State::ALL.map(|state| (state.part(place.call), times.0[state as usize]));
            let span = [until.saturating_sub(times.total()), until];
            timeline.add(
                self.is_main,
                span,
                parts,
                [times.0[State::Running as usize], times.0[State::Runnable as usize]],
            );
        }
    }

    pub(super) fn pay(&mut self, shared: &Shared, place: &Place, times: Times) {
        if times.total() == 0 {
            return;
        }
        self.add_to_timeline(shared, place, times);
        if place.is_idle && !shared.counts_idle_threads {
            return;
        }
        let (call, mut counts) = (place.call as usize, [0; 3]);
        match shared.states {
            Some(_) => counts = [0, 1, 2].map(|state| self.periods[state][call].count(times.0[state], shared.period)),
            None => counts[0] = self.periods[0][0].count(times.total(), shared.period),
        }
        let mut left: u64 = counts.iter().sum();
        for (state, count) in counts.into_iter().enumerate().filter(|&(_, count)| count > 0) {
            let until = self.ticks - self.ticks.saturating_sub(self.paid_until) / left * (left - count);
            let span = [std::mem::replace(&mut self.paid_until, until), until];
            left -= count;
            let process_regions = if place.is_idle { Some(NO_NODE) } else { place.process_regions };
            let mut sample = Sample {
                count,
                span,
                stack: place.stack.clone(),
                cpu: place.cpu,
                process_regions,
                ..Sample::default()
            };
            sample.values.push(shared.pc, Value::Addr(place.stack[0]));
            sample.values.nodes.extend(shared.states.as_ref().map(|states| states.labels[state][call]));
            match self.thread {
                Some(thread) => {
                    self.samples.push_back((sample, place.region));
                    thread.wake();
                }
                None => shared.leave_to_stand_in(sample, self.id),
            }
        }
    }

    pub(super) fn pay_placeless(&mut self, shared: &Shared, reason: Reason, times: Times) {
        if times.total() > 0 {
            // A helper that has never been found at work is taken to be idle at other times too.
            let is_idle = self.places[Kind::Blocked as usize].as_ref().is_some_and(|place| place.is_idle)
                && (reason == Reason::WaitNotSeen || self.places[Kind::Running as usize].is_none() && self.doubts == 0);
            let call = if reason == Reason::WaitNotSeen { self.brief_call } else { Call::Other };
            let (stack, process_regions) = (vec![reason.address()], shared.runtime.process_regions());
            self.pay(shared, &Place { stack, process_regions, is_idle, call, ..Place::default() }, times);
        }
    }

    /// Pays to the latest place of a kind, or else for a reason.
    pub(super) fn pay_again(&mut self, shared: &Shared, kind: Kind, times: Times, reason: Reason) {
        match self.places[kind as usize].take() {
            Some(place) => self.pay_at(shared, kind, place, times),
            None => self.pay_placeless(shared, reason, times),
        }
    }

    pub(super) fn pay_at(&mut self, shared: &Shared, kind: Kind, place: Place, times: Times) {
        self.pay(shared, &place, times);
        self.places[kind as usize] = Some(place);
    }
}
