"""How `gpuwhy report` grows with an nvidia-smi log, beside pandas reading the same file. Needs no GPU."""

import random
import sys
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

from long_recordings import cost

HEADER = "timestamp, index, name, utilization.gpu [%], memory.used [MiB], power.draw [W]\n"
PANDAS = "import pandas, sys; pandas.read_csv(sys.argv[1], skipinitialspace=True, parse_dates=[0])"

# GPUs, and rows for each.
LOGS = [(8, 36_000), (8, 180_000), (1, 1_440_000), (400, 400), (1000, 400), (4000, 400)]


def write(path: Path, gpus: int, rows: int) -> None:
    with path.open("w") as log:
        log.write(HEADER)
        for row in range(rows):
            time = f"{datetime(2025, 3, 14) + timedelta(seconds=row):%Y/%m/%d %H:%M:%S}.{random.randrange(20):03}"
            for gpu in range(gpus):
                busy, used, watts = random.randrange(101), random.randrange(40_000), random.uniform(60, 300)
                log.write(f"{time}, {gpu}, NVIDIA A40, {busy} %, {used} MiB, {watts:.2f} W\n")


def main() -> None:
    print("| GPUs | Log | `report`: CPU time | Peak memory | pandas: CPU time | Peak memory |\n" + "|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.csv")
        for gpus, rows in LOGS:
            write(path, gpus, rows)
            costs = cost(["gpuwhy", "report", str(path)]), cost([sys.executable, "-c", PANDAS, str(path)])
            figures = " | ".join(f"{seconds:.1f} s | {megabytes:.0f} MB" for seconds, megabytes in costs)
            print(f"| {gpus:,} | {path.stat().st_size / 1e6:.0f} MB | {figures} |")


if __name__ == "__main__":
    main()
