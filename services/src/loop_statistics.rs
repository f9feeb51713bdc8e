//! The loop_statistics service: the time of each iteration, and their number in each loop.

use caliper_core::clock::TimeUnit;
use caliper_core::{Declaration, IterationTrigger, Service, Setup};
use caliper_format::{Properties, Type};

use crate::ServiceSpec;

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "loop_statistics",
    description: "Takes a snapshot with iter.duration.ns after each iteration, and one with iter.count after each loop.",
    create,
    ..ServiceSpec::PLAIN
};

struct LoopStatistics(IterationTrigger);

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    let tree = setup.runtime.tree;
    Ok(Box::new(LoopStatistics(IterationTrigger {
        duration: tree.create_time_attribute("iter.duration.ns", TimeUnit::Nanoseconds, Properties::AGGREGATABLE).id(),
        count: tree.create_measurement("iter.count", Type::Uint, Properties::AGGREGATABLE).id(),
    })))
}

impl Service for LoopStatistics {
    fn declare(&self) -> Declaration {
        Declaration { iterations: Some(self.0), ..Declaration::default() }
    }
}
