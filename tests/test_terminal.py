"""Control characters in names do not reach a terminal, and the formats for programs keep them."""

import csv
import io
import json
import os
import pty
import re
import subprocess
import tty
from pathlib import Path

import pytest
from harness import environment, shell

NAME = "a\x1b[2J\x07\x7f\x9b\nb"
STORED = NAME.replace("\n", "\\n")
SPELLED = r"a\x1B[2J\x07\x7F\xC2\x9B\nb"
CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f]")


@pytest.fixture(autouse=True)
def names(in_scratch_folder):
    """The name is that of a region, an attribute, an alias, a global and the file, and the value of two."""
    Path(f"{NAME}.cali").write_text(f"""__rec=node,id=20,attr=10,data=276,parent=3
__rec=node,id=21,attr=8,data=region,parent=20
__rec=node,id=22,attr=8,data=key{STORED},parent=3
__rec=node,id=23,attr=8,data=attribute.alias,parent=3
__rec=node,id=24,attr=23,data=alias{STORED},parent=5
__rec=node,id=25,attr=10,data=2113,parent=24
__rec=node,id=26,attr=8,data=time.duration,parent=25
__rec=node,id=30,attr=21,data={STORED}
__rec=node,id=31,attr=22,data={STORED}
__rec=ctx,ref=30,attr=22=26,data={STORED}=1
__rec=globals,ref=31
""")


def on_terminal(*command):
    ours, theirs = pty.openpty()
    tty.setraw(theirs)
    with subprocess.Popen(command, stdout=theirs), open(ours, "rb", buffering=0) as screen:
        os.close(theirs)
        shown = b""
        try:
            while more := screen.read(1 << 16):
                shown += more
        except OSError:
            # That is how a terminal says that its other end is closed.
            pass
    return shown.decode()


def test_a_table_and_a_tree_stay_in_line(cali):
    width = len(SPELLED)
    table = cali.query("-q", "select path,time.duration format table", ".")
    assert table == f"{'path':{width}} time.duration \n{SPELLED}      1.000000 \n"
    tree = cali.query("-T", ".")
    assert tree == f"{'Path':{width}} key{SPELLED} alias{SPELLED} \n{SPELLED} {SPELLED}    {'1.000000':>{width + 5}} \n"


@pytest.mark.parametrize(
    "command",
    [
        ["cali-query", "-t", "."],
        ["cali-query", "-q", "format tree(print-globals)", "."],
        ["cali-query", "-G", "-t", "."],
        ["cali-query", "--list-attributes", "-t", "."],
        ["cali-query", "-f", "%path%", "."],
        ["cali-query", "-v", "-o", "out", "."],
        ["cali-query", "-q", f'select "{NAME}" format table', "."],
        ["cali-stat", "-r", "."],
        ["cali-report", "."],
        ["cali-diff", f"{NAME}.cali", "."],
        ["cali-diff", "--format", "markdown", f"{NAME}.cali", "."],
    ],
    ids=lambda command: ascii(" ".join(command)),
)
def test_what_people_read_spells_them_out(cali, command):
    done = shell(cali.tool(command[0]), *command[1:])
    assert SPELLED in done.stdout + done.stderr and not CONTROL.search(done.stdout + done.stderr)


def test_errors_spell_them_out(cali):
    assert cali.try_query(NAME).stderr == f"cali-query: {SPELLED}: No such file or directory (os error 2)\n"
    assert f'but "alias{SPELLED}"\n' in cali.diff("--metric", "bytes", ".", ".", status=2).stderr
    _, query, caret = cali.try_query("-q", "select \x1b[2J (x) )").stderr.splitlines()
    assert (query, caret) == (r"  select \x1B[2J (x) )", "         ^")


def test_formats_for_programs_keep_them(cali):
    assert json.loads(cali.query("-j", "."))[0]["path"] == NAME
    assert json.loads(cali.query("-q", "format json-split", "."))["nodes"][0]["label"] == NAME
    assert next(csv.DictReader(io.StringIO(cali.query("-q", "format csv", "."))))["path"] == NAME
    assert cali.query("-q", "select path format expand", stdin=cali.query(".")) == f"path={NAME}\n"
    assert json.loads(cali.diff("--format", "json", ".", ".").stdout)[0]["path"] == NAME


@pytest.mark.parametrize("layout", ["expand", "json", "csv", "cali"])
def test_on_a_terminal_every_format_spells_them_out(cali, layout):
    shown = on_terminal(cali.tool("cali-query"), "-q", f"format {layout}", ".")
    assert r"\x7F\xC2\x9B" in shown and not CONTROL.search(shown)


def test_a_line_of_ones_own_keeps_its_colours(cali):
    assert on_terminal(cali.tool("cali-query"), "-f", "\x1b[1m%path%", ".") == f"\x1b[1m{SPELLED}\n"


def test_a_programs_own_report_and_a_summary_spell_them_out(cali):
    Path("named.c").write_text(
        "#include <caliper/cali.h>\n"
        "int main(int count, char** words) { cali_begin_region(words[count - 1]); cali_end_region(words[1]); }\n"
    )
    program = cali.build(Path("named.c").resolve())
    report = shell(program, NAME, env=environment({"CONFIG": "runtime-report"})).stderr
    summary = cali.launch("--marker-trace", "--summary", "--", program, NAME).stderr
    assert all(SPELLED in text and not CONTROL.search(text) for text in (report, summary))
