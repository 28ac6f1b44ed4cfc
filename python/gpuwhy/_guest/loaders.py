"""What the remedies for PyTorch's DataLoader share."""

from __future__ import annotations

import inspect
import itertools
import traceback
import types
from collections.abc import Callable, Iterator
from typing import Any

from .hooks import after_import, edit_arguments

_DEPTH = 4
_MOST_ITEMS = 32
_PASS_ARGUMENTS_ON = (__name__.partition(".")[0], "torch", "accelerate")


def on_loader(edit: Callable[[dict[str, Any]], object]) -> None:
    after_import("torch", lambda torch: edit_arguments(torch.utils.data.DataLoader, "__init__", edit))


def loader_argument(name: str, value: object) -> str:
    """How the user passes an argument to the loader that is being made. Transformers' Trainer makes its own."""
    modules = (frame.f_globals.get("__name__") or "" for frame, _ in traceback.walk_stack(inspect.currentframe()))
    maker = next((module for module in modules if module.partition(".")[0] not in _PASS_ARGUMENTS_ON), None)
    call = "TrainingArguments(..., dataloader_" if maker == "transformers.trainer" else "DataLoader(..., "
    return f"{call}{name}={value})"


def parts_of(dataset: object, depth: int = _DEPTH) -> Iterator[object]:
    """What it holds, through subsets, concatenations and chains of transforms."""
    yield dataset
    if depth == 0 or isinstance(dataset, (type, types.ModuleType)):
        return
    items = dataset if isinstance(dataset, (list, tuple)) else []
    for part in [*getattr(dataset, "__dict__", {}).values(), *itertools.islice(items, _MOST_ITEMS)]:
        yield from parts_of(part, depth - 1)
