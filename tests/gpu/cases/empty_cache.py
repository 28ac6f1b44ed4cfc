"""The allocator's cache is emptied every step, so every step frees and allocates again. Fixed: it is kept."""

import torch
from common import FIXED, steady, trainer

model, train = trainer(4096, 6)
batch = torch.randn(4096, 4096, device="cuda", dtype=torch.bfloat16)


def step():
    train(batch)
    if not FIXED:
        torch.cuda.empty_cache()  # planted


steady(step, 120, torch.cuda.synchronize)
