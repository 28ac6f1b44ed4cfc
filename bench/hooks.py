"""What the hooks on PyTorch's operators cost a launch-bound step. Needs a GPU, PyTorch and the Python package.

A step that is called from a new line begins a burst of hooks. The steps after each such call are timed, with the hooks
and with GPUWHY_OPERATORS=off, against the median step of the same process.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

BURSTS, STEPS = 24, 8
MOST_LABELS, RUN_S = 50_000, 600


def work() -> None:
    import torch

    layer = torch.nn.TransformerEncoderLayer(64, 4, 128, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 6).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    batch = torch.randn(2, 16, 64, device="cuda")

    def step() -> float:
        start = time.perf_counter()
        model(batch).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
        torch.cuda.synchronize()
        return time.perf_counter() - start

    extra = []
    for line in range(BURSTS):
        from_new_line: Callable[[], float] = eval(compile("lambda: step()", f"line{line}", "eval"), {"step": step})
        times = [from_new_line() for _ in range(STEPS)]
        extra.append(sum(times[:4]) - 4 * statistics.median(times[4:]))
    print(statistics.median(extra[1:]), times[-1])


def measure(setting: str) -> tuple[float, float, int]:
    """The seconds that a burst adds, those of a step, and the launches that a burst labels."""
    import gpuwhy

    with tempfile.TemporaryDirectory() as folder:
        command = [
            "gpuwhy",
            "run",
            "--trace",
            "full",
            "-o",
            f"{folder}/run.gpuwhy",
            "--",
            sys.executable,
            __file__,
            "work",
        ]
        output = subprocess.check_output(
            command, env=os.environ | {"GPUWHY_OPERATORS": setting}, stderr=subprocess.DEVNULL
        )
        labels = len(gpuwhy.load(f"{folder}/run.gpuwhy")._analysis.table("labels")["op"])
    extra, step = map(float, output.split())
    return extra, step, labels // BURSTS


def main() -> None:
    (hooked, step, labels), (plain, _, _) = measure("on"), measure("off")
    each = (hooked - plain) / labels
    print(
        f"A burst labels {labels} launches, and adds {(hooked - plain) * 1e3:.1f} ms to steps of {step * 1e3:.1f} ms."
    )
    print(f"That is {each * 1e6:.1f} µs a launch, and at most {each * MOST_LABELS / RUN_S:.2%} of ten minutes.")


if __name__ == "__main__":
    work() if sys.argv[1:] == ["work"] else main()
