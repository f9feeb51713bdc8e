//! The aggregate service: statistics for each distinct context, over all threads.

mod key;
mod omitted;
mod table;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use caliper_core::lock::Lock;
use caliper_core::{
    Attribute, Cause, Declaration, Flush, Keeping, RecordSink, Service, Setup, Statistic, Summary, ThreadService,
    codec, log, memory, settings, warn,
};
use caliper_format::measure::{Measure, Reduction};
use caliper_format::names::Generation;
use caliper_format::{NodeId, Properties, Record, RecordBuf, Type, Value};
use hashbrown::HashMap;
use key::{Choice, Keys};
use omitted::Needs;
use table::{CHECKED_ROWS, Metric, ROW_BYTES, Table};

use crate::ServiceSpec;

settings! { SETTINGS:
    KEY = "CALI_AGGREGATE_KEY", "",
        "Attributes that tell contexts apart. With classic names they are the whole key; otherwise, in recipes, and with * among them, they are added to all that is in the tree.";
}

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "aggregate",
    description: "Keeps count, and min#, max#, sum# and avg# of each aggregatable value, for each distinct context.",
    settings: SETTINGS,
    measures: &["min#", "max#", "sum#", "avg#", "aggregate.slot"],
    create,
    ..ServiceSpec::PLAIN
};

struct Shared {
    choice: Choice,
    needs: Needs,
    /// Whether it has rows for calls of input and output outside all regions. Nearly every process makes some.
    has_stray_calls: bool,
    /// What threads have handed over since the last flush began.
    incoming: Lock<Table>,
    /// A flush reads its own reference, so that the lock is never held for long.
    sealed: Lock<Arc<Table>>,
    /// Snapshots that no row was left for, and that have not been reported.
    dropped: AtomicU64,
}

struct Aggregate(Arc<Shared>);

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    let (runtime, names) = (setup.runtime, Choice::names_in(setup.settings.text(&KEY)));
    let is_whole = runtime.generation == Generation::Classic
        && !setup.settings.is_recipe
        && !names.is_empty()
        && names.iter().all(|name| name != "*");
    let needs = if is_whole { Needs::new(setup, &names) } else { Needs::default() };
    let choice = Choice { runtime, names, is_whole, omitted: Lock::default() };
    Ok(Box::new(Aggregate(Arc::new(Shared {
        choice,
        needs,
        has_stray_calls: setup.settings.flag(&settings::OUTSIDE)
            && [&crate::io::SPEC, &crate::event::SPEC].iter().all(|spec| spec.is_in(setup)),
        incoming: Lock::default(),
        sealed: Lock::default(),
        dropped: 0.into(),
    }))))
}

/// Whether a channel keeps nothing of a snapshot but its nodes and its metrics.
pub(crate) fn is_all_that_keeps(setup: &Setup<'_>) -> bool {
    let others = [&crate::trace::SPEC, &crate::textlog::SPEC, &crate::debug::SPEC];
    SPEC.is_in(setup) && !setup.settings.is_set(&KEY) && !others.iter().any(|spec| spec.is_in(setup))
}

impl Aggregate {
    fn collector(&self) -> Collector {
        Collector { shared: self.0.clone(), keys: Keys::default(), table: Table::default(), recent: [None; RECENT] }
    }
}

impl Service for Aggregate {
    fn declare(&self) -> Declaration {
        let shared = Some(self.0.clone()).filter(|shared| !shared.choice.names.is_empty());
        let keys = shared.map(|shared| Box::new(move |attribute: &Attribute| shared.choice.includes(attribute)) as _);
        Declaration {
            keeps: Keeping::Statistics,
            keys,
            is_buffer: true,
            revises_records: true,
            ..Declaration::default()
        }
    }

    fn for_thread(&self) -> Option<Box<dyn ThreadService>> {
        Some(Box::new(self.collector()))
    }

    fn seal(&self) {
        let mut sealed = self.0.sealed.lock();
        let table = Arc::make_mut(&mut sealed);
        table.merge(std::mem::take(&mut self.0.incoming.lock()));
        self.0.dropped.fetch_add(std::mem::take(&mut table.dropped), Ordering::Relaxed);
    }

    fn has_records(&self) -> bool {
        self.0.sealed.unless_abandoned().is_some_and(|table| table.iter().next().is_some())
    }

    fn has_findings(&self) -> bool {
        let (tree, mut context) = (self.0.choice.runtime.tree, RecordBuf::default());
        // Such a row has only the time of calls that have moved no byte, or the time between them.
        let mut is_void = |mut key: &[u8], metrics: &[Metric]| {
            codec::decode(&mut key, &mut context, |_, value| value);
            let nodes = context.nodes.iter().flat_map(|&id| tree.get(id).branch());
            let is_no_mark = |own: &Attribute| own.has(Properties::SKIP_EVENTS) || own.name == crate::io::REGION;
            nodes.map(|node| tree.attribute(node.attribute)).all(is_no_mark)
                && metrics.iter().all(|metric| tree.attribute(metric.attribute()).time_unit.is_some())
        };
        self.0.sealed.unless_abandoned().is_some_and(|table| {
            table.iter().any(|(key, _, metrics)| !self.0.has_stray_calls || !is_void(key, metrics))
        })
    }

    fn records(&self, flush: &Flush<'_>, _: &mut u64, sink: &mut dyn RecordSink) {
        let Some(mut table) = self.0.sealed.unless_abandoned().map(|sealed| sealed.clone()) else { return };
        if !flush.open_regions.is_empty() {
            let mut collector = Collector { table: Table::clone(&table), ..self.collector() };
            flush.open_regions.iter().for_each(|snapshot| collector.keep(snapshot.view()));
            table = Arc::new(collector.table);
        }
        let (tree, mut record) = (flush.runtime.tree, RecordBuf::default());
        let omitted = self.0.choice.omitted.unless_abandoned().map(|omitted| omitted.clone()).unwrap_or_default();
        if let Some(warning) =
            self.0.needs.warning(omitted.iter().map(|&id| tree.attribute(id))).filter(|warning| log::is_first(warning))
        {
            warn!("{}: {warning}", flush.channel.name);
        }
        let attribute = |name: &[u8], value_type, source: Option<(&Attribute, Reduction)>| {
            let unit = tree.find_attribute(b"time.unit").and_then(|key| Some((key, source?.0.described(key)?)));
            let measure = match source {
                Some((source, reduction)) => tree.measure_of(source).reduced(reduction, false),
                None => Measure::named(&String::from_utf8_lossy(name), None),
            };
            let metadata = [tree.metadata_of(Some(&measure)), Vec::from_iter(unit)].concat();
            let properties = Properties::AS_VALUE | Properties::THREAD | Properties::SKIP_EVENTS;
            tree.create_attribute(name, value_type, properties, &metadata).id()
        };
        let (mut results, mut unwritten) = (HashMap::<NodeId, [NodeId; 4]>::new(), 0);
        let [count, slot] = ["count", "aggregate.slot"].map(|name| attribute(name.as_bytes(), Type::Uint, None));
        for (number, (mut key, snapshots, metrics)) in table.iter().enumerate() {
            // What is done with the records may take several times their own memory.
            if unwritten > 0 || (number + 1) % CHECKED_ROWS == 0 && !memory::has_room(2 * number * ROW_BYTES) {
                unwritten += snapshots;
                continue;
            }
            codec::decode(&mut key, &mut record, |id, value| flush.finished(id, value));
            for metric in metrics {
                let source = tree.attribute(metric.attribute());
                let Summary { count, sum, min, max } = metric.values().map(|value| source.finished(value, &flush.rate));
                let average = Value::Double(sum.as_double().unwrap_or(0.0) / count as f64);
                let attributes = results.entry(metric.attribute()).or_insert_with(|| {
                    [
                        ("min#", source.value_type, Reduction::Least),
                        ("max#", source.value_type, Reduction::Greatest),
                        ("sum#", source.value_type, Reduction::Sum),
                        ("avg#", Type::Double, Reduction::Mean),
                    ]
                    .map(|(prefix, value_type, reduction)| {
                        let name = [prefix.as_bytes(), source.node.value.parts().2].concat();
                        attribute(&name, value_type, Some((source, reduction)))
                    })
                });
                attributes
                    .iter()
                    .zip([min, max, sum, average])
                    .for_each(|(&attribute, value)| record.push(attribute, value));
            }
            record.push(count, snapshots.into());
            record.push(slot, number.into());
            sink.record(record.view());
        }
        flush.report_dropped(self.0.dropped.swap(0, Ordering::Relaxed), "the profile has no memory for more rows");
        if flush.cause != Cause::Checkpoint {
            flush.report_dropped(unwritten, "the system has no memory left for writing them");
        }
    }

    fn clear(&self) {
        *self.0.sealed.lock() = Arc::default();
    }

    fn forked(&self) {
        self.clear();
        *self.0.incoming.lock() = Table::default();
    }
}

const RECENT: usize = 64;

struct Collector {
    shared: Arc<Shared>,
    keys: Keys,
    table: Table,
    /// Where the key is a few nodes and nothing else: the positions of some in the table.
    recent: [Option<([u32; 4], usize)>; RECENT],
}

impl Collector {
    #[inline]
    fn position(&mut self, context: Record<'_>) -> Option<usize> {
        let choice = &self.shared.choice;
        if !choice.names.is_empty() || context.nodes.len() > 4 {
            return self.table.position(self.keys.of(context, choice));
        }
        let nodes = std::array::from_fn(|place| context.nodes.get(place).map_or(u32::MAX, |id| id.0));
        let slot = &mut self.recent[nodes.iter().fold(0, |sum: u32, id| sum.wrapping_add(*id)) as usize % 64];
        match *slot {
            Some((known, position)) if known == nodes => Some(position),
            _ => Some(slot.insert((nodes, self.table.position(self.keys.of(context, choice))?)).1),
        }
    }
}

impl ThreadService for Collector {
    fn keep(&mut self, snapshot: Record<'_>) {
        let Some(position) = self.position(snapshot) else { return self.table.dropped += 1 };
        let mut row = self.table.at(position);
        row.count(1);
        for (place, (attribute, _)) in snapshot.value_types().enumerate() {
            if self.keys.use_of(attribute, &self.shared.choice).is_metric {
                row.add_repeated(attribute, snapshot.value(place), 1);
            }
        }
    }

    fn keep_many(&mut self, context: Record<'_>, count: u64, metrics: &[Statistic]) {
        let Some(position) = self.position(context) else { return self.table.dropped += count };
        let (choice, mut row) = (&self.shared.choice, self.table.at(position));
        row.count(count);
        for (attribute, value) in
            context.values().filter(|(attribute, _)| self.keys.use_of(*attribute, choice).is_metric)
        {
            row.add_repeated(attribute, value, count);
        }
        for &(attribute, summary) in metrics {
            let is_signed = choice.runtime.tree.attribute(attribute).value_type == Type::Int;
            row.add(if is_signed { Metric::Int(attribute, summary) } else { Metric::Uint(attribute, summary) });
        }
    }

    fn hand_over(&mut self) {
        self.recent = [None; RECENT];
        self.shared.incoming.lock().merge(std::mem::take(&mut self.table));
    }
}
