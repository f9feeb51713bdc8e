"""Config strings, specs and queries that LLNL Caliper runs: none may cost the run, or send its output elsewhere."""

import json
import os
from pathlib import Path

import pytest
from harness import CURRENT, FILES, matching, read, row, shell

COUNTS = "select count() group by path format tree"
REPORT = "runtime-report(output=stdout,region.count)"


def calls(cali, *arguments, **settings):
    """The finished run, with what the manager has answered as `answers`."""
    done = cali.run("manager_calls.cpp", *arguments, **settings)
    done.answers = Path("answers").read_text()
    os.remove("answers")
    return done


def reported(cali, query, **settings):
    return calls(cali, SERVICES_ENABLE="event,aggregate,report", REPORT_CONFIG=query, **settings)


def recipe(service, **more):
    config = {
        "CALI_REPORT_CONFIG": COUNTS,
        "CALI_MPIREPORT_CONFIG": COUNTS,
        "CALI_TEXTLOG_TRIGGER": "region",
    }
    return json.dumps({"name": "mine", "services": ["event", "aggregate", service], "config": config, **more})


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("quick", "[quick=]"),
        ('mesh="a, b",quick,mesh=c,shape( 1,(2) )', "[mesh=c][quick=][shape= 1,(2) ]"),
        ("top=left,checkpoint=never,overhead=low", "[checkpoint=never][overhead=low][top=left]"),
        ("top,checkpoint,flush.wait=x", "[checkpoint=][flush.wait=x][top=]"),
        ("selected_regions=a,rank.stats=foo,thread.stats=x", "[rank.stats=foo][selected_regions=a][thread.stats=x]"),
        ("Level=3,TOP=1,Load(5),Spot(3),Help", "[Help=][Level=3][Load=5][Spot=3][TOP=1]"),
        ("Level=high,Spot=1,LOAD=5,level=0", "[LOAD=5][Level=high][Spot=1]"),
    ],
)
def test_the_program_gets_its_own_words(cali, words, expected):
    done = calls(cali, "extra", f"{REPORT},{words}")
    assert (done.answers, done.stderr, row(done.stdout, "knead")[-1]) == (expected, "", 3)


@pytest.mark.parametrize("word", ["OUTPUT=mesh.vtk", "Output", "OutDir=mesh"])
def test_a_programs_word_never_names_the_output(cali, word):
    Path("mesh.vtk").write_text("cells")
    assert row(calls(cali, "extra", f"runtime-report,{word}").stderr, "knead")
    assert os.listdir() == ["mesh.vtk"] and Path("mesh.vtk").read_text() == "cells"


def test_what_caliper_lacks_counts_for_both(cali):
    done = calls(cali, "extra", "Runtime-Report,output=stdout,top=1,nest_threads=0")
    assert (done.answers, len(done.stdout.splitlines())) == ("[Runtime-Report=][nest_threads=0][top=1]", 2)


def test_a_wrong_default_for_what_caliper_lacks_is_a_warning(cali):
    done = calls(cali, "default", "rank.stats", "x", "add", REPORT)
    assert (done.answers, row(done.stdout, "knead")[-1]) == ("", 3) and '"x" for rank.stats' in done.stderr


@pytest.mark.parametrize("name", ["top", "overhead", "rank.stats"])
def test_a_users_option_takes_the_place_of_one_that_caliper_lacks(cali, name):
    spec = {"name": name, "type": "bool", "category": "metric", "query": {"local": "select scale(count,2) as Twice"}}
    done = calls(cali, "option", json.dumps(spec), "extra", f"runtime-report,output=stdout,{name}")
    assert (done.answers, done.stderr, row(done.stdout, "knead")[-1]) == ("", "", 6)
    assert "\n  knead" in done.stdout


@pytest.mark.parametrize("columns", [[{"title": "a"}], [{"key": "a", "width": 8}]])
def test_foreign_columns_cost_only_themselves(cali, columns):
    option = json.dumps({"name": "own", "type": "bool", "category": "metric", "columns": columns})
    spec = recipe("report", columns=columns, query=columns, categories=["metric"])
    done = calls(cali, "option", option, "recipe", spec, "add", "mine,own")
    assert (done.answers, row(done.stdout, "knead"), done.stderr.count("is left out")) == ("", [3], 3)


def test_a_program_can_turn_its_word_into_a_recipe(cali):
    done = calls(cali, "extra", "quick,output=stdout", "add", "runtime-report")
    assert done.answers == "[quick=]" and row(done.stdout, "knead")


def test_an_unknown_word_is_an_error_and_the_rest_runs(cali):
    done = calls(cali, "add", f"quick,{REPORT}")
    assert done.answers == "Unknown config or parameter: quick" and row(done.stdout, "knead")
    done = calls(cali, "parse", f"quick,{REPORT}")
    assert done.answers == "1" and "quick" in done.stderr


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ("spot(quick)", "Unknown option: quick"),
        ("output=", 'Expected a value after "output="'),
        ("node.order=maybe", 'Invalid value "maybe"'),
        ("runtime-profile,output.format=xml", 'Invalid value "xml"'),
    ],
)
def test_what_caliper_refuses_is_still_an_error(cali, part, message):
    done = calls(cali, "add", f"{REPORT},{part}")
    assert message in done.answers and not done.stdout


@pytest.mark.parametrize(
    ("part", "warning"),
    [
        ("metadata(file=absent.json,keys=host.name)", "absent.json is left out: No such file"),
        ("metadata(file=.)", ". is left out"),
        ("metadata(file=cut.json)", "cut.json is left out: parse error"),
        ("metadata(file=empty.json)", "no JSON object"),
        ("metadata(a=f(x)y)", "Expected a comma"),
        ("metadata(file=),metadata(),metadata", ""),
        ("load(empty.json)", "defines nothing"),
        ("selected_regions=a", "the option is left out"),
        ("level=9", "0 to 7"),
        ("max_column_width=30px", "so 30 is used"),
        ("max_column_width=-1", "so 0 is used"),
        ('exclude_regions="startswith(a"', "lacks"),
        ('local_query="select ("', "the option local_query is left out"),
        ('local_query="group by oven,"', ""),
        ('metadata="a=1', "never closed"),
        ("print.metadata(),calc.inclusive=2", ""),
        ("runtime-profile,output.format=json", ""),
    ],
)
def test_a_flaw_in_a_config_string_costs_only_itself(cali, part, warning):
    Path("cut.json").write_text('{"host": {')
    Path("empty.json").touch()
    config = f"{REPORT},{part}"
    for done in calls(cali, "check", config, "add", config), calls(cali, CONFIG=config):
        assert (done.answers, row(done.stdout, "knead")[-1]) == ("", 3)
        assert warning in done.stderr and done.stderr.count("== CALIPER") == bool(warning)


def test_a_missing_file_of_metadata_does_not_stop_the_tools(cali):
    assert "absent.json" in cali.launch("--config", "spot,metadata(file=absent.json)", "--", "true").stderr
    assert "aggregate" in cali.query("--explain", "spot,metadata(file=absent.json)")


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_metadata_is_spelled_as_in_caliper(cali, newline):
    facts = '{"grid": [4, 8,\n "z"], "node": {"gpus": [{"id": 0}], "tags": {}, "ghz": 2.50}}'
    Path("facts.json").write_text(facts, newline=newline)
    config = "spot(output=run.cali),metadata(file=facts.json),metadata(unset=,site=north)"
    calls(cali, "default", "metadata", "shift=late", "add", config)
    run = read("run.cali")[1]
    names = ("grid", "node.gpus", "node.tags", "node.ghz", "unset", "site", "shift")
    assert [run.get(name) for name in names] == ['[4, 8,\n "z"]', '[{"id": 0}]', "{}", "2.50", None, "north", "late"]


def test_spot_lists_the_options_that_caliper_does(cali):
    spec = (
        '[{"name": "a", "type": "bool", "category": "metric"}, {"name": "b", "type": "boolean", "category": "metric"}]'
    )
    calls(cali, "option", spec, "add", "spot(a,b,output=run.cali)")
    assert read("run.cali")[1]["spot.options"] == "a,node.order,region.count,time.exclusive"


def test_a_list_of_adiak_is_spelled_as_in_caliper(cali):
    cali.run("adiak_stand_in.c", CONFIG="spot,output=run.cali")
    assert read("run.cali")[1]["tolerances"] == "{2,0.1,2.5e-07,7.65432e+06}"


@pytest.mark.parametrize("service", ["recorder", "report", "mpireport", "textlog"])
@pytest.mark.parametrize(
    ("more", "arguments"),
    [
        ({}, ["add", "mine,output=to/file"]),
        ({}, ["default", "output", "to/file", "add", "mine"]),
        ({"categories": ["output"]}, ["add", "mine(outdir=to,output=file)"]),
        ({"options": [{"name": "output"}]}, ["default-for", "mine", "output", "to/file", "add", "mine"]),
        ({"defaults": {"output": "to/file"}}, ["add", "mine"]),
    ],
)
def test_output_reaches_each_service_of_a_users_recipe(cali, service, more, arguments):
    done = calls(cali, "recipe", recipe(service, **more), *arguments)
    assert (done.answers, done.stdout, done.stderr) == ("", "", "")
    assert os.listdir() == ["to"] and "knead" in Path("to/file").read_text()


def test_an_options_own_file_name_weighs_more_than_output(cali):
    options = [{"name": "output", "config": {"CALI_REPORT_FILENAME": "{}.txt"}}]
    calls(cali, "recipe", recipe("report", options=options), "add", "mine(output=run)")
    assert os.listdir() == ["run.txt"]


def test_an_empty_output_leaves_a_profile_its_file(cali):
    done = calls(cali, "default", "output", "", "add", "spot,runtime-report")
    (profile,) = os.listdir()
    assert matching(read(profile)[0], "path") and done.stdout.startswith("Path")


@pytest.mark.parametrize(
    "spec",
    [
        '{"name": "mine", "services": "event,trace,recorder"};',
        '{name: mi"ne", url: http://host/a, note: , services: [event,, trace, recorder,]} }',
        '{"name": "other", "alias": "first,mine", "services": ["event", "trace", "recorder"], "notes": {any words}}',
        '{"name": "mine", "services": ["event", "trace", "recorder"], "options": [{"name": "o" // why\n}, {}]}',
        '{"name": "mine", "services": ["event", "trace", "recorder"], "columns": 80, "query": [1]}',
    ],
)
def test_loose_recipes(cali, spec):
    assert calls(cali, "recipe", spec, "add", "mine,output=run.cali", **CURRENT).answers == ""
    assert len(matching(read("run.cali")[0], where={"event.end#region": "knead"})) == 3


@pytest.mark.parametrize(
    "spec",
    [
        '{"name": "other"}, {"name": "to", "category": "output", "config": {"CALI_RECORDER_FILENAME": {}}},',
        '{"name": "to", "category": "output", type: int, services: "", "config": {"CALI_RECORDER_FILENAME": "{}"}}',
        '{"name": "to", "category": "output", "config": {"CALI_RECORDER_FILENAME": "{}"}, # why\n}',
    ],
)
def test_loose_options(cali, spec):
    assert calls(cali, "option", spec, "add", "event-trace(to=run.cali)").answers == ""
    assert os.listdir() == ["run.cali"]


def test_a_spec_that_cannot_be_read_names_its_line(cali):
    assert "parse error in line 2" in calls(cali, "recipe", '{"name": "mine",\n"services"}').answers


def test_a_users_recipe_takes_the_place_of_a_built_in_one(cali):
    spec = recipe("report", name="spot")
    done = calls(cali, "recipe", spec, "add", "spot", "recipe", spec)
    assert (done.answers, row(done.stdout, "knead"), os.listdir()) == ("spot already exists", [3], [])


def test_global_recipes_serve_the_environment_too(cali):
    specs = ["global", recipe("report"), "global-controller", recipe("recorder", name="suffixed")]
    done = calls(cali, *specs, CONFIG="mine,suffixed(output=run)")
    assert (row(done.stdout, "knead"), done.stderr, os.listdir()) == ([3], "", ["run.own"])
    assert matching(read("run.own")[0], where={"path": ["bake", "knead"]})


def test_a_controller_sees_all_defaults_and_keeps_its_files_name(cali):
    calls(cali, "global-controller", recipe("recorder"), "default", "suffix", ".x", "add", "mine,output=run")
    assert os.listdir() == ["run.x"]


def test_columns_make_the_queries_of_both_levels(cali):
    column = {"as": "Twice", "operator": "sum", "of": "n", "from": "scale(count,2)", "ranks": {"max": "Most"}}
    spec = json.dumps({"name": "twice", "type": "bool", "category": "metric", "columns": [column]})
    for more, title in ("", "Twice"), (",aggregate_across_ranks", "Most"):
        report = calls(cali, "option", spec, "add", f"runtime-report,output=stdout,twice{more}").stdout
        assert report.splitlines()[0].split()[-1] == title and row(report, "knead")[-1] == 6


@pytest.mark.parametrize(
    ("query", "warning"),
    [
        ("select count() group by path format tree(path,40,true,colour)", 'no option "colour"'),
        ("select count() group by path format tree(colum-width=9)", 'did you mean "column-width"'),
        ("select count() group by path format tree(column-width=wide)", 'column-width is a number, not "wide"'),
        ('select count() group by path format tree("column-width=40",,print-globals=0)', ""),
        ("format tree select count(,) group by ,path,,", ""),
        ('"select" sum(count,) unit <n> "group" by path format tree ""', ""),
        ("select scale(count,1.0f) group by path format tree", '"1.0f" in scale is taken as 1.0'),
        ('group by path format tree select count() as "Visits', "never closed"),
    ],
)
def test_a_flaw_in_a_query_costs_only_itself(cali, query, warning):
    done = reported(cali, query)
    assert row(done.stdout, "knead") == [3]
    assert warning in done.stderr and done.stderr.count("== CALIPER") == bool(warning)


def test_an_unknown_argument_of_a_format_gets_a_warning_everywhere(cali):
    query = "select *,count() group by path format json(pretty,globals)"
    spec = recipe("mpireport", config={"CALI_MPIREPORT_CONFIG": query})
    for done in calls(cali, "recipe", spec, "add", "mine"), cali.try_query("-q", query, FILES / "shop.cali"):
        assert done.returncode == 0 and json.loads(done.stdout) and done.stderr.count('no option "globals"') == 1


def test_a_ranks_query_needs_no_operator(cali):
    queries = {"MPIREPORT_LOCAL_CONFIG": "where region=knead", "MPIREPORT_CONFIG": "select count() group by none"}
    assert calls(cali, SERVICES_ENABLE="event,trace,mpireport", **queries).stdout.split() == ["count", "3"]


@pytest.mark.parametrize(
    ("key", "query", "lacks"),
    [
        ("oven", COUNTS, "annotation"),
        ("oven", "select count() where region=knead", "annotation"),
        ("oven", "select *", "annotation"),
        ("path", "select oven,count() group by oven", "oven"),
        ("oven", "select oven,count() group by oven", None),
        ("path", COUNTS, None),
        ("*,oven", COUNTS, None),
    ],
)
def test_a_key_that_drops_what_the_report_needs_names_the_setting(cali, key, query, lacks):
    said = reported(cali, query, AGGREGATE_KEY=key).stderr
    assert f"lacks {lacks}," in said and "CALI_NAMES=current" in said if lacks else not said
    assert not reported(cali, query, AGGREGATE_KEY=key, **CURRENT).stderr


@pytest.mark.parametrize("key", ["oven", "comm.region"])
def test_so_does_one_that_drops_the_regions_from_a_file(cali, key):
    settings = {"SERVICES_ENABLE": "event,aggregate,recorder", "AGGREGATE_KEY": key}
    assert "CALI_NAMES=current" in calls(cali, **settings).stderr
    assert not calls(cali, NAMES="classic", **settings).stderr


def test_so_does_the_want_of_offsets(cali):
    query = "select max(time.offset.ns)"
    spec = recipe("report", services=["event", "timestamp", "trace", "report"], config={"CALI_REPORT_CONFIG": query})
    calls(cali, CONFIG_PROFILE="serial-trace", RECORDER_FILENAME="run.cali")
    for done in [
        calls(cali, "recipe", spec, "add", "mine"),
        cali.try_query("-q", query, "run.cali"),
        shell(cali.tool("cali2traceevent"), "run.cali"),
    ]:
        assert done.stderr.count("CALI_NAMES=current") == 1
    assert not calls(cali, "recipe", spec, "add", "mine", **CURRENT).stderr


def test_files_in_latin_1(cali):
    Path("caliper.config").write_bytes(b"# Gr\xf6\xdfe [mine]\nCALI_CONFIG=load(a.json),mine,metadata(file=a.json)")
    Path("a.json").write_bytes(recipe("recorder", defaults={"output": "run.cali"}).encode()[:-1] + b', "by": "\xe9"}')
    assert not calls(cali, CONFIG_PROFILE="mine").stderr and read("run.cali")[1]["name"] == "mine"
