//! The guardian's jobs that come by the clock: ticks, checkpoints and the edges of windows. Only the guardian calls.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use caliper_core::Channel;

use super::flush;
use super::process::{LIFECYCLE_LOCK, Process};

/// Whether a channel has such jobs.
pub(super) fn has_jobs(channel: &Channel) -> bool {
    let has_checkpoints = channel.plan.writes() && channel.checkpoint_interval.is_some();
    has_checkpoints || channel.plan.ticks().next().is_some() || channel.has_schedule()
}

/// When each job is next due: by channel, the tick of the service at a position, or else the checkpoint.
pub(super) type Schedule = HashMap<(u64, Option<usize>), Instant>;

/// Does what is due, and returns the time until the next.
pub(super) fn keep_schedule(process: &'static Process, schedule: &mut Schedule) -> Option<Duration> {
    /// However short the periods are, the program gets this long between two edges.
    const REST: Duration = Duration::from_micros(100);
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
        for (service, interval) in channel.plan.ticks().filter(|_| channel.is_active()) {
            let due = schedule.entry((channel.id, Some(service))).or_insert(start);
            if *due <= Instant::now() {
                if let Some(_lock) = LIFECYCLE_LOCK.try_lock().filter(|_| channel.is_active()) {
                    process.runtime.tick(channel, service);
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
    schedule.values().chain(&edge).min().map(|next| next.saturating_duration_since(Instant::now()))
}
