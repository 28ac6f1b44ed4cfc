"""What `gpuwhy capture` finds and costs. Needs a GPU, nvcc, PyTorch and JAX.

verdicts  Long versions of programs whose cause is known, each captured by samples alone and then with a trace.
cost      The time to the verdict, the job's longest pause, and its pace afterwards.
"""

import argparse
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from score import CASES, LISTS, SHARED_CODE, Case, Job, Report, Runner, listed_cases, running

# The first cause that `gpuwhy run` gives each.
FIELD = {"review_trainer": "input", "small_dataset": "input", "speech_frames": "compile", "lora_finetune": "alloc"}
FIELD |= {"flax_denoiser": "launch-bound", "detect_frames": "launch-bound"}
OTHERS = ["slow_loader", "agent", "checkpoint", "host_gap", "item_sync", "vit_finetune", "long_context"]
BY_SAMPLES = {"input", "host-compute", "host-wait", "compile", "cpu-starved"}
ENDLESS = CASES.parent / "programs" / "endless.py"
TURN_SECONDS = 0.05


def known_cases() -> list[Case]:
    in_field = [Case(name, str(LISTS["field"].with_name(f"{name}.py")), cause) for name, cause in FIELD.items()]
    return listed_cases([]) + in_field


def capture(job: Job, *flags: object) -> Report:
    command = ["gpuwhy", "capture", str(job.pid), "--json", *map(str, flags)]
    report: Report = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))
    return report


def record(case: Case, programs: Path, keep: Path, seconds: float) -> None:
    command = [sys.executable, case.file] if case.file.endswith(".py") else [str(programs / Path(case.file).stem)]
    with running([*command, *case.args], SHARED_CODE | case.env | {"LONGER": "1000"}, "warm") as job:
        for trace in ("off", "auto"):
            capture(job, "--trace", trace, "--duration", seconds, "--force", "-o", keep / f"{case.name}-{trace}.gpuwhy")


def first_finding(path: Path) -> tuple[str | None, str]:
    findings = json.loads(subprocess.check_output(["gpuwhy", "report", "--json", path]))["findings"]
    if not findings or findings[0]["cause"] == "underused":
        return None, "-"
    first = findings[0]
    return first["cause"], f"{first['cause']} line {(first['where'] or {}).get('line')} {first['saving'] or 0:.0%}"


def grade(cases: list[Case], keep: Path) -> None:
    traced = right = wrong = 0
    for case in cases:
        (sampled, by_samples), (cause, by_trace) = (
            first_finding(keep / f"{case.name}-{m}.gpuwhy") for m in ("off", "auto")
        )
        traced += cause == case.cause
        right += sampled == case.cause and sampled in BY_SAMPLES
        wrong += sampled not in (None, case.cause, case.also)
        print(f"{case.name:20} {case.cause or 'healthy':18} traced: {by_trace:34} sampled: {by_samples}")
    namable = sum(case.cause in BY_SAMPLES for case in cases)
    print(f"with a trace {traced}/{len(cases)}; by samples {right}/{namable} right, and {wrong} of all wrong")


def step_lengths(job: Job) -> list[float]:
    assert job.stdin
    assert job.stdout
    job.stdin.write("\n")
    job.stdin.flush()
    lengths: list[float] = json.loads(job.stdout.readline())
    return lengths


def pace_against(job: Job, twin: Job, seconds: float) -> float:
    """The host's pace drifts by more than is to be settled, so two jobs take turns. Both are left stopped."""
    ratios = []
    for _ in range(int(seconds / TURN_SECONDS / 2)):
        medians = []
        for each in (job, twin):
            os.killpg(each.pid, signal.SIGCONT)
            step_lengths(each)
            time.sleep(TURN_SECONDS)
            medians.append(statistics.median(step_lengths(each)))
            os.killpg(each.pid, signal.SIGSTOP)
        ratios.append(medians[0] / medians[1])
    return statistics.median(ratios)


def cost(kind: str, seconds: float) -> None:
    command = ["taskset", "-c", "0-3", sys.executable, str(ENDLESS), kind]
    with running(command, {}, "") as twin, running(command, {}, "ready") as job:
        assert twin.stdout
        twin.stdout.readline()
        before = pace_against(job, twin, seconds)
        os.killpg(job.pid, signal.SIGCONT)
        step_lengths(job)
        time.sleep(1)
        usual, began = step_lengths(job), time.monotonic()
        kernels = capture(job)["devices"][0]["kernels"]
        took, during = time.monotonic() - began, step_lengths(job)
        change = pace_against(job, twin, seconds) / before - 1
    print(f"{kind:8} verdict on {kernels} kernels after {took:.1f} s; pace afterwards {change:+.1%}; ", end="")
    print(f"longest step {max(during) * 1e3:.0f} ms, against {max(usual) * 1e3:.0f} ms", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["verdicts", "cost"])
    parser.add_argument("names", nargs="*", help="cases of score.py; or for the cost, eager, graphs and jax")
    parser.add_argument("--seconds", type=float, default=4, help="of each capture, or of each measure of the pace")
    parser.add_argument("--keep", type=Path, default=Path("build/capture"), help="the folder for the recordings")
    parser.add_argument("--rescore", action="store_true", help="grade the kept recordings; needs no GPU")
    options = parser.parse_args()
    if options.part == "cost":
        for kind in options.names or ["eager", "graphs", "jax"]:
            cost(kind, options.seconds)
        return
    cases = [case for case in known_cases() if case.name in (options.names or [*FIELD, *OTHERS])]
    options.keep.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as programs:
        Runner([] if options.rescore else cases, Path(programs))
        for case in [] if options.rescore else cases:
            record(case, Path(programs), options.keep, options.seconds)
    grade(cases, options.keep)


if __name__ == "__main__":
    main()
