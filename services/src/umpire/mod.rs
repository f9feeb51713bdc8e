//! The umpire service: what the allocators of the Umpire memory manager hold at each snapshot.

mod library;

use std::sync::atomic::{AtomicBool, Ordering};

use caliper_core::lock::Lock;
use caliper_core::os::{self, KeepErrno};
use caliper_core::settings::split_list;
use caliper_core::{
    CallContext, Cause, Description, Flush, Moment, RecordSink, Service, Setup, Unmeasured, settings, tls, warn,
};
use caliper_format::{NodeId, Properties, RecordBuf, Type, Value};
use library::{Allocator, Statistics, Umpire};

use crate::ServiceSpec;
use crate::meter::exit;

settings! { SETTINGS:
    PER_ALLOCATOR = "CALI_UMPIRE_PER_ALLOCATOR_STATISTICS", "false",
        "Adds a record for each allocator to each snapshot, with umpire.alloc.name, .current.size, .actual.size, .highwatermark and .count.";
    FILTER = "CALI_UMPIRE_ALLOCATOR_FILTER", "", "The allocators to read, separated by commas. Without any, all are read.";
    HIGH_WATER_MARKS = "CALI_UMPIRE_RECORD_HIGHWATERMARKS", "true", "Adds the global umpire.highwatermark.NAME for each allocator.";
}

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "umpire",
    description: "Adds umpire.total.size, umpire.total.hwm and umpire.total.count, for the allocators of Umpire.",
    settings: SETTINGS,
    create,
    measures: &["umpire."],
    reads_the_present: true,
    ..ServiceSpec::PLAIN
};

static UMPIRE: Lock<Option<Umpire>> = Lock::new(None);
/// Once it is set, only the last reading is left.
static HAS_EXITED: AtomicBool = AtomicBool::new(false);

/// Uses the latest reading, which is a new one if the caller `may_call` C++. Gives nothing if there is no Umpire.
fn with_allocators<R>(may_call: bool, act: impl FnOnce(&Umpire) -> R) -> Option<R> {
    with_allocators_unless(exit::has_begun, may_call, act)
}

/// See [`Umpire::read`] for `may_be_gone`.
fn with_allocators_unless<R>(may_be_gone: fn() -> bool, may_call: bool, act: impl FnOnce(&Umpire) -> R) -> Option<R> {
    os::hold_signals();
    // The holder may be waiting for the dynamic linker, whose lock a constructor with marks has.
    let mut umpire = if may_call { UMPIRE.unless_stuck() } else { UMPIRE.try_lock() }?;
    let umpire = umpire.get_or_insert_default();
    if may_call && !HAS_EXITED.load(Ordering::SeqCst) {
        let _errno = KeepErrno::now();
        os::on_own_stack(|| umpire.read(may_be_gone, || exit::before_earlier_handlers(read_for_the_last_time)));
    }
    umpire.failure().is_none().then(|| act(umpire))
}

/// It runs before Umpire's destructor.
extern "C" fn read_for_the_last_time() {
    // A signal handler may have called `exit` in the middle of a reading.
    if !tls::is_inside() {
        tls::on_own_stack(|| with_allocators_unless(|| false, true, |_| stop_reading()));
    }
    stop_reading();
}

extern "C" fn stop_reading() {
    HAS_EXITED.store(true, Ordering::SeqCst);
}

struct UmpireService {
    filter: Vec<String>,
    totals: [NodeId; 3],
    /// `umpire.alloc.name`, and the attributes in the order of [`Statistics`].
    per_allocator: Option<(NodeId, [NodeId; 4])>,
    describes: bool,
    has_warned: AtomicBool,
}

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    if !IS_WATCHING.swap(true, Ordering::Relaxed) {
        exit::before_main_thread_exits(read_for_the_last_time);
        // For an Umpire that comes and goes between two snapshots, if another thread calls `exit`.
        exit::before_earlier_handlers(stop_reading);
    }
    // Where stacks cannot be walked, only a first reading during exit is at risk.
    _ = crate::code::keep_addresses_unique(setup.runtime);
    let (tree, settings) = (setup.runtime.tree, setup.settings);
    let level = |name| tree.create_measurement(name, Type::Uint, Properties::AGGREGATABLE).id();
    let per_allocator = || {
        let name = tree.create_attribute(
            b"umpire.alloc.name",
            Type::String,
            Properties::SKIP_EVENTS | Properties::THREAD,
            &[],
        );
        let levels = [
            "umpire.alloc.current.size",
            "umpire.alloc.actual.size",
            "umpire.alloc.highwatermark",
            "umpire.alloc.count",
        ];
        (name.id(), levels.map(level))
    };
    Ok(Box::new(UmpireService {
        filter: split_list(settings.text(&FILTER), &[',']).map(str::to_owned).collect(),
        totals: ["umpire.total.size", "umpire.total.hwm", "umpire.total.count"].map(level),
        per_allocator: settings.flag(&PER_ALLOCATOR).then(per_allocator),
        describes: settings.flag(&HIGH_WATER_MARKS),
        has_warned: false.into(),
    }))
}

impl UmpireService {
    fn is_chosen(&self, allocator: &Allocator) -> bool {
        self.filter.is_empty() || self.filter.contains(&allocator.name)
    }

    /// The size, the high-water mark and the count. An allocator's bytes are in those of the one that it draws from,
    /// and so are its allocations unless there is a pool on the way.
    fn totals(&self, umpire: &Umpire) -> [u64; 3] {
        let mut totals = [0; 3];
        for allocator in umpire.allocators().filter(|allocator| self.is_chosen(allocator)) {
            let is_in_chosen = |passes: fn(&Allocator) -> bool| {
                let parent = |&child: &&Allocator| passes(child).then(|| umpire.parent(child)).flatten();
                std::iter::successors(Some(allocator), parent).skip(1).any(|parent| self.is_chosen(parent))
            };
            if !is_in_chosen(|_| true) {
                totals[0] += allocator.statistics.current;
                totals[1] += allocator.statistics.high_water_mark;
            }
            if !is_in_chosen(|child| !child.is_pool) {
                totals[2] += allocator.statistics.count;
            }
        }
        totals
    }

    fn failure(&self) -> Option<String> {
        let umpire = UMPIRE.try_lock()?;
        let umpire = umpire.as_ref()?;
        let names = Vec::from_iter(umpire.high_water_marks.keys().map(String::as_str));
        umpire.failure().or_else(|| match self.filter.iter().find(|name| !names.contains(&name.as_str())) {
            _ if names.is_empty() => Some("the program has not made an allocator of Umpire".to_owned()),
            Some(name) => Some(format!("Umpire has no allocator {name}. It has {}", names.join(", "))),
            None => None,
        })
    }
}

impl Service for UmpireService {
    fn measure(&self, moment: &mut Moment<'_>, snapshot: &mut RecordBuf) {
        // Elsewhere the latest reading may be long out of date.
        let is_caller = moment.context == CallContext::Caller;
        if moment.defers_readings || !is_caller && !HAS_EXITED.load(Ordering::SeqCst) {
            return;
        }
        with_allocators(is_caller, |umpire| {
            let chosen = || umpire.allocators().filter(|allocator| self.is_chosen(allocator));
            if !self.filter.is_empty() && chosen().next().is_none() {
                return;
            }
            self.totals
                .into_iter()
                .zip(self.totals(umpire))
                .for_each(|(attribute, total)| snapshot.push(attribute, total.into()));
            let Some((name, levels)) = self.per_allocator else { return };
            for allocator in chosen() {
                let (mut record, tree) = (RecordBuf::default(), moment.runtime.tree);
                record.nodes.push(moment.nodes.child(tree, None, name, allocator.name.as_str().into()).id);
                let Statistics { current, actual, high_water_mark, count } = allocator.statistics;
                for (attribute, level) in levels.into_iter().zip([current, actual, high_water_mark, count]) {
                    record.push(attribute, level.into());
                }
                moment.side_records.push(record);
            }
        });
    }

    fn drain(&self, cause: Cause) {
        if matches!(cause, Cause::Request | Cause::Finalize) {
            with_allocators(true, |_| ());
        }
    }

    fn records(&self, flush: &Flush<'_>, _: &mut u64, _: &mut dyn RecordSink) {
        if let Some(cause) = self.failure().filter(|_| flush.cause != Cause::Checkpoint)
            && !self.has_warned.swap(true, Ordering::Relaxed)
        {
            warn!("{}: the umpire service lacks values, because {cause}", flush.channel.name);
        }
    }

    fn describe(&self, _: &Flush<'_>, description: &mut Description) {
        with_allocators(false, |umpire| {
            for (name, &greatest) in umpire.high_water_marks.iter().filter(|_| self.describes) {
                description.add_changing(&format!("umpire.highwatermark.{name}"), Value::Uint(greatest));
            }
        });
    }

    fn unmeasured(&self) -> Option<Unmeasured> {
        Some(Unmeasured { attributes: SPEC.measures, cause: self.failure()?, is_told: true })
    }
}
