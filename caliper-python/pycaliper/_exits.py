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

        def finish_at_end(_: object) -> None:
            util.Finalize(None, _native.finish, (0,), exitpriority=-1000)

        util.register_after_fork(_native, finish_at_end)
        # A worker of a fork server may import this package only once it is running.
        if util.process.parent_process():
            finish_at_end(None)


def watch() -> None:
    atexit.register(_finish_if_interrupted)
    os.register_at_fork(after_in_child=_watch_worker)
    _watch_worker()
