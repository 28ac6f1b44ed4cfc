"""The data was never moved to the GPU. Fixed: it was."""

import torch
from common import FIXED, steady

x = torch.randn(2048, 2048, device="cuda" if FIXED else "cpu")
steady(lambda: x @ x, 60, torch.cuda.synchronize if FIXED else lambda: None)
