"""cali-status and hang_after on programs without MPI. See programs/stuck.c."""

import json
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from cluster import wait_until
from harness import CURRENT, need, read, shell, visits
from pytest import approx
from running import line_of

PATH = ["main", "steps", "exchange"]
SPOT = "spot,output=run.cali,region.count"
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


@pytest.fixture
def stuck(cali, background):
    def stuck(*arguments, around=(), flags=(), **options):
        return background(*around, cali.build("stuck.c", *flags), *arguments, **options)

    return stuck


def has(function, count=1):
    return lambda threads: sum(function in thread["stack"] for thread in threads) == count


def called(thread):
    """The program's functions, innermost first."""
    return thread["stack"][thread["library_frames"] : thread["stack"].index("main") + 1]


@pytest.mark.parametrize("optimisation", ["-O0", "-O2"])
@pytest.mark.parametrize(
    ("scenario", "state", "functions"),
    [("waits", "waiting", ["wait_here", "stay_waiting"]), ("spins", "running", ["spin_here"])],
)
def test_a_program_with_nothing_configured(stuck, optimisation, scenario, state, functions):
    job = stuck(scenario, flags=[optimisation, "-fno-optimize-sibling-calls"])
    (thread,) = job.threads(until=has(functions[0]))
    assert (thread["pid"], thread["tid"], thread["state"], thread["seconds"]) == (job.pid, job.pid, state, None)
    assert (thread["regions"], thread["iterations"]) == (PATH, [None, 1830, None])
    assert called(thread) == [*functions, "in_last_step", scenario, "main"] and not {"rank", "mpi"} & set(thread)
    assert os.listdir(f"/proc/{job.pid}/task") == [str(job.pid)] and os.listdir() == ["stderr.log"]


def test_the_text_has_the_place_the_line_and_the_stack(stuck):
    job = stuck("waits", flags=["-O0"])
    job.threads(until=has("pause"))
    first, second = job.status().stdout.splitlines()
    assert re.split("   +", first)[1:] == ["main > steps[1830] > exchange", "waiting", line_of("stuck.c", "waits")]
    assert second == "    main → waits → in_last_step → stay_waiting → wait_here → pause"
    assert re.search(rf"\n    wait_here at /.*/{line_of('stuck.c', 'waits')}\n", job.status("--stacks").stdout)


@pytest.mark.parametrize(
    "settings",
    [
        {"CONFIG": SPOT},
        {"CONFIG": "event-trace", "CLOCK": "monotonic", **CURRENT},
        {"CONFIG": "runtime-report", "CALIPER_ATTRIBUTE_DEFAULT_SCOPE": "process"},
        {"CONFIG": SPOT, "CALIPER_ATTRIBUTE_PROPERTIES": "iteration#steps=default"},
    ],
    ids=str,
)
def test_a_config_adds_the_time_there(stuck, settings):
    before, job = time.monotonic(), stuck("waits", **settings)
    time.sleep(0.2)
    (thread,) = job.threads()
    assert 0.2 < thread["seconds"] < time.monotonic() - before
    assert (thread["regions"], thread["iterations"]) == (PATH, [None, 1830, None])


@pytest.mark.parametrize("flags", [["-s"], ["-static"]], ids=str)
def test_the_static_library_in_a_program_that_is_deleted(cali, background, flags):
    archive = [str(cali.prefix / "lib/libcaliper.a"), "-ldl", "-lm", "-Wl,--gc-sections"]
    job = background(
        shutil.copy(cali.build("stuck.c", *flags, *archive, linked=False), "a b"), "waits", env={"PATH": "."}
    )
    os.remove("a b")
    (thread,) = job.threads(until=lambda threads: threads[0]["state"] == "waiting")
    assert (thread["regions"], thread["program"]) == (PATH, "a b") and "(callers not seen)" not in thread["stack"]
    assert ("wait_here" in thread["stack"]) == (flags != ["-s"])


def test_regions_under_values_that_are_set_again(stuck):
    assert stuck("buried").threads()[0]["regions"] == ["main"]


def test_a_deep_stack_is_whole_and_its_line_is_short(stuck):
    job = stuck("deep")
    (thread,) = job.threads(until=has("spin_here"))
    assert (thread["regions"].count("level"), thread["stack"].count("descend"), called(thread)[-1]) == (
        501,
        501,
        "main",
    )
    assert max(map(len, job.status().stdout.splitlines())) < 200


def test_threads_in_one_place_are_merged_and_idle_ones_left_out(stuck):
    job = stuck("workers", flags=["-fopenmp"], CONFIG=SPOT)
    threads = job.threads(until=has("pause", 5))
    assert sorted(thread["regions"] for thread in threads) == [["main"], *[["work"]] * 4]
    lines = [line for line in job.status().stdout.splitlines() if line.startswith("pid")]
    assert len(lines) == 2 and re.search(r", 4 threads +work +waiting, in work for", lines[1])
    assert len(job.threads("--all")) == 7


def test_a_process_whose_main_thread_has_ended(stuck):
    assert [thread["regions"] for thread in stuck("main_exits").threads(until=has("wait_here", 4))][-4:] == [
        ["work"]
    ] * 4


def test_descendants_are_found_and_their_launchers_left_out(cali, background):
    job = background(cali.tool("cali-run"), "--", "sh", "-c", f"{cali.build('stuck.c')} forks; true")
    threads = job.threads(until=has("wait_here", 2))
    assert [thread["regions"] for thread in threads] == [["main"], ["main", "child"]]
    everyone = subprocess.run([cali.tool("cali-status"), "-f", "JSON"], capture_output=True).stdout
    assert {thread["pid"] for thread in threads} <= {thread["pid"] for thread in json.loads(everyone)}


def test_a_process_in_a_pid_namespace_of_its_own(stuck):
    job = stuck(
        "waits", around=["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc"], CONFIG=SPOT
    )
    assert job.threads("--checkpoint")[0]["regions"] == PATH and Path("run.cali").exists()


def test_names_stay_text(stuck):
    job = stuck("waits", "a\x1b[2J\nrank 9 \udcff")
    assert job.threads()[0]["regions"][-1] == "a\x1b[2J\nrank 9 \\xFF"
    text = job.status().stdout
    assert "\x1b" not in text and len(text.splitlines()) == 2


def test_a_stopped_process_stays_so(stuck):
    job = stuck("spins", CONFIG=SPOT)
    job.threads(until=has("spin_here"))
    os.kill(job.pid, signal.SIGSTOP)
    assert "spin_here" in job.threads(until=lambda threads: threads[0]["state"] == "stopped")[0]["stack"]
    assert "it is stopped. It writes one when it goes on" in job.status("--checkpoint", status=1).stderr
    os.kill(job.pid, signal.SIGCONT)
    wait_until(Path("run.cali").exists, "the checkpoint")


@pytest.mark.parametrize("config", ["", SPOT])
def test_looks_change_nothing_and_show_nothing_torn(cali, stuck, config):
    """STATUS_LOOKS sets how many."""
    job, looks = stuck("busy", CONFIG=config), int(os.environ.get("STATUS_LOOKS", "60"))
    watch = [cali.tool("cali-status"), str(job.pid), "--watch", "--interval=0.01", "--format=json"]
    for delay in range(0, 40, 4):
        with subprocess.Popen(watch, stdout=subprocess.DEVNULL) as killed:
            time.sleep(delay / 1000)
            killed.kill()
    lists = map(json.loads, shell(*watch, f"--count={looks}", timeout=60 + looks).stdout.splitlines())
    places = {(*thread["regions"], *thread["iterations"][:1]) for threads in lists for thread in threads}
    even, odd = (
        {(*path, number) for path in ([loop], [loop, inner]) for number in (None, *range(first, 8, 2))}
        for loop, inner, first in (("even", "a", 0), ("odd", "b", 1))
    )
    assert places & even and places & odd and places <= {*even, *odd, (), ("main", None), ("brief", None)}
    assert job.process.communicate("\n")[0] == "cut_short=0 wrong=0\n" and job.process.returncode == 0


@pytest.mark.alone
def test_watch_gives_rates(stuck):
    job = stuck("grows")
    rates = job.threads("--watch", "--count=1")[0]["rates"]
    assert (rates["iterations"]["per_second"], rates["memory_growth"]) == approx((50, 50e6), rel=0.2)
    assert {path[-1]: share for path, share in rates["regions"]}["long"] == approx(0.72, abs=0.2)
    text = job.status("--watch", "--count=2", "--interval=0.3").stdout
    assert len(re.findall(r"steps +[\d.]+ iterations/s\n.*\n.*\n.*%   main > steps > long\n", text)) == 2
    assert len(re.findall(r"MB +\+[\d.]+ MB/s\n", text)) == 2


@pytest.mark.alone
def test_watch_keeps_the_rate_of_a_loop_that_is_slower_than_it_refreshes(stuck):
    text = stuck("crawls").status("--watch", "--count=14", "--interval=0.1").stdout
    rates = list(map(float, re.findall(r"([\d.]+) iterations/s", text)))
    assert "in one iteration for at least" in text and len(rates) > 2 and rates == approx([2.5] * len(rates), rel=0.3)


def test_watch_ends_with_the_job(cali, stuck):
    job = stuck("waits")
    with subprocess.Popen([cali.tool("cali-status"), "-w", "--interval=0.05", str(job.pid)], stdout=-1) as watcher:
        assert b"exchange" in watcher.stdout.readline()
        job.end()
        watcher.communicate(timeout=30)
    assert watcher.returncode == 0


@pytest.mark.parametrize("config", [SPOT, "event-trace,output=run.cali", f"{SPOT},checkpoint=1000"])
def test_a_checkpoint_has_all_so_far_and_the_end_replaces_it(stuck, config):
    job = stuck("falters", CONFIG=config, **CURRENT)
    job.tell(), job.await_line()
    assert job.status("--checkpoint").stderr == f"cali-status: wrote {Path('run.cali').absolute()}\n"
    assert (visits()["marks"], read("run.cali")[1]["cali.end.reason"]) == (1, "checkpoint")
    job.tell(), job.await_line(), job.tell(), job.await_line()
    job.process.communicate("\n")
    assert (visits()["marks"], visits()["stall"], read("run.cali")[1]["cali.end.reason"]) == (2, 2, "exit")


@pytest.mark.parametrize("name", [["-o", "job"], []], ids=str)
def test_a_checkpoint_under_cali_run_is_its_overview(cali, stuck, name):
    job = stuck("falters", around=[cali.tool("cali-run"), *name, "--"])
    job.tell(), job.await_line()
    for _ in range(2):
        (file,) = re.fullmatch(r"cali-status: wrote (.*)\n", job.status("--checkpoint").stderr).groups()
        assert cali.regions("calls")["marks"] == 1 and Path(file).parent == Path.cwd()
    job.tell(), job.await_line(), job.tell(), job.await_line()
    job.process.communicate("\n")
    assert cali.regions("calls")["marks"] == 2 and Path(file).exists()


def test_a_checkpoint_leaves_what_the_program_has_written_itself(stuck):
    job = stuck("flushes", SPOT)
    written = Path("run.cali").read_bytes()
    assert "the program has written spot itself" in job.status("--checkpoint", status=1).stderr
    job.process.communicate("\n")
    assert Path("run.cali").read_bytes() == written


@pytest.mark.parametrize("scenario", ["holds_linker", "fills_stream"])
def test_hang_after_does_not_hang_with_the_program(stuck, scenario):
    config = f"{SPOT},hang_after=0.1"
    job = stuck(scenario, config, **({"CONFIG": config} if scenario == "holds_linker" else {}))
    wait_until(Path("run.cali").exists, "the checkpoint", 20)
    job.process.terminate()
    assert job.process.wait(15) == -signal.SIGTERM and read("run.cali")[1]["cali.end.reason"] == "SIGTERM"


def test_a_checkpoint_prints_a_report(stuck):
    job = stuck("waits", CONFIG="runtime-report")
    assert "on the job's standard error" in job.status("--checkpoint").stderr and "    exchange" in job.errors()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({}, "nothing with an output is configured"),
        ({"CONFIG": "event-trace,output=stdout"}, "goes to a stream"),
        ({"CONFIG": SPOT, "SIGNAL_HANDLERS": "false"}, "CALI_SIGNAL_HANDLERS=false"),
    ],
)
def test_a_checkpoint_that_cannot_be_had_says_why(stuck, settings, cause):
    done = stuck("waits", **settings).status("--checkpoint", status=1)
    assert cause in done.stderr and "exchange" in done.stdout


@pytest.mark.alone
@pytest.mark.parametrize("way", ["option", "variable", "flag"])
def test_hang_after_tells_of_each_hang_once(cali, stuck, way):
    options = {
        "option": {"CONFIG": f"{SPOT},hang_after=0.3"},
        "variable": {"CONFIG": SPOT, "HANG_AFTER": "0.3"},
        "flag": {
            "around": [cali.tool("cali-run"), "--hang-after", "0.3", "-o", "run", "--", "sh", "-c", '"$@"; true', "sh"]
        },
    }
    job = stuck("falters", **options[way], **CURRENT)
    for hangs in (1, 2):
        time.sleep(0.5)
        assert job.errors().count("No mark") == hangs - 1
        job.tell(), job.await_line()
        wait_until(lambda hangs=hangs: job.errors().count("rote ") == hangs, "the checkpoint")
        time.sleep(0.4)
        assert (
            len(re.findall(r"for 0.3 s:\n.* main > stall .*\n +main → falters → epoll_wait\n", job.errors())) == hangs
        )
        assert cali.regions("calls")["marks"] == hangs
        job.tell()
    assert job.process.wait() == 0 and job.errors().count("No mark") == 2


def test_hang_after_alone_shows_a_thread_that_runs(stuck):
    job = stuck("spins", HANG_AFTER="0.1")
    wait_until(lambda: "spin_here" in job.errors(), "the status")
    assert "main > steps[1830] > exchange   running" in job.errors()


def test_without_perf_a_running_thread_needs_ptrace(cali, stuck):
    job, forbid = stuck("spins"), [cali.build("forbid.c", linked=False), "perf_event_open"]
    assert "spin_here" in job.threads("--ptrace", around=forbid, until=has("spin_here"))[0]["stack"]
    done = job.status(around=forbid)
    assert "steps[1830]" in done.stdout and "(stack not seen)" in done.stdout
    assert re.search("perf_event_open fails: .* or use --ptrace", done.stderr)
    assert job.threads()[0]["state"] == "running"


def test_a_system_that_forbids_looking_is_named(cali, stuck):
    done = stuck("waits").status(around=[cali.build("forbid.c", linked=False), "process_vm_readv"], status=1)
    assert "a security policy forbids process_vm_readv" in done.stderr and done.stdout == ""


@pytest.mark.skipif(os.geteuid() != 0, reason="it changes its user")
def test_only_who_may_debug_can_look_or_ask(cali, stuck):
    need("setpriv")
    job = stuck("waits", CONFIG=SPOT)
    with open(cali.tool("cali-status")) as tool:
        # Its folder may be closed to others.
        command = ["bash", "-c", f'exec -a cali-status /proc/self/fd/{tool.fileno()} "$@"', "", "--checkpoint", job.pid]
        done = shell(*NOBODY, *command, pass_fds=[tool.fileno()], status=1)
    assert "it is another user's" in done.stderr and done.stdout == "" and not Path("run.cali").exists()


def test_another_library_has_its_stack_and_a_remedy(background):
    Path("other.c").write_text('int puts(), pause(), fflush(); void stay() { puts("ready"), fflush(0), pause(); }')
    Path("main.c").write_text("void stay(void); int main() { stay(); }")
    shell("cc", "-w", "-std=c11", "-shared", "-fPIC", "-o", "libcaliper.so.2", "other.c")
    shell("cc", "main.c", "./libcaliper.so.2")
    done = background("./a.out").status(status=1)
    assert "LLNL's or an earlier release. Start it with the library of this release" in done.stderr
    assert "main" in done.stdout


def test_a_process_without_the_library_is_shown_on_request(background):
    job = background("sh", "-c", "echo ready; exec sleep 100")
    assert "has the Caliper library" in job.status(status=1).stderr
    assert job.threads("--all", until=lambda threads: any("nanosleep" in name for name in threads[0]["stack"]))


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["4194305"], 1, "there is no process 4194305"),
        (["job.json"], 2, "job.json is no process id. Files need --merge"),
        ([" "], 2, "the list of process ids is empty"),
        (["--job", "1; id"], 2, "--job takes the id of a whole job"),
        (["--job", "12"], 1, "--job needs Slurm's squeue"),
        (["--merge", "missing"], 1, "cannot read missing"),
        (["--merge", __file__], 1, "is not what cali-status --format json writes"),
        (["--merge", "/dev/null"], 1, "the input has no thread"),
        (["--interval", "2"], 2, "--watch"),
    ],
)
def test_wrong_arguments(cali, arguments, status, message):
    assert message in shell(cali.tool("cali-status"), *arguments, status=status, env={"PATH": "/none"}).stderr
