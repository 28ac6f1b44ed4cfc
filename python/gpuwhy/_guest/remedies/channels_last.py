"""Lays out the weights of convolutions, and the models' inputs, with the channels last."""

from __future__ import annotations

import sys
from typing import Any

from ..models import Call, on_model
from ..remedy import NUMERICS, Remedy


class ChannelsLast(Remedy):
    name = "channels-last"
    answers = ("channels-last",)
    changes = NUMERICS

    def install(self) -> None:
        on_model(self._wrap)

    def _wrap(self, model: Any, call: Call) -> Call | None:
        torch = sys.modules["torch"]
        ranks = {part.weight.dim() for part in model.modules() if isinstance(part, torch.nn.modules.conv._ConvNd)}
        rank = max(ranks, default=0)
        if rank < 4:
            return None
        layout = torch.channels_last if rank == 4 else torch.channels_last_3d

        def lay_out(value: Any) -> Any:
            is_image = isinstance(value, torch.Tensor) and value.dim() == rank
            return value.to(memory_format=layout) if is_image else value

        # In place, so that the optimizer keeps its parameters.
        for parameter in model.parameters():
            parameter.data = lay_out(parameter.data)
        self.note(f"give the model and its input .to(memory_format={layout})")
        return lambda *arguments, **keywords: call(*map(lay_out, arguments), **keywords)
