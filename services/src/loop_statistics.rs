//! The loop_statistics service: the time of each iteration, and their number in each loop.

use caliper_core::clock::TimeUnit;
use caliper_core::{Attribute, EventKind, Notice, Role, Runtime, Service, ServiceSpec, Setup, ThreadService, Verdict};
use caliper_format::{NodeId, Properties, Type, Value};
use hashbrown::HashMap;

use crate::loop_monitor::{enclosing_loop, verdict_on_loops};

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "loop_statistics",
    description: "Takes a snapshot with iter.duration.ns after each iteration, and one with iter.count after each loop.",
    settings: &[],
    create,
};

#[derive(Clone)]
struct LoopStatistics {
    runtime: &'static Runtime,
    duration: NodeId,
    count: NodeId,
    /// The iterations so far of the thread's open loops.
    counts: HashMap<NodeId, u64>,
}

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    let tree = &setup.runtime.tree;
    Ok(Box::new(LoopStatistics {
        runtime: setup.runtime,
        duration: tree.create_time_attribute("iter.duration.ns", TimeUnit::Nanoseconds, Properties::AGGREGATABLE).id(),
        count: tree.create_measurement("iter.count", Type::Uint, Properties::AGGREGATABLE).id(),
        counts: HashMap::new(),
    }))
}

impl Service for LoopStatistics {
    fn role(&self) -> Role {
        Role::Aside
    }

    fn verdict(&self, attribute: &Attribute, _: Option<Value<'_>>) -> Verdict {
        verdict_on_loops(self.runtime, attribute)
    }

    fn for_thread(&self) -> Option<Box<dyn ThreadService>> {
        Some(Box::new(self.clone()))
    }
}

impl ThreadService for LoopStatistics {
    fn triggers(&mut self, notice: &mut Notice<'_>) -> bool {
        let (builtin, event) = (&self.runtime.builtin, notice.event);
        let (is_loop, is_iteration) =
            (event.attribute.index == builtin.loops().index, builtin.is_iteration(event.attribute));
        let around = (is_loop || is_iteration).then(|| enclosing_loop(notice)).flatten().map(|node| node.id);
        match (event.kind, around) {
            (EventKind::Begin, _) if is_loop => drop(event.tip.map(|node| self.counts.insert(node.id, 0))),
            (EventKind::End, Some(ending)) if is_loop => {
                notice.snapshot().push(self.count, self.counts.remove(&ending).unwrap_or(0).into());
            }
            _ if event.is_clipped => {}
            (EventKind::Begin, Some(around)) => {
                notice.now();
                *self.counts.entry(around).or_default() += 1;
            }
            (EventKind::End, Some(around)) if self.counts.get(&around) > Some(&0) && event.has_begin_time() => {
                let ticks = notice.now().saturating_sub(event.began);
                notice.snapshot().push(self.duration, ticks.into());
            }
            _ => {}
        }
        false
    }
}
