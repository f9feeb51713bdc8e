//! The commands. They share nearly all their code, so one program is built, and linked under each name.

use std::process::ExitCode;

use caliper_tools::{conclude, diff, export, query, report, run, stat, status, traceevent};
use clap::Parser;

caliper_core::assemble_data!(
    ".pushsection .note.caliper, \"a\", %note",
    ".balign 4",
    ".long 8, 0, {kind}",
    ".asciz \"Caliper\"",
    ".popsection",
    kind = const caliper_core::anchor::NOTE_OF_TOOL,
);

type Tool = (&'static str, fn(&str) -> ExitCode);

const QUERY: Tool = ("cali-query", |name| conclude(name, query::Arguments::parse().run()));

const TOOLS: [Tool; 9] = [
    ("mpi-caliquery", |name| conclude(name, query::run_with_mpi())),
    QUERY,
    ("cali-run", |_| run::main()),
    ("cali-export", |name| conclude(name, export::Arguments::parse().run())),
    ("cali-report", |name| conclude(name, report::Arguments::parse().run())),
    ("cali-diff", |_| diff::main()),
    ("cali2traceevent", |name| conclude(name, traceevent::Arguments::parse().run())),
    ("cali-status", |name| conclude(name, status::Arguments::parse().run())),
    ("cali-stat", |name| conclude(name, stat::Arguments::parse().run())),
];

/// The tool whose name is part of the file's, as in `cali-query-rs`.
fn tool_of(file: std::path::PathBuf) -> Option<Tool> {
    let file = file.file_name()?.to_string_lossy();
    TOOLS.into_iter().find(|(name, _)| file.contains(name))
}

fn main() -> ExitCode {
    if let Some(status) = run::witness() {
        return status;
    }
    // A symbolic link may have any name, and under `ld.so PROGRAM` the executable is the loader. In a wheel, the other
    // tools run cali-query under their names. A copy with none of the names is cali-query.
    let file = std::env::current_exe().ok().and_then(tool_of).filter(|(name, _)| *name != QUERY.0);
    let (name, main) = file.or_else(|| std::env::args_os().next().map(Into::into).and_then(tool_of)).unwrap_or(QUERY);
    caliper_query::register_formats(&query::FORMATS);
    main(name)
}
