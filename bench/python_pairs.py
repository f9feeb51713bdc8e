"""Prints the least nanoseconds that each way of marking adds to a call. It needs pycaliper, and obeys CALI_CONFIG."""

import timeit

SETUP = """
from pycaliper import annotate_function, region
from pycaliper.instrumentation import begin_region, end_region
def plain(): pass
marked, kept = annotate_function()(plain), region("kept")
"""
WAYS = {
    "begin_region and end_region": "begin_region('a'); plain(); end_region('a')",
    "with region(name)": "with region('b'): plain()",
    "with a region that is kept": "with kept: plain()",
    "the decorator": "marked()",
}


def nanoseconds(statement: str) -> float:
    return min(timeit.repeat(statement, SETUP, number=200_000, repeat=15)) / 200_000 * 1e9


if __name__ == "__main__":
    for way, statement in WAYS.items():
        print(f"{way:30}{nanoseconds(statement) - nanoseconds('plain()'):6.0f} ns")
