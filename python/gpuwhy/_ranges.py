"""Named regions of the program."""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from gpuwhy import _tracer

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

# Coroutines and generators overlap on one thread without nesting, so a range's ends are paired by id and not by order.
_ids = itertools.count(1 << 63)


def start(domain: bytes, name: bytes) -> int:
    """Gives the id for `end`; 0 while there is no recording."""
    if marker := _tracer.marker:
        marker.start(domain, name, number := next(_ids))
        return number
    return 0


def end(number: int) -> None:
    if number and (marker := _tracer.marker):
        marker.end(number)


class range:
    """Marks a region of this thread or coroutine, as a context manager or as a decorator.

        with gpuwhy.range("validation"):
            ...

        @gpuwhy.range("step")
        def step(batch): ...

    It shows in `Run.ranges` and in the report, under `gpuwhy.record()` and under `gpuwhy run` alike, and does nothing
    while there is no recording.
    """

    __slots__ = ("_name", "_open")

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f'a range needs a name, as in gpuwhy.range("step"), and got {name!r}')
        self._name = name.encode(errors="replace")
        #: One object can be open in several tasks or threads, so each id stands with the frame that entered it.
        self._open: list[tuple[int, int]] = []

    def __enter__(self) -> None:
        if number := start(b"gpuwhy", self._name):
            self._open.append((id(sys._getframe(1)), number))

    def __exit__(self, *raised: object) -> None:
        if not self._open:
            return
        caller = id(sys._getframe(1))
        # An `ExitStack` leaves from another frame than it entered from.
        if entries := [entry for entry in self._open[:] if entry[0] == caller] or self._open[:]:
            with contextlib.suppress(ValueError):  # Another thread has just taken it.
                self._open.remove(entries[-1])
            end(entries[-1][1])

    def __call__(self, function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
        suspends = (inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction)
        if any(test(function) for test in suspends):
            raise TypeError("a generator or coroutine returns before its body runs: use `with gpuwhy.range()` inside")

        @functools.wraps(function)
        def marked(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
            number = start(b"gpuwhy", self._name)
            try:
                return function(*arguments, **keywords)
            finally:
                end(number)

        return marked
