"""Regions follow Python's tasks and generators. The program's own clock says how long each has taken."""

import json
from pathlib import Path

import pytest
from harness import CURRENT, HERE, RUNS_MAKE, environment, read, shell, table
from tasks import MODES, paths
from timeline_readers import perfetto_rows

pytestmark = RUNS_MAKE

# For the rate of the library's clock.
SLACK = 0.001


def scenario(venv, *arguments, status=0, **settings):
    program = HERE / "programs" / "python_tasks.py"
    done = shell(venv / "bin/python", program, *arguments, env=environment(settings), status=status)
    assert status != 0 or done.stderr == ""
    return json.loads(done.stdout or "{}")


def check(own, overlapping=()):
    """Each region has the visits and the time that the program saw. One whose children overlap has no less."""
    found = paths()
    assert own
    for path, expected in own.items():
        assert found[path]["visits"] == expected["visits"], path
        assert found[path]["total"] >= expected["least"] - SLACK, path
        assert path in overlapping or found[path]["total"] <= expected["most"] + SLACK, path
    return found


@pytest.mark.parametrize(("name", "mode"), [*(("two", mode) for mode in MODES), ("two_in_trio", "tallies")])
def test_two_tasks_have_their_lengths_under_a_parent_that_only_waits(venv, name, mode):
    own = scenario(venv, name, STRICT="true", **MODES[mode])
    found = check(own, overlapping=["main"])
    assert set(found) == {"main", "main/short", "main/long"}
    # It also has what one child does outside its region while the other waits. A wait of its own would add 0.1 s.
    assert found["main"]["own"] <= own["main"]["most"] - own["main/long"]["least"] + 0.05


@pytest.mark.parametrize("mode", ["tallies", "general"])
@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
def test_the_region_around_a_loop_has_its_length_if_its_children_take_turns(venv, mode, loop):
    own = scenario(venv, "under_the_thread", loop, STRICT="true", **MODES[mode])
    # A job can start before its task has begun to wait. Any child that counted twice would add 0.1 s.
    assert check(own, overlapping=["main"])["main"]["total"] < own["main"]["most"] + 0.08


@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
def test_regions_end_with_exceptions_timeouts_and_cancellations(venv, loop):
    assert "never" not in check(scenario(venv, "endings", loop, STRICT="true", **MODES["tallies"]), ["main"])


@pytest.mark.parametrize("mode", ["tallies", "journal"])
@pytest.mark.parametrize(
    "name", ["loops_on_threads", "without_create_task", "pool", "generators", "destroyed", "paused"]
)
def test_paths_visits_and_times(venv, name, mode):
    check(scenario(venv, name, STRICT="true", **MODES[mode]))


@pytest.mark.parametrize("mode", ["tallies", "journal"])
@pytest.mark.parametrize("arguments", ["across_main_tasks", "across_main_tasks uvloop", "across_main_tasks_of_trio"])
def test_a_main_task_shares_the_regions_of_its_thread(venv, arguments, mode):
    check(scenario(venv, *arguments.split(), STRICT="true", **MODES[mode]))


def test_each_cell_of_a_notebook_shares_them_too(venv):
    """A module of that name stands in for the kernel."""
    Path("ipykernel").mkdir()
    Path("ipykernel/cells.py").write_text("async def run_cell(act):\n    act('training')\n")
    program = """
import asyncio
from ipykernel.cells import run_cell
from pycaliper.instrumentation import begin_region, end_region
async def kernel():
    await asyncio.create_task(run_cell(begin_region))
    await asyncio.sleep(0.05)
    await asyncio.create_task(run_cell(end_region))
asyncio.run(kernel())
"""
    shell(venv / "bin/python", "-c", program, env=environment({"STRICT": "true", **MODES["tallies"]}))
    assert paths()["training"]["total"] >= 0.05 - SLACK


@pytest.mark.parametrize("value", ["0", " False"])
def test_regions_can_stay_with_the_thread(venv, value):
    settings = {**environment({"STRICT": "true", **MODES["tallies"]}), "PYCALIPER_TASKS": value}
    done = shell(venv / "bin/python", HERE / "programs" / "python_tasks.py", "across_any_tasks", env=settings)
    check(json.loads(done.stdout))


def test_an_end_in_another_task_names_that_setting(venv):
    program = HERE / "programs" / "python_tasks.py"
    done = shell(venv / "bin/python", program, "across_any_tasks", env=environment(MODES["tallies"]))
    assert 'the end of region "long" is ignored' in done.stderr and "PYCALIPER_TASKS=0" in done.stderr


@pytest.mark.parametrize("mode", MODES)
def test_a_main_task_keeps_what_it_does_while_a_child_waits(venv, mode):
    own = scenario(venv, "main_works_meanwhile", STRICT="true", **MODES[mode])
    found = check(own, overlapping=["main"])["main"]["own"]
    not_waited = own["main"]["most"] - own["main/child"]["least"]
    assert own["main"]["least"] - SLACK <= found <= own["main"]["least"] + not_waited + 0.02


@pytest.mark.parametrize("mode", MODES)
def test_a_region_has_the_time_of_children_that_mark_nothing(venv, mode):
    own = scenario(venv, "unmarked_children", STRICT="true", **MODES[mode])
    check(own)


def test_the_package_can_be_loaded_again(venv):
    check(scenario(venv, "loaded_again", STRICT="true", **MODES["tallies"]), overlapping=["main"])


@pytest.mark.parametrize("name", ["protocols", "endings", "generators"])
def test_with_nothing_configured_the_program_notices_nothing(venv, name):
    scenario(venv, name, STRICT="true")


def test_tasks_do_not_start_the_library_and_a_channel_can_start_in_one(venv):
    spec = "runtime-profile,output.format=cali,output=profile.cali"
    own = scenario(venv, "late_start", spec, STRICT="true")
    times = {"/".join(record["path"]): record for record in read("profile.cali")[0] if record.get("path")}
    assert set(times) == {"main", "main/short", "main/long"}
    (seconds,) = [float(value) for name, value in times["main/long"].items() if name.startswith("sum#")]
    assert own["main/long"]["least"] - SLACK <= seconds <= own["main/long"]["most"] + SLACK


def test_a_task_that_waits_when_the_run_is_killed_keeps_its_time(venv):
    scenario(venv, "killed", status=-15, **MODES["tallies"])
    assert paths()["main/stuck"]["total"] >= 0.2 - SLACK


@pytest.mark.parametrize("names", [{}, CURRENT])
def test_each_task_has_a_track(cali, venv, names):
    own = scenario(venv, "two", CONFIG="event-trace,output=run.cali", **names)
    cali.export("-o", "run.pftrace", "run.cali")
    rows = perfetto_rows("run.pftrace", "select name, dur, track_id from slice")
    assert sorted(row["name"] for row in rows) == ["long", "main", "short"]
    assert len({row["track_id"] for row in rows}) == 3
    for row in rows:
        expected = own["main" if row["name"] == "main" else f"main/{row['name']}"]
        assert expected["least"] - SLACK <= row["dur"] / 1e9 <= expected["most"] + SLACK


def test_no_sample_stands_for_the_wait_of_a_task(cali, venv):
    own = scenario(venv, "busy", CONFIG="event-trace,sample.stacks,output=run.cali", **CURRENT)
    check(own)
    samples = [record for record in read("run.cali")[0] if "cali.sampler.pc" in record and record.get("path")]
    seconds = sum(float(record["time.duration.ns"]) for record in samples) / 1e9
    assert 0 < seconds < 0.5 * sum(times["most"] for times in own.values())
    cali.export("-o", "run.json", "run.cali")
    assert all(event["ph"] not in "iI" for event in json.loads(Path("run.json").read_text())["traceEvents"])


def test_cali2traceevent_pairs_the_marks_of_each_task(cali, venv):
    own = scenario(venv, "two", **MODES["journal"])
    shell(cali.tool("cali2traceevent"), "run.cali", "run.json")
    events = {event["name"]: event for event in json.loads(Path("run.json").read_text())["traceEvents"]}
    assert len({events[name]["tid"] for name in ("main", "short", "long")}) == 3
    assert own["main/short"]["least"] - SLACK <= events["short"]["dur"] / 1e6 <= own["main/short"]["most"] + SLACK


def test_a_report_has_the_length_of_each_visit_and_no_elapsed_time_that_is_a_sum(venv):
    program, options = HERE / "programs" / "python_tasks.py", "region.stats,nest_threads,output.format=csv"
    done = shell(venv / "bin/python", program, "two", env=environment({"CONFIG": f"runtime-report,{options},output=a"}))
    own, (main,) = json.loads(done.stdout)["main"], [row for row in table("a") if row["Path"] == "main"]
    assert own["least"] - SLACK <= float(main["Nsec/visit (max)"]) / 1e9 <= own["most"] + SLACK
    assert not main.get("Elapsed") and "tasks have overlapped" in done.stderr


def test_tasks_that_have_ended_take_no_memory(venv):
    assert scenario(venv, "many", **MODES["tallies"]) < 1024
    assert sum(figures["visits"] for figures in paths().values()) == 60_000
