"""`watch` and `doctor` on a real GPU, against nvidia-smi. One load of two processes serves the tests of `watch`."""

import json
import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.gpu
MIB = 1 << 20

# Each line of input starts the next phase.
HOT = """
import select, sys, time, torch
a = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
def work():
    for _ in range(20):
        a @ a
    torch.cuda.synchronize()
work()
print(flush=True)
while not select.select([sys.stdin], [], [], 0)[0]:
    work()
spike = torch.empty(4 << 30, device="cuda", dtype=torch.uint8)
time.sleep(0.05)
del spike
torch.cuda.empty_cache()
for _ in range(2):
    time.sleep(0.7)  # idle
    for _ in range(25):
        work()
"""
COLD = "import torch; held = torch.empty(2 << 30, device='cuda', dtype=torch.uint8); print(flush=True); input()"


def output(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=60)
    print(f"\n$ {' '.join(done.args)}\n{done.stdout}{done.stderr}")
    assert done.returncode == 0
    return done.stdout


def smi_rows(text):
    return [[float(cell) for cell in line.split(",")] for line in text.splitlines()]


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    folder = Path(os.environ.get("GPUWHY_TEST_KEEP") or tmp_path_factory.mktemp("watch"))
    script = tmp_path_factory.mktemp("job") / "hot.py"
    script.write_text(HOT)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        subprocess.Popen([sys.executable, script], **pipes) as hot,
        subprocess.Popen([sys.executable, "-c", COLD], **pipes) as cold,
    ):
        hot.stdout.readline()
        cold.stdout.readline()
        seen = {"pids": (hot.pid, cold.pid)}
        plain = "--format=csv,noheader,nounits"
        seen["apps"] = dict(smi_rows(output("nvidia-smi", "--query-compute-apps=pid,used_memory", plain)))
        fields = "--query-gpu=utilization.gpu,memory.used,power.draw,clocks.sm,temperature.gpu,power.limit"
        time.sleep(1.5)  # The power is a mean over a second.
        seen["lines"] = output("gpuwhy", "watch", "--duration", "0")
        with subprocess.Popen(["nvidia-smi", "-i", "0", fields, plain, "-lms", "200"], **pipes) as smi:
            output(
                "gpuwhy",
                "watch",
                "-q",
                "--duration",
                "3",
                "--interval",
                "200ms",
                "--force",
                "-o",
                folder / "watch.gpuwhy",
            )
            smi.terminate()
            seen["smi"] = [statistics.mean(column) for column in zip(*smi_rows(smi.stdout.read())[:-1], strict=True)]
        output("gpuwhy", "report", folder / "watch.gpuwhy")
        seen["report"] = json.loads(subprocess.check_output(["gpuwhy", "report", "--json", folder / "watch.gpuwhy"]))

        with subprocess.Popen(
            ["gpuwhy", "watch", "--pid", str(hot.pid), "--force", "-o", folder / "watch-pid.gpuwhy"], **pipes
        ) as follow:
            follow.stdout.readline()
            hot.communicate("\n")
            seen["followed"] = follow.stdout.read()
        print(seen["followed"])
        cold.communicate("\n")
    return seen


def test_the_figures_agree_with_nvidia_smi(load):
    device = load["report"]["devices"][0]
    keys = [
        "utilization_mean",
        "memory_used_max_bytes",
        "power_mean_w",
        "sm_clock_mean_mhz",
        "temperature_max_c",
        "power_limit_w",
    ]
    ours = [device[key] / (MIB if key.endswith("bytes") else 1) for key in keys]
    for key, mine, theirs in zip(keys, ours, load["smi"], strict=True):
        print(f"{key}: {mine:.1f}, nvidia-smi {theirs:.1f}")
    print({key: device[key] for key in ["nvlink_use", "nvlink_answer", "pcie_generation", "pcie_width", "numa_node"]})
    assert ours[1] == pytest.approx(load["smi"][1], abs=2)
    assert ours == pytest.approx(load["smi"], rel=0.1)


def test_a_power_cap_is_recorded_and_is_no_finding(load):
    device = load["report"]["devices"][0]
    print(device["throttle_ns"], "of", device["sampled_ns"], "tensor", device["tensor_active_mean"])
    assert device["throttle_ns"]["sw-power-cap"] > device["sampled_ns"] / 2
    assert load["report"]["findings"] == []


def test_two_processes_are_told_apart(load):
    processes = {process["pid"]: process for process in load["report"]["processes"]}
    peaks = {pid: process["peak_sampled_bytes"] / MIB for pid, process in processes.items()}
    print("MiB by PID:", peaks, "nvidia-smi:", load["apps"])
    assert set(peaks) == set(load["pids"])
    assert peaks == pytest.approx(load["apps"], abs=2)
    assert processes[load["pids"][0]]["command"].endswith("hot.py")
    hot, cold = (int(re.search(rf"pid {pid} .* util (\d+)%", load["lines"])[1]) for pid in load["pids"])
    assert hot > 50 > cold


def test_pid_sees_a_spike_and_the_idle_line(load):
    peak = float(re.search(r"peak memory ([\d.]+) GiB", load["followed"])[1])
    assert peak == pytest.approx(4 + load["apps"][load["pids"][0]] / 1024, abs=0.1)
    assert "# idle" in load["followed"].split("while the GPU idled")[1].splitlines()[1]


def test_doctor_finds_that_all_works():
    text = " ".join(output("gpuwhy", "doctor").split())
    assert "yes utilization, memory, clocks, temperature, power, throttle reasons" in text
    assert "yes kernels, copies and allocations" in text


def test_bandwidth_finds_pinned_copies_faster():
    rows = re.findall(r"([\d.]+) GB/s +[\d.]+ GB/s +(pinned|pageable)", output("gpuwhy", "doctor", "--bandwidth"))
    medians = {kind: [float(rate) for rate, memory in rows if memory == kind] for kind in ["pinned", "pageable"]}
    assert len(medians["pinned"]) == len(medians["pageable"]) >= 2
    assert min(medians["pinned"]) > max(medians["pageable"])
