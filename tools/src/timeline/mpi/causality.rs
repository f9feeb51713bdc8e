//! Sees to it that no message arrives before it was sent, and that no rank leaves a barrier before all have come.
//!
//! Alignment leaves an error. Where that turns the order round, the receiver's clock is put forward from there on, as a
//! Lamport clock is. That can make one of its own messages late in turn, so all ranks are replayed together.

use std::collections::BTreeSet;

use anyhow::Result;
use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use super::job::{End, Job, Rule};
use super::matching::Match;
use crate::timeline::Corrections;
use crate::timeline::sorted::Sorted;

/// A message that has to be moved arrives so many nanoseconds after it was sent.
const LATENCY: u64 = 4;

/// A *cause* has some begins of calls, which all precede its effects.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Event {
    process: usize,
    cause: u64,
    /// How many begins and effects that has.
    counts: [u32; 2],
}

/// A cause that is under way.
struct Pending {
    /// The latest of its begins so far, as corrected.
    time: u64,
    /// The begins and the effects that are still to come.
    counts: [u32; 2],
    /// The processes that wait for a begin.
    blocked: Vec<usize>,
}

/// Calls `act` with the begins and the effects of each cause.
fn causes(job: &Job<'_>, mut act: impl FnMut(&[End], &[End]) -> Result<()>) -> Result<()> {
    job.matches(|found| match found {
        Match::Message(send, receive) => act(&[*send], &[*receive]),
        Match::Collective(arrivals, _) if arrivals.iter().all(|(arrival, _)| arrival.rule == Rule::All(true)) => {
            let ends = Vec::from_iter(arrivals.iter().map(|(_, end)| *end));
            act(&ends, &ends)
        }
        _ => Ok(()),
    })
}

/// The events of each process. A key is twice the time, and 1 more for a begin.
fn events(job: &Job<'_>) -> Result<Sorted<Event>> {
    let (folder, mut cause) = (&job.timeline.folder, 0);
    let mut all = Sorted::new(folder, 1);
    causes(job, |begins, effects| {
        cause += 1;
        let counts = [begins.len() as u32, effects.len() as u32];
        let event = |end: &End| Event { process: job.threads[end.thread as usize].0, cause, counts };
        begins.iter().try_for_each(|end| all.push(0, end.span[0].saturating_mul(2) | 1, &event(end)))?;
        effects.iter().try_for_each(|end| all.push(0, end.span[1].saturating_mul(2), &event(end)))
    })?;
    // Lists that are written in order can be read side by side, with one buffer each.
    let (all, mut by_process) = (all.closed(), Sorted::new(folder, job.timeline.processes.len()));
    let mut reader = all.read(0)?;
    while let Some((key, event)) = reader.take()? {
        by_process.push(event.process, key, &event)?;
    }
    Ok(by_process.closed())
}

/// The corrections that the job needs, if it needs any.
pub(super) fn corrections(job: &Job<'_>) -> Result<Option<Corrections>> {
    let mut is_violated = false;
    causes(job, |begins, effects| {
        is_violated |= effects.iter().map(|end| end.span[1]).min() < begins.iter().map(|end| end.span[0]).max();
        Ok(())
    })?;
    if !is_violated {
        return Ok(None);
    }
    let (count, events) = (job.timeline.processes.len(), events(job)?);
    let mut readers = (0..count).map(|process| events.read(process)).collect::<Result<Vec<_>>>()?;
    let (mut steps, mut totals) = (Sorted::new(&job.timeline.folder, count), vec![0_u64; count]);
    // Processes take turns by their own time since their first event, so none gets far ahead, however its clock is set.
    let firsts = Vec::from_iter(readers.iter().map(|reader| reader.key().unwrap_or(0)));
    let (mut ready, mut blocked) = (BTreeSet::from_iter((0..count).map(|process| (0, process))), BTreeSet::new());
    let mut pending = HashMap::<u64, Pending>::new();
    // All are blocked only if calls fall in one tick of a clock. The earliest goes on then.
    while let Some(((turn, process), is_forced)) =
        ready.pop_first().map(|next| (next, false)).or_else(|| Some((blocked.pop_first()?, true)))
    {
        let Some(&(key, Event { cause, counts, .. })) = readers[process].peek() else { continue };
        let own = pending.entry(cause).or_insert(Pending { time: 0, counts, blocked: Vec::new() });
        let (is_begin, time) = (key % 2 == 1, (key / 2).saturating_add(totals[process]));
        if is_begin {
            own.time = own.time.max(time);
        } else if own.counts[0] > 0 && !is_forced {
            own.blocked.push(process);
            blocked.insert((turn, process));
            continue;
        } else if own.time > time {
            totals[process] += own.time - time + LATENCY;
            steps.push(process, key / 2, &totals[process])?;
        }
        own.counts[usize::from(!is_begin)] -= 1;
        if own.counts[0] == 0 {
            for other in own.blocked.drain(..) {
                let turn = readers[other].key().map(|key| (key - firsts[other], other));
                ready.extend(turn.and_then(|turn| blocked.take(&turn)));
            }
        }
        if own.counts == [0, 0] {
            pending.remove(&cause);
        }
        readers[process].take()?;
        ready.extend(readers[process].key().map(|key| (key - firsts[process], process)));
    }
    Ok(Some(Corrections { steps: steps.closed(), totals }))
}
