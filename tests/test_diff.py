"""cali-diff, mostly on profiles whose times are made up, so that the answers are known."""

import json
from pathlib import Path

import pytest
from harness import CURRENT, FILES, own_clock, row, write_profile
from pytest import approx

BASE = {"main": 1, "main/solve": 6, "main/write": 3, "main/tiny": 0.001}


def compared(cali, *arguments, status=0):
    return {one.pop("path"): one for one in json.loads(cali.diff("--format=json", *arguments, status=status).stdout)}


def repeats(folder, solving):
    for run, seconds in enumerate(solving):
        write_profile(f"{folder}/{run}.cali", {**BASE, "main/solve": seconds})
    return folder


def pair(changes):
    return write_profile("base.cali", BASE), write_profile("new.cali", {**BASE, **changes})


def test_json_has_inclusive_seconds(cali):
    regions = compared(cali, *pair({"main/solve": 9}))
    assert list(regions) == ["main", "main/solve", "main/write", "main/tiny"]
    assert regions["main/solve"] == {"base": 6, "new": 9, "change_percent": 50, "significant": True}
    assert regions["main/write"] == {"base": 3, "new": 3, "change_percent": 0, "significant": False}
    assert [regions["main"]["base"], regions["main"]["new"]] == approx([10.001, 13.001])


def test_text_lists_own_changes_regions_that_came_or_went_and_metadata(cali):
    write_profile("base.cali", {"main": 1, "main/solve": 6, "main/old": 2}, compiler="gcc", site="here", launchdate=1)
    write_profile("new.cali", {"main": 1, "main/solve": 9, "main/fresh": 1}, compiler="icx", site="here", launchdate=2)
    headline, tree, own, lone, facts = cali.diff("base.cali", "new.cali").stdout.split("\n\n")
    assert "+22.2%, slower" in headline and row(tree, "main") == [9, 11]
    assert own.splitlines()[2].split() == ["main/solve", "6.000000", "9.000000", "+3.000000"]
    assert [line.split()[:2] for line in lone.splitlines()[2:]] == [["main/old", "gone"], ["main/fresh", "new"]]
    assert [line.split() for line in facts.splitlines()[2:]] == [["compiler", "gcc", "icx"]]


@pytest.mark.parametrize(
    "changes, flags, status",
    [
        ({"main/solve": 9}, [], 0),
        ({"main/solve": 9}, ["--fail-above=40"], 1),
        ({"main/solve": 9}, ["--fail-above=60%"], 0),
        ({"main/solve": 3}, ["--fail-above=0"], 0),
        ({"main/solve": 6.3}, ["--fail-above=4"], 1),
        ({"main/tiny": 0.01}, ["--fail-above=10"], 0),
        ({"main/tiny": 0.01}, ["--fail-above=10", "--negligible=0"], 1),
        ({"main/solve": 1, "main/renamed": 5}, ["--fail-above=10"], 0),
        ({"main/added": 5}, ["--fail-above=10"], 1),
    ],
)
def test_only_a_slowdown_that_matters_fails(cali, changes, flags, status):
    assert ("Beyond the limit" in cali.diff(*flags, *pair(changes), status=status).stderr) == (status == 1)


def test_repeats_tell_change_from_noise(cali):
    small = compared(cali, "--fail-above=2", repeats("a", [6, 6.01, 5.99]), repeats("b", [6.3, 6.31, 6.29]), status=1)
    assert small["main/solve"]["significant"] and small["main/solve"]["change_percent"] == approx(5)
    noisy = compared(cali, "--fail-above=2", repeats("c", [4, 6, 8]), repeats("d", [5, 7, 12]))
    assert not noisy["main/solve"]["significant"] and noisy["main/solve"]["change_percent"] == approx(100 / 3)


def test_ranks_count_by_their_mean(cali):
    regions = compared(cali, write_profile("a.cali", {"main": [2, 4]}), write_profile("b.cali", {"main": [1, 1, 1, 3]}))
    assert [regions["main"]["base"], regions["main"]["new"]] == [3, 1.5]


def test_the_files_of_a_runs_ranks_are_no_repeats(cali):
    for name, seconds in {
        "a/0": [2],
        "a/1": [None, 4],
        "b/0": [1],
        "b/1": [None, 3],
        "b/2": [3],
        "b/3": [None, 9],
    }.items():
        write_profile(f"{name}.cali", {"main": seconds})
    text = cali.diff("a", "b").stdout
    assert "from a (1 run) to b (2 runs)" in text and row(text.split("\n\n")[1], "main") == [3, 4]


@pytest.mark.parametrize("names", [{}, CURRENT], ids=["default", "current"])
@pytest.mark.parametrize("recipe", ["spot", "runtime-profile", "hatchet-region-profile", "event-trace"])
def test_each_recipe_gives_the_time_of_the_programs_own_clock(cali, recipe, names):
    layout = ",output.format=cali" if "profile" in recipe else ""
    clock = own_clock(cali.run("solver.cpp", f"{recipe},output=run.cali{layout}", "5", **names))
    regions = compared(cali, "run.cali", "run.cali")
    assert (
        clock["solve"] * 0.99 <= regions["main/steps/solve"]["new"] <= regions["main"]["new"] - clock["assemble"] * 0.99
    )
    assert regions["main"]["new"] < 10


def test_another_metric_by_its_displayed_name(cali):
    assert compared(cali, "--metric", "own time", FILES / "shop.cali", FILES / "shop.cali")["main"]["new"] == 20


def test_the_outputs_name_chooses_the_format_and_markdown_keeps_names_as_code(cali):
    files = pair({("main", "a|b`<img>"): 4})
    for name, start in {"d.json": "[", "d.html": "<!DOCTYPE", "d.txt": "Time", "d.md": "### Time"}.items():
        assert cali.diff("-o", name, *files).stdout == "" and Path(name).read_text().startswith(start)
    assert "| `` main/a\\|b`<img> `` | - | 4.000000 | new |" in Path("d.md").read_text()


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["base.cali"], "NEW"),
        (["base.cali", "missing.cali"], "missing.cali"),
        (["base.cali", "empty"], "empty"),
        (["base.cali", "cut.cali"], "nothing is compared"),
        (["--metric=bytes", "base.cali", "new.cali"], 'no metric "bytes", but "time.duration"'),
        (["--path-attributes=phase", "base.cali", "new.cali"], "no nested regions"),
        (["--fail-above=much", "base.cali", "new.cali"], "percentage"),
        (["-o", "new.cali", "base.cali", "new.cali"], "new.cali"),
    ],
)
def test_errors_exit_with_2(cali, arguments, message):
    pair({})
    Path("empty").mkdir()
    Path("cut.cali").write_text(Path("new.cali").read_text()[:-20])
    done = cali.diff(*arguments, status=2)
    assert message in done.stderr and not done.stdout


ON_SOME_RANKS = {"main": [1, 1, 1, 1], "main/write": [8, None, None, None], "main/solve": [2, 2, 6, 6]}
ACROSS_RANKS = (
    "select min(inclusive#time.duration),avg(inclusive#time.duration),max(inclusive#time.duration) group by path"
)


def across_ranks(cali, seconds):
    """The same run with a row for each rank, and as a report across ranks has it."""
    write_profile("ranks.cali", seconds)
    cali.query("-q", "select inclusive_sum(time.duration) group by path,mpi.rank", "-o", "each.cali", "ranks.cali")
    cali.query("-q", ACROSS_RANKS, "-o", "across.cali", "each.cali")
    return "ranks.cali", "across.cali"


def test_a_rank_that_is_not_in_a_region_counts_as_0_in_each_kind_of_profile(cali):
    files = across_ranks(cali, ON_SOME_RANKS)
    regions = compared(cali, "--fail-above=1", *files)
    assert {path: [row["base"], row["new"]] for path, row in regions.items()} == {
        "main": [7, 7],
        "main/write": [2, 2],
        "main/solve": [4, 4],
    }
    for file in files:
        lines = cali.query("-q", "format folded", file).splitlines()
        assert sorted(lines) == ["main 1000000000", "main;solve 4000000000", "main;write 2000000000"]


def test_a_limit_leaves_the_own_time_of_the_regions_that_stay_as_it_is(cali):
    _, file = across_ranks(cali, ON_SOME_RANKS)
    first = "order by avg#inclusive#time.duration {} limit {} format folded"
    assert cali.query("-q", first.format("asc", 2), file) == "main 1000000000\nmain;solve 4000000000\n"
    assert cali.query("-q", first.format("desc", 1), file) == "main;write 2000000000\n"
