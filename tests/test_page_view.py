"""Moving through a page: its address, the pointer and the keys."""

from pages import PROFILE
from playwright.sync_api import expect

LONG = {f"main/group{number // 10}/leaf{number}": 1000 - number for number in range(200)}


def scrolled(page, part="#table"):
    return page.locator(part).evaluate("box => box.scrollTop")


def test_reload_back_and_a_link_give_the_view(page):
    page.show({**PROFILE, "main/solve/add": 5, "other/add": 9})
    page.name("solve").dblclick()
    page.heading("Name").click()
    page.heading("Name").click()
    page.get_by_label("Flat list").check()
    page.get_by_label("Search names").press_sequentially("dd")
    assert page.url.endswith("#zoom=/main/solve&sort=-name&search=dd&flat")
    page.reload()
    expect(page.trail).to_have_text(["All", "main", "solve"])
    expect(page.get_by_label("Search names")).to_have_value("dd")
    assert [(row["Name"], row["Time"]) for row in page.rows()] == [("add", "5.00 s")]
    page.go_back()
    expect(page.names).to_have_text(["solve", "dot", "add"])
    expect(page.get_by_label("Search names")).to_have_value("")
    page.go_back()
    expect(page.get_by_label("Flat list")).not_to_be_checked()
    page.go_back()
    expect(page.names).to_have_text(["solve", "add", "dot"])
    page.go_back()
    page.go_back()
    expect(page.trail).to_have_text(["All"])
    page.go_forward()
    expect(page.trail).to_have_text(["All", "main", "solve"])


def test_an_address_serves_for_the_page_of_another_run(page):
    path = ("a/b&c=d#e", "50% *,;+ \u00e9\U0001f600.", "f<" + "x" * 500 + "1>")
    twin = (*path[:2], path[2].replace("1>", "2>"))
    page.show({path: 1, twin: 2})
    page.name(path[2]).dblclick()
    address = "#" + page.url.partition("#")[2]
    assert len(address) < 150
    page.show({"first/second": 9, twin: 3, path: 7}, address)
    assert [(row["Name"], row["Time"]) for row in page.rows()] == [(path[2], "7.00 s")]
    expect(page.get_by_role("alert")).to_be_hidden()


def test_a_bad_address_shows_what_it_can(page):
    page.show(PROFILE, "#zoom=/main/<img src=x>/dot&sort=-__proto__")
    expect(page.trail).to_have_text(["All", "main"])
    expect(page.get_by_role("alert").locator("p")).to_contain_text(["__proto__", "<img src=x>"])
    for address in ["%", "zoom=%E0%A4", "zoom=,,*/;;", "zoom=" + "/" * 100_000, "&=&came-or-went&sort=", "zoom=*no,x"]:
        page.evaluate(
            "address => new Promise(done => [onhashchange, location.hash] = [() => done(), address])", address
        )
        expect(page.names).to_have_text(["main", "solve", "dot", "assemble"])


def test_the_flame_graph_zooms_in_and_out(page):
    page.show({**PROFILE, "main/assemble": 0, "main/assemble/a/b/c": 3})
    flame = page.locator("#flame")
    flame.dblclick(position={"x": 1000, "y": 52})
    expect(page.trail).to_have_text(["All", "main", "assemble"])
    expect(page.selected).to_have_text("assemble")
    flame.hover(position={"x": 50, "y": 10})
    expect(page.locator("#tip")).to_contain_text("3.00 s (30.0%)")
    flame.click(position={"x": 50, "y": 10})
    expect(page.trail).to_have_text(["All", "main"])
    page.trail.first.click()
    expect(page.trail).to_have_text(["All"])


def test_a_double_click_zooms_to_the_row_under_the_pointer(page):
    page.show(LONG)
    for edge in ("top", "bottom"):
        page.locator("#table").evaluate("box => new Promise(done => [box.scrollTop] = [1012, box.onscrollend = done])")
        box, head = page.locator("#table").bounding_box(), page.locator("#head").bounding_box()
        x, y = box["x"] + 200, head["y"] + head["height"] + 2 if edge == "top" else box["y"] + box["height"] - 3
        name = page.evaluate("([x, y]) => document.elementFromPoint(x, y).closest('[title]').title", [x, y])
        page.mouse.dblclick(x, y, delay=30)
        expect(page.trail.last).to_have_text(name)
        page.trail.first.click()


def test_a_zoom_to_a_name_joins_what_it_calls(page):
    page.show({"a/dot/sum": 1, "b/dot/sum": 2, "b/dot/scale": 4, "b/sum": 8}, "#flat")
    page.name("dot").dblclick()
    page.get_by_label("Flat list").uncheck()
    page.reload()
    expect(page.trail).to_have_text(["All", "dot (from all callers)"])
    expected = [("dot", "7.00 s"), ("scale", "4.00 s"), ("sum", "3.00 s")]
    assert [(row["Name"], row["Time"]) for row in page.rows()] == expected


def test_a_changed_view_scrolls_to_its_top(page):
    page.show({**LONG, "main/" + "/".join("deep" * 8): 50_000})
    changes = [
        page.heading("Own").click,
        page.get_by_label("Flat list").check,
        lambda: page.get_by_label("Search names").fill("e"),
        page.go_back,
        page.get_by_label("Flat list").uncheck,
        lambda: page.locator("#table").press("Enter"),
        page.trail.first.click,
    ]
    for change in changes:
        page.locator("#table, #flames").evaluate_all("boxes => boxes.forEach(box => box.scrollTop = 300)")
        assert scrolled(page) == scrolled(page, "#flames") == 300
        change()
        expect(page.locator("#table")).to_have_js_property("scrollTop", 0)
        assert scrolled(page, "#flames") == 0


def test_the_keys_are_those_of_a_tree(page):
    page.show(LONG)
    page.locator("#table").focus()
    steps = [
        ("ArrowUp", "main"),
        ("ArrowRight", "group0"),
        ("ArrowRight", "leaf0"),
        ("ArrowRight", "leaf0"),
        ("ArrowDown", "leaf1"),
        ("ArrowLeft", "group0"),
        ("ArrowLeft", "group0"),
        ("ArrowDown", "group1"),
        ("ArrowUp", "group0"),
        ("ArrowRight", "group0"),
        ("ArrowDown", "leaf0"),
        ("End", "leaf199"),
        ("ArrowDown", "leaf199"),
        ("ArrowLeft", "group19"),
        ("Home", "main"),
    ]
    is_in_sight = """row => { const { x, y, height } = row.getBoundingClientRect();
        return [y + 1, y + height - 1].every((y) => row.contains(document.elementFromPoint(x + 50, y))) }"""
    for key, name in steps:
        page.keyboard.press(key)
        assert page.selected.text_content() == name, key
        assert page.locator("[aria-selected=true]").evaluate(is_in_sight), key


def test_escape_ends_the_search_and_then_zooms_out(page):
    page.show(PROFILE)
    for key in ["/", "s", "o", "ArrowDown", "ArrowDown", "Enter"]:
        page.keyboard.press(key)
    assert page.url.endswith("#zoom=/main/solve&search=so")
    for address in ["#zoom=/main/solve", "#zoom=/main", "#", "#"]:
        page.keyboard.press("Escape")
        assert page.url.endswith(address)


def test_focus_is_visible_wherever_tab_leads(page):
    page.show(PROFILE, "#zoom=/main", compiler="gcc")
    reached = set()
    while "Metadata (1)" not in reached:
        page.keyboard.press("Tab")
        name, is_marked = page.evaluate("""() => {
            const focus = document.activeElement;
            const row = document.getElementById(focus.getAttribute("aria-activedescendant"));
            const style = row ? getComputedStyle(row, "::after").borderTopStyle : getComputedStyle(focus).outlineStyle;
            return [focus.id || focus.textContent, style !== "none"];
        }""")
        assert is_marked and name not in reached, name
        reached.add(name)
    assert {"main", "search", "is-flat", "table", "edge", "Own", "copy"} <= reached
