"""Two faults: convolutions run without tensor cores, and every hundredth step waits on a slow log. Fixed: TF32."""

import itertools
import time

import torch
from common import FIXED, steady

torch.backends.cudnn.allow_tf32 = FIXED
layers = [torch.nn.Conv2d(256, 256, 3, padding=1, bias=False) for _ in range(4)]
model = torch.nn.Sequential(*layers).to("cuda", memory_format=torch.channels_last)
images = torch.randn(16, 256, 56, 56, device="cuda").to(memory_format=torch.channels_last)
counter = itertools.count(1)


def step():
    with torch.no_grad():
        peak = model(images).max().item()  # planted
    if next(counter) % 100 == 0:
        time.sleep(0.15)
    return peak


steady(step, 400, torch.cuda.synchronize)
