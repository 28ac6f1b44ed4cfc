"""One measured process of overhead.py: overhead_worker.py SOCKET [--gpufl | --profiler ACTIVITY...]

Told a workload and a number of steps, it runs them, and answers with the seconds for each, and its memory.
"""

import argparse
import fcntl
import importlib
import os
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Client
from pathlib import Path

import torch
from torch import nn

Step = Callable[[], object]


def encoder(width: int) -> nn.Module:
    layer = nn.TransformerEncoderLayer(width, nhead=8, dim_feedforward=4 * width, batch_first=True)
    return nn.TransformerEncoder(layer, num_layers=6).to("cuda", torch.bfloat16)


def training(width: int, batch: int) -> Step:
    with torch.device("cuda"):
        model = encoder(width)
    optimizer = torch.optim.AdamW(model.parameters())
    tokens = torch.randn(batch, 256, width, device="cuda", dtype=torch.bfloat16)

    def step() -> None:
        model(tokens).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def graph_replay() -> Step:
    value = torch.ones(1024, device="cuda") + 1
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(300):
            value.add_(1)
    return lambda: (graph.replay(), value)  # The graph does not keep its memory alive.


def decoding() -> Step:
    """One token through six layers, read back as a sampler would."""
    with torch.device("cuda"):
        model = encoder(512)
        vocabulary = nn.Embedding(8192, 512, dtype=torch.bfloat16)
    token = [0]

    def step() -> None:
        with torch.no_grad():
            hidden = model(vocabulary(torch.tensor([token], device="cuda")))
            token[0] = int((hidden[0, 0] @ vocabulary.weight.T).argmax())

    return step


def seconds_a_step(step: Step, count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        step()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("socket")
    parser.add_argument("--profiler", nargs="+", default=[])
    parser.add_argument("--gpufl", action="store_true")
    arguments = parser.parse_args()
    if arguments.gpufl:
        importlib.import_module("gpufl._gpufl_client")  # Without it, gpufl goes on and traces nothing.
        gpufl = importlib.import_module("gpufl")
        if not gpufl.init("overhead", log_path="gpufl", profiling_engine=gpufl.ProfilingEngine.Trace):
            sys.exit("gpufl.init failed")

    workloads = {
        "launch-bound": training(128, 8),
        "GPU-bound": training(1024, 64),
        "graph replay": graph_replay(),
        "decoding": decoding(),
    }
    for name in workloads.keys() - {"GPU-bound"}:
        seconds_a_step(workloads[name], 3)
    # Only a few at a time, or they would fill the GPU's memory.
    with Path(arguments.socket).parents[1].joinpath(f"lock-{os.getpid() % 3}").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        seconds_a_step(workloads["GPU-bound"], 1)
        torch.cuda.empty_cache()
    if arguments.profiler:
        activities = [getattr(torch.profiler.ProfilerActivity, name) for name in arguments.profiler]
        profiler = torch.profiler.profile(activities=activities)
        profiler.start()
    with Client(arguments.socket) as connection:
        connection.send(os.getpid())
        while turn := connection.recv():
            name, count = turn
            step = workloads[name]
            seconds_a_step(step, 1)
            with torch.cuda.nvtx.range(name):
                seconds = seconds_a_step(step, count)
            if name == "GPU-bound":
                torch.cuda.empty_cache()
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            connection.send((seconds, pages * os.sysconf("SC_PAGE_SIZE")))
    os._exit(0)  # Stopping a profiler takes longer than the whole benchmark.


if __name__ == "__main__":
    main()
