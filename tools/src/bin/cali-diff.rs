//! The `cali-diff` command.

fn main() -> std::process::ExitCode {
    caliper_tools::diff::main()
}
