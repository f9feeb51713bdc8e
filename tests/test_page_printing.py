"""A page on paper, as pdftotext reads it."""

import re
from pathlib import Path

from harness import need, shell, write_profile
from pages import FLAGS
from playwright.sync_api import expect

REGIONS = {f"main/part{number // 10}/region{number}": 100 + number for number in range(150)}


def text_of(pdf):
    need("pdftotext")
    return shell("pdftotext", "-layout", pdf, "-").stdout


def test_paper_has_every_row_and_column(page):
    long = "solve<" + "".join(f"Argument{number}," for number in range(50)) + ">"
    page.show({**REGIONS, ("main", long): 1}, compiler="gcc-12.2")

    def cell(column):
        return lambda path: 1000 * (column + 1) + int(path.rpartition("n")[2]) if "region" in path else None

    page.add_columns(*[(f"counter.{column}.x", "sum", cell(column)) for column in range(30)])
    page.set_viewport_size({"width": 360, "height": 640})
    page.emulate_media(color_scheme="dark")
    page.pdf(path="page.pdf", format="A4")
    text = text_of("page.pdf")
    cells = {number: [] for number in range(150)}
    for number, rest in re.findall(r"region(\d+) (.*)", text):
        cells[int(number)] += re.findall(r"\d+,\d{3}", rest)
    assert cells == {number: [f"{column + 1},{number:03}" for column in range(30)] for number in range(150)}
    assert all(f"counter.{column}.x" in text for column in range(30))
    assert long in "".join(text.split()) and "gcc-12.2" in text and "Search names" not in text
    expect(page.names.first).to_have_text("main")


def test_the_browsers_own_command_prints_the_view_of_an_address(cali):
    need("chromium")
    cali.query("-o", "page.html", write_profile("run.cali", REGIONS))
    address = Path("page.html").resolve().as_uri() + "#flat&search=region&sort=own"
    shell("chromium", "--headless", *FLAGS, "--user-data-dir=profile", "--print-to-pdf=page.pdf", address)
    text = text_of("page.pdf")
    assert re.findall(r"region(\d+) +in part\d+ +(\d+)\.0 s", text) == [(str(n), str(100 + n)) for n in range(150)]
    assert "Flat list of 150 rows, searched for \u201cregion\u201d, sorted by Own" in " ".join(text.split())


def test_paper_says_what_is_beyond_its_limit(page):
    page.show({f"region{number}": 20_000 - number for number in range(10_050)})
    texts = page.evaluate("""() => {
        dispatchEvent(new Event("beforeprint"));
        const texts = (part) => [...document.querySelectorAll(`#paper ${part}`)].map((one) => one.textContent);
        return [texts(".warning"), texts(".name")];
    }""")
    assert texts[0][0].startswith("Only the first 10,000 of 10,050 rows are printed")
    assert texts[1] == [f"region{number}" for number in range(10_000)]
