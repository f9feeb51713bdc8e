"""The one file that cali-run and the recipe overview keep of a run. See programs/children.c."""

import os
import subprocess
from pathlib import Path

import hatchet
import pytest
import thicket
from harness import CURRENT, environment, matching, own_clock, read, shell
from pytest import approx


def script(cali, text, *flags, status=7):
    """The report of a script in which $0 is the program."""
    cali.launch("-o", "job", *flags, "--", "sh", "-c", text, cali.build("children.c", linked=False), status=status)
    return cali.explained("job.cali")


def totals(report):
    return {function["name"]: function["total"] for function in report["functions"]}


def test_what_is_printed_is_what_cali_report_prints(cali):
    printed = cali.launch("--", cali.build("ticks.c"), 3, 0).stderr
    (name,) = os.listdir()
    assert name.startswith("ticks") and cali.report(name).stdout in printed
    assert f"wrote {name}" in printed and cali.regions("calls")["tick"] == 3


@pytest.mark.parametrize("names", [{}, CURRENT, {"CALIPER_ATTRIBUTE_DEFAULT_SCOPE": "process"}], ids=str)
def test_the_same_from_a_linked_program(cali, names):
    printed = cali.run("ticks.c", 3, 0, CONFIG="overview", **names).stderr
    (name,) = os.listdir()
    assert cali.report(name).stdout in printed and name in printed
    assert cali.regions("calls")["tick"] == 3
    assert cali.run("ticks.c", 3, 0, CONFIG="overview,output=quiet,print.report=false").stderr == ""
    cali.run("ticks.c", 3, 0, CONFIG="overview,output=page.html")
    assert Path("page.html").read_text().startswith("<!DOCTYPE") and read("quiet.cali")[1]["cali.overview"] == "1"


def test_names_of_the_file(cali):
    cali.launch("-o", "job.cali", "--", "true")
    cali.launch("-o", "job", "--", "true")
    cali.launch("-d", "a b", "-o", "%tag%", "--", "true")
    assert (sorted(os.listdir()), os.listdir("a b")) == (["a b", "job.cali"], ["true.cali"])
    pid = cali.launch("-o", "job", "--", "sh", "-c", "sleep 0.02; echo own > job.cali; echo $$").stdout.strip()
    assert Path("job.cali").read_text() == "own\n" and cali.explained(f"job.{pid}.cali")["elapsed"] > 0.02


def test_a_program_that_writes_nothing_has_its_cpu_time(cali):
    cali.launch("-o", "job", "--memory", "--", cali.build("children.c", "-static", linked=False), "second", status=7)
    assert cali.explained("job.cali")["time"]["compute"] > 0.15 and "--memory" not in cali.report("job.cali").stdout


def test_the_command_keeps_its_commas(cali):
    cali.launch("-o", "job", "--", "echo", "a,b", "c")
    assert cali.explained("job.cali")["command"] == "echo a,b c"


def test_time_before_a_clear_is_in_no_part(cali):
    cali.run("children.c", "clears", flags=["-DFLUSHES"], status=7, CONFIG="overview,output=part")
    later = cali.explained("part.1.cali")
    assert sum(later["time"].values()) < later["elapsed"] - 0.25


def test_a_folder_that_cannot_be_written_does_not_cost_the_run(cali):
    done = shell(cali.tool("cali-run"), "--", "true", cwd="/proc", env={**environment({}), "TMPDIR": os.getcwd()})
    (name,) = os.listdir()
    assert "elapsed" in done.stderr and name in done.stderr and cali.explained(name)["command"] == "true"


def test_options_of_the_recipe_keep_one_file(cali):
    found = script(cali, '"$0" busy; "$0" busy', "--config", "overview,sample.frequency=50,metadata(case=a)")
    assert (found["samples"]["frequency"], read("job.cali")[1]["case"], os.listdir()) == (50, "a", ["job.cali"])


def test_a_program_with_an_earlier_library_has_a_report(cali):
    """Such a library does not read CALI_RUN_CHANNELS."""
    found = script(cali, f'CALI_RUN_CHANNELS= {cali.build("ticks.c")} 3 0; CALI_RUN_CHANNELS= "$0" first')
    assert cali.regions("calls")["tick"] == 3 and "first" in totals(found)


@pytest.mark.alone
def test_short_children_go_without_the_library(cali):
    found = script(cali, 'i=0; while [ $((i += 1)) -le 1100 ]; do /bin/true $i; done; "$0"; "$0" short')
    rows = matching(read("job.cali")[0], "process.command")
    assert sum(process["count"] for process in found["processes"]) == 1103 and len(rows) <= 1003
    assert sum(process["cpu"] for process in found["processes"]) == approx(found["cpu"], rel=0.4)
    assert sum(found["time"].values()) == approx(found["elapsed"]) and not found["warnings"]


@pytest.mark.alone
@pytest.mark.parametrize("text", ['"$0" first; "$0" second', '"$0" execs; exit 7', '"$0"; "$0" first; "$0" forks'])
def test_each_second_of_a_tree_counts_once(cali, text):
    found = script(cali, f"sleep 0.3; {text}")
    functions = totals(found)
    assert (functions["first"], functions["second"]) == (approx(0.3, abs=0.07), approx(0.2, abs=0.07))
    busiest = sorted((process["cpu"] for process in found["processes"]), reverse=True)
    assert busiest[:2] == approx([0.3, 0.2], abs=0.07)
    assert found["time"]["compute"] == approx(0.55, abs=0.15) and found["time"]["blocked"] > 0.2
    assert sum(found["time"].values()) == approx(found["elapsed"])
    assert sum(wait["time"] for wait in found["waits"] if "wait" in (wait["call"] or "")) < 0.1


@pytest.mark.alone
def test_a_brief_child_of_a_fork_keeps_its_samples(cali):
    """It is sampled from 10 ms of its 35 on, and ends before the collection after the parent's first is due."""
    cali.launch("-o", "job", "--", cali.build("children.c", linked=False), "forks-briefly", status=7)
    assert totals(cali.explained("job.cali"))["brief"] == approx(0.025, abs=0.011)


def test_a_late_start_disturbs_nothing(cali):
    """The run without arguments is a short one."""
    each = "for i in $(seq 16); do $0; $0 $i ends; [ $? = 7 ] || exit 1; done"
    found = script(cali, f"{each}; for i in 1 2 3 4; do $0; $0 busy; [ $? = 7 ] || exit 1; done; $0 busy-child")
    assert sum(process["command"].endswith(" ends") for process in found["processes"]) == 16


def test_a_child_that_needs_one_thread_has_one(cali):
    command = "for i in 1 2 3; do unshare --user true; echo $?; done"
    assert cali.launch("--", "sh", "-c", command).stdout == shell("sh", "-c", command).stdout


@pytest.mark.alone
def test_a_static_child_is_pointed_out(cali):
    found = script(cali, f"{cali.build('children.c', '-static', linked=False)} first; exit 7")
    assert "could not be measured" in found["warnings"][0] and found["time"]["compute"] == approx(0.3, abs=0.1)


@pytest.mark.alone
def test_a_killed_program_has_its_last_backup(cali):
    found = script(cali, '"$0" first; sleep 0.5; kill -9 $$', status=-9)
    assert "SIGKILL" in found["warnings"][0] and "first" in totals(found)


@pytest.mark.alone
@pytest.mark.parametrize("text", ['CALI_RUN_CHANNELS= exec "$0" first', 'exec "$0" killed'])
def test_time_without_samples_is_not_called_blocked(cali, text):
    """The program only computes, and shares its core with another."""
    core = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    program = cali.build("children.c", linked=False)
    with subprocess.Popen([*core, "sh", "-c", "while :; do :; done"]) as rival:
        try:
            cali.launch("-o", "job", "--", *core, "sh", "-c", text, program, status=-9 if "killed" in text else 7)
        finally:
            rival.kill()
    found = cali.explained("job.cali")
    assert found["time"]["blocked"] < 0.3 * found["elapsed"] and found["time"]["compute"] > 0.25


@pytest.mark.alone
def test_a_killed_child_is_named_and_has_its_time(cali):
    found = script(cali, 'sleep 0.3; "$0" lingers; exit 7')
    assert any("ends at a backup" in warning for warning in found["warnings"]) and found["time"]["compute"] > 0.22


@pytest.mark.alone
def test_hatchet_thicket_and_cali_diff_read_it(cali):
    runs = [cali.launch("-o", ms, "--", cali.build("solver.cpp"), "", ms) for ms in ("5", "25")]
    frame = hatchet.GraphFrame.from_caliperreader("25.cali")
    solve = frame.dataframe[frame.dataframe["name"] == "solve"]
    assert list(solve["Region's time"]) == approx([own_clock(runs[1])["solve"]], rel=0.1)
    assert frame.dataframe["time"].sum() == approx(cali.explained("25.cali")["elapsed"], rel=0.2)
    assert len(thicket.Thicket.from_caliperreader(["5.cali", "25.cali"], disable_tqdm=True).metadata) == 2
    assert "solve" in cali.diff("5.cali", "25.cali").stdout
    script(cali, 'exec "$0" first')
    frame = hatchet.GraphFrame.from_caliperreader("job.cali").dataframe
    assert frame[frame["name"] == "first"]["CPU time"].sum() == approx(0.3, abs=0.1)


@pytest.mark.parametrize("way", ["launched", "linked", "around mpirun"])
def test_a_job_has_one_file_with_the_means_of_its_ranks(cali, mpi, way):
    launcher, program = [cali.tool("cali-run"), "-o", "job", "--"], [mpi.build("life.c"), "plain"]
    if way == "around mpirun":
        printed = mpi.launch(3, *program, around=launcher).stderr
    else:
        settings = {"CONFIG": "overview,output=job"} if way == "linked" else {}
        printed = mpi.launch(3, *([] if settings else launcher), *program, **settings).stderr
    found = cali.explained("job.cali")
    assert (os.listdir(), printed.count("Where the elapsed time went"), found["rank_count"]) == (["job.cali"], 1, 3)
    assert cali.regions("calls")["step"] == 2 and sum(found["time"].values()) == approx(found["elapsed"])
    assert sorted(process["rank"] for process in found["processes"] if process["rank"] is not None) == [0, 1, 2]
    assert max(process["elapsed"] for process in found["processes"]) <= found["elapsed"] + 1e-6
    assert not any("orte" in (wait["call"] or "") for wait in found["waits"] if wait["part"] == "mpi")


def test_ranks_that_cannot_meet_are_still_one_job(cali, mpi):
    mpi.launch(3, mpi.build("life.c"), "abort", around=[cali.tool("cali-run"), "-o", "job", "--"], fails=True)
    found = cali.explained("job.cali")
    ranks = [process["rank"] for process in found["processes"] if process["rank"] is not None]
    lacks_some = any("Of the 3 ranks" in warning for warning in found["warnings"])
    assert (found["rank_count"], lacks_some) == (len(ranks), len(ranks) < 3)
    assert sum(found["time"].values()) == approx(found["elapsed"])


def test_a_killed_rank_has_its_last_backup(cali, mpi):
    """Each is killed once a backup has its region."""
    wait = 'for i in $(seq 100); do grep -rqs "data=ste[p]" "${CALI_RUN_LOG%/*}" && break; sleep 0.1; done'
    killer = f"LD_PRELOAD= sh -c '{wait}; sleep 0.1; kill -9 $0' $$"
    killed = ["sh", "-c", f'{killer} & exec "$0" sleep', mpi.build("life.c")]
    mpi.launch(2, *killed, around=[cali.tool("cali-run"), "-o", "job", "--"], fails=True)
    assert any("steps" in region["path"] for region in cali.explained("job.cali")["regions"])
