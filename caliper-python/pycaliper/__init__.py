"""Mark regions in a Python program, and choose at run time what to measure, as in CALI_CONFIG=runtime-report."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping

from . import _exits, _native, _tasks, annotation, config_manager, high_level, instrumentation, loop, types
from ._native import Context, current_context, flush, init, is_initialized, pause, resume
from ._notebook import Profile, profile, read
from .high_level import annotate_function, region

__all__ = [
    "Context",
    "Profile",
    "annotate_function",
    "annotation",
    "config_manager",
    "config_preset",
    "current_context",
    "flush",
    "high_level",
    "init",
    "instrumentation",
    "is_initialized",
    "loop",
    "pause",
    "profile",
    "read",
    "region",
    "resume",
    "types",
]
__version__ = _native.version()


def config_preset(settings: Mapping[str, str]) -> None:
    """Gives settings values that the user can change. Call it before anything starts the library."""
    for name, value in settings.items():
        _native.preset(name, value)


_exits.watch()
_tasks.watch()
# The library sets this too, but a child that gets a copy of os.environ would not see that.
os.environ.setdefault("CALI_RUN", f"{time.time_ns():x}")
