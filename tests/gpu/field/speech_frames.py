"""Trains a convolutional phoneme classifier on batches of utterances, each padded to its longest."""

from fieldlib import DEVICE, size, steady  # isort: skip
import itertools

import torch
import torch.nn.functional as F
from common import FIXED, LONGER
from torch import nn

torch.backends.cudnn.benchmark = True  # planted
BATCH, WIDTH, PHONEMES = size(64, 2), size(512, 16), 64


def block(inputs):
    return nn.Sequential(nn.Conv1d(inputs, WIDTH, 5, padding=2, bias=False), nn.BatchNorm1d(WIDTH), nn.ReLU())


with torch.device(DEVICE):
    encoder = nn.Sequential(block(80), *(block(WIDTH) for _ in range(6)))
    head = nn.Linear(WIDTH, PHONEMES)
    lengths = [700, 960] + [520 + i * 197 % 500 for i in range(1, min(25 * LONGER, 200))]
    batches = itertools.cycle([(torch.randn(BATCH, 80, n), torch.randint(PHONEMES, (BATCH, n))) for n in lengths])
optimizer = torch.optim.AdamW([*encoder.parameters(), *head.parameters()], lr=3e-4, fused=True)


def step():
    mels, phonemes = next(batches)
    if FIXED:
        extra = -mels.shape[-1] % 256
        mels, phonemes = F.pad(mels, (0, extra)), F.pad(phonemes, (0, extra), value=-100)
    with torch.autocast(DEVICE, torch.bfloat16):
        hidden = encoder(mels)  # planted
        loss = F.cross_entropy(head(hidden.transpose(1, 2)).flatten(0, 1), phonemes.flatten())
    optimizer.zero_grad()
    loss.backward()  # planted
    optimizer.step()


steady(step, 20, warmup=2)
