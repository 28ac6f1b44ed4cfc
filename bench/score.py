"""Scores the diagnosis on the programs in tests/gpu, whose faults are known. Needs a GPU, nvcc and PyTorch.

Each program prints how long its loop took, loses its fault with --fixed, and marks the lines that may be blamed.
"""

import argparse
import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

CASES = Path(__file__).resolve().parents[1] / "tests" / "gpu" / "cases"
LISTS = {
    "planted": CASES / "planted.json",
    "more": CASES / "more.json",
    "field": CASES.parent / "field" / "cases.json",
    "busy": CASES.parent / "busy" / "cases.json",
}
SHARED_CODE = {
    "PYTHONPATH": os.pathsep.join(
        [str(CASES), str(CASES.parent / "field"), *filter(None, [os.environ.get("PYTHONPATH")])]
    )
}

# Savings of host-bound programs move by about this much from one machine to the next.
CLOSE_ENOUGH = 0.15
GPU_BOUND = {"tolerance": 0.10}

Report = dict[str, Any]
Job = subprocess.Popen[str]


@dataclass
class Case:
    name: str
    file: str
    cause: str | None = None  # None for a healthy program.
    also: str | None = None  # A second fault, which --fixed leaves in.
    saving: float | None = None
    peak_bytes: int | None = None
    no_line: bool = False
    story: str = ""
    tolerance: float = CLOSE_ENOUGH
    args: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)

    def marked_lines(self) -> set[int]:
        lines = [] if self.no_line else Path(self.file).read_text().splitlines()
        return {index + 1 for index, line in enumerate(lines) if line.endswith(" planted")}


def listed_cases(names: list[str]) -> list[Case]:
    """Those of these names or in these lists; with none, all."""
    return [
        Case(**entry | {"file": str(listing.parent / entry["file"])} | (GPU_BOUND if name in ("field", "busy") else {}))
        for name, listing in LISTS.items()
        for entry in json.loads(listing.read_text())
        if not names or {entry["name"], name} & set(names)
    ]


@contextlib.contextmanager
def running(command: list[str], env: dict[str, str], ready: str) -> Iterator[Job]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=os.environ | env, text=True, start_new_session=True, **pipes) as job:  # type: ignore[call-overload]
        try:
            if not ready or f"{ready}\n" in job.stdout:
                yield job
            else:
                sys.exit(f"{command} ended early")
        finally:
            os.killpg(job.pid, signal.SIGKILL)


class Runner:
    def __init__(self, cases: list[Case], scratch: Path) -> None:
        self.scratch = scratch
        with ThreadPoolExecutor() as pool:
            list(pool.map(self.compile, {case.file for case in cases if case.file.endswith(".cu")}))

    def compile(self, file: str) -> None:
        flags = ["-O2", "-g", "-std=c++17", "-arch=native", f"-I{CASES}", "-lcuda"]
        subprocess.check_call(["nvcc", file, "-o", self.scratch / Path(file).stem, *flags])

    def run(self, case: Case, fixed: bool, recording: Path | None = None) -> str:
        python = case.file.endswith(".py")
        command = [sys.executable, case.file] if python else [str(self.scratch / Path(case.file).stem)]
        tool = ["gpuwhy", "run", "--force", "-o", str(recording), "--"] if recording else []
        command = [*tool, *command, *case.args, *(["--fixed"] if fixed else [])]
        env = {**os.environ, **SHARED_CODE, **({} if fixed else case.env)}
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        if done.returncode != 0:
            raise RuntimeError(f"status {done.returncode}: {done.stderr[-1000:]}")
        return done.stdout

    def steady_seconds(self, case: Case, fixed: bool) -> float:
        """By the program's own timer, with nothing attached."""
        return float(self.run(case, fixed).split("steady_s=")[1].split()[0])

    def true_saving(self, case: Case) -> float:
        faulty, fixed = (self.steady_seconds(case, fixed) for fixed in (False, True))
        return round(1 - fixed / faulty, 3)


def grade(case: Case, report: Report) -> dict[str, bool]:
    if case.peak_bytes is not None:
        return {"peak": case.peak_bytes in [process["peak_allocated_bytes"] for process in report["processes"]]}
    findings = report["findings"]
    if case.cause is None:
        return {"cause": not findings and any(device["kernels"] for device in report["devices"])}

    # Of two faults, either may come first.
    leading = {finding["cause"]: finding for finding in findings[: 2 if case.also else 1]}
    grades = {"cause": set(leading) == {case.cause, case.also or case.cause}}
    finding = leading.get(case.cause, {})
    if lines := case.marked_lines():
        where = finding.get("where") or {}
        grades["line"] = Path(where.get("file") or "").name == Path(case.file).name and where["line"] in lines
    if case.saving is not None:
        grades["saving"] = finding.get("saving") is not None and abs(finding["saving"] - case.saving) <= case.tolerance
    return grades


def grade_cure(case: Case, report: Report) -> dict[str, bool]:
    gone = all(finding["cause"] != case.cause for finding in report["findings"])
    return {"cured": gone and any(device["busy_ns"] for device in report["devices"])}


def describe(case: Case, report: Report) -> str:
    said = [
        f"{finding['cause']} line {(finding['where'] or {}).get('line')} saves {finding['saving'] or 0:.2f}"
        for finding in report["findings"]
    ]
    return f"{'; '.join(said) or 'no finding'}" + (f" (true: {case.saving})" if case.saving is not None else "")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", help="cases, or the lists `planted`, `more`, `field` and `busy`; by default all"
    )
    parser.add_argument("--keep", type=Path, default=Path("build/score"), help="the folder for the recordings")
    parser.add_argument("--rescore", action="store_true", help="grade the kept recordings; needs no GPU")
    parser.add_argument("--measure", action="store_true", help="first time each program and its fix on this machine")
    parser.add_argument("--cured", action="store_true", help="record the fixed programs, whose cause must be gone")
    options = parser.parse_args()

    cases = listed_cases(options.names)
    cases = [case for case in cases if case.saving is not None or not options.cured]
    if not cases:
        parser.error("no case has such a name")
    options.keep.mkdir(parents=True, exist_ok=True)
    savings_file = options.keep / "savings.json"
    savings = json.loads(savings_file.read_text()) if savings_file.exists() else {}

    totals: dict[str, list[bool]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        runner = Runner([] if options.rescore else cases, Path(scratch))
        for case in cases:
            recording = options.keep / f"{case.name}{'-fixed' if options.cured else ''}.gpuwhy"
            try:
                if options.measure and case.saving is not None:
                    savings[case.name] = runner.true_saving(case)
                    savings_file.write_text(json.dumps(savings))
                case.saving = savings.get(case.name, case.saving)
                if not options.rescore:
                    runner.run(case, options.cured, recording)
                report = json.loads(subprocess.check_output(["gpuwhy", "report", "--json", recording]))
                grades, said = (grade_cure if options.cured else grade)(case, report), describe(case, report)
            except (RuntimeError, subprocess.CalledProcessError) as error:
                grades, said = {"ran": False}, str(error)
            for check, passed in grades.items():
                totals[check].append(passed)
            missed = [check for check, passed in grades.items() if not passed]
            print(f"{case.name:20} {'MISSED ' + ', '.join(missed) if missed else 'ok':28} {said}", flush=True)
    print(", ".join(f"{check} {sum(results)}/{len(results)}" for check, results in totals.items()))
    return 0 if all(all(results) for results in totals.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
