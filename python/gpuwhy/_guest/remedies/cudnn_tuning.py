"""Has cuDNN time its convolutions, and keep the fastest for each shape."""

from __future__ import annotations

import sys
from typing import Any

from ..models import Call, on_model
from ..remedy import NUMERICS, Remedy


class CudnnTuning(Remedy):
    name = "cudnn-tuning"
    may_help = ("profile-kernel", "channels-last")
    changes = NUMERICS

    def install(self) -> None:
        on_model(self._enable)

    def _enable(self, model: Any, call: Call) -> None:
        torch = sys.modules["torch"]
        convolves = any(isinstance(part, torch.nn.modules.conv._ConvNd) for part in model.modules())
        if convolves and not torch.backends.cudnn.benchmark:
            torch.backends.cudnn.benchmark = True
            self.note("once, before this runs: torch.backends.cudnn.benchmark = True")
