"""Times a trial's steps with no tracing, and notes its losses or outputs.

Each thing that may be a step has a clock, and `gpuwhy try` chooses among them. The host runs ahead of the GPU, so a
step ends when the GPU reaches a CUDA event. Only the first of those is waited for.
"""

from __future__ import annotations

import atexit
import collections
import functools
import os
import time
from collections.abc import Callable
from typing import Any

from . import journal
from .hooks import after_import, attempt, replace
from .models import Call, Layer, device_of, on_model

MARKED, OPTIMIZER = "a marked step", "an optimizer's step"
_MOST_RESULTS = 200
_VALUES_OF_A_RESULT = 64


class _Torch:
    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._queue: collections.deque[tuple[Any, Callable[[float], None]]] = collections.deque()
        self._device: Any = None
        self._origin: tuple[Any, float] | None = None
        self._optimizer: int | None = None
        self._trains = False
        self._results: collections.Counter[str] = collections.Counter()
        self._models: collections.Counter[str] = collections.Counter()
        self._pid = os.getpid()
        replace(torch.optim.Optimizer, "__init__", self._on_optimizer)
        self._unscaled: Any = None
        replace(torch.amp.GradScaler, "scale", self._on_scale)
        replace(torch.autograd, "backward", self._on_backward)
        after_import("torch.optim.optimizer", lambda module: module.register_optimizer_step_post_hook(self._on_update))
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

    def _note_result(self, kind: str, result: Any) -> None:
        if not self._is_live() or self._results[kind] >= _MOST_RESULTS:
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
        """Of several optimizers, as in a GAN, the first counts."""
        if self._is_live() and self._optimizer in (None, id(optimizer)):
            self._optimizer = id(optimizer)
            for parameter in optimizer.param_groups[0]["params"][:1]:
                self._runs_on(parameter.device)
            self.tick(OPTIMIZER)

    def _wrap(self, model: Any, call: Call) -> Call | None:
        self._runs_on(device_of(model))
        if self._trains:
            return None
        name = type(getattr(model, "_orig_mod", model)).__name__
        self._models[name] += 1
        clock = f"a call of {name}" + (f" number {self._models[name]}" if self._models[name] > 1 else "")

        def timed(*arguments: Any, **keywords: Any) -> Any:
            output = call(*arguments, **keywords)
            if self._is_live():
                attempt(self._note_result, "output", output)
                self.tick(clock)
            return output

        return timed


class _Jitted:
    """A function under `jax.jit`. It waits for the call before the last, which keeps the GPU's queue filled."""

    results = 0

    def __init__(self, jax: Any, function: Any) -> None:
        self._jax, self._function = jax, function
        self._running: collections.deque[Any] = collections.deque()
        self._clock = f"a call of {getattr(function, '__name__', 'a jitted function')}"
        functools.update_wrapper(self, function, updated=())

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_function"), name)

    def __get__(self, instance: object, owner: object = None) -> Any:
        return self if instance is None else functools.partial(self, instance)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        output = self._function(*arguments, **keywords)
        attempt(self._tick, output)
        return output

    def _tick(self, output: Any) -> None:
        leaves = self._jax.tree_util.tree_leaves(output)
        if not leaves or any(isinstance(leaf, self._jax.core.Tracer) for leaf in leaves):
            return
        scalars = [leaf for leaf in leaves if leaf.shape == () and leaf.dtype.name.startswith(("float", "bfloat"))]
        self._running.append(scalars[0] if scalars else None)
        loss = self._running.popleft() if len(self._running) > 2 else None
        if loss is not None and not loss.is_deleted():
            loss.block_until_ready()
            if _Jitted.results < _MOST_RESULTS:
                _Jitted.results += 1
                journal.write("result", kind="loss", values=[float(loss)])
        journal.write("step", clock=self._clock, time=time.monotonic())


def _follow_jax(jax: Any) -> None:
    def jit(original: Call, /, *arguments: Any, **keywords: Any) -> Any:
        if not arguments:
            return lambda function: jit(original, function, **keywords)
        made = original(*arguments, **keywords)
        is_helper = str(getattr(arguments[0], "__module__", "")).startswith(("jax.", "optax."))
        return made if is_helper else _Jitted(jax, made)

    replace(jax, "jit", jit)


def follow() -> None:
    followers: list[_Torch] = []

    def on_end(original: Call, /, *arguments: Any) -> Any:
        if followers:
            followers[0].tick(MARKED)
        else:
            journal.write("step", clock=MARKED, time=time.monotonic())
        return original(*arguments)

    def on_decorate(original: Call, /, step: Any, function: Call) -> Call:
        marked = original(step, function)
        return functools.wraps(function)(lambda *a, **k: on_end(lambda result: result, marked(*a, **k)))

    def follow_marks(ranges: Any) -> None:
        replace(ranges._Step, "__exit__", on_end)
        replace(ranges._Step, "__call__", on_decorate)

    after_import("torch", lambda torch: followers.append(_Torch(torch)))
    after_import("jax", _follow_jax)
    after_import("gpuwhy._ranges", follow_marks)
