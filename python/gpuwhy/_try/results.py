"""Checks that a remedy leaves the program's results as they were."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from gpuwhy._try.observation import Observation

_COMPARED = 30
"""Training amplifies any rounding, so only its first results can be compared one by one."""
_ROUNDING = 1e-6
CLOSE = {"loss": 0.02, "output": 0.05}
"""Each value in bfloat16 is off by up to 0.4%, and a deep model's outputs by several times that. A loss is a mean."""
_SIGMAS = 3


@dataclass(frozen=True)
class Results:
    verdict: Literal["same", "close", "different", "unchecked"] = "unchecked"
    of: str = "results"
    distance: float | None = None
    """The root mean square of the differences, over that of the baseline's values."""


def _rms(values: Any) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def _distance(first: Sequence[list[float]], second: Sequence[list[float]]) -> float:
    """Values that are not finite, such as masked logits, must be so in both."""
    pairs = list(zip(first, second, strict=False))[:_COMPARED]
    if any(len(one) != len(other) for one, other in pairs):
        return math.inf
    one, other = (np.concatenate(side) for side in zip(*pairs, strict=True))
    finite = np.isfinite(one)
    if not np.array_equal(finite, np.isfinite(other)):
        return math.inf
    difference = _rms(one[finite] - other[finite]) if finite.any() else 0.0
    return difference and difference / max(_rms(one[finite]), np.finfo(float).tiny.item())


def _is_batch_noise(baseline: Sequence[list[float]], trial: Sequence[list[float]]) -> bool:
    """Other batches or dropout move each loss by about as much as it moves from step to step, but not their mean."""
    count = min(len(baseline), len(trial), _COMPARED)
    one, other = (np.array([np.mean(values) for values in side[:count]]) for side in (baseline, trial))
    if count < 3 or not np.isfinite([one, other]).all():
        return False
    changes = np.diff(one)
    noise = 1.4826 * float(np.median(np.abs(changes - np.median(changes))))  # A robust standard deviation.
    return _rms(one - other) <= _SIGMAS * noise and abs(np.mean(one - other)) <= _SIGMAS * noise / math.sqrt(count)


def _diverged(baseline: Sequence[list[float]], trial: Sequence[list[float]]) -> bool:
    return any(np.isfinite(a).all() and not np.isfinite(b).all() for a, b in zip(baseline, trial, strict=False))


def check(baselines: Sequence[Observation], trial: Observation, reorders: bool) -> Results:
    """With `reorders`, the remedies may change which random numbers each step gets."""
    for kind in CLOSE:
        first, *others = (run.results(kind) for run in baselines)
        if not first or not (given := trial.results(kind)):
            continue
        distance = math.inf if _diverged(first, given) else _distance(first, given)
        scatter = max((_distance(first, other) for other in others if other), default=0.0)
        if distance <= _ROUNDING:
            return Results("same", kind, distance)
        is_noise = reorders and kind == "loss" and math.isfinite(distance) and _is_batch_noise(first, given)
        is_close = math.isfinite(distance) and (distance <= max(CLOSE[kind], _SIGMAS * scatter) or is_noise)
        return Results("close" if is_close else "different", kind, distance if math.isfinite(distance) else None)
    # What is printed can be compared only where it is whole, and holds nothing like a time.
    outputs = {run.output for run in baselines}
    if all(run.status == 0 for run in (*baselines, trial)) and outputs == {trial.output} != {b""}:
        return Results("same", "printed output", 0.0)
    return Results()
