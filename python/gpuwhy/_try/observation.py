"""What one run of the program showed, from the guest's journal."""

import bisect
import collections
import json
from dataclasses import dataclass, field
from typing import Any

from gpuwhy._guest.clocks import MARKED, OPTIMIZER

WARM_UP = 5
"""Steps that are not timed. With CUDA graphs, torch.compile needs four before it replays."""
FEWEST_STEPS = 5
SHORT_WARM_UP = 3
"""For a program that ends before it has made so many."""
_SECONDS_BEFORE_TRAINING = 20


@dataclass(frozen=True)
class Plan:
    """What every run is timed over: so many steps of one clock, or with none, the whole program."""

    clock: str | None = None
    steps: int = 1


@dataclass(frozen=True)
class Edit:
    remedy: str
    text: str
    file: str | None = None
    line: int | None = None


@dataclass
class Observation:
    """Times are seconds since the run began. Of a job's ranks, the lowest that has steps gives them and the results."""

    began: float
    seconds: float = 0.0
    status: int | None = None
    """None if it was stopped."""
    problem: str | None = None
    plan: Plan = field(default_factory=Plan)
    """What a diagnosis found to time."""
    output: bytes = b""
    trains: bool = False
    ahead: int = 0
    """Steps that a loader may have prepared during start-up."""
    frameworks: set[str] = field(default_factory=set)
    edits: list[Edit] = field(default_factory=list)
    troubles: list[str] = field(default_factory=list)
    _steps: dict[tuple[int, int], dict[str, list[float]]] = field(default_factory=dict)
    _compilations: dict[tuple[int, int], list[tuple[float, float]]] = field(default_factory=dict)
    _results: dict[tuple[int, int], dict[str, list[list[float]]]] = field(default_factory=dict)

    def add(self, line: bytes) -> None:
        event: dict[str, Any] = json.loads(line)
        process = event["rank"], event["pid"]
        match event["event"]:
            case "step":
                clocks = self._steps.setdefault(process, collections.defaultdict(list))
                clocks[event["clock"]].append(event["time"] - self.began)
            case "result":
                self._results.setdefault(process, collections.defaultdict(list))[event["kind"]].append(event["values"])
            case "compiled":
                span = event["start"] - self.began, event["end"] - self.began
                self._compilations.setdefault(process, []).append(span)
            case "trains":
                self.trains = True
            case "ahead":
                self.ahead = max(self.ahead, event["steps"])
            case "framework":
                self.frameworks.add(event["name"])
            case "trouble":
                self.troubles.append(event["text"])
            case "edit":
                self.edits.append(Edit(event["remedy"], event["text"], *(event["site"] or ())))

    def _clocks(self) -> dict[str, list[float]]:
        return self._steps[min(self._steps)] if self._steps else {}

    def ends(self, clock: str | None) -> list[float]:
        return self._clocks().get(clock or "", [])

    def results(self, kind: str) -> list[list[float]]:
        return self._results[min(self._results)].get(kind, []) if self._results else []

    def steady_plan(self, seconds: float) -> Plan | None:
        """Once a clock has run for that long. Marks outrank optimizers, and those outrank calls.

        Among equals that have run for about as long, the slowest is the step and the others are parts of it.
        """
        timed = {clock: ends[WARM_UP - 1 :] for clock, ends in self._clocks().items()}
        spans = {clock: ends[-1] - ends[0] for clock, ends in timed.items() if len(ends) > FEWEST_STEPS}
        best = [clock for clock in spans if clock == MARKED] or [clock for clock in spans if OPTIMIZER in clock]
        longest = max((spans[clock] for clock in best or spans), default=None)
        # A program that has an optimizer may evaluate before it trains.
        awaits_training = self.trains and not best and seconds > 0
        if longest is None or longest < seconds + _SECONDS_BEFORE_TRAINING * awaits_training:
            return None
        equals = [clock for clock in best or spans if spans[clock] >= longest / 2]
        clock = max(equals, key=lambda clock: spans[clock] / (len(timed[clock]) - 1))
        return Plan(clock, len(timed[clock]) - 1)

    def short_plan(self) -> Plan:
        """For a program that has ended by itself before any clock was steady."""
        counts = {clock: len(ends) - SHORT_WARM_UP for clock, ends in self._clocks().items()}
        clock = min(counts, key=lambda clock: (clock != MARKED, OPTIMIZER not in clock, -counts[clock]), default=None)
        return self.steady_plan(0) or (Plan(clock, counts[clock]) if clock and counts[clock] >= 3 else Plan())

    def wanted_steps(self, plan: Plan) -> int:
        return max(WARM_UP, self.ahead) + plan.steps

    def _window(self, plan: Plan) -> tuple[int, int]:
        """A program that ends by itself may leave no room to skip what was prepared ahead."""
        last = min(self.wanted_steps(plan), len(self.ends(plan.clock))) - 1
        return last - plan.steps, last

    def _late_compiling(self, plan: Plan) -> float:
        """Seconds of the timed steps that will not recur, as in a first evaluation. What is in most steps may."""
        ends, (first, last) = self.ends(plan.clock), self._window(plan)
        spans = self._compilations.get(min(self._steps), [])
        late = [(start, end) for start, end in spans if ends[first] <= start and end <= ends[last]]
        steps = {bisect.bisect(ends, start) for start, _ in late}
        return sum(end - start for start, end in late) if 2 * len(steps) <= plan.steps else 0.0

    def step_seconds(self, plan: Plan) -> float:
        """The mean, since a stall once an epoch is part of the job."""
        if plan.clock is None:
            return self.seconds
        first, last = self._window(plan)
        return (self.ends(plan.clock)[last] - self.ends(plan.clock)[first] - self._late_compiling(plan)) / plan.steps

    def once_seconds(self, plan: Plan) -> float:
        """What the run took until its steps were steady, beyond what so many steady steps take; and compiling."""
        if plan.clock is None:
            return self.seconds
        first = self._window(plan)[0]
        before = self.ends(plan.clock)[first] - (first + 1) * self.step_seconds(plan)
        return max(before, 1e-3) + self._late_compiling(plan)
