"""Tells `gpuwhy try` what happens in the program, as lines of JSON in one file that all its processes append to."""

from __future__ import annotations

import json
import os
import sys
from typing import Any

VARIABLE = "GPUWHY_TRIAL_JOURNAL"
PATH = os.environ.get(VARIABLE)


def rank() -> int:
    distributed = sys.modules.get("torch.distributed")
    if distributed and hasattr(distributed, "is_initialized") and distributed.is_initialized():
        return int(distributed.get_rank())
    given = os.environ.get("RANK", "")
    return int(given) if given.isdecimal() else 0


def write(event: str, **fields: Any) -> None:
    line = json.dumps({"event": event, "pid": os.getpid(), "rank": rank(), **fields})
    with open(PATH or os.devnull, "ab", buffering=0) as file:  # The program may close a descriptor that is kept.
        file.write(f"{line}\n".encode())


def trouble(sentence: str) -> None:
    if PATH:
        write("trouble", text=sentence)
    else:
        print(f"gpuwhy: {sentence}", file=sys.stderr)
