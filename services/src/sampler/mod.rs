//! The sampler service: snapshots of every thread at regular times, without cutting any of its calls short.
//!
//! The library's thread looks at each of the others once in a period. One that waits in the kernel is read from
//! outside. One that runs is *owed* a sample, which a timer on its CPU time then has it take in a signal handler.
#![allow(unsafe_code, reason = "timers and signals")]

mod mailbox;
mod tasks;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use caliper_core::clock::{self, Ticks};
use caliper_core::lock::Lock;
use caliper_core::{
    CallContext, Channel, Declaration, Description, Flush, Runtime, Sample, Samples, Service, Setup, Thread,
    ThreadService, log, os, settings, warn,
};
use caliper_format::{NodeId, Properties, Value};
use hashbrown::HashMap;
use mailbox::Alarm;
pub use mailbox::{sampling_signal, share_sampling_signal};
use tasks::Doing;

use crate::ServiceSpec;
use crate::code::memory::OtherStack;
use crate::code::unwind::Rules;
use crate::descriptor::Descriptor;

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
/// A thread that has run for this long without answering has the signal blocked.
const DEAFNESS: u64 = 100_000_000;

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
    file: Option<Descriptor>,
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
    /// The CPU time of the thread that looks.
    spent: u64,
}

struct Sampler {
    shared: Arc<Shared>,
    /// The last look, and room for unwinding. Only the library's thread uses them.
    last: Lock<(Option<Look>, Box<Rules>)>,
    folder: Lock<Option<Descriptor>>,
}

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    let (runtime, settings) = (setup.runtime, setup.settings);
    let is_valid = |frequency: &f64| (1.0..=10_000.0).contains(frequency);
    let frequency = settings.parsed(&FREQUENCY, "1 to 10000", |text| text.parse().ok().filter(is_valid));
    crate::code::keep_addresses_unique(runtime)?;
    mailbox::install(runtime);
    let shared = Shared {
        runtime,
        pc: crate::symbollookup::address_attribute(runtime, "cali.sampler.pc", Properties::AS_VALUE).id(),
        frequency,
        period: (1e9 / frequency) as u64,
        interval: tasks::kernel_tick().max((1e9 / frequency) as u64),
        counts_waiting: settings.choice(&CLOCK, &["wall", "cpu"]) == 0,
        wants_stacks: crate::callpath::SPEC.is_in(setup),
        targets: Lock::default(),
    };
    Ok(Box::new(Sampler { shared: Arc::new(shared), last: Lock::default(), folder: Lock::default() }))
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
        if let Some(mut sample) = answer.filter(|_| target.owed > 0) {
            (sample.count, sample.span[0]) = (std::mem::take(&mut target.owed), target.owed_since);
            self.push(target, sample);
        }
    }

    /// Where a thread is waiting, if it is.
    fn waiting(&self, id: libc::pid_t, target: &mut Target, cpu_time: u64, rules: &mut Rules) -> Option<Vec<u64>> {
        let mut stack = Vec::new();
        match tasks::doing(id, &mut target.file) {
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

    fn look_at(&self, id: libc::pid_t, target: &mut Target, [last, now]: [Look; 2], rules: &mut Rules) {
        let Some(cpu_time) = tasks::cpu_time(id) else {
            target.is_dead = true;
            return self.settle(target, false);
        };
        self.settle(target, target.owed == 0 || cpu_time - target.owed_at.min(cpu_time) < DEAFNESS);
        let (passed, before) = (now.time - last.time, target.cpu_time.filter(|before| *before <= cpu_time));
        let ran = cpu_time - before.unwrap_or(cpu_time.saturating_sub(passed));
        let periods = |from: u64, until: u64| until / self.period - from / self.period;
        let mut due = self.cpu_periods(id, cpu_time - ran, cpu_time);
        if self.counts_waiting {
            let (idle, known) =
                (passed.saturating_sub(ran), target.waiting.take().filter(|_| before == Some(cpu_time)));
            due = periods(last.time, now.time);
            target.waiting = known.or_else(|| {
                (idle > NOISE + now.spent.saturating_sub(last.spent))
                    .then(|| self.waiting(id, target, cpu_time, rules))?
            });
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
            target.alarm = target.alarm.take().or_else(|| Alarm::new(id, self.wants_stacks));
            let is_set = target.alarm.as_ref().is_some_and(Alarm::set);
            // A thread that is just ending gets no timer either.
            if !is_set && tasks::cpu_time(id).is_some_and(|later| later > cpu_time) && log::is_first(mailbox::SIGNAL) {
                warn!("sampler: Some samples have no place, because there is no timer or the program has taken SIGURG");
            }
            target.owed = due;
            target.thread.into_iter().for_each(Thread::wake);
            return self.settle(target, is_set);
        }
        target.owed += due;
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
        let (mut alive, own) = (0, os::thread_id());
        let spent = tasks::cpu_time(own).unwrap_or(0);
        let now = Look { time: clock::monotonic(), ticks: shared.runtime.clock.now(), paused: channel.paused(), spent };
        let earlier = last.replace(now).filter(|last| last.paused == now.paused);
        let mut look = |id, target: &Lock<Target>| {
            let mut target = target.lock();
            target.cpu_time = target.cpu_time.filter(|_| earlier.is_some());
            shared.look_at(id, &mut target, [earlier.unwrap_or(now), now], rules);
            usize::from(!target.is_dead)
        };
        let known = shared.all();
        known.iter().for_each(|(id, target)| alive += look(*id, target));
        if tasks::count() != Some(alive + 1) {
            for id in
                tasks::list(&mut self.folder.lock()).into_iter().filter(|id| *id != own && !known.contains_key(id))
            {
                let target = shared.targets.lock().entry(id).or_default().clone();
                look(id, &target);
            }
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
        (self.last.lock().0, *self.folder.lock()) = (None, None);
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
            if self.shared.counts_waiting && id as u32 == std::process::id() {
                tasks::doing(id, &mut known.file);
            }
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
