"""Trains a classifier that routes tickets to queues from a live feed, with Lightning."""

import time

import lightning as L
import torch
import torch.nn.functional as F
from card import DEVICE, share, size
from torch import nn

BATCH, FEATURES, QUEUES = size(256, 4), 256, size(1000, 10)


def feed():
    while True:
        time.sleep(0.02)  # Stands in for the message broker.
        yield torch.randn(BATCH, FEATURES), torch.randint(QUEUES, (BATCH,))


class Router(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(FEATURES, 1024), nn.ReLU(), nn.Linear(1024, QUEUES))
        self.outputs = []

    def training_step(self, batch, index):
        features, queues = batch
        logits = self.net(features)
        probabilities = logits.detach().softmax(1)
        self.outputs.append((probabilities, queues))
        return F.cross_entropy(logits, queues)

    def on_train_end(self):
        hits = [(scores.argmax(1) == queues).float().mean() for scores, queues in self.outputs[-50:]]
        print(f"steps={self.global_step} accuracy={torch.stack(hits).mean().item():.4f}")

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), lr=1e-3)


share(2)
trainer = L.Trainer(
    accelerator=DEVICE,
    devices=1,
    max_epochs=1,
    max_time={"seconds": size(25, 1)},
    logger=False,
    enable_checkpointing=False,
    enable_progress_bar=False,
    enable_model_summary=False,
)
trainer.fit(Router(), feed())
