//! The globals that say what a stream stands for. `docs/configuration.md` describes them.

/// The seconds from the start of the process until the stream was written. Of several ranks, the greatest.
pub const ELAPSED: &str = "cali.run.elapsed";
/// The CPU time of the process until then. Of several ranks, the mean.
pub const CPU: &str = "cali.run.cpu";
/// The time of the main thread that the stream stands for and no record has. Of several ranks, the mean.
pub const UNRECORDED: &str = "cali.run.unrecorded";
/// In a report across ranks, how many it has the data of.
pub const RANKS: &str = "cali.run.ranks";
/// The rank of MPI that the stream is of. `mpi.rank` is in each record, but a stream may have none.
pub const RANK: &str = "cali.run.rank";
/// The id of the process. A forked child has the start time of its parent, so this tells their streams apart.
pub const PID: &str = "cali.run.pid";
/// In a trace under MPI, readings of rank 0's clock as `OFFSET:TIME:ERROR`, with blanks between them. All are nanoseconds.
pub const CLOCK: &str = "cali.run.clock";
/// In a trace that has not all calls to MPI: `stretches` if it was stopped and went on, or else `functions`.
pub const MPI_LACKS: &str = "cali.run.mpi.lacks";
/// Why the stream was written.
pub const END_REASON: &str = "cali.end.reason";
/// The reason in the early globals of a trace that is still being written.
pub const INCOMPLETE: &str = "incomplete";
/// A sentence for each thing that could not be measured.
pub const UNMEASURED: &str = "cali.unmeasured";
