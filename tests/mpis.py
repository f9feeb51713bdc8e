"""Builds and launches the programs in programs/mpi with one MPI, on this host only."""

import os
import re
import shutil
import subprocess

from harness import CURRENT, EMULATED, environment, need, read, shell

LAUNCHERS = {
    "openmpi": ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--mca", "btl", "self,vader"],
    "mpich": ["mpirun.mpich", "-launcher", "fork"],
}
if EMULATED:
    del LAUNCHERS["openmpi"]
# `make mpi-tests` names those that install-mpis has put on the PATH. They take the place of Debian's.
FURTHER = os.environ.get("FURTHER_MPIS", "").split()
MPIS = FURTHER or list(LAUNCHERS)
LAUNCHERS |= {name: [shutil.which(f"mpirun.{name}")] for name in FURTHER}
COMPILERS = {"c": "mpicc", "cpp": "mpicxx", "F90": "mpif90"}
# Shared memory alone, and no search for devices.
LOCAL = {"UCX_TLS": "self,sm", "OMPI_MCA_pml": "ob1", "OMPI_MCA_osc": "sm", "HWLOC_COMPONENTS": "-gl,-opencl"}


def steps(path="run.cali"):
    """The least, greatest and total number of visits."""
    (step,) = [r for r in read(path)[0] if r.get("path", [""])[-1] == "step"]
    return [float(step[f"{operator}#sum#rc.count"]) for operator in ("min", "max", "sum")]


def merge(cali, messages, status=0):
    (command,) = set(re.findall(r"run: (cali-query .*)", messages))
    return shell("sh", "-c", command, env={"PATH": str(cali.prefix / "bin") + ":/bin"}, status=status)


class Mpi:
    def __init__(self, name, cali):
        self.name, self.cali = name, cali

    def build(self, source, *flags, linked=True):
        compiler = f"{COMPILERS[source.split('.')[1]]}.{self.name}"
        return self.cali.build(f"mpi/{source}", "-DOMPI_SKIP_MPICXX", *flags, compiler=compiler, linked=linked)

    def launch(self, ranks, *command, fails=False, around=(), **settings):
        need(LAUNCHERS[self.name][0])
        variables = {**environment({**CURRENT, **settings}), **LOCAL}
        launcher = ["timeout", "60", *around, *LAUNCHERS[self.name], "-n", str(ranks)]
        done = subprocess.run([*launcher, *map(str, command)], env=variables, capture_output=True, text=True)
        assert done.returncode != 124 and (done.returncode != 0) == fails, (done.returncode, done.stdout, done.stderr)
        return done

    def mix(self, *commands, **options):
        """Each command is one rank."""
        return self.launch(1, *[word for command in commands for word in (":", "-n", 1, *command)][3:], **options)

    def run(self, ranks, source, *arguments, flags=(), **options):
        return self.launch(ranks, self.build(source, *flags), *arguments, **options)
