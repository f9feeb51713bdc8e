"""Prints the least nanoseconds that a task, a step of one and an item of a generator take. It obeys CALI_CONFIG.

The first column is from before pycaliper is imported.
"""

from __future__ import annotations

import asyncio
import timeit
from collections.abc import Callable, Iterator
from typing import Any

COUNT = 10_000


def nanoseconds(mark: Callable[[Any], Any]) -> dict[str, float]:
    async def wait(steps: int) -> None:
        for _ in range(steps):
            await asyncio.sleep(0)

    def count() -> Iterator[int]:
        yield from range(COUNT)

    async def tasks() -> None:
        for _ in range(COUNT // 100):
            await asyncio.gather(*(marked_wait(1) for _ in range(100)))

    marked_wait, marked_count = mark(wait), mark(count)
    ways: dict[str, Callable[[], object]] = {
        "a task with one await": lambda: asyncio.run(tasks()),
        "a further await": lambda: asyncio.run(marked_wait(COUNT)),
        "an item of a generator": lambda: sum(marked_count()),
    }
    return {way: min(timeit.repeat(act, number=1, repeat=9)) / COUNT * 1e9 for way, act in ways.items()}


if __name__ == "__main__":
    alone = nanoseconds(lambda function: function)
    from pycaliper import annotate_function

    unmarked, marked = nanoseconds(lambda function: function), nanoseconds(annotate_function)
    print(f"{'':24}{'alone':>10}{'unmarked':>10}{'marked':>10}")
    for way in alone:
        print(f"{way:24}{alone[way]:10.0f}{unmarked[way]:10.0f}{marked[way]:10.0f}")
