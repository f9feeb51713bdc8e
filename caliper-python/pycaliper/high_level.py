"""The decorator and the context manager."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar, cast, overload

from . import _native
from ._wrappers import wrapper_for

__all__ = ["annotate_function", "region"]

Function = TypeVar("Function", bound=Callable[..., Any])


class _Region:
    """With its methods in slots, a `with` statement has nothing to bind."""

    __slots__ = ("__enter__", "__exit__")

    def __init__(self, name: str, annotation_type: str) -> None:
        self.__enter__, self.__exit__ = _native.marks(name, annotation_type)


@functools.lru_cache(maxsize=4096)
def region(name: str, annotation_type: str = "region") -> AbstractContextManager[None]:
    """Marks the block of a `with` statement. annotation_type is "region", "phase" or "comm_region"."""
    return cast("AbstractContextManager[None]", _Region(name, annotation_type))


@overload
def annotate_function(name: Function) -> Function: ...
@overload
def annotate_function(name: str | None = None, annotation_type: str = "region") -> Callable[[Function], Function]: ...


def annotate_function(name: Any = None, annotation_type: str = "region") -> Any:
    """Marks each call of a function as a region, which has the function's name unless one is given.

    The region also ends when the function raises. That of a coroutine lasts until it returns, with its waits. That of a
    generator is open while the generator runs, and not while its caller has an item.

    annotation_type is "region", "phase" or "comm_region".
    """
    if callable(name):
        return annotate_function()(name)

    def decorate(function: Function) -> Function:
        begin, end = _native.marks(name or function.__name__, annotation_type)
        return cast(Function, functools.wraps(function)(wrapper_for(function)(function, begin, end)))

    return decorate
