"""Gives streams as many hardware queues as CUDA allows."""

from __future__ import annotations

from collections.abc import Mapping

from ..remedy import Remedy


class MoreConnections(Remedy):
    name = "more-connections"
    answers = ("more-connections",)
    frameworks = ()

    def environment(self, given: Mapping[str, str]) -> dict[str, str | None]:
        return {"CUDA_DEVICE_MAX_CONNECTIONS": "32"}
