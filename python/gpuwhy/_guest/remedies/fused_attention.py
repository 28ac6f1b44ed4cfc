"""Has Transformers' models and nn.MultiheadAttention call scaled_dot_product_attention."""

from __future__ import annotations

import linecache
import re
import sys
from typing import Any

from ..hooks import after_import, edit_arguments, replace, user_site
from ..models import Call
from ..remedy import NUMERICS, Remedy

_DISCARDS = re.compile(r", *_ *=|\)\[0\]")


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
        """Only where the line shows that the weights are thrown away."""
        positions_before_need_weights = 5
        is_default = "need_weights" not in keywords and len(arguments) <= positions_before_need_weights
        site = user_site() if is_default and not sys.modules["torch"].compiler.is_compiling() else None
        if site and _DISCARDS.search(linecache.getline(*site)):
            keywords["need_weights"] = False
            self.note("pass need_weights=False")
        return original(*arguments, **keywords)
