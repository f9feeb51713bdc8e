//! The commands. They share nearly all their code, so one program is built, and installed under each name.

use std::process::ExitCode;

use caliper_tools::{conclude, diff, export, query, run, stat, traceevent};
use clap::Parser;

type Tool = (&'static str, fn(&str) -> ExitCode);

const TOOLS: [Tool; 7] = [
    ("mpi-caliquery", |name| conclude(name, query::run_with_mpi())),
    ("cali-query", |name| conclude(name, query::Arguments::parse().run())),
    ("cali-run", |_| run::main()),
    ("cali-export", |name| conclude(name, export::Arguments::parse().run())),
    ("cali-diff", |_| diff::main()),
    ("cali2traceevent", |name| conclude(name, traceevent::Arguments::parse().run())),
    ("cali-stat", |name| conclude(name, stat::Arguments::parse().run())),
];

/// The tool whose name is part of the file's, as in `cali-query-rs`.
fn tool_of(file: std::path::PathBuf) -> Option<Tool> {
    let file = file.file_name()?.to_string_lossy();
    TOOLS.into_iter().find(|(name, _)| file.contains(name))
}

fn main() -> ExitCode {
    // A link may have any name, and under `ld.so PROGRAM` the executable is the loader. A copy with none of
    // the names is cali-query.
    let called = || std::env::args_os().next().map(Into::into).and_then(tool_of);
    let (name, main) = std::env::current_exe().ok().and_then(tool_of).or_else(called).unwrap_or(TOOLS[1]);
    caliper_query::register_formats(&query::FORMATS);
    main(name)
}
