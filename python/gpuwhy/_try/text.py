"""What `gpuwhy try` writes, as text and as JSON."""

import os
import shlex
from collections.abc import Sequence
from typing import Any

from gpuwhy._core import format_time
from gpuwhy._output import printable
from gpuwhy._try.comparison import Saving
from gpuwhy._try.experiment import Experiment, Finding, Trial
from gpuwhy._try.results import CLOSE, Results


def _nanoseconds(seconds: float | None) -> int | None:
    return None if seconds is None else round(seconds * 1e9)


def duration(seconds: float) -> str:
    return format_time(seconds * 1e9)


def _shares(saving: Saving | None) -> dict[str, float | None]:
    values = (saving.mean, saving.low, saving.high) if saving else (None, None, None)
    return dict(zip(("saving", "low", "high"), values, strict=True))


def as_json(experiment: Experiment) -> dict[str, Any]:
    trials = [
        {
            "remedies": list(map(str, trial.variant.remedies)),
            "cause": trial.finding["cause"],
            "measures": "start-up" if trial.remedy.shortens_start_up else "step",
            "predicted": trial.predicted,
            **_shares(trial.saving),
            "time_ns": _nanoseconds(trial.seconds),
            "runs": len(trial.variant.runs),
            "results": trial.results.verdict,
            "distance": trial.results.distance,
            "steps_ns": list(map(_nanoseconds, experiment.step_seconds(trial.variant))),
            "changes": trial.remedy.changes,
            "kept": trial.kept,
            "problem": trial.problem,
            "once_ns": _nanoseconds(trial.once_seconds),
            "pays_after_steps": trial.pays_after_steps,
            "edits": [{"file": edit.file, "line": edit.line, "text": edit.text} for edit in trial.edits()],
        }
        for trial in experiment.trials
    ]
    saving = experiment.saving()
    return {
        "schema": 1,
        "step": experiment.plan.clock,
        "timed_steps": experiment.plan.steps,
        "baseline_step_ns": _nanoseconds(experiment.mean_step(experiment.baseline)),
        "baseline_steps_ns": list(map(_nanoseconds, experiment.step_seconds(experiment.baseline))),
        "trials": trials,
        "remedies": list(map(str, experiment.best.remedies)),
        **(_shares(saving) | ({} if saving else {"saving": 0.0})),
        "out_of_time": experiment.out_of_time,
        "findings": experiment.report["findings"],
    }


def _change(saving: Saving) -> str:
    if saving.low is None or saving.high is None:
        return f"{-saving.mean:+.0%}"
    return f"{-saving.mean:+.0%} ({-100 * saving.high:+.0f} to {-100 * saving.low:+.0f})"


def _results(results: Results) -> str:
    if results.verdict == "close" and results.distance is not None:
        if results.distance > max(CLOSE.values()):
            return f"{results.of} within its own scatter"
        return f"{results.of} within {max(results.distance, 0.001):.1%}"
    return f"{results.verdict} {results.of}"


def _row(trial: Trial, follows: bool) -> list[str]:
    name = f"{'+ ' if follows else ''}{trial.remedy}"
    if (trial.problem and trial.failed) or not trial.saving or trial.seconds is None:
        return [name, "", f"dropped: {trial.problem or 'interrupted'}"]
    seconds = duration(trial.seconds) + (" to start" if trial.remedy.shortens_start_up else "")
    predicted = "" if trial.predicted is None else f"   predicted {-trial.predicted:+.0%}"
    if trial.failed:
        return [name, seconds, "no gain" + predicted]
    if not trial.kept:
        return [name, seconds, f"{_change(trial.saving)}{predicted}   not kept: {trial.problem or 'interrupted'}"]
    remarks = [_results(trial.results)]
    if trial.remedy.changes and trial.results.verdict != "same":
        remarks.append(f"changes {trial.remedy.changes}")
    if trial.once_seconds:
        remarks.append(f"costs {duration(trial.once_seconds)} once, and pays after {trial.pays_after_steps:,} steps")
    return [name, seconds, f"{_change(trial.saving)}{predicted}   {'; '.join(remarks)}"]


def _table(experiment: Experiment) -> list[str]:
    plan, step = experiment.plan, experiment.mean_step(experiment.baseline)
    unit = f"for {plan.clock}, over {plan.steps:,} of them" if plan.clock else "for the whole program"
    rows = [["As it is", duration(step), unit]] if step else []
    for index, trial in enumerate(experiment.trials):
        rows.append(_row(trial, follows=any(earlier.kept for earlier in experiment.trials[:index])))
    names, times = (max((len(row[column]) for row in rows), default=0) for column in (0, 1))
    return [f"{name:{names}}   {seconds:>{times}}   {rest}" for name, seconds, rest in rows]


def _place(file: str | None, line: int | None) -> str:
    if file is None:
        return ""
    near = os.path.relpath(file)
    return f"{file if near.startswith('..') else near}{f':{line}' if line else ''}   "


def _to_keep(experiment: Experiment, command: Sequence[str]) -> list[str]:
    saving = experiment.saving()
    if saving is None:
        return ["No remedy was shown to gain."] if experiment.trials else []
    kept = [trial for trial in experiment.trials if trial.remedy in experiment.best.remedies]
    only_start_up = all(trial.remedy.shortens_start_up for trial in kept)
    gain = "It starts sooner" if only_start_up else f"{1 / (1 - saving.mean):.2f} times as fast"
    return [
        f"{gain}. To keep it:",
        *(f"  {_place(edit.file, edit.line)}{edit.text}" for trial in kept for edit in trial.edits()),
        "Or, with no edit:",
        f"  gpuwhy run --apply {','.join(map(str, experiment.best.remedies))} -- {shlex.join(command)}",
    ]


def _why_left(experiment: Experiment, finding: Finding) -> str:
    offered = {remedy.name: remedy for remedy, _ in experiment.offers(finding)}
    trials = [trial for trial in experiment.trials if trial.remedy.name in offered]
    labels = {
        "Not tried ({})": [remedy for remedy in offered.values() if experiment.is_untried(remedy)],
        "Undecided ({})": [trial.remedy for trial in trials if not trial.kept and not trial.failed],
        "Not cured by {}": [trial.remedy for trial in trials if trial.failed],
    }
    for label, remedies in labels.items():
        if remedies:
            return label.format(", ".join(map(str, remedies)))
    return "Needs an edit"


def _left(experiment: Experiment) -> list[str]:
    lines = []
    for finding in experiment.report["findings"]:
        where = finding["where"] or {}
        saves = f" About {finding['saving']:.0%} is predicted." if finding["saving"] else ""
        lines += [
            f"{_why_left(experiment, finding)}: {finding['headline']}{saves}",
            f"  {_place(where.get('file'), where.get('line'))}{finding['advice']}",
        ]
    if experiment.out_of_time:
        lines.append("The time ran out. --time gives it more.")
    elif not lines and not experiment.trials:
        lines.append("There is no finding, and so nothing to try. `gpuwhy run` shows where the time goes.")
    return lines


def as_text(experiment: Experiment, command: Sequence[str]) -> str:
    parts = (_table(experiment), _to_keep(experiment, command), _left(experiment))
    return "\n\n".join("\n".join(map(printable, lines)) for lines in parts if lines)
