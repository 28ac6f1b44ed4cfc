"""How `gpuwhy report` and the recorder grow with the length of a run. Needs `./dev build`, and no GPU."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TOOLS = ROOT / "build" / "dev" / "tests"

# Steps of 2 s, of which three in each minute are traced.
WINDOWED = ["prepare_ms=1990", "kernels=100", "traced=3", "untraced=27"]
RECORDINGS = {
    "1 million operations": ["steps=1000", "kernels=999"],
    "10 million operations": ["steps=10000", "kernels=999"],
    "a day in windows": ["steps=43200", *WINDOWED],
    "a week in windows": ["steps=302400", *WINDOWED],
}

# It prints the peak memory of its parent, the recorder, before that starts on the verdict.
LAUNCHER = """
import os, sys, time, fakecuda as cuda
cuda.init()
end = time.monotonic() + float(sys.argv[1])
while time.monotonic() < end:
    cuda.free(cuda.allocate(1024))
    for _ in range(50):
        cuda.launch("step", 1)
    time.sleep(0.001)
print(open(f"/proc/{os.getppid()}/status").read().split("VmHWM:")[1].split()[0])
"""


def cost(command: list[str]) -> tuple[float, float]:
    """Its seconds of CPU, and its peak megabytes."""
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{command} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3


def recorder_megabytes(gpuwhy: str, path: str, seconds: int) -> float:
    """On the fake driver, with samples 20 times and windows 60 times as frequent as by default."""
    fakes = TOOLS / "fakes"
    env = os.environ | {
        "LD_LIBRARY_PATH": f"{fakes / 'cuda'}:{fakes / 'nvml'}",
        "GPUWHY_CUPTI": str(fakes / "cupti"),
        "PYTHONPATH": str(ROOT / "tests" / "e2e"),
    }
    flags = ["--force", "-o", path, "--interval", "5ms", "--trace-first", "1", "--trace-every", "1", "--overhead", "10"]
    command = [gpuwhy, "run", *flags, "--", sys.executable, "-c", LAUNCHER, str(seconds)]
    return int(subprocess.run(command, env=env, capture_output=True, check=True).stdout) / 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpuwhy", default="gpuwhy", help="an optimized build")
    gpuwhy = parser.parse_args().gpuwhy
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/out.gpuwhy"
        print("| Recording | File | `report`: CPU time | Peak memory |\n|---|---|---|---|")
        for name, settings in RECORDINGS.items():
            subprocess.check_call([TOOLS / "synthesize", path, *settings])
            seconds, megabytes = cost([gpuwhy, "report", path])
            print(
                f"| {name} | {os.path.getsize(path) / 1e6:.0f} MB | {seconds:.2f} s | {megabytes:.0f} MB |", flush=True
            )
        for seconds in (10, 100):
            print(f"The recorder's peak after {seconds} s: {recorder_megabytes(gpuwhy, path, seconds):.1f} MB")


if __name__ == "__main__":
    main()
