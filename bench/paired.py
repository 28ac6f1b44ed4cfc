"""What gpuwhy costs between windows and in one, beside the floor and torch.profiler. Needs a GPU, PyTorch and nvcc.

Processes differ in pace by more than the 1% that is to be settled. So one process under `gpuwhy run` takes short turns
in every variant, in random order. For "nothing attached" it stops the recorder, and takes the tracer's hooks out of
the driver's table and of PyTorch's allocator; only the tracer's sleeping thread is left.
"""

import argparse
import contextlib
import ctypes
import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from overhead import BASELINE, BETWEEN, build_floor, print_row, with_interval

NO_MEMORY = "between windows, without the hooks on PyTorch's allocator"
WINDOW, FLOOR, PEER = "gpuwhy, in a window", "floor", "torch.profiler, CUDA"

# The steps in a turn of about 20 ms.
STEPS = {"launch-bound": 2, "graph replay": 40, "decoding": 12}

# Of the time, for measuring between windows.
RESTING_SHARE = {"launch-bound": 0.36, "graph replay": 0.03, "decoding": 0.16}

Variant = Callable[[], contextlib.AbstractContextManager[object]]
Step = Callable[[], object]
Turns = dict[str, dict[str, list[float]]]


class Hooks:
    """The slots that the tracer changes when CUDA starts, in the driver's table and in PyTorch's allocator.

    See dispatch_table.cpp and memory/tensors.cpp in src/trace.
    """

    def __init__(self) -> None:
        driver = ctypes.CDLL("libcuda.so.1")
        stub = ctypes.cast(driver.cuMemAlloc_v2, ctypes.c_void_p).value or 0
        call = ctypes.string_at(stub, 96).index(b"\xff\x15")
        slot = stub + call + 6 + ctypes.c_int32.from_address(stub + call + 2).value
        tables = [(ctypes.c_uint64 * 2048).from_address(slot - 8192)]
        tables += [(ctypes.c_uint64 * (len(part) // 8)).from_address(part.start) for part in mapped("c10_cuda", "rw")]
        before = [list(table) for table in tables]
        driver.cuInit(0)
        parts = mapped("gpuwhy_trace", "r")
        tracer = range(parts[0].start, parts[-1].stop)
        self.slots = [
            (table, i, (old[i], now))
            for table, old in zip(tables, before, strict=True)
            for i, now in enumerate(table)
            if now in tracer
        ]
        if len({id(table) for table, _, _ in self.slots}) < 2:
            sys.exit("The tracer has put no hooks in this driver, or in this PyTorch.")
        self.driver_table = tables[0]

    def put(self, in_driver: bool, in_allocator: bool) -> None:
        for table, index, values in self.slots:
            table[index] = values[in_driver if table is self.driver_table else in_allocator]


def mapped(library: str, rights: str) -> list[range]:
    rows = [line.split() for line in Path("/proc/self/maps").read_text().splitlines() if library in line]
    return [range(*(int(edge, 16) for edge in row[0].split("-"))) for row in rows if row[1].startswith(rights)]


def threads() -> int:
    return len(os.listdir("/proc/self/task"))


def until(condition: Callable[[], bool], step: Step) -> None:
    deadline = time.monotonic() + 20
    while not condition():
        if time.monotonic() > deadline:
            sys.exit("CUPTI did not come or go.")
        step()


def make_variants(floor_library: str, hooks: Hooks, step: Step) -> dict[str, Variant]:
    """CUPTI's presence shows in its thread."""
    import torch

    floor = ctypes.CDLL(floor_library)

    def has_left() -> None:
        deadline, present = time.monotonic() + 20, threads()
        until(lambda: threads() < present or time.monotonic() > deadline, step)

    @contextlib.contextmanager
    def nothing() -> Iterator[None]:
        os.kill(os.getppid(), signal.SIGSTOP)
        hooks.put(False, False)
        yield
        hooks.put(True, True)
        os.kill(os.getppid(), signal.SIGCONT)

    @contextlib.contextmanager
    def no_memory() -> Iterator[None]:
        hooks.put(True, False)
        yield
        hooks.put(True, True)

    @contextlib.contextmanager
    def window() -> Iterator[None]:
        absent = threads()
        with subprocess.Popen(["gpuwhy", "capture", str(os.getpid())], stderr=subprocess.DEVNULL) as capture:
            until(lambda: threads() > absent, step)
            yield
            capture.kill()
        until(lambda: threads() <= absent, step)

    @contextlib.contextmanager
    def bare() -> Iterator[None]:
        floor.start_late()
        yield
        floor.stop()

    @contextlib.contextmanager
    def peer() -> Iterator[None]:
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]):
            yield
        has_left()

    resting: dict[str, Variant] = {BASELINE: nothing, BETWEEN: contextlib.nullcontext, NO_MEMORY: no_memory}
    return resting | {WINDOW: window, FLOOR: bare, PEER: peer}


def take_turns(variants: dict[str, Variant], workloads: dict[str, Step], seconds: float, brief: bool = False) -> Turns:
    from overhead_worker import seconds_a_step

    turns: Turns = defaultdict(lambda: defaultdict(list))
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        for name in random.sample(list(variants), len(variants)):
            with variants[name]():
                for workload, step in workloads.items():
                    if not brief:
                        seconds_a_step(step, 1)
                    steps = max(STEPS[workload] // 4, 1) if brief else STEPS[workload]
                    turns[name][workload].append(seconds_a_step(step, steps))
    return turns


def slowdown(ours: list[float], base: list[float]) -> str:
    """The median over rounds, with a 95% bootstrap interval."""
    ratios = [one / other for one, other in zip(ours, base, strict=True)]
    return with_interval(statistics.median(ratios), lambda: statistics.median(random.choices(ratios, k=len(ratios))))


def print_rows(turns: Turns, *pairs: tuple[str, str]) -> None:
    for variant, base in pairs:
        label = f"{variant}, over {base}, {len(turns[base]['decoding'])} rounds"
        print_row(label, *(slowdown(turns[variant][name], turns[base][name]) for name in STEPS))


def measure(floor_library: str, seconds: float) -> None:
    import overhead_worker as worker
    import torch

    hooks = Hooks()
    replay = worker.graph_replay()
    workloads: dict[str, Step] = {
        "launch-bound": worker.training(128, 8),
        "graph replay": lambda: (replay(), torch.cuda.synchronize()),
        "decoding": worker.decoding(),
    }
    for step in workloads.values():
        worker.seconds_a_step(step, 30)
    variants = make_variants(floor_library, hooks, workloads["decoding"])
    for task in Path("/proc/self/task").iterdir():
        if int(task.name) == os.getpid() or "autograd" in (task / "comm").read_text():
            os.sched_setaffinity(int(task.name), sorted(os.sched_getaffinity(0))[-2:])

    # The host's pace drifts, so here a turn has one workload, and lies right beside the one that it is compared with.
    resting: Turns = defaultdict(dict)
    for workload, step in workloads.items():
        few = {name: variants[name] for name in (BASELINE, BETWEEN, NO_MEMORY)}
        for name, turns in take_turns(few, {workload: step}, RESTING_SHARE[workload] * seconds, brief=True).items():
            resting[name] |= turns
    print_row("", *STEPS)
    print_row(*["---"] * (len(STEPS) + 1))
    print_row(BASELINE, *(f"{statistics.median(resting[BASELINE][name]) * 1e3:.2f} ms" for name in STEPS))
    print_rows(resting, (BETWEEN, BASELINE), (NO_MEMORY, BASELINE))
    tracing = take_turns({name: variants[name] for name in (BASELINE, WINDOW, FLOOR)}, workloads, 0.37 * seconds)
    print_rows(tracing, (WINDOW, BASELINE), (FLOOR, BASELINE), (WINDOW, FLOOR))
    print_rows(
        take_turns({name: variants[name] for name in (BASELINE, PEER)}, workloads, 0.08 * seconds), (PEER, BASELINE)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="how long to measure for")
    parser.add_argument("--floor", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.floor:
        try:
            measure(arguments.floor, arguments.seconds)
        finally:
            os.kill(os.getppid(), signal.SIGCONT)
        return
    with tempfile.TemporaryDirectory() as folder:
        tool = ["gpuwhy", "run", "-o", f"{folder}/out.gpuwhy", "--trace-first", "0.05", "--overhead", "1e-9", "--"]
        own = [sys.executable, __file__, *sys.argv[1:], "--floor", str(build_floor(Path(folder)))]
        done = subprocess.run([*tool, *own], stderr=subprocess.PIPE, text=True)
        sys.exit(done.stderr if done.returncode else 0)


if __name__ == "__main__":
    main()
