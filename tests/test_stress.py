"""Endings of every kind at seeded random moments. See programs/stress.c.

STRESS_RUNS=10000 makes it a long test, STRESS_FIRST is the first seed, and STRESS_JOBS says how many run at once.
"""

import os
import random
import shutil
import signal
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from all_services import every_service
from harness import CURRENT, environment, need
from mpis import LAUNCHERS, LOCAL

SIGNALS = [signal.Signals[f"SIG{name}"] for name in "TERM INT QUIT HUP XCPU ABRT SEGV BUS FPE USR2 PIPE KILL".split()]
STATUSES = {"exit": 9, "_exit": 9, "quick_exit": 9, "exec": 1, "abort": -signal.SIGABRT}
STATUSES |= dict.fromkeys(["fault", "reported-fault", "overflow"], -signal.SIGSEGV)
VISITS = """let n=first(region.count,sum#sum#rc.count) select sum(n) where region=before group by region
    format expand"""
PATIENCE = 30


@dataclass
class Ending:
    """What a seed stands for. Each twenty-fifth has ranks, which take the longest."""

    seed: int
    recipes: list
    options: str
    has_every_service: bool
    is_launched: bool
    forks: bool
    mpi: str | None
    how: str | int
    where: str
    delay: float
    repeats: int

    @staticmethod
    def of(seed):
        dice = random.Random(seed)
        mpi = None if seed % 25 != 0 else "openmpi" if seed % 100 == 0 else "mpich"
        how = dice.choice(dice.choice([SIGNALS, [*STATUSES]] + [["MPI_Abort", "MPI_Finalize"]] * bool(mpi)))
        places = ["main", "worker", "handler"] if how in STATUSES else ["nobody"] if how in SIGNALS else ["main"]
        # A handler may run on a new thread before that has its signal stack. MPI's destructors call `free`, and so hang
        # without the library too if a handler has interrupted that.
        where = dice.choice(places[:2] if how == "overflow" or how == "exit" and mpi else places)
        return Ending(
            seed,
            recipes=["event-trace"] * bool(mpi) or dice.choice([["spot"], ["event-trace"], ["spot", "event-trace"]]),
            options=dice.choice(["", ",checkpoint=0.01"]),
            has_every_service=dice.random() < 0.15,
            is_launched=dice.random() < 0.3,
            # A handler that has interrupted malloc holds a fork up for good, which even alone can hang `exit`.
            forks=dice.random() < 0.3 and not mpi and (where, how) != ("handler", "exit"),
            mpi=mpi,
            how=how,
            where=where,
            delay=dice.uniform(0, 0.03),
            repeats=dice.choice([1, 1, 3]),
        )


def build(cali, mpi):
    return cali.build("stress.c", "-DRANKS", compiler=f"mpicc.{mpi}") if mpi else cali.build("stress.c")


def run(cali, ending, folder):
    """Returns the exit status, and what the program has printed besides the process ids."""
    config = ",".join(f"{recipe}(output={recipe}.cali)" for recipe in ending.recipes) + ending.options
    config += ",runtime-report(output=report.txt)" * bool(ending.mpi)
    settings = {"CONFIG": config, **CURRENT, **(every_service(cali) if ending.has_every_service else {})}
    command = [
        *([*LAUNCHERS[ending.mpi], "-n", 2] if ending.mpi else []),
        *([cali.tool("cali-run"), "--"] if ending.is_launched else []),
        *[build(cali, ending.mpi), ending.how, ending.where, int(ending.delay * 1e6), int(ending.forks)],
    ]
    # MPI's own handlers call malloc, which hangs if they have interrupted that, and cannot run after an overflow.
    no_handlers = {
        "UCX_DEBUG_SIGNO": "0",
        "UCX_HANDLE_ERRORS": "none",
        "UCX_ERROR_SIGNALS": "",
        "OMPI_MCA_opal_signal": "",
    }
    env = {**environment(settings), **LOCAL, "TMPDIR": str(folder), **no_handlers}
    pipes = dict.fromkeys(["stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(list(map(str, command)), env=env, cwd=folder, bufsize=0, process_group=0, **pipes) as program:
        try:
            if ending.how in SIGNALS:
                target = os.pidfd_open(int(program.stdout.readline()))
                time.sleep(ending.delay)
                for repeat in range(ending.repeats):
                    time.sleep(repeat * ending.delay / 20)
                    with suppress(ProcessLookupError):
                        signal.pidfd_send_signal(target, ending.how)
                os.close(target)
            # The children have the pipes too, so this waits for them.
            output, errors = (text.decode(errors="replace") for text in program.communicate(timeout=PATIENCE))
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(program.pid, signal.SIGKILL)
            raise
    assert "DEADLINE" not in errors and "panicked" not in errors, errors[-1000:]
    return program.returncode, [line for line in output.splitlines() if not line.isdigit()]


def check(cali, ending, folder):
    status, output = run(cali, ending, folder)
    if ending.mpi:
        # MPICH's launcher takes no offence at a rank that has become another program.
        assert (status == 0) == (ending.how == "MPI_Finalize") or ending.how == "exec", status
    else:
        assert (status, output) == (STATUSES.get(ending.how) or -ending.how, []), (status, output)
    # SIGKILL, also from MPI's launcher, leaves what a checkpoint has written.
    is_killed = ending.how == signal.SIGKILL or ending.mpi and ending.how != "MPI_Finalize"
    least = 0 if ending.how == signal.SIGKILL else 2 if ending.how == "MPI_Finalize" else 1
    for name in [*ending.recipes, *["every"] * ending.has_every_service]:
        files = [path for path in folder.glob(f"{name}*.cali") if path.stat().st_size > 0]
        assert len(files) >= least, f"{name} has {len(files)} files"
        done = cali.try_query("-q", VISITS, *files)
        assert done.returncode == 0 and (not files or not done.stderr or is_killed), done.stderr
        visits = int(done.stdout.partition("=")[2] or 0)
        assert name == "every" or 100 * least <= visits <= (200 if ending.mpi else 100), f"{name} has {visits} visits"


def test_no_hang_no_changed_status_and_no_lost_data(cali):
    first, runs, jobs = (
        int(os.environ.get(f"STRESS_{name}", n)) for name, n in [("FIRST", 0), ("RUNS", 60), ("JOBS", 3)]
    )
    endings = [Ending.of(seed) for seed in range(first, first + runs)]
    for mpi in {ending.mpi for ending in endings}:
        need(LAUNCHERS[mpi][0] if mpi else "cc")
        build(cali, mpi)

    def failure(ending):
        folder = Path(str(ending.seed)).resolve()
        folder.mkdir()
        try:
            check(cali, ending, folder)
        except (AssertionError, ValueError, subprocess.TimeoutExpired) as error:
            print(f"{ending}: {str(error).partition(chr(10) + 'assert')[0]}", flush=True)
            return ending.seed
        shutil.rmtree(folder)

    with ThreadPoolExecutor(jobs) as pool:
        failures = [seed for seed in pool.map(failure, endings) if seed is not None]
    kinds = Counter(
        kind for e in endings for kind in ("mpi", "forks", "is_launched", "has_every_service") if getattr(e, kind)
    )
    print(f"{len(failures)} of {runs} endings failed. Among all: {dict(kinds)}")
    assert failures == []
