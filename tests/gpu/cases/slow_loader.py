"""Samples are decoded in the training process. Fixed: in worker processes."""

import numpy as np
import torch
from common import FIXED, steady, trainer


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 10**6

    def __getitem__(self, i):
        return np.sort(np.random.default_rng(i).random(40_000, np.float32))[:4096].copy()  # planted


batches = iter(torch.utils.data.DataLoader(Samples(), 64, num_workers=8 * FIXED, pin_memory=True))
model, train = trainer(4096, 6)


def step():
    batch = next(batches)  # planted
    train(batch.cuda(non_blocking=True).bfloat16().repeat(128, 1))


steady(step, 80, torch.cuda.synchronize)
