"""Loops and their iterations."""

from __future__ import annotations

from . import _native

__all__ = ["Loop"]


class Loop:
    """A loop, which begins when it is made. It ends at end(), or with the block of a `with` statement."""

    def __init__(self, name: str) -> None:
        self._iteration = _native.begin_loop(name)
        self._is_open, self._is_in_iteration = True, False

    def start_iteration(self, number: int) -> None:
        _native.begin(self._iteration, number)
        self._is_in_iteration = True

    def end_iteration(self) -> None:
        _native.end(self._iteration)
        self._is_in_iteration = False

    def end(self) -> None:
        """Also ends an iteration that a break or an exception has left open."""
        if self._is_in_iteration:
            self.end_iteration()
        if self._is_open:
            _native.end_loop()
        self._is_open = False

    def __enter__(self) -> Loop:
        return self

    def __exit__(self, *exception: object) -> None:
        self.end()
