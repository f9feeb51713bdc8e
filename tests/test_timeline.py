"""cali-export and cali2traceevent. Each format is read by its own reader."""

import gzip
import itertools
import json
import os
import time
from collections import Counter
from pathlib import Path

import pytest
from harness import CURRENT, matching, read, shell, table
from timeline_readers import ctf_events, otf2_events, otf2_text, perfetto_rows

ODD = '=1+1, "Größe"\n\\'
SLICES = """select s.id, ts, dur, depth, s.name, tid, p.name process from slice s
    join thread_track t on track_id = t.id join thread using (utid) join process p using (upid)"""
both_for_perfetto = pytest.mark.parametrize("end", ["pftrace", "json"])


@pytest.fixture
def two_threads(cali):
    """All formats of two threads that each tick 5 times for 2 ms. Returns the times before and after."""
    start = time.time_ns()
    formats = ["--marker-trace", "--output-format", "cali", "csv", "json", "pftrace", "otf2", "ctf"]
    cali.launch("-o", "out", *formats, "--", cali.build("ticks.c"), 5, 2000, 2, **CURRENT)
    return start, time.time_ns()


def trace(cali, source, *arguments, **settings):
    cali.run(source, *arguments, **{"CONFIG": "event-trace,output=t.cali", **settings})


def slices(cali, *traces):
    cali.export("-o", "t.csv", *traces)
    return [(line["Function"], int(line["Start_Timestamp"]), int(line["End_Timestamp"])) for line in table("t.csv")]


def test_all_formats_have_the_same_slices(two_threads):
    rows = table("out_marker_api_trace.csv")
    expected = sorted(
        (int(r["Start_Timestamp"]), int(r["End_Timestamp"]), r["Function"], int(r["Thread_Id"])) for r in rows
    )
    assert ",".join(rows[0]) == "Domain,Function,Process_Id,Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp"
    assert len({line["Correlation_Id"] for line in rows}) == len(rows) == 12
    assert all(two_threads[0] < begin and begin + 2e6 <= end < two_threads[1] for begin, end, *_ in expected)
    assert {tid for *_, tid in expected} == {int(record["os.tid"]) for record in read("out_results.cali")[0]}

    for end, origin in (("pftrace", 0), ("json", expected[0][0])):
        found = perfetto_rows(f"out_results.{end}", SLICES)
        assert sorted((origin + r["ts"], origin + r["ts"] + r["dur"], r["name"], r["tid"]) for r in found) == expected
        assert {(r["name"], r["depth"]) for r in found} == {("main", 0), ("tick", 1)}

    edges = sorted(edge for begin, end, name, _ in expected for edge in [(begin, True, name), (end, False, name)])
    events = ctf_events("out_results.ctf")
    assert sorted((e["ns"], e["event"] == "region_begin", e["fields"]["name"]) for e in events) == edges
    assert all(event["clock"] == [10**9, True, True] for event in events) and len(os.listdir("out_results.ctf")) == 3
    events = otf2_events("out_results.otf2")
    assert sorted((int(moment), kind == "ENTER", name) for kind, _, moment, name in events) == edges
    assert len({location for _, location, *_ in events}) == 2


def test_babeltrace_merges_and_trims(cali):
    for name, count in (("a", 2), ("b", 3)):
        cali.launch("-o", name, "--output-format", "ctf", "--", cali.build("ticks.c"), count, 1000)
    both, first = ["a_results.ctf", "b_results.ctf"], ctf_events("b_results.ctf")[0]["ns"]
    moment = f"{(first - 1) // 10**9}.{(first - 1) % 10**9:09}"
    ticks = [
        shell("babeltrace2", *flags, *both).stdout.count('"tick"')
        for flags in ([], ["--begin", moment], ["--end", moment])
    ]
    assert ticks == [10, 6, 4]


@both_for_perfetto
@pytest.mark.parametrize("names", ["classic", "current"])
def test_arguments_counters_and_odd_names(cali, end, names):
    trace(cali, "timeline.c", NAMES=names)
    cali.export("-o", f"t.{end}", "t.cali")
    prefix = "debug" if end == "pftrace" else "args"
    sql = f"""select name, depth, extract_arg(arg_set_id, '{prefix}.method') a,
        extract_arg(arg_set_id, '{prefix}.iteration#steps') b from slice where name = 'solve' or name like '=%'
        union all select 'counter', null, null, value from counter"""
    assert [tuple(found.values()) for found in perfetto_rows(f"t.{end}", sql)] == [
        *[("solve", 2, "multigrid", step) for step in range(3)],
        (ODD, 0, None, None),
        *[("counter", None, None, value) for value in (1, 0.5, 0.25)],
    ]


def test_odd_names_in_the_other_formats(cali):
    trace(cali, "timeline.c")
    assert f"'{ODD}" in [name for name, *_ in slices(cali, "t.cali")]
    for end in ("ctf", "otf2", "ctf", "otf2"):
        cali.export("-o", f"t.{end}", "t.cali")
    assert ODD in [event["fields"].get("name") for event in ctf_events("t.ctf")] and ODD in otf2_text("t.otf2")


def test_messages_between_ranks(mpi, cali):
    mpi.launch(
        3,
        cali.tool("cali-run"),
        "--runtime-trace",
        "-d",
        "run",
        "--output-format",
        "cali",
        "--",
        mpi.build("messages.c"),
    )
    sql = f"""select a.process sender, b.process receiver, count(*) n from flow
        join ({SLICES}) a on a.id = slice_out join ({SLICES}) b on b.id = slice_in group by 1, 2"""
    for end in ("pftrace", "json", "otf2"):
        cali.export("-o", f"t.{end}", "run")
    for end in ("pftrace", "json"):
        flows = {(flow["sender"][:6], flow["receiver"][:6]): flow["n"] for flow in perfetto_rows(f"t.{end}", sql)}
        assert flows == {(f"rank {rank}", f"rank {(rank + 1) % 3}"): 11 for rank in range(3)}
    lines = [line for line in otf2_text("t.otf2").splitlines() if line.startswith("MPI_")]
    assert Counter(line.split()[0] for line in lines) == {"MPI_SEND": 33, "MPI_RECV": 33}
    assert all("Tag: 7, Length: 40" in line for line in lines)


def test_any_stretch_of_a_trace_converts(cali):
    trace(cali, "ticks.c", 3, 0, **CURRENT)
    whole, lines = slices(cali, "t.cali"), Path("t.cali").read_text().splitlines()
    places = [number for number, line in enumerate(lines) if line.startswith("__rec=ctx")]
    times = sorted(moment for _, *span in whole for moment in span)
    for first, last in itertools.combinations(range(len(places)), 2):
        gone = places[:first] + places[last + 1 :]
        Path("part.cali").write_text("".join(f"{line}\n" for number, line in enumerate(lines) if number not in gone))
        start, stop = times[first], times[last]
        seen = [one for one in whole if start <= one[1] <= stop or start <= one[2] <= stop]
        assert sorted(slices(cali, "part.cali")) == sorted((name, max(a, start), min(b, stop)) for name, a, b in seen)


@pytest.mark.parametrize(
    "settings", [{"CONFIG_PROFILE": "serial-trace"}, {"SERVICES_ENABLE": "event,timer,trace,recorder"}]
)
def test_traces_without_thread_ids_or_offsets(cali, settings):
    cali.run("ticks.c", 4, 2000, RECORDER_FILENAME="t.cali", **settings)
    lengths = [end - begin for name, begin, end in slices(cali, "t.cali") if name == "tick"]
    assert len(lengths) == 4 and all(2e6 <= length < 2e8 for length in lengths)


def test_a_trace_as_other_systems_save_it(cali):
    trace(cali, "timeline.c")
    Path("t.cali.gz").write_bytes(
        gzip.compress(b"\xef\xbb\xbf" + Path("t.cali").read_bytes().replace(b"\n", b"\r\n\r\n"))
    )
    assert slices(cali, "t.cali.gz") == slices(cali, "t.cali")


def test_bad_input_loses_nothing(cali):
    trace(cali, "ticks.c", 50, 0, CONFIG="event-trace(output=t.cali),spot(output=profile.cali)")
    Path("t.json").write_text("earlier")
    assert "event-trace" in cali.export("-o", "t.json", "profile.cali", status=1).stderr
    assert "missing.cali" in cali.export("-o", "t.json", "missing.cali", status=1).stderr
    assert "--to" in cali.export("-o", "t.svg", "t.cali", status=2).stderr
    cali.export("--to", "json", "-o", "t.cali", "t.cali", status=2)
    assert Path("t.json").read_text() == "earlier"
    text = Path("t.cali").read_text()
    Path("cut.cali").write_text(text[: text.rindex("__rec=ctx") + 13])
    assert "cut.cali" in cali.export("-o", "t.csv", "cut.cali", status=1).stderr and len(table("t.csv")) == 51


def test_cali2traceevent(cali):
    trace(cali, "timeline.c", **CURRENT)
    shell(cali.tool("cali2traceevent"), "--counters", "solver=residual", "t.cali", "t.json")
    events = json.loads(Path("t.json").read_text())["traceEvents"]
    solves = matching(events, where={"name": "solve", "ph": "X", "cat": "region"})
    records = read("t.cali")[0]
    begins, ends = (
        [int(r["time.offset.ns"]) / 1e3 for r in matching(records, where={f"event.{edge}#region": "solve"})]
        for edge in ("begin", "end")
    )
    assert [event["ts"] for event in solves] == pytest.approx(begins) and len(solves) == 3
    assert [event["ts"] + event["dur"] for event in solves] == pytest.approx(ends)
    assert {event["args"]["residual"] for event in matching(events, where={"ph": "C", "name": "solver"})} == {
        1,
        0.5,
        0.25,
    }
    assert len(perfetto_rows("t.json", "select id from slice where name = 'solve'")) == 3
