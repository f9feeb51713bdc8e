"""Spends a little time in each kind of frame that Python has. Prints the line of `far` that takes its time."""

import asyncio
import ctypes
import sys
import threading
import time


def burn():
    for _ in range(50):
        sum(range(100_000))


class Grid:
    def __init__(self):
        burn()


class Mesh:
    def __init__(self):
        burn()


def größe_網():
    burn()


def numbers():
    yield burn()


async def task():
    await asyncio.sleep(0)
    burn()


def compare(one, other):
    burn()
    return 0


def sort():
    callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(compare)
    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, callback)


def worker():
    burn(), burn(), burn()


def nap():
    time.sleep(0.2)


def recurse(depth):
    return recurse(depth - 1) if depth else burn()


def generated(name):
    """Each of these is freed before the next is made, which mostly gets the same addresses."""
    space = {"burn": burn}
    exec(f"def {name}(): burn()", space)
    space.pop(name)()


def far():
    """A function with long gaps and long lines, whose loop jumps back over them."""
    long_line = "  x = [" + "i + 1, " * 200 + "]\n"
    source = (
        "def far():\n for i in range(2):\n"
        + long_line
        + "\n" * 300
        + "  sum(range(4_000_000))\n"
        + "\n" * 200
        + long_line
    )
    space = {}
    exec(compile(source, "far.py", "exec"), space)
    space["far"]()
    print(source.splitlines().index("  sum(range(4_000_000))") + 1)


def main():
    Grid(), Mesh(), größe_網(), list(numbers()), asyncio.run(task()), sort()
    generated("first"), generated("other"), far()
    sys.setrecursionlimit(5000)
    recurse(20), recurse(2000)
    threads = [threading.Thread(target=target) for target in (worker, nap)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]


main()
