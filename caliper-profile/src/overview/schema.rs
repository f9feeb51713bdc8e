//! How the attributes of an overview are defined, and which attributes of the input become those.

use caliper_format::measure::{Combining, Measure};
use caliper_format::{Attribute, Metadata, NodeId, Properties, Type};

use super::names::{self, activity, file, heap, heap_level, messages, process, ranks, region, sample};

/// A number that adds up over the rows with one key.
#[derive(Debug)]
pub(super) struct Metric {
    pub name: &'static str,
    title: Option<&'static str>,
    quantity: Option<&'static str>,
    unit: Option<&'static str>,
    /// Whether a job has the mean over its ranks, and not their sum.
    pub is_mean: bool,
}

const SECONDS: Option<&str> = Some(Measure::SECONDS);
const BYTES: Option<&str> = Some("Byte");

const fn plain(name: &'static str, unit: Option<&'static str>, is_mean: bool) -> Metric {
    Metric { name, title: None, quantity: None, unit, is_mean }
}

pub(super) const METRICS: [Metric; 11] = [
    Metric { title: Some("time"), quantity: Some(Measure::SAMPLED_TIME), ..plain(sample::TIME, SECONDS, true) },
    Metric { title: Some("CPU time"), ..plain(sample::CPU, SECONDS, true) },
    Metric { title: Some("Region's time"), quantity: Some(Measure::MARKED_TIME), ..plain(region::TIME, SECONDS, true) },
    Metric { title: Some("Calls"), ..plain(region::CALLS, None, true) },
    plain(heap::PEAK, BYTES, true),
    plain(heap::UNFREED, BYTES, true),
    plain(heap::ALLOCATED, BYTES, true),
    plain(heap::BLOCKS, None, true),
    plain(file::CALLS, None, false),
    plain(file::BYTES, BYTES, false),
    plain(file::TIME, SECONDS, false),
];

/// The position in [`METRICS`] of the one with this name.
pub(super) fn metric(name: &str) -> Option<usize> {
    METRICS.iter().position(|metric| metric.name == name)
}

/// What tells rows apart besides their paths, in the order in which a row has them.
pub(super) const KEYS: [(&str, Type); 10] = [
    (names::KIND, Type::String),
    (sample::IS_MAIN, Type::Bool),
    (sample::PART, Type::String),
    (sample::MODULE, Type::String),
    (sample::LINE, Type::String),
    (heap::SOURCE, Type::String),
    (file::OPERATION, Type::String),
    (file::INTERFACE, Type::String),
    (file::SIZE, Type::Uint),
    (file::PATH, Type::String),
];

/// The position in [`KEYS`] of the one with this name.
pub(super) fn key(name: &str) -> Option<usize> {
    KEYS.iter().position(|(own, _)| *own == name)
}

/// What an attribute of the input is good for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    Region,
    Function,
    /// By the position in [`KEYS`].
    Key(usize),
    /// By the position in [`METRICS`], with a factor.
    Metric(usize, f64),
    /// The aggregate service's count of snapshots.
    Count,
    /// Only the sampler's own rows have it.
    State,
    RunningTime,
    /// The nanoseconds of a region outside MPI.
    UsefulTime,
    None,
}

impl Role {
    pub fn of(attribute: &Attribute, metadata: &Metadata) -> Role {
        let name = match attribute.name.as_str() {
            names::FUNCTION | "source.function#callpath.address" => return Role::Function,
            _ if attribute.properties.has(Properties::NESTED) => return Role::Region,
            "count" => return Role::Count,
            "sum#mpi.useful.ns" => return Role::UsefulTime,
            sample::STATE => return Role::State,
            "sourceloc#cali.sampler.pc" => sample::LINE,
            "module#cali.sampler.pc" => sample::MODULE,
            "sum#region.count" => region::CALLS,
            "sum#time.duration.ns" | "sum#time.duration" => region::TIME,
            // These are of a library from before overviews, whose samples are by the CPU's clock.
            "scount" => return Role::RunningTime,
            "sum#rc.count" => region::CALLS,
            "sum#sum#time.duration" => region::TIME,
            name => name,
        };
        let factor = || Measure::of(attribute, metadata).seconds().unwrap_or(1.0);
        key(name).map(Role::Key).or_else(|| Some(Role::Metric(metric(name)?, factor()))).unwrap_or(Role::None)
    }
}

pub(super) fn key_attribute(name: &str, value_type: Type, metadata: &mut Metadata) -> NodeId {
    metadata.create_attribute(name, value_type, Properties::SKIP_EVENTS, &[])
}

pub(super) fn function_attribute(metadata: &mut Metadata) -> NodeId {
    metadata.create_attribute(names::FUNCTION, Type::String, Properties::NESTED | Properties::SKIP_EVENTS, &[])
}

fn number_attribute(name: &str, measure: Measure, title: Option<&str>, metadata: &mut Metadata) -> NodeId {
    let unit = measure.unit.as_ref().map(|(unit, _)| (Metadata::UNIT, unit.as_str().into()));
    let pairs = measure.described().chain(unit).chain(title.map(|title| (Metadata::ALIAS, title.into())));
    let described = Vec::from_iter(pairs.map(|(key, value)| (metadata.create_key(key, value), value)));
    let sums = if measure.combining == Combining::Sum { Properties::AGGREGATABLE } else { Properties::DEFAULT };
    metadata.create_attribute(name, Type::Double, Properties::AS_VALUE | Properties::SKIP_EVENTS | sums, &described)
}

impl Metric {
    pub fn attribute(&self, metadata: &mut Metadata) -> NodeId {
        let measure = Measure::new(self.quantity.unwrap_or(self.name), Combining::Sum).declared_in(self.unit);
        number_attribute(self.name, measure, self.title, metadata)
    }
}

const WHOLE_NUMBERS: [&str; 7] =
    [process::ID, process::RANK, process::COUNT, file::LIMIT, ranks::FIRST, ranks::NUMBERS[0], ranks::NUMBERS[4]];

/// The attribute of a number in a row that does not add up by its key.
pub(super) fn fact_attribute(name: &str, metadata: &mut Metadata) -> NodeId {
    let (combining, unit) = match name {
        _ if WHOLE_NUMBERS.contains(&name) || messages::NUMBERS.contains(&name) => {
            return metadata.create_attribute(name, Type::Uint, Properties::AS_VALUE | Properties::SKIP_EVENTS, &[]);
        }
        process::MEMORY | heap_level::BYTES => (Combining::Level, BYTES),
        process::CPU | process::ELAPSED | activity::TIME => (Combining::Sum, SECONDS),
        _ if name == ranks::NUMBERS[1] => (Combining::Sum, SECONDS),
        _ => (Combining::Identity, SECONDS),
    };
    number_attribute(name, Measure::new(name, combining).declared_in(unit), None, metadata)
}
