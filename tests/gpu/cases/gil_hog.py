"""A background thread computes metrics in Python and keeps the GIL. Fixed: it does not run."""

import threading

import torch
from common import FIXED, steady, trainer

model, train = trainer(4096, 4)
batch = torch.randn(8192, 4096, device="cuda", dtype=torch.bfloat16)
train(batch)


def compute_metrics():
    while not FIXED:
        sum(i * i for i in range(100_000))


threading.Thread(target=compute_metrics, daemon=True).start()
steady(lambda: train(batch), 20, torch.cuda.synchronize, warmup=2)
