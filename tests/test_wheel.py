"""The wheel of `make wheel`, and what it does in a notebook: pycaliper.read and pycaliper.profile."""

import gzip
import json
import sys
from pathlib import Path

import pytest
from harness import CURRENT, HERE, ROOT, RUNS_MAKE, environment, need, row, shell, write_profile
from playwright.sync_api import expect
from test_packaging import TARGET, TOOLS

pytestmark = RUNS_MAKE

PIP = [sys.executable, "-m", "pip"]


@pytest.fixture(scope="module")
def wheel():
    """It shares all that is compiled with `make dist` and `pip install`."""
    need("micromamba")
    shell("make", "-C", ROOT, "wheel", f"PYTHON={sys.executable}", timeout=900)
    return max((TARGET / "wheels").glob("*.whl"), key=lambda file: file.stat().st_mtime)


@pytest.fixture(scope="module")
def bare(wheel, tmp_path_factory):
    """The folder of programs of an environment that has only the wheel."""
    folder = tmp_path_factory.mktemp("bare")
    shell(sys.executable, "-m", "venv", "--without-pip", folder)
    shell(*PIP, "--python", folder / "bin/python", "install", "--no-index", wheel, env={"PATH": str(folder / "bin")})
    return folder / "bin"


@pytest.fixture(scope="module")
def notebook(bare):
    """Runs a function of programs/notebook.py in this Python, which has pandas, and returns what that returns."""
    (packages,) = bare.parent.glob("lib/python*/site-packages")

    def run(*arguments):
        variables = {**environment(CURRENT), "PYTHONPATH": str(packages), "TMPDIR": str(Path.cwd())}
        done = shell(sys.executable, HERE / "programs/notebook.py", *arguments, env=variables)
        assert done.stderr == "" and not list(Path().glob("pycaliper-*"))
        return json.loads(done.stdout)

    return run


def test_auditwheel_accepts_it(wheel):
    platform = wheel.stem.split("-")[-1]
    verdict = " ".join(shell(sys.executable, "-m", "auditwheel", "show", wheel).stdout.split())
    assert platform.startswith("manylinux_2_28_") and f'following platform tag: "{platform}"' in verdict


def test_it_runs_the_main_job_without_a_compiler_or_pandas(bare):
    variables, example = {"PATH": str(bare)}, ROOT / "examples/anagrams.py"
    assert "make_words" in shell("cali-run", "-o", "job", "--", "python", example, env=variables).stderr
    shell("python", example, env={**variables, "CALI_CONFIG": "spot,output=run.cali"})
    assert row(shell("cali-query", "-T", "run.cali", env=variables).stdout, "make_words")
    for tool in TOOLS:
        assert f".TH {tool} " in shell(tool, "--man", env=variables).stdout
    script = (
        "from pycaliper import *\nwith profile() as result, region('marked'): pass\nprint(result)\nread('job.cali')"
    )
    done = shell("python", "-c", script, env=variables, status=1)
    assert "marked" in done.stdout and "pip install pandas" in done.stderr


@pytest.fixture
def runs():
    """Two runs of one size and one of another. The last two share a gzipped file."""
    write_profile("runs/a.cali", {"main": [1, 2], "main/größe": [3, None]}, size="small", seed="1", app="heat")
    second = write_profile("second.cali", {"main": 10}, size="small", seed="2", app="heat")
    third = write_profile("third.cali", {"main": 100, "main/io": 200}, size="large", app="heat")
    Path("runs/b.cali.gz").write_bytes(gzip.compress(Path(second).read_bytes() + Path(third).read_bytes()))


def test_each_record_has_the_metadata_of_its_own_run(notebook, runs):
    columns, types, warnings = notebook("read", "runs")
    assert columns["path"] == ["main", "main", "main/größe", "main", "main", "main/io"]
    assert columns["time.duration"] == [1, 2, 3, 10, 100, 200] and columns["mpi.rank"] == [0, 1, 0, 0, 0, 0]
    assert columns["size"] == 4 * ["small"] + 2 * ["large"] and columns["seed"] == [*"1112", None, None]
    assert columns["cali.file"] == 3 * ["runs/a.cali"] + 3 * ["runs/b.cali.gz"]
    assert (types["time.duration"], types["mpi.rank"], warnings) == ("float64", "int64", [])


def test_a_query_can_name_metadata_and_its_rows_have_what_their_runs_share(notebook, runs):
    total = "select sum(time.duration) as time"
    queries = [
        f"{total} group by size",
        f"{total} group by path format table",
        "select time.duration where size=small order by time.duration desc limit 2",
        "select inclusive_sum(time.duration) as time group by seed, path where seed order by time",
    ]
    by_size, by_path, longest, by_seed = (frame[0] for frame in notebook("queries", "runs/*.cali*", *queries))
    assert by_size == {"time": [16, 300], "size": ["small", "large"], "app": ["heat", "heat"]}
    assert by_path == {"time": [113, 3, 200], "path": ["main", "main/größe", "main/io"], "app": 3 * ["heat"]}
    assert (longest["time.duration"], longest["seed"]) == ([10, 3], ["2", "1"])
    assert (by_seed["time"], by_seed["seed"]) == ([3, 6, 10], ["1", "1", "2"])


def test_long_streams_keep_their_metadata(notebook):
    """Each is read in several pieces."""
    parts = [write_profile(f"{run}.cali", {"main": 5000 * [run]}, run=run) for run in range(4)]
    Path("all.cali").write_text("".join(Path(part).read_text() for part in parts))
    columns = notebook("read", "all.cali")[0]
    assert columns["run"] == [str(int(time)) for time in columns["time.duration"]] and len(columns["run"]) == 20000


def test_bad_input_raises_and_a_damaged_file_warns(notebook, runs):
    Path("cut.cali").write_bytes(Path("third.cali").read_bytes()[:-9])
    Path("notes.txt").write_text("no profile\n")
    columns, _, (warning,) = notebook("read", "cut.cali")
    assert columns["time.duration"] == [100, 200] and "cut.cali" in warning
    missing, empty, foreign, query, *configs = notebook("errors")
    assert missing.startswith("FileNotFoundError") and "missing.cali" in missing and "no file" in empty
    assert foreign.startswith("ValueError") and "notes.txt" in foreign and "invalid query" in query
    for message, part in zip(configs, ["runtime-report", "save()", "one recipe", "has ended"], strict=True):
        assert part in message


@pytest.mark.parametrize("config", ["overview,memory", "runtime-report", "spot", "event-trace"])
def test_a_profile_has_its_block_and_nothing_before_it(cali, notebook, config):
    least, most, text, names = notebook("block", config)
    report = cali.explained("block.cali")
    (region,) = [region for region in report["regions"] if region["path"] != ["(no region)"]]
    assert region["path"] == ["inside"] and "inside" in text and names == ["inside"]
    assert least <= region["total"] <= report["elapsed"] <= most and report["cpu"] <= most
    if report["activity"]:
        assert sum(report["time"].values()) == pytest.approx(report["elapsed"], abs=0.06)
        assert all(level["until"] <= most + 0.01 for level in report["memory"]["levels"])


def test_a_profile_shows_as_the_page_within_another(notebook, page):
    Path("page.html").write_text(f"<!doctype html><title>Notebook</title>{notebook('shown')}")
    page.load()
    expect(page.frame_locator("iframe").locator("#rows").get_by_title('"></iframe>', exact=True)).to_be_visible()
    assert page.title() == "Notebook"
