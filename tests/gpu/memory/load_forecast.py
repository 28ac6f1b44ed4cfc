"""Trains a forecaster of substation load for one epoch, and scores it on the held-out year."""

import time

import torch
import torch.nn.functional as F
from card import DEVICE, share, size
from torch import nn

BATCH, HOURS, SENSORS, WIDTH = size(32, 2), 160, 16, size(256, 8)


def windows(count):
    for _ in range(count):
        time.sleep(0.02)  # Stands in for the query to the meter database.
        yield torch.randn(BATCH, HOURS, SENSORS).to(DEVICE), torch.randn(BATCH, HOURS, 1).to(DEVICE)


def train(batches):
    model.train()
    for readings, load in batches:
        loss = F.huber_loss(model(readings), load)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


def validate(batches):
    model.eval()
    error, count = 0, 0
    for readings, load in batches:
        forecast = model(readings)
        error += F.l1_loss(forecast, load)
        count += 1
    return error.item() / count


share(2)
model = nn.Sequential(nn.Linear(SENSORS, WIDTH), nn.GELU(), nn.Linear(WIDTH, WIDTH), nn.GELU(), nn.Linear(WIDTH, 1)).to(
    DEVICE
)
optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
train(windows(size(40, 3)))
print(f"error={validate(windows(size(250, 3))):.4f}")
