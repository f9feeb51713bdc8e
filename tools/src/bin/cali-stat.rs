//! The `cali-stat` command.

use clap::Parser;

fn main() -> std::process::ExitCode {
    caliper_tools::conclude("cali-stat", caliper_tools::stat::Arguments::parse().run())
}
