"""Hatchet and Thicket read what the recipes write."""

import os

import hatchet
import pytest
import thicket
from harness import CURRENT, own_clock
from pytest import approx

pytestmark = pytest.mark.alone


def time_in(frame, name):
    return frame.dataframe.groupby("name")["time"].sum()[name]


@pytest.mark.parametrize("names", [{}, CURRENT], ids=str)
def test_hatchet(cali, names):
    done = cali.run("solver.cpp", "hatchet-region-profile,output=run.cali", "20", **names)
    frame = hatchet.GraphFrame.from_caliperreader("run.cali")
    (root,) = frame.graph.roots
    assert [node.frame["name"] for node in root.traverse()][:2] == ["main", "steps"]
    assert time_in(frame, "solve") == approx(own_clock(done)["solve"], rel=0.03)


def test_hatchet_reads_json_split(cali):
    done = cali.run("solver.cpp", "runtime-profile,output.format=json-split,output=run.json", "20")
    assert time_in(hatchet.GraphFrame.from_caliper("run.json"), "solve") == approx(own_clock(done)["solve"], rel=0.03)


def test_hatchet_runs_cali_query(cali, monkeypatch):
    done = cali.run("solver.cpp", "event-trace,output=run.cali", "20")
    monkeypatch.setenv("PATH", f"{cali.prefix}/bin", prepend=os.pathsep)
    query = "select *,scale(time.duration.ns,1e-9) as time group by path format json-split"
    frame = hatchet.GraphFrame.from_caliper("run.cali", query)
    assert time_in(frame, "solve") == approx(own_clock(done)["solve"], rel=0.03)


@pytest.mark.parametrize("recipe", ["spot", "spot,timeseries,timeseries.iteration_interval=1"])
def test_thicket(cali, recipe):
    runs = [cali.run("solver.cpp", f"{recipe},output={ms}.cali,metadata(size={ms})", ms) for ms in ("5", "15")]
    ensemble = thicket.Thicket.from_caliperreader(["5.cali", "15.cali"], disable_tqdm=True)
    assert sorted(map(int, ensemble.metadata["size"])) == [5, 15]
    solve = ensemble.dataframe[ensemble.dataframe["name"] == "solve"]["Avg time/rank"]
    assert sorted(solve) == approx([own_clock(run)["solve"] for run in runs], rel=0.05)
