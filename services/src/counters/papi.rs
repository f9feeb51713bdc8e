//! The papi service. An event that PAPI cannot count, as on a CPU that it does not know, is tried through libpfm.

use std::sync::Arc;

use caliper_core::lock::Lock;
use caliper_core::settings::split_list;
use caliper_core::{CallContext, Moment, Service, Setup, Thread, ThreadService, inform, log, settings, warn};
use caliper_format::{NodeId, Properties, RecordBuf, Type, Value};

use super::encoding;
use super::group::{Counter, Counting, Trial};
use super::papi_library::{Event, EventIndex, Sets};
use crate::ServiceSpec;

settings! { SETTINGS:
    COUNTERS = "CALI_PAPI_COUNTERS", "", "Preset or native events of any components, separated by commas.";
    MULTIPLEXING = "CALI_PAPI_ENABLE_MULTIPLEXING", "false", "Lets more events than the CPU has counters take turns. Their counts are then estimates.";
}

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "papi",
    description: "Adds papi.NAME, the events since the thread's previous snapshot.",
    settings: SETTINGS,
    create,
    reads_the_present: true,
    ..ServiceSpec::PLAIN
};

#[derive(Clone)]
struct Papi {
    events: Arc<[(Event, NodeId)]>,
    multiplexes: bool,
    direct: Arc<[Counter]>,
}

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    let (channel, mut events, mut trial) = (setup.channel, Vec::<(Event, _)>::new(), Trial::default());
    let mut names = Vec::new();
    for name in split_list(setup.settings.text(&COUNTERS), &[',']) {
        if names.contains(&name) {
            continue;
        }
        names.push(name);
        let attribute = |value_type| {
            setup.runtime.tree.create_measurement(&format!("papi.{name}"), value_type, Properties::AGGREGATABLE).id()
        };
        let reason = match Event::find(name) {
            Ok(event) => {
                let attribute = attribute(if event.is_fraction { Type::Double } else { Type::Uint });
                events.push((event, attribute));
                continue;
            }
            Err(reason) => reason,
        };
        let counter = encoding::encode(name).map(|event| Counter {
            name: name.to_owned(),
            event,
            attribute: Some(attribute(Type::Uint)),
        });
        match counter.map(|counter| trial.add(counter)) {
            Ok(Ok(())) => inform!("{channel}: papi: {name} is counted through libpfm, because {reason}"),
            Ok(Err(reason)) => warn!("{channel}: papi: {name} is left out, because {reason}"),
            Err(_) => warn!(
                "{channel}: papi: {name} is left out, because {reason}. papi_avail and papi_component_avail say what this machine has."
            ),
        }
    }
    let papi = Papi { events: events.into(), multiplexes: setup.settings.flag(&MULTIPLEXING), direct: trial.finish() };
    if papi.events.is_empty() && papi.direct.is_empty() {
        return Err(format!("{} names no counter that can be read", COUNTERS.name));
    }
    Ok(Box::new(papi))
}

impl Service for Papi {
    fn for_thread(&self) -> Option<Box<dyn ThreadService>> {
        Some(Box::new(Reader {
            direct: Counting::new(&self.direct),
            papi: self.clone(),
            sets: None,
            read: Vec::new(),
            restarts: true,
        }))
    }
}

struct Reader {
    papi: Papi,
    direct: Counting,
    sets: Option<Arc<Lock<Sets>>>,
    /// For each event that this thread counts: its position, its place, and its total at the previous snapshot.
    read: Vec<(usize, EventIndex, i64)>,
    /// Whether the next reading only sets those totals.
    restarts: bool,
}

impl Reader {
    fn read(&mut self, context: CallContext, mut snapshot: Option<&mut RecordBuf>) {
        if self.sets.is_none() && context == CallContext::Caller && !self.papi.events.is_empty() {
            let mut sets = self.sets.insert(Sets::own()).lock();
            for (position, (event, _)) in self.papi.events.iter().enumerate() {
                match sets.include(event, self.papi.multiplexes) {
                    Ok(place) => self.read.push((position, place, 0)),
                    Err(reason) if log::is_first(&event.name) => {
                        warn!("papi: A thread lacks {}, because {reason}", event.name)
                    }
                    Err(_) => {}
                }
            }
        }
        // What another thread cannot read stays for this one's next snapshot.
        let Some(mut sets) =
            self.sets.as_ref().filter(|_| context != CallContext::Visitor).and_then(|sets| sets.try_lock())
        else {
            return;
        };
        if !sets.read() {
            if log::is_first("PAPI_read") {
                warn!("papi: Some snapshots lack counts, because PAPI cannot read them");
            }
            return;
        }
        let restarts = std::mem::take(&mut self.restarts);
        for (position, place, previous) in &mut self.read {
            let ((event, attribute), total) = (&self.papi.events[*position], sets.total(*place));
            let growth = total.wrapping_sub(std::mem::replace(previous, total));
            let value = match if restarts { 0 } else { growth } {
                _ if event.is_fraction => Value::Double(f64::from_bits(total as u64)),
                growth => growth.try_into().map_or(Value::Int(growth), Value::Uint),
            };
            snapshot.iter_mut().for_each(|snapshot| snapshot.push(*attribute, value));
        }
    }
}

impl ThreadService for Reader {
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

impl Drop for Reader {
    fn drop(&mut self) {
        self.sets.take().into_iter().for_each(Sets::release);
    }
}
