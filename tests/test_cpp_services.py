"""Channel::events, and services in C++."""

import re
import signal

import pytest
from harness import CURRENT, ROOT, expanded, matching, read, row, totals, visits

TRACE = "event,timer,trace,recorder"


def run(cali, scenario, services="", **settings):
    return cali.run("services.cpp", scenario, SERVICES_ENABLE=services, **CURRENT, **settings)


def lines(cali, scenario, services, **settings):
    done = run(cali, scenario, services, **settings)
    assert done.stderr == ""
    return done.stdout.splitlines()


def report(cali, scenario, services, query, **settings):
    done = run(cali, scenario, f"{services},report", REPORT_CONFIG=f"{query} format expand", **settings)
    assert done.stderr == ""
    return expanded(done.stdout)


@pytest.mark.parametrize("scope", ["thread", "process"])
def test_callbacks_see_each_mark_with_the_blackboard_before_and_after(cali, scope):
    visit = ["begin solve in main", "begun solve in solve", "end solve in solve"]
    printed = lines(cali, "steps", "echo", CALIPER_ATTRIBUTE_DEFAULT_SCOPE=scope)
    assert printed == ["begin main in -", "begun main in main", *visit * 3, "end main in main"]


@pytest.mark.parametrize("scope", ["thread", "process"])
@pytest.mark.parametrize("recipe", ["event-trace", "runtime-profile,output.format=cali", "spot,timeseries,loop.stats"])
def test_callbacks_in_a_loop_change_no_record(cali, recipe, scope):
    def recorded(services):
        done = run(cali, "loop", services, CONFIG=f"{recipe},output=run.cali", CALIPER_ATTRIBUTE_DEFAULT_SCOPE=scope)
        varies = re.compile("time|duration|ls\\.|os\\.|iter_per")
        return done.stdout, [{key: r[key] for key in r if not varies.search(key)} for r in read("run.cali")[0]]

    printed, records = recorded("echo")
    assert re.findall(r"(?m)^(?:begin|end) (\d)", printed) == [str(step) for step in range(8) for _ in "be"]
    assert records and records == recorded("")[1]


def test_values_and_wrong_marks_keep_a_bridge_balanced(cali):
    printed = [line.split(" in ")[0] for line in run(cali, "values", "echo").stdout.splitlines() if "begun" not in line]
    assert printed == ["begin outer", "begin 1", "set 2", "end 2", "begin forgotten", "end forgotten", "end outer"]


def test_the_life_of_a_channel(cali):
    assert lines(cali, "life", "life") == [
        *["init default", "attribute level", "thread default", "release default", "async ", "async flight"],
        *["track grid 120", "untrack", "clear default", "init second", "pre_finish second", "finish second"],
        *["pre_finish default", "finish default"],
    ]


def test_a_stopped_channel_hears_nothing_and_a_pulled_snapshot_is_measured(cali):
    assert lines(cali, "stopped", "") == ["set 7 in -", "pulled 7"]


@pytest.mark.parametrize("services", ["event,aggregate", "event,trace", "trigger,aggregate"])
def test_a_measurement_goes_to_the_region_that_has_caused_it(cali, services):
    metric = "energy" if "trace" in services else "sum#energy"
    query = f"select region,sum({metric}) as joules where region group by region"
    records = report(cali, "steps", f"{services},meter", query, METER_SCALE=" 10 ")
    assert totals(records, "region", "joules") == {"main": 60, "main/solve": 150}


def test_a_time_under_a_name_of_the_library_keeps_its_unit_and_hooks_leave_its_callbacks_alone(cali):
    query = "select region,sum(sum#time.duration.ns) as ns group by region"
    records = report(cali, "steps", "event,io,aggregate,stopwatch", query, CONFIG="runtime-report,output=other.txt")
    assert totals(records, "region", "ns")["main/solve"] == pytest.approx(21e6, rel=1e-3)


@pytest.mark.parametrize("service", ["writer", "buffer"])
def test_callbacks_of_a_flush_cost_the_end_of_the_run_nothing(cali, service):
    run(cali, "exit", f"{TRACE},{service}", RECORDER_FILENAME="run.cali")
    assert visits() == {"open": 1, "cleanup": 1}
    assert bool(matching(read("run.cali")[0], "seen")) == (service == "buffer")


def test_a_service_that_comes_late_finds_marks_that_were_quick(cali):
    done = run(cali, "late", "event,aggregate,report,balance,meter", REPORT_CONFIG="select * format expand")
    *records, summary = sorted(done.stdout.splitlines(), key=lambda line: "begins" in line)
    assert summary == "4 begins, 0 open"
    assert totals(expanded("\n".join(records)), "region", "sum#region.count")["main/solve"] == 23


def test_an_option_can_name_a_service_of_the_program(cali):
    printed = lines(cali, "manager", "")
    assert printed[0] == "added"
    assert [row("\n".join(printed), name)[-1] for name in ("main", "solve")] == [6, 15]


def test_a_buffer_of_the_program_gets_times_and_gives_records(cali):
    records = {r["name"]: r for r in report(cali, "steps", "event,timer,buffer", "select *")}
    assert {name: int(r["seen"]) for name, r in records.items()} == {"": 1, "main": 4, "solve": 3}
    assert 0.03 <= float(records["solve"]["seconds"]) < 5


@pytest.mark.alone
def test_a_buffer_of_the_program_gets_every_sample(cali):
    records = report(cali, "busy", "sampler,aggregate,buffer", "select *", SAMPLER_FREQUENCY="500")
    seen, kept = totals(records, "name", "seen")["busy"], totals(records, "region", "count")["busy"]
    # The sampler may still pay for a moment of the region after the buffer has given its records.
    assert seen > 50 and 0 <= kept - seen <= 3


def test_records_are_edited_before_they_are_written(cali):
    run(cali, "steps", f"{TRACE},stamp", RECORDER_FILENAME="run.cali")
    ends = matching(read("run.cali")[0], "event.end#region")
    assert [(r["event.end#region"], r["letters"]) for r in ends] == [("solve", "5")] * 3 + [("main", "4")]


def test_output_of_the_program_is_written_before_its_static_objects_go(cali):
    assert lines(cali, "steps", "event,trace,writer") == ["pre_flush", "post_flush", "wrote 8", "destroyed"]


@pytest.mark.alone
@pytest.mark.parametrize("buffer", ["aggregate", "trace"])
def test_a_callbacks_own_marks_cover_the_region_exactly(cali, buffer):
    metric = "sum#time.duration.ns" if buffer == "aggregate" else "time.duration.ns"
    query = f"select region,quiet,mirrored,sum({metric}) as ns group by region,quiet,mirrored"
    records = report(cali, "steps", f"event,timer,{buffer},mirror", query, AGGREGATE_KEY="quiet,mirrored")
    longest = max(records, key=lambda record: float(record["ns"]))
    assert [longest[name] for name in ("region", "quiet", "mirrored")] == ["main/solve", "solve", "main/solve"]
    assert float(longest["ns"]) >= 3e7


@pytest.mark.parametrize(
    ("setting", "heard"),
    [
        ({}, ["main", "assemble", "solve"]),
        ({"LINES_BINDING_INCLUDE_REGIONS": "startswith(sol), main"}, ["main", "solve"]),
        ({"LINES_BINDING_EXCLUDE_REGIONS": "main"}, ["assemble", "solve"]),
        ({"LINES_BINDING_TRIGGER_ATTRIBUTES": "loop, function"}, ["main"]),
        ({"LINES_BINDING_TRIGGER_ATTRIBUTES": "region"}, ["main", "assemble", "solve"]),
    ],
)
def test_the_example_bridge(cali, setting, heard):
    done = cali.run(ROOT / "examples" / "bridge.cpp", SERVICES_ENABLE="lines", LINES_PREFIX="app", **setting)
    printed = done.stdout.splitlines()
    assert [line.removeprefix("app: enter ") for line in printed if "enter" in line] == heard
    assert (len(printed), done.stderr) == (2 * len(heard), "")


@pytest.mark.parametrize(
    ("act", "status", "solves"),
    [("throw", 0, 3), ("flush", 0, 3), ("wait", 0, 3), ("exit", 0, 2), ("kill", -signal.SIGTERM, 2)],
)
def test_whatever_a_callback_does_the_run_is_kept(cali, act, status, solves):
    done = run(cali, "steps", f"{TRACE},unruly", UNRULY_ACT=act, RECORDER_FILENAME="run.cali", status=status)
    assert (done.stdout, visits()) == ("", {"main": 1, "solve": solves})
    assert done.stderr.count("an exception has left a callback, and is ignored: out of fuel") == (act == "throw")


def test_a_signal_says_that_output_of_callbacks_is_missing(cali):
    done = run(cali, "steps", f"{TRACE},writer,unruly", UNRULY_ACT="kill", status=-signal.SIGTERM)
    assert "lacks what its C++ callbacks add or write, since none can run at SIGTERM" in done.stderr


def test_threads_that_start_together_and_are_flushed_lose_no_callback(cali):
    assert lines(cali, "threads", f"{TRACE},balance,meter", RECORDER_FILENAME="run.cali") == ["8004 begins, 0 open"]
    assert visits() == {"main": 4, "solve": 8000}


def test_the_programs_calls_of_mpi_reach_callbacks(mpi):
    done = mpi.run(1, "bridged.cpp", SERVICES_ENABLE="mpi", MPI_WHITELIST="MPI_Barrier", CHANNEL_CONFIG_CHECK="no")
    assert done.stdout.splitlines() == ["begin MPI_Barrier after ", "end MPI_Barrier after MPI_Barrier"] * 2
