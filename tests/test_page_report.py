"""The page of a report. cali-report makes it, and most tests then put sections with known numbers into its data."""

import re

import pytest
from harness import need, shell, write_profile
from pages import PROFILE
from playwright.sync_api import expect

MB = 10**6
PARTS = ["compute", "mpi", "io", "blocked", "waiting_for_cpu"]
HOSTILE = '</script><img src=x onerror="alert(1)"> `&amp;'


def parts(**seconds):
    return dict.fromkeys(PARTS, 0) | seconds


def function(name, seconds):
    named = {"callers": f"calls_{name}", "lines": f"src/{name}.c:7", "symbols": f"{name}(int)"}
    return {"name": name, "self": seconds, "total": 2 * seconds} | {
        key: [{"name": text, "time": seconds}] for key, text in named.items()
    }


def file(path, writes, size, name="dump"):
    request = {"operation": "write", "interface": "posix", "size": size, "function": name, "region": [name]}
    return {"path": path, "reads": 0, "writes": writes, "other_calls": 2, "bytes_read": 0, "time": writes / 1000} | {
        "bytes_written": writes * size,
        "requests": [request | {"calls": writes, "bytes": writes * size, "time": writes / 1000}],
    }


def sections(name):
    """All that a report can have, with this name wherever one goes."""
    stack = {"bytes": 96 * MB, "source": "malloc", "call": name, "callers": [name, "main"], "region": [name]}
    process = {"command": name, "cpu": 3, "memory": MB, "count": 1, "pid": 5, "rank": None, "host": name}
    return {
        "command": name,
        "elapsed": 8,
        "whole_time": 8,
        "notes": [name],
        "warnings": [name],
        "findings": [{"rule": "any", "text": f"Look at `{name}`."}],
        "time": parts(compute=4, mpi=1, io=1, blocked=2),
        "activity": [
            {"from": 0, "until": 4} | parts(compute=4),
            {"from": 4, "until": 8} | parts(mpi=1, io=1, blocked=2),
        ],
        "waits": [{"part": "io", "call": name, "function": name, "region": [name], "time": 1}],
        "samples": {"cpu_time": True, "call_stacks": True, "total": 4, "frequency": 200},
        "functions": [function(name, 3), function("dot", 1)],
        "kernels": [{"name": name, "time": 1}],
        "metrics": [{"name": name, "unit": name, "meaning": "sum", "value": 3, "greatest_in": [name], "greatest": 2}],
        "processes": [process | {"start": 0, "elapsed": 8}, process | {"start": 2, "elapsed": 4}],
        "memory": {
            **{"peak_bytes": 96 * MB, "unfreed_bytes": 0, "allocated_bytes": 200 * MB, "allocations": 9},
            **{"end": "exit", "peak": [{"function": name, "bytes": 96 * MB, "stacks": [stack]}], "unfreed": []},
            "levels": [{"from": 0, "until": 2, "bytes": 24 * MB}, {"from": 2, "until": 8, "bytes": 96 * MB}],
        },
        "files": [file(name, 20_000, 8, name), file("/big", 3, 1 << 20)],
    }


@pytest.fixture
def report(cali, page):
    shell(cali.tool("cali-report"), "-o", "page.html", write_profile("run.cali", PROFILE))
    return page


def section(page, title):
    return page.locator("article", has=page.get_by_role("heading", name=title, exact=True))


def cells(place):
    """Those of the rows of the tables there."""
    return place.locator("tbody tr").evaluate_all("rows => rows.map(row => [...row.cells].map(it => it.textContent))")


def test_a_profile_has_only_its_sections_and_the_tree(report):
    report.load()
    titles = report.locator("#report h2").all_text_contents()
    assert "Regions" in titles and titles[-1] == "Call tree"
    assert not {"Functions", "Processes", "Memory", "Files"} & set(titles)
    assert {name: (total, own) for name, total, _, own in cells(section(report, "Regions"))} == {
        "main": ("10.00 s", "1.00 s"),
        "solve": ("6.00 s", "2.00 s"),
        "dot": ("4.00 s", "4.00 s"),
        "assemble": ("3.00 s", "3.00 s"),
    }
    report.load("#search=dot")
    expect(report.names).to_have_text(["main", "solve", "dot"])
    expect(report.names.last).to_be_in_viewport()


def test_the_charts_have_the_numbers_and_follow_the_keys(report):
    report.change_report(sections("work"))
    time, memory = section(report, "Time"), section(report, "Memory")
    expect(time.locator(".legend li").first).to_have_text("Computing 4.00 s 50.0%")
    widths = time.locator(".parts > *").evaluate_all("parts => parts.map(part => part.offsetWidth)")
    assert [width / sum(widths) for width in widths] == pytest.approx([0.5, 0.125, 0.125, 0.25], abs=0.005)
    time.get_by_role("slider").press("ArrowRight")
    expect(time.locator(".readout")).to_have_text(
        "4.00 s to 8.00 s: In MPI 25.0%, In I/O 25.0%, Blocked otherwise 50.0%"
    )
    expect(memory.locator("figure")).to_have_text("Memory held (MB)02040608010002468Time since the start (seconds)")
    plot = memory.get_by_role("slider")
    plot.scroll_into_view_if_needed()
    is_filled = """(plot, [x, y]) => {
        const box = plot.getBoundingClientRect();
        return document.elementFromPoint(box.left + x * box.width, box.bottom - y * box.height).matches(".area");
    }"""
    places = [(0.1, 0.2), (0.1, 0.3), (0.5, 0.9), (0.5, 0.98)]
    assert [plot.evaluate(is_filled, list(place)) for place in places] == [True, False, True, False]
    assert cells(report.locator(".histogram")) == [
        ["up to 8 B", "20,000", "160 kB", "20.00 s"],
        ["up to 1 MiB", "3", "3.15 MB", "3.00 ms"],
    ]
    section(report, "Functions").get_by_role("button", name="dot").press("Enter")
    expect(report.locator(".opened")).to_contain_text("src/dot.c:7")
    report.get_by_text("Find it in the call tree").press("Enter")
    expect(report.names).to_have_text(["dot"])


def test_names_stay_text_and_fit_a_phone_and_paper(report):
    report.set_viewport_size({"width": 400, "height": 800})
    report.change_report(sections(HOSTILE + "x" * 300))
    report.locator("#report [aria-expanded=false]").evaluate_all("all => all.forEach(button => button.click())")
    assert report.locator("img").count() == 0 and report.evaluate("document.documentElement.scrollWidth") == 400
    for title in ["Time", "Functions", "GPU", "Other metrics", "Processes", "Memory", "Files"]:
        expect(section(report, title)).to_contain_text(HOSTILE)
    need("pdftotext")
    report.pdf(path="page.pdf", format="A4")
    text = shell("pdftotext", "-layout", "page.pdf", "-").stdout
    assert all(words in text for words in ["Findings", "Memory held (MB)", "20,000", "Call tree", "assemble"])


def test_long_lists_show_their_first_rows_and_can_be_searched(report):
    report.change_report({"files": [file(f"/data/{number}.dat", 10_000 - number, 8) for number in range(10_000)]})
    files = section(report, "Files").locator(".listing").first
    expect(files.get_by_role("status")).to_have_text("10 of 10,000 files")
    files.get_by_text("Show more").click()
    files.get_by_role("button", name="Writes").dblclick()
    assert [row[0] for row in cells(files)] == [f"/data/{9999 - number}.dat" for number in range(50)]
    files.get_by_role("searchbox").press_sequentially("A/777.")
    expect(files.locator("tbody .label")).to_have_text([re.compile("/data/777.dat")])
