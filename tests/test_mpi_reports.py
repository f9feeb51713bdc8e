"""Every rank's data arrives, however MPI and Caliper start, flush and end. See programs/mpi/life.c."""

import os
import shutil
from pathlib import Path

import pytest
from harness import FILES, expanded, matching, read, row, shell
from mpis import merge, steps
from pytest import approx

SPOT = "spot,output=run.cali"


@pytest.mark.parametrize("scenario", ["plain", "early", "pmpi", "early,pmpi,atexit", "open"])
def test_a_config_in_the_environment(mpi, scenario):
    assert mpi.run(3, "life.c", scenario, CONFIG=SPOT).stderr == ""
    assert (steps(), read("run.cali")[1]["mpi.world.size"], os.listdir()) == ([1, 3, 6], "3", ["run.cali"])


@pytest.mark.parametrize(
    "scenario",
    [
        pytest.param("flush,look", marks=pytest.mark.any_mpi),
        "never",
        "only0",
        "only2",
        "only2,twice",
        "flush,twice",
        "atexit",
    ],
)
def test_a_manager(mpi, scenario):
    assert mpi.run(4, "life.c", scenario, SPOT).stderr == ""
    assert (steps(), os.listdir()) == ([1, 4, 10], ["run.cali"])


@pytest.mark.parametrize("scenario", ["only0,more", "only2,more", "flush,late2", "flush,late2,more,twice"])
def test_ranks_that_do_not_come_in_time(mpi, scenario):
    mpi.run(3, "life.c", scenario, f"{SPOT},flush.wait=0.3")
    assert steps() == [1, 3, 6]


@pytest.mark.parametrize("scenario", ["flush,late1,rivals", "early,only0,rivals"])
def test_a_flush_leaves_the_programs_collective_operations_alone(mpi, scenario):
    settings = {"CONFIG": "spot,output=other.cali"} if "early" in scenario else {}
    mpi.run(3, "life.c", scenario, f"{SPOT},flush.wait=0.2", **settings)
    assert steps() == [1, 3, 6]


def test_a_flush_that_clears_on_one_rank_doubles_nothing(mpi):
    mpi.run(3, "life.c", "clears,rivals", CONFIG=f"{SPOT},flush.wait=0.1")
    assert sorted(steps(path)[2] for path in os.listdir()) == [1, 11]


def test_a_report_that_rank_0_has_not_started_is_not_lost(mpi, cali):
    merge(cali, mpi.run(3, "life.c", "last-starts", SPOT).stderr, status=1)
    assert steps() == [3, 3, 3]


def test_files_of_an_earlier_run_are_left_out(mpi, cali):
    mpi.run(2, "life.c", "after", SPOT)
    earlier = shutil.move(next(Path().glob("*1of2.cali")), "earlier.cali")
    for path in Path().glob("run*"):
        path.unlink()
    mpi.run(2, "life.c", "after", SPOT)
    done = cali.try_query("--merge", earlier, *Path().glob("*0of2.cali"))
    assert done.returncode == 1 and "earlier run" in done.stderr and "only 1 of 2" in done.stderr


@pytest.mark.parametrize("mpi", ["openmpi"], indirect=True)
def test_the_tool_expands_a_pattern_for_more_files_than_a_command_line_holds(mpi, cali):
    mpi.run(3, "life.c", "after", "spot,output=out/run.cali")
    Path("out/run-other.0of2.cali").write_text("It is of another run.")
    cali.query("--merge", "out/run-*of3.cali", "-o", "merged.cali")
    assert steps("merged.cali") == [1, 3, 6]
    done = cali.try_query("--merge", "out/run-*of4.cali")
    assert done.returncode == 1 and "run-*of4.cali" in done.stderr


@pytest.mark.alone
@pytest.mark.parametrize("mpi", ["openmpi"], indirect=True)
def test_all_ranks_write_when_one_aborts(mpi, cali):
    merge(cali, mpi.run(4, "life.c", "abort,sleep", fails=True, CONFIG=SPOT).stderr)
    assert steps() == [1, 4, 10]


@pytest.mark.any_mpi
def test_ranks_that_measure_nothing(mpi):
    mpi.run(3, "life.c", "first-marks", CONFIG=SPOT)
    mpi.run(4, "life.c", "first-starts,flush", "spot,output=other.cali")
    assert steps() == steps("other.cali") == [1, 1, 1]


@pytest.mark.parametrize("flags", [["-l:libcaliper.a", "-Wl,--as-needed", "-lm"], ["-no-pie", "-fno-plt"]], ids=str)
def test_other_ways_of_linking(mpi, flags):
    mpi.run(2, "life.c", "plain", flags=flags, CONFIG=f"{SPOT},profile.mpi")
    assert steps() == [1, 2, 3] and matching(read("run.cali")[0], where={"mpi.function": "MPI_Barrier"})


@pytest.mark.any_mpi
def test_a_flush_after_the_end_gives_files_for_the_same_report(mpi, cali):
    config = 'spot(output="it\'s here/run.cali",timeseries,timeseries.iteration_interval=1),rank.stats'
    done = mpi.run(3, "life.c", "after", config)
    whole = shutil.move("it's here/run.cali", "whole.cali")
    merge(cali, done.stderr)
    # The clock's rate is measured again for each flush.
    for one, other in zip(read(whole)[0], read("it's here/run.cali")[0], strict=True):
        assert one == {key: one[key] if "#" in key else value for key, value in other.items()}
        assert all(float(one[key]) == approx(float(other[key]), rel=1e-4, abs=1e-7) for key in one if "#" in key)
    assert len(matching(read(whole)[0], "block")) == 3


@pytest.mark.alone
@pytest.mark.any_mpi
def test_an_abort_keeps_the_data(mpi, cali):
    done = mpi.run(3, "life.c", "abort", fails=True, CONFIG=f"{SPOT},checkpoint=0.1")
    assert "because of MPI_Abort" in done.stderr
    merge(cali, done.stderr)
    assert steps() == [1, 3, 6]
    next(Path().glob("*.2of3.cali")).unlink()
    assert "only 2 of 3 ranks" in merge(cali, done.stderr, status=1).stderr


@pytest.mark.alone
def test_checkpoints_survive_a_kill_and_go_with_the_report(mpi, cali):
    mpi.run(2, "life.c", "late1", CONFIG=f"{SPOT},checkpoint=0.1")
    assert os.listdir() == ["run.cali"]
    mpi.run(3, "life.c", "kill,sleep", fails=True, CONFIG=f"{SPOT},checkpoint=0.1")
    cali.query("--merge", "-o", "run.cali", *Path().glob("*of3.cali"))
    assert steps() == [1, 3, 6]


def test_statistics_over_ranks(mpi):
    report = mpi.run(4, "life.c", "open", CONFIG="runtime-report,rank.stats").stderr
    assert report.count("Min time/rank") == 1 and "Unfinished" not in report
    least, mean, most, _, ranks, of_all, slowest, imbalance = row(report, "step")
    assert 0.02 <= least < mean < most and most >= 0.08 and ranks == 4 and slowest in range(4)
    assert (of_all, imbalance) == approx((mean, most / mean), rel=1e-3)
    _, mean, most, _, ranks, of_all, slowest, imbalance = row(report, "odd")
    assert ranks == 2 and slowest in (1, 3) and (of_all, imbalance) == approx((mean / 2, 2 * most / mean), rel=1e-3)
    assert row(report, "main")[0] >= most


def test_a_row_for_each_rank_iteration_and_region(mpi):
    mpi.run(3, "life.c", "plain", CONFIG="runtime-profile,rank.rows,region.count")
    rows = matching(read("region_profile.cali")[0], where={"region": "step", "sum#rc.count": "1"})
    found = [(int(r["mpi.rank"]), int(r["iteration#steps"]), int(r["colour"]), float(r["dt"])) for r in rows]
    assert found == [(rank, step, rank % 2, step + 0.5) for rank in range(3) for step in range(rank + 1)]


def test_every_recipe_at_once(mpi):
    config = "runtime-profile,sample-profile,sample-report(output=samples),loop-report(output=loops)"
    assert mpi.run(3, "life.c", "flush", f"{config},event-trace(output=t.cali),mpi-report(output=calls)").stderr == ""
    for profile in ("region_profile.cali", "sample_profile.cali"):
        assert {r["mpi.rank"] for r in read(profile)[0]} == set("012")
    for rank, trace in enumerate(["t.cali", "t.1.cali", "t.2.cali"]):
        assert {r["mpi.rank"] for r in read(trace)[0]} == {str(rank)} and read(trace)[1]["mpi.world.size"] == "3"
    assert row(Path("loops").read_text(), "steps")[0] == 3 and row(Path("calls").read_text(), "MPI_Barrier")[:2] == [
        1,
        1,
    ]
    assert Path("samples").read_text().count("Max time/rank") == 1


def test_reports_of_each_rank(mpi):
    mpi.run(2, "life.c", "first-starts,flush", "runtime-report,aggregate_across_ranks=false,output=own")
    assert "Time (E)" in Path("own").read_text()


@pytest.mark.parametrize(
    "query", ["select region,count() where event.end#region group by region", "select region where event.end#region"]
)
def test_mpireport(mpi, query):
    settings = {"SERVICES_ENABLE": "event,trace,mpireport", "MPIREPORT_CONFIG": f"{query} format expand"}
    records = expanded(mpi.run(3, "life.c", "plain", CHANNEL_FLUSH_ON_EXIT="false", **settings).stdout)
    assert sum(int(r.get("count", 1)) for r in matching(records, where={"region": "step"})) == 6


def test_mpiflush(mpi):
    settings = {"SERVICES_ENABLE": "event,trace,recorder,mpiflush", "RECORDER_FILENAME": "%mpi.rank%.cali"}
    mpi.run(2, "life.c", "plain", CHANNEL_FLUSH_ON_EXIT="false", **settings)
    assert read("1.cali")[1]["cali.end.reason"] == "MPI_Finalize"


@pytest.mark.any_mpi
def test_the_ranks_of_one_communicator(mpi):
    mpi.run(4, "channels.cpp", "manager", "spot(output=run.cali),event-trace(output=t.cali)")
    assert (steps(), sorted(os.listdir())) == ([2, 4, 9], ["run.cali", "t.1.cali", "t.2.cali", "t.3.cali"])
    Path("stream.cali").write_text(mpi.run(3, "channels.cpp", "stream", "spot").stdout)
    assert steps("stream.cali") == [2, 3, 5] and len(os.listdir()) == 5
    assert "no report across ranks" in mpi.run(2, "channels.cpp", "stream", "event-trace").stderr


def test_data_that_was_flushed_alone_and_cleared_stays(mpi):
    mpi.run(3, "channels.cpp", "cleared", "spot(output=run.cali)")
    apart = [matching(read(path)[0], "path")[0]["sum#rc.count"] for path in sorted(Path().glob("run-*of3.cali"))]
    assert steps() == [1, 1, 2] and apart == ["2", "3"]


def test_a_shim_of_the_first_release_still_serves(mpi):
    shell(f"mpicc.{mpi.name}", "-shared", "-fPIC", FILES / "mpi_shim_1.c", "-o", "shim.so")
    assert mpi.run(2, "life.c", "plain", CONFIG=SPOT, MPI_SHIM="shim.so").stderr == ""
    assert steps() == [1, 2, 3]


def test_a_shim_for_another_mpi_is_refused(mpi, cali):
    other, library = ("mpich", "libmpich.so") if mpi.name == "openmpi" else ("openmpi", "libmpi.so")
    for name in (other, mpi.name):
        shell(
            f"mpicc.{name}",
            "-shared",
            "-fPIC",
            "-Wall",
            "-Wextra",
            "-Werror",
            cali.prefix / "share/caliper/mpi_shim.c",
            "-o",
            name,
        )
    assert f"{other} is for {library}" in mpi.run(2, "life.c", "plain", CONFIG=SPOT, MPI_SHIM=other).stderr
    assert (steps(), steps("run.1.cali")) == ([1, 1, 1], [2, 2, 2])
    mpi.run(2, "life.c", "plain", CONFIG=SPOT, MPI_SHIM=mpi.name)
    assert steps() == [1, 2, 3]


def test_nothing_links_mpi(cali):
    for file in ("lib/libcaliper.so", "bin/cali-query", "bin/mpi-caliquery"):
        assert "libmpi" not in shell("ldd", cali.prefix / file).stdout


def test_checkpoints_from_before_mpi_init_go_with_the_report(mpi):
    config = "spot(output=run.cali),runtime-report(output=run.txt),checkpoint=0.1"
    mpi.run(3, "life.c", "setup", CONFIG=config)
    assert (steps(), sorted(os.listdir())) == ([1, 3, 6], ["run.cali", "run.txt"])
    assert Path("run.txt").read_text().count("setup") == 1


def test_backups_from_before_mpi_init_are_not_printed(mpi, cali):
    done = mpi.launch(3, cali.tool("cali-run"), "--", mpi.build("life.c"), "setup")
    assert (done.stderr.count("\nRegions "), cali.regions("calls")["setup"], len(os.listdir())) == (1, 1, 1)


@pytest.mark.alone
@pytest.mark.parametrize("mpi", ["openmpi"], indirect=True)
def test_the_launchers_ranks_share_a_folder_after_an_abort(mpi, cali):
    done = mpi.launch(3, cali.tool("cali-run"), "--", mpi.build("life.c"), "abort,sleep", fails=True)
    merge(cali, done.stderr)
    (whole,) = Path().glob("overview-??????.cali")
    report = cali.explained(whole)
    assert report["rank_count"] == 3 and [r["calls"] for r in report["regions"] if r["path"][-1] == "step"] == [2]
