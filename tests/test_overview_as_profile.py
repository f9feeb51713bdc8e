"""What the other tools make of overviews whose values are made up."""

import json

from made_up import heap, marked, overview, process, sample
from pytest import approx
from views import by_path, page_data


def test_an_overview_is_a_profile(cali):
    rows = [
        sample("main/f", 3, region="a"),
        sample("main", 1),
        marked("a", 1),
        marked("a/b", 2.5, 7),
        process("app", 9),
        heap("g", 64),
    ]
    data = page_data(cali.query("-q", "format html", overview(rows, cali_run_ranks=4)))
    assert by_path(data, data["total"])[("a", "main", "f")] == 3 and "mean over 4 ranks" in data["notes"][0]
    assert by_path(data, data["kinds"])[("main",)] == "function" and list(data["columns"]) == [
        "sample.cpu",
        "region.time",
        "region.count",
    ]
    assert by_path(data, data["columns"]["region.time"]["values"])[("a",)] == 3.5
    assert cali.query("-q", "format folded", "job.cali") == "a;main;f 3000000000\nmain 1000000000\n"
    assert (
        cali.query("-q", "format folded(path-attributes=path)", "job.cali") == "a 3000000000\n(no region) 1000000000\n"
    )
    assert cali.query("-q", "select heap.peak where spot.channel=memory format folded", "job.cali") == "g 64\n"


def test_overviews_are_compared_by_the_clock(cali):
    for name, clock, (f, g) in (("base.cali", 1.0001, (0.9, 0.1)), ("new.cali", 1.0003, (0.85, 0.15))):
        overview(
            [sample("f", f, region="a"), sample("g", g, region="a"), marked("a", clock), marked("brief", 0.001)], name
        )
    rows = json.loads(cali.diff("--format=json", "--fail-above=10", "base.cali", "new.cali").stdout)
    new = {row["path"]: row["new"] for row in rows}
    assert new == approx({"a": 1.0003, "a/f": 0.85 * 1.0003, "a/g": 0.15 * 1.0003, "brief": 0.001})
    overview([sample("f", 0.4, region="a"), sample("g", 0.6, region="a"), marked("a", 1)], "slow.cali")
    assert "a/g" in cali.diff("--fail-above=10", "base.cali", "slow.cali", status=1).stderr


def test_a_run_that_is_shorter_on_more_threads_is_faster(cali):
    overview([sample("main/work", 10)], "one.cali", elapsed=10)
    overview([sample("main/pthread_join", 6, "blocked"), sample("start_thread/work", 12)], "two.cali", elapsed=6)
    first = cali.diff("--fail-above=10", "one.cali", "two.cali").stdout.splitlines()[0]
    assert first == "Elapsed time from one.cali (1 run) to two.cali (1 run): -40.0%, faster"
    assert "(elapsed time) +66.7%" in cali.diff("--fail-above=10", "two.cali", "one.cali", status=1).stderr
