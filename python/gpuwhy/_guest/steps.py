"""Times a trial's steps with no tracing, and notes its losses or outputs. `gpuwhy try` chooses among the clocks."""

from __future__ import annotations

import functools
import time
from typing import Any

from . import journal
from .clocks import MARKED
from .hooks import after_import, replace
from .jax_steps import follow_jax
from .models import Call
from .torch_steps import TorchSteps


def follow() -> None:
    followers: list[TorchSteps] = []

    def tick() -> None:
        if followers:
            followers[0].tick(MARKED)
        else:
            journal.write("step", clock=MARKED, time=time.monotonic())

    def on_end(original: Call, /, *arguments: Any) -> Any:
        tick()
        return original(*arguments)

    def on_decorate(original: Call, /, step: Any, function: Call) -> Call:
        marked = original(step, function)

        @functools.wraps(function)
        def ticking(*arguments: Any, **keywords: Any) -> Any:
            result = marked(*arguments, **keywords)
            tick()
            return result

        return ticking

    def follow_marks(ranges: Any) -> None:
        replace(ranges._Step, "__exit__", on_end)
        replace(ranges._Step, "__call__", on_decorate)

    after_import("torch", lambda torch: followers.append(TorchSteps(torch)))
    after_import("jax", follow_jax)
    after_import("gpuwhy._ranges", follow_marks)
