"""However a run ends, its file opens, is nearly whole, and says what it lacks."""

import json
import os
import random
import signal
import struct
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

KILLS = int(os.environ.get("GPUWHY_TEST_KILLS", 16))
SECOND = 10**9
SAMPLES = 38  # The table's number, in src/model/schema.hpp.

LOOP = """
    import os, resource, select, sys, fakecuda as cuda
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    cuda.init()
    print(os.getpid(), flush=True)
    while not select.select([sys.stdin], [], [], 0.02)[0]:
        cuda.launch("step", 100)
        cuda.synchronize()
    while sys.stdin.readline():
        cuda.allocate(30 << 30)
"""

# Whom the signal goes to, and what the report must say.
ENDINGS = {
    "SIGKILL of the program": ("program", signal.SIGKILL, "killed by signal 9"),
    "SIGKILL of the recorder": ("recorder", signal.SIGKILL, "recorder was killed"),
    "SIGKILL of both": ("group", signal.SIGKILL, "recorder was killed"),
    "segfault": ("program", signal.SIGSEGV, "killed by signal 11"),
    "Ctrl-C": ("group", signal.SIGINT, "killed by signal 2"),
    "Slurm's SIGTERM": ("group", signal.SIGTERM, "killed by signal 15"),
    "SIGTERM of the recorder": ("recorder", signal.SIGTERM, "killed by signal 15"),
    "hang-up": ("group", signal.SIGHUP, "killed by signal 1 "),
}


def last_sample(machine, path):
    rows = subprocess.check_output([machine.build / "tests" / "dump", path, "samples"], text=True).splitlines()
    return max((int(row.split()[0]) for row in rows[1:]), default=0)


def test_kills_at_random_moments(machine):
    command = machine.script(LOOP)
    machine.env["TMPDIR"] = str(machine.folder)

    def kill(seed):
        whom, number, words = list(ENDINGS.values())[seed % len(ENDINGS)]
        path = machine.folder / f"{seed}.gpuwhy"
        options = {"stdin": subprocess.PIPE, "start_new_session": True}
        # A shell's background job inherits an ignored SIGINT.
        with machine.start("run", "-o", path, "--", "env", "--default-signal", *command, **options) as run:
            program = int(run.stdout.readline())
            began = time.monotonic_ns()
            time.sleep(random.Random(seed).uniform(0, 4))
            killed = time.monotonic_ns()
            os.kill({"program": program, "recorder": run.pid, "group": -run.pid}[whom], number)
            run.wait()
            run.communicate()
        assert run.returncode == -number
        report = machine.report(path)
        assert words in json.dumps(report)
        assert report["losses"].keys() & {"trace_lost_ns", "last_seconds"}
        assert "damaged_chunks" not in report["losses"]
        assert killed - began < 3 * SECOND or report["devices"][0]["kernels"] > 0
        return killed - max(last_sample(machine, path), began)

    with ThreadPoolExecutor(8) as pool:
        lacking = max(pool.map(kill, range(KILLS)))
    print(f"{KILLS} kills: the most that a file lacked was {lacking / SECOND:.2f} s of samples")
    assert lacking <= 2 * SECOND


def test_running_out_of_memory_leaves_a_whole_file(machine):
    machine.gpuwhy("run", "-o", "out.gpuwhy", "--", *machine.script(LOOP), input="\n" * 3, status=1)
    report = machine.report("out.gpuwhy")
    assert "exited with status 1" in json.dumps(report)
    assert report["findings"][0]["cause"] == "out-of-memory"
    assert report["losses"] == {}


def test_a_hung_kernel_leaves_what_came_before_it_and_is_counted_at_the_end(machine):
    """CUPTI withholds its buffer all along."""
    hung = """
        import select, sys, fakecuda as cuda
        cuda.init()
        cuda.launch("first", 200_000)
        for _ in range(20):
            cuda.launch("before", 100)
        cuda.launch("hung", 3600e6)
        print(flush=True)
        while not select.select([sys.stdin], [], [], 0.1)[0]:
            cuda.allocate(256)  # Calls go on, as those of NCCL's watchdog do.
    """
    command = ["run", "-o", "out.gpuwhy", "--trace", "full", "--", *machine.script(hung)]
    with machine.start(*command, stdin=subprocess.PIPE) as run:
        run.stdout.readline()
        time.sleep(2)
        while not (meanwhile := machine.report("out.gpuwhy")["devices"][0]["kernels"]):
            time.sleep(0.5)
        run.communicate("\n")
    report = machine.report("out.gpuwhy")
    assert meanwhile == report["devices"][0]["kernels"] == 21
    assert report["losses"] == {"unfinished_operations": 1}


def test_a_cut_or_damaged_file_keeps_its_other_chunks(machine):
    """Through the command. tests/unit/format_test.cpp tries every byte."""
    whole = (machine.data / "format" / "version-1.gpuwhy").read_bytes()
    chunks, at = [], 12
    while at < len(whole):
        size, _, kind, rows = struct.unpack_from("<IQII", whole, at + 4)
        chunks.append((at, at + 48 + size, rows if kind == SAMPLES else 0))
        at += 48 + size

    def read(content):
        (machine.folder / "file").write_bytes(content)
        report = machine.report("file")
        return sum(device["samples"] for device in report["devices"]), report["losses"]

    assert sum(rows for *_, rows in chunks) == 34
    for start, end, rows in (chunk for chunk in chunks if chunk[2]):
        for cut in (start + 1, end - 1, end):
            samples, losses = read(whole[:cut])
            assert samples == sum(kept for _, finish, kept in chunks if finish <= cut)
            assert "last_seconds" in losses
        assert read(whole[: end - 1] + bytes([whole[end - 1] ^ 1]) + whole[end:]) == (34 - rows, {"damaged_chunks": 1})


def test_a_file_of_format_version_1_still_reads(machine):
    """This file is never written again: it stands for those that users keep."""
    path = machine.data / "format" / "version-1.gpuwhy"
    assert path.read_bytes()[8:12] == (1).to_bytes(4, "little")
    report = machine.report(path)
    device = report["devices"][0]
    assert report["losses"] == {}
    assert [device[key] for key in ("name", "kernels", "copies", "samples")] == ["NVIDIA H200", 505, 1010, 34]
    assert [device[key] for key in ("kernel_ns", "busy_ns")] == [200_741_354, 2_510_653_123]


@pytest.mark.parametrize("command", [["report"], ["export", "--to", "csv"]])
def test_a_file_of_a_newer_format_is_refused_by_name(machine, command):
    (machine.folder / "new.gpuwhy").write_bytes(b"\x89GPUWHY\n" + (2).to_bytes(4, "little") + bytes(100))
    assert "upgrade gpuwhy" in machine.gpuwhy(*command, "new.gpuwhy", status=1).stderr
