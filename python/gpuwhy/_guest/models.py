"""Finds the program's models, which are the outermost PyTorch modules with parameters, and wraps their calls.

A global hook sees the modules of the first step, and is then removed, since it slows every module. A wrapper goes where
`Module.compile` puts its own. PyTorch leaves that out of copies and pickles, so an averaged copy or a checkpoint is as
it would be. It takes effect from the model's second call.
"""

from __future__ import annotations

import collections
import enum
import functools
import sys
import warnings
import weakref
from collections.abc import Callable
from typing import Any

from .hooks import after_import, attempt, replace

Call = Callable[..., Any]
Wrapper = Callable[[Any, Call], "Call | None"]
"""Gets a model and its call, and gives the call to make in its place, if any."""

_CALLS_TO_SEARCH = 3


class Layer(enum.IntEnum):
    """From the innermost wrapper out."""

    COMPILER = 0
    REMEDY = 1
    CLOCK = 2


class _Search:
    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._seen: weakref.WeakSet[Any] = weakref.WeakSet()
        self._calls: collections.Counter[int] = collections.Counter()
        self._hook: Any = None
        self._trains = False
        warnings.filterwarnings("ignore", r"Using `torch.compile\(module\)` when there are global hooks")
        self._begin()
        replace(torch.optim.Optimizer, "__init__", self._on_optimizer)
        after_import("torch.optim.optimizer", lambda module: module.register_optimizer_step_post_hook(self._end))

    def _begin(self) -> None:
        self._hook = self._hook or self._torch.nn.modules.module.register_module_forward_pre_hook(self._on_call)

    def _end(self, *_: object) -> None:
        if self._hook and not self._torch.compiler.is_compiling():
            self._hook.remove()
            self._hook = None

    def _on_optimizer(self, original: Call, /, *arguments: Any, **keywords: Any) -> None:
        self._trains = True
        self._begin()
        original(*arguments, **keywords)

    def _on_call(self, module: Any, _: object) -> None:
        if not self._torch.compiler.is_compiling():
            attempt(self._consider, module)

    def _consider(self, module: Any) -> None:
        if id(module) in self._calls:
            self._calls[id(module)] += 1
            if self._calls[id(module)] >= _CALLS_TO_SEARCH and not self._trains:
                self._end()
        if module in self._seen or next(module.parameters(), None) is None:
            return
        self._seen.update(module.modules())
        self._calls[id(module)] = 1
        call = original = module._compiled_call_impl or module._call_impl
        for _, wrap in sorted(_wrappers, key=lambda entry: entry[0]):
            call = attempt(wrap, module, call) or call
        if call is not original:
            module._compiled_call_impl = functools.partial(self._call, original, call)

    def _call(self, original: Call, wrapped: Call, /, *arguments: Any, **keywords: Any) -> Any:
        """A model that is exported is the user's own."""
        is_exported = self._torch.jit.is_tracing() or self._torch.compiler.is_compiling()
        return (original if is_exported else wrapped)(*arguments, **keywords)


_wrappers: list[tuple[Layer, Wrapper]] = []


def on_model(wrap: Wrapper, layer: Layer = Layer.REMEDY) -> None:
    """Calls `wrap` just before each model first runs."""
    if not _wrappers:
        after_import("torch", _Search)
    _wrappers.append((layer, wrap))


def compiled(call: Call, **options: Any) -> Call:
    """torch.compile passes over an outermost frame of PyTorch's own, as that of a Sequential is."""
    made: Call = sys.modules["torch"].compile(lambda *arguments, **keywords: call(*arguments, **keywords), **options)
    return made


def device_of(model: Any) -> Any:
    return next(model.parameters()).device
