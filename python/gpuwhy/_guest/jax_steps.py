"""The clocks and results of a JAX program: each jitted function has one."""

from __future__ import annotations

import collections
import functools
import sys
import time
import types
from typing import Any

from . import journal
from .clocks import MOST_RESULTS
from .hooks import attempt, replace
from .models import Call


class _Jitted:
    """A function under `jax.jit`. It waits for the call before the last, which keeps the GPU's queue filled."""

    results = 0

    def __init__(self, function: Any) -> None:
        self._function = function
        self._running: collections.deque[Any] = collections.deque()
        self._clock = f"a call of {getattr(function, '__name__', 'a jitted function')}"
        functools.update_wrapper(self, function, updated=())

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_function"), name)

    def __get__(self, instance: object, owner: object = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __deepcopy__(self, _: object) -> _Jitted:
        return self

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._function.__reduce_ex__(protocol)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        output = self._function(*arguments, **keywords)
        attempt(self._tick, output)
        return output

    def _tick(self, output: Any) -> None:
        jax = sys.modules["jax"]
        leaves = jax.tree_util.tree_leaves(output)
        if not leaves or any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
            return
        scalars = [leaf for leaf in leaves if leaf.shape == () and leaf.dtype.name.startswith(("float", "bfloat"))]
        self._running.append(scalars[0] if scalars else None)
        loss = self._running.popleft() if len(self._running) > 2 else None
        if loss is not None and not loss.is_deleted():
            loss.block_until_ready()
            if _Jitted.results < MOST_RESULTS:
                _Jitted.results += 1
                journal.write("result", kind="loss", values=[float(loss)])
        journal.write("step", clock=self._clock, time=time.monotonic())


def follow_jax(jax: Any) -> None:
    def jit(original: Call, /, *arguments: Any, **keywords: Any) -> Any:
        if not arguments:
            return lambda function: jit(original, function, **keywords)
        made = original(*arguments, **keywords)
        is_helper = str(getattr(arguments[0], "__module__", "")).startswith(("jax.", "optax."))
        return made if is_helper else _Jitted(made)

    replace(jax, "jit", jit)
