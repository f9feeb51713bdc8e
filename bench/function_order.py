#!/usr/bin/env python3
"""Writes caliper-c/package/function-order.ld from the functions that usual runs of the example call.

usage: function_order.py PREFIX

PREFIX is an optimised install. This needs valgrind.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CONFIGS = ["", "event-trace,output=trace.cali", "runtime-report,output=report.txt", "spot,output=spot.cali"]
# A longer name is cut, since its start tells it from nearly all others.
LONGEST = 110
HEAD = """\
/* The functions that most runs call, side by side. The kernel maps code in pieces of 64 KiB, so scattered they would
   take twice the memory and page faults. Names that no longer match cost only that.
   bench/function_order.py writes this. */
SECTIONS {
  .text.usual : {
"""
TAIL = """\
  }
} INSERT BEFORE .text;
"""


def called(program: Path, config: str) -> set[str]:
    """The symbols of the functions that one run calls."""
    options = ["--tool=callgrind", "--demangle=no", "--compress-strings=no", "--callgrind-out-file=calls"]
    variables = {"PATH": "/usr/bin:/bin", **({"CALI_CONFIG": config} if config else {})}
    subprocess.run(["valgrind", *options, program], cwd=program.parent, env=variables, capture_output=True, check=True)
    return set(re.findall(r"(?m)^fn=([^'\n]+)", (program.parent / "calls").read_text()))


def pattern(section: str) -> str:
    """Without the hashes, which change with the compiler and with each dependency."""
    name = re.sub(r"17h[0-9a-f]{16}E.*", "17h*", section)
    name = re.sub(r"Cs[0-9A-Za-z]{8,11}_", "Cs*_", name)
    return name if len(name) <= LONGEST else name[:LONGEST] + "*"


def main() -> None:
    prefix = Path(sys.argv[1]).resolve()
    listing = subprocess.check_output(["readelf", "-SW", prefix / "lib/libcaliper.a"], text=True)
    sections = {symbol: name for name, symbol in re.findall(r"\] (\.text\.(?:unlikely\.)?(\S+))", listing)}
    with tempfile.TemporaryDirectory() as scratch:
        program, lib = Path(scratch) / "heat", prefix / "lib"
        flags = [f"-I{prefix}/include", f"-L{lib}", f"-Wl,-rpath,{lib}", "-lcaliper"]
        subprocess.run(["cc", "-O2", "-o", str(program), str(ROOT / "examples/heat.c"), *flags], check=True)
        runs = [sorted(pattern(sections[name]) for name in called(program, it) & set(sections)) for it in CONFIGS]
    patterns = dict.fromkeys(pattern for run in runs for pattern in run)
    lines = "".join(f"    *({pattern})\n" for pattern in patterns)
    (ROOT / "caliper-c/package/function-order.ld").write_text(HEAD + lines + TAIL)


if __name__ == "__main__":
    main()
