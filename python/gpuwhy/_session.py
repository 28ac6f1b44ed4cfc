"""One recording of this process, from its start until its file is ended."""

from __future__ import annotations

import atexit
import os
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from gpuwhy import _cells, _frameworks, _tracer
from gpuwhy._files import create_named, create_unnamed
from gpuwhy._recorder import Recorder

WENT_ON = "went on after the recording"
ALREADY_TRACED = "`gpuwhy run` or another recording is already tracing this process"

_SHORTEST_INTERVAL_S = 0.005

lock = threading.RLock()
_running: list[Session] = []


@dataclass(frozen=True)
class Settings:
    path: Path | None
    overwrite: bool
    trace: str
    interval_s: float
    source: bool = True
    keep_arguments: bool = False

    def __post_init__(self) -> None:
        if self.trace not in ("auto", "full", "off"):
            raise ValueError(f'trace must be "auto", "full" or "off", and is {self.trace!r}')
        if not _SHORTEST_INTERVAL_S <= self.interval_s <= 86_400:
            raise ValueError(f"interval_s must be from {_SHORTEST_INTERVAL_S} s to a day, and is {self.interval_s}")

    def flags(self, traces: bool) -> list[str]:
        """For the recorder."""
        switches = {"--no-source": not self.source, "--keep-arguments": self.keep_arguments}
        chosen = [flag for flag, on in switches.items() if on]
        return ["--trace", self.trace if traces else "off", "--interval", f"{self.interval_s:.6f}", *chosen]


class Session:
    def __init__(self, settings: Settings) -> None:
        #: Ends the session if its owner never will. It is called before the next one starts.
        self.reclaim: Callable[[], object] = lambda: None
        self._pid = os.getpid()
        self._attachment: _tracer.Attachment | None = None
        self._cells_sent: set[tuple[str, str]] = set()
        self._peaks_before = _frameworks.peaks()
        self._cell_watcher: _cells.Watcher | None = None
        with lock:
            self.displaced = settings.trace != "off" and is_traced()
            self.traces = settings.trace != "off" and not self.displaced
            path, file = create_named(settings.path, settings.overwrite) if settings.path else create_unnamed()
            try:
                self.recorder = Recorder(file, path, settings.flags(self.traces))
                self._begin()
            except BaseException:
                if os.fstat(file).st_size == 0 and path.is_file():
                    path.unlink()
                raise
            finally:
                os.close(file)

    @property
    def path(self) -> Path:
        return self.recorder.path

    @property
    def is_ours(self) -> bool:
        """False in the child of a fork."""
        return self._pid == os.getpid()

    def _begin(self) -> None:
        _running.append(self)
        try:
            if _reader() is self:
                self.recorder.allow_reading()
            if environment := self.recorder.environment():
                self._load_tracer(environment)
            self.recorder.begin()
            if self.displaced:
                self.recorder.note_untraced(ALREADY_TRACED)
            self._cell_watcher = _cells.Watcher(self._send_cells)
            self._send_cells()
            if self._attachment and not self._attachment.attach():
                self.recorder.note_untraced("the tracer could not attach to the recorder")
        except BaseException:
            self.stop("was interrupted as the recording began")
            raise

    def _load_tracer(self, environment: dict[str, str]) -> None:
        try:
            self._attachment = _tracer.Attachment(environment)
        except OSError as error:
            self.recorder.note_untraced(f"the tracer did not load: {error}")

    def _send_cells(self) -> None:
        for file, name, text in _cells.all_cells():
            if (file, name) not in self._cells_sent:
                self._cells_sent.add((file, name))
                self.recorder.name_cell(file, name, text)

    def _send_framework_peak(self) -> None:
        peaks = _frameworks.peaks()
        risen = {name: peak for name, peak in peaks.items() if peak != self._peaks_before.get(name)}
        if peaks:
            name = max(risen or peaks, key=peaks.__getitem__)
            self.recorder.add_fact("framework_peak.name", name)
            self.recorder.add_fact("framework_peak.bytes", str(peaks[name]))
            self.recorder.add_fact("framework_peak.when", "during" if risen else "earlier")

    def stop(self, ending: str) -> str:
        """Gives what went wrong, if anything did. After an interrupt it can be called again."""
        with lock:
            if self not in _running:
                return ""
            if self._attachment:
                self._attachment.detach()
                self._attachment = None
            if self._cell_watcher:
                self._cell_watcher.close()
            self._send_framework_peak()
            problem = self.recorder.stop(ending)
            _running.remove(self)
            if reader := _reader():
                reader.recorder.allow_reading()
            return problem


def is_traced() -> bool:
    """Whether a recording that is still wanted is tracing this process."""
    with lock:
        for session in list(_running):
            session.reclaim()
        return _tracer.is_traced()


def _reader() -> Session | None:
    """Only one recorder can be allowed to read this process's stacks: the one that traces, or else the first."""
    return max(_running, key=lambda session: session.traces, default=None)


def say_where(path: Path) -> None:
    print(f"gpuwhy: the recording is kept in {path}", file=sys.stderr)


@atexit.register
def _stop_all() -> None:
    for session in list(_running):
        session.stop("ended in the middle of the recording")
        say_where(session.path)


def _in_forked_child() -> None:
    global lock
    lock = threading.RLock()
    # A data loader's workers are sampled too.
    if reader := _reader():
        reader.recorder.allow_reading()
    while _running:
        _running.pop().recorder.close()


os.register_at_fork(after_in_child=_in_forked_child)
