"""What gpuwhy, Nsight Systems and torch.profiler each add to a training step. Needs a GPU and PyTorch.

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
import tempfile
from multiprocessing.connection import Listener
from pathlib import Path

WORKER = Path(__file__).with_name("overhead_worker.py")
BASELINE = "nothing attached"


class Worker:
    def __init__(self, variant: str, tool: list[str], arguments: list[str], folder: Path) -> None:
        self.variant = variant
        self.folder = folder
        self.seconds: list[float] = []
        self.resident = 0
        folder.mkdir()
        self.listener = Listener(str(folder / "socket"))
        command = [*tool, sys.executable, str(WORKER), str(folder / "socket"), *arguments]
        with (folder / "log").open("w") as log:
            self.process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, start_new_session=True)
        self.groups = {self.process.pid}

    def connect(self) -> None:
        self.connection = self.listener.accept()
        self.groups.add(os.getpgid(self.connection.recv()))
        self.send_signal(signal.SIGSTOP)

    def send_signal(self, number: int) -> None:
        for group in self.groups:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(group, number)

    def take_turn(self, steps: int) -> None:
        self.send_signal(signal.SIGCONT)
        self.connection.send(steps)
        seconds, self.resident = self.connection.recv()
        self.seconds.append(seconds)
        self.send_signal(signal.SIGSTOP)

    def kernels_recorded(self) -> int:
        """Shows that gpuwhy was really at work."""
        self.send_signal(signal.SIGCONT)
        self.connection.send(0)
        self.process.wait()
        report = subprocess.check_output(["gpuwhy", "report", "--json", next(self.folder.glob("*.gpuwhy"))])
        return sum(device["kernels"] or 0 for device in json.loads(report)["devices"])


def variants() -> dict[str, tuple[list[str], list[str]]]:
    """Each one's tool, and its worker's arguments."""
    found: dict[str, tuple[list[str], list[str]]] = {
        BASELINE: ([], []),
        "gpuwhy run --trace full": (["gpuwhy", "run", "--trace", "full", "--"], []),
        "gpuwhy run --trace off": (["gpuwhy", "run", "--trace", "off", "--"], []),
        "torch.profiler, CUDA": ([], ["--profiler", "CUDA"]),
        "torch.profiler, CPU and CUDA": ([], ["--profiler", "CPU", "CUDA"]),
    }
    bundled = sorted(glob.glob("/opt/nvidia/nsight-compute/*/host/target-linux-*/nsys"))
    if nsys := bundled[-1] if bundled else shutil.which("nsys"):
        found["nsys -t cuda,nvtx -s none"] = ([nsys, "profile", "-t", "cuda,nvtx", "-s", "none"], [])
    else:
        print("Nsight Systems was not found, and is left out.")
    return found


def mean_step(workers: list[Worker]) -> float:
    return statistics.mean(statistics.mean(worker.seconds) for worker in workers)


def print_table(workers: list[Worker]) -> None:
    groups = {worker.variant: [other for other in workers if other.variant == worker.variant] for worker in workers}
    base = groups[BASELINE]
    print("| Variant | Step | Added | 95% interval | Memory added |\n|---|---|---|---|---|")
    for variant, group in groups.items():
        # A bootstrap over processes, since those differ more than a process's turns do.
        resampled = [
            mean_step(random.choices(group, k=len(group))) / mean_step(random.choices(base, k=len(base))) - 1
            for _ in range(2000)
        ]
        low, *_, high = statistics.quantiles(resampled, n=40)
        memory = statistics.median(w.resident for w in group) - statistics.median(w.resident for w in base)
        added = f"{mean_step(group) / mean_step(base) - 1:+.1%} | {low:+.1%} to {high:+.1%} | {memory / 1e6:.0f} MB"
        print(f"| {variant} | {mean_step(group) * 1e3:.2f} ms | {added if group is not base else '| |'} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workload", choices=["launch-bound", "gpu-bound"], default="launch-bound")
    parser.add_argument("--processes", type=int, default=4, help="of each variant")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=20, help="in a turn")
    arguments = parser.parse_args()

    workers: list[Worker] = []
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as cleanup:
        for variant, (tool, extra) in list(variants().items()) * arguments.processes:
            workers.append(Worker(variant, tool, [arguments.workload, *extra], Path(folder, str(len(workers)))))
            cleanup.callback(workers[-1].send_signal, signal.SIGKILL)
        for worker in workers:
            worker.connect()
        pin(workers, sorted(os.sched_getaffinity(0))[-4:])
        for _ in range(arguments.rounds):
            for worker in random.sample(workers, len(workers)):
                worker.take_turn(arguments.steps)
        print_table(workers)
        traced = next(worker for worker in workers if worker.variant.endswith("full"))
        print(f"\nOne of gpuwhy's recordings holds {traced.kernels_recorded()} kernels.")


def pin(workers: list[Worker], cpus: list[int]) -> None:
    """Every thread of the workers and of their tools."""
    groups = {group for worker in workers for group in worker.groups}
    for task in Path("/proc").glob("[0-9]*/task/*"):
        with contextlib.suppress(OSError):
            if os.getpgid(int(task.name)) in groups:
                os.sched_setaffinity(int(task.name), cpus)


if __name__ == "__main__":
    main()
