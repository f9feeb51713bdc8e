"""Regions of the whole process, and cost as the work grows."""

import re
import shutil
from pathlib import Path

import pytest
from harness import CURRENT, environment, expanded, need, row, shell
from options import offered, with_option

PROCESS = {"CALIPER_ATTRIBUTE_DEFAULT_SCOPE": "process"}
PROFILE = {"CONFIG": "runtime-profile,output=run.cali"}
REGIONS = ",".join(f"{kind}=nested:process_scope" for kind in ["region", "loop", "phase", "comm.region"])
# What these give depends on the clock, or on hardware.
VARYING = re.compile(
    r"sampl|overview|cuda|rocm|topdown|papi|mem\.timeline|time_interval|order_by_time|\btop\b|overhead|metadata"
)
COUNTS = re.compile(r"rc\.count|iter\.count|iteration|block|parity|bytes|region$|loop$|phase$|^event\.(begin|end|set)")


def is_count(key):
    return COUNTS.search(key) and not re.search("time|ratio#", key)


def outline(cali, config, *arguments, **settings):
    """What a run writes, without the measured values: the words of its tables, and the counts in its records."""
    Path("run").mkdir()
    done = shell(cali.build("scopes.cpp"), *arguments, cwd="run", env=environment({"CONFIG": config, **settings}))
    texts, records = [done.stdout, done.stderr], []
    for path in filter(Path.is_file, Path("run").rglob("*")):
        if path.read_text().startswith("__rec"):
            records += expanded(cali.query("-e", path))
        else:
            texts.append(path.read_text())
    shutil.rmtree("run")
    lines = [re.sub(r"(?<=\S) +", " ", re.sub(r" *\d[-+.\de]*", " 0", line)) for line in "".join(texts).splitlines()]
    counts = [sorted((key, value if is_count(key) else "") for key, value in one.items()) for one in records]
    return lines, sorted(counts)


@pytest.mark.parametrize("config", [with_option(*pair) for pair in offered() if not VARYING.search(" ".join(pair))])
def test_one_thread_gives_the_same_under_either_scope(cali, config):
    expected = outline(cali, config, **CURRENT)
    assert any(expected)
    assert outline(cali, config, **CURRENT, **PROCESS) == expected
    assert outline(cali, config, "process", **CURRENT) == expected
    assert outline(cali, config, **CURRENT, CALIPER_ATTRIBUTE_PROPERTIES=REGIONS) == expected


def test_a_loop_that_is_left_early_has_all_its_iterations(cali):
    config = "runtime-report,loop.stats,region.count,include_branches=solve"
    report = cali.run("scopes.cpp", "process", CONFIG=config).stderr
    # The iterations of one run of the loop, and the ends of all its runs and iterations.
    assert (row(report, "sweeps")[4], row(report, "sweeps")[-1]) == (3, 12 + 12 * 3)
    assert "assemble" not in report


@pytest.mark.parametrize(
    ("what", "settings"),
    [
        ("iterations", PROCESS),
        ("iterations", {"CALIPER_ATTRIBUTE_PROPERTIES": REGIONS, **CURRENT}),
        ("iterations", {"CALIPER_ATTRIBUTE_PROPERTIES": "iteration#steps=thread_scope"}),
        ("moves", {}),
        ("moves", PROCESS),
    ],
)
def test_a_loop_has_all_its_iterations(cali, what, settings):
    config = "loop-report(iteration_interval=1000),runtime-report(loop.stats)"
    done = cali.run("sizes.c", what, 100_000, CONFIG=config, timeout=20, **settings)
    assert row(done.stdout.partition("Iteration summary")[0], "steps")[0] == row(done.stderr, "steps")[4] == 100_000


def test_an_mpi_call_shows_only_under_its_region(mpi):
    config = "runtime-report,profile.mpi,mem.highwatermark,output=stdout"
    report = mpi.run(2, "one_sum.c", CONFIG=config, **PROCESS).stdout
    assert report.count("MPI_Allreduce") == 1 and "\n  MPI_Allreduce" in report


def test_a_trace_has_an_mpi_call_inside_its_region(cali, mpi):
    mpi.run(1, "one_sum.c", CONFIG="event-trace,trace.mpi,output=run.cali", **PROCESS)
    query = "select count() where event.end#mpi.function=MPI_Allreduce group by path format tree"
    assert re.search(r"^work *\n  MPI_Allreduce +1", cali.query("-q", query, "run.cali"), re.M)


@pytest.mark.parametrize(
    ("settings", "mib"),
    [({}, 160), (PROFILE, 500), ({"CONFIG": "runtime-report,output=run.txt"}, 800)],
    ids=["idle", "profile", "report"],
)
def test_a_million_names_are_small(cali, settings, mib):
    need("/usr/bin/time")
    command = [cali.build("sizes.c"), "names", 1_000_000]
    shell("/usr/bin/time", "-f", "%M", "-o", "peak", *command, env=environment(settings))
    assert int(Path("peak").read_text()) / 1024 < mib


def test_many_globals_are_set_and_written_in_seconds(cali):
    cali.run("sizes.c", "globals", 100_000, timeout=20, **PROFILE)
    assert "parameter99999=99999" in cali.query("-G", "-e", "run.cali")


def test_many_attributes_are_set_again_and_read_in_seconds(cali):
    assert cali.run("sizes.c", "attributes", 100_000, timeout=20).stderr == ""
