"""With the wall clock, samples add up to each thread's life and go to where it was. See programs/waits.c."""

import ctypes
import os
import re
import shutil
import struct
from collections import Counter
from pathlib import Path

import pytest
from harness import CURRENT, ROOT, environment, matching, read, shell, totals
from pytest import approx

pytestmark = pytest.mark.alone

FUNCTION = "source.function#cali.sampler.pc"
PATH = "source.function#callpath.address"
CONFIG = "sample-profile,callpath,sample.frequency=1000,output=run.cali"
# The most seconds between two looks at a thread.
LONGEST_LOOK = 0.05


def path_of(record):
    return [path] if isinstance(path := record.get(PATH, []), str) else path


def sampled(cali, scenario, config=CONFIG):
    """The seconds by the program's own clock, and by the samples' functions and regions."""
    done = cali.run("waits.c", scenario, CONFIG=config, **CURRENT)
    own = {name: float(seconds) for name, seconds in re.findall(r"(\w+)=([\d.]+)", done.stdout)}
    records, functions = read("run.cali")[0], Counter()
    for record in records:
        name = next((name for name in path_of(record) if name in own), record[FUNCTION])
        functions[name] += float(record["scount"])
    return own, functions, totals(records, "region", "scount")


def are_close(seconds, own, share=0.15):
    return {name: seconds[name] for name in own} == approx(own, abs=share * sum(own.values()))


@pytest.mark.parametrize("scenario", ["yields", "naps_on_a_shared_cpu", "quick_naps", "crowd", "stopped", "windows"])
def test_time_goes_to_where_it_was_spent(cali, scenario):
    own, functions, regions = sampled(cali, scenario)
    assert are_close(regions, own), (own, regions)
    # A nap that ends while its stack is read has only its innermost function.
    functions["nap"] += functions.pop("clock_nanosleep", 0) if "nap" in own else 0
    # On a busy machine, a thread's turns can all fall between the kernel's ticks.
    unseen = functions["(running, place not seen)"] / sum(own.values())
    assert are_close(functions, own, 0.15 + unseen) and unseen < 0.4, (own, functions)
    # The program's clock leaves out its start, its marks and its end.
    assert 0.97 * sum(own.values()) - LONGEST_LOOK < functions.total() < 1.15 * sum(own.values()) + 0.1


@pytest.mark.parametrize("scenario", ["brief_and_long_waits", "unmarked_waits"])
def test_brief_waits_are_not_charged_to_the_next_long_one(cali, scenario):
    own, functions, regions = sampled(cali, scenario)
    # Each of the two naps can be wrong by the longest time between two looks.
    assert functions["nap"] == approx(own["nap"], abs=0.12), (own, functions)
    assert functions["poll_sleeping"] > 0.1 * own["poll_sleeping"]
    assert functions.total() > 0.97 * sum(own.values()) - LONGEST_LOOK
    assert scenario == "unmarked_waits" or are_close(regions, own, 0.1), (own, regions)


def has_task_clock():
    """Whether perf_event_open gives this process its own task clock, and no filter of seccomp is in the way."""
    if not re.search(r"Seccomp:\s0", Path("/proc/self/status").read_text()):
        return False
    software, task_clock, only_user_code, perf_event_open = 1, 1, 0b110_0000, 298
    event = struct.pack("IIQ24xQ16x", software, 64, task_clock, only_user_code)
    descriptor = ctypes.CDLL(None).syscall(perf_event_open, event, 0, -1, -1, 0)
    if descriptor >= 0:
        os.close(descriptor)
    return descriptor >= 0


@pytest.mark.parametrize("scenario", ["reads_its_cpu_clock", "dodges_ticks"])
def test_a_thread_that_runs_between_the_kernels_ticks_has_its_places(cali, scenario):
    if not has_task_clock():
        pytest.skip("perf_event_open is not allowed")
    own, functions, _ = sampled(cali, scenario)
    assert functions["(running, place not seen)"] < 0.1 * sum(own.values()), (own, functions)
    assert all(functions[name] > 0.6 * own[name] for name in own), (own, functions)


def test_sampling_never_calls_the_programs_allocator_from_a_yield_or_a_signal(cali):
    library = cali.build("yielding_allocator.c", "-shared", "-fPIC", "-DLIBRARY", linked=False)
    copies = [shutil.copy(library, f"./copy{number}.so") for number in range(20)]
    program = cali.build("yielding_allocator.c", "-ldl", linked=False)
    assert cali.launch("--config", CONFIG, "--", program, *copies).stdout == "0\n"
    assert any("yield_with_lock" in path_of(record) for record in read("run.cali")[0])


@pytest.mark.parametrize("way", ["linked", "static"])
def test_the_programs_functions_are_not_taken_for_the_librarys(cali, way):
    static = [str(cali.prefix / "lib/libcaliper.a"), "-ldl", "-lm"] if way == "static" else []
    variables = environment({"CONFIG": f"{CONFIG},sample.clock=cpu", **CURRENT})
    shell(cali.build("lookalikes.cpp", *static, linked=not static), env=variables)
    seconds = totals(read("run.cali")[0], FUNCTION, "scount")
    for function in ("solve<int>", "cali_brate"):
        assert sum(time for name, time in seconds.items() if function in name) > 0.05, seconds


def test_the_whole_c_interface_is_known_by_name(cali):
    source = (ROOT / "services/src/code/own.rs").read_text()
    families = tuple(re.findall(r'"(\w+)"', re.search(r"const FAMILIES.*?= \[(.*?)\];", source, re.S)[1]))
    known = {f"cali_{name}" for name in re.findall(r"\w+", re.search(r'const FUNCTIONS.*?"(.*?)"', source, re.S)[1])}
    exported = re.findall(r" T (_?cali_\w+)", shell("nm", "-D", cali.prefix / "lib/libcaliper.so").stdout)
    assert {name for name in exported if not name.startswith(families)} == known


def test_brief_threads_have_their_places(cali):
    own, functions, regions = sampled(cali, "brief_threads")
    assert functions["compute"] > own["compute"] / 2
    assert regions["compute"] == approx(own["compute"], rel=0.25)


@pytest.mark.parametrize(
    ("scenario", "function", "reason"),
    [("raw_yields", "poll_raw", "(waiting for a CPU)"), ("deaf", "compute_more", "(signal blocked)")],
)
def test_time_without_a_place_keeps_its_share_and_its_region(cali, scenario, function, reason):
    own, functions, regions = sampled(cali, scenario)
    assert functions[reason] + functions[function] == approx(own[function], rel=0.2) and are_close(regions, own)


def test_the_launchers_report_says_why(cali):
    cali.launch("-o", "job", "--", cali.build("waits.c"), "deaf")
    own = {function["name"]: function["self"] for function in cali.explained("job.cali")["functions"]}
    assert own["(signal blocked)"] / sum(own.values()) == approx(0.67, abs=0.2)


@pytest.mark.parametrize("way", ["linked", "static", "launched"])
def test_the_librarys_time_has_one_row_and_no_frames(cali, way):
    static = [str(cali.prefix / "lib/libcaliper.a"), "-ldl", "-lm"] if way == "static" else []
    launcher = [cali.tool("cali-run"), "--"] if way == "launched" else []
    variables = environment({"CONFIG": f"runtime-report(io.bytes),{CONFIG},sample.clock=cpu", **CURRENT})
    shell(*launcher, cali.build("waits.c", *static, linked=not static), "marks", env=variables)
    records = read("run.cali")[0]
    names = {name for record in records for name in [record[FUNCTION], *path_of(record)]}
    assert not [name for name in names if re.search("cali|::", name) and name != "(caliper)"]
    marking = totals([record for record in records if "only_marks" in path_of(record)], FUNCTION, "scount")
    assert marking["(caliper)"] > 0.14 and "strlen" not in "".join(marking)


def test_idle_helper_threads_take_no_share(mpi):
    def run(options):
        scope = {"CALIPER_ATTRIBUTE_DEFAULT_SCOPE": "process", "CONFIG": CONFIG + options}
        seconds = float(mpi.run(1, "helpers.c", flags=["-fopenmp"], **scope).stdout)
        records = read("run.cali")[0]
        others = [r for r in records if not {"main", "own_thread"} & set(path_of(r)) and "(" not in r[FUNCTION]]
        # The program's two threads are in the region, and the third number is that of all others.
        return seconds, *(sum(float(r["scount"]) for r in some) for some in (matching(records, "region"), others))

    seconds, in_region, others = run("")
    assert in_region == approx(2 * seconds, rel=0.2) and others < 0.3 * seconds
    seconds, in_region, others = run(",sample.idle_threads")
    assert in_region == approx(2 * seconds, rel=0.2) and others > 1.8 * seconds


def test_the_launchers_report_has_the_time_outside_the_regions(cali):
    assert "(no region)" in cali.launch("--", cali.build("waits.c"), "marks").stderr
    assert "Regions" not in cali.launch("--", "sleep", "0.05").stderr
