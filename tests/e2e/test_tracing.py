"""What the tracer and the sampler record, and what they say when they cannot."""

import subprocess

import pytest

GIB = 1 << 30

MIXED = """
    import fakecuda as cuda
    cuda.init()
    pinned, stream = cuda.allocate_pinned(1 << 20), cuda.stream()
    for _ in range(10):
        cuda.upload(1 << 20, pinned, stream)
        cuda.launch("_Z5relaxPfii", 1000, stream, blocks=64, threads=128)
        cuda.memset(4096, stream)
        cuda.launch_graph(250, stream, nodes=2)
        cuda.download(1 << 20)
    cuda.synchronize()
"""


def test_every_kind_of_operation_is_recorded(machine):
    device = machine.record(machine.script(MIXED))["devices"][0]
    assert [device[key] for key in ("kernels", "graphs", "copies", "memsets")] == [30, 10, 20, 10]
    assert device["kernel_ns"] == 15_000_000
    kernel = device["top_kernels"][0]
    assert (kernel["name"], kernel["grid"], kernel["block"]) == ("relax(float*, int, int)", [64, 1, 1], [128, 1, 1])
    assert {(total["host_memory"], total["bytes"]) for total in device["copy_totals"]} == {
        ("pinned", 10 << 20),
        ("pageable", 10 << 20),
    }
    assert sum(device["idle_ns"].values()) == device["span_ns"] - device["busy_ns"]


def test_a_spike_between_samples_is_in_the_peak(machine):
    command = machine.script(f"""
        import time, fakecuda as cuda
        cuda.init()
        cuda.allocate({GIB})
        cuda.free(cuda.allocate({2 * GIB}))
        time.sleep(1.5)
    """)
    process = machine.record(command)["processes"][0]
    assert process["peak_allocated_bytes"] == 3 * GIB
    assert process["peak_sampled_bytes"] > GIB


def test_running_out_of_memory_is_reported(machine):
    command = machine.script(f"""
        import fakecuda as cuda
        cuda.init()
        while True:
            cuda.allocate({30 * GIB})
    """)
    assert "1. It ran out of memory" in machine.gpuwhy("run", "--", *command, status=1).stderr


def test_work_goes_to_the_gpu_that_nvidia_smi_would_name(machine):
    machine.configure(gpus=3, first_visible=2)
    devices = machine.record(machine.script(MIXED))["devices"]
    assert [(device["index"], device["kernels"]) for device in devices] == [(0, 0), (1, 0), (2, 30)]


def test_correlation_ids_may_wrap(machine):
    machine.configure(first_correlation=2**32 - 20)
    command = machine.script("""
        import time, fakecuda as cuda
        cuda.init()
        for _ in range(40):
            cuda.launch("step", 100)
            time.sleep(0.02)
    """)
    idle = machine.record(command)["devices"][0]["steady"]["idle_ns"]
    assert max(idle, key=idle.get) == "host-wait"


@pytest.mark.parametrize(("hookable", "peaks"), [(1, (1024, None)), (0, (None, 1024))])
def test_dropped_records_are_counted_and_spoil_only_a_peak_that_came_from_them(machine, hookable, peaks):
    machine.configure(dropped_records=7, hookable=hookable)
    report = machine.record(machine.script(MIXED + "    cuda.allocate(1024)\n"))
    assert report["losses"]["dropped_records"] == 7
    [process] = report["processes"]
    assert (process["peak_allocated_bytes"], process["peak_lower_bound_bytes"]) == peaks


def test_a_reset_releases_what_the_context_held(machine):
    source = f"import fakecuda as cuda; cuda.init(); cuda.allocate({2 * GIB}); cuda.reset(); cuda.allocate({GIB})"
    assert machine.record(machine.script(source))["processes"][0]["peak_allocated_bytes"] == 2 * GIB


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"cupti_taken": 1}, "holds CUPTI"),
        ({"cupti_enable": 2}, "too old"),
        ({"cupti_version": 17}, "(version 17) is too old"),
        ({"cupti_version": 24, "compute_major": 10}, "(version 24) is too old"),
        ({"untimed_kernels": 99}, "timed none"),
    ],
)
def test_a_cupti_that_does_not_work_is_named(machine, settings, words):
    machine.configure(**settings)
    source = "import time, fakecuda as c; time.sleep(0.5); c.init(); c.launch('k', 100); c.synchronize()"
    report = machine.record(machine.script(source))
    assert any(words in notice for notice in report["notices"])
    assert report["losses"]
    assert report["devices"][0]["kernels"] is None
    assert "gpu-unused" not in [finding["cause"] for finding in report["findings"]]


def test_a_cupti_that_is_too_old_is_named_with_its_version(machine):
    machine.configure(cupti_enable=2)
    [notice] = machine.record(machine.script("import fakecuda; fakecuda.init()"))["notices"]
    assert machine.env["GPUWHY_CUPTI"] in notice
    assert "130001" in notice


def test_the_ranges_of_pythons_nvtx_are_kept(machine):
    source = """
        import nvtx, fakecuda as cuda
        cuda.init()
        with nvtx.annotate("plain"), nvtx.annotate("named", domain="mine"), nvtx.annotate("XLA's", domain="TSL"):
            cuda.launch("step", 100)
        cuda.synchronize()
    """
    assert {"plain", "named"} <= {
        total["name"] for total in machine.record(machine.script(source))["devices"][0]["ranges"]
    }
    # XLA annotates for its own profiler only where its domain does not exist.
    assert "TSL" not in {row["domain"] for row in machine.table("out.gpuwhy", "ranges")}


def test_a_program_that_never_starts_cuda(machine):
    assert [finding["cause"] for finding in machine.record(["sleep", "0.3"])["findings"]] == ["gpu-unused"]


def test_with_no_trace_an_idle_gpu_is_underused(machine):
    machine.configure(utilization=5)
    command = machine.script("import time, fakecuda as cuda; cuda.init(); synchronize = time.sleep; synchronize(2)")
    report = machine.record(command, "--trace", "off", "--interval", "20ms")
    assert [finding["cause"] for finding in report["findings"]] == ["underused"]
    assert report["devices"][0]["utilization_mean"] == 5
    assert report["devices"][0]["busy_ns"] is None


@pytest.mark.parametrize(("own", "waiting", "line"), [(3, 0.2, 4), (0.2, 6, None)])
def test_underused_names_only_a_line_that_holds_much_of_the_time(machine, own, waiting, line):
    machine.configure(utilization=5)
    command = machine.script(f"""
        import time, fakecuda as cuda
        def synchronize(): time.sleep({waiting})
        cuda.init()
        time.sleep({own})
        synchronize()
    """)
    (finding,) = machine.record(command, "--trace", "off", "--interval", "20ms")["findings"]
    assert (finding["where"] or {}).get("line") == line


def test_a_driver_that_hangs_does_not_hold_the_program(machine):
    machine.configure(nvml_hangs=1)
    assert machine.gpuwhy("run", "--", "sh", "-c", "sleep 0.5; exit 3", status=3)


def test_the_tracer_is_a_guest(machine):
    tracer = machine.build / "lib" / "gpuwhy" / "libgpuwhy_trace.so"
    needed = [
        line.split()[-1] for line in subprocess.getoutput(f"objdump -p {tracer}").splitlines() if "NEEDED" in line
    ]
    assert needed
    assert all(name.startswith(("libc.so", "libm.so", "ld-linux", "libdl", "libpthread", "librt")) for name in needed)
    exported = [line.split()[-1] for line in subprocess.getoutput(f"nm -D --defined-only {tracer}").splitlines()]
    assert all(name.startswith(("InitializeInjection", "gpuwhy_")) for name in exported)
