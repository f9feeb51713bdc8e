"""MPI 4 with its large counts and sessions, mpi4py, and other tools of the profiling interface."""

import json
import shutil
from pathlib import Path

import pytest
from harness import HERE, matching, read, totals
from mpis import merge

TRACE = {"SERVICES_ENABLE": "event,mpi,trace,recorder", "RECORDER_FILENAME": "%mpi.rank%.cali"}
SPOT = "spot,output=run.cali,mpi.message.size"
OVERVIEW = "overview,output=run.cali"
any_mpi, not_on = pytest.mark.any_mpi, pytest.mark.not_on
needs_mpi_4 = not_on("openmpi")


def calls():
    return totals(matching(read("run.cali")[0], "mpi.function"), "mpi.function", "sum#sum#rc.count")


def sent(cali):
    return {(m["from"], m["to"]): (m["count"], m["bytes"]) for m in cali.explained("run.cali")["ranks"]["messages"]}


@any_mpi
@needs_mpi_4
def test_large_persistent_and_partitioned_operations(mpi):
    mpi.run(2, "version4.c", MPI_MSG_TRACING="true", **TRACE)
    for rank in 0, 1:
        records = read(f"{rank}.cali")[0]

        def sizes(key, records=records):
            return [(r["region"], r["mpi.function"], int(r["mpi.msg.size"])) for r in matching(records, key)]

        assert sizes("mpi.msg.dst") == [
            ("large", "MPI_Send", 12),
            ("exchange", "MPI_Isendrecv", 16),
            ("exchange", "MPI_Isendrecv_replace", 20),
            *[("partitioned", "MPI_Startall", 48)] * 2,
        ]
        assert [size for _, _, size in sizes("mpi.msg.src")] == [12, 16, 20, 48, 48]
        for end in "dst", "src":
            found = [(int(r[f"mpi.msg.{end}"]), int(r["mpi.msg.tag"])) for r in matching(records, f"mpi.msg.{end}")]
            assert found == [(1 - rank, tag) for tag in (1, 2, 3, 4, 4)]
        assert sizes("mpi.coll.count") == [
            ("large", "MPI_Alltoallv", 28),
            *[("huge", "MPI_Bcast", 5_000_000_000)] * (mpi.name != "openmpi5"),
            *[("persistent", "MPI_Start", 24), ("persistent", "MPI_Start", 28 * rank)] * 2,
        ]
        assert len(matching(records, where={"event.end#mpi.function": "MPI_Pready_range"})) == 2


@any_mpi
@needs_mpi_4
def test_a_trace_of_those_operations_has_wait_states(mpi, cali):
    mpi.run(2, "version4.c", CONFIG="event-trace,trace.mpi.messages,output=trace/run.cali")
    done = cali.report("--format", "json", "trace")
    ranks = json.loads(done.stdout)["ranks"]
    assert done.stderr == "" and {wait["for_rank"] for wait in ranks["waits"]} <= {0, 1}
    assert {(m["from"], m["count"], m["bytes"]) for m in ranks["messages"]} == {(0, 5, 144), (1, 5, 144)}


@needs_mpi_4
def test_a_large_count_form_is_chosen_by_either_name(mpi, cali):
    mpi.run(2, "version4.c", CONFIG='spot,efficiency,output=run.cali,mpi.include="MPI_Send,MPI_Irecv_c,Parrived"')
    assert calls() == {"MPI_Send": 2, "MPI_Irecv": 2, "MPI_Parrived": 4}
    mpi.run(2, "version4.c", CONFIG=OVERVIEW)
    assert sent(cali) == {(0, 1): (5, 144), (1, 0): (5, 144)}


# Debian's MPIs have no mpi4py here.
@any_mpi
@not_on("openmpi", "mpich", "abi")
def test_mpi4py(mpi, cali):
    program = [shutil.which("python.mpi4py"), HERE / "programs/mpi/ring.py"]
    mpi.launch(2, cali.tool("cali-run"), "--", *program, CONFIG=SPOT)
    assert [calls()[f"MPI_{name}"] for name in ("Send", "Irecv", "Wait", "Allreduce", "Bcast")] == [2, 2, 2, 2, 4]
    assert matching(read("run.cali")[0], where={"mpi.function": "MPI_Send", "max#max#mms.max": "100"})


@any_mpi
@not_on("openmpi", "mpich", "abi")
def test_the_shims_for_debians_mpis_serve_their_successors(mpi, cali):
    assert mpi.run(3, "sessions.c", "IwSsEF", CONFIG=OVERVIEW, MPI_SHIM="").stderr.count("== CALIPER") == 0
    assert sent(cali) == {(rank, (rank + 1) % 3): (2, 16) for rank in range(3)}


def scenario(steps, *not_for):
    return pytest.param(steps, marks=not_on("openmpi", *not_for))


# MPICH 4 and Intel MPI cannot start again, and the latter refuses MPI_Init after a session.
@any_mpi
@pytest.mark.parametrize(
    "scenario",
    [
        scenario("rSsSsEsE", "abi"),
        scenario("SmsfE"),
        scenario("rIwSsFsE", "abi"),
        scenario("rSsIwEwF", "intel", "abi"),
        scenario("rSsESsEIwF", "intel", "mpich", "abi"),
        scenario("rIwFSsE", "intel", "mpich", "abi"),
    ],
)
def test_sessions_have_a_report_and_the_ranks_of_the_world(mpi, cali, scenario):
    config = {} if "m" in scenario else {"CONFIG": OVERVIEW}
    done = mpi.run(3, "sessions.c", scenario, OVERVIEW, **config)
    if "I" in scenario or mpi.name == "intel":
        assert "== CALIPER" not in done.stderr
    else:
        assert done.stderr.count("has sessions and no MPI_COMM_WORLD") == 1
        merge(cali, done.stderr)
    count = sum(step in "sw" for step in scenario.partition("F")[0])
    assert sent(cali) == {(rank, (rank + 1) % 3): (count, 8 * count) for rank in range(3)}


@any_mpi
@not_on("openmpi", "abi")
@pytest.mark.parametrize("scenario", ["SsEmrf", "SsEr"])
def test_caliper_may_start_after_the_last_session(mpi, scenario):
    config = "event-trace,output=run.cali"
    mpi.run(2, "sessions.c", scenario, config, **({} if "m" in scenario else {"CONFIG": config}))
    counts = [len(matching(read(file)[0], "event.end#region")) for file in Path().glob("*.cali")]
    assert counts == [1 if "m" in scenario else 2] * 2


TOOLS = [
    ("wrapped.c", "", "before"),
    ("wrapped.c", "", "static"),
    ("bindings.F90", "TO_BINDING", "after"),
    ("bindings.F90", "TO_BINDING", "static"),
    ("bindings.F90", "TO_WRAPPER", "linked"),
    ("bindings.F90", "TO_WRAPPER", "static"),
    ("bindings.F90", "TO_PMPI", "before"),
    ("bindings.F90", "TO_PMPI", "static"),
]


@not_on("abi")
@pytest.mark.parametrize(
    ("source", "way", "place"), [pytest.param(*case, marks=[any_mpi] * (case[1] == "TO_BINDING")) for case in TOOLS]
)
def test_each_call_counts_once_beside_another_tool(mpi, cali, source, way, place):
    kind = ["-c"] if place == "static" else ["-fPIC", "-shared"]
    tool = mpi.build("other_tool.c", "-O2", *kind, *[f"-D{way}"] * bool(way), linked=False)
    flags = ["-Wno-all", "-Wno-extra", "-Wno-unused-parameter"] if way else []
    program = mpi.build(source, "-DEARLY", *flags, *[tool] * (place in ("static", "linked")))
    ours = cali.prefix / "lib/libcaliper.so"
    preloaded = {"before": f"{tool}:{ours}", "after": f"{ours}:{tool}"}.get(place, "")
    config = "spot,output=run.cali,mpi.message.count,mpi.exclude=Wtick"
    assert mpi.launch(2, "env", f"LD_PRELOAD={preloaded}", program, CONFIG=config).stdout == "1 1 10 1 0\n"
    once = ["MPI_Comm_rank", "MPI_Comm_size", "MPI_Alltoallv", "MPI_Sendrecv", "MPI_Finalize", "MPI_Init"]
    assert calls() == {"MPI_Barrier": 20, "MPI_Wtime": 4, **dict.fromkeys(once, 2)}
    records = read("run.cali")[0]
    assert +totals(records, "mpi.function", "max#sum#mmc.send") == {"MPI_Sendrecv": 1}
    assert +totals(records, "mpi.function", "max#sum#mmc.coll") == {"MPI_Barrier": 10, "MPI_Alltoallv": 1}
