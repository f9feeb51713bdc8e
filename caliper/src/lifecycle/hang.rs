//! Watches for a hang: a time without a mark or the end of a call to MPI. Only the guardian calls.

use std::fmt::Write;
use std::time::{Duration, Instant};

use caliper_core::{Progress, descriptors, warn};
use caliper_services::{Receipt, status};

use super::process::{LIFECYCLE_LOCK, Process};
use super::{flush, run_log};

/// The process is looked at so many times within the limit, and at least once in a second.
const LOOKS: u32 = 10;

pub(super) struct HangWatch {
    progress: Progress,
    looked: Instant,
    /// For how long the progress has been the same.
    quiet: Duration,
    is_told: bool,
}

fn report(process: &Process, limit: Duration) {
    let status = LIFECYCLE_LOCK.unless_abandoned().map(|_lock| status::own_text()).unwrap_or_default();
    // Should the checkpoint hang too, as on the same file system, the status is out.
    warn!("hang_after: No mark and no end of an MPI call for {} s:\n{}", limit.as_secs_f64(), status.trim_end());
    let mut text = String::new();
    for receipt in flush::checkpoint_now(process) {
        _ = match receipt {
            Receipt::File(path) if !run_log::is_launchers(&path) => write!(text, " Wrote {path}."),
            Receipt::Merge(command) => write!(text, " To make the report, run: {command}"),
            Receipt::Failure(cause) => write!(text, " No checkpoint, because {cause}."),
            Receipt::File(_) | Receipt::Printed => Ok(()),
        };
    }
    if !text.is_empty() {
        warn!("hang_after:{text}");
    }
    run_log::ask_for_results(process);
}

impl HangWatch {
    pub fn new() -> HangWatch {
        HangWatch { progress: Progress::default(), looked: Instant::now(), quiet: Duration::ZERO, is_told: false }
    }

    /// Reports each hang once, and returns when to call again.
    pub fn keep(&mut self, process: &Process, limit: Duration) -> Instant {
        let interval = (limit / LOOKS).clamp(Duration::from_millis(5), Duration::from_secs(1));
        if self.looked.elapsed() >= interval {
            // The time for which the whole process was stopped or suspended does not count.
            let (progress, step) = (process.runtime.progress(), self.looked.elapsed().min(2 * interval));
            // A script or a launcher marks nothing, and leaves the work to its children.
            let is_launcher = || !progress.has_any && status::has_children();
            let is_quiet = progress == std::mem::replace(&mut self.progress, progress) && !is_launcher();
            (self.quiet, self.is_told) = if is_quiet { (self.quiet + step, self.is_told) } else { Default::default() };
            if self.quiet >= limit && !std::mem::replace(&mut self.is_told, true) {
                descriptors::impatiently(|| report(process, limit));
            }
            self.looked = Instant::now();
        }
        self.looked + interval
    }
}
