"""An agent whose environment is stepped in pure Python: the GPU sits near 20%. Fixed: NumPy steps it."""

import math

import numpy as np
import torch
from common import FIXED, steady, trainer

model, train = trainer(4096, 4)
observations = torch.randn(4096, 4096, device="cuda", dtype=torch.bfloat16)
state = np.linspace(0, 1, 120_000, dtype=np.float32) if FIXED else [i / 120_000 for i in range(120_000)]


def advance(angles):
    if FIXED:
        return angles + 0.01 * np.sin(angles)
    return [a + 0.01 * math.sin(a) for a in angles]  # planted


def step():
    global state
    state = advance(state)
    train(observations)


steady(step, 120, torch.cuda.synchronize)
