"""The hardest load on a tracer: empty kernels, back to back. Needs a GPU and nvcc."""

import json
import subprocess
import tempfile
import time
from pathlib import Path

from overhead import HERE, find_nsys


def measure(tool: list[str], program: Path, count: int) -> tuple[float, float, float]:
    """The microseconds for a launch, the program's megabytes, and the seconds from its exit to the tool's."""
    command = [*tool, "sh", "-c", '"$0" "$1" && date +%s.%N', str(program), str(count)]
    done = subprocess.run(command, cwd=program.parent, capture_output=True, text=True)
    ended = time.time()
    each, kilobytes, exited = map(float, done.stdout.split("launches ")[1].split()[:3])
    return each * 1e6, kilobytes / 1e3, ended - exited


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        program, recording = Path(folder, "launches"), Path(folder, "out.gpuwhy")
        subprocess.check_call(["nvcc", "-O2", "-arch=native", HERE / "launches.cu", "-o", program])
        gpuwhy = ["gpuwhy", "run", "--trace", "full", "--force", "-o", str(recording), "--"]
        runs = [("nothing attached", [], 1_000_000), ("gpuwhy", gpuwhy, 100_000), ("gpuwhy", gpuwhy, 1_000_000)]
        if nsys := find_nsys():
            runs.append(("nsys", [nsys, "profile", "-t", "cuda,nvtx", "-s", "none"], 1_000_000))
        print("| | Launches | Each | Program's memory | From its exit to the tool's | Recorded | Bytes a kernel |")
        print("|---|---|---|---|---|---|---|")
        for name, tool, count in runs:
            each, memory, wait = measure(tool, program, count)
            kept = "| "
            if tool is gpuwhy:
                report = json.loads(subprocess.check_output(["gpuwhy", "report", "--json", recording]))
                kept = f"{report['devices'][0]['kernels']:,} | {recording.stat().st_size / count:.1f}"
            print(f"| {name} | {count:,} | {each:.2f} µs | {memory:.0f} MB | {wait:.2f} s | {kept} |")


if __name__ == "__main__":
    main()
