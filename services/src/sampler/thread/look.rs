//! The guardian's look at one thread: finds where it is blocked, and keeps its timer in order.
//!
//! What needs files in `/proc` is [gathered](Findings::gather) on the file thread and without the target's lock, since
//! the thread's marks would wait for that.

use std::sync::atomic::Ordering::Relaxed;

use caliper_core::{Channel, Thread, log, os, warn};

use super::sighting::{self, Sighting};
use super::{Kind, LONGEST_REST, Place, Target, Wait};
use crate::code::placeless::Reason;
use crate::code::unwind::Rules;
use crate::sampler::mailbox::Alarm;
use crate::sampler::probe::Probe;
use crate::sampler::shared::Shared;
use crate::sampler::states::{Call, Times};
use crate::sampler::tasks::{self, Status};
use crate::sampler::{signal, stacks};

/// A thread that has been off its CPU for fewer nanoseconds since it was last seen to run is taken to be running.
pub(super) const NOISE: u64 = 200_000;
/// For how many nanoseconds a thread's mean time in the run queue is good.
const QUEUE_TIME_LIFE: u64 = 50_000_000;
/// Among many threads, one that is blocked is left alone for this part of its time there, so that sleepers cost little.
const PARTS_OF_WAIT: u64 = 10;

/// When a thread is to be looked at again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::sampler) enum Next {
    /// In the first round from this time on.
    At(u64),
    /// At once, on the file thread.
    WithFiles(Questions),
    /// It has gone.
    Never,
}

/// What a look needs files for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(in crate::sampler) struct Questions {
    id: libc::pid_t,
    may_be_blocked: bool,
    doubts_timer: bool,
    /// Its timer is set and does not expire.
    wants_probe: bool,
    needs_queue_time: bool,
    /// Much is about to be paid for a wait, if there is one. That must not be the time after a preemption.
    owes_much: bool,
    /// The time for which the process has been stopped since the last round.
    stop: u64,
}

/// The answers to [`Questions`].
#[derive(Default)]
pub(in crate::sampler) struct Findings {
    questions: Questions,
    blocked: Option<Sighting>,
    /// Its CPU time before it was found runnable.
    runnable: Option<u64>,
    status: Option<Status>,
    queue: Option<[u64; 2]>,
    /// What has come of asking for one.
    probe: Option<Option<Probe>>,
}

impl Findings {
    /// Only for the file thread.
    pub fn gather(questions: Questions, shared: &Shared, rules: &mut Rules) -> Findings {
        let (id, mut findings) = (questions.id, Findings { questions, ..Findings::default() });
        if questions.may_be_blocked {
            match sighting::find(id, shared, rules) {
                Ok(sighting) => findings.blocked = Some(sighting),
                Err(runnable) => findings.runnable = runnable,
            }
        }
        if questions.doubts_timer || questions.stop > 0 || questions.owes_much && findings.blocked.is_some() {
            findings.status = tasks::status(id);
        }
        // A brief wait must not get the time that the thread has spent in the run queue as blocked.
        let pays_wait = shared.states.is_some() && findings.blocked.is_some();
        findings.queue =
            (questions.needs_queue_time || pays_wait || findings.status.is_some()).then(|| tasks::run_queue(id));
        // A long system call also keeps the timer silent. A filter of seccomp might end the process for the attempt.
        let shares_cpu = findings.queue.is_some_and(|[time, turns]| time > shared.kernel_tick || turns == 0);
        let may_ask = findings.status.as_ref().is_some_and(|own| !own.blocks(signal::NUMBER) && !own.is_filtered);
        if questions.wants_probe && shares_cpu && may_ask {
            // The interval is no round number, so as not to keep in step with the program.
            findings.probe = Some(Probe::open(id, shared.usual_cpu_time() / 1000 * 743));
        }
        findings
    }
}

impl Target {
    /// Looks at the thread, unless that needs files. See [`Questions::stop`].
    pub fn look(&mut self, shared: &Shared, channel: &Channel, stop: u64) -> Next {
        let counts = self.follow(shared, channel);
        let Some(cpu_time) = tasks::cpu_time(self.id) else {
            self.pay_rest(shared, Reason::ThreadEnded);
            return Next::Never;
        };
        if !counts {
            return Next::At(0);
        }
        let reading = Alarm::reading(self.alarm.as_ref(), cpu_time);
        let (has_run, undecided) = (cpu_time > self.looked, self.ledger.undecided(&reading));
        let signals = self.alarm.as_ref().map_or(0, Alarm::signals);
        let is_waiting = self.wait.is_some_and(|wait| wait.cpu_time == cpu_time);
        let has_answered = signals != self.heard.0;
        if has_answered {
            self.heard = (signals, cpu_time);
        }
        let is_silent = cpu_time > self.heard.1 + shared.timer_interval + 2 * shared.kernel_tick;
        // Of many threads that share CPUs, each is mostly off its own. One that only computes can wait for the next look.
        let only_computes = shared.is_crowded() && has_answered && !self.ledger.needs_queue_time;
        let was_off_cpu =
            self.looked == 0 || undecided > NOISE && !only_computes || self.ledger.unseen() > shared.interval();
        let may_be_blocked = shared.counts_waiting && was_off_cpu && !is_waiting && self.runnable != Some(cpu_time);
        let is_queue_time_old = self.ledger.needs_queue_time && reading.time > self.queue[0] + QUEUE_TIME_LIFE
            || shared.states.is_some() && (!self.ledger.knows_queue || reading.time > self.queue[0] + QUEUE_TIME_LIFE);
        let has_claim = self.ledger.claim() > shared.interval() / 2;
        let questions = Questions {
            id: self.id,
            may_be_blocked,
            doubts_timer: has_run && (is_silent || !self.is_armed()),
            wants_probe: is_silent && self.is_armed() && self.probe.is_none() && !self.lacks_probe,
            needs_queue_time: has_claim || may_be_blocked && (self.queue[0] == 0 || is_queue_time_old),
            owes_much: self.wait.is_none() && undecided > 2 * shared.interval(),
            stop: if self.was_blocked { 0 } else { stop },
        };
        self.marks.noted = may_be_blocked.then(Vec::new);
        if may_be_blocked || has_claim || questions.doubts_timer || questions.stop > 0 {
            // Its marks then tell the region of what is found.
            self.thread.into_iter().for_each(Thread::wake);
            return Next::WithFiles(questions);
        }
        self.advance(shared, reading, shared.runtime.clock.now());
        if !only_computes {
            self.looked_at = reading.time;
        }
        self.end_look(shared)
    }

    /// Finishes a look that has needed files.
    pub fn finish_look(&mut self, shared: &Shared, channel: &Channel, findings: Findings) -> Next {
        let Findings { questions, blocked, runnable, status, queue, probe } = findings;
        let cpu_time = self.follow(shared, channel).then(|| tasks::cpu_time(self.id)).flatten();
        let Some(cpu_time) = cpu_time else { return Next::At(0) };
        let mut reading = Alarm::reading(self.alarm.as_ref(), cpu_time);
        reading.switches = status.as_ref().and_then(|status| status.switches);
        let is_blocked = blocked.is_some() || status.as_ref().is_some_and(|status| status.is_blocked);
        self.runnable = runnable;
        self.advance(shared, reading, shared.runtime.clock.now());
        if let Some(queue) = queue {
            self.note_queue(shared, queue);
        }
        self.ledger.note_stop(questions.stop);
        if is_blocked {
            self.ledger.note_blocked();
        }
        if let Some(sighting) = blocked {
            self.pay_sighting(shared, sighting);
        }
        (self.looked_at, self.marks.noted) = (reading.time, None);
        if let Some(probe) = probe {
            (self.lacks_probe, self.probe) = (probe.is_none(), probe);
        }
        if let Some(status) = status.filter(|_| questions.doubts_timer) {
            self.check_timer(shared, &status, cpu_time);
        }
        self.end_look(shared)
    }

    /// Pays a wait that has just been found for the time since the last look.
    fn pay_sighting(&mut self, shared: &Shared, sighting: Sighting) {
        let now = *self.ledger.last();
        let is_still_there = sighting.cpu_time == now.cpu_time;
        let Some(region) = (if is_still_there { Some(None) } else { self.marks.region_during(sighting.span) }) else {
            return;
        };
        let place = self.place(shared, sighting.stack, true, false);
        let mut place = Place { region, process_regions: sighting.process_regions, ..place };
        if let Some(is_for_file) = sighting.is_for_file.filter(|_| place.call != Call::Mpi) {
            place.call = if is_for_file { Call::Io } else { Call::Other };
        }
        // The library mostly waits for the very look that finds it, so that stands for no earlier time.
        let is_library = place.stack[0] == Reason::Library.address();
        if is_library && !is_still_there {
            return;
        } else if is_library {
            self.pay_all_blocked(shared);
        }
        if !is_library && !place.is_idle {
            shared.last_wait.store(now.time, Relaxed);
        }
        let latest = self.places[Kind::Blocked as usize].as_ref();
        if !sighting.is_sure && latest.is_none_or(|latest| latest.stack != place.stack) {
            stacks::cut(&mut place.stack, 1);
            place.is_idle |= latest.is_some_and(|latest| latest.is_idle);
        }
        // A look that comes late says nothing of the time before the thread last ran.
        let from = self.looked_at.max(self.ran_at.min(now.time.saturating_sub(2 * shared.interval())));
        // A helper that is idle when it is first found is taken to have been so before.
        let is_new_helper = place.is_idle && latest.is_none();
        let stands_for = if is_new_helper { u64::MAX >> 1 } else { now.time.saturating_sub(from) };
        let time = self.ledger.pay_blocked_up_to(stands_for);
        self.pay_wait(shared);
        self.pay_brief_waits(shared, shared.interval());
        self.pay_at(shared, Kind::Blocked, place, time);
        self.wait =
            is_still_there.then_some(Wait { cpu_time: now.cpu_time, since: now.time, unpaid: Times::default() });
        self.waits_briefly = !is_library;
        if !is_still_there {
            self.note_brief_wait();
        }
    }

    fn end_look(&mut self, shared: &Shared) -> Next {
        self.collect_probed(shared);
        self.marks.looks = self.marks.looks.saturating_add(1);
        self.thread.into_iter().for_each(Thread::wake);
        let now = *self.ledger.last();
        (self.looked, self.was_blocked) = (now.cpu_time, self.wait.is_some());
        let Some((wait, place)) = self.wait.zip(self.places[Kind::Blocked as usize].as_ref()) else {
            self.pay_unseen(shared);
            return Next::At(0);
        };
        // Another thread may change the process's regions during the wait.
        let regions = shared.runtime.process_regions();
        let length = if shared.is_crowded() { now.time.saturating_sub(wait.since) } else { 0 };
        if self.thread.is_none() || place.process_regions != regions {
            self.pay_wait(shared);
            self.places[Kind::Blocked as usize].iter_mut().for_each(|place| place.process_regions = regions);
        }
        Next::At(now.time + (length / PARTS_OF_WAIT).min(LONGEST_REST))
    }

    pub(super) fn note_queue(&mut self, shared: &Shared, [time, turns]: [u64; 2]) {
        let [_, earlier_time, earlier_turns] = self.queue;
        self.queue = [self.ledger.last().time, time, turns];
        self.ledger.note_queue(time.saturating_sub(earlier_time), turns.saturating_sub(earlier_turns));
        shared.queue_time.store(self.ledger.queue_time, Relaxed);
    }

    /// A raw system call can block the signal, which would then stay pending and end a later `pselect`. Such a thread
    /// gets no timer, and loses the one that it has.
    fn check_timer(&mut self, shared: &Shared, status: &Status, cpu_time: u64) {
        let (was_armed, had_doubts) = (self.is_armed(), self.doubts > 0);
        self.heard.1 = cpu_time;
        let reason = if status.blocks(signal::NUMBER) {
            self.alarm.iter().for_each(Alarm::disarm);
            self.probe = None;
            self.doubts = (self.doubts + 3).min(30);
            // glibc blocks all signals for a moment, as in `pthread_create`.
            had_doubts.then_some(Reason::SignalBlocked).inspect(|_| shared.note_blocked_signal())
        } else if had_doubts {
            self.doubts -= 1;
            Some(Reason::SignalBlocked).filter(|_| self.ledger.unpaid_cpu_time() > 2 * shared.usual_cpu_time())
        } else if self.arm(shared) {
            if self.id != os::main_thread_id() {
                shared.note_open_signal();
            }
            let is_late = !was_armed && self.ledger.unpaid_cpu_time() > 3 * shared.usual_cpu_time();
            Some(Reason::RunNotSeen).filter(|_| is_late && self.places[Kind::Running as usize].is_none())
        } else {
            // A thread that is just ending gets no timer either.
            if tasks::cpu_time(self.id).is_some_and(|later| later > cpu_time) && log::is_first(signal::NUMBER) {
                warn!(
                    "sampler: Some samples have no place, because there is no timer or the program has taken signal 33"
                );
            }
            Some(Reason::NoTimer)
        };
        if let Some(reason) = reason {
            let time = self.ledger.pay_running(0);
            self.pay_placeless(shared, reason, time);
        }
    }
}
