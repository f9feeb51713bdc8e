//! The sampler service: snapshots of every thread at regular times, without cutting any of its calls short.
//!
//! The library's thread looks at each of the others once in a period. One that waits in the kernel is read from
//! outside. One that runs is *owed* a sample, which a timer on its CPU time then has it take in a signal handler.
#![allow(unsafe_code, reason = "timers and signals")]

mod mailbox;
mod signal;
mod tasks;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use caliper_core::clock::{self, Ticks};
use caliper_core::lock::Lock;
use caliper_core::{
    CallContext, Channel, Declaration, Description, Flush, Runtime, Sample, Samples, Service, Setup, Thread,
    ThreadService, descriptors, log, os, settings, warn,
};
use caliper_format::{NodeId, Properties, Value};
use hashbrown::HashMap;
use mailbox::Alarm;
use tasks::Doing;

use crate::ServiceSpec;
use crate::code::memory::OtherStack;
use crate::code::unwind::Rules;

settings! { SETTINGS:
    FREQUENCY = "CALI_SAMPLER_FREQUENCY", "50", "The samples of each thread in a second, from 1 to 10000.";
    CLOCK = "CALI_SAMPLER_CLOCK", "wall", "wall also samples threads while they wait, and cpu only while they run.";
}

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "sampler",
    description: "Takes snapshots of every thread at regular times, with its place in the code as cali.sampler.pc.",
    settings: SETTINGS,
    create,
    ..ServiceSpec::PLAIN
};

/// A thread that has been off the CPU for less than this, besides the time of the looks, is taken to be running.
const NOISE: u64 = 20_000;
/// A thread that has run for this long without answering gets its samples with no place.
const DEAFNESS: u64 = 100_000_000;
/// A thread's signal mask is read again when its CPU time has grown by half, within these bounds.
const MASK_LIFETIME: [u64; 2] = [20_000_000, 1_000_000_000];

/// What is known of one thread.
#[derive(Default)]
struct Target {
    /// Its part of the runtime, if it has one.
    thread: Option<&'static Thread>,
    samples: VecDeque<Sample>,
    alarm: Option<Alarm>,
    /// Its CPU time at the last look, and when it was first owed what it is now.
    cpu_time: Option<u64>,
    owed_at: u64,
    owed: u64,
    owed_since: Ticks,
    /// Where it waited at the last look.
    waiting: Option<Vec<u64>>,
    /// Its CPU time when its timer was set, until the answer comes.
    asked_at: Option<u64>,
    /// The CPU time until which it is taken not to block the signal. It is 0 while it does, or may.
    listens_until: u64,
    /// How often it must yet be seen to run with the signal unblocked. During a `pselect` the kernel shows that call's mask.
    doubts: u8,
    /// The innermost region in which it was last looked at, for the samples that it still owes at its end.
    region: Option<NodeId>,
    is_dead: bool,
}

type Targets = HashMap<libc::pid_t, Arc<Lock<Target>>>;

struct Shared {
    runtime: &'static Runtime,
    pc: NodeId,
    frequency: f64,
    /// In nanoseconds.
    period: u64,
    /// The time between looks. It is at least that between the kernel's checks of a timer on CPU time.
    interval: u64,
    kernel_tick: u64,
    counts_waiting: bool,
    wants_stacks: bool,
    targets: Lock<Targets>,
}

/// One look at all threads.
#[derive(Clone, Copy)]
struct Look {
    /// By the monotonic clock, and in ticks.
    time: u64,
    ticks: Ticks,
    paused: Ticks,
    /// The CPU time of the library's threads.
    spent: u64,
}

/// Whether a look may open the files in `/proc`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Files {
    /// No, but it can be repeated on the file thread.
    Later,
    Now,
    /// No, because that thread is busy.
    Never,
}

struct Sampler {
    shared: Arc<Shared>,
    /// The last look, and room for unwinding. Only the library's thread uses them.
    last: Lock<(Option<Look>, Box<Rules>)>,
}

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    let (runtime, settings) = (setup.runtime, setup.settings);
    let is_valid = |frequency: &f64| (1.0..=10_000.0).contains(frequency);
    let frequency = settings.parsed(&FREQUENCY, "1 to 10000", |text| text.parse().ok().filter(is_valid));
    crate::code::keep_addresses_unique(runtime)?;
    crate::code::bypass_thread_sanitizer();
    crate::interpose::provide_signal_stacks(runtime);
    let shared = Shared {
        runtime,
        pc: crate::symbollookup::address_attribute(runtime, "cali.sampler.pc", Properties::AS_VALUE).id(),
        frequency,
        period: (1e9 / frequency) as u64,
        interval: tasks::kernel_tick().max((1e9 / frequency) as u64),
        kernel_tick: tasks::kernel_tick(),
        counts_waiting: settings.choice(&CLOCK, &["wall", "cpu"]) == 0,
        wants_stacks: crate::callpath::SPEC.is_in(setup),
        targets: Lock::default(),
    };
    Ok(Box::new(Sampler { shared: Arc::new(shared), last: Lock::default() }))
}

impl Shared {
    fn push(&self, target: &mut Target, mut sample: Sample) {
        if let Some(&pc) = sample.stack.first() {
            sample.values.push(self.pc, Value::Addr(pc));
        }
        target.samples.push_back(sample);
        target.thread.into_iter().for_each(Thread::wake);
    }

    /// Pays what is owed with what the signal handler has left, or with no place if nothing `will_come`.
    fn settle(&self, target: &mut Target, will_come: bool) {
        let unanswered = || Sample { span: [0, self.runtime.clock.now()], ..Sample::default() };
        let answer = target.alarm.as_ref().and_then(Alarm::answer).or_else(|| (!will_come).then(unanswered));
        target.asked_at = target.asked_at.filter(|_| answer.is_none());
        if let Some(mut sample) = answer.filter(|_| target.owed > 0) {
            (sample.count, sample.span[0]) = (std::mem::take(&mut target.owed), target.owed_since);
            self.push(target, sample);
        }
    }

    /// Where a thread is waiting, if it is.
    fn waiting(
        &self,
        id: libc::pid_t,
        target: &Target,
        cpu_time: u64,
        files: Files,
        rules: &mut Rules,
    ) -> Option<Vec<u64>> {
        let mut stack = Vec::new();
        match if files == Files::Now { tasks::doing(id) } else { Doing::Unknown } {
            Doing::Running => return None,
            Doing::Unknown => return (target.cpu_time == Some(cpu_time)).then_some(stack),
            Doing::Waiting(at) if self.wants_stacks => rules.walk(at, &mut OtherStack::default(), |pc| stack.push(pc)),
            Doing::Waiting(at) => stack.push(at.pc),
        }
        // If it has gone on meanwhile, its frames may have changed.
        stack.truncate(if tasks::cpu_time(id) == Some(cpu_time) { usize::MAX } else { 1 });
        Some(stack)
    }

    /// Threads differ in where their periods begin, so that short ones get their share of samples.
    fn cpu_periods(&self, id: libc::pid_t, from: u64, until: u64) -> u64 {
        let phase = (id as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) % self.period;
        (phase + until) / self.period - (phase + from) / self.period
    }

    /// For a thread that ends: no answer will come for what it owes, or for its time since the last look.
    fn close(&self, id: libc::pid_t, target: &mut Target) {
        if let Some(cpu_time) = tasks::cpu_time(id).filter(|_| !self.counts_waiting) {
            target.owed += self.cpu_periods(id, target.cpu_time.replace(cpu_time).unwrap_or(0).min(cpu_time), cpu_time);
        }
        let (known, region) = (target.samples.len(), target.region.take());
        self.settle(target, false);
        target.samples.range_mut(known..).for_each(|sample| sample.values.nodes.extend(region));
    }

    /// A raw system call can block the signal, which would then stay pending and end a later `pselect`. Such a thread
    /// gets no timer, and loses the one that it has.
    fn read_mask(id: libc::pid_t, target: &mut Target, cpu_time: u64) {
        if tasks::blocks(id, signal::NUMBER) {
            (target.alarm, target.asked_at, target.listens_until) = (None, None, 0);
            target.doubts = (target.doubts + 3).min(30);
        } else if target.doubts > 0 {
            target.doubts -= u8::from(target.cpu_time != Some(cpu_time));
        } else {
            target.listens_until = cpu_time + (cpu_time / 2).clamp(MASK_LIFETIME[0], MASK_LIFETIME[1]);
        }
    }

    /// Sets a thread's timer, for what it owes.
    fn ask(&self, id: libc::pid_t, target: &mut Target, cpu_time: u64) {
        target.alarm = target.alarm.take().or_else(|| Alarm::new(self.runtime, id, self.wants_stacks));
        target.asked_at = target.alarm.as_ref().is_some_and(Alarm::set).then_some(cpu_time);
        if target.asked_at.is_none() {
            // A thread that is just ending gets no timer either.
            if tasks::cpu_time(id).is_some_and(|later| later > cpu_time) && log::is_first(signal::NUMBER) {
                warn!(
                    "sampler: Some samples have no place, because there is no timer or the program has taken signal 33"
                );
            }
            self.settle(target, false);
        }
    }

    /// Returns false if it needs files, and has to be repeated [`Files::Later`].
    fn look_at(
        &self,
        id: libc::pid_t,
        target: &mut Target,
        [last, now]: [Look; 2],
        files: Files,
        rules: &mut Rules,
    ) -> bool {
        let Some(cpu_time) = tasks::cpu_time(id) else {
            target.is_dead = true;
            self.settle(target, false);
            return true;
        };
        self.settle(target, target.owed == 0 || cpu_time - target.owed_at.min(cpu_time) < DEAFNESS);
        let (passed, before) = (now.time - last.time, target.cpu_time.filter(|before| *before <= cpu_time));
        let ran = cpu_time - before.unwrap_or(cpu_time.saturating_sub(passed));
        let idle = passed.saturating_sub(ran);
        target.waiting.take_if(|_| before != Some(cpu_time));
        let may_wait =
            self.counts_waiting && target.waiting.is_none() && idle > NOISE + now.spent.saturating_sub(last.spent);
        let is_late = target.asked_at.is_some_and(|then| cpu_time > then + 2 * self.kernel_tick);
        let is_mask_stale = (ran > 0 || may_wait) && (is_late || cpu_time >= target.listens_until);
        if files == Files::Later && (may_wait || is_mask_stale) {
            return false;
        }
        if may_wait {
            target.waiting = self.waiting(id, target, cpu_time, files, rules);
        }
        if is_mask_stale && files == Files::Now && (target.waiting.is_none() || target.owed > 0) {
            Self::read_mask(id, target, cpu_time);
        }
        let mut due = self.cpu_periods(id, cpu_time - ran, cpu_time);
        if self.counts_waiting {
            due = now.time / self.period - last.time / self.period;
            if let Some(stack) = target.waiting.clone().filter(|_| due > 0) {
                // A late look does not stand for the time that the thread has spent running.
                let count = if passed > 2 * self.interval { due.min(idle.div_ceil(self.period)) } else { due };
                let (span, process_regions) = ([last.ticks, now.ticks], self.runtime.process_regions());
                self.push(target, Sample { count, span, stack, process_regions, ..Sample::default() });
                due -= count;
            }
        }
        target.cpu_time = Some(cpu_time);
        if due > 0 && target.owed == 0 {
            (target.owed_at, target.owed_since) = (cpu_time, last.ticks);
            target.thread.into_iter().for_each(Thread::wake);
        }
        target.owed += due;
        if target.owed > 0 && target.asked_at.is_none() && target.listens_until > 0 {
            self.ask(id, target, cpu_time);
        }
        true
    }

    fn all(&self) -> Targets {
        self.targets.unless_abandoned().map(|all| all.clone()).unwrap_or_default()
    }
}

impl Service for Sampler {
    fn declare(&self) -> Declaration {
        Declaration {
            samples: Samples::Announced,
            tick: Some(Duration::from_nanos(self.shared.interval)),
            ..Declaration::default()
        }
    }

    fn tick(&self, channel: &Channel) {
        let (shared, (last, rules)) = (&*self.shared, &mut *self.last.lock());
        let own = descriptors::own_threads();
        let own = || own.into_iter().filter(|id| *id != 0);
        let spent = own().filter_map(tasks::cpu_time).sum();
        let now = Look { time: clock::monotonic(), ticks: shared.runtime.clock.now(), paused: channel.paused(), spent };
        let earlier = last.replace(now).filter(|last| last.paused == now.paused);
        let mut look = |id, target: &Lock<Target>, files| {
            let mut target = target.lock();
            target.cpu_time = target.cpu_time.filter(|_| earlier.is_some());
            shared.look_at(id, &mut target, [earlier.unwrap_or(now), now], files, rules)
        };
        let known = shared.all();
        let mut left: Vec<_> = known.iter().filter(|(id, target)| !look(**id, target, Files::Later)).collect();
        let alive = known.values().filter(|target| !target.lock().is_dead).count();
        let has_unknown = tasks::count() != Some(alive + own().count());
        if has_unknown || !left.is_empty() {
            descriptors::try_privately(|| {
                left.drain(..).for_each(|(id, target)| _ = look(*id, target, Files::Now));
                let (listed, own) = (has_unknown.then(tasks::list), descriptors::own_threads());
                for id in listed.into_iter().flatten().filter(|id| !own.contains(id) && !known.contains_key(id)) {
                    let target = shared.targets.lock().entry(id).or_default().clone();
                    look(id, &target, Files::Now);
                }
            });
            left.into_iter().for_each(|(id, target)| _ = look(*id, target, Files::Never));
        }
        let is_done =
            |target: &Lock<Target>| target.try_lock().is_some_and(|target| target.is_dead && target.samples.is_empty());
        shared.targets.lock().retain(|_, target| !is_done(target));
    }

    fn for_thread(&self) -> Option<Box<dyn ThreadService>> {
        Some(Box::new(Collector { shared: self.shared.clone(), own: None, is_stand_in: false, others: Vec::new() }))
    }

    fn describe(&self, _: &Flush<'_>, description: &mut Description) {
        description.add("sample.frequency", Value::Int(self.shared.frequency.round() as i64), &[]);
    }

    fn forked(&self) {
        // The timers are the parent's, and their numbers may be given out again.
        let targets = std::mem::take(&mut *self.shared.targets.lock());
        targets.values().for_each(|target| std::mem::forget(target.lock().alarm.take()));
        self.last.lock().0 = None;
    }
}

/// Takes the samples of its own thread or, for the stand-in, of all that have no state.
struct Collector {
    shared: Arc<Shared>,
    own: Option<Arc<Lock<Target>>>,
    is_stand_in: bool,
    /// For the stand-in: those that are left in this round.
    others: Vec<Sample>,
}

impl ThreadService for Collector {
    fn start(&mut self, thread: &'static Thread, _: CallContext) {
        self.is_stand_in = thread.id().is_none();
        self.own = thread.id().and_then(|id| {
            let target = self.shared.targets.unless_abandoned()?.entry(id).or_default().clone();
            let mut known = target.unless_abandoned()?;
            known.thread = Some(thread);
            known.cpu_time = known.cpu_time.or_else(|| tasks::cpu_time(id).filter(|_| !self.shared.counts_waiting));
            drop(known);
            Some(target)
        });
    }

    fn next_sample(&mut self, sample: &mut Sample) -> bool {
        let next = if let Some(own) = &self.own {
            own.unless_abandoned().and_then(|mut target| {
                self.shared.settle(&mut target, true);
                target.region = sample.region.or(target.region);
                target.samples.pop_front()
            })
        } else {
            for (_, target) in
                (self.is_stand_in && self.others.is_empty()).then(|| self.shared.all()).into_iter().flatten()
            {
                let ownerless = target.unless_abandoned().filter(|target| target.thread.is_none());
                if let Some(mut target) = ownerless {
                    self.others.extend(target.samples.drain(..).rev());
                }
            }
            self.others.pop()
        };
        next.map(|next| *sample = next).is_some()
    }
}

impl Drop for Collector {
    fn drop(&mut self) {
        let Some(mut target) = self.own.as_ref().and_then(|own| own.unless_abandoned()) else { return };
        if let Some(id) = target.thread.take().and_then(Thread::id).filter(|id| *id == os::thread_id()) {
            self.shared.close(id, &mut target);
        }
    }
}
