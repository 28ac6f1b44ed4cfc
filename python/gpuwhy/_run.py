"""A recording and its verdict."""

from __future__ import annotations

import contextlib
import html
import json
import os
import shutil
import warnings
from collections.abc import Sequence
from functools import cached_property, reduce
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, Literal

from gpuwhy import _core, _findings, _session
from gpuwhy._core import Error
from gpuwhy._extras import need
from gpuwhy._files import Unread, open_bytes, open_file
from gpuwhy._findings import Finding
from gpuwhy._output import replacing
from gpuwhy._session import Session, Settings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from gpuwhy._table import Table

FilePath = str | os.PathLike[str]
Trace = Literal["auto", "full", "off"]
Plot = Literal[
    "idle", "utilization", "memory", "tensors", "clocks", "temperature", "power", "pcie", "nvlink", "roofline"
]
_Selection = tuple[int | None, int | None, int | None, str | None]

#: A notebook keeps every output in its own file, so the timeline is thinned sooner than in a page of its own.
_INLINE_BYTES = 1_500_000
_INLINE_STYLE = "width:100%;height:760px;border:1px solid #8884;border-radius:4px;resize:vertical"


class _Text(str):
    """A string that a prompt shows as it would be printed."""

    def __repr__(self) -> str:
        return str(self)


class Run:
    """A recording, its verdict and its data. `record`, `start` and `load` make one.

    Everything but `start` and `stop` needs the recording to have stopped. Times in tables count from its start.
    """

    def __init__(self, source: Settings | _core.Analysis | Unread, path: Path | None = None) -> None:
        self.path = path
        """The file that holds the recording, if one does."""
        self._settings = source if isinstance(source, Settings) else None
        self._loaded = None if isinstance(source, Settings) else source
        self._whole: Run | None = None
        self._selections: list[_Selection] = []
        """What makes this part of the whole."""
        self._session: Session | None = None
        self._loss: str | None = None

    @property
    def is_recording(self) -> bool:
        """True between `start` and `stop`."""
        return self._session is not None

    def start(self) -> Run:
        """Starts recording, as entering the `with` block does. Returns this run."""
        return self._begin()

    def _begin(self) -> Run:
        if self._settings is None or self._loaded is not None or self._loss:
            raise Error("this recording is over; gpuwhy.record() makes a new one")
        if self._session is None:
            self._session = Session(self._settings)
            self.path = self._session.path
            if self._session.displaced:
                warnings.warn(f"No trace, only samples: {_session.ALREADY_TRACED}.", stacklevel=3)
        return self

    def stop(self) -> Run:
        """Stops recording and switches tracing off, as leaving the `with` block does. Returns this run."""
        if self._session is None and self._loaded is None and not self._loss:
            raise Error("this recording has not started")
        self._end(_session.WENT_ON)
        return self

    def __enter__(self) -> Run:
        return self._begin()

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if kind is None:
            self._end(_session.WENT_ON)
            return
        # The program's own exception is the one that its user must see.
        with contextlib.suppress(Exception):
            self._end(f"raised {kind.__name__}")

    def _end(self, ending: str) -> None:
        with _session.lock:
            session = self._session
            if session is None or not session.is_ours:
                return
            problem = session.stop(ending)
            self._session = None
            moved, self.path = session.path != self.path, session.path
            try:
                self._loaded = open_file(session.path, [], None)
            except (Error, OSError) as error:
                # The program's work is worth more than its recording, so only asking for the results raises.
                self._loss = "; ".join(filter(None, [f"gpuwhy could not read its recording: {error}", problem]))
                warnings.warn(self._loss, stacklevel=3)
                return
        unnamed = self._settings is not None and self._settings.path is None
        is_long = isinstance(self._loaded, Unread)
        if problem or ending != _session.WENT_ON or (is_long if unnamed else moved):
            _session.say_where(session.path)
        elif unnamed:
            with contextlib.suppress(OSError):
                session.path.unlink()
            self.path = None
        if problem:
            warnings.warn(problem, stacklevel=3)
        elif not is_long and len(self.devices) == 0:
            warnings.warn(" ".join(["gpuwhy found no GPU to record.", *self.report["notices"]]), stacklevel=3)

    def _so_far(self) -> Run:
        """What has been recorded until now."""
        with _session.lock:
            if self._session is None:
                return self
            self._session.recorder.flush()
            return load(self._session.path)

    @property
    def _source(self) -> _core.Analysis | Unread:
        if self._loss:
            raise Error(self._loss)
        if self._loaded is None:
            raise Error("it is still recording: call stop() first" if self._session else "nothing has been recorded")
        return self._loaded

    @cached_property
    def _analysis(self) -> _core.Analysis:
        return self._source.read() if isinstance(self._source, Unread) else self._source

    def _table(self, name: str) -> Table:
        # Not before it is needed: NumPy starts threads as it loads, by settings that the program may not have made yet.
        from gpuwhy import _tables

        table: Table = getattr(_tables, name)(self._analysis)
        return table

    @cached_property
    def _verdict_text(self) -> str:
        return self._source.text(False)

    @cached_property
    def report(self) -> dict[str, Any]:
        """All that `gpuwhy report --json` gives."""
        report: dict[str, Any] = json.loads(self._source.json())
        return report

    @cached_property
    def findings(self) -> list[Finding]:
        """The causes whose fix would save 10% of the time or more, largest first. A healthy program has none."""
        return [_findings.from_json(entry) for entry in self.report["findings"]]

    @cached_property
    def notes(self) -> list[Finding]:
        """The causes that are real, but save less."""
        return [_findings.from_json(entry) for entry in self.report["notes"]]

    @cached_property
    def once(self) -> list[Finding]:
        """The findings on what happens once, such as imports and compiling, largest first."""
        return [_findings.from_json(entry) for entry in self.report["once"]]

    def summary(self, *, tables: bool = False) -> str:
        """The verdict as `gpuwhy run` prints it; with `tables`, as `gpuwhy report --all` does."""
        return _Text((self._source.text(True) if tables else self._verdict_text).strip("\n"))

    def to_html(self) -> str:
        """The page that `gpuwhy report --html` writes."""
        return self._analysis.html()

    @cached_property
    def phases(self) -> Table:
        """The parts of the job, such as imports, training and evaluation. Their `wall_ns` adds up to the recording."""
        from gpuwhy import _report_tables

        return _report_tables.phases(self.report)

    @cached_property
    def operators(self) -> Table:
        """The time, FLOPs and bytes of each operator, by its shapes, module and pass, the longest first."""
        from gpuwhy import _report_tables

        return _report_tables.operators(self.report)

    @cached_property
    def modules(self) -> Table:
        """The same for each module, without the modules inside it. Like layers are one row, as "layers.*.mlp"."""
        from gpuwhy import _report_tables

        return _report_tables.modules(self.report)

    @cached_property
    def devices(self) -> Table:
        """The GPUs and what they can do. Every table's `device` is the GPU's number in nvidia-smi."""
        return self._table("devices")

    @cached_property
    def samples(self) -> Table:
        """Readings of each GPU: utilization, memory, clocks, temperature, power, PCIe and NVLink."""
        return self._table("samples")

    @cached_property
    def kernels(self) -> Table:
        """Every traced kernel, with its name and launch shape."""
        return self._table("kernels")

    @cached_property
    def graphs(self) -> Table:
        """The launches of CUDA graphs that were traced as a whole, as `gpuwhy run` traces them."""
        return self._table("graphs")

    @cached_property
    def copies(self) -> Table:
        """Every traced copy, with its size, direction and kinds of memory."""
        return self._table("copies")

    @cached_property
    def memsets(self) -> Table:
        """Every traced memset."""
        return self._table("memsets")

    @cached_property
    def calls(self) -> Table:
        """The traced calls of CUDA's APIs. `pid` and `correlation` join a call to the work that it launched."""
        return self._table("calls")

    @cached_property
    def allocations(self) -> Table:
        """Each allocation that the driver made, and with `release` true, each release."""
        return self._table("allocations")

    @cached_property
    def memory(self) -> Table:
        """What the framework's allocator holds over time: live tensors by part, and what is reserved."""
        return self._table("memory")

    @cached_property
    def memory_holders(self) -> Table:
        """The live tensors at the peak, by part, module and line, the largest first."""
        from gpuwhy import _report_tables

        return _report_tables.memory_holders(self.report)

    @cached_property
    def migrations(self) -> Table:
        """Each move of pages of managed memory, and each page fault that the file has."""
        return self._table("migrations")

    @cached_property
    def ranges(self) -> Table:
        """The regions that `gpuwhy.range`, `gpuwhy.step`, NVTX and the callbacks marked."""
        return self._table("ranges")

    @cached_property
    def throttling(self) -> Table:
        """The periods in which clocks were held down, a row for each reason."""
        return self._table("throttling")

    @cached_property
    def idle(self) -> Table:
        """Every stretch of traced time in which a GPU was idle, with its cause."""
        return self._table("idle")

    @cached_property
    def nvlink(self) -> Table:
        """Readings of each NVLink's counters, which run from before the recording: take differences."""
        return self._table("nvlink")

    def plot(
        self, *kinds: Plot, device: int | Sequence[int] | None = None, figsize: tuple[float, float] | None = None
    ) -> Figure:
        """A matplotlib figure with a panel for each of `kinds`; with none, for each kind that has data.

        "clocks" brings "temperature" with it. "roofline" has no axis of time, and comes only when it is named.
        Throttled periods are shaded and named. `device` chooses GPUs by their number; by default, those that the
        program worked on. `figsize` is in inches.
        """
        need("matplotlib", "plot()")
        from gpuwhy import _plot

        return _plot.draw(self._analysis, kinds, [device] if isinstance(device, int) else device, figsize)

    def select(
        self,
        *,
        start_s: float | None = None,
        end_s: float | None = None,
        last_s: float | None = None,
        range: str | None = None,
    ) -> Run:
        """A part, with its own verdict: a stretch of time, or the ranges or phase of one name, with their work."""
        start_ns, end_ns, last_ns = (None if time is None else round(time * 1e9) for time in (start_s, end_s, last_s))
        return self._part((start_ns, end_ns, last_ns, range))

    def _part(self, selection: _Selection) -> Run:
        part = Run(self._analysis.select(*selection))
        part._whole, part._selections = self._whole or self, [*self._selections, selection]
        return part

    def save(self, path: FilePath) -> None:
        """Writes a .gpuwhy file, which replaces `path` only once it is complete. A part saves its whole recording."""
        source = (self._whole or self)._source
        target = Path(path).expanduser().resolve()
        if target.exists() and not target.is_file():
            raise Error(f"cannot save to {path}: it is not a regular file")
        try:
            with replacing(target) as partial:
                if isinstance(source, Unread):
                    shutil.copyfile(source.path, partial)
                else:
                    partial.write_bytes(source.serialize())
                with partial.open("rb") as file:
                    os.fsync(file)
        except OSError as error:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the recording itself, as `save` writes it, so it needs no file."""
        if self._whole:
            return _select_again, (self._whole, self._selections)
        if self._settings and not (self._session or self._loaded or self._loss):
            return Run, (self._settings,)
        source = self._source
        return _from_bytes, (source.path.read_bytes() if isinstance(source, Unread) else source.serialize(), self.path)

    def __repr__(self) -> str:
        if self._loss:
            return f"<gpuwhy.Run: {self._loss}>"
        if self._loaded is None:
            return f"<gpuwhy.Run recording to {self.path}>" if self._session else "<gpuwhy.Run not started>"
        return str(self.summary())

    def _repr_html_(self) -> str | None:
        if not isinstance(self._loaded, _core.Analysis):
            return None
        # Where a viewer drops frames, as for an untrusted notebook, the text is still there.
        return (
            f'<div><iframe title="gpuwhy report" sandbox="allow-scripts" style="{_INLINE_STYLE}" '
            f'srcdoc="{html.escape(self._analysis.html(_INLINE_BYTES))}"></iframe>'
            f"<details><summary>The verdict as text</summary><pre>{html.escape(self.summary())}</pre></details></div>"
        )


def _from_bytes(recording: bytes, path: Path | None) -> Run:
    return Run(open_bytes(recording), path)


def _select_again(whole: Run, selections: list[_Selection]) -> Run:
    return reduce(Run._part, selections, whole)


_started: list[Run] = []


def record(
    path: FilePath | None = None,
    *,
    trace: Trace = "auto",
    interval_s: float = 0.1,
    overwrite: bool = False,
    source: bool = True,
    keep_arguments: bool = False,
) -> Run:
    """A recording of this process and its children, for a `with` block or for `start()` and `stop()`.

    It is written as it goes, by a process that outlives this one. With no `path` it goes to `python-DATE-TIME.gpuwhy`
    in the current folder, which is removed after a normal stop and kept after an exception or a crash. An existing
    `path` needs `overwrite`.

    `trace="auto"` traces the first seconds of GPU work, and then in windows if the program launches much. "full" traces
    every operation, and "off" only samples the GPUs, which is done every `interval_s` seconds.
    `source=False` leaves the text of source lines out. `keep_arguments=True` keeps the values in command lines, but for
    those that look like secrets.
    """
    file = None if path is None else Path(path).expanduser().absolute()
    return Run(Settings(file, overwrite, trace, interval_s, source, keep_arguments))


def start(
    path: FilePath | None = None,
    *,
    trace: Trace = "auto",
    interval_s: float = 0.1,
    overwrite: bool = False,
    source: bool = True,
    keep_arguments: bool = False,
) -> Run:
    """Starts a recording, with the arguments of `record`, which goes on until `stop`."""
    run = record(
        path, trace=trace, interval_s=interval_s, overwrite=overwrite, source=source, keep_arguments=keep_arguments
    ).start()
    _started[:] = [*(other for other in _started if other.is_recording), run]
    return run


def stop() -> Run:
    """Stops the latest recording that `start` began, and returns it."""
    while _started:
        if _started[-1].is_recording:
            _started[-1].stop()
            return _started.pop()
        _started.pop()
    raise Error("nothing is being recorded: call gpuwhy.start() first")


def load(path: FilePath, *, columns: Sequence[str] | str = (), gpus: int | None = None) -> Run:
    """Opens any file that `gpuwhy report` reads. It needs no GPU.

    `columns` and `gpus` are for an nvidia-smi log with no header: the names that `--query-gpu` was given, and how many
    GPUs take turns in it.
    """
    file = Path(path).expanduser()
    names = [name.strip() for name in columns.split(",")] if isinstance(columns, str) else list(columns)
    return Run(open_file(file, names, gpus), file.absolute())
