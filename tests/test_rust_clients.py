"""Rust programs that cargo builds with the crate `caliper`."""

import json
import os
import shutil
from pathlib import Path

import pytest
from harness import ROOT, environment, need, row, shell


def is_writing(thread):
    return (thread["program"], thread["state"]) == ("client", "waiting")


def test_as_a_git_dependency_of_a_rust_program(background):
    need("git")
    shutil.copytree(ROOT, "upstream", ignore=shutil.ignore_patterns("target", ".*", "__pycache__"))
    shell("git", "init", "-q", "upstream")
    shell("git", "add", ".", cwd="upstream")
    shell("git", "-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "-qm", "all", cwd="upstream")
    Path("src").mkdir()
    shutil.copy(ROOT / "examples/collatz.rs", "src/main.rs")
    shutil.copy(ROOT / "Cargo.lock", ".")
    Path("Cargo.toml").write_text(
        '[package]\nname = "client"\nedition = "2024"\n\n[profile.dev]\ndebug = false\n\n'
        f'[dependencies]\ncaliper = {{ git = "{Path("upstream").resolve().as_uri()}" }}\n'
    )
    shell("cargo", "build", "--target-dir", "built", timeout=900)
    assert "Time (E)" in shell("built/debug/client", env=environment({"CONFIG": "runtime-report"})).stderr
    # The pipe is full, so the program stays at its last line.
    job = background("sh", "-c", "{ head -c 65536 /dev/zero; exec built/debug/client; } | sleep 100", times=0)
    threads = job.threads("--all", until=lambda threads: any(map(is_writing, threads)))
    (thread,) = filter(is_writing, threads)
    assert thread["regions"] == ["main", "blocks"] and "client::main" in thread["stack"]


@pytest.mark.parametrize("mpi", ["openmpi"], indirect=True)
def test_the_example_in_rust(mpi):
    need("clang")
    need("mpicc.openmpi")
    # With these targets and no MPICC, the features and the shim are those that `cargo test --workspace` has compiled.
    targets = ["--workspace", "--features", "ring/mpi", "--bin", "ring", "--test", "steady_state"]
    is_default = Path(shutil.which("mpicc")).samefile(shutil.which("mpicc.openmpi"))
    variables = {**os.environ, **({} if is_default and "MPICC" not in os.environ else {"MPICC": "mpicc.openmpi"})}
    command = ["cargo", "build", "--locked", *targets, "--message-format", "json"]
    built = map(json.loads, shell(*command, cwd=ROOT, timeout=900, env=variables).stdout.splitlines())
    (program,) = [line["executable"] for line in built if line.get("executable") and line["target"]["name"] == "ring"]
    report = mpi.launch(3, program, CONFIG="runtime-report,profile.mpi,region.count").stderr
    assert row(report, "MPI_Sendrecv")[-1] == 300 and row(report, "MPI_Allreduce")[-1] == 3
