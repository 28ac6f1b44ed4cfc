"""The recorder: a child process that writes the file, and outlives this one."""

from __future__ import annotations

import contextlib
import ctypes
import os
import socket
import subprocess
import threading
from collections.abc import Iterator
from typing import NamedTuple

from gpuwhy._core import Error
from gpuwhy._launch import EXECUTABLE

_PATIENCE_S = 30
_PR_SET_PTRACER = 0x59616D61

_prctl = ctypes.CDLL(None).prctl


class Latest(NamedTuple):
    """A GPU's latest sample. What is unknown is NaN."""

    gpu: int
    utilization_pct: float
    memory_used_bytes: float
    memory_bytes: float


class Recorder:
    """This end of src/cli/python_recorder.cpp. A recorder that has died makes every request do nothing."""

    def __init__(self, file: int, trace: str, interval_s: float, source: bool) -> None:
        self._lock = threading.Lock()
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(_PATIENCE_S)
        command = [EXECUTABLE, "python-recorder", "--trace", trace, "--interval", f"{interval_s:.6f}", str(file)]
        command += [] if source else ["--no-source"]
        try:
            # In a session of its own it gets neither an interrupt nor the kill of a kernel's process group.
            with theirs:
                self._process = subprocess.Popen(
                    command,
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.PIPE,
                    pass_fds=[file],
                    start_new_session=True,
                )
        except OSError as error:
            self._socket.close()
            raise Error(f"cannot start the recorder {EXECUTABLE}: {error.strerror}") from error

    def begin(self) -> dict[str, str]:
        """Lets it begin. Gives the variables that make a process load the tracer; none where nothing is traced."""
        entries = self._ask("begin")
        if entries is None:
            raise Error(f"the recorder did not start: {self.stop('') or 'it gave no reason'}")
        return {name: value for name, _, value in (entry.partition("=") for entry in entries)}

    def allow_reading(self) -> None:
        """Yama lets only a process's ancestors read its stacks, unless the process names one other."""
        _prctl(_PR_SET_PTRACER, *map(ctypes.c_ulong, (self._process.pid, 0, 0, 0)))

    def name_cell(self, file: str, name: str, text: str) -> None:
        self._tell("cell", file, name, text)

    def add_fact(self, key: str, value: str) -> None:
        self._tell("fact", key, value)

    def add_notice(self, sentence: str) -> None:
        self._tell("notice", sentence)

    def flush(self) -> None:
        """Returns when the file holds all that has been sampled."""
        self._ask("flush")

    def latest(self) -> list[Latest]:
        return [Latest(int(gpu), *map(float, rest)) for gpu, *rest in map(str.split, self._ask("latest") or [])]

    def stop(self, ending: str) -> str:
        """Waits until the file is ended. `ending` follows "The program". Gives what went wrong, if anything did."""
        self._tell("stop", ending)
        try:
            complaint = self._process.communicate(timeout=_PATIENCE_S)[1]
        except subprocess.TimeoutExpired:
            self._process.kill()
            return f"the recorder did not finish within {_PATIENCE_S} s"
        finally:
            self._socket.close()
        if self._process.returncode < 0:
            return f"the recorder was killed by signal {-self._process.returncode}"
        return complaint.decode(errors="replace").strip().removeprefix("gpuwhy: ") if self._process.returncode else ""

    def disown(self) -> None:
        """For the child of a fork, which has a copy of the socket and is not the recorder's parent."""
        self._socket.close()
        self._process.returncode = 0

    @contextlib.contextmanager
    def _exchange(self, *fields: str) -> Iterator[None]:
        encoded = (field.replace("\0", "").encode(errors="replace") for field in (*fields, "", "", "")[:4])
        with self._lock:
            self._socket.sendall(b"\0".join(encoded) + b"\0", socket.MSG_NOSIGNAL)
            yield

    def _tell(self, *fields: str) -> None:
        with contextlib.suppress(OSError), self._exchange(*fields):
            pass

    def _ask(self, verb: str) -> list[str] | None:
        reply = b"\0"
        with contextlib.suppress(OSError), self._exchange(verb):
            while piece := self._socket.recv(1 << 16):
                reply += piece
                if reply.endswith(b"\0\0"):
                    return [os.fsdecode(field) for field in reply.split(b"\0") if field]
        return None
