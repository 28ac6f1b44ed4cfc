"""The clocks and results of a PyTorch program.

The host runs ahead of the GPU, so a step ends when the GPU reaches a CUDA event. Only the first of those is waited for.
"""

from __future__ import annotations

import atexit
import collections
import functools
import itertools
import os
import time
import weakref
from collections.abc import Callable
from typing import Any

from . import journal
from .clocks import MOST_RESULTS, OPTIMIZER
from .hooks import after_import, attempt, replace
from .models import Call, Layer, device_of, on_model

_VALUES_OF_A_RESULT = 64


class TorchSteps:
    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._queue: collections.deque[tuple[Any, Callable[[float], None]]] = collections.deque()
        self._device: Any = None
        self._origin: tuple[Any, float] | None = None
        self._optimizers: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
        self._numbers = itertools.count(1)
        self._trains = False
        self._results: collections.Counter[str] = collections.Counter()
        self._models: collections.Counter[str] = collections.Counter()
        self._pid = os.getpid()
        replace(torch.optim.Optimizer, "__init__", self._on_optimizer)
        self._unscaled: Any = None
        replace(torch.amp.GradScaler, "scale", self._on_scale)
        replace(torch.autograd, "backward", self._on_backward)
        after_import("torch.optim.optimizer", lambda module: module.register_optimizer_step_post_hook(self._on_update))
        self._compiling_since: float | None = None
        after_import("torch._dynamo.callback", self._follow_compiler)
        on_model(self._wrap, Layer.CLOCK)
        atexit.register(self._drain, wait=True)

    def _is_live(self) -> bool:
        """False in a loader's worker, and where code is being captured and not run."""
        cuda = self._torch.cuda
        return not (
            self._torch.compiler.is_compiling()
            or os.getpid() != self._pid
            or (cuda.is_initialized() and cuda.is_current_stream_capturing())
        )

    def _when_reached(self, action: Callable[[float], None]) -> None:
        if self._device is None:
            action(time.monotonic())
            return
        event = self._torch.cuda.Event(enable_timing=True)
        event.record(self._torch.cuda.current_stream(self._device))
        if self._origin is None:
            event.synchronize()
            self._origin = event, time.monotonic()
        self._queue.append((event, action))
        self._drain(wait=False)

    def _drain(self, wait: bool) -> None:
        while self._queue and self._origin and os.getpid() == self._pid and (wait or self._queue[0][0].query()):
            event, action = self._queue.popleft()
            event.synchronize()
            action(self._origin[1] + self._origin[0].elapsed_time(event) / 1000)

    def _runs_on(self, device: Any) -> None:
        if self._device is None and device.type == "cuda":
            self._device = device

    def tick(self, clock: str) -> None:
        if self._is_live():
            self._when_reached(lambda now: journal.write("step", clock=clock, time=now))

    def _follow_compiler(self, callbacks: Any) -> None:
        callbacks.on_compile_start(lambda *given: attempt(self._before_compiling, *given))
        callbacks.on_compile_end(lambda *_: attempt(self._after_compiling))

    def _before_compiling(self, given: Any = None) -> None:
        """PyTorch limits how often it compiles a function, but may record a graph for every new shape.

        Work that is queued would run meanwhile, and then count for nothing.
        """
        cuda = self._torch.cuda
        if os.getpid() != self._pid or (given and given.callback_trigger.name == "CUDAGRAPH_RECORDING"):
            return
        if self._device is not None and not cuda.is_current_stream_capturing():
            cuda.current_stream(self._device).synchronize()
        self._compiling_since = time.monotonic()

    def _after_compiling(self) -> None:
        if self._compiling_since is not None:
            journal.write("compiled", start=self._compiling_since, end=time.monotonic())
        self._compiling_since = None

    def _note_result(self, kind: str, result: Any) -> None:
        if self._results[kind] >= MOST_RESULTS:
            return
        self._results[kind] += 1
        for leaf in self._torch.utils._pytree.tree_leaves(result):
            if isinstance(leaf, self._torch.Tensor) and leaf.is_floating_point():
                self._runs_on(leaf.device)
                grid = leaf.detach()[tuple(slice(None, None, max(1, size // 4)) for size in leaf.shape)]
                sample = grid.flatten()[:_VALUES_OF_A_RESULT].to("cpu", non_blocking=True, copy=True)
                self._when_reached(functools.partial(self._write_result, kind, sample))
                return

    @staticmethod
    def _write_result(kind: str, sample: Any, _: float) -> None:
        journal.write("result", kind=kind, values=sample.tolist())

    def _on_optimizer(self, original: Call, /, *arguments: Any, **keywords: Any) -> None:
        if not self._trains:
            journal.write("trains")
        self._trains = True
        original(*arguments, **keywords)

    def _on_scale(self, original: Call, /, scaler: Any, outputs: Any) -> Any:
        """Two runs need not lower their scale in the same step."""
        if self._is_live():
            self._unscaled = outputs
        return original(scaler, outputs)

    def _on_backward(self, original: Call, /, tensors: Any, *arguments: Any, **keywords: Any) -> Any:
        if self._is_live():
            attempt(self._note_result, "loss", tensors if self._unscaled is None else self._unscaled)
            self._unscaled = None
        return original(tensors, *arguments, **keywords)

    def _on_update(self, optimizer: Any, *_: object) -> None:
        if not self._is_live():
            return
        if optimizer not in self._optimizers:
            self._optimizers[optimizer] = f"{OPTIMIZER} {next(self._numbers)} ({type(optimizer).__name__})"
            for parameter in optimizer.param_groups[0]["params"][:1]:
                self._runs_on(parameter.device)
        self.tick(self._optimizers[optimizer])

    def _is_training(self) -> bool:
        return self._trains and self._torch.is_grad_enabled()

    def _wrap(self, model: Any, call: Call) -> Call | None:
        self._runs_on(device_of(model))
        if self._is_training():
            return None
        name = type(getattr(model, "_orig_mod", model)).__name__
        self._models[name] += 1
        clock = f"a call of {name}" + (f" number {self._models[name]}" if self._models[name] > 1 else "")

        def timed(*arguments: Any, **keywords: Any) -> Any:
            output = call(*arguments, **keywords)
            if self._is_live() and not self._is_training():
                attempt(self._note_result, "output", output)
                self.tick(clock)
            return output

        return timed
