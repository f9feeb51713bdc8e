"""Builds and launches the programs in programs/mpi with one MPI, on this host only."""

import subprocess

from harness import CURRENT, environment, need

LAUNCHERS = {
    "openmpi": ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--mca", "btl", "self,vader"],
    "mpich": ["mpirun.mpich", "-launcher", "fork"],
}
COMPILERS = {"c": "mpicc", "cpp": "mpicxx", "F90": "mpif90"}
# Shared memory alone, and no search for devices.
LOCAL = {"UCX_TLS": "self,sm", "OMPI_MCA_pml": "ob1", "OMPI_MCA_osc": "sm", "HWLOC_COMPONENTS": "-gl,-opencl"}


class Mpi:
    def __init__(self, name, cali):
        self.name, self.cali = name, cali

    def build(self, source, *flags):
        compiler = f"{COMPILERS[source.split('.')[1]]}.{self.name}"
        return self.cali.build(f"mpi/{source}", "-DOMPI_SKIP_MPICXX", *flags, compiler=compiler)

    def launch(self, ranks, *command, fails=False, **settings):
        need(LAUNCHERS[self.name][0])
        variables = {**environment({**CURRENT, **settings}), **LOCAL}
        launcher = ["timeout", "60", *LAUNCHERS[self.name], "-n", str(ranks)]
        done = subprocess.run([*launcher, *map(str, command)], env=variables, capture_output=True, text=True)
        assert done.returncode != 124 and (done.returncode != 0) == fails, (done.returncode, done.stdout, done.stderr)
        return done

    def run(self, ranks, source, *arguments, flags=(), **options):
        return self.launch(ranks, self.build(source, *flags), *arguments, **options)
