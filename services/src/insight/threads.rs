//! The thread_statistics service: how each region's time is spread over the threads that were in it.

use std::collections::BTreeMap;
use std::sync::Arc;

use caliper_core::clock::Ticks;
use caliper_core::lock::Lock;
use caliper_core::os::HeldSignals;
use caliper_core::{
    Declaration, Flush, Keeping, RecordSink, Runtime, Service, Statistic, Summary, ThreadService, Unmeasured,
};
use caliper_format::{NodeId, Properties, Record, RecordBuf, Type, Value};

use super::regions::{self, ByPath, Regions};
use crate::ServiceSpec;

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "thread_statistics",
    description: "With timer, gives a record for each region: thread.count, and inclusive seconds as thread.time.min, thread.time.avg, thread.time.max, thread.time.sum and thread.elapsed.",
    create: |setup| {
        Ok(Box::new(Threads { runtime: setup.runtime, only: crate::pthread::only(setup), shared: Arc::default() }))
    },
    ..ServiceSpec::PLAIN
};

/// What the threads that have ended come to in one region.
#[derive(Clone, Default)]
struct Ended {
    spread: Summary,
    /// The most time of a chain of them, each begun after the one before had ended. With each is the number of
    /// the first thread that can continue it.
    chains: Vec<(u64, Ticks)>,
}

#[derive(Clone, Default)]
struct Shared {
    /// Threads are numbered as they begin.
    begun: u64,
    living: BTreeMap<u64, ByPath>,
    ended: BTreeMap<NodeId, Ended>,
}

impl Shared {
    fn end_thread(&mut self, runtime: &Runtime, thread: u64) {
        for (path, time) in regions::inclusive(runtime, &self.living.remove(&thread).unwrap_or_default()) {
            let Ended { spread, chains } = self.ended.entry(path).or_default();
            spread.add(time as i64);
            let before =
                chains[..chains.partition_point(|(next, _)| *next <= thread)].last().map_or(0, |chain| chain.1);
            if chains.last().is_none_or(|(_, longest)| before + time > *longest) {
                // A chain is of no more use once those that would continue it, and no longer one, have ended.
                let mut end = self.begun;
                chains.reverse();
                chains.retain(|&(next, _)| self.living.range(next..std::mem::replace(&mut end, next)).next().is_some());
                chains.reverse();
                chains.push((self.begun, before + time));
            }
        }
    }
}

struct Threads {
    runtime: &'static Runtime,
    only: Option<NodeId>,
    shared: Arc<Lock<Shared>>,
}

impl Service for Threads {
    fn declare(&self) -> Declaration {
        Declaration { keeps: Keeping::Statistics, revises_records: true, ..Declaration::default() }
    }

    fn for_thread(&self) -> Option<Box<dyn ThreadService>> {
        let (runtime, shared, _signals) = (self.runtime, self.shared.clone(), HeldSignals::all());
        let mut all = self.shared.unless_abandoned()?;
        let thread = all.begun;
        all.living.insert(thread, ByPath::new());
        all.begun += 1;
        drop(all);
        Some(Box::new(Keeper { runtime, shared, thread, regions: Regions::new(runtime, self.only) }))
    }

    fn records(&self, flush: &Flush<'_>, _: &mut u64, sink: &mut dyn RecordSink) {
        let Some(mut all) = self.shared.unless_abandoned().map(|shared| shared.clone()) else { return };
        while let Some(&thread) = all.living.keys().next() {
            all.end_thread(self.runtime, thread);
        }
        let attribute = |name, kind| self.runtime.tree.create_measurement(name, kind, Properties::DEFAULT).id();
        let (count, mut record) = (attribute("thread.count", Type::Uint), RecordBuf::default());
        let times = ["thread.time.min", "thread.time.avg", "thread.time.max", "thread.time.sum", "thread.elapsed"]
            .map(|name| attribute(name, Type::Double));
        let known = if self.unmeasured().is_some() { times.len() - 1 } else { times.len() };
        for (path, Ended { spread, chains }) in all.ended {
            let elapsed = chains.last().map_or(0, |(_, longest)| *longest);
            let spread = spread.map(|ticks| ticks as Ticks);
            record.clear();
            record.nodes.extend([path].into_iter().chain(self.only));
            record.push(count, spread.count.into());
            for (id, time) in times.into_iter().take(known).zip([
                spread.min,
                spread.sum / spread.count,
                spread.max,
                spread.sum,
                elapsed,
            ]) {
                record.push(id, Value::Double(flush.rate.nanoseconds(time) as f64 / 1e9));
            }
            sink.record(record.view());
        }
    }

    fn unmeasured(&self) -> Option<Unmeasured> {
        let cause = "asynchronous tasks have overlapped, so the times of a thread are sums over those";
        self.runtime.has_concurrent_tasks().then(|| Unmeasured::new(&["thread.elapsed"], cause))
    }

    fn clear(&self) {
        let mut all = self.shared.lock();
        all.living.values_mut().for_each(ByPath::clear);
        all.ended.clear();
    }

    fn forked(&self) {
        self.clear();
    }
}

struct Keeper {
    runtime: &'static Runtime,
    shared: Arc<Lock<Shared>>,
    thread: u64,
    regions: Regions,
}

impl ThreadService for Keeper {
    fn keep(&mut self, snapshot: Record<'_>) {
        self.regions.keep(snapshot);
    }

    fn keep_many(&mut self, context: Record<'_>, count: u64, metrics: &[Statistic]) {
        self.regions.keep_many(context, count, metrics);
    }

    fn hand_over(&mut self) {
        if let Some(mut all) = self.shared.unless_abandoned() {
            self.regions.move_to(all.living.entry(self.thread).or_default());
        }
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        let _signals = HeldSignals::all();
        if let Some(mut all) = self.shared.unless_abandoned() {
            all.end_thread(self.runtime, self.thread);
        }
    }
}
