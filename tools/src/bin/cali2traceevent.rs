//! The `cali2traceevent` command.

use clap::Parser;

fn main() -> std::process::ExitCode {
    caliper_tools::conclude("cali2traceevent", caliper_tools::traceevent::Arguments::parse().run())
}
