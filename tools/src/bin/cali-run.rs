//! The `cali-run` command.

fn main() -> std::process::ExitCode {
    caliper_tools::run::main()
}
