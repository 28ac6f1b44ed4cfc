"""Stops cuDNN from timing its convolutions for each new shape."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..hooks import after_import, hold_flag
from ..remedy import NUMERICS, Remedy


class NoCudnnTuning(Remedy):
    name = "no-cudnn-tuning"
    answers = ("pad-shapes",)
    changes = NUMERICS

    @classmethod
    def for_finding(cls, parameters: Mapping[str, Any]) -> Remedy | None:
        return cls() if parameters.get("tunes") else None

    def install(self) -> None:
        after_import("torch", lambda torch: hold_flag(torch.backends.cudnn, "benchmark", False, self._overruled))

    def _overruled(self) -> None:
        self.note("torch.backends.cudnn.benchmark = False")
