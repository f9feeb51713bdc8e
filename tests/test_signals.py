"""A program's signals work as they do alone, and its data is kept however it ends. See programs/signals.c."""

import subprocess

import pytest
from harness import CURRENT, environment, read, totals, visits

CONFIG = "spot(output=run.cali),sample-profile(output=samples.json,output.format=json,callpath,sample.frequency=1000)"
HABITS = "blocked-waits raw-blocked-waits urgent full-stacks small-signal-stacks groups children asks".split()
HANDLERS = """raise-again one-shot one-shot-user kill-and-leave abort-in-handler abort-again leave-in-handler
    fault-again""".split()
ENDS = "beside-a-fork user overflow _Exit quick_exit execl execvp".split()


def command(cali, way, config):
    if way == "launched":
        return [cali.tool("cali-run"), "--config", config, "--", cali.build("signals.c", "-z", "now", linked=False)]
    library = [str(cali.prefix / "lib/libcaliper.a"), "-ldl", "-lm"] if way == "static library" else []
    program = cali.build("signals.c", "-z", "now", "-DLINKED", *library, linked=not library)
    return ["env", f"CALI_CONFIG={config}", program]


def outcome(*command):
    done = subprocess.run(command, env=environment(CURRENT), capture_output=True, text=True, timeout=60)
    return done.returncode, done.stdout, done.stderr


def assert_as_alone(cali, way, *arguments):
    alone = outcome(cali.build("signals.c", "-z", "now", linked=False), *arguments)
    assert outcome(*command(cali, way, CONFIG), *arguments) == alone
    assert visits()["before"] == 1
    return alone


@pytest.mark.parametrize("way", ["linked", "launched"])
@pytest.mark.parametrize("habit", HABITS)
def test_a_habit_works_as_it_does_alone(cali, way, habit):
    assert assert_as_alone(cali, way, habit)[0] == 0


@pytest.mark.parametrize("way", ["linked", "launched", "static library"])
@pytest.mark.parametrize("end", [*HANDLERS, *(f"{handler} later" for handler in HANDLERS), *ENDS])
def test_an_end_keeps_its_status_and_the_data(cali, way, end):
    status, output, _ = assert_as_alone(cali, way, *end.split())
    assert status not in (0, 2) or output


def test_a_fork_that_waits_for_malloc_does_not_keep_a_handler_from_leaving(cali):
    assert outcome(*command(cali, "linked", CONFIG), "leave-beside-a-fork")[0] == 14


def test_a_real_time_signal_is_named(cali):
    assert_as_alone(cali, "launched", "real-time")
    assert read("run.cali")[1]["cali.end.reason"] == "SIGRTMIN+2"


@pytest.mark.alone
@pytest.mark.parametrize("way", ["linked", "launched"])
@pytest.mark.parametrize(("habit", "seconds"), [("blocked-waits", 0.18), ("full-stacks", 0.18), ("groups", 0.06)])
def test_such_threads_are_sampled(cali, way, habit, seconds):
    outcome(*command(cali, way, "sample-profile,sample.clock=cpu,sample.frequency=1000"), habit)
    places = totals(read("sample_profile.cali")[0], "source.function#cali.sampler.pc", "scount")
    assert places["burn"] > seconds / 3


def test_a_manager_that_was_flushed_is_not_written_again_at_an_exit_without_handlers(cali):
    assert cali.run("signals.c", "flushed-manager", flags=["-DLINKED"]).stderr.count("once") == 1
