"""pycaliper, as pip installs it from the checkout."""

from pathlib import Path

import pytest
from harness import CURRENT, HERE, ROOT, RUNS_MAKE, environment, matching, read, row, shell, visits

pytestmark = RUNS_MAKE

TRACE = {"CONFIG": "event-trace,output=run.cali", "STRICT": "true", **CURRENT}


def scenario(venv, *arguments, status=0, **settings):
    program = HERE / "programs" / "python_api.py"
    return shell(venv / "bin/python", program, *arguments, env=environment(settings), status=status)


def test_the_example_and_the_tool_that_comes_along(venv):
    settings = environment({"CONFIG": "spot,output=run.cali"})
    shell(venv / "bin/python", ROOT / "examples/anagrams.py", env=settings)
    assert row(shell(venv / "bin/cali-query", "-T", "run.cali").stdout, "make_words")
    assert read("run.cali")[1]["words"] == "50000"


def test_the_launcher_comes_along_and_a_program_selects_its_regions(venv):
    script = "from pycaliper import *\nfor n, then in zip('abc', (resume, pause, pause)):\n with region(n): 0\n then()"
    flags = ["--selected-regions", "--config", "spot,output=run.cali"]
    shell(venv / "bin/cali-run", *flags, "--", venv / "bin/python", "-c", script, env=environment(CURRENT))
    assert visits() == {"b": 1}


def test_the_wheel_has_the_tools_code_once(venv):
    for tool in (
        "cali-diff",
        "cali-export",
        "cali-report",
        "cali-run",
        "cali-stat",
        "cali-status",
        "cali2traceevent",
        "mpi-caliquery",
    ):
        assert f".TH {tool} " in shell(venv / "bin" / tool, "--man").stdout
        assert (venv / "bin" / tool).stat().st_size < 100_000


def test_marks_end_when_an_exception_passes(venv):
    assert scenario(venv, "marks", **TRACE).stderr == ""
    records = read("run.cali")[0]
    assert matching(records, where={"event.end#region": "fails", "region": ["größe", "fails"]})
    assert [r["iteration#steps"] for r in matching(records, where={"event.end#phase": "renamed"})] == ["0", "1", "2"]


def test_values_keep_their_types_and_wrong_ones_raise(venv):
    done = scenario(venv, "values", **TRACE)
    assert done.stdout.split() == ["cells", "CALI_TYPE_INT", "True", "RuntimeError", "TypeError", "ValueError"]
    records, run = read("run.cali")
    assert run["big"] == str(2**63 + 1)
    assert matching(
        records, where={"cells": str(-(2**40)), "ratio": "0.1", "stage": ["outer", "inner"], "flag": "true"}
    )


def test_config_manager(venv):
    typo, added = scenario(venv, "manager").stdout.splitlines()
    assert '"spot"' in typo and added == "True True"
    assert visits() == {"renamed": 1} and read("run.cali")[1]["tag"] == "größe"


def test_compiled_code_shares_the_runtime(cali, venv):
    scenario(venv, "beside_compiled_code", "libcaliper.so.2", **TRACE)
    assert matching(read("run.cali")[0], where={"region": ["python", "compiled"]})


def test_ctrl_c_keeps_the_data(venv):
    scenario(venv, "interrupted", status=-2, CONFIG="spot,output=run.cali")
    assert visits() == {"renamed": 1} and read("run.cali")[1]["cali.end.reason"] == "SIGINT"


def test_each_worker_of_multiprocessing_writes_its_own_file(venv):
    scenario(venv, "workers", CONFIG="spot,output=run.cali")
    assert visits() == {"renamed": 3} and len(list(Path().glob("run.*.cali"))) == 3


@pytest.mark.parametrize("way", ["tool", "server_workers"])
def test_three_processes_leave_three_files(venv, way):
    scenario(venv, way, CONFIG="spot,output=run.cali")
    assert len(list(Path().glob("run*.cali"))) == 3
