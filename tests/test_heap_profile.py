"""What held the memory at the peak and what was never freed, against known amounts and against heaptrack."""

import re
from collections import Counter
from pathlib import Path

import pytest
from harness import environment, matching, need, read, shell
from pytest import approx

MB, MIB = 10**6, 1 << 20
SERVICES = "heap_profile,symbollookup,recorder"
STACK = "source.function#callpath.address"


def listed(value):
    return value if isinstance(value, list) else [value]


class Profile:
    def __init__(self, path):
        records, self.facts = read(path)
        self.rows = matching(records, where={"spot.channel": "memory"})
        self.levels = matching(records, where={"spot.channel": "memory.timeline"})

    def by_function(self, metric):
        """Without the frames of C++'s standard library, which are compiled into the program."""
        sums = Counter()
        for row in self.rows:
            own = [name for name in listed(row[STACK]) if not re.search(r"\bstd::|__gnu_cxx::", name)]
            sums[own[-1]] += int(row[f"heap.{metric}"])
        return +sums

    @property
    def peak(self):
        return self.by_function("peak")

    @property
    def unfreed(self):
        return self.by_function("unfreed")


def profile(cali, *case, source="heap.c", **settings):
    cali.run(f"heap/{source}", *case, **{"SERVICES_ENABLE": SERVICES, "RECORDER_FILENAME": "run.cali", **settings})
    return Profile("run.cali")


def holders(cali, when):
    return {holder["function"]: holder["bytes"] for holder in cali.explained("job.cali")["memory"][when]}


def test_the_peak_is_one_moment_of_the_whole_process(cali):
    run = profile(cali, "peak")
    at_peak = {(row.get("annotation"), row[STACK][-1]): int(row["heap.peak"]) for row in run.rows}
    assert at_peak == {
        ("early", "first"): 10 * MB,
        ("late", "first"): 1 * MB,
        ("late", "second"): 20 * MB,
        ("late", "leaky"): 300,
        (None, "third"): 0,
    }
    assert run.unfreed == {"leaky": 300, "third": 2 * MB}
    assert (run.by_function("allocated")["first"], run.by_function("blocks")["first"]) == (36 * MB, 3)
    assert all(row[STACK][-3:-1] == ["main", "peak"] and row["heap.source"] == "malloc" for row in run.rows)


@pytest.mark.alone
def test_memory_over_time(cali):
    run = profile(cali, "peak")
    levels = [int(row["heap.level"]) for row in run.levels]
    assert max(levels) == 31 * MB + 300 and 10 * MB in levels and levels[-1] == 2 * MB + 300
    starts, ends = ([float(row[f"heap.{edge}"]) for row in run.levels] for edge in ("from", "until"))
    assert starts[1:] == ends[:-1] and starts[0] > 0 and ends[-1] - starts[0] > 0.1
    assert ends[-1] == approx(float(run.facts["cali.run.elapsed"]), abs=0.5)


@pytest.mark.parametrize("others", ["", ",sysalloc,allocstats"])
def test_each_relative_of_malloc(cali, others):
    names = "calloc realloc reallocarray aligned_alloc memalign valloc posix_memalign strdup asprintf"
    run = profile(cali, "relatives", SERVICES_ENABLE=SERVICES + others)
    assert run.unfreed == {f"by_{name}": 6400 for name in names.split()}
    assert run.peak["by_realloc"] == 5 * MB and "brief" not in run.peak


def test_mappings_count_while_they_are_writable_unless_shared_with_a_file(cali):
    run = profile(cali, "mappings")
    sizes = {"mapped": 14, "mapped_over": 3, "committed": 8, "remapped": 9, "mapped_shared": 2, "file_private": 5}
    assert run.peak == run.unfreed == {name: size * MIB for name, size in sizes.items()}
    assert {row["heap.source"] for row in run.rows} == {"mmap"}


@pytest.mark.parametrize("allocator", ["", "libjemalloc.so.2", "libtcmalloc_minimal.so.4"])
def test_operators_of_each_allocator_count_once(cali, allocator):
    run = profile(cali, source="objects.cpp", flags=["-std=c++17"], env={"LD_PRELOAD": allocator})
    leaks = {"plain": 3 * MB, "aligned": 1024, "without_exceptions": 8}
    assert (run.unfreed, run.peak) == (leaks, leaks | {"in_vector": 40 * MB})
    assert run.by_function("allocated")["deleted"] == 8 + 10 * 1024


def test_fortran(cali):
    run = profile(cali, source="arrays.f90")
    assert {name.split("::")[-1]: size for name, size in run.unfreed.items()} == {"leak": 40000}
    # The grid and the result have 8 MB each, and the mask has one to four bytes for each element.
    assert 17 * MB <= sum(size for name, size in run.peak.items() if name.endswith("work")) < 20.1 * MB


def test_small_blocks_are_estimated_and_large_ones_exact(cali):
    """One standard deviation is 1.4%."""
    run = profile(cali, "small_blocks")
    assert (run.unfreed["leaky"], run.unfreed["second"]) == (20 * MB, approx(20 * MB, rel=0.08))
    assert run.unfreed.keys() == {"leaky", "second"}
    assert run.by_function("allocated")["first"] == approx(2000 * MB, rel=0.02)
    assert run.by_function("blocks")["brief"] == approx(625000, rel=0.08)


def test_the_peak_of_a_steady_heap_is_not_its_highest_estimate(cali):
    assert profile(cali, "churn").peak == {"first": approx(20 * MB, rel=0.03)}


def test_without_an_interval_all_is_exact(cali):
    assert profile(cali, "threads", HEAP_PROFILE_INTERVAL="0").by_function("allocated")["brief"] == 4 * 50000 * 24


def test_threads_free_each_others_blocks_and_their_own_at_their_end(cali):
    run = profile(cali, "threads")
    assert (run.peak["first"], run.peak["second"], run.unfreed) == (20 * MB, 4 * MB, {})


def test_unfreed_is_what_the_program_has_lost(cali):
    """Not what handlers and destructors free, nor the C library's buffers, nor a block from before the start."""
    plugin = cali.build("heap/plugin.c", "-shared", "-fPIC", linked=False)
    run = profile(cali, "endings", env={"PLUGIN": plugin})
    assert run.unfreed == {"from_plugin": 1234, "by_vasprintf": 5}
    assert (run.peak["first"], run.peak["second"], run.peak["from_plugin"]) == (MB, MB, 6234)


def test_a_child_counts_its_own(cali):
    cali.run("heap/heap.c", "forks", SERVICES_ENABLE=SERVICES)
    runs = sorted((Profile(path) for path in Path().glob("*.cali")), key=lambda run: "first" in run.peak)
    assert [(run.peak, run.unfreed) for run in runs] == [({"second": 3 * MB},) * 2, ({"first": 8 * MB},) * 2]


def test_signal_handlers_may_map(cali):
    run = profile(cali, "handlers")
    assert run.peak == run.unfreed == {"leaky": 5 * MB} and "cali.dropped.blocks" not in run.facts


def test_a_signal_handler_may_jump_out_of_mmap(cali):
    run = profile(cali, "jumps")
    assert run.unfreed["leaky"] == 5 * MB and "cali.dropped.blocks" not in run.facts


def test_5_kib_of_stack_are_enough(cali):
    unfreed = profile(cali, "small_stack", env={"LD_BIND_NOW": "1"}).unfreed
    assert (unfreed["leaky"], unfreed["mapped"]) == (MB, MIB)


def test_calls_through_static_pointers(cali):
    run = profile(cali, "pointers")
    assert (run.peak, run.unfreed) == ({"by_pointer": 2 * MB, "first": 3 * MB}, {"by_pointer": 2 * MB})


def test_children_that_end_with_exit_without_handlers_have_unfreed_blocks(cali):
    cali.launch("--memory", "-o", "job", "--", cali.build("heap/heap.c"), "workers")
    assert holders(cali, "unfreed")["leaky"] == 6 * MB


def test_outside_a_window_blocks_only_go(cali):
    run = profile(cali, "windows")
    assert (run.peak, run.unfreed) == ({"first": 4 * MB, "mapped": MIB}, {"third": 2 * MB})


def test_a_flush_changes_nothing_and_a_clear_starts_a_new_peak(cali):
    sums = "sum(heap.peak),sum(heap.unfreed),sum(heap.allocated)"
    printed = cali.run(
        "heap/heap.c",
        "flushes",
        SERVICES_ENABLE="heap_profile,report",
        REPORT_CONFIG=f"select {sums} where heap.source group by heap.source format expand",
    ).stdout
    rows = [[int(number) // MB for number in re.findall(r"=(\d+)", line)] for line in printed.splitlines()]
    assert rows == [[10, 1, 10], [10, 1, 10], [3, 1, 2]]


def test_past_the_limit_stacks_keep_their_innermost_frames(cali):
    run = profile(cali, "stacks", HEAP_PROFILE_MAX_STACKS="50")
    assert run.unfreed == {"leaky": 4096 * 100} and int(run.facts["cali.shortened.stacks"]) == 4096 - 50
    assert Counter("main" in row[STACK] for row in run.rows) == {True: 50, False: 2**6}


def test_past_the_limit_blocks_are_counted(cali):
    settings = {"SERVICES_ENABLE": SERVICES, "RECORDER_FILENAME": "run.cali", "HEAP_PROFILE_MAX_BLOCKS": "96"}
    assert "lacks 4000 blocks" in cali.run("heap/heap.c", "stacks", **settings).stderr
    run = Profile("run.cali")
    assert (run.unfreed, int(run.facts["cali.dropped.blocks"])) == ({"leaky": 9600}, 4000)


def test_a_call_to_mpi_is_one_frame_and_mpi_keeps_what_it_starts_with(mpi):
    mpi.launch(2, mpi.cali.tool("cali-run"), "--memory", "-o", "job", "--", mpi.build("heap.c", linked=False))
    unfreed = holders(mpi.cali, "unfreed")
    assert unfreed["leaky"] == 3 * MB and unfreed["for_messages"] >= 2 * MB
    assert "start" in holders(mpi.cali, "peak") and "start" not in unfreed
    run = Profile("job.cali")
    stacks = {tuple(row["source.function"][-2:]) for row in run.rows if "start" in row.get("source.function", [])}
    assert stacks == {("start", "MPI_Init")} and "cali.shortened.stacks" not in run.facts


def test_the_peak_of_xz_is_that_of_heaptrack(cali):
    need("heaptrack"), need("xz")
    Path("text").write_text("".join(f"{number}\n" for number in range(20000)))
    command = ["xz", "-T1", "-6", "-k", "-f", "text"]
    shell("heaptrack", "-o", "theirs", *command, env=environment({}))
    (theirs,) = Path().glob("theirs.*")
    shell("heaptrack_print", theirs, "--flamegraph-cost-type", "peak", "-F", "folded")
    expected = sum(int(line.split()[-1]) for line in Path("folded").read_text().splitlines())
    cali.launch("--memory", "-o", "ours", "--", *command)
    assert sum(int(float(row["heap.peak"])) for row in Profile("ours.cali").rows) == approx(expected, rel=0.005)
