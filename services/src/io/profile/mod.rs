//! The io_profile service: the calls, bytes and time of each file, by region, call stack, kind of call and size.
//!
//! Each thread counts for itself, and hands its rows to the channel's [`Files`], which keeps to the limit on files.

mod counter;
mod paths;
mod stacks;

use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};

use caliper_core::lock::Lock;
use caliper_core::{
    Attribute, Declaration, Flush, NO_NODE, RecordSink, Runtime, Service, Setup, ThreadService, os, settings,
};
use caliper_format::{NodeId, Properties, RecordBuf, Type, Value};
use caliper_profile::overview::files::{Files, Operation, Request, USUAL_LIMIT};
use caliper_profile::overview::names::{self, file};
use counter::Counter;

use super::streams::Stream;
use super::{calls, counting};
use crate::ServiceSpec;
use crate::code::hooks::{self, Share};
use crate::symbollookup::address_attribute;

settings! { SETTINGS:
    MAX_FILES = "CALI_IO_PROFILE_MAX_FILES", "1000",
        "How many files keep their names. The others are summed by folder, as DIR/*, and a tenth as many of those are kept.";
}

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "io_profile",
    description: "Gives a record for each file, region, call stack, kind of call and size, with file.path, file.operation, file.interface, file.size, file.calls, file.bytes and file.time.",
    settings: SETTINGS,
    create,
    obstacle: hooks::obstacle,
    measures: &["file."],
    ..ServiceSpec::PLAIN
};

/// The ids of the nodes of three branches of regions and of the call stack. One that is empty has that of [`NO_NODE`].
type Caller = [u32; 4];
const _: () = assert!(NO_NODE.0 == 0, "the default caller is one that is not known");

struct Shared {
    runtime: &'static Runtime,
    address: &'static Attribute,
    shows_python: bool,
    /// What threads have handed over since the last flush began, with times in ticks.
    incoming: Lock<Files<Caller>>,
}

struct IoProfile {
    shared: Arc<Shared>,
    limit: usize,
    sealed: Lock<Files<Caller>>,
    process: AtomicI32,
    _share: Share,
}

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    let (runtime, limit) = (setup.runtime, setup.settings.number(&MAX_FILES));
    crate::code::keep_addresses_unique(runtime)?;
    crate::code::own::find();
    hooks::include_pointers();
    if counting::CLOCK.set(&runtime.clock).is_ok() {
        crate::meter::exit::before_earlier_handlers(counting::catch_up_all);
    }
    let address = address_attribute(runtime, crate::callpath::ADDRESS, Properties::DEFAULT);
    let shows_python = crate::symbollookup::shows_python(setup);
    Ok(Box::new(IoProfile {
        shared: Arc::new(Shared { runtime, address, shows_python, incoming: Lock::new(Files::new(limit)) }),
        limit,
        sealed: Lock::new(Files::new(limit)),
        process: os::main_thread_id().into(),
        _share: counting::DEMAND.join(runtime, &calls::all())?,
    }))
}

impl Service for IoProfile {
    fn declare(&self) -> Declaration {
        Declaration { hears_hooks: true, revises_records: true, ..Declaration::of_topics([&counting::FILES]) }
    }

    fn for_thread(&self) -> Option<Box<dyn ThreadService>> {
        Some(Box::new(Counter::new(self.shared.clone(), self.process.load(Ordering::Relaxed))))
    }

    fn seal(&self) {
        if let (Some(mut sealed), Some(mut incoming)) =
            (self.sealed.unless_abandoned(), self.shared.incoming.unless_abandoned())
        {
            sealed.take_from(&mut incoming);
        }
    }

    fn has_records(&self) -> bool {
        self.sealed.unless_abandoned().is_some_and(|files| !files.is_empty())
    }

    fn records(&self, flush: &Flush<'_>, _: &mut u64, sink: &mut dyn RecordSink) {
        let Some(files) = self.sealed.unless_abandoned().map(|files| files.clone()) else { return };
        let (tree, mut record) = (flush.runtime.tree, RecordBuf::default());
        let node = |parent, name: &str, value: &str| tree.string_node(parent, name, value);
        let kind = node(None, names::KIND, file::KIND);
        if self.limit != USUAL_LIMIT {
            record.nodes.push(kind.id);
            record.push(tree.create_measurement(file::LIMIT, Type::Uint, Properties::DEFAULT).id(), self.limit.into());
            sink.record(record.view());
        }
        let kinds = Operation::ALL.map(|operation| {
            let operation = node(Some(kind), file::OPERATION, operation.name());
            [false, true].map(|is_buffered| node(Some(operation), file::INTERFACE, Request::interface(is_buffered)).id)
        });
        let [path, size] = [(file::PATH, Type::String), (file::SIZE, Type::Uint)]
            .map(|(name, value_type)| tree.create_measurement(name, value_type, Properties::DEFAULT).id());
        let [calls, bytes, time] = [(file::CALLS, Type::Uint), (file::BYTES, Type::Uint), (file::TIME, Type::Double)]
            .map(|(name, value_type)| tree.create_measurement(name, value_type, Properties::AGGREGATABLE).id());
        for (name, rows) in files.limited() {
            for (caller, request, counts) in rows {
                record.clear();
                record.nodes.extend(caller.into_iter().map(NodeId).filter(|&node| node != NO_NODE));
                record.nodes.push(kinds[request.operation as usize][usize::from(request.is_buffered)]);
                record.push(path, Value::String(&name));
                if let Some(bytes) = request.size() {
                    record.push(size, bytes.into());
                }
                record.push(calls, counts.calls.into());
                record.push(bytes, counts.bytes.into());
                record.push(time, Value::Double(flush.rate.nanoseconds(counts.time) as f64 / 1e9));
                sink.record(record.view());
            }
        }
    }

    fn clear(&self) {
        *self.sealed.lock() = Files::new(self.limit);
    }

    fn forked(&self) {
        self.clear();
        *self.shared.incoming.lock() = Files::new(self.limit);
        self.process.store(os::main_thread_id(), Ordering::Relaxed);
        // What inline code has done until now was the parent's.
        Stream::all_own().for_each(|stream| _ = stream.note());
    }
}
