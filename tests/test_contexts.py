"""Work that a thread does for another lies under the region that submitted it."""

import pytest
from harness import table
from tasks import MODES, paths, visited

JOBS = {"job": 1, "main": 1, "main/first": 1, "main/first/job": 1, "main/second": 1, "main/second/job": 2}
ALL = {**JOBS, "worker": 1, "worker/own": 1}


@pytest.mark.parametrize("mode", MODES)
def test_jobs_lie_under_their_contexts_and_the_worker_gets_its_regions_back(cali, mode):
    assert cali.run("contexts.c", STRICT="true", **MODES[mode]).stderr == ""
    assert visited() == ALL
    found = paths()
    assert found["main/first/job"]["own"] >= 0.02 and found["main/second/job"]["own"] >= 0.04
    # A trace has no record of a job's time after its last mark.
    assert mode == "journal" or found["main/second"]["own"] >= 0.02


def test_a_job_does_not_cut_the_slices_of_its_thread(cali):
    cali.run("contexts.c", **MODES["journal"])
    cali.export("-o", "run.csv", "run.cali")
    rows = table("run.csv")
    spans = {row["Function"]: (int(row["Start_Timestamp"]), int(row["End_Timestamp"])) for row in rows}
    assert sorted(row["Function"] for row in rows) == ["first", *["job"] * 4, "main", "own", "second", "worker"]
    assert spans["worker"][1] - spans["worker"][0] >= 90e6 and spans["worker"][1] >= spans["own"][1]


def test_wrong_calls_get_a_warning_each(cali):
    warnings = cali.run("contexts.c", "misuse", **MODES["tallies"]).stderr.splitlines()
    expected = ["has not been entered", "invalid context", '"left" was left open']
    assert all(text in line for text, line in zip(expected, warnings, strict=True))
    assert visited() == {**ALL, "left": 1}


@pytest.mark.parametrize("source", ["contexts.cpp", "contexts.f90"])
def test_the_other_languages(cali, source):
    assert cali.run(source, STRICT="true", **MODES["tallies"]).stderr == ""
    assert visited() == {"submit": 1, "submit/job": 1, "worker": 1, "worker/after": 1}
