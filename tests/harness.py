"""Builds the programs in programs/ against an install, runs them and reads what they wrote."""

import csv
import json
import os
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import caliperreader
import pytest

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
FILES = HERE / "files"
COMPILERS = {".c": "cc", ".cpp": "c++", ".f90": "gfortran", ".F90": "gfortran"}
CURRENT = {"NAMES": "current"}
# The machine that cross/emulate gives, or None.
EMULATED = os.environ.get("EMULATED")
MACHINE = "aarch64" if EMULATED else os.uname().machine
IS_ARM = MACHINE == "aarch64"
# For tests that run make in the checkout, which writes to the same files each time.
RUNS_MAKE = pytest.mark.xdist_group("make")


def environment(settings):
    """A bare environment in which each setting X is the variable CALI_X. No pmcd of the system is within reach."""
    variables = {f"CALI_{key}": value for key, value in settings.items()}
    return {"PATH": "/usr/bin:/bin", "PMCD_SOCKET": "no-pmcd", **variables}


def need(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


def shell(*command, status=0, timeout=120, **options):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, errors="replace", timeout=timeout, **options
    )
    assert done.returncode == status, (done.returncode, done.stdout[-2000:], done.stderr[-4000:])
    return done


class Install:
    def __init__(self, prefix, folder):
        self.prefix, self.folder = prefix, folder

    def tool(self, name):
        return str(self.prefix / "bin" / name)

    def build(self, source, *flags, linked=True, compiler=None):
        path = HERE / "programs" / source
        compiler = compiler or COMPILERS[path.suffix]
        # A file's name has at most 255 bytes, and the folder's path is longer in a worker of pytest-xdist.
        command = " ".join([path.name, compiler, *flags]).replace(str(self.folder), "")
        binary = self.folder / "-".join(re.findall(r"\w+", command))
        if not binary.exists():
            need(compiler)
            include, lib = self.prefix / "include", self.prefix / "lib"
            headers = [f"-I{include}", f"-I{include}/caliper/fortran"] if "90" in path.suffix else [f"-I{include}"]
            library = [f"-L{lib}", f"-Wl,-rpath,{lib}", "-lcaliper"] if linked else []
            common = ["-g", "-O1", "-pthread", "-Wall", "-Wextra", "-Werror", *headers]
            shell(compiler, *common, "-o", binary, path, *flags, *library, cwd=self.folder)
        return str(binary)

    def run(self, source, *arguments, flags=(), status=0, timeout=60, env=(), **settings):
        variables = {**environment(settings), **dict(env)}
        return shell(self.build(source, *flags), *arguments, env=variables, status=status, timeout=timeout)

    def launch(self, *arguments, status=0, env=(), input=None, **settings):
        variables = {**environment(settings), **dict(env)}
        return shell(self.tool("cali-run"), *arguments, env=variables, status=status, input=input, timeout=60)

    def export(self, *arguments, status=0):
        return shell(self.tool("cali-export"), *arguments, status=status)

    def diff(self, *arguments, status=0):
        return shell(self.tool("cali-diff"), *arguments, status=status)

    def report(self, *arguments, status=0, input=None):
        return shell(self.tool("cali-report"), *arguments, status=status, input=input)

    def explained(self, *files):
        return json.loads(self.report("--format", "json", *files).stdout)

    def try_query(self, *arguments, stdin=""):
        command = [self.tool("cali-query"), *map(str, arguments)]
        return subprocess.run(command, input=stdin, capture_output=True, text=True, errors="replace", timeout=60)

    def query(self, *arguments, stdin=""):
        return shell(self.tool("cali-query"), *arguments, input=stdin).stdout

    def regions(self, field):
        """A field of each region in the report of the one .cali file here."""
        (file,) = Path().glob("*.cali")
        return {region["path"][-1]: region[field] for region in self.explained(file)["regions"]}

    def records(self, source, *arguments, query=(), **settings):
        """The records of `PROGRAM | cali-query -e`."""
        done = self.run(source, *arguments, **{"RECORDER_FILENAME": "stdout", **settings})
        return expanded(self.query("-e", *query, stdin=done.stdout))


def expanded(text):
    return [dict(pair.partition("=")[::2] for pair in line.split(",")) for line in text.splitlines()]


def read(path):
    """(records, globals) of a .cali file, by the independent reader caliper-reader."""
    return caliperreader.read_caliper_contents(str(path))


def matching(records, *keys, where=None):
    """The records that have all the keys, and all the values in `where`."""
    wanted = (where or {}).items()
    return [r for r in records if all(key in r for key in keys) and all(r.get(k) == v for k, v in wanted)]


def row(report, name):
    """The numbers in the one line of a tree or table report that starts with the name."""
    (line,) = [line for line in report.splitlines() if line.split()[:1] == [name]]
    return [float(word) for word in line.split()[1:] if re.fullmatch(r"[-+.\deE]+", word)]


def own_clock(done):
    """What solver.cpp measured itself."""
    return {name: float(value) for name, value in re.findall(r"(assemble|solve)=([\d.]+)", done.stderr)}


def visits():
    """How often each region was left, over all .cali files here: spot profiles or traces, with current names."""
    counts = Counter()

    def count(record):
        if "event.end#region" in record:
            counts[record["event.end#region"]] += 1
        elif "sum#sum#rc.count" in record and record.get("path"):
            counts[record["path"][-1]] += int(record["sum#sum#rc.count"])

    for path in Path().glob("*.cali"):
        caliperreader.CaliperStreamReader().read(os.fspath(path), count)
    return counts


def totals(records, key, value):
    """The sum of one attribute for each value of another."""
    sums = Counter()
    for record in matching(records, value):
        sums[record.get(key)] += float(record[value])
    return sums


def table(path):
    """The rows of a CSV file."""
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def write_profile(path, seconds, **facts):
    """Writes a .cali file. `seconds` has each path's own time, or a list with one or None for each rank. A path
    is a tuple of names, or a string with / between them. The facts become globals."""
    lines, known = [], {}

    def node(attribute, value, parent=None):
        if (attribute, value, parent) not in known:
            known[attribute, value, parent] = number = 20 + len(known)
            text = re.sub(r"[\\,=]", r"\\\g<0>", str(value)).replace("\n", "\\n")
            inside = "" if parent is None else f",parent={parent}"
            lines.append(f"__rec=node,id={number},attr={attribute},data={text}{inside}")
        return known[attribute, value, parent]

    def attribute(name, value_type, properties):
        return node(8, name, node(10, properties, value_type))

    region, time, rank = attribute("region", 3, 276), attribute("time.duration", 5, 2113), attribute("mpi.rank", 1, 65)
    for names, values in seconds.items():
        tip = None
        for name in names.split("/") if isinstance(names, str) else names:
            tip = node(region, name, tip)
        for number, value in enumerate(values if isinstance(values, list) else [values]):
            if value is not None:
                lines.append(f"__rec=ctx,ref={tip},attr={time}={rank},data={value}={number}")
    if facts:
        tips = "=".join(str(node(attribute(name, 3, 512), value)) for name, value in facts.items())
        lines.append(f"__rec=globals,ref={tips}")
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text("\n".join(lines) + "\n")
    return path


def call_paths(cali, file):
    """The seconds of each call path of a profile's samples, outermost frame first."""
    lines = (line.rsplit(" ", 1) for line in cali.query("-q", "format folded", file).splitlines())
    return {tuple(path.split(";")): int(time) / 1e9 for path, time in lines}
