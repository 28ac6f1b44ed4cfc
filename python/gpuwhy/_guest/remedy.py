"""What a remedy is. Each has a file in `remedies/`, which serves both `gpuwhy try` and the program."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any, ClassVar

from . import journal
from .hooks import Site, user_site

NUMERICS = "the numerics"
DATA_ORDER = "the order of data and its random numbers"


class Remedy:
    name: ClassVar[str]
    answers: ClassVar[tuple[str, ...]] = ()
    """The `remedy.name` of the findings whose fix this is, so that their saving is its prediction."""
    may_help: ClassVar[tuple[str, ...]] = ()
    """And of those for which it is a second choice."""
    frameworks: ClassVar[tuple[str, ...]] = ("torch",)
    """The program must import one of them. With none, any program will do."""
    changes: ClassVar[str | None] = None
    default: ClassVar[int | None] = None
    """For a remedy that takes a number."""
    compiles: ClassVar[bool] = False
    shortens_start_up: ClassVar[bool] = False
    run_flags: ClassVar[tuple[str, ...]] = ()
    """Options of `gpuwhy run` that apply it."""

    def __init__(self, number: int | None = None) -> None:
        self.number = number or self.default or 0
        self._noted: set[Site | None] = set()

    def __str__(self) -> str:
        return self.name if self.default is None else f"{self.name}={self.number}"

    @classmethod
    def for_finding(cls, parameters: Mapping[str, Any]) -> Remedy | None:
        return cls()

    def environment(self, given: Mapping[str, str]) -> dict[str, str | None]:
        """The variables to set for the program, or with None to unset."""
        return {}

    def install(self) -> None:
        """Runs in each Python process of the program, before the program."""

    def note(self, edit: str) -> None:
        """Says that it has taken effect, and how to do the same at the user's current line."""
        site = user_site()
        if site in self._noted:
            return
        self._noted.add(site)
        if journal.PATH:
            journal.write("edit", remedy=self.name, site=site, text=edit)
        elif journal.rank() == 0:
            print(f"gpuwhy: applied {self}" + (f" at {site[0]}:{site[1]}" if site else ""), file=sys.stderr)
