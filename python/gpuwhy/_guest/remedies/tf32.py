"""Lets FP32 products run on the tensor cores."""

from __future__ import annotations

import sys
from typing import Any

from ..models import Call, on_model
from ..remedy import NUMERICS, Remedy


class Tf32(Remedy):
    name = "tf32"
    answers = ("allow-tf32",)
    may_help = ("use-half-precision",)
    changes = NUMERICS

    def install(self) -> None:
        on_model(self._allow)

    def _allow(self, model: Any, call: Call) -> None:
        """Waits for the model, so as to come after the program's own settings."""
        torch = sys.modules["torch"]
        if torch.get_float32_matmul_precision() == "highest" or not torch.backends.cudnn.allow_tf32:
            torch.set_float32_matmul_precision("high")
            torch.backends.cudnn.allow_tf32 = True
            edit = 'torch.set_float32_matmul_precision("high"); torch.backends.cudnn.allow_tf32 = True'
            self.note(f"once, before this runs: {edit}")
