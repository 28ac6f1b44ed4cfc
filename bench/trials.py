"""Scores `gpuwhy try` on unedited programs, against what their own --fixed saves. Needs a GPU and PyTorch."""

import argparse
import json
import os
import random
import shlex
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from fractions import Fraction
from pathlib import Path

from score import LISTS, SHARED_CODE, Case, Runner, running

# What each program's own --fixed saved on an H200.
SAVINGS = {"review_trainer": 0.835, "small_dataset": 0.408, "speech_frames": 0.984, "lora_finetune": 0.374}
SAVINGS |= {"vit_finetune": 0.719, "reward_scoring": 0.367, "long_context": 0.702, "landcover_amp": 0.564}
SAVINGS |= {"full_finetune": 0.301}
ENOUGH, MOST_PROGRAMS = 0.8, Fraction(8, 9)
RUNS, DEALS, MOST_FALSE_GAINS = 14, 20_000, 1 / 50
START_UP, MOST_SECONDS = 11, 180
"""The first is to the end of the third step, so that the program takes at least 10 s to start."""


def run_try(command: list[str], first_only: bool) -> bytes:
    """On an interrupt `try` reports what it has proved so far. It diagnoses again only once it has kept a remedy."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=os.environ | SHARED_CODE, **pipes) as process:  # type: ignore[call-overload]
        if first_only and any(b"diagnosing it with" in line for line in process.stderr):
            process.send_signal(signal.SIGTERM)
        written, said = process.communicate()
    return bytes(written) or sys.exit(said.decode())


def false_gains(case: Case, scratch: Path) -> float:
    """How often one unchanged program beats itself. Its real runs are dealt to two sides, and judged after each one."""
    from gpuwhy._try.comparison import Decision, compare

    runner = Runner([], scratch)
    times = [runner.steady_seconds(case, fixed=False) for _ in range(RUNS)]
    print(f"{case.name}'s runs take, in seconds:", *times)
    gains = 0
    for _ in range(DEALS):
        dealt = random.sample(times, RUNS)
        looks = (compare(dealt[0:count:2], dealt[1:count:2]).decision for count in range(2, RUNS + 1))
        gains += next(decision for decision in looks if decision is not Decision.MORE_RUNS) is Decision.GAIN
    return gains / DEALS


def seconds_to_warm_up(case: Case) -> float:
    began = time.monotonic()
    with running([sys.executable, case.file], SHARED_CODE | {"LONGER": "2"}, "warm"):
        return time.monotonic() - began


def seconds_for_all_trials(case: Case) -> float:
    """Prints the report of a `try` that is left to finish. A `python` that first sleeps lengthens the start-up."""
    delay = max(0.0, START_UP - min(seconds_to_warm_up(case) for _ in range(2)))
    file = Path(case.file)
    with tempfile.TemporaryDirectory() as folder:
        python = Path(folder, "python")
        python.write_text(f'#!/bin/sh\nsleep {delay}\nexec {shlex.quote(sys.executable)} "$@"\n')
        python.chmod(0o700)
        env = os.environ | SHARED_CODE | {"PATH": os.pathsep.join([folder, os.environ["PATH"]])}
        began = time.monotonic()
        subprocess.check_call(["gpuwhy", "try", "--", "python", file.name], cwd=file.parent, env=env)
        took = time.monotonic() - began
    print(f"{case.name}, with each start delayed by {delay:.1f} s, took {took:.0f} s")
    return took


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(SAVINGS), help="programs of tests/gpu/field")
    parser.add_argument("--keep", type=Path, default=Path("build/trials"), help="the folder for the JSON")
    parser.add_argument("--time", help="for `gpuwhy try`")
    parser.add_argument(
        "--first", action="store_true", help="stop each program's trials at the first remedy that is kept"
    )
    parser.add_argument("--measure", action="store_true", help="first time each program and its fix on this machine")
    parser.add_argument("--useless", action="store_true", help="instead, see how often no change is called a gain")
    parser.add_argument("--whole", action="store_true", help="instead, time all of `try` with a start-up of 10 s")
    options = parser.parse_args()
    options.keep.mkdir(parents=True, exist_ok=True)

    cases = {name: Case(name, str(LISTS["field"].with_name(f"{name}.py"))) for name in options.names}
    if options.whole:
        return int(max(map(seconds_for_all_trials, cases.values())) > MOST_SECONDS)
    if options.useless:
        worst = max(false_gains(case, options.keep) for case in cases.values())
        print(f"a remedy that does nothing is called a gain in {worst:.2%} of {DEALS} comparisons")
        return int(worst > MOST_FALSE_GAINS)

    reached, errors = 0, []
    for name, case in cases.items():
        truth = Runner([], options.keep).true_saving(case) if options.measure else SAVINGS[name]
        began = time.monotonic()
        limit = ["--time", options.time] if options.time else []
        command = ["gpuwhy", "try", "--json", *limit, "--", sys.executable, case.file]
        written = run_try(command, options.first)
        (options.keep / f"{name}.json").write_bytes(written)
        report = json.loads(written)
        reached += report["saving"] >= ENOUGH * truth
        timed = [trial for trial in report["trials"] if trial["predicted"] is not None and trial["saving"] is not None]
        errors += [abs(trial["saving"] - trial["predicted"]) for trial in timed]
        kept = ",".join(report["remedies"]) or "nothing"
        print(
            f"{name:16} {report['saving']:4.0%} of {truth:4.0%} in {time.monotonic() - began:3.0f} s: {kept}",
            flush=True,
        )
    print(f"{reached}/{len(options.names)} reach {ENOUGH:.0%} of their own fix")
    if errors:
        print(f"predictions miss by a median of {100 * statistics.median(errors):.1f} points, in {len(errors)} trials")
    return int(reached < MOST_PROGRAMS * len(options.names))


if __name__ == "__main__":
    sys.exit(main())
