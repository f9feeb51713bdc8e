//! The `cali-query` command.

use clap::Parser;

fn main() -> std::process::ExitCode {
    caliper_tools::conclude("cali-query", caliper_tools::query::Arguments::parse().run())
}
