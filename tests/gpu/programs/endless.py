"""A job for `gpuwhy capture`: endless.py eager|graphs|jax|profiled

It repeats a step until its standard input closes, and checks each result against the first. Each line that it is sent
is answered with the lengths of the steps since the last, as JSON.
"""

import json
import os
import select
import sys
import time


def eager(device):
    import torch

    data = torch.utils.data.TensorDataset(torch.randn(1, 256).expand(32 * 400, 256))
    loader = torch.utils.data.DataLoader(data, 32, num_workers=2, pin_memory=device == "cuda")
    model = network(device)

    def batches():
        while True:
            yield from loader

    endless = batches()

    def step():
        model.zero_grad()
        model(next(endless)[0].to(device, non_blocking=True)).square().mean().backward()
        return model[0].weight.grad.sum().item()

    return step


def network(device):
    from torch import nn

    return nn.Sequential(*(layer for _ in range(24) for layer in (nn.Linear(256, 256), nn.LayerNorm(256)))).to(device)


def graphs(device):
    """It captures its graph again and again, so a capture of gpuwhy's can begin in the midst of one."""
    import itertools

    import torch

    model, batch, steps = network(device).requires_grad_(False), torch.randn(32, 256, device=device), itertools.count()
    model(batch)
    graph = result = None

    def step():
        nonlocal graph, result
        if next(steps) % 100 == 0:
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                result = model(batch)
                time.sleep(0.01)
                result = result.square().sum()
        graph.replay()
        return result.item()

    return step


def profiled(device):
    """Each step is a session of its own profiler, and gives the number of kernels that this saw."""
    import torch

    model, batch = network(device).requires_grad_(False), torch.randn(32, 256, device=device)
    model(batch)

    def step():
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            model(batch).sum().item()
        return sum("layer_norm" in event.name for event in profile.events())

    return step


def jax(_):
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    os.environ["XLA_FLAGS"] = "--xla_gpu_enable_triton_gemm=false --xla_gpu_autotune_level=0"
    import jax
    import numpy as np

    weights = [jax.device_put(np.random.default_rng(i).normal(0, 0.06, (256, 256)).astype("f4")) for i in range(12)]

    def loss(weights):
        x = weights[0]
        for weight in weights:
            x = jax.numpy.tanh(x @ weight)
        return (x * x).mean()

    gradient = jax.jit(jax.grad(loss))
    return lambda: float(gradient(weights)[0].sum())


def main():
    step = {kind.__name__: kind for kind in (eager, graphs, jax, profiled)}[sys.argv[1]](
        os.environ.get("DEVICE", "cuda")
    )
    first, lengths, wrong = step(), [], 0
    print("ready", flush=True)
    while True:
        began = time.perf_counter()
        wrong += step() != first
        lengths.append(time.perf_counter() - began)
        if select.select([sys.stdin], [], [], 0)[0]:
            if not os.read(0, 1):
                break
            print(json.dumps(lengths), flush=True)
            lengths = []
    print("wrong" if wrong else "right")


if __name__ == "__main__":
    main()
