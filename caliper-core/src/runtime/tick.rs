//! The periodic work of services, and the samples of threads that do not annotate and so never take their own.

use std::sync::atomic::Ordering;
use std::time::Duration;

use super::{Channel, Runtime, Thread};
use crate::clock;
use crate::plan::Samples;

/// How long such samples wait, unless the process's blackboard changes.
const WAIT: Duration = Duration::from_millis(50);
/// They wait for at least so many ticks of a service that has asked for fewer, since each visit has its cost.
const TICKS: u32 = 10;

impl Runtime {
    /// For the library's own thread: gives a service of [`crate::Plan::ticks`] its turn. It never waits for a flush.
    pub fn tick(&'static self, channel: &Channel, service: usize) -> Option<Duration> {
        let interval = channel.services[service].tick(channel);
        let (now, is_blind) = (clock::monotonic(), channel.plan.samples == Samples::Polled);
        let wait = WAIT.max(TICKS * interval.unwrap_or_default());
        let is_due = Duration::from_nanos(now.saturating_sub(self.collected.load(Ordering::Relaxed))) > wait;
        if (is_due || is_blind || self.has_process_changed.load(Ordering::Relaxed))
            && let Some(_control) = self.control.try_take()
        {
            self.collected.store(now, Ordering::Relaxed);
            self.has_process_changed.store(false, Ordering::Relaxed);
            self.collect_samples(|thread| is_blind || thread.gate.is_stale());
        }
        interval
    }

    /// Turns the samples of each thread that `is_wanted` into snapshots, and then those that are left. Needs `control`.
    pub(super) fn collect_samples(&'static self, is_wanted: impl Fn(&Thread) -> bool) {
        let is_stand_in = |thread: &Thread| thread.is_owned.load(Ordering::SeqCst) && thread.id().is_none();
        if !self.threads.iter().any(|(_, thread)| is_stand_in(thread))
            && let Some(mut idle) = self.idle_threads.unless_abandoned()
        {
            self.spare_thread(&mut idle).take_over(true);
        }
        self.visit_some(|thread| thread.id().is_some() && is_wanted(thread), |state, _| state.refresh());
        self.visit_some(is_stand_in, |state, _| state.refresh());
    }
}
