"""Diagnoses, tries the top finding's remedy, keeps it if it gains, and diagnoses again."""

import math
import os
import shlex
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from statistics import fmean, geometric_mean
from typing import Any

from gpuwhy._guest import remedies
from gpuwhy._guest.remedy import Remedy
from gpuwhy._try import results
from gpuwhy._try.comparison import Decision, Saving, compare
from gpuwhy._try.observation import Edit, Observation, Plan
from gpuwhy._try.results import Results
from gpuwhy._try.runner import Runner
from gpuwhy._try.sandbox import TryError

Finding = dict[str, Any]

_LEAST_BUDGET = 180.0
_LONG_RUN = 22.0
"""The least budget holds eight such runs, which is what it takes to diagnose and then prove a small gain."""
_RUNS_FOR_TWO_REMEDIES = 12
_LONGEST_FIRST_RUN = 600.0
_FOR_STEPS = "Give it more --time, or mark its steps with gpuwhy.step()"
_OUT_OF_TIME = "the time ran out before a gain was certain"
_TOO_NOISY = "its runs vary too much for a gain to be certain"
_LEAST_PREDICTED = 0.03
_BEYOND_DRIFT = 0.2
"""A machine's pace wanders. A gain that may be smaller needs a run of the old variant after one of the new."""
_PATIENCE, _SECONDS_TO_COMPILE = 3, 300
_SECONDS_TO_STOP = 3


@dataclass
class Variant:
    remedies: list[Remedy]
    runs: list[Observation] = field(default_factory=list)


@dataclass
class Trial:
    variant: Variant
    finding: Finding
    predicted: float | None
    seconds: float | None = None
    """Of a step; or of start-up, for a remedy that shortens that."""
    saving: Saving | None = None
    results: Results = field(default_factory=Results)
    problem: str | None = None
    kept: bool = False
    once_seconds: float | None = None
    pays_after_steps: int | None = None

    @property
    def remedy(self) -> Remedy:
        return self.variant.remedies[-1]

    @property
    def failed(self) -> bool:
        """A trial that noise, the time limit or an interrupt left undecided has not."""
        if self.problem:
            return self.problem not in (_OUT_OF_TIME, _TOO_NOISY)
        return self.saving is not None and self.saving.decision is Decision.NO_GAIN

    def edits(self) -> list[Edit]:
        name = self.remedy.name
        settings = [
            Edit(name, f"unset {variable}" if value is None else f"export {variable}={shlex.quote(value)}")
            for variable, value in self.remedy.environment(os.environ).items()
            if os.environ.get(variable) != value
        ]
        flags = [Edit(name, f"start it with gpuwhy run {flag}") for flag in self.remedy.run_flags]
        made = [edit for run in self.variant.runs[:1] for edit in run.edits if edit.remedy == name]
        return list(dict.fromkeys([*made, *settings, *flags]))


class Experiment:
    def __init__(self, runner: Runner, budget: float | None, exact: bool, tell: Callable[[str, float | None], None]):
        self._runner, self._budget, self._exact, self._tell = runner, budget, exact, tell
        self._began = time.monotonic()
        self._run_seconds = 0.0
        self._frameworks: set[str] = set()
        self.plan = Plan()
        self.baseline = self.best = Variant([])
        self.trials: list[Trial] = []
        self.report: dict[str, Any] = {}
        """The latest diagnosis."""
        self.out_of_time = False

    def _left(self) -> float:
        return (self._budget or _LONGEST_FIRST_RUN) - (time.monotonic() - self._began) - _SECONDS_TO_STOP

    def _has_time_for(self, runs: int) -> bool:
        self.out_of_time = self._left() < runs * self._run_seconds
        return not self.out_of_time

    def step_seconds(self, variant: Variant) -> list[float]:
        return [run.step_seconds(self.plan) for run in variant.runs]

    def mean_step(self, variant: Variant) -> float | None:
        return geometric_mean(self.step_seconds(variant)) if variant.runs else None

    def saving(self) -> Saving | None:
        """Of all the kept remedies together."""
        if self.best is self.baseline:
            return None
        return compare(self.step_seconds(self.baseline), self.step_seconds(self.best))

    def _diagnose_first(self) -> None:
        self._tell("diagnosing it as it is", self._budget)
        limit = self._left()
        seen, report = self._runner.diagnose([], limit)
        if seen.problem and seen.status is None:
            raise TryError(f"in {limit:.0f} s the program neither ended nor made enough steps. {_FOR_STEPS}")
        if seen.problem or report is None:
            raise TryError(f"as it is, the program {seen.problem or 'could not be recorded'}")
        self.plan = seen.plan
        self.report, self._frameworks, self._run_seconds = report, seen.frameworks, seen.seconds
        self._budget = self._budget or _LEAST_BUDGET + _RUNS_FOR_TWO_REMEDIES * max(0.0, seen.seconds - _LONG_RUN)

    def offers(self, finding: Finding) -> Iterator[tuple[Remedy, float | None]]:
        """The remedies for a finding, the likeliest first, with what each is predicted to save."""
        name, parameters = finding["remedy"]["name"], finding["remedy"]["parameters"]
        kinds = [remedies.named(known) for known in remedies.names()]
        for kind in sorted(kinds, key=lambda kind: name not in kind.answers):
            is_usable = not kind.frameworks or not self._frameworks.isdisjoint(kind.frameworks)
            if is_usable and name in kind.answers + kind.may_help and (remedy := kind.for_finding(parameters)):
                yield remedy, finding.get("saving") if name in kind.answers else None

    def findings(self) -> list[Finding]:
        notes = [note for note in self.report["notes"] if (note["saving"] or 0) >= _LEAST_PREDICTED]
        return [*self.report["findings"], *notes, *self.report["once"]]

    def is_untried(self, remedy: Remedy) -> bool:
        """A remedy that was kept may come again with a larger number, as more workers do once the step is shorter."""
        earlier = (trial for trial in self.trials if trial.remedy.name == remedy.name)
        return all(trial.kept and trial.remedy.number < remedy.number for trial in earlier)

    def _next_trial(self) -> Trial | None:
        for finding in self.findings():
            for remedy, predicted in self.offers(finding):
                others = [other for other in self.best.remedies if other.name != remedy.name]
                trial = Trial(Variant([*others, remedy]), finding, predicted)
                is_in_place = type(remedy).install is Remedy.install and not trial.edits()
                if self.is_untried(remedy) and not is_in_place and not (self._exact and remedy.changes):
                    return trial
        return None

    def _run(self, variant: Variant) -> str | None:
        """Gives the problem, if there was one."""
        name = str(variant.remedies[-1]) if variant.remedies else "it as it is"
        self._tell(f"timing {name}, run {len(variant.runs) + 1}", self._left())
        compiles = any(remedy.compiles for remedy in variant.remedies)
        patience = _PATIENCE * self._run_seconds + (_SECONDS_TO_COMPILE if compiles else 10)
        seen = self._runner.time(variant.remedies, self.plan, min(patience, self._left()))
        if not seen.problem:
            variant.runs.append(seen)
        return _OUT_OF_TIME if seen.problem and self._left() <= 0 else seen.problem

    def _run_best(self) -> None:
        if (problem := self._run(self.best)) and self._left() > 0:
            applied = ",".join(map(str, self.best.remedies))
            raise TryError(f"run again {f'with {applied}' if applied else 'as it is'}, the program {problem}")

    def _measure(self, trial: Trial) -> Decision:
        old, new = self.best.runs, trial.variant.runs
        if trial.remedy.shortens_start_up:  # Its first run fills the cache.
            before, after = ([run.once_seconds(self.plan) for run in runs] for runs in (old, new[1:]))
        else:
            before, after = self.step_seconds(self.best), self.step_seconds(trial.variant)
        if not after:
            return Decision.MORE_RUNS
        trial.seconds, trial.saving = geometric_mean(after), compare(before, after)
        is_interleaved = old[-1].began > new[0].began
        if not is_interleaved and trial.saving.decision is Decision.GAIN and (trial.saving.low or 0) < _BEYOND_DRIFT:
            return Decision.MORE_RUNS
        return trial.saving.decision

    def _check(self, trial: Trial) -> str | None:
        latest = trial.variant.runs[-1]
        if not trial.edits():
            return latest.troubles[0] if latest.troubles else "found nothing to change"
        reorders = any(remedy.changes for remedy in trial.variant.remedies)
        trial.results = results.check(self.baseline.runs, latest, reorders)
        if trial.results.verdict == "different" and len(self.baseline.runs) > 1:
            return f"changed the {trial.results.of}"
        return None

    def _judge(self, trial: Trial) -> None:
        """The variant with fewer runs goes next, and on a tie the one that has waited longer."""
        old, new = self.best.runs, trial.variant.runs
        decision = Decision.MORE_RUNS
        while decision is Decision.MORE_RUNS and not trial.problem:
            if not self._has_time_for(1):
                trial.problem = _OUT_OF_TIME
            elif not old or (new and (len(old), old[-1].began) < (len(new), new[-1].began)):
                self._run_best()
            else:
                trial.problem = self._run(trial.variant)
            if new and not trial.problem:
                trial.problem, decision = self._check(trial), self._measure(trial)
        if decision is Decision.GAIN and trial.remedy.changes and trial.results.verdict == "unchecked":
            trial.problem = trial.problem or "it is faster, but may change the results, and there were none to compare"
        if decision is Decision.TOO_NOISY:
            trial.problem = trial.problem or _TOO_NOISY
        trial.kept = decision is Decision.GAIN and not trial.problem
        if trial.kept and self.plan.clock and not trial.remedy.shortens_start_up:
            self._count_one_time_cost(trial)

    def _count_one_time_cost(self, trial: Trial) -> None:
        """From the first run, whose caches were empty. Only what start-up's own scatter cannot explain counts."""
        before = [run.once_seconds(self.plan) for run in self.best.runs]
        extra = trial.variant.runs[0].once_seconds(self.plan) - fmean(before)
        if extra > max(1.0, 2 * (max(before) - min(before))):
            gain = geometric_mean(self.step_seconds(self.best)) - geometric_mean(self.step_seconds(trial.variant))
            trial.once_seconds, trial.pays_after_steps = extra, math.ceil(extra / gain)

    def conduct(self) -> None:
        self._diagnose_first()
        while (trial := self._next_trial()) and self._has_time_for(2 if self.best.runs else 4):
            self.trials.append(trial)
            self._judge(trial)
            if trial.kept:
                self.best = trial.variant
                self._diagnose_again(trial)
        self.out_of_time |= any(trial.problem == _OUT_OF_TIME for trial in self.trials)
        if not self.baseline.runs and self._left() > self._run_seconds:
            self._run_best()

    def _diagnose_again(self, kept: Trial) -> None:
        """With no time for that, the earlier findings stand, less the one that was answered."""
        for key in ("findings", "notes", "once"):
            self.report[key] = [finding for finding in self.report[key] if finding is not kept.finding]
        if self._has_time_for(1):
            self._tell(f"diagnosing it with {kept.remedy}", self._left())
            seen, report = self._runner.diagnose(self.best.remedies, self._left())
            self.report = report if report and not seen.problem else self.report
