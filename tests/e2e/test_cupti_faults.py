"""Ways in which CUPTI's records have misled other tools."""

import json
import shutil

from torchtrace import Trace

THREE_KERNELS = """
    import fakecuda as cuda
    cuda.init()
    for _ in range(3):
        cuda.launch("step", 1000)
        cuda.synchronize()
"""


def test_kernels_with_no_times_are_counted_and_kept_off_the_timeline(machine):
    machine.configure(untimed_kernels=1)
    report = machine.record(machine.script(THREE_KERNELS))
    assert report["losses"] == {"untimed_operations": 1}
    assert report["devices"][0]["kernels"] == 2
    assert report["devices"][0]["span_ns"] < report["duration_ns"] < 60e9


def test_a_kernel_with_no_end_is_unfinished(machine):
    report = machine.record(machine.script(THREE_KERNELS + "    cuda.launch('endless', 3600e6)\n"))
    assert report["losses"] == {"unfinished_operations": 1}
    assert report["devices"][0]["kernel_ns"] == 3_000_000


def test_kernels_that_seem_to_precede_the_session_are_kept(machine):
    machine.configure(gpu_clock_behind_ms=500)
    report = machine.record(machine.script(THREE_KERNELS))
    assert (report["devices"][0]["kernels"], report["devices"][0]["busy_ns"]) == (3, 3_000_000)


def test_a_dropped_count_that_cupti_will_not_give_is_unknown(machine):
    machine.configure(dropped_records=-1)
    assert machine.record(machine.script(THREE_KERNELS))["losses"] == {"dropped_records": None}


def test_cupti_is_switched_off_and_free_once_the_recording_ends(machine):
    command = machine.script("""
        import time, fakecuda as cuda, fakeprofiler
        cuda.init()
        while fakeprofiler.cupti.fake_cupti_enabled() > 1:  # Graph tracing stays, since switching it can crash CUDA.
            time.sleep(0.05)
        fakeprofiler.start()
        cuda.launch("step", 100)
        cuda.synchronize()
        print(fakeprofiler.stop())
    """)
    assert machine.gpuwhy("run", "--duration", "2s", "--", *command, timeout=60).stdout == "1\n"


def test_graphs_take_no_memory_once_the_recording_has_ended(machine):
    command = machine.script("""
        import os, time, fakecuda as cuda
        cuda.init()
        while len(os.listdir("/proc/self/task")) > 2:  # The program's and CUPTI's.
            time.sleep(0.05)
        pages = lambda: int(open("/proc/self/statm").read().split()[1])
        before = pages()
        for _ in range(100_000):
            cuda.launch_graph(0.001)
            cuda.synchronize()
        print((pages() - before) * os.sysconf("SC_PAGE_SIZE"))
    """)
    assert int(machine.gpuwhy("run", "--duration", "2s", "--", *command, timeout=60).stdout) < 5e6


def test_windows_do_nothing_that_races_the_programs_calls(machine):
    """Work is always queued, so that only full buffers come back."""
    command = machine.script("""
        import time, fakecuda as cuda, fakeprofiler
        cuda.init()
        cuda.launch("first", 300_000)
        for _ in range(6000):
            cuda.launch("step", 1200)
            time.sleep(0.001)
        cuda.synchronize()
        print(fakeprofiler.cupti.fake_cupti_hazards())
    """)
    windows = ["--trace-first", "0.2", "--trace-every", "1", "--overhead", "0.02"]
    assert machine.gpuwhy("run", "-o", "out.gpuwhy", *windows, "--", *command).stdout == "0\n"
    report = machine.report("out.gpuwhy")
    assert (report["losses"], report["notices"]) == ({}, [])
    assert 0 < report["devices"][0]["kernels"] < 6000


def test_a_program_that_has_loaded_proton_is_only_sampled(machine):
    shutil.copy(machine.build / "tests/fakes/nvml/libnvidia-ml.so.1", machine.folder / "libproton.so")
    report = machine.record(machine.script("import ctypes, fakecuda; ctypes.CDLL('./libproton.so'); fakecuda.init()"))
    assert "Proton" in report["notices"][0]
    assert report["losses"] == {"untraced_processes": 1}


def test_queries_are_not_hooked_in_any_window(machine):
    command = machine.script("""
        import time, fakecuda as cuda, fakeprofiler
        cuda.init()
        hooked, end = set(), time.monotonic() + 3
        while time.monotonic() < end:
            cuda.launch("step", 100)
            hooked.add(fakeprofiler.cupti.fake_cupti_hooks_queries())
            time.sleep(0.001)
        print(hooked)
    """)
    windows = ["--trace-first", "0.2", "--trace-every", "1", "--overhead", "0.1"]
    assert machine.gpuwhy("run", *windows, "--", *command).stdout == "{0}\n"


def kernels_at(machine, *spans):
    trace = Trace()
    for number, (start, length) in enumerate(spans):
        trace.add("kernel", f"k{number}", start, length, pid=0, tid=7, device=0, stream=7)
    # Times are given as text, which keeps their nanoseconds.
    (machine.folder / "t.json").write_text(trace.text().replace('"<', "").replace('>"', ""))
    events = json.loads(machine.gpuwhy("export", "t.json", "--to", "chrome").stdout)["traceEvents"]
    return [event for event in events if event.get("name") in ("k0", "k1") and event["ph"] == "X"]


def test_kernels_that_overlap_in_one_stream_are_both_shown_and_counted_once(machine):
    first, second = kernels_at(machine, (100, 10), (108, 7))
    assert first["tid"] != second["tid"]
    assert machine.report("t.json")["devices"][0]["busy_ns"] == 15_000


def test_times_since_the_epoch_are_exported_to_the_nanosecond(machine):
    kernels = kernels_at(machine, ("<1800000000000000.000>", 0.05), ("<1800000000000000.100>", 0.05))
    assert [(kernel["ts"], kernel["dur"]) for kernel in kernels] == [(0, 0.05), (0.1, 0.05)]
