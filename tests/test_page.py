"""What the page of a profile or of a comparison says: its rows, its numbers and its notes."""

from pathlib import Path

from harness import write_profile
from pages import PROFILE
from playwright.sync_api import expect

# `dot` has two callers, and `cycle` calls itself.
CALLS = {
    "main/solve/dot": 4,
    "main/check/dot": 1,
    "main/solve/cycle": 1,
    "main/solve/cycle/cycle": 2,
    "main/solve/cycle/cycle/smooth": 2,
}


def test_the_tree_sorts_and_folds(page):
    page.show(PROFILE)
    expect(page.names).to_have_text(["main", "solve", "dot", "assemble"])
    assert page.cells("solve", "Time", "Share", "Own", "Own share") == ["6.00 s", "60.0%", "2.00 s", "20.0%"]
    page.heading("Own").click()
    expect(page.names).to_have_text(["main", "assemble", "solve", "dot"])
    page.name("solve").locator(".twist").click()
    expect(page.names).to_have_text(["main", "assemble", "solve"])


def test_a_search_keeps_the_matches_and_what_is_around_them(page):
    page.show({**PROFILE, "main/solve/dot/sum": 1})
    page.get_by_label("Search names").fill("DO")
    expect(page.names).to_have_text(["main", "solve", "dot"])
    expect(page.locator("mark")).to_have_text("do")
    expect(page.get_by_role("status")).to_have_text("1 found")
    page.name("dot").locator(".twist").click()
    expect(page.names).to_have_text(["main", "solve", "dot", "sum"])
    page.get_by_label("Search names").fill(".*")
    expect(page.get_by_text("No row matches")).to_be_visible()


def test_the_flat_list_adds_up_a_name_over_its_callers(page):
    page.show(CALLS, "#flat")
    expect(page.names).to_have_text(["dot", "cycle", "smooth", "main", "solve", "check"])
    assert page.cells("dot", "Time", "Share", "Own") == ["5.00 s", "50.0%", "5.00 s"]
    assert page.cells("cycle", "Time", "Own") == ["5.00 s", "3.00 s"], "recursion counts once"
    expect(page.name("dot")).to_contain_text("from 2 callers")
    page.name("dot").locator(".twist").click()
    callers = [(row["Name"], row["Time"]) for row in page.rows()[:3]]
    assert callers == [("dot", "5.00 s"), ("solve", "4.00 s"), ("check", "1.00 s")]


def test_the_flat_list_joins_each_column_in_its_own_way(page):
    page.show(CALLS)
    values = {"main/solve/dot": 7, "main/check/dot": 2, "main/solve/cycle": 5, "main/solve/cycle/cycle": 5}
    ways = ["sum", "inclusive", "least", "greatest", "none"]
    page.add_columns(*[(way, way, values.get) for way in ways])
    page.get_by_label("Flat list").check()
    assert page.cells("dot", *ways) == ["9", "9", "2", "7", ""]
    assert page.cells("cycle", *ways) == ["10", "5", "5", "5", "5"]
    assert page.cells("smooth", *ways) == [""] * 5


def test_the_least_and_the_greatest_rank_are_named(page):
    page.show({"main": [1, 1, 1], "main/solve": [4, 6, 2], "main/dot": [1, 2, 3], "main/solve/dot": [0, 0, 0]})
    ends = ["Least rank", "Time", "Greatest rank"]
    assert page.cells("solve", *ends) == ["2.00 s rank 2", "4.00 s", "6.00 s rank 1"]
    expect(page.locator("#summary")).to_contain_text("7.00 s, from 6.00 s on rank 0 to 9.00 s on rank 1")
    expect(page.locator("#notes")).to_contain_text("mean over 3 ranks")
    page.get_by_label("Flat list").check()
    assert page.cells("dot", *ends) == ["", "2.00 s", ""], "the least of a sum is not known"


def test_the_page_says_of_how_many_runs_it_is_the_mean(cali, page):
    runs = [write_profile(f"runs/{run}.cali", {"main": [run, run]}, run=run) for run in (1, 2, 6)]
    cali.query("-o", "page.html", *runs)
    page.load()
    assert page.cells("main", "Time") == ["3.00 s"]
    expect(page.locator("#notes")).to_contain_text("3 runs")
    expect(page.locator(".warning")).to_have_count(0)


def test_the_page_says_that_its_file_was_cut_off(cali, page):
    path = Path(write_profile("run.cali", PROFILE))
    path.write_text(path.read_text()[:-5])
    assert cali.try_query("-o", "page.html", path).returncode == 1
    page.load()
    expect(page.locator(".warning")).to_contain_text("cut off")


def test_an_extreme_has_no_shares_and_no_flame_graph(page):
    page.show({"main/a/dot": [1, 5], "main/b/dot": [3, 2]}, "#flat", "select max(time.duration) group by path")
    assert not {"Share", "Own"} & set(page.rows()[0])
    assert list(page.rows()[0].values())[:2] == ["dot", "5.00 s"]
    expect(page.locator("#flame")).to_be_hidden()
    expect(page.get_by_text("There is no flame graph")).to_be_visible()


def test_metadata_is_shown(page):
    page.show(PROFILE, compiler="gcc 12")
    page.get_by_text("Metadata").click()
    expect(page.locator("#metadata td")).to_have_text(["compiler", "gcc 12"])


def test_a_profile_without_regions_says_so(page):
    page.show({}, compiler="gcc")
    expect(page.locator("#summary")).to_contain_text("There are no regions")
    for key in ["End", "ArrowLeft", "Enter", "Escape"]:
        page.locator("#table").press(key)


def test_50000_regions_keep_few_rows(page):
    page.show({f"main/group{number // 250}/leaf{number}": 50_000 - number for number in range(50_000)})
    page.locator("#table").press("End")
    expect(page.selected).to_have_text("leaf49999")
    assert page.locator("#rows .row").count() < 60
    page.get_by_label("Search names").fill("leaf31415")
    expect(page.names).to_have_text(["main", "group125", "leaf31415"])


def compare(cali, page):
    new = {"main": 1, "main/assemble": 1.5, "main/solve": 8, "main/write": 0.2, "main/write/assemble": 0.1}
    cali.diff("-o", "page.html", write_profile("base.cali", PROFILE), write_profile("new.cali", new))
    page.load()


def test_a_comparison_is_coloured_by_change(cali, page):
    compare(cali, page)
    expect(page.name("solve").locator("..").locator(".worse")).to_have_text("+33.3%")
    expect(page.locator("#rows .better")).to_have_text(["gone", "-50.0%"])
    pixel = "(canvas, x) => [...canvas.getContext('2d').getImageData(x * canvas.width, 52, 1, 1).data]"
    slower, faster = (page.locator("#flame").evaluate(pixel, x) for x in (0.6, 0.87))
    assert slower[0] > slower[2] and faster[0] < faster[2]


def test_a_comparison_has_own_times_and_what_came_and_went(cali, page):
    compare(cali, page)
    owns = ["Base own", "New own", "Own difference"]
    assert page.cells("solve", *owns) == ["2.00 s", "8.00 s", "+6.00 s"]
    assert page.cells("dot", *owns) == ["4.00 s", "", "-4.00 s"]
    page.get_by_label("Only what came (2) or went (1)").check()
    changes = [(row["Name"], row["Change"]) for row in page.rows() if row["Name"] not in ("main", "solve")]
    assert changes == [("dot", "gone"), ("write", "new"), ("assemble", "new")]
    page.get_by_label("Flat list").check()
    page.reload()
    assert [(row["Name"], row["Change"]) for row in page.rows()] == [("write", "new"), ("dot", "gone")]
    page.get_by_label("Only what came").uncheck()
    assert page.cells("assemble", "Base", "New", "Difference") == ["3.00 s", "1.60 s", "-1.40 s"]
