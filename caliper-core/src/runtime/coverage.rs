//! How much of the process's life a channel's data stands for, and how much of that its records have.
//!
//! The data stands for the time in which the channel has been active since its buffers were last cleared. The first data
//! also has the *lead-in*, from the start of the process to that of the channel, unless collection was off then. What
//! the main thread's snapshots leave of that time is *unrecorded*. A channel that measures only one block of the program
//! has no lead-in. Its run lasts from its first start, the *origin*, until it is stopped. Any thread may call.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use super::{Channel, Runtime};
use crate::clock::{Rate, Ticks};
use crate::uptime;

/// The clocks at the moment of a flush.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reading {
    pub now: Ticks,
    pub cpu: Duration,
    /// For how long the channel had been active in all, and how much of that the main thread's snapshots have.
    active: Ticks,
    recorded: Ticks,
    /// Whether they also have the rest, and the lead-in.
    is_whole: bool,
}

const NOT_STARTED: Ticks = 0;
const NO_LEAD_IN: Ticks = 1;

#[derive(Debug, Default)]
pub(super) struct Coverage {
    lead_in_end: AtomicU64,
    /// The nanoseconds of CPU time that the process had used by then.
    lead_in_cpu: AtomicU64,
    /// The nanoseconds of wall time and CPU time that the process had had at the origin.
    origin: [AtomicU64; 2],
    /// The same at the end of the block, and zero until then.
    end: [AtomicU64; 2],
    /// See [`Reading::recorded`].
    recorded: AtomicU64,
    /// The active and the recorded time whose data has been cleared, or is the parent's.
    dropped: [AtomicU64; 2],
}

impl Coverage {
    pub fn note_start(&self, now: Ticks, has_lead_in: bool) {
        let end = if has_lead_in { now } else { NO_LEAD_IN };
        if self.lead_in_end.compare_exchange(NOT_STARTED, end, Ordering::Relaxed, Ordering::Relaxed).is_ok() {
            self.lead_in_cpu.store(uptime::cpu_time().as_nanos() as u64, Ordering::Relaxed);
        }
    }

    /// For a channel that measures a block: it starts or stops when the process has had this wall time and CPU time.
    pub fn note_edge(&self, starts: bool, times: [Duration; 2]) {
        for ((origin, end), time) in self.origin.iter().zip(&self.end).zip(times.map(|time| time.as_nanos() as u64)) {
            let _ = origin.compare_exchange(0, time, Ordering::Relaxed, Ordering::Relaxed);
            end.store(if starts { 0 } else { time }, Ordering::Relaxed);
        }
    }

    pub fn origin(&self) -> [Duration; 2] {
        self.origin.each_ref().map(|time| Duration::from_nanos(time.load(Ordering::Relaxed)))
    }

    /// The wall time and CPU time of the run, from those of the process.
    pub fn of_run(&self, times: [Duration; 2]) -> [Duration; 2] {
        let end = |which: usize| Some(self.end[which].load(Ordering::Relaxed)).filter(|&end| end > 0);
        [0, 1].map(|which| end(which).map_or(times[which], Duration::from_nanos).saturating_sub(self.origin()[which]))
    }

    pub fn lead_in_cpu_time(&self) -> Duration {
        match self.lead_in_end.load(Ordering::Relaxed) {
            NOT_STARTED | NO_LEAD_IN => Duration::ZERO,
            _ => Duration::from_nanos(self.lead_in_cpu.load(Ordering::Relaxed)),
        }
    }

    pub fn note_recorded(&self, time: Ticks) {
        self.recorded.fetch_max(time, Ordering::Relaxed);
    }

    /// The part of some active time, counted from the channel's creation, that its data stands for.
    pub fn kept(&self, active: Ticks) -> Ticks {
        active.saturating_sub(self.dropped[0].load(Ordering::Relaxed))
    }

    /// Forgets all until a reading.
    pub fn restart(&self, reading: Reading) {
        if self.lead_in_end.load(Ordering::Relaxed) != NOT_STARTED {
            self.lead_in_end.store(NO_LEAD_IN, Ordering::Relaxed);
            self.dropped[0].store(reading.active, Ordering::Relaxed);
            self.dropped[1].store(reading.recorded, Ordering::Relaxed);
        }
    }
}

impl Runtime {
    /// `peeked` is recorded time that only this flush has.
    pub(super) fn read_clocks(&self, channel: &Channel, peeked: Ticks, is_whole: bool) -> Reading {
        let (cpu, now) = (uptime::cpu_time(), self.clock.now());
        let recorded = channel.coverage.recorded.load(Ordering::Relaxed).max(peeked);
        Reading { now, cpu, active: channel.active_time(now), recorded, is_whole }
    }

    /// In the child of a `fork`, whose threads start afresh. Its lead-in is what it has taken to get here, which may be a
    /// long wait for a CPU.
    pub(super) fn restart_coverage(&self, channel: &Channel) {
        channel.coverage.recorded.store(0, Ordering::Relaxed);
        channel.coverage.origin.iter().chain(&channel.coverage.end).for_each(|time| time.store(0, Ordering::Relaxed));
        let reading = self.read_clocks(channel, 0, false);
        channel.coverage.restart(reading);
        if channel.is_active() {
            channel.coverage.lead_in_end.store(NOT_STARTED, Ordering::Relaxed);
            channel.coverage.note_start(reading.now, true);
        }
    }

    /// How long the process had run at some time.
    pub(super) fn elapsed_at(&self, time: Ticks, rate: &Rate) -> Duration {
        let (elapsed, since) = (uptime::elapsed(), self.clock.now().saturating_sub(time));
        elapsed.saturating_sub(Duration::from_nanos(rate.nanoseconds(since)))
    }

    pub(super) fn lead_in(&self, channel: &Channel, rate: &Rate) -> Ticks {
        match channel.coverage.lead_in_end.load(Ordering::Relaxed) {
            NOT_STARTED | NO_LEAD_IN => 0,
            end => rate.ticks(self.elapsed_at(end, rate)),
        }
    }

    /// The unrecorded time, if the channel's snapshots have durations at all.
    ///
    /// A snapshot after a clear also has time that the flush before has given as unrecorded. That is taken off here, so
    /// the values of a process's flushes add up.
    pub(super) fn unrecorded(&self, channel: &Channel, reading: Reading, rate: &Rate) -> Option<Duration> {
        let (coverage, Reading { active, recorded, is_whole, .. }) = (&channel.coverage, reading);
        let recorded = recorded.saturating_sub(coverage.dropped[1].load(Ordering::Relaxed));
        let rest = || (self.lead_in(channel, rate) + coverage.kept(active)).saturating_sub(recorded);
        channel.plan.has_durations().then(|| Duration::from_nanos(if is_whole { 0 } else { rate.nanoseconds(rest()) }))
    }

    /// Whether the process writes only what has [findings](super::Service::has_findings).
    pub(super) fn needs_findings(&self) -> bool {
        self.skips_empty_output.load(Ordering::Relaxed) && !self.stands_for_run.load(Ordering::Relaxed)
    }

    /// Whether the threads are to give a channel all that they have measured, up to this moment. A process that writes
    /// nothing without records gets none in this way, unless it stands for the run. The caller has `control`.
    pub(super) fn prepare_to_cover(&'static self, channel: &Channel) -> bool {
        if !channel.covers_all {
            return false;
        } else if self.needs_findings() {
            self.visit_threads(|state, _| state.hand_over(|other| other.id == channel.id));
            channel.services.iter().for_each(|service| service.seal());
            if !channel.services.iter().any(|service| service.has_findings()) {
                return false;
            }
        }
        self.adopt_main_thread();
        true
    }
}
