"""A statistic is read back after every layer, so the host never gets ahead. Fixed: it stays on the GPU."""

import torch
from common import FIXED, steady

weights = [torch.randn(2048, 2048, device="cuda", dtype=torch.bfloat16) / 45 for _ in range(24)]
batch = torch.randn(4096, 2048, device="cuda", dtype=torch.bfloat16)


def step():
    x, largest = batch, []
    for w in weights:
        x = x @ w
        top = x[0].amax()
        largest.append(top if FIXED else top.item())  # planted


steady(step, 700, torch.cuda.synchronize)
