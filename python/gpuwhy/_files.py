"""Opening a file. A week of training does not fit in memory, and the end of a training must not run out of it."""

from __future__ import annotations

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from gpuwhy import _core
from gpuwhy._launch import EXECUTABLE

#: Events take more than ten times as much in memory as in the file.
LONG_BYTES = 16 << 20


@dataclass(frozen=True)
class Unread:
    """A long recording. Its verdict comes from `gpuwhy report`, which takes it a stretch at a time."""

    path: Path

    def read(self) -> _core.Analysis:
        return _core.load(os.fsencode(self.path), [], None)

    def json(self) -> str:
        return self._report("--json")

    def text(self, tables: bool) -> str:
        return self._report("--all") if tables else self._report()

    def _report(self, *flags: str) -> str:
        done = subprocess.run([EXECUTABLE, "report", *flags, self.path], capture_output=True)
        if done.returncode != 0:
            complaint = done.stderr.decode(errors="replace").strip().removeprefix("gpuwhy: ")
            raise _core.Error(complaint or f"`gpuwhy report` ended with status {done.returncode}")
        return done.stdout.decode(errors="replace")


def open_file(path: Path, columns: list[str], gpus: int | None) -> _core.Analysis | Unread:
    # A missing file raises here what it does everywhere in Python.
    if path.stat().st_size > LONG_BYTES:
        with path.open("rb") as file:
            if _core.is_recording(file.read(64)):
                return Unread(path.absolute())
    return _core.load(os.fsencode(path), columns, gpus)
