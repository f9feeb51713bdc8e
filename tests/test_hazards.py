"""Signals, handlers, output that cannot be written, and wrong marks. See programs/hazards.c."""

import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import CURRENT, ROOT, environment, matching, read, row, shell, visits

DONE, HANDLER = 7, 9
WHOLE = {"before": 100, "after": 100}
CUT = {"before": 100, "open": 1, "after": 0}
both_recipes = pytest.mark.parametrize("recipe", ["spot", "event-trace"])

SCENARIOS = {
    **{f"signal {n.value}": (-n, CUT) for n in (signal.SIGQUIT, signal.SIGHUP, signal.SIGXCPU, signal.SIGBUS)},
    f"ignored {signal.SIGHUP.value}": (DONE, WHOLE),
    f"raise-again {signal.SIGTERM.value}": (-signal.SIGTERM, CUT),
    "overflow": (-signal.SIGSEGV, CUT),
    "overflow-in-thread": (-signal.SIGSEGV, CUT),
    "divide": (-signal.SIGFPE, CUT),
    **{f"late-fault {n.value}": (-n, CUT) for n in (signal.SIGSEGV, signal.SIGBUS)},
    "bus": (-signal.SIGBUS, CUT),
    "bad-name": (-signal.SIGSEGV, CUT),
    "corrupt-heap": (-signal.SIGABRT, CUT),
    "main-leaves-first": (0, {"before": 100, "thread": 100}),
    "recover": (DONE, WHOLE),
    "chain": (DONE, WHOLE),
    "interrupted 20000": (DONE, {**WHOLE, "spin": 20000}),
    **{f"exit-inside-flush {delay}": (HANDLER, {"before": 100}) for delay in (300, 1100, 2300, 5000)},
    "delete 400": (DONE, {**WHOLE, "thread": 25600}),
    "cancel": (DONE, WHOLE),
    "errno": (DONE, WHOLE),
    "siblings 8": (DONE, {**WHOLE, "child": 800}),
}


def provoke(cali, scenario, config="spot,output=run.cali", program="hazards.c", **options):
    return cali.run(program, *scenario.split(), CONFIG=config, **{"status": DONE, **CURRENT, **options})


@both_recipes
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_status_and_data_are_kept(cali, scenario, recipe):
    status, expected = SCENARIOS[scenario]
    provoke(cali, scenario, f"{recipe},output=run.cali", status=status)
    counts = visits()
    assert {name: counts[name] for name in expected} == expected


def test_a_trap_ends_a_static_program_with_its_data(cali):
    """It raises SIGILL on x86-64 and SIGTRAP on aarch64. Without hooks, fewer signals are handled."""
    program = cali.build("hazards.c", "-static", str(cali.prefix / "lib/libcaliper.a"), linked=False)
    status = subprocess.run([program, "trap"], env=environment({}), capture_output=True).returncode
    assert -status in (signal.SIGILL, signal.SIGTRAP)
    shell(program, "trap", env=environment({"CONFIG": "spot,output=run.cali", **CURRENT}), status=status)
    assert {name: visits()[name] for name in CUT} == CUT


@pytest.mark.parametrize(("scenario", "status", "reason"), [("left-open", DONE, "exit"), ("sigterm", -15, "SIGTERM")])
def test_the_output_says_why_the_run_ended_and_what_was_open(cali, scenario, status, reason):
    provoke(cali, scenario, "event-trace,output=run.cali", program="faults.c", status=status)
    records, run = read("run.cali")
    assert run["cali.end.reason"] == reason
    unfinished = [r["event.end#region"] for r in matching(records, "region.unfinished")]
    assert unfinished == (["open"] if status < 0 else ["inner", "outer"])


def test_signal_handlers_can_be_turned_off(cali):
    provoke(cali, "untouched", SIGNAL_HANDLERS="false")
    Path("run.cali").unlink()
    provoke(cali, "signal 15", SIGNAL_HANDLERS="false", status=-15)
    assert list(Path().iterdir()) == []


def test_there_is_no_thread_or_handler_without_a_configuration(cali):
    assert provoke(cali, "untouched", config="").stderr == ""


def test_a_blocked_output_holds_a_signal_up_only_until_the_deadline(cali):
    env = environment({"CONFIG": "event-trace,output=stdout", "SIGNAL_DEADLINE": "0.5"})
    with subprocess.Popen([cali.build("stress.c")], env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as program:
        program.stdout.read(20000)
        program.terminate()
        assert program.wait(timeout=10) == -signal.SIGTERM
        assert b"CALI_SIGNAL_DEADLINE" in program.stderr.read()


@pytest.mark.parametrize("scenario", ["mismatch", "stray-end", "bad-id", "name-null", "left-open"])
@pytest.mark.parametrize("config", ["", "spot,output=run.cali"])
def test_strict_mode_fails_a_run_with_wrong_marks(cali, scenario, config):
    assert "CALI_STRICT" in provoke(cali, scenario, config, program="faults.c", STRICT="true", status=70).stderr


def test_strict_mode_leaves_a_clean_run_alone(cali):
    assert provoke(cali, "clean", program="faults.c", STRICT="true").stderr == ""


def test_a_mismatch_names_both_regions(cali):
    first, *_ = provoke(cali, "mismatch", program="faults.c").stderr.splitlines()
    assert '"a"' in first and '"b"' in first


@pytest.mark.parametrize(
    ("scenario", "verdict"),
    [("clean", "No annotation nesting errors"), ("mismatch", ": Annotation nesting errors"), ("left-open", "inner")],
)
def test_validator(cali, scenario, verdict):
    assert verdict in provoke(cali, scenario, "", program="faults.c", SERVICES_ENABLE="validator").stderr


@both_recipes
def test_names_of_any_bytes_give_valid_utf8(cali, recipe):
    provoke(cali, "name-binary", f"{recipe},output=run.cali", program="faults.c")
    assert r"bad\xFF\xFE\x80" in Path("run.cali").read_text(encoding="utf-8")


@both_recipes
def test_a_bad_path_is_reported_at_the_start_and_the_data_is_saved(cali, recipe):
    Path("file").touch()
    at_start, at_end = provoke(cali, "clean", f"{recipe},output=file/run.cali", program="faults.c").stderr.splitlines()
    (saved,) = Path().glob("run.*.cali")
    assert "file/run.cali" in at_start and "working folder" in at_start and saved.name in at_end
    assert visits()["after"] == 100


def test_a_limit_on_file_size_does_not_kill_the_program(cali):
    done = provoke(cali, "small-files", "event-trace,output=run.cali", env={"TMPDIR": str(Path.cwd())})
    assert "File too large" in done.stderr
    assert list(Path().iterdir()) == []


def test_a_program_that_closes_all_descriptors_keeps_its_files_and_the_whole_trace(cali):
    assert provoke(cali, "close-all 100000", "event-trace,output=run.cali").stderr == ""
    assert Path("own.txt").read_text() == "the program's own"
    assert Path("run.cali").read_text().count("__rec=ctx") == 400400


def test_a_full_buffer_that_stops_counts_what_it_drops(cali):
    settings = {"SERVICES_ENABLE": "event,trace,recorder", "TRACE_BUFFER_POLICY": "stop"}
    done = cali.run("ticks.c", "200000", "0", RECORDER_FILENAME="run.cali", **settings)
    dropped = int(cali.query("-G", "-f", "%cali.dropped.snapshots%", "run.cali"))
    assert dropped + Path("run.cali").read_text().count("__rec=ctx") == 400002
    assert f"{dropped} snapshots were dropped" in done.stderr


@both_recipes
def test_a_flush_that_clears_beside_threads_loses_nothing(cali, recipe):
    provoke(cali, "flush-clear-threads 400", f"{recipe},output=run.cali", program="faults.c")
    assert len(list(Path().glob("*.cali"))) == 2
    assert (visits()["thread"], visits()["before"], visits()["after"]) == (25600, 100, 100)


@both_recipes
def test_a_library_that_is_loaded_and_unloaded(cali, recipe):
    shutil.copy(cali.build("faults.c", "-DPLUGIN", "-shared", "-fPIC"), "plugin.so")
    host = cali.build("faults.c", "-DHOST", linked=False)
    shell(host, env=environment({"CONFIG": f"{recipe},output=run.cali", **CURRENT}), status=DONE)
    assert visits()["plugin"] == 3


@pytest.mark.parametrize(
    ("variable", "inherited"),
    [
        ("OMPI_COMM_WORLD_RANK", "FLUX_TASK_RANK SLURM_PROCID"),
        ("MV2_COMM_WORLD_RANK", "SLURM_PROCID"),
        ("PMI_RANK", "MPI_LOCALRANKID FLUX_TASK_RANK PMIX_RANK SLURM_PROCID"),
        ("FLUX_TASK_RANK", "PALS_RANKID JSM_NAMESPACE_RANK PMIX_RANK PMI_RANK SLURM_PROCID"),
        ("PALS_RANKID", "SLURM_PROCID"),
        ("ALPS_APP_PE", "SLURM_PROCID"),
        ("JSM_NAMESPACE_RANK", ""),
    ],
)
def test_ranks_do_not_overwrite_each_other(cali, variable, inherited):
    for rank in "012":
        provoke(cali, "clean", program="faults.c", env={**dict.fromkeys(inherited.split(), "0"), variable: rank})
    assert sorted(path.name for path in Path().iterdir()) == ["run.1.cali", "run.2.cali", "run.cali"]


def test_the_preloaded_wrappers_know_the_same_launchers():
    def listed(file, name):
        return re.findall(
            r'"(\w+)"', re.search(rf"{name}\b[^=]*= [\[{{](.*?);", (ROOT / file).read_text(), re.DOTALL)[1]
        )

    in_library = listed("caliper-core/src/launch.rs", "RANK_VARIABLES")
    assert "PALS_RANKID" in in_library and listed("caliper-c/preload/imports.c", "rank_variables") == in_library


def test_a_rerun_replaces_its_output(cali):
    for _ in range(2):
        provoke(cali, "clean", program="faults.c")
    assert visits()["before"] == 100


@pytest.mark.parametrize(("way", "culprit"), [("exception", '"raw"'), ("break", "iteration#steps")])
def test_the_mark_that_was_skipped_is_named_and_closed(cali, way, culprit):
    done = cali.run("slips.cpp", way, status=70, CONFIG="event-trace,output=run.cali", STRICT="true", **CURRENT)
    assert culprit in done.stderr.splitlines()[0] and len(done.stderr.splitlines()) == 2
    ends = matching(read("run.cali")[0], where={"event.end#region": "after"})
    assert [(end["path"], "iteration#steps" in end) for end in ends] == [(["main", "after"], False)] * 3


def test_children_of_a_parent_that_marks_nothing_keep_their_files(cali):
    Path("run.cali").write_text("of an earlier run")
    cali.run("slips.cpp", "children", CONFIG="spot,output=run.cali", **CURRENT)
    assert visits()["after"] == 9


@pytest.mark.parametrize("recipes", ["spot,runtime-report", "runtime-report,spot"])
def test_a_report_is_not_added_to_the_file_of_another_recipe(cali, recipes):
    cali.run("slips.cpp", "none", CONFIG=f"{recipes},output=run.cali")
    (report,) = Path().glob("run.*.cali")
    assert "after" in cali.query("-e", "run.cali") and row(report.read_text(), "after")
