"""A large file is written and flushed to disk every step. Fixed: it is not."""

import os
import tempfile

import torch
from common import FIXED, steady, trainer

model, train = trainer(4096, 6)
batch = torch.randn(8192, 4096, device="cuda", dtype=torch.bfloat16)
snapshot = os.urandom(48 << 20)


def step():
    train(batch)
    if not FIXED:
        with tempfile.TemporaryFile() as file:  # planted
            file.write(snapshot)  # planted
            os.fsync(file.fileno())  # planted


steady(step, 40, torch.cuda.synchronize)
