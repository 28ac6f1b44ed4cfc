"""NVStatsRecorder's three charts, drawn from what `get_data` gives."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot

from gpuwhy import _colors, _figure
from gpuwhy._run import FilePath
from gpuwhy._table import Array

_UTILIZATION_LINES = [
    ("sm_util_history", "SM Util", _colors.BLUE),
    ("tensor_util_history", "TC Util", _colors.GREEN),
    ("mem_util_history", "Mem I/O", _colors.ORANGE),
    ("mem_occupy_history", "Mem Usage", _colors.PURPLE),
    ("pwr_history", "Power", _colors.BLACK),
    ("pcie_txrx", "PCIE Util", _colors.SKY),
]


class Chart:
    def __init__(self, data: dict[str, Any], smooth: int, figsize: tuple[float, float], dpi: float) -> None:
        if smooth < 1:
            raise ValueError(f"smooth must be 1 or more, and is {smooth}")
        self.data = data
        self._window = max(min(smooth, len(data["time_history"])), 1)
        self.times = data["time_history"][self._window - 1 :]
        self._figure, (self.axes,) = _figure.panels(1, figsize, dpi)

    def smoothed(self, values: Sequence[float]) -> Array:
        return np.convolve(values, np.ones(self._window), "valid") / self._window

    def line(self, key: str, label: str, color: str) -> None:
        if not np.isnan(self.data[key]).all():
            marker = "." if len(self.times) == 1 else None
            self.axes.plot(self.times, self.smoothed(self.data[key]), color=color, label=label, marker=marker)

    def finish(self, title: str, quantity: str) -> Chart:
        if not self.axes.has_data():
            _figure.say(self.axes, "There are no readings of this.")
        ends = self.data["time_history"]
        end_of = dict(zip([0, *ends], ends, strict=False))
        periods: dict[str, list[tuple[float, float]]] = {}
        for reason, start in self.data.get("throttle_reasons", []):
            periods.setdefault(reason, []).append((start, end_of[start] - start))
        for style, reason in enumerate(periods):
            _figure.shade(self.axes, periods[reason], style, reason)
        self.axes.set_title(title, loc="left")
        _figure.finish(self.axes, quantity)
        return self

    def show(self, outpath: FilePath | None) -> None:
        if outpath:
            self._figure.savefig(outpath)
        pyplot.show()


def utilization(chart: Chart) -> Chart:
    for line in _UTILIZATION_LINES:
        chart.line(*line)
    return chart.finish("GPU Utilization", "%")


def temperature(chart: Chart) -> Chart:
    chart.line("temp_history", "Temperature", _colors.BLUE)
    for key, label, color in [("temp_slow", "Slowdown Temp", _colors.ORANGE), ("temp_max", "Max Temp", _colors.BLACK)]:
        if not math.isnan(limit := chart.data["device_data"][key]):
            chart.axes.axhline(limit, color=color, linestyle="--", linewidth=1, label=label)
    return chart.finish("GPU Temperature", "°C")


def nvlink(chart: Chart, gpus: list[int]) -> Chart:
    rates = {f"GPU{gpu}": [entry[str(gpu)] for entry in chart.data["nvlink_history"]] for gpu in gpus}
    known = {label: chart.smoothed(values) for label, values in rates.items() if not np.isnan(values).all()}
    if known:
        chart.axes.stackplot(chart.times, *known.values(), labels=list(known), colors=_colors.SERIES, alpha=0.8)
    return chart.finish("NVLink Traffic", "GB/s")
