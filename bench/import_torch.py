"""Times `gpuwhy report` and HolisticTraceAnalysis on one large torch.profiler trace. Needs no GPU.

The trace is a real one, repeated end to end with new times and ids until it has the size asked for.
HolisticTraceAnalysis must be installed for the Python given with --peer-python.
"""

import argparse
import gzip
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

LEAST_SPEEDUP = 20
MOST_MEMORY_SHARE = 0.5

# Its imports are not timed.
PEER = """
import json, os, sys, time
from hta.trace_analysis import TraceAnalysis
start, cpu = time.perf_counter(), sum(os.times()[:4])
row = TraceAnalysis(trace_files={0: sys.argv[1]}, trace_dir="/").get_temporal_breakdown(visualize=False).iloc[0]
seconds, cpu = time.perf_counter() - start, sum(os.times()[:4]) - cpu
print(json.dumps({"seconds": seconds, "cpu_seconds": cpu, "idle_share": row["idle_time_pctg"] / 100}))
"""

TIME = re.compile(r'("ts": ?)(\d+)')
IDENTIFIER = re.compile(
    r'("(?:correlation|[Ee]xternal id|id|Ev Idx|Python id|Python parent id)": ?|ProfilerStep#)(\d+)'
)


def write_trace(seed: Path, target: Path, size: int) -> None:
    """Works on the text, so that the result is laid out as the seed is."""
    data = seed.read_bytes()
    text = (gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data).decode()
    start = text.index("[", text.index('"traceEvents"'))
    events, end = json.JSONDecoder().raw_decode(text, start)
    timed = [event for event in events if event["ph"] == "X"]
    length = int(max(event["ts"] + event["dur"] for event in timed) - min(event["ts"] for event in timed)) + 1
    body = text[start + 1 : end - 1].rstrip()
    most_id = max(int(match[2]) for match in IDENTIFIER.finditer(body))
    steps = len({event["name"] for event in timed if event["name"].startswith("ProfilerStep#")})

    def repeat(number: int) -> str:
        def renumber(match: re.Match[str]) -> str:
            return f"{match[1]}{int(match[2]) + number * (steps if match[1] == 'ProfilerStep#' else most_id)}"

        return IDENTIFIER.sub(renumber, TIME.sub(lambda match: f"{match[1]}{int(match[2]) + number * length}", body))

    with target.open("w") as file:
        file.write(text[: start + 1] + body)
        number = 1
        while file.tell() < size:
            file.write("," + repeat(number))
            number += 1
        file.write(text[end - 1 :])


@dataclass
class Run:
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    output: str


def measure(command: list[str]) -> Run:
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{command[0]} ended with status {process.returncode}")
    return Run(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024, output)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seed", type=Path, help="the torch.profiler trace to repeat, gzipped or not")
    parser.add_argument("--megabytes", type=int, default=500)
    parser.add_argument("--gpuwhy", default="gpuwhy")
    parser.add_argument("--peer-python", default=sys.executable)
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder) / "trace.json"
        # In another process, since a child's peak memory starts at its parent's.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_trace, arguments.seed, trace, arguments.megabytes * 10**6).result()
        size = trace.stat().st_size
        runs = [measure([arguments.gpuwhy, "report", "--json", str(trace)]) for _ in range(3)]
        peer = measure([arguments.peer_python, "-c", PEER, str(trace)])

    ours = sorted(runs, key=lambda run: run.seconds)[1]
    device = json.loads(ours.output)["devices"][0]
    theirs = json.loads(peer.output.splitlines()[-1])
    peer.seconds, peer.cpu_seconds = theirs["seconds"], theirs["cpu_seconds"]
    print(f"{size / 1e6:.0f} MB, {device['kernels']:,} kernels")
    print(f"{'':22} {'seconds':>8} {'CPU s':>8} {'peak MB':>8} {'idle':>7}")
    for name, run, idle in [
        ("gpuwhy (median of 3)", ours, 1 - device["busy_ns"] / device["span_ns"]),
        ("HolisticTraceAnalysis", peer, theirs["idle_share"]),
    ]:
        print(f"{name:22} {run.seconds:8.2f} {run.cpu_seconds:8.2f} {run.peak_bytes / 1e6:8.0f} {idle:7.1%}")
    speedup, cpu_speedup = peer.seconds / ours.seconds, peer.cpu_seconds / ours.cpu_seconds
    share = ours.peak_bytes / size
    print(f"{speedup:.1f} times as fast, and {cpu_speedup:.1f} by CPU time (wanted: {LEAST_SPEEDUP})")
    print(f"Peak memory is {share:.0%} of the file's size (wanted: under {MOST_MEMORY_SHARE:.0%})")
    return 0 if min(speedup, cpu_speedup) >= LEAST_SPEEDUP and share < MOST_MEMORY_SHARE else 1


if __name__ == "__main__":
    sys.exit(main())
