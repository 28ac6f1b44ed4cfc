"""What `gpuwhy.record()` adds to the smallest launch, while it records and afterwards. Needs a GPU and PyTorch.

A host's pace can change by half from one moment to the next, so each burst is paired with one on the CPU.
"""

import statistics
import time

import gpuwhy
import torch

LAUNCHES = 500


def seconds_an_operation(tensor: torch.Tensor) -> float:
    start = time.perf_counter()
    for _ in range(LAUNCHES):
        tensor.add_(1)
    took = time.perf_counter() - start
    torch.cuda.synchronize()
    return took / LAUNCHES


def measure() -> tuple[float, float]:
    """The medians of a launch's seconds, and of its ratio to the same operation on the CPU."""
    on_gpu, on_cpu = torch.ones(16, device="cuda"), torch.ones(16)
    pairs = [(seconds_an_operation(on_gpu), seconds_an_operation(on_cpu)) for _ in range(150)]
    return statistics.median(gpu for gpu, _ in pairs), statistics.median(gpu / cpu for gpu, cpu in pairs)


def main() -> None:
    measure()
    seconds, before = measure()
    with gpuwhy.record():
        _, during = measure()
    _, after = measure()
    print(f"A launch takes {seconds * 1e6:.1f} µs: {during / before - 1:+.0%} during, {after / before - 1:+.0%} after.")


if __name__ == "__main__":
    main()
