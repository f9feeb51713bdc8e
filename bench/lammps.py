"""What the launcher's default adds to a real MPI program: LAMMPS on two ranks, for about ten seconds."""

import os
import resource
from functools import cache

from installs import HERE, MPIRUN, Install, run

LAMMPS = ["lmp", "-in", str(HERE.parent / "tests/programs/real/shares.lmp"), "-var", "steps", "15000", "-log", "none"]
TURNS = 7


def cpu_time_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def times(launcher: list[str]) -> dict[str, float]:
    before = cpu_time_of_children()
    done = run([*MPIRUN, "-n", "2", *launcher, *LAMMPS], {"PATH": os.environ["PATH"], "OMP_NUM_THREADS": "1"})
    return {"elapsed": done.seconds, "cpu": cpu_time_of_children() - before}


@cache
def percent_added(install: Install) -> dict[str, float]:
    """By the least of several runs of each kind, taken in turn, since disturbances only ever add time."""
    launcher = [str(install.prefix / "bin" / "cali-run"), "-o", "job", "--"]
    alone, launched = zip(*[(times([]), times(launcher)) for _ in range(TURNS)], strict=True)
    return {
        clock: 100 * (min(each[clock] for each in launched) / min(each[clock] for each in alone) - 1)
        for clock in ("elapsed", "cpu")
    }
