"""`Run.plot`: a panel for each kind of data, over one axis of time, and below those any rooflines."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from gpuwhy import _colors, _core, _figure, _roofline, _tensor_plot
from gpuwhy._colors import BLACK, BLUE, GREEN, ORANGE, PURPLE, SKY, VERMILION
from gpuwhy._table import Array

_GIB = 2.0**30
_MOST_BINS = 120
_ROOFLINE_INCHES = 3.4

#: A line is broken where samples are this many times further apart than usual.
_LONGEST_GAP = 5

#: The usual causes keep their colours from figure to figure. The others get those that are left over.
_CAUSE_COLORS = {
    "input": ORANGE,
    "sync": PURPLE,
    "host-compute": VERMILION,
    "launch-bound": GREEN,
    "host-wait": SKY,
    "pageable-copy": _colors.YELLOW,
}
_NOT_STEADY = ("startup", "shutdown")


def _merged(periods: Iterable[tuple[float, float]]) -> list[tuple[float, float]]:
    merged: list[tuple[float, float]] = []
    for start, end in sorted(periods):
        overlaps = merged and start <= merged[-1][1]
        merged.append((merged[-1][0], max(end, merged.pop()[1])) if overlaps else (start, end))
    return merged


class _Gpu:
    """One GPU's data, with times in seconds from the start."""

    def __init__(self, analysis: _core.Analysis, timeline: _core.Timeline, report: dict[str, Any]) -> None:
        self.timeline = timeline
        self.report = report
        self.label = timeline["label"]
        self._origin_ns = analysis.origin_ns()
        self._samples = analysis.table("samples")
        self._own = np.flatnonzero(self._samples["device"] == timeline["device"])
        self._analysis = analysis

    def untraced(self) -> list[tuple[float, float]]:
        """The start and length of each stretch without a trace that is long enough to see."""
        traced = self._analysis.table("traced")
        own = np.isin(traced["device"], [0, self.timeline["device"]])
        first, last = self.seconds(np.array(self._analysis.extent_ns()))
        periods = _merged(zip(self.seconds(traced["start_ns"][own]), self.seconds(traced["end_ns"][own]), strict=True))
        holes = zip([first, *(end for _, end in periods)], [*(start for start, _ in periods), last], strict=True)
        return [(start, end - start) for start, end in holes if periods and end - start > (last - first) / _MOST_BINS]

    def seconds(self, times_ns: Array) -> Array:
        seconds: Array = (times_ns - self._origin_ns) / 1e9
        return seconds

    def series(self, column: str) -> tuple[Array, Array]:
        """The known readings. Costly ones are read less often, so only a long gap is a hole in the line."""
        rows = self._own[~np.isnan(self._samples[column][self._own])]
        times, values = self.seconds(self._samples["time_ns"][rows]), self._samples[column][rows]
        gaps = np.diff(times)
        holes = np.flatnonzero(gaps > _LONGEST_GAP * np.median(gaps)) + 1 if len(gaps) else np.empty(0, int)
        return np.insert(times, holes, times[holes]), np.insert(values, holes, np.nan)


class _Tensors:
    """A panel of one GPU's live tensors."""

    def __init__(self, analysis: _core.Analysis, gpu: _Gpu) -> None:
        samples = analysis.table("tensor_samples")
        rows = _tensor_plot.fullest(samples, gpu.timeline["device"])
        self.gpu = gpu
        self.samples = {name: column[rows] for name, column in samples.items()}
        self.has_data = len(rows) > 0


@dataclass(frozen=True)
class _Line:
    column: str
    label: str
    color: str


def _level(axes: Axes, value: float, label: str, color: str = BLACK, style: str = "--") -> None:
    axes.axhline(value, color=color, linestyle=style, linewidth=0.9, label=label)


def _power_limits(axes: Axes, gpus: list[_Gpu], report: dict[str, Any]) -> None:
    for limit in sorted({gpu.report["power_limit_w"] for gpu in gpus} - {None}):
        _level(axes, limit, f"limit, {limit:.0f} W")


def _memory_peaks(axes: Axes, gpus: list[_Gpu], report: dict[str, Any]) -> None:
    # A peak belongs to a process, and only with one of each is it certainly this GPU's.
    if len(gpus) != 1 or len(report["processes"]) != 1:
        return
    for key, words, color, style in [
        ("peak_allocated_bytes", "peak allocated,", BLACK, "--"),
        ("peak_lower_bound_bytes", "peak allocated, at least", BLACK, "--"),
        ("framework_peak_bytes", "framework's peak,", GREEN, ":"),
    ]:
        if peak := report["processes"][0][key]:
            _level(axes, peak / _GIB, f"{words} {peak / _GIB:.3g} GiB", color, style)


@dataclass(frozen=True)
class _Sampled:
    """A panel of samples. With several GPUs the colour is the GPU's, and only the first `compared` lines are drawn."""

    quantity: str
    panel: str
    colors: Sequence[str] = ()
    unit: float = 1
    top: float | None = None
    compared: int = 1
    levels: Callable[[Axes, list[_Gpu], dict[str, Any]], None] | None = None

    @property
    def lines(self) -> list[_Line]:
        colors = cycle([*self.colors, *(color for color in _colors.SERIES if color not in self.colors)])
        return [_Line(name, label, next(colors)) for panel, name, label in _core.PLOTTED_METRICS if panel == self.panel]

    def has_data(self, gpus: list[_Gpu]) -> bool:
        return any(len(gpu.series(line.column)[0]) for gpu in gpus for line in self.lines)

    def draw(self, axes: Axes, gpus: list[_Gpu]) -> None:
        lines = self.lines if len(gpus) == 1 else self.lines[: self.compared]
        for number, gpu in enumerate(gpus):
            for order, line in enumerate(lines):
                times, values = gpu.series(line.column)
                look: dict[str, Any] = {"color": line.color, "label": line.label}
                if len(gpus) > 1:
                    color = _colors.SERIES[number % len(_colors.SERIES)]
                    look = {"color": color, "linestyle": ":" if order else "-", "label": None if order else gpu.label}
                if len(times):
                    marker = "." if len(times) < 3 else None
                    axes.plot(times, values / self.unit, linewidth=1.3, marker=marker, zorder=3 - order / 10, **look)
        for line, style in zip(lines if len(gpus) > 1 < len(lines) else [], "-:", strict=False):
            axes.plot([], [], color=BLACK, linestyle=style, linewidth=1.3, label=line.label)


_SAMPLED = {
    sampled.panel: sampled
    for sampled in [
        _Sampled("Utilization (%)", "utilization", [BLUE, SKY, GREEN, ORANGE], top=100),
        _Sampled("Memory (GiB)", "memory", unit=_GIB, levels=_memory_peaks),
        _Sampled("Clock (MHz)", "clocks"),
        _Sampled("Temperature (°C)", "temperature", [VERMILION]),
        _Sampled("Power (W)", "power", levels=_power_limits),
        _Sampled("PCIe (GB/s)", "pcie", unit=1e9, compared=2),
        _Sampled("NVLink (GB/s)", "nvlink", unit=1e9, compared=2),
    ]
}
# A panel that only the table of metrics names is titled by its first column, whose name ends with the unit.
for _panel, _column, _ in _core.PLOTTED_METRICS:
    _SAMPLED.setdefault(_panel, _Sampled(_column, _panel))
KINDS = ["idle", *_SAMPLED, "tensors", "roofline"]
#: A GPU stands for the panel of its idle time.
_Panel = _Sampled | _Gpu | _Tensors
_BRINGS = {"clocks": ["clocks", "temperature"]}


def _shade_throttling(axes: Axes, gpus: list[_Gpu], named: bool) -> None:
    for style, reason in enumerate(sorted({reason for gpu in gpus for reason in gpu.timeline["throttled"]})):
        held = [gpu for gpu in gpus if reason in gpu.timeline["throttled"]]
        spans = [(gpu, gpu.timeline["throttled"][reason]) for gpu in held]
        merged = _merged(p for gpu, at in spans for p in zip(*map(gpu.seconds, at.values()), strict=True))
        which = f" ({', '.join(gpu.label for gpu in held)})" if len(held) < len(gpus) and len(held) <= 2 else ""
        label = f"throttled: {_core.reason_words(reason)}{which}" if named else None
        _figure.shade(axes, [(start, end - start) for start, end in merged], style, label)


def _covered(starts: Array, ends: Array, edges: Array) -> Array:
    """How much of each bin the intervals, which do not overlap, cover."""
    totals = np.cumsum(ends - starts)
    before = np.interp(edges, np.c_[starts, ends].ravel(), np.c_[totals - (ends - starts), totals].ravel())
    covered: Array = np.diff(before)
    return covered


def _has_trace(gpu: _Gpu) -> bool:
    return bool(gpu.report["span_ns"])


def _bins(gpu: _Gpu) -> Array:
    """Whole steps to a bin, or the steps would beat against the bins."""
    first, last = gpu.seconds(gpu.timeline["busy"]["start_ns"][0]), gpu.seconds(gpu.timeline["busy"]["end_ns"][-1])
    starts = gpu.seconds(gpu.timeline["step_starts_ns"])
    even = np.linspace(first, last, _MOST_BINS + 1)
    if len(starts) < 2:
        return even
    step = np.median(np.diff(starts))
    starts = np.append(starts, min(starts[-1] + step, last))
    nearest = starts[np.searchsorted((starts[1:] + starts[:-1]) / 2, even)]
    return np.unique([first, *np.where(abs(nearest - even) < step, nearest, even), last])


def _draw_idle(axes: Axes, gpu: _Gpu, colors: dict[str, str]) -> None:
    """Busy time at the bottom and each cause above it, as shares of a bin's traced time."""
    edges = _bins(gpu)
    steady = gpu.report["steady"] or gpu.report
    idle, busy = gpu.timeline["idle"], gpu.timeline["busy"]
    layers: list[tuple[Array, str, str]] = []

    def stack(spans: dict[str, Array], chosen: Array | slice, name: str, color: str, time_ns: int | None) -> None:
        starts, ends = gpu.seconds(spans["start_ns"][chosen]), gpu.seconds(spans["end_ns"][chosen])
        if len(starts):
            share = "" if time_ns is None else f" {time_ns / steady['span_ns']:.0%}".replace(" 0%", " <1%")
            layers.append((_covered(starts, ends, edges), name + share, color))

    def of(causes: Sequence[str]) -> Array:
        return np.isin(idle["cause"], [_core.CAUSES.index(cause) for cause in causes])

    stack(busy, slice(None), "busy", BLUE, steady["busy_ns"])
    for cause, color in colors.items():
        stack(idle, of([cause]), cause, color, steady["idle_ns"].get(cause, 0))
    rest = [cause for cause in gpu.report["idle_ns"] if cause not in colors and cause not in _NOT_STEADY]
    stack(idle, of(rest), "other", _colors.GREY, sum(steady["idle_ns"].get(cause, 0) for cause in rest))
    stack(idle, of(_NOT_STEADY), "start-up, shut-down", _colors.PALE, None)

    totals = np.cumsum([np.zeros(len(edges) - 1), *(seconds for seconds, _, _ in layers)], axis=0)
    levels = 100 * totals / np.maximum(totals[-1], 1e-9)
    for floor, top, (_, label, color) in zip(levels, levels[1:], layers, strict=False):
        axes.stairs(top, edges, baseline=floor, fill=True, color=color, linewidth=0, label=label)
    if holes := gpu.untraced():
        axes.broken_barh(holes, (0, 100), fc="none", ec=_colors.PALE, hatch="xx", lw=0, zorder=0.4, label="not traced")


def _cause_colors(gpus: list[_Gpu]) -> dict[str, str]:
    """The causes that take a hundredth of some GPU's time, largest first, with one colour in every panel."""
    shares: dict[str, float] = {}
    for gpu in filter(_has_trace, gpus):
        for cause, time_ns in gpu.report["idle_ns"].items():
            if cause not in _NOT_STEADY and time_ns >= gpu.report["span_ns"] / 100:
                shares[cause] = max(shares.get(cause, 0), time_ns / gpu.report["span_ns"])
    largest = sorted(shares, key=shares.__getitem__, reverse=True)[: len(_CAUSE_COLORS)]
    spare = [color for cause, color in _CAUSE_COLORS.items() if cause not in largest]
    return {cause: _CAUSE_COLORS.get(cause) or spare.pop() for cause in largest}


def _choose_gpus(analysis: _core.Analysis, report: dict[str, Any], wanted: Sequence[int] | None) -> list[_Gpu]:
    gpus = [_Gpu(analysis, *both) for both in zip(analysis.timelines(), report["devices"], strict=True)]
    if not gpus:
        raise _core.Error(" ".join(["There is nothing of a GPU to plot.", *report["notices"]]))
    if wanted is None:
        return [gpu for gpu in gpus if gpu.timeline["in_use"]]
    if not wanted or set(wanted) - {gpu.report["index"] for gpu in gpus}:
        raise ValueError(f"device is {list(wanted)}, and the recording has {', '.join(gpu.label for gpu in gpus)}")
    return [gpu for gpu in gpus if gpu.report["index"] in wanted]


def _choose_panels(kinds: Sequence[str], gpus: list[_Gpu], analysis: _core.Analysis) -> list[_Panel]:
    if unknown := [kind for kind in kinds if kind not in KINDS]:
        raise ValueError(f"there is no plot named {unknown[0]!r}; there are {', '.join(KINDS)}")
    traced: list[_Panel] = [gpu for gpu in gpus if _has_trace(gpu)]
    tensors: list[_Panel] = [panel for gpu in gpus if (panel := _Tensors(analysis, gpu)).has_data]
    if not kinds:
        return [*traced, *tensors, *(panel for panel in _SAMPLED.values() if panel.has_data(gpus))] or [gpus[0]]
    of_each_gpu = {"idle": traced or [gpus[0]], "tensors": tensors or [_Tensors(analysis, gpus[0])]}
    panels: list[_Panel] = []
    for kind in dict.fromkeys(each for asked in kinds if asked != "roofline" for each in _BRINGS.get(asked, [asked])):
        panels += of_each_gpu.get(kind) or [_SAMPLED[kind]]
    return panels


def _entitle(axes: Axes, gpus: list[_Gpu]) -> None:
    names = dict.fromkeys(gpu.report["name"] for gpu in gpus if gpu.report["name"])
    title = ", ".join([gpus[0].label if len(gpus) == 1 else f"{len(gpus)} GPUs", *names])
    axes.set_title(title, loc="left", fontsize=_figure.FONT_PT + 1, parse_math=False)


def _draw_over_time(
    room: Figure | SubFigure,
    panels: list[_Panel],
    gpus: list[_Gpu],
    analysis: _core.Analysis,
    report: dict[str, Any],
) -> None:
    all_axes = _figure.over_time(room, len(panels))
    named = False
    for axes, panel in zip(all_axes, panels, strict=True):
        if isinstance(panel, _Gpu):
            quantity = f"{panel.label} time (%)" if len(gpus) > 1 else "GPU time (%)"
            if _has_trace(panel):
                _draw_idle(axes, panel, _cause_colors(gpus))
            else:
                _figure.say(axes, "No GPU work was traced, so idle time has no causes.")
            _figure.finish(axes, quantity, 100)
        elif isinstance(panel, _Tensors):
            if panel.has_data:
                _tensor_plot.draw(axes, panel.gpu.seconds(panel.samples["time_ns"]), panel.samples)
            else:
                _figure.say(axes, "No framework told of its live tensors.")
            quantity = f"{panel.gpu.label} tensors (GiB)" if len(gpus) > 1 else "Tensors (GiB)"
            _figure.finish(axes, quantity, None if panel.has_data else 1)
        elif panel.has_data(gpus):
            panel.draw(axes, gpus)
            if panel.levels:
                panel.levels(axes, gpus, report)
            _shade_throttling(axes, gpus, named=not named)
            named = True
            _figure.finish(axes, panel.quantity, panel.top)
        else:
            answer = gpus[0].timeline["nvlink_answer"] if panel is _SAMPLED["nvlink"] else ""
            _figure.say(axes, answer or "The recording has no readings of this.")
            _figure.finish(axes, panel.quantity, 1)

    start, end = gpus[0].seconds(np.array(analysis.extent_ns()))
    all_axes[0].set_xlim(start, max(end, start + 1e-6))
    _entitle(all_axes[0], gpus)
    room.align_ylabels(all_axes)


def draw(
    analysis: _core.Analysis,
    kinds: Sequence[str],
    devices: Sequence[int] | None,
    figsize: tuple[float, float] | None,
) -> Figure:
    report = json.loads(analysis.json())
    gpus = _choose_gpus(analysis, report, devices)
    panels = _choose_panels(kinds, gpus, analysis)
    roofed = ([gpu for gpu in gpus if gpu.report["operators"]] or gpus[:1]) if "roofline" in kinds else []
    heights = ([1.3 + 1.15 * len(panels)] if panels else []) + [_ROOFLINE_INCHES] * len(roofed)
    figure = _figure.blank(figsize or (7.5, sum(heights)))
    rooms: list[Figure | SubFigure] = [figure]
    if len(heights) > 1:
        rooms = list(figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0])
    if panels:
        _draw_over_time(rooms.pop(0), panels, gpus, analysis, report)
    for room, gpu in zip(rooms, roofed, strict=True):
        computing, moving = _figure.side_by_side(room, [5, 3])
        _roofline.draw(computing, moving, gpu.report, gpu.timeline["roofs"])
        _entitle(computing, [gpu])
    return figure
