"""Runs the tools that were installed with this package. Those on the PATH may be LLNL Caliper's."""

from __future__ import annotations

import functools
import subprocess
import tempfile
from pathlib import Path

# The status for a wrong command line or query.
_USAGE = 2


@functools.cache
def _program() -> Path:
    """The package is in PREFIX/lib/pythonX.Y/site-packages, or after `pip install --target` in PREFIX itself."""
    for prefix in list(Path(__file__).absolute().parents)[1:5]:
        if (prefix / "bin/cali-query").is_file() and (prefix / "bin/cali-report").is_file():
            return prefix / "bin/cali-query"
    raise FileNotFoundError("pycaliper needs the cali-query that was installed with it. Install pycaliper again.")


def run(tool: str, *arguments: str, stdin: bytes = b"") -> tuple[bytes, list[str], bool]:
    """Returns the output, the messages, and whether all input was whole. Wrong arguments raise ValueError."""
    # A pipe would take turns with the tool for each 64 KiB, which costs a sixth of the time.
    with tempfile.TemporaryFile() as file:
        # One program is all the tools, by the name that it is given.
        done = subprocess.run(
            [tool, *arguments], executable=_program(), input=stdin, stdout=file, stderr=subprocess.PIPE
        )
        file.seek(0)
        output = file.read()
    said = done.stderr.decode(errors="replace")
    messages = [line.removeprefix(f"{tool}: ") for line in said.splitlines()]
    if done.returncode == _USAGE:
        raise ValueError("\n".join(messages))
    if done.returncode not in (0, 1):
        raise RuntimeError(f"{tool} ended with the status {done.returncode}. {said}")
    return output, messages, done.returncode == 0
