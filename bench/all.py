"""Measures all that the manual claims on a GPU, from a built wheel. Needs nvcc, pytest, and what tests/gpu imports.

    python bench/all.py dist/gpuwhy-*-abi3-*.whl                  # every part, in about an hour
    python bench/all.py dist/gpuwhy-*-abi3-*.whl field overhead   # only those

The wheel is installed into a temporary folder. Each part's output is kept, under the wheel's hash and the machine's
versions, beside its recordings. A part that fails or misses a target does not stop the others.
"""

import argparse
import hashlib
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TESTS = "-m pytest -q -s -m gpu"

# The arguments of each run of Python. The realistic programs come first.
PARTS = {
    "field": ["bench/score.py field busy --keep {keep}/score {measure}"],
    "phases": ["bench/phases/score.py --keep {keep}/phases"],
    "memory": ["bench/memory.py --keep {keep}/memory"],
    "try": [
        "bench/trials.py --first --keep {keep}/try {measure}",
        "bench/trials.py --whole review_trainer",
        "bench/trials.py --useless small_dataset",
    ],
    "capture": ["bench/capture.py verdicts --keep {keep}/capture", "bench/capture.py cost --seconds 8"],
    "planted": ["bench/score.py planted more --keep {keep}/score {measure}"],
    "cured": ["bench/score.py planted --cured --keep {keep}/score"],
    "overhead": ["bench/paired.py", "bench/hooks.py", "bench/graphs.py", "bench/after_record.py"],
    "peers": ["bench/overhead.py", "bench/launches.py", "bench/watch_cpu.py"],
    "alone": [f"{TESTS} tests/gpu/test_alone.py"],
    "safety": [f"{TESTS} tests/gpu --ignore tests/gpu/test_alone.py"],
}


def install(wheel: Path, folder: str) -> dict[str, str]:
    """Gives the environment in which that wheel's gpuwhy comes before any other."""
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-index", "--no-deps", "--root-user-action", "ignore"]
    subprocess.check_call([*pip, "--target", folder, wheel])
    first = {"PATH": f"{folder}/bin", "PYTHONPATH": folder}
    paths = {name: os.pathsep.join(filter(None, [path, os.environ.get(name)])) for name, path in first.items()}
    return os.environ | paths | {"PYTHONUNBUFFERED": "1"}


def describe(wheel: Path) -> str:
    gpus = subprocess.check_output(
        ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"], text=True
    )
    return f"{wheel.name}, SHA-256 {hashlib.sha256(wheel.read_bytes()).hexdigest()[:16]}\n{gpus}"


def run_part(commands: list[str], env: dict[str, str], heading: str, log: Path) -> bool:
    passed = True
    with log.open("w") as kept:
        kept.write(heading)
        for command in commands:
            print(f"\n$ python {command}", file=kept)
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            with subprocess.Popen(
                [sys.executable, *shlex.split(command)], cwd=ROOT, env=env, text=True, **pipes
            ) as run:  # type: ignore[call-overload]
                for line in run.stdout:
                    for file in (kept, sys.stdout):
                        print(line, end="", file=file, flush=True)
            passed &= run.returncode == 0
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--keep", type=Path, default=ROOT / "build/all", help="the folder for the results")
    parser.add_argument("--listed-savings", action="store_true", help="do not time each program's fix on this machine")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part named {', '.join(sorted(unknown))}")
    options.keep.mkdir(parents=True, exist_ok=True)
    words = {"keep": shlex.quote(str(options.keep.resolve())), "measure": "" if options.listed_savings else "--measure"}

    heading, results = describe(options.wheel), {}
    print(heading, end="")
    with tempfile.TemporaryDirectory() as folder:
        env = install(options.wheel, folder)
        for name in options.parts or PARTS:
            print(f"\n== {name}", flush=True)
            began = time.monotonic()
            commands = [command.format(**words) for command in PARTS[name]]
            results[name] = run_part(commands, env, heading, options.keep / f"{name}.txt"), time.monotonic() - began
    print()
    for name, (passed, seconds) in results.items():
        print(f"{name:10} {'ok' if passed else 'FAILED OR MISSED':18} {seconds:5.0f} s")
    return int(not all(passed for passed, _ in results.values()))


if __name__ == "__main__":
    sys.exit(main())
