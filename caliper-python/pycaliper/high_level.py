"""The decorator and the context manager."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast, overload

from . import _native
from ._native import region

__all__ = ["annotate_function", "region"]

Function = TypeVar("Function", bound=Callable[..., Any])

_MARKS = {
    "region": (_native.begin_region, _native.end_region),
    "phase": (_native.begin_phase, _native.end_phase),
    "comm_region": (_native.begin_comm_region, _native.end_comm_region),
}


@overload
def annotate_function(name: Function) -> Function: ...
@overload
def annotate_function(name: str | None = None, annotation_type: str = "region") -> Callable[[Function], Function]: ...


def annotate_function(name: Any = None, annotation_type: str = "region") -> Any:
    """Marks each call of a function as a region, which has the function's name unless one is given.

    The region also ends when the function raises. annotation_type is "region", "phase" or "comm_region".
    """
    if callable(name):
        return annotate_function()(name)
    if annotation_type not in _MARKS:
        raise ValueError(f"annotation_type is region, phase or comm_region, not {annotation_type}")
    begin, end = _MARKS[annotation_type]

    def decorate(function: Function) -> Function:
        label = name or function.__name__

        @functools.wraps(function)
        def marked(*arguments: Any, **keywords: Any) -> Any:
            begin(label)
            try:
                return function(*arguments, **keywords)
            finally:
                end(label)

        return cast(Function, marked)

    return decorate
