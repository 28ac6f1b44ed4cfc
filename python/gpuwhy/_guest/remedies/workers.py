"""Loads batches in worker processes."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from .. import journal
from ..loaders import loader_argument, on_loader, parts_of
from ..remedy import DATA_ORDER, Remedy

_CALLS_DEEP = 5


def _is_generator(part: object) -> bool:
    return type(part).__name__ in ("Generator", "RandomState", "Random")


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _names_in(inner)


def _used_by(part: object) -> Iterator[object]:
    """The global and enclosed variables of a function, or the methods of anything else."""
    if isinstance(part, types.FunctionType):
        yield from (part.__globals__.get(name) for name in _names_in(part.__code__))
        for cell in part.__closure__ or ():
            with contextlib.suppress(ValueError):  # It is not yet assigned.
                yield cell.cell_contents
    elif isinstance(part, (types.MethodType, functools.partial)):
        yield part.func if isinstance(part, functools.partial) else part.__func__
    else:
        for kind in type(part).__mro__:
            yield from (member for member in vars(kind).values() if inspect.isfunction(member) or _is_generator(member))


def _reached_by(loader: Mapping[str, Any]) -> Iterable[object]:
    """What a worker may use. PyTorch seeds only the libraries' own global generators anew in each."""
    seen: dict[int, object] = {}
    found = [*parts_of(loader["dataset"]), *parts_of(loader["collate_fn"])]
    for _ in range(_CALLS_DEEP):
        new = {id(part): part for part in found if id(part) not in seen}
        seen |= new
        found = [held for part in new.values() for used in _used_by(part) for held in parts_of(used, 2)]
    return seen.values()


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
        if given["worker_init_fn"] is None and any(map(_is_generator, _reached_by(given))):
            journal.trouble(
                "a dataset that draws from a generator of its own gets no more workers: each would repeat it"
            )
            return
        given["num_workers"] = self.number
        self.note(loader_argument("num_workers", self.number))
        if journal.PATH:
            journal.write("ahead", steps=self.number * (given["prefetch_factor"] or 2))
