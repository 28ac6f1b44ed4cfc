"""The tables that are made from a JSON report, so that a long recording need not be read for them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuwhy._table import Column, Labels, Numbers, Table

Entry = dict[str, Any]
Maker = Callable[[], Column]


class _Entries:
    """JSON objects, and the ways to make a column of one of their keys, or of a key inside that."""

    def __init__(self, entries: list[Entry]) -> None:
        self._entries = entries

    def _values(self, key: str, inner: str | None) -> list[Any]:
        return [(entry[key] or {}).get(inner) if inner else entry[key] for entry in self._entries]

    def table(self, columns: dict[str, Maker]) -> Table:
        return Table(len(self._entries), columns)

    def text(self, key: str, inner: str | None = None) -> Maker:
        return lambda: Labels.of(np.arange(len(self._entries)), self._values(key, inner).__getitem__)

    def number(self, key: str, inner: str | None = None) -> Maker:
        given = self._values(key, inner)
        unknown = np.array([value is None for value in given], bool)
        return lambda: Numbers(np.array([value or 0 for value in given], np.int64), unknown)

    def real(self, key: str, inner: str | None = None) -> Maker:
        return lambda: Numbers(np.array(self._values(key, inner), np.float64))

    def flag(self, key: str) -> Maker:
        return lambda: Numbers(np.array(self._values(key, None), bool))

    def place(self) -> dict[str, Maker]:
        return {
            "file": self.text("where", "file"),
            "line": self.number("where", "line"),
            "function": self.text("where", "function"),
        }

    def work(self) -> dict[str, Maker]:
        return {
            **{name: self.number(name) for name in ("count", "gpu_ns")},
            **{name: self.real(name) for name in ("flops", "bytes", "least_ns")},
        }


def _of_devices(report: Entry, key: str) -> list[Entry]:
    return [entry | {"device": device["index"]} for device in report["devices"] for entry in device[key] or []]


def phases(report: Entry) -> Table:
    rows = _Entries(report["phases"])
    return rows.table(
        {
            "name": rows.text("name"),
            "kind": rows.text("kind"),
            "steady": rows.flag("steady"),
            **{name: rows.number(name) for name in ("count", "wall_ns", "busy_ns")},
            "steps": rows.number("steps", "count"),
            "step_ns": rows.number("steps", "median_ns"),
            **rows.place(),
        }
    )


def operators(report: Entry) -> Table:
    entries = _of_devices(report, "operators")
    rows = _Entries(
        [entry | {"shapes": None if entry["shapes"] is None else str(entry["shapes"])} for entry in entries]
    )
    return rows.table(
        {
            **{name: rows.text(name) for name in ("name", "module", "module_type", "pass")},
            "recomputed": rows.flag("recomputed"),
            **{name: rows.text(name) for name in ("kind", "shapes", "dtype")},
            **rows.work(),
            "peak_flops_per_s": rows.real("peak_flops_per_s"),
            **rows.place(),
            "device": rows.number("device"),
        }
    )


def modules(report: Entry) -> Table:
    rows = _Entries(_of_devices(report, "modules"))
    return rows.table(
        {"name": rows.text("name"), "type": rows.text("type"), **rows.work(), "device": rows.number("device")}
    )


def memory_holders(report: Entry) -> Table:
    rows = _Entries(
        [entry | {"pid": each["pid"]} for each in report["processes"] for entry in each["memory_holders"] or []]
    )
    return rows.table(
        {
            **{name: rows.text(name) for name in ("part", "module")},
            "bytes": rows.number("bytes"),
            **rows.place(),
            "pid": rows.number("pid"),
        }
    )


def changes(report: Entry, key: str) -> Table:
    """One of the lists in the report of a diff."""
    entries = _of_devices(report, key)
    rows = _Entries([entry | {"change_ns": entry["time_ns"]["b"] - entry["time_ns"]["a"]} for entry in entries])
    of_operators = {"module": rows.text("module"), "pass": rows.text("pass"), "recomputed": rows.flag("recomputed")}
    return rows.table(
        {
            "name": rows.text("name"),
            **(of_operators if key == "operators" else {}),
            **{f"{side}_ns": rows.real("time_ns", side) for side in "ab"},
            "change_ns": rows.real("change_ns"),
            **{f"{side}_count": rows.real("count", side) for side in "ab"},
            **{f"{side}_device": rows.number("device", side) for side in "ab"},
        }
    )
