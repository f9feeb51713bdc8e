//! The statistics service: how much a program annotates.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use caliper_core::{
    Attribute, Cause, Declaration, EventKind, Flush, Keeping, Node, Notice, Service, ThreadService, warn,
};
use caliper_format::Record;

use crate::ServiceSpec;

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "statistics",
    description: "Prints the number of events, snapshots, attributes and threads at each flush.",
    create: |_| Ok(Box::new(Statistics::default())),
    ..ServiceSpec::PLAIN
};

#[derive(Default)]
struct Totals {
    /// By [`EventKind`].
    events: [AtomicU64; 3],
    snapshots: AtomicU64,
    most_entries: AtomicU64,
    threads: AtomicU64,
}

#[derive(Default)]
struct Statistics(Arc<Totals>);

impl Service for Statistics {
    fn declare(&self) -> Declaration {
        Declaration { keeps: Keeping::Each, ..Declaration::default() }
    }

    fn for_thread(&self) -> Option<Box<dyn ThreadService>> {
        self.0.threads.fetch_add(1, Relaxed);
        Some(Box::new(Counter { totals: self.0.clone(), events: [0; 3], snapshots: 0, most_entries: 0 }))
    }

    fn write(&self, flush: &Flush<'_>) {
        let totals = &self.0;
        let events = |kind: EventKind| totals.events[kind as usize].load(Relaxed);
        let lines = [
            ("Number of begin events:", events(EventKind::Begin)),
            ("Number of end events:", events(EventKind::End)),
            ("Number of set events:", events(EventKind::Set)),
            ("Number of snapshots:", totals.snapshots.load(Relaxed)),
            ("Max snapshot entries:", totals.most_entries.load(Relaxed)),
            ("Number of attributes:", (0..).map_while(|index| flush.runtime.tree.attribute_at(index)).count() as u64),
            ("Number of threads:", totals.threads.load(Relaxed)),
        ];
        if flush.cause != Cause::Checkpoint {
            warn!(
                "{}: statistics:{}",
                flush.channel.name,
                lines.map(|(what, count)| format!("\n  {what:24}{count}")).concat()
            );
        }
    }

    fn forked(&self) {
        let Totals { events, snapshots, most_entries, threads } = &*self.0;
        events.iter().chain([snapshots, most_entries, threads]).for_each(|total| total.store(0, Relaxed));
    }
}

struct Counter {
    totals: Arc<Totals>,
    events: [u64; 3],
    snapshots: u64,
    most_entries: usize,
}

impl ThreadService for Counter {
    fn listens_to(&self, _: &Attribute, _: Option<&'static Node>) -> bool {
        true
    }

    fn on_event(&mut self, notice: &mut Notice<'_>) {
        self.events[notice.event.kind as usize] += 1;
    }

    fn keep(&mut self, snapshot: Record<'_>) {
        self.snapshots += 1;
        self.most_entries = self.most_entries.max(snapshot.nodes.len() + snapshot.values().len());
    }

    fn hand_over(&mut self) {
        for (total, count) in self.totals.events.iter().zip(std::mem::take(&mut self.events)) {
            total.fetch_add(count, Relaxed);
        }
        self.totals.snapshots.fetch_add(std::mem::take(&mut self.snapshots), Relaxed);
        self.totals.most_entries.fetch_max(self.most_entries as u64, Relaxed);
    }
}
