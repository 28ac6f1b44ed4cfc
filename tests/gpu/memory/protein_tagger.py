"""Trains a transformer to tag each residue of a protein with its secondary structure, on a lab's workstation."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import torch
import torch.nn.functional as F
from card import DEVICE, GPU, size
from torch import nn

BATCH, RESIDUES, WIDTH, ACIDS, CLASSES = size(64, 2), size(512, 8), size(512, 32), 25, 8


@contextlib.contextmanager
def workstation():
    names = ("PATH", "LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES")
    login = {name: os.environ[name] for name in names if name in os.environ}
    command = [sys.executable, str(Path(__file__).with_name("tenant.py"))]
    with subprocess.Popen(command, env=login, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as job:
        if job.stdout.readline() != "ready\n":
            sys.exit("tenant.py did not start")
        yield


def train():
    layer = nn.TransformerEncoderLayer(WIDTH, 8, 4 * WIDTH, batch_first=True)
    encoder = nn.TransformerEncoder(layer, size(6, 1))
    model = nn.Sequential(nn.Embedding(ACIDS, WIDTH), encoder, nn.Linear(WIDTH, CLASSES)).to(DEVICE)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-4)
    for _ in range(10):
        chains = torch.randint(ACIDS, (BATCH, RESIDUES)).to(DEVICE)
        structure = torch.randint(CLASSES, (BATCH, RESIDUES)).to(DEVICE)
        logits = model(chains)
        loss = F.cross_entropy(logits.flatten(0, 1), structure.flatten())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    print(f"loss={loss.item():.3f}")


with workstation() if GPU else contextlib.nullcontext():
    train()
