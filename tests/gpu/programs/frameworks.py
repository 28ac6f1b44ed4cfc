"""A known number of launches through one framework: frameworks.py torch|graph|triton|jax|cupy-first|leak [--profile]"""

import json
import sys
import time

LAUNCHES = 50


def run_torch():
    import torch

    model = torch.nn.Sequential(*[torch.nn.Linear(2048, 2048) for _ in range(4)]).cuda().bfloat16()
    batch = torch.randn(4096, 2048, device="cuda", dtype=torch.bfloat16)

    def work():
        for _ in range(LAUNCHES):
            model(batch).square().mean().backward()
        torch.cuda.synchronize()

    work()
    time.sleep(1.2)  # Long enough for the tracer to wonder whether another tool has taken CUPTI.
    if "--profile" not in sys.argv:
        with torch.cuda.nvtx.range("measured"):
            work()
        return
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        work()
    on_gpu = [event for event in profile.events() if event.device_type == torch.autograd.DeviceType.CUDA]
    kernels = [event.device_time_total for event in on_gpu if not event.name.startswith(("Memset", "Memcpy"))]
    print(json.dumps({"kernels": len(kernels), "kernel_ns": sum(kernels) * 1000}))


def run_graph():
    import torch

    x = torch.ones(1024, device="cuda") + 1
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(10):
            x.add_(1)
    for _ in range(LAUNCHES):
        graph.replay()
    torch.cuda.synchronize()


def run_triton():
    import torch
    import triton
    import triton.language as tl

    globals()["tl"] = tl

    @triton.jit
    def mine(x):
        tl.store(x + tl.arange(0, 1024), 1.0)

    x = torch.empty(1024, device="cuda")
    for _ in range(LAUNCHES):
        mine[(1,)](x)
    torch.cuda.synchronize()


def run_jax():
    import jax
    import jax.numpy as jnp

    x = jnp.ones(1 << 20)
    step = jax.jit(jnp.tanh)
    for _ in range(LAUNCHES):
        x = step(x)
    x.block_until_ready()


def run_cupy_first():
    import cupy

    x = cupy.ones(1024)
    for _ in range(LAUNCHES):
        cupy.sin(x, out=x)
    cupy.cuda.Device().synchronize()

    import torch

    assert torch.ones(4, device="cuda").sum().item() == 4


def run_leak():
    import torch

    kept = []
    try:
        while True:
            kept.append(torch.ones(1 << 28, device="cuda"))
            time.sleep(0.02)
    except torch.OutOfMemoryError:
        print("out of memory")


globals()["run_" + sys.argv[1].replace("-", "_")]()
