"""Scores what gpuwhy says of memory, on the programs of tests/gpu/memory and tests/gpu/field. Needs a GPU and nvcc.

`failures` checks the cause, the kind and the line. `batches` finds the largest batch that runs, each in a new process.
`peaks` compares with torch.cuda.max_memory_allocated().
"""

import argparse
import contextlib
import json
import multiprocessing
import os
import runpy
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from score import SHARED_CODE

GPU_TESTS = Path(__file__).resolve().parents[1] / "tests" / "gpu"
PROGRAMS = GPU_TESTS / "memory"
WITH_PEAK = """
import os, runpy, sys, torch
sys.argv, sys.path[0] = sys.argv[1:], os.path.dirname(sys.argv[1])
runpy.run_path(sys.argv[0], run_name="__main__")
print(torch.cuda.max_memory_allocated())
"""

Json = dict[str, Any]
Result = tuple[bool, str]


class Scorer:
    def __init__(self, folder: Path, rescore: bool) -> None:
        self.folder, self.rescore = folder, rescore

    def run(self, name: str, *command: str | Path) -> str:
        """The last line that it prints, which is kept for scoring again."""
        kept = self.folder / f"{name}.out"
        if not self.rescore:
            with kept.open("w") as output, kept.with_suffix(".err").open("w") as errors:
                subprocess.run(command, stdout=output, stderr=errors, timeout=300)
        return "".join(kept.read_text().splitlines()[-1:])

    def record(self, name: str, *command: str | Path) -> tuple[Json, str]:
        path = self.folder / f"{name}.gpuwhy"
        printed = self.run(name, "gpuwhy", "run", "--force", "-o", path, "--", *command)
        return json.loads(subprocess.check_output(["gpuwhy", "report", "--json", path])), printed

    def failure(self, case: Json) -> Result:
        source = PROGRAMS / case["file"]
        command: list[str | Path] = [sys.executable, source]
        if source.suffix == ".cu":
            command = [self.folder.resolve() / source.stem]
            self.run(f"{case['name']}-build", "nvcc", "-O2", "-g", "-lineinfo", "-arch=native", source, "-o", *command)
        findings = self.record(case["name"], *command)[0]["findings"]
        found = next((finding for finding in findings if "memory" in finding["cause"]), None)
        if found is None:
            return case["cause"] is None, "no finding on memory"
        kind = found["remedy"]["parameters"].get("kind") if found["cause"] == "out-of-memory" else "growth"
        where = found["where"] or {}
        line = where.get("line") if Path(where.get("file") or "").name == source.name else None
        leads = found is findings[0] or found["cause"] != "out-of-memory"
        right = (found["cause"], kind) == (case["cause"], case["kind"]) and line in case["lines"] and leads
        return right, f"{found['cause']}, {kind}, line {line} (true: {case['kind']}, {case['lines']})"

    def batch(self, case: Json) -> Result:
        source = PROGRAMS / case["file"]
        factor = self.record(case["name"], sys.executable, source)[0]["processes"][0]["batch_factor"]
        largest = int(self.run(f"{case['name']}-largest", sys.executable, __file__, "--search", case["name"]))
        said = int((factor or 0) * case["batch"])
        return 0.9 * largest <= said <= largest, f"{said} of {largest}, {said / largest - 1:+.1%}"

    def peak(self, case: Json) -> Result:
        report, printed = self.record(case["name"], sys.executable, "-c", WITH_PEAK, case["path"])
        process = max(report["processes"], key=lambda process: process["framework_peak_bytes"] or 0)
        peak = process["framework_peak_bytes"] or 0
        error = peak / int(printed) - 1
        share = sum(row["bytes"] for row in process["memory_holders"] or [] if row["where"]) / int(printed)
        return abs(error) <= 0.01 and share >= 0.95, f"{error:+.2%} off; {share:.1%} has a part and a line"


def try_batch(source: str, batch: int) -> None:
    sys.argv, sys.path[0] = [source, "--batch", str(batch)], os.path.dirname(source)
    runpy.run_path(source, run_name="__main__")


def largest_batch(case: Json) -> int:
    """Each trial is forked from a process that has imported the libraries, and has not started CUDA."""
    source = PROGRAMS / case["file"]
    for line in source.read_text().splitlines():
        if line.startswith(("import torch", "from torch", "import transformers", "from transformers")):
            with contextlib.suppress(SyntaxError):
                exec(line, {})

    def runs(batch: int) -> bool:
        trial = multiprocessing.get_context("fork").Process(target=try_batch, args=(str(source), batch))
        trial.start()
        trial.join()
        print(batch, "runs" if trial.exitcode == 0 else "fails", flush=True)
        return trial.exitcode == 0

    low: int = case["batch"]
    high = 16 * low
    while high - low > max(1, low // 100):
        middle = max(round((low * high) ** 0.5), low + 1)
        low, high = (middle, high) if runs(middle) else (low, middle)
    return low


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="cases, or any of failures, batches and peaks; by default all")
    parser.add_argument("--keep", type=Path, default=Path("build/memory"), help="the folder for the recordings")
    parser.add_argument("--rescore", action="store_true", help="grade the kept recordings; needs no GPU")
    parser.add_argument("--search", help=argparse.SUPPRESS)
    options = parser.parse_args()
    lists = json.loads((PROGRAMS / "cases.json").read_text())
    if options.search:
        print(largest_batch(next(case for case in lists["batches"] if case["name"] == options.search)))
        return 0

    os.environ.update(SHARED_CODE)
    options.keep.mkdir(parents=True, exist_ok=True)
    scorer = Scorer(options.keep, options.rescore)
    field = [path for path in sorted((GPU_TESTS / "field").glob("*.py")) if "\nimport torch" in path.read_text()]
    lists["peaks"] = [{"name": path.stem, "path": path} for path in field]
    groups: list[tuple[str, Callable[[Json], Result], int]] = [
        ("failures", scorer.failure, 14),
        ("batches", scorer.batch, 5),
        ("peaks", scorer.peak, 3),
    ]
    failed = False
    for group, grade, at_once in groups:
        cases = [case for case in lists[group] if not options.names or {group, case["name"]} & set(options.names)]
        if not cases:
            continue
        with ThreadPoolExecutor(at_once) as pool:
            futures = {case["name"]: pool.submit(grade, case) for case in cases if not case.get("alone")}
        results = {name: future.result() for name, future in futures.items()}
        results |= {case["name"]: grade(case) for case in cases if case.get("alone")}
        for name, (right, said) in results.items():
            print(f"{name:24} {'ok' if right else 'MISSED':8} {said}")
        print(f"{group} {sum(right for right, _ in results.values())}/{len(results)}", flush=True)
        failed |= not all(right for right, _ in results.values())
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
