"""Keeps PyTorch's cache of GPU memory. The allocator still empties it when memory runs out."""

from __future__ import annotations

from typing import Any

from ..hooks import after_import, replace
from ..remedy import Remedy


class NoEmptyCache(Remedy):
    name = "no-empty-cache"
    answers = ("keep-buffers",)

    def install(self) -> None:
        after_import("torch", self._patch)

    def _patch(self, torch: Any) -> None:
        for owner in (torch.cuda, torch.cuda.memory, getattr(torch, "accelerator", None)):
            if hasattr(owner, "empty_cache"):
                replace(owner, "empty_cache", lambda _: self.note("take out empty_cache()"))
