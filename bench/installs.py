"""Builds the benchmark's programs against an installed Caliper, and runs them and its tools in the working folder."""

import os
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
COMPILERS = {".c": "cc", ".cpp": "c++", ".f90": "gfortran"}
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "btl", "self,vader", "--mca", "pml", "ob1"]


@dataclass
class Run:
    printed: str
    seconds: float
    megabytes: float


def run(command: list[str], env: dict[str, str] | None = None) -> Run:
    """Runs a command in the working folder, with its output going to a file."""
    with open("stdout.txt", "w+b") as out:
        start = time.perf_counter()
        timed = ["/usr/bin/time", "-f", "%M", "-o", "peak.txt", *command]
        subprocess.run(timed, env=env or {}, stdout=out, stderr=subprocess.DEVNULL, check=True)
        seconds = time.perf_counter() - start
        out.seek(0)
        return Run(out.read(64).decode(errors="replace"), seconds, int(Path("peak.txt").read_text()) / 1024)


class Install:
    def __init__(self, prefix: Path, label: str) -> None:
        self.prefix, self.query = prefix, str(prefix / "bin" / "cali-query")
        self.label, lib = label, prefix / "lib"
        self.flags = ["-O2", "-g", "-pthread", f"-I{prefix}/include", f"-L{lib}", f"-Wl,-rpath,{lib}", "-lcaliper"]

    def program(self, source: str, compiler: str | None = None) -> str:
        """Each is built when a case first needs it, so the other cases run without its compiler."""
        path, binary = HERE / source, f"./{source}-{self.label}"
        if not Path(binary).exists():
            command = [compiler or COMPILERS[path.suffix], "-o", binary, str(path), *self.flags]
            subprocess.run([*command, f"-I{self.prefix}/include/caliper/fortran"], check=True)
        return binary

    def pairs(self, shape: str, count: int, env: dict[str, str] | None = None) -> Run:
        return run([self.program("annotate.c"), shape, str(count)], env)

    def tool(self, name: str, *arguments: str) -> Run:
        """LLNL's cali2traceevent is a script, which needs the reader that is installed with it."""
        variables = {"PATH": os.environ["PATH"], "PYTHONPATH": str(self.prefix / "lib" / "caliper")}
        return run([str(self.prefix / "bin" / name), *arguments], variables)

    def service(self, shape: str, count: int, env: dict[str, str] | None = None) -> float:
        return float(run([self.program("services.c"), shape, str(count)], env).printed)

    def activity(self, vendor: str, config: str) -> float:
        """The program is linked with the stand-in, which times its calls with buffers of records."""
        stand_ins = HERE.parent / "tests" / "stand_ins"
        files = ["./libcupti.so"] if vendor == "cuda" else ["./libamdhip64.so", "./libhsa-runtime64.so"]
        if not Path(files[0]).exists():
            cupti = ["cc", "-O2", "-shared", "-fPIC", f"{stand_ins}/cupti.c", f"{stand_ins}/device.c", "-o", files[0]]
            rocm = ["make", "-s", "-f", f"{stand_ins}/rocm/Makefile", "SDK_VERSION=10000"]
            subprocess.run(cupti if vendor == "cuda" else rocm, check=True)
            subprocess.run(["cc", "-o", vendor, str(HERE / "gpu.c"), *files, *self.flags], check=True)
        return float(run([f"./{vendor}", "500000"], {"CALI_CONFIG": config, "LD_LIBRARY_PATH": "."}).printed)

    def ranks(self, ranks: int, shape: str, count: int, config: str) -> float:
        command = [*MPIRUN, "-n", str(ranks), self.program("mpi.c", "mpicc"), shape, str(count), config]
        return float(run(command, {"PATH": os.environ["PATH"]}).printed)
