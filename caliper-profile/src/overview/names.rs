//! The attributes of an overview. `docs/file-format.md` describes them. Times are seconds, and sizes are bytes.
//!
//! A service gives a row its call stack as `callpath.address`. In the file that has become [`FUNCTION`].

/// The global that says that a stream is an overview, with the number of its layout.
pub const VERSION: &str = "cali.overview";
/// The kind of a row that is not of the profile. Hatchet and Thicket pass over such rows because of this name.
pub const KIND: &str = "spot.channel";
/// A nested attribute, so `path` has a row's regions and then its call stack.
pub const FUNCTION: &str = "source.function";

/// The rows of samples, which have no [`KIND`]. Their numbers are sums over threads, and means over ranks.
pub mod sample {
    /// The time that the samples stand for.
    pub const TIME: &str = "sample.time";
    /// How much of that the thread was on a CPU.
    pub const CPU: &str = "sample.cpu";
    /// The name of a [`Part`](crate::overview::Part).
    pub const PART: &str = "sample.part";
    /// `running`, `runnable` or `blocked`. Only the sampler's own rows have it.
    pub const STATE: &str = "sample.state";
    /// `FILE:LINE` in the innermost function, if that is known.
    pub const LINE: &str = "sample.line";
    /// The program or library of the innermost function.
    pub const MODULE: &str = "sample.module";
    /// Whether it is of a main thread.
    pub const IS_MAIN: &str = "pthread.is_master";
}

/// The rows of regions, which have no [`KIND`] and no function. They are sums over threads, and means over ranks.
pub mod region {
    /// The region's own time, by the clock.
    pub const TIME: &str = "region.time";
    /// How often it was entered.
    pub const CALLS: &str = "region.count";
}

/// A row for each process or rank.
pub mod process {
    /// The value of [`super::KIND`].
    pub const KIND: &str = "processes";
    /// Its arguments, with spaces between them.
    pub const COMMAND: &str = "process.command";
    /// Its id.
    pub const ID: &str = "process.id";
    /// Its rank in `MPI_COMM_WORLD`, if it has one.
    pub const RANK: &str = "process.rank";
    /// Where it ran.
    pub const HOST: &str = "process.host";
    /// When it began, from the start of the run.
    pub const START: &str = "process.start";
    /// How long it ran.
    pub const ELAPSED: &str = "process.elapsed";
    /// Its user and system time, without that of its children.
    pub const CPU: &str = "process.cpu";
    /// The most resident memory that it had.
    pub const MEMORY: &str = "process.memory";
    /// How many processes the row stands for. One of several has only their program's name, and no id or start.
    pub const COUNT: &str = "process.count";
}

/// A row for each [`Interval`](crate::overview::Interval) and part. They add up to the elapsed time.
pub mod activity {
    /// The value of [`super::KIND`].
    pub const KIND: &str = "activity";
    /// From the start of the run.
    pub const FROM: &str = "activity.from";
    /// The same.
    pub const UNTIL: &str = "activity.until";
    /// The name of a [`Part`](crate::overview::Part).
    pub const PART: &str = "activity.part";
    /// How much of the interval that has taken. It is the mean over ranks.
    pub const TIME: &str = "activity.time";
}

/// A row for each block of ranks, for the run between `MPI_Init` and `MPI_Finalize`, and one for each region with all
/// the ranks that have entered it. A region's times are with those inside it, and are sums over a rank's threads.
pub mod ranks {
    /// The value of [`super::KIND`].
    pub const KIND: &str = "ranks";
    /// The first rank of the block. A region's row lacks it.
    pub const FIRST: &str = "ranks.first";
    /// The fields of a [`Useful`](crate::ranks::Useful), in their order.
    pub const NUMBERS: [&str; 6] =
        ["ranks.count", "ranks.useful.sum", "ranks.useful.min", "ranks.useful.max", "ranks.slowest", "ranks.elapsed"];
    /// Where the slowest rank ran.
    pub const HOST: &str = "ranks.host";
}

/// A row for each block of ranks that has sent to another, or within itself.
pub mod messages {
    /// The value of [`super::KIND`].
    pub const KIND: &str = "messages";
    /// The fields of [`Messages`](crate::ranks::Messages), in their order.
    pub const NUMBERS: [&str; 4] = ["messages.from", "messages.to", "messages.count", "messages.bytes"];
}

/// A row for each region and call stack that has allocated. They are means over ranks.
pub mod heap {
    /// The value of [`super::KIND`].
    pub const KIND: &str = "memory";
    /// `malloc` or `mmap`.
    pub const SOURCE: &str = "heap.source";
    /// What it held when its process held the most.
    pub const PEAK: &str = "heap.peak";
    /// What it held at the end.
    pub const UNFREED: &str = "heap.unfreed";
    /// All that it has allocated.
    pub const ALLOCATED: &str = "heap.allocated";
    /// In how many blocks.
    pub const BLOCKS: &str = "heap.blocks";
    /// A global of a run with several processes: the command of the one whose peak was the greatest. Only that has
    /// [`PEAK`] and levels.
    pub const PROCESS: &str = "heap.process";
}

/// A row for each interval of the run. Those of ranks may overlap, and the greatest counts.
pub mod heap_level {
    /// The value of [`super::KIND`].
    pub const KIND: &str = "memory.timeline";
    /// From the start of the run.
    pub const FROM: &str = "heap.from";
    /// The same.
    pub const UNTIL: &str = "heap.until";
    /// The most that was allocated meanwhile.
    pub const BYTES: &str = "heap.level";
}

/// A row for each file, region, call stack, kind of call and size. They are sums over threads, processes and ranks.
pub mod file {
    /// The value of [`super::KIND`].
    pub const KIND: &str = "files";
    /// The file's absolute path. One that ends in `/*` stands for the further files of that folder.
    pub const PATH: &str = "file.path";
    /// `read`, `write` or `metadata`.
    pub const OPERATION: &str = "file.operation";
    /// `posix` for system calls, and `stdio` for calls that the C library buffers.
    pub const INTERFACE: &str = "file.interface";
    /// The least power of two that is not below the bytes of each of the calls. Only reads and writes have it.
    pub const SIZE: &str = "file.size";
    /// How many calls there were. The time of `fsync` and `fflush` is a row of writes with none.
    pub const CALLS: &str = "file.calls";
    /// What they have moved.
    pub const BYTES: &str = "file.bytes";
    /// How long they took.
    pub const TIME: &str = "file.time";
    /// How many files keep their names. It is a row by itself, before the others, unless it is the usual number.
    pub const LIMIT: &str = "file.limit";
}
