"""For random trees, ranks, threads and runs, each recipe's text, page, folded stacks and comparison agree with the
values that went in. The program's clock jumps by days, beside which real time is nothing."""

import json
import os
import random
from collections import Counter
from functools import partial
from pathlib import Path
from statistics import mean

import pytest
from harness import environment, shell
from mpis import Mpi
from views import by_path, folded, page_data, tree

approx = partial(pytest.approx, rel=1e-4)
OUTSIDE = ("(no region)",)
EXTRAS = "io.bytes.written,mem.highwatermark"
SAMPLES = "sample.frequency=1,sample.clock=cpu"
TIMED_FILES = {"spot": f"spot,{EXTRAS}", "runtime-profile": f"runtime-profile,{EXTRAS}"}
TIMED_REPORTS = {"runtime-report": f"runtime-report,{EXTRAS}"}
SAMPLED_FILES = {"sample-profile": f"sample-profile,{SAMPLES}"}
SAMPLED_REPORTS = {"sample-report": f"sample-report,{SAMPLES}"}


class Rank:
    """A random script, and what it comes to: own values by path."""

    def __init__(self, generator):
        self.random, self.lines = generator, []
        self.seconds, self.written, self.samples, self.held = Counter(), Counter(), Counter(), Counter()
        self.work((), [], True)
        self.region((), [], True)
        self.work((), [], True)

    def work(self, path, waiting, is_main):
        """`waiting` has the paths of the threads that wait for this one."""
        seconds, written, count = (self.random.randint(*ends) for ends in [(10**5, 10**6), (1, 9999), (1, 4)])
        function = self.random.choice(["first", "second"])
        self.lines += [f"wait - {seconds}", f"sample {function} {count}"]
        for inside in [path, *waiting]:
            self.seconds[inside or OUTSIDE] += seconds
        self.samples[(*path, function)] += count
        if path:
            held = self.random.randint(10, 64) * 10**6
            self.lines += [f"write - {written}", f"hold - {held}"]
            self.written[path] += written
            self.held[path] = max(self.held[path], held)
        for _ in range(self.random.randint(0, 3 - len(path))):
            if is_main and self.random.random() < 0.25:
                self.lines.append("thread - 0")
                self.region((), [path], False)
                self.lines.append("join - 0")
            else:
                self.region(path, waiting, is_main)

    def region(self, path, waiting, is_main):
        name = self.random.choice(["ab", "cd", "ef"])
        self.lines.append(f"begin {name} 0")
        self.work((*path, name), waiting, is_main)
        self.lines.append(f"end {name} 0")


def inclusive(own):
    totals = Counter()
    for path, value in own.items():
        totals.update({path[:depth]: value for depth in range(1, len(path) + 1)})
    return totals


def mean_of(counters):
    return {path: mean(counter.get(path, 0) for counter in counters) for path in set().union(*counters)}


def own_of(runs, name):
    return mean_of([mean_of([getattr(rank, name) for rank in ranks]) for ranks in runs])


def record(cali, folder, ranks, is_sampled):
    """One run, with all recipes and formats at once."""
    files, reports = (SAMPLED_FILES, SAMPLED_REPORTS) if is_sampled else (TIMED_FILES, TIMED_REPORTS)
    configs = [f"{config},output={name}/{folder}/run.cali" for name, config in files.items()]
    configs += [] if is_sampled else [f"event-trace,output=event-trace/{folder}/%mpi.rank%.cali"][: len(ranks) - 1]
    for name, config in reports.items():
        layouts = ("tree", "html", "folded")
        configs += [f"{config},output.format={layout},output={name}/{folder}.{layout}" for layout in layouts]
    config = ",".join(config.replace(",", "(", 1) + ")" for config in configs)
    for number, rank in enumerate(ranks):
        Path(f"script.{number}").write_text("\n".join(rank.lines))
    flags = ["-Wl,--wrap=clock_gettime,--wrap=syscall", str(cali.prefix / "lib/libcaliper.a")]
    mpi = Mpi("mpich", cali)
    program = mpi.build("replay.c", *flags, linked=False)
    if len(ranks) > 1:
        mpi.launch(len(ranks), program, "mpi", CONFIG=config, CLOCK="monotonic")
    else:
        shell(program, env=environment({"CONFIG": config, "CLOCK": "monotonic"}))


def check_page(text, runs, name):
    data, own = page_data(text), own_of(runs, name)
    assert by_path(data, data["own"]) == approx(own)
    assert by_path(data, data["total"]) == approx(inclusive(own)) and data["total"][0] == approx(sum(own.values()))
    assert not data["warnings"] and f"{len(runs)} run" in data["notes"][0]
    assert (data["spread"] is None) == all(len(ranks) == 1 for ranks in runs) or len(runs) > 1
    totals = [(number, inclusive(getattr(rank, name))) for ranks in runs for number, rank in enumerate(ranks)]
    for end, pick in [("least", min), ("greatest", max)] if data["spread"] else []:
        for path, value, rank in zip(data["paths"], data["spread"][end], data["spread"][f"{end}Rank"], strict=True):
            # A report across ranks does not have the extremes of a sum of its rows.
            if path and (value is not None or name == "seconds" and path != OUTSIDE):
                assert value == approx(pick(own[path] for _, own in totals)), path
                is_its = any(number == rank and own[path] == approx(value) for number, own in totals)
                assert is_its or (rank, value) == (None, 0), path
    return data


def check_extras(data, runs):
    written = data["columns"].get("Avg written") or data["columns"]["Bytes written"]
    assert by_path(data, written["values"]) == approx(own_of(runs, "written"))
    marks = by_path(data, data["columns"]["Mem HWM MB"]["values"])
    for path in own_of(runs, "held"):
        assert marks[path] == approx(max(rank.held[path] for ranks in runs for rank in ranks) / 1e6, abs=2)


def check_folded(text, runs, name):
    assert folded(text) == approx({path: value * 1e9 for path, value in own_of(runs, name).items()})


def check_text(text, ranks, name):
    """As in Caliper, the mean of a text is of the ranks that have the row."""
    if name == "seconds":
        each = [{path: value for path, value in inclusive(rank.seconds).items() if path != OUTSIDE} for rank in ranks]
        shown = {path: [float(word) for word in words] for path, words in tree(text)}
        shown = {path: row[1:2] * 3 if len(ranks) == 1 else row[:3] for path, row in shown.items()}
    else:
        each, shown = [rank.samples for rank in ranks], {}
        for path, words in tree(text):
            row = [float(word) for word in words if word not in ("first", "second")]
            path = (*(() if path == OUTSIDE else path), "first" if "first" in words else "second")
            shown[path] = row[1:2] * 3 if len(ranks) == 1 else [row[0], row[2], row[1]]
    assert set(shown) == set().union(*each)
    for path, row in shown.items():
        values = [own[path] for own in each if path in own]
        assert row == approx([min(values), mean(values), max(values)]), path


@pytest.mark.parametrize("name", ["seconds", "samples"])
@pytest.mark.parametrize("seed", range(int(os.environ.get("TRUTH_SEEDS", "4"))))
def test_each_view_of_each_recipe_has_the_values_that_went_in(cali, seed, name):
    generator, is_sampled = random.Random(seed), name == "samples"
    size = 1 + seed % 4
    sides = {
        side: [[Rank(generator) for _ in range(size)] for _ in range(count)]
        for side, count in [("base", 1), ("new", 1 + seed % 3)]
    }
    for side, runs in sides.items():
        for number, ranks in enumerate(runs):
            record(cali, f"{side}/{number}", ranks, is_sampled)
    (ranks,) = sides["base"]
    for recipe in SAMPLED_REPORTS if is_sampled else TIMED_REPORTS:
        check_text(Path(f"{recipe}/base/0.tree").read_text(), ranks, name)
        check_folded(Path(f"{recipe}/base/0.folded").read_text(), [ranks], name)
        data = check_page(Path(f"{recipe}/base/0.html").read_text(), [ranks], name)
        if not is_sampled:
            check_extras(data, [ranks])
    for recipe in SAMPLED_FILES if is_sampled else [*TIMED_FILES, *["event-trace"][: size - 1]]:
        for side, runs in sides.items():
            check_folded(cali.query("-q", "format folded", f"{recipe}/{side}"), runs, name)
            data = check_page(cali.query("-q", "format html", f"{recipe}/{side}"), runs, name)
            if recipe in TIMED_FILES:
                check_extras(data, runs)
        rows = json.loads(cali.diff("--format=json", f"{recipe}/base", f"{recipe}/new").stdout)
        for side, runs in sides.items():
            shown = {tuple(row["path"].split("/")): row[side] for row in rows if row[side]}
            assert shown == approx(inclusive(own_of(runs, name)))


@pytest.mark.parametrize("more", ["", ",outside_regions"])
@pytest.mark.parametrize("recipe", ["report", "report,show_kernels", "report,aggregate_across_ranks", "profile"])
def test_the_page_of_each_gpu_recipe_has_the_times_of_the_stand_in(gpu, recipe, more):
    gpu.run(CONFIG=f"{gpu.vendor}-activity-{recipe}{more},output=run.html")
    data = page_data(Path("run.html").read_text())
    column = next(one for one in data["others"] if one["isTime"] and "gpu" in one["title"].lower())
    seconds = by_path(data, column["values"])
    seconds = seconds if column["combine"] == "inclusive" else inclusive(seconds)
    expected = {"upload": 2e-3, "solve": 17e-3, "norm": 5e-3, "halo": 2e-3, "download": 30e-3}
    assert {path[-1]: value for path, value in seconds.items() if path[-1] in expected} == approx(expected)
    assert data["metric"] == "Time" and data["total"][0] == approx(sum(own or 0 for own in data["own"]))
