"""The page's section on ranks, with known numbers in its data, and the page of cali-report --scaling."""

import pytest
from harness import need, shell, write_profile
from pages import PROFILE, data_of
from playwright.sync_api import expect
from test_page_report import HOSTILE, cells, section
from test_scaling import amdahl

OPACITY = """(canvas, cells) => cells.map(([x, y]) =>
    canvas.getContext("2d").getImageData(x * canvas.width, (1 - y) * canvas.height, 1, 1).data[3])"""


def ranks(count=4, block=1, name="solve", **more):
    useful = [
        {"rank": rank, "count": min(block, count - rank), "slowest": rank, "host": name}
        | dict.fromkeys(["mean", "least", "greatest"], 8 if rank == 2 * block else 4)
        for rank in range(0, count, block)
    ]
    wait = {"call": "MPI_Recv", "kind": "late_sender", "region": ["main"], "for_rank": 2, "doing": [name], "seconds": 3}
    sent = [(0, 1, 10, 8000), (3 * block, 0, 40, 2000)]
    return {
        **{"count": count, "block": block, "elapsed": 10, "slowest": 2 * block, "slowest_host": name},
        **{"load_balance": 0.625, "communication_efficiency": 0.8, "parallel_efficiency": 0.5},
        **{"useful": useful, "waits": [wait]},
        "messages": [dict(zip(["from", "to", "count", "bytes"], pair, strict=True)) for pair in sent],
    } | more


@pytest.fixture
def report(cali, page):
    cali.report("-o", "page.html", write_profile("run.cali", PROFILE))
    return page


def test_the_efficiencies_the_slowest_rank_and_the_waits(report):
    regions = data_of("page.html")["report"]["regions"]
    regions[0] |= {"load_balance": 0.25, "slowest": 0}
    report.change_report({"ranks": ranks(), "rank_count": 4, "regions": regions})
    part = section(report, "Ranks")
    expect(part.locator(".meters b")).to_have_text(["62.5%", "80.0%", "50.0%"])
    expect(part.locator(".slowest")).to_have_text("The slowest is rank 2 on solve, with 8.00 s of useful time.")
    for key in ["ArrowRight"] * 2:
        part.get_by_role("slider").press(key)
    expect(part.locator(".readout").first).to_have_text("Rank 2: 8.00 s on solve")
    assert cells(part.get_by_role("table", name="waits")) == [
        ["MPI_Recv", "a late sender", "main", "2", "solve", "3.00 s"]
    ]
    table = section(report, "Regions")
    assert table.locator("th").all_text_contents()[-2:] == ["Load balance", "Most useful time on rank"]
    assert [row[-2:] for row in cells(table)[:2]] == [["25.0%", "0"], ["", ""]]


def test_the_heat_map_follows_its_switch_the_pointer_and_the_keys(report):
    report.change_report({"ranks": ranks()})
    heat, places = report.locator(".heat"), [[0.37, 0.12], [0.12, 0.87], [0.12, 0.37]]
    plot, canvas = heat.get_by_role("application"), heat.locator(".plot canvas")
    most, less, none = canvas.evaluate(OPACITY, places)
    assert most == 255 > less > none == 0
    expect(heat.locator(".ramp")).to_have_text("0 B8.00 kB")
    heat.get_by_label("Messages", exact=True).check()
    assert canvas.evaluate(OPACITY, places) == [less, most, none]
    assert cells(report.get_by_role("table", name="pairs"))[0] == ["3 \u2192 0", "40", "2.00 kB", "50 B"]
    side = plot.bounding_box()["width"]
    plot.hover(position={"x": 0.1 * side, "y": 0.1 * side})
    expect(heat.get_by_role("status")).to_have_text("From rank 3 to rank 0: 40 messages, 2.00 kB")
    plot.press("ArrowDown")
    expect(heat.get_by_role("status")).to_have_text("From rank 2 to rank 0: no messages")


def test_all_pairs_of_256_blocks(report):
    firsts = range(0, 1022, 4)
    messages = [{"from": one, "to": other, "count": 1, "bytes": 1 + one * other} for one in firsts for other in firsts]
    report.change_report({"ranks": ranks(1022, 4, messages=messages)})
    plot = report.get_by_role("application")
    for key in ["End", "ArrowUp"]:
        plot.press(key)
    expect(report.locator(".heat .readout")).to_have_text("From ranks 4 to 7 to ranks 1020 to 1021: 1 message, 4.08 kB")
    expect(report.locator(".heat .legend")).to_contain_text("logarithmic")
    expect(section(report, "Ranks").locator(".foot").get_by_role("status")).to_have_text("10 of 65,536 pairs")


def test_names_stay_text_and_ranks_fit_a_phone_and_paper(report):
    report.set_viewport_size({"width": 400, "height": 800})
    report.change_report({"ranks": ranks(name=HOSTILE + "x" * 300)})
    assert report.locator("img").count() == 0 and report.evaluate("document.documentElement.scrollWidth") == 400
    expect(report.locator(".slowest")).to_contain_text(HOSTILE)
    need("pdftotext")
    report.pdf(path="page.pdf", format="A4")
    text = shell("pdftotext", "-layout", "page.pdf", "-").stdout
    assert all(words in text for words in ["62.5%", "Receiver", "8.00 kB", "MPI_Recv"])


def test_the_page_of_scaling_plots_the_whole_and_what_stops_it(cali, page):
    cali.report("--scaling", "-o", "page.html", *map(amdahl, [1, 2, 4]))
    page.load()
    assert page.locator("#report h2").all_text_contents() == ["Findings", "The whole run", "Regions", "Notes"]
    whole = section(page, "The whole run")
    assert cells(whole)[-1] == ["4 ranks", "4.00 s", "2.50", "62.5%", "1.50 s"]
    plot = whole.get_by_role("slider", name="Speed-up")
    plot.press("End")
    expect(whole.locator(".readout").first).to_have_text("4 ranks: The whole run 2.50, write 1.00, Ideal 4.00")
    heights = plot.locator(".dot.whole").evaluate_all("dots => dots.map(dot => parseFloat(dot.style.bottom))")
    assert heights == pytest.approx([25, 41.667, 62.5])
    page.get_by_role("button", name="write").click()
    assert cells(page.locator(".opened"))[1] == ["2 ranks", "2.00 s", "1.00", "50.0%", "1.00 s"]


def test_sizes_that_are_no_numbers_stay_text(cali, page):
    files = [write_profile(f"{time}.cali", {(HOSTILE,): time}, kind=f"{HOSTILE}{time}") for time in (4, 2)]
    cali.report("--scaling", "--axis=kind", "-o", "page.html", *files)
    page.set_viewport_size({"width": 400, "height": 800})
    page.load()
    assert cells(section(page, "The whole run"))[1] == [f"kind={HOSTILE}2", "2.00 s", "2.00"]
    assert page.locator("img").count() == 0 and page.evaluate("document.documentElement.scrollWidth") == 400
