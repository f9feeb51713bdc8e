//! The papi service. An event that PAPI cannot count, as on a CPU that it does not know, is tried through libpfm.
//!
//! Each thread reads the events of its own. Those of the process or the host go through a [`Meter`], so that each
//! increment is in one snapshot.

mod components;
mod counter;
mod descriptors;
mod library;
mod net;
mod sets;

use std::sync::Arc;

use caliper_core::lock::Lock;
use caliper_core::settings::split_list;
use caliper_core::{
    CallContext, Moment, Service, Setup, SharedTree, State, Thread, ThreadService, inform, log, settings, warn,
};
use caliper_format::measure::{Combining, Measure};
use caliper_format::{NodeId, Properties, RecordBuf, Type, Value};

use self::components::{Behavior, Scope};
use self::counter::Total;
use self::library::{DataType, Event};
use self::sets::{EventIndex, Sets};
use super::encoding;
use super::group::{Counter, Counting, Trial};
use crate::ServiceSpec;
use crate::meter::{Meter, Readings, Source, create_metric};

settings! { SETTINGS:
    COUNTERS = "CALI_PAPI_COUNTERS", "", "Preset or native events of any components, separated by commas.";
    LEVELS = "CALI_PAPI_LEVELS", "", "Those of them that are levels, such as a temperature, where the service cannot know that.";
    MULTIPLEXING = "CALI_PAPI_ENABLE_MULTIPLEXING", "false", "Lets more events than the CPU has counters take turns. Their counts are then estimates.";
}

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "papi",
    description: "Adds papi.NAME: the events since the previous snapshot, or the present value of a level.",
    settings: SETTINGS,
    create,
    reads_the_present: true,
    ..ServiceSpec::PLAIN
};

/// The presets that Linux has on every CPU, with their names in libpfm.
const GENERIC: [(&str, &str); 2] = [("PAPI_TOT_CYC", "perf::CYCLES"), ("PAPI_TOT_INS", "perf::INSTRUCTIONS")];

/// An event with its attribute.
#[derive(Clone)]
struct Metric {
    event: Event,
    attribute: NodeId,
}

impl Metric {
    fn new(tree: &SharedTree, event: Event, is_level: bool) -> Metric {
        let value_type = match event.data_type {
            DataType::Double => Type::Double,
            DataType::Signed if event.behavior != Behavior::Total => Type::Int,
            _ => Type::Uint,
        };
        let is_level = is_level || matches!(event.behavior, Behavior::Level | Behavior::Statistic);
        let combining = if is_level { Combining::Level } else { Combining::Increment };
        let measure = Measure::new(&format!("papi.{}", event.name), combining);
        Metric { attribute: create_metric(tree, value_type, &measure), event }
    }
}

/// A metric that is being read, with its total at the previous reading.
struct Column {
    index: EventIndex,
    attribute: NodeId,
    seen: Total,
}

/// Counts these from now on.
fn columns(sets: &mut Sets, metrics: &[Metric], multiplexes: bool) -> Vec<Column> {
    let column = |Metric { event, attribute }: &Metric| match sets.include(event, multiplexes) {
        Ok(index) => Some(Column { index, attribute: *attribute, seen: sets.counter(index).total() }),
        Err(reason) => {
            if log::is_first((&event.name, &reason)) {
                warn!("papi: A thread lacks {}, because {reason}", event.name);
            }
            None
        }
    };
    metrics.iter().filter_map(column).collect()
}

struct Papi {
    of_threads: Arc<[Metric]>,
    multiplexes: bool,
    direct: Arc<[Counter]>,
    meter: Option<Meter>,
}

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    let (channel, tree, mut trial) = (setup.channel, setup.runtime.tree, Trial::default());
    let levels = Vec::from_iter(split_list(setup.settings.text(&LEVELS), &[',']));
    let (mut names, mut of_threads, mut shared) = (Vec::new(), Vec::new(), Vec::new());
    for name in split_list(setup.settings.text(&COUNTERS), &[',']) {
        if names.contains(&name) {
            continue;
        }
        names.push(name);
        let is_level = levels.iter().any(|level| level.eq_ignore_ascii_case(name));
        let found = Event::find(name).and_then(|mut event| {
            if is_level {
                event.behavior =
                    if event.behavior == Behavior::Interval { Behavior::Statistic } else { Behavior::Level };
            }
            if event.component.scope == Scope::Thread {
                of_threads.push(Metric::new(tree, event, false));
            } else {
                let sets = Sets::of_process();
                let mut sets = sets.lock();
                let index = sets.include(&event, false)?;
                shared.push(Metric::new(tree, event, sets.counter(index).is_level()));
            }
            Ok(())
        });
        let Err(reason) = found else { continue };
        let generic = GENERIC.iter().find(|(preset, _)| preset.eq_ignore_ascii_case(name));
        let counter = encoding::encode(generic.map_or(name, |(_, generic)| generic)).map(|event| {
            let attribute = tree.create_measurement(&format!("papi.{name}"), Type::Uint, Properties::AGGREGATABLE);
            Counter { name: name.to_owned(), event, attribute: Some(attribute.id()) }
        });
        match counter.map(|counter| trial.add(counter)) {
            Ok(Ok(())) => inform!("{channel}: papi: {name} is counted through libpfm, because {reason}"),
            Ok(Err(reason)) => warn!("{channel}: papi: {name} is left out, because {reason}"),
            Err(_) => warn!(
                "{channel}: papi: {name} is left out, because {reason}. papi_avail and papi_component_avail say what this machine has."
            ),
        }
    }
    for level in levels.iter().filter(|level| !names.iter().any(|name| name.eq_ignore_ascii_case(level))) {
        warn!("{channel}: papi: {} has {level}, which is not in {}", LEVELS.name, COUNTERS.name);
    }
    let meter = (!shared.is_empty()).then(|| {
        let mut source = ProcessReader { tree, metrics: shared, running: None };
        source.read(&mut Readings::default());
        Meter::new(setup, &SPEC, source)
    });
    let (multiplexes, direct) = (setup.settings.flag(&MULTIPLEXING), trial.finish());
    if of_threads.is_empty() && direct.is_empty() && meter.is_none() {
        return Err(format!("{} names no counter that can be read", COUNTERS.name));
    }
    Ok(Box::new(Papi { of_threads: of_threads.into(), multiplexes, direct, meter }))
}

impl Service for Papi {
    fn for_thread(&self) -> Option<Box<dyn ThreadService>> {
        Some(Box::new(ThreadReader {
            metrics: self.of_threads.clone(),
            multiplexes: self.multiplexes,
            direct: Counting::new(&self.direct),
            running: None,
            restarts: true,
        }))
    }

    fn on_thread_activate(&self, state: &mut State) {
        self.meter.as_ref().inspect(|meter| meter.on_thread_activate(state));
    }

    fn measure(&self, moment: &mut Moment<'_>, snapshot: &mut RecordBuf) {
        self.meter.as_ref().inspect(|meter| meter.measure(moment, snapshot));
    }

    fn forked(&self) {
        self.meter.as_ref().inspect(|meter| meter.forked());
    }
}

/// Reads the events of the process and the host for one channel.
struct ProcessReader {
    tree: &'static SharedTree,
    metrics: Vec<Metric>,
    running: Option<(Arc<Lock<Sets>>, Vec<Column>)>,
}

impl Source for ProcessReader {
    fn read(&mut self, readings: &mut Readings) {
        let (sets, columns) = self.running.get_or_insert_with(|| {
            let sets = Sets::of_process();
            let columns = columns(&mut sets.lock(), &self.metrics, false);
            (sets, columns)
        });
        let Some(mut sets) = sets.unless_stuck() else { return };
        sets.read();
        for column in columns {
            let counter = sets.counter(column.index);
            let Some(value) = counter.since(&mut column.seen) else { continue };
            let attribute = self.tree.attribute(column.attribute);
            if matches!(value, Value::Double(_)) && attribute.value_type != Type::Double {
                let name = format!("{}.double", attribute.name);
                if log::is_first(&name) {
                    warn!(
                        "papi: PAPI has not said that {} is a double, so it is recorded as {name}",
                        counter.event.name
                    );
                }
                let combining = if counter.is_level() { Combining::Level } else { Combining::Increment };
                column.attribute = create_metric(self.tree, Type::Double, &Measure::new(&name, combining));
            }
            if counter.is_level() {
                readings.set(column.attribute, value);
            } else {
                readings.add(column.attribute, value);
            }
        }
    }

    fn failure(&self) -> Option<String> {
        None
    }

    fn forked(&mut self) -> bool {
        // The parent goes on counting the host's.
        self.metrics.retain(|metric| metric.event.component.scope == Scope::Process);
        self.running = None;
        !self.metrics.is_empty()
    }
}

/// Reads a thread's own events for one channel.
struct ThreadReader {
    metrics: Arc<[Metric]>,
    multiplexes: bool,
    direct: Counting,
    running: Option<(Arc<Lock<Sets>>, Vec<Column>)>,
    /// Whether the next reading has counts from a time in which the channel was stopped.
    restarts: bool,
}

impl ThreadReader {
    fn read(&mut self, context: CallContext, mut snapshot: Option<&mut RecordBuf>) {
        if self.running.is_none() && context == CallContext::Caller && !self.metrics.is_empty() {
            let sets = Sets::of_thread();
            let columns = columns(&mut sets.lock(), &self.metrics, self.multiplexes);
            self.running = Some((sets, columns));
        }
        // What another thread cannot read stays for this one's next snapshot.
        let Some((sets, columns)) = self.running.as_mut().filter(|_| context != CallContext::Visitor) else { return };
        let Some(mut sets) = sets.try_lock() else { return };
        sets.read();
        let restarts = std::mem::take(&mut self.restarts);
        for column in columns {
            let counter = sets.counter(column.index);
            if restarts {
                column.seen = counter.total();
            }
            if let Some((value, snapshot)) = counter.since(&mut column.seen).zip(snapshot.as_mut()) {
                snapshot.push(column.attribute, value);
            }
        }
    }
}

impl ThreadService for ThreadReader {
    fn start(&mut self, thread: &'static Thread, context: CallContext) {
        self.direct.start(thread, context);
        self.restarts = true;
        self.read(context, None);
    }

    fn measure(&mut self, moment: &mut Moment<'_>, snapshot: &mut RecordBuf) {
        if moment.defers_readings {
            return;
        }
        self.direct.measure(moment, snapshot);
        self.read(moment.context, Some(snapshot));
    }
}

impl Drop for ThreadReader {
    fn drop(&mut self) {
        if let Some((sets, _)) = self.running.take() {
            Sets::release(sets);
        }
    }
}
