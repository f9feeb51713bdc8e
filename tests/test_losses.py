"""A run's data survives SIGKILL, full disks and a cluster's file systems. See programs/steps.c and file_system.c."""

import os
import re
import shutil
import subprocess
import time
from collections import Counter
from pathlib import Path
from signal import SIGINT, SIGKILL

import pytest
from harness import CURRENT, environment, expanded, matching, read, row, shell, table, visits
from mpis import Mpi
from pytest import approx

CSV = ["-o", "out", "--output-format", "csv"]
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


@pytest.fixture
def steps(cali):
    return cali.build("steps.c")


@pytest.fixture
def cluster(cali):
    return {"LD_PRELOAD": cali.build("file_system.c", "-shared", "-fPIC", linked=False)}


@pytest.fixture
def local(tmp_path_factory):
    return tmp_path_factory.mktemp("local")


def files(folder="."):
    return sorted(str(path.relative_to(folder)) for path in Path(folder).rglob("*") if not path.is_dir())


def marked():
    return Counter(line["Function"] for line in table("out_marker_api_trace.csv"))


def ends(cali, path):
    query = "select event.end#region,count() where event.end#region group by event.end#region format expand"
    return {line["event.end#region"]: int(line["count"]) for line in expanded(cali.query("-q", query, path))}


def start(cali, local, *arguments):
    variables = {**environment(CURRENT), "TMPDIR": str(local)}
    return subprocess.Popen([cali.tool("cali-run"), *arguments], env=variables, start_new_session=True, **PIPES)


def wait_for_backups(launcher, local, count):
    """Waits until the program waits, and then for backups that were begun after that."""
    assert launcher.stdout.readline() == "ready\n"
    deadline = time.time() + 30
    for _ in range(2):
        since = time.time()
        while sum(label.stat().st_mtime > since for label in local.glob("*/backups/*/*.label")) < count:
            assert time.time() < deadline
            time.sleep(0.02)


@pytest.mark.parametrize("ending", ["kill", "killpg"])
def test_every_kind_of_output_survives_sigkill(cali, steps, local, ending):
    Path("run.cali").write_text("old")
    config = "spot(output=run.cali),event-trace(output=trace.cali),runtime-report(region.count,output=stdout)"
    with start(cali, local, "--config", config, *CSV, "--", steps, "a=3000", "open:b", "wait", ending) as launcher:
        wait_for_backups(launcher, local, 4)
        assert files() == ["run.cali"] and Path("run.cali").read_text() == "old"
        report, messages = launcher.communicate("\n", timeout=60)
    assert launcher.returncode == -SIGKILL and "last backup" in messages
    assert row(report, "a")[-1] == 3000 and row(report, "b")[0] > 0.5
    assert files() == ["out_marker_api_trace.csv", "run.cali", "trace.cali"] and len(os.listdir()) == 3
    assert marked() == {"a": 3000, "b": 1} and visits()["a"] == 6000 and os.listdir(local) == []
    assert read("run.cali")[1]["cali.end.reason"] == read("trace.cali")[1]["cali.end.reason"] == "checkpoint"


@pytest.mark.alone
def test_the_report_without_options_lacks_at_most_a_second(cali, steps):
    cali.launch("-o", "job", "--", steps, "open:work", "burn:200", "sleep:2000", "kill", status=-SIGKILL)
    # A busy machine may hold the library's thread up.
    assert cali.regions("total")["work"] > cali.explained("job.cali")["elapsed"] - 1.4
    totals = {function["name"]: function["total"] for function in cali.explained("job.cali")["functions"]}
    assert totals["burn"] == approx(0.2, abs=0.1)


def test_a_child_that_is_killed_has_its_own_file(cali, steps, local):
    with start(
        cali, local, "--config", "spot,output=run.cali", "--", steps, "a=1", "child", "b=2", "wait", "kill"
    ) as launcher:
        wait_for_backups(launcher, local, 2)
        launcher.communicate("\n", timeout=60)
    assert launcher.returncode == 0 and visits() == {"a": 1, "b": 2}
    assert re.fullmatch(r"run\.\d+\.cali run\.cali", " ".join(files()))


def test_backups_leave_a_clean_run_as_it_is(cali, steps, local):
    config = "spot(output=run.cali),runtime-report(output=stdout)"
    raw = {"SERVICES_ENABLE": "event,timer,aggregate,report", "REPORT_FILENAME": "counts"}
    raw["REPORT_CONFIG"] = "select sum(count) group by none format expand"
    arguments = ["--config", config, *CSV, "--", steps, "open:b", "a=3000", "sleep:1200", "a=1"]
    done = cali.launch(*arguments, env={"TMPDIR": str(local)}, **raw, **CURRENT)
    assert done.stdout.count("Path") == 1 and "backup" not in done.stderr and os.listdir(local) == []
    assert files() == ["counts", "out_marker_api_trace.csv", "run.cali"] and visits()["a"] == marked()["a"] == 3001
    assert Path("counts").read_text() == f"sum#count={2 * 3002}\n"


@pytest.mark.parametrize("ending", [SIGKILL, SIGINT])
def test_the_launcher_ends_while_it_converts(cali, steps, local, ending):
    os.mkfifo("out_results.json")
    with start(cali, local, "-o", "out", "-f", "json", "--", steps, "a=9000") as launcher:
        with open("out_results.json") as pipe:
            pipe.read(1)
            os.unlink("out_results.json")
            os.killpg(launcher.pid, ending)
            launcher.communicate(timeout=60)
    (left,) = files()
    assert launcher.returncode == -ending and os.listdir(local) == []
    if ending == SIGKILL:
        assert left == "out_results.json" and Path(left).read_text().count('"name":"a"') == 9000
    else:
        assert ends(cali, left) == {"a": 9000}


@pytest.mark.alone
def test_all_ranks_are_killed_with_their_launchers(mpi, cali):
    program = [mpi.build("life.c"), "late1,kill,sleep"]
    mpi.launch(3, cali.tool("cali-run"), "--config", "spot,output=run.cali", "--", *program, fails=True)
    deadline = time.time() + 30
    while len(list(Path().glob("*of3.cali"))) < 3 and time.time() < deadline:
        time.sleep(0.05)
    assert "step" in cali.query("--merge", *Path().glob("*of3.cali")) and len(files()) == 3


@pytest.mark.parametrize("offset", [300_000, 1_000_000])
def test_a_trace_that_is_killed_while_it_is_written(cali, cluster, offset):
    config = {"CONFIG": "event-trace,output=out/run.cali", **CURRENT}
    cali.run("steps.c", "old=1", **config)
    cali.run("steps.c", "a=20000", env={**cluster, "KILL_AT": str(offset)}, status=-SIGKILL, **config)
    new, old = sorted(Path("out").iterdir())
    assert re.fullmatch(r"run\.cali\.\d+\.old", old.name) and ends(cali, old) == {"old": 1}
    records, facts = read(new)
    assert new.stat().st_size == offset // 4096 * 4096 and facts["cali.end.reason"] == "incomplete"
    assert ends(cali, new) == {"a": len(records) // 2} and len(records) > offset / 100
    cali.export("-o", "out.csv", new)
    assert {line["Process_Id"] for line in table("out.csv")} == {facts["os.pid"]}


@pytest.mark.alone
def test_a_rank_that_fails_leaves_the_others_long_traces(cali, steps):
    # Only Open MPI gives the others a moment.
    failing = [":", "-n", 1, steps, "sleep:1000", "kill"]
    Mpi("openmpi", cali).launch(
        2, steps, "a=300000", "sleep:30000", *failing, fails=True, CONFIG="event-trace,output=run.cali"
    )
    assert files() == ["run.1.cali", "run.cali"] and all(ends(cali, trace)["a"] > 0 for trace in files())


def test_a_trace_that_has_grown_is_whole(cali):
    cali.run("steps.c", "old=1", CONFIG="event-trace,output=run.cali", **CURRENT)
    cali.run("steps.c", "a=5000", "flush", "b=5000", CONFIG="event-trace,output=run.cali", **CURRENT)
    text = Path("run.cali").read_bytes()
    assert files() == ["run.cali"] and visits() == ends(cali, "run.cali") == {"a": 5000, "b": 5000}
    assert text.count(b"__rec=globals") == 1 and read("run.cali")[1]["cali.end.reason"] == "exit"


def test_pages_end_with_lines_that_have_no_numbers(cali, cluster):
    config = {"SERVICES_ENABLE": "event,trace,recorder", "RECORDER_FILENAME": "out/run.cali", **CURRENT}
    cali.run("steps.c", "sets:100000", env={**cluster, "KILL_AT": "900000"}, status=-SIGKILL, **config)
    records, _ = read("out/run.cali")
    assert set(Path("out/run.cali").read_bytes()[(256 << 10) - 1 :: 4096]) == set(b"\n")
    assert len(cali.query("-e", "out/run.cali").splitlines()) == len(records) > 10000


@pytest.mark.alone
def test_checkpoints_leave_no_other_file(cali):
    config = {"CONFIG": "event-trace,output=run.cali,checkpoint=0.05", **CURRENT}
    cali.run("steps.c", "a=3000", "sleep:300", "b=3000", "sleep:600", "kill", status=-SIGKILL, **config)
    assert files() == ["run.cali"] and visits() == {"a": 3000, "b": 3000}


@pytest.mark.parametrize(
    ("recipe", "quota", "name"),
    [
        ("spot", 0, "run.cali"),
        ("spot", 0, "link.cali"),
        ("event-trace", 0, "run.cali"),
        ("event-trace", 500_000, "run.cali"),
    ],
)
def test_a_failed_close_keeps_the_old_file(cali, cluster, recipe, quota, name):
    Path("quota").mkdir()
    Path("quota/run.cali").write_text("old")
    Path("quota/link.cali").symlink_to("run.cali")
    config = {"CONFIG": f"{recipe},output=quota/{name}", **CURRENT}
    done = cali.run("steps.c", "a=9000", env={**cluster, "QUOTA": str(quota)}, **config)
    assert "quota exceeded" in done.stderr and next(Path().glob("*.cali")).name in done.stderr
    assert Path("quota/run.cali").read_text() == "old" and files("quota") == ["link.cali", "run.cali"]
    assert visits() == {"a": 9000}


@pytest.mark.parametrize(
    "command",
    [
        "cali-query -t -o quota/out_results.json trace.cali",
        "cali-export -o quota/out_results.json trace.cali",
        "cali-diff -o quota/out_results.json run.cali run.cali",
    ],
)
def test_so_it_does_for_the_tools(cali, cluster, command):
    cali.run("steps.c", "a=1", CONFIG="spot(output=run.cali),event-trace(output=trace.cali)")
    Path("quota").mkdir()
    Path("quota/out_results.json").write_text("old")
    tool, *arguments = command.split()
    done = subprocess.run([cali.tool(tool), *arguments], env={**cluster, "QUOTA": "0"}, capture_output=True, text=True)
    assert done.returncode != 0 and "quota exceeded" in done.stderr
    assert [path.read_text() for path in Path("quota").iterdir()] == ["old"]


def test_and_for_the_launchers_conversions(cali, cluster, steps):
    Path("quota").mkdir()
    Path("quota/out_results.json").write_text("old")
    # The link keeps the raw trace out of that folder.
    Path("out_results.json").symlink_to("quota/out_results.json")
    done = cali.launch("-o", "out", "-f", "json", "--", steps, "a=5", env={**cluster, "QUOTA": "0"}, status=1)
    assert "quota exceeded" in done.stderr and [path.read_text() for path in Path("quota").iterdir()] == ["old"]
    assert ends(cali, re.search(r"The data is in (\S+),", done.stderr)[1]) == {"a": 5}


@pytest.mark.alone
@pytest.mark.parametrize("habits", [["WHOLE_SECONDS"], ["WHOLE_SECONDS", "NO_ATTRIBUTES"]])
def test_names_where_times_are_whole_seconds(cali, steps, cluster, habits):
    variables = {**environment({"CONFIG": "spot,output=run.cali", **CURRENT}), **cluster, **dict.fromkeys(habits, "")}
    time.sleep(1 - time.time() % 1)
    for _ in range(2):
        shell(steps, "earlier=1", env=variables)
    assert files() == ["run.cali"]
    runs = [subprocess.Popen([steps, "a=1", "wait"], env=variables, **PIPES) for _ in range(3)]
    assert [run.stdout.readline() for run in runs] == ["ready\n"] * 3
    for run in runs:
        run.communicate("\n")
    assert len(files()) == 3 and visits() == {"a": 3}


def test_a_relative_path_is_of_the_folder_at_the_end(cali):
    Path("later").mkdir()
    config = "spot(output=run.cali),event-trace(output=trace.cali),checkpoint=0.05"
    cali.run("steps.c", "a=3000", "sleep:300", "cd:later", "b=1", CONFIG=config, **CURRENT)
    assert files() == ["later/run.cali", "later/trace.cali"]
    assert ends(cali, "later/trace.cali") == {"a": 3000, "b": 1}


def on_small_disk(cali, script, status=0):
    """Runs a script, for which the folder `small` is a file system of 1 MiB."""
    Path("small").mkdir()
    if not shutil.which("unshare") or subprocess.run("unshare -Urm mount -t tmpfs tmpfs small".split()).returncode:
        pytest.skip("there are no user namespaces")
    variables = {**environment(CURRENT), "PATH": f"{cali.prefix}/bin:/usr/bin:/bin", "STEPS": cali.build("steps.c")}
    script = f"mount -t tmpfs -o size=1m tmpfs small && {script}"
    return shell("unshare", "-Urm", "sh", "-c", script, env=variables, status=status)


FILL = "{ cat /dev/zero > small/full 2> /dev/null; true; } &&"


def test_a_file_that_is_a_mount_point_is_written_in_place(cali):
    script = """touch small/a run.cali && mount --bind small/a run.cali &&
        CALI_CONFIG=event-trace,output=run.cali $STEPS a=9000 && mkdir copy && cp small/a copy/run.cali"""
    on_small_disk(cali, script)
    assert files() == ["copy/run.cali", "run.cali"] and ends(cali, "copy/run.cali") == {"a": 9000}


@pytest.mark.parametrize("before", ["", FILL], ids=["fills", "full"])
def test_the_launcher_fails_without_its_timeline(cali, before):
    done = on_small_disk(cali, f"{before} cali-run --marker-trace -d small -- $STEPS a=20000", status=1)
    assert "timeline is missing" in done.stderr and "No space" in done.stderr and "not loaded" not in done.stderr
    assert visits() == {"a": 20000}


def test_a_full_temporary_folder(cali):
    on_small_disk(cali, f"{FILL} TMPDIR=small cali-run -o job -- $STEPS a=7")
    assert cali.regions("calls")["a"] == 7 and files() == ["job.cali"]


def test_a_trace_does_not_crowd_out_a_profile(cali):
    # The trace alone would just fit.
    script = """cd small && export CALI_CONFIG='event-trace(output=trace.cali),spot(output=run.cali)' TMPDIR=$PWD &&
        $STEPS a=5000 && size=$(stat -c %s trace.cali) && rm *.cali && head -c $((1044480 - size)) /dev/zero > rest &&
        $STEPS a=5000 && cp run.cali .."""
    on_small_disk(cali, script)
    assert matching(read("run.cali")[0], where={"path": ["a"]})
