"""Sampled call stacks as flame charts on a timeline."""

import os
from pathlib import Path

import pytest
from harness import CURRENT, matching, read, table
from timeline_readers import ctf_events, otf2_events, perfetto_rows

MS = 10**6
STACK, FUNCTION = "source.function#callpath.address", "source.function#cali.sampler.pc"
# The millisecond, the thread and the stack of each. Thread 8 is not sampled for long, and then has two at one moment.
SAMPLES = [(10, 7, "main/a"), (20, 7, "main/a/a"), (30, 7, "main/a/a"), (41, 7, "main/b"), (50, 7, "main/a")]
SAMPLES += [(20, 8, "work"), (500, 8, "work"), (500, 8, "rest")]
SLICES = [(7, 0, 50, "main"), (7, 0, 30, "a"), (7, 10, 30, "a"), (7, 30, 41, "b"), (7, 41, 50, "a")]
SLICES += [(8, 10, 20, "work"), (8, 480, 490, "work"), (8, 490, 500, "rest")]


def write_trace(path, samples=(), marks=(), frames=STACK, **facts):
    """Process 7, with 100 samples in a second. A mark has a millisecond, a thread, begin or end, and a name."""
    lines, ids = [], iter(range(20, 1000))

    def node(attribute, value, parent=None):
        number = next(ids)
        lines.append(f"__rec=node,id={number},attr={attribute},data={value}" + (f",parent={parent}" if parent else ""))
        return number

    def attribute(name, value_type, properties):
        return node(8, name, node(10, properties, value_type))

    time, thread, pc = (attribute(*one, 65) for one in [("time.offset.ns", 2), ("os.tid", 1), ("cali.sampler.pc", 4)])
    frame = attribute(frames, 3, 64)
    edges = {edge: attribute(f"event.{edge}#region", 3, 64) for edge in ("begin", "end")}
    for moment, tid, stack in samples:
        tip = None
        for name in stack.split("/"):
            tip = node(frame, name, tip)
        lines.append(f"__rec=ctx,ref={tip},attr={time}={thread}={pc},data={moment * MS}={tid}=abc")
    for moment, tid, edge, name in marks:
        lines.append(f"__rec=ctx,ref={node(edges[edge], name)},attr={time}={thread},data={moment * MS}={tid}")
    facts = {"os.pid": 7, "sample.frequency": 100, **facts}
    lines.append("__rec=globals,ref=" + "=".join(str(node(attribute(key, 3, 512), it)) for key, it in facts.items()))
    Path(path).write_text("\n".join(lines) + "\n")
    return path


def rows(path, domain="SAMPLES"):
    cells = ["Thread_Id", "Start_Timestamp", "End_Timestamp"]
    return [(*(int(row[cell]) for cell in cells), row["Function"]) for row in table(path) if row["Domain"] == domain]


def slices(cali, *traces, domain="SAMPLES"):
    cali.export("-o", "t.csv", *traces)
    return sorted((tid, begin / MS, end / MS, name) for tid, begin, end, name in rows("t.csv", domain))


def test_each_format_has_the_flame_chart_beside_the_regions(cali):
    write_trace("t.cali", SAMPLES, [(15, 7, "begin", "step"), (45, 7, "end", "step")])
    assert slices(cali, "t.cali") == sorted(SLICES)
    everything = [*SLICES, (7, 15, 45, "step")]
    edges = sorted(edge for _, begin, end, name in everything for edge in [(begin, True, name), (end, False, name)])
    for end in ("pftrace", "json", "otf2", "ctf"):
        cali.export("-o", f"t.{end}", "t.cali")
    assert sorted((int(ns) / MS, kind == "ENTER", name) for kind, _, ns, name in otf2_events("t.otf2")) == edges
    events = ctf_events("t.ctf")
    assert sorted((e["ns"] / MS, e["event"] == "region_begin", e["fields"]["name"]) for e in events) == edges

    sql = f"""select coalesce(thread.name, track.name) track, depth, ts / {MS} ts, s.name from slice s
        join track on track_id = track.id left join thread_track t on t.id = track_id left join thread using (utid)
        order by 1, 3, 2"""
    own, other = "samples", "samples (thread 8)"
    cali.export("-o", "again.pftrace", "t.csv")
    for name in ("t.pftrace", "t.json", "again.pftrace"):
        assert [tuple(row.values()) for row in perfetto_rows(name, sql)] == [
            ("main thread", 0, 15, "step"),
            *[(own, *rest) for rest in [(0, 0, "main"), (1, 0, "a"), (2, 10, "a"), (1, 30, "b"), (1, 41, "a")]],
            *[(other, 0, *rest) for rest in [(10, "work"), (480, "work"), (490, "rest")]],
        ]


def test_samples_from_a_channel_of_their_own_join_their_thread(cali):
    traces = [write_trace("a.cali", SAMPLES), write_trace("b.cali", marks=[(15, 8, "begin", "x"), (45, 8, "end", "x")])]
    for order in (traces, traces[::-1]):
        assert slices(cali, *order) == sorted(SLICES)
        assert slices(cali, *order, domain="MARKER_CORE_API") == [(8, 15, 45, "x")]


def test_samples_without_a_stack_or_a_name(cali):
    samples = [(10, 7, "a"), (20, 7, "a"), (30, 7, "b")]
    assert slices(cali, write_trace("t.cali", samples, frames=FUNCTION)) == [(7, 0, 20, "a"), (7, 20, 30, "b")]
    assert slices(cali, write_trace("t.cali", samples, frames="other")) == [(7, 0, 30, "0xabc")]


def test_callers_go_on_through_a_brief_gap(cali):
    write_trace("t.cali", [(10, 7, "main/a"), (100, 7, "main/a"), (900, 7, "main/a")])
    callers = [(7, 0, 100, "main"), (7, 890, 900, "main")]
    assert slices(cali, "t.cali") == sorted([*callers, *[(7, end - 10, end, "a") for end in (10, 100, 900)]])


def test_no_slice_reaches_into_a_pause(cali):
    windows = {"cali.collection.windows": f"0-{21 * MS}\\,{35 * MS}-{50 * MS}"}
    write_trace("t.cali", [(10, 7, "a"), (20, 7, "a"), (40, 7, "a"), (50, 7, "a")], **windows)
    assert slices(cali, "t.cali") == [(7, 0, 20, "a"), (7, 35, 50, "a")]


@pytest.mark.alone
def test_the_launcher_charts_threads_and_children_without_marks(cali):
    program = cali.build("charted.c", "-pthread", linked=False)
    done = cali.launch("-o", "out", "-f", "pftrace", "csv", "--stats", "--", program)
    found = rows("out_samples_trace.csv")
    assert len(done.stdout.splitlines()) == 4
    for name, *numbers in map(str.split, done.stdout.splitlines()):
        tid, began, ended = map(int, numbers)
        own = [row[:3] for row in found if row[3] == name]
        assert {thread for thread, *_ in own} == {tid}
        inside = sum(max(0, min(end, ended) - max(begin, began)) for _, begin, end in own)
        # On a shared CPU, the time in which a thread waited for it is drawn later.
        assert inside > 0.1 * max(ended - began, sum(end - begin for _, begin, end in own))
    assert table("out_marker_api_trace.csv") == table("out_domain_stats.csv") == []


def test_which_flags_sample(cali):
    program = cali.build("ticks.c")
    cases = {"json": ["json"], "flag": ["--sample-trace"], "plain": [], "marker": ["json", "--marker-trace"]}
    for name, flags in cases.items():
        cali.launch("-o", name, "-f", "cali", "csv", *flags, "--", program, 2, 30_000, **CURRENT)
        records = read(f"{name}_results.cali")[0]
        assert bool(matching(records, "callpath.address")) == os.path.exists(f"{name}_samples_trace.csv")
        assert os.path.exists(f"{name}_samples_trace.csv") == (name in ("json", "flag"))
        assert matching(records, "callpath.address") == matching(records, "cali.sampler.pc")
        assert [row["Function"] for row in table(f"{name}_marker_api_trace.csv")] == ["tick", "tick", "main"]
