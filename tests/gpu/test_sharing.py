"""The real CUPTI, shared with other tools, unusable, or left behind. The cases run side by side."""

import glob
import os
import shutil
import sys
import time

import pytest
from harness import (
    PATIENCE,
    PLAIN,
    PROGRAMS,
    WINDOWS,
    build,
    gist,
    outcome,
    recording,
    report,
    side_by_side,
    start,
    with_cupti,
)

pytestmark = pytest.mark.gpu

NSYS = shutil.which("nsys") or max(glob.glob("/opt/nvidia/nsight-compute/*/host/target-linux-*/nsys"), default=None)

# Paths of other releases of libcupti, such as one that is older than the GPU and one that is newer than the driver.
OTHER_CUPTIS = os.environ.get("GPUWHY_TEST_CUPTIS", "").split()


def other_cupti(path, built, library):
    assert outcome([*recording(path), built / "habits", "pause"], env=os.environ | {"GPUWHY_CUPTI": library}) == PLAIN
    found = report(path)
    traced = found["devices"][0]["kernels"] == 200 and not found["losses"]
    assert traced or any(library in notice for notice in found["notices"]), found["notices"]
    assert "gpu-unused" not in [finding["cause"] for finding in found["findings"]]
    return traced, found["notices"]


def own_profiler(path, _, framework, *flags):
    command = [*recording(path, *WINDOWS, *flags), sys.executable, PROGRAMS / "own_profiler.py", framework]
    output, status = outcome(command, env=os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"})
    found = gist(path)
    expected = "28\n28\n2000\nTrue\n" if framework == "torch" else "2000\n"
    assert (output, status) == (expected, 0), found
    assert any("another tool" in notice or "Proton" in notice for notice in found["notices"]), found
    return found


def later_recordings(_, scratch):
    command = [sys.executable, PROGRAMS / "own_profiler.py", "torch_around_recordings"]
    assert outcome(command, cwd=scratch) == ("2000 False False True True\n", 0)


def own_client(path, built, when, how):
    windows = ["--trace-first", "3" if when == "in-window" else "0.2", *WINDOWS[2:]]
    output, status = outcome([*recording(path, *windows), built / "own_client", when, how])
    found = gist(path)
    assert (output, status) == ("2000\n", 0), found
    assert any("another tool" in notice.lower() for notice in found["notices"]), found
    assert found["losses"], found
    assert "during()" not in found["kernels"], found
    assert ("after()" in found["kernels"]) == (how == "subscribed"), found
    return found


def with_nsight(path, built, outside):
    if not NSYS:
        pytest.skip("Nsight Systems is not installed")
    theirs = path.with_suffix("")
    nsys = [NSYS, "profile", "-t", "cuda", "-s", "none", "--cpuctxsw=none", "-f", "true", "-o", theirs]
    both = nsys + recording(path) if outside else recording(path) + nsys
    output, status = outcome([*both, built / "habits", "plain"])
    found = gist(path)
    assert ("100\n200\n" in output, status) == (True, 5), (output, found)
    assert "gpu-unused" not in [finding["cause"] for finding in report(path)["findings"]], found
    return found, {file.name: file.stat().st_size for file in path.parent.glob(theirs.name + ".*")}


def graphs_after_the_end(path, built):
    with start([*recording(path, "--duration", "1s"), built / "habits", "graphs"]) as run:
        assert run.stdout.readline() == "100\n"
        time.sleep(5)
        growth, last = run.communicate(timeout=PATIENCE)[0].split()
    assert (last, run.returncode) == ("800200", 5)
    assert int(growth) < 4e6  # Their records would take 22 MB.
    return growth


CASES = {
    "torch": (own_profiler, "torch"),
    "torch-first": (own_profiler, "torch_first"),
    "torch-graph": (own_profiler, "torch_graph", "--graph-nodes"),
    "torch-busy": (own_profiler, "torch_busy"),
    "torch-around-recordings": (later_recordings,),
    "proton": (own_profiler, "proton"),
    "jax": (own_profiler, "jax"),
    "inside-nsight": (with_nsight, True),
    "around-nsight": (with_nsight, False),
    "missing-cupti": (other_cupti, "/nonexistent/libcupti.so"),
    "graphs-after-the-end": (graphs_after_the_end,),
}
CASES |= {
    f"client-{when}-{how}": (own_client, when, how)
    for when in ("first", "later", "in-window")
    for how in ("subscribed", "quiet")
}
CASES |= {f"other-cupti-{number}": (other_cupti, library) for number, library in enumerate(OTHER_CUPTIS)}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("sharing")
    build("habits", scratch)
    build("own_client", scratch, *with_cupti())
    return side_by_side(CASES, scratch, scratch)


@pytest.mark.parametrize("case", CASES)
def test_the_program_and_the_other_tool_are_unharmed(results, case):
    print(case, results[case].result())
