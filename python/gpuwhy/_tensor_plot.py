"""The panel of `Run.plot` that shows live tensors by part."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from gpuwhy import _colors
from gpuwhy._table import Array

_GIB = 2.0**30
_PARTS = [
    ("weights_bytes", "weights", _colors.BLUE),
    ("optimizer_bytes", "optimizer", _colors.GREEN),
    ("gradients_bytes", "gradients", _colors.ORANGE),
    ("activations_bytes", "activations", _colors.SKY),
]


def fullest(samples: dict[str, Array], device: int) -> Array:
    """The rows of the process and framework that hold most on that GPU."""
    on_device = samples["device"] == device
    if not on_device.any():
        return np.flatnonzero(on_device)
    top = np.flatnonzero(on_device)[np.argmax(np.fmax(samples["most_bytes"], samples["live_bytes"])[on_device])]
    same = (samples["process"] == samples["process"][top]) & (samples["framework"] == samples["framework"][top])
    return np.flatnonzero(on_device & same)


def draw(axes: Axes, seconds: Array, samples: dict[str, Array]) -> None:
    """Each row has the highest point since the row before. Where nothing changed for long, it is one of 0.1 s."""
    most = np.fmax(samples["most_bytes"], samples["live_bytes"])
    known = ~np.isnan(samples["activations_bytes"])
    tops = list(np.cumsum([np.nan_to_num(samples[column]) for column, _, _ in _PARTS], axis=0))
    layers = [(top, label, color) for top, (_, label, color) in zip(tops, _PARTS, strict=True)]
    layers += [
        (np.where(known, most, tops[-1]), "other", _colors.PURPLE),
        (most, "not followed" if known.any() else "live", _colors.GREY),
        (np.fmax(samples["reserved_bytes"], most), "cached", _colors.PALE),
    ]
    starts = np.maximum(seconds - 0.1, np.r_[-np.inf, seconds[:-1]])
    edges = np.c_[starts, seconds].ravel()
    floor = np.zeros(len(edges) - 1)
    for top, label, color in layers:
        after = top if label == "cached" else np.minimum(top, samples["live_bytes"])
        levels = np.maximum(np.c_[top, after].ravel()[:-1] / _GIB, floor)
        if (levels > floor).any():
            axes.stairs(levels, edges, baseline=floor, fill=True, color=color, linewidth=0, label=label)
        floor = levels
