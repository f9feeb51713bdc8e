"""Makes HTML pages with the tools, and reads them in headless Chromium as a user sees them."""

import itertools
import json
import re
import shutil
from pathlib import Path

import pytest
from harness import need, write_profile

FLAGS = ["--no-sandbox", "--host-resolver-rules=MAP * ~NOTFOUND"]
NAMES = "#rows .name"
PROFILE = {"main": 1, "main/assemble": 3, "main/solve": 2, "main/solve/dot": 4}
LOADS = itertools.count()
DATA = re.compile(r'(?<=id="data">).*?(?=</script>)', re.DOTALL)


def data_of(path):
    """What a page has for its scripts."""
    return json.loads(DATA.search(Path(path).read_text())[0])


class Page:
    """One tab. What it lacks is Playwright's."""

    def __init__(self, cali, tab):
        self.cali, self.tab = cali, tab

    def __getattr__(self, name):
        return getattr(self.tab, name)

    def load(self, address=""):
        """Reads page.html anew, which a change of the address alone would not."""
        self.tab.goto(f"{Path('page.html').resolve().as_uri()}?{next(LOADS)}{address}")

    def show(self, seconds, address="", query="", **facts):
        """Opens the page of a profile that `write_profile` makes."""
        self.cali.query("-q", query, "-o", "page.html", write_profile("run.cali", seconds, **facts))
        self.load(address)

    def add_columns(self, *columns):
        """Each has a title, how it combines, and a function from a frame's path to its value."""
        data, paths = data_of("page.html"), [""]
        for name, parent in zip(data["names"][1:], data["parents"][1:], strict=True):
            paths.append(f"{paths[parent]}/{name}".lstrip("/"))
        for title, combine, value in columns:
            about = {"title": title, "meaning": "", "unit": None, "isTime": False, "combine": combine}
            data["others"].append({**about, "values": [value(path) for path in paths]})
        self.load_with(data)

    def change_report(self, fields):
        data = data_of("page.html")
        self.load_with({**data, "report": {**data["report"], **fields}})

    def load_with(self, data):
        text = json.dumps(data).replace("<", "\\u003c")
        Path("page.html").write_text(DATA.sub(lambda _: text, Path("page.html").read_text()))
        self.load()

    @property
    def names(self):
        return self.tab.locator(NAMES)

    @property
    def selected(self):
        return self.tab.locator("[aria-selected=true] .name")

    @property
    def trail(self):
        return self.tab.locator("#trail button")

    def name(self, name):
        """The cell of a row's name."""
        return self.tab.locator("#rows").get_by_title(name, exact=True)

    def heading(self, title):
        return self.tab.locator("#head").get_by_text(title, exact=True)

    def rows(self):
        """The cells of the rows in sight, by the titles of their columns."""
        return self.tab.evaluate("""() => {
            const titles = [...document.querySelectorAll("#head .title")].map((title) => title.textContent);
            const text = (cell) => (cell.querySelector(".name") ?? cell).textContent;
            const cells = (row) => Object.fromEntries([...row.children].map((cell, at) => [titles[at], text(cell)]));
            return [...document.querySelectorAll("#rows .row")].map(cells);
        }""")

    def cells(self, name, *titles):
        (row,) = [row for row in self.rows() if row["Name"] == name]
        return [row[title] for title in titles]


@pytest.fixture(scope="session")
def tab():
    """One serves all tests. It comes with a list of its errors, and of what it has asked for besides a page."""
    from playwright.sync_api import sync_playwright

    need("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        tab, troubles = browser.new_page(offline=True, permissions=["clipboard-read", "clipboard-write"]), []
        tab.on("pageerror", lambda error: troubles.append(error))
        tab.on("console", lambda message: message.type == "warning" or troubles.append(message.text))
        tab.on("request", lambda request: re.match(r"file:.*/page\.html\?", request.url) or troubles.append(request))
        yield tab, troubles
        browser.close()


@pytest.fixture
def page(cali, tab):
    tab, troubles = tab
    troubles.clear()
    tab.set_viewport_size({"width": 1200, "height": 800})
    tab.emulate_media(media="null", color_scheme="light")
    yield Page(cali, tab)
    assert troubles == []
