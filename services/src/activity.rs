//! The activity service: what the elapsed time of the process was spent on, interval by interval.
//!
//! The sampler tells it of all the time that it pays to places, before that is rounded to periods. The main thread leads,
//! and where that is blocked, the others' time counts. Any thread may call, but no signal handler.

use std::sync::{Arc, Weak};

use caliper_core::lock::Lock;
use caliper_core::{Declaration, Flush, RecordSink, Service, Setup, clock, descriptors, os, uptime};
use caliper_format::{Properties, RecordBuf, Type, Value};
use caliper_profile::overview::{Activity, Interval, Part, names};

use crate::ServiceSpec;

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "activity",
    description: "Gives records whose activity.time adds up to the elapsed time, by interval and by activity.part: compute, mpi, io, blocked or waiting_for_cpu. It needs sampler with the wall clock, and turns CALI_SAMPLER_STATES on.",
    create,
    measures: &["activity."],
    ..ServiceSpec::PLAIN
};

/// Data that begins within so long of the start of the process is of all its life.
const SLACK: std::time::Duration = std::time::Duration::from_millis(10);

fn seconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e9
}

/// The seconds for which the main thread has waited in a run queue, if the kernel counts them.
fn main_thread_queued() -> Option<f64> {
    let counts = descriptors::read("/proc/self/schedstat").ok()?;
    str::from_utf8(&counts).ok()?.split_whitespace().nth(1)?.parse().ok().map(seconds)
}

#[derive(Clone, Default)]
struct Threads {
    /// The start of both activities by the monotonic clock, in nanoseconds as are the next.
    origin: u64,
    /// The main thread's running and runnable time that the sampler has told of.
    told: [u64; 2],
    /// Its CPU time at the latest flush.
    used: u64,
    main: Activity,
    others: Activity,
}

impl Threads {
    fn from_now() -> Threads {
        Threads { origin: clock::monotonic(), ..Threads::default() }
    }
}

/// What the sampler of one channel tells this service.
pub(crate) struct Timeline(Lock<Threads>);

/// By the id of the channel.
static TIMELINES: Lock<Vec<(u64, Weak<Timeline>)>> = Lock::new(Vec::new());

impl Timeline {
    /// For the sampler, which is created first: a timeline if the channel has this service.
    pub fn if_wanted(setup: &Setup<'_>) -> Option<Arc<Timeline>> {
        let timeline = SPEC.is_in(setup).then(|| Arc::new(Timeline(Lock::new(Threads::from_now()))))?;
        TIMELINES.lock().push((setup.id, Arc::downgrade(&timeline)));
        Some(timeline)
    }

    /// Adds a stretch of a thread's life, by the monotonic clock: the nanoseconds of its parts, and how many of
    /// them it was running and runnable.
    pub fn add(&self, is_main: bool, span: [u64; 2], parts: [(Part, u64); 3], [running, runnable]: [u64; 2]) {
        let Some(mut threads) = self.0.unless_abandoned() else { return };
        let span = span.map(|time| seconds(time.saturating_sub(threads.origin)));
        if is_main {
            threads.told = [threads.told[0] + running, threads.told[1] + runnable];
        }
        let activity = if is_main { &mut threads.main } else { &mut threads.others };
        parts.into_iter().for_each(|(part, time)| activity.add(span, part, seconds(time)));
    }

    /// The whole process's, from its start until the flush.
    fn of_process(&self, flush: &Flush<'_>) -> Option<Activity> {
        let threads = self.0.unless_abandoned()?.clone();
        let (elapsed, collected) = (flush.elapsed().as_secs_f64(), flush.collected());
        let [origin, origin_cpu] = flush.origin().map(|time| time.as_secs_f64());
        let start = uptime::elapsed().as_secs_f64() - seconds(clock::monotonic() - threads.origin);
        let start = if origin > 0.0 { (start - origin).max(0.0) } else { start };
        let [mut main, others] = [threads.main, threads.others].map(|own| {
            let mut shifted = Activity::default();
            shifted.add_all(&own, start, elapsed.max(start));
            shifted
        });

        let [lead_in, lead_in_cpu] = flush.lead_in().map(|time| time.as_secs_f64());
        main.add([0.0, lead_in], Part::Compute, lead_in_cpu.min(lead_in));
        // The kernel's counts tell what the sampler has not seen, unless that may have been in a pause.
        let ([running, runnable], is_whole) =
            (threads.told.map(seconds), origin == 0.0 && collected.len() == 1 && collected[0][0] < SLACK);
        let queued = if is_whole { (main_thread_queued().unwrap_or(0.0) - runnable).max(0.0) } else { 0.0 };
        let queued_before = queued.min(lead_in - lead_in_cpu).max(0.0);
        main.add([0.0, lead_in], Part::WaitingForCpu, queued_before);
        main.add([0.0, lead_in], Part::Blocked, lead_in - lead_in_cpu - queued_before);

        let (mut pauses, mut end) = (Activity::default(), 0.0);
        let mut unknown = -main.intervals(elapsed).flat_map(|interval| interval.times).sum::<f64>();
        for [from, until] in collected.into_iter().map(|span| span.map(|time| time.as_secs_f64())) {
            pauses.add([end, from], Part::Blocked, from - end);
            (end, unknown) = (until, unknown + until - from);
        }
        pauses.add([end, elapsed], Part::Blocked, elapsed - end);

        // It has no word of the last moments, nor of the first in the child of a `fork`. In a brief process that is all.
        let running = (seconds(threads.used) - running - lead_in_cpu - origin_cpu).min(unknown).max(0.0);
        main.add([end - unknown, end], Part::Compute, running);
        main.add([end - unknown, end], Part::WaitingForCpu, (queued - queued_before).min(unknown - running));
        main.lead_between(pauses, others, elapsed, Part::Blocked);
        Some(main)
    }
}

struct ActivityService(Arc<Timeline>);

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    let own = TIMELINES.lock().extract_if(.., |(id, _)| *id == setup.id).last();
    let timeline = own.and_then(|(_, timeline)| timeline.upgrade());
    Ok(Box::new(ActivityService(timeline.ok_or("it needs the sampler service with the wall clock")?)))
}

impl Service for ActivityService {
    fn declare(&self) -> Declaration {
        Declaration { revises_records: true, ..Declaration::default() }
    }

    fn seal(&self) {
        if let Some((mut threads, used)) = self.0.0.unless_abandoned().zip(os::cpu_time_of(os::main_thread_id())) {
            threads.used = used.as_nanos() as u64;
        }
    }

    fn has_records(&self) -> bool {
        true
    }

    fn has_findings(&self) -> bool {
        false
    }

    fn records(&self, flush: &Flush<'_>, _: &mut u64, sink: &mut dyn RecordSink) {
        let Some(activity) = self.0.of_process(flush) else { return };
        let (tree, mut record) = (flush.runtime.tree, RecordBuf::default());
        let numbers = [names::activity::FROM, names::activity::UNTIL, names::activity::TIME]
            .map(|name| tree.create_measurement(name, Type::Double, Properties::AGGREGATABLE).id());
        let kind = tree.string_node(None, names::KIND, names::activity::KIND);
        let parts = Part::ALL.map(|part| tree.string_node(Some(kind), names::activity::PART, part.name()).id);
        for Interval { span: [from, until], times } in activity.intervals(flush.elapsed().as_secs_f64()) {
            // Less than a nanosecond is an error of rounding.
            for (part, time) in parts.into_iter().zip(times).filter(|&(_, time)| time >= 1e-9) {
                record.clear();
                record.nodes.push(part);
                for (attribute, value) in numbers.into_iter().zip([from, until, time]) {
                    record.push(attribute, Value::Double(value));
                }
                sink.record(record.view());
            }
        }
    }

    fn clear(&self) {
        if let Some(mut threads) = self.0.0.unless_abandoned() {
            (threads.main, threads.others) = Default::default();
        }
    }

    fn forked(&self) {
        *self.0.0.lock() = Threads::from_now();
    }
}
