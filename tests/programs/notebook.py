"""Uses pycaliper as a notebook would. The first argument names a function, whose result is printed as JSON."""

import json
import sys
import time
import warnings

import pycaliper


def read(paths, query=None):
    with warnings.catch_warnings(record=True) as caught:
        frame = pycaliper.read(paths, query)
    columns = frame.astype(object).where(frame.notna(), None).to_dict("list")
    return columns, {name: str(kind) for name, kind in frame.dtypes.items()}, [str(own.message) for own in caught]


def queries(paths, *texts):
    return [read(paths, text) for text in texts]


def errors():
    messages = []
    for attempt in [
        lambda: pycaliper.read(["runs", "missing.cali"]),
        lambda: pycaliper.read([]),
        lambda: pycaliper.read("notes.txt"),
        lambda: pycaliper.read("runs", "select sum("),
        lambda: pycaliper.profile("runtime-reprot"),
        lambda: pycaliper.profile("spot(output=run.cali)"),
        lambda: pycaliper.profile("spot,runtime-report"),
        lambda: pycaliper.profile().read(),
    ]:
        try:
            attempt()
        except Exception as error:
            messages.append(f"{type(error).__name__}: {error}")
    return messages


def block(config):
    """Returns bounds for the block's time, its report, and its regions."""
    with pycaliper.profile(config), pycaliper.region("earlier"):
        time.sleep(0.2)
    result, before = pycaliper.profile(config), time.monotonic()
    with result, pycaliper.region("inside"):
        start = time.monotonic()
        time.sleep(0.05)
        least = time.monotonic() - start
    most = time.monotonic() - before
    result.save("block.cali")
    names = set(result.read("select region, count() group by region")["region"].dropna()) - {"(no region)"}
    return least * 0.99, most, str(result), list(names)


def shown():
    with pycaliper.profile("runtime-report") as result, pycaliper.region('"></iframe>'):
        time.sleep(0.01)
    return result._repr_html_()


print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
