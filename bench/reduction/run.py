#!/usr/bin/env python3
"""Simulates the usual reports over many ranks, each from the file of one real rank.

usage: run.py PREFIX [--ranks N ...] [--simulator PROGRAM] [--only WORD]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

from installs import MPIRUN  # noqa: E402

REPORTS = [
    ("runtime-report", "plain"),
    ("spot", "plain"),
    ("overview,memory,io", "halo"),
    ("overview,memory,io", "all-to-all"),
    ("spot", "merge-plain"),
    ("overview,memory,io", "merge-halo"),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("prefix", type=lambda p: Path(p).resolve())
    parser.add_argument("--ranks", nargs="+", default=["100", "10000", "100000"])
    parser.add_argument("--simulator", type=lambda p: Path(p).resolve(), help="the example reduction, if it is built")
    parser.add_argument("--only", default="", help="run the reports whose config or way has this word")
    args = parser.parse_args()
    by_cargo = ["cargo", "run", "-q", "--release", "--manifest-path", str(HERE.parents[1] / "Cargo.toml")]
    simulator = [args.simulator] if args.simulator else [*by_cargo, "-p", "caliper-services", "--example", "reduction"]
    library = args.prefix / "lib"
    for config, way in REPORTS:
        if args.only not in f"{config} {way}":
            continue
        with tempfile.TemporaryDirectory() as folder:
            flags = [f"-I{args.prefix}/include", f"-L{library}", f"-Wl,-rpath,{library}", "-lcaliper"]
            subprocess.run(["mpicc", "-O2", "-g", HERE / "rank.c", "-o", "app", *flags], cwd=folder, check=True)
            # Its status says that MPI was not finalized.
            env = {"PATH": os.environ["PATH"], "CALI_CONFIG": f"{config},output=run.cali"}
            subprocess.run([*MPIRUN, "-n", "2", "./app"], cwd=folder, env=env, capture_output=True, check=False)
            print(f"\n{config}, {way}", flush=True)
            subprocess.run([*simulator, min(Path(folder).glob("*of2.cali")), way, *args.ranks], cwd=folder, check=True)


if __name__ == "__main__":
    main()
