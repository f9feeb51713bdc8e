"""Every option of every recipe, as the reference lists them, with a value to try."""

import re

from harness import ROOT

# Options that are not listed here are switches.
VALUES = {
    "adiak.import_categories": "1",
    "checkpoint": "0.5",
    "collection_period": "0:100:1",
    "collection_period_unit": "msec",
    "cross_query": '"select count()"',
    "exclude_regions": "assemble",
    "flush.wait": "1",
    "hang_after": "60",
    "mpi.exclude": "MPI_Send",
    "mpi.include": "MPI_Send",
    "include_branches": "steps",
    "include_regions": '"startswith(s)"',
    "io.max_files": "10",
    "iteration_interval": "2",
    "level": "0",
    "local_query": '"select count()"',
    "max_column_width": "30",
    "mem.timeline": "0.001",
    "papi.counters": "perf::TASK-CLOCK",
    "sample.clock": "cpu",
    "sample.frequency": "1000",
    "metrics": "node.order",
    "maxrows": "2",
    "outdir": "deep/folder",
    "output": "%hostname%.txt",
    "output.format": "json",
    "selected_regions": "false",
    "target_loops": "steps",
    "time_interval": "0.001",
    "top": "20",
    "umpire.filter": "HOST",
}


def offered():
    recipes = (ROOT / "docs/reference.md").read_text().split("\n## ")[1].split("\n### ")[1:]
    return [(text.split()[0], option) for text in recipes for option in re.findall(r"^\| `(.+?)`", text, re.M)]


def with_option(recipe, option):
    value = VALUES.get(option.removeprefix("timeseries."), "true")
    value = "csv" if option == "output.format" and recipe.endswith("report") else value
    value = "html" if option == "output.format" and recipe == "overview" else value
    needed = {"checkpoint": ",output=file", "timeseries": ",timeseries"}.get(option.split(".")[0], "")
    needed = ",io" if option == "io.max_files" else needed
    return f"{recipe}({option}={value}{needed})"
