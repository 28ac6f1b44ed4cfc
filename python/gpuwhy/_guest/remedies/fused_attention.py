"""Has Transformers' models and nn.MultiheadAttention call scaled_dot_product_attention."""

from __future__ import annotations

import sys
from typing import Any

from ..hooks import after_import, edit_arguments, replace
from ..models import Call
from ..remedy import NUMERICS, Remedy


class FusedAttention(Remedy):
    name = "fused-attention"
    answers = ("fuse-attention",)
    changes = NUMERICS

    def install(self) -> None:
        after_import("transformers.modeling_utils", self._patch_transformers)
        after_import("torch", lambda torch: replace(torch.nn.MultiheadAttention, "forward", self._attend))

    def _patch_transformers(self, module: Any) -> None:
        edit_arguments(module.PreTrainedModel, "__init__", self._edit_config)

    def _edit_config(self, given: dict[str, Any]) -> None:
        if given["self"]._supports_sdpa and given["config"]._attn_implementation == "eager":
            given["config"]._attn_implementation = "sdpa"
            self.note('attn_implementation="sdpa"')

    def _attend(self, original: Call, /, *arguments: Any, **keywords: Any) -> Any:
        """A program that asks for the weights by name, or by position, keeps them."""
        positions_before_need_weights = 5
        if "need_weights" not in keywords and len(arguments) <= positions_before_need_weights:
            keywords["need_weights"] = False
            if not sys.modules["torch"].compiler.is_compiling():
                self.note("pass need_weights=False")
        return original(*arguments, **keywords)
