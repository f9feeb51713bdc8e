//! The `cali-export` command.

use clap::Parser;

fn main() -> std::process::ExitCode {
    caliper_tools::conclude("cali-export", caliper_tools::export::Arguments::parse().run())
}
