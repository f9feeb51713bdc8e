//! The `mpi-caliquery` command.

fn main() -> std::process::ExitCode {
    caliper_tools::conclude("mpi-caliquery", caliper_tools::query::run_with_mpi())
}
