//! The mpi_time service: the *useful time*, which is that outside MPI, of each snapshot and of the whole rank.
//!
//! A hook runs its thread's stopwatch during a call. That makes no snapshot and no region, so a channel's filters and
//! rows stay as they are. Until the runtime has started, the main thread has a stopwatch of this module's.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use caliper_core::clock::{self, Clock, Ticks, TimeUnit};
use caliper_core::lock::Lock;
use caliper_core::{
    Amender, Attribute, CallContext, Declaration, Description, Field, Flush, HookNotice, Runtime, Service, Setup,
    Stopwatch, Thread, ThreadService, Topic, Unmeasured, launch, os, process, tls, uptime,
};
use caliper_format::{Properties, RecordBuf, Value};
use caliper_profile::ranks::globals;

use super::table::Function;
use crate::ServiceSpec;
use crate::code::{self, hooks::Hook};

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "mpi_time",
    description: "Adds mpi.useful.ns, the time outside MPI since the thread's previous snapshot, and the globals mpi.elapsed, mpi.useful and mpi.host for the run between MPI_Init and MPI_Finalize.",
    create,
    start_early,
    measures: &[USEFUL],
    ..ServiceSpec::PLAIN
};

const USEFUL: &str = "mpi.useful.ns";
/// Programs call these in their innermost loops, and they only give a number.
const UNTIMED: [&str; 4] = ["MPI_Comm_rank", "MPI_Comm_size", "MPI_Wtick", "MPI_Wtime"];
/// A main thread that is on a CPU for less than this share of its time outside MPI only waits for other threads.
const IDLE_SHARE: f64 = 0.1;
/// Threads that are in MPI for more than this share of the run, and beside the main thread's calls, only listen.
const LISTENING_SHARE: f64 = 0.8;

static TURNS: Topic = Topic("the start and the end of MPI");
/// How many channels have the service, with one more if the environment's will.
static DEMAND: AtomicUsize = AtomicUsize::new(0);
static CLOCK: OnceLock<&'static Clock> = OnceLock::new();
/// The main thread, for as long as [`EARLY`] has all its time in MPI. That counts nanoseconds.
static EARLY_THREAD: AtomicUsize = AtomicUsize::new(0);
static EARLY: Stopwatch = Stopwatch::new();
/// The kernel's number for the *main thread*, which is the one that has called `MPI_Init`, if that has been seen.
static MAIN_ID: AtomicI32 = AtomicI32::new(0);
static MAIN_WATCH: AtomicPtr<Stopwatch> = AtomicPtr::new(std::ptr::null_mut());
/// Whether the main thread has been in MPI during a call of another.
static HAS_OVERLAP: AtomicBool = AtomicBool::new(false);
/// The nanoseconds of the process's life at the end of `MPI_Init` and at the start of `MPI_Finalize`.
static SPAN: [AtomicU64; 2] = [AtomicU64::new(0), AtomicU64::new(u64::MAX)];

/// What the thread that calls MPI tells its channels.
#[derive(Clone, Copy)]
pub(super) enum Turn {
    Started,
    Ending,
}

/// Whether the program has MPI, or its launcher suggests that it will load one.
pub fn is_expected() -> bool {
    launch::launched_rank().is_some() || code::definition("PMPI_Init").is_some()
}

fn hooks() -> Vec<&'static Hook> {
    super::callers::hooks(|function| !UNTIMED.contains(&function.name.as_str()))
}

fn start_early() {
    if is_expected() && DEMAND.load(Relaxed) == 0 && CLOCK.get().is_none() && code::watch(None, &hooks()).is_ok() {
        EARLY_THREAD.store(os::thread_identity(), Relaxed);
        DEMAND.fetch_add(1, Relaxed);
    }
}

/// A stopwatch that runs, with its clock unless it is [`EARLY`], and the time of its start.
#[derive(Clone, Copy)]
pub(super) struct Timing(&'static Stopwatch, Option<&'static Clock>, Ticks);

/// At the begin of a call.
#[inline(always)]
pub(super) fn start(function: &Function) -> Option<Timing> {
    (DEMAND.load(Relaxed) > 0).then_some(())?;
    let thread = tls::thread().filter(|thread| !thread.is_stale() && EARLY_THREAD.load(Relaxed) == 0);
    let (watch, clock) = match thread.zip(CLOCK.get()) {
        Some((thread, &clock)) => (&thread.stopwatch, Some(clock)),
        None => prepare(function)?,
    };
    Some(Timing::start(watch, clock))
}

/// A thread catches up with its channels first, so that no call lies between a pause and its hearing of that.
#[cold]
fn prepare(function: &Function) -> Option<(&'static Stopwatch, Option<&'static Clock>)> {
    let Some(&clock) = CLOCK.get() else {
        let is_timed = EARLY_THREAD.load(Relaxed) == os::thread_identity() && !function.shape.is_turn();
        return is_timed.then_some((&EARLY, None));
    };
    EARLY_THREAD.store(0, Relaxed);
    code::observe(CallContext::Caller, |_| ());
    Some((&tls::thread()?.stopwatch, Some(clock)))
}

impl Timing {
    /// In ticks, or 0 before the runtime has started.
    #[inline(always)]
    pub fn began(self) -> Ticks {
        self.1.map_or(0, |_| self.2)
    }

    #[inline(always)]
    fn start(watch: &'static Stopwatch, clock: Option<&'static Clock>) -> Timing {
        let now = clock.map_or_else(clock::monotonic, Clock::now);
        watch.start(now);
        Timing(watch, clock, now)
    }
}

/// At the end of a call.
#[inline(always)]
pub(super) fn stop(timing: Option<Timing>) {
    let Some(Timing(watch, clock, began)) = timing else { return };
    watch.stop(clock.map_or_else(clock::monotonic, Clock::now));
    // SAFETY: a thread's stopwatch is never freed.
    let main = unsafe { MAIN_WATCH.load(Relaxed).as_ref() }.filter(|&main| !std::ptr::eq(main, watch));
    if main.is_some_and(|main| clock.is_some() && !HAS_OVERLAP.load(Relaxed) && main.has_run_since(began)) {
        HAS_OVERLAP.store(true, Relaxed);
    }
}

/// Counts the library's own waiting for other ranks as time in MPI, or a rank that is early would seem to have worked.
pub(super) fn while_meeting<R>(meet: impl FnOnce() -> R) -> R {
    let timing = tls::thread().zip(CLOCK.get()).map(|(thread, clock)| Timing::start(&thread.stopwatch, Some(clock)));
    let result = meet();
    stop(timing);
    result
}

/// After `MPI_Init`, and before `MPI_Finalize`.
pub(super) fn note(turn: Turn) {
    tls::guarded(|| SPAN[turn as usize].store(uptime::elapsed().as_nanos() as u64, Relaxed));
    if matches!(turn, Turn::Started) {
        MAIN_ID.store(os::thread_id(), Relaxed);
        _ = EARLY_THREAD.fetch_update(Relaxed, Relaxed, |early| (early != 0).then(os::thread_identity));
    }
    if CLOCK.get().is_some() {
        code::observe(CallContext::Caller, |state| state.notify(|channel, _| channel.plan.has(&TURNS), &turn));
    }
}

/// The ticks in MPI between its start and its end.
#[derive(Clone, Default)]
struct InMpi {
    main: Ticks,
    others: Ticks,
    /// The states of the other threads that have had any. Threads that follow each other have the same.
    states: BTreeSet<usize>,
}

struct Shared {
    clock: &'static Clock,
    incoming: Lock<InMpi>,
    /// The main thread's CPU time when the measuring of the run began.
    main_cpu: Lock<Duration>,
}

fn main_thread_id() -> libc::pid_t {
    Some(MAIN_ID.load(Relaxed)).filter(|id| *id != 0).unwrap_or_else(os::main_thread_id)
}

fn main_thread_cpu() -> Duration {
    os::cpu_time_of(main_thread_id()).unwrap_or_default()
}

struct MpiTime {
    shared: Arc<Shared>,
    attribute: &'static Attribute,
    sealed: Lock<InMpi>,
    /// The time in MPI before the channel was created, if that is known.
    early: Option<Duration>,
}

/// For a program without MPI, whose marks it would only slow down.
struct Absent;

fn not_seen() -> Option<Unmeasured> {
    super::world().is_none().then(|| Unmeasured::new(SPEC.measures, "the program has not been seen to start MPI"))
}

impl Service for Absent {
    fn declare(&self) -> Declaration {
        Declaration::default()
    }

    fn unmeasured(&self) -> Option<Unmeasured> {
        not_seen().or_else(|| Some(Unmeasured::new(SPEC.measures, "MPI was loaded later, and by no known launcher")))
    }
}

/// Has hooks run each thread's stopwatch.
pub(crate) fn time_calls(runtime: &'static Runtime) -> Result<(), String> {
    CLOCK.get_or_init(|| &runtime.clock);
    code::watch(Some(runtime), &hooks())?;
    DEMAND.fetch_add(1, Relaxed);
    Ok(())
}

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    if !is_expected() {
        return Ok(Box::new(Absent));
    }
    let (runtime, clock) = (setup.runtime, &setup.runtime.clock);
    time_calls(runtime)?;
    Ok(Box::new(MpiTime {
        shared: Arc::new(Shared { clock, incoming: Lock::default(), main_cpu: Lock::new(main_thread_cpu()) }),
        attribute: runtime.tree.create_time_attribute(USEFUL, TimeUnit::Nanoseconds, Properties::AGGREGATABLE),
        sealed: Lock::default(),
        early: (EARLY_THREAD.load(Relaxed) != 0).then(|| Duration::from_nanos(EARLY.read(clock::monotonic))),
    }))
}

impl Drop for MpiTime {
    fn drop(&mut self) {
        DEMAND.fetch_sub(1, Relaxed);
    }
}

impl MpiTime {
    /// The time between the start and the end of MPI that the data stands for, and the rank's time in MPI.
    fn of_rank(&self, flush: &Flush<'_>) -> Option<[Duration; 2]> {
        let [started, ending] =
            SPAN.each_ref().map(|time| Duration::from_nanos(time.load(Relaxed)).saturating_sub(flush.origin()[0]));
        let ([lead_in, _], own) = (flush.lead_in(), self.sealed.unless_abandoned()?.clone());
        let early = self.early.filter(|_| !lead_in.is_zero());
        let started = if early.is_some() { started } else { started.max(lead_in) };
        let within = |[from, until]: [Duration; 2]| until.min(ending).saturating_sub(from.max(started));
        let elapsed: Duration = flush.collected().into_iter().map(within).sum();
        let time = |ticks| Duration::from_nanos(flush.rate.nanoseconds(ticks));
        let (main, others) =
            (time(own.main) + early.unwrap_or_default(), time(own.others / own.states.len().max(1) as u64));
        // MPI mostly polls, so that its time is CPU time.
        let busy = main_thread_cpu().saturating_sub(*self.shared.main_cpu.unless_abandoned()? + time(own.main));
        let is_idle = busy < elapsed.saturating_sub(main).mul_f64(IDLE_SHARE);
        let only_listen = HAS_OVERLAP.load(Relaxed) && others > elapsed.mul_f64(LISTENING_SHARE);
        Some([elapsed, elapsed.min(if is_idle && !only_listen { main + others } else { main })])
    }
}

impl Service for MpiTime {
    fn declare(&self) -> Declaration {
        Declaration {
            fields: vec![Field::Level(self.attribute)],
            hears_hooks: true,
            ..Declaration::of_topics([&TURNS])
        }
    }

    fn for_thread(&self) -> Option<Box<dyn ThreadService>> {
        Some(Box::new(Laps { shared: self.shared.clone(), thread: None, marks: [0; 2], stops: [None; 2] }))
    }

    fn seal(&self) {
        if let Some((mut sealed, incoming)) =
            self.sealed.unless_abandoned().zip(self.shared.incoming.unless_abandoned())
        {
            sealed.clone_from(&incoming);
        }
    }

    /// Where MPI's calls have not been seen, all time would seem useful.
    fn amender<'a>(&'a self, flush: &'a Flush<'_>) -> Option<Amender<'a>> {
        not_seen()?;
        Some(Box::new(|record: &mut RecordBuf| {
            let whole = std::mem::take(record);
            record.assign(whole.view(), |id| !flush.runtime.tree.attribute(id).name.ends_with(USEFUL));
        }))
    }

    fn describe(&self, flush: &Flush<'_>, description: &mut Description) {
        if let Some([elapsed, in_mpi]) = super::world().and_then(|_| self.of_rank(flush)) {
            description.add_changing(globals::ELAPSED, Value::Double(elapsed.as_secs_f64()));
            description.add_changing(globals::USEFUL, Value::Double((elapsed - in_mpi).as_secs_f64()));
            description.add_changing(globals::HOST, process::System::now().host.as_str().into());
        }
    }

    fn unmeasured(&self) -> Option<Unmeasured> {
        not_seen()
    }

    fn clear(&self) {
        let (sealed, mut incoming) = (std::mem::take(&mut *self.sealed.lock()), self.shared.incoming.lock());
        (incoming.main, incoming.others) =
            (incoming.main.saturating_sub(sealed.main), incoming.others.saturating_sub(sealed.others));
        *self.shared.main_cpu.lock() = main_thread_cpu();
    }

    fn forked(&self) {
        (*self.sealed.lock(), *self.shared.incoming.lock()) = Default::default();
    }
}

/// What one channel has had of a thread's stopwatch.
struct Laps {
    shared: Arc<Shared>,
    thread: Option<&'static Thread>,
    /// The readings at the previous snapshot and at the previous handing over, without the channel's pauses.
    marks: [Ticks; 2],
    /// The readings at the start of a pause, and at that of `MPI_Finalize`.
    stops: [Option<Ticks>; 2],
}

impl Laps {
    #[inline]
    fn read(&self, now: impl FnOnce() -> Ticks) -> Ticks {
        self.stops[0].unwrap_or_else(|| self.thread.map_or(0, |thread| thread.stopwatch.read(now)))
    }

    fn note_if_main(&self) {
        if let Some(thread) = self.thread.filter(|thread| thread.id() == Some(main_thread_id())) {
            MAIN_WATCH.store(std::ptr::from_ref(&thread.stopwatch).cast_mut(), Relaxed);
        }
    }

    fn read_now(&self) -> Ticks {
        self.read(|| self.shared.clock.now())
    }
}

impl ThreadService for Laps {
    fn start(&mut self, thread: &'static Thread, _: CallContext) {
        let before = self.stops[0].take().or(self.thread.replace(thread).is_none().then_some(0));
        let skipped = before.map_or(0, |before| self.read_now().saturating_sub(before));
        self.marks = self.marks.map(|mark| mark + skipped);
        // The runtime of a rank that never marks starts only in `MPI_Finalize`.
        let has_ended = SPAN[Turn::Ending as usize].load(Relaxed) != u64::MAX;
        self.stops[1] = self.stops[1].map(|stop| stop + skipped).or_else(|| has_ended.then(|| self.read_now()));
        self.note_if_main();
    }

    fn pause(&mut self) {
        self.stops[0] = Some(self.read_now());
    }

    fn level(&mut self, [previous, now]: [Ticks; 2]) -> u64 {
        let reading = self.read(|| now).max(self.marks[0]);
        now.saturating_sub(previous).saturating_sub(reading - std::mem::replace(&mut self.marks[0], reading))
    }

    fn peek_level(&self, [previous, now]: [Ticks; 2]) -> Option<u64> {
        Some(now.saturating_sub(previous).saturating_sub(self.read(|| now).saturating_sub(self.marks[0])))
    }

    fn on_hook_event(&mut self, notice: &mut HookNotice<'_>) {
        match notice.news.downcast_ref() {
            Some(Turn::Started) => {
                self.marks[1] = self.read_now();
                self.note_if_main();
                // A checkpoint may have taken a part of `MPI_Init`.
                (*self.shared.incoming.lock(), *self.shared.main_cpu.lock()) = (InMpi::default(), main_thread_cpu());
            }
            Some(Turn::Ending) => self.stops[1] = Some(self.read_now()),
            None => {}
        }
    }

    fn hand_over(&mut self) {
        let reading = self.stops[1].unwrap_or_else(|| self.read_now()).max(self.marks[1]);
        let ticks = reading - std::mem::replace(&mut self.marks[1], reading);
        let Some(mut all) = self.shared.incoming.unless_abandoned().filter(|_| ticks > 0) else { return };
        if self.thread.and_then(Thread::id) == Some(main_thread_id()) {
            all.main += ticks;
        } else {
            all.others += ticks;
            all.states.extend(self.thread.map(|thread| std::ptr::from_ref(thread).addr()));
        }
    }
}
