"""Threads that take turns with the process's regions, or nest under the main thread's. See programs/turns.c."""

import csv
import re
import signal
from collections import Counter

import pytest
from harness import CURRENT, expanded, row, table

pytestmark = pytest.mark.alone

PROCESS = {"CALIPER_ATTRIBUTE_DEFAULT_SCOPE": "process"}
REPORT = "runtime-report,region.count,output.format=csv,output=stdout"


def report(cali, scenario, options="", **settings):
    done = cali.run("turns.c", scenario, CONFIG=REPORT + options, **settings)
    return {row["Path"]: row for row in csv.DictReader(done.stdout.splitlines())}, done.stderr


def test_a_loop_of_the_process_has_the_iterations_of_all_threads(cali):
    config = "loop-report(iteration_interval=5),runtime-report(loop.stats)"
    done = cali.run("turns.c", "iterations", CONFIG=config, **PROCESS)
    summary, _, blocks = done.stdout.partition("Iteration summary")
    assert row(summary, "steps")[0] == row(done.stderr, "steps")[4] == 20
    found = re.findall(r"^ +(\d+) +(\d+) +([\d.]+)", blocks, re.M)
    assert [(block, count) for block, count, _ in found] == [("0", "5"), ("5", "5"), ("10", "5"), ("15", "5")]
    assert all(float(seconds) >= 0.025 for _, _, seconds in found)
    assert sum(float(seconds) for _, _, seconds in found) <= row(summary, "steps")[1] + 1e-5


def test_an_open_region_is_closed_for_the_thread_that_began_it(cali):
    rows, _ = report(cali, "exit-after-progress", **PROCESS)
    assert float(rows["main"]["Time (I)"]) >= 0.2


def test_a_checkpoint_has_the_open_region_after_another_thread_has_marked_and_ended(cali):
    config = "runtime-report,output.format=csv,output=run.csv,checkpoint=0.1"
    cali.run("turns.c", "kill-after-task", CONFIG=config, status=-signal.SIGKILL, **PROCESS)
    assert float(table("run.csv")[0]["Time (E)"]) >= 0.09


def test_a_workers_samples_are_in_the_region_of_their_moment(cali):
    cali.run(
        "turns.c", "samples", CONFIG="event-trace,sampling,sample.frequency=200,output=run.cali", **CURRENT, **PROCESS
    )
    records = expanded(cali.query("-e", "run.cali"))
    places = Counter((r.get("region"), r.get("source.function#cali.sampler.pc")) for r in records)
    computing = {place: count for place, count in places.items() if place[1] in ("in_even", "in_odd")}
    assert set(computing) == {("main/even", "in_even"), ("main/odd", "in_odd")}, computing


def test_a_thread_that_is_held_inside_a_mark_goes_on_marking(cali):
    rows, said = report(cali, "held", **PROCESS)
    assert rows["main/after"]["Calls"] == "100"
    assert "calls were dropped" in said


def test_a_task_that_begins_in_a_pause_goes_under_the_region_of_the_resume(cali):
    rows, _ = report(cali, "pause-and-go-on", ",nest_threads")
    assert set(rows) == {"main", "main/before", "main/before/first", "main/after", "main/after/second"} | {
        "main/after/second/inner"
    }


def test_a_worker_that_goes_idle_in_a_pause_is_charged_to_nothing(cali):
    rows, _ = report(cali, "pause", ",nest_threads")
    assert float(rows["main/before"]["Time (I)"]) < 0.15 and rows["main/after/inner"]["Calls"] == "1"


def test_a_worker_nests_under_a_thread_that_has_set_many_attributes(cali):
    assert set(report(cali, "buried", ",nest_threads")[0]) == {"main", "main/task"}
