"""Samples, call paths and the names of addresses. See programs/shares.cpp."""

import os
import shutil
from collections import Counter
from pathlib import Path

import pytest
from harness import CURRENT, HERE, environment, expanded, matching, read, row, shell, totals
from pytest import approx

pytestmark = pytest.mark.alone

FUNCTION = "source.function#cali.sampler.pc"
PATH = "source.function#callpath.address"
NO_FRAME_POINTERS = ["-O2", "-fomit-frame-pointer", "-fno-ipa-cp", "-fno-ipa-sra"]
SAMPLING = {"SERVICES_ENABLE": "sampler,callpath,symbollookup,trace,recorder", "SAMPLER_FREQUENCY": "500"}


def samples(cali, scenario, flags=NO_FRAME_POINTERS, **settings):
    cali.run("shares.cpp", scenario, flags=flags, **{**SAMPLING, "RECORDER_FILENAME": "run.cali", **settings})
    return read("run.cali")[0]


def commonest(records, attribute):
    values = Counter(tuple(v) if isinstance(v := r[attribute], list) else v for r in matching(records, attribute))
    return values.most_common(1)[0][0]


def test_cpu_time_is_shared_as_it_was_spent(cali):
    cali.run("shares.cpp", "regions", CONFIG="sample-profile,sample.clock=cpu,sample.frequency=500", **CURRENT)
    seconds = totals(read("sample_profile.cali")[0], FUNCTION, "scount")
    assert (seconds["physics::heavy(int)"], seconds["physics::light()"]) == approx((0.3, 0.1), abs=0.025)
    assert sum(seconds.values()) == approx(0.4, abs=0.025)


def test_wall_time_shows_waiting(cali):
    config = "sample-profile,callpath,runtime-report(output=stdout)"
    report = cali.run("shares.cpp", "regions", CONFIG=config, flags=NO_FRAME_POINTERS, **CURRENT).stdout
    records = read("sample_profile.cali")[0]
    for region in ("heavy", "light", "nap"):
        assert totals(records, "region", "scount")[region] == approx(row(report, region)[0], abs=0.04)
    nap = max(matching(records, where={"region": "nap"}), key=lambda record: int(record["count"]))
    assert nap[PATH][nap[PATH].index("main") :][:2] == ["main", "physics::nap()"]


def test_the_report_as_a_tree_of_calls(cali):
    report = cali.run(
        "shares.cpp", "regions", CONFIG="sample-report,callpath,source.function=false,sample.clock=cpu"
    ).stderr
    assert row(report, "physics::heavy(int)") == approx([60, 0.3], rel=0.1)


def test_no_wait_is_cut_short(cali):
    assert len(samples(cali, "waits", SAMPLER_FREQUENCY="5000")) > 1000


def test_a_thread_without_marks_is_sampled(cali):
    records = samples(cali, "thread", SAMPLER_CLOCK="cpu")
    assert len(matching(records, where={FUNCTION: "physics::unmarked()"})) == approx(100, rel=0.2)


@pytest.mark.parametrize("flags", [NO_FRAME_POINTERS, ["-O0", "-no-pie"]], ids=["optimised", "plain"])
def test_a_deep_stack(cali, flags):
    path = commonest(samples(cali, "deep", flags), PATH)
    assert path[0] == "_start" and path[path.index("main") + 1 :] == ("dive(int)",) * 41 + ("physics::light()",)


def test_a_stack_through_a_signal_handler(cali):
    path = commonest(samples(cali, "handler"), PATH)
    assert "main" in path and path[-3:] == ("in_handler(int)", "dive(int)", "physics::light()")


def test_an_inlined_function_has_its_name_and_line(cali):
    records = samples(cali, "inline")
    assert commonest(records, PATH)[-2:] == ("physics::host()", "physics::folded()")
    file, line = commonest(records, "sourceloc#cali.sampler.pc").split(":")
    assert (
        Path(file) == HERE / "programs/shares.cpp"
        and "void folded()" in Path(file).read_text().split("\n")[int(line) - 1]
    )


def test_a_library_that_has_been_unloaded(cali):
    shutil.copy(cali.build("shares.cpp", "-DPLUGIN", "-shared", "-fPIC", linked=False), "plugin.so")
    records = samples(cali, "plugin")
    assert commonest(records, PATH)[-2:] == ("main", "in_plugin")
    assert commonest(records, "module#cali.sampler.pc") == os.path.abspath("plugin.so")


def test_a_separate_debug_file(cali):
    shell("objcopy", "--only-keep-debug", "--compress-debug-sections", cali.build("shares.cpp"), "app.debug")
    shell("objcopy", "--strip-all", "--add-gnu-debuglink=app.debug", cali.build("shares.cpp"), "app")
    for function in ("physics::light()", "app+0x"):
        trace = shell("./app", "deep", env=environment({**SAMPLING, "RECORDER_FILENAME": "stdout"})).stdout
        assert commonest(expanded(cali.query("-e", stdin=trace)), FUNCTION).startswith(function)
        Path("app.debug").unlink(missing_ok=True)


def test_the_call_path_of_a_snapshot(cali):
    records = cali.records("addresses.c", SERVICES_ENABLE="callpath,trace,recorder", CALLPATH_USE_NAME="true")
    assert [r["callpath.regname"].split("/")[-2:] for r in records] == [["main", "probe"]] * 6


def test_a_sample_has_its_cpu(cali):
    cpu = str(max(os.sched_getaffinity(0)))
    settings = {"SERVICES_ENABLE": "sampler,cpuinfo,event,trace,recorder", "RECORDER_FILENAME": "run.cali"}
    shell("taskset", "-c", cpu, cali.build("shares.cpp"), "regions", env=environment(settings))
    assert {r["cpuinfo.cpu"] for r in matching(read("run.cali")[0], "cpuinfo.cpu", "cali.sampler.pc")} == {cpu}


@pytest.mark.parametrize("flags", [["-O0"], ["-O2", "-fno-ipa-cp"]], ids=str)
def test_old_frames_in_an_array_are_not_taken_for_callers(cali, flags):
    cali.run("corners.c", "array", flags=flags, RECORDER_FILENAME="run.cali", **SAMPLING)
    paths = [r[PATH] for r in matching(read("run.cali")[0], PATH) if "waits" in r[PATH]]
    assert len(paths) > 150 and {tuple(path[3 : path.index("waits")]) for path in paths} == {("main", "caller")}


def test_the_time_of_brief_threads_is_counted(cali):
    cali.run("corners.c", "brief", CONFIG="sample-profile,sample.clock=cpu,sample.frequency=1000", **CURRENT)
    seconds = totals(read("sample_profile.cali")[0], "region", "scount")
    assert sum(seconds.values()) == approx(0.5, abs=0.06) and seconds["brief"] > 0.3


def test_sleeping_threads_take_no_more_memory_as_time_passes(cali):
    def peak(milliseconds):
        command = ["/usr/bin/time", "-f", "%M", "-o", "peak", cali.build("corners.c"), milliseconds, "sleepers"]
        report = shell(*command, env=environment({"CONFIG": "sample-report,sample.frequency=10000"})).stderr
        assert "asleep" in report
        return int(Path("peak").read_text())

    assert peak(700) - peak(100) < 300 * 64


@pytest.mark.parametrize("scenario", ["cancel", "lowest"])
def test_the_sampler_does_no_harm(cali, scenario):
    assert "main" in cali.run("corners.c", scenario, CONFIG="sample-report,callpath,sample.frequency=1000").stderr
