"""The hooks of MPI pass on all the arguments of a call, and read no other word of the stack."""

import re

import pytest
from harness import ROOT, matching, need, read, shell, totals

REGISTERS = 6
# These have no ierror in Fortran, or fewer arguments than in C.
FORTRAN_WORDS = {"Wtime": 0, "Wtick": 0, "Aint_add": 2, "Aint_diff": 2, "Pcontrol": 1, "Init": 1, "Init_thread": 3}
# Conversions of handles, callbacks, and a function that only Open MPI has.
NOT_MEASURED = r"_(c|f|f08)2(c|f|f08)$|_toint$|_FN|^Session_set_info$"


def calls():
    return totals(matching(read("run.cali")[0], "mpi.function"), "mpi.function", "sum#sum#rc.count")


def stack_words(name, arguments, strings):
    """How many words a call has on the stack in C, and in Fortran, which lacks the MPI_T_ functions."""
    fortran = 0 if name.startswith("T_") else FORTRAN_WORDS.get(name, arguments + 1 + strings)
    return max(arguments - REGISTERS, 0), max(fortran - REGISTERS, 0)


@pytest.mark.any_mpi
def test_the_table_agrees_with_the_prototypes(mpi):
    need(f"mpicc.{mpi.name}")
    header = shell(f"mpicc.{mpi.name}", "-E", "-P", "-x", "c", "-", input="#include <mpi.h>\n").stdout
    declared = {}
    for name, parameters in re.findall(r"\b(?:int|double|MPI_Aint) +MPI_(\w+) *\(([^)]*)\)", header):
        arguments = [parameter for parameter in parameters.split(",") if parameter.strip() not in ("void", "...", "")]
        if not re.search(NOT_MEASURED, name):
            declared[name] = stack_words(name, len(arguments), len(re.findall(r"\bchar\b", parameters)))

    listed = {}
    for line in (ROOT / "services/src/mpi/functions.txt").read_text().splitlines():
        for word in [] if line.startswith("#") else line.split()[1:]:
            name, arguments, strings = re.fullmatch(r"(\w+)(?:/(\d+)(?:\+(\d+))?)?", word).groups("0")
            listed[name] = stack_words(name, int(arguments), int(strings))

    assert len(declared) > 350
    assert {name: listed.get(name) or listed.get(name.removesuffix("_c")) for name in declared} == declared
    assert (listed["Barrier"], listed["Info_get"], listed["Rget_accumulate"]) == ((0, 0), (0, 2), (7, 8))


def test_a_call_from_the_top_of_a_stack_is_counted(mpi):
    assert mpi.run(3, "fiber.c", CONFIG="spot,output=run.cali,profile.mpi").stdout == "3\n"
    assert (calls()["MPI_Barrier"], calls()["MPI_Reduce"]) == (15, 3)


@pytest.mark.parametrize("flags", [[], ["-DMODERN"]], ids=["mpi", "mpi_f08"])
def test_fortran_passes_ierror_and_the_lengths_of_strings(mpi, flags):
    config = 'spot,output=run.cali,mpi.include="Info_get,Type_create_subarray"'
    assert mpi.run(1, "long_calls.F90", flags=flags, CONFIG=config).stdout == "green 24 0 0\n"
    assert calls() == {"MPI_Info_get": 1, "MPI_Type_create_subarray": 1}
