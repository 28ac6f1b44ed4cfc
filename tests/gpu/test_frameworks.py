"""The tracer in real frameworks, on a real GPU."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.gpu

HERE = Path(__file__).resolve().parent
LAUNCHES = 50  # As in programs/frameworks.py.


@pytest.fixture
def folder(tmp_path):
    return Path(os.environ.get("GPUWHY_TEST_KEEP", tmp_path))


def framework(*arguments):
    return [sys.executable, HERE / "programs" / "frameworks.py", *arguments]


def record(path, command):
    return subprocess.check_output(["gpuwhy", "run", "--force", "-o", path, "--", *command], text=True)


def report(path, *flags):
    return json.loads(subprocess.check_output(["gpuwhy", "report", "--json", path, *flags]))


def test_kernels_agree_with_torch_profiler(folder):
    theirs = json.loads(subprocess.check_output(framework("torch", "--profile")))
    record(folder / "torch.gpuwhy", framework("torch"))
    ours = report(folder / "torch.gpuwhy", "--range", "measured")["devices"][0]
    print("torch.profiler", theirs, "gpuwhy", ours["kernels"], ours["kernel_ns"])
    assert ours["kernels"] == theirs["kernels"]
    assert ours["kernel_ns"] == pytest.approx(theirs["kernel_ns"], rel=0.05)


def test_torch_profiler_still_works_inside_a_run(folder):
    theirs = json.loads(record(folder / "profiled.gpuwhy", framework("torch", "--profile")))
    assert theirs["kernels"] > LAUNCHES
    assert report(folder / "profiled.gpuwhy")["losses"]


@pytest.mark.parametrize(("name", "kernel"), [("jax", "tanh"), ("cupy-first", "cupy_sin"), ("triton", "mine")])
def test_each_launch_is_traced(folder, name, kernel):
    record(folder / f"{name}.gpuwhy", framework(name))
    found = report(folder / f"{name}.gpuwhy")
    assert [total["count"] for total in found["devices"][0]["top_kernels"] if kernel in total["name"]] == [LAUNCHES]
    assert found["losses"] == {}


def test_the_kernels_inside_a_graph_are_seen(folder):
    record(folder / "graph.gpuwhy", framework("graph"))
    [device] = report(folder / "graph.gpuwhy")["devices"]
    assert device["graphs"] == LAUNCHES <= device["kernels"]


def test_growth_and_the_failed_allocation_are_named(folder):
    assert record(folder / "leak.gpuwhy", framework("leak")) == "out of memory\n"
    first = report(folder / "leak.gpuwhy")["findings"][0]
    assert (first["remedy"]["parameters"]["kind"], first["where"]["function"]) == ("growth", "run_leak")


def test_the_doctor_traces_its_probe():
    assert "traced with" in subprocess.check_output(["gpuwhy", "doctor"], text=True)
