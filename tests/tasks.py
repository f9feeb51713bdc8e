"""What a profile or a trace says of each path of regions, for the tests of tasks and contexts."""

from collections import defaultdict

from harness import CURRENT, read

SERVICES = {"SERVICES_ENABLE": "event,timer,aggregate,recorder", "RECORDER_FILENAME": "run.cali"}
# One for each way in which snapshots are taken.
MODES = {
    "tallies": {**SERVICES, **CURRENT},
    "general": {**SERVICES, "SERVICES_ENABLE": "event,timer,cpuinfo,aggregate,recorder", **CURRENT},
    "journal": {"CONFIG": "event-trace,output=run.cali", **CURRENT},
}


def paths(file="run.cali"):
    """The visits, and the exclusive and the inclusive seconds."""
    found = defaultdict(lambda: {"visits": 0, "own": 0.0, "total": 0.0})
    for record in read(file)[0]:
        names = record.get("path", [])
        seconds = float(record.get("sum#time.duration.ns", record.get("time.duration.ns", 0))) / 1e9
        for depth in range(len(names)):
            found["/".join(names[: depth + 1])]["total"] += seconds
        if names:
            found["/".join(names)]["own"] += seconds
            found["/".join(names)]["visits"] += int(record.get("sum#region.count", record.get("region.count", 0)))
    return dict(found)


def visited():
    return {path: figures["visits"] for path, figures in paths().items()}
