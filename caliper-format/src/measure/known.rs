//! The measures of built-in attributes: those of our services, and those in files of LLNL Caliper and of our first
//! release, which have no metadata to say so. The name of a result has a prefix for each operator, the last one first.

use super::Combining::{self, *};
use super::{Measure, Reduction};

type Unit = Option<(&'static str, f64)>;

const SEC: Unit = Some((Measure::SECONDS, 1.0));
const NSEC: Unit = Some((Measure::SECONDS, 1e-9));
const BYTE: Unit = Some(("Byte", 1.0));

/// Names, in which a `*` stands for any text; how they combine; their unit; and whether they are inclusive.
/// The first that fits counts.
#[rustfmt::skip]
const ATTRIBUTES: &[(&[&str], Combining, Unit, bool)] = &[
    (&["time.duration.ns", "cupti.host.duration", "rocm.host.duration"], Increment, NSEC, false),
    (&["time.duration", "overhead.time", "pcp.time.duration"], Increment, SEC, false),
    (&["report.t", "rs.t", "scount", "sample.time", "sample.cpu", "region.time"], Sum, SEC, false),
    (&["time.inclusive.duration.ns"], Increment, NSEC, true),
    (&["time.inclusive.duration"], Increment, SEC, true),
    (&["cupti.activity.duration", "rocm.activity.duration", "t.gpu.c", "t.gpu.r"], Increment, NSEC, false),
    (&["loop.duration.ns", "iter.duration.ns", "event.duration.ns"], Increment, NSEC, false),
    (&["mpi.useful.ns"], Increment, NSEC, false),
    (&["messages.count", "ranks.count"], Sum, None, false),
    (&["messages.bytes"], Sum, BYTE, false),
    (&["messages.from", "messages.to", "ranks.first", "ranks.slowest"], Identity, None, false),
    (&["thread.elapsed"], Level, SEC, true),
    (&["thread.time.sum"], Sum, SEC, true),
    (&["thread.time.min"], Least, SEC, true),
    (&["thread.time.avg"], Mean, SEC, true),
    (&["thread.time.max"], Greatest, SEC, true),
    (&["timeseries.duration"], Level, SEC, false),
    (&["activity.time"], Sum, SEC, false),
    (&["activity.from", "activity.until"], Identity, SEC, false),
    (&["count"], Sum, None, false),
    (&["region.count", "region.unfinished", "loop.iterations", "alloc.count", "rocm.activity.count"], Increment, None, false),
    (&["mpi.send.count", "mpi.recv.count", "mpi.coll.count", "cupti.uvm.pagefault.groups"], Increment, None, false),
    (&["total.send.count", "total.recv.count", "total.coll.count"], Increment, None, false),
    (&["papi.*", "libpfm.counter.*", "topdown.slots", "topdown.*.slots", "measurement.*"], Increment, None, false),
    (&["io.bytes.*", "mem.bytes.*", "cupti.memcpy.bytes", "cupti.uvm.bytes", "rocm.bytes"], Increment, BYTE, false),
    (&["mpi.msg.size", "mpi.send.size", "mpi.recv.size", "mpi.coll.size"], Increment, BYTE, false),
    (&["alloc.size", "alloc.total_size", "malloc.bytes", "kokkos.size"], Increment, BYTE, false),
    (&["alloc.region.highwatermark", "alloc.tally", "malloc.total.bytes", "mem.active", "mem.rss"], Level, BYTE, false),
    (&["file.calls"], Sum, None, false),
    (&["file.bytes"], Sum, BYTE, false),
    (&["file.time"], Sum, SEC, false),
    (&["file.size"], Identity, None, false),
    (&["heap.peak", "heap.unfreed", "heap.allocated"], Sum, BYTE, false),
    (&["heap.blocks"], Sum, None, false),
    (&["heap.level"], Level, BYTE, false),
    (&["heap.from", "heap.until"], Identity, SEC, false),
    (&["memstat.*"], Level, Some(("pages", 1.0)), false),
    (&["umpire.*.size", "umpire.total.hwm", "umpire.alloc.highwatermark"], Level, BYTE, false),
    (&["variorum.*_watts"], Level, Some(("W", 1.0)), false),
    (&["variorum.*", "umpire.*", "thread.count", "iter.count", "total.dest.ranks", "total.src.ranks"], Level, None, false),
    (&["topdown.*", "overhead.percent"], Derived, None, false),
    (&["aggregate.slot", "mpi.rank", "rank.number", "omp.thread.id", "time.offset*", "time.timestamp", "pcp.timestamp*"], Identity, None, false),
];

/// The quantities that have several attributes, or that readers ask for. That of any other is its name.
const QUANTITIES: [(&str, &[&str]); 6] = [
    (
        Measure::TIME,
        &["time.duration.ns", "time.duration", "report.t", "rs.t", "cupti.host.duration", "rocm.host.duration"],
    ),
    (Measure::SAMPLED_TIME, &["scount", "sample.time"]),
    (Measure::MARKED_TIME, &["region.time"]),
    (Measure::VISIT_TIME, &["time.inclusive.duration.ns", "time.inclusive.duration"]),
    (Measure::ELAPSED, &["thread.elapsed"]),
    (Measure::ORDER, &["aggregate.slot"]),
];

/// The seconds of a unit, if it is one of time.
pub(super) fn seconds_of(unit: &str) -> Option<f64> {
    let units = [(["sec", "s"], 1.0), (["msec", "ms"], 1e-3), (["usec", "us"], 1e-6), (["nsec", "ns"], 1e-9)];
    units.into_iter().find(|(names, _)| names.contains(&unit)).map(|(_, seconds)| seconds)
}

fn plain(name: &str, time_unit: Option<&str>) -> Measure {
    let fits = |known: &&str| {
        known
            .split_once('*')
            .map_or(*known == name, |(start, end)| name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)))
    };
    let found = ATTRIBUTES.iter().find(|(names, ..)| names.iter().any(fits));
    let (combining, unit, is_inclusive) = found.map_or((Unknown, None, false), |row| (row.1, row.2, row.3));
    let unit = time_unit.and_then(seconds_of).map(|seconds| (Measure::SECONDS, seconds)).or(unit);
    let quantity = QUANTITIES.iter().find(|(_, names)| names.contains(&name)).map_or(name, |(quantity, _)| quantity);
    Measure {
        unit: unit.map(|(unit, scale)| (unit.to_owned(), scale)),
        is_inclusive,
        ..Measure::new(quantity, combining)
    }
}

/// What the operator with this prefix makes of a measure.
fn operator(prefix: &str) -> Option<fn(Measure) -> Measure> {
    /// The name does not have the factor. Recipes scale times to seconds, and declare any other unit.
    fn scaled(input: Measure, inclusive: bool) -> Measure {
        let unit = input.seconds().map(|_| (Measure::SECONDS.to_owned(), 1.0));
        Measure { unit, ..input.reduced(Reduction::Sum, inclusive) }
    }
    Some(match prefix {
        "sum" => |input| input.reduced(Reduction::Sum, false),
        "inclusive" => |input| input.reduced(Reduction::Sum, true),
        "scale" => |input| scaled(input, false),
        "iscale" => |input| scaled(input, true),
        "min" => |input| input.reduced(Reduction::Least, false),
        "imin" => |input| input.reduced(Reduction::Least, true),
        "max" => |input| input.reduced(Reduction::Greatest, false),
        "imax" => |input| input.reduced(Reduction::Greatest, true),
        "avg" => |input| input.reduced(Reduction::Mean, false),
        "any" => |input| input.reduced(Reduction::Any, false),
        "argmax" => |input| Measure::new(&input.quantity, Identity),
        "ratio" | "percent_total" | "variance" | "count_values" | "mean_over" | "imbalance" | "max_ratio" => {
            |input| Measure::new(&input.quantity, Derived)
        }
        "iratio" | "ipercent_total" => |input| Measure { is_inclusive: true, ..Measure::new(&input.quantity, Derived) },
        _ => return None,
    })
}

pub(super) fn measure(mut name: &str, time_unit: Option<&str>) -> Measure {
    let mut operators = Vec::new();
    while let Some((apply, rest)) = name.split_once('#').and_then(|(prefix, rest)| Some((operator(prefix)?, rest))) {
        operators.push(apply);
        name = rest;
    }
    operators.into_iter().rfold(plain(name, time_unit), |measure, apply| apply(measure))
}
