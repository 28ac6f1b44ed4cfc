"""Fits an autoencoder to last season's stellar spectra, and ranks this season's by how badly it rebuilds them."""

import torch
import torch.nn.functional as F
from card import DEVICE, share, size
from torch import nn

ARCHIVE, LAST_SEASON, THIS_SEASON = size(393216, 400), size(180000, 180), size(230000, 230)
BINS, HIDDEN, BATCH = size(1024, 16), size(8192, 32), size(512, 8)


def load(rows):
    return torch.randn(rows, BINS, device=DEVICE)


def archive_scale():
    low, high = torch.aminmax(load(ARCHIVE))
    return (high - low).item()


def fit(spectra):
    model = nn.Sequential(nn.Linear(BINS, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, BINS)).to(DEVICE)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    for _ in range(40):
        batch = spectra[torch.randint(len(spectra), (BATCH,), device=DEVICE)] / scale
        F.mse_loss(model(batch), batch).backward()
        optimizer.step()
        optimizer.zero_grad()
    return model.eval()


@torch.no_grad()
def rank(model, spectra):
    errors = [(model(rows / scale) - rows / scale).square().mean(1) for rows in spectra.split(BATCH)]
    return torch.cat(errors).topk(5).indices.tolist()


share(2)
scale = archive_scale()
model = fit(load(LAST_SEASON))
candidates = load(THIS_SEASON)
print(f"strangest={rank(model, candidates)}")
