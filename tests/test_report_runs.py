"""The report of a real run has the time, memory and files that the program is known to use."""

import os

import pytest
from made_up import by
from pytest import approx


@pytest.fixture
def program(cali):
    return cali.build("explained.c", linked=False)


def explain(cali, *command, flags=()):
    printed = cali.launch("-o", "job", *flags, "--", *command).stderr
    assert cali.report("job.cali").stdout in printed
    report = cali.explained("job.cali")
    return report, by(report["findings"], "rule", "text")


@pytest.mark.alone
def test_the_parts_of_the_time_add_up(cali, program):
    report, findings = explain(cali, program, "sleep")
    assert sum(report["time"].values()) == approx(report["elapsed"], rel=0.01)
    assert (report["time"]["compute"], report["time"]["blocked"]) == approx((0.6, 0.6), abs=0.2)
    assert by(report["functions"], "name", "total")["heavy"] == approx(0.6, abs=0.15)
    assert findings["function"].startswith("`heavy`") and "explained.c:" in findings["function"]
    assert [report["waits"][0][key] for key in ("part", "call", "function")] == ["blocked", "usleep", "rest"]


@pytest.mark.alone
def test_a_thread_that_blocks_signals_keeps_its_time(cali, program):
    report, findings = explain(cali, program, "worker")
    totals = by(report["functions"], "name", "total")
    assert (totals["heavy"], totals["light"]) == approx((0.6, 0.2), abs=0.15) and "blocked" not in findings


@pytest.mark.alone
def test_children_are_told_apart(cali, program):
    report, _ = explain(cali, "sh", "-c", f"{program} worker; {program} sleep; true")
    cpu = {process["command"].split()[-1]: process["cpu"] for process in report["processes"]}
    assert 0.6 <= cpu["sleep"] < cpu["worker"] and 0.8 <= cpu["worker"] < 1.2
    assert by(report["functions"], "name", "total")["heavy"] == approx(1.2, abs=0.25)


def test_memory_by_function(cali, program):
    report, findings = explain(cali, program, "memory", flags=["--memory"])
    peak, unfreed = (by(report["memory"][key], "function", "bytes") for key in ("peak", "unfreed"))
    assert [peak[name] for name in ("big", "mapped", "leaky")] == approx([200e6, 100e6, 20e6], rel=0.05)
    assert "big" not in unfreed and unfreed["leaky"] == approx(20e6, rel=0.05)
    assert "`big`" in findings["peak"] and "`mapped`" in findings["unfreed"]


def test_io_by_file(cali, program):
    report, findings = explain(cali, program, "files", flags=["--io"])
    files = {file["path"]: (file["writes"], file["bytes_written"]) for file in report["files"]}
    assert [files[os.path.realpath(name)] for name in ("small.dat", "big.dat")] == [(20_000, 160_000), (1, 1_000_000)]
    assert findings["small_requests"] == "small.dat took 20,000 writes of 8 bytes from `write_file`."


@pytest.mark.parametrize("recipe", ["runtime-profile,io.bytes", "spot,io.bytes", "event-trace,trace.io"])
def test_the_bytes_of_other_recipes_are_shown(cali, program, recipe):
    cali.launch("--config", f"{recipe},output=run.cali", "--", program, "files")
    assert 1_160_000 in [metric["value"] for metric in cali.explained("run.cali")["metrics"]]
    assert "1.16 MB" in cali.report("run.cali").stdout
