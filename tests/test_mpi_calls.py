"""Calls to MPI and their messages, from C and Fortran, and the parallel query."""

from pathlib import Path

import pytest
from harness import FILES, matching, read, row, totals

WAYS = [
    "recv",
    "sendrecv",
    "replace",
    "waitall",
    "waitany",
    "waitsome",
    "test",
    "testall",
    "mprobe",
    *["persistent"] * 2,
]
TRACE = {"SERVICES_ENABLE": "event,mpi,trace,recorder", "RECORDER_FILENAME": "%mpi.rank%.cali"}


def calls(path="run.cali"):
    return totals(matching(read(path)[0], "mpi.function"), "mpi.function", "sum#sum#rc.count")


@pytest.mark.any_mpi
def test_each_message_is_seen_once_at_both_ends(mpi):
    mpi.run(3, "messages.c", MPI_MSG_TRACING="true", MPI_BLACKLIST="MPI_Waitany", **TRACE)
    for rank in range(3):
        records = read(f"{rank}.cali")[0]
        for end, peer in ("dst", rank + 1), ("src", rank - 1):
            found = matching(records, f"mpi.msg.{end}")
            assert [r["comm.region"] for r in found] == WAYS
            facts = {(r[f"mpi.msg.{end}"], r["mpi.msg.size"], r["mpi.msg.tag"], r["mpi.comm.is_world"]) for r in found}
            assert facts == {(str(peer % 3), "40", "7", "true")}
        keys = ("mpi.coll.type", "mpi.msg.size", "mpi.coll.root", "mpi.comm.size")
        assert [[int(r.get(key, -1)) for key in keys] for r in matching(records, "mpi.coll.type")] == [
            [3, 0 if rank == 1 else 24, 0, 2 if rank else 1],
            [2, 4 * (rank + 1), -1, 3],
            [3, 0 if rank else 24, 0, 3],
            [4, 0 if rank == 2 else 20, 2, 3],
        ]
        ids = [int(r["mpi.call.id"]) for r in matching(records, "event.end#mpi.function")]
        assert ids == list(range(1, len(ids) + 1))


def test_figures_of_messages(mpi):
    mpi.run(3, "messages.c", CONFIG="spot(output=run.cali,comm.stats,mpi.message.count,mpi.message.size)")
    records = read("run.cali")[0]
    (region,) = matching(records, where={"path": ["persistent"]})
    names = ["sum#sum#sum#total.send.count", "sum#sum#sum#mpi.recv.size", "max#max#max#total.dest.ranks"]
    assert [region[name] for name in names] == ["6", "240", "1"]
    (wait,) = matching(records, "max#max#cs.irecv_gap.max", where={"path": ["persistent", "MPI_Waitall"]})
    assert (wait["max#sum#mmc.recv"], wait["max#max#mms.max"]) == ("2", "40")


def test_each_channel_has_its_own_functions(mpi):
    config = 'spot(output=a.cali,mpi.include="mpi_send, Ssend"),spot(output=b.cali,profile.mpi),spot(output=c.cali)'
    mpi.run(3, "messages.c", CONFIG=config)
    assert (calls("a.cali"), calls("c.cali")) == ({"MPI_Send": 9, "MPI_Ssend": 3}, {})
    assert calls("b.cali")["MPI_Waitall"] == 15 and calls("b.cali")["MPI_Init"] == calls("b.cali")["MPI_Finalize"] == 3
    assert not {"MPI_Comm_rank", "MPI_Comm_idup", "MPI_Iprobe", "MPI_Barrier"} & set(calls("b.cali"))


def test_a_mistyped_function_gets_a_suggestion(cali):
    assert 'did you mean "MPI_Bcast"' in cali.run("solver.cpp", CONFIG="mpi-report,mpi.include=MPI_Bcats").stderr


@pytest.mark.parametrize(
    "binding", ["-Wno-all -Wno-extra -Wno-unused-parameter", "-DMODULE", "-DMODERN"], ids=["mpif.h", "mpi", "mpi_f08"]
)
def test_fortran_calls_are_counted_once(mpi, binding):
    mpi.run(2, "bindings.F90", flags=binding.split(), CONFIG="spot,output=run.cali,mpi.message.size,mpi.exclude=Wtick")
    once = dict.fromkeys(["MPI_Comm_rank", "MPI_Comm_size", "MPI_Alltoallv", "MPI_Sendrecv", "MPI_Finalize"], 2)
    assert calls() == {"MPI_Barrier": 20, "MPI_Wtime": 4, **once}
    assert matching(read("run.cali")[0], where={"mpi.function": "MPI_Sendrecv", "max#max#mms.max": "8"})


QUERIES = [
    "select count(),avg(time.duration.ns),variance(time.duration.ns),inclusive_sum(time.duration.ns) "
    "group by path format tree",
    "let ms=truncate(time.duration.ns,1e7) select count(),argmax(time.offset.ns,mpi.rank) "
    "group by ms,mpi.rank format table",
    "select *,count(),any(mpi.rank) where event.end#region order by count limit 3 format json",
    "select region,mpi.rank where event.end#region format expand",
    "select count() group by none format table(print-globals=true)",
]


@pytest.mark.parametrize(("ranks", "query"), list(zip([2, 3, 7, 2, 4], QUERIES, strict=True)), ids=range(5))
def test_the_parallel_query_gives_what_the_serial_one_does(mpi, cali, ranks, query):
    mpi.run(4, "life.c", "plain", CONFIG="event-trace,output=in/run.cali")
    done = mpi.launch(ranks, cali.tool("mpi-caliquery"), "-q", query, "in", FILES / "shop.cali")
    assert (done.stdout, done.stderr) == (cali.query("-q", query, "in", FILES / "shop.cali"), "")


def test_the_parallel_query_reports_errors_and_ends(mpi, cali):
    Path("bad.cali").write_text("__rec=ctx,ref=77\n" * 1000)
    command = [cali.tool("mpi-caliquery"), FILES / "shop.cali", "bad.cali", "bad.cali", "-q"]
    assert "node 77" in mpi.launch(3, *command, "select count()", fails=True).stderr
    assert mpi.launch(3, *command, "select cuont()", fails=True).stderr.count("invalid query") == 1


def test_the_parallel_query_profiles_itself(mpi, cali):
    command = [
        cali.tool("mpi-caliquery"),
        "-P",
        "runtime-report,rank.stats",
        "-q",
        "select count()",
        FILES / "shop.cali",
    ]
    assert row(mpi.launch(3, *command).stderr, "Processing")[4] == 3
