"""PyTorch's kernels get their operators, eager, compiled and in graphs, and the program runs as it does alone."""

import sys

import pytest
from harness import PROGRAMS, outcome, recording, report, side_by_side, table

pytestmark = pytest.mark.gpu

PROGRAM = [sys.executable, PROGRAMS / "operators.py"]
WAYS = ["eager", "graph", "default", "reduce-overhead"]
STEPS = 16


def result(command):
    output, status = outcome(command, timeout=300)
    assert status == 0
    return [float(word) for word in output.split()]


def alone(_, *arguments):
    return result([*PROGRAM, *arguments])


def recorded(path, *arguments):
    return (
        result([*recording(path), *PROGRAM, *arguments]),
        report(path)["devices"][0],
        len(table(path, "labels")[0]["op"]),
    )


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("operators")
    cases = {way: (recorded, way) for way in WAYS} | {f"{way}-alone": (alone, way) for way in WAYS}
    cases |= {"count": (alone, "eager", "count"), "profile": (recorded, "eager", "profile", folder / "trace.json")}
    return side_by_side(cases, folder) | {"trace": folder / "trace.json"}


@pytest.mark.parametrize("way", WAYS)
def test_the_loss_and_the_number_of_compiled_graphs_are_as_they_are_alone(runs, way):
    assert runs[way].result()[0] == pytest.approx(runs[f"{way}-alone"].result(), rel=0.01)


@pytest.mark.parametrize("way", WAYS)
def test_nearly_all_kernel_time_has_an_operator_and_a_module(runs, way):
    device = runs[way].result()[1]
    assert sum(row["gpu_ns"] for row in device["operators"]) >= 0.95 * device["kernel_ns"]
    in_model = [row for row in device["operators"] if row["pass"] != "optimizer"]
    assert sum(row["gpu_ns"] for row in in_model if row["module"]) >= 0.95 * sum(row["gpu_ns"] for row in in_model)


def test_the_hooks_are_on_for_a_few_steps(runs):
    _, device, labels = runs["eager"].result()
    assert labels < device["kernels"] * 5 / STEPS


@pytest.mark.parametrize("way", ["eager", "graph"])
def test_flops_agree_with_pytorchs_counter_and_belong_to_modules(runs, way):
    operators = runs[way].result()[1]["operators"]
    in_modules = sum(row["flops"] or 0 for row in operators if row["module"])
    assert in_modules == pytest.approx(STEPS * runs["count"].result()[0], rel=0.05)


def test_the_programs_own_profiler_starts_while_the_hooks_are_on(runs):
    assert runs["profile"].result()[0] == pytest.approx(runs["eager-alone"].result(), rel=0.01)
    assert any(row["flops"] for row in report(runs["trace"])["devices"][0]["operators"])
