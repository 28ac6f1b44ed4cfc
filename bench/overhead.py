"""What gpuwhy, Nsight Systems and torch.profiler each add to four workloads. Needs a GPU, PyTorch and a compiler.

Host-bound times drift, and differ between processes. So several processes of every variant are started at once, and
take short turns in random order on the same CPUs, while all the others and their tools are stopped.
"""

import argparse
import contextlib
import glob
import json
import os
import random
import shutil
import signal
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass, field
from multiprocessing.connection import Listener
from pathlib import Path

HERE = Path(__file__).resolve().parent
WORKLOADS = ["launch-bound", "GPU-bound", "graph replay", "decoding"]
BASELINE = "nothing attached"
BETWEEN = "gpuwhy, between windows"
FULL = "gpuwhy --trace full"

# What `--trace auto` allows itself by default: see src/record/schedule.cpp.
TRACED_CALLS_A_SECOND = 500


@dataclass
class Variant:
    name: str
    processes: int
    tool: list[str] = field(default_factory=list)
    arguments: list[str] = field(default_factory=list)


class Worker:
    def __init__(self, variant: Variant, folder: Path) -> None:
        self.variant = variant.name
        self.folder = folder
        self.seconds: dict[str, list[float]] = defaultdict(list)
        self.steps: dict[str, int] = defaultdict(int)
        self.resident: list[int] = []
        folder.mkdir()
        self.listener = Listener(str(folder / "socket"))
        command = [*variant.tool, sys.executable, str(HERE / "overhead_worker.py"), str(folder / "socket")]
        with (folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                [*command, *variant.arguments], cwd=folder, stdout=log, stderr=log, start_new_session=True
            )
        self.groups = {self.process.pid}

    def connect(self) -> None:
        signal.signal(signal.SIGALRM, lambda *_: sys.exit(f"{self.variant}: {(self.folder / 'log').read_text()}"))
        signal.alarm(75)
        self.connection = self.listener.accept()
        signal.alarm(0)
        self.listener.close()
        self.groups.add(os.getpgid(self.connection.recv()))

    def send_signal(self, number: int) -> None:
        for group in self.groups:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(group, number)

    def take_turn(self) -> None:
        self.send_signal(signal.SIGCONT)
        for workload in random.sample(WORKLOADS, len(WORKLOADS)):
            self.connection.send(workload)
            steps, seconds, resident = self.connection.recv()
            self.steps[workload] += steps
            self.seconds[workload].append(seconds)
        self.resident.append(resident)
        self.send_signal(signal.SIGSTOP)

    def operations_a_step(self) -> dict[str, float]:
        """From its recording, which also shows that gpuwhy was really at work."""
        self.send_signal(signal.SIGCONT)
        time.sleep(1.5)  # For the last records, since the worker leaves through _exit.
        self.connection.send("")
        self.process.wait()
        counts = {}
        for workload, steps in self.steps.items():
            command = ["gpuwhy", "report", "--json", "--range", workload, str(next(self.folder.glob("*.gpuwhy")))]
            device = json.loads(subprocess.check_output(command))["devices"][0]
            counts[workload] = sum(device[kind] for kind in ("kernels", "graphs", "copies", "memsets")) / steps
        return counts


def build_floor(folder: Path) -> Path:
    """On the CUPTI that PyTorch brings."""
    cupti = next(Path(sysconfig.get_path("purelib")).glob("nvidia/*/lib/libcupti.so.*"))
    library = folder / "floor.so"
    flags = ["-O2", "-shared", "-Xcompiler=-fPIC", "-cudart=none", f"-I{cupti.parents[1] / 'include'}"]
    linking = [f"-L{cupti.parent}", f"-l:{cupti.name}", f"-Xlinker=-rpath={cupti.parent}"]
    subprocess.check_call(["nvcc", *flags, HERE / "floor.cpp", "-o", library, *linking])
    return library


def find_nsys() -> str | None:
    bundled = sorted(glob.glob("/opt/nvidia/nsight-compute/*/host/target-linux-*/nsys"))
    return bundled[-1] if bundled else shutil.which("nsys")


def variants(folder: Path, scale: int) -> list[Variant]:
    """Those whose differences are smallest get the most processes."""
    found = [
        Variant(BASELINE, 4 * scale),
        Variant(BETWEEN, 4 * scale, ["gpuwhy", "run", "--trace-first", "0", "--overhead", "1e-9", "--"]),
        Variant("gpuwhy --trace off", 2 * scale, ["gpuwhy", "run", "--trace", "off", "--"]),
        Variant(FULL, 2 * scale, ["gpuwhy", "run", "--trace", "full", "--"]),
        Variant("floor", 2 * scale, ["env", f"CUDA_INJECTION64_PATH={build_floor(folder)}"]),
        Variant("torch.profiler, CUDA", scale, arguments=["--profiler", "CUDA"]),
        Variant("torch.profiler, CPU and CUDA", scale, arguments=["--profiler", "CPU", "CUDA"]),
    ]
    if nsys := find_nsys():
        found.insert(
            5, Variant("nsys -t cuda,nvtx -s none", 2 * scale, [nsys, "profile", "-t", "cuda,nvtx", "-s", "none"])
        )
    else:
        print("Nsight Systems was not found, and is left out.")
    return found


def step_time(workers: list[Worker], workload: str) -> float:
    return statistics.mean(statistics.mean(worker.seconds[workload]) for worker in workers)


def slowdown(group: list[Worker], base: list[Worker], workload: str) -> str:
    """With a 95% bootstrap interval over processes, since those differ more than a process's turns do."""

    def drawn(workers: list[Worker]) -> float:
        return step_time(random.choices(workers, k=len(workers)), workload)

    low, *_, high = statistics.quantiles([100 * (drawn(group) / drawn(base) - 1) for _ in range(2000)], n=40)
    return f"{step_time(group, workload) / step_time(base, workload) - 1:+.1%} ({low:+.1f} to {high:+.1f})"


def print_table(workers: list[Worker]) -> None:
    groups = {worker.variant: [other for other in workers if other.variant == worker.variant] for worker in workers}
    base = groups.pop(BASELINE)

    def row(*cells: str) -> None:
        print("| " + " | ".join(cells) + " |")

    def resident(group: list[Worker]) -> float:
        return statistics.median(worker.resident[-1] for worker in group) / 1e6

    row("", *WORKLOADS, "Memory")
    row(*["---"] * (len(WORKLOADS) + 2))
    row(BASELINE, *(f"{step_time(base, name) * 1e3:.2f} ms" for name in WORKLOADS), f"{resident(base):.0f} MB")
    for variant, group in groups.items():
        row(
            variant, *(slowdown(group, base, name) for name in WORKLOADS), f"{resident(group) - resident(base):+.0f} MB"
        )

    # Windows come once a minute, which no turn lasts: their part follows from the cost of a traced step.
    operations = groups[FULL][0].operations_a_step()
    added = {name: step_time(groups[FULL], name) - step_time(groups[BETWEEN], name) for name in WORKLOADS}
    steps_traced = {
        name: min(TRACED_CALLS_A_SECOND / operations[name], 1 / step_time(base, name)) for name in WORKLOADS
    }
    row("operations in a step", *(f"{operations[name]:.0f}" for name in WORKLOADS), "")
    row("what windows add, derived", *(f"{added[name] * steps_traced[name]:+.2%}" for name in WORKLOADS), "")


def pin(workers: list[Worker], cpus: list[int]) -> None:
    """Every thread of the workers and of their tools."""
    groups = {group for worker in workers for group in worker.groups}
    for task in Path("/proc").glob("[0-9]*/task/*"):
        with contextlib.suppress(OSError):
            if os.getpgid(int(task.name)) in groups:
                os.sched_setaffinity(int(task.name), cpus)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=int, default=2, help="each unit is 18 processes, of 3 GB and 1.5 GB of the GPU")
    parser.add_argument("--seconds", type=float, default=300, help="about how long to take")
    parser.add_argument("--keep", type=Path, help="a file for every turn's time, as JSON")
    arguments = parser.parse_args()

    deadline = time.monotonic() + arguments.seconds
    workers: list[Worker] = []
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as cleanup:
        for variant in variants(Path(folder), arguments.scale):
            for _ in range(variant.processes):
                workers.append(Worker(variant, Path(folder, str(len(workers)))))
                cleanup.callback(workers[-1].send_signal, signal.SIGKILL)
        for worker in workers:
            worker.connect()
        time.sleep(1)  # For the tools to finish with the start-up.
        for worker in workers:
            worker.send_signal(signal.SIGSTOP)
        pin(workers, sorted(os.sched_getaffinity(0))[-6:])
        round_seconds = 0.0
        while not round_seconds or time.monotonic() + round_seconds < deadline:
            began = time.monotonic()
            for worker in random.sample(workers, len(workers)):
                worker.take_turn()
            round_seconds = time.monotonic() - began
            if arguments.keep:
                arguments.keep.write_text(json.dumps([[w.variant, w.seconds, w.resident] for w in workers]))
        print(f"{len(workers)} processes took {len(workers[0].resident)} turns each.\n")
        print_table(workers)


if __name__ == "__main__":
    main()
