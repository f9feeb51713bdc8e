//! The thread_statistics service: how each region's time is spread over the threads that were in it.

use std::collections::BTreeMap;
use std::sync::Arc;

use caliper_core::clock::Ticks;
use caliper_core::lock::Lock;
use caliper_core::{Flush, Role, Runtime, Service, ServiceSpec, Statistic, Taker, Thread, ThreadService};
use caliper_format::{NodeId, Properties, Record, RecordBuf, Type, Value};
use hashbrown::HashMap;

use super::regions::{self, ByPath, Regions};

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "thread_statistics",
    description: "With timer, gives a record for each region: thread.count, and inclusive seconds as thread.time.min, thread.time.avg, thread.time.max, thread.time.sum and thread.elapsed.",
    settings: &[],
    create: |setup| Ok(Box::new(Threads { runtime: setup.runtime, shared: Arc::default() })),
};

#[derive(Clone, Copy)]
struct Spread {
    count: u64,
    sum: Ticks,
    min: Ticks,
    max: Ticks,
}

/// The threads that have had one state in turn. They never ran at the same time, so their times add up.
#[derive(Clone, Default)]
struct Succession {
    ended: ByPath,
    present: ByPath,
}

#[derive(Clone, Default)]
struct Shared {
    /// By the address of the state.
    successions: HashMap<usize, Succession>,
    /// Over the threads that have ended.
    spreads: BTreeMap<NodeId, Spread>,
}

impl Shared {
    fn end_thread(&mut self, runtime: &Runtime, state: usize) {
        let Some(succession) = self.successions.get_mut(&state) else { return };
        let own = std::mem::take(&mut succession.present);
        regions::merge(&mut succession.ended, &own);
        for (path, time) in regions::inclusive(runtime, &own) {
            let old = self.spreads.entry(path).or_insert(Spread { count: 0, sum: 0, min: time, max: time });
            *old = Spread { count: old.count + 1, sum: old.sum + time, min: old.min.min(time), max: old.max.max(time) };
        }
    }
}

struct Threads {
    runtime: &'static Runtime,
    shared: Arc<Lock<Shared>>,
}

impl Service for Threads {
    fn role(&self) -> Role {
        Role::Profile
    }

    fn is_buffer(&self) -> bool {
        false
    }

    fn revises_records(&self) -> bool {
        true
    }

    fn for_thread(&self) -> Option<Box<dyn ThreadService>> {
        let (runtime, shared) = (self.runtime, self.shared.clone());
        Some(Box::new(Keeper { runtime, shared, state: 0, regions: Regions::new(runtime) }))
    }

    fn records(&self, flush: &Flush<'_>, _: &mut u64, sink: &mut dyn FnMut(Record<'_>)) {
        let Some(mut all) = self.shared.unless_abandoned().map(|shared| shared.clone()) else { return };
        let states: Vec<_> = all.successions.keys().copied().collect();
        states.into_iter().for_each(|state| all.end_thread(self.runtime, state));
        let mut elapsed = HashMap::<NodeId, Ticks>::new();
        for (path, time) in all.successions.values().flat_map(|each| regions::inclusive(self.runtime, &each.ended)) {
            elapsed.entry(path).and_modify(|most| *most = time.max(*most)).or_insert(time);
        }
        let attribute = |name, kind| self.runtime.tree.create_measurement(name, kind, Properties::DEFAULT).id();
        let (count, mut record) = (attribute("thread.count", Type::Uint), RecordBuf::default());
        let times = ["thread.time.min", "thread.time.avg", "thread.time.max", "thread.time.sum", "thread.elapsed"]
            .map(|name| attribute(name, Type::Double));
        for (path, spread) in all.spreads {
            record.clear();
            record.nodes.push(path);
            record.push(count, spread.count.into());
            for (id, time) in
                times.into_iter().zip([spread.min, spread.sum / spread.count, spread.max, spread.sum, elapsed[&path]])
            {
                record.push(id, Value::Double(flush.rate.nanoseconds(time) as f64 / 1e9));
            }
            sink(record.view());
        }
    }

    fn clear(&self) {
        *self.shared.lock() = Shared::default();
    }

    fn forked(&self) {
        self.clear();
    }
}

struct Keeper {
    runtime: &'static Runtime,
    shared: Arc<Lock<Shared>>,
    state: usize,
    regions: Regions,
}

impl ThreadService for Keeper {
    fn start(&mut self, thread: &'static Thread, _: Taker) {
        if self.state == 0 {
            self.state = std::ptr::from_ref(thread).addr();
            // The thread that had the state before has ended.
            self.shared.unless_abandoned().into_iter().for_each(|mut all| all.end_thread(self.runtime, self.state));
        }
    }

    fn keep(&mut self, snapshot: Record<'_>) {
        self.regions.keep(snapshot);
    }

    fn keep_many(&mut self, context: Record<'_>, count: u64, metrics: &[Statistic]) {
        self.regions.keep_many(context, count, metrics);
    }

    fn hand_over(&mut self) {
        if let Some(mut all) = self.shared.unless_abandoned() {
            self.regions.move_to(&mut all.successions.entry(self.state).or_default().present);
        }
    }
}
