"""A program with mpi4py and NumPy, and a comparison of the shares that cali-run and py-spy find in one run of it.

usage: hybrid.py PREFIX LAUNCHER...

The launcher is a command such as `mpirun -n 2`. This Python needs the packages mpi4py, numpy and py-spy."""

import os
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

PHASES = ["linalg", "transform", "order", "pure", "exchange"]


def linalg(matrix: Any) -> None:
    matrix @ matrix


def transform(numpy: Any, matrix: Any) -> None:
    numpy.fft.fft2(matrix)


def order(numpy: Any, matrix: Any) -> None:
    numpy.argsort(matrix, axis=None)


def pure(count: int) -> None:
    sum(number * number for number in range(count))


def exchange(world: Any, matrix: Any) -> None:
    world.Allreduce(matrix, matrix.copy())


def work() -> None:
    import numpy
    from mpi4py import MPI

    world, matrix = MPI.COMM_WORLD, numpy.random.rand(900, 900)
    command = [Path(sys.executable).with_name("py-spy"), "record", "--nonblocking", "--idle", "-r", 200, "-f", "raw"]
    command += ["-o", f"spy{world.rank}", "-p", os.getpid()]
    spy = subprocess.Popen(list(map(str, command)), env={}, stdout=subprocess.PIPE)
    assert spy.stdout
    spy.stdout.readline()
    for _ in range(60):
        linalg(matrix)
        transform(numpy, matrix)
        order(numpy, matrix)
        pure(300_000 * (1 + world.rank))
        exchange(world, matrix)
    spy.send_signal(signal.SIGINT)
    spy.communicate()


def shares(folded: str) -> dict[str, float]:
    sums: Counter[str] = Counter()
    for line in folded.splitlines():
        path, amount = line.rsplit(" ", 1)
        sums.update({name: int(amount) for frame in path.split(";") if (name := frame.split(" ")[0]) in PHASES})
    return {name: sums[name] / sums.total() for name in PHASES}


def compare(prefix: str, *launcher: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        tools = Path(prefix).resolve() / "bin"
        command = [*launcher, str(tools / "cali-run"), "-o", "job", "--", sys.executable, os.path.abspath(__file__)]
        subprocess.run(command, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}, cwd=folder, check=True)
        ours = shares(
            subprocess.check_output([tools / "cali-query", "-q", "format folded", "job.cali"], cwd=folder, text=True)
        )
        theirs = shares("".join(file.read_text() for file in Path(folder).glob("spy*")))
    print(f"{'function':10} cali-run  py-spy")
    for name in PHASES:
        print(f"{name:10} {ours[name]:8.1%} {theirs[name]:7.1%}")


if sys.argv[1:]:
    compare(*sys.argv[1:])
else:
    work()
