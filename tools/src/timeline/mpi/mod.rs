//! What the traces of an MPI job say together: the order of its messages, who has waited for whom, and its efficiencies.
//!
//! Each step sorts its results on disk for the next, so memory grows with the ranks and regions, and not with the calls.

mod balance;
mod calls;
mod causality;
mod job;
mod matching;
mod waits;

use anyhow::Result;
use balance::{Balance, RankTimes};
use caliper_format::Metadata;
use caliper_profile::ranks::block_size;
use caliper_profile::report::{Ranks, Report};
use calls::{Calls, Item};
use hashbrown::HashSet;
use job::{Job, Rank};
use waits::{Doing, Waits};

use super::{Corrections, Process, Timeline};

/// A correction of so many nanoseconds is more than a good alignment leaves.
pub(super) const LARGE_CORRECTION: u64 = 1_000_000;

/// Corrects the times so that no message arrives before it was sent. Returns the most by which a clock is put forward.
pub(super) fn put_in_order(timeline: &mut Timeline) -> Result<u64> {
    let has_several = timeline.processes.iter().filter(|process| process.rank.is_some()).count() > 1;
    if !has_several || timeline.metadata.find_attribute("mpi.comm").is_none() {
        return Ok(0);
    }
    let (corrections, is_set_apart) = Job::read(timeline)?.corrections()?;
    let greatest = corrections.as_ref().map_or(0, Corrections::greatest);
    timeline.correct(corrections);
    // Such a clock was wrong from the start, and the first receive should not seem to have taken so long.
    if let Some(corrections) = timeline.corrections.take_if(|_| is_set_apart) {
        timeline.processes.iter_mut().zip(corrections.totals).for_each(|(process, total)| process.delay(total));
        let (rest, _) = Job::read(timeline)?.corrections()?;
        timeline.correct(rest);
    }
    Ok(greatest)
}

/// Whether the input so far has calls to MPI.
pub(crate) fn has_calls(metadata: &Metadata) -> bool {
    metadata.find_attribute("event.begin#mpi.function").is_some()
}

/// Adds to a report what a trace says of its ranks. The timeline is not yet [in order](put_in_order).
pub(crate) fn explain(mut timeline: Timeline, report: &mut Report) -> Result<()> {
    let job = Job::read(&timeline)?;
    let (corrections, is_set_apart) = job.corrections()?;
    if corrections.is_none() || is_set_apart {
        return job.explain(is_set_apart, report);
    }
    drop(job);
    timeline.correct(corrections);
    Job::read(&timeline)?.explain(false, report)
}

impl Job<'_> {
    /// With whether they show that a clock which is not aligned is set apart from the others.
    fn corrections(&self) -> Result<(Option<Corrections>, bool)> {
        let corrections = causality::corrections(self)?;
        let is_large = corrections.as_ref().is_some_and(|own| own.greatest() >= LARGE_CORRECTION);
        Ok((corrections, is_large && self.ranks.values().any(|rank| self.process(rank).clock_error.is_none())))
    }

    /// The ranks whose times are known to be by one clock.
    fn timed_ranks(&self, is_set_apart: bool) -> HashSet<u32> {
        let started = self.ranks.values().map(|rank| self.process(rank)).filter(|process| process.start.is_some());
        let hosts = HashSet::<_>::from_iter(started.map(|process| process.host.as_ref()));
        let has_one_host = hosts.len() == 1 && !hosts.contains(&None) && !is_set_apart;
        let is_timed = |process: &Process| process.clock_error.is_some() || has_one_host && process.start.is_some();
        self.ranks.iter().filter(|(_, rank)| is_timed(self.process(rank))).map(|(&number, _)| number).collect()
    }

    /// Why the trace does not stand for the whole job.
    fn flaws(&self) -> Vec<String> {
        let first = |has: fn(&Rank, &Process) -> bool| {
            self.ranks.iter().find(|(_, rank)| has(rank, self.process(rank))).map(|(number, _)| number)
        };
        let flaws = [
            self.is_mixed.then(|| "has the calls of one rank twice".to_owned()),
            (self.ranks.len() < self.size as usize)
                .then(|| format!("has only {} of {} ranks", self.ranks.len(), self.size)),
            first(|rank, _| rank.is_cut).map(|rank| format!("of rank {rank} ends early")),
            first(|_, process| process.has_gaps).map(|rank| format!("of rank {rank} has pauses or dropped records")),
            first(|_, process| process.lacks_functions).map(|_| "leaves out functions of MPI".to_owned()),
            self.timeline.has_errors.then(|| "could not all be read".to_owned()),
        ];
        flaws.into_iter().flatten().map(|flaw| format!("the trace {flaw}")).collect()
    }

    /// `lost` calls have no match.
    fn remark(&self, lost: u64, timed: &HashSet<u32>, report: &mut Report) {
        let (flaws, correction) =
            (self.flaws().join(", and "), self.timeline.corrections.as_ref().map_or(0, Corrections::greatest));
        if correction >= LARGE_CORRECTION {
            report.warn(format!(
                "The ranks' clocks have drifted apart, so waits can be off by {:.3} s each.",
                correction as f64 / 1e9
            ));
        }
        if lost > 0 {
            let cause = match self.ranks.keys().find(|rank| !timed.contains(*rank)) {
                Some(rank) => format!("the clock of rank {rank} is not aligned with the others"),
                None if flaws.is_empty() => "the trace does not show for certain what they have met".to_owned(),
                None => "they cannot be matched".to_owned(),
            };
            let calls = if lost == 1 { "1 call".to_owned() } else { format!("{lost} calls") };
            report.warn(format!("The waits for ranks leave out {calls} to MPI, because {cause}."));
        }
        if !flaws.is_empty() {
            report.warn(format!("There are no efficiencies, and messages may be missing, because {flaws}."));
        } else if self.ranks.values().any(|rank| rank.initialized.and(rank.finalized).is_none()) {
            report.notes.push(
                "The trace lacks MPI_Init or MPI_Finalize, so the efficiencies are of the time that it has.".to_owned(),
            );
        }
        if !self.has_ends {
            report.notes.push("For the waits for ranks, trace with --runtime-trace or trace.mpi.messages.".to_owned());
        }
    }

    fn explain(mut self, is_set_apart: bool, report: &mut Report) -> Result<()> {
        if self.size < 2 {
            return Ok(());
        }
        let timed = self.timed_ranks(is_set_apart);
        let (waits, mut doing, mut balance) = (Waits::of(&self, &timed)?, Doing::new(), Balance::default());
        let mut calls = std::mem::replace(&mut self.calls, Calls::new(self.timeline));
        for (&number, rank) in &self.ranks {
            let mut times = RankTimes::new(rank, &self);
            let first = self.threads.partition_point(|(process, _)| *process < rank.process);
            for (thread, &place) in
                (first..).zip(&self.threads[first..]).take_while(|(_, place)| place.0 == rank.process)
            {
                let mut waiting = waits.for_thread(thread)?;
                calls.read(place, |item, _| {
                    let Item::Stretch(span, region, call) = item else { return Ok(()) };
                    times.add(span, region, call.is_some(), thread == rank.main);
                    waiting.pass(span, (region, call), &mut doing)
                })?;
            }
            balance.add(number, times, self.size, &calls.regions);
        }
        let mut ranks = Ranks {
            count: self.ranks.len() as u32,
            block: block_size(self.size),
            messages: self.traffic.iter().filter(|_| !self.is_mixed).collect(),
            waits: waits.rows(doing, &calls),
            have_workers_waited: waits.have_workers_waited,
            ..Ranks::default()
        };
        let is_whole = self.flaws().is_empty();
        let regions = if is_whole { balance.fill_in(&mut ranks, &self, &calls) } else { Default::default() };
        if is_whole && balance.has_busier_threads {
            report.notes.push(
                "The whole run's efficiencies are of the main threads, and others were in MPI for longer.".to_owned(),
            );
        }
        self.remark(waits.lost, &timed, report);
        report
            .set_ranks(ranks, |path| regions.get(path).map(|own| (*own, own.slowest.and_then(|rank| self.host(rank)))));
        Ok(())
    }
}
