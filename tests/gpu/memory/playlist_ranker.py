"""Trains a two-tower recommender of tracks for listeners, with the rest of the batch as negatives."""

import torch
import torch.nn.functional as F
from card import DEVICE, share, size
from torch import nn

LISTENERS, TRACKS, WIDTH, BATCH = size(900_000, 900), size(600_000, 600), 128, size(1024, 16)


class Tower(nn.Module):
    def __init__(self, entries):
        super().__init__()
        self.table = nn.Embedding(entries, WIDTH)
        self.head = nn.Sequential(nn.Linear(WIDTH, 256), nn.ReLU(), nn.Linear(256, 64))

    def forward(self, ids):
        return F.normalize(self.head(self.table(ids)), dim=-1)


share(2.5)
with torch.device(DEVICE):
    towers = nn.ModuleDict({"listener": Tower(LISTENERS), "track": Tower(TRACKS)})
optimizer = torch.optim.AdamW(towers.parameters(), lr=1e-3)
matches = torch.arange(BATCH, device=DEVICE)

for step in range(20):
    listeners = torch.randint(LISTENERS, (BATCH,)).to(DEVICE)
    tracks = torch.randint(TRACKS, (BATCH,)).to(DEVICE)
    scores = towers["listener"](listeners) @ towers["track"](tracks).T
    loss = F.cross_entropy(scores / 0.05, matches)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 5 == 0:
        print(f"step={step} loss={loss.item():.3f}")
