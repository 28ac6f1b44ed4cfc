"""Ways in which real drivers have misled other GPU tools. Each test names the public report that it is built from."""

import contextlib
import subprocess

import pytest
from fakehost import GIB, MIB, REAL_CPUS, charge, sysfs, tenant, words

ALLOCATE = """
    import time, fakecuda as cuda
    cuda.init()
    cuda.allocate(1 << 30)
    for _ in range(100):
        cuda.launch("step", 10_000)
        cuda.upload(8 << 20)
"""


def watch(machine, duration=0, **settings):
    """What `watch` prints, and the report on its recording."""
    machine.configure(**settings)
    done = machine.gpuwhy("watch", "--duration", duration, "-o", "a.gpuwhy")
    return done.stdout + done.stderr, machine.report("a.gpuwhy")


def test_memory_that_is_not_available_is_unknown(machine):  # Syllo/nvtop#432
    with tenant(machine, "a.py", GIB):
        text, report = watch(machine, process_memory_unknown=1)
    assert "memory n/a  peak n/a" in text
    assert [process["peak_sampled_bytes"] for process in report["processes"]] == [None]


@pytest.mark.parametrize("driver", [5355403, 53510405])
def test_entries_of_either_size_give_true_pids(machine, driver):  # XuehaiPan/nvitop#75
    with contextlib.ExitStack() as stack:
        sizes = {stack.enter_context(tenant(machine, f"{n}.py", n * GIB)).pid: n * GIB for n in (1, 2, 3)}
        text, report = watch(machine, driver=driver, only_v3=1)
    assert {process["pid"]: process["peak_sampled_bytes"] for process in report["processes"]} == sizes
    assert text.count("  pid ") == 3


def test_a_garbled_name_is_valid_utf8(machine):  # wookayin/gpustat#170
    assert watch(machine, garbled_name=1)[1]["devices"][0]["name"] == "\ufffd\ufffdFake H100"
    assert "\ufffdFake H100" in machine.gpuwhy("doctor").stdout


def test_reserved_memory_is_kept_apart(machine):  # rust-nvml/nvml-wrapper#57
    assert watch(machine)[1]["devices"][0]["memory_used_max_bytes"] == 0
    dump = subprocess.check_output(
        [machine.build / "tests" / "dump", machine.folder / "a.gpuwhy", "samples"], text=True
    )
    heading, row = (line.split("\t") for line in dump.splitlines()[:2])
    assert float(row[heading.index("memory_reserved_bytes")]) == 450 * MIB


def test_an_old_driver_falls_back_to_the_first_memory_call(machine):  # NVIDIA/nvidia-settings#78
    assert watch(machine, driver=4708201)[1]["devices"][0]["memory_used_max_bytes"] == 450 * MIB


@pytest.mark.parametrize(("driver", "counted"), [(57012406, False), (5806506, True), (5808207, True)])
def test_renumbered_fields_are_chosen_by_the_driver(machine, driver, counted):  # rust-nvml/nvml-wrapper#137
    device = watch(machine, duration=1, driver=driver, sw_thermal_ns_per_s=250_000_000)[1]["devices"][0]
    expected = {"sw-thermal": device["sampled_ns"] / 4} if counted else {}
    assert device["throttle_ns"] == pytest.approx(expected, rel=0.3)


@pytest.mark.parametrize("total", [-3, 0])
def test_a_gpu_with_no_memory_of_its_own(machine, total):  # XuehaiPan/nvitop#208
    with tenant(machine, "a.py", GIB):
        text, report = watch(machine, memory_total=total)
    assert "shared with the host" in text
    assert report["devices"][0]["shares_memory"]
    assert report["processes"][0]["peak_sampled_bytes"] == GIB


def test_mig_instances_stand_for_their_gpu(machine):  # NVIDIA/nvidia-container-toolkit#842
    with tenant(machine, "a.py", GIB):
        text, report = watch(machine, mig=0b101, mig_in_use=2)
    figures = [
        (gpu["mig_instance"], gpu["memory_used_max_bytes"], gpu["utilization_mean"]) for gpu in report["devices"]
    ]
    assert figures == [(0, 0, None), (2, GIB, None)]
    assert "GPU 0:2  pid" in text


@pytest.mark.parametrize("error", [15, 999])
def test_one_broken_gpu_hides_no_other(machine, error):  # wookayin/gpustat#125
    text, report = watch(machine, gpus=4, lost_gpu=1, lost_with=error)
    assert "GPU 1  lost" in text
    assert [gpu["samples"] > 0 for gpu in report["devices"]] == [True, False, True, True]
    assert [event["kind"] for event in report["devices"][1]["events"]] == ["lost"]


@pytest.mark.parametrize("collides", [False, True])
def test_a_pid_of_another_namespace_gets_no_name(machine, collides):  # Syllo/nvtop#149
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        charge(machine, bystander.pid, GIB)
        text, report = watch(machine, pid_offset=0 if collides else 5_000_000)
    assert "user n/a" in text
    assert "memory 1.00 GiB  peak 1.00 GiB  command n/a" in text
    assert [(process["command"], process["user"]) for process in report["processes"]] == [(None, None)]


def test_calls_that_number_processes_differently_make_no_phantom(machine):  # Project-HAMi/HAMi-core#112
    with tenant(machine, "a.py", GIB), tenant(machine, "b.py", GIB):
        text, report = watch(machine, process_memory_zero=1, process_utilization=50, utilization_pid_offset=645_000)
    assert text.count("  pid ") == text.count("util n/a  memory n/a  peak n/a") == 2
    assert [process["peak_sampled_bytes"] for process in report["processes"]] == [None, None]


def test_a_mig_uuid_in_cuda_visible_devices(machine):  # vllm-project/vllm#41848
    machine.configure(mig=0b101, mig_in_use=2)
    machine.env["CUDA_VISIBLE_DEVICES"] = "MIG-82828282-8282-8282-8282-828282828282"
    report = machine.record(machine.script(ALLOCATE), "--trace", "full")
    assert [(gpu["mig_instance"], gpu["kernels"]) for gpu in report["devices"]] == [(0, 0), (2, 100)]
    assert "on GPU 0:2 (CUDA_VISIBLE_DEVICES=MIG-8282" in words(machine.gpuwhy("doctor").stdout)


@pytest.mark.parametrize(("version", "generation"), [(5, 3.1), (8, 6), (99, None)])
def test_the_nvlink_version_is_an_enumerator(machine, version, generation):  # open-mpi/hwloc#658
    assert watch(machine, nvlinks=1, nvlink_version=version)[1]["devices"][0]["nvlinks"][0]["generation"] == generation


@pytest.mark.parametrize(("utilization", "causes"), [(0, []), (90, ["slow-link"])])
def test_a_slowed_link_is_a_fault_only_under_load(machine, utilization, causes):  # Syllo/nvtop#6
    report = watch(machine, duration=1, pcie_generation=1, max_pcie_generation=3, utilization=utilization)[1]
    assert [verdict["cause"] for verdict in report["findings"] + report["notes"]] == causes


def test_power_is_shown_without_a_limit(machine):  # Syllo/nvtop#79
    assert "power 35 W  temperature" in watch(machine, power=35_000, power_limit=-3, default_limit=-3)[0]


@pytest.mark.parametrize("limit", [80_000, -3])
def test_implausible_power_is_left_out(machine, limit):  # seerge/g-helper#5819
    text, report = watch(machine, power=593_000, power_limit=limit, default_limit=limit)
    assert "power n/a" in text
    assert "implausible 593 W" in text
    assert report["devices"][0]["power_max_w"] is None


def test_an_empty_affinity_mask_gives_no_numa_advice(machine):  # nvidia-cosmos/cosmos-predict1#11
    sysfs(machine, nodes=[REAL_CPUS, "1000-1003"], gpu_nodes=[1])
    machine.configure(node_mask=0)
    done = machine.gpuwhy("run", "--bind", "-o", "a.gpuwhy", "--", *machine.script(ALLOCATE))
    assert "not bound. The driver does not say" in done.stderr
    report = machine.report("a.gpuwhy")
    assert report["devices"][0]["numa_node"] is None
    assert "numa" not in [verdict["cause"] for verdict in report["findings"] + report["notes"]]


def test_readings_outside_their_physical_range_are_unknown(machine):
    with tenant(machine, "a.py", 1 << 50):
        text, report = watch(machine, utilization=700_000, temperature=90_000, sm_clock=50_000, power_limit=10**9)
    keys = ("utilization_mean", "temperature_max_c", "sm_clock_mean_mhz", "power_limit_w", "memory_used_max_bytes")
    assert [report["devices"][0][key] for key in keys] == [None] * len(keys)
    assert report["devices"][0]["power_max_w"] == 300
    assert report["processes"][0]["peak_sampled_bytes"] is None
    assert "util n/a" in text


@pytest.mark.parametrize(("instant", "watts"), [(650_000, 650), (-3, 300), (2**32 - 1, 300)])
def test_power_is_the_instantaneous_reading_where_there_is_one(machine, instant, watts):
    assert watch(machine, instant_power=instant)[1]["devices"][0]["power_max_w"] == watts


def test_a_pid_that_is_not_matched_keeps_its_peak_in_the_report(machine):
    with tenant(machine, "a.py", 3 * GIB) as job:
        text, report = watch(machine, pid_offset=5_000_000)
    pid = job.pid + 5_000_000
    assert f"pid {pid}  user n/a" in text
    assert [(p["pid"], p["command"], p["peak_sampled_bytes"]) for p in report["processes"]] == [(pid, None, 3 * GIB)]
    assert f"{pid} (a PID of another namespace) memory peak 3.00 GiB" in words(
        machine.gpuwhy("report", "a.gpuwhy").stdout
    )
