"""Has loaders put their batches in pinned memory."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..loaders import loader_argument, on_loader
from ..remedy import Remedy


class PinMemory(Remedy):
    name = "pin-memory"
    answers = ("pin-memory",)

    @classmethod
    def for_finding(cls, parameters: Mapping[str, Any]) -> Remedy | None:
        """A loader has no part in copies from the GPU."""
        return cls() if parameters.get("upload") else None

    def install(self) -> None:
        on_loader(self._edit)

    def _edit(self, given: dict[str, Any]) -> None:
        if not given["pin_memory"]:
            given["pin_memory"] = True
            self.note(loader_argument("pin_memory", True))
