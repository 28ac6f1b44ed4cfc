"""How `gpuwhy report` and `gpuwhy fleet` grow with the ranks of a simulated job.

    .venv/bin/python bench/ranks.py

It needs `./dev build`, for the simulator, and Dask. It fails where ten times the ranks take more than twelve times as
long, or where the coordinator's memory grows with the recordings and not with their summaries.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

BUILD = Path(__file__).resolve().parents[1] / "build" / "dev"
MOST_GROWTH = 12
LATE_RANK = 7


@dataclass
class Measure:
    seconds: float
    cpu_seconds: float
    own_peak_mib: float
    """Of the process itself, without the children that analyse the files."""


def measure(command: list[str | Path], expected: str) -> Measure:
    with tempfile.TemporaryFile() as output:
        before, began, peak = os.times(), time.monotonic(), 0
        process = subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT)
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text().splitlines()
            peak = max([peak, *(int(line.split()[1]) for line in status if line.startswith("VmHWM"))])
            time.sleep(0.005)
        seconds, after = time.monotonic() - began, os.times()
        output.seek(0)
        if expected not in (text := output.read().decode()):
            sys.exit(f"{command[1]} did not find the straggler:\n{text}")
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return Measure(seconds, cpu, peak / 1024)


def mebibytes(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.iterdir()) / 2**20


def run_job(gpuwhy: Path, ranks: int, steps: int, repeats: int) -> dict[str, Measure]:
    with tempfile.TemporaryDirectory() as scratch:
        job = Path(scratch, "job")
        settings = {"ranks": ranks, "steps": steps, "late": LATE_RANK, "late_load_us": 10_000, "skew_ms": 3000}
        settings |= {"drift_ppm": 50, "window": 50, "pause_s": 60}
        subprocess.run([BUILD / "tests" / "simulate_job", job, *(f"{k}={v}" for k, v in settings.items())], check=True)
        runs: dict[str, list[Measure]] = {"report": [], "fleet": []}
        for repeat in range(repeats):
            output = Path(scratch, f"fleet{repeat}")
            runs["report"].append(measure([gpuwhy, "report", job], f"wait for rank {LATE_RANK} "))
            runs["fleet"].append(measure([gpuwhy, "fleet", job, "-o", output], f"rank {LATE_RANK}, input"))
        best = {name: min(measures, key=lambda each: each.seconds) for name, measures in runs.items()}
        for name, each in best.items():
            print(
                f"{name:6} {ranks:5} ranks {steps:6} steps: {each.seconds:6.2f} s, {each.cpu_seconds:6.2f} s of CPU, "
                f"{each.own_peak_mib:4.0f} MiB; files {mebibytes(job):.1f} MiB, "
                f"summaries {mebibytes(output / 'summaries'):.1f} MiB",
                flush=True,
            )
        return best


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gpuwhy", type=Path, default=BUILD / "bin" / "gpuwhy")
    parser.add_argument("--ranks", type=int, default=102, help="of the smaller job")
    parser.add_argument("--repeats", type=int, default=3, help="the fastest counts")
    arguments = parser.parse_args()

    few, many = (run_job(arguments.gpuwhy, arguments.ranks * times, 200, arguments.repeats) for times in (1, 10))
    growth = {name: many[name].seconds / few[name].seconds for name in few}
    print("Ten times the ranks take:", ", ".join(f"{name} {times:.1f} times as long" for name, times in growth.items()))

    # Both fill their summaries, so only a coordinator that held recordings would grow.
    short, long = (run_job(arguments.gpuwhy, 16, steps, 1)["fleet"] for steps in (2_000, 40_000))
    memory = long.own_peak_mib / short.own_peak_mib
    print(f"Recordings twenty times as long take the coordinator {memory:.2f} times the memory")
    return 0 if max(growth.values()) <= MOST_GROWTH and memory <= 1.1 else 1


if __name__ == "__main__":
    sys.exit(main())
