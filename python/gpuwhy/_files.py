"""Creating a recording's file, and opening one."""

from __future__ import annotations

import contextlib
import fcntl
import itertools
import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from gpuwhy import _core
from gpuwhy._executable import EXECUTABLE

#: Events take more than ten times as much in memory as in the file.
LONG_BYTES = 16 << 20


@dataclass(frozen=True)
class Unread:
    """A long recording. Its verdict comes from `gpuwhy report`, which takes it a stretch at a time.

    A week of training does not fit in memory, and the end of a training must not run out of it.
    """

    path: Path
    holder: object = None
    """Of a temporary file, which lasts as long as that does."""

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


def open_bytes(recording: bytes) -> _core.Analysis | Unread:
    file = tempfile.NamedTemporaryFile(prefix="gpuwhy-", suffix=".gpuwhy")  # noqa: SIM115
    file.write(recording)
    file.flush()
    opened = open_file(Path(file.name), [], None)
    if isinstance(opened, Unread):
        return Unread(opened.path, file)
    file.close()
    return opened


def _create(path: Path, overwrite: bool, mode: int = 0o666) -> int:
    """Opens and locks it as src/base/files.cpp does. The lock goes to the recorder with the descriptor."""
    if overwrite and path.exists() and not path.is_file():
        return os.open(path, os.O_WRONLY)
    file = os.open(path, os.O_RDWR | os.O_CREAT | (0 if overwrite else os.O_EXCL), mode)
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(file)
        raise _core.Error(f"another recording is still being written to {path}: choose another name") from None
    except OSError:
        pass  # Not every shared file system has locks.
    os.ftruncate(file, 0)
    return file


def create_named(path: Path, overwrite: bool) -> tuple[Path, int]:
    try:
        return path, _create(path, overwrite)
    except FileExistsError:
        raise FileExistsError(f"{path} exists: choose another name, or pass overwrite=True") from None


def create_unnamed() -> tuple[Path, int]:
    """In the current folder where it can be, since that is where the owner of a dead kernel will look."""
    stem = time.strftime("python-%Y%m%d-%H%M%S")
    for folder, mode in ((Path.cwd, 0o666), (tempfile.gettempdir, 0o600)):
        with contextlib.suppress(OSError):
            for number in itertools.count(1):
                path = Path(folder(), f"{stem}-{number}.gpuwhy" if number > 1 else f"{stem}.gpuwhy")
                with contextlib.suppress(FileExistsError):
                    return path, _create(path, False, mode)
    raise _core.Error("cannot create a recording in the current folder or a temporary one: give record() a path")
