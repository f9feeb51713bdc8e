"""cali-status on jobs whose ranks wait for each other, and on lists that are made up. See programs/mpi/deadlock.c."""

import json
import os
import re
import signal
import time
from contextlib import chdir
from pathlib import Path

import pytest
from cluster import wait_until
from harness import CURRENT, HERE, need, shell
from mpis import LAUNCHERS, LOCAL, Mpi, merge
from running import line_of

MEASURED = "spot,output=run.cali,profile.mpi"
PLACE = "main > steps[1830] > exchange"


@pytest.fixture
def launch(background):
    def launch(mpi, *command, ranks=3, **options):
        # The ranks poll, and other tests run beside them.
        launcher = ["nice", "-n", "19", *LAUNCHERS[mpi.name], "-n", ranks]
        return background(*launcher, *command, **{"times": ranks, "env": LOCAL, **CURRENT, **options})

    return launch


def waiting(count):
    return lambda threads: sum((thread.get("mpi", {}).get("seconds") or 0) > 1 for thread in threads) == count


def calls(threads):
    by_rank = sorted((thread["rank"], thread["mpi"]) for thread in threads if "mpi" in thread)
    return [(call["call"], call["peer"], call["tag"]) for _, call in by_rank]


def sentences(text):
    return [line for line in text.splitlines() if line.startswith(("Rank", "There"))]


def merged(cali, *lists):
    return shell(cali.tool("cali-status"), "--merge", input="\n".join(map(json.dumps, lists))).stdout


@pytest.mark.any_mpi
@pytest.mark.parametrize("way", ["profile.mpi", "cali-run"])
def test_a_rank_that_never_comes_to_the_barrier(cali, mpi, launch, way):
    around, settings = ([cali.tool("cali-run"), "--"], {}) if way == "cali-run" else ([], {"CONFIG": MEASURED})
    job = launch(mpi, *around, mpi.build("deadlock.c", "-O0"), "mismatch", **settings)
    assert calls(job.threads(until=waiting(3))) == [*[("MPI_Barrier", None, None)] * 2, ("MPI_Recv", 0, 77)]
    done = job.status("--checkpoint")
    assert [re.split("   +", re.sub(r"[\d.]+ s ", "T ", line)) for line in done.stdout.splitlines()] == [
        ["ranks 0-1", PLACE, "MPI_Barrier for T", line_of("mpi/deadlock.c", "waits")],
        ["rank  2", PLACE, "MPI_Recv from 0, tag 77, for T", line_of("mpi/deadlock.c", "receives")],
        ["Rank 2 waits for rank 0, which is in a barrier that rank 2 has not entered."],
    ]
    with chdir("/"):
        merge(cali, done.stderr)
    (file,) = [path for path in Path().glob("*.cali") if "of3" not in path.name]
    assert cali.explained(file)["rank_count"] == 3


def circle(first, *others):
    chain = ", which ".join(f"waits for rank {rank}" for rank in (*others, first))
    return f"Ranks 0-2 wait in a circle: rank {first} {chain}."


SCENARIOS = {
    "ring": ([("MPI_Ssend", peer, 5) for peer in (1, 2, 0)], [circle(0, 1, 2)]),
    "backwards": ([("MPI_Probe", peer, 6) for peer in (2, 0, 1)], [circle(0, 2, 1)]),
    "requested": ([("MPI_Wait", peer, 7) for peer in (2, 0, 1)], [circle(0, 2, 1)]),
    "halo": ([("MPI_Waitall", None, None)] * 3, ["Ranks 0-2 wait in a circle: each waits only for others of them."]),
    "anyone": (
        [("MPI_Recv", None, None)],
        [f"Rank 0 may be waiting for ranks 1-2, which are elsewhere: in {PLACE} > output."],
    ),
    "late": ([("MPI_Allreduce", None, None)], [f"Rank 0 waits for rank 2, which is elsewhere: in {PLACE} > output."]),
    "leaves": (
        [("MPI_Finalize", None, None), ("MPI_Sendrecv", 2, 3), ("MPI_Finalize", None, None)],
        ["Rank 1 waits for rank 2, which is in an MPI_Finalize that rank 1 has not entered."],
    ),
    "pipeline": (
        [("MPI_Sendrecv", 0, 1), ("MPI_Sendrecv", 1, 1)],
        [f"Ranks 1-2 may be waiting for rank 0, which is elsewhere: in {PLACE} > output."],
    ),
    "duplicates": (
        [("MPI_Barrier", None, None)] * 3,
        ["Ranks 0-2 are all in MPI_Barrier: it is slow, or they use different communicators."],
    ),
    "reused": ([("MPI_Wait", None, None)] * 2, []),
}


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_each_way_of_waiting(cali, mpi, launch, scenario):
    expected, said = SCENARIOS[scenario]
    job = launch(mpi, mpi.build("deadlock.c"), scenario, CONFIG=MEASURED)
    threads = job.threads(until=waiting(len(expected)))
    assert (calls(threads), sentences(merged(cali, threads))) == (expected, said)


def test_ranks_that_name_different_roots(mpi, launch):
    job = launch(mpi, mpi.build("deadlock.c"), "roots", ranks=2, CONFIG=MEASURED)
    job.threads(until=waiting(2))
    assert re.search(r"(?s)with root 1, .*with root 0, .*Rank 0 is in an MPI_Bcast that rank 1", job.status().stdout)


@pytest.mark.any_mpi
def test_an_invalid_communicator_is_reported_by_the_programs_own_call(cali, mpi):
    assert "errors=2" in mpi.launch(1, cali.tool("cali-run"), "--", mpi.build("deadlock.c"), "invalid").stdout


def test_fortran(mpi, launch):
    job = launch(mpi, mpi.build("deadlock.F90"), ranks=2, CONFIG=MEASURED)
    assert calls(job.threads(until=waiting(2))) == [("MPI_Recv", 1, 11), ("MPI_Wait", 0, 12)]


def test_a_call_that_was_left_by_longjmp_is_not_shown(cali, launch):
    mpi = Mpi("openmpi", cali)
    job = launch(mpi, cali.tool("cali-run"), "--", mpi.build("deadlock.c"), "jumps", ranks=1)
    (thread,) = job.threads(until=lambda threads: "pause" in threads[0]["stack"])
    assert "mpi" not in thread


def test_with_nothing_configured_the_stack_names_the_call(mpi, launch):
    job = launch(mpi, mpi.build("deadlock.c"), "mismatch")
    expected = [*[("MPI_Barrier", None, None)] * 2, ("MPI_Recv", None, None)]
    assert job.threads(until=lambda threads: calls(threads) == expected)
    done = job.status()
    assert [line[:9] for line in done.stdout.splitlines()] == [
        "ranks 0-1",
        "rank  2  ",
    ] and "profile.mpi" in done.stderr


def test_a_stopped_rank_is_the_cause_and_two_jobs_stay_apart(cali, mpi, launch):
    one, other = (launch(mpi, mpi.build("deadlock.c"), "backwards", ranks=2, CONFIG=MEASURED) for _ in range(2))
    (pid,) = [thread["pid"] for thread in one.threads(until=waiting(2)) if thread.get("rank") == 1]
    os.kill(pid, signal.SIGSTOP)
    other.threads(until=waiting(2))
    assert sorted(sentences(one.status(other.pid).stdout)) == [
        "Rank 0 waits for rank 1, which is stopped.",
        "Ranks 0-1 wait in a circle: rank 0 waits for rank 1, which waits for rank 0.",
    ]


def test_without_perf_a_measured_call_still_has_its_callers(cali, launch):
    mpi = Mpi("mpich", cali)
    job = launch(mpi, mpi.build("deadlock.c", "-O0"), "ring", ranks=1, CONFIG=MEASURED)
    (thread,) = job.threads(around=[cali.build("forbid.c", linked=False), "perf_event_open"], until=waiting(1))
    assert thread["stack"][:3] == ["MPI_Ssend", "ring", "main"]
    assert sentences(merged(cali, [thread])) == ["Rank 0 waits for itself."]


def test_hang_after_needs_no_other_measuring_of_mpi(cali, mpi, launch):
    job = launch(mpi, mpi.build("deadlock.c"), "mismatch", CONFIG="spot,output=run.cali,hang_after=0.5")
    wait_until(lambda: len(list(Path().glob("*of3.cali"))) == 3 and "MPI_Recv" in job.errors(), "the status")
    assert re.search(r"\nrank 2 +main > steps\[1830\] > exchange +MPI_Recv from 0, tag 77, for", job.errors())


def test_the_stacks_of_a_stuck_lammps_are_those_of_gdb(cali, launch):
    need("lmp"), need("gdb")
    lammps = ["stdbuf", "-oL", "lmp", "-in", HERE / "programs/real/shares.lmp", "-var", "steps", 10**8]
    job = launch(Mpi("openmpi", cali), cali.tool("cali-run"), "--", *lammps, ranks=2, times=1, ready="Step")
    pids = [thread["pid"] for thread in job.threads() if thread["tid"] == thread["pid"] and "rank" in thread]
    os.kill(pids[0], signal.SIGSTOP)
    time.sleep(0.3)
    os.kill(pids[1], signal.SIGSTOP)
    threads = job.threads(until=lambda threads: {thread["state"] for thread in threads} == {"stopped"})
    assert len(threads) == 2 and "mpi" in threads[1] or "mpi" in threads[0]
    for thread in threads:
        options = ["-nx", "-batch", "-iex", "set debuginfod enabled off", "-iex", "set auto-load off"]
        frames = re.findall(
            r"(?m)^#\d+ +(?:0x\S+ in )?(.*) \(.*", shell("gdb", *options, "-p", thread["pid"], "-ex", "bt").stdout
        )
        of_gdb, ours = ([name for name in stack if "LAMMPS_NS" in name] for stack in (frames, thread["stack"]))
        assert ours == of_gdb and len(ours) > 3


def made_up(rank, size, call=None, **fields):
    thread = {"pid": 100 + rank, "tid": 100 + rank, "rank": rank, "ranks": size, "regions": ["step"], "stack": ["main"]}
    return thread | ({"mpi": {"call": call, "peer": None, "tag": None, "seconds": 9, **fields}} if call else {})


def message(direction, peer, tag=1):
    return {"messages": [{"direction": direction, "peer": peer, "tag": tag}]}


def collective(size, needs_all=True):
    return {"collective": {"ranks": [[0, size - 1]], "is_world": True, "needs_all": needs_all}}


@pytest.mark.parametrize(
    ("threads", "said"),
    [
        ([made_up(0, 2, "MPI_Send", **message("send", 1)), made_up(1, 2, "MPI_Recv", **message("receive", 0))], []),
        ([made_up(rank, 2, "MPI_Recv", **message("receive", 1 - rank), seconds=0.2) for rank in (0, 1)], []),
        ([made_up(rank, 2, "MPI_Barrier", **collective(2)) for rank in (0, 1)], []),
        (
            [made_up(0, 2, "MPI_Send", **message("send", 1)), made_up(1, 2, "MPI_Recv", **message("receive", 0, 2))],
            ["Ranks 0-1 wait in a circle: rank 0 waits for rank 1, which waits for rank 0."],
        ),
        (
            [made_up(0, 2, "MPI_Barrier", **collective(2)), made_up(1, 2, "MPI_Bcast", **collective(2, False))],
            [
                "Rank 0 is in a barrier that rank 1 has not entered, "
                "and rank 1 is in an MPI_Bcast that rank 0 has not entered."
            ],
        ),
        (
            [made_up(0, 3, "MPI_Reduce", **collective(3, False)), made_up(1, 3), made_up(2, 3)],
            ["Rank 0 may be waiting for ranks 1-2, which are elsewhere: in step."],
        ),
        (
            [made_up(0, 3, "MPI_Recv", **message("receive", 1)), made_up(1, 3, "MPI_Recv", **message("receive", 2))],
            ["Ranks 0-1 wait for rank 2, not seen here: on another host, or ended."],
        ),
        (
            [made_up(0, 4, "MPI_Barrier", **collective(4))],
            ["Rank 0 waits for ranks that are not seen here: on other hosts, or ended."],
        ),
    ],
)
def test_only_what_is_sure_is_said_so(cali, threads, said):
    assert sentences(merged(cali, *([thread] for thread in threads))) == said


@pytest.mark.parametrize(
    ("main", "said"),
    [
        ({"seconds": 0.1}, []),
        ({"seconds": 5}, ["Ranks 0-1 may be waiting in a circle: each waits only for others of them."]),
        (
            {"stack": ["pthread_join", "main"], "library_frames": 1},
            ["Ranks 0-1 wait in a circle: rank 0 waits for rank 1, which waits for rank 0."],
        ),
    ],
)
def test_a_thread_that_listens_speaks_for_its_rank_only_if_the_main_one_does_nothing(cali, main, said):
    mains = [made_up(rank, 2) | {"state": "waiting", **main} for rank in (0, 1)]
    listeners = [made_up(rank, 2, "MPI_Recv", peer=1 - rank, tag=3) | {"tid": 200 + rank} for rank in (0, 1)]
    assert sentences(merged(cali, mains, listeners)) == said


def test_a_large_job_has_few_lines(cali):
    size = 20_000
    ring = [made_up(rank, size, "MPI_Recv", **message("receive", (rank + 1) % size)) for rank in range(size)]
    lines = merged(cali, ring).splitlines()
    assert len(lines) == 3 and lines[2].startswith(
        f"Ranks 0-{size - 1} wait in a circle: rank 0 waits for rank 1, which"
    )
    late = [made_up(rank, size, "MPI_Barrier", **collective(size)) for rank in range(1, size)]
    said = [f"Ranks 1-{size - 1} wait for rank 0, which is elsewhere: in step."]
    assert sentences(merged(cali, late, [made_up(0, size)])) == said


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_of_hosts_are_merged_however_they_are_saved(cali, encoding):
    lists = [[made_up(rank, 2) | {"host": f"n{rank}", "pid": 7, "tid": 7}] for rank in (0, 1, 1)]
    for number, threads in enumerate(lists):
        Path(f"{number}.json").write_text(json.dumps(threads, indent=1), encoding, newline="\r\n")
    again = shell(cali.tool("cali-status"), "--merge", "--format=json", *sorted(Path().glob("*.json"))).stdout
    assert [thread["host"] for thread in json.loads(again)] == ["n0", "n1"]
    assert merged(cali, json.loads(again)).startswith("ranks 0-1   step   running\n")
