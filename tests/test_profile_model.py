"""What the page, folded stacks and cali-diff make of each kind of number, on files whose values are made up."""

import json
from pathlib import Path

import pytest
from harness import CURRENT
from made_up import write
from views import by_path, folded, page_data

OUTSIDE = ("(no region)",)
STACK, FUNCTION = "source.function#callpath.address", "source.function#cali.sampler.pc"


def timed(path, seconds, **more):
    return {"region": tuple(filter(None, path.split("/"))), "time.duration": seconds} | {
        name.replace("_", "."): value for name, value in more.items()
    }


def shown(cali, *files, query=""):
    return page_data(cali.query("-q", f"{query} format html", *files))


def column(data, title):
    return by_path(data, data["columns"][title]["values"])


def compared(cali, *arguments, status=0):
    rows = json.loads(cali.diff("--format=json", *arguments, status=status).stdout)
    return {row["path"]: [row["base"], row["new"]] for row in rows}


LEVELS = ["memstat.vmsize", "alloc.region.highwatermark", "mem.rss", "variorum.power_node_watts", "temperature"]


@pytest.mark.parametrize("level", LEVELS)
def test_levels_are_not_added_over_rows_ranks_or_runs(cali, level):
    rows = [timed("main", 1, mpi_rank=rank) | {level: value} for rank in (0, 1) for value in (390, 395, 380)]
    data = shown(cali, write("a.cali", rows), write("b.cali", rows))
    assert column(data, level) == {("main",): 395} and data["columns"][level]["combine"] == "greatest"
    assert by_path(data, data["total"]) == {("main",): 3}


def test_a_comparison_of_a_level_has_the_greatest(cali):
    files = [
        write(name, [timed(path, 1, mem_rss=most - less) for path in ("main", "main/inner") for less in (0, 1, 2)])
        for name, most in [("a.cali", 64), ("b.cali", 128)]
    ]
    rows = compared(cali, "--metric=mem.rss", "--fail-above=50", *files, status=1)
    assert rows == {"main": [64, 128], "main/inner": [64, 128]}


def test_the_sum_that_the_aggregate_service_makes_of_a_level_is_not_shown(cali):
    data = shown(cali, write("a.cali", [timed("main", 1) | {"sum#mem.rss": 3200, "max#mem.rss": 64}]))
    assert list(data["columns"]) == ["max#mem.rss"]


def test_a_result_keeps_its_meaning_under_any_name_and_in_any_unit(cali):
    write("a.cali", [timed("main", seconds, mem_rss=64e6) for seconds in (1, 2)] + [timed("main/inner", 4)])
    query = "let ms=scale(time.duration,1e3), mb=scale(mem.rss,1e-6) select inclusive_sum(ms), sum(mb), max(mb) unit MB"
    cali.query("-q", f"{query} group by path", "-o", "b.cali", "a.cali")
    data = shown(cali, "b.cali")
    assert data["isTime"] and by_path(data, data["own"]) == {("main",): 3, ("main", "inner"): 4}
    assert [(one["title"], one["unit"], one["values"][1]) for one in data["others"]] == [("max#mb", "MB", 64)]


def test_gpu_time_is_a_mean_over_ranks_as_the_time_beside_it_is(cali):
    kernel = {"region": ("main",), "cupti.kernel.name": ("axpy",)}
    rows = [timed("main", 2, mpi_rank=rank) for rank in (0, 1)]
    rows += [kernel | {"mpi.rank": rank, "cupti.activity.duration": 1e9 + 2e9 * rank} for rank in (0, 1)]
    data = shown(cali, write("a.cali", rows))
    assert column(data, "cupti.activity.duration") == {("main", "axpy"): 2}
    assert (data["kinds"][2], data["total"][1:]) == ("kernel", [2, None])


def test_a_rank_is_never_a_mean(cali):
    for name, slowest in [("a", 1), ("b", 2)]:
        rows = [
            timed(path, 1 + (rank == own), mpi_rank=rank)
            for rank in range(3)
            for path, own in [("x", slowest), ("y", 2)]
        ]
        query = "select avg(time.duration), argmax(time.duration,mpi.rank) as Slowest group by path"
        cali.query("-q", query, "-o", f"{name}.cali", write("ranks.cali", rows))
    assert column(shown(cali, "a.cali", "b.cali"), "Slowest") == {("y",): 2}


def test_an_extreme_is_shown_as_the_query_has_it(cali):
    write("a.cali", [timed("main", 1), timed("main", 2), timed("main/inner", 700)])
    data = shown(cali, "a.cali", query="select max(time.duration) group by path")
    assert (data["isAdditive"], data["total"], data["own"]) == (False, [None, 2, 700], [None] * 3)
    done = cali.try_query("-q", "select max(time.duration) group by path format folded", "a.cali")
    assert "does not add up" in done.stderr and folded(done.stdout) == {("main",): 2e9, ("main", "inner"): 7e11}


def test_a_mean_over_other_things_than_ranks_is_as_the_query_has_it(cali):
    rows = [{"region": (name,), "sum#time.duration": 2} for name in ("often", "often", "often", "once")]
    write("a.cali", rows, cali_run_elapsed=8)
    data = shown(cali, "a.cali", query="select avg(sum#time.duration) group by path")
    assert by_path(data, data["total"]) == {("often",): 2, ("once",): 2}


@pytest.mark.parametrize("query", ["", "select inclusive_sum(time.duration) group by path"])
def test_a_tree_of_some_attributes_counts_each_second_once(cali, query):
    rows = [timed("main", 1), timed("main", 2) | {"loop": ("steps",)}, {"loop": ("alone",), "time.duration": 4}]
    text = cali.query("-q", f"{query} format folded(path-attributes=region)", write("a.cali", rows))
    assert folded(text) == {("main",): 3e9, OUTSIDE: 4e9}


def test_the_end_of_an_iteration_is_no_visit_of_its_loop(cali):
    loop = {"loop": ("steps",)}
    rows = [loop | {"event.end#iteration#steps": "1", "time.inclusive.duration": 2}] * 2
    rows += [loop | {"event.end#loop": "steps", "time.inclusive.duration": 5}]
    assert folded(cali.query("-q", "format folded", write("a.cali", rows))) == {("steps",): 5e9}


def test_samples_are_under_their_regions_with_their_calls(cali):
    rows = [{"region": region, STACK: ("main", "dot"), FUNCTION: ("dot",), "scount": 1} for region in [(), ("solve",)]]
    write("a.cali", [*rows, {"region": ("solve",), FUNCTION: ("axpy",), "scount": 2}])
    expected = {("main", "dot"): 1e9, ("solve", "main", "dot"): 1e9, ("solve", "axpy"): 2e9}
    assert folded(cali.query("-q", "format folded", "a.cali")) == expected
    assert folded(cali.query("-q", "format folded(path)", "a.cali")) == {OUTSIDE: 1e9, ("solve",): 3e9}


def test_the_time_before_a_mark_is_not_that_of_its_call_stack(cali):
    write("a.cali", [timed("solve", 1) | {STACK: ("main", "dot")}])
    assert folded(cali.query("-q", "format folded", "a.cali")) == {("solve",): 1e9}


@pytest.mark.parametrize("is_one_file", [True, False])
@pytest.mark.parametrize(
    "later, seconds, mean",
    [({}, 2, 3), ({"starttime_nsec": 7}, 2, 1.5), ({"cali_channel": "other"}, 2, 1.5), ({}, 1, 1)],
    ids=["a later flush", "another run", "another channel", "a copy"],
)
def test_streams_add_up_only_if_they_are_of_one_channel(cali, is_one_file, later, seconds, mean):
    start = {"starttime_sec": 5, "starttime_nsec": 6, "cali_channel": "spot"}
    parts = [write("a.cali", [timed("main", 1)], **start), write("b.cali", [timed("main", seconds)], **start | later)]
    Path("both.cali").write_text("".join(Path(part).read_text() for part in parts))
    assert shown(cali, *["both.cali"] if is_one_file else parts)["total"] == [mean, mean]


def test_the_page_names_what_is_missing(cali):
    facts = {"cali_end_reason": "SIGTERM", "cali_dropped_snapshots": "7", "cali_unmeasured": "X is empty."}
    write("a.cali", [timed("main", 1, mpi_rank=2)], mpi_world_size=4, **facts)
    warnings = " ".join(shown(cali, "a.cali")["warnings"])
    assert all(text in warnings for text in ["cut off by SIGTERM", "7 snapshots", "X is empty.", "only rank 2"])
    Path("b.cali").write_text(Path("a.cali").read_text().rpartition("__rec=globals")[0])
    assert "may be cut off" in shown(cali, "b.cali")["warnings"][0]


def test_a_run_of_another_metric_is_left_out_with_a_warning(cali):
    data = shown(cali, write("a.cali", [timed("main", 2)]), write("b.cali", [{"region": ("main",), "count": 900}]))
    assert data["total"] == [2, 2] and "b.cali is left out" in data["warnings"][0]


def whole_run(name, marked, unrecorded, cpu=1):
    times = {"cali_run_elapsed": marked + unrecorded, "cali_run_cpu": cpu, "cali_run_unrecorded": unrecorded}
    return write(name, [timed("main", marked)], **times)


def test_time_that_no_row_has_is_outside_the_regions(cali):
    data = shown(cali, whole_run("a.cali", 1, 3))
    assert by_path(data, data["own"]) == {("main",): 1, OUTSIDE: 3} and "took 4.000 s" in data["notes"][0]
    assert folded(cali.query("-q", "where region=main format folded", "a.cali")) == {("main",): 1e9}


@pytest.mark.parametrize(
    "new, status",
    [((1, 3), 1), ((1, 0.3), 0), ((1, 0.3, 9), 0), ((1, 0.319), 0), ((1, 0.33), 1)],
    ids=["slower outside", "the same", "more CPU time", "as start-up varies", "just beyond that"],
)
def test_the_gate_sees_the_whole_run(cali, new, status):
    done = cali.diff("--fail-above=5", whole_run("a.cali", 1, 0.3), whole_run("b.cali", *new), status=status)
    assert "(elapsed time)" in done.stdout and "cali.run" not in done.stdout


def test_the_json_has_the_whole_run_if_asked(cali):
    files = whole_run("a.cali", 1, 0.001), whole_run("b.cali", 2, 0.002, 3)
    assert compared(cali, *files) == {"main": [1, 2]}
    assert compared(cali, "--whole-run", *files) == {
        "main": [1, 2],
        "(elapsed time)": [1.001, 2.002],
        "(CPU time)": [1, 3],
    }


def test_a_file_that_does_not_know_its_whole_run_is_compared_by_what_both_have(cali):
    assert compared(cali, "--fail-above=1", write("a.cali", [timed("main", 1)]), whole_run("b.cali", 1, 3)) == {
        "main": [1, 1]
    }


@pytest.mark.parametrize("services", ["trace", "aggregate"])
def test_the_files_of_services_say_themselves_what_their_numbers_mean(cali, services):
    settings = {"SERVICES_ENABLE": f"event,timer,memstat,recorder,{services}", "RECORDER_FILENAME": "a.cali"}
    cali.run("solver.cpp", "", "2", **settings, **CURRENT)
    renamed = Path("a.cali").read_text().replace("time.duration.ns", "tau").replace("memstat.vmrss", "rho")
    Path("b.cali").write_text(renamed)
    known, unknown = shown(cali, "a.cali"), shown(cali, "b.cali")
    assert unknown["isTime"] and unknown["total"] == known["total"]
    assert [one | {"title": ""} for one in unknown["others"]] == [one | {"title": ""} for one in known["others"]]


@pytest.mark.parametrize("layout", ["table", f"tree({FUNCTION})"])
def test_a_long_name_of_a_function_loses_its_arguments_first(cali, layout):
    name = "(anonymous namespace)::hydro(View<double*> const&)::{{lambda(long)#{}}}::operator()(long) const"
    write("a.cali", [{FUNCTION: (name.format(number),), "count": 1} for number in (1, 2)])
    text = cali.query("-q", f"format {layout}", "a.cali")
    assert "hydro" in text and "#1}" in text and "#2}" in text and "View" not in text


def test_ranks_that_a_condition_leaves_out_do_not_lower_the_mean(cali):
    facts = {"mpi_world_size": 2, "cali_run_elapsed": 4}
    files = [write(f"{rank}.cali", [timed("main", 4, mpi_rank=rank)], mpi_rank=rank, **facts) for rank in (0, 1)]
    data = shown(cali, *files, query="where mpi.rank=1")
    assert data["total"] == [4, 4] and "only rank 1" in data["warnings"][0]


def test_a_baseline_without_the_time_after_the_last_mark_does_not_fail_the_gate(cali):
    whole = write("b.cali", [timed("main", 1), timed("(no region)", 2)], cali_run_unrecorded=0)
    done = cali.diff("--fail-above=1", write("a.cali", [timed("main", 1), timed("", 0.5)]), whole)
    assert "is not compared" in done.stderr and "(no region)" not in done.stdout


@pytest.mark.parametrize("keys, seconds", [("path", 6), ("path,mpi.rank", 3)])
def test_a_query_over_several_files_keeps_the_time_that_no_row_has(cali, keys, seconds):
    files = [
        write(f"{rank}.cali", [timed("main", 1, mpi_rank=rank)], cali_run_unrecorded=2 + 2 * rank) for rank in (0, 1)
    ]
    assert (
        folded(cali.query("-q", f"select sum(time.duration) group by {keys} format folded", *files))[OUTSIDE]
        == seconds * 1e9
    )


def test_a_comparison_says_that_ranks_are_missing(cali):
    file = write("a.cali", [timed("main", 1, mpi_rank=2)], mpi_world_size=4)
    assert "only rank 2" in cali.diff(file, file).stderr


def test_a_rank_with_no_rows_counts_as_0_unless_a_query_has_left_it_out(cali):
    write("a.cali", [timed("main", 6, mpi_rank=0)], mpi_world_size=3, cali_run_ranks=3)
    data = shown(cali, "a.cali")
    assert (data["total"], data["spread"]["least"], data["warnings"]) == ([2, 2], [0, 0], [])
    cali.query("-q", "where mpi.rank=0", "-o", "b.cali", "a.cali")
    assert shown(cali, "b.cali")["total"] == [6, 6]


def test_a_rank_that_lacks_what_a_condition_asks_for_counts_as_0(cali):
    facts = {"mpi_world_size": 2, "cali_run_elapsed": 4}
    files = [
        write(f"{rank}.cali", [timed(name, 4, mpi_rank=rank)], mpi_rank=rank, **facts) for rank, name in enumerate("ab")
    ]
    for query in ["", "select sum(time.duration) group by path,mpi.rank"]:
        assert shown(cali, *files, query=f"{query} where region=b")["total"] == [2, 2]


def test_a_file_that_joins_runs_says_so(cali):
    cali.query("-o", "both.cali", whole_run("a.cali", 1, 1), whole_run("b.cali", 2, 1))
    assert "added up" in shown(cali, "both.cali")["warnings"][0]


@pytest.mark.parametrize("mpi", ["mpich"], indirect=True)
def test_queries_over_reports_across_ranks_keep_the_numbers_of_their_tables(cali, mpi):
    for run in "ab":
        mpi.run(2, "life.c", "plain", CONFIG=f"spot,rank.stats,output=runs/{run}.cali")
    for result in [
        'avg("Avg time/rank")',
        'sum("Avg time/rank")',
        'avg("Total time")',
        "avg(inclusive#sum#time.duration)",
    ]:
        query = f"select path, {result} as t group by path"
        rows = json.loads(cali.query("-q", f"{query} format json", "runs"))
        data = shown(cali, "runs", query=query)
        assert data["total"][data["names"].index("step")] == pytest.approx(
            next(row["t"] for row in rows if row.get("path", "").endswith("step"))
        )
    calls = shown(cali, "runs")
    assert calls["columns"]["Calls/rank (min)"]["values"][calls["names"].index("odd")] == 0
    assert "no amount" in cali.diff("--metric=Slowest rank", "runs", "runs", status=2).stderr
