//! How often the guardian looks at the threads, and whether it has been kept from that. Only the guardian calls.
//!
//! Waking it is most of what sampling costs, and in a virtual machine that varies tenfold. No time is lost between
//! looks, so it rests for as long as keeps it within a budget. Only the places of short waits get fewer observations.

use caliper_core::clock::{self, Ticks};
use caliper_core::{descriptors, uptime};

use super::tasks;

/// The nanoseconds between rounds, unless the period is longer.
const INTERVALS: [u64; 2] = [5_000_000, 50_000_000];
/// The library's threads may use one in so many parts of a CPU, or of the program's CPU time if that is more.
const PARTS: u64 = 250;
/// After so many nanoseconds in which no thread has begun a wait, the rounds are as far apart as they may be.
const CALM: u64 = 1_000_000_000;
/// Means follow about so many rounds.
const ROUNDS: u64 = 16;

/// The least time between rounds. It is no round number, so as not to keep in step with the program or the kernel's tick.
pub(super) fn least_interval(period: u64) -> u64 {
    period.max(INTERVALS[0]) / 1000 * 971
}

/// The clocks at the end of a round.
#[derive(Clone, Copy)]
struct Round {
    time: u64,
    /// The CPU time of the library's threads, and of the process.
    spent: u64,
    used: u64,
    /// How often the guardian has blocked.
    blocks: u64,
    /// See [`caliper_core::Channel::paused`].
    paused: Ticks,
}

#[derive(Default)]
pub(super) struct Pace {
    last: Option<Round>,
    /// The mean interval that a round's cost asks for.
    needed: u64,
}

impl Pace {
    /// For how long the process has been stopped since the last round, as by SIGSTOP. The guardian is then late, and
    /// has blocked once more than for its sleep. If it has only lacked a CPU, it has not.
    pub fn stop(&self, now: u64, interval: u64, paused: Ticks) -> u64 {
        let late = self.last.filter(|last| now > last.time + 2 * interval && last.paused == paused);
        let stopped = late.filter(|last| (2..=3).contains(&tasks::own_switches().voluntary.wrapping_sub(last.blocks)));
        stopped.map_or(0, |last| now - last.time)
    }

    /// Ends a round, and returns the nanoseconds until the next. See [`super::shared::Shared::last_wait`].
    pub fn end_round(&mut self, period: u64, paused: Ticks, last_wait: u64) -> u64 {
        let spent = descriptors::own_threads().into_iter().filter(|&id| id != 0).filter_map(tasks::cpu_time).sum();
        let (used, blocks) = (uptime::cpu_time().as_nanos() as u64, tasks::own_switches().voluntary);
        let now = Round { time: clock::monotonic(), spent, used, blocks, paused };
        if let Some(last) = self.last.replace(now) {
            let cpus = (now.used.saturating_sub(last.used) / (now.time - last.time).max(1)).max(1);
            // A round after a checkpoint has had its cost too, and must not count for much.
            let needed = (now.spent.saturating_sub(last.spent) * PARTS / cpus).min(2 * INTERVALS[1]);
            self.needed = (self.needed * (ROUNDS - 1) + needed) / ROUNDS;
        }
        let needed = if now.time > last_wait + CALM { INTERVALS[1] } else { self.needed };
        needed.min(INTERVALS[1] / 1000 * 971).max(least_interval(period))
    }
}
