"""The two ways in which Python ends a process without running C's exit handlers, which write the output."""

import atexit
import os
import sys

from . import _native

_SIGINT = 2


def _finish_if_interrupted() -> None:
    """After an uncaught KeyboardInterrupt, Python ends itself with SIGINT."""
    if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt) and not hasattr(sys, "ps1"):
        _native.finish(_SIGINT)


def _watch_worker() -> None:
    """A forked worker of multiprocessing leaves by os._exit, after its finalizers."""
    util = sys.modules.get("multiprocessing.util")
    if util:
        util.register_after_fork(_native, lambda _: util.Finalize(None, _native.finish, (0,), exitpriority=-1000))


def watch() -> None:
    atexit.register(_finish_if_interrupted)
    os.register_at_fork(after_in_child=_watch_worker)
