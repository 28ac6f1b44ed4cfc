"""Loads batches in worker processes."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

from .. import journal
from ..loaders import on_loader, parts_of
from ..remedy import DATA_ORDER, Remedy


def _is_generator(part: object) -> bool:
    return type(part).__name__ in ("Generator", "RandomState", "Random")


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
        if given["worker_init_fn"] is None and any(map(_is_generator, parts_of(given["dataset"]))):
            journal.trouble("a dataset with its own random generator gets no more workers, since each would repeat it")
            return
        given["num_workers"] = self.number
        self.note(f"DataLoader(..., num_workers={self.number})")
        if journal.PATH:
            journal.write("ahead", steps=self.number * (given["prefetch_factor"] or 2))
