"""For the services that read other libraries. See programs/metered.c and stand_ins/cells.h."""

from pathlib import Path

import caliperreader
from harness import CURRENT, matching, read


def profile(services, **settings):
    """Settings for a profile of these services in run.cali."""
    return {
        "SERVICES_ENABLE": f"event,aggregate,recorder,{services}",
        "EVENT_ENABLE_SNAPSHOT_INFO": "false",
        "RECORDER_FILENAME": "run.cali",
        **CURRENT,
        **settings,
    }


def column(name, path="run.cali", **where):
    """An attribute's value for each innermost region that has one."""
    return {r["path"][-1]: float(r[name]) for r in matching(read(path)[0], "path", name, where=where)}


def measure(name, path="run.cali"):
    """How an attribute's values combine, and their unit and scale."""
    reader = caliperreader.CaliperStreamReader()
    reader.read(path, lambda _: None)
    values = [reader.attribute(name).get(f"measure.{key}") for key in ("combine", "unit", "scale")]
    return values[0], values[1], float(values[2] or 1)


def clear(cells):
    """Sets each cell to 0, in a file that may be mapped."""
    Path(cells).touch()
    with open(cells, "r+b") as file:
        file.write(bytes(4096))
    return str(cells)


def warnings(done):
    return [line for line in done.stderr.splitlines() if "CALIPER" in line]
