"""Data-parallel training for torchrun, in which rank 1 does extra work on the CPU in every step."""

import sys

import torch
import torch.distributed as dist
from torch import nn

STEPS = 100


def main():
    dist.init_process_group("gloo")
    torch.set_float32_matmul_precision("high")
    layers = [layer for _ in range(4) for layer in (nn.Linear(256, 256), nn.ReLU())]
    model = nn.Sequential(*layers).cuda()
    if sys.argv[1] == "ddp":
        model = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    batch = torch.randn(65536, 256, device="cuda")
    for _ in range(STEPS):
        if dist.get_rank() == 1:
            sum(range(2_000_000))  # slowed on purpose
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        if sys.argv[1] == "wait":
            for work in [dist.all_reduce(weight.grad, async_op=True) for weight in model.parameters()]:
                work.wait()
        optimizer.step()
    torch.cuda.synchronize()
    dist.destroy_process_group()


main()
