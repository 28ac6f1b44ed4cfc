"""The cells that IPython has run. Their code has a made-up file name, which tells the user nothing."""

from __future__ import annotations

import linecache
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any


def shell() -> Any:
    """IPython's shell where this runs in one, and otherwise None."""
    ipython = sys.modules.get("IPython")
    return ipython.get_ipython() if hasattr(ipython, "get_ipython") else None  # type: ignore[union-attr]


def number_of(file: str) -> int | None:
    """The number that the notebook shows beside the cell that was compiled under this file name."""
    named = getattr(shell().compile, "format_code_name", lambda file: None)(file)
    found = re.search(r"\[(\d+)\]", named[1]) if named else re.match(r"<ipython-input-(\d+)-", file)
    return int(found[1]) if found else None


def all_cells() -> Iterator[tuple[str, str, str]]:
    """Each cell's file name, its name as in IPython's tracebacks, and its text."""
    for file in list(linecache.cache) if shell() else []:
        if (number := number_of(file)) is not None:
            yield file, f"Cell In[{number}]", "".join(linecache.getlines(file))


class Watcher:
    """Calls `notify` as each cell is about to run, until `close`.

    IPython's events come before a cell has its file name, or after it has run, which is too late if the kernel dies.
    A transformer of syntax trees is called in between.
    """

    def __init__(self, notify: Callable[[], object]) -> None:
        self._notify = notify
        self._transformers: list[object] = getattr(shell(), "ast_transformers", [])
        self._transformers.append(self)

    def visit(self, tree: object) -> object:
        self._notify()
        return tree

    def close(self) -> None:
        if self in self._transformers:
            self._transformers.remove(self)
