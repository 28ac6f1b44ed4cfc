"""The chart that a notebook shows while a cell is being recorded.

It is a few lines of SVG and not a matplotlib figure, whose drawing would hold the GIL against the code being measured.
"""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable

from gpuwhy._colors import BLUE, ORANGE
from gpuwhy._recorder import Latest, Recorder

_PERIOD_S = 0.5
_MOST_POINTS = 240
_WIDTH, _HEIGHT = 480, 56

Series = list[tuple[float, Latest]]


def _line(points: list[tuple[float, float]], span_s: float, color: str) -> str:
    """Shares from 0 to 1 against seconds. An unknown one breaks the line."""
    path, move = "", "M"
    for at, share in points:
        if not math.isnan(share):
            path += f"{move}{at / span_s * _WIDTH:.0f},{(1 - share) * (_HEIGHT - 4) + 2:.0f}"
        move = "M" if math.isnan(share) else "L"
    return f'<path d="{path}" fill="none" stroke="{color}" stroke-width="2"/>'


def _figure(value: float, pattern: str) -> str:
    return "n/a" if math.isnan(value) else pattern.format(value)


def _row(series: Series, span_s: float) -> str:
    now = series[-1][1]
    memory = _line([(at, s.memory_used_bytes / s.memory_bytes) for at, s in series], span_s, ORANGE)
    busy = _line([(at, s.utilization_pct / 100) for at, s in series], span_s, BLUE)
    return (
        '<div style="display:flex;gap:12px;align-items:center;margin:4px 0">'
        f'<svg width="{_WIDTH}" height="{_HEIGHT}" style="background:#8882">{memory}{busy}</svg>'
        f'<div>GPU {now.gpu}<br><span style="color:{BLUE}">■</span> '
        f'utilization {_figure(now.utilization_pct, "{:.0f}%")}<br><span style="color:{ORANGE}">■</span> '
        f"memory {_figure(now.memory_used_bytes / 2**30, '{:.1f} GiB')}</div></div>"
    )


def chart(history: dict[int, Series], elapsed_s: float) -> str:
    rows = "".join(_row(series, max(elapsed_s, 10)) for series in history.values())
    return f'<div style="font:12px sans-serif">gpuwhy has recorded {elapsed_s:.0f} s{rows}</div>'


class LiveChart:
    """Calls `show` with new HTML twice a second, from a thread of its own, until the `with` block ends."""

    def __init__(self, recorder: Recorder, show: Callable[[str], object]) -> None:
        self._recorder = recorder
        self._show = show
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._follow, name="gpuwhy-chart", daemon=True)

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, *raised: object) -> None:
        self._done.set()
        self._thread.join()

    def _follow(self) -> None:
        began = time.monotonic()
        history: dict[int, Series] = {}
        while not self._done.wait(_PERIOD_S):
            elapsed_s = time.monotonic() - began
            for sample in self._recorder.latest():
                series = history.setdefault(sample.gpu, [])
                # However long the cell runs, the points stay few and evenly spread, and the last is the present.
                if len(series) > 1 and series[-1][0] - series[-2][0] < elapsed_s / _MOST_POINTS:
                    series.pop()
                if len(series) >= _MOST_POINTS:
                    del series[1::2]
                series.append((elapsed_s, sample))
            self._show(chart(history, elapsed_s))
