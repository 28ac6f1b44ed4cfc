"""Keeps a loader's workers from epoch to epoch.

Such a loader has one iterator, and its workers have their own copies of the dataset. So it gets new ones where a loop
still needs the old, as in evaluating on the training set in mid-epoch, and where the dataset has changed.
"""

from __future__ import annotations

import weakref
from typing import Any

from ..hooks import after_import, replace
from ..loaders import loader_argument, on_loader, parts_of
from ..models import Call
from ..remedy import DATA_ORDER, Remedy


class _Epoch:
    """One pass over an iterator that later passes may take over."""

    def __init__(self, iterator: Any) -> None:
        self.iterator, self.is_over = iterator, False

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "iterator"), name)

    def __len__(self) -> int:
        return len(self.iterator)

    def __iter__(self) -> _Epoch:
        return self

    def __next__(self) -> Any:
        if self.is_over:
            raise StopIteration
        return next(self.iterator)


class PersistentWorkers(Remedy):
    name = "persistent-workers"
    answers = ("keep-workers",)
    changes = DATA_ORDER

    def install(self) -> None:
        self._latest: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        on_loader(self._edit)
        after_import("torch", lambda torch: replace(torch.utils.data.DataLoader, "__iter__", self._iterate))

    def _edit(self, given: dict[str, Any]) -> None:
        if given["num_workers"] > 0 and not given["persistent_workers"]:
            given["persistent_workers"] = True
            self._latest[given["self"]] = lambda: None, None
            argument = loader_argument("persistent_workers", True)
            self.note(f"{argument}, unless its dataset changes or two loops use it at once")

    def _iterate(self, original: Call, loader: Any) -> Any:
        if loader not in self._latest:
            return original(loader)
        reference, before = self._latest[loader]
        state = [part if isinstance(part, (int, float, str)) else id(part) for part in parts_of(loader.dataset)]
        earlier = reference()
        if state != before or (earlier is not None and earlier.iterator._tasks_outstanding > 0):
            loader._iterator = None
        elif earlier is not None:
            earlier.is_over = True
        epoch = _Epoch(original(loader))
        self._latest[loader] = weakref.ref(epoch), state
        return epoch
