"""Code that is made at run time has the names that its compiler writes for perf."""

import os
from pathlib import Path

import pytest
from harness import call_paths

NAMELESS = "[JIT or other code in no module]"


def sampled(cali, case):
    """What jit.c has called from `run` for a third of the time of one call or more, and the messages."""
    program = cali.build("frames/jit.c", "-fno-omit-frame-pointer", "-fno-stack-protector", linked=False)
    done = cali.launch("-o", "job", "--", program, case)
    Path(done.stdout.strip()).unlink()
    paths = {
        path[path.index("run") + 1 :]: time for path, time in call_paths(cali, "job.cali").items() if "run" in path
    }
    return {path for path, time in paths.items() if time > 0.03 and path[:1] != ("usleep",)}, done.stderr


@pytest.mark.alone
@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("changes", {("first",), ("second",), ("late",), ("outer", "inner")}),
        ("rewritten", {("first",), ("second of a longer file",)}),
        ("odd", {("void a.B.c(int, long)",), ("step [main.js:12]",), ("no end \ufffd",)}),
        ("dump", {("julia_step",)}),
        ("stale", {(NAMELESS,)}),
    ],
)
def test_code_has_the_name_that_it_had_when_it_ran(cali, case, expected):
    assert sampled(cali, case)[0] == expected


@pytest.mark.alone
@pytest.mark.parametrize("case", ["foreign", "link", "pipe"])
def test_only_a_plain_file_of_the_user_is_read(cali, case):
    if case == "foreign" and os.geteuid() != 0:
        pytest.skip("only root can give a file away")
    paths, messages = sampled(cali, case)
    assert paths == {(NAMELESS,)}
    assert messages.count(".map is not read, because it is no plain file of this user") == 1
