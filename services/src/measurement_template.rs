//! The measurement_template service, the worked example of `docs/services.md`.

use std::time::Instant;

use caliper_core::settings::split_list;
use caliper_core::{Moment, Service, Setup, ThreadService, settings};
use caliper_format::{NodeId, Properties, RecordBuf, Type, Value};

use crate::ServiceSpec;

settings! { SETTINGS:
    NAMES = "CALI_MEASUREMENT_TEMPLATE_NAMES", "a,b", "The names of the made-up counters.";
}

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "measurement_template",
    description: "An example. Adds measurement.val.NAME, the microseconds so far times the name's length, and its growth as measurement.NAME.",
    settings: SETTINGS,
    create,
    reads_the_present: true,
    ..ServiceSpec::PLAIN
};

#[derive(Clone)]
struct Counter {
    speed: u64,
    value: NodeId,
    growth: NodeId,
    previous: u64,
}

/// The channel has one, and each thread gets a copy, so that measuring needs no lock.
#[derive(Clone)]
struct Template {
    start: Instant,
    counters: Vec<Counter>,
}

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    let attribute =
        |name: String, properties| setup.runtime.tree.create_measurement(&name, Type::Uint, properties).id();
    let counters = split_list(setup.settings.text(&NAMES), &[',']).map(|name| Counter {
        speed: name.len() as u64,
        value: attribute(format!("measurement.val.{name}"), Properties::DEFAULT),
        // Only the growth can be summed over a region's snapshots.
        growth: attribute(format!("measurement.{name}"), Properties::AGGREGATABLE),
        previous: 0,
    });
    Ok(Box::new(Template { start: Instant::now(), counters: counters.collect() }))
}

impl Service for Template {
    fn for_thread(&self) -> Option<Box<dyn ThreadService>> {
        Some(Box::new(self.clone()))
    }
}

impl ThreadService for Template {
    fn measure(&mut self, moment: &mut Moment<'_>, snapshot: &mut RecordBuf) {
        if moment.defers_readings {
            return;
        }
        let microseconds = self.start.elapsed().as_micros() as u64;
        for counter in &mut self.counters {
            let value = counter.speed * microseconds;
            snapshot.push(counter.value, Value::Uint(value));
            snapshot.push(counter.growth, Value::Uint(value - std::mem::replace(&mut counter.previous, value)));
        }
    }
}
