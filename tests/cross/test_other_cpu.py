"""On a CPU without hooks, marks work and each service that cannot says so. POWER under QEMU stands for those."""

import os
import re
from pathlib import Path

import pytest
from harness import HERE, ROOT, environment, read, row, shell

CAUSE = "needs an x86-64 or aarch64 CPU, and this one is powerpc64"
WISHES = {"MPI_WHITELIST": "all", "VARIORUM_DOMAINS": "power_node_watts"}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    program = tmp_path_factory.mktemp("power") / "marks"
    library = Path(os.environ["CROSS_TARGET"]) / "powerpc64le-unknown-linux-gnu/unoptimised/libcaliper_c.a"
    sources = [f"-I{ROOT}/caliper-c/include", HERE / "programs/cross/marks.c", library]
    shell("powerpc64le-linux-gnu-gcc", "-o", program, "-Wl,--gc-sections", *sources, "-lm")
    command = ["qemu-ppc64le-static", "-L", "/usr/powerpc64le-linux-gnu", program, 100]
    return lambda **settings: shell(*command, env=environment(settings)).stderr


def test_a_profile(run):
    said = run(CONFIG="runtime-report,region.count")
    assert row(said, "step")[-1] == 100 and row(said, "nap")[0] >= 0.1 and "CALIPER" not in said


def test_a_trace(run):
    run(CONFIG="event-trace,output=run.cali")
    assert len([record for record in read("run.cali")[0] if "event.end#annotation" in record]) == 101


@pytest.mark.parametrize(
    "service", "sampler callpath symbollookup io sysalloc pthread nest_threads mpi pcp.memory variorum".split()
)
def test_a_service_says_that_it_cannot_work(run, service):
    said = run(SERVICES_ENABLE=f"{service},event,aggregate,report", REPORT_FILENAME="stderr", **WISHES)
    assert re.search(rf"{service}.*{CAUSE}", said) and "step" in said


@pytest.mark.parametrize("option", ["io.bytes", "mem.highwatermark", "nest_threads", "profile.mpi"])
def test_a_report_goes_without_an_option(run, option):
    said = run(CONFIG=f"runtime-report,{option}")
    assert CAUSE in said and row(said, "nap")[0] >= 0.1
