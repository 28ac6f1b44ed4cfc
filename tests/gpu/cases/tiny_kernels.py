"""Each kernel is shorter than its launch. Fixed: the step is replayed as a CUDA graph."""

import torch
from common import FIXED, steady

x = torch.randn(256, 256, device="cuda")


def step():
    y = x
    for _ in range(100):
        y = torch.tanh(y * 1.01 + 0.1)  # planted


if FIXED:
    step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
steady(graph.replay if FIXED else step, 500, torch.cuda.synchronize)
