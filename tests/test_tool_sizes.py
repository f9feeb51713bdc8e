"""The tools on many files, many rows and deep trees, and their limits."""

import gzip
import json
import os
import random
import re
from pathlib import Path

import pytest
from harness import need, shell, write_profile

# The nested attributes region and loop, the attributes frame and module, and the values n, x and time.duration.
ATTRIBUTES = """__rec=node,id=20,attr=10,data=276,parent=3
__rec=node,id=21,attr=8,data=region,parent=20
__rec=node,id=22,attr=8,data=loop,parent=20
__rec=node,id=23,attr=8,data=frame,parent=3
__rec=node,id=24,attr=8,data=module,parent=3
__rec=node,id=25,attr=10,data=65,parent=1
__rec=node,id=26,attr=8,data=n,parent=25
__rec=node,id=27,attr=8,data=x,parent=25
__rec=node,id=28,attr=10,data=2113,parent=5
__rec=node,id=29,attr=8,data=time.duration,parent=28
"""
DEPTH = 60_000
ROWS = 30_000


def measured(cali, tool, *arguments, status=0):
    """The finished command, and its peak memory in MiB. Its CPU time is bounded, whatever else the machine does."""
    need("/usr/bin/time")
    done = shell("/usr/bin/time", "-f", "%U %M", "-o", "peak", cali.tool(tool), *arguments, status=status)
    seconds, kibibytes = Path("peak").read_text().split()[-2:]
    assert float(seconds) < 10
    return done, int(kibibytes) / 1024


def write_chain(path, depth, attributes=(21, 22), outside=""):
    """One path whose levels are f0, f1 and so on. Each has a row, the innermost first."""
    nodes = (
        f"__rec=node,id={100 + n},attr={attributes[n % len(attributes)]},data=f{n}{f',parent={99 + n}' if n else ''}\n"
        for n in range(depth)
    )
    rows = (f"__rec=ctx,ref={100 + n}{outside},attr=26=29,data={n}=1\n" for n in reversed(range(depth)))
    Path(path).write_text(ATTRIBUTES + "__rec=node,id=40,attr=21,data=main\n" + "".join(nodes) + "".join(rows))
    return path


def levels(depth):
    return "/".join(f"f{n}" for n in range(depth))


@pytest.fixture(scope="module")
def deep(tmp_path_factory):
    return write_chain(tmp_path_factory.mktemp("deep") / "deep.cali", DEPTH)


@pytest.mark.parametrize("select", ["", "select path,n", "select region,loop,n"])
def test_a_deep_tree_as_json_split(cali, deep, select):
    done, mib = measured(cali, "cali-query", "-q", f"{select} format json-split", deep)
    result = json.loads(done.stdout)
    assert [(node["label"], node.get("parent", -1)) for node in result["nodes"]] == [
        (f"f{n}", n - 1) for n in range(DEPTH)
    ]
    assert [(row[0], row[-1]) for row in result["data"]] == [(n, n) for n in reversed(range(DEPTH))]
    assert mib < 100


def test_json_split_keeps_a_level_that_two_branches_share(cali):
    write_chain("twice.cali", 1, outside="=100")
    nodes = json.loads(cali.query("-q", "select path format json-split", "twice.cali"))["nodes"]
    assert [node["label"] for node in nodes] == ["f0", "f0"]


def test_a_deep_table_has_both_ends_of_each_path(cali, deep):
    done, mib = measured(cali, "cali-query", "-q", "select path,n order by path format table", deep)
    rows = [line.split() for line in done.stdout.splitlines()[1:]]
    assert [int(n) for _, n in rows] == list(range(DEPTH))
    for depth in [*range(1, 200), DEPTH]:
        whole = levels(depth)
        assert rows[depth - 1][0] == (whole if len(whole) <= 60 else f"{whole[:29]}~~{whole[-29:]}")
    assert mib < 100


def test_a_deep_attribute_that_is_not_the_path(cali):
    write_chain("deep.cali", DEPTH, (23, 24), "=40")
    tree = measured(cali, "cali-query", "-T", "deep.cali")[0].stdout.splitlines()
    assert tree[2].split() == ["|-", f"f{DEPTH - 2}", f"f{DEPTH - 1}", f"{DEPTH - 1}", "1.000000"]
    assert measured(cali, "cali-query", "-q", "format folded", "deep.cali")[0].stdout == f"main {DEPTH * 10**9}\n"
    assert len(measured(cali, "cali-query", "-t", "deep.cali")[0].stdout.splitlines()) == DEPTH + 1


def test_a_deep_tree_inside_a_region_of_the_process(cali):
    write_chain("deep.cali", DEPTH, outside="=40")
    query = "select inclusive_sum(time.duration) group by path format tree"
    lines = measured(cali, "cali-query", "-q", query, "deep.cali")[0].stdout.splitlines()
    assert [float(line.split()[1]) for line in lines[1:]] == [DEPTH, *range(DEPTH, 0, -1)]


def test_a_report_of_a_deep_tree(cali, deep):
    done, mib = measured(cali, "cali-report", deep)
    assert f"and {DEPTH - 15:,} more regions" in done.stdout and mib < 100


def test_a_comparison_of_deep_trees(cali, deep):
    done, mib = measured(cali, "cali-diff", deep, deep)
    assert f"and {DEPTH - 200} smaller regions" in done.stdout and mib < 100


@pytest.mark.parametrize("layout", ["expand", "json", "csv"])
def test_long_lines_are_not_held(cali, deep, layout):
    done, mib = measured(cali, "cali-query", "-q", f"select path limit 25 format {layout}", deep)
    assert re.findall(r"f0/[f\d/]+", done.stdout) == [levels(DEPTH - n) for n in range(25)]
    assert mib < 150


def write_rows(path, count):
    """Rows with their number n. Most have a region, and an x that many others have too. Returns (n, region, x)."""
    chance, rows, lines = random.Random(1), [], [f"__rec=node,id={40 + n},attr=21,data=r{n}\n" for n in range(50)]
    for n in range(count):
        region, x = chance.randrange(-10, 50), chance.randrange(-100, 2000)
        rows.append((n, f"r{region}" if region >= 0 else "", x if x >= 0 else -1))
        values = f"attr=26=29=27,data={n}=1={x}" if x >= 0 else f"attr=26=29,data={n}=1"
        lines.append(f"__rec=ctx,{f'ref={40 + region},' if region >= 0 else ''}{values}\n")
    Path(path).write_text(ATTRIBUTES + "".join(lines))
    return rows


@pytest.mark.parametrize("layout", ["cali", "expand", "json", "json-split", "table", "csv", 'format("%n%")'])
def test_a_limit_gives_the_start_of_the_stable_sort(cali, layout):
    rows = write_rows("rows.cali", ROWS)

    def numbers(query):
        text = cali.query("-q", f"{query} format {layout}", "rows.cali")
        text = cali.query("-f", "%n%", stdin=text) if layout == "cali" else text
        return [int(number) for number in re.findall(r"\d+", text)]

    by_x = sorted(rows, key=lambda row: -row[2])
    assert numbers("select n order by x desc limit 100") == [n for n, *_ in by_x[:100]]
    by_both = sorted(by_x, key=lambda row: row[1], reverse=True)
    assert numbers("select n order by x desc, path desc limit 5000") == [n for n, *_ in by_both[:5000]]
    assert numbers("select n limit 3") == [0, 1, 2]


@pytest.mark.parametrize("layout", ["expand", "json", "table", "csv"])
def test_rows_with_nothing_to_show_do_not_count_toward_a_limit(cali, layout):
    least = sorted(x for *_, x in write_rows("rows.cali", ROWS) if x >= 0)[:40]
    text = cali.query("-q", f"select x order by x limit 40 format {layout}", "rows.cali")
    assert [int(number) for number in re.findall(r"\d+", text)] == least


def test_a_limit_in_the_formats_of_regions(cali):
    rows = [row for row in sorted(write_rows("rows.cali", ROWS), key=lambda row: -row[2]) if row[1]]
    tree = cali.query("-q", "select n order by x desc limit 30 format tree", "rows.cali")
    assert sorted(int(number) for number in re.findall(r" (\d+)", tree)) == sorted(n for n, *_ in rows[:30])
    regions = [region for _, region, _ in rows]
    expected = [f"{region} {regions.count(region) * 10**9}" for region in dict.fromkeys(regions)]
    assert cali.query("-q", "order by x desc limit 7 format folded", "rows.cali").splitlines() == expected[:7]
    assert cali.query("-q", "order by x desc format folded", "rows.cali").splitlines()[:-1] == expected


@pytest.mark.parametrize("layout", ["table", "tree", "json", "html"])
def test_a_limit_bounds_a_sort(cali, layout):
    rows = "".join(f"__rec=ctx,ref=40,attr=26=29,data={n}=1\n" for n in range(1000)) * 1000
    Path("rows.cali").write_text(ATTRIBUTES + "__rec=node,id=40,attr=21,data=main\n" + rows)
    query = f"select * order by n desc limit 10 format {layout}"
    done, mib = measured(cali, "cali-query", "--threads", 2, "-q", query, "rows.cali")
    assert mib < 40 and (layout == "html" or done.stdout.count("999") == 10)


def test_a_comparison_of_many_runs_is_small(cali):
    for side, seconds in [("base", 1.0), ("new", 1.5)]:
        for number in range(3):
            times = {f"main/r{region}": [seconds + number, seconds] for region in range(50)}
            first = write_profile(f"{side}/{number}.cali", times)
            for copy in range(999):
                os.link(first, f"{side}/{number}-{copy}.cali")
    done, mib = measured(cali, "cali-diff", "--format", "json", "base", "new")
    whole = {"path": "main", "base": 75.0, "new": 100.0, "change_percent": pytest.approx(100 / 3), "significant": True}
    assert json.loads(done.stdout)[0] == whole and mib < 40


@pytest.mark.parametrize(
    ("clause", "item", "most", "what"),
    [
        ("select", "scale(n,{})", 1000, "operators"),
        ("aggregate", "scale(n,{})", 1000, "operators"),
        ("let", "a{}=scale(n,2)", 1000, "operators"),
        ("order by", "n", 100, "keys to sort by"),
        ("select", "n as a{}", 5000, "columns"),
        ("where", "n<9{}", 5000, "columns"),
        ("group by", "a{}", 5000, "columns"),
    ],
)
def test_a_query_has_stated_limits(cali, clause, item, most, what):
    write_rows("rows.cali", 10)
    Path("query").write_text(f"{clause} {','.join(item.format(n) for n in range(most))} format expand")
    assert len(measured(cali, "cali-query", "-Q", "query", "rows.cali")[0].stdout.splitlines()) > 1
    Path("query").write_text(f"{clause} {','.join(item.format(n) for n in range(most + 1))}")
    said = measured(cali, "cali-query", "-Q", "query", "rows.cali", status=2)[0].stderr
    assert f"the query has more than {most} {what}" in said and len(said) < 1000


def test_flags_count_toward_the_limits_of_a_query(cali):
    assert "more than 100 keys" in cali.try_query("--sort-by", ",".join(["n"] * 101)).stderr
    assert "more than 5000 columns" in cali.try_query("--format", "%n%" * 5001).stderr


@pytest.mark.parametrize("filler", [b"x", b"x\n"], ids=["line", "open quote"])
def test_a_row_of_imported_csv_has_a_stated_limit(cali, filler):
    start = b'Domain,Function,Process_Id,Thread_Id,Start_Timestamp,End_Timestamp\nA,%s,1,1,5,9\nA,"' % (b"k" * 10**7)
    Path("api_trace.csv.gz").write_bytes(gzip.compress(start) + gzip.compress(filler * 2**20) * 1024)
    done, mib = measured(cali, "cali-export", "--to", "csv", "api_trace.csv.gz", status=1)
    assert "api_trace.csv.gz: the row at line 3 is longer than 16 MiB" in done.stderr
    assert "k" * 10**7 in done.stdout and mib < 200


def test_a_run_that_was_cut_short_gets_a_remark(cali):
    done = cali.try_query("-f", "%path%", write_profile("run.cali", {"main": 1}, **{"cali.end.reason": "incomplete"}))
    assert (done.returncode, done.stdout) == (0, "main\n") and "run.cali: the run is not over" in done.stderr
    whole = Path(write_profile("whole.cali", {"main": 1}, **{"cali.end.reason": "exit"})).read_text()
    assert cali.try_query("-e", stdin=Path("run.cali").read_text() + whole).stderr == ""
