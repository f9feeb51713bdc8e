"""Services that are chosen by name, and the ways in which settings arrive."""

import os
import re
from pathlib import Path

import pytest
from harness import CURRENT, MACHINE, matching, own_clock, read, row


def test_loop_monitor(cali):
    records = cali.records(
        "solver.cpp", SERVICES_ENABLE="loop_monitor,trace,recorder", LOOP_MONITOR_ITERATION_INTERVAL="3"
    )
    blocks = [(r["loop.start_iteration"], r["loop.iterations"]) for r in matching(records, "loop.start_iteration")]
    assert blocks == [("0", "3"), ("3", "1")]


def test_loop_statistics(cali):
    records = cali.records("solver.cpp", "", "2", SERVICES_ENABLE="loop_statistics,trace,recorder")
    assert [int(r["iter.duration.ns"]) >= 5.9e6 for r in matching(records, "iter.duration.ns")] == [True] * 4
    assert [r["iter.count"] for r in matching(records, "iter.count")] == ["4"]


def test_region_monitor_measures_regions_that_were_long(cali):
    settings = {"SERVICES_ENABLE": "region_monitor,timer,trace,recorder", **CURRENT}
    assert len(matching(cali.records("solver.cpp", "", "8", **settings), where={"region": "main/solve"})) >= 3
    assert not cali.records("solver.cpp", REGION_MONITOR_TIME_INTERVAL="30", **settings)


def test_timeseries_has_a_profile_for_each_interval(cali):
    services = "loop_monitor,timeseries,trace,recorder"
    records = cali.records("solver.cpp", SERVICES_ENABLE=services, LOOP_MONITOR_ITERATION_INTERVAL="2", **CURRENT)
    solves = matching(records, "sum#time.duration.ns", where={"region": "main/solve"})
    assert [r["sum#region.count"] for r in solves] == ["2", "2"]
    assert len({r["timeseries.snapshot"] for r in solves}) == 2


def test_textlog(cali):
    settings = {"TEXTLOG_TRIGGER": "door", "TEXTLOG_FORMATSTRING": "%[5]street%:%[2]door%"}
    lines = cali.run("parcels.cpp", SERVICES_ENABLE="event,textlog", **settings).stdout.splitlines()
    assert lines == ["Quay : 8", "Quay :15", "Quay :31", "Mill Lane: 2", "Mill Lane:15"]


@pytest.mark.parametrize(("ending", "last"), [("%[2r]door", "15"), ("%door% at 5% off", "15 at 5% off")])
def test_the_last_field_of_a_line_needs_no_closing_sign(cali, ending, last):
    settings = {"TEXTLOG_TRIGGER": "door", "TEXTLOG_FORMATSTRING": f"%street% {ending}"}
    assert cali.run("parcels.cpp", SERVICES_ENABLE="event,textlog", **settings).stdout.endswith(f"Mill Lane {last}\n")


def test_the_log_has_the_sizes_of_the_tree_and_the_blackboards(cali):
    assert "blackboard" not in cali.run("parcels.cpp", LOG_VERBOSITY="1").stderr
    log = cali.run("parcels.cpp", LOG_VERBOSITY="2").stderr
    # Two streets, a delivery in each, and the note.
    assert "Thread blackboard: 5 paths" in log and int(re.search(r"Metadata tree: (\d+) nodes", log)[1]) > 5
    assert re.search(r"Metadata memory pool: [1-9]\d* KiB", log) and "Process blackboard" in log


def test_env(cali):
    settings = {"SERVICES_ENABLE": "env,event,trace,recorder", "RECORDER_FILENAME": "run.cali", "ENV_EXTRA": "COLOUR"}
    cali.run("parcels.cpp", env={"COLOUR": "red"}, **settings)
    records, run = read("run.cali")
    assert (run["env.COLOUR"], run["env.machine"]) == ("red", MACHINE)
    assert {r["env.hostname"] for r in records} == {os.uname().nodename}


def test_statistics_and_debug_count_the_same_begins(cali):
    messages = cali.run("parcels.cpp", SERVICES_ENABLE="statistics,debug").stderr
    begins = 2 + 5 + 11
    assert re.search(rf"begin events: +{begins}\n", messages)
    assert len(re.findall(r"begin \(", messages)) == begins


@pytest.mark.parametrize(
    "saved",
    [
        "# [mine]\nCALI_SERVICES_ENABLE=event,trace,recorder\nCALI_RECORDER_FILENAME=run.cali\n",
        "\ufeff# [mine]\r\n\r\n cali_services_enable = event : trace : recorder \r\nCALI_RECORDER_FILENAME=run.cali",
    ],
    ids=["clean", "as-saved"],
)
def test_a_profile_in_a_configuration_file(cali, saved):
    Path("caliper.config").write_bytes(saved.encode())
    assert cali.run("parcels.cpp").stderr == "" and not Path("run.cali").exists()
    cali.run("parcels.cpp", CONFIG_PROFILE="mine")
    assert len(matching(read("run.cali")[0], "event.end#function")) == 11


def test_the_environment_weighs_more_than_a_file(cali):
    Path("other.config").write_text("CALI_CONFIG=event-trace,output=run.cali\nCALI_NAMES=classic\n")
    cali.run("parcels.cpp", CONFIG_FILE="other.config", **CURRENT)
    assert len(matching(read("run.cali")[0], "event.end#region")) == 11


@pytest.mark.alone
def test_the_portable_clock_agrees_with_the_programs_own(cali):
    done = cali.run("solver.cpp", "runtime-report,output=stdout", "20", CLOCK="monotonic")
    assert row(done.stdout, "solve")[0] == pytest.approx(own_clock(done)["solve"], rel=0.03)


def test_snapshots_show_only_the_chosen_blackboards(cali):
    settings = {"SERVICES_ENABLE": "event,trace,recorder", "CHANNEL_SNAPSHOT_SCOPES": "process", **CURRENT}
    records = cali.records("solver.cpp", **settings)
    assert matching(records, "event.end#region") and not matching(records, "region")
