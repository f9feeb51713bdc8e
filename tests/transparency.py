"""Real programs give the same output and status with the library as alone. `make reliability-tests` runs this."""

import random
import re
import subprocess
from functools import cache
from glob import glob
from pathlib import Path

import pytest
from all_services import every_service
from harness import CURRENT, HERE, environment, need, read, shell, totals
from mpis import LOCAL

REAL = HERE / "programs" / "real"
PYTHON = "/usr/bin/python3"
# CPython's tests of signals, without those that mostly sleep.
PYTHON_TESTS = [
    f"test.test_signal.{name}" for name in ("PosixTests", "RaiseSignalTest", "PendingSignalsTests.test_sigpending")
]
PYTHON_TESTS += [
    "test.test_os.ExecTests",
    "test.test_os.PosixUidGidTests",
    "test.test_threadsignals.ThreadSignals.test_signals",
]

# Each has its status alone and its command. Words in braces are what `made` makes.
PROGRAMS = {
    "xz": (0, "xz -T2 --block-size=200k -c {numbers}"),
    "sort": (0, "sort --parallel=2 -S 1M -u -k1.1,1.2 {numbers}"),
    "awk": (3, "gawk -f {awk} {numbers}"),
    "make": (2, "make -j2 -k -Otarget -f {makefile}"),
    "setpriv": (0, "setpriv --reuid=65534 --regid=65534 --clear-groups --reset-env id -u"),
    "unshare": (0, "unshare -U id -u"),
    "go": (3, "{go}"),
    "java": (3, "java -Xshare:auto -XX:-UsePerfData -cp {classes} Threads"),
    "node": (-15, f"node {REAL}/events.js"),
    "asan": (0, "{asan}"),
    "asan-overrun": (1, "{asan} overrun"),
    "tsan": (0, "{tsan}"),
    "tsan-race": (66, "{tsan} race"),
    "jemalloc": (0, "{jemalloc}"),
    "tcmalloc": (0, "{tcmalloc}"),
    "h5repack": (0, "h5repack -f GZIP=6 {hdf5} packed.h5"),
    "lammps": (0, f"lmp -screen none -log none -in {REAL}/melt.lmp"),
    "cpython": (0, f"{PYTHON} -B -m unittest -q {' '.join(PYTHON_TESTS)}"),
    "faulthandler": (-11, f"{PYTHON} -X faulthandler {{crash}}"),
}
# What a program gives besides its standard output.
RESULTS = {"h5repack": "h5dump packed.h5", "lammps": "cat energy.txt"}
TEXTS = {
    "awk": '{ sum += $1 } NR % 50000 == 0 { "echo " NR | getline line; print line } END { print sum; exit 3 }',
    "makefile": "all: last broken\nfirst:\n\t@echo 1\nlast: first\n\t@echo 2 | cat\nbroken: last\n\t@kill $$$$\n",
    "crash": "import ctypes\nprint('before', flush=True)\nctypes.string_at(0)\n",
    "layout": "INPUT-CLASS TEXTIN\nRANK 1\nDIMENSION-SIZES 100000\n",
}


@cache
def made(cali, name):
    path = cali.folder / name
    if name in TEXTS:
        path.write_text(TEXTS[name])
    elif name == "numbers":
        dice = random.Random(0)
        path.write_text("".join(f"{dice.randrange(10**9)}\n" for _ in range(100_000)))
    elif name == "go":
        need("go")
        shell("go", "build", "-o", path, REAL / "workers.go", env={**environment({}), "GOCACHE": f"{path}.cache"})
    elif name == "classes":
        need("javac")
        shell("javac", "-d", path, REAL / "Threads.java")
    elif name == "hdf5":
        need("h5import")
        shell("h5import", made(cali, "numbers"), "-c", made(cali, "layout"), "-o", path)
    elif name.endswith("san"):
        return cali.build("real/sanitized.c", f"-fsanitize={'address' if name == 'asan' else 'thread'}", linked=False)
    else:
        libraries = glob(f"/usr/lib/*/lib{name.replace('tcmalloc', 'tcmalloc_minimal')}.so.?")
        return cali.build("real/sanitized.c", libraries[0] if libraries else pytest.skip(f"no {name}"), linked=False)
    return path


def outcome(cali, name, way):
    """The status, the output, and the standard error with numbers and the library's messages taken out."""
    command = re.sub(r"\{(\w+)\}", lambda match: str(made(cali, match[1])), PROGRAMS[name][1]).split()
    need(command[0])
    settings = {**every_service(cali), "LOG_LOGFILE": "none"} if way.endswith("every service") else {}
    env = {
        **environment({**CURRENT, **settings}),
        **LOCAL,
        "OMPI_MCA_btl": "self",
        "OMPI_MCA_ess_singleton_isolated": "1",
    }
    if way.startswith("cali-run"):
        command = [cali.tool("cali-run"), *(["--config", "sample-profile"] if settings else []), "--", *command]
    elif way.startswith("linked") and name[1:4] == "san":
        flag = "-fsanitize=address" if name[0] == "a" else "-fsanitize=thread"
        command[0] = cali.build("real/sanitized.c", flag, str(REAL / "first_mark.c"))
    elif way.startswith("linked"):
        env["LD_PRELOAD"] = cali.build("real/first_mark.c", "-shared", "-fPIC")
    done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=120)
    errors = done.stderr.decode(errors="replace")
    errors = re.sub(r"(?m)^(== CALIPER|cali-run):.*\n", "", errors)
    if name[1:4] == "san":
        errors = "\n".join(sorted(set(re.findall(r"SUMMARY: \w+: [-\w ]+?(?= /)", errors))))
    errors = [re.sub(r"0x\w+|\d+", "N", line) for line in errors.splitlines()]
    return done.returncode, done.stdout + shell(*RESULTS.get(name, "true").split()).stdout.encode(), errors


ALONE = {}


@pytest.mark.parametrize("way", ["cali-run", "cali-run with every service", "linked with every service"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_does_what_it_does_alone(cali, name, way):
    if name not in ALONE:
        ALONE[name] = outcome(cali, name, "alone")
        for path in Path().iterdir():
            path.unlink()
    (status, output, errors), alone = outcome(cali, name, way), ALONE[name]
    # Without the right to, these two fail, and must then do so in the same way.
    assert alone[0] == PROGRAMS[name][0] or name in ("setpriv", "unshare"), alone
    # Plain cali-run adds its report.
    assert (status, errors[: len(alone[2]) if way == "cali-run" else None]) == (alone[0], alone[2]), errors
    assert output == alone[1]


def test_the_workers_of_xz_are_sampled(cali):
    command = [cali.tool("cali-run"), "--config", "sample-profile,sample.clock=cpu", "--"]
    command += ["xz", "-T2", "--block-size=200k", "-c", made(cali, "numbers")]
    subprocess.run(command, env=environment(CURRENT), stdout=subprocess.DEVNULL, check=True)
    samples = totals(read("sample_profile.cali")[0], "module#cali.sampler.pc", "count")
    assert sum(count for module, count in samples.items() if "liblzma" in str(module)) > samples.total() / 2


def test_a_crash_that_python_reports_keeps_the_data(cali):
    assert outcome(cali, "faulthandler", "linked with every service")[0] == -11
    assert cali.query("-G", "-f", "%cali.end.reason%", "every.cali") == "SIGSEGV\n"
