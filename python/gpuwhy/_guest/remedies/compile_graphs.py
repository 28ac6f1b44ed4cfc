"""Compiles each model and replays it as a CUDA graph."""

from __future__ import annotations

import sys
from typing import Any

from ..models import Call, Layer, compiled, on_model
from ..remedy import NUMERICS, Remedy


class CompileGraphs(Remedy):
    name = "compile-graphs"
    answers = ("use-graphs",)
    changes = NUMERICS
    compiles = True

    def install(self) -> None:
        on_model(self._wrap, Layer.COMPILER)

    def _wrap(self, model: Any, call: Call) -> Call:
        """The next replay overwrites a graph's outputs, so the program gets copies."""
        torch = sys.modules["torch"]
        replay = compiled(call, mode="reduce-overhead")
        self.note(
            'once, before this runs: model = torch.compile(model, mode="reduce-overhead"); clone outputs you keep'
        )
        return lambda *arguments, **keywords: torch.utils._pytree.tree_map_only(
            torch.Tensor, torch.clone, replay(*arguments, **keywords)
        )
