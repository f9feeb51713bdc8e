"""Collection windows. See programs/windows.c."""

import itertools
import sys
from pathlib import Path

import pytest
from harness import CURRENT, matching, read, row, table, totals
from pytest import approx

pytestmark = pytest.mark.alone


def spans(name):
    rows = matching(table("out_marker_api_trace.csv"), where={"Function": name})
    return sorted((int(line["Start_Timestamp"]), int(line["End_Timestamp"])) for line in rows)


def periods():
    return [tuple(map(int, line.split(":"))) for line in Path("out_collection_periods.log").read_text().split()]


def test_paused_time_is_charged_to_no_region(cali):
    done = cali.run("windows.c", CONFIG="runtime-report,calc.inclusive,selected_regions,output=stdout")
    seen = float(done.stdout.split()[0] if done.stdout[0].isdigit() else done.stdout.split()[-1])
    assert "early" not in done.stdout and "hidden" not in done.stdout
    assert [max(row(done.stdout, name)[:2]) for name in ("whole", "waiting")] == approx([seen, seen], abs=0.04)


def test_a_program_that_does_not_select_starts_collecting(cali):
    cali.run("windows.c", CONFIG="spot,output=run.cali", **CURRENT)
    records, facts = read("run.cali")
    assert {record["path"][-1] for record in matching(records, "path")} == {
        "whole",
        "waiting",
        "early",
        "first",
        "last",
    }
    assert len(facts["cali.collection.windows"].split(",")) == 2


def test_the_sampler_obeys(cali):
    settings = {"SERVICES_ENABLE": "sampler,trace,recorder", "SAMPLER_FREQUENCY": "500", "SELECTED_REGIONS": "true"}
    records = cali.records("windows.c", query=["-q", "select region, count() group by region"], **settings, **CURRENT)
    counts = totals(records, "region", "count")
    assert (
        counts["whole/first"] > 20 and counts["whole/last"] > 20 and not {"whole/early", "whole/hidden"} & set(counts)
    )


def test_regions_are_clipped_at_the_edges(cali):
    cali.launch("--selected-regions", "--stats", "-o", "out", "--output-format", "csv", "--", cali.build("windows.c"))
    first, second = periods()
    assert {line["Calls"] for line in table("out_marker_api_stats.csv")} == {"1"}
    assert spans("early") == spans("hidden") == []
    for name in ("whole", "waiting"):
        before, after = spans(name)
        assert [before[0] - first[0], before[1] - first[1], after[0] - second[0]] == approx([0, 0, 0], abs=1000)
    assert first[0] <= spans("first")[0][0] and spans("first")[0][1] <= first[1] < second[0] <= spans("last")[0][0]


@pytest.mark.parametrize(("times", "unit"), [(["200:300:1", "300:200:2"], "msec"), (["0.2:.3:1", "0.3:0.2:2"], "SEC")])
def test_periods_run_in_turn(cali, times, unit):
    flags = ["--collection-period", *times, "--collection-period-unit", unit, "-o", "out", "--output-format", "csv"]
    cali.launch(*flags, "--", cali.build("ticks.c"), 350, 5000)
    edges = list(itertools.chain(*periods()))
    assert [(edge - edges[0]) / 1e9 for edge in edges] == approx([0, 0.3, 0.6, 0.8, 1.1, 1.3], abs=0.09)
    assert all(
        any(start - 1000 <= begin and end <= stop + 1000 for start, stop in periods()) for begin, end in spans("tick")
    )
    assert len(spans("main")) == 3


def test_each_recipe_has_its_own_periods(cali):
    config = "spot(output=part.cali,collection_period=100:100:0,collection_period_unit=msec),spot(output=all.cali)"
    cali.run("ticks.c", 200, 5000, CONFIG=config, **CURRENT)
    part, whole = (
        float(matching(read(name)[0], where={"path": ["main"]})[0]["avg#inclusive#sum#time.duration"])
        for name in ("part.cali", "all.cali")
    )
    assert part / whole == approx(0.5, abs=0.12)


def test_an_asynchronous_range_keeps_its_part_in_the_window(cali):
    script = "import nvtx, time; one = nvtx.start_range('long'); time.sleep(1.2); nvtx.end_range(one)"
    cali.launch("-P", "1:100:1", "-o", "out", "-f", "csv", "--", sys.executable, "-c", script)
    assert spans("long")[0][0] == approx(periods()[0][0], abs=1e7)
