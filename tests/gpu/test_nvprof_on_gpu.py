"""`gpuwhy nvprof` on a real GPU."""

import csv
import json
import os
import re
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.gpu

SAXPY = "saxpy(int, float, float*, float*)"
NODE = "node(float*)"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("nvprof") / "tutorial"
    source = Path(__file__).resolve().parent / "programs" / "tutorial.cu"
    subprocess.run(["nvcc", "-arch=native", "-o", path, source, "-ldl"], check=True)
    return path


def nvprof(*arguments):
    done = subprocess.run(["gpuwhy", "nvprof", *arguments], capture_output=True, text=True)
    print(done.stderr)
    assert done.returncode == 0
    return done.stderr


def rows(text):
    return list(csv.DictReader(line for line in text.splitlines() if not line.startswith("==")))[1:]


def test_the_trace_and_the_database_hold_every_operation(program, tmp_path):
    path = Path(os.environ.get("GPUWHY_TEST_KEEP", tmp_path)) / "tutorial.nvvp"
    live = nvprof("--print-gpu-trace", "-f", "-o", path, program)
    summary = nvprof("-i", path)
    assert "Warning" not in live
    assert nvprof("-i", path, "--print-gpu-trace").splitlines()[1:] == live.splitlines()[3:-1]

    trace = rows(nvprof("-i", path, "--print-gpu-trace", "--csv"))
    expected = ["[CUDA memcpy HtoD]", "[CUDA memset]", *[SAXPY] * 5, *[NODE] * 6, "[CUDA memcpy DtoH]"]
    assert [row["Name"] for row in trace] == expected
    assert (trace[0]["Size"], trace[0]["SrcMemType"]) == ("4.000000", "Pageable")
    assert (trace[2]["Grid X"], trace[2]["Block X"]) == ("4096", "256")

    def counts(name):
        return [int(count) for count in re.findall(rf"% +\S+ +(\d+) .*  {re.escape(name)}$", summary, re.M)]

    assert counts(SAXPY) == [5, 5]  # In all, and in the range.
    assert counts("cudaLaunchKernel") == [8, 5]
    assert counts("cudaGetLastError") == [1]

    (device,) = json.loads(subprocess.check_output(["gpuwhy", "report", "--json", path]))["devices"]
    assert (device["kernels"], device["copies"], device["memsets"]) == (11, 2, 1)


def test_the_program_starts_and_stops_profiling(program):
    trace = rows(nvprof("--profile-from-start", "off", "--print-gpu-trace", "--csv", program))
    assert [row["Name"] for row in trace] == [*[SAXPY] * 3, *[NODE] * 6, "[CUDA memcpy DtoH]"]
