"""Call paths through frames of every shape, from marks, running threads and waiting ones. See programs/frames.c."""

from collections import Counter

import pytest
from harness import EMULATED, HERE, IS_ARM, environment, matching, read, shell

PATH = "source.function#callpath.address"
OUTER = ("in_handler", "with_alignment", "with_alloca", "with_large_frame", "with_vectors")
NOT_SEEN = "(callers not seen)"
BUILDS = ["gcc -O2", "gcc -O2 -fomit-frame-pointer", "gcc -O0", "clang -O2"]
if IS_ARM:
    BUILDS += [
        "gcc -O2 -mbranch-protection=pac-ret+leaf",
        "gcc -O2 -mbranch-protection=pac-ret+b-key -fomit-frame-pointer",
    ]
if EMULATED == "sve":
    BUILDS += ["gcc -O2 -march=armv8.2-a+sve", "gcc -O2 -march=armv8.2-a+sve -fomit-frame-pointer"]
    BUILDS += ["clang -O2 -march=armv8.2-a+sve"]


def paths(cali, build, *arguments, stand_ins=(), trigger="sampler"):
    """How often each call path occurs."""
    compiler, *flags = build.split()
    program = cali.build("frames.c", *flags, *stand_ins, compiler=compiler)
    settings = {"SERVICES_ENABLE": f"{trigger},callpath,symbollookup,trace,recorder", "RECORDER_FILENAME": "run.cali"}
    shell(program, *arguments, env=environment(settings))
    return Counter(tuple(record[PATH]) for record in matching(read("run.cali")[0], PATH))


def below_handler(path):
    """What the signal handler has called. The path must be whole."""
    assert path[0] == "_start" and path[path.index("main") + 1] == "interrupted"
    return path[path.index("in_handler") :]


def running(path):
    """The same for a running thread. On a shared CPU its path may be from a copy of the stack's top, and says so."""
    return below_handler(path) if path[0] != NOT_SEEN else (*OUTER[: OUTER.index("with_large_frame")], *path[1:])


def waits(cali, build, *arguments):
    stand_ins = [str(HERE / "programs/cross/waiting.c")] if EMULATED else []
    seen = paths(cali, build, *arguments, stand_ins=stand_ins)
    return below_handler(max((path for path in seen if len(path) > 1), key=seen.get))


@pytest.mark.parametrize("build", BUILDS)
def test_a_mark(cali, build):
    assert {below_handler(path) for path in paths(cali, build, "runs", trigger="event")} == {(*OUTER, "runs")}


@pytest.mark.parametrize("build", ["gcc -O2", "gcc -O0"])
def test_a_stack_beyond_the_limit_says_that_it_is_cut(cali, build):
    seen = paths(cali, build, "dives", trigger="event")
    # The library's own frames count towards the limit.
    assert {(path[0], *set(path[1:]), 990 < len(path) <= 1024) for path in seen} == {(NOT_SEEN, "dives", True)}


@pytest.mark.alone
@pytest.mark.parametrize("build", BUILDS)
def test_a_running_leaf(cali, build):
    in_leaf = [path for path in paths(cali, build, "runs") if path[-1] == "leaf"]
    assert {running(path) for path in in_leaf} == {(*OUTER, "runs", "leaf")}


@pytest.mark.alone
@pytest.mark.parametrize("build", ["gcc -O2", "clang -O2 -fomit-frame-pointer"])
def test_a_stub_and_a_short_function(cali, build):
    inside = [path for path in paths(cali, build, "calls_stubs") if "getconcurrency" in path[-1]]
    assert {running(path)[:-1] for path in inside} == {(*OUTER, "calls_stubs")}


@pytest.mark.parametrize("build", ["gcc -O2 -fopenmp", "clang -O2 -fopenmp"])
def test_the_main_thread_in_a_parallel_region(cali, build):
    seen = paths(cali, build, "in_team", trigger="event")
    assert {below_handler(path)[: len(OUTER) + 1] for path in seen} == {(*OUTER, "in_team")}


@pytest.mark.alone
@pytest.mark.parametrize("build", BUILDS)
def test_a_wait(cali, build):
    assert waits(cali, build, "sleeps")[: len(OUTER) + 1] == (*OUTER, "sleeps")
    assert waits(cali, build, "waits") == (*OUTER, "waits", "syscall")
    assert waits(cali, build, "comes_back") == (*OUTER, "comes_back", "waits_over_old_frames", "syscall")


@pytest.mark.alone
def test_a_wait_in_a_function_that_is_called_through_a_pointer(cali):
    caller = "(caller not seen)" if IS_ARM else "waits"
    assert waits(cali, "gcc -O2", "waits", "by-pointer") == (*OUTER, caller, "syscall")
