"""What the Python cases share: the --fixed switch and the timed loop."""

import os
import sys
import time

FIXED = "--fixed" in sys.argv
LONGER = int(os.environ.get("LONGER", "1"))


def say_warm():
    """For whoever captures a long run."""
    if LONGER > 1:
        print("warm", flush=True)


def steady(step, count, wait, warmup=5):
    """Run `step` `count` times after a warm-up, and print how long that took. $LONGER multiplies the count."""
    count *= LONGER
    for _ in range(warmup):
        step()
    wait()
    say_warm()
    start = time.perf_counter()
    for _ in range(count):
        step()
    wait()
    print(f"steady_s={time.perf_counter() - start:.4f}")


def trainer(width, depth, dtype=None):
    """A stack of linear layers on the GPU, and a function that trains it on one batch."""
    import torch
    from torch import nn

    layers = [m for _ in range(depth) for m in (nn.Linear(width, width), nn.ReLU())]
    model = nn.Sequential(*layers).to("cuda", dtype or torch.bfloat16)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)

    def train(batch):
        optimizer.zero_grad()
        loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()
        return loss

    return model, train
