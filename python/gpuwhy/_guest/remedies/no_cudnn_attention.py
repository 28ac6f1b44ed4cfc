"""Does without cuDNN's attention, which makes a plan for each new shape."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

from ..models import Call, on_model
from ..remedy import NUMERICS, Remedy


class NoCudnnAttention(Remedy):
    name = "no-cudnn-attention"
    answers = ("pad-shapes",)
    changes = NUMERICS

    @classmethod
    def for_finding(cls, parameters: Mapping[str, Any]) -> Remedy | None:
        return cls() if parameters.get("attention") else None

    def install(self) -> None:
        on_model(self._disable)

    def _disable(self, model: Any, call: Call) -> None:
        backends = sys.modules["torch"].backends.cuda
        if backends.cudnn_sdp_enabled():
            backends.enable_cudnn_sdp(False)
            self.note("once, before this runs: torch.backends.cuda.enable_cudnn_sdp(False)")
