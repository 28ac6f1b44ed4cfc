"""Decides whether one set of runs is faster than another.

Runs differ by more than the steps within one suggest, as their memory and their CPUs fall differently. So a run counts
as one measurement, and the interval is Student's, on the logarithms. It is looked at after every run. At 99%, all those
looks together call fewer than one in fifty useless remedies a gain.
"""

import enum
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

LEAST_GAIN = 0.02
"""Less is not worth an edit."""
MOST_RUNS = 5

# The 99.5th percentiles of Student's t, from one degree of freedom on.
_T = (63.657, 9.925, 5.841, 4.604, 4.032, 3.707, 3.499, 3.355)


class Decision(enum.Enum):
    GAIN = enum.auto()
    NO_GAIN = enum.auto()
    MORE_RUNS = enum.auto()


@dataclass(frozen=True)
class Saving:
    """Shares of the time before. With one run on each side there is no interval."""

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
    margin = _T[min(freedom, len(_T)) - 1] * error
    low, high = 1 - math.exp(change + margin), 1 - math.exp(change - margin)
    fewest = min(len(before), len(after))
    if low > 0 and mean >= LEAST_GAIN and fewest > 1:
        return Saving(mean, low, high, Decision.GAIN)
    is_hopeless = 1 - math.exp(change - error) < LEAST_GAIN
    return Saving(mean, low, high, Decision.NO_GAIN if is_hopeless or fewest >= MOST_RUNS else Decision.MORE_RUNS)
