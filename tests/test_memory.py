"""Blocks of memory, and the process's totals."""

import os

import pytest
from harness import CURRENT, matching, read


@pytest.mark.parametrize("switch", ["ALLOC_RESOLVE_ADDRESSES", "ALLOC_TRACK_RANGES"])
def test_addresses_in_a_named_block(cali, switch):
    stops = matching(cali.records("addresses.c", SERVICES_ENABLE="alloc,trace,recorder", **{switch: "true"}), "cursor")
    found = [tuple(r.get(f"alloc.{fact}#cursor") for fact in ("uid", "label", "index")) for r in stops]
    outside = (None,) * 3
    assert found == [outside, ("1", "row", "0"), ("1", "row", "10"), ("1", "row", "28"), outside, outside]


@pytest.mark.parametrize(("how", "middle", "last"), [("malloc", 83, 231), ("calloc", 10, 28), ("realloc", 83, 231)])
def test_addresses_in_the_heap(cali, how, middle, last):
    switches = {"ALLOC_TRACK_ALLOCATIONS": "false", "ALLOC_RESOLVE_ADDRESSES": "true"}
    records = cali.records("addresses.c", how, SERVICES_ENABLE="sysalloc,alloc,trace,recorder", **switches)
    assert [r.get("alloc.index#cursor") for r in records] == [None, "0", str(middle), str(last), None, None]


@pytest.mark.parametrize("services", ["alloc", "alloc,sysalloc"])
def test_each_way_of_naming_a_block(cali, services):
    records = cali.records("blocks.cpp", SERVICES_ENABLE=f"{services},trace,recorder")
    named = [r for r in records if "malloc" not in (r.get("mem.alloc"), r.get("mem.free"))]
    sizes = {"bytes": 64, "grid": 1600, "line": 300, "described": 20}
    assert [(r.get("mem.alloc") or r["mem.free"], int(r["alloc.total_size"])) for r in named] == [
        (label, sign * size) for label, size in sizes.items() for sign in (1, -1)
    ]
    assert [r.get("pool") for r in named[-3:]] == [None, "device", "device"]
    assert len(matching(records, where={"alloc.total_size": "1600"})) == 1


def test_statistics_of_each_region(cali):
    cali.run("blocks.cpp", CONFIG="spot,output=run.cali,alloc.stats,mem.highwatermark,mem.pages", **CURRENT)
    outer, inner = matching(read("run.cali")[0], "region")
    for region, size in (outer, 3e6), (inner, 5e6):
        assert float(region["max#max#alloc.tally"]) == float(region["max#max#max#alloc.size"]) == size
        assert region["sum#sum#alloc.count"] == "1"
    assert float(inner["max#max#mhwm"]) == pytest.approx(8, abs=0.01)
    assert float(inner["max#max#mem.vmrss"]) * os.sysconf("SC_PAGESIZE") > 5e6


def test_the_heaps_size_grows_with_a_block(cali):
    records = cali.records("blocks.cpp", SERVICES_ENABLE="event,memusage,trace,recorder", **CURRENT)
    (begin,) = matching(records, where={"event.begin#region": "inner"})
    assert int(begin["malloc.bytes"]) == pytest.approx(3e6, rel=0.05)
    assert int(begin["malloc.total.bytes"]) >= 3e6


@pytest.mark.alone
def test_resident_memory_over_time(cali):
    records = matching(
        cali.records("shares.cpp", "grow", CONFIG="event-trace,mem.timeline=0.01,output=stdout"), "mem.rss"
    )
    first, last = (int(records[position]["mem.rss"]) for position in (1, -1))
    full = [int(r["mem.rss"]) for r in matching(records, where={"statement": "full"})]
    assert full[-1] - first == pytest.approx(64 << 20, rel=0.05) and last < first + (4 << 20)
    times = [int(r["time.offset.ns"]) for r in records]
    assert times == sorted(times) and len(times) >= 15


def test_a_profile_of_blocks_equals_their_trace(cali):
    query = (
        "-q",
        "select mem.alloc,mem.free,region,count(),sum({0}alloc.total_size) as bytes group by mem.alloc,mem.free,region",
    )
    results = [
        cali.records(
            "blocks.cpp",
            SERVICES_ENABLE=f"alloc,sysalloc,recorder,{buffer}",
            query=(query[0], query[1].format(prefix)),
            **CURRENT,
        )
        for buffer, prefix in [("trace", ""), ("aggregate", "sum#")]
    ]
    traced, profiled = (sorted(sorted(map(str, record.values())) for record in records) for records in results)
    assert traced == profiled and len(traced) > 8
