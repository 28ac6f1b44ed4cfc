"""CUPTI is in the program only during a window. The fake hangs, aborts or fails a launch where the real one can."""

import csv
import json
import textwrap

import pytest

GIB = 1 << 30
WINDOWS = ["--trace-first", "0.1", "--trace-every", "300ms", "--trace-for", "100ms"]
PRELUDE = """
import threading, time, fakecuda as cuda
from fakeprofiler import cupti
cuda.init(runtime=True)
seen = set()

def repeat(seconds, body, starts=0, left=False):
    "A loaded machine may need longer for CUPTI to start that often, or to leave."
    end = time.monotonic() + seconds
    is_due = lambda: cupti.fake_cupti_starts() < starts or (left and 0 not in seen)
    while time.monotonic() < end + 60 * is_due():
        body()
        seen.add(cupti.fake_cupti_is_running())

def step(stream=None):
    cuda.launch("step", 300, stream)
    cuda.synchronize(stream)
"""
EPILOGUE = """
import json
print(json.dumps({"left": 0 in seen, "starts": cupti.fake_cupti_starts(), "hazards": cupti.fake_cupti_hazards()}))
"""


def run(machine, source, flags=WINDOWS):
    command = machine.script(PRELUDE + textwrap.dedent(source) + EPILOGUE)
    done = machine.gpuwhy("run", "-o", "out.gpuwhy", *flags, "--", *command, timeout=120)
    *before, last = done.stdout.splitlines()
    return json.loads(last) | {"output": before}, machine.report("out.gpuwhy")


def test_cupti_comes_and_goes_and_each_window_knows_its_launches(machine):
    cupti, report = run(machine, "repeat(4, lambda: (step(), time.sleep(0.003)), starts=4)")
    assert cupti["left"]
    assert cupti["starts"] >= 4
    assert (cupti["hazards"], report["losses"], report["notices"]) == (0, {}, [])
    [device] = report["devices"]
    assert 0.05 < device["traced_share"] < 0.8
    assert device["steady"]["idle_ns"].get("unknown", 0) < 0.1 * device["steady"]["span_ns"]
    calls = machine.table("out.gpuwhy", "calls")
    assert len({call["correlation"] for call in calls}) == len(calls)
    assert {call["name"] for call in calls} >= {"cudaLaunchKernel", "cudaDeviceSynchronize"}


def test_a_spike_while_cupti_is_absent_is_in_the_peak_with_its_line(machine):
    _, report = run(
        machine,
        f"""
        while cupti.fake_cupti_is_running():
            step()
        cuda.free(cuda.allocate({3 * GIB}))
        try:
            cuda.allocate({100 * GIB})
        except MemoryError:
            pass
        """,
        ["--trace-first", "0.1", "--trace-for", "1ms"],
    )
    [process] = report["processes"]
    assert process["peak_allocated_bytes"] == 3 * GIB
    assert process["peak_lines"][0]["where"]["function"] == "_made_by"
    assert (report["findings"][0]["cause"], report["findings"][0]["where"]["function"]) == ("out-of-memory", "_made_by")


def test_mapped_memory_counts_once_and_only_for_the_process_that_made_it(machine):
    _, report = run(
        machine,
        f"""
        from ctypes import byref, c_uint64
        driver, size, (own, peers, later) = cuda.driver, c_uint64({GIB}), (c_uint64() for _ in range(3))
        driver.cuMemCreate(byref(own), size, None, 0)
        driver.cuMemImportFromShareableHandle(byref(peers), None, 1)
        driver.cuMemCreate(byref(later), size, None, 0)
        for place, handle in enumerate([own, own, peers], 1):
            driver.cuMemMap(c_uint64(place << 40), size, 0, handle, 0)
        driver.cuMemUnmap(c_uint64(1 << 40), c_uint64(3 << 40))
        for place, handle in enumerate([own, later], 1):
            driver.cuMemMap(c_uint64(place << 40), size, 0, handle, 0)
        step()
        """,
    )
    assert report["processes"][0]["peak_allocated_bytes"] == 2 * GIB


def test_a_context_that_was_detached_is_forgotten(machine):
    source = """
        import ctypes
        cuda.driver.cuCtxCreate_v2(ctypes.byref(context := ctypes.c_void_p()), 0, 0)
        cuda.driver.cuCtxDetach(context)
        repeat(2, step, left=True)
    """
    assert run(machine, source)[0]["left"]


def test_threads_that_launch_without_pause_are_held_at_the_gate(machine):
    cupti, report = run(
        machine,
        """
        steps = [lambda own=cuda.stream(False): step(own) for _ in range(3)]
        threads = [threading.Thread(target=repeat, args=(4, one)) for one in steps]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
        """,
    )
    assert cupti["starts"] >= 3
    assert report["losses"] == {}


@pytest.mark.parametrize(
    "stall", [{"cupti_stall_us": 10_000}, {"return_stall_us": 500_000}], ids=["in a callback", "until the next window"]
)
def test_cupti_leaves_safely_while_new_threads_stall(machine, stall):
    machine.configure(**stall)
    cupti, report = run(
        machine,
        """
        threads = []
        def start_thread():
            threads.append(threading.Thread(target=step))
            threads[-1].start()
            time.sleep(0.014)

        repeat(3, start_thread, starts=3)
        [thread.join() for thread in threads]
        """,
    )
    assert (cupti["starts"] >= 3, cupti["hazards"], report["losses"]) == (True, 0, {})


def test_a_program_whose_queue_never_runs_empty_is_left_too(machine):
    cupti, report = run(
        machine,
        """
        events = [cuda.record_event()] * 20
        def keep_ahead():
            cuda.launch("step", 3000)
            events.append(cuda.record_event())
            cuda.driver.cuEventSynchronize(events.pop(0))
        repeat(6, keep_ahead, starts=2)
        cuda.synchronize()
        """,
        ["--trace-first", "0.2", "--trace-every", "1.5", "--trace-for", "0.5"],
    )
    assert cupti["starts"] >= 2
    steady = report["devices"][0]["steady"]
    assert steady["busy_ns"] > 0.9 * steady["span_ns"]


def test_a_kernel_that_never_ends_keeps_cupti_and_never_holds_the_program(machine):
    cupti, report = run(
        machine,
        """
        pending, own = cuda.stream(False), cuda.stream(False)
        cuda.launch("receive", 3600e6, pending, blocks=1)
        while cupti.fake_cupti_records_kernels(): repeat(0.1, lambda: step(own))
        repeat(2, lambda: step(own))
        print(cupti.fake_cupti_records_kernels())
        """,
        ["--trace-first", "0.1", "--trace-for", "1ms", "--trace-every", "1h"],
    )
    assert (cupti["left"], cupti["output"]) == (False, ["0"])
    assert any("never ran empty" in notice for notice in report["notices"])


def test_windows_do_not_spoil_a_capture(machine):
    cupti, _ = run(
        machine,
        """
        stream = cuda.stream(False)
        def capture_and_run():
            with cuda.capture(stream):
                time.sleep(0.05)
            repeat(0.05, step)
        repeat(4, capture_and_run, starts=3)
        """,
    )
    assert cupti["starts"] >= 3


def test_graphs_survive_windows(machine):
    cupti, report = run(machine, "repeat(3, lambda: (cuda.launch_graph(20, nodes=10), cuda.synchronize()), starts=3)")
    assert cupti["starts"] >= 3
    assert [kernel["name"] for kernel in report["devices"][0]["top_kernels"]] == ["node"]


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"hookable": 0}, "layout"),
        ({"callback_sequence": 1}, "driver's callbacks"),
        ({"cupti_version": 22}, "older than 12.6"),
    ],
)
def test_where_leaving_is_unsafe_cupti_stays_and_that_is_said(machine, settings, reason):
    machine.configure(**settings)
    cupti, report = run(
        machine,
        f"""
        repeat(3, lambda: (cuda.launch_graph(20, nodes=10), step(), cuda.free(cuda.allocate({GIB}))))
        """,
    )
    assert (cupti["left"], cupti["starts"]) == (False, 1)
    assert [reason in notice for notice in report["notices"]] == [True]
    assert report["devices"][0]["traced_share"] < 0.9
    assert report["processes"][0]["peak_allocated_bytes"] == GIB


PAGING = """
    def paging_step():
        cuda.migrate(4096, to_host=True)
        cuda.migrate(65536)
        cuda.migrate(2 << 20, prefetch=True)
        step()
        time.sleep(0.003)
"""


@pytest.mark.parametrize("settings", [{}, {"cupti_version": 22}], ids=["leaves", "stays"])
def test_each_window_has_the_migrations_of_managed_memory(machine, settings):
    machine.configure(gpus=2, **settings)
    source = """
    cuda.init(1)
    cuda.allocate_managed(1 << 30)
    repeat(3, paging_step)
    while cupti.fake_cupti_records_kernels(): paging_step()
    print(cupti.fake_cupti_counters())
    """
    cupti, report = run(machine, PAGING + source)
    assert (cupti["hazards"], cupti["output"], report["losses"]) == (0, ["0"], {})
    assert [row["bytes"] for row in machine.table("out.gpuwhy", "allocations")] == [str(GIB)]
    exported = machine.gpuwhy("export", "--to", "csv", "--table", "migrations", "-o", "-", "out.gpuwhy").stdout
    columns = ("device", "kind", "bytes", "faults", "prefetch")
    assert {tuple(row[column] for column in columns) for row in csv.DictReader(exported.splitlines())} == {
        ("1", "device to host", "4096", "", "false"),
        ("1", "host to device", "65536", "", "false"),
        ("1", "host to device", "2097152", "", "true"),
    }
    moves, kernels = (machine.table("out.gpuwhy", name) for name in ("migrations", "operations"))
    assert len(machine.table("out.gpuwhy", "traced")) > 4
    assert len(moves) == pytest.approx(3 * len(kernels), rel=0.2)


@pytest.mark.parametrize(
    ("settings", "before", "facts"),
    [({}, "cuda.allocate(4096)", []), ({"unified_counters": 0}, "cuda.allocate_managed(4096)", ["refused"])],
    ids=["no managed memory", "unsupported"],
)
def test_migrations_are_not_traced_where_they_need_not_or_cannot_be(machine, settings, before, facts):
    machine.configure(**settings)
    _, report = run(machine, f"{PAGING}    {before}; repeat(1, paging_step)")
    assert (report["devices"][0]["kernels"] > 0, machine.table("out.gpuwhy", "migrations")) == (True, [])
    assert [row["value"] for row in machine.table("out.gpuwhy", "facts") if row["key"] == "cupti.migrations"] == facts


def test_the_first_cupti_13_is_neither_switched_off_nor_flushed_while_the_program_runs(machine):
    machine.configure(cupti_version=130000)
    cupti, report = run(machine, "repeat(3, step, left=True)")
    assert (cupti["left"], cupti["hazards"], report["losses"]) == (True, 0, {})
    assert report["devices"][0]["kernels"] > 0


def test_cupti_leaves_once_the_recording_has_ended(machine):
    command = machine.script(PRELUDE + "while cupti.fake_cupti_is_running(): step()")
    machine.gpuwhy("run", "--trace", "full", "--duration", "1s", "--", *command, timeout=60)


@pytest.mark.parametrize("host_us", [0, 400], ids=["bound by the GPU", "waiting for the host"])
def test_a_graph_that_tracing_slows_is_judged_as_it_runs_untraced(machine, host_us):
    """Tracing adds 1.3 µs to each of these 200 kernels of 1 µs."""
    _, report = run(
        machine,
        f"""
        def replay():
            cuda.launch_graph(1, nodes=200)
            cuda.synchronize()
            end = time.perf_counter() + {host_us / 1e6}
            while time.perf_counter() < end: pass
        repeat(3, replay, left=True)
        repeat(1, replay)
        """,
        [],
    )
    [device] = report["devices"]
    [timing, *_] = machine.table("out.gpuwhy", "graph_timings")
    assert float(timing["gpu_ns"]) == pytest.approx(205_000, rel=0.03)
    steady, step = device["steady"], device["steps"]["median_ns"]
    assert steady["busy_ns"] / device["kernels"] == pytest.approx(1000, rel=0.05)
    # What the fake's own bookkeeping and Python add to a step depends on the machine.
    assert 200_000 + host_us * 1000 < step < 340_000 + host_us * 1000
    assert "launch-bound" not in [finding["cause"] for finding in report["findings"]]
    assert device["overhead"] > 0.02
