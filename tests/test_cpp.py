"""The C++ classes, and the headers under each compiler."""

from pathlib import Path

import pytest
from harness import CURRENT, HERE, expanded, matching, need, read, row, shell, visits

STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-Wshadow", "-Wundef", "-Wconversion"]
DIALECTS = [
    (compiler, language, standard)
    for compiler in ("gcc", "clang")
    for language, standard in [("c", "c99"), ("c", "c17"), ("c++", "c++11"), ("c++", "c++20")]
]
MACROS = HERE / "programs" / "every_macro.c"


def mpi_headers():
    need("mpicc.mpich")
    return [f"-isystem{flag[2:]}" for flag in shell("mpicc.mpich", "-show").stdout.split() if flag.startswith("-I")]


def scenario(cali, *arguments, **settings):
    return cali.run("cpp_api.cpp", *arguments, **CURRENT, **settings)


@pytest.mark.parametrize(("compiler", "language", "standard"), DIALECTS)
def test_headers_and_macros_give_no_warning(cali, compiler, language, standard):
    need(compiler)
    include = cali.prefix / "include"
    headers = [path for path in include.rglob("*.h") if language == "c++" or path.name[0].islower()]
    Path("all.h").write_text("".join(f'#include "{path}"\n' for path in headers if "disabled" not in path.name))
    command = [compiler, "-fsyntax-only", "-x", language, f"-std={standard}", *STRICT, f"-I{include}", *mpi_headers()]
    for flags in (["-include", "all.h"], ["-DCALI_DISABLE"]):
        assert shell(*command, *flags, MACROS).stderr == ""


def test_changed_inline_functions_keep_away_from_those_of_earlier_headers(cali):
    Path("mixed.cpp").write_text(
        "#include <caliper/cali-manager.h>\n"
        'static_assert(sizeof(cali::SnapshotBuilder) == 24 && sizeof(cali::Entry) == 24, "");\n'
        "int f(cali::SnapshotView v, cali::Attribute a) { cali::ConfigManager m; return v.get(a).count(a.id()); }\n"
    )
    shell("c++", "-c", f"-I{cali.prefix}/include", "mixed.cpp")
    symbols = shell("nm", "-C", "mixed.o").stdout
    for name in ("Attribute::id", "Entry::count", "SnapshotView::get", "ConfigManager::ConfigManager"):
        assert f"cali::{name}[abi:v2](" in symbols


def test_each_header_stands_alone(cali):
    headers = sorted((cali.prefix / "include").rglob("*.h"))
    command = ["c++", "-fsyntax-only", "-std=c++11", *mpi_headers(), "-x", "c++"]
    assert {header.name: said for header in headers if (said := shell(*command, header).stderr)} == {}


@pytest.mark.parametrize("compiler", ["cc", "c++"])
def test_disabled_macros_need_no_library_and_evaluate_only_the_statement(cali, compiler):
    shell(compiler, "-DCALI_DISABLE", f"-I{cali.prefix}/include", MACROS, "-o", "plain")
    assert shell("./plain").stdout == "0 42\n"


def test_every_macro_nests(cali):
    assert cali.run("every_macro.c", CONFIG="spot,output=run.cali", STRICT="true").stdout == "1 42\n"
    assert ["main", "phase", "region", "exchange", "statement"] in [r.get("path") for r in read("run.cali")[0]]


def test_a_controller_measures_while_it_is_started_and_writes_when_it_goes(cali):
    assert scenario(cali, "controller").stdout == "00\ncreated counter\n10\n"
    assert visits() == {"during": 3}
    assert read("run.cali")[1]["owner"] == "counter"


def test_a_recipe_with_its_own_controller_gets_its_options(cali):
    done = scenario(cali, "own-recipe", 'tally(label=mine,exclude_regions=other,local_query="select count() as n")')
    label, *records = done.stdout.splitlines()
    assert label == "mine"
    assert [(r["region"], r["n"]) for r in expanded("\n".join(records))] == [("kept", "3")]


def test_a_recipe_can_refuse_its_options(cali):
    assert scenario(cali, "own-recipe", "tally,label=bad").stdout == "a bad label|a bad label\n"


def test_the_channels_of_a_manager_are_controlled_one_by_one(cali):
    assert scenario(cali, "manager-channels").stdout == "7 2 1\n"
    names = {path.stem: {r["region"] for r in matching(read(path)[0], "region")} for path in Path().glob("*.cali")}
    assert names == {"spot": {"both"}, "trace": {"both", "traced"}, "loose": {"traced"}}


def test_region_profile(cali):
    printed = expanded(scenario(cali, "region-profile").stdout)
    own, inclusive, loops, cleared = ({name: float(time) for name, time in times.items()} for times in printed)
    assert own["outer"] >= 0.0199 and own["inner"] >= 0.0399
    assert inclusive["outer"] == pytest.approx(own["outer"] + own["inner"], rel=1e-3)
    assert own["regions"] == pytest.approx(inclusive["outer"], rel=1e-3)
    assert own["regions"] + 0.0099 <= own["total"] < own["regions"] + 0.5
    assert "inner" not in loops and loops["outer"] == pytest.approx(own["outer"], rel=1e-3)
    assert cleared == {"regions": 0, "total": 0}


def test_async_events_are_traced_and_profiled(cali):
    done = scenario(cali, "async-events", CONFIG="event-trace(output=run.cali),runtime-report(async_events)")
    records = read("run.cali")[0]
    assert [r["region"] for r in matching(records, where={"async.begin": "flight"})] == ["send"] * 3
    ends = matching(records, where={"async.end": "flight", "region": "receive"})
    assert [int(r["event.duration.ns"]) >= 10**7 for r in ends] == [True] * 3
    (line,) = [line for line in done.stderr.splitlines() if "flight" in line]
    count, shortest, mean, longest = row(line[line.index("flight") :], "flight")
    assert count == 3 and 0.01 <= shortest <= mean <= longest


def test_attributes_entries_and_snapshots(cali):
    first, second, record = scenario(cali, "entries").stdout.splitlines()
    assert (first, second) == ("2.500000 m 11", "1 1")
    assert expanded(record) == [{"extra": "9", "depth": "2.500000"}]
