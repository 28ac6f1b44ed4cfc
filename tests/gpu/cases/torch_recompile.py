"""torch.compile is told that shapes are static, and they keep changing."""

import itertools

import torch
from common import steady, trainer

model, train = trainer(4096, 4)
batch = torch.randn(8192, 4096, device="cuda", dtype=torch.bfloat16)
counter = itertools.count()


@torch.compile(dynamic=False)
def augment(x):
    return torch.tanh(x) * 0.5 + 0.1


def step():
    rows = 8192 - 8 * (next(counter) // 20)
    train(augment(batch[:rows]))  # planted


steady(step, 130, torch.cuda.synchronize)
