"""Keeps the garbage collector from walking, again and again, what start-up made."""

from __future__ import annotations

import gc
from typing import Any

from ..models import Call, on_model
from ..remedy import Remedy


class FreezeGc(Remedy):
    name = "freeze-gc"
    answers = ("freeze-gc",)

    def install(self) -> None:
        on_model(self._freeze)

    def _freeze(self, model: Any, call: Call) -> None:
        gc.collect()
        gc.freeze()
        self.note("once, before this runs: gc.freeze()")
