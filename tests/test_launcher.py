"""cali-run. See programs/launched.c."""

import os
import re
import shutil
import socket
import statistics
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from signal import SIGCONT, SIGPIPE, SIGTERM, SIGTSTP, SIGUSR1

import pytest
from gpus import NVIDIA_HEADERS
from harness import CURRENT, environment, row, shell, table, visits
from pytest import approx

CSV = ["-o", "out", "--output-format", "csv", "--"]
WHOLE = {"before": 1, "after": 1}


@pytest.fixture
def launched(cali):
    return cali.build("launched.c", linked=False)


def marked():
    return Counter(line["Function"] for line in table("out_marker_api_trace.csv"))


def test_streams_arguments_and_status_pass_through(cali):
    script = 'cat; echo "$1" >&2; exit 3'
    done = cali.launch(
        "--log-level", "error", "--marker-trace", "--", "sh", "-c", script, "sh", "-d x", input="in", status=3
    )
    assert (done.stdout, done.stderr, os.listdir()) == ("in", "-d x\n", [])


@pytest.mark.alone
def test_the_report_without_options(cali):
    report = cali.launch("-o", "job", "--", cali.build("matmul.c")).stderr
    assert "Regions" in report and cali.regions("calls")["rounds"] == 1
    report = cali.launch("-o", "job", "--", cali.build("matmul.c", "-DCALI_DISABLE", linked=False)).stderr
    assert "Regions" not in report and "multiply" in report
    busiest = cali.explained("job.cali")["functions"][0]
    assert (busiest["name"], busiest["self"]) == ("multiply", approx(0.5, abs=0.15))


@pytest.mark.alone
def test_a_recipe_for_a_program_without_annotations(cali):
    program = cali.build("matmul.c", "-DCALI_DISABLE", linked=False)
    assert "multiply" in cali.launch("--config", "sample-report,output=stdout", "--", program).stdout


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (
            "--selected-regions --collection-period 0:1:1",
            "--selected-regions and --collection-period are mutually exclusive",
        ),
        ("--collection-period 1:2", "1:2"),
        ("--collection-period 0:1:1 --collection-period-unit weeks", "weeks"),
        ("--output-format svg", "svg"),
        ("--config runtime-reprot", "runtime-report"),
        ("--stats", "needs a timeline"),
        ("--marker-trace -o %nothing%", "%nothing%"),
        ("--marker-trace -o %env{UNSET}%", "not set"),
        ("--marker-trace -d /dev/null/run", "cannot write"),
    ],
)
def test_usage_errors_come_before_the_program(cali, flags, cause):
    assert cause in cali.launch(*flags.split(), "--", "touch", "ran", status=2).stderr
    assert os.listdir() == []


def test_programs_that_cannot_be_run_or_measured(cali):
    assert "cannot run" in cali.launch("--", "./missing", status=127).stderr
    assert "linked statically" in cali.launch("--", cali.build("launched.c", "-static", linked=False), status=7).stderr
    assert "no region" in cali.launch("--marker-trace", "--", "true").stderr
    (linker,) = re.findall(r"interpreter: (.*)\]", shell("readelf", "-l", "/bin/true").stdout)
    assert "cannot be measured" not in cali.launch("--", linker, "/bin/true").stderr


def for_another_cpu(source, target):
    """Writes the header of an ELF file, with SPARC as its CPU."""
    content = Path(source).read_bytes()
    Path(target).parent.mkdir(parents=True, exist_ok=True)
    Path(target).write_bytes(content[:18] + (43).to_bytes(2, "little") + content[20:64])
    Path(target).chmod(0o755)


def test_a_program_for_another_cpu_is_named_as_such(cali, launched):
    for_another_cpu(launched, "foreign")
    done = subprocess.run([cali.tool("cali-run"), "--", "./foreign"], capture_output=True, text=True, errors="replace")
    assert "because it is a program for another CPU" in done.stderr


def test_the_library_for_another_cpu_is_passed_over(cali, launched):
    for_another_cpu(cali.prefix / "lib/libcaliper-preload.so", "moved/lib/libcaliper-preload.so")
    Path("moved/lib64").symlink_to(cali.prefix / "lib")
    Path("moved/bin").mkdir()
    shell(shutil.copy(cali.tool("cali-run"), "moved/bin"), *CSV, launched, "asks", env=environment({}), status=7)
    assert marked() == WHOLE


@pytest.mark.parametrize(
    ("scenario", "status", "expected"),
    [
        ("asks", 7, WHOLE),
        ("handles-once", -SIGTERM, {"before": 1}),
        ("passes-on", -SIGTERM, {"before": 1}),
        ("leaves-on-a-small-stack", 7, {"before": 1}),
        ("breaks-a-pipe", -SIGPIPE, {"before": 1}),
        ("quick_exit", 7, {"before": 1}),
        ("fails-to-exec", 7, WHOLE),
        ("execs", 7, {"before": 2, "after": 1}),
        ("vforks", 7, {"before": 2, "after": 2}),
        ("leaves-a-child", 7, {**WHOLE, "child": 1}),
    ],
)
def test_a_program_ends_as_it_would_alone_and_keeps_its_data(cali, launched, scenario, status, expected):
    assert subprocess.run([launched, scenario]).returncode == status
    cali.launch("--config", "spot(output=run.cali)", *CSV, launched, scenario, status=status, **CURRENT)
    assert marked() == visits() == expected


@pytest.mark.parametrize(
    ("scenario", "status"), [("sigterm", -SIGTERM), ("handler-_exit", 9), ("_exit", 7), ("exec", 7)]
)
def test_so_does_one_that_is_linked_with_the_library(cali, scenario, status):
    cali.launch("--config", "spot,output=run.cali", "--", cali.build("faults.c"), scenario, status=status, **CURRENT)
    assert visits()["before"] == (200 if scenario == "exec" else 100)


@pytest.mark.parametrize("scenario", ["_exit", "exec"])
def test_and_one_with_the_static_library(cali, scenario):
    program = cali.build("faults.c", str(cali.prefix / "lib/libcaliper.a"), "-ldl", "-lm", linked=False)
    cali.launch(*CSV, program, scenario, status=7)
    assert marked()["before"] == (200 if scenario == "exec" else 100)


def test_exec_from_a_handler_that_has_interrupted_a_mark(cali, launched):
    for _ in range(5):
        cali.launch(*CSV, launched, "execs-in-a-handler", status=7)
        assert marked()["before"] == 2


@pytest.mark.alone
def test_the_samplers_signal_stays_hidden(cali, launched):
    cali.launch("--", launched, "waits-for-any", status=7)
    assert cali.regions("calls") == WHOLE


def test_the_launcher_stops_only_with_the_program(cali):
    for script, stops in (("echo; read x", True), ("trap '' TSTP; echo; read x", False)):
        command = [cali.tool("cali-run"), "--", "sh", "-c", script]
        with subprocess.Popen(command, process_group=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as launcher:
            launcher.stdout.readline()
            os.killpg(launcher.pid, SIGTSTP)
            assert not stops or os.WIFSTOPPED(os.waitpid(launcher.pid, os.WUNTRACED)[1])
            if stops:
                launcher.send_signal(SIGCONT)
            launcher.communicate(b"\n", timeout=30)
            assert launcher.returncode == 0


def test_options_of_the_users_recipes_leave_the_timeline_alone(cali, launched):
    cali.launch("--config", "runtime-report,level=phase", *CSV, launched, "plain", status=7)
    assert marked() == WHOLE


def test_without_signal_handlers(cali, launched):
    done = cali.launch("--disable-signal-handlers", *CSV, launched, "passes-on", status=-SIGTERM)
    assert "nothing was recorded" in done.stderr and os.listdir() == []
    cali.launch("--disable-signal-handlers", *CSV, launched, "quick_exit", status=7)
    assert marked() == {"before": 1}


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_a_signal_reaches_the_program_once(cali, launched, kill):
    command, pipes = (
        [cali.tool("cali-run"), *CSV, launched, "waits"],
        dict.fromkeys(["stdin", "stdout"], subprocess.PIPE),
    )
    with subprocess.Popen(command, env=environment({}), text=True, start_new_session=True, **pipes) as launcher:
        assert launcher.stdout.readline() == "ready\n"
        kill(launcher.pid, SIGUSR1)
        time.sleep(0.5)
        assert launcher.communicate("\n")[0] == "caught 1\n"
    with subprocess.Popen(command, env=environment({}), start_new_session=True, **pipes) as launcher:
        launcher.stdout.readline()
        kill(launcher.pid, SIGTERM)
        assert launcher.wait(30) == -SIGTERM and marked() == {"before": 1}


def test_the_children_of_a_script_share_a_timeline(cali):
    cali.launch(*CSV, "sh", "-c", '"$0" 2 0; "$0" 3 0 | cat', cali.build("ticks.c"))
    ticks = Counter(line["Process_Id"] for line in table("out_marker_api_trace.csv") if line["Function"] == "tick")
    assert sorted(ticks.values()) == [2, 3]
    assert os.listdir() == ["out_marker_api_trace.csv"]


def test_names_of_files(cali, launched):
    pid = cali.launch("--marker-trace", "--", "sh", "-c", 'echo $$; exec "$0"', launched, status=7).stdout.strip()
    assert os.listdir() == [f"sh-{pid}_results.pftrace"]
    flags = ["-d", "a b/%hostname%", "-o", "%env{CASE}%-%job%-%rank%-100%%", "--output-format", "CALI,json"]
    cali.launch(*flags, "--", launched, status=7, env={"CASE": 'x,"y")', "SLURM_JOB_ID": "42"})
    assert sorted(os.listdir(f"a b/{socket.gethostname()}")) == [
        f'x,"y")-42-0-100%_results.{end}' for end in ("cali", "json")
    ]


def test_minimum_output_data(cali):
    cali.launch("--minimum-output-data", 64, *CSV, cali.build("ticks.c"), 1, 0)
    assert os.listdir() == []
    cali.launch("--minimum-output-data", 64, *CSV, cali.build("ticks.c"), 100000, 0)
    assert marked()["tick"] == 100000


def test_summary_and_statistics(cali):
    done = cali.launch("--summary", "--stats", *CSV, cali.build("ticks.c"), 37, 10)
    slices = [line for line in table("out_marker_api_trace.csv") if line["Function"] == "tick"]
    lengths = [int(line["End_Timestamp"]) - int(line["Start_Timestamp"]) for line in slices]
    main, tick = table("out_marker_api_stats.csv")
    share = 100 * sum(lengths) / (sum(lengths) + int(main["TotalDurationNs"]))
    expected = [
        37,
        sum(lengths),
        statistics.mean(lengths),
        share,
        min(lengths),
        max(lengths),
        statistics.stdev(lengths),
    ]
    assert [float(cell) for cell in list(tick.values())[1:]] == approx(expected, abs=0.01)
    assert [*list(tick.values())[1:], "tick"] in [line.replace("|", "").split() for line in done.stderr.splitlines()]


def test_nvtx_in_python(cali):
    script = """if True:
        import nvtx
        with nvtx.annotate("epoch"):
            for _ in range(3):
                with nvtx.annotate("batch", domain="other"):
                    nvtx.mark("m")"""
    report = cali.launch(
        "--config", "runtime-report(region.count,output=stdout)", *CSV, sys.executable, "-c", script
    ).stdout
    assert marked() == {"epoch": 1, "batch": 3, "m": 3}
    assert "\n  batch " in report and row(report, "batch")[-1] == 3


def test_nvtx_in_c(cali):
    cali.launch(*CSV, cali.build("markers.c", "-isystem", str(NVIDIA_HEADERS), linked=False))
    assert marked() == dict.fromkeys(["transfer", "outer", "Größe", "mark", "registered"], 1)


def test_under_mpirun(mpi, cali):
    mpi.launch(3, cali.tool("cali-run"), "--", mpi.build("messages.c"))
    assert cali.regions("calls")["sendrecv"] == 1 and len(os.listdir()) == 1
    mpi.launch(3, cali.tool("cali-run"), "--runtime-trace", *CSV, mpi.build("messages.c"))
    for start in ("out", "out.1", "out.2"):
        assert Counter(line["Function"] for line in table(f"{start}_mpi_api_trace.csv"))["MPI_Sendrecv"] == 2
