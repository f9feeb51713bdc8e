"""The service io_profile, with programs whose calls are known and against strace. See programs/files."""

import os
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from harness import CURRENT, environment, matching, need, read, shell, totals

SERVICES = {"SERVICES_ENABLE": "io_profile,symbollookup,recorder", "RECORDER_FILENAME": "run.cali", **CURRENT}
LINES = "".join(f"{number * 7919 % 10007} word\n" for number in range(30000))


def rows_of(*paths):
    """The rows of files. Paths in the working folder are made relative."""
    rows = [row for path in paths for row in matching(read(path)[0], "file.path", where={"spot.channel": "files"})]
    for row in rows:
        assert row["file.path"][0] in "/("
        row["file.path"] = row["file.path"].removeprefix(f"{os.getcwd()}/")
    return rows


def known(cali, *arguments, flags=(), input="", output=subprocess.PIPE, **settings):
    command = [cali.build("files/known.c", *flags), *arguments]
    variables = environment({**SERVICES, **settings})
    done = subprocess.run(command, env=variables, input=input, stdout=output, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return rows_of(*Path().glob("run*.cali"))


def moved(rows, operation):
    """The calls and bytes of each file."""
    own = matching(rows, where={"file.operation": operation})
    calls, size = (totals(own, "file.path", name) for name in ("file.calls", "file.bytes"))
    return {path: (calls[path], size[path]) for path in calls if calls[path]}


def written(rows):
    return {path: size for path, (_, size) in moved(rows, "write").items()}


def of(rows, path, operation):
    return matching(rows, where={"file.path": path, "file.operation": operation})


def stack(row):
    functions = row.get("source.function#callpath.address") or row.get("source.function", [])
    return [functions] if isinstance(functions, str) else functions


def test_a_row_has_the_size_the_regions_and_the_callers(cali):
    rows = known(cali, "callers")
    small, large, sync = sorted(of(rows, "sizes", "write"), key=lambda row: -int(row["file.calls"]))
    facts = ("file.calls", "file.bytes", "file.size", "file.interface", "path")
    assert [small[fact] for fact in facts] == ["300", "2400", "8", "posix", ["outer"]]
    assert [large[fact] for fact in facts] == ["1", "5000", "8192", "posix", ["outer", "inner"]]
    assert (stack(small)[-4:], stack(large)[-2:]) == (["main", "callers", "small", "put"], ["large", "put"])
    assert (sync["file.calls"], "file.size" in sync) == ("0", False) and float(sync["file.time"]) > 0
    assert 0 < float(small["file.time"]) < 30
    assert moved(rows, "metadata")["sizes"] == (3, 0)
    assert {stack(row)[-2]: row["file.calls"] for row in of(rows, "turns", "write")} == {
        "left": "2000",
        "right": "1000",
    }
    (deep,) = map(stack, of(rows, "deep", "write"))
    assert (deep[0], deep[-2:]) == ("(callers not seen)", ["dive", "put"]) and 100 < len(deep) < 140


def test_paths_are_absolute_and_real(cali):
    with open("out.txt", "w") as output:
        rows = known(cali, "names", output=output)
    (made,) = Path().glob("made-*")
    expected = {"real/through": 1, "real/target": 2, "real/at": 3, "real/moved": 4, made.name: 5, "real/(unnamed)": 6}
    expected |= {
        "/tmp/(unnamed)": 7,
        "deleted": 8,
        "kept (deleted)": 9,
        "old": 10,
        "new": 11,
        "first": 24,
        "second": 13,
    }
    if "no O_TMPFILE" in Path("out.txt").read_text():
        pytest.skip("the file system has no O_TMPFILE")
    assert written(rows) == {**expected, "out.txt": 14}
    calls = {path: count for path, (count, _) in moved(rows, "metadata").items()}
    assert [calls[path] for path in ("real/none/missing", "real/target", "alias", "old", "deleted")] == [2, 4, 2, 2, 3]


def test_a_name_is_any_bytes(cali):
    cali.run("files/known.c", "odd_names", **SERVICES)
    assert r"/a\xFF\n\,\=\\ b=" in Path("run.cali").read_text()
    assert cali.query("-q", "select sum(file.bytes) group by file.path format expand", "run.cali").endswith("=3\n")
    cali.launch("--io", "-o", "job", "--", cali.build("files/known.c"), "odd_names")
    assert r"/a\xFF\n\,\=\\ b" in Path("job.cali").read_text()


def test_a_number_that_is_used_again_is_another_file(cali):
    files = written(known(cali, "reuse"))
    assert files.pop("(terminal)", 8) == 8
    assert files == {"a": 1, "b": 2, "c": 3, "d": 4, "e": 5, "(pipe)": 6, "(socket)": 7, "child": 9, "parent": 10}


def test_vectors_copies_and_asynchronous_calls(cali):
    rows = known(cali, "vectors")
    assert moved(rows, "read") == {"from": (6, 1070), "(pipe)": (1, 300)}
    assert moved(rows, "write") == {"from": (1, 1000), "to": (6, 1070), "(pipe)": (1, 300)}


@pytest.mark.parametrize("flags", [(), ("-O2", "-D_FORTIFY_SOURCE=2", "-D_FILE_OFFSET_BITS=64")])
def test_each_byte_of_a_stream_counts_once(cali, flags):
    rows = known(cali, "streams", flags=flags, input="12 345\n6789\n")
    expected = {"text": (1000, 5000), "inline": (10000, 10000), "never closed": (5000, 5000), "unbuffered": (1, 8)}
    assert moved(rows, "write") == expected
    assert moved(rows, "read") == {"text": (13, 5000), "inline": (9000, 9000), "(pipe)": (4, 12)}
    interfaces = [{row["file.interface"] for row in of(rows, path, "write")} for path in expected]
    assert interfaces == [{"stdio"}, {"stdio"}, {"stdio"}, {"posix"}]


def test_threads_lose_nothing_while_another_flushes(cali):
    own = {f"file-{number}": (80, 80 * (number + 1)) for number in range(10)}
    assert moved(known(cali, "threads"), "write") == {"common": (80000, 640000), **own}


def test_a_child_has_only_its_own_calls(cali):
    known(cali, "children")
    files = sorted((written(rows_of(path)) for path in Path().glob("run*.cali")), key=len)
    assert files == [{"both": 4001}, {"both": 20, "own": 300}]


def test_nothing_counts_from_before_a_clear_or_from_a_pause(cali):
    done = cali.run("files/known.c", "windows", **{**SERVICES, "RECORDER_FILENAME": "stdout"})
    query = "select file.path,sum(file.bytes) where file.operation=write group by file.path format expand"
    sums = re.findall(r"/(\w+),sum#file.bytes=(\d+)", cali.query("-q", query, stdin=done.stdout))
    assert sums == [("file", "21"), ("other", "50000")]


def test_beyond_the_limit_files_are_summed_by_folder(cali):
    rows = known(cali, "many", "40000", IO_PROFILE_MAX_FILES="50")
    paths = {row["file.path"] for row in rows}
    folders = {path for path in paths if path.endswith("*")}
    assert len(paths - folders) == 50 and len(folders) <= 5 and {"early/*", "none/*"} <= folders
    files = written(rows)
    assert files["late"] == 100000 and sum(files[path] for path in files if path.startswith("early/")) == 10000
    assert sum(calls for calls, _ in moved(rows, "metadata").values()) == 1 + 200 + 40000 + 50 + 1 + 2


def test_both_services_at_once(cali):
    assert not known(cali, "streams", SERVICES_ENABLE="io,aggregate,recorder")
    alone = read("run.cali")[0]
    rows = known(cali, "streams", SERVICES_ENABLE="io,io_profile,aggregate,recorder")
    assert moved(rows, "write")["text"] == (1000, 5000) and moved(rows, "read")["text"] == (13, 5000)
    for metric in ("sum#io.bytes.written", "sum#io.bytes.read"):
        assert totals(read("run.cali")[0], "io.region", metric) == totals(alone, "io.region", metric) != {}


def traced(command):
    """What strace sees of the files in the working folder, as `moved` gives it for reads and for writes."""
    need("strace")
    calls = "read,pread64,readv,preadv,write,pwrite64,writev,pwritev,copy_file_range"
    shell("strace", "-ff", "-y", "-s0", "-e", f"trace={calls}", "-o", "trace", *command, env=environment({}))
    counts = {operation: (Counter(), Counter()) for operation in ("read", "write")}
    for line in (line for path in Path().glob("trace.*") for line in path.read_text().splitlines()):
        if call := re.fullmatch(r"(\w+)\((.*)\) += (-?\d+).*", line):
            operations = [operation for operation in counts if operation in call[1]] or counts
            for operation, path in zip(operations, re.findall(r"\d+<(.*?)>", call[2]), strict=False):
                counts[operation][0][path] += 1
                counts[operation][1][path] += max(0, int(call[3]))
    here = f"{os.getcwd()}/"
    return [
        {path.removeprefix(here): (calls[path], size[path]) for path in calls if path.startswith(here)}
        for calls, size in counts.values()
    ]


def launched(cali, *command, input=None, flags=("--io",)):
    cali.launch(*flags, "-o", "job", "--", *command, input=input)
    return rows_of("job.cali")


def local(rows):
    return [{path: it for path, it in moved(rows, kind).items() if path[0] not in "/("} for kind in ("read", "write")]


def test_h5repack_agrees_with_strace(cali):
    need("h5repack")
    Path("numbers").write_text(LINES.replace(" word", ""))
    Path("layout").write_text("INPUT-CLASS TEXTIN\nRANK 1\nDIMENSION-SIZES 30000\nCHUNKED-DIMENSION-SIZES 500\n")
    shell("h5import", "numbers", "-c", "layout", "-o", "in.h5")
    command = ["h5repack", "-f", "GZIP=1", "in.h5", "out.h5"]
    expected = traced(command)
    Path("out.h5").unlink()
    rows = launched(cali, *command)
    assert local(rows) == expected and expected[0]["in.h5"][0] > 60 and expected[1]["out.h5"][0] > 60
    stacks = [stack(row) for row in of(rows, "out.h5", "write")]
    assert all("H5FD_write" in frames and any(name.startswith("h5repack") for name in frames) for frames in stacks)


PYTHON = (
    "import shutil; open('out', 'w').writelines(open('in')); shutil.copyfileobj(open('out', 'rb'), open('copy', 'wb'))"
)
# It makes its system calls through a table of pointers.
SQLITE = """import sqlite3
with sqlite3.connect("out") as data:
    data.executescript("pragma synchronous=off; create table lines(text)")
    data.executemany("insert into lines values (?)", zip(open("in")))
"""
COMMANDS = {
    "cp": ["cp", "--reflink=never", "in", "out"],
    "cat": ["sh", "-c", "cat < in > out"],
    "tar": ["tar", "cf", "out", "in"],
    "python": ["/usr/bin/python3", "-S", "-c", PYTHON],
    "sqlite": ["/usr/bin/python3", "-S", "-c", SQLITE],
    "sort": ["sort", "-o", "out", "in"],
    "gawk": ["gawk", '{ print $1 > "out" }', "in"],
    "cut": ["sh", "-c", "cut -d ' ' -f 1 in > out"],
}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_tool_agrees_with_strace(cali, name):
    need(COMMANDS[name][0])
    Path("in").write_text(LINES)
    expected = traced(COMMANDS[name])
    Path("out").unlink()
    found = local(launched(cali, *COMMANDS[name]))
    assert expected[0]["in"][1] == len(LINES) and expected[1]["out"][1] >= Path("out").stat().st_size
    if name in ("sort", "gawk", "cut"):
        # These use stdio, so only their bytes are those of the system calls.
        found, expected = ([{path: it[1] for path, it in side.items()} for side in both] for both in (found, expected))
    assert found == expected


def test_fortran_agrees_with_strace(cali):
    program = cali.build("files/units.f90", "-fno-inline", linked=False)
    expected = traced([program])
    for path in expected[1]:
        Path(path).unlink()
    rows = launched(cali, program)
    assert local(rows) == expected and written(rows)["table.txt"] == 20000 and written(rows)["field.bin"] >= 800008
    assert {stack(row)[-1] for row in of(rows, "table.txt", "write")} == {"__units_MOD_save"}


def test_streams_of_cpp(cali):
    rows = launched(cali, cali.build("files/streams.cpp", "-O0", linked=False), input="12 345\n")
    assert (moved(rows, "write")["lines"], moved(rows, "read")["lines"]) == ((1000, 5000), (2, 5000))
    assert (written(rows)["(pipe)"], moved(rows, "read")["(pipe)"][1]) == (5, 7)
    callers = [{stack(row)[-1] for row in of(rows, "lines", operation)} for operation in ("write", "read")]
    assert callers == [{"save()"}, {"load()"}]


def test_the_limit_holds_for_many_short_processes(cali):
    script = "mkdir parts; for i in $(seq 12); do head -c ${i}000 /dev/zero > parts/$i; done"
    rows = launched(cali, "sh", "-c", script)
    assert local(rows)[1].keys() == {f"parts/{number}" for number in range(1, 13)}
    shell("rm", "-r", "parts", "job.cali")
    rows = launched(cali, "sh", "-c", script, flags=("--config", "overview,io.max_files=3"))
    assert len({row["file.path"] for row in rows if row["file.path"][0] != "(" and row["file.path"][-1] != "*"}) == 3
    files = written(rows)
    assert files["parts/12"] == 12000 and sum(size for path, size in files.items() if path[0] != "(") == 78000


def test_mpi_io_and_the_limit_for_all_ranks(mpi):
    flags = ["--config", "overview,io.max_files=30", "-o", "job"]
    mpi.launch(2, mpi.cali.tool("cali-run"), *flags, "--", mpi.build("files.c", linked=False))
    rows = rows_of("job.cali")
    assert len({row["file.path"] for row in rows if row["file.path"][0] != "(" and row["file.path"][-1] != "*"}) == 30
    shared = of(rows, "shared.dat", "write")
    assert sum(float(row["file.bytes"]) for row in shared) == 600000
    assert {("checkpoint", "MPI_File_write_at"), ("checkpoint", "MPI_File_write_at_all")} < {
        tuple(stack(row)[-2:]) for row in shared
    }
    assert totals(matching(rows, where={"file.operation": "write"}), "file.interface", "file.bytes")["stdio"] >= 400
