"""The html format and cali-diff's page, in headless Chromium."""

import shutil
from pathlib import Path

import pytest
from harness import need, write_profile
from playwright.sync_api import expect, sync_playwright

PROFILE = {"main": 1, "main/assemble": 3, "main/solve": 2, "main/solve/dot": 4}
NAMES = "#rows .row > :first-child"


@pytest.fixture(scope="module")
def browser():
    need("chromium")
    with sync_playwright() as playwright:
        flags = ["--no-sandbox", "--host-resolver-rules=MAP * ~NOTFOUND"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


@pytest.fixture
def page(browser):
    """No page may raise an error, or ask for anything but itself."""
    page, troubles = browser.new_page(viewport={"width": 1200, "height": 700}, offline=True), []
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("console", lambda message: message.type == "warning" or troubles.append(message.text))
    page.on("request", lambda request: request.url.endswith("/page.html") or troubles.append(request.url))
    yield page
    page.close()
    assert troubles == []


@pytest.fixture
def show(cali, page):
    def show(seconds, **facts):
        cali.query("-q", "format html", "-o", "page.html", write_profile("run.cali", seconds, **facts))
        page.goto(Path("page.html").resolve().as_uri())

    return show


def cells(page, name):
    """A region's row, by the titles of the columns."""
    row = page.locator("#rows .row").filter(has=page.get_by_title(name, exact=True))
    texts = row.get_by_role("gridcell").all_text_contents()
    return dict(zip(page.get_by_role("columnheader").all_text_contents(), texts, strict=True))


def test_the_tree_sorts_folds_and_flattens(page, show):
    show(PROFILE)
    expect(page.locator(NAMES)).to_have_text(["main", "solve", "dot", "assemble"])
    assert cells(page, "solve") == {"Region": "solve", "Time": "6.00 s", "Share": "60.0%", "Own": "2.00 s"}
    page.get_by_role("columnheader", name="Own").click()
    expect(page.locator(NAMES)).to_have_text(["main", "assemble", "solve", "dot"])
    page.get_by_title("solve").locator(".twist").click()
    expect(page.locator(NAMES)).to_have_text(["main", "assemble", "solve"])
    page.get_by_label("Flat list").check()
    expect(page.locator(NAMES)).to_have_text(["dot in solve", "assemble in main", "solve in main", "main"])


def test_a_search_keeps_the_matches_and_the_regions_around_them(page, show):
    show(PROFILE)
    page.get_by_label("Search regions").fill("DO")
    expect(page.locator(NAMES)).to_have_text(["main", "solve", "dot"])
    expect(page.locator("mark")).to_have_text("do")
    expect(page.get_by_role("status")).to_have_text("1 found")


def test_the_flame_graph_zooms_in_and_out(page, show):
    show(PROFILE)
    flame, trail = page.locator("#flame"), page.locator("#trail button")
    flame.click(position={"x": 1000, "y": 52})
    expect(trail).to_have_text(["All", "main", "assemble"])
    expect(page.locator("[aria-selected=true] > :first-child")).to_have_text("assemble")
    flame.hover(position={"x": 50, "y": 10})
    expect(page.locator("#tip")).to_contain_text("3.00 s (30.0%)")
    trail.first.click()
    expect(trail).to_have_text(["All"])


def test_ranks_and_metadata_are_shown(page, show):
    show({"main": [1, 1], "main/solve": [2, 6]}, compiler="gcc 12")
    solve = cells(page, "solve")
    assert [solve["Least rank"], solve["Time"], solve["Greatest rank"]] == ["2.00 s", "4.00 s", "6.00 s"]
    page.get_by_text("Metadata").click()
    expect(page.locator("#metadata td")).to_have_text(["compiler", "gcc 12"])


def test_names_stay_text(page, show):
    names = ["</script><script>console.log(1)</script>", "<img src=x onerror=console.log(2)>", "<!--<script>"]
    names += ["&amp;\"'`${0}\\", "/*DATA*/ /*SCRIPTS*/", "__proto__"]
    show({(name,): 10 - place for place, name in enumerate(names)}, executable=names[0], note=names[1])
    assert page.locator(NAMES).all_text_contents() == names and page.title() == names[0]
    page.get_by_label("Search regions").fill("<img")
    page.get_by_title(names[1]).dblclick()
    page.locator("#flame").hover(position={"x": 50, "y": 10})
    expect(page.locator("#trail button").last).to_have_text(names[1])
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)


def test_50000_regions_keep_few_rows(page, show):
    show({f"main/group{number // 250}/leaf{number}": 50_000 - number for number in range(50_000)})
    page.locator("#table").evaluate("table => table.scrollTop = table.scrollHeight")
    expect(page.locator(NAMES).last).to_have_text("leaf49999")
    assert page.locator("#rows .row").count() < 60
    page.get_by_label("Search regions").fill("leaf31415")
    expect(page.locator(NAMES)).to_have_text(["main", "group125", "leaf31415"])


def test_a_profile_without_regions_says_so(page, show):
    show({}, compiler="gcc")
    expect(page.locator("#notes")).to_contain_text("There are no regions")


def test_a_comparison_is_coloured_by_change(cali, page):
    new = write_profile("new.cali", {"main": 1, "main/assemble": 1.5, "main/solve": 8, "main/write": 0.2})
    cali.diff("-o", "page.html", write_profile("base.cali", PROFILE), new)
    page.goto(Path("page.html").resolve().as_uri())
    expect(page.locator("#rows .worse")).to_have_text(["+33.3%", "new"])
    expect(page.locator("#rows .better")).to_have_text(["gone", "-50.0%"])
    pixel = "(canvas, x) => [...canvas.getContext('2d').getImageData(x * canvas.width, 52, 1, 1).data]"
    slower, faster = (page.locator("#flame").evaluate(pixel, x) for x in (0.6, 0.88))
    assert slower[0] > slower[2] and faster[0] < faster[2]
