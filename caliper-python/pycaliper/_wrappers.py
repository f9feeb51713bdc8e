"""What annotate_function puts around each kind of function. A wrapper is of the same kind, as inspect sees it."""

from __future__ import annotations

import functools
import sys
import types
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any

from . import _native
from ._tasks import in_own_task, is_followed

Function = Callable[..., Any]
Mark = Callable[[], None]

# The flags of a code object. The module inspect has them too, but takes long to load.
_GENERATOR, _COROUTINE, _AWAITABLE_GENERATOR, _ASYNC_GENERATOR = 0x20, 0x80, 0x100, 0x200


def _plain(function: Function, begin: Mark, end: Mark) -> Function:
    def marked(*arguments: Any, **keywords: Any) -> Any:
        begin()
        try:
            return function(*arguments, **keywords)
        finally:
            end()

    return marked


def _coroutine(function: Function, begin: Mark, end: Mark) -> Function:
    async def marked(*arguments: Any, **keywords: Any) -> Any:
        if not is_followed():
            return await in_own_task(marked(*arguments, **keywords))
        begin()
        try:
            return await function(*arguments, **keywords)
        finally:
            end()

    return marked


def _decorated_coroutine(function: Function, begin: Mark, end: Mark) -> Function:
    """Another decorator has made a plain function of a coroutine function. It may return the coroutine, or run it."""

    async def go_on(regions: _native.Generator, coroutine: Any) -> Any:
        with regions:
            try:
                return await coroutine
            finally:
                end()

    async def awaiting(regions: _native.Generator, coroutine: Any) -> Any:
        return await in_own_task(go_on(regions, coroutine))

    def marked(*arguments: Any, **keywords: Any) -> Any:
        regions, result = _native.Generator(), None
        with regions:
            begin()
            try:
                result = function(*arguments, **keywords)
            finally:
                if not isinstance(result, types.CoroutineType):
                    end()
        return awaiting(regions, result) if isinstance(result, types.CoroutineType) else result

    return marked


def _awaitable_generator(function: Function, begin: Mark, end: Mark) -> Function:
    coroutine = _coroutine(function, begin, end)

    def marked(*arguments: Any, **keywords: Any) -> Generator[Any, Any, Any]:
        return (yield from coroutine(*arguments, **keywords).__await__())

    return types.coroutine(marked)


def _generator(function: Function, begin: Mark, end: Mark) -> Function:
    def in_region(arguments: Any, keywords: Any) -> Generator[Any, Any, Any]:
        begin()
        try:
            return (yield from function(*arguments, **keywords))
        finally:
            end()

    def marked(*arguments: Any, **keywords: Any) -> Generator[Any, Any, Any]:
        return (yield from _native.Steps(in_region(arguments, keywords), False))

    return marked


def _first_step(generator: AsyncGenerator[Any, Any]) -> Any:
    """The wrapper closes the generator, so the event loop and the garbage collector are kept from doing so too."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(None, lambda _: None)
    try:
        return generator.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def _async_generator(function: Function, begin: Mark, end: Mark) -> Function:
    async def advance(regions: _native.Generator, step: Any, is_first: bool) -> Any:
        with regions:
            if is_first:
                begin()
            try:
                return await step
            except BaseException:
                end()
                raise

    async def marked(*arguments: Any, **keywords: Any) -> AsyncGenerator[Any, Any]:
        generator, regions = function(*arguments, **keywords), _native.Generator()
        step, is_first = _first_step(generator), True
        while True:
            try:
                item = await in_own_task(advance(regions, step, is_first))
            except StopAsyncIteration:
                return
            try:
                step, is_first = generator.asend((yield item)), False
            except BaseException as error:
                step, is_first = generator.athrow(error), False

    return marked


def wrapper_for(function: Any) -> Callable[[Function, Mark, Mark], Function]:
    """The maker of the wrapper. Methods, partial functions and objects with __call__ count as what they call."""
    while isinstance(function, (functools.partial, staticmethod)):
        function = function.func if isinstance(function, functools.partial) else function.__func__
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    flags = code.co_flags if type(code) is types.CodeType else 0
    inspect = sys.modules.get("inspect")
    if flags & _COROUTINE or inspect and inspect.iscoroutinefunction(function):
        return _coroutine
    if not flags & (_GENERATOR | _ASYNC_GENERATOR) and hasattr(function, "__wrapped__"):
        is_coroutine = wrapper_for(function.__wrapped__) in (_coroutine, _decorated_coroutine)
        return _decorated_coroutine if is_coroutine else _plain
    kinds = {_AWAITABLE_GENERATOR: _awaitable_generator, _GENERATOR: _generator, _ASYNC_GENERATOR: _async_generator}
    return next((wrapper for flag, wrapper in kinds.items() if flags & flag), _plain)
