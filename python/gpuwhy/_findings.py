"""Findings, as the JSON report gives them."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Place:
    """A line of the program. In a notebook, `file` is the cell, such as "Cell In[3]"."""

    file: str | None
    line: int | None
    function: str | None
    source: str | None
    """The text of the line."""

    def __str__(self) -> str:
        line = os.path.basename(self.file or "") + (f":{self.line}" if self.line else "")
        return " in ".join(part for part in (line, self.function) if part and part != "<module>")


@dataclass(frozen=True)
class Remedy:
    """The fix, for a program to read."""

    name: str
    """Such as "add-workers"."""
    parameters: dict[str, Any] = field(hash=False)


@dataclass(frozen=True)
class Finding:
    """One reason why the GPU was not working harder."""

    cause: str
    """Such as "input" or "sync"."""
    saving: float | None
    """The share of the steady time that the fix would save, from 0 to 1. None for what happens once."""
    where: Place | None
    headline: str
    evidence: str
    advice: str
    device: int | None
    """The GPU, as nvidia-smi numbers it."""
    pid: int | None
    remedy: Remedy
    phase: str | None
    """The name of the phase that it is in."""
    saving_ns: int | None
    """The time that the fix would save in this recording."""
    saving_is_bound: bool = False
    """There was no trace, and the saving is the most that the samples allow."""

    def __str__(self) -> str:
        saving = ""
        if self.saving is not None:
            saving = f" Fixing it saves {'up to' if self.saving_is_bound else 'about'} {self.saving:.0%} of the time."
        elif self.saving_ns is not None:
            saving = f" Fixing it saves about {self.saving_ns / 1e9:.1f} s."
        return "\n".join(filter(None, [self.headline + saving, str(self.where or ""), self.evidence, self.advice]))


def from_json(entry: dict[str, Any]) -> Finding:
    where: Any = entry["where"] and Place(**{name: entry["where"][name] for name in Place.__dataclass_fields__})
    nested = {"where": where, "remedy": Remedy(**entry["remedy"])}
    return Finding(**{name: entry[name] for name in Finding.__dataclass_fields__} | nested)
