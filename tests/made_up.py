"""Writes .cali files whose values are made up, and looks values up in their reports."""

import re
from operator import itemgetter
from pathlib import Path

NESTED, METRIC, VALUE = 276, 2113, 65
PATH = ("region", "loop", "mpi.function", "source.function")


def escaped(value):
    return re.sub(r"[\\,=]", r"\\\g<0>", str(value)).replace("\n", "\\n")


def write(path, rows, **facts):
    """In a row, a tuple is a branch. Those of PATH are nested, and `facts` are globals with _ for a dot."""
    lines, known = [], {}

    def node(attribute, value, parent=None):
        if (attribute, value, parent) not in known:
            known[attribute, value, parent] = number = 20 + len(known)
            inside = "" if parent is None else f",parent={parent}"
            lines.append(f"__rec=node,id={number},attr={attribute},data={escaped(value)}{inside}")
        return known[attribute, value, parent]

    def line(kind, pairs):
        tip, attributes, values = None, "", ""
        for name, value in pairs.items():
            if isinstance(value, tuple):
                attribute = node(8, name, node(10, NESTED if name in PATH else 20, 3))
                for level in value:
                    tip = node(attribute, level, tip)
                continue
            value_type = 3 if isinstance(value, str) else 1 if name == "mpi.rank" else 5
            flags = 513 if kind == "globals" else METRIC if value_type == 5 else VALUE
            attributes, values = (
                f"{attributes}={node(8, name, node(10, flags, value_type))}",
                f"{values}={escaped(value)}",
            )
        lines.append(
            f"__rec={kind}" + (f",ref={tip}" if tip else "") + (f",attr{attributes},data{values}" if values else "")
        )

    for row in rows:
        line("ctx", row)
    line("globals", {"version": "1", **{name.replace("_", "."): value for name, value in facts.items()}})
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text("\n".join(lines) + "\n")
    return path


def branch(regions, stack):
    """Both are tuples, or have / between their names."""
    regions, stack = (tuple(filter(None, p.split("/"))) if isinstance(p, str) else p for p in (regions, stack))
    return {"region": regions, "source.function": stack}


def prefixed(prefix, values):
    return {f"{prefix}.{name}": value for name, value in values.items() if value is not None}


def sample(stack, time, part="compute", region="", line=None, cpu=None):
    cpu = cpu if cpu is not None else time if part in ("compute", "mpi") else 0
    return branch(region, stack) | prefixed("sample", {"time": time, "cpu": cpu, "part": part, "line": line})


def marked(path, time, count=1):
    return branch(path, "") | {"region.time": time, "region.count": count}


def process(command, cpu, **more):
    return {"spot.channel": "processes"} | prefixed("process", {"command": command, "cpu": cpu, **more})


def activity(**parts):
    """Rows in which the parts follow each other."""
    rows, start = [], 0
    for part, time in parts.items():
        values = {"from": start, "until": (start := start + time), "part": part, "time": time}
        rows.append({"spot.channel": "activity"} | prefixed("activity", values))
    return rows


def heap(stack, peak, unfreed=0, region="", source="malloc"):
    values = {"source": source, "peak": peak, "unfreed": unfreed, "allocated": max(peak, unfreed), "blocks": 1}
    return {"spot.channel": "memory"} | branch(region, stack) | prefixed("heap", values)


def level(start, end, held):
    return {"spot.channel": "memory.timeline", "heap.from": start, "heap.until": end, "heap.level": held}


def requests(path, operation, calls, size, time=0.001, stack="main", region="", interface="posix"):
    values = {"path": path, "operation": operation, "interface": interface, "calls": calls, "time": time}
    sizes = {"size": size and 1 << (size - 1).bit_length(), "bytes": calls * size}
    return {"spot.channel": "files"} | branch(region, stack) | prefixed("file", values | sizes)


def overview(rows, path="job.cali", elapsed=10, **facts):
    usual = {"cali_overview": 1, "cali_run_elapsed": elapsed, "cali_run_cpu": 4, "cali_end_reason": "exit"}
    return write(path, rows, **usual | {"sample_frequency": 200, "cmdline": "[./app,-n,5]"} | facts)


def by(entries, key, *fields):
    """Some fields of each entry of a list, by a key that no two have. A path has / between its names."""
    names = ("/".join(entry[key]) if isinstance(entry[key], list) else entry[key] for entry in entries)
    found = dict(zip(names, map(itemgetter(*fields), entries), strict=True))
    assert len(found) == len(entries)
    return found
