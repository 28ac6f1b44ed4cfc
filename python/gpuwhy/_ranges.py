"""Named regions of the program."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from gpuwhy import _tracer

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def push(domain: bytes, name: bytes) -> None:
    if marker := _tracer.marker:
        marker.push(domain, name)


def pop(domain: bytes) -> None:
    if marker := _tracer.marker:
        marker.pop(domain)


class range:
    """Marks a region of this thread, as a context manager or as a decorator.

        with gpuwhy.range("validation"):
            ...

        @gpuwhy.range("step")
        def step(batch): ...

    It shows in `Run.ranges` and in the report, under `gpuwhy.record()` and under `gpuwhy run` alike, and does nothing
    while there is no recording.
    """

    __slots__ = ("_name",)

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f'a range needs a name, as in gpuwhy.range("step"), and got {name!r}')
        self._name = name.encode(errors="replace")

    def __enter__(self) -> None:
        push(b"gpuwhy", self._name)

    def __exit__(self, *raised: object) -> None:
        pop(b"gpuwhy")

    def __call__(self, function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
        suspends = (inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction)
        if any(test(function) for test in suspends):
            raise TypeError("a generator or coroutine returns before its body runs: use `with gpuwhy.range()` inside")

        @functools.wraps(function)
        def marked(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
            with self:
                return function(*arguments, **keywords)

        return marked
