"""What cali-query reads: files as people save them, damaged ones, and large ones."""

import gzip
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import FILES

SHOP = FILES / "shop.cali"
SAVED = {
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "bom": lambda data: b"\xef\xbb\xbf" + data,
    "blank-lines": lambda data: data.replace(b"\n", b"\n\n"),
    "no-last-line-end": bytes.rstrip,
    "gzip": gzip.compress,
}
BAD = {
    "missing": None,
    "json": '[{"path": "main"}]\n',
    "own-parent": "__rec=node,id=20,attr=8,data=x,parent=20\n__rec=ctx,ref=20\n",
    "unknown-parent": "__rec=node,id=20,attr=8,data=x,parent=99\n__rec=ctx,ref=20\n",
    "unknown-node": "__rec=ctx,ref=12345\n",
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it(cali, way):
    Path("saved.cali").write_bytes(SAVED[way](SHOP.read_bytes()))
    assert cali.query("-e", "saved.cali") == cali.query("-e", SHOP)


def test_an_old_file_with_bootstrap_nodes_and_an_attribute_that_is_defined_late(cali):
    old = (
        "__rec=node,id=3,attr=9,data=string\n__rec=node,id=8,attr=8,data=cali.attribute.name,parent=3\n"
        "__rec=node,id=5000,attr=900,data=setup\n__rec=node,id=900,attr=8,data=phase,parent=3\n__rec=ctx,ref=5000\n"
    )
    assert cali.query("-e", stdin=old) == "phase=setup\n"


def test_concatenated_runs(cali):
    cali.run("parcels.cpp", CONFIG="event-trace,output=run.cali")
    both = Path("run.cali").read_text() + SHOP.read_text()
    assert cali.query("-e", stdin=both) == cali.query("-e", "run.cali", SHOP)


def test_a_folder_of_runs(cali):
    Path("runs").mkdir()
    shutil.copy(SHOP, "runs")
    assert cali.query("-e", "runs") == cali.query("-e", SHOP)


def test_a_truncated_file_gives_its_whole_records_and_its_line(cali):
    Path("cut.cali").write_text(SHOP.read_text().partition("=1.5=")[0] + "=1")
    done = cali.try_query("-e", "cut.cali")
    assert (len(done.stdout.splitlines()), done.returncode) == (3, 1) and "cut.cali:17" in done.stderr


@pytest.mark.parametrize("kind", BAD)
def test_a_bad_file_is_named_and_the_others_are_read(cali, kind):
    if BAD[kind]:
        Path("bad.cali").write_text(BAD[kind])
    done = cali.try_query("-e", "bad.cali", SHOP)
    assert (done.returncode, done.stdout) == (1, cali.query("-e", SHOP)) and "bad.cali" in done.stderr


def test_a_full_disk_fails(cali):
    Path("full.txt").symlink_to("/dev/full")
    done = cali.try_query("-e", "-o", "full.txt", SHOP)
    assert done.returncode == 1 and "No space" in done.stderr


def test_an_input_is_never_overwritten(cali):
    shutil.copy(SHOP, "run.cali")
    assert cali.try_query("-e", "-o", "run.cali", "run.cali").returncode != 0
    assert Path("run.cali").read_bytes() == SHOP.read_bytes()


@pytest.fixture
def trace(cali):
    cali.run("ticks.c", "40000", "0", "3", CONFIG="event-trace,output=trace.cali")
    return "trace.cali"


@pytest.mark.parametrize(
    "query",
    [
        "format expand",
        "format cali",
        "select path,sum(time.inclusive.duration),variance(time.duration.ns) group by path format json",
        "select time.duration.ns,path order by time.duration.ns format table",
    ],
)
def test_the_number_of_threads_changes_nothing(cali, trace, query):
    assert len({cali.query("--threads", count, "-q", query, trace) for count in (1, 2, 7)}) == 1


def test_a_reader_that_stops_early_ends_it_quietly(cali, trace):
    with subprocess.Popen(
        [cali.tool("cali-query"), "-e", trace], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as run:
        run.stdout.readline()
        run.stdout.close()
        assert (run.stderr.read(), run.wait()) == (b"", 0)


def test_damage_to_the_first_record_of_a_pipe_is_an_error(cali):
    done = cali.try_query("-e", stdin=SHOP.read_text().replace("__rec=ctx", "X_rec=ctx", 1))
    assert done.returncode == 1 and "not a Caliper record" in done.stderr


def test_the_output_cannot_replace_the_query_file(cali):
    Path("query").write_text("select count()")
    assert cali.try_query("-Q", "query", "-o", "query", SHOP).returncode != 0
    assert Path("query").read_text() == "select count()"
