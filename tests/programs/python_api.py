"""python_api.py SCENARIO: uses one part of pycaliper."""

import contextlib
import ctypes
import multiprocessing
import os
import signal
import subprocess
import sys

import pycaliper
from pycaliper import annotate_function, region
from pycaliper.annotation import Annotation
from pycaliper.config_manager import ConfigManager
from pycaliper.instrumentation import Attribute, begin_byname, end_byname, set_byname, set_global_byname
from pycaliper.loop import Loop
from pycaliper.types import CALI_ATTR_ASVALUE, CALI_ATTR_SKIP_EVENTS, CALI_TYPE_INT, CALI_TYPE_STRING


@annotate_function
def fails():
    raise KeyError


@annotate_function("renamed", "phase")
def double(number):
    return 2 * number


def marks():
    with region("größe"), contextlib.suppress(KeyError):
        fails()
    with contextlib.suppress(KeyError), Loop("steps") as steps:
        for step in range(5):
            steps.start_iteration(step)
            if double(number=step) == 4:
                raise KeyError
            steps.end_iteration()


def values():
    set_global_byname("big", 2**63 + 1)
    cells = Attribute("cells", CALI_TYPE_INT, CALI_ATTR_ASVALUE | CALI_ATTR_SKIP_EVENTS)
    cells.begin(-(2**40))
    set_byname("ratio", 0.1)
    stage = Annotation("stage").begin("outer").begin(CALI_TYPE_STRING, "inner")
    begin_byname("flag")
    end_byname("flag")
    stage.end()
    stage.end()
    cells.end()
    found = Attribute.find_attribute("cells")
    print(found.name, found.type.name, bool(found.properties & CALI_ATTR_ASVALUE))
    for wrong in (lambda: Attribute.find_attribute("none"), lambda: cells.set([]), lambda: region("x", "none")):
        try:
            wrong()
        except Exception as error:
            print(type(error).__name__)


def manager():
    print(ConfigManager("spto"))
    chosen = ConfigManager()
    chosen.add_option_spec({"name": "tagged", "type": "bool", "category": "metric", "globals": {"tag": "größe"}})
    chosen.set_default_parameter("output", "run.cali")
    print(chosen.add("spot,tagged"), "spot" in chosen.available_config_specs())
    chosen.start()
    double(1)
    chosen.flush()


def beside_compiled_code():
    with region("python"):
        library = ctypes.CDLL(sys.argv[2])
        library.cali_begin_region(b"compiled")
        library.cali_end_region(b"compiled")


def interrupted():
    double(1)
    os.kill(os.getpid(), signal.SIGINT)
    signal.pause()


def tool():
    double(1)
    for _ in range(2):
        subprocess.run([sys.executable, __file__, "one_call"], env=dict(os.environ), check=True)


def one_call():
    double(1)


def server_workers():
    for _ in range(3):
        worker = multiprocessing.get_context("forkserver").Process(target=one_call)
        worker.start()
        worker.join()


def workers():
    pycaliper.init()
    for _ in range(3):
        worker = multiprocessing.get_context("fork").Process(target=double, args=(1,))
        worker.start()
        worker.join()


if __name__ == "__main__":
    globals()[sys.argv[1]]()
