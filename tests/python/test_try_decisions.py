"""What `gpuwhy try` keeps and drops, on runs whose times and losses are scripted."""

import contextlib
import itertools
import json
import math
import random
import re
import time

import pytest
from gpuwhy._guest.clocks import OPTIMIZER
from gpuwhy._try import results, text
from gpuwhy._try.comparison import Decision, compare
from gpuwhy._try.experiment import Experiment
from gpuwhy._try.observation import Observation, Plan

LOSSES = [2.0 - step / 50 + random.Random(step).gauss(0, 0.05) for step in range(40)]


def tell(seen, *events):
    for event in events:
        seen.add(json.dumps(event | {"pid": 1, "rank": 0}).encode())


def observation(step_seconds=0.1, losses=LOSSES, applied=(), once=0.0, kind="loss"):
    seen = Observation(time.monotonic(), frameworks={"torch"}, plan=Plan(OPTIMIZER, len(losses) - 5))
    events = [{"event": "edit", "remedy": name, "site": ["train.py", 3], "text": f"do {name}"} for name in applied]
    for step, loss in enumerate(losses, 1):
        events.append({"event": "step", "clock": OPTIMIZER, "time": seen.began + 5 + once + step * step_seconds})
        events.append({"event": "result", "kind": kind, "values": loss if isinstance(loss, list) else [loss]})
    tell(seen, *events)
    return seen


def finding(remedy, saving=0.5):
    fix = {"name": remedy, "parameters": {}}
    return {
        "cause": "x",
        "saving": saving,
        "remedy": fix,
        "where": None,
        "headline": "Slow.",
        "advice": f"Do {remedy}.",
    }


class Scripted:
    """`run` gives an observation for the names of some remedies, and `findings` what is then found."""

    def __init__(self, run, findings):
        self.run, self.findings, self.order = run, findings, []

    def time(self, remedies, plan, limit):
        self.order.append(",".join(remedy.name for remedy in remedies))
        return self.run([remedy.name for remedy in remedies])

    def diagnose(self, remedies, limit):
        found = map(finding, self.findings([remedy.name for remedy in remedies]))
        return observation(), {"findings": list(found), "notes": [], "once": []}


def conduct(runner, same_numerics=False):
    experiment = Experiment(runner, None, same_numerics, lambda *_: None)
    experiment.conduct()
    return experiment


@pytest.mark.parametrize("scatter", [0.005, 0.03, 0.1])
@pytest.mark.parametrize("drift", [0, 1])
def test_a_remedy_that_does_nothing_is_seldom_called_a_gain(scatter, drift):
    """Runs have a slow tail, and with `drift` the machine's pace wanders from one to the next."""
    rng, pace = random.Random(1), 0.0

    def run(names):
        nonlocal pace
        pace = 0.7 * pace + drift * rng.gauss(0, scatter)
        return observation(0.1 * math.exp(pace + scatter * (rng.gauss(0, 1) + rng.expovariate(1))), LOSSES[:10], names)

    class Short(Scripted):
        def diagnose(self, remedies, limit):
            return observation(losses=LOSSES[:10]), super().diagnose(remedies, limit)[1]

    kept = sum(conduct(Short(run, lambda _: ["fuse-optimizer"])).trials[0].kept for _ in range(600))
    assert kept <= 600 / 50


@pytest.mark.parametrize("slow_pace", [1.1, 1.4])
def test_a_host_with_two_paces_seldom_makes_a_gain_of_nothing(slow_pace):
    rng = random.Random(1)

    def decide():
        runs = [rng.choice([1, slow_pace]) * rng.gauss(1, 0.005) for _ in range(10)]
        looks = (compare(runs[0:count:2], runs[1:count:2]).decision for count in range(2, 11))
        return next(decision for decision in looks if decision is not Decision.MORE_RUNS)

    assert sum(decide() is Decision.GAIN for _ in range(3000)) <= 3000 / 50


def test_a_gain_that_noise_hides_is_shown_and_left_undecided():
    paces = {(): itertools.cycle([0.10, 0.13]), ("freeze-gc",): itertools.cycle([0.08, 0.11])}
    runner = Scripted(lambda names: observation(next(paces[tuple(names)]), applied=names), lambda _: ["freeze-gc"])
    said = text.as_text(conduct(runner), [])
    assert re.search(r"freeze-gc .* -18% \(-\d+ to \+\d+\) .* not kept: its runs vary too much", said)
    assert "Undecided (freeze-gc): Slow." in said


def test_more_of_a_kept_remedy_is_not_called_an_edit():
    rng = random.Random(0)

    def run(names):
        return observation(rng.gauss(0.05 if names else 0.1, 1e-4), applied=names)

    experiment = conduct(Scripted(run, lambda _: ["add-workers"]))
    assert "Needs an edit: Slow." in text.as_text(experiment, [])
    experiment.report["findings"][0]["remedy"]["parameters"]["workers"] = 6
    assert "Not tried (workers=6): Slow." in text.as_text(experiment, [])


def test_the_next_bottleneck_is_found_once_the_first_is_gone():
    rng = random.Random(0)

    def run(names):
        seconds = 0.4 * (0.5 if "workers" in names else 1) * (0.9 if "compile" in names else 1)
        return observation(seconds * rng.gauss(1, 0.002), applied=names, once=30 * ("compile" in names))

    def findings(names):
        return ["remove-sync", *([] if "compile" in names else ["fuse-kernels"] if names else ["add-workers"])]

    runner = Scripted(run, findings)
    experiment = conduct(runner)
    compiling = ["workers,compile", "workers,compile", "workers", "workers,compile", "workers"]
    assert runner.order == ["", "workers", "", "workers", *compiling]
    report = text.as_json(experiment)
    assert report["saving"] == pytest.approx(0.55, abs=0.01)
    workers, compiled = report["trials"]
    assert workers["low"] < 0.5 < workers["high"]
    assert (workers["results"], workers["pays_after_steps"]) == ("same", None)
    assert compiled["pays_after_steps"] == pytest.approx(30 / 0.02, rel=0.1)
    said = text.as_text(experiment, ["python", "my train.py"])
    assert "gpuwhy run --apply workers=4,compile -- python 'my train.py'" in said
    assert "train.py:3   do compile" in said
    assert "Needs an edit: Slow. About 50% is predicted.\n  Do remove-sync." in said


def test_a_trial_that_fails_or_diverges_is_dropped_and_the_rest_go_on():
    rng = random.Random(0)

    def run(names):
        seen = observation(rng.gauss(0.05 if names else 0.1, 1e-4), applied=[] if names == ["freeze-gc"] else names)
        if names == ["autocast"]:
            return observation(0.01, [*LOSSES[:35], *[math.nan] * 5], names)
        seen.problem = {"no-recompute": "ran out of memory"}.get(",".join(names))
        return seen

    found = ["keep-activations", "freeze-gc", "use-half-precision"]
    experiment = conduct(Scripted(run, lambda names: [] if names else found))
    assert [(trial.remedy.name, trial.kept, trial.problem) for trial in experiment.trials] == [
        ("no-recompute", False, "ran out of memory"),
        ("freeze-gc", False, "found nothing to change"),
        ("autocast", False, "changed the loss"),
        ("tf32", True, None),
    ]


def test_a_remedy_that_can_change_results_is_kept_only_where_they_were_compared():
    rng = random.Random(0)

    def run(names):
        return observation(rng.gauss(0.1 / (1 + len(names)), 1e-4), applied=names, kind="neither")

    experiment = conduct(Scripted(run, lambda _: ["fuse-optimizer", "freeze-gc"]))
    assert [(trial.remedy.name, trial.kept) for trial in experiment.trials] == [
        ("fused-optimizer", False),
        ("freeze-gc", True),
    ]
    assert "none to compare" in text.as_text(experiment, ["python"])


def test_one_flag_leaves_out_what_changes_numerics_or_the_order_of_data():
    runner = Scripted(lambda names: observation(applied=names), lambda _: ["add-workers", "allow-tf32", "freeze-gc"])
    experiment = conduct(runner, same_numerics=True)
    assert [trial.remedy.name for trial in experiment.trials] == ["freeze-gc"]
    assert "Not tried (workers=4)" in text.as_text(experiment, ["python"])


SHUFFLED = [2.0 - step / 50 + random.Random(-step - 100).gauss(0, 0.05) for step in range(40)]


@pytest.mark.parametrize(
    ("second_run", "trial", "reorders", "verdict"),
    [
        (LOSSES, LOSSES, False, "same"),
        (LOSSES, [loss * 1.003 for loss in LOSSES], False, "close"),
        (LOSSES, SHUFFLED, True, "close"),
        (LOSSES, SHUFFLED, False, "different"),
        (SHUFFLED, SHUFFLED, False, "close"),
        (LOSSES, [loss + 0.1 for loss in LOSSES], True, "different"),
        (LOSSES, [2.0] * 40, True, "different"),
        (LOSSES, [], True, "unchecked"),
    ],
)
def test_results_are_judged_against_the_baselines_own_scatter(second_run, trial, reorders, verdict):
    baselines = [observation(), observation(losses=second_run)]
    assert results.check(baselines, observation(losses=trial), reorders).verdict == verdict


def test_masked_outputs_must_be_masked_alike():
    masked, unmasked = (observation(losses=[[1.0, last]] * 9, kind="output") for last in (-math.inf, 0.0))
    assert results.check([masked], masked, False).verdict == "same"
    assert results.check([masked], unmasked, False).verdict == "different"


def test_batches_that_were_prepared_during_start_up_are_not_timed():
    seen = Observation(0.0, ahead=16)
    for step in range(30):
        ended = step * 0.01 + max(step - 15, 0) * 0.09
        tell(seen, {"event": "step", "clock": OPTIMIZER, "time": ended})
    assert seen.step_seconds(Plan(OPTIMIZER, 10)) == pytest.approx(0.1)


@pytest.mark.parametrize(("compiling", "step", "once"), [([2, 9], 0.1, 6), (range(5, 15), 3.1, 0.001)])
def test_compiling_counts_once_unless_most_steps_do_it(compiling, step, once):
    seen, now = Observation(0.0), 0.0
    for number in range(15):
        events = [{"event": "compiled", "start": now, "end": now + 3}] if number in compiling else []
        now += 3 * len(events) + 0.1
        tell(seen, *events, {"event": "step", "clock": OPTIMIZER, "time": now})
    plan = Plan(OPTIMIZER, 10)
    assert (seen.step_seconds(plan), seen.once_seconds(plan)) == pytest.approx((step, once))


def test_a_remedy_that_failed_is_named_with_each_finding_that_it_answers():
    rng = random.Random(0)
    found = ["use-graphs", "fuse-kernels", "pin-memory"]
    experiment = conduct(Scripted(lambda names: observation(rng.gauss(0.1, 1e-4), applied=names), lambda _: found))
    labels = [line.partition(":")[0] for line in text.as_text(experiment, []).splitlines() if "Slow." in line]
    assert labels == ["Not cured by compile-graphs, compile", "Not cured by compile", "Needs an edit"]
    upload = finding("pin-memory") | {"remedy": {"name": "pin-memory", "parameters": {"upload": True}}}
    assert [remedy.name for remedy, _ in experiment.offers(upload)] == ["pin-memory"]


@pytest.mark.parametrize("interrupted", [False, True])
def test_a_remedy_whose_trial_was_cut_short_is_not_said_to_have_failed(interrupted, monkeypatch):
    def run(names):
        if names and interrupted:
            raise KeyboardInterrupt
        if names:
            later = time.monotonic() + 3600
            monkeypatch.setattr(time, "monotonic", lambda: later)
        return observation(applied=names)

    experiment = Experiment(Scripted(run, lambda _: ["freeze-gc"]), None, False, lambda *_: None)
    with pytest.raises(KeyboardInterrupt) if interrupted else contextlib.nullcontext():
        experiment.conduct()
    assert "Undecided (freeze-gc): Slow." in text.as_text(experiment, [])


@pytest.mark.parametrize(("run_seconds", "most"), [(20, 180), (22, 180), (40, 396), (120, 1356)])
def test_the_default_time_proves_a_small_gain_and_is_three_minutes_unless_a_run_is_long(run_seconds, most, monkeypatch):
    rng, now = random.Random(0), 0.0
    monkeypatch.setattr(time, "monotonic", lambda: now)

    def run(names):
        nonlocal now
        seen = observation(rng.gauss(0.9 ** len(names), 1e-5), applied=names)
        seen.seconds, now = run_seconds, now + run_seconds
        return seen

    class Timed(Scripted):
        def diagnose(self, remedies, limit):
            return run([]), super().diagnose(remedies, limit)[1]

    experiment = conduct(Timed(run, lambda _: ["freeze-gc", "add-workers", "allow-tf32", "fuse-optimizer"]))
    assert experiment.out_of_time
    assert most - 3 * run_seconds < now <= most
    assert experiment.trials[0].kept
