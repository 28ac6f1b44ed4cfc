"""Two faults: text is tokenized in Python, and a large batch goes up from pageable memory. Fixed: the first."""

import torch
from common import FIXED, steady, trainer

model, train = trainer(4096, 2)
words = [f"word{i}" for i in range(150_000)]
features = torch.randn(8192, 4096).bfloat16()


def step():
    if not FIXED:
        sum(len(word.upper().encode()) for word in words)  # planted
    train(features.to("cuda")).item()


steady(step, 80, torch.cuda.synchronize)
