"""Verdicts with no trace: real processes are sampled, beside a fake GPU whose utilization is set."""

import ctypes
import json
import os
import subprocess

import pytest
from fakehost import words
from jobs import looping, running

COMPUTE = "def prepare():\n    return sum(i * i for i in range(200_000))"

# A launch lets go of the GIL, and spins in the driver until its kernel ends.
LAUNCHES = 'cuda.launch("k", 5)\ncuda.driver.cuCtxSynchronize()'

WORKERS = """
    import multiprocessing
    batches = multiprocessing.get_context("fork").Queue(2)
    def decode():
        while True:
            batches.put(sum(i * i for i in range(300_000)))
    multiprocessing.get_context("fork").Process(target=decode, daemon=True).start()
"""


def sampled(machine, command, seconds=3):
    with running(machine, command) as job:
        done = machine.gpuwhy("capture", job.pid, "--trace", "off", "--duration", seconds, "--json")
    return json.loads(done.stdout)["findings"]


@pytest.fixture
def unstarved():
    """Beside other tests the job waits for a CPU, and that would rightly be the verdict."""
    before = os.nice(0)
    try:
        os.setpriority(os.PRIO_PROCESS, 0, -20)
    except PermissionError:
        pytest.skip("the job cannot be given a CPU of its own")
    yield
    os.setpriority(os.PRIO_PROCESS, 0, before)


@pytest.mark.parametrize(
    ("setup", "step", "cause", "source"),
    [
        ("", 'cuda.launch("k", 100)\ntime.sleep(0.02)', "host-wait", "time.sleep"),
        (COMPUTE, 'prepare()\ncuda.launch("k", 100)', "host-compute", "sum(i * i"),
        (WORKERS, 'batches.get()\ncuda.launch("k", 100)', "input", "batches.put"),
    ],
    ids=["host-wait", "host-compute", "input"],
)
def test_the_cause_has_its_line_and_a_bound(machine, unstarved, setup, step, cause, source):
    machine.configure(utilization=20)
    [finding] = sampled(machine, looping(machine, step, setup))
    assert (finding["cause"], finding["saving_is_bound"]) == (cause, True)
    assert source in finding["where"]["source"]
    assert finding["saving"] == pytest.approx(0.8, abs=0.05)
    assert "gpuwhy capture" in finding["evidence"]


def test_time_that_may_be_launching_is_no_cause(machine, unstarved):
    machine.configure(utilization=20)
    assert [found["cause"] for found in sampled(machine, looping(machine, LAUNCHES))] == ["underused"]


def test_a_busy_gpu_makes_the_hosts_work_no_cause(machine):
    machine.configure(utilization=97)
    assert sampled(machine, looping(machine, 'prepare()\ncuda.launch("k", 100)', COMPUTE)) == []


def test_a_main_thread_that_only_waits_for_the_feeding_one_is_not_blamed(machine, unstarved):
    machine.configure(utilization=20)
    feeder = """
        import threading
        def feed():
            while True:
                cuda.launch("k", 5)
        threading.Thread(target=feed, daemon=True).start()
    """
    assert [found["cause"] for found in sampled(machine, looping(machine, "time.sleep(0.1)", feeder))] == ["underused"]


def test_nor_is_one_that_waits_for_a_librarys_own_thread(machine, unstarved):
    machine.configure(utilization=20)
    native = """
        import ctypes
        libc, lock = ctypes.CDLL(None), ctypes.c_int()
        libc.pthread_spin_init(ctypes.byref(lock), 0)
        libc.pthread_spin_lock(ctypes.byref(lock))
        libc.pthread_create(ctypes.byref(ctypes.c_ulong()), None, libc.pthread_spin_lock, ctypes.byref(lock))
    """
    assert [found["cause"] for found in sampled(machine, looping(machine, "time.sleep(0.1)", native))] == ["underused"]


@pytest.mark.parametrize(
    ("name", "cause", "line", "true_saving"),
    [
        ("agent", "host-compute", 17, 0.75),
        ("checkpoint", "host-wait", 19, 0.885),
        ("host_gap", "host-compute", 7, 0.829),
        ("review_trainer", "input", 26, 0.835),
        ("small_dataset", "input", 40, 0.408),
        ("detect_frames", "underused", 24, None),
        ("flax_denoiser", "underused", 38, None),
    ],
)
def test_samples_of_real_jobs_on_an_h200(machine, name, cause, line, true_saving):
    report = machine.report(machine.data / "captures" / f"{name}-off.gpuwhy")
    [finding] = report["findings"]
    assert (finding["cause"], finding["where"]["line"]) == (cause, line)
    assert finding["saving"] == (true_saving and pytest.approx(true_saving, abs=0.05))
    assert all(phase["steady"] for phase in report["phases"])


@pytest.mark.parametrize(("seconds", "causes"), [(5, ["underused"]), (0.2, ["compile"])])
def test_compiling_is_a_cause_only_if_it_recurs(machine, unstarved, seconds, causes):
    machine.configure(utilization=10)
    (machine.folder / "site-packages/triton/compiler").mkdir(parents=True)
    (machine.folder / "site-packages/triton/compiler/build.py").write_text("import time\ndef build(s): time.sleep(s)")
    setup = f'sys.path.append("{machine.folder}/site-packages"); from triton.compiler.build import build'
    step = f'build({seconds})\ncuda.launch("k", 30_000); cuda.synchronize()'
    assert [found["cause"] for found in sampled(machine, looping(machine, step, setup))] == causes


def test_a_neighbours_work_does_not_make_start_up_a_loop(machine, unstarved):
    machine.configure(utilization=50)
    command = machine.script("""
        import time, fakecuda as cuda
        time.sleep(2)
        cuda.init()
        for _ in range(400):
            cuda.launch("k", 5000); cuda.synchronize()
    """)
    report = machine.record(command, "--trace", "off")
    assert report["findings"] == []
    assert sum(phase["wall_ns"] for phase in report["phases"] if not phase["steady"]) > 1.9e9


def test_a_thread_that_shares_its_cpu_is_starved(machine):
    machine.configure(utilization=20)
    crowd = """
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        for _ in range(4):
            if os.fork() == 0:
                while not select.select([sys.stdin], [], [], 0)[0]:
                    pass
                os._exit(0)
    """
    assert sampled(machine, looping(machine, LAUNCHES, crowd))[0]["cause"] == "cpu-starved"


def has_perf_events():
    task_clock = (ctypes.c_uint64 * 16)(1 | 128 << 32, 1, 0, 0, 0, 1 << 5)
    fd = ctypes.CDLL(None).syscall(298 if os.uname().machine == "x86_64" else 241, task_clock, 0, -1, -1, 0)
    return fd >= 0 and os.close(fd) is None


@pytest.mark.parametrize(("mode", "cause"), [("compute", "host-compute"), ("sleep", "host-wait")])
def test_a_native_program_with_tracing_off(machine, unstarved, mode, cause):
    if mode == "compute" and not has_perf_events():
        pytest.skip("this system forbids perf events")
    machine.configure(utilization=10)
    steps = 150 if mode == "compute" else 300
    finding = machine.record([machine.programs / "native_loop", mode, steps], "--trace", "off")["findings"][0]
    assert (finding["cause"], finding["where"]["source"].rsplit(": ")[-1]) == (cause, mode)
    assert "leave out --trace off" in finding["evidence"]


def test_watch_gives_the_verdict_on_the_process_that_it_follows(machine):
    machine.configure(utilization=20)
    with running(machine, looping(machine, 'cuda.launch("k", 100)\ntime.sleep(0.02)')) as job:
        text = words(machine.gpuwhy("watch", "--pid", job.pid, "--duration", 3, "-q").stdout)
    assert "itself waiting. Fixing it saves up to 80% of the time. job.py:7 time.sleep(0.02)" in text
    assert f"gpuwhy capture {job.pid}" in text


def test_with_no_stacks_busy_workers_still_tell_of_input(machine, unstarved):
    """As under Yama, where a process's use of the CPU can be read, and its memory cannot."""
    machine.configure(utilization=20)
    without = ["setpriv", "--bounding-set", "-sys_ptrace"]
    hidden = "    import ctypes; ctypes.CDLL(None).prctl(4, 0)"
    with running(machine, looping(machine, 'batches.get()\ncuda.launch("k", 100)', WORKERS + hidden)) as job:
        command = [*without, machine.executable, "capture", str(job.pid), "--duration", "3", "--json"]
        report = json.loads(subprocess.check_output(command, env=machine.env))
    assert [finding["cause"] for finding in report["findings"]] == ["input"]
    assert any("CAP_SYS_PTRACE" in notice for notice in report["notices"])
