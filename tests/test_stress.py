"""Signals at seeded random moments. STRESS_RUNS=1000 makes it a long test."""

import os
import random
import subprocess
import time
from pathlib import Path
from signal import SIGABRT, SIGBUS, SIGFPE, SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGSEGV, SIGTERM, SIGUSR1, SIGXCPU

import pytest
from harness import CURRENT, environment

SIGNALS = [SIGTERM, SIGINT, SIGQUIT, SIGHUP, SIGXCPU, SIGABRT, SIGSEGV, SIGBUS, SIGFPE, SIGUSR1, SIGKILL]
VISITS = "let n=first(region.count,sum#sum#rc.count) select sum(n) where region=before group by region format expand"


@pytest.mark.parametrize("seed", range(int(os.environ.get("STRESS_RUNS", "30"))))
def test_no_hang_no_changed_status_and_no_unreadable_file(cali, seed):
    dice = random.Random(seed)
    recipes = dice.choice([["spot"], ["event-trace"], ["spot", "event-trace"]])
    config = ",".join(f"{recipe}(output={recipe}.cali)" for recipe in recipes) + dice.choice(["", ",checkpoint=0.01"])
    signal, delay, repeats = dice.choice(SIGNALS), dice.uniform(0, 0.06), dice.choice([1, 1, 3])

    command, env = [cali.build("stress.c"), "exit"], environment({"CONFIG": config, **CURRENT})
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as program:
        try:
            program.stdout.readline()
            time.sleep(delay)
            # A second exit while the first is under way is undefined in C.
            for _ in range(1 if signal == SIGUSR1 else repeats):
                program.send_signal(signal)
                time.sleep(dice.uniform(0, 0.002))
            assert program.wait(timeout=15) == (9 if signal == SIGUSR1 else -signal)
        finally:
            program.kill()

    for path in (Path(f"{recipe}.cali") for recipe in recipes):
        if signal != SIGKILL:
            assert cali.query("-q", VISITS, path) == "sum#n=100\n"
        elif path.exists() and path.stat().st_size > 0:
            assert "cali.end.reason" in cali.query("-G", "-e", path)
