"""`gpuwhy.record()` and the callbacks, on a real GPU. It needs Keras, Lightning and Transformers too."""

import json
import math
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.gpu

HERE = Path(__file__).resolve().parent
CASES = Path(os.environ.get("GPUWHY_TEST_CASES", HERE / "cases")).resolve()


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    folder = tmp_path_factory.mktemp("python")
    kept = Path(os.environ.get("GPUWHY_TEST_KEEP", folder)).resolve()
    command = [sys.executable, "-X", "faulthandler", HERE / "programs" / "from_python.py", CASES, kept]
    with open(kept / "python-package.log", "w+") as log:
        status = subprocess.run(command, cwd=folder, stdout=log, stderr=log).returncode
        log.seek(0)
        output = log.read()
    parts = dict(json.loads(line[5:]) for line in output.splitlines() if line.startswith("PART "))

    def part(name):
        assert name in parts, f"the program ended with status {status}: {output[-3000:]}"
        print(name, {key: value for key, value in parts[name].items() if key not in ("process", "nvstats")})
        assert "error" not in parts[name], parts[name]["error"]
        return parts[name]

    part.status = status
    return part


def causes(part):
    return [finding["cause"] for finding in part["findings"]]


@pytest.mark.parametrize(("name", "expected"), [("slow_loader", ["input"]), ("item_sync", ["sync"]), ("healthy", [])])
def test_a_recorded_loop_has_the_cause_that_run_gives(measured, name, expected):
    part = measured(name)
    assert causes(part)[:1] == expected
    for finding in part["findings"][:1]:
        file, line = finding["where"].split()[0].split(":")
        assert "# planted" in (CASES / file).read_text().splitlines()[int(line) - 1]
    assert part["losses"] == {}
    assert part["process"]["peak_allocated_bytes"] is None
    assert part["process"]["framework_peak_bytes"] == part["torch_peak_bytes"]


def test_attaching_after_a_graph_has_run(measured):
    part = measured("graphs")
    assert (part["adds"], part["sum"], measured.status) == ([400, 400], 1800, 0)


@pytest.mark.parametrize("how", ["torch", "cupy", "thread"])
def test_a_first_recording_does_not_spoil_a_graphs_capture(how, tmp_path):
    command = [sys.executable, HERE / "programs" / "record_in_capture.py", how]
    total, kernels = json.loads(subprocess.check_output(command, cwd=tmp_path))
    assert total == 200 * 100
    assert kernels > 0


@pytest.mark.parametrize("name", ["lightning", "hugging_face", "keras"])
def test_a_callback_marks_steps_and_finds_the_slow_loader(measured, name):
    part = measured(name)
    assert (part["steps"], part["epochs"], causes(part)[:1]) == (24, 2, ["input"])


def test_nvstats_has_every_reading(measured):
    data = measured("keras")["nvstats"]
    print(data)
    assert not any(math.isnan(value) for value in data.pop("device_data").values() if isinstance(value, float))
    del data["throttle_reasons"]
    assert [key for key, values in data.items() if any(map(math.isnan, values)) or len(values) < 4] == []


def test_the_example_runs(measured):
    part = measured("example")
    assert (part["kernels"], causes(part)[:1]) == (20, ["host-wait"])
