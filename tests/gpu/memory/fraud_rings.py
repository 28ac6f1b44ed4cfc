"""Scores the accounts in each incoming payment graph with a graph convolutional network."""

import functools
import time

import torch
from card import DEVICE, share, size
from torch import nn

ACCOUNTS, PAYMENTS, WIDTH = size(1024, 16), size(6000, 40), 64


@functools.cache
def propagation(edges):
    matrix = torch.eye(ACCOUNTS, device=DEVICE)
    matrix.index_put_((edges[0], edges[1]), matrix.new_ones(()))
    return matrix.div_(matrix.sum(1, keepdim=True))


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(3))
        self.head = nn.Linear(WIDTH, 1)

    def forward(self, x, edges):
        for layer in self.layers:
            x = torch.relu(propagation(edges) @ layer(x))
        return self.head(x).sigmoid()


def graphs(count):
    for _ in range(count):
        time.sleep(0.025)  # Stands in for the wait for the next graph.
        yield torch.randn(ACCOUNTS, WIDTH), torch.randint(ACCOUNTS, (2, PAYMENTS))


share(2)
network = Network().to(DEVICE).eval()
flagged = 0
with torch.inference_mode():
    for features, edges in graphs(size(240, 3)):
        risk = network(features.to(DEVICE), edges.to(DEVICE))
        flagged += (risk > 0.9).sum()
print(f"flagged={flagged.item()}")
