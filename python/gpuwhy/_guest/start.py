"""Applies the remedies that the environment names, and prepares a trial."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import Any

from . import journal, remedies
from .hooks import replace

SITE = os.path.join(os.path.dirname(__file__), "site")
APPLY = "GPUWHY_APPLY"


def _on_error(original: Callable[..., None], kind: type, *rest: Any) -> None:
    original(kind, *rest)
    if issubclass(kind, Exception):
        journal.trouble(f"this ran with --apply {os.environ.get(APPLY)}, which may be the cause of that error")


def start() -> None:
    if journal.PATH:
        from . import steps, trial

        trial.prepare()
        steps.follow()
    elif os.environ.get(APPLY):
        replace(sys, "excepthook", _on_error)
    # The last to be installed sees a call first, and a remedy must see what those before it have changed.
    for remedy in reversed(remedies.parse(os.environ.get(APPLY, ""))):
        remedy.install()
