"""Counts how often cali-diff reports a change between runs of one unchanged program.

usage: false_alarms.py PREFIX COMMAND...
"""

import argparse
import json
import os
import random
import subprocess
import tempfile
from pathlib import Path

RUNS = 60
TRIALS = 300
SIZES = (1, 3, 5, 10)


def record(command: list[str], folder: Path) -> list[Path]:
    """The profiles of all runs, in the order of time."""
    runs = [folder / f"{number}.cali" for number in range(RUNS)]
    for run in runs:
        variables = {**os.environ, "CALI_CONFIG": f"spot,output={run}"}
        subprocess.run(command, env=variables, capture_output=True, check=True, timeout=600)
    return runs


def alarms(prefix: Path, runs: list[Path]) -> tuple[bool, bool]:
    """Between the two halves of the runs: whether any change is significant, and whether --fail-above 10 fails."""
    with tempfile.TemporaryDirectory() as folder:
        sides = [Path(folder, "base"), Path(folder, "new")]
        for number, run in enumerate(runs):
            side = sides[2 * number // len(runs)]
            side.mkdir(exist_ok=True)
            (side / run.name).write_bytes(run.read_bytes())
        command = [str(prefix / "bin/cali-diff"), "--format=json", "--fail-above=10", *map(str, sides)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    if done.returncode not in (0, 1):
        raise SystemExit(done.stderr)
    return any(region["significant"] for region in json.loads(done.stdout)), done.returncode == 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path)
    parser.add_argument("command", nargs=argparse.REMAINDER)
    arguments, chance = parser.parse_args(), random.Random(0)
    with tempfile.TemporaryDirectory() as folder:
        runs = record(arguments.command, Path(folder))
        print(f"{'runs':14}{'drawn':12}{'trials':>6}{'any change':>12}{'--fail-above 10':>17}")
        for size in SIZES:
            stretches = [runs[first : first + 2 * size] for first in range(RUNS - 2 * size + 1)]
            drawings = {
                "at random": [chance.sample(runs, 2 * size) for _ in range(TRIALS)],
                "by turns": [stretch[::2] + stretch[1::2] for stretch in stretches],
                "in a row": stretches,
            }
            for way, trials in drawings.items():
                results = [alarms(arguments.prefix, trial) for trial in trials]
                changed, failed = (sum(column) / len(trials) for column in zip(*results, strict=True))
                print(f"{f'{size} against {size}':14}{way:12}{len(trials):6}{changed:12.1%}{failed:17.1%}")


if __name__ == "__main__":
    main()
