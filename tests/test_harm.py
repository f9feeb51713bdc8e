"""The library takes nothing that the program can miss: no stack, descriptor, thread, lock or memory. See habits.c."""

import os
import re
import signal
import tempfile
from pathlib import Path

import pytest
from harness import CURRENT, environment, need, read, row, shell

TRACE = "event-trace,output=run.cali"
PROFILE = "runtime-profile,output=run.cali"
EVERYTHING = (
    "spot(output=run.cali,io.bytes,alloc.stats,checkpoint=0.05),event-trace(output=trace.cali),"
    "sample-profile(callpath,source.location,sample.frequency=500,output=samples.cali)"
)


def unmarked(cali):
    return cali.build("habits.c", "-DUNMARKED", "-Wl,-z,now", linked=False)


def run(cali, *arguments, launched=False, status=0, before=(), env=(), **settings):
    launcher = [cali.tool("cali-run"), "--"] if launched else []
    variables = environment({**CURRENT, **settings}) | dict(env)
    command = [*before, *launcher, cali.build("habits.c", "-Wl,-z,now"), *arguments]
    return shell(*command, env=variables, status=status, timeout=60)


def ends(cali, name, file="run.cali"):
    found = cali.query("-q", f"select count() where event.end#region={name} group by none format expand", file)
    return int(found.partition("=")[2] or 0)


both_ways = pytest.mark.parametrize("launched", [False, True], ids=["linked", "launched"])


@both_ways
@pytest.mark.parametrize("leaving", ["exit", "_exit", "exec", "fork"])
@pytest.mark.parametrize("stack", ["small_thread", "small_fiber", "small_signal_stack"])
def test_16_kib_of_stack_are_enough(cali, stack, leaving, launched):
    done = run(cali, stack, leaving, launched=launched, CONFIG=EVERYTHING)
    assert "managed" in done.stdout and "never begun" in done.stderr
    assert ends(cali, "work", "trace.cali") == 3


def test_our_threads_do_not_take_the_programs_size_of_stack(cali):
    run(cali, "small_default_stacks", CONFIG=EVERYTHING)
    assert ends(cali, "work", "trace.cali") == 3


def test_16_kib_are_enough_for_call_paths_at_each_mark(cali):
    services = "event,timer,callpath,symbollookup,cpuinfo,memstat,memusage,pthread,textlog,trace,recorder"
    run(cali, "small_thread", SERVICES_ENABLE=services, RECORDER_FILENAME="run.cali", TEXTLOG_TRIGGER="region")
    assert ends(cali, "work") == 3


def test_the_library_needs_no_executable_stack(cali):
    for program in (cali.prefix / "lib/libcaliper.so", cali.build("habits.c", "-l:libcaliper.a", "-lm")):
        assert re.search(r"GNU_STACK.* RW ", shell("readelf", "-lW", program).stdout)


@both_ways
@pytest.mark.parametrize("habit", ["reopen_input", "reopen_input clear", "count_descriptors", "set_time_zone"])
def test_the_program_prints_what_it_does_alone(cali, habit, launched):
    config = EVERYTHING.replace("output=trace.cali", "checkpoint=0.05")
    alone = shell(unmarked(cali), *habit.split()).stdout
    assert run(cali, *habit.split(), launched=launched, CONFIG=config).stdout == alone


@pytest.mark.parametrize("flags", [[], ["-l:libcaliper.a", "-lm"]], ids=["shared", "static"])
def test_call_paths_read_no_object_through_a_descriptor_of_the_program(cali, flags):
    need("strace")
    program = cali.build("habits.c", "-Wl,-z,now", *flags)
    tracer = ["strace", "--seccomp-bpf", "-ff", "-o", "calls", "-e", "trace=openat,close_range,unshare,execve"]
    shell(*tracer, program, "reopen_input", env=environment({"CONFIG": EVERYTHING}))
    threads = [path.read_text() for path in Path().glob("calls.*")]
    sharing = [calls for calls in threads if not re.search("UNSHARE|unshare|execve", calls)]
    assert sharing and not any("/exe" in calls or "libcaliper" in calls for calls in sharing)


@pytest.mark.parametrize(("zone", "offset"), [("JST-9", "+0900"), ("XXX3:30", "-0330"), ("nowhere", "+0000")])
def test_times_are_local(cali, zone, offset):
    run(cali, "set_time_zone", env={"TZ": zone}, SERVICES_ENABLE="env,event,trace,recorder")
    (file,) = Path().glob("*.cali")
    start = read(file)[1]["env.starttime"]
    assert start.endswith(offset)
    assert abs(int(shell("date", "-d", start, "+%s").stdout) - file.stat().st_mtime) < 60
    assert file.name[:6] == shell("date", "-d", start, "+%y%m%d", env={"TZ": zone}).stdout.strip()


@pytest.mark.parametrize(
    "habit", ["close_stdout", "close_all", "use_up_descriptors", "forbid_descriptors", "switch_without_descriptors"]
)
@both_ways
def test_the_trace_is_whole_whatever_becomes_of_descriptors(cali, habit, launched):
    run(cali, habit, launched=launched, CONFIG=TRACE)
    assert ends(cali, "work") == 200_000


def test_and_without_threads_it_takes_no_closed_stream(cali):
    run(cali, "close_stdout", CONFIG=TRACE, SIGNAL_HANDLERS="false")
    assert ends(cali, "work") == 200_000


@pytest.mark.parametrize("handlers", ["true", "false"])
@pytest.mark.parametrize("habit", ["close_streams", "reuse_streams"])
def test_reports_reach_the_streams_of_the_start(cali, habit, handlers):
    done = run(cali, habit, CONFIG="runtime-report,runtime-report(output=stdout)", SIGNAL_HANDLERS=handlers)
    assert row(done.stdout, "work") and row(done.stderr, "work")
    if habit == "reuse_streams":
        assert "never begun" in done.stderr
        assert [Path(name).read_text() for name in ("one.dat", "two.dat")] == ["1\n", "2\n"]


@pytest.mark.parametrize("config", ["", "runtime-report,runtime-report(output=stdout)"])
@pytest.mark.parametrize("when", ["before", "after"])
def test_nothing_is_written_to_files_of_data(cali, when, config):
    run(cali, "reuse_streams", when, CONFIG=config)
    assert [Path(name).read_text() for name in ("one.dat", "two.dat")] == ["1\n", "2\n"]


def test_a_stream_that_is_redirected_before_the_start_gets_the_report(cali):
    assert run(cali, "redirect_first", CONFIG="runtime-report").stderr == ""
    assert row(Path("log.txt").read_text(), "work")


@pytest.mark.parametrize(("way", "config"), [("fork", "runtime-report"), ("exec", PROFILE)])
def test_a_daemon_lets_go_of_its_pipes(cali, way, config):
    try:
        assert run(cali, "become_daemon", way, CONFIG=config).stdout == ""
    finally:
        Path("stop").touch()


def test_a_signal_ends_a_flush_that_waits_for_ever(cali):
    os.mkfifo("run.cali")
    run(cali, "flush_until_alarm", status=-signal.SIGALRM, CONFIG=TRACE, SIGNAL_DEADLINE="0.2")


def test_a_process_that_gives_up_its_rights_is_written_once(cali):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        run(cali, "give_up_rights", launched=True, CONFIG=f"event-trace,output={folder}/run.cali")
        assert os.listdir(folder) == ["run.cali"] and ends(cali, "work", f"{folder}/run.cali") == 2


@both_ways
def test_a_child_does_not_wait_for_the_dynamic_linkers_lock(cali, launched):
    assert run(cali, "fork_beside_loader", launched=launched, CONFIG=EVERYTHING).stdout == "0 failed\n"


@both_ways
@pytest.mark.parametrize("habit", ["drop_privileges", "switch_users", "enter_namespace"])
def test_our_threads_do_not_upset_changes_of_identity(cali, habit, launched):
    alone = shell(unmarked(cali), habit, status=-signal.SIGTERM).stdout
    config = "event-trace(output=stdout),sample-report"
    done = run(cali, habit, launched=launched, status=-signal.SIGTERM, CONFIG=config)
    assert done.stdout.startswith(alone)
    Path("run.cali").write_text(done.stdout.removeprefix(alone))
    assert ends(cali, "work") == 200_000


@pytest.mark.alone
def test_nor_do_frequent_ones_put_checkpoints_off(cali):
    run(cali, "switch_users", "kill", status=-signal.SIGKILL, CONFIG=f"{PROFILE},checkpoint=0.1")
    assert "data=work" in Path("run.cali").read_text()


@pytest.mark.parametrize("marks", ["", "marks"])
def test_children_without_fork_handlers_go_on(cali, marks):
    done = run(cali, "fork_without_handlers", marks, CONFIG=EVERYTHING.replace("0.05", "0.5"))
    assert done.stdout == "0 failed\n" and ("not measured" in done.stderr) == bool(marks)


@pytest.mark.parametrize(("deed", "status"), [("crash", -signal.SIGSEGV), ("signal", -signal.SIGSEGV), ("mark", 0)])
@pytest.mark.parametrize("habit", ["fork_with_handler", "end_beside_fork"])
def test_a_fork_under_way_does_not_keep_the_run_from_being_written(cali, habit, deed, status):
    done = run(cali, habit, deed, status=status, CONFIG=f"{TRACE},checkpoint=0.05", SIGNAL_DEADLINE="50")
    assert ends(cali, "work") == 1 and "DEADLINE" not in done.stderr


@pytest.mark.parametrize("names", ["few", "many"])
@pytest.mark.parametrize("config", ["", f"{PROFILE},checkpoint=0.01", "event-trace,trace.io,output=run.cali"])
@pytest.mark.parametrize("scope", ["thread", "process"])
def test_a_stopped_thread_stops_no_other(cali, scope, config, names):
    run(cali, "stop_the_world", names, CONFIG=config, CALIPER_ATTRIBUTE_DEFAULT_SCOPE=scope)
    if config and scope == "thread":
        assert len(set(re.findall(r"data=collection\d+", Path("run.cali").read_text()))) == 200


@pytest.mark.parametrize("names", ["known", "new"])
@pytest.mark.parametrize("services", ["", ",cpuinfo"], ids=["quick", "general"])
def test_marks_go_on_after_a_jump_out_of_one(cali, services, names):
    run(cali, "time_out", names, SERVICES_ENABLE=f"event,timer,trace,recorder{services}", RECORDER_FILENAME="run.cali")
    assert ends(cali, "work") == 1000 and "cali.dropped" not in cali.query("-G", "-e", "run.cali")


def test_a_thread_that_has_jumped_out_keeps_its_data(cali):
    for _ in range(3):
        run(cali, "time_out_on_thread", CONFIG=TRACE)
        assert ends(cali, "work") == 1000


@pytest.mark.parametrize("scope", ["thread", "process"])
@pytest.mark.parametrize("kind", ["regions", "depth", "values", "replaced", "attributes"])
def test_names_past_the_limit_are_counted_and_the_rest_is_right(cali, kind, scope):
    settings = {"MEMORY_LIMIT": "1", "CALIPER_ATTRIBUTE_DEFAULT_SCOPE": scope, "CONFIG": TRACE}
    done = run(cali, "endless", kind, env={"ROUNDS": "20000"}, **settings)
    (warning,) = done.stderr.splitlines()
    assert "CALI_MEMORY_LIMIT" in warning
    assert ends(cali, "main") == 1 and ends(cali, "work") == 2
    assert cali.query("-q", "select count() where region.unfinished group by none format expand", "run.cali") == ""
    dropped = int(re.search(r"cali.dropped.marks=(\d+)", cali.query("-G", "-e", "run.cali"))[1])
    if kind == "depth":
        assert ends(cali, "deeper") + dropped == 20000
    assert 10000 < dropped <= 40000


@pytest.mark.parametrize(
    ("kind", "config"),
    [("regions", PROFILE), ("regions", "runtime-report,output=run.cali"), ("regions", TRACE), ("keys", "")],
)
def test_so_it_is_when_the_system_refuses_memory(cali, kind, config):
    keyed = {"SERVICES_ENABLE": "event,aggregate,recorder", "AGGREGATE_KEY": "number", "RECORDER_FILENAME": "run.cali"}
    limit = ["prlimit", f"--as={150 << 20}"]
    done = run(
        cali, "endless", kind, before=limit, env={"ROUNDS": "700000"}, **({"CONFIG": config} if config else keyed)
    )
    assert "memory" in done.stderr and "work" in Path("run.cali").read_text()


@pytest.mark.parametrize("config", [TRACE, "spot,output=run.cali"])
def test_a_program_that_has_used_up_its_memory_is_written(cali, config):
    run(cali, "use_up_memory", CONFIG=config)
    assert "data=work" in Path("run.cali").read_text()


@both_ways
@pytest.mark.parametrize("config", ["", "runtime-report,event-trace(checkpoint=0.05),sample-report(callpath)"])
def test_thread_sanitizer_sees_the_programs_races_and_none_of_ours(cali, config, launched):
    launcher = [cali.tool("cali-run"), "--"] if launched else []
    command = ["setarch", "-R", *launcher, cali.build("sanitized.c", "-fsanitize=thread", "-fno-builtin")]
    done = shell(*command, env=environment({"CONFIG": config}))
    assert done.stdout == "the child gave 0\n" and "ThreadSanitizer" not in done.stderr
    assert "data race" in shell(*command, "race", env=environment({"CONFIG": config}), status=66).stderr


def test_clang_links_it_statically_and_then_the_library_has_no_thread(cali):
    program = cali.build("sanitized.c", "-fsanitize=thread", compiler="clang")
    done = shell("setarch", "-R", program, env=environment({"CONFIG": PROFILE}))
    assert done.stdout == "the child gave 0\n" and "WARNING" not in done.stderr and "-shared-libsan" in done.stderr
    assert "number 299" in Path("run.cali").read_text()
