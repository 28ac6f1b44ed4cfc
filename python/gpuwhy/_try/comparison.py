"""Decides whether one set of runs is faster than another.

Runs differ by more than the steps within one suggest, as their memory and their CPUs fall differently. So a run counts
as one measurement, and the interval is Student's, on the logarithms. It is looked at after every run, and at 99.8% all
those looks together seldom take a useless remedy for a gain.

Run times are not always bell-shaped, though. On a host that has a fast and a slow pace, two runs of each side agree
closely and differ from the other side's in one comparison of sixteen. So a gain that such paces could explain needs
seven runs, which fall that way less than once in a hundred.
"""

import enum
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

LEAST_GAIN = 0.02
"""Less is not worth an edit."""
MOST_RUNS = 5
_BEYOND_PACES = 1 / 3
"""An unchanged program's slow runs can take half as long again as its fast ones."""

# The 99.9th percentiles of Student's t, from two degrees of freedom on.
_T = (22.327, 10.215, 7.173, 5.893, 5.208, 4.785, 4.501)


class Decision(enum.Enum):
    GAIN = enum.auto()
    NO_GAIN = enum.auto()
    TOO_NOISY = enum.auto()
    MORE_RUNS = enum.auto()


@dataclass(frozen=True)
class Saving:
    """Shares of the time before. An interval needs two runs on each side."""

    mean: float
    low: float | None
    high: float | None
    decision: Decision


def compare(before: Sequence[float], after: Sequence[float]) -> Saving:
    logs = [[math.log(seconds) for seconds in side] for side in (before, after)]
    change = statistics.fmean(logs[1]) - statistics.fmean(logs[0])
    mean, freedom = 1 - math.exp(change), len(before) + len(after) - 2
    if freedom == 0:
        return Saving(mean, None, None, Decision.MORE_RUNS)
    variance = sum(statistics.pvariance(side) * len(side) for side in logs) / freedom
    error = math.sqrt(variance * (1 / len(before) + 1 / len(after)))
    fewest = min(len(before), len(after))
    low = high = None
    if fewest > 1:
        margin = _T[min(freedom - 2, len(_T) - 1)] * error
        low, high = 1 - math.exp(change + margin), 1 - math.exp(change - margin)
        has_enough_runs = mean >= _BEYOND_PACES or (fewest >= 3 and len(before) + len(after) >= 7)
        if low > 0 and mean >= LEAST_GAIN and has_enough_runs:
            return Saving(mean, low, high, Decision.GAIN)
    is_last = fewest >= MOST_RUNS
    if 1 - math.exp(change - error) < LEAST_GAIN or (is_last and mean < LEAST_GAIN):
        return Saving(mean, low, high, Decision.NO_GAIN)
    return Saving(mean, low, high, Decision.TOO_NOISY if is_last else Decision.MORE_RUNS)
