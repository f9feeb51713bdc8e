//! The time of a run that no stream has: that of short, static and killed processes, and of the library's own writing.

use hashbrown::HashMap;

use super::{ProcessTree, UNSAMPLED, Writing, is_much};
use crate::overview::names::sample;
use crate::overview::sums::{Key, Row};
use crate::overview::{Activity, Interval, Part, Process, Usage};

/// What samples inside the library are called too.
const LIBRARY: &str = "(caliper)";
/// About the seconds of CPU time that the kernel takes to end a process, after that has told of its own.
const ENDING: f64 = 0.0005;

impl ProcessTree {
    /// Gives time that no sample has a row.
    pub(super) fn add_unsampled(&mut self, functions: &[&str], part: Part, seconds: f64) {
        if seconds > 0.0 {
            let mut row = Row::new(Key::default());
            functions.iter().for_each(|name| row.key.call(name, &mut self.metadata));
            row.key.set(sample::PART, part.name().into(), &mut self.metadata);
            row.set(sample::TIME, Some(seconds));
            row.set(sample::CPU, (part == Part::Compute).then_some(seconds));
            self.all.sums.add(row);
        }
    }

    /// For a run that was measured all the time: accounts for the time that the streams lack.
    pub(super) fn add_rest(&mut self, processes: &[Process]) {
        let queued = HashMap::<_, _>::from_iter(self.launch.processes.iter().map(|own| (own.process.id, own.queued)));
        for process in processes.iter().filter(|process| process.rank.is_none()) {
            let (id, span, functions) = (process.id.unwrap_or(0), process.span(), [UNSAMPLED, process.program()]);
            if let Some(sampled) = self.sampled.get_mut(&id) {
                let rest = process.cpu - std::mem::replace(sampled, (*sampled - process.cpu).max(0.0));
                self.add_unsampled(&functions, Part::Compute, rest);
                continue;
            }
            let off_cpu = (process.elapsed - process.cpu).max(0.0);
            let queued = queued.get(&process.id).map_or(0.0, |queued| queued.min(off_cpu));
            let blocked = off_cpu - queued - self.children.time_with(id, span);
            for (part, seconds) in
                [(Part::Compute, process.cpu), (Part::WaitingForCpu, queued), (Part::Blocked, blocked)]
            {
                if id == self.launch.id { &mut self.all.activity } else { &mut self.others }.add(span, part, seconds);
                self.add_unsampled(&functions, part, seconds);
            }
        }
        // The kernel's counts tell what the first process has done after its last stream.
        let (elapsed, leader) = (self.launch.elapsed, &mut self.all.activity);
        if let Some((from, queued)) = self.unwatched.zip(self.launch.queued) {
            let known = Vec::from_iter(leader.intervals(elapsed).map(|interval| interval.times));
            let rest = queued - known.iter().map(|times| times[Part::WaitingForCpu as usize]).sum::<f64>();
            leader.add([from, elapsed], Part::WaitingForCpu, rest.min(elapsed - known.iter().flatten().sum::<f64>()));
        }
        // The launcher's count has only the ranks of its own host.
        let Some(mut unseen) = self.launch.cpu.filter(|_| !self.has_job()) else { return };
        for Writing { span, cpu, .. } in std::mem::take(&mut self.launch.writing) {
            self.others.add(span, Part::Compute, cpu);
            self.add_unsampled(&[LIBRARY], Part::Compute, cpu);
            unseen -= cpu;
        }
        unseen -= processes.iter().map(|process| process.cpu + ENDING).sum::<f64>();
        let from = self.unwatched.map_or(0.0, |from| from.min(elapsed - unseen).max(0.0));
        let stands_out = is_much(unseen, self.launch.cpu.unwrap_or(0.0));
        if !self.cuts.is_empty() && self.unwatched.is_none() {
            let each = unseen / self.cuts.len() as f64;
            for &cut in &self.cuts {
                self.others.add([cut.min(elapsed - each), elapsed.min(cut + each)], Part::Compute, each);
            }
        } else if stands_out || self.unwatched.is_some() {
            self.others.add([from, elapsed], Part::Compute, unseen);
        }
        if stands_out {
            self.add_unsampled(&[UNSAMPLED, "(processes that were not measured)"], Part::Compute, unseen);
            self.gaps.insert(format!(
                "{unseen:.3} s of CPU time could not be measured, as in a static program or just before a process is killed."
            ));
        }
    }

    /// Takes out what ranks have told after their job's stream, so that the rows of all ranks end at one point. Returns
    /// the span and the CPU time that each has had since.
    pub(super) fn split_off_late_usage(&mut self) -> Vec<([f64; 2], f64)> {
        let ranks = self.all.processes.iter().filter(|process| process.rank.is_some());
        let (ranks, mut late) = (HashMap::<_, _>::from_iter(ranks.map(|own| ((own.id, &own.host), own))), Vec::new());
        self.launch.processes.retain(|Usage { process, .. }| {
            let is_earlier = |rank: &&&Process| rank.command == process.command && rank.span()[1] < process.span()[1];
            let rank = ranks.get(&(process.id, &process.host)).filter(is_earlier);
            late.extend(rank.map(|rank| ([rank.span()[1], process.span()[1]], process.cpu - rank.cpu)));
            rank.is_none()
        });
        late
    }

    /// Makes the activity of the whole run.
    pub(super) fn share_time(&mut self, elapsed: f64, has_windows: bool) {
        let (leader, mut pauses) = (&mut self.all.activity, Activity::default());
        if has_windows {
            // A script never resumes, so the processes that do take its place.
            if leader.intervals(elapsed).all(|interval| interval.times.iter().all(|time| *time == 0.0)) {
                std::mem::swap(leader, &mut self.others);
            }
            leader.add([0.0, elapsed], Part::Blocked, f64::MIN_POSITIVE);
            for Interval { span, times } in leader.intervals(elapsed) {
                pauses.add(span, Part::Blocked, span[1] - span[0] - times.iter().sum::<f64>());
            }
        }
        leader.lead_between(pauses, std::mem::take(&mut self.others), elapsed, Part::Blocked);
        self.all.end = elapsed;
    }
}
