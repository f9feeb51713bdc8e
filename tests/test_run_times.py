"""Every file says for how long the process has run, and how much of that its records lack."""

import re
import time
from pathlib import Path

import pytest
from harness import read
from mpis import Mpi, merge


def run(cali, case, config, **settings):
    """What the program has measured itself, with `wall`, its whole time as seen from outside."""
    cali.build("outside.c", "-DMARKS")
    start = time.monotonic()
    done = cali.run("outside.c", case, flags=["-DMARKS"], CONFIG=config, **settings)
    own = {name: float(value) for name, value in re.findall(r"(\w+)=([\d.]+)", done.stdout)}
    return {**own, "wall": time.monotonic() - start, "asleep": own["before"] + own["inside"] + own["after"]}


def times(path):
    return [float(read(path)[1][f"cali.run.{name}"]) for name in ("elapsed", "cpu", "unrecorded")]


@pytest.mark.alone
@pytest.mark.parametrize("recipe", ["spot", "event-trace"])
def test_the_times_count_from_the_start_of_the_process(cali, recipe):
    own = run(cali, "compute", f"{recipe},output=run.cali")
    elapsed, cpu, unrecorded = times("run.cali")
    assert own["asleep"] + 0.1 < elapsed < own["wall"] + 0.01
    assert own["cpu"] <= cpu < own["cpu"] + 0.05
    assert own["before"] + own["after"] + 0.1 < unrecorded < elapsed - own["inside"]


@pytest.mark.alone
@pytest.mark.parametrize("clock", ["wall", "cpu"])
def test_the_time_before_sampling_begins_is_unrecorded(cali, clock):
    own = run(cali, "late", f"sample-profile,sample.clock={clock},output=run.cali")
    elapsed, cpu, unrecorded = times("run.cali")
    if clock == "wall":
        assert own["before"] + 0.1 < unrecorded < elapsed - own["inside"] - own["after"]
    else:
        assert 0.1 < unrecorded <= min(cpu, own["cpu"])


def test_the_samples_from_before_exec_are_not_unrecorded(cali):
    cali.launch("--config", "sample-profile", "--", "sh", "-c", "sleep 0.05; exec sleep 0.05")
    assert {times(path)[2] for path in Path().glob("*.cali")} == {0}


def test_a_rank_without_marks_is_known_and_counted(cali):
    program = cali.build("outside.c", "-DMARKS", "-DRANKS", compiler="mpicc.mpich")
    Mpi("mpich", cali).launch(2, program, "idle", CONFIG="event-trace(output=t%mpi.rank%.cali),spot(output=run.cali)")
    for rank in "01":
        records, facts = read(f"t{rank}.cali")
        assert (bool(records), facts["cali.run.rank"], facts["mpi.world.size"]) == (rank == "0", rank, "2")
    assert read("run.cali")[1]["cali.run.ranks"] == "2" and "cali.run.rank" not in read("run.cali")[1]


def test_a_pause_is_not_unrecorded(cali):
    own = run(cali, "pause", "spot,output=run.cali")
    elapsed, _, unrecorded = times("run.cali")
    assert own["before"] + own["after"] < unrecorded < elapsed - own["paused"] - own["inside"] + 0.001


def test_the_time_before_a_delayed_start_is_not_unrecorded(cali):
    own = run(cali, "resume", "spot,selected_regions,output=run.cali")
    elapsed, _, unrecorded = times("run.cali")
    assert own["after"] < unrecorded < elapsed - own["before"] - own["inside"]


def test_what_has_been_cleared_is_not_unrecorded_again(cali):
    own = run(cali, "clear", "", SERVICES_ENABLE="event,timer,trace,recorder")
    first, second = sorted(map(times, Path().glob("*.cali")))
    assert first[2] > own["before"] and second[2] + first[2] > own["before"] + own["after"]
    assert first[2] + second[2] < second[0] - own["inside"]


@pytest.mark.alone
def test_a_child_counts_from_its_fork(cali):
    own = run(cali, "fork", "spot")
    child, parent = sorted(Path().glob("*.cali"), key=times)
    elapsed, _, unrecorded = times(child)
    assert 0.02 < unrecorded < elapsed < own["child"]
    assert read(child)[1]["cali.run.pid"] != read(parent)[1]["cali.run.pid"]


def test_a_report_across_ranks_has_the_greatest_and_the_means(cali):
    program = cali.build("outside.c", "-DMARKS", "-DRANKS", compiler="mpicc.mpich")
    done = Mpi("mpich", cali).launch(2, program, CONFIG="spot,output=run.cali")
    elapsed, cpu, unrecorded = times("run.cali")
    assert read("run.cali")[1]["cali.run.ranks"] == "2"
    assert 0.06 < unrecorded < elapsed - 0.03 and elapsed > 0.28
    assert cpu >= sum(map(float, re.findall(r"cpu=([\d.]+)", done.stdout))) / 2


def test_the_files_of_ranks_merge_with_their_times_or_without(cali):
    merge(cali, Mpi("mpich", cali).run(2, "life.c", "after", "spot,output=run.cali").stderr)
    paths = list(Path().glob("*of2.cali"))
    elapsed, cpu, unrecorded = zip(*map(times, paths), strict=True)
    assert times("run.cali") == pytest.approx([max(elapsed), sum(cpu) / 2, sum(unrecorded) / 2])
    for path in paths:
        path.write_text(path.read_text().replace("cali.run.", "other."))
    cali.query("--merge", *paths, "-o", "old.cali")
    assert [name for name in read("old.cali")[1] if name.startswith("cali.run.")] == ["cali.run.ranks"]
