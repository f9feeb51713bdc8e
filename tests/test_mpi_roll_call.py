"""No call of the library meets one of the program's, and no wait is endless. See programs/mpi/strangers.c."""

import os
import re
from pathlib import Path

import pytest
from mpis import merge, steps

# An absent rank is then waited for as briefly as can be, which is 2 s.
BRIEF = "spot,output=run.cali,flush.wait=0.2"


def plain(mpi):
    return [mpi.build("strangers.c", "-DPLAIN", linked=False)]


def without_name_service(mpi):
    library = mpi.build("no_names.c", "-shared", "-fPIC", linked=False)
    return ["env", f"LD_PRELOAD={library}", "FLUX_JOB_ID=f1", f"PWD={os.getcwd()}"]


@pytest.mark.parametrize("scenario", ["flush,look", "only1"])
def test_a_flush_among_the_programs_unfinished_calls(mpi, scenario):
    config = BRIEF if scenario == "only1" else "spot,output=run.cali"
    assert mpi.run(3, "strangers.c", scenario, config).stderr == ""
    assert (steps(), os.listdir()) == ([1, 3, 6], ["run.cali"])


def test_a_rank_that_is_later_than_the_wait_is_in_the_report(mpi):
    assert mpi.run(3, "strangers.c", "only1,late3", BRIEF).stderr == ""
    assert (steps(), os.listdir()) == ([1, 3, 6], ["run.cali"])


def test_rank_0_lacks_the_library(mpi, cali):
    program = mpi.build("strangers.c")
    done = mpi.mix(plain(mpi), ["env", f"CALI_CONFIG={BRIEF}", program], [program, "flush", BRIEF])
    assert "because rank 0 runs without this report" in done.stderr
    assert "only 2 of 3 ranks" in merge(cali, done.stderr, status=1).stderr
    assert steps() == [2, 3, 5]


@pytest.mark.parametrize("mpi", ["openmpi"], indirect=True)
def test_the_launcher_on_one_rank_only(mpi, cali):
    program = mpi.build("strangers.c")
    done = mpi.mix([cali.tool("cali-run"), "--", program], [program])
    assert "because rank 1 runs without this report" in done.stderr and re.search(r"(?m) 1 +step$", done.stderr)


def test_ranks_with_different_reports(mpi):
    program = mpi.build("strangers.c")
    done = mpi.mix([program, "flush", BRIEF], [program, "", f"runtime-report,{BRIEF}"])
    assert steps() == [1, 2, 3] and "rank 0 has not started this report" in done.stderr


def test_ranks_that_come_and_go_at_random(mpi):
    """With Open MPI there are enough ranks for two levels of the tree. MPICH's would spin for each other's CPU."""
    ranks = 19 if mpi.name == "openmpi" else 4
    mpi.run(ranks, "strangers.c", "restless", "spot,output=run.cali,flush.wait=0.05")
    assert (steps(), os.listdir()) == ([1, ranks, ranks * (ranks + 1) / 2], ["run.cali"])


def test_a_launcher_without_a_name_service(mpi, cali):
    mpi.launch(3, *without_name_service(mpi), mpi.build("strangers.c"), "flush,look", "spot,output=run.cali")
    assert (steps(), os.listdir()) == ([1, 3, 6], ["run.cali"])
    done = mpi.mix(plain(mpi), [*without_name_service(mpi), mpi.build("strangers.c"), "", BRIEF])
    assert "rank 0 runs without" in done.stderr and not list(Path().glob(".*"))
    next(Path().glob("run-*1of2.cali")).unlink()
    nowhere = {"MPI_ROLL_CALL_DIRECTORY": "missing"}
    done = mpi.launch(2, *without_name_service(mpi), mpi.build("strangers.c"), "flush", BRIEF, **nowhere)
    assert "no name service" in done.stderr
    merge(cali, done.stderr)
    assert steps() == [1, 2, 3]


def test_a_collective_flush_that_a_rank_has_no_report_for(mpi, cali):
    program = mpi.build("channels.cpp")
    done = mpi.mix(*([program, "manager", config] for config in ("", BRIEF, "")))
    assert "because rank 2 runs without this report" in done.stderr
    merge(cali, done.stderr, status=1)
    assert steps() == [2, 2, 2]


def test_a_warning_names_its_rank_and_is_not_repeated(mpi):
    lines = mpi.run(5, "mistakes.c", CONFIG="spot,output=run.cali,no.such.option").stderr.splitlines()
    assert all(re.match(r"== CALIPER: rank [0-4]: ", line) for line in lines)
    assert [sum(word in line for line in lines) for word in ("no.such.option", "of all", "of one")] == [1, 1, 1]
    assert any("rank 4: " in line and r"of one\x1B[2J" in line for line in lines)
