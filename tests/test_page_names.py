"""Names on a page: they stay text, can be read and told apart in little room, and can be copied."""

import pytest
from pages import NAMES
from playwright.sync_api import expect

ARGUMENTS = "RAJA::policy::omp::omp_parallel_exec<RAJA::policy::omp::Auto>, RAJA::TypedRangeSegment<long, long>, " * 2
TEMPLATES = [
    f"void RAJA::forall<{ARGUMENTS}{middle}, {ARGUMENTS}{late}>(RAJA::resources::Host, RAJA::expt::ForallParamPack<>&&)"
    for middle in ("pressure", "energy")
    for late in ("lambda#1", "lambda#2", "lambda#12")
]
DEEP = tuple(f"solver_level_{level}" for level in range(1, 30))
COLUMNS = [(f"counter.{number}", "sum", len) for number in range(30)]
SIZES = {"desktop": {"width": 1200, "height": 900}, "phone": {"width": 360, "height": 740}}

# For each name: its text as drawn, and whether all of that lies within its cell, the table and the window, uncovered.
AS_SEEN = """names => names.map((name) => {
    const text = [...name.childNodes].map((part) => (part.className === "gap" ? "\\u2026" : part.textContent)).join("");
    const { left, right, top } = name.getBoundingClientRect(), cell = name.parentNode;
    const isSeen = [left + 1, right - 1].every((x) => cell.contains(document.elementFromPoint(x, top + 8)));
    return [text, isSeen && cell.scrollWidth <= cell.clientWidth];
})"""


def seen(page, count):
    """The last names of the table."""
    page.locator("#table").press("End")
    page.locator("#selection").scroll_into_view_if_needed()
    texts, are_seen = zip(*page.locator(NAMES).evaluate_all(AS_SEEN)[-count:], strict=True)
    assert all(are_seen), (texts, are_seen)
    return texts


@pytest.mark.parametrize("size", SIZES)
def test_names_at_depth_30_beside_30_columns_can_be_read_and_told_apart(page, size):
    page.set_viewport_size(SIZES[size])
    page.show({(*DEEP, name): 9 - place for place, name in enumerate(TEMPLATES)})
    page.add_columns(*COLUMNS)
    before = seen(page, 8)
    assert before[:2] == DEEP[-2:] and len(set(before)) == 8
    assert all("pre" in text for text in before[2:5]) and all("ene" in text for text in before[5:])
    assert page.evaluate("document.documentElement.scrollWidth") == SIZES[size]["width"]
    expect(page.heading("Time")).to_be_in_viewport(ratio=1)
    page.locator("#table").evaluate("box => box.scrollLeft = box.scrollWidth")
    expect(page.heading("counter.29")).to_be_in_viewport()
    assert seen(page, 8) == before


def test_the_names_can_be_widened(page):
    page.show({(name,): 1 for name in TEMPLATES})
    page.add_columns(*COLUMNS)
    edge, cell = page.get_by_role("separator"), page.name(TEMPLATES[0])
    width, letters, box = cell.bounding_box()["width"], len(seen(page, 1)[0]), edge.bounding_box()
    page.mouse.move(box["x"] + 5, box["y"] + 10)
    page.mouse.down()
    page.mouse.move(box["x"] + 305, box["y"] + 10, steps=3)
    page.mouse.up()
    assert cell.bounding_box()["width"] == width + 300 and len(seen(page, 1)[0]) > letters + 30
    edge.press("ArrowLeft")
    assert cell.bounding_box()["width"] == width + 260
    assert "#" not in page.url, "the heading was not clicked"


def test_a_search_shows_its_match_in_a_shortened_name(page):
    page.show({(name,): 1 for name in TEMPLATES}, "#search=parampack")
    assert all("ParamPack" in text for text in seen(page, 6))


def test_a_name_is_copied_whole(page):
    page.show({(name,): 9 - place for place, name in enumerate(TEMPLATES)})

    def copied():
        return page.evaluate("navigator.clipboard.readText()")

    page.name(TEMPLATES[1]).click()
    expect(page.locator("#full-name")).to_have_text(TEMPLATES[1])
    page.get_by_role("button", name="Copy name").click()
    assert copied() == TEMPLATES[1]
    page.locator("#table").press("ArrowDown")
    page.keyboard.press("Control+c")
    assert copied() == TEMPLATES[2]
    box = page.names.nth(4).bounding_box()
    page.mouse.move(box["x"] + 1, box["y"] + 8)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] + 2, box["y"] + 8, steps=3)
    page.mouse.up()
    page.keyboard.press("Control+c")
    assert copied() == TEMPLATES[4]


def test_names_stay_text(page):
    names = ["</script><script>console.log(1)</script>", "<img src=x onerror=console.log(2)>", "<!--<script>"]
    names += ["&amp;\"'`${0}\\", "/*DATA*/ /*SCRIPTS*/", "__proto__"]
    page.show({(name,): 10 - place for place, name in enumerate(names)}, executable=names[0], note=names[1])
    assert page.names.all_text_contents() == names and page.title() == names[0]
    page.get_by_label("Search names").fill("<img")
    page.name(names[1]).dblclick()
    page.locator("#flame").hover(position={"x": 50, "y": 10})
    expect(page.trail.last).to_have_text(names[1])
    page.emulate_media(media="print")
    expect(page.locator("#paper .name")).to_have_text(names[1])
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)
