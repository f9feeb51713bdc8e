//! How much of the process's life a channel's data stands for. Only a thread that has `control` changes it.
//!
//! That is the time for which the channel has been active since its buffers were last cleared. The first data also has
//! the *lead-in*, from the start of the process to that of the channel, unless collection was off when that started.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use super::{Channel, Runtime};
use crate::clock::{Rate, Ticks};
use crate::uptime;

/// The globals with the process's wall time until a flush, its CPU time, and the part of the first that the output
/// stands for. They are in seconds.
pub const RUN_TIMES: [&str; 3] = ["cali.run.elapsed", "cali.run.cpu", "cali.run.covered"];

/// The clocks at the moment of a flush.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reading {
    now: Ticks,
    cpu: Duration,
    /// For how long the channel had been active in all.
    pub active: Ticks,
}

const NOT_STARTED: Ticks = 0;
const NO_LEAD_IN: Ticks = 1;

#[derive(Debug, Default)]
pub(super) struct Coverage {
    lead_in_end: AtomicU64,
    /// The active time whose data has been cleared, or is the parent's.
    dropped: AtomicU64,
}

impl Coverage {
    pub fn note_start(&self, now: Ticks, is_in_window: bool) {
        let end = if is_in_window { now } else { NO_LEAD_IN };
        _ = self.lead_in_end.compare_exchange(NOT_STARTED, end, Ordering::Relaxed, Ordering::Relaxed);
    }

    /// Forgets all until the channel had been active for so long.
    pub fn restart(&self, active: Ticks) {
        if self.lead_in_end.load(Ordering::Relaxed) != NOT_STARTED {
            self.lead_in_end.store(NO_LEAD_IN, Ordering::Relaxed);
            self.dropped.store(active, Ordering::Relaxed);
        }
    }
}

impl Runtime {
    pub(super) fn read_clocks(&self, channel: &Channel) -> Reading {
        let (cpu, now) = (uptime::cpu_time(), self.clock.now());
        Reading { now, cpu, active: channel.active_time(now) }
    }

    /// How long the process had run at some time.
    fn elapsed_at(&self, time: Ticks, rate: &Rate) -> Duration {
        let (elapsed, since) = (uptime::elapsed(), self.clock.now().saturating_sub(time));
        elapsed.saturating_sub(Duration::from_nanos(rate.nanoseconds(since)))
    }

    fn lead_in(&self, channel: &Channel, rate: &Rate) -> Duration {
        match channel.coverage.lead_in_end.load(Ordering::Relaxed) {
            NOT_STARTED | NO_LEAD_IN => Duration::ZERO,
            end => self.elapsed_at(end, rate),
        }
    }

    /// The values of [`RUN_TIMES`].
    pub(super) fn run_times(&self, channel: &Channel, reading: Reading, rate: &Rate) -> [Duration; 3] {
        let kept = reading.active.saturating_sub(channel.coverage.dropped.load(Ordering::Relaxed));
        let elapsed = self.elapsed_at(reading.now, rate);
        [elapsed, reading.cpu, elapsed.min(self.lead_in(channel, rate) + Duration::from_nanos(rate.nanoseconds(kept)))]
    }
}
