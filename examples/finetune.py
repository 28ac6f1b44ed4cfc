"""Trains a small transformer to tag made-up words, with evaluation and checkpoints.

`gpuwhy demo` shows what `gpuwhy run -- python finetune.py` recorded.
"""

import tempfile

import torch
import torch.nn.functional as F
from torch import nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
WORDS, WIDTH, HEADS, TOKENS = (8192, 1024, 16, 2048) if DEVICE == "cuda" else (64, 32, 2, 16)
TAGS = 32


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)

    def forward(self, x):
        q, k, v = self.qkv(x).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        weights = torch.softmax(q @ k.mT * q.shape[-1] ** -0.5, dim=-1)
        return self.out((weights @ v).transpose(1, 2).flatten(2))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.attention = nn.LayerNorm(WIDTH), Attention()
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x):
        x = x + self.attention(self.norm(x))
        return x + self.mlp(x)


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.head = nn.Embedding(WORDS, WIDTH), nn.Linear(WIDTH, TAGS)
        self.layers = nn.Sequential(*(Block() for _ in range(4)))

    def forward(self, words):
        return self.head(self.layers(self.embedding(words)))


def loss_of_a_batch(model):
    words = torch.randint(WORDS, (8, TOKENS), device=DEVICE)
    with torch.autocast(DEVICE, torch.bfloat16):
        return F.cross_entropy(model(words).flatten(0, 1), words.flatten() % TAGS)


def train(model, optimizer):
    model.train()
    for _ in range(25):
        loss = loss_of_a_batch(model)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return loss.item()


@torch.no_grad()
def evaluate(model):
    model.eval()
    return torch.stack([loss_of_a_batch(model) for _ in range(12)]).mean().item()


def main():
    with torch.device(DEVICE):
        model = Tagger()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
    with tempfile.TemporaryDirectory() as folder:
        for epoch in range(3):
            print(f"epoch {epoch}: loss {train(model, optimizer):.3f}, held out {evaluate(model):.3f}")
            torch.save(model.state_dict(), f"{folder}/model.pt")


if __name__ == "__main__":
    main()
