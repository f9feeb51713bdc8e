"""Marks that fall in one tick of the clock, as they often do with Arm's generic timer. See programs/coarse_clock.c."""

import pytest
from harness import CURRENT, expanded, matching, read, shell
from timeline_readers import perfetto_rows


def trace(cali, scenario):
    cali.run("coarse_clock.c", scenario, CONFIG="event-trace,output=t.cali", CLOCK="monotonic", **CURRENT)
    return read("t.cali")[0]


@pytest.mark.parametrize(
    "command", ["cali-export -o t.pftrace t.cali", "cali-export -o t.json t.cali", "cali2traceevent t.cali t.json"]
)
def test_slices_with_the_same_begin_and_end_keep_their_nesting(cali, command):
    assert len({record["time.offset.ns"] for record in matching(trace(cali, "nested"), "region")}) == 4
    tool, *arguments = command.split()
    shell(cali.tool(tool), *arguments)
    (output,) = set(arguments) - {"-o", "t.cali"}
    rows = perfetto_rows(output, "select name, depth, dur from slice order by ts, depth")
    assert [(row["name"], row["depth"]) for row in rows if row["dur"]] == [
        ("outer", 0),
        ("middle", 1),
        ("inner", 2),
    ] * 2
    assert [row["name"] for row in rows if not row["dur"]] == ["instant"] * 2


def test_what_is_left_open_is_closed_from_the_inside(cali):
    records = matching(trace(cali, "left-open"), "region.unfinished")
    ends = [key for record in records for key in record if key.startswith("event.end#")]
    assert ends == ["event.end#region", "event.end#iteration#steps", "event.end#loop"]


def test_a_region_of_no_length_is_counted(cali):
    trace(cali, "nested")
    query = "select sum(region.count) as visits,sum(time.duration.ns) as time where event.end#region=instant"
    assert expanded(cali.query("-q", f"{query} format expand", "t.cali")) == [{"visits": "2", "time": "0"}]
