//! The guardian's jobs that come by the clock: ticks, checkpoints, backups, the edges of windows, and looking for a hang or
//! for a request of `cali-status`. Only the guardian calls.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use caliper_core::{Channel, anchor, descriptors, os};
use caliper_services::mpi;

use super::flush;
use super::hang::HangWatch;
use super::process::{LIFECYCLE_LOCK, Process};

/// Whether a channel has such jobs.
pub(super) fn has_jobs(channel: &Channel) -> bool {
    let has_checkpoints = channel.plan.writes() && channel.checkpoint_interval.is_some();
    has_checkpoints || channel.hang_after.is_some() || channel.plan.ticks().next().is_some() || channel.has_schedule()
}

/// When each job is next due.
pub(super) struct Schedule {
    /// By channel, the tick of the service at a position, or else the checkpoint.
    jobs: HashMap<(u64, Option<usize>), Instant>,
    backups: Backups,
    hang: HangWatch,
}

impl Schedule {
    pub fn new() -> Schedule {
        let start = Instant::now();
        let backups = Backups { start, due: start + Backups::FIRST, cost: Duration::ZERO, checkpointed: None };
        Schedule { jobs: HashMap::new(), backups, hang: HangWatch::new() }
    }
}

/// SIGKILL may lose a second, or a twentieth of the run. The intervals are a fifth shorter, to leave time for writing.
struct Backups {
    start: Instant,
    due: Instant,
    /// The CPU time of the last one.
    cost: Duration,
    /// When a backup last came with checkpoints.
    checkpointed: Option<Instant>,
}

impl Backups {
    /// The first may have to read the program's symbols.
    const FIRST: Duration = Duration::from_millis(500);
    const LEAST: Duration = Duration::from_millis(800);
    const PARTS_OF_RUN: u32 = 25;
    /// However large the output is, backups take at most this part of a core.
    const PARTS_OF_CORE: u32 = 4;
    /// However large the job is, its ranks make one checkpoint in this time between them.
    const TURN_OF_RANK: Duration = Duration::from_millis(10);

    /// A batch system kills the launchers with the ranks and then clears their hosts, and a host can be lost. So there the
    /// ranks also write checkpoints, in turn, since those go to a shared file system.
    fn is_checkpoint_due(&self, now: Instant) -> bool {
        let world = mpi::world().filter(|world| world.size > 1 && caliper_core::process::job().is_some());
        world.is_some_and(|world| {
            let last = self.checkpointed.unwrap_or(self.start + Self::TURN_OF_RANK * world.rank);
            now >= last + Self::TURN_OF_RANK * world.size
        })
    }

    fn keep(&mut self, process: &Process) -> Instant {
        let (now, used) = (Instant::now(), cpu_time());
        if self.due <= now {
            // A checkpoint supersedes the backup, which the launcher needs if only this process is killed.
            if self.is_checkpoint_due(now) {
                flush::checkpoint_all(process);
                self.checkpointed = Some(now);
            }
            flush::back_up(process);
            // One that is costly for once, since it has read a program's symbols, says nothing of the next.
            let cost = cpu_time().saturating_sub(used);
            let usual = cost.min(std::mem::replace(&mut self.cost, cost));
            let interval = Self::LEAST.max((now - self.start) / Self::PARTS_OF_RUN).max(usual * Self::PARTS_OF_CORE);
            self.due = now + interval;
        }
        self.due
    }
}

/// That of the library's threads.
fn cpu_time() -> Duration {
    descriptors::own_threads().into_iter().filter(|&id| id != 0).filter_map(os::cpu_time_of).sum()
}

/// Does what is due, and returns the time until the next.
pub(super) fn keep_schedule(process: &'static Process, schedule: &mut Schedule) -> Option<Duration> {
    /// However short the periods are, the program gets this long between two edges.
    const REST: Duration = Duration::from_micros(100);
    /// Another process cannot wake the guardian without stopping it or sending a signal.
    const REQUEST_INTERVAL: Duration = Duration::from_millis(500);
    let (Schedule { jobs: schedule, backups, hang }, requests) = (schedule, &anchor::own().checkpoints);
    requests.serve(|| serde_json::to_vec(&flush::checkpoint_now(process)).unwrap_or_default());
    let backup = process.has_launcher.then(|| backups.keep(process));
    let (channels, start) = (process.runtime.channels(), Instant::now());
    // Asked first, so that an edge which passes meanwhile is not slept through.
    let edge = channels.iter().filter_map(|channel| channel.next_edge()).min().map(|rest| start + rest);
    if channels.iter().any(|channel| channel.has_schedule()) {
        let _lock = LIFECYCLE_LOCK.unless_abandoned();
        process.runtime.follow_windows();
    }
    let edge = edge.map(|edge| edge.max(Instant::now() + REST));
    let stays = |id, service: Option<usize>| {
        channels.iter().any(|channel| channel.id == id && (service.is_none() || channel.is_active()))
    };
    schedule.retain(|&(id, service), _| stays(id, service));
    for channel in &channels {
        for (service, mut interval) in channel.plan.ticks().filter(|_| channel.is_active()) {
            let due = schedule.entry((channel.id, Some(service))).or_insert(start);
            if *due <= Instant::now() {
                if let Some(_lock) = LIFECYCLE_LOCK.try_lock().filter(|_| channel.is_active()) {
                    interval = process.runtime.tick(channel, service).unwrap_or(interval);
                }
                // After a late one there is still a rest, so that a `fork` or the end gets its turn.
                *due = (*due + interval).max(Instant::now() + interval / 4);
            }
        }
        let Some(interval) = channel.checkpoint_interval else { continue };
        let due = schedule.entry((channel.id, None)).or_insert(start + interval);
        if *due <= Instant::now() {
            flush::checkpoint(process, channel);
            *due = Instant::now() + interval;
        }
    }
    let limit = channels.iter().filter(|channel| channel.is_started()).filter_map(|channel| channel.hang_after).min();
    let look = limit.filter(|_| !process.has_ended.load(Ordering::SeqCst)).map(|limit| hang.keep(process, limit));
    let next = schedule.values().chain(&edge).chain(&backup).chain(&look).min();
    Some(next.map_or(REQUEST_INTERVAL, |next| next.saturating_duration_since(Instant::now()).min(REQUEST_INTERVAL)))
}
