"""The recording starts and ends, with each release of CUPTI, in the midst of what CUDA is most delicate about."""

import csv
import os
import subprocess
import sys

import pytest
from harness import (
    FREQUENT_WINDOWS,
    OTHER_CUPTIS,
    PROGRAMS,
    build,
    facts,
    gist,
    outcome,
    recording,
    report,
    side_by_side,
)

pytestmark = pytest.mark.gpu

RIGHT = ("right\n", 0)
STEPS = ["capture", "graphs", "conditional", "odd-launches", "short-threads", "backlog", "resets", "forks", "busy-exit"]
ENDING = ["--trace", "full", "--duration", "2s"]


def stress(path, program, step, flags, cupti=None):
    env = os.environ | ({"GPUWHY_CUPTI": cupti} if cupti else {})
    result, found = outcome([*recording(path, *flags), program, step, "6" if cupti else "4"], env=env), gist(path)
    assert result == RIGHT, found
    assert found["kernels"], found
    assert "trace_lost_ns" not in found["losses"], found
    assert not [notice for notice in found["notices"] if "another tool" in notice]
    return facts(path, "cupti.version"), facts(path, "cupti.departures"), found["losses"], found["notices"]


CASES = {f"{step}-ending": (stress, step, ENDING) for step in STEPS}
RELEASES = {
    f"{step}-cupti-{number}": (stress, step, FREQUENT_WINDOWS, cupti)
    for number, cupti in enumerate(OTHER_CUPTIS)
    for step in ("graphs", "short-threads", "busy-exit")
}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build("stress", tmp_path_factory.mktemp("switching"), "-rdc=true")


@pytest.fixture(scope="module")
def results(program):
    return side_by_side(CASES, program.parent, program) | side_by_side(RELEASES, program.parent, program)


@pytest.mark.parametrize("case", CASES | RELEASES)
def test_the_program_gets_its_results(results, case):
    print(case, results[case].result())


def test_the_peak_is_exact_across_windows(program, tmp_path):
    """Half of these allocations and releases happen while CUPTI is absent."""
    stress(path := tmp_path / "out.gpuwhy", program, "allocations", FREQUENT_WINDOWS)
    assert report(path)["processes"][0]["peak_allocated_bytes"] == (1 << 24) + (1 << 20) + (1 << 22) + (1 << 18)


def test_each_window_has_the_migrations_of_managed_memory(program, tmp_path):
    """Each round moves 4 MiB to the GPU and back."""
    _, [departures], *_ = stress(path := tmp_path / "out.gpuwhy", program, "managed", FREQUENT_WINDOWS)
    export = ["gpuwhy", "export", "--to", "csv", "--table", "migrations", "-o", "-", path]
    moves = csv.DictReader(subprocess.check_output(export, text=True).splitlines())
    moved = sum(int(move["bytes"]) for move in moves if move["kind"] == "host to device")
    rounds = sum(count for name, count in gist(path)["kernels"].items() if name.startswith("increment"))
    print(f"{departures} departures, {rounds} rounds, {moved / rounds / 2**20:.2f} MiB a round.")
    assert int(departures) >= 5
    assert moved / rounds == pytest.approx(4 << 20, rel=0.2)


def test_recordings_come_and_go_while_other_threads_launch(tmp_path):
    assert outcome([sys.executable, PROGRAMS / "many_recordings.py"], cwd=tmp_path) == RIGHT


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
