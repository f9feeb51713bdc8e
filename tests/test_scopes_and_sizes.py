"""Regions of the whole process, and cost as the work grows."""

from pathlib import Path

import pytest
from harness import environment, need, row, shell

PROCESS = {"CALIPER_ATTRIBUTE_DEFAULT_SCOPE": "process"}
PROFILE = {"CONFIG": "runtime-profile,output=run.cali"}


def test_a_loop_of_the_process_is_reported(cali):
    config = "loop-report,iteration_interval=2,output=stdout"
    report = cali.run("sizes.c", "iterations", 6, CONFIG=config, **PROCESS).stdout
    summary = report.partition("Iteration summary")[0]
    assert "steps" in summary.split() and row(summary, "steps")[0] == 6


def test_an_mpi_call_shows_only_under_its_region(mpi):
    config = "runtime-report,profile.mpi,mem.highwatermark,output=stdout"
    report = mpi.run(2, "one_sum.c", CONFIG=config, **PROCESS).stdout
    assert report.count("MPI_Allreduce") == 1 and "\n  MPI_Allreduce" in report


@pytest.mark.parametrize(("settings", "mib"), [({}, 160), (PROFILE, 500)], ids=["idle", "profile"])
def test_a_million_names_are_small(cali, settings, mib):
    need("/usr/bin/time")
    command = [cali.build("sizes.c"), "names", 1_000_000]
    shell("/usr/bin/time", "-f", "%M", "-o", "peak", *command, env=environment(settings))
    assert int(Path("peak").read_text()) / 1024 < mib


def test_many_globals_are_set_and_written_in_seconds(cali):
    cali.run("sizes.c", "globals", 100_000, timeout=20, **PROFILE)
    assert "parameter99999=99999" in cali.query("-G", "-e", "run.cali")
