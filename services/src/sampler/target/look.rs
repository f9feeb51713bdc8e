//! The guardian's look at one thread: finds where it is blocked, and keeps its timer in order.
//!
//! What needs files in `/proc` is [gathered](Findings::gather) on the file thread and without the target's lock, since
//! the thread's marks would wait for that.

use std::sync::atomic::Ordering::Relaxed;

use caliper_core::{Channel, Thread, log, os, warn};

use super::{Kind, LONGEST_REST, MOST_UNSEEN, Target, Wait};
use crate::code::memory::OtherStack;
use crate::code::placeless::Reason;
use crate::code::unwind::Rules;
use crate::sampler::mailbox::Alarm;
use crate::sampler::shared::Shared;
use crate::sampler::signal;
use crate::sampler::tasks::{self, Doing, Status};

/// A thread that has been off its CPU for fewer nanoseconds since it was last seen to run is taken to be running.
const NOISE: u64 = 200_000;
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
    /// Its stack, and its CPU time before that was read.
    blocked: Option<(Vec<u64>, u64)>,
    /// Its CPU time before it was found runnable.
    runnable: Option<u64>,
    status: Option<Status>,
    queue: Option<[u64; 2]>,
}

impl Findings {
    /// Only for the file thread.
    pub fn gather(questions: Questions, shared: &Shared, rules: &mut Rules) -> Findings {
        let (id, mut findings) = (questions.id, Findings { questions, ..Findings::default() });
        if let Some(cpu_time) = questions.may_be_blocked.then(|| tasks::cpu_time(id)).flatten() {
            match tasks::doing(id) {
                Doing::Running => findings.runnable = Some(cpu_time),
                Doing::Unknown => {
                    let is_blocked = tasks::status(id).is_some_and(|status| status.is_blocked);
                    findings.blocked = is_blocked.then(|| (vec![Reason::WaitNotSeen.address()], cpu_time));
                }
                Doing::Waiting(at) => {
                    // It takes the whole stack to tell that a thread is idle.
                    let (mut memory, mut stack, mut may_be_idle) = (OtherStack::default(), Vec::new(), true);
                    for pc in rules.frames(at, &mut memory) {
                        stack.push(pc);
                        may_be_idle = may_be_idle && shared.runtimes.may_be_idle(pc);
                        if !may_be_idle && stack.len() >= shared.depth {
                            break;
                        }
                    }
                    findings.blocked = Some((stack, cpu_time));
                }
            }
        }
        if questions.doubts_timer || questions.stop > 0 || questions.owes_much && findings.blocked.is_some() {
            findings.status = tasks::status(id);
        }
        findings.queue = (questions.needs_queue_time || findings.status.is_some()).then(|| tasks::run_queue(id));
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
        } else if !is_waiting {
            // Its marks then tell how long it has been in each region.
            self.thread.into_iter().for_each(Thread::wake);
        }
        let is_silent = cpu_time > self.heard.1 + shared.timer_interval + 2 * shared.kernel_tick;
        // Of many threads that share CPUs, each is mostly off its own. One that only computes can wait for the next look.
        let only_computes = shared.is_crowded() && has_answered && !self.ledger.needs_queue_time;
        let was_off_cpu =
            self.looked == 0 || undecided > NOISE && !only_computes || self.ledger.unseen() > shared.interval();
        let may_be_blocked = shared.counts_waiting && was_off_cpu && !is_waiting && self.runnable != Some(cpu_time);
        let is_queue_time_old = self.ledger.needs_queue_time && reading.time > self.queue[0] + QUEUE_TIME_LIFE;
        let has_claim = self.ledger.claim() > shared.interval() / 2;
        let questions = Questions {
            id: self.id,
            may_be_blocked,
            doubts_timer: has_run && (is_silent || !self.is_armed()),
            needs_queue_time: has_claim || may_be_blocked && (self.queue[0] == 0 || is_queue_time_old),
            owes_much: self.wait.is_none() && undecided > 2 * shared.interval(),
            stop: if self.was_blocked { 0 } else { stop },
        };
        if may_be_blocked || has_claim || questions.doubts_timer || questions.stop > 0 {
            return Next::WithFiles(questions);
        }
        self.advance(shared, reading, shared.runtime.clock.now());
        self.end_look(shared)
    }

    /// Finishes a look that has needed files.
    pub fn finish_look(&mut self, shared: &Shared, channel: &Channel, findings: Findings) -> Next {
        let Findings { questions, blocked, runnable, status, queue } = findings;
        if blocked.is_some() {
            // From now on, its next mark first tells the region of that place.
            self.thread.into_iter().for_each(Thread::wake);
        }
        let cpu_time = self.follow(shared, channel).then(|| tasks::cpu_time(self.id)).flatten();
        let Some(cpu_time) = cpu_time else { return Next::At(0) };
        let mut reading = Alarm::reading(self.alarm.as_ref(), cpu_time);
        reading.switches = status.as_ref().and_then(|status| status.switches);
        let is_blocked = blocked.is_some() || status.as_ref().is_some_and(|status| status.is_blocked);
        self.runnable = runnable;
        self.advance(shared, reading, shared.runtime.clock.now());
        self.ledger.note_stop(questions.stop);
        if let Some(queue) = queue {
            self.note_queue(shared, queue);
        }
        if is_blocked {
            self.ledger.note_blocked();
        }
        // If it has gone on meanwhile, its frames and its region may have changed.
        if let Some((stack, _)) = blocked.filter(|(_, then)| *then == cpu_time) {
            self.wait = Some(Wait { cpu_time, since: reading.time, unpaid: 0 });
            let (place, time) = (self.place(shared, stack, true, false), self.ledger.pay_blocked(shared.interval()));
            self.pay_at(shared, Kind::Blocked, place, time);
        }
        if let Some(status) = status.filter(|_| questions.doubts_timer) {
            self.check_timer(shared, &status, cpu_time);
        }
        self.end_look(shared)
    }

    fn end_look(&mut self, shared: &Shared) -> Next {
        let now = *self.ledger.last();
        (self.looked, self.was_blocked) = (now.cpu_time, self.wait.is_some());
        let Some((wait, place)) = self.wait.zip(self.places[Kind::Blocked as usize].as_ref()) else {
            self.pay_unseen(shared, MOST_UNSEEN);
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

    fn note_queue(&mut self, shared: &Shared, [time, turns]: [u64; 2]) {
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
