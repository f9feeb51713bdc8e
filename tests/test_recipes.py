"""Config strings: the recipes, their options, users' specs, and what a mistake gets."""

import json
import os
import re
from pathlib import Path

import pytest
from harness import CURRENT, matching, own_clock, read, row
from options import offered, with_option
from pytest import approx

# The program uses none of these, and the machine may lack them. Their own tests check what is said then.
ABSENT = re.compile("this CPU has no|OpenMP|Kokkos|CUPTI|rocprofiler-sdk|NVTX|ROCTx|to start MPI|Co-Pilot|Umpire")


# On a shared CPU, so short a run may have no sample.
@pytest.mark.parametrize(
    ("recipe", "option"),
    [pytest.param(*pair, marks=[pytest.mark.alone] * pair[0].startswith("sample")) for pair in offered()],
)
def test_every_recipe_runs_with_each_of_its_options(cali, recipe, option):
    done = cali.run("solver.cpp", "", "2", CONFIG=with_option(recipe, option), STRICT="true")
    files = [path for path in Path().rglob("*") if path.is_file()]
    warnings = [line for line in done.stderr.splitlines() if "== CALIPER" in line and not ABSENT.search(line)]
    assert len(warnings) == (
        option in ("adiak.import_categories", "overhead") or (recipe.endswith("profile") and option == "cross_query")
    )
    expected = {"sample": "main", "mpi": "no call to MPI"}.get(recipe.split("-")[0], "steps")
    assert expected in done.stdout + done.stderr + "".join(path.read_text() for path in files)
    assert all(read(path)[0] for path in files if path.suffix == ".cali")


@pytest.mark.alone
def test_loop_report(cali):
    done = cali.run("solver.cpp", "loop-report,iteration_interval=2", "10")
    iterations, seconds, slowest, fastest, mean = row(done.stdout, "steps")
    assert (iterations, seconds) == (4, approx(sum(own_clock(done).values()), rel=0.05))
    assert slowest <= mean * 1.05 and mean <= fastest
    assert row(done.stdout, "0")[0] == row(done.stdout, "2")[0] == 2


@pytest.mark.alone
@pytest.mark.parametrize("option", ["region.stats", "loop.stats", "io.bytes"])
def test_the_snapshots_of_an_option_do_not_split_a_loops_blocks(cali, option):
    done = cali.run("solver.cpp", f"loop-report,iteration_interval=2,{option}", "10")
    summary, _, blocks = done.stdout.partition("Iteration summary")
    seconds, slowest, fastest, mean = row(summary, "steps")[1:5]
    assert seconds == approx(sum(own_clock(done).values()), rel=0.05)
    # An iteration takes at least 30 ms.
    assert slowest <= mean * 1.05 and mean <= fastest <= 1 / 0.03
    assert re.findall(r"^ +(\d+) +(\d+) ", blocks, re.M) == [("0", "2"), ("2", "2")]
    assert row(blocks, "0")[1] + row(blocks, "2")[1] == approx(seconds, rel=0.05)


def test_spot_with_timeseries(cali):
    cali.run("solver.cpp", "spot,timeseries,timeseries.iteration_interval=2,output=run.cali")
    records, run = read("run.cali")
    blocks = matching(records, "block", where={"spot.channel": "timeseries", "loop": "steps"})
    assert [(r["block"], r["max#sum#loop.iterations"]) for r in blocks] == [("0", "2"), ("2", "2")]
    assert run["spot.channels"] == "regionprofile,timeseries"


def test_counts_of_regions_and_iterations(cali):
    report = cali.run("solver.cpp", "runtime-report,loop.stats,region.count").stderr
    assert 4 in row(report, "solve") and 4 in row(report, "steps")[4:]


def test_a_region_filter(cali):
    report = cali.run("solver.cpp", "runtime-report,exclude_regions=assemble").stderr
    assert "solve" in report and "assemble" not in report


def test_two_recipes_at_once(cali):
    cali.run("solver.cpp", "runtime-report(output=report.txt),event-trace(output=run.cali)", **CURRENT)
    assert row(Path("report.txt").read_text(), "solve")
    assert len(matching(read("run.cali")[0], where={"event.end#region": "solve"})) == 4


@pytest.mark.parametrize(
    "config",
    [
        "spot,output=a b.cali,metadata(size=3)",
        'metadata(size=3),output="a b.cali",spot',
        ' Spot ( Output = "a b.cali" , metadata( size = 3 ) ) ,\n',
        "spot(output=a\\ b.cali),output=other.cali,metadata(file=facts.json,keys=size)",
    ],
)
def test_spellings_of_one_config(cali, config):
    Path("facts.json").write_text('{"size": 3, "other": 4}')
    cali.run("solver.cpp", config)
    assert read("a b.cali")[1]["size"] == "3"


def test_a_users_spec_with_trailing_commas_and_derived_names(cali):
    Path("specs.json").write_text("""{
        "options": [{"name": "longest", "type": "boolean", "category": "metric", "query": [
            {"level": "local", "select": [{"expr": "any(max#time.duration.ns)", "as": "Longest"},],},
            {"level": "cross", "select": [{"expr": "any(any#max#time.duration.ns)", "as": "Longest"},],},
        ],},],
        "configs": [{"name": "plain", "services": ["event", "trace", "recorder"], "categories": ["output"],},],
    }""")
    cali.run("solver.cpp", "spot(longest,output=run.cali),plain(output=plain.cali),load(specs.json)")
    assert matching(read("run.cali")[0], "any#any#max#time.duration.ns")
    assert matching(read("plain.cali")[0], "event.end#loop")


@pytest.mark.parametrize(
    ("settings", "meant"),
    [
        ({"CONFIG": "runtime-reprot"}, "runtime-report"),
        ({"CONFIG": "runtime-report,region.cuont"}, "region.count"),
        ({"SERVICES_ENABLE": "event,trcae,recorder"}, "trace"),
        ({"CONFG": "spot"}, "CALI_CONFIG"),
    ],
)
def test_a_typo_gets_a_suggestion(cali, settings, meant):
    assert f'did you mean "{meant}"' in cali.run("solver.cpp", **settings).stderr


def test_a_manager_refuses_a_typo(cali):
    assert "runtime-report" in cali.run("solver.cpp", "runtime-reprot", status=2).stderr


def test_an_option_without_its_library_costs_only_itself(cali):
    done = cali.run("solver.cpp", "runtime-report,rocm.alloc.stats,output=stdout", ROCPROFILER_LIBRARY="/missing")
    assert row(done.stdout, "solve") and "/missing" in done.stderr


def test_explain_names_services_queries_and_files_and_creates_nothing(cali):
    text = cali.query("--explain", "spot,outdir=runs,output=a.cali")
    assert all(word in text for word in ("aggregate", "group by path", "runs/a.cali")) and not os.listdir()
    refused = cali.try_query("--explain", "spot,level=9")
    assert refused.returncode == 2 and "0 to 7" in refused.stderr


def test_a_run_describes_itself(cali):
    cali.run("solver.cpp", "spot,output=run.cali", env={"SLURM_JOB_ID": "4711"})
    run = read("run.cali")[1]
    assert (run["hostname"], run["jobid"]) == (os.uname().nodename, "4711")
    assert "solver" in run["executable"] and "output=run.cali" in run["cmdline"] and int(run["launchdate"]) > 10**9


def test_the_description_can_be_turned_off(cali):
    cali.run("solver.cpp", "runtime-profile,output.format=json-split,output=run", RUN_METADATA="false")
    assert not {"cmdline", "hostname", "launchdate"} & set(json.loads(Path("run.json").read_text()))


@pytest.mark.parametrize(("option", "merit"), [("", None), (",adiak.import_categories=1000", "0.5")])
def test_adiak_values_are_read_late_and_by_category(cali, option, merit):
    cali.run("adiak_stand_in.c", CONFIG=f"spot,output=run.cali{option}")
    run = read("run.cali")[1]
    assert run.get("merit") == merit
    assert (run.get("steps"), run["hostname"]) == ((None, os.uname().nodename) if merit else ("40", "from adiak"))
