"""Prefers cuDNN's attention, which takes any mask."""

from __future__ import annotations

import contextlib
import importlib
from typing import Any

from ..models import Call, on_model
from ..remedy import NUMERICS, Remedy


class CudnnAttention(Remedy):
    name = "cudnn-attention"
    answers = ("allow-flash-attention",)
    changes = NUMERICS

    def install(self) -> None:
        self._for_good = contextlib.ExitStack()
        on_model(self._prefer)

    def _prefer(self, model: Any, call: Call) -> None:
        attention = importlib.import_module("torch.nn.attention")
        names = ("CUDNN_ATTENTION", "FLASH_ATTENTION", "EFFICIENT_ATTENTION", "MATH")
        backends = [getattr(attention.SDPBackend, name) for name in names]
        self._for_good.enter_context(attention.sdpa_kernel(backends, set_priority=True))
        self.note(f"put this under: with sdpa_kernel([{', '.join(names)}], set_priority=True)")
