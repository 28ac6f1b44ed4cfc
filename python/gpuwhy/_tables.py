"""The tables that users see, made from those of the file format: ids become what they name, and times start at 0."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from gpuwhy import _core
from gpuwhy._table import Array, Column, Labels, Numbers, Table

Maker = Callable[[], Column]

# Numbered as RangeKind is.
_RANGE_KINDS = ["range", "mark", "step", "epoch", "operator"]


class _Rows:
    """Some rows of a table, and the ways to make a user's column of one of its columns."""

    def __init__(self, analysis: _core.Analysis, columns: dict[str, Array], keep: Array | None = None) -> None:
        self._analysis = analysis
        self._columns = columns
        self._keep = None if keep is None or keep.all() else keep

    def __getitem__(self, name: str) -> Array:
        return self._columns[name] if self._keep is None else self._columns[name][self._keep]

    def table(self, **columns: Maker) -> Table:
        return Table(len(self[next(iter(self._columns))]), columns)

    def plain(self, *names: str) -> dict[str, Maker]:
        return {name: self.number(name) for name in names}

    def number(self, name: str, unknown: int | None = None) -> Maker:
        return lambda: Numbers(self[name], None if unknown is None else self[name] == unknown)

    def time(self, name: str = "time_ns") -> Maker:
        return lambda: Numbers(self[name] - self._analysis.origin_ns())

    def span(self) -> dict[str, Maker]:
        return {
            "start_ns": self.time("start_ns"),
            "end_ns": self.time("end_ns"),
            "duration_ns": lambda: Numbers(self["end_ns"] - self["start_ns"]),
        }

    def string(self, name: str, spell: Callable[[str], str] = str) -> Maker:
        return lambda: Labels.of(self[name], lambda id: spell(self._analysis.string(id)))

    def label(self, name: str, names: Sequence[str], unknown: str | None = "unknown") -> Maker:
        known = {number: text for number, text in enumerate(names) if text != unknown}
        return lambda: Labels.of(self[name], known.get)

    def joined(self, name: str, dictionary: str, field: str, unknown: int = -1) -> Maker:
        """A field of the row that an id refers to."""

        def make() -> Column:
            values = np.append(unknown, self._analysis.table(dictionary)[field]).astype(np.int64)
            ids = self[name]
            found = values[np.where(ids < len(values), ids, 0)]
            return Numbers(found, found == unknown)

        return make

    def device(self, name: str = "device") -> Maker:
        return self.joined(name, "devices", "index")

    def pid(self) -> Maker:
        return self.joined("process", "processes", "pid", unknown=0)

    def placement(self) -> dict[str, Maker]:
        return {
            "device": self.device(),
            "stream": self.joined("stream", "streams", "number"),
            "pid": self.pid(),
            "correlation": self.number("correlation", unknown=0),
        }


def _all(analysis: _core.Analysis, table: str) -> _Rows:
    return _Rows(analysis, analysis.table(table))


def _operations(analysis: _core.Analysis, kind: str) -> _Rows:
    columns = analysis.table("operations")
    return _Rows(analysis, columns, columns["kind"] == _core.OPERATION_KINDS.index(kind))


def _gathered(analysis: _core.Analysis, parts: list[dict[str, Any]], *names: str) -> _Rows:
    """Lists of intervals as one, in order of time. A value that is no array holds for its whole list."""
    columns = {
        name: np.concatenate([np.empty(0, np.int64), *(np.broadcast_to(p[name], len(p["start_ns"])) for p in parts)])
        for name in ("start_ns", "end_ns", *names)
    }
    order = np.argsort(columns["start_ns"], kind="stable")
    return _Rows(analysis, {name: values[order] for name, values in columns.items()})


def _readings(analysis: _core.Analysis, table: str) -> list[str]:
    return [name for name, values in analysis.table(table).items() if values.dtype == np.float64]


def devices(analysis: _core.Analysis) -> Table:
    rows = _all(analysis, "devices")
    return rows.table(
        device=rows.number("index", unknown=-1),
        **{name: rows.string(name) for name in ("name", "uuid", "host", "pci_bus")},
        **rows.plain(*_readings(analysis, "devices")),
    )


def samples(analysis: _core.Analysis) -> Table:
    rows = _all(analysis, "samples")
    return rows.table(
        time_ns=rows.time(),
        device=rows.device(),
        mig_instance=rows.joined("device", "devices", "mig_instance"),
        **rows.plain(*_readings(analysis, "samples")),
    )


def nvlink(analysis: _core.Analysis) -> Table:
    rows = _all(analysis, "nvlink_samples")
    readings = rows.plain(*_readings(analysis, "nvlink_samples"))
    return rows.table(time_ns=rows.time(), device=rows.device(), link=rows.number("number"), **readings)


def kernels(analysis: _core.Analysis) -> Table:
    rows = _operations(analysis, "kernel")
    shape = partial(rows.joined, "shape", "shapes")
    return rows.table(
        **rows.span(),
        name=rows.string("name", _core.demangle),
        **rows.placement(),
        **{field: shape(field) for field in analysis.table("shapes")},
    )


def graphs(analysis: _core.Analysis) -> Table:
    rows = _operations(analysis, "graph")
    return rows.table(**rows.span(), **rows.placement())


def copies(analysis: _core.Analysis) -> Table:
    rows = _operations(analysis, "copy")
    return rows.table(
        **rows.span(),
        bytes=rows.number("bytes"),
        direction=rows.label("direction", _core.DIRECTIONS),
        source=rows.label("source", _core.MEMORY_KINDS),
        destination=rows.label("destination", _core.MEMORY_KINDS),
        **rows.placement(),
        peer=rows.device("peer"),
    )


def memsets(analysis: _core.Analysis) -> Table:
    rows = _operations(analysis, "memset")
    return rows.table(**rows.span(), bytes=rows.number("bytes"), **rows.placement())


def calls(analysis: _core.Analysis) -> Table:
    rows = _all(analysis, "calls")
    return rows.table(
        **rows.span(),
        name=rows.string("name"),
        result=rows.number("result"),
        pid=rows.pid(),
        thread=rows.number("thread", unknown=0),
        correlation=rows.number("correlation", unknown=0),
    )


def allocations(analysis: _core.Analysis) -> Table:
    rows = _all(analysis, "allocations")
    return rows.table(
        time_ns=rows.time(),
        **rows.plain("bytes", "release"),
        memory=rows.label("memory", _core.MEMORY_KINDS),
        **rows.plain("address", "pool_bytes"),
        device=rows.device(),
        pid=rows.pid(),
        correlation=rows.number("correlation", unknown=0),
    )


def memory(analysis: _core.Analysis) -> Table:
    rows = _all(analysis, "tensor_samples")
    return rows.table(
        time_ns=rows.time(),
        **rows.plain(*_readings(analysis, "tensor_samples")),
        framework=rows.string("framework"),
        device=rows.device(),
        pid=rows.pid(),
    )


def migrations(analysis: _core.Analysis) -> Table:
    rows = _all(analysis, "migrations")
    return rows.table(
        **rows.span(),
        kind=rows.label("kind", _core.MIGRATION_KINDS),
        **rows.plain("bytes", "faults", "prefetch"),
        device=rows.device(),
        pid=rows.pid(),
    )


def ranges(analysis: _core.Analysis) -> Table:
    rows = _all(analysis, "ranges")
    return rows.table(
        **rows.span(),
        name=rows.string("name"),
        kind=rows.label("kind", _RANGE_KINDS),
        domain=rows.string("domain"),
        pid=rows.pid(),
        thread=rows.number("thread", unknown=0),
    )


def throttling(analysis: _core.Analysis) -> Table:
    timelines = analysis.timelines()
    reasons = sorted({reason for timeline in timelines for reason in timeline["throttled"]})
    parts = [
        {**periods, "device": timeline["device"], "reason": reasons.index(reason)}
        for timeline in timelines
        for reason, periods in timeline["throttled"].items()
    ]
    rows = _gathered(analysis, parts, "device", "reason")
    return rows.table(**rows.span(), reason=rows.label("reason", reasons), device=rows.device())


def idle(analysis: _core.Analysis) -> Table:
    parts = [{**line["idle"], "device": line["device"]} for line in analysis.timelines() if "idle" in line]
    rows = _gathered(analysis, parts, "device", "cause")
    return rows.table(**rows.span(), cause=rows.label("cause", _core.CAUSES, unknown=None), device=rows.device())
