"""Keeps the activations that torch.utils.checkpoint would drop, in the given percentage of its calls."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

from ..hooks import after_import, replace
from ..models import Call
from ..remedy import Remedy

_OWN_KEYWORDS = ("use_reentrant", "preserve_rng_state", "context_fn", "determinism_check", "debug", "early_stop")


class NoRecompute(Remedy):
    name = "no-recompute"
    answers = ("keep-activations",)
    default = 100

    @classmethod
    def for_finding(cls, parameters: Mapping[str, Any]) -> Remedy | None:
        percent = int(100 * parameters.get("fitting", 1))
        return cls(percent) if percent else None

    def install(self) -> None:
        self._due = 0
        after_import("torch.utils.checkpoint", lambda module: replace(module, "checkpoint", self._run))

    def _run(self, original: Call, /, function: Call, *arguments: Any, **keywords: Any) -> Any:
        if self.number < 100:
            self._due = self._due % 100 + self.number
            if self._due < 100:
                return original(function, *arguments, **keywords)
        if not sys.modules["torch"].compiler.is_compiling():
            part = "the model" if self.number >= 100 else f"{self.number}% of the layers"
            self.note(f"take checkpointing off {part}")
        return function(*arguments, **{name: value for name, value in keywords.items() if name not in _OWN_KEYWORDS})
