#!/usr/bin/env python3
"""Checks an install on a real GPU, against the GPU's own events. It needs only nvcc or hipcc, and uses PyTorch if the
Python that runs it has that. The status is 0 if all that could be checked is right, 1 if not, and 77 without a GPU."""

from __future__ import annotations

import argparse
import csv
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parent / "programs" / "hardware"
NO_GPU = 77
TIMED_KERNELS = ["solve", "thread", "graph", "extended"]
TIMED_TENSORS = ["matmul", "elementwise", "graph"]


class Skipped(Exception):
    pass


class Failed(Exception):
    pass


def require(condition: object, problem: str) -> None:
    if not condition:
        raise Failed(problem)


def warnings(done: subprocess.CompletedProcess[str]) -> list[str]:
    ours = [line for line in done.stderr.splitlines() if line.startswith(("== CALIPER", "cali-run"))]
    return [line for line in ours if not line.startswith("cali-run: wrote")]


def events(done: subprocess.CompletedProcess[str]) -> dict[str, float]:
    """What a program has measured itself."""
    return {words[0]: float(words[1]) for words in map(str.split, done.stdout.splitlines()) if len(words) == 2}


def compare(ours: dict[str, float], theirs: dict[str, float], names: list[str]) -> str:
    """In milliseconds. Events also measure the gaps between kernels, so they give a little more."""
    pairs = {name: (ours.get(name, 0), theirs[name]) for name in names}
    text = ", ".join(f"{name} {own:.3f} ms (events {other:.3f})" for name, (own, other) in pairs.items())
    require(all(0 < own and 0.9 * other - 0.1 < own < 1.02 * other + 0.02 for own, other in pairs.values()), text)
    return text


class Checks:
    def __init__(self, prefix: Path, folder: Path) -> None:
        self.prefix, self.folder = prefix, folder
        self.outcomes: Counter[str] = Counter()

    def check(self, title: str, act: Callable[[], str]) -> bool:
        try:
            outcome, detail = "ok", act()
        except Skipped as cause:
            outcome, detail = "skipped", str(cause)
        except (Failed, OSError, LookupError, ValueError, subprocess.TimeoutExpired) as problem:
            outcome, detail = "FAILED", str(problem) if isinstance(problem, Failed) else repr(problem)
        print(f"{outcome:8}{title}: {detail}", flush=True)
        self.outcomes[outcome] += 1
        return outcome == "ok"

    def run(self, *command: object, may_warn: bool = False, **settings: str) -> subprocess.CompletedProcess[str]:
        """Of the user's settings, only those that name a vendor's library are kept."""
        env = {key: value for key, value in os.environ.items() if not key.startswith("CALI_") or "LIBRARY" in key}
        env.update(settings, CALI_NAMES="current")
        words = list(map(str, command))
        done = subprocess.run(
            words, cwd=self.folder, env=env, capture_output=True, text=True, errors="replace", timeout=600
        )
        if done.returncode == NO_GPU:
            raise Skipped(done.stderr.strip().splitlines()[-1])
        require(done.returncode == 0, f"{' '.join(words)} has status {done.returncode}\n{done.stderr[-4000:]}")
        require(may_warn or not warnings(done), "\n".join(warnings(done)))
        return done

    def launch(self, *arguments: object, may_warn: bool = False) -> subprocess.CompletedProcess[str]:
        return self.run(self.prefix / "bin" / "cali-run", *arguments, may_warn=may_warn)

    def column(self, file: str, name: str, scale: float = 1) -> dict[str, float]:
        records = json.loads((self.folder / file).read_text())
        return {record["path"]: scale * record[name] for record in records if "path" in record and record.get(name)}

    def table(self, file: str) -> list[dict[str, str]]:
        with open(self.folder / file, newline="") as lines:
            return list(csv.DictReader(lines))

    def build(self, compiler: str) -> str:
        found = shutil.which(compiler)
        if not found:
            raise Skipped(f"{compiler} is not on the PATH")
        lib = next(self.prefix.glob("lib*/**/libcaliper.so"), self.prefix / "lib/libcaliper.so").parent
        # Without this, a driver that is older than the toolkit could not load the kernels.
        flags = ["-arch=native"] if compiler == "nvcc" and Path("/dev/nvidiactl").exists() else []
        flags += [f"-I{self.prefix}/include", f"-L{lib}", "-lcaliper", "-lpthread", "-Xlinker", f"-rpath={lib}"]
        self.run(os.path.abspath(found), PROGRAMS / "kernels.cu", *flags, "-o", compiler + "-kernels")
        require(list(events(self.run(f"./{compiler}-kernels"))) == TIMED_KERNELS, "it has not timed its kernels")
        return f"built with {found}"

    def profile(self, compiler: str) -> str:
        options = "cuda.gputime,cuda.memcpy" if compiler == "nvcc" else "rocm.gputime"
        file = f"{compiler}.json"
        config = f"runtime-profile,{options},output.format=json,output={file}"
        done = self.run(f"./{compiler}-kernels", CALI_CONFIG=config)
        times = self.column(file, "GPU time (I)", 1e3)
        require("upload" in times, "the copy has no time")
        require("last" in times, "the kernel that was running at the exit has no time")
        if compiler == "nvcc":
            copied = self.column(file, "Copy CPU->GPU")
            require(copied == {"upload": 8}, f"8 MB were copied in upload, and the profile has {copied}")
        return compare(times, events(done), TIMED_KERNELS)

    def trace(self, compiler: str) -> str:
        api = "cuda" if compiler == "nvcc" else "hip"
        flags = [f"--{api}-trace", "--kernel-trace", "--marker-trace", "-o", api, "-f", "csv"]
        done = self.launch(*flags, "--", f"./{compiler}-kernels")
        kernels = [line for line in self.table(f"{api}_kernel_trace.csv") if "__amd" not in line["Kernel_Name"]]
        names = dict(Counter(line["Kernel_Name"] for line in kernels))
        require(names == {"work(long long)": 12, "hold(long long)": 5}, f"12 work and 5 hold ran, and not {names}")
        calls = {line["Correlation_Id"]: line for line in self.table(f"{api}_{api}_api_trace.csv")}
        regions = self.table(f"{api}_marker_api_trace.csv")
        times: dict[str, float] = {}
        for kernel in kernels:
            call, start = calls.get(kernel["Correlation_Id"]), int(kernel["Start_Timestamp"])
            if not call or "Launch" not in call["Function"]:
                raise Failed(f"no launch has the id of {kernel}")
            launched = int(call["Start_Timestamp"])
            # The two clocks are matched to within some microseconds.
            require(-2e4 < start - launched < 5e9, f"a kernel starts {start - launched} ns after its launch")
            sizes = [kernel[name] for name in ("Workgroup_Size_X", "Grid_Size_X", "Grid_Size_Y")]
            require(sizes == ["256", "1024", "2"], f"a kernel of 4 x 2 groups of 256 has the sizes {sizes}")
            for region in regions:
                if int(region["Start_Timestamp"]) <= launched <= int(region["End_Timestamp"]):
                    name = region["Function"]
                    times[name] = times.get(name, 0) + (int(kernel["End_Timestamp"]) - start) / 1e6
        return compare(times, events(done), TIMED_KERNELS)

    def tensors(self, file: str, *arguments: str) -> tuple[subprocess.CompletedProcess[str], str]:
        config = f"runtime-profile,cuda.gputime,output.format=json,output={file}"
        program = [sys.executable, PROGRAMS / "tensors.py", *arguments]
        done = self.launch("--config", config, "--", *program, may_warn=bool(arguments))
        return done, compare(self.column(file, "GPU time (I)", 1e3), events(done), TIMED_TENSORS)

    def beside_profiler(self) -> str:
        done, _ = self.tensors("profiler.json", "--profiler")
        require(events(done)["profiler"] > 0, "torch.profiler has seen no kernel")
        require(any("torch.profiler" in line for line in warnings(done)), "no warning says that it has taken over")
        return "it has its kernels, the earlier ranges have their times, and a warning tells of the rest"

    def all(self) -> None:
        compilers = [compiler for compiler in ("nvcc", "hipcc") if shutil.which(compiler)] or ["nvcc"]
        for compiler in compilers:
            if self.check(f"kernels.cu alone, with {compiler}", lambda it=compiler: self.build(it)):
                self.check("its profile, by CALI_CONFIG", lambda it=compiler: self.profile(it))
                self.check("its timeline, by cali-run", lambda it=compiler: self.trace(it))
        alone = [sys.executable, PROGRAMS / "tensors.py"]
        if self.check("PyTorch alone", lambda: f"{len(events(self.run(*alone)))} ranges, with {sys.executable}"):
            self.check("its profile, by cali-run", lambda: self.tensors("torch.json")[1])
            self.check("the same with torch.profiler", self.beside_profiler)


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="the install, as in make install PREFIX=DIR")
    prefix = parser.parse_args(arguments).prefix.resolve()
    if not (prefix / "bin" / "cali-run").exists():
        parser.error(f"{prefix} is no install: it has no bin/cali-run")
    checks = Checks(prefix, Path(tempfile.mkdtemp(prefix="caliper-gpu-")))
    checks.all()
    print(", ".join(f"{checks.outcomes[outcome]} {outcome.lower()}" for outcome in ("ok", "FAILED", "skipped")))
    if checks.outcomes["FAILED"]:
        print(f"The programs and their outputs are in {checks.folder}")
        return 1
    shutil.rmtree(checks.folder)
    return 0 if checks.outcomes["ok"] else NO_GPU


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
else:
    import pytest

    @pytest.mark.alone
    def test_the_install_on_a_real_gpu(cali):
        """For `make test`. conftest.py leaves this file out where there is no GPU with its compiler."""
        assert main([str(cali.prefix)]) == 0
