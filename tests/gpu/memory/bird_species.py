"""Trains a small vision transformer to tell bird species apart, in mixed precision."""

import argparse

import torch
import torch.nn.functional as F
from card import DEVICE, share, size
from transformers import ViTConfig, ViTForImageClassification

SIDE, SPECIES = size(224, 32), 200
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--batch", type=int, default=size(32, 2))
args = parser.parse_args()
config = ViTConfig(
    image_size=SIDE,
    hidden_size=size(384, 48),
    intermediate_size=size(1536, 64),
    num_hidden_layers=size(12, 1),
    num_attention_heads=6,
    num_labels=SPECIES,
)

share(3)
model = ViTForImageClassification(config).to(DEVICE).train()
optimizer = torch.optim.AdamW(model.parameters(), lr=5e-4, weight_decay=0.05, fused=True)
for _ in range(12):
    images = torch.randn(args.batch, 3, SIDE, SIDE, device=DEVICE)
    species = torch.randint(SPECIES, (args.batch,), device=DEVICE)
    with torch.autocast(DEVICE, dtype=torch.bfloat16):
        loss = F.cross_entropy(model(pixel_values=images).logits, species)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad(set_to_none=True)
print(f"batch={args.batch} loss={loss.item():.3f}")
