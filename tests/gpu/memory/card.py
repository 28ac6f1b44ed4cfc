"""Keeps a PyTorch program to its share of the card, and shrinks it for a dry run where there is no card."""

import torch

GPU = torch.cuda.is_available()
DEVICE = "cuda" if GPU else "cpu"


def size(on_gpu, on_cpu):
    return on_gpu if GPU else on_cpu


def share(gib):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    if GPU:
        torch.cuda.set_per_process_memory_fraction(gib * 2**30 / torch.cuda.get_device_properties(0).total_memory)
