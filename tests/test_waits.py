"""Who has waited for whom, from traces, on hosts whose clocks differ. See programs/mpi/waits.c."""

import json
import re
import time
from collections import defaultdict
from pathlib import Path

import pytest
from harness import matching, need, read
from made_up_jobs import Job
from pytest import approx
from timeline_readers import otf2_text

TRACE = "event-trace,trace.mpi.messages,output=run/t.cali"
# By region: the call, the kind, the rank that is late, and those that wait for it.
WAYS = {
    "recv": ("MPI_Recv", "late_sender", 2, [0]),
    "probe": ("MPI_Probe", "late_sender", 2, [0]),
    "mprobe": ("MPI_Mprobe", "late_sender", 2, [0]),
    "waitany": ("MPI_Waitany", "late_sender", 2, [0]),
    "persistent": ("MPI_Wait", "late_sender", 2, [0]),
    "sendrecv": ("MPI_Sendrecv", "late_sender", 1, [0]),
    "waitall": ("MPI_Waitall", "late_sender", 1, [0]),
    "overtaken": ("MPI_Wait", "late_sender", 2, [0]),
    "duplicates": ("MPI_Recv", "late_sender", 2, [0]),
    "reversed": ("MPI_Recv", "late_sender", 0, [2]),
    "inter": ("MPI_Recv", "late_sender", 2, [0]),
    "ssend": ("MPI_Ssend", "late_receiver", 1, [0]),
    "barrier": ("MPI_Barrier", "collective", 1, [0, 2]),
    "bcast": ("MPI_Bcast", "collective", 0, [1, 2]),
    "reduce": ("MPI_Reduce", "collective", 2, [0]),
    "scan": ("MPI_Scan", "collective", 1, [2]),
    "iallreduce": ("MPI_Wait", "collective", 2, [0, 1]),
    "interbcast": ("MPI_Bcast", "collective", 2, [0]),
}


def arrivals(done):
    """By region and rank: the times that the program has printed."""
    times = defaultdict(list)
    for name, rank, moment in re.findall(r"(?m)^(\w+) (\d) ([\d.]+)$", done.stdout):
        times[name, int(rank)].append(float(moment))
    return times


def waited(times, region, late, others):
    pairs = (pair for rank in others for pair in zip(times[region, late], times[region, rank], strict=True))
    return sum(max(0, came - began) for came, began in pairs)


def greatest_wait(report, region):
    return next(wait for wait in report["ranks"]["waits"] if wait["region"] == [region])


def latencies(cali, folder):
    """The microseconds from the start of each flow to its end."""
    flows = defaultdict(dict)
    for event in json.loads(cali.export("--to", "json", folder).stdout)["traceEvents"]:
        if event["ph"] in "sf":
            flows[event["id"]][event["ph"]] = event["ts"]
    return [flow["f"] - flow["s"] for flow in flows.values()]


@pytest.mark.alone
def test_each_way_of_waiting(mpi, cali):
    times = arrivals(mpi.run(3, "waits.c", CONFIG=TRACE))
    report = cali.explained("run")
    assert report["warnings"] == []
    for region, (call, kind, late, others) in WAYS.items():
        wait = greatest_wait(report, region)
        assert (wait["call"], wait["kind"], wait["for_rank"], wait["doing"]) == (call, kind, late, [region, "late"])
        assert wait["seconds"] == approx(waited(times, region, late, others), abs=0.02), region

    def in_world(rank, region, name):
        return [
            r[name] for r in matching(read(f"run/{file}")[0], name, where={"region": region}) if r["mpi.rank"] == rank
        ]

    for file in sorted(path.name for path in Path("run").iterdir()):
        for region, name, ends in [
            ("reversed", "mpi.msg.dst.world", {"0": "2"}),
            ("inter", "mpi.msg.src.world", {"0": "2"}),
            ("inter", "mpi.msg.dst.world", {"2": "0"}),
            ("bcast", "mpi.coll.root.world", dict.fromkeys("012", "0")),
            ("interbcast", "mpi.coll.root.world", {"0": "2", "2": "2"}),
        ]:
            rank = read(f"run/{file}")[0][-1]["mpi.rank"]
            assert in_world(rank, region, name) == ([ends[rank]] if rank in ends else [])


def on_hosts(mpi, *arguments, clocks, **options):
    """Each rank has a host name of its own, and a clock as faketime takes it."""
    need("faketime")
    script = 'hostname "$0" && exec "$@"'
    commands = [
        ["unshare", "-u", "sh", "-c", script, f"host{rank}", *(["faketime", "-f", clock] if clock else [])]
        for rank, clock in enumerate(clocks)
    ]
    return mpi.mix(*([*command, mpi.build("waits.c"), *arguments] for command in commands), **options)


@pytest.mark.alone
def test_clocks_with_other_offsets_and_rates(mpi, cali):
    on_hosts(mpi, "ring", clocks=[None, "-1h x0.5", "+2d x2"], CONFIG=TRACE)
    report = cali.explained("run")
    ranks, wait = report["ranks"], greatest_wait(report, "ring")
    # A sleep goes by its rank's clock: rank 1 takes 100 ms in each of 6 steps, and the others 10 and 5.
    assert (wait["call"], wait["for_rank"], wait["seconds"]) == ("MPI_Allreduce", 1, approx(6 * 0.185, rel=0.15))
    assert (ranks["slowest"], ranks["slowest_host"]) == (1, "host1")
    # On a busy machine, a round trip can take milliseconds.
    assert all(re.search(r"can be off by 0\.0[0-2]", warning) for warning in report["warnings"])
    assert ranks["load_balance"] == approx(115 / 300, abs=0.08)
    assert ranks["messages"] == [{"from": rank, "to": (rank + 1) % 3, "count": 6, "bytes": 24} for rank in range(3)]
    (late,) = [region for region in report["regions"] if region["path"] == ["ring", "late"]]
    assert (late["load_balance"], late["slowest"]) == (approx(115 / 300, abs=0.08), 1)
    text = cali.report("run").stdout
    assert "The other ranks waited for rank 1" in text and re.search(
        r"MPI_Allreduce +collective +ring +1 +ring/late", text
    )
    flows = latencies(cali, "run")
    assert len(flows) == 18 and 0 <= min(flows) and max(flows) < 50_000
    cali.export("-o", "t.otf2", "run")
    ends = re.findall(r"(?m)^MPI_(SEND|RECV) +\d+ +(\d+) .*Tag: (\d)", otf2_text("t.otf2"))
    for step in "012345":
        sends, receives = (
            sorted(int(at) for kind, at, tag in ends if (kind, tag) == (own, step)) for own in ("SEND", "RECV")
        )
        assert len(sends) == 3 and all(sent <= received for sent, received in zip(sends, receives, strict=True))


@pytest.mark.alone
def test_a_run_that_is_killed_has_its_first_alignment(mpi, cali):
    on_hosts(mpi, "killed", clocks=["+1h", None, "-3d"], CONFIG=f"{TRACE},checkpoint=0.1", fails=True)
    report = cali.explained("run")
    wait = greatest_wait(report, "ring")
    assert (wait["call"], wait["for_rank"], wait["seconds"]) == ("MPI_Allreduce", 1, approx(6 * 0.08, rel=0.2))
    assert report["ranks"]["load_balance"] is None and any("ends early" in one for one in report["warnings"])


@pytest.mark.parametrize("mpi", ["openmpi"], indirect=True)
def test_clocks_that_are_not_aligned_give_no_waits(mpi, cali):
    on_hosts(mpi, "ring", clocks=[None, "-1h", None], CONFIG=TRACE, MPI_ALIGN_CLOCKS="false")
    report = cali.explained("run")
    assert report["ranks"]["waits"] == [] and any("is not aligned" in one for one in report["warnings"])
    flows = latencies(cali, "run")
    assert report["ranks"]["elapsed"] < 30 and 0 <= min(flows) and max(flows) < 30e6
    events = json.loads(cali.export("--to", "json", "run").stdout)["traceEvents"]
    assert max(event.get("dur", 0) for event in events) < 30e6


def test_a_rank_without_a_trace_holds_nobody_up_for_long(mpi, cali):
    traced, start = ["env", f"CALI_CONFIG={TRACE}", mpi.build("strangers.c")], time.monotonic()
    assert mpi.mix(traced, [mpi.build("strangers.c", "-DPLAIN", linked=False)], traced).stderr == ""
    assert time.monotonic() - start < 30
    assert ["cali.run.clock" in read(path)[1] for path in Path("run").iterdir()] == [False, False]


def found_waits(report):
    waits = [wait for wait in report["ranks"]["waits"] if wait["kind"] != "late_receiver"]
    return {(wait["call"], *wait["region"], wait["for_rank"]): round(wait["seconds"] * 1e9) for wait in waits}


def test_random_jobs_have_the_waits_that_went_in(cali):
    for seed in range(30):
        job = Job(seed)
        job.write(str(seed))
        report = cali.explained(str(seed))
        assert found_waits(report) == job.waits and report["warnings"] == [], seed
        assert {(one["from"], one["to"]): one["count"] for one in report["ranks"]["messages"]} == job.messages


def test_no_message_arrives_before_it_was_sent_whatever_error_is_left(cali):
    for seed in range(15):
        job = Job(seed)
        job.write(str(seed), error=10**7)
        flows = latencies(cali, str(seed))
        assert len(flows) == job.messages.total() and min(flows) >= 0, seed


FLAWS = {
    "a rank is missing": lambda job: {"keep": lambda rank, records: records if rank else []},
    "all are cut off": lambda job: {"keep": lambda rank, records: records[: job.random.randrange(3, len(records) - 2)]},
    "one begins late": lambda job: {
        "keep": lambda rank, records: records[job.random.randrange(2, len(records) - 2) if rank == 1 else 0 :]
    },
    "records are dropped": lambda job: {
        "keep": lambda rank, records: [one for one in records if rank or job.random.random() < 0.9],
        "facts": lambda rank: {} if rank else {"cali.dropped.snapshots": 9},
    },
    "there are windows": lambda job: {
        "keep": lambda rank, records: [one for one in records if one[0] // (3 * 10**7 + 10**6 * rank) % 2 == 0],
        "facts": lambda rank: {"cali.collection.windows": "0-9"},
    },
}


@pytest.mark.parametrize("flaw", FLAWS)
def test_a_trace_that_is_not_whole_has_no_wrong_wait(cali, flaw):
    kept = 0
    for seed in range(20):
        job = Job(seed)
        job.write(str(seed), **FLAWS[flaw](job))
        report = cali.explained(str(seed))
        found = found_waits(report)
        assert found.items() <= job.waits.items(), seed
        assert found == job.waits or report["warnings"], seed
        assert flaw == "one begins late" or report["ranks"]["load_balance"] is None
        kept += len(found)
    assert kept > 5


def test_a_trace_that_ends_between_the_completions_of_two_requests(cali):
    job = Job(0, steps=0)
    del job.records[0][2:], job.records[1][2:]
    message = {"mpi.msg.tag": 0, "mpi.msg.size": 8}
    for sent in (2 * 10**6, 9 * 10**6):
        job.now[1] = sent
        job.call(1, "MPI_Send", inside=[{**job.on(0, 1), **message, "mpi.msg.dst": 0}])
    second = {**job.on(0, 0), **message, "mpi.msg.src": 1, "mpi.order": 1, "mpi.recv.age.ns": 8 * 10**6 + 900}
    job.call(0, "MPI_Wait", 9 * 10**6, [second], 1)
    job.write("run", facts=lambda rank: {"cali.end.reason": "SIGTERM"})
    report = cali.explained("run")
    assert found_waits(report) == {} and any("leave out 1 call" in one for one in report["warnings"])


def test_one_stream_and_several_runs(cali):
    job = Job(1)
    job.write("run")
    text = "".join(path.read_text() for path in sorted(Path("run").iterdir()))
    assert found_waits(json.loads(cali.report("--format", "json", input=text).stdout)) == job.waits
    Path("run/again.cali").write_text(Path("run/0.cali").read_text().replace("data=h0", "data=other"))
    report = cali.explained("run")
    assert report["ranks"]["waits"] == [] and any("one rank twice" in one for one in report["warnings"])


def even_job(records=1):
    """Two ranks that are in the region `read` for a second before MPI_Init."""
    job = Job(0, steps=0)
    job.size = 2
    for rank in range(2):
        job.records[rank] = [(time, {"region": "read"}) for time in range(0, 10**9 + 1, 10**9 // records)]
        job.now[rank] = 10**9
        job.call(rank, "MPI_Init")
    return job


def balance_of(report, name):
    return next(region["load_balance"] for region in report["regions"] if region["path"] == [name])


def test_records_long_before_the_rank_is_known_count_on_all_ranks(cali):
    job = even_job(records=50_000)
    for rank in range(2):
        job.call(rank, "MPI_Finalize")
    job.write("run", ranked_from=10**9 + 1)
    text = "".join(path.read_text() for path in sorted(Path("run").iterdir()))
    for report in cali.explained("run"), json.loads(cali.report("--format", "json", input=text).stdout):
        assert balance_of(report, "read") == approx(1)


def test_the_wait_in_finalize_is_not_useful_in_the_region_around_it(cali):
    job = even_job()
    for rank, seconds in enumerate([2, 4]):
        job.now[rank] = seconds * 10**9
        job.records[rank] += [(job.now[rank], {"region": "main"})]
        job.call(rank, "MPI_Finalize")
        job.records[rank] += [(5 * 10**9, {"region": "main"})]
    job.write("run")
    assert balance_of(cali.explained("run"), "main") == approx(2 / 3, abs=1e-3)


def test_the_waits_of_several_threads_are_no_share_of_the_ranks_time(cali):
    job = even_job()
    for tag in range(3):
        message, first = {"mpi.msg.tag": tag, "mpi.msg.size": 8}, len(job.records[0])
        job.now[:2] = 2 * 10**9, 9 * 10**9 + 10**4 * tag
        job.call(0, "MPI_Recv", job.now[1], [{**job.on(0, 0), **message, "mpi.msg.src": 1}], 1)
        job.call(1, "MPI_Send", inside=[{**job.on(0, 1), **message, "mpi.msg.dst": 0}])
        for _, values in job.records[0][first:]:
            values["os.tid"] = 101 + tag
    for rank in range(2):
        job.call(rank, "MPI_Finalize")
    job.write("run")
    (text,) = [one["text"] for one in cali.explained("run")["findings"] if "waited for rank 1" in one["text"]]
    assert "21.00 s in all (sum over threads)" in text
