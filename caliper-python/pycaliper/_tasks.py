"""Makes regions follow the tasks of asyncio and trio.

Each event loop's create_task gives the task a proxy of its coroutine, which switches the thread's regions around each
step. So a mark never asks which task it is in, and compiled code and samples see the running task's regions too.

A main task goes on with the thread's own code, and shares its regions. So a region can begin before asyncio.run and end
inside, or begin in one cell of a notebook and end in the next.
"""

from __future__ import annotations

import functools
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import CoroutineType, ModuleType
from typing import Any

from . import _native


class TaskSteps(_native.Steps):
    """To the program it looks like the coroutine."""

    __slots__ = ("owner",)
    owner: int

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.__wrapped__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __del__(self) -> None:
        # A task that is destroyed while it waits ends its regions here, and not in whatever runs now.
        if getattr(self.__wrapped__, "cr_await", None) is not None:
            self.close()


def _as_task(coroutine: Any, owner: int = 0) -> TaskSteps:
    steps = TaskSteps(coroutine, True)
    steps.owner = owner
    steps.finalize_first()
    return steps


def _asyncio_task() -> Any:
    asyncio = sys.modules.get("asyncio")
    loop = asyncio and asyncio._get_running_loop()
    return asyncio.current_task(loop) if asyncio and loop else None


def is_followed() -> bool:
    """Whether the running task has a proxy."""
    running, task = _native.running_task(), _asyncio_task()
    # asyncio.Task(...) does not pass create_task, and with eager_start it runs inside a step of another task.
    return running is not None and (task is None or task.get_coro() is running or running.owner == id(task))


def in_own_task(coroutine: Any) -> Any:
    """The coroutine itself if the running task is followed, and else a proxy that makes it a task."""
    return coroutine if is_followed() else _as_task(coroutine, id(_asyncio_task()))


def _runs_cell(coroutine: Any) -> bool:
    """Jupyter's kernel makes tasks for each cell."""
    frame = getattr(coroutine, "cr_frame", None)
    return frame is not None and str(frame.f_globals.get("__name__")).startswith(("ipykernel.", "IPython."))


def _following_create_task(create_task: Callable[..., Any]) -> Callable[..., Any]:
    is_coroutine = sys.modules["asyncio.coroutines"].iscoroutine

    def follow(loop: Any, coro: Any, *arguments: Any, **keywords: Any) -> Any:
        if type(coro) is CoroutineType or type(coro) is not TaskSteps and is_coroutine(coro):
            coro = _as_task(coro)
            if "ipykernel" in sys.modules and _runs_cell(coro):
                coro.make_main()
        return create_task(loop, coro, *arguments, **keywords)

    return follow


def _following_run_until_complete(run_until_complete: Callable[..., Any]) -> Callable[..., Any]:
    def follow(loop: Any, future: Any) -> Any:
        if type(future) is CoroutineType:
            future = _as_task(future)
        steps = future.get_coro() if isinstance(future, sys.modules["asyncio.tasks"].Task) else future
        if type(steps) is TaskSteps:
            steps.make_main()
        return run_until_complete(loop, future)

    return follow


def _is_refused(function: Any) -> bool:
    return not callable(function) or bool(sys.modules["inspect"].iscoroutinefunction(function))


def _following_run_in_executor(run_in_executor: Callable[..., Any]) -> Callable[..., Any]:
    def follow(loop: Any, executor: Any, func: Any, *arguments: Any) -> Any:
        threads = sys.modules.get("concurrent.futures.thread")
        # Any other executor may pickle the function, and in debug mode the loop refuses some functions.
        is_of_threads = executor is None or threads and type(executor) is threads.ThreadPoolExecutor
        if is_of_threads and _native.is_initialized() and not (loop.get_debug() and _is_refused(func)):
            func = functools.partial(_native.current_context().run, func)
        return run_in_executor(loop, executor, func, *arguments)

    return follow


_LOOP_METHODS = {
    "create_task": _following_create_task,
    "run_until_complete": _following_run_until_complete,
    "run_in_executor": _following_run_in_executor,
}


def _follow_loops(loop_class: Any) -> None:
    for name, following in _LOOP_METHODS.items():
        method = getattr(loop_class, name)
        # A copy of the abstract method in a mixin would hide the real one.
        is_abstract = method is getattr(sys.modules["asyncio.events"].AbstractEventLoop, name)
        if not is_abstract and not hasattr(method, "_follows_regions"):
            followed: Any = functools.wraps(method)(following(method))
            followed._follows_regions = True
            setattr(loop_class, name, followed)
    for subclass in loop_class.__subclasses__():
        _follow_loops(subclass)


def _follow_asyncio(asyncio: Any) -> None:
    """Every event loop derives from AbstractEventLoop, uvloop's too."""
    base = asyncio.AbstractEventLoop

    def follow_subclass(subclass: Any, /, **keywords: Any) -> None:
        super(base, subclass).__init_subclass__(**keywords)
        _follow_loops(subclass)

    base.__init_subclass__ = classmethod(follow_subclass)
    for subclass in base.__subclasses__():
        _follow_loops(subclass)


class _TrioInstrument:
    has_main = False

    def task_spawned(self, task: Any) -> None:
        task.coro = _as_task(task.coro)
        # Only trio's own root comes before the program's function.
        if task.parent_nursery and not self.has_main:
            self.has_main = True
            task.coro.make_main()


def _follow_trio(trio: Any) -> None:
    run = trio.run

    @functools.wraps(run)
    def follow(*arguments: Any, instruments: Sequence[Any] = (), **keywords: Any) -> Any:
        return run(*arguments, instruments=[*instruments, _TrioInstrument()], **keywords)

    trio.run = follow


_FOLLOWERS: dict[str, Callable[[Any], None]] = {"asyncio": _follow_asyncio, "trio": _follow_trio}


class _AfterImport:
    """A finder that only waits for those packages, so that a program which never uses them need not load them."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _FOLLOWERS:
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _FOLLOWERS[module.__name__](module)


def _is_wanted() -> bool:
    value = os.environ.get("PYCALIPER_TASKS", "").strip().lower()
    if value in ("0", "false", "no", "off"):
        return False
    if value not in ("", "1", "true", "yes", "on"):
        warnings.warn(f"PYCALIPER_TASKS is {value!r}, and not true or false. It counts as true.", stacklevel=2)
    return True


def watch() -> None:
    # The package may be loaded again, with or without this module.
    if not _is_wanted() or any(type(finder).__module__ == __name__ for finder in sys.meta_path):
        return
    for name in _FOLLOWERS.keys() & sys.modules.keys():
        if sys.modules[name]:
            _FOLLOWERS[name](sys.modules[name])
    sys.meta_path.insert(0, _AfterImport())
