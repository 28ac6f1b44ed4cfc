"""Loads batches in worker processes that are kept from epoch to epoch."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

from .. import journal
from ..hooks import on_loader
from ..remedy import DATA_ORDER, Remedy


class Workers(Remedy):
    name = "workers"
    answers = ("add-workers",)
    changes = DATA_ORDER
    default = 4

    @classmethod
    def for_finding(cls, parameters: Mapping[str, Any]) -> Remedy:
        return cls(int(parameters.get("workers", 0)))

    def install(self) -> None:
        on_loader(self._edit)

    def _edit(self, given: dict[str, Any]) -> None:
        if given["num_workers"] >= self.number:
            return
        if isinstance(given["dataset"], sys.modules["torch"].utils.data.IterableDataset):
            journal.trouble("an IterableDataset gets no more workers, since each might yield all of its samples")
            return
        given.update(num_workers=self.number, persistent_workers=True)
        self.note(f"DataLoader(..., num_workers={self.number}, persistent_workers=True)")
        if journal.PATH:
            journal.write("ahead", steps=self.number * (given["prefetch_factor"] or 2))
