"""The C++ reader classes, and the runtime's tree as nodes."""

import json
import random
from pathlib import Path

import pytest
from harness import CURRENT, FILES, ROOT, read, row, shell, write_profile
from mpis import steps

SHOP = FILES / "shop.cali"
TIMES = {"mill": [1, 2], "mill/grind": [4, 8], "mill/grind/mill": [16, None], "sift": [32, 64]}
QUERIES = [
    "format expand",
    "format table",
    "format tree",
    "format json(pretty,quote-all)",
    "select path,time.duration where time.duration>2,not mpi.rank=1 order by time.duration desc limit 2 format csv",
    "select path,count(),sum(time.duration) as Total unit sec group by path format tree",
    "select inclusive_sum(time.duration),percent_total(time.duration) group by prop:nested format json-split",
    "select mpi.rank,avg(time.duration),variance(time.duration) group by mpi.rank order by mpi.rank desc format table",
    "select scale(time.duration,2),scale(time.duration,1e3),ratio(time.duration,mpi.rank,0.5) format expand",
    "let ms=scale(time.duration,1000) if mpi.rank,last=leaf() select last,max(ms) where ms group by last format table",
    "let coarse=truncate(time.duration,10) select * where not time.duration<8 format expand",
    'format format("%[18]path% 100%% %[6r]time.duration%",title=Times)',
    'select time.duration format tree("region",column-width=12,print-globals)',
    "format folded",
]


def reader(cali, *arguments, **options):
    return cali.run("reader.cpp", *arguments, flags=["-O0"], **options)


def runtime(cali, scenario, **settings):
    return cali.run("context_tree.cpp", scenario, flags=["-O0"], **settings).stdout


@pytest.fixture
def mill():
    return write_profile("mill.cali", TIMES, grain="rye")


@pytest.mark.parametrize("scenario", ["whole", "steps"])
def test_a_query_gives_what_cali_query_does(cali, mill, scenario):
    for query in QUERIES:
        assert reader(cali, scenario, query, mill).stdout == cali.query("-q", query, mill), query
    for query in ("format expand", "format tree", "select count() format table"):
        assert reader(cali, scenario, query, SHOP).stdout == cali.query("-q", query, SHOP), query


def test_the_example(cali, mill):
    done = cali.run(ROOT / "examples" / "slowest.cpp", mill, mill, flags=["-O0"])
    assert [line.split()[0] for line in done.stdout.splitlines()] == ["region", "sift", "mill/grind/mill", "mill/grind"]
    assert row(done.stdout, "sift") == [192]


@pytest.mark.parametrize("scenario", ["whole", "databases", "threads"])
def test_files_whose_ids_differ_are_merged(cali, scenario):
    files = [write_profile(f"{n}.cali", {f"only{n}": 1, "shared": [n] * 700}) for n in range(1, 7)]
    query = "select sum(time.duration) where region=shared group by none format expand"
    assert reader(cali, scenario, query, *files).stdout == "sum#time.duration=14700.000000\n"


def test_results_are_taken_up_by_the_same_operators(cali, mill):
    other = write_profile("other.cali", {"mill": [100, 300], "sift/shake": [5, 7]})
    operators = ["variance({0})", "scale({0},3)", "ratio({0},mpi.rank)", "percent_total({0})", "avg({0})"]
    query = f"select path,{','.join(operators)},inclusive_percent_total({{0}}) group by path".format("time.duration")
    parts = [Path(f"part{n}.cali") for n in range(2)]
    for part, source in zip(parts, (mill, other), strict=True):
        part.write_text(reader(cali, "steps", query, source).stdout)
    merged = reader(cali, "steps", f"{query} format table", *parts).stdout
    assert merged == cali.query("-q", f"{query} format table", mill, other)
    assert row(merged, "mill") == pytest.approx([14850.6875, 1209, 201.5, 100 * 403 / 539, 100.75, 100 * 431 / 539])


def test_groups_stay_after_a_flush(cali, mill):
    done = reader(cali, "flush-each", "select count() group by none format expand", mill, mill)
    assert done.stdout == "count=7\ncount=14\n"


def test_a_line_is_printed_with_its_record(cali, mill):
    lines = reader(cali, "interleave", "select mpi.rank format expand", mill).stdout.splitlines()
    assert lines == [f"next: mpi.rank={rank}" for rank in "0101001"]


def test_entries_outlast_the_read_and_reading_starts_no_runtime(cali):
    write_profile("few.cali", {("a,b", "c=d"): 3}, grain="rye")
    assert reader(cali, "walk", "few.cali", CONFIG="runtime-report").stdout.splitlines() == [
        "region:c=d region:a,b time.duration=3.000000 mpi.rank=0 ",
        "grain:rye ",
        "11 nodes, initialized=0",
        "region string 1 2 1",
    ]


def test_a_written_stream_has_all_that_was_read(cali):
    done = reader(cali, "copy", SHOP)
    Path("copy.cali").write_text(done.stdout)
    assert cali.query("-e", "copy.cali") == cali.query("-e", SHOP)
    assert read("copy.cali")[1] == read(SHOP)[1]
    assert int(done.stderr) == done.stdout.count("\n")


def test_exceptions_reach_the_program_and_callbacks_may_call_back(cali, mill):
    assert reader(cali, "throwing", mill).stdout == "from a record\nfrom a group\ncount=7 \n"


@pytest.mark.parametrize(
    ("damage", "message", "count"),
    [
        (lambda text: text.replace("\n", "\r\n"), "", 7),
        (lambda text: "\ufeff\n" + text.rstrip(), "", 7),
        (lambda text: "hello\nworld\n" + text, "line 1: this line is not a Caliper record (2 problems in all)", 7),
        (lambda text: text + "\n" * 70000 + "__rec=ctx,ref=999\n", "line 70022: node 999 is not defined", 7),
        (lambda text: text[: text.rindex("data=64") + 6], "line 17: the last line is cut off", 6),
        (lambda text: text + "__rec=node,id=70,attr=21,data=x,parent=70\n", "node 70 depends on itself", 7),
    ],
)
def test_damage_is_named_and_costs_only_its_lines(cali, mill, damage, message, count):
    Path(mill).write_bytes(damage(Path(mill).read_text()).encode())
    done = reader(cali, "whole", "select count() group by none format expand", mill, status=int(bool(message)))
    assert done.stdout == f"count={count}\n" and message in done.stderr and bool(done.stderr) == bool(message)


def test_input_that_cannot_be_read(cali):
    assert "absent: No such file" in reader(cali, "whole", "", "absent", status=1).stderr
    assert reader(cali, "whole", "", ".", status=1).stderr == ".: the input cannot be read"


def test_random_damage_ends_with_a_status(cali):
    generator, text = random.Random(5), SHOP.read_bytes()
    for number in range(60):
        damaged = bytearray(text)
        for _ in range(12):
            damaged[generator.randrange(len(text))] = generator.choice(b"0123456789=,\n\\\xff")
        Path(f"{number}.cali").write_bytes(damaged)
    files, query = sorted(Path().glob("*.cali")), "select count() group by none format expand"
    assert reader(cali, "steps", query, *files, status=1).stdout == cali.try_query("-q", query, *files).stdout


def test_memory_does_not_grow_with_a_trace(cali, mill):
    text = Path(mill).read_text()
    records = "".join(line for line in text.splitlines(True) if "=ctx" in line)
    peaks = []
    for repeats in (5000, 50000):
        Path("long.cali").write_text(text + records * repeats)
        done = reader(cali, "memory", "select count() group by none format expand", "long.cali")
        assert done.stdout == f"count={7 * repeats + 7}\n"
        peaks.append(int(done.stderr))
    assert peaks[1] < peaks[0] + 2000


def test_region_profiles(cali, mill):
    assert reader(cali, "profiles", "time.duration", "", mill).stdout.splitlines() == [
        "grind=12 mill=19 sift=96 127 127",
        "grind=28 mill=31 sift=96 127 127",
        "mill=3 mill/grind=12 mill/grind/mill=16 sift=96 127 127",
        "mill=31 mill/grind=28 mill/grind/mill=16 sift=96 127 127",
    ]
    assert reader(cali, "profiles", "time.duration.ns", "loop", mill).stdout == "0 1.27e+11\n" * 4


def test_a_parsed_query_as_data(cali):
    query = """let k=scale(x,1e-3) if not y select path,sum(k) as K unit kg,z where not x<5,w=v
        group by path,z format tree(column-width=9)"""
    assert reader(cali, "describe", query).stdout.splitlines() == [
        *["let k scale 1e-3 2", "aggregate 1 sum#k", "where x 8 5", "where w 3 v", "names 3 1 2", "names 3 1 1"],
        *["sum#k: K", "sum#k: kg", "column-width: 9"],
    ]
    assert reader(cali, "describe", "select summ(x)").stderr.startswith('7: unknown operator "summ"')
    assert 'no option "colour"' in reader(cali, "describe", "format table(colour=red)").stderr


def test_a_query_that_is_made_by_hand(cali, mill):
    done = reader(cali, "by-hand", "region=mill,-mpi.rank=1,=5,time.duration>1", "10", mill)
    assert json.loads(done.stdout) == [{'a "name", where \\': "200.000000"}]
    assert '"=5" is not a condition' in done.stderr
    done = reader(cali, "by-hand", "", "ten", mill)
    assert done.stdout == "" and 'expected a number, not "ten"' in done.stderr


def test_a_database_that_the_program_fills(cali):
    done = reader(cali, "build")
    assert done.stdout.splitlines() == [
        *["tank:sump tank:north litres=70 ", "Volume 1", "depth:1.500000 tank:sump tank:north depth=2.500000 "],
        *["11", "111", "site:harbour site:quarry ", "1"],
    ]
    assert Path("logs/quarry/70.txt").read_text() == "first\nsecond\n"
    assert "Node 902 is left out" in done.stderr and "70.txt/inner: Not a directory" in done.stderr


def test_a_database_with_nodes_of_the_programs_own(cali):
    done = reader(cali, "own-nodes")
    assert done.stdout == "path=pear/twig,count=2\npath=pear,count=1\n" and "A record is left out" in done.stderr


def test_the_log(cali):
    done = reader(cali, "log")
    assert (done.stdout, done.stderr) == (
        "110\n",
        "== CALIPER: always 1\n== CALIPER: mine: open: No such file or directory\n",
    )
    assert reader(cali, "log", LOG_VERBOSITY="2", LOG_LOGFILE="log.txt").stderr == ""
    assert Path("log.txt").read_text().splitlines()[1] == "== CALIPER: at two"


@pytest.mark.parametrize("names", ["classic", "current"])
def test_the_blackboard_as_nodes(cali, names):
    assert runtime(cali, "blackboard", NAMES=names).splitlines() == [
        "/blackboard/climb climb /blackboard/climb /blackboard/climb/4 2 /blackboard/climb",
        "1111111",
        "/blackboard/climb/5 2 11",
    ]


def test_loops_and_walks_over_pulled_entries_meet_each_value_once(cali):
    assert runtime(cali, "pulled") == "inner(/outer/inner) outer() /outer/inner 0\n10 2\n"


def test_records_that_the_program_makes(cali):
    assert runtime(cali, "pushed") == "load|fruit/plums|12\nload|plums|\n||12\n"


def test_a_channels_records_pass_through_a_query_of_the_programs(cali):
    assert runtime(cali, "flushed", **CURRENT).splitlines() == [
        *["7", "path=knead/fold,count=3", "path=knead,count=3"],
        " 3,/knead 6,/knead/fold 3,",
    ]


def test_a_buffered_region_profile(cali):
    steep, brew, in_regions, total, in_loops, cleared = map(float, runtime(cali, "buffered").split())
    assert 0.02 <= steep <= brew == in_regions <= total and in_loops == cleared == 0


def test_queries_across_ranks(mpi):
    mpi.run(3, "queries.cpp", flags=["-O0"])
    assert Path("own.txt").read_text() == "path=step,least=1,most=3,all=6\n"
    assert steps("reports/run.cali") == [1, 3, 6]
    assert sorted(shell("find", ".", "-type", "f").stdout.split()) == ["./own.txt", "./reports/run.cali"]
