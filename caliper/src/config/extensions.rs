//! The built-in options and recipes that LLNL Caliper lacks.
//!
//! A program that was written for that library may use these names for arguments or options of its own. So the program
//! still gets them, its own options take their place, and a wrong value is never an error.

/// A recipe that the program defines for all managers takes the place of one of these.
pub(super) const RECIPES: &[&str] = &["overview"];

/// The names of the options.
pub(super) const OPTIONS: &[&str] = &[
    "checkpoint",
    "collection_period",
    "collection_period_unit",
    "cuda.copies",
    "cuda.kernels",
    "efficiency",
    "flush.wait",
    "hang_after",
    "io",
    "io.max_files",
    "mem.timeline",
    "memory",
    "nest_threads",
    "outside_regions",
    "overhead",
    "print.report",
    "rank.rows",
    "rank.stats",
    "rocm.copies",
    "rocm.kernels",
    "sample.clock",
    "sample.idle_threads",
    "sample.interpreter",
    "sample.stacks",
    "selected_regions",
    "thread.stats",
    "top",
    "topdown-counters.all",
    "topdown-counters.toplevel",
    "trace.cuda.driver",
    "trace.hip",
    "trace.hsa",
    "trace.mpi.messages",
];
