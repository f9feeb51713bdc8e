"""What cali-report makes of files whose values are made up."""

import gzip
import json
import re
import unicodedata
from pathlib import Path

import pytest
from harness import FILES, ROOT, write_profile
from made_up import activity, by, heap, level, marked, overview, process, requests, sample, write

START = "_start/__libc_start_main/__libc_start_call_main/main"
STACK, FUNCTION = "source.function#callpath.address", "source.function#cali.sampler.pc"
WHOLE = [
    sample(f"{START}/step(int)/solve(Grid&)", 3, region="run/solve", line="/src/solve.cpp:12"),
    sample(f"{START}/step(int)/solve(Grid&)", 1, region="run/solve", line="/src/solve.cpp:14"),
    sample(f"{START}/step(int)/solve(Grid&)", 0.5, "waiting_for_cpu", region="run/solve", line="/src/solve.cpp:14"),
    sample(f"{START}/step(int)/MPI_Allreduce", 2, "mpi", region="run"),
    sample(f"{START}/save/write", 0.5, "io", region="run", cpu=0.25),
    sample(f"{START}/rest/usleep/nanosleep/clock_nanosleep", 3, "blocked"),
    *(marked("run", 2.501), marked("run/solve", 4.499, 50), marked("", 3, 0)),
    *activity(compute=4, mpi=2, io=0.5, blocked=3, waiting_for_cpu=0.5),
    *(
        process("./app -n 5", 5.5 + rank / 2, rank=rank, memory=(rank + 1) * 1e8, elapsed=10, host="a")
        for rank in range(4)
    ),
    heap(f"{START}/grow()/std::vector<int>::resize(unsigned long)/operator new(unsigned long)", 6e7, region="run"),
    heap(f"{START}/table", 2e7, 2e6, source="mmap"),
    level(0, 10, 8e7),
    requests("/data/small.dat", "write", 20_000, 8, 1.5, f"{START}/save", "run"),
    requests("/data/small.dat", "metadata", 8, 0, 0.5, f"{START}/save", "run"),
    requests("/data/in.txt", "read", 400, 80, 0.01, f"{START}/fgets", interface="stdio"),
]


def functions(cali, rows):
    return by(cali.explained(overview(rows))["functions"], "name", "self", "total")


def findings(cali, rows, **facts):
    return by(cali.explained(overview(rows, **facts))["findings"], "rule", "text")


def width(line):
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in line)


def test_the_text_of_a_whole_run(cali):
    assert cali.report(overview(WHOLE, cali_run_ranks=4)).stdout == (FILES / "report.txt").read_text()


def test_the_json_of_a_whole_run(cali):
    report = cali.explained(overview(WHOLE, cali_run_ranks=4))
    assert [report[key] for key in ("version", "command", "elapsed", "rank_count")] == [1, "./app -n 5", 10, 4]
    assert report["time"] == {"compute": 4, "mpi": 2, "io": 0.5, "blocked": 3, "waiting_for_cpu": 0.5}
    assert [(one["from"], one["until"], one["mpi"]) for one in report["activity"][:2]] == [(0, 4, 0), (4, 6, 2)]
    assert by(report["regions"], "path", "self", "total", "calls") == {
        "run": (2.501, 7, 1),
        "run/solve": (4.499, 4.499, 50),
    }
    assert by(report["functions"], "name", "self", "total") == {
        **{"solve": (4, 4), "MPI_Allreduce": (2, 2), "write": (0.25, 0.25)},
        **{"main": (0, 6.25), "step": (0, 6), "save": (0, 0.25)},
    }
    assert by(report["functions"][0]["lines"], "name", "time") == {"/src/solve.cpp:12": 3, "/src/solve.cpp:14": 1}
    assert by(report["waits"], "call", "part", "function", "region", "time") == {
        "usleep": ("blocked", "rest", [], 3),
        "MPI_Allreduce": ("mpi", "step", ["run"], 2),
        "write": ("io", "save", ["run"], 0.5),
    }
    assert by(report["processes"], "rank", "cpu") == {0: 5.5, 1: 6, 2: 6.5, 3: 7}
    assert by(report["memory"]["peak"], "function", "bytes") == {"grow": 60_000_000, "table": 20_000_000}
    assert by(report["memory"]["unfreed"], "function", "bytes") == {"table": 2_000_000}
    counts = ("path", "reads", "writes", "other_calls", "bytes_read", "bytes_written", "time")
    assert [[file[key] for key in counts] for file in report["files"]] == [
        ["/data/small.dat", 0, 20_000, 8, 0, 160_000, 2],
        ["/data/in.txt", 400, 0, 0, 32_000, 0, 0.01],
    ]


def keys(value):
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
    return set(value if isinstance(value, dict) else []).union(*map(keys, inner))


def test_the_manual_has_each_field_and_rule(cali):
    report = cali.explained(overview(WHOLE + [sample("main", 1) | {"papi.PAPI_TOT_CYC": 5}]))
    rules = re.findall(r'\("(\w+)", \1\)', (ROOT / "caliper-profile/src/report/findings.rs").read_text())
    documented = set(re.findall(r"\w+", " ".join(re.findall("`([^`\n]+)`", (ROOT / "docs/report.md").read_text()))))
    assert rules and (keys(report) | set(rules)) - documented == set()


def test_recursion_counts_once(cali):
    rows = [sample("main/walk/walk/visit/walk", 1), sample("main/walk/visit", 2), sample("main/other/walk", 4)]
    report = cali.explained(overview(rows))["functions"]
    assert by(report, "name", "self", "total") == {"walk": (5, 7), "visit": (2, 3), "main": (0, 7), "other": (0, 4)}
    assert report[0]["callers"] == [{"name": "other", "time": 4}, {"name": "main", "time": 3}]


def test_overloads_and_namesakes_are_one_entry(cali):
    rows = [sample("f(int)/f(double)", 1), sample("f(int)", 2), sample("helper [a.c]", 4), sample("helper [b.c]", 3)]
    assert functions(cali, rows) == {"helper": (7, 7), "f": (3, 3)}
    assert by(cali.explained("job.cali")["functions"][0]["symbols"], "name", "time") == {
        "helper [a.c]": 4,
        "helper [b.c]": 3,
    }
    assert re.search(r"3\.00 s +30\.0% +- helper \[b\.c\]", cali.report("job.cali").stdout)


@pytest.mark.parametrize(
    "start", ["app+0x1040/__libc_start_main/libc.so.6+0x27249", "clone3/start_thread", "libc.so.6+0x1/libc.so.6+0x2"]
)
def test_frames_that_start_a_thread_are_left_out(cali, start):
    assert functions(cali, [sample(f"{start}/work/start", 1)]) == {"start": (1, 1), "work": (0, 1)}


def test_several_runs_are_a_mean(cali):
    for number in (1, 3):
        rows = [sample("main", number), marked("a", number), *activity(compute=number), process("app", number)]
        rows += [heap("main", 100 * number), requests("/f", "write", 10 * number, 8)]
        overview(rows, f"runs/{number}.cali", number, cali_run_ranks=2)
    report = cali.explained("runs")
    means = report["elapsed"], report["time"]["compute"], report["functions"][0]["self"], report["regions"][0]["total"]
    assert means == (2, 2, 2, 2) and (report["memory"]["peak_bytes"], report["files"][0]["writes"]) == (200, 20)
    assert by(report["processes"], "command", "cpu") == {"app": 1}
    assert "means over 2 runs" in report["notes"][0] and "mean of 2 ranks and 2 runs" in cali.report("runs").stdout


def test_the_peak_of_a_tree_is_that_of_one_process(cali):
    rows = [heap("f", 9, 1), heap("g", 0, 2), process("sh", 0), process("app 1", 1)]
    text = cali.report(overview(rows, heap_process="app 1")).stdout
    assert "peak: 9 B (of the largest process, app 1)" in text and "never freed: 3 B (sum over processes)" in text


def test_the_greatest_level_of_the_ranks_counts(cali):
    levels = cali.explained(overview([heap("main", 9), level(0, 2, 5), level(0, 1, 7), level(1, 4, 3)]))["memory"][
        "levels"
    ]
    assert [tuple(one.values()) for one in levels] == [(0, 1, 7), (1, 2, 5), (2, 4, 3)]


@pytest.mark.parametrize(
    ("inner", "call"),
    [
        ("strdup", "strdup"),
        (
            "std::map<int, int>::operator[](int&&)/__gnu_cxx::new_allocator<int>::allocate(unsigned long)",
            "std::map<int, int>::operator[]",
        ),
        ("<alloc::vec::Vec<u8>>::push/alloc::raw_vec::finish_grow/__rust_alloc", "<alloc::vec::Vec<u8>>::push"),
        ("PMPI_Init/ompi_mpi_init/opal_init", "MPI_Init"),
    ],
)
def test_memory_belongs_to_the_programs_innermost_function(cali, inner, call):
    rows = [heap(f"main/{caller}/load/{inner}", size, region="setup") for caller, size in (("a", 5), ("b", 7))]
    (holder,) = cali.explained(overview(rows))["memory"]["peak"]
    assert (holder["function"], holder["bytes"]) == ("load", 12)
    assert holder["stacks"][0] == {
        "bytes": 7,
        "source": "malloc",
        "call": call,
        "callers": ["b", "main"],
        "region": ["setup"],
    }


def spread(seconds, count=5):
    return [sample(f"main/f{number}", seconds / count) for number in range(count)]


JUST_BELOW = [
    *spread(5.2, 4),
    *activity(compute=3.4, mpi=1.9, io=1.9, blocked=1.9, waiting_for_cpu=0.9),
    *(requests("/a", "write", 999, 512, 1.9), requests("/b", "read", 5000, 513)),
    *(requests("/c", "write", 10**6, 1, interface="stdio"), requests("(pipe)", "read", 5000, 1, 9)),
    requests("/sys/cpu", "read", 5000, 1, stack="main/MPI_Init"),
    *(heap("a", 4.9e7, 9.9e6), heap("b", 4e7), heap("c", 4e7)),
    process("sed", 1, count=99, elapsed=1),
]


def test_nothing_stands_out_below_the_thresholds(cali):
    assert findings(cali, JUST_BELOW) == {} and "Findings" not in cali.report("job.cali").stdout


def test_a_program_without_samples_is_no_function(cali):
    rows = [sample("(not sampled)/sleep", 6), sample("(not sampled)/sleep", 3, "blocked"), sample("main/sleep", 1)]
    rows += [sample("(callers not seen)", 3.9, "blocked"), *activity(compute=6, blocked=4)]
    assert functions(cali, rows) == {"(sleep, not sampled)": (6, 6), "sleep": (1, 1), "main": (0, 1)}
    assert findings(cali, rows) == {
        "blocked": "The run was blocked for 4.000 s (40% of the time), 3.000 s of that in the program `sleep`."
    }


@pytest.mark.parametrize(
    ("stack", "owner"),
    [
        ("app+0x10/H5Dwrite/libhdf5.so.103+0x20/libhdf5.so.103+0x30", "H5Dwrite"),
        ("app+0x10/libhdf5.so.103+0x20", "app+0x10"),
        ("app+0x10/H5Lvisit/app+0x20", "app+0x20"),
        ("start_thread/liblzma.so.5+0x10/liblzma.so.5+0x20", "liblzma.so.5+0x20"),
        ("main/cfunction_call/_umath.so+0x10", "_umath.so+0x10"),
    ],
)
def test_a_stripped_library_is_named_by_the_function_that_was_called(cali, stack, owner):
    rows = [heap(stack, 8), requests("/f", "write", 1, 8, stack=stack), sample(f"{stack}/pwrite", 1, "io")]
    report = cali.explained(overview(rows))
    places = report["memory"]["peak"][0], report["files"][0]["requests"][0], report["waits"][0]
    assert [place["function"] for place in places] == [owner] * 3 and report["waits"][0]["call"] == "pwrite"


def test_a_flat_profile_still_shows_its_greatest(cali):
    text = cali.report(overview([*spread(10, 400), *(heap(f"g{number}", 1000) for number in range(400))])).stdout
    assert "and 390 more functions" in text and "Memory at the peak: 400 kB" in text and "and 395 more" in text


def test_ranks_that_are_alike_need_no_table(cali):
    ranks = [process("app", 5, rank=rank) for rank in range(4)]
    assert "Processes" not in cali.report(overview(ranks, cali_run_ranks=4)).stdout
    assert "4 ranks  app" in cali.report(overview([*ranks, process("sh", 1)], cali_run_ranks=4)).stdout


def test_nothing_stands_out_in_a_handful_of_samples(cali):
    assert findings(cali, [sample("main", 0.05), *activity(compute=0.05, blocked=0.05)], elapsed=0.1) == {}
    assert findings(cali, [sample("main", 1.5), *activity(compute=1.5)], elapsed=1.5, sample_frequency=10) == {}


CHILD_SLEEPS = [
    sample("main/wait3", 10, "blocked"),
    sample("main/nap/sleep", 6, "blocked"),
    sample("t/poll", 9, "blocked"),
]


@pytest.mark.parametrize(
    ("rule", "rows", "text"),
    [
        (
            "function",
            [*spread(7), sample("hot", 3, line="/a/b.c:7")],
            "`hot` took 3.000 s by itself (30% of the CPU time), mostly at b.c:7.",
        ),
        (
            "function",
            [*spread(7), sample("main/order/std::sort<int*>/std::__partition<int*>", 3, line="/usr/algo.h:7")],
            "`std::__partition<int*>` took 3.000 s by itself (30% of the CPU time), mostly under `order`.",
        ),
        ("region", [marked("a", 2), marked("a/b", 8)], "The region `b` took 8.000 s by itself (80% of the time)."),
        (
            "mpi",
            [
                *spread(5),
                sample("halo/MPI_Wait", 3, "mpi", "step"),
                sample("MPI_Bcast", 2, "mpi"),
                *activity(compute=5, mpi=5),
            ],
            "MPI took 5.000 s (50% of the time), 3.000 s of that in `MPI_Wait` from `halo` in the region `step`.",
        ),
        (
            "io",
            [sample("load/fread/read", 9, "io"), *activity(compute=1, io=9)],
            "I/O took 9.000 s (90% of the time), mostly in `fread` from `load`.",
        ),
        (
            "io",
            [requests("/d/x.h5", "read", 2, 10**9, 4, "load")],
            "x.h5 took 4.000 s (40% of the time) for 2.00 GB, mostly from `load`.",
        ),
        (
            "blocked",
            [*CHILD_SLEEPS, *activity(compute=4, blocked=6)],
            "The run was blocked for 6.000 s (60% of the time), mostly in `sleep` from `nap`.",
        ),
        (
            "waiting_for_cpu",
            activity(compute=9, waiting_for_cpu=1),
            "The run waited for a CPU for 1.000 s (10% of the time): it had too few cores, or had to share them.",
        ),
        (
            "small_requests",
            [requests("/d/small.dat", "write", 20_000, 8, stack="write_file")],
            "small.dat took 20,000 writes of 8 bytes from `write_file`.",
        ),
        ("unfreed", [heap("a", 2e7, 2e7), heap("b", 1e7, 1e7)], "30.0 MB were never freed, 20.0 MB of them from `a`."),
        (
            "peak",
            [heap("a", 3e8, region="r"), heap("b", 1e8)],
            "Of the 400 MB at the peak of memory, 300 MB (75%) came from `a` in the region `r`.",
        ),
        (
            "short_processes",
            [process("sed", 1, count=150, elapsed=1), process("/bin/rm x", 0, elapsed=0.01)],
            "151 processes ran for less than 50 ms each, 150 of them `sed`.",
        ),
    ],
)
def test_a_finding_has_its_number_and_its_place(cali, rule, rows, text):
    assert findings(cali, rows) == {rule: text}


def test_the_five_greatest_findings_come_in_order(cali):
    found = findings(cali, [*WHOLE, heap("big", 1e9, 1e9), process("sed", 1, count=150, elapsed=1)], cali_run_ranks=4)
    assert list(found) == ["function", "blocked", "mpi", "small_requests", "unfreed"]


@pytest.mark.parametrize("end", ["MPI_Finalize", "checkpoint", "SIGTERM"])
def test_memory_of_a_run_that_goes_on_is_no_leak(cali, end):
    assert findings(cali, [heap("a", 5e7, 5e7)], cali_end_reason=end) == {}
    text = cali.report("job.cali").stdout
    assert "still held" in text and "never freed" not in text and ("Warning: " in text) == (end != "MPI_Finalize")


def test_many_processes_are_grouped_by_program(cali):
    rows = [process(f"/usr/lib/cc1 f{number}.c", 0.5, memory=1e6 * number, elapsed=1) for number in range(20)]
    overview([*rows, process("make -j2", 2, elapsed=10), process("sed", 0.5, count=30, elapsed=3)])
    lines = cali.report("job.cali").stdout.split("Command\n")[1].splitlines()
    assert [" ".join(line.split()) for line in lines[:3]] == [
        "10.00 s 80.0% 1.00 s 19.0 MB 20 cc1 ...",
        "2.00 s 16.0% 10.00 s make -j2",
        "0.50 s 4.0% 0.10 s 30 sed",
    ]
    assert (
        len(cali.explained("job.cali")["processes"]) == 22 and "cc1 f19.c" in cali.report("--top=30", "job.cali").stdout
    )


@pytest.mark.parametrize(
    "name", ["x" * 500, "計" * 300, "a b " * 100, "\x1b[2J\n" * 50, "ns::" * 30 + "T<" * 50 + ">" * 50 + "::f(int)"]
)
def test_a_large_run_with_long_names_fits_two_screens(cali, name):
    rows = activity(compute=300, mpi=300, blocked=300)
    for number in range(200):
        own, part = f"{number}{name}", ("compute", "mpi", "blocked")[number % 3]
        path, seconds = (own, own + "2"), 1000 / (number + 1)
        rows += [sample(path, seconds, part, path, f"{own}:1"), marked(path, seconds, 10**12), process(own, 1)]
        rows += [heap(path, 1e12, 1e12, path), requests(f"/{own}", "write", 10**10, 8, 500, path, path)]
    lines = cali.report(overview(rows, elapsed=900, cmdline=name, cali_unmeasured=name)).stdout.splitlines()
    assert max(map(width, lines)) <= 100 and len(lines) <= 100 and "\x1b" not in "".join(lines)
    report = cali.explained("job.cali")
    assert [len(report[key]) for key in ("regions", "processes", "files")] == [400, 200, 200]


def test_what_a_profile_does_not_tell_is_null(cali):
    report = cali.explained(write_profile("run.cali", {"main": [1, 3], "main/solve": [2, 4]}))
    regions = by(report["regions"], "path", "self", "total", "greatest_total", "calls")
    assert regions == {"main": (2, 5, 7, None), "main/solve": (3, 3, 4, None)} and report["rank_count"] == 2
    assert [report[key] for key in ("elapsed", "cpu", "time", "samples", "memory", "files")] == [None] * 6
    text = cali.report("run.cali").stdout
    assert "mean of 2 ranks" in text and "cali-run -o" in text and not re.search("Functions|Files|Memory|Calls", text)


def test_files_of_single_ranks_are_one_run(cali):
    for rank in (0, 1):
        rows = [
            {"region": ("a",), "time.duration": 1 + rank},
            {"region": ("a",), "mpi.function": ("MPI_Recv",), "time.duration": 3 - rank},
        ]
        facts = {
            "cali_run_elapsed": 4,
            "cali_run_cpu": 1 + rank,
            "cali_run_rank": str(rank),
            "mpi_rank": rank,
            "mpi_world_size": 2,
        }
        write(f"run/{rank}.cali", [row | {"mpi.rank": rank} for row in rows], **facts)
    report = cali.explained("run")
    assert (report["run_count"], report["rank_count"], by(report["processes"], "cpu", "cpu")) == (1, 2, {1: 1, 2: 2})
    assert report["time"] == {"compute": None, "mpi": 2.5, "io": None, "blocked": None, "waiting_for_cpu": None}
    assert report["findings"][0]["text"].endswith("mostly in `MPI_Recv` in the region `a`.")


def test_the_inside_of_mpi_is_the_call_that_the_program_made(cali):
    stacks = [
        "main/PMPI_Allreduce/ompi_coll/PMPI_Wait/opal_progress",
        "main/mpi_allreduce_/ompi_allreduce_f/MPI_Allreduce",
        "main/mpi_setup_/f",
    ]
    rows = [{STACK: tuple(stack.split("/")), FUNCTION: stack.split("/")[-1], "scount": 1} for stack in stacks]
    report = cali.explained(write("run.cali", rows))
    assert by(report["functions"], "name", "self", "total") == {
        "MPI_Allreduce": (2, 2),
        "f": (1, 1),
        "main": (0, 3),
        "mpi_setup_": (0, 1),
    }
    assert (report["time"]["mpi"], report["samples"]["cpu_time"]) == (2, False)


def test_samples_without_stacks_or_times(cali):
    rows = [{FUNCTION: "hot", "sourceloc#cali.sampler.pc": "a.c:3"}] * 30
    rows += [{FUNCTION: "opal_progress", "module#cali.sampler.pc": "/lib/libopen-pal.so.40"}] * 10
    report = cali.explained(write("run.cali", rows, sample_frequency=100))
    assert by(report["functions"], "name", "self", "total") == {"hot": (0.3, None), "(inside MPI)": (0.1, None)}
    assert report["functions"][0]["lines"] == [{"name": "a.c:3", "time": 0.3}] and report["metrics"] == []


def test_kernels_and_other_metrics(cali):
    rows = [
        {"region": (name,), "time.duration": 1, "io.bytes.read": size, "mem.rss": size}
        for name, size in (("a", 1e6), ("b", 3e6))
    ]
    rows += [
        {"region": (name,), "cupti.kernel.name": "void axpy<2>(int)", "cupti.activity.duration": 2e8} for name in "ab"
    ]
    report = cali.explained(write("run.cali", rows))
    assert report["kernels"] == [{"name": "void axpy<2>(int)", "time": 0.4}]
    assert by(report["metrics"], "name", "value", "greatest_in", "greatest") == {
        "io.bytes.read": (4e6, ["b"], 3e6),
        "mem.rss": (3e6, ["b"], 3e6),
        "cupti.activity.duration": (0.4, ["a"], 0.2),
    }
    assert report["regions"][0]["metrics"]["io.bytes.read"] == 1e6
    assert re.search(r"io.bytes.read +4.00 MB +3.00 MB +b\n", cali.report("run.cali").stdout)


def test_a_time_series_does_not_multiply_its_iterations(cali):
    interval = {"time.duration": 1, "loop.iterations": 5}
    rows = [{"region": (name,), **interval} for name in "ab"]
    assert by(cali.explained(write("run.cali", rows))["metrics"], "name", "value") == {"loop.iterations": 10}
    series = cali.explained(write("run.cali", [row | {"timeseries.snapshot": "0"} for row in rows]))
    assert series["metrics"] == []


def test_the_output_and_the_input_take_any_form(cali):
    text = Path(overview(WHOLE)).read_text()
    Path("job.cali.gz").write_bytes(gzip.compress(text.replace("\n", "\r\n").encode()))
    assert cali.report(input=text).stdout == cali.report("job.cali.gz").stdout == cali.report("job.cali").stdout
    for name in ("out.JSON", "out.html", "out.log"):
        assert cali.report("-o", name, "job.cali").stdout == ""
    assert json.loads(Path("out.JSON").read_text())["elapsed"] == 10 and "Findings" in Path("out.log").read_text()
    assert Path("out.html").read_text().lower().startswith("<!doctype html>")
    assert "also an input" in cali.report("-o", "job.cali", "job.cali", status=2).stderr
    assert "--top" in cali.report("--top=3", "--format=json", "job.cali", status=2).stderr


@pytest.mark.parametrize("text", [None, "", "hello\n"])
def test_a_file_without_records_is_no_run(cali, text):
    if text is not None:
        Path("bad.cali").write_text(text)
    done = cali.report("-o", "out.txt", "bad.cali", status=1)
    assert "bad.cali" in done.stderr and "nothing to report" in done.stderr and not Path("out.txt").exists()
    done = cali.report("--format=json", "bad.cali", overview(WHOLE), status=int(text != ""))
    assert json.loads(done.stdout)["run_count"] == 1


def test_a_cut_file_shows_what_it_has(cali):
    text = Path(overview(WHOLE)).read_text()
    done = cali.report(input=text[: text.index("heap.peak")], status=1)
    assert (
        "Warning: standard input is cut off" in done.stdout and "solve" in done.stdout and "Findings" not in done.stdout
    )
