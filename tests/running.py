"""Starts programs that stay, and looks at them with cali-status."""

import json
import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from cluster import wait_until
from harness import HERE, environment, shell


def descendants(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for file in lists for child in file.read_text().split()]
    return [pid, *(each for child in children for each in descendants(child))]


def line_of(source, comment):
    """`FILE:LINE` of the line with a comment."""
    lines = (HERE / "programs" / source).read_text().splitlines()
    (number,) = [number for number, line in enumerate(lines, 1) if line.endswith(f"/* {comment} */")]
    return f"{Path(source).name}:{number}"


class Job:
    def __init__(self, cali, command, variables):
        self.cali, self.log = cali, Path("stderr.log").absolute()
        with self.log.open("a") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            self.process = subprocess.Popen(list(map(str, command)), env=variables, text=True, **pipes)
        self.pid = self.process.pid

    def await_line(self, text="ready"):
        while text not in (line := self.process.stdout.readline()):
            assert line, self.errors()

    def tell(self):
        print(file=self.process.stdin, flush=True)

    def errors(self):
        return self.log.read_text()

    def status(self, *flags, around=(), status=0):
        return shell(*around, self.cali.tool("cali-status"), *flags, self.pid, status=status)

    def threads(self, *flags, until=lambda threads: True, **options):
        """The list of the first look that passes a test."""

        def look():
            threads = json.loads(self.status("--format", "json", *flags, **options).stdout)
            return until(threads) and [threads]

        return wait_until(look, "the program to get to its place", 30)[0]

    def end(self):
        with suppress(FileNotFoundError, ProcessLookupError):
            for pid in descendants(self.pid) if self.process.poll() is None else []:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        self.process.wait()
        self.process.stdin.close()
        self.process.stdout.close()


@pytest.fixture
def background(cali):
    """Starts a command, and waits until it has printed `ready` so many times."""
    jobs = []

    def start(*command, times=1, ready="ready", env=(), **settings):
        jobs.append(Job(cali, command, {**environment(settings), **dict(env)}))
        for _ in range(times):
            jobs[-1].await_line(ready)
        return jobs[-1]

    yield start
    for job in jobs:
        job.end()
