"""Lets PyTorch's allocator grow its segments, so that free pieces join."""

from __future__ import annotations

from collections.abc import Mapping

from ..remedy import Remedy


class ExpandableSegments(Remedy):
    name = "expandable-segments"
    answers = ("expand-segments",)
    may_help = ("keep-buffers",)

    def environment(self, given: Mapping[str, str]) -> dict[str, str | None]:
        name = "PYTORCH_ALLOC_CONF" if "PYTORCH_ALLOC_CONF" in given else "PYTORCH_CUDA_ALLOC_CONF"
        others = [part for part in given.get(name, "").split(",") if part and "expandable_segments" not in part]
        return {name: ",".join([*others, "expandable_segments:True"])}
