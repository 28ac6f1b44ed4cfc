"""The recorder: a process that writes the file, and outlives this one."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import socket
import subprocess
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gpuwhy._core import Error
from gpuwhy._executable import EXECUTABLE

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

    def __init__(self, file: int, path: Path, flags: list[str]) -> None:
        self.path = path
        """Where the file was at the last `flush` or `stop`. The program may move or remove it."""
        self._lock = threading.Lock()
        self._pid = 0
        self._is_child = False
        self._socket, requests = socket.socketpair()
        self._stderr, messages = socket.socketpair()
        self._socket.settimeout(_PATIENCE_S)
        self._stderr.settimeout(_PATIENCE_S)
        try:
            # In a session of its own it gets neither an interrupt nor the kill of a kernel's process group. This call
            # returns at once, since the recorder forks and its parent exits.
            with requests, messages:
                subprocess.call(
                    [EXECUTABLE, "python-recorder", *flags, str(file)],
                    stdin=requests.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=messages.fileno(),
                    pass_fds=[file],
                    start_new_session=True,
                )
        except OSError as error:
            self.close()
            raise Error(f"cannot start the recorder {EXECUTABLE}: {error.strerror}") from error
        self._pid = int(self._ask_to_start("pid")[0])
        # An orphan comes back to a program that is its container's first process, or a subreaper.
        with contextlib.suppress(ChildProcessError):
            os.waitid(os.P_PID, self._pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            self._is_child = True

    def environment(self) -> dict[str, str]:
        """The variables that make a process load the tracer; none where nothing is traced."""
        return {name: value for name, _, value in (entry.partition("=") for entry in self._ask_to_start("environment"))}

    def begin(self) -> None:
        self._ask_to_start("begin")

    def _ask_to_start(self, verb: str) -> list[str]:
        if (reply := self._ask(verb)) is None:
            raise Error(f"the recorder did not start: {self.stop('') or 'it gave no reason'}")
        return reply

    def allow_reading(self) -> None:
        """Yama lets only a process's ancestors read its stacks, unless the process names one other."""
        _prctl(_PR_SET_PTRACER, *map(ctypes.c_ulong, (self._pid, 0, 0, 0)))

    def name_cell(self, file: str, name: str, text: str) -> None:
        self._tell("cell", file, name, text)

    def add_fact(self, key: str, value: str) -> None:
        self._tell("fact", key, value)

    def note_untraced(self, reason: str) -> None:
        self._tell("untraced", reason)

    def flush(self) -> None:
        """Returns when the file holds all that has been sampled."""
        if reply := self._ask("flush"):
            self._note_path(reply[0])

    def _note_path(self, path: str) -> None:
        if os.path.isfile(path) and os.path.realpath(self.path) != path:
            self.path = Path(path)

    def latest(self) -> list[Latest]:
        return [Latest(int(gpu), *map(float, rest)) for gpu, *rest in map(str.split, self._ask("latest") or [])]

    def stop(self, ending: str) -> str:
        """Waits until the file is ended. `ending` follows "The program". Gives what went wrong, if anything did."""
        if self._stderr.fileno() < 0:
            return ""
        self._tell("stop", ending)
        said = b""
        try:
            while piece := self._stderr.recv(1 << 16):
                said += piece
        except TimeoutError:
            self.close()
            if self._pid:
                os.kill(self._pid, signal.SIGKILL)
            return f"the recorder did not finish within {_PATIENCE_S} s"
        except OSError as error:
            return f"the recorder cannot be reached: {error.strerror}"
        self.close()
        if self._is_child:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(self._pid, 0)
        complaint, *result = map(os.fsdecode, said.split(b"\0"))
        if len(result) < 2:
            return complaint.strip().removeprefix("gpuwhy: ") or "the recorder was killed, or crashed"
        self._note_path(result[0])
        return result[1]

    def close(self) -> None:
        """Also for the child of a fork, which has copies of the sockets."""
        self._socket.close()
        self._stderr.close()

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
