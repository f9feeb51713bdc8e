"""The samples of LAMMPS agree with its own table of times, whether or not each rank has a CPU to itself."""

import os
import re
from collections import Counter
from pathlib import Path

import pytest
from harness import HERE, matching, need, read
from mpis import Mpi
from pytest import approx

pytestmark = pytest.mark.alone

PATH = "source.function#callpath.address"
# The rows of the table, by the classes whose methods a time step calls. All else is "Other".
SECTIONS = {"Pair": "Pair", "Neigh": "Neighbor|NPair|NBin", "Comm": "Comm|Domain|Atom", "Modify": "Modify|Fix"}
CPUS = sorted(os.sched_getaffinity(0))[:2]


def section(callee):
    return next((name for name, classes in SECTIONS.items() if re.match(f"LAMMPS_NS::({classes})", callee)), "Other")


@pytest.mark.parametrize(
    ("ranks", "cpus"), [(len(CPUS), CPUS), (4, CPUS), (4, CPUS[:1])], ids=["idle", "shared", "all on one CPU"]
)
def test_shares_are_within_five_points(cali, ranks, cpus):
    need("lmp")
    # Open MPI polls with sched_yield by itself only where it knows that CPUs are shared.
    polling = ["env", "OMP_NUM_THREADS=1", f"OMPI_MCA_mpi_yield_when_idle={int(ranks > len(cpus))}"]
    sampling = [cali.tool("cali-run"), "--config", "sample-profile,callpath,sample.frequency=1000,output=run.cali"]
    # With 250 ticks in a second, chance alone moves a share of 500 steps by two or three points.
    lammps = ["lmp", "-in", HERE / "programs/real/shares.lmp", "-var", "steps", 3000]
    Mpi("openmpi", cali).launch(ranks, "taskset", "-c", ",".join(map(str, cpus)), *polling, *sampling, "--", *lammps)

    log, sampled = Path("log.lammps").read_text(), Counter()
    for record in matching(read("run.cali")[0], PATH):
        if "LAMMPS_NS::Verlet::run(int)" in (path := record[PATH]):
            callees = path[path.index("LAMMPS_NS::Verlet::run(int)") + 1 :]
            sampled[section(callees[0] if callees else "")] += float(record["scount"])
    own = {name: float(re.search(rf"(?m)^{name} .*\|\s*([\d.]+)$", log)[1]) for name in SECTIONS}
    seconds = ranks * float(re.search(r"Loop time of (\S+)", log)[1])
    shares = {name: 100 * sampled[name] / sampled.total() for name in SECTIONS}
    assert shares == approx(own, abs=5)
    assert sampled.total() == approx(seconds, rel=0.05)
