"""Utilization reads 100%, but the tensor cores are idle. Fixed: TF32 is allowed."""

import torch
from common import FIXED, steady, trainer

torch.set_float32_matmul_precision("high" if FIXED else "highest")
model, train = trainer(4096, 4, torch.float32)
batch = torch.randn(4096, 4096, device="cuda")
steady(lambda: train(batch), 60, torch.cuda.synchronize)
