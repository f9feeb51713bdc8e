"""caliper_mod and the Fortran macros."""

from harness import ROOT, matching, need, read, row, shell

EXAMPLE = ROOT / "examples" / "cooling.F90"


def test_each_type_of_the_module(cali):
    done = cali.run("regions.f90", "event-trace,output=run.cali", STRICT="true")
    records, run = read("run.cali")
    assert done.stdout.split() == ["T", "F", "T", "T", "T"]
    assert run["tolerance"] == "0.25"
    assert matching(records, "time.inclusive.duration", where={"annotation": ["main", "two words"]})
    steps = matching(records, "event.end#iteration#steps", where={"stage": "two words", "cells": "12", "loop": "steps"})
    assert [r["iteration#steps"] for r in steps] == ["1", "2", "3"]


def test_an_error_message_arrives_whole(cali):
    assert cali.run("regions.f90", "spto", status=2).stdout == (
        '<Unknown config or parameter: spto (did you mean "spot"?)>\n'
    )


def test_the_macros(cali):
    assert row(cali.run(EXAMPLE, CONFIG="runtime-report,region.count", STRICT="true").stderr, "diffuse")[-1] == 200


def test_disabled_macros_need_neither_module_nor_library(cali):
    need("gfortran")
    shell("gfortran", "-DCALI_DISABLE", f"-I{cali.prefix}/include", EXAMPLE, "-o", "plain")
    assert shell("./plain", env={"CALI_CONFIG": "runtime-report"}).stderr == ""
