"""nest_threads, thread.stats, top, overhead and output.format. See programs/workers.c, whose unit is 20 ms."""

import csv
import json
import re
from pathlib import Path

import pytest
from harness import environment, shell

pytestmark = pytest.mark.alone

UNIT = 0.02


def report(cali, options, what, compiler="gcc"):
    """The rows of runtime-report by their paths, and what it said."""
    program = cali.build("workers.c", "-fopenmp", compiler=compiler)
    done = shell(
        program, what, env=environment({"CONFIG": f"runtime-report,output=stdout,output.format=csv,{options}"})
    )
    rows = csv.DictReader(done.stdout.splitlines())
    return {row.pop("Path"): {name: float(value or 0) for name, value in row.items()} for row in rows}, done.stderr


def test_a_pools_tasks_go_under_the_region_that_the_main_thread_is_in(cali):
    rows, _ = report(cali, "nest_threads,region.count", "pool")
    assert {path: row["Calls"] for path, row in rows.items()} == {
        "main": 1,
        "main/first": 1,
        "main/first/task": 3,
        "main/first/task/inner": 3,
        "main/second": 1,
        "main/second/task": 4,
        "main/second/task/inner": 3,
    }
    task = rows["main/first/task"]
    assert task["Time (I)"] >= 6 * UNIT
    assert 3 * UNIT <= task["Elapsed"] <= task["Time (I)"] - 3 * UNIT
    assert task["Elapsed"] <= rows["main/first"]["Elapsed"]
    # An idle worker is charged to nothing.
    assert rows["main/first"]["Time (E)"] == pytest.approx(rows["main/first"]["Elapsed"])


def test_without_the_option_workers_have_trees_of_their_own(cali):
    rows, _ = report(cali, "thread.stats", "pool")
    assert {path: row["Threads"] for path, row in rows.items() if "inner" not in path} == {
        "main": 1,
        "main/first": 1,
        "main/second": 1,
        "main/second/task": 1,
        "task": 3,
    }
    task = rows["task"]
    assert 2 * UNIT <= task["Min time/thread"] < task["Avg time/thread"] < task["Max time/thread"]
    assert task["Max time/thread"] >= 6 * UNIT
    assert 3 * task["Avg time/thread"] == pytest.approx(task["Time (I)"])


def test_the_elapsed_time_of_threads_that_run_in_turn_is_their_sum(cali):
    task = report(cali, "nest_threads,thread.stats", "in-turn")[0]["main/task"]
    assert task["Threads"] == 5
    assert task["Elapsed"] == pytest.approx(task["Time (I)"])


def test_the_elapsed_time_of_waves_of_threads_is_the_sum_of_the_longest(cali):
    rows, _ = report(cali, "nest_threads", "waves")
    assert 16 * UNIT <= rows["main/task"]["Elapsed"] <= rows["main"]["Elapsed"]


def test_a_branch_has_the_workers_that_are_nested_in_it(cali):
    rows, _ = report(cali, "nest_threads,thread.stats,include_branches=first", "pool")
    assert {path: row["Threads"] for path, row in rows.items() if path != "main"} == {
        "main/first": 1,
        "main/first/task": 3,
        "main/first/task/inner": 3,
    }
    assert rows["main/first/task"]["Time (E)"] < UNIT


def test_the_main_thread_alone_has_its_own_figures(cali):
    rows, said = report(cali, "main_thread_only,nest_threads,thread.stats,overhead", "pool")
    assert {path: row["Threads"] for path, row in rows.items()} == dict.fromkeys(
        ["main", "main/first", "main/second", "main/second/task"], 1
    )
    assert all(row["Elapsed"] == pytest.approx(row["Time (I)"]) and row["Overhead"] > 0 for row in rows.values())
    assert int(re.search(r"(\d+) marks", said)[1]) < 12


def test_the_main_thread_alone_has_its_own_blocks(cali):
    counts = {
        option: report(cali, f"alloc.stats,main_thread_only={option}", "blocks")[0]["main"]["Alloc count"]
        for option in ["false", "true"]
    }
    assert counts["true"] >= 100 and counts["false"] == counts["true"] + 100


def test_a_comparison_is_of_elapsed_times_where_there_are_any(cali):
    for name in ["spot", "runtime-profile"]:
        cali.run("workers.c", "waves", CONFIG=f"{name},nest_threads,output={name}.cali")
    assert cali.diff("spot.cali", "runtime-profile.cali").stdout.startswith("Elapsed time")
    main, task, _ = json.loads(cali.diff("--format=json", "spot.cali", "runtime-profile.cali").stdout)
    assert all(16 * UNIT <= task[side] <= main[side] < 28 * UNIT for side in ["base", "new"])


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_openmp_workers_go_under_the_region_around_the_parallel_one(cali, compiler):
    rows, _ = report(cali, "nest_threads,region.count", "openmp", compiler)
    assert {path: row["Calls"] for path, row in rows.items() if "inner" not in path} == {
        "main": 1,
        "main/sections": 1,
        "main/sections/lead": 1,
        "main/sections/follow": 2,
        "main/loop": 1,
        "main/loop/low": 6,
        "main/loop/high": 6,
    }


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_parallel_region_at_the_top_of_a_stack_gets_its_arguments(cali, compiler):
    program = cali.build("openmp_fiber.c", "-fopenmp", compiler=compiler)
    done = shell(program, env=environment({"CONFIG": "runtime-report,nest_threads,region.count,output.format=csv"}))
    assert int(done.stdout) == 2 * 4096
    assert {row["Path"]: row["Calls"] for row in csv.DictReader(done.stderr.splitlines())} == {
        "main": "1",
        "main/work": "8",
    }


def test_top_lists_the_regions_with_the_most_time_of_their_own(cali):
    everything = report(cali, "top=100", "short")[0]
    times = [row["Time (E)"] for row in everything.values()]
    assert (len(times), times) == (6, sorted(times, reverse=True))
    for more in ["", ",order_by_time", ",order_by_time=false"]:
        lines = cali.run("workers.c", "in-turn", CONFIG="runtime-report,top=2" + more).stderr.splitlines()
        assert sorted(line.split()[0] for line in lines[1:]) == ["main", "task/inner"]


@pytest.mark.parametrize("path", ["", ",region.stats"])
def test_overhead_counts_the_marks_and_names_the_region_that_is_too_short(cali, path):
    rows, said = report(cali, "overhead" + path, "short")
    total, marks = re.search(r"cost about ([\d.]+) s.*: (\d+) marks", said).groups()
    assert int(marks) == 2 * (500000 + 5)
    # The first begin is in no region.
    assert 0.95 * float(total) < sum(row["Overhead"] for row in rows.values()) <= float(total) + 1e-6
    assert rows["main/empty"]["Overhead %"] > 10 * rows["main/longest/inner"]["Overhead %"] > 0
    assert "main/empty: 500000 x" in said


def test_a_page_goes_to_a_file_and_replaces_the_last(cali):
    for _ in range(2):
        assert "<html" not in cali.run("workers.c", "in-turn", CONFIG="runtime-report,output.format=html").stderr
    cali.run("workers.c", "in-turn", CONFIG="runtime-profile,output.format=html")
    for name in ["runtime-report.html", "region_profile.html"]:
        assert Path(name).read_text().count("</html>") == 1


def test_folded_stacks_of_samples(cali):
    stacks = cali.run("workers.c", "short", CONFIG="sample-report,output.format=folded,output=stdout").stdout
    inner = [line for line in stacks.splitlines() if line.startswith("main;longest;inner;")]
    assert sum(int(line.split()[-1]) for line in inner) > 2 * UNIT * 1e9


@pytest.mark.parametrize("recipe", ["runtime-report", "runtime-profile", "sample-report", "sample-profile"])
def test_the_name_of_the_output_chooses_a_page(cali, recipe):
    for _ in range(2):
        assert cali.run("solver.cpp", f"{recipe},output=run.HTML", "2").stderr.count("Path") == 0
    assert Path("run.HTML").read_text().lower().count("<!doctype html>") == 1


def test_a_recipe_that_has_no_page_says_so(cali):
    assert "spot cannot write a page" in cali.run("solver.cpp", "spot,output=run.html", "1").stderr


@pytest.mark.parametrize("recipe", ["openmp-report", "mpi-report"])
def test_text_is_not_written_under_the_name_of_a_page(cali, recipe):
    assert "so run.txt gets its usual output" in cali.run("solver.cpp", f"{recipe},output=run.html", "1").stderr
    assert Path("run.txt").read_text() and not Path("run.html").exists()
