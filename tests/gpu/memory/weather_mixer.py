"""Trains an MLP-Mixer to step a gridded weather state six hours ahead, with its blocks checkpointed."""

import argparse

import torch
import torch.nn.functional as F
from card import DEVICE, share, size
from torch import nn
from torch.utils.checkpoint import checkpoint

PATCHES, FIELDS, WIDTH, DEPTH = size(512, 8), 80, size(512, 16), size(10, 2)
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--batch", type=int, default=size(24, 2))
args = parser.parse_args()


def mlp(width, hidden):
    return nn.Sequential(nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, width))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.places, self.channels = mlp(PATCHES, PATCHES), mlp(WIDTH, 4 * WIDTH)

    def forward(self, x):
        x = x + self.places(self.first(x).mT).mT
        return x + self.channels(self.second(x))


class Mixer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Linear(FIELDS, WIDTH), nn.Linear(WIDTH, FIELDS)
        self.blocks = nn.ModuleList(Block() for _ in range(DEPTH))

    def forward(self, state):
        x = self.embed(state)
        for block in self.blocks:
            x = checkpoint(block, x, use_reentrant=False)
        return state + self.head(x)


share(2.5)
torch.set_float32_matmul_precision("high")
model = Mixer().to(DEVICE)
optimizer = torch.optim.AdamW(model.parameters(), lr=2e-4)
for _ in range(12):
    now, later = torch.randn(2, args.batch, PATCHES, FIELDS, device=DEVICE)
    loss = F.mse_loss(model(now), later)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(f"batch={args.batch} loss={loss.item():.3f}")
