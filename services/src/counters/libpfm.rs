//! The libpfm service: counts and samples the kernel's events.
//!
//! Samples need no signal. The kernel leaves them in a buffer, which is emptied before each change of the blackboard,
//! and at each start and stop of the channel.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use caliper_core::clock::Ticks;
use caliper_core::settings::{Setting, split_list};
use caliper_core::{
    Attribute, CallContext, Channel, Declaration, Flush, Moment, Node, Notice, RecordSink, Runtime, Sample, Samples,
    Service, Setup, Thread, ThreadService, log, os, settings, warn,
};
use caliper_format::spelling::hint;
use caliper_format::{NodeId, Properties, RecordBuf, Type, Value};
use perf_event_open_sys::bindings as perf;

use super::group::{Counter, Counting, Trial};
use super::history::History;
use super::ring::{REGISTERS, Ring, STACK_BYTES, take_stack};
use super::{data_source, encoding};
use crate::ServiceSpec;
use crate::code::unwind::Rules;

settings! { SETTINGS:
    EVENTS = "CALI_LIBPFM_EVENTS", "cycles", "The events, by their names in libpfm, separated by commas.";
    COUNTS = "CALI_LIBPFM_RECORD_COUNTERS", "true", "Adds libpfm.counter.NAME, the events since the thread's previous snapshot.";
    SAMPLES = "CALI_LIBPFM_ENABLE_SAMPLING", "true", "Takes a snapshot with libpfm.event_sample_name after every so many events.";
    ATTRIBUTES = "CALI_LIBPFM_SAMPLE_ATTRIBUTES", "ip,time,tid,cpu",
        "What such a snapshot has, each as libpfm.NAME: ip, tid, time, addr, id, stream_id, cpu, period, weight, data_src or transaction.";
    PERIOD = "CALI_LIBPFM_SAMPLE_PERIOD", "20000000", "The events between samples: one number, or one for each event. If it is not set, a period= or freq= in an event's name counts.";
    PRECISE_IP = "CALI_LIBPFM_PRECISE_IP", "0", "How exact a sample's ip is, from 0 to 3: one number, or one for each event. 0 keeps a precise= in its name.";
    CONFIG1 = "CALI_LIBPFM_CONFIG1", "0", "The config1 of perf_event_open, such as a least latency: one number, or one for each event. 0 keeps what libpfm makes of its name.";
}

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "libpfm",
    description: "Counts and samples the events of perf_event_open, on each thread that annotates or that pthread sees start.",
    settings: SETTINGS,
    create,
    ..ServiceSpec::PLAIN
};

/// The `config1` that libpfm gives to a load latency event whose name has no `ldlat=`.
const DEFAULT_LATENCY: u64 = 3;

/// The words of a sample, in the kernel's order. A stack comes after the first eight.
const FIELDS: [(&str, u32); 11] = [
    ("ip", perf::PERF_SAMPLE_IP),
    ("tid", perf::PERF_SAMPLE_TID),
    ("time", perf::PERF_SAMPLE_TIME),
    ("addr", perf::PERF_SAMPLE_ADDR),
    ("id", perf::PERF_SAMPLE_ID),
    ("stream_id", perf::PERF_SAMPLE_STREAM_ID),
    ("cpu", perf::PERF_SAMPLE_CPU),
    ("period", perf::PERF_SAMPLE_PERIOD),
    ("weight", perf::PERF_SAMPLE_WEIGHT),
    ("data_src", perf::PERF_SAMPLE_DATA_SRC),
    ("transaction", perf::PERF_SAMPLE_TRANSACTION),
];

struct Sampling {
    runtime: &'static Runtime,
    /// By [`FIELDS`].
    fields: [Option<NodeId>; 11],
    /// By counter.
    names: Vec<&'static Node>,
    sources: [NodeId; data_source::ATTRIBUTES.len()],
    channel: u64,
    history: History,
    has_stacks: bool,
    lost: AtomicU64,
}

impl Sampling {
    /// Whether a branch is that of one of these samples.
    fn has_made(&self, tip: NodeId) -> bool {
        self.runtime.tree.get(tip).branch().any(|node| self.names.iter().any(|name| name.id == node.id))
    }
}

struct Libpfm {
    counters: Arc<[Counter]>,
    sampling: Option<Arc<Sampling>>,
}

fn field_attribute(runtime: &Runtime, field: &str) -> NodeId {
    let (tree, name) = (runtime.tree, format!("libpfm.{field}"));
    let class = tree.find_attribute(crate::memory::alloc::CLASS).map(|class| (class, true.into()));
    let attribute = match field {
        "ip" => crate::symbollookup::address_attribute(runtime, &name, Properties::AS_VALUE),
        "addr" => tree.create_attribute(
            name.as_bytes(),
            Type::Addr,
            Properties::AS_VALUE | Properties::SKIP_EVENTS,
            class.as_slice(),
        ),
        _ => tree.create_measurement(&name, Type::Uint, Properties::DEFAULT),
    };
    attribute.id()
}

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    encoding::check()?;
    let (runtime, settings, channel) = (setup.runtime, setup.settings, setup.channel);
    let names: Vec<_> = split_list(settings.text(&EVENTS), &[',']).collect();
    let numbers = |setting: &Setting, valid: std::ops::RangeInclusive<u64>| {
        let number = |text: &str| {
            text.to_lowercase()
                .strip_prefix("0x")
                .map_or_else(|| text.parse(), |digits| u64::from_str_radix(digits, 16))
                .ok()
        };
        let given: Option<Vec<_>> =
            split_list(settings.text(setting), &[',']).map(|text| number(text).filter(|n| valid.contains(n))).collect();
        let fitting = given.filter(|given| [1, names.len()].contains(&given.len()));
        fitting.ok_or_else(|| format!("{} is not a valid number, or one for each event", setting.name))
    };
    let (periods, precisions, configs) =
        (numbers(&PERIOD, 1..=u64::MAX >> 1)?, numbers(&PRECISE_IP, 0..=3)?, numbers(&CONFIG1, 0..=u64::MAX)?);
    let wanted: Vec<_> = split_list(settings.text(&ATTRIBUTES), &[',', ':']).map(str::to_lowercase).collect();
    for name in wanted.iter().filter(|name| !FIELDS.iter().any(|(field, _)| field == name)) {
        warn!("{channel}: libpfm: A sample has no \"{name}\"{}", hint(name, FIELDS.iter().map(|(field, _)| *field)));
    }
    let fields =
        FIELDS.map(|(field, _)| wanted.iter().any(|name| name == field).then(|| field_attribute(runtime, field)));
    let (samples, has_stacks, mut trial) =
        (settings.flag(&SAMPLES), crate::callpath::SPEC.is_in(setup), Trial::default());
    for (position, &name) in names.iter().enumerate() {
        let attribute = || {
            runtime
                .tree
                .create_measurement(&format!("libpfm.counter.{name}"), Type::Uint, Properties::AGGREGATABLE)
                .id()
        };
        let added = encoding::encode(name).and_then(|mut event| {
            let [period, precision, config] = [&periods, &precisions, &configs].map(|all| all[position % all.len()]);
            if config != 0 {
                if ![0, DEFAULT_LATENCY, config].contains(&event.config1) {
                    warn!("{channel}: libpfm: {} replaces the {:#x} that {name} has", CONFIG1.name, event.config1);
                }
                event.config1 = config;
            }
            if samples {
                let bits =
                    FIELDS.iter().zip(fields).filter(|(_, id)| id.is_some()).map(|((_, bit), _)| bit).sum::<u32>();
                let stack_bits =
                    if has_stacks { perf::PERF_SAMPLE_REGS_USER | perf::PERF_SAMPLE_STACK_USER } else { 0 };
                event.sample_type = (bits | stack_bits | perf::PERF_SAMPLE_TIME).into();
                (event.sample_regs_user, event.sample_stack_user) = (REGISTERS, STACK_BYTES);
                if settings.is_set(&PERIOD) || event.sample_period == 0 {
                    event.sample_period = period;
                    event.set_freq(0);
                }
                if precision != 0 {
                    event.set_precise_ip(precision);
                }
                // Else Linux lets the CPU collect hundreds of precise samples before it passes them on.
                event.wakeup_events = 1;
                event.clockid = libc::CLOCK_MONOTONIC;
                event.set_use_clockid(1);
            }
            trial.add(Counter { name: name.to_owned(), event, attribute: settings.flag(&COUNTS).then(attribute) })
        });
        added.unwrap_or_else(|reason| warn!("{channel}: libpfm: {name} is left out, because {reason}"));
    }
    let counters = Some(trial.finish()).filter(|counters| !counters.is_empty()).ok_or("it has no event")?;
    let text =
        |name: &str| runtime.tree.create_attribute(name.as_bytes(), Type::String, Properties::SKIP_EVENTS, &[]).id();
    let name =
        |counter: &Counter| runtime.tree.child(None, text("libpfm.event_sample_name"), counter.name.as_str().into());
    let sampling = samples.then(|| {
        let (names, sources) = (counters.iter().map(name).collect(), data_source::ATTRIBUTES.map(text));
        let (channel, history) = (setup.id, History::new());
        Arc::new(Sampling { runtime, fields, names, sources, channel, history, has_stacks, lost: 0.into() })
    });
    Ok(Box::new(Libpfm { counters, sampling }))
}

impl Service for Libpfm {
    fn declare(&self) -> Declaration {
        let tick = self.sampling.as_ref().map(|_| Duration::from_millis(10));
        let samples = if tick.is_some() { Samples::Polled } else { Samples::None };
        Declaration { measures: true, samples, tick, ..Declaration::default() }
    }

    fn for_thread(&self) -> Option<Box<dyn ThreadService>> {
        let counting = Counting::new(&self.counters);
        Some(match self.sampling.clone() {
            Some(sampling) => Box::new(Sampler {
                counting,
                sampling,
                channel: None,
                rings: Vec::new(),
                body: Vec::new(),
                rules: None,
            }),
            None => Box::new(counting),
        })
    }

    fn records(&self, flush: &Flush<'_>, _: &mut u64, _: &mut dyn RecordSink) {
        let lost = self.sampling.as_ref().map_or(0, |sampling| sampling.lost.swap(0, Ordering::Relaxed));
        flush.report_dropped(lost, "libpfm's samples came too quickly: raise CALI_LIBPFM_SAMPLE_PERIOD");
    }
}

struct Sampler {
    counting: Counting,
    sampling: Arc<Sampling>,
    /// With the time for which it had been stopped when this thread last looked.
    channel: Option<(Arc<Channel>, Ticks)>,
    /// Each with whether the channel was active when it was emptied, until its next record.
    rings: Vec<(Ring, Option<bool>)>,
    body: Vec<u64>,
    rules: Option<Box<Rules>>,
}

impl Sampler {
    /// Samples of a channel that has been started again come before the call of `start`.
    fn notice_restart(&mut self) {
        if let Some((channel, paused)) = &mut self.channel
            && std::mem::replace(paused, channel.paused()) != *paused
        {
            self.counting.resume();
        }
    }

    fn read(&mut self, counter: usize) -> Option<Sample> {
        let (sampling, mut words) = (&*self.sampling, &self.body[..]);
        let mut sample = Sample { count: 1, span: [sampling.runtime.clock.now(); 2], ..Sample::default() };
        let mut tip = sampling.names[counter];
        for ((name, _), attribute) in FIELDS.into_iter().zip(sampling.fields) {
            if let Some((at, mut stack)) =
                (name == "weight" && sampling.has_stacks).then(|| take_stack(&mut words)).flatten()
            {
                self.rules.get_or_insert_default().walk(at, &mut stack, |pc| sample.stack.push(pc));
            }
            if name == "time" {
                sample.process_regions = sampling.history.regions_at(*words.first()?, sampling.runtime);
                words = &words[usize::from(attribute.is_none())..];
            }
            let Some(attribute) = attribute else { continue };
            let word = *words.split_off_first()?;
            let value = match name {
                "ip" | "addr" => Value::Addr(word),
                "tid" => Value::Uint(word >> 32),
                "cpu" => Value::Uint(word & u64::from(u32::MAX)),
                _ => Value::Uint(word),
            };
            sample.values.push(attribute, value);
            if name == "data_src" {
                let described = sampling.sources.into_iter().zip(data_source::words(word));
                tip = described
                    .fold(tip, |tip, (attribute, word)| sampling.runtime.tree.child(Some(tip), attribute, word.into()));
            }
        }
        sample.values.nodes.push(tip.id);
        Some(sample)
    }
}

impl ThreadService for Sampler {
    fn start(&mut self, thread: &'static Thread, context: CallContext) {
        self.counting.start(thread, context);
        self.notice_restart();
        if self.channel.is_none() {
            self.channel = self.sampling.runtime.channel(self.sampling.channel).map(|own| (own.clone(), own.paused()));
        }
        let pages = (if self.sampling.has_stacks { 1 << 20 } else { 128 << 10 } / os::page_size()).max(1);
        let new = self.counting.group.iter().flat_map(|group| &group.descriptors).skip(self.rings.len());
        let mapped = new
            .map(|event| Ring::new(event.number(), pages))
            .try_for_each(|ring| ring.map(|ring| self.rings.push((ring, None))));
        if let Some(error) = mapped.err().filter(|_| log::is_first("libpfm's buffer")) {
            warn!("libpfm: A thread is not sampled, because it gets no buffer: {error}. See ulimit -l.");
        }
    }

    fn listens_to(&self, attribute: &Attribute, _: Option<&'static Node>) -> bool {
        attribute.is_process_wide() && attribute.has(Properties::NESTED)
    }

    fn on_event(&mut self, notice: &mut Notice<'_>) {
        if self.listens_to(notice.event.attribute, None) {
            self.sampling.history.note_change(notice.runtime);
        }
    }

    fn measure(&mut self, moment: &mut Moment<'_>, snapshot: &mut RecordBuf) {
        // Its own samples are taken in before the thread's next event, so their counts stay in the right region.
        let is_own = |sample: &Sample| sample.values.nodes.iter().any(|&tip| self.sampling.has_made(tip));
        if !moment.defers_readings || moment.sample.is_some_and(is_own) {
            self.counting.add_growth(snapshot);
        }
    }

    fn next_sample(&mut self, sample: &mut Sample, _: bool) -> bool {
        self.notice_restart();
        let is_active = self.channel.as_ref().is_none_or(|(channel, _)| channel.is_active());
        for counter in 0..self.rings.len() {
            while let Some(kind) = self.rings[counter].0.take(&mut self.body) {
                // The kernel tells of a loss once there is room again. One while the channel was stopped is none.
                let was_active = self.rings[counter].1.take().unwrap_or(is_active);
                match (kind, &self.body[..]) {
                    (perf::PERF_RECORD_LOST, &[_, lost, ..]) if was_active => {
                        _ = self.sampling.lost.fetch_add(lost, Ordering::Relaxed)
                    }
                    (perf::PERF_RECORD_SAMPLE, _) => {
                        if let Some(next) = self.read(counter) {
                            *sample = next;
                            return true;
                        }
                    }
                    (perf::PERF_RECORD_THROTTLE, _) if log::is_first("libpfm is throttled") => {
                        warn!(
                            "libpfm: Samples and counts are missing, because the kernel has throttled an event: raise {}",
                            PERIOD.name
                        )
                    }
                    _ => {}
                }
            }
            self.rings[counter].1.get_or_insert(is_active);
        }
        false
    }
}
