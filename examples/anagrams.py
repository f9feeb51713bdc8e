"""Finds anagrams among random words. Run it with: CALI_CONFIG=runtime-report python anagrams.py"""

from __future__ import annotations

import random
from collections import Counter

import pycaliper
from pycaliper.instrumentation import set_global_byname


@pycaliper.annotate_function()
def make_words(count: int) -> list[str]:
    return ["".join(random.choices("aeilnrst", k=5)) for _ in range(count)]


def main(count: int) -> None:
    set_global_byname("words", count)
    words = make_words(count)
    with pycaliper.region("group"):
        groups = Counter("".join(sorted(word)) for word in set(words))
    print("The most anagrams:", *groups.most_common(1)[0])


if __name__ == "__main__":
    main(50_000)
