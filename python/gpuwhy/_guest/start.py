"""Applies the remedies that the environment names, and prepares a trial."""

from __future__ import annotations

import os

from . import journal, remedies

SITE = os.path.join(os.path.dirname(__file__), "site")
APPLY = "GPUWHY_APPLY"


def start() -> None:
    if journal.PATH:
        from . import steps, trial

        trial.prepare()
        steps.follow()
    for remedy in remedies.parse(os.environ.get(APPLY, "")):
        remedy.install()
