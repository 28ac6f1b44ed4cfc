"""Has Adam, AdamW and SGD update the weights in one kernel."""

from __future__ import annotations

from typing import Any

from ..hooks import after_import, edit_arguments
from ..remedy import NUMERICS, Remedy


class FusedOptimizer(Remedy):
    name = "fused-optimizer"
    answers = ("fuse-optimizer",)
    changes = NUMERICS

    def install(self) -> None:
        after_import("torch", self._patch)

    def _patch(self, torch: Any) -> None:
        for optimizer in (torch.optim.Adam, torch.optim.AdamW, torch.optim.SGD):
            edit_arguments(optimizer, "__init__", self._edit)

    def _edit(self, given: dict[str, Any]) -> None:
        if not given["fused"] and not given["differentiable"]:
            given.update(fused=True, foreach=None)
            self.note(f"{type(given['self']).__name__}(..., fused=True)")
