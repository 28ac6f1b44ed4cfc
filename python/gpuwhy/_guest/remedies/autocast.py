"""Runs FP32 models under bfloat16 autocast. Their outputs are cast back, so the code after them is unchanged."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

from ..models import Call, device_of, on_model
from ..remedy import NUMERICS, Remedy


class Autocast(Remedy):
    name = "autocast"
    answers = ("use-half-precision",)
    changes = NUMERICS

    @classmethod
    def for_finding(cls, parameters: Mapping[str, Any]) -> Remedy | None:
        """Training in float16 needs a gradient scaler, which is an edit."""
        return None if parameters.get("dtype") == "float16" else cls()

    def install(self) -> None:
        on_model(self._wrap)

    def _wrap(self, model: Any, call: Call) -> Call | None:
        torch, device = sys.modules["torch"], device_of(model).type
        weight = next(model.parameters())
        if torch.is_autocast_enabled(device) or weight.dtype != torch.float32:
            return None
        self.note(f'put this under: with torch.autocast("{device}", torch.bfloat16)')

        def widen(tensor: Any) -> Any:
            return tensor.float() if tensor.dtype == torch.bfloat16 else tensor

        def cast(*arguments: Any, **keywords: Any) -> Any:
            if weight.dtype != torch.float32 or weight.device.type != device:
                return call(*arguments, **keywords)
            with torch.autocast(device, torch.bfloat16):
                output = call(*arguments, **keywords)
            return torch.utils._pytree.tree_map_only(torch.Tensor, widen, output)

        return cast
