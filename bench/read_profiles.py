"""Prints the least milliseconds in which pycaliper or caliper-reader reads a folder of profiles, without the imports.

usage: read_profiles.py pycaliper|caliper-reader FOLDER

pycaliper's time includes making the DataFrame. caliper-reader only makes a dict of each record.
"""

import sys
import timeit
from pathlib import Path

import caliperreader
import pycaliper

if __name__ == "__main__":
    files = sorted(str(file) for file in Path(sys.argv[2]).glob("*.cali"))
    readers = {
        "pycaliper": lambda: pycaliper.read(files),
        "caliper-reader": lambda: [caliperreader.read_caliper_contents(file) for file in files],
    }
    print(1e3 * min(timeit.repeat(readers[sys.argv[1]], number=1, repeat=4)))
