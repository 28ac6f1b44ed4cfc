"""Embeds patent abstracts with a transformer encoder, to build a search index."""

import time

import torch
import torch.nn.functional as F
from card import DEVICE, share, size
from torch import nn

BATCH, TOKENS, WIDTH, VOCABULARY = size(32, 2), size(256, 8), size(512, 32), 8000


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(VOCABULARY, WIDTH)
        self.positions = nn.Parameter(torch.randn(TOKENS, WIDTH) * 0.02)
        self.layer = nn.TransformerEncoderLayer(WIDTH, 8, 2 * WIDTH, batch_first=True)
        self.norm = nn.LayerNorm(WIDTH)

    def forward(self, tokens):
        hidden = self.layer(self.words(tokens) + self.positions)
        return self.norm(hidden)


def abstracts(batches):
    for _ in range(batches):
        time.sleep(0.02)  # Stands in for the tokenizer.
        yield torch.randint(VOCABULARY, (BATCH, TOKENS))


share(2)
encoder = Encoder().to(DEVICE).eval()
vectors = []
with torch.no_grad():
    for tokens in abstracts(size(300, 3)):
        hidden = encoder(tokens.to(DEVICE))
        vectors.append(hidden[:, 0])
index = F.normalize(torch.cat(vectors), dim=1).cpu()
print(f"indexed={len(index)}")
