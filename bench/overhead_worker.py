"""One measured process of overhead.py: overhead_worker.py SOCKET WORKLOAD [--profiler ACTIVITY...]

It runs as many steps as it is told to, and answers with the seconds that each took and its resident memory.
"""

import argparse
import os
import time
from collections.abc import Callable
from multiprocessing.connection import Client
from pathlib import Path

import torch
from torch import nn


def transformer(width: int, batch: int) -> Callable[[], None]:
    layer = nn.TransformerEncoderLayer(width, nhead=8, dim_feedforward=4 * width, batch_first=True)
    model = nn.TransformerEncoder(layer, num_layers=6).to("cuda", torch.bfloat16)
    optimizer = torch.optim.AdamW(model.parameters())
    tokens = torch.randn(batch, 256, width, device="cuda", dtype=torch.bfloat16)

    def step() -> None:
        optimizer.zero_grad()
        model(tokens).square().mean().backward()
        optimizer.step()

    return step


WORKLOADS = {"launch-bound": lambda: transformer(128, 8), "gpu-bound": lambda: transformer(1024, 64)}


def seconds_a_step(step: Callable[[], None], count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        step()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("socket")
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--profiler", nargs="+", default=[])
    arguments = parser.parse_args()

    step = WORKLOADS[arguments.workload]()
    seconds_a_step(step, 10)
    if arguments.profiler:
        activities = [getattr(torch.profiler.ProfilerActivity, name) for name in arguments.profiler]
        profiler = torch.profiler.profile(activities=activities)
        profiler.start()
    with Client(arguments.socket) as connection:
        connection.send(os.getpid())
        while count := connection.recv():
            seconds_a_step(step, 3)
            seconds = seconds_a_step(step, count)
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            connection.send((seconds, pages * os.sysconf("SC_PAGE_SIZE")))
    os._exit(0)  # Stopping a profiler takes longer than the whole benchmark.


if __name__ == "__main__":
    main()
