//! One thread that is sampled: pays the time in its [`Ledger`] to the places where it is found, as samples.
//!
//! A wait gets no more than the time between the looks that have found it. Blocked time beyond that was spent in waits
//! too brief to be found each time, and never goes to a later wait.
//!
//! Whoever has its lock may call: the thread itself, the guardian, the file thread for the guardian, or a flush.

mod look;
mod marks;
mod paying;
mod sighting;

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;

use caliper_core::clock::Ticks;
use caliper_core::{Channel, NO_NODE, Sample, Thread, os};
use caliper_format::NodeId;

pub(super) use self::look::{Findings, Next};
use self::marks::Marks;
use super::ledger::{Ledger, Periods, Reading};
use super::mailbox::{Alarm, FEW_FRAMES};
use super::probe::Probe;
use super::shared::Shared;
use super::signal;
use super::states::{ByStateAndCall, Call, Times};
use super::tasks::{self, Status};
use crate::code::mpi::CallSites;
use crate::code::placeless::Reason;
use crate::code::python::own as python;

/// The most nanoseconds for which a blocked thread is not looked at.
const LONGEST_REST: u64 = 400_000_000;
/// After blocked time that would do for so many looks, a thread's waits count as not seen.
const MOST_UNSEEN: u64 = 8;

/// Where a thread was found.
#[derive(Clone, Default)]
struct Place {
    stack: Vec<u64>,
    cpu: Option<[u32; 2]>,
    process_regions: Option<NodeId>,
    /// Its innermost region or [`NO_NODE`], once the thread has told. It does so before that changes.
    region: Option<NodeId>,
    is_idle: bool,
    call: Call,
}

/// The kinds of observation.
#[derive(Clone, Copy)]
enum Kind {
    Running,
    Blocked,
    Yielding,
}

/// The call in which a thread is blocked.
#[derive(Clone, Copy)]
struct Wait {
    /// It has left the call when this has changed.
    cpu_time: u64,
    since: u64,
    /// It becomes samples when the thread's state is next visited, or the thread has gone on.
    unpaid: Times,
}

/// What is known of one thread.
#[derive(Default)]
pub(super) struct Target {
    pub id: libc::pid_t,
    is_main: bool,
    /// Its part of the runtime, if it has one.
    pub thread: Option<&'static Thread>,
    /// The samples that the thread is to take, each with its region if that may not be the present one.
    samples: VecDeque<(Sample, Option<NodeId>)>,
    ledger: Ledger,
    /// Rounding moves no time from one to another. Samples without states use only the first.
    periods: ByStateAndCall<Periods>,
    call_sites: CallSites,
    /// When the ledger was last brought up to date, and when the last sample ended.
    ticks: Ticks,
    paid_until: Ticks,
    /// Where its time on the timeline ends, by the monotonic clock.
    laid_until: u64,
    /// The latest of each [`Kind`].
    places: [Option<Place>; 3],
    wait: Option<Wait>,
    /// Its CPU time at the last look, or 0 if there has been none.
    looked: u64,
    /// Since when a wait that the next look finds can have lasted.
    looked_at: u64,
    /// When it last told of itself, and so was not blocked.
    ran_at: u64,
    /// Whether its latest blocked place is recent and was soon left, and so stands for other brief waits.
    waits_briefly: bool,
    /// The call of the latest brief wait, which those that are not seen are taken to be in too.
    brief_call: Call,
    /// Whether the last look found it blocked.
    was_blocked: bool,
    /// Its CPU time when it was found runnable. It cannot block before that has changed.
    runnable: Option<u64>,
    marks: Marks,
    alarm: Option<Alarm>,
    probe: Option<Probe>,
    /// Whether the kernel has refused it a probe.
    lacks_probe: bool,
    /// Whether its timer has answered since the probe's samples were last taken. Those are then not needed.
    has_ticked: bool,
    /// How many signals it had got at a look, and its CPU time when that number was new.
    heard: (u32, u64),
    /// How often it must yet be seen to run with the signal unblocked. During a `pselect` the kernel shows that call's mask.
    doubts: u8,
    /// When its time in the run queue was last read, with that time and its turns on a CPU.
    queue: [u64; 3],
    /// The channel's [`Channel::paused`] while its time counts, and else `None`.
    window: Option<Ticks>,
    /// It has left the runtime, and is no longer sampled.
    pub has_ended: bool,
}

impl Target {
    pub fn new(shared: &Shared, id: libc::pid_t) -> Target {
        let periods = [0, 3, 6]
            .map(|state| [0, 1, 2].map(|call| Periods::with_phase(id as u64 + ((state + call) << 22), shared.period)));
        let mut target = Target { id, is_main: id == os::main_thread_id(), periods, ..Target::default() };
        target.ledger.queue_time = shared.queue_time.load(Relaxed);
        target
    }

    /// Its counters now, with the switches if it is the calling thread. `None` if it has gone.
    fn read(&self) -> Option<Reading> {
        let reading = Alarm::reading(self.alarm.as_ref(), tasks::cpu_time(self.id)?);
        Some(Reading { switches: (self.id == os::thread_id()).then(tasks::own_switches), ..reading })
    }

    /// Brings the ledger up to date, and pays for the wait that the thread is known to be in, or to have been in.
    fn advance(&mut self, shared: &Shared, reading: Reading, ticks: Ticks) {
        let passed = reading.time.saturating_sub(self.ledger.last().time);
        self.ticks = self.ticks.max(ticks);
        if !shared.counts_waiting {
            return self.ledger.add_cpu_time(reading);
        }
        let has_slept = self.wait.is_some_and(|wait| wait.cpu_time == reading.cpu_time);
        self.ledger.add_wall_time(reading, has_slept);
        if let Some(wait) = self.wait.as_mut().filter(|_| has_slept) {
            self.ledger.note_blocked();
            wait.unpaid += self.ledger.pay_blocked_up_to(passed);
            self.waits_briefly &= reading.time < wait.since + 2 * shared.interval();
        } else if let Some(wait) = self.wait.take_if(|wait| wait.cpu_time < reading.cpu_time) {
            self.note_brief_wait();
            // The looks that were left out, because it had slept for long, would mostly have found it there.
            let rest = self.ledger.pay_blocked_up_to(passed.saturating_sub(shared.interval()).min(LONGEST_REST));
            self.pay_again(shared, Kind::Blocked, wait.unpaid + rest, Reason::WaitNotSeen);
        }
        let time = self.ledger.pay_astray();
        self.pay_placeless(shared, Reason::WaitingForCpu, time);
    }

    /// For a wait that has ended, at the latest blocked place.
    fn note_brief_wait(&mut self) {
        if let Some(place) = self.places[Kind::Blocked as usize].as_ref().filter(|_| self.waits_briefly) {
            self.brief_call = place.call;
        }
    }

    /// Pays for the present wait so far.
    fn pay_wait(&mut self, shared: &Shared) {
        let time = self.wait.as_mut().map(|wait| std::mem::take(&mut wait.unpaid)).unwrap_or_default();
        self.pay_again(shared, Kind::Blocked, time, Reason::WaitNotSeen);
    }

    /// Pays for what the thread has told of itself.
    fn collect(&mut self, shared: &Shared) {
        for (answer, stack) in self.alarm.as_ref().map(Alarm::collect).unwrap_or_default() {
            self.advance(shared, answer.reading, answer.ticks);
            self.marks.has_answered |= answer.yielded == 0;
            self.ran_at = answer.reading.time;
            self.has_ticked |= answer.yielded == 0;
            let place = self.place(shared, stack, answer.yielded > 0, answer.is_inside);
            let (kind, time) = match answer.yielded {
                0 => (Kind::Running, self.ledger.pay_running(shared.usual_cpu_time())),
                periods => (Kind::Yielding, self.ledger.pay_yield(periods * shared.period)),
            };
            self.pay_at(
                shared,
                kind,
                Place { cpu: answer.cpu, process_regions: answer.process_regions, ..place },
                time,
            );
        }
    }

    /// Shares the running time among the places that its probe has found. The ledger has to be up to date.
    fn collect_probed(&mut self, shared: &Shared) {
        let Some(probe) = &mut self.probe else { return };
        let is_wanted = !std::mem::take(&mut self.has_ticked) && self.marks.are_all_told();
        let stacks = probe.take_stacks(if is_wanted { shared.depth.max(FEW_FRAMES) } else { 0 });
        if is_wanted && !stacks.is_empty() {
            self.marks.has_answered = true;
            let (each, rest) = self.ledger.pay_running(0).divided(stacks.len() as u64);
            self.ledger.owe_running(rest);
            for mut stack in stacks {
                // The thread itself is at a mark by now, which says nothing of where it has been.
                if shared.shows_python && python::exists() && self.id != os::thread_id() {
                    let depth = shared.depth.max(FEW_FRAMES);
                    os::on_own_stack(|| python::Stacks::default().replace(self.id, &mut stack, depth));
                }
                let place = self.place(shared, stack, false, false);
                self.pay_at(shared, Kind::Running, place, each);
            }
        }
    }

    /// Follows the channel's collection windows, and takes the answers. Returns whether its time counts now.
    fn follow(&mut self, shared: &Shared, channel: &Channel) -> bool {
        let window = channel.is_active().then(|| channel.paused()).filter(|_| !self.has_ended);
        if self.window.is_some() && window.is_none_or(|_| window == self.window) {
            // The runtime drops the samples from after the channel has stopped.
            self.collect(shared);
        }
        if window != self.window {
            (self.window, self.probe, self.marks.noted) = (window, None, None);
            self.pay_wait(shared);
            self.alarm.iter().for_each(|alarm| drop(alarm.collect()));
            match self.read().filter(|_| window.is_some()) {
                Some(reading) => self.resume(shared, reading),
                None => self.alarm.iter().for_each(Alarm::disarm),
            }
        }
        window.is_some()
    }

    fn resume(&mut self, shared: &Shared, reading: Reading) {
        self.ledger.skip_to(reading);
        (self.ticks, self.paid_until) = (shared.runtime.clock.now(), shared.runtime.clock.now());
        self.wait.take_if(|wait| wait.cpu_time != reading.cpu_time);
        (self.looked, self.looked_at, self.heard.1) = (0, reading.time, reading.cpu_time);
        self.laid_until = reading.time;
        self.stop_following_marks();
        if self.alarm.is_some() && self.doubts == 0 {
            self.arm(shared);
        }
    }

    fn alarm(&mut self, shared: &Shared) -> &Alarm {
        let period = if shared.counts_waiting { shared.period } else { 0 };
        let depth = shared.depth.max(FEW_FRAMES);
        self.alarm.get_or_insert_with(|| Alarm::new(shared.runtime, self.id, depth, shared.shows_python, period))
    }

    fn arm(&mut self, shared: &Shared) -> bool {
        self.alarm(shared).arm(shared.timer_interval)
    }

    fn is_armed(&self) -> bool {
        self.alarm.as_ref().is_some_and(Alarm::is_armed)
    }

    /// For a thread that joins the runtime, or finds the channel active again.
    pub fn start(&mut self, shared: &Shared, channel: &Channel, thread: &'static Thread) {
        if self.has_ended {
            *self = Target::new(shared, self.id);
        }
        self.thread = Some(thread);
        self.follow(shared, channel);
        // A thread that is going to block the signal mostly does so first of all, and must have no timer by then.
        // So the guardian sets that, unless the program's threads have proved not to.
        if thread.is_calling() && self.window.is_some() {
            self.alarm(shared);
            if shared.trusts_new_threads() && !self.is_armed() && !tasks::is_own_blocked(signal::NUMBER) {
                self.arm(shared);
            }
        }
    }

    /// Pays the blocked time that looks have kept missing.
    fn pay_unseen(&mut self, shared: &Shared) {
        if self.ledger.unseen() > MOST_UNSEEN * shared.interval() {
            let time = self.ledger.pay_blocked_up_to(self.ledger.unseen());
            self.pay_placeless(shared, Reason::WaitNotSeen, time);
            self.waits_briefly = false;
        }
    }

    /// Pays blocked time that is not that of a wait which has been found, but for so much.
    fn pay_brief_waits(&mut self, shared: &Shared, kept: u64) {
        let time = self.ledger.pay_blocked_beyond(kept);
        if self.waits_briefly {
            self.pay_again(shared, Kind::Blocked, time, Reason::WaitNotSeen);
        } else {
            self.pay_placeless(shared, Reason::WaitNotSeen, time);
        }
    }

    fn pay_all_blocked(&mut self, shared: &Shared) {
        self.pay_brief_waits(shared, 2 * shared.interval());
        let time = self.ledger.pay_blocked_beyond(0);
        self.pay_again(shared, Kind::Blocked, time, Reason::WaitNotSeen);
    }

    /// Pays all that is owed. What is too little to have been observed goes to the latest place of its kind.
    fn pay_rest(&mut self, shared: &Shared, reason: Reason) {
        self.pay_wait(shared);
        self.stop_following_marks();
        self.pay_unplaced(shared);
        self.pay_all_running(shared, self.ledger.unpaid_cpu_time() <= 6 * shared.usual_cpu_time(), reason);
        self.pay_all_blocked(shared);
        let time = self.ledger.pay_other_yields();
        self.pay_again(shared, Kind::Yielding, time, Reason::WaitingForCpu);
    }

    /// Brings the ledger up to now, if the thread's time counts. `status` is asked where its switches matter.
    fn catch_up(&mut self, shared: &Shared, channel: &Channel, status: impl FnOnce(libc::pid_t) -> Option<Status>) {
        let Some(mut reading) = self.follow(shared, channel).then(|| self.read()).flatten() else { return };
        let unaccounted = self.ledger.undecided(&reading);
        let has_slept = self.wait.is_some_and(|wait| wait.cpu_time == reading.cpu_time);
        if reading.switches.is_none() && shared.counts_waiting && !has_slept && unaccounted > 2 * shared.interval() {
            reading.switches = status(self.id).and_then(|status| status.switches);
        }
        self.advance(shared, reading, shared.runtime.clock.now());
        self.collect_probed(shared);
        self.pay_wait(shared);
    }

    /// For a flush: pays all that is owed until now.
    pub fn settle(&mut self, shared: &Shared, channel: &Channel) {
        self.catch_up(shared, channel, |id| caliper_core::descriptors::try_privately(|| tasks::status(id))?);
        let may_have_queued = shared.states.is_some() && self.ledger.unpaid_blocked() > look::NOISE;
        let read = || caliper_core::descriptors::try_privately(|| tasks::run_queue(self.id));
        // A thread that has gone has no turns.
        if let Some(queue) = may_have_queued.then(read).flatten().filter(|&[_, turns]| turns > 0) {
            self.note_queue(shared, queue);
        }
        self.pay_rest(shared, Reason::RunNotSeen);
    }

    /// For the thread's state, before its blackboard changes from having this innermost region.
    pub fn before_change(&mut self, shared: &Shared, channel: &Channel, region: NodeId) {
        self.catch_up(shared, channel, |_| None);
        self.places.iter_mut().flatten().for_each(|place| place.region = place.region.or(Some(region)));
        self.follow_marks(shared, region);
    }

    /// Pays to the latest place where the thread ran if that `is_likely`, and else for a reason.
    fn pay_all_running(&mut self, shared: &Shared, is_likely: bool, reason: Reason) {
        let time = self.ledger.pay_running(0);
        match self.doubts {
            0 if is_likely => self.pay_again(shared, Kind::Running, time, reason),
            0 => self.pay_placeless(shared, reason, time),
            _ => self.pay_placeless(shared, Reason::SignalBlocked, time),
        }
    }

    /// The next sample that is in the thread's present region. Those in another go to the stand-in.
    pub fn next_sample(&mut self, shared: &Shared, present: Option<NodeId>) -> Option<Sample> {
        loop {
            let (mut sample, region) = self.samples.pop_front()?;
            if present.is_some() && (region.is_none() || region == present) {
                return Some(sample);
            }
            sample.values.nodes.extend(region.filter(|&region| region != NO_NODE));
            sample.values.nodes.extend(self.thread.and_then(|thread| shared.identity(thread)));
            shared.leave_to_stand_in(sample, self.id);
        }
    }

    /// For a thread that leaves the runtime.
    pub fn end(&mut self, shared: &Shared, channel: &Channel) {
        self.catch_up(shared, channel, |_| None);
        self.pay_rest(shared, Reason::ThreadEnded);
        self.next_sample(shared, None);
        if !shared.trusts_new_threads() && !tasks::is_own_blocked(signal::NUMBER) {
            shared.note_open_signal();
        }
        *self = Target { id: self.id, has_ended: true, ..Target::default() };
    }

    /// In the child of a `fork`.
    pub fn forked(&mut self) {
        self.alarm.take().into_iter().for_each(Alarm::forked);
        *self = Target { has_ended: true, ..Target::default() };
    }
}
