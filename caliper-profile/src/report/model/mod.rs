//! What a report has. This is its JSON, which `docs/report.md` describes. Times are seconds, and sizes are bytes.
//!
//! What the input does not tell is `None`, or an empty list. Lists have the greatest first unless they say otherwise.

mod ranks;

use std::collections::BTreeMap;

pub use ranks::{RankWait, Ranks, UsefulTime};
use serde::{Serialize, Serializer};

use crate::Page;
use crate::overview::Part;
use crate::ranks::Efficiency;

/// See the module. Numbers are sums over threads and processes, and means over ranks and runs, unless they say otherwise.
#[derive(Debug, Default, Serialize)]
pub struct Report {
    /// That of the JSON's layout. It stays when fields are added.
    pub version: u32,
    /// The program with its arguments.
    pub command: Option<String>,
    /// Of how many runs the numbers are the mean.
    pub run_count: usize,
    /// Of how many ranks. If the runs differ in that, it is the most.
    pub rank_count: usize,
    /// How long the run took, until its last rank or process had ended.
    pub elapsed: Option<f64>,
    /// Its user and system time.
    pub cpu: Option<f64>,
    /// Sentences on why the numbers are not of all that happened.
    pub warnings: Vec<String>,
    /// Sentences on what has been done with the input, and on how to get what it lacks.
    pub notes: Vec<String>,
    /// What stands out, the most important first.
    pub findings: Vec<Finding>,
    /// The parts of the elapsed time.
    pub time: Option<Time>,
    /// The same over the run, in order. Of several runs, it is the first.
    pub activity: Vec<Stretch>,
    /// Where threads were in MPI, in I/O or blocked.
    pub waits: Vec<Wait>,
    /// Under MPI, who holds the others up.
    pub ranks: Option<Ranks>,
    /// What the times of the regions are, if there are any.
    pub region_time: Option<RegionTime>,
    /// Each comes before those inside it.
    #[serde(serialize_with = "with_paths")]
    pub regions: Vec<Region>,
    /// What the times of the functions are, if there are samples.
    pub samples: Option<Samples>,
    /// One for each name, by their own time.
    pub functions: Vec<Function>,
    /// Work on a GPU.
    pub kernels: Vec<Named>,
    /// The input's other numbers, in its order.
    pub metrics: Vec<Metric>,
    /// By their CPU time. Of several runs, they are those of the first.
    pub processes: Vec<Process>,
    /// What the heap held.
    pub memory: Option<Memory>,
    /// By their time. The numbers are sums over ranks.
    pub files: Option<Vec<File>>,
    /// The tree of regions and functions, with the metadata.
    #[serde(skip)]
    pub page: Page,
}

/// Something that stands out.
#[derive(Debug, Serialize)]
pub struct Finding {
    /// The name of the rule that has found it.
    pub rule: &'static str,
    /// One sentence, with names between backticks.
    pub text: String,
}

/// The time of each [`Part`]. If all are known, they add up to the elapsed time.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[allow(missing_docs, reason = "`Part` describes them")]
pub struct Time {
    pub compute: Option<f64>,
    pub mpi: Option<f64>,
    pub io: Option<f64>,
    pub blocked: Option<f64>,
    pub waiting_for_cpu: Option<f64>,
}

impl Time {
    pub(super) fn new([compute, mpi, io, blocked, waiting_for_cpu]: [Option<f64>; Part::ALL.len()]) -> Time {
        Time { compute, mpi, io, blocked, waiting_for_cpu }
    }

    /// That of one part.
    pub fn of(&self, part: Part) -> Option<f64> {
        [self.compute, self.mpi, self.io, self.blocked, self.waiting_for_cpu][part as usize]
    }
}

/// An interval of the run, with the parts of its time.
#[derive(Debug, Serialize)]
pub struct Stretch {
    /// From the start of the run.
    pub from: f64,
    /// The same.
    pub until: f64,
    /// They add up to its length.
    #[serde(flatten)]
    pub time: Time,
}

/// A place where threads did not compute.
#[derive(Debug, Serialize)]
pub struct Wait {
    /// The name of a [`Part`]: `mpi`, `io` or `blocked`.
    pub part: &'static str,
    /// What the program had called.
    pub call: Option<String>,
    /// The program's innermost function.
    pub function: Option<String>,
    /// The regions around it, outermost first.
    pub region: Vec<String>,
    /// How long.
    pub time: f64,
}

/// What the times of the regions are.
#[derive(Debug, Serialize)]
pub struct RegionTime {
    /// Whether they come from samples, and not from the clock.
    pub sampled: bool,
    /// That in all regions.
    pub inside: f64,
    /// That in none.
    pub outside: Option<f64>,
}

/// A region. In the JSON it also has its `path`.
#[derive(Debug, Serialize)]
pub struct Region {
    /// The last name of its path.
    #[serde(skip)]
    pub name: String,
    /// How many regions are around it.
    #[serde(skip)]
    pub depth: usize,
    /// Its time without the regions inside it.
    #[serde(rename = "self")]
    pub own: Option<f64>,
    /// With them.
    pub total: Option<f64>,
    /// The total of the rank that had the most.
    pub greatest_total: Option<f64>,
    /// How often it was entered.
    pub calls: Option<f64>,
    /// Of its total, under MPI.
    #[serde(flatten)]
    pub efficiency: Efficiency,
    /// Where its slowest rank ran.
    pub slowest_host: Option<String>,
    /// By [`Metric::name`].
    pub metrics: BTreeMap<String, f64>,
}

/// The paths of a deep tree are far larger than the tree, so each is made only as it is written.
fn with_paths<S: Serializer>(regions: &[Region], serializer: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct WithPath<'a> {
        path: Vec<&'a str>,
        #[serde(flatten)]
        region: &'a Region,
    }
    let mut path = Vec::new();
    serializer.collect_seq(regions.iter().map(|region| {
        path.truncate(region.depth);
        path.push(region.name.as_str());
        WithPath { path: path.clone(), region }
    }))
}

/// What the times of the functions are.
#[derive(Debug, Serialize)]
pub struct Samples {
    /// Whether they are CPU time. If not, the input does not tell that from the time in which a thread waited.
    pub cpu_time: bool,
    /// Whether they have call stacks, without which a function's total is not known.
    pub call_stacks: bool,
    /// That of all functions.
    pub total: f64,
    /// How many samples a thread has in a second.
    pub frequency: Option<f64>,
}

/// All functions of one name.
#[derive(Debug, Default, Serialize)]
pub struct Function {
    /// It has no arguments, result or file.
    pub name: String,
    /// The time in its own code.
    #[serde(rename = "self")]
    pub own: f64,
    /// The time for which it was on the stack.
    pub total: Option<f64>,
    /// Its total by the function that called it.
    pub callers: Vec<Named>,
    /// Its own time by `FILE:LINE`.
    pub lines: Vec<Named>,
    /// Its own time by full name, which tells overloads and namesakes apart.
    pub symbols: Vec<Named>,
    /// If it is a library's, its own time by the program's innermost function.
    #[serde(skip)]
    pub owners: Vec<Named>,
}

/// The time of something that has a name.
#[derive(Debug, Serialize)]
#[allow(missing_docs, reason = "the names say it all")]
pub struct Named {
    pub name: String,
    pub time: f64,
}

/// A number of the input that has no place of its own in a report.
#[derive(Debug, Serialize)]
pub struct Metric {
    /// What it is called.
    pub name: String,
    /// `sec` for a time.
    pub unit: Option<String>,
    /// How its numbers have been combined, in a few words.
    pub meaning: String,
    /// That of the whole run, if the regions' can be combined.
    pub value: Option<f64>,
    /// The region that has the most by itself. It is empty for what lies outside all.
    pub greatest_in: Vec<String>,
    /// What that has.
    pub greatest: f64,
}

/// A process or a rank, or several short processes of one program.
#[derive(Debug, Default, Serialize)]
pub struct Process {
    /// The program with its arguments.
    pub command: String,
    /// User and system time, without that of its children.
    pub cpu: Option<f64>,
    /// The most resident memory.
    pub memory: Option<u64>,
    /// When it began, from the start of the run.
    pub start: Option<f64>,
    /// How long it ran.
    pub elapsed: Option<f64>,
    /// How many processes it stands for.
    pub count: u64,
    /// Its id.
    pub pid: Option<u64>,
    /// Its rank in `MPI_COMM_WORLD`.
    pub rank: Option<u64>,
    /// Where it ran.
    pub host: Option<String>,
}

/// What the heap and the program's mappings held.
#[derive(Debug, Default, Serialize)]
pub struct Memory {
    /// The sum of [`Memory::peak`].
    pub peak_bytes: u64,
    /// The sum of [`Memory::unfreed`].
    pub unfreed_bytes: u64,
    /// All that was allocated.
    pub allocated_bytes: u64,
    /// In how many blocks.
    pub allocations: u64,
    /// When the measuring ended: `exit`, `MPI_Finalize`, `checkpoint` or a signal.
    pub end: Option<String>,
    /// If there are several processes, the command of the one that had the greatest peak.
    pub process: Option<String>,
    /// What held the memory when that had the most.
    pub peak: Vec<Holder>,
    /// What held it at the end.
    pub unfreed: Vec<Holder>,
    /// The most that was held over the run, in order. Of several runs, it is the first.
    pub levels: Vec<Level>,
}

/// The blocks of one function of the program.
#[derive(Debug, Serialize)]
pub struct Holder {
    /// The program's innermost function.
    pub function: String,
    /// What they held.
    pub bytes: u64,
    /// The call stacks that held the most.
    pub stacks: Vec<Stack>,
}

/// A way in which a [`Holder`] has allocated.
#[derive(Debug, Serialize)]
pub struct Stack {
    /// What its blocks held.
    pub bytes: u64,
    /// `malloc` or `mmap`.
    pub source: Option<String>,
    /// The function of a library that the holder had called, and that has allocated for it.
    pub call: Option<String>,
    /// The holder's callers, innermost first.
    pub callers: Vec<String>,
    /// The regions around it, outermost first.
    pub region: Vec<String>,
}

/// The most memory of an interval, on any rank.
#[derive(Debug, Serialize)]
#[allow(missing_docs, reason = "the names say it all")]
pub struct Level {
    pub from: f64,
    pub until: f64,
    pub bytes: u64,
}

/// What was done with a file.
#[derive(Debug, Default, Serialize)]
#[allow(missing_docs, reason = "the names say it all")]
pub struct File {
    /// It is absolute. One that ends in `/*` stands for the further files of that folder.
    pub path: String,
    pub reads: u64,
    pub writes: u64,
    /// Calls such as `open`, `close` and `fsync`.
    pub other_calls: u64,
    pub bytes_read: u64,
    pub bytes_written: u64,
    /// That of all calls.
    pub time: f64,
    /// All its calls, by their number.
    pub requests: Vec<Requests>,
}

/// The calls of one kind and size from one place.
#[derive(Debug, Serialize)]
pub struct Requests {
    /// `read`, `write` or `metadata`.
    pub operation: String,
    /// `posix` for system calls, and `stdio` for calls that the C library buffers.
    pub interface: Option<String>,
    /// The least power of two that is not below the bytes of each.
    pub size: Option<u64>,
    /// The program's innermost function.
    pub function: Option<String>,
    /// The call to MPI that has made them for that, if one has.
    pub mpi_call: Option<String>,
    /// The regions around it, outermost first.
    pub region: Vec<String>,
    /// How many there were.
    pub calls: u64,
    /// What they have moved.
    pub bytes: u64,
    /// How long they took.
    pub time: f64,
}

impl Requests {
    /// Whether they go through a buffer of the C library.
    pub fn is_buffered(&self) -> bool {
        self.interface.as_deref() == Some("stdio")
    }
}
