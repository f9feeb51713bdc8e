"""Call paths have Python's functions and lines in place of its interpreter's, joined with the native frames."""

import os
import re
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest
from cluster import wait_until
from harness import HERE, call_paths
from pytest import approx

PROGRAMS = HERE / "programs" / "frames"
# Debian's has the interpreter in a stripped program. install-dependencies has installed the others.
PYTHONS = {"debian": Path("/usr/bin/python3")} | {
    version: Path(sys.prefix, "pythons", version, "bin", "python")
    for version in ["3.8", "3.9", "3.10", "3.12", "3.13", "3.14", "3.14t"]
}


@pytest.fixture(params=PYTHONS)
def python(request):
    if not PYTHONS[request.param].exists():
        pytest.skip(f"Python {request.param} is not installed")
    return PYTHONS[request.param]


def named(rows, name, key="name"):
    (row,) = [row for row in rows if row[key] == name]
    return row


def line_with(file, text):
    (number,) = [number for number, line in enumerate((PROGRAMS / file).read_text().splitlines(), 1) if text in line]
    return f"{PROGRAMS / file}:{number}"


def in_short(path):
    """A path as one string, without files and classes. A run of frames outside the program's own file is a `*`."""
    names = [re.search(r"([^.]+) \[(shapes\.py|stuck\.py|<string>)", frame) for frame in path]
    return re.sub(r"\*( \*)+", "*", " ".join(name[1] if name else "*" for name in names))


@pytest.mark.alone
def test_each_kind_of_frame_is_in_its_place(cali, python):
    done = cali.launch("-o", "job", "--", python, PROGRAMS / "shapes.py")
    assert "== CALIPER" not in done.stderr
    paths = call_paths(cali, "job.cali")
    ends = ["__init__", "größe_網", "numbers", "* task", "sort * compare", "generated first", "generated other"]
    expected = {f"<module> main {end} burn" for end in [*ends, " ".join(["recurse"] * 21)]} | {
        "* worker burn",
        "* nap *",
    }
    found = {in_short(path) for path in paths}
    assert expected <= found
    # No other path leads there, but for one that is too deep.
    deep = "* " + "recurse " * 1022 + "burn"
    assert {path for path in found if path.endswith("burn")} - expected == {deep}
    assert len({path[2] for path in paths if in_short(path) == "<module> main __init__ burn"}) == 2
    sorting = [path for path in paths if in_short(path).endswith("compare burn")]
    assert all(any("qsort" in frame for frame in path) and "_PyEval_EvalFrameDefault" not in path for path in sorting)
    functions = cali.explained("job.cali")["functions"]
    far = max((row for row in functions if row["name"].split()[0] == "far"), key=lambda row: row["self"])
    assert far["lines"][0]["name"] == f"far.py:{done.stdout.strip()}"
    assert named(functions, "burn")["lines"][0]["name"] == line_with("shapes.py", "sum(range(100_000))")


@pytest.mark.parametrize("python", ["debian", "3.9", "3.13", "3.14t"], indirect=True)
def test_the_program_is_not_harmed(cali, python):
    recipe = "overview,sample.frequency=10000,memory,io"
    done = cali.launch("--config", recipe, "-o", "job", "--", python, PROGRAMS / "churn.py")
    assert done.stdout == f"{12 * 20 * sum(range(30))} 0\n"
    assert any("descend [churn.py]" in path for path in call_paths(cali, "job.cali"))


def check_workers(cali, done):
    own = [[float(word) for word in line.split()] for line in done.stdout.splitlines()]
    functions = cali.explained("job.cali")["functions"]
    totals = [named(functions, name)["total"] for name in ("parse", "check")]
    assert len(own) == 2 and totals == approx([sum(times) for times in zip(*own, strict=True)], abs=0.08)


@pytest.mark.alone
@pytest.mark.parametrize("kind", ["fork", "spawn", "threads"])
def test_workers_are_merged(cali, kind):
    script = os.path.join(os.path.relpath(PROGRAMS), ".", "workers.py")
    check_workers(cali, cali.launch("-o", "job", "--", sys.executable, script, kind))
    assert "parse [workers.py]" in cali.report("--format", "html", "job.cali").stdout


@pytest.mark.any_mpi
@pytest.mark.not_on("openmpi", "mpich", "abi")
def test_ranks_are_merged(mpi, cali):
    program = [shutil.which("python.mpi4py"), PROGRAMS / "workers.py", "mpi"]
    mpi.launch(2, cali.tool("cali-run"), "-o", "job", "--", *program)
    paths = call_paths(cali, "job.cali")
    assert ("<module> [workers.py]", "work [workers.py]", "parse [workers.py]", "burn [workers.py]") in paths
    assert any(path[1:2] == ("meet [workers.py]",) and path[-1] == "MPI_Barrier" for path in paths)


def test_a_function_keeps_its_time_in_code_that_cannot_be_unwound(cali):
    script = "import numpy\ndef linalg(a):\n [a @ a for _ in range(8)]\nlinalg(numpy.ones((1000, 1000)))"
    cali.launch("-o", "job", "--", sys.executable, "-c", script, env={"OPENBLAS_NUM_THREADS": "1"})
    kernels = [path for path in call_paths(cali, "job.cali") if re.search("dgemm_.*kernel", path[-1])]
    assert kernels and {path[:2] for path in kernels} == {("<module> [<string>]", "linalg [<string>]")}


@pytest.mark.alone
def test_namesakes_are_told_apart(cali):
    files = ["one/__init__.py", "one/tools.py", "two/__init__.py", "two/tools.py", "app.py"]
    for file in map(Path, files):
        file.parent.mkdir(exist_ok=True)
        file.write_text("def read():\n sum(range(5_000_000))\n")
    with open("app.py", "a") as app:
        app.write(
            "import one.tools, two.tools\nfor read in read, one.read, one.tools.read, two.read, two.tools.read: read()"
        )
    cali.launch("-o", "job", "--", sys.executable, "app.py")
    names = {row["name"] for row in cali.explained("job.cali")["functions"]}
    assert {"read", "<module> [app.py]", *(f"read [{file}]" for file in files[:-1])} <= names


def test_memory_and_files_are_those_of_python_functions(cali):
    cali.launch("-o", "job", "--memory", "--io", "--", sys.executable, PROGRAMS / "holds.py")
    report = cali.explained("job.cali")
    held = [named(report["memory"]["peak"], name, "function")["bytes"] for name in ("big", "small")]
    assert held == approx([60e6, 20e6], rel=0.01)
    requests = named(report["files"], os.path.realpath("out.dat"), "path")["requests"]
    assert {row["function"]: row["calls"] for row in requests if row["operation"] == "write"} == {
        "log": 300,
        "dump": 100,
        "first": 1,
        "other": 1,
    }


@pytest.mark.alone
def test_a_program_that_loads_python_keeps_its_own_frames(cali):
    library = Path(sysconfig.get_config_var("LIBDIR"), sysconfig.get_config_var("INSTSONAME"))
    if not library.exists() or ".so" not in library.name:
        pytest.skip("this Python has no shared library")
    cali.launch("-o", "job", "--", cali.build("frames/embeds.c", linked=False), library)
    ends = {path[-4:] for path in call_paths(cali, "job.cali") if path[-1].startswith("script")}
    assert ends == {("main", "run_script", "<module> [<string>]", "script [<string>]")}


@pytest.mark.alone
def test_a_profile_without_call_paths_has_python_functions_too(cali):
    program = [sys.executable, "-c", "def hot():\n sum(range(10_000_000))\nhot()"]
    assert "hot [<string>]" in cali.launch("--config", "sample-report", "--", *program).stderr
    cali.launch("--config", "overview,sample.interpreter", "-o", "job", "--", *program)
    frames = {frame for path in call_paths(cali, "job.cali") for frame in path}
    assert "_PyEval_EvalFrameDefault" in frames and "hot [<string>]" not in frames


@pytest.mark.parametrize(
    ("version", "message"),
    [
        ("0x036300f0", "not shown for Python 3.99. They are for CPython 3.8 to 3.14."),
        ("0x030d00f0", "not shown for this build of Python 3.13."),
        ("0x030b00f0", "not shown, because this build of Python is not understood."),
    ],
)
def test_a_python_that_is_not_understood_is_named_and_keeps_its_native_frames(cali, version, message):
    program = cali.build("frames/impostor.c", "-rdynamic", f"-DVERSION={version}", linked=False)
    assert cali.launch("-o", "job", "--", program).stderr.count(message) == 1
    assert any(path[-2:] == ("main", "_PyEval_EvalFrameDefault") for path in call_paths(cali, "job.cali"))


def test_status_has_the_same_frames(cali, python, background):
    job = background(cali.tool("cali-run"), "--", python, PROGRAMS / "stuck.py", "spin")
    expected = {"<module> sort * compare *", "* locked *", "* spin"}

    def has_arrived(threads):
        lines = {line for thread in threads for line in thread["lines"]}
        return {in_short(one["stack"][::-1]) for one in threads} == expected and line_with(
            "stuck.py", "readline"
        ) in lines

    threads = job.threads(until=has_arrived)
    (main,) = [thread for thread in threads if thread["tid"] == thread["pid"]]
    lines = dict(zip(main["stack"], main["lines"], strict=True))
    assert lines["compare [stuck.py]"] == line_with("stuck.py", "readline")
    assert lines["sort [stuck.py]"] == line_with("stuck.py", "qsort") and any("qsort" in name for name in lines)
    text = job.status().stdout
    assert f"waiting   {os.path.basename(line_with('stuck.py', 'Event'))}\n    locked → " in text


def test_hang_after_has_them_too(cali, background):
    job = background(cali.tool("cali-run"), "--hang-after", "0.5", "--", sys.executable, PROGRAMS / "stuck.py")
    wait_until(lambda: "compare → read" in job.errors(), "the status", 30)
    assert os.path.basename(line_with("stuck.py", "readline")) in job.errors()


@pytest.mark.alone
@pytest.mark.parametrize("python", ["3.12"], indirect=True)
def test_the_stubs_for_perf_do_not_repeat_a_function(cali, python):
    script = "import os\ndef hot():\n sum(range(10_000_000))\nhot()\nprint(os.getpid())"
    done = cali.launch("-o", "job", "--", python, "-X", "perf", "-c", script)
    os.remove(f"/tmp/perf-{done.stdout.strip()}.map")
    paths = {path for path in call_paths(cali, "job.cali") if path[-1] == "hot [<string>]"}
    assert paths == {("<module> [<string>]", "hot [<string>]")}
