"""CalQL and the flags of cali-query. files/shop.cali has main, main/solve and main/écrire on two ranks."""

import itertools
import json
import random
import subprocess
from pathlib import Path

import pytest
from harness import CURRENT, FILES, expanded, read, row, shell

SHOP = FILES / "shop.cali"

ANSWERS = {
    "select count(),sum(time),min(time),max(time),avg(time) group by none": [
        {"count": 6, "sum#time": 20, "min#time": 1, "max#time": 8, "avg#time": 20 / 6}
    ],
    "select variance(time) where region=solve": [{"variance#time": 4}],
    "select path,inclusive_sum(time),percent_total(time) group by path order by percent_total#time": [
        {"path": "main", "inclusive#time": 20, "percent_total#time": 12.5},
        {"path": "main/écrire", "inclusive#time": 5.5, "percent_total#time": 27.5},
        {"path": "main/solve", "inclusive#time": 12, "percent_total#time": 60},
    ],
    "select inclusive_max(time) as m,inclusive_scale(time,2) as s group by prop:nested order by s desc limit 1": [
        {"m": 8, "s": 40}
    ],
    "select rank,ratio(bytes,time,7) as r,scale_count(10) as n where bytes group by rank order by rank desc": [
        {"rank": 1, "r": 900, "n": 10},
        {"rank": 0, "r": 350, "n": 10},
    ],
    "let b=truncate(bytes,200), x=first(bytes,rank) if rank=1 select b,x where bytes": [{"b": 0}, {"b": 400, "x": 450}],
    "let name=leaf() select name,sum(time) as t where rank>0,not bytes group by name order by t": [
        {"name": "main", "t": 1.5},
        {"name": "solve", "t": 8},
    ],
    'select path,"Own time" order by "Own time" desc limit 2': [
        {"path": "main/solve", "Own time": 8},
        {"path": "main/solve", "Own time": 4},
    ],
    "SELECT rank WHERE path=main/solve AND time>=5": [{"rank": 1}],
    "select function,count() where time<2 group by function": [{"path": "main", "count": 2}],
}


@pytest.mark.parametrize("query", ANSWERS)
def test_answers(cali, query):
    done = cali.try_query("-q", f"{query} format json", SHOP)
    assert (json.loads(done.stdout), done.stderr) == (ANSWERS[query], "")


LAYOUTS = {
    "expand": "path=main,sum#time=2.500000\npath=main/solve,sum#time=12.000000\npath=main/écrire,sum#time=5.500000\n",
    "table": "path        sum#time  \nmain         2.500000 \nmain/solve  12.000000 \nmain/écrire  5.500000 \n",
    'format("%[12r]path%|%sum#time%")': "        main|2.500000\n  main/solve|12.000000\n main/écrire|5.500000\n",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(cali, layout):
    assert cali.query("-q", f"select path,sum(time) group by path format {layout}", SHOP) == LAYOUTS[layout]


def test_a_tree_indents_children(cali):
    lines = cali.query("-q", "select sum(time) as t group by path format tree", SHOP).splitlines()
    assert [line.rstrip() for line in lines[1:]] == ["main      2.500000", "  écrire  5.500000", "  solve  12.000000"]


def test_json_split(cali):
    split = json.loads(cali.query("-q", "select path,sum(time) as t group by path format json-split", SHOP))
    rows = [dict(zip(split["columns"], values, strict=True)) for values in split["data"]]
    assert {split["nodes"][r["path"]]["label"]: r["t"] for r in rows} == {"main": 2.5, "solve": 12, "écrire": 5.5}
    assert split["cluster"] == "alder"


def test_flags_spell_a_query(cali):
    flags = ["-s", "-bytes", "--aggregate", "sum(time)", "--aggregate-key", "rank", "-S", "rank", "-t"]
    table = cali.query(*flags, "--print-attributes", "rank,sum#time", SHOP)
    assert (row(table, "0"), row(table, "1")) == ([5], [9.5])


def test_a_query_file_as_people_save_it(cali):
    Path("query.txt").write_text("select count() group by none\r\n\r\nformat expand\r\n", encoding="utf-16")
    assert cali.query("-Q", "query.txt", SHOP) == "count=6\n"


def test_globals_and_attributes(cali):
    assert expanded(cali.query("-G", "-e", SHOP, SHOP)) == [{"cluster": "alder"}] * 2
    assert "cali.attribute.name=bytes" in cali.query("--list-attributes", "-e", SHOP)


def test_rewriting_changes_nothing(cali):
    cali.query("-q", "format cali", "-o", "copy.cali", SHOP)
    assert read("copy.cali") == read(SHOP)


def test_an_unknown_attribute_gets_a_suggestion(cali):
    assert '"bytes"' in cali.try_query("-q", "select sum(bytse) format table", SHOP).stderr


def test_a_syntax_error_has_a_caret(cali):
    done = cali.try_query("-q", "select time form table", SHOP)
    *_, query, caret = done.stderr.splitlines()
    assert done.returncode == 2 and caret.index("^") == query.index("form")


def test_a_sum_that_overflows_is_an_error(cali):
    done = cali.try_query("-q", "select sum(bytes)", stdin=SHOP.read_text().replace("=450", f"={2**63 - 1}"))
    assert done.returncode == 1 and "overflow" in done.stderr


def test_json_stays_json(cali):
    cali.run("faults.c", "numbers", status=7, CONFIG="event-trace,output=run.cali")
    records = json.loads(cali.query("-j", "run.cali"), parse_constant=pytest.fail)
    assert {1e-20, 0.1234567890123456} <= {float(r["x"]) for r in records if r.get("x")}


@pytest.mark.parametrize("names", [{}, CURRENT], ids=str)
@pytest.mark.parametrize("key", ["region", "function"])
def test_one_query_serves_both_generations_of_names(cali, names, key):
    cali.run("parcels.cpp", CONFIG="event-trace,output=run.cali", **names)
    table = cali.query(
        "-q", f"select {key},count() where event.end#{key}=deliver group by {key} format table", "run.cali"
    )
    assert row(table, "deliver") == [11]


@pytest.mark.parametrize("topic", ["calql", "let", "select", "format", "configs", "services", "spot", "trace"])
def test_help_topics(cali, topic):
    assert len(cali.query(f"--help={topic}").splitlines()) > 3


def test_the_manual_and_the_completions_are_installed(cali):
    for path in ("man/man1/cali-query.1", "bash-completion/completions/cali-query"):
        assert "--list-globals" in (cali.prefix / "share" / path).read_text().replace("\\-", "-")


def test_cali_stat_counts_records(cali):
    header, counts = shell(cali.tool("cali-stat"), SHOP).stdout.splitlines()[1:3]
    assert dict(zip(header.split(), counts.split(), strict=True))["Snapshots"] == "6"


NUMBERS = "__rec=node,id=20,attr=8,data=a,parent=1\n__rec=node,id=21,attr=8,data=b,parent=1\n"


def test_of_two_values_in_one_record_the_first_counts(cali):
    records = NUMBERS + "__rec=ctx,attr=20=20,data=1=2\n"
    assert cali.query("-q", "select sum(a) group by none format expand", stdin=records) == "sum#a=1\n"


def test_sorting_leaves_the_order_of_columns_alone(cali):
    records = NUMBERS + "__rec=ctx,attr=20,data=1\n__rec=ctx,attr=21,data=2\n"
    for direction in ("asc", "desc"):
        assert cali.query("-q", f"select * order by b {direction} format table", stdin=records).split()[:2] == [
            "a",
            "b",
        ]


def test_json_takes_a_list_of_attributes(cali):
    assert json.loads(cali.query("--json=b", stdin=NUMBERS + "__rec=ctx,attr=20=21,data=1=2\n")) == [{"b": 2}]


def test_a_path_is_the_same_in_both_generations(cali):
    for names in ("classic", "current"):
        cali.run("solver.cpp", f"spot,output={names}.cali", NAMES=names)
    for files in (["classic.cali", "current.cali"], ["current.cali", "classic.cali"]):
        counts = cali.query("-q", "select count() where path group by path format expand", *files).split()
        assert len(counts) > 3 and set(counts) == {"count=2"}


def test_a_path_is_one_group_whatever_the_properties_of_its_attributes(cali):
    for file, name, properties, region in [
        ("a", "region", 256, "x"),
        ("b", "region", 276, "y"),
        ("c", "function", 256, "y"),
    ]:
        Path(file).write_text(
            f"__rec=node,id=20,attr=10,data={properties},parent=3\n__rec=node,id=21,attr=8,data={name},parent=20\n"
            f"__rec=node,id=22,attr=21,data={region}\n__rec=ctx,ref=22\n"
        )
    for files in itertools.permutations("abc"):
        counts = cali.query("-q", "select count() group by path format expand", *files).split()
        assert sorted(counts) == ["count=1", "count=2"], files


@pytest.mark.parametrize("seed", range(12))
def test_files_that_begin_alike_read_together_as_they_do_apart(cali, seed):
    choice = random.Random(seed)
    lines = ["__rec=node,id=20,attr=10,data=256,parent=3\n", "__rec=node,id=21,attr=8,data=region,parent=20\n"]
    for id in range(22, 70):
        parent = f",parent={choice.randrange(22, id)}" if id > 22 else ""
        lines += [f"__rec=node,id={id},attr=21,data=r{id}{parent}\n"]
        lines += [f"__rec=ctx,ref={id}\n"] * (choice.random() < 0.3)
    files = []
    for number in range(12):
        one, other = choice.sample(range(len(lines)), 2)
        changed = list(lines)
        # A node that comes late or twice, another value, and a line that is wrong.
        match choice.randrange(6):
            case 0:
                changed.insert(other, changed.pop(one))
            case 1:
                changed.insert(other, changed[one].replace("=r", "=again"))
            case 2:
                changed[one] = changed[one].replace("=r", "=other")
            case 3:
                changed[one] = changed[one].replace("attr", "atr")
        lines = choice.choice([lines, changed])
        Path(str(number)).write_text("".join(changed)[: choice.choice([None, None, -3])])
        files += [str(number)] * choice.randrange(1, 3)
    command = [cali.tool("cali-query"), "-e"]
    together, *apart = (
        subprocess.run([*command, *some], capture_output=True, text=True) for some in [files, *zip(files)]
    )
    assert together.stdout == "".join(done.stdout for done in apart)
    assert together.stderr == "".join(done.stderr for done in apart)


def test_a_displayed_name_with_two_units_gets_a_warning(cali):
    for unit in ("sec", "nsec"):
        query = f"select sum(a) as time unit {unit} group by none format cali"
        Path(unit).write_text(cali.query("-q", query, stdin=NUMBERS + "__rec=ctx,attr=20,data=1\n"))
    assert "in sec with sum#a in nsec" in cali.try_query("-q", "select sum(time)", "sec", "nsec").stderr
