"""Keeps a loader's workers from epoch to epoch."""

from __future__ import annotations

from typing import Any

from ..hooks import on_loader
from ..remedy import DATA_ORDER, Remedy


class PersistentWorkers(Remedy):
    name = "persistent-workers"
    answers = ("keep-workers",)
    changes = DATA_ORDER

    def install(self) -> None:
        on_loader(self._edit)

    def _edit(self, given: dict[str, Any]) -> None:
        if given["num_workers"] > 0 and not given["persistent_workers"]:
            given["persistent_workers"] = True
            self.note("DataLoader(..., persistent_workers=True)")
