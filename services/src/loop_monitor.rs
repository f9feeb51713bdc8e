//! The loop_monitor service: a snapshot for each stretch of a loop's iterations. Each thread has its own loop.

use caliper_core::clock::TimeUnit;
use caliper_core::settings::split_list;
use caliper_core::{Declaration, IntervalTrigger, Service, Setup, settings};
use caliper_format::{Properties, Type};

use crate::ServiceSpec;

settings! { SETTINGS:
    ITERATIONS = "CALI_LOOP_MONITOR_ITERATION_INTERVAL", "0", "Takes a snapshot after so many iterations. 0 is never.";
    TIME = "CALI_LOOP_MONITOR_TIME_INTERVAL", "0",
        "Takes a snapshot after the first iteration that ends so many seconds after the last snapshot. 0 is never.";
    TARGETS = "CALI_LOOP_MONITOR_TARGET_LOOPS", "",
        "The loops to watch, by the start of their names. Without any, each outermost loop.";
}

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "loop_monitor",
    description: "Takes snapshots with loop.iterations, loop.start_iteration and loop.duration.ns at a loop's begin, its end and in between.",
    settings: SETTINGS,
    create,
    ..ServiceSpec::PLAIN
};

pub(crate) const COUNT: &str = "loop.iterations";
pub(crate) const START: &str = "loop.start_iteration";

struct LoopMonitor(IntervalTrigger);

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    let (settings, tree) = (setup.settings, setup.runtime.tree);
    Ok(Box::new(LoopMonitor(IntervalTrigger {
        iterations: settings.number(&ITERATIONS),
        time: settings.seconds(&TIME),
        loops: split_list(settings.text(&TARGETS), &[',']).map(str::to_owned).collect(),
        count: tree.create_measurement(COUNT, Type::Int, Properties::AGGREGATABLE).id(),
        first: tree.create_measurement(START, Type::Int, Properties::DEFAULT).id(),
        duration: tree.create_time_attribute("loop.duration.ns", TimeUnit::Nanoseconds, Properties::DEFAULT).id(),
    })))
}

impl Service for LoopMonitor {
    fn declare(&self) -> Declaration {
        Declaration { intervals: Some(self.0.clone()), ..Declaration::default() }
    }
}
