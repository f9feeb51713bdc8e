"""A hooked call keeps all its arguments and its result, whatever its prototype. See programs/passing.c."""

from pathlib import Path

import pytest
from harness import CURRENT, environment, matching, read, shell, totals, visits

SPOT = "spot,output=run.cali"


def test_formatted_input_and_output(cali):
    assert cali.run("passing.c", "formats", flags=["-fopenmp"], CONFIG=f"{SPOT},io.bytes").stdout == "1 9 0.1\n"
    text = Path("numbers.txt").read_text()
    assert text == "1 2 3 4 5 6 7 8 9 0.1 0.2 0.3 0.4 0.5 0.6 0.7 0.8 0.9 2.5 end\n"
    written, got = (totals(read("run.cali")[0], "annotation", f"sum#sum#{name}.bytes") for name in ("ibw", "ibr"))
    assert (written["formats"], got["formats"]) == (len(text) + 8, 21)


def test_an_exec_with_a_long_list(cali):
    done = cali.run("passing.c", "replace", flags=["-fopenmp"], CONFIG=SPOT, **CURRENT)
    assert (done.stdout, visits()) == ("1\n10 8 LAST=9\n", {"before": 1})


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_parallel_region_with_many_shared_variables(cali, compiler):
    program = cali.build("passing.c", "-fopenmp", compiler=compiler)
    done = shell(program, "share", env=environment({"CONFIG": f"{SPOT},nest_threads", **CURRENT}))
    assert (done.stdout, visits()) == ("90 74 247\n", {"outer": 1, "odd": 2, "even": 2, "loop": 13})
    assert {record["path"][0] for record in matching(read("run.cali")[0], "path")} == {"outer"}


def test_mpi_gives_fractions_and_takes_any_arguments(mpi):
    tool = mpi.build("passing.c", "-DTOOL", "-shared", "-fPIC", linked=False)
    done = mpi.run(1, "passing.c", flags=[tool], CONFIG=f'{SPOT},mpi.include="Wtime,Wtick,Pcontrol",mpi.exclude=Send')
    assert done.stdout == "1 1\n0.5 1 2 3 4 5 6 7 8 9\n"
    calls = totals(matching(read("run.cali")[0], "mpi.function"), "mpi.function", "sum#sum#rc.count")
    assert [calls[f"MPI_{name}"] for name in ("Wtime", "Wtick", "Pcontrol")] == [1, 1, 1]
