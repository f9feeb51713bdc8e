//! Services whose numbers are those of a whole process or host, and come from another library: mpit, papi, pcp and variorum.
//!
//! Rule: each increment of a counter is in one snapshot, whichever thread takes the next. So sums over regions and
//! threads are true, and a snapshot has nothing from before its thread's previous one.
//!
//! A [`Source`] is read only in calls that the program makes: at marks, where MPI starts and ends, at flushes, and when
//! `exit` begins. A snapshot that is taken anywhere else gets what has been read until then.

mod count;
pub(crate) mod exit;
pub(crate) mod guest;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use caliper_core::lock::Lock;
use caliper_core::os::{self, KeepErrno, NoCancellation};
use caliper_core::{
    Amender, CallContext, Cause, Flush, Moment, RecordSink, Service, Setup, SharedTree, State, Unmeasured, tls, warn,
};
use caliper_format::measure::Measure;
use caliper_format::{NodeId, Properties, RecordBuf, Type, Value};
pub(crate) use count::{Count, plus};

/// The numbers of another library.
pub(crate) trait Source: Send {
    /// Adds how the counters have grown since the previous call, and the present levels.
    fn read(&mut self, readings: &mut Readings);

    /// Why it has not been read, or not until the end: what follows "because".
    fn failure(&self) -> Option<String>;

    /// In the child of a `fork`: whether it goes on, with numbers that are the child's own.
    fn forked(&mut self) -> bool {
        false
    }
}

/// What the next snapshot gets, by attribute.
#[derive(Default)]
pub(crate) struct Readings(BTreeMap<u32, Value<'static>>);

impl Readings {
    /// Adds to an increment.
    pub fn add(&mut self, attribute: NodeId, growth: Value<'static>) {
        self.0.entry(attribute.0).and_modify(|sum| *sum = plus(*sum, growth)).or_insert(growth);
    }

    /// Replaces a level.
    pub fn set(&mut self, attribute: NodeId, level: Value<'static>) {
        self.0.insert(attribute.0, level);
    }
}

/// An attribute that `aggregate` keeps statistics of, and whose meaning only the other library knows.
pub(crate) fn create_metric(tree: &SharedTree, value_type: Type, measure: &Measure) -> NodeId {
    let properties = Properties::AGGREGATABLE | Properties::AS_VALUE | Properties::SKIP_EVENTS | Properties::THREAD;
    tree.create_attribute(measure.quantity.as_bytes(), value_type, properties, &tree.metadata_of(Some(measure))).id()
}

struct Gauge {
    source: Box<dyn Source>,
    readings: Readings,
    /// Whether the next reading has counts from a time in which the channel was stopped.
    is_stale: bool,
}

impl Gauge {
    fn read(&mut self) {
        if !HAS_EXITED.load(Ordering::Relaxed) {
            let (_errno, _cancellation) = (KeepErrno::now(), NoCancellation::now());
            os::on_own_stack(|| self.source.read(&mut self.readings));
        }
        if std::mem::take(&mut self.is_stale) {
            self.readings.0.clear();
        }
    }
}

struct Shared {
    gauge: Lock<Gauge>,
    /// The child of a `fork` would count its parent's numbers again.
    process: AtomicU32,
}

impl Shared {
    fn with<R>(&self, may_wait: bool, act: impl FnOnce(&mut Gauge) -> R) -> Option<R> {
        (self.process.load(Ordering::Relaxed) == std::process::id()).then_some(())?;
        os::hold_signals();
        // The holder may be waiting for the dynamic linker, whose lock a constructor with marks has.
        let mut gauge = if may_wait { self.gauge.unless_stuck() } else { self.gauge.try_lock() }?;
        Some(act(&mut gauge))
    }
}

static ALL: Lock<Vec<Weak<Shared>>> = Lock::new(Vec::new());
static HAS_EXITED: AtomicBool = AtomicBool::new(false);

/// Reads every source, for the snapshots that follow. The caller may call C code that allocates.
pub(crate) fn read_all() {
    let all = ALL.try_lock().map(|all| Vec::from_iter(all.iter().filter_map(Weak::upgrade)));
    for shared in all.into_iter().flatten() {
        shared.with(true, Gauge::read);
    }
}

extern "C" fn read_for_the_last_time() {
    // A signal handler may have called `exit` in the middle of a reading.
    if !tls::is_inside() {
        tls::on_own_stack(read_all);
    }
    HAS_EXITED.store(true, Ordering::Relaxed);
}

/// The service around a [`Source`].
pub(crate) struct Meter {
    shared: Arc<Shared>,
    name: &'static str,
    measures: &'static [&'static str],
    channel: u64,
    /// The channel's inactive time when a thread last found it active, or [`NEVER`].
    paused: AtomicU64,
    has_warned: AtomicBool,
    /// Makes what adds to the records of a flush.
    pub amender: Option<fn(&'static SharedTree) -> Amender<'static>>,
}

const NEVER: u64 = u64::MAX;

impl Meter {
    /// Counters start from their present values.
    pub fn new(setup: &Setup<'_>, spec: &crate::ServiceSpec, source: impl Source + 'static) -> Meter {
        let gauge = Gauge { source: Box::new(source), readings: Readings::default(), is_stale: false };
        let shared = Arc::new(Shared { gauge: Lock::new(gauge), process: std::process::id().into() });
        let mut all = ALL.lock();
        if all.is_empty() {
            exit::before_main_thread_exits(read_for_the_last_time);
            exit::before_earlier_handlers(read_for_the_last_time);
        }
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(&shared));
        let (name, measures, channel) = (spec.name, spec.measures, setup.id);
        Meter { shared, name, measures, channel, paused: NEVER.into(), has_warned: false.into(), amender: None }
    }

    fn failure(&self) -> Option<String> {
        self.shared.with(false, |gauge| gauge.source.failure())?
    }
}

impl Service for Meter {
    fn on_thread_activate(&self, state: &mut State) {
        let own = state.active_channels().find(|(channel, _)| channel.id == self.channel);
        let Some(paused) = own.map(|(channel, _)| channel.paused()) else { return };
        let (before, is_caller) =
            (self.paused.swap(paused, Ordering::Relaxed), state.call_context() == CallContext::Caller);
        // A program without marks is first seen at its end.
        if before != paused && (is_caller || before != NEVER) {
            self.shared.with(is_caller, |gauge| {
                gauge.is_stale = true;
                if is_caller {
                    gauge.read();
                }
            });
        }
    }

    fn measure(&self, moment: &mut Moment<'_>, snapshot: &mut RecordBuf) {
        if moment.defers_readings {
            return;
        }
        let is_caller = moment.context == CallContext::Caller;
        self.shared.with(is_caller, |gauge| {
            if is_caller {
                gauge.read();
            }
            gauge.readings.0.iter().for_each(|(&attribute, &value)| snapshot.push(NodeId(attribute), value));
            if moment.is_kept {
                gauge.readings.0.clear();
            }
        });
    }

    fn records(&self, flush: &Flush<'_>, _: &mut u64, _: &mut dyn RecordSink) {
        if let Some(cause) = self.failure().filter(|_| flush.cause != Cause::Checkpoint)
            && !self.has_warned.swap(true, Ordering::Relaxed)
        {
            warn!("{}: the {} service lacks values, because {cause}", flush.channel.name, self.name);
        }
    }

    fn amender<'a>(&'a self, flush: &'a Flush<'_>) -> Option<Amender<'a>> {
        Some(self.amender?(flush.runtime.tree))
    }

    fn forked(&self) {
        if let Some(mut gauge) = self.shared.gauge.try_lock()
            && gauge.source.forked()
        {
            gauge.readings.0.clear();
            self.shared.process.store(std::process::id(), Ordering::Relaxed);
        }
    }

    fn unmeasured(&self) -> Option<Unmeasured> {
        Some(Unmeasured { attributes: self.measures, cause: self.failure()?, is_told: true })
    }
}
