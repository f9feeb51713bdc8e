"""What compare.py measures, and the ratio of the peer's figure to ours that each case has to reach."""

import glob
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from installs import HERE, Install, run
from lammps import percent_added

REPORT = {"CALI_CONFIG": "runtime-report,output=report.txt"}
TRACE = {"CALI_CONFIG": "event-trace,output=trace.cali"}
PROCESS = {"CALI_CALIPER_ATTRIBUTE_DEFAULT_SCOPE": "process"}
SAMPLING = {"CALI_CONFIG": "sample-report,callpath,sample.frequency=1000,output=report.txt"}
HEAP = {"CALI_CONFIG": "runtime-report,alloc.stats,output=report.txt"}
BLOCKS = {"CALI_SERVICES_ENABLE": "alloc,sysalloc,aggregate"}
IO = {"CALI_CONFIG": "runtime-report,io.bytes,output=report.txt"}
FILES = {"CALI_SERVICES_ENABLE": "io_profile"}
PATHS = {"CALI_SERVICES_ENABLE": "event,callpath,aggregate"}
COUNTER = {
    "CALI_SERVICES_ENABLE": "event,libpfm,aggregate",
    "CALI_LIBPFM_EVENTS": "task-clock",
    "CALI_LIBPFM_ENABLE_SAMPLING": "false",
}
QUIET_OVERVIEW = "overview,output=run.cali,print.report=false"
CHILDREN = 1000
# Each has its name, its target and its variables.
MODES: list[tuple[str, float, dict[str, str]]] = [("off", 5, {}), ("profile", 6, REPORT), ("trace", 5, TRACE)]
SHAPES = ["branching", "recursion", "kernels", "attributes", "by-name", "guards", "values", "settings"]


@dataclass
class Case:
    name: str
    unit: str
    target: float
    measure: Callable[[Install], float]
    limit: float = 0
    # Measures another tool, which then stands in the peer's place.
    other_tool: Callable[[Install], float] | None = None
    # A program without which the case is left out.
    needs: str = "cc"
    # The same for Python's packages.
    imports: tuple[str, ...] = ()


def per_pair(shape: str, count: int, env: dict[str, str] | None = None) -> Callable[[Install], float]:
    return lambda install: float(install.pairs(shape, count, env).printed)


def shaped(source: str, shape: str, env: dict[str, str], *arguments: str) -> Callable[[Install], float]:
    return lambda install: float(run([install.program(source), shape, "500000", *arguments], env).printed)


def in_each_mode(group: str, source: str, shapes: list[str], *arguments: str) -> list[Case]:
    return [
        Case(f"{group}-{mode}-{shape}", "ns/pair", target, shaped(source, shape, env, *arguments))
        for mode, target, env in MODES
        for shape in shapes
    ]


def with_output(config: str, output: Path) -> str:
    """The options go in parentheses, where they hold for this recipe alone."""
    recipe, *options = config.split(",")
    return f"{recipe}({','.join([*options, f'output={output}'])})"


def recipes(*configs: str, shape: str = "steps") -> Callable[[Install], float]:
    """Each has to write its file, since a library that rejects the config would only seem fast."""
    outputs = [Path(f"output-{number}.cali") for number in range(len(configs))]
    config = ",".join(with_output(*pair) for pair in zip(configs, outputs, strict=True))

    def measure(install: Install) -> float:
        result = shaped("shapes.cpp", shape, {"CALI_CONFIG": config})(install)
        for output in outputs:
            output.unlink()
        return result

    return measure


def added(shape: str, count: int, env: dict[str, str], scale: float = 1) -> Callable[[Install], float]:
    """What the settings add to a run without any."""
    return lambda install: scale * (install.service(shape, count, env) - install.service(shape, count))


def added_to_call(options: str, shape: str = "calls", own: str = "") -> Callable[[Install], float]:
    """`own` is a config that takes the place of the options in an install that has cali-run."""

    def measure(install: Install) -> float:
        has_own = own and (install.prefix / "bin" / "cali-run").exists()
        config, count = own if has_own else f"runtime-report,output=report.txt,{options}", 2_000_000
        return install.ranks(1, shape, count, config) - install.ranks(1, shape, count, "")

    return measure


def sampling_cost(busy: int, asleep: int = 0, nap: int = 0) -> Callable[[Install], float]:
    """The percent that sampling adds to the CPU time of the whole process."""

    def measure(install: Install) -> float:
        command = [install.program("sampled.c"), str(busy), str(asleep), str(nap)]
        return float(run(command, SAMPLING).printed) - float(run(command).printed)

    return measure


def added_to_allocation(tool: Callable[[Install], list[str]]) -> Callable[[Install], float]:
    """What a run under a tool adds to the elapsed time for each block, with the tool's own start and end."""

    def measure(install: Install) -> float:
        count, path = 500_000, {"PATH": os.environ["PATH"]}
        command = [install.program("allocating.c"), str(count)]
        return 1e9 * (run([*tool(install), *command], path).seconds - run(command, path).seconds) / count

    return measure


def added_to_child(shell: str) -> Callable[[Install], float]:
    """The CPU time that plain cali-run adds to each short process of a script, with its own start and end."""

    def cpu_time(*launcher: str) -> float:
        before = os.times()
        run([*launcher, shell, str(HERE / "children.sh"), str(CHILDREN)], {"PATH": os.environ["PATH"]})
        return sum(os.times()[2:4]) - sum(before[2:4])

    return lambda i: 1e3 * (cpu_time(str(i.prefix / "bin" / "cali-run"), "-o", "job", "--") - cpu_time()) / CHILDREN


def on_one_cpu(measure: Callable[[Install], float]) -> Callable[[Install], float]:
    """There the program also pays for all that a library's own thread does."""

    def pinned(install: Install) -> float:
        cpus = os.sched_getaffinity(0)
        os.sched_setaffinity(0, {max(cpus)})
        result = measure(install)
        os.sched_setaffinity(0, cpus)
        return result

    return pinned


def trace_to_file(install: Install) -> float:
    """Neither pays for deleting the other's file."""
    Path("trace.cali").unlink(missing_ok=True)
    return 1e3 * install.pairs("nested", 1_000_000, TRACE).seconds


def query_ms(*arguments: str) -> Callable[[Install], float]:
    return lambda install: 1e3 * run([install.query, *arguments]).seconds


def read_profiles(reader: str) -> Callable[[Install], float]:
    """pycaliper is the one that this Python imports, and no part of the install."""
    command = [sys.executable, str(HERE / "read_profiles.py"), reader, "profiles"]
    return lambda _: float(run(command, {"PYTHONPATH": os.pathsep.join(sys.path)}).printed)


BY_PATH = "select count(),sum(time.duration.ns),inclusive_sum(time.duration.ns) group by path format tree"
FILTERED = (
    "let ms=scale(time.duration.ns,1e-6) select region,max(ms) where event.end#region group by region format table"
)
BY_RUN = "select count(),avg(avg#inclusive#sum#time.duration) group by path format table"

CASES = [
    Case("annotate-off", "ns/pair", 8, per_pair("nested", 2_000_000)),
    Case("annotate-profile", "ns/pair", 6, per_pair("nested", 1_000_000, REPORT)),
    Case("annotate-profile-loop", "ns/pair", 6, per_pair("loop", 1_000_000, REPORT)),
    Case("annotate-profile-threads", "ns/pair", 6, per_pair("threads", 1_000_000, REPORT)),
    Case("annotate-profile-named", "ns/pair", 30, per_pair("named", 200_000, REPORT)),
    Case("annotate-trace", "ns/pair", 5, per_pair("nested", 500_000, TRACE)),
    Case("annotate-trace-to-file", "ms", 8, trace_to_file),
    Case("annotate-start-to-exit", "ms", 2.5, lambda i: 1e3 * i.pairs("nested", 5, REPORT).seconds),
    Case("memory-trace-10M-events", "MiB", 15, lambda i: i.pairs("nested", 5_000_000, TRACE).megabytes),
    *in_each_mode("shape", "shapes.cpp", SHAPES),
    *in_each_mode("threads", "shapes.cpp", ["steps", "branching"], "2"),
    *in_each_mode("fortran", "shapes.f90", ["nested", "loop"]),
    *[
        Case(f"scope-process-{mode}", "ns/pair", target, shaped("shapes.cpp", "steps", PROCESS | env))
        for mode, target, env in MODES
    ],
    Case("option-region.stats", "ns/pair", 6, recipes("spot,region.stats")),
    Case("option-timeseries", "ns/pair", 6, recipes("spot,timeseries")),
    Case("option-loop.stats", "ns/pair", 6, recipes("runtime-report,loop.stats")),
    Case("option-mem.highwatermark", "ns/pair", 6, recipes("runtime-report,mem.highwatermark")),
    Case("option-level", "ns/pair", 6, recipes("runtime-report,level=phase", shape="phases")),
    Case("option-include_branches", "ns/pair", 6, recipes("runtime-report,include_branches=steps")),
    Case("option-include_regions", "ns/pair", 6, recipes("runtime-report,include_regions=scatter")),
    Case("option-exclude_regions", "ns/pair", 6, recipes("runtime-report,exclude_regions=scatter")),
    Case("option-alloc.stats", "ns/pair", 6, recipes("runtime-report,alloc.stats")),
    Case("option-io.bytes", "ns/pair", 6, recipes("runtime-report,io.bytes")),
    Case("option-main_thread_only", "ns/pair", 6, recipes("runtime-report,main_thread_only")),
    Case("option-async_events", "ns/pair", 6, recipes("runtime-report,async_events")),
    Case("option-time.inclusive", "ns/pair", 5, recipes("event-trace,time.inclusive")),
    Case("option-loop-report", "ns/pair", 6, recipes("loop-report")),
    Case("option-sample-report", "ns/pair", 6, recipes("sample-report")),
    Case("option-runtime-profile", "ns/pair", 6, recipes("runtime-profile")),
    Case("recipes-report-and-trace", "ns/pair", 5, recipes("runtime-report", "event-trace")),
    Case("recipes-spot-and-phases", "ns/pair", 6, recipes("spot", "runtime-report,level=phase", shape="phases")),
    Case("service-sample", "us/sample", 3, on_one_cpu(added("stolen", 40_000_000, SAMPLING, 1e-6))),
    Case("sampling-one-thread", "% at 1kHz", 1, sampling_cost(1), 1),
    Case("sampling-32-threads", "% at 1kHz", 1, sampling_cost(32), 1),
    Case("sampling-200-sleepers", "% at 1kHz", 1, sampling_cost(1, asleep=200), 1),
    Case("sampling-naps", "% at 1kHz", 1, sampling_cost(1, nap=1000), 1),
    Case("overview-lammps-elapsed", "% added", 1, lambda i: percent_added(i)["elapsed"], 1, needs="lmp"),
    Case("overview-lammps-cpu", "% added", 1, lambda i: percent_added(i)["cpu"], 1, needs="lmp"),
    Case("service-callpath", "ns/pair", 3, added("marks", 50_000, PATHS)),
    Case("service-callbacks", "ns/pair", 1, shaped("shapes.cpp", "bridged", {})),
    Case("service-callbacks-profile", "ns/pair", 1, shaped("shapes.cpp", "bridged", REPORT)),
    Case("service-heap", "ns/pair", 3, added("heap", 3_000_000, HEAP)),
    Case("service-heap-snapshots", "ns/pair", 3, added("heap", 1_000_000, BLOCKS)),
    Case(
        "run-memory",
        "ns/block",
        3,
        added_to_allocation(lambda i: [str(i.prefix / "bin" / "cali-run"), "--memory", "-o", "memory", "--"]),
        other_tool=added_to_allocation(lambda _: ["heaptrack", "--raw", "-o", "heaptrack"]),
    ),
    *[Case(f"run-child-of-{shell}", "ms", 1, added_to_child(shell), 1.5) for shell in ("sh", "bash")],
    Case("option-overview", "ns/pair", 1, recipes("overview"), 50),
    Case("service-read", "ns/call", 3, added("read", 1_000_000, IO)),
    Case("service-files-read", "ns/call", 1, added("read", 1_000_000, FILES), 200),
    Case("service-files-fputc", "ns/call", 1, added("fputc", 3_000_000, FILES), 200),
    Case("service-counter", "ns/pair", 1, added("marks", 100_000, COUNTER)),
    Case("gpu-rocm-profile", "ns/record", 1, lambda i: i.activity("rocm", "rocm-activity-profile"), 100),
    Case("gpu-rocm-trace", "ns/record", 1, lambda i: i.activity("rocm", "event-trace,rocm.kernels,output=t.cali"), 100),
    Case("gpu-cuda-profile", "ns/record", 1, lambda i: i.activity("cuda", "cuda-activity-profile"), 100),
    Case("gpu-cuda-trace", "ns/record", 1, lambda i: i.activity("cuda", "event-trace,cuda.kernels,output=t.cali"), 100),
    Case("mpi-call", "ns/call", 4, added_to_call("profile.mpi")),
    Case("mpi-call-overview", "ns/call", 4, added_to_call("profile.mpi", own=QUIET_OVERVIEW)),
    Case("mpi-send-overview", "ns/call", 4, added_to_call("profile.mpi", "sends", QUIET_OVERVIEW)),
    Case("mpi-send-counted", "ns/call", 4, added_to_call("mpi.message.count", "sends")),
    Case("mpi-call-excluded", "ns/call", 0, added_to_call("profile.mpi,mpi.include=MPI_Send")),
    Case("mpi-flush-flat", "ms", 5, lambda i: i.ranks(8, "flat", 10_000, "runtime-report,output=report.txt")),
    Case("mpi-flush-nested", "ms", 5, lambda i: i.ranks(8, "nested", 10_000, "runtime-report,output=report.txt")),
    Case("mpi-flush-nested-spot", "ms", 5, lambda i: i.ranks(8, "nested", 10_000, "spot,output=run.cali")),
    Case("query-group", "ms", 10, query_ms("-q", BY_PATH, "input.cali")),
    Case("query-filter", "ms", 10, query_ms("-q", FILTERED, "input.cali")),
    Case("query-expand", "ms", 10, query_ms("-e", "input.cali")),
    Case("query-json", "ms", 10, query_ms("-j", "input.cali")),
    Case("query-many-profiles", "ms", 5, lambda i: query_ms("-q", BY_RUN, *sorted(glob.glob("profiles/*")))(i)),
    Case(
        "python-read-many-profiles",
        "ms",
        10,
        read_profiles("pycaliper"),
        other_tool=read_profiles("caliper-reader"),
        imports=("pycaliper", "pandas", "caliperreader"),
    ),
    Case(
        "export-pftrace",
        "ns/event",
        1,
        lambda i: 1e3 * i.tool("cali-export", "-o", "t.pftrace", "input.cali").seconds,
        500,
    ),
    Case("export-traceevent", "ms", 30, lambda i: 1e3 * i.tool("cali2traceevent", "input.cali", "t.json").seconds),
]


def make_inputs(peer: Install) -> None:
    """Both read the same files. The peer writes a million records, and the profiles of 260 runs that all differ."""
    peer.pairs("nested", 500_000, TRACE)
    os.rename("trace.cali", "input.cali")
    os.mkdir("profiles")
    for number in range(260):
        config = f"spot,output=profiles/{number}.cali,metadata(run={number})"
        run([peer.program("shapes.cpp"), "kernels", str(100 + number)], {"CALI_CONFIG": config})
