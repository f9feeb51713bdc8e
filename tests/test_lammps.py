"""The report of LAMMPS agrees with its own table of times, whether or not each rank has a CPU to itself."""

import os
import re
from collections import Counter
from pathlib import Path

import pytest
from harness import HERE, need
from made_up import by
from mpis import Mpi
from pytest import approx

pytestmark = pytest.mark.alone

SAMPLES, STEPS = "sample-profile,callpath", "LAMMPS_NS::Verlet::run"
# The rows of the table, by the classes whose methods a time step calls. All else is "Other".
SECTIONS = {"Pair": "Pair", "Neigh": "Neighbor|NPair|NBin", "Comm": "Comm|Domain|Atom", "Modify": "Modify|Fix"}
CPUS = sorted(os.sched_getaffinity(0))[:2]


def section(callee):
    return next((name for name, classes in SECTIONS.items() if re.match(f"LAMMPS_NS::({classes})", callee)), "Other")


@pytest.mark.parametrize(
    ("ranks", "cpus", "recipe"),
    [(len(CPUS), CPUS, "overview"), (4, CPUS, SAMPLES), (4, CPUS[:1], SAMPLES)],
    ids=["idle", "shared", "all on one CPU"],
)
def test_shares_are_within_five_points(cali, ranks, cpus, recipe):
    need("lmp")
    # Open MPI polls with sched_yield by itself only where it knows that CPUs are shared.
    polling = ["env", "OMP_NUM_THREADS=1", f"OMPI_MCA_mpi_yield_when_idle={int(ranks > len(cpus))}"]
    sampling = [cali.tool("cali-run"), "--config", f"{recipe},sample.frequency=1000,output=run.cali"]
    # With 250 ticks in a second, chance alone moves a share of 500 steps by two or three points.
    lammps = ["lmp", "-in", HERE / "programs/real/shares.lmp", "-var", "steps", 3000]
    Mpi("openmpi", cali).launch(ranks, "taskset", "-c", ",".join(map(str, cpus)), *polling, *sampling, "--", *lammps)

    log, report, sampled = Path("log.lammps").read_text(), cali.explained("run.cali"), Counter()
    for function in report["functions"]:
        sampled[section(function["name"])] += by(function["callers"], "name", "time").get(STEPS, 0)
    own = {name: float(re.search(rf"(?m)^{name} .*\|\s*([\d.]+)$", log)[1]) for name in SECTIONS}
    steps, loop = by(report["functions"], "name", "total")[STEPS], float(re.search(r"Loop time of (\S+)", log)[1])
    assert {name: 100 * sampled[name] / steps for name in SECTIONS} == approx(own, abs=5)
    assert report["rank_count"] == ranks and not [one for one in report["functions"] if "opal_progress" in one["name"]]
    if recipe == SAMPLES:
        assert steps == approx(loop, rel=0.05)
    else:
        # An overview's functions have only their CPU time.
        assert 0.95 * loop - (report["elapsed"] - report["cpu"]) <= steps <= 1.05 * loop
        assert sum(report["time"].values()) == approx(report["elapsed"], rel=0.01)


def test_load_balance_is_that_of_its_own_table(cali):
    need("lmp")
    lammps = ["lmp", "-in", HERE.parent / "examples/slab.lmp", "-var", "steps", 1000]
    Mpi("openmpi", cali).launch(2, "env", "OMP_NUM_THREADS=1", cali.tool("cali-run"), "-o", "run", "--", *lammps)
    rows = re.findall(r"(?m)^(?:Pair|Neigh|Modify) +\|[^|]+\|([^|]+)\|([^|]+)\|", Path("log.lammps").read_text())
    mean, greatest = (sum(map(float, column)) for column in zip(*rows, strict=True))
    ranks = cali.explained("run.cali")["ranks"]
    assert (ranks["slowest"], ranks["load_balance"]) == (0, approx(mean / greatest, abs=0.06))
    assert {(0, 1), (1, 0)} == {(own["from"], own["to"]) for own in ranks["messages"]}
