//! The pcp and pcp.memory services: the host's metrics from Performance Co-Pilot. One rank of each host reads them.
//!
//! The connection belongs to the file thread, so the program can neither see nor close it.

mod library;
mod memory;

use std::ffi::c_int;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use caliper_core::settings::split_list;
use caliper_core::{Declaration, Service, Setup, SharedTree, Unmeasured, descriptors, launch, settings, warn};
use caliper_format::measure::{Combining, Measure};
use caliper_format::{NodeId, Properties, Type, Value};
use hashbrown::HashMap;
use library::{Description, Pcp};

use crate::ServiceSpec;
use crate::meter::{Count, Meter, Readings, Source, create_metric};

settings! { SETTINGS:
    METRICS = "CALI_PCP_METRICS", "", "Metrics as pminfo lists them, separated by commas.";
}

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "pcp",
    description: "Adds pcp.NAME for metrics of Performance Co-Pilot: a counter's growth in pcp.time.duration seconds, or a level.",
    settings: SETTINGS,
    create,
    measures: &["pcp.", "mem.bytes."],
    reads_the_present: true,
    ..ServiceSpec::PLAIN
};

pub(crate) const MEMORY_SPEC: ServiceSpec = ServiceSpec {
    name: "pcp.memory",
    description: "Adds mem.bytes.read and mem.bytes.written, the host's traffic to memory, from Performance Co-Pilot.",
    create: create_memory,
    measures: SPEC.measures,
    reads_the_present: true,
    ..ServiceSpec::PLAIN
};

struct Metric {
    description: Description,
    attribute: NodeId,
    /// Instances that do not count.
    repeats: Vec<c_int>,
    /// For a counter: by instance, since those come and go.
    previous: HashMap<c_int, Count>,
}

impl Metric {
    fn note(&mut self, mut values: Vec<(c_int, Count)>, readings: &mut Readings) {
        values.retain(|(instance, _)| !self.repeats.contains(instance));
        let add = |sum: f64, value: f64| sum + value;
        if self.description.is_counter() {
            let growth =
                |(instance, now): &(c_int, Count)| now.growth_since(*self.previous.get(instance)?)?.as_double();
            if let Some(sum) = values.iter().filter_map(growth).reduce(add) {
                readings.add(self.attribute, Value::Double(sum));
            }
            // An agent that has had no answer goes on from where it was.
            if !values.is_empty() {
                self.previous = values.into_iter().collect();
            }
        } else if let Some(sum) = values.iter().filter_map(|(_, now)| now.value().as_double()).reduce(add) {
            readings.set(self.attribute, Value::Double(sum));
        }
    }
}

struct Client {
    pcp: &'static Pcp,
    metrics: Vec<Metric>,
    /// `pcp.timestamp.sec`, `pcp.timestamp` and `pcp.time.duration`.
    times: [NodeId; 3],
    previous: Instant,
    /// With the file thread that has its socket. That thread may be replaced, and then the number means another file.
    context: Option<(c_int, libc::pid_t)>,
    failure: Option<String>,
}

fn file_thread() -> libc::pid_t {
    descriptors::own_threads()[0]
}

impl Client {
    /// Looks the metrics up and reads them for the first time, on the calling thread, since that may load libraries.
    fn new(setup: &Setup<'_>, mut names: Vec<String>, wants_memory: bool) -> Result<Client, String> {
        let (pcp, tree) = (Pcp::load()?, setup.runtime.tree);
        let time = |name, value_type| tree.create_measurement(name, value_type, Properties::AGGREGATABLE).id();
        let times = [
            time("pcp.timestamp.sec", Type::Uint),
            time("pcp.timestamp", Type::Double),
            time("pcp.time.duration", Type::Double),
        ];
        let mut client =
            Client { pcp, metrics: Vec::new(), times, previous: Instant::now(), context: None, failure: None };
        let mut left_out = Vec::new();
        pcp.guest.call(|| {
            let context = pcp.connect()?;
            let counters = if wants_memory { memory::counters(pcp) } else { Vec::new() };
            left_out.extend((wants_memory && counters.is_empty()).then(|| memory::NO_COUNTERS.to_owned()));
            names.extend(counters);
            for (position, name) in names.iter().enumerate() {
                if !names[..position].contains(name) {
                    left_out.extend(client.add(tree, context, name).err().map(|error| format!("{name}: {error}")));
                }
            }
            pcp.disconnect(context);
            Ok(())
        })?;
        if client.metrics.is_empty() {
            return Err(left_out.join("; "));
        }
        left_out.iter().for_each(|cause| warn!("{}: pcp: A metric is left out: {cause}", setup.channel));
        client.previous = Instant::now();
        Ok(client)
    }

    fn add(&mut self, tree: &SharedTree, context: c_int, name: &str) -> Result<(), String> {
        let description = self.pcp.describe(name)?;
        if !description.is_number() {
            return Err("Its values are not numbers".to_owned());
        }
        let values = self.pcp.fetch(context, &[description])?.concat();
        let instances = values.iter().map(|(instance, _)| *instance);
        let repeats = memory::direction(name).map(|_| memory::repeats(self.pcp, &description, instances));
        let combining = if description.is_counter() { Combining::Increment } else { Combining::Level };
        let measure = Measure { unit: description.unit(), ..Measure::new(&format!("pcp.{name}"), combining) };
        let (attribute, repeats) = (create_metric(tree, Type::Double, &measure), repeats.unwrap_or_default());
        self.metrics.push(Metric { description, attribute, repeats, previous: values.into_iter().collect() });
        Ok(())
    }

    /// A step for the file thread. Where there is none, the socket is not left open.
    fn fetch(&mut self) -> Result<Vec<Vec<(c_int, Count)>>, String> {
        let (pcp, thread) = (self.pcp, file_thread());
        let kept = self.context.take().filter(|(_, owner)| *owner == thread);
        let context = kept.map_or_else(|| pcp.connect(), |(context, _)| Ok(context))?;
        let values = pcp.fetch(context, &Vec::from_iter(self.metrics.iter().map(|metric| metric.description)));
        if values.is_ok() && thread != 0 {
            self.context = Some((context, thread));
        } else {
            pcp.disconnect(context);
        }
        values.map_err(|error| format!("pmcd has stopped answering: {error}"))
    }
}

impl Source for Client {
    fn read(&mut self, readings: &mut Readings) {
        if self.failure.is_some() {
            return;
        }
        let pcp = self.pcp;
        match descriptors::try_privately(|| (pcp.guest.call(|| self.fetch()), Instant::now())) {
            Some((Ok(values), now)) => {
                self.metrics.iter_mut().zip(values).for_each(|(metric, values)| metric.note(values, readings));
                let ([seconds, time, duration], since) = (self.times, now - std::mem::replace(&mut self.previous, now));
                let date = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
                readings.set(seconds, Value::Uint(date.as_secs()));
                readings.set(time, Value::Double(date.as_secs_f64()));
                readings.add(duration, Value::Double(since.as_secs_f64()));
            }
            Some((Err(cause), _)) => self.failure = Some(cause),
            // The counts stay for the next reading.
            None => {}
        }
    }

    fn failure(&self) -> Option<String> {
        self.failure.clone()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        if let Some((context, owner)) = self.context {
            let disconnect = || {
                if owner == file_thread() {
                    self.pcp.disconnect(context);
                }
                Ok(())
            };
            descriptors::try_privately(|| self.pcp.guest.call(disconnect));
        }
    }
}

/// What a rank has that leaves the host's metrics to another.
struct Bystander;

impl Service for Bystander {
    fn declare(&self) -> Declaration {
        Declaration::default()
    }

    fn unmeasured(&self) -> Option<Unmeasured> {
        let cause = "the first rank of each host measures for all of that host".to_owned();
        Some(Unmeasured { attributes: SPEC.measures, cause, is_told: true })
    }
}

/// With pcp.memory, this service reads for both.
fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    let (names, wants_memory) = (split_list(setup.settings.text(&METRICS), &[',']), MEMORY_SPEC.is_in(setup));
    let names = Vec::from_iter(names.map(str::to_owned));
    if names.is_empty() && !wants_memory {
        return Err(format!("{} names no metric", METRICS.name));
    } else if !launch::is_first_on_host() {
        return Ok(Box::new(Bystander));
    }
    let mut meter = Meter::new(setup, &SPEC, Client::new(setup, names, wants_memory)?);
    meter.amender = wants_memory.then_some(memory::amender);
    Ok(Box::new(meter))
}

/// What pcp.memory is beside pcp.
struct Served;

impl Service for Served {
    fn declare(&self) -> Declaration {
        Declaration::default()
    }
}

fn create_memory(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    if SPEC.is_in(setup) { Ok(Box::new(Served)) } else { create(setup) }
}
