"""Each batch is copied from pageable memory. Fixed: from pinned memory."""

import torch
from common import FIXED, steady, trainer

model, train = trainer(4096, 1)
batch = torch.randn(16384, 4096).bfloat16()
if FIXED:
    batch = batch.pin_memory()


def step():
    on_gpu = batch.to("cuda", non_blocking=True)  # planted
    train(on_gpu)


steady(step, 100, torch.cuda.synchronize)
