"""Trains a transformer to predict the next frame's latents, from a replay buffer that is kept on the GPU."""

from fieldlib import DEVICE, GPU, size, steady  # isort: skip
import random

import torch
import torch.nn.functional as F
from timm.models.vision_transformer import Block
from torch import nn
from torch.utils.checkpoint import checkpoint

EPISODES, PATCHES, WIDTH, DEPTH = size(256, 2), size(256, 8), size(1536, 48), size(8, 2)
# The buffer takes all memory but this. Without checkpointing, the activations would need 24 GiB.
HEADROOM = 14 << 30
FRAME_BYTES = 2 * EPISODES * PATCHES * WIDTH


class WorldModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.position = nn.Parameter(0.02 * torch.randn(PATCHES, WIDTH))
        self.blocks = nn.ModuleList(Block(WIDTH, num_heads=12) for _ in range(DEPTH))
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WIDTH))

    def forward(self, latents):
        x = latents + self.position
        for block in self.blocks:
            x = checkpoint(block, x, use_reentrant=False, preserve_rng_state=False)
        return self.head(x)


frames = (torch.cuda.mem_get_info()[0] - HEADROOM) // FRAME_BYTES if GPU else 4
with torch.device(DEVICE):
    model = WorldModel().bfloat16()
    replay = torch.empty(frames, EPISODES, PATCHES, WIDTH, dtype=torch.bfloat16)
for part in replay.split(8):
    part.normal_()
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
rng = random.Random(0)


def step():
    now = rng.randrange(frames - 1)
    loss = F.mse_loss(model(replay[now]), replay[now + 1])
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()


steady(step, 13, warmup=2)
