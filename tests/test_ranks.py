"""Who holds the others up, and who sends to whom, without a trace. See uneven.c and sends.c in programs/mpi."""

import re
import socket
from pathlib import Path

import hatchet
import pytest
import thicket
from harness import read
from mpis import Mpi, merge
from pytest import approx

RATIOS = ["load_balance", "communication_efficiency", "parallel_efficiency"]
PATHS = {"step": ["step"], "work": ["step", "work"], "solo": ["step", "work", "solo"]}
SPOT = "spot,efficiency,output=job.cali"
OVERVIEW = "overview,output=job.cali"
SENT = {(0, 1, 1, 800), *((rank, (rank + 2) % 3, 8, 36 * 4) for rank in range(3))}


@pytest.fixture
def mpich(cali):
    """For what does not depend on the MPI."""
    return Mpi("mpich", cali)


def expected(done, name):
    """The efficiencies by the program's own clock."""
    rows = [line.split() for line in done.stdout.splitlines()]
    elapsed, useful = ({int(row[0]): float(row[column]) for row in rows if row[1] == name} for column in (2, 3))
    mean, greatest, longest = sum(useful.values()) / len(useful), max(useful.values()), max(elapsed.values())
    ratios = [mean / greatest, greatest / longest, mean / longest]
    return {
        **dict(zip(RATIOS, (approx(ratio, abs=0.06) for ratio in ratios), strict=True)),
        "slowest": max(useful, key=useful.get),
    }


def figures(row):
    return {name: row[name] for name in [*RATIOS, "slowest"]}


def check(report, done, regions=PATHS):
    assert figures(report["ranks"]) == expected(done, "run")
    assert (report["ranks"]["count"], report["ranks"]["slowest_host"]) == (3, socket.gethostname())
    found = {region["path"][-1]: figures(region) for region in report["regions"]}
    assert {name: found[name] for name in regions} == {name: expected(done, name) for name in regions}


@pytest.mark.alone
def test_the_default_run_names_the_slowest_rank(mpi, cali):
    done = mpi.launch(3, cali.tool("cali-run"), "-o", "job", "--", mpi.build("uneven.c"), "epilogue")
    report = cali.explained("job.cali")
    check(report, done)
    assert {tuple(region["path"]) for region in report["regions"]} == set(map(tuple, PATHS.values()))
    assert [block["rank"] for block in report["ranks"]["useful"]] == [0, 1, 2]
    (finding,) = [finding["text"] for finding in report["findings"] if finding["rule"] == "load_balance"]
    assert finding.startswith(f"Rank 1 on {socket.gethostname()} holds") and "`work`" in finding
    assert re.search(r"% +1 +\S+ +\(whole run\)", done.stderr)
    assert float(read("job.cali")[1]["mpi.load_balance"]) == report["ranks"]["load_balance"]
    assert len(hatchet.GraphFrame.from_caliperreader("job.cali").graph) > 2


@pytest.mark.alone
@pytest.mark.parametrize(
    ("scenario", "config"),
    [
        ("prologue", OVERVIEW),
        ("pause", OVERVIEW),
        ("worker", SPOT),
        ("listener", SPOT),
        ("aside-prologue", SPOT),
        ("flush", SPOT),
        ("pause", f"{SPOT},profile.mpi,mpi.exclude=MPI_Barrier"),
        ("plain", f"{SPOT},profile.mpi,mem.highwatermark,checkpoint=0.05"),
    ],
)
def test_a_config_in_the_environment(mpich, cali, scenario, config):
    done = mpich.run(3, "uneven.c", scenario, CONFIG=config)
    check(cali.explained("job.cali"), done)


@pytest.mark.alone
def test_a_program_with_settings_has_its_time_before_the_first_mark(mpich, cali):
    program = mpich.build("uneven.c", "-DHAS_SETTINGS")
    done = mpich.launch(3, cali.tool("cali-run"), "-o", "job", "--", program, "prologue")
    check(cali.explained("job.cali"), done)


def test_an_exception_from_an_error_handler_ends_the_call(mpich, cali):
    mpich.run(1, "throws.cpp", CONFIG=f"{SPOT},profile.mpi")
    (work,) = [region for region in cali.explained("job.cali")["regions"] if region["path"][-1] == "work"]
    assert (work["path"], work["communication_efficiency"]) == (["work"], approx(1))


@pytest.mark.alone
@pytest.mark.parametrize("config", [SPOT, OVERVIEW])
def test_a_manager_has_only_the_time_in_which_it_measures(mpich, cali, config):
    done = mpich.run(3, "uneven.c", "stop", config)
    check(cali.explained("job.cali"), done)


@pytest.mark.alone
def test_a_rank_that_never_marks_has_its_useful_time(mpich, cali):
    done = mpich.run(3, "uneven.c", "unmarked", CONFIG=SPOT)
    check(cali.explained("job.cali"), done, regions=[])
    assert thicket.Thicket.from_caliperreader("job.cali").metadata["mpi.slowest_rank"].item() == 1


@pytest.mark.alone
def test_a_filter_leaves_out_rows_and_no_time_in_mpi(mpich):
    done = mpich.run(3, "uneven.c", "plain", CONFIG="runtime-report,efficiency,level=phase")
    heading, step, whole = done.stderr.splitlines()
    assert heading.split()[-8:] == "Load balance Comm. eff. Slowest (useful) Its host".split()
    parallel, balance, communication, slowest, host = step.split()[-5:]
    found = dict(zip(RATIOS, map(float, [balance, communication, parallel]), strict=True), slowest=int(slowest))
    assert (found, host) == (expected(done, "step"), socket.gethostname())
    parallel, balance, communication = (float(share) / 100 for share in re.findall(r"([\d.]+)%", whole))
    assert dict(zip(RATIOS, [balance, communication, parallel], strict=True), slowest=1) == expected(done, "run")
    assert whole.endswith(f"The slowest rank is 1 on {host}.")


@pytest.mark.alone
def test_the_open_call_of_a_job_that_is_killed_is_no_useful_time(cali):
    done = Mpi("openmpi", cali).run(3, "uneven.c", "hang", CONFIG=f"{OVERVIEW},checkpoint=0.2", fails=True)
    merge(cali, done.stderr)
    for report in cali.explained("job.cali"), cali.explained(*Path().glob("*of3.cali")):
        (step,) = [region for region in report["regions"] if region["path"] == ["step"]]
        assert (report["ranks"]["count"], report["ranks"]["slowest"], step["slowest"]) == (3, 1, 1)
        assert report["ranks"]["load_balance"] < 0.5 and step["load_balance"] < 0.5


def test_without_mpi_there_is_no_number(cali):
    report = cali.run("ticks.c", 3, 0, CONFIG="runtime-report,efficiency").stderr
    assert "has not been seen to start MPI" in report and "The whole run" not in report
    cali.run("ticks.c", 3, 0, CONFIG=OVERVIEW)
    report = cali.explained("job.cali")
    assert report["ranks"] is None and {region["load_balance"] for region in report["regions"]} == {None}


@pytest.mark.parametrize(
    "beside", [{}, {"CONFIG": "spot,mpi.message.count,output=other.cali"}], ids=["alone", "beside"]
)
@pytest.mark.any_mpi
def test_messages_are_between_ranks_of_the_world(mpi, cali, beside):
    done = mpi.launch(3, cali.tool("cali-run"), "-o", "job", "--", mpi.build("sends.c", linked=False), **beside)
    messages = {tuple(own.values()) for own in cali.explained("job.cali")["ranks"]["messages"]}
    assert messages == SENT
    assert re.search(r"0 +9 messages +944 B +\|  ##\+\+\|\n +1 +8 messages +144 B +\|\+\+    \|", done.stderr)


def test_messages_before_the_first_mark_count(mpi, cali):
    mpi.launch(3, mpi.build("sends.c", "-Wl,--no-as-needed"), CONFIG=f"{OVERVIEW},print.report=false")
    assert {tuple(own.values()) for own in cali.explained("job.cali")["ranks"]["messages"]} == SENT


def test_a_program_without_regions_has_the_figures_of_its_run(mpich):
    report = mpich.run(3, "sends.c", flags=["-Wl,--no-as-needed"], CONFIG="runtime-report,efficiency").stderr
    assert report.startswith("The whole run (") and "has no rows" in report


def test_communicators_leave_nothing_behind_and_a_request_may_change_its_handle(mpi, cali):
    program = mpi.build("churn.c", linked=False)
    growth = int(mpi.launch(1, cali.tool("cali-run"), "-o", "job", "--", program).stdout)
    (own,) = cali.explained("job.cali")["ranks"]["messages"]
    assert growth < 4000 and own == {"from": 0, "to": 0, "count": 20_005, "bytes": 20_000 + (5 << 18)}
    mpi.launch(1, cali.tool("cali-run"), "--config", "spot,mpi.message.count,output=counts.cali", "--", program)
    (row,) = [row for row in read("counts.cali")[0] if row.get("path") == ["MPI_Start"]]
    assert float(row["max#sum#mmc.send"]) == 5
