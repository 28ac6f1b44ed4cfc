"""On long versions of the planted programs, windows give the answer of a full trace."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.gpu

CASES = Path(__file__).resolve().parent / "cases"


def shares(report):
    steady = report["devices"][0]["steady"]
    return {
        cause: time / steady["span_ns"] for cause, time in (steady["idle_ns"] | {"busy": steady["busy_ns"]}).items()
    }


# Each budget is small enough that the program cannot be traced throughout.
@pytest.mark.parametrize(
    ("file", "longer", "overhead"),
    [("item_sync.py", 3, 1.25), ("tiny_kernels.py", 2, 2), ("slow_loader.py", 2, 0.4), ("host_gap.cu", 2, 0.02)],
)
def test_auto_agrees_with_full(tmp_path, file, longer, overhead):
    command = [sys.executable, CASES / file]
    if file.endswith(".cu"):
        command = [tmp_path / "program"]
        subprocess.check_call(["nvcc", "-O2", "-g", "-arch=native", CASES / file, "-o", *command])

    def record(name, flags, times):
        path = Path(os.environ.get("GPUWHY_TEST_KEEP", tmp_path)) / f"{name}-{Path(file).stem}.gpuwhy"
        run = ["gpuwhy", "run", "--force", "-o", path, *flags, "--", *command]
        subprocess.run(run, env=os.environ | {"LONGER": str(times)}, check=True, capture_output=True)
        return json.loads(subprocess.check_output(["gpuwhy", "report", "--json", path]))

    full = record("full", ["--trace", "full"], 1)
    auto = record("auto", ["--trace-first", "0.2", "--trace-every", "1", "--overhead", str(overhead)], longer)
    apart = max(abs(shares(auto).get(cause, 0) - shares(full).get(cause, 0)) for cause in shares(full) | shares(auto))
    print(f"{file}: {auto['devices'][0]['traced_share']:.0%} traced; shares at most {apart * 100:.1f} points apart")
    assert auto["devices"][0]["traced_share"] < 0.9
    assert auto["findings"][0]["cause"] == full["findings"][0]["cause"]
    assert auto["processes"][0]["peak_allocated_bytes"] == full["processes"][0]["peak_allocated_bytes"]
    assert apart <= 0.05
