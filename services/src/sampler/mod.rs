//! The sampler service: snapshots of every thread at regular times, without cutting any of its calls short.
//!
//! Each thread has a `ledger`, in which the kernel's clocks say how long it has run and waited. That time is paid, as
//! samples, to the places where the thread is found. It is found in three ways:
//!
//! - *Running*, by a timer on its CPU time and a signal handler (`mailbox`). The time after a preemption goes with that.
//!   A thread that the timer keeps missing also gets a `probe`.
//! - *Yielding*, by a hook (`yields`).
//! - *Blocked*, by the guardian, which looks at each thread at intervals and reads it from outside (`thread`).
//!
//! So a thread's samples add up to its life even if the guardian is late or the kernel's tick is slow.
#![allow(unsafe_code, reason = "timers and signals")]

mod ledger;
mod mailbox;
mod pace;
mod probe;
mod shared;
mod signal;
pub(crate) mod stacks;
mod states;
pub(crate) mod tasks;
mod thread;
mod waits;
mod yields;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use caliper_core::lock::Lock;
use caliper_core::{
    Attribute, CallContext, Cause, Channel, Declaration, Description, Flush, NO_NODE, Sample, Samples, Service, Setup,
    Thread, ThreadService, clock, descriptors, os, settings,
};
use caliper_format::{NodeId, Properties, Value, globals};
use hashbrown::HashMap;
use libc::pid_t;
use shared::{Shared, States};
use thread::{Findings, Next, Target};

use crate::ServiceSpec;
use crate::activity::Timeline;
use crate::code::hooks::Share;
use crate::code::unwind::{MOST_FRAMES, Rules};
use crate::code::wrappers::IoWrappers;
use crate::interpose::threads;

settings! { pub(crate) SETTINGS:
    FREQUENCY = "CALI_SAMPLER_FREQUENCY", "50", "The samples of each thread in a second, from 1 to 10000.";
    CLOCK = "CALI_SAMPLER_CLOCK", "wall", "wall also samples threads while they wait, and cpu only while they run.";
    IDLE_THREADS = "CALI_SAMPLER_IDLE_THREADS", "false",
        "Also samples a thread that waits with only runtime libraries on its stack, such as a helper of MPI.";
    STATES = "CALI_SAMPLER_STATES", "false",
        "Adds sample.state, which is running, runnable or blocked, and sample.part, which is compute, mpi, io, blocked or waiting_for_cpu.";
    FOLD_MPI = "CALI_SAMPLER_FOLD_MPI", "false",
        "Ends a sample's call path at the call to MPI that the program has made, with the name that the standard has for it.";
    RUNTIMES = "CALI_SAMPLER_RUNTIME_LIBRARIES",
        "libmpi,libopen-pal,libopen-rte,mca_,libpmi,libevent,libuc,libfabric,libpsm,libibverbs,libcuda,libcupti,libnvidia,\
         libnccl,libamdhip,libhsa,librccl,librocprof,libze_,libgomp,libomp,libiomp,libtbb,libopenblas,libscipy_openblas,\
         libblas,libblis,libmkl",
        "How the names of those libraries' files start.";
}

pub(crate) const PC: &str = "cali.sampler.pc";

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "sampler",
    description: "Takes snapshots of every thread at regular times, with its place in the code as cali.sampler.pc.",
    settings: SETTINGS,
    create,
    ..ServiceSpec::PLAIN
};

/// If less CPU time than this had passed before the kernel has set a timer, it would send the signal at once.
const LEAST_TIMER_INTERVAL: u64 = 100_000;
/// A thread answers up to four times in a period, but more often than this only where the period is shorter.
const USUAL_TIMER_INTERVAL: u64 = 4_000_000;
/// Threads that no hook has announced are searched for after so many nanoseconds.
const SEARCH_INTERVAL: u64 = 50_000_000;
/// See [`Shared::is_crowded`].
const FEW_THREADS: usize = 16;

type Entry = Arc<Lock<Target>>;

/// A channel's threads.
struct Threads {
    shared: Shared,
    channel_id: u64,
    channel: OnceLock<Weak<Channel>>,
    /// All of them, and those that the guardian has not heard of.
    targets: Lock<(HashMap<pid_t, Entry>, Vec<Entry>)>,
}

/// What only the guardian uses.
#[derive(Default)]
struct Rounds {
    /// Each with the time from which it is due.
    targets: Vec<(Entry, Next)>,
    rules: Box<Rules>,
    next_search: u64,
    pace: pace::Pace,
}

struct Sampler {
    threads: Arc<Threads>,
    frequency: f64,
    /// Under `cali-run` sampling begins with the program, and what the process ran before `exec` has its own output.
    has_launcher: bool,
    rounds: Lock<Rounds>,
    _shares: [Option<Share>; 2],
}

/// The samples of each thread in a second.
pub(crate) fn frequency(settings: &settings::Settings) -> f64 {
    let is_valid = |frequency: &f64| (1.0..=10_000.0).contains(frequency);
    settings.parsed(&FREQUENCY, "1 to 10000", |text| text.parse().ok().filter(is_valid))
}

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    let (runtime, settings) = (setup.runtime, setup.settings);
    let frequency = frequency(settings);
    let (period, kernel_tick) = ((1e9 / frequency) as u64, tasks::kernel_tick());
    let (counts_waiting, has_paths) =
        (settings.choice(&CLOCK, &["wall", "cpu"]) == 0, crate::callpath::SPEC.is_in(setup));
    crate::code::keep_addresses_unique(runtime)?;
    crate::code::own::find();
    crate::code::bypass_thread_sanitizer();
    crate::interpose::provide_signal_stacks(runtime);
    let shares = [
        Some(threads::ENTRY_DEMAND.join(runtime, &[threads::HOOK])?),
        counts_waiting.then(|| yields::DEMAND.join(runtime, yields::HOOKS)).transpose()?,
    ];
    let timeline = counts_waiting.then(|| Timeline::if_wanted(setup)).flatten();
    let (has_states, folds_mpi) = (settings.flag(&STATES) || timeline.is_some(), settings.flag(&FOLD_MPI));
    let shared = Shared {
        runtime,
        pc: crate::symbollookup::address_attribute(runtime, PC, Properties::AS_VALUE).id(),
        period,
        interval: pace::least_interval(period).into(),
        timer_interval: Some((period / 4).max(period.min(USUAL_TIMER_INTERVAL)))
            .filter(|&time| time > kernel_tick)
            .unwrap_or(LEAST_TIMER_INTERVAL),
        kernel_tick,
        counts_waiting,
        counts_idle_threads: settings.flag(&IDLE_THREADS),
        runtimes: stacks::Runtimes::new(settings.text(&RUNTIMES)),
        states: has_states.then(|| States { labels: states::labels(runtime), wrappers: IoWrappers::find() }),
        timeline,
        folds_mpi,
        depth: if has_paths || has_states || folds_mpi { MOST_FRAMES } else { 1 },
        has_names: crate::symbollookup::SPEC.is_in(setup),
        shows_python: crate::symbollookup::shows_python(setup),
        shows_library: has_paths && !crate::callpath::skips_internal(setup),
        names_threads: crate::pthread::SPEC.is_in(setup),
        thread_id: crate::trace::thread_attribute(setup).map(Attribute::id),
        queue_time: 0.into(),
        is_crowded: false.into(),
        last_look: clock::monotonic().into(),
        last_wait: clock::monotonic().into(),
        masks: Default::default(),
        strays: Lock::default(),
    };
    let threads = Threads { shared, channel_id: setup.id, channel: OnceLock::new(), targets: Lock::default() };
    let has_launcher = std::env::var_os(settings::RUN_LOG.name).is_some_and(|log| !log.is_empty());
    Ok(Box::new(Sampler {
        threads: Arc::new(threads),
        frequency,
        has_launcher,
        rounds: Lock::default(),
        _shares: shares,
    }))
}

impl Threads {
    fn channel(&self) -> Option<Arc<Channel>> {
        if self.channel.get().is_none() {
            _ = self.channel.set(Arc::downgrade(&self.shared.runtime.channel(self.channel_id)?));
        }
        self.channel.get()?.upgrade()
    }

    /// A thread's target, which is made if it is new.
    fn target(&self, id: pid_t) -> Option<Entry> {
        let (all, new) = &mut *self.targets.unless_abandoned()?;
        let make = || {
            let target = Arc::new(Lock::new(Target::new(&self.shared, id)));
            new.push(target.clone());
            target
        };
        Some(all.entry(id).or_insert_with(make).clone())
    }

    fn all(&self) -> Vec<Entry> {
        self.targets.unless_abandoned().map(|targets| targets.0.values().cloned().collect()).unwrap_or_default()
    }

    /// Makes targets for the threads that have none.
    fn search(&self) {
        let own = descriptors::own_threads();
        let known = self.targets.lock().0.len() + own.iter().filter(|&&id| id != 0).count();
        if tasks::count() != Some(known) {
            let listed = descriptors::try_privately(tasks::list).unwrap_or_default();
            let own = descriptors::own_threads();
            // The life of one that has never had a CPU has not begun.
            let has_begun = |id: &pid_t| !own.contains(id) && tasks::cpu_time(*id).is_some_and(|time| time > 0);
            listed.into_iter().filter(has_begun).for_each(|id| drop(self.target(id)));
        }
    }
}

impl Service for Sampler {
    fn declare(&self) -> Declaration {
        Declaration {
            samples: Samples::Announced,
            tick: Some(Duration::from_nanos(self.threads.shared.interval())),
            ..Declaration::default()
        }
    }

    fn tick(&self, channel: &Channel) -> Option<Duration> {
        let (shared, rounds, now) = (&self.threads.shared, &mut *self.rounds.lock(), clock::monotonic());
        let stop = if shared.counts_waiting { rounds.pace.stop(now, shared.interval(), channel.paused()) } else { 0 };
        crate::code::jit::follow();
        if now >= rounds.next_search {
            self.threads.search();
            rounds.next_search = now + SEARCH_INTERVAL;
        }
        let Rounds { targets, rules, next_search, .. } = rounds;
        targets.extend(self.threads.targets.lock().1.drain(..).map(|target| (target, Next::At(0))));
        shared.is_crowded.store(targets.len() > FEW_THREADS, Relaxed);
        // A thread that has its own lock may be waiting for a CPU, and the others must not wait with it.
        for (target, next) in targets.iter_mut().filter(|(_, next)| !matches!(*next, Next::At(time) if time > now)) {
            *next = target.try_lock().map_or(Next::At(0), |mut target| target.look(shared, channel, stop));
        }
        if targets.iter().any(|(_, next)| matches!(next, Next::WithFiles(_))) {
            descriptors::try_privately(|| {
                for (target, next) in targets.iter_mut() {
                    let Next::WithFiles(questions) = *next else { continue };
                    let findings = Findings::gather(questions, shared, rules);
                    *next = target.try_lock().map_or(Next::At(0), |mut own| own.finish_look(shared, channel, findings));
                }
            });
        }
        for (gone, _) in targets.extract_if(.., |(_, next)| *next == Next::Never) {
            let id = gone.lock().id;
            self.threads.targets.lock().0.remove(&id);
            // The last search may have counted it in place of a new one.
            *next_search = 0;
        }
        shared.last_look.store(clock::monotonic(), Relaxed);
        shared
            .interval
            .store(rounds.pace.end_round(shared.period, channel.paused(), shared.last_wait.load(Relaxed)), Relaxed);
        Some(Duration::from_nanos(shared.interval()))
    }

    fn for_thread(&self) -> Option<Box<dyn ThreadService>> {
        let threads = self.threads.clone();
        Some(Box::new(Collector { threads, own: None, region: None, strays: Vec::new() }))
    }

    fn drain(&self, cause: Cause) {
        let Some(channel) = self.threads.channel().filter(|_| cause != Cause::Checkpoint) else { return };
        for target in self.threads.all() {
            if let Some(mut target) = target.unless_abandoned() {
                target.settle(&self.threads.shared, &channel);
            }
        }
    }

    fn describe(&self, flush: &Flush<'_>, description: &mut Description) {
        description.add("sample.frequency", Value::Int(self.frequency.round() as i64), &[]);
        // A linked program is sampled only from its first call to the library.
        if let Some([wall, cpu]) = flush.time_before_start() {
            let time = match self.threads.shared.counts_waiting {
                _ if self.has_launcher => Duration::ZERO,
                true => wall,
                false => cpu,
            };
            description.add_changing(globals::UNRECORDED, Value::Double(time.as_secs_f64()));
        }
    }

    fn forked(&self) {
        let (targets, _) = std::mem::take(&mut *self.threads.targets.lock());
        targets.values().for_each(|target| target.lock().forked());
        self.threads.shared.strays.lock().clear();
        self.threads.shared.last_wait.store(clock::monotonic(), Relaxed);
        *self.rounds.lock() = Rounds::default();
    }
}

/// Takes the samples of its own thread or, for the stand-in, those that no thread can.
struct Collector {
    threads: Arc<Threads>,
    own: Option<Entry>,
    /// From the first sample that is asked for until the last: the thread's innermost region.
    region: Option<NodeId>,
    /// For the stand-in: those that are left in this round, the oldest last.
    strays: Vec<Sample>,
}

impl Collector {
    fn next_own(&mut self, innermost: Option<NodeId>) -> Option<Sample> {
        let (shared, mut target) = (&self.threads.shared, self.own.as_ref()?.unless_abandoned()?);
        if self.region.is_none() {
            let region = innermost.unwrap_or(NO_NODE);
            target.before_change(shared, &*self.threads.channel()?, region);
            self.region = Some(region);
        }
        let next = target.next_sample(shared, self.region);
        self.region = self.region.filter(|_| next.is_some());
        next
    }

    fn next_stray(&mut self) -> Option<Sample> {
        if self.strays.is_empty() {
            self.strays.extend(self.threads.shared.strays.unless_abandoned()?.drain(..).rev());
        }
        self.strays.pop()
    }
}

impl ThreadService for Collector {
    fn start(&mut self, thread: &'static Thread, _: CallContext) {
        self.own = thread.id().and_then(|id| {
            let (target, channel) = (self.threads.target(id)?, self.threads.channel()?);
            target.unless_abandoned()?.start(&self.threads.shared, &channel, thread);
            Some(target)
        });
    }

    fn next_sample(&mut self, sample: &mut Sample, is_stand_in: bool) -> bool {
        let next = if is_stand_in { self.next_stray() } else { self.next_own(sample.region) };
        next.map(|next| *sample = next).is_some()
    }
}

impl Drop for Collector {
    fn drop(&mut self) {
        let Some(mut target) = self.own.as_ref().and_then(|own| own.unless_abandoned()) else { return };
        match self.threads.channel.get().and_then(Weak::upgrade).filter(|_| target.id == os::thread_id()) {
            Some(channel) => target.end(&self.threads.shared, &channel),
            None => target.thread = None,
        }
    }
}
