"""Nothing is wrong: large bf16 products, back to back."""

import torch
from common import steady, trainer

model, train = trainer(4096, 6)
batch = torch.randn(8192, 4096, device="cuda", dtype=torch.bfloat16)
steady(lambda: train(batch), 250, torch.cuda.synchronize)
