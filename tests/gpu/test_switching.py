"""Windows open and close, and the recording ends, in the midst of what CUDA is most delicate about."""

import sys

import pytest
from harness import PROGRAMS, WINDOWS, build, gist, outcome, recording, report, side_by_side, with_cupti

pytestmark = pytest.mark.gpu

RIGHT = ("right\n", 0)
STEPS = ["capture", "graphs", "conditional", "odd-launches", "short-threads", "backlog", "resets", "forks", "busy-exit"]
MODES = {
    "windows": [*WINDOWS[:4], "--overhead", "0.2"],
    "graph-nodes": [*WINDOWS[:4], "--graph-nodes"],
    "ending": ["--trace", "full", "--duration", "6s"],
}


def stress(path, program, step, flags):
    result, found = outcome([*recording(path, *flags), program, step, "8"]), gist(path)
    assert result == RIGHT, found
    assert found["kernels"], found
    assert "trace_lost_ns" not in found["losses"], found
    assert not [notice for notice in found["notices"] if "another tool" in notice]
    return report(path)["devices"][0]["traced_share"], found["losses"], found["notices"]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build("stress", tmp_path_factory.mktemp("switching"), "-rdc=true")


@pytest.fixture(scope="module", params=MODES)
def results(program, request):
    cases = {f"{step}-{request.param}": (stress, step, MODES[request.param]) for step in STEPS}
    return dict(zip(STEPS, side_by_side(cases, program.parent, program).values(), strict=True))


@pytest.mark.parametrize("step", STEPS)
def test_the_program_gets_its_results(results, step):
    print(step, results[step].result())


def test_recordings_come_and_go_while_other_threads_launch(tmp_path):
    built = build("counting_cupti", tmp_path, "-x=c++", "-shared", "-Xcompiler=-fPIC", "-cudart=none", *with_cupti())
    counter = built.rename(tmp_path / "libcupti-counting.so")
    result = outcome([sys.executable, PROGRAMS / "many_recordings.py", counter], cwd=tmp_path)
    assert result == ("right\nsubscriptions: 1\n", 0)


def test_a_kernel_that_faults(program, tmp_path):
    path = tmp_path / "out.gpuwhy"
    assert outcome([*recording(path), program, "fault", "1"]) == RIGHT
    assert gist(path)["kernels"]["count()"] > 0


def test_a_trace_that_starts_when_the_gpus_memory_is_full(program, tmp_path):
    path = tmp_path / "out.gpuwhy"
    assert outcome([*recording(path, "--trace", "full", "--delay", "2s"), program, "full-memory", "4"]) == RIGHT
    found = gist(path)
    assert found["kernels"] or found["losses"]
    print(found)
