"""Looks ill: it calls .item() and sleeps in every step. But the steps are long, and the sleep is hidden."""

import time

import torch
from common import steady, trainer

model, train = trainer(8192, 4)
batch = torch.randn(16384, 8192, device="cuda", dtype=torch.bfloat16)


def step():
    loss = train(batch)
    time.sleep(0.01)
    return f"loss {loss.item():.3f}"


steady(step, 40, torch.cuda.synchronize)
