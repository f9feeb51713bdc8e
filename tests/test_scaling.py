"""cali-report --scaling, on files whose times are made up, and on programs that print their own."""

import json
from pathlib import Path

import pytest
from harness import write_profile
from made_up import activity, branch, marked, overview, sample, write
from mpis import Mpi
from pytest import approx


def study(cali, *arguments, kind="--scaling"):
    return json.loads(cali.report(kind, "--format=json", *arguments).stdout)


def whole(report, field):
    return [size[field] for size in report["sizes"]]


def of(report, name, field):
    """By size, for a region's path or a function's name."""
    (found,) = [
        one for one in report["regions"] + report["functions"] if "/".join(one.get("path", [one["name"]])) == name
    ]
    return [point[field] for point in found["sizes"]]


def said(report, rule):
    return [finding["text"] for finding in report["findings"] if finding["rule"] == rule]


def timed(path, seconds, calls=None, **more):
    return branch(path, "") | {"time.duration": seconds} | ({"region.count": calls} if calls else {}) | more


def amdahl(ranks, path=None, slower=1, **facts):
    """8 s are shared, and the first rank alone writes for 2 s."""
    seconds = {"main/solve": [slower * 8 / ranks] * ranks, "main/write": [slower * 2] + [None] * (ranks - 1)}
    return write_profile(path or f"n{ranks}/run.cali", seconds, version=1, **facts)


def test_a_serial_region_is_named_by_its_slowest_rank(cali):
    for ranks in (1, 2, 4):
        amdahl(ranks)
    report = study(cali, "n4/", "n1", "n2/run.cali", "./n4/run.cali")
    assert (report["axis"], report["scaling"], whole(report, "value")) == ("ranks", "strong", [1, 2, 4])
    assert whole(report, "runs") == [["n1/run.cali"], ["n2/run.cali"], ["n4/run.cali"]]
    assert whole(report, "speedup") == approx([1, 10 / 6, 2.5]) and whole(report, "lost") == approx([0, 1, 1.5])
    assert of(report, "main/solve", "efficiency") == [1, 1, 1]
    # Its mean over the ranks would scale ideally.
    assert of(report, "main/write", "efficiency") == [1, 0.5, 0.25]
    assert of(report, "main", "lost") == [0, 1, 1.5] and of(report, "main", "self_lost") == [0, 0, 0]
    assert said(report, "region")[0] == "The region `main/write` loses 1.500 s at 4 ranks, with an efficiency of 25%."
    text = cali.report("--scaling", ".").stdout
    (line,) = [line for line in text.splitlines() if line.startswith("  4 ranks")]
    assert line.split()[2:] == ["4.000", "s", "2.50", "62%", "1.500", "s", 13 * "#" + 7 * "."]
    assert max(map(len, text.splitlines())) <= 100


def test_files_that_are_large_enough_for_several_threads_to_read(cali):
    for ranks in (1, 2):
        write_profile(path := Path(f"n{ranks}.cali"), {"solve": [2 / ranks] * ranks}, version=1)
        lines = path.read_text().splitlines(keepends=True)
        path.write_text("".join(line * (60_000 if "=ctx" in line else 1) for line in lines))
    assert whole(study(cali, "n1.cali", "n2.cali"), "speedup") == approx([1, 2])


def test_repeats_in_one_folder_and_a_base_that_is_not_one(cali):
    for name, ranks, slower in [("a", 16, 1), ("b", 2, 0.9), ("c", 2, 1.1), ("d", 4, 1)]:
        amdahl(ranks, f"all/{name}.cali", slower)
    Path("joined.cali").write_text("".join(file.read_text() for file in Path("all").iterdir()))
    for report in study(cali, "all"), study(cali, "joined.cali"):
        assert whole(report, "ideal_speedup") == [1, 2, 8] and list(map(len, whole(report, "runs"))) == [2, 1, 1]
        assert [whole(report, field)[0] for field in ("least", "time", "greatest")] == approx([5.4, 6, 6.6])
        assert whole(report, "efficiency") == approx([1, 0.75, 0.3])


@pytest.mark.parametrize("words", [["--scaling=weak"], ["--scaling", "Weak"]])
def test_weak_scaling_with_regions_that_only_some_sizes_have(cali, words):
    write_profile("1.cali", {"main/work": 4, "main/alone": 1})
    write_profile("4.cali", {"main/work": [5] * 4, "main/halo": [3] * 4})
    report = study(cali, *words[1:], "1.cali", "4.cali", kind=words[0])
    assert not report["elapsed"] and whole(report, "time") == [5, 8]
    assert (whole(report, "efficiency"), whole(report, "speedup")) == ([1, 0.625], [1, 2.5])
    assert [of(report, "main/halo", field) for field in ("time", "speedup", "lost")] == [[None, 3], [None] * 2, [0, 3]]
    assert [of(report, "main/alone", field) for field in ("time", "lost")] == [[1, None], [0, -1]]
    assert [text.split("`")[1] for text in said(report, "region")] == ["main/halo", "main/work"]


def test_the_files_of_single_ranks_are_one_run_wherever_they_are_named(cali):
    for size in (1, 2):
        for rank in range(size):
            rows = [timed("work", 6 / size + rank, **{"mpi.rank": rank})]
            write(f"n{size}/{rank}.cali", rows, mpi_world_size=size, cali_run_elapsed=6 / size + rank)
    report = study(cali, "n2/1.cali", "n1/0.cali", "n2/0.cali")
    assert whole(report, "time") == of(report, "work", "time") == [6, 4] and not report["warnings"]
    report = study(cali, "n1", "n2/0.cali")
    assert whole(report, "value") == [1, 2] and "only rank 0" in report["warnings"][0]


def test_any_metadata_is_an_axis(cali):
    for name, seconds, nodes, compiler in [("a", 2, "10", "icx"), ("b", 8, "2", "gcc"), ("c", 8, "2.0", "gcc")]:
        write_profile(f"{name}.cali", {"main": seconds}, Nodes=nodes, compiler=compiler)
    report = study(cali, "--axis", "nodes", ".")
    assert (report["axis"], whole(report, "label"), whole(report, "efficiency")) == ("Nodes", ["2", "10"], [1, 0.8])
    report = study(cali, "--axis=compiler", "b.cali", "a.cali")
    assert [whole(report, key) for key in ("label", "speedup", "efficiency")] == [["gcc", "icx"], [1, 4], [None] * 2]
    report = study(cali, "--sizes", "8,1", "a.cali", "b.cali")
    assert (report["axis"], whole(report, "efficiency")) == ("size", [1, 0.5])
    assert "only one size" in (error := cali.report("--scaling", ".", status=1).stderr) and "(Nodes, compiler)" in error
    write_profile("d.cali", {"main": 1}, compiler="gcc")
    assert 'd.cali has no metadata "Nodes"' in cali.report("--scaling", "--axis=Nodes", ".", status=1).stderr


def test_ranks_and_threads_that_both_vary_need_an_axis(cali):
    files = [amdahl(1, threads=1), amdahl(2, threads=4)]
    assert "--axis cores" in cali.report("--scaling", *files, status=1).stderr
    assert whole(study(cali, "--axis=cores", *files), "value") == [1, 8]
    assert "also differ in their threads" in study(cali, "--axis=ranks", *files)["warnings"][0]
    files.append(amdahl(2, "other.cali", threads=1))
    assert "are no repeats" in cali.report("--scaling", "--axis=ranks", *files, status=1).stderr


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("--scaling n1", 1, "n1/run.cali is the only run"),
        ("--scaling n1 killed", 1, "killed/run.cali is left out, since its run was cut off (SIGTERM)"),
        ("--scaling n1 n2 missing", 1, "nothing is compared"),
        ("--scaling", 2, "needs the files"),
        ("--scaling n1 -", 2, "standard input"),
        ("--scaling --sizes 1 n1 n2", 2, "one size for each input"),
        ("--axis ranks n1 n2", 2, "--scaling"),
        ("--scaling=week n1 n2", 2, "weak"),
        ("--scaling -o n1/run.cali n1 n2", 2, "also an input"),
    ],
)
def test_what_cannot_be_compared_is_refused(cali, arguments, status, words):
    amdahl(1), amdahl(2), amdahl(4, "killed/run.cali", **{"cali.end.reason": "SIGTERM"})
    done = cali.report(*arguments.split(), status=status, input="")
    assert words in done.stderr and not done.stdout


def test_a_sum_over_an_unknown_number_of_threads_is_no_time(cali):
    for threads in (1, 4):
        rows = [timed("serial", 1, 1), timed("team", 4, threads), timed("tasks", 4, 100)]
        write(f"{threads}.cali", rows, threads=str(threads), cali_run_elapsed=1 + 8 / threads)
    report = study(cali, ".")
    assert (report["axis"], whole(report, "speedup")) == ("threads", [1, 3])
    assert [of(report, name, "time") for name in ("serial", "team", "tasks")] == [[1, 1], [4, 1], [4, None]]
    assert of(report, "tasks", "lost") == [0, None] and "nest_threads" in report["warnings"][0]


def test_an_unmarked_job_has_its_functions_its_calls_to_mpi_and_its_efficiencies(cali):
    def job(ranks, in_mpi, useful):
        rows = [sample("main/force", 8 / ranks), sample("main/halo/MPI_Wait/poll", in_mpi, "mpi")]
        for rank, seconds in enumerate(useful):
            numbers = {"first": rank, "slowest": rank, "count": 1, "elapsed": 8 / ranks + in_mpi}
            numbers |= dict.fromkeys(["useful.sum", "useful.min", "useful.max"], seconds)
            rows.append({"spot.channel": "ranks"} | {f"ranks.{name}": value for name, value in numbers.items()})
        rows += activity(compute=8 / ranks, mpi=in_mpi)
        overview(rows, f"{ranks}.cali", 8 / ranks + in_mpi, cali_run_ranks=ranks, mpi_world_size=ranks)

    job(1, 0, [8]), job(2, 4, [2, 6])
    report = study(cali, ".")
    assert of(report, "force", "speedup") == [1, 2] and of(report, "MPI_Wait", "lost") == [0, 4]
    assert whole(report, "load_balance") == approx([1, 2 / 3]) and whole(report, "communication_efficiency") == [
        1,
        0.75,
    ]
    assert said(report, "function") == [
        "`MPI_Wait`, mostly called from `halo`, loses 4.000 s at 2 ranks, and has no time at 1 rank."
    ]
    assert "load balance falls from 100% to 67%" in said(report, "ranks")[0]
    assert ["2", "ranks", "67%", "75%", "50%"] in map(str.split, cali.report("--scaling", ".").stdout.splitlines())


def test_a_main_thread_that_waits_for_its_pool_loses_nothing(cali):
    main, worker = ({"pthread.is_master": flag} for flag in ("true", "false"))
    alone = [sample("main/pack", 8, region="packing") | main, sample("main/read_all", 2) | main, marked("packing", 8)]
    overview(alone + activity(compute=10), "1.cali", 10)
    pool = [sample("work/pack", 8, region="packing") | worker, sample("main/pthread_join", 2, "blocked") | main]
    overview(pool + alone[1:] + activity(compute=4), "4.cali", 4)
    report = study(cali, "--axis=threads", "--sizes=1,4", "1.cali", "4.cali")
    assert of(report, "packing", "time") == of(report, "pack", "time") == [8, 2]
    assert of(report, "read_all", "lost") == [0, 1.5] and of(report, "pthread_join", "lost") == [0, 0]
    assert [text.split("`")[1] for text in said(report, "function")] == ["read_all"]
    report = study(cali, "--sizes=1,4", "1.cali", "4.cali")
    assert of(report, "read_all", "time") == [2, None] and "--axis threads" in " ".join(report["warnings"])


def test_other_tools_point_to_it_where_ranks_differ(cali):
    one, two = amdahl(1), amdahl(2)
    assert (
        "1 in the base, and 2 in the new. For speed-up and efficiency, use cali-report --scaling"
        in cali.diff(one, two).stderr
    )
    assert "--scaling" in cali.explained(one, two)["notes"][0]
    assert "--scaling" not in cali.diff(two, two).stderr + cali.explained(two, amdahl(2, "again.cali"))["notes"][0]


@pytest.mark.alone
@pytest.mark.parametrize(
    ("recipe", "outer"),
    [("overview", ""), ("spot", ""), ("event-trace", ""), ("runtime-profile", "main/"), ("spot,nest_threads", "")],
)
def test_a_region_that_all_threads_mark_has_its_time_on_the_clock(cali, recipe, outer):
    own = []
    for threads in (1, 4):
        options = {"flags": ["-fopenmp"], "env": {"OMP_NUM_THREADS": str(threads), "OMP_WAIT_POLICY": "passive"}}
        done = cali.run("amdahl.c", *([] if outer else ["bare"]), CONFIG=f"{recipe},output={threads}.cali", **options)
        own.append(list(map(float, done.stdout.split())))
    report = study(cali, ".")
    assert (report["axis"], whole(report, "value")) == ("threads", [1, 4])
    for name, seconds in zip(["serial", "shared"], zip(*own, strict=True), strict=True):
        assert of(report, outer + name, "time") == approx(seconds, abs=0.05)
    assert f"`{outer}serial`" in " ".join(said(report, "region"))


@pytest.mark.alone
@pytest.mark.parametrize("recipe", ["overview", "spot,efficiency", "runtime-profile", "event-trace,trace.mpi"])
def test_a_region_of_one_rank_does_not_scale(cali, recipe):
    own, mpi = [], Mpi("openmpi", cali)
    for ranks in (1, 2):
        name = "%mpi.rank%" if "trace" in recipe else "run"
        own.append(float(mpi.run(ranks, "root_writes.c", CONFIG=f"{recipe},output=n{ranks}/{name}.cali").stdout))
    report = study(cali, "n2", "n1")
    assert whole(report, "ranks") == [1, 2] and list(map(len, whole(report, "runs"))) == [1, 1]
    assert of(report, "write", "time") == approx(own, abs=0.05)
    if recipe != "runtime-profile":
        assert of(report, "write", "load_balance")[1] == approx(0.5, abs=0.01)
        assert 1 > whole(report, "load_balance")[1] > 0.5


def test_the_workers_copy_of_a_region_is_not_new_work(cali):
    for threads in (1, 4):
        rows = [timed("main/loop", 8 / threads), *([timed("loop", 6)] if threads > 1 else [])]
        write(f"{threads}.cali", rows, threads=str(threads), cali_run_elapsed=8 / threads)
    report = study(cali, ".")
    assert [region["path"] for region in report["regions"]] == [["main"], ["main", "loop"], ["(no region)"]]
    assert of(report, "main/loop", "speedup") == [1, 4] and not report["warnings"]
