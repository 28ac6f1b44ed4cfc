"""`gpuwhy capture` on real processes that were started without gpuwhy, and run on the fake driver."""

import contextlib
import json
import os
import platform
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from fakehost import GIB, tenant, words
from jobs import hanging, looping, running

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the tracer is injected only on x86-64")

NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}
SLEEPY = 'cuda.launch("step", 2000)\ncuda.synchronize()\ntime.sleep(0.01)'
YAMA = Path("/proc/sys/kernel/yama/ptrace_scope")


@pytest.fixture(autouse=True)
def may_debug():
    if YAMA.exists() and int(YAMA.read_text()) > (2 if os.getuid() == 0 else 0):
        pytest.skip("this system lets no process debug its sibling")


def capture(machine, job, seconds=1.5, *flags, **options):
    return json.loads(machine.gpuwhy("capture", job.pid, "--duration", seconds, "--json", *flags, **options).stdout)


def kernels(report):
    return report["devices"][0]["kernels"] or 0


def has_tracer(pid):
    return "libgpuwhy_trace" in Path(f"/proc/{pid}/maps").read_text()


def threads(pid):
    return len(os.listdir(f"/proc/{pid}/task"))


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_running_job_gets_the_whole_verdict_and_is_left_as_it_was(machine):
    with running(machine, looping(machine, SLEEPY)) as job:
        before = threads(job.pid), sorted(os.listdir(f"/proc/{job.pid}/fd"))
        first = capture(machine, job, 2, "-o", "kept.gpuwhy")
        again = capture(machine, job)
        until(lambda: (threads(job.pid), sorted(os.listdir(f"/proc/{job.pid}/fd"))) == before)
    for report in (first, again):
        finding = report["findings"][0]
        assert (finding["cause"], finding["where"]["source"]) == ("host-wait", "time.sleep(0.01)")
        assert not finding["saving_is_bound"]
        assert report["devices"][0]["steps"]["count"] > 10
        assert all(phase["steady"] for phase in report["phases"])
        assert (report["once"], report["losses"], report["notices"]) == ([], {}, [])
    assert machine.report("kept.gpuwhy") == first
    assert sorted(path.name for path in machine.folder.iterdir()) == ["job.py", "kept.gpuwhy"]


def test_every_rank_under_a_launcher_is_traced_and_no_forked_worker(machine):
    worker = """
        if (worker := os.fork()) == 0:
            sys.stdin.read()
            os._exit(0)
        open(f"worker{os.environ['RANK']}", "w").write(str(worker))
    """
    rank = shlex.join(looping(machine, SLEEPY, worker))
    launcher = ["bash", "-c", f"export WORLD_SIZE=2; RANK=0 {rank} <&0 & RANK=1 {rank} <&0 & wait"]
    with running(machine, launcher, count=2) as job:
        report = capture(machine, job, 2)
        assert not any(has_tracer((machine.folder / f"worker{rank}").read_text()) for rank in (0, 1))
    assert [rank["rank"] for rank in report["job"]["ranks"]] == [0, 1]


@pytest.mark.parametrize("mode", ["registers", "threads"])
def test_a_native_job_notices_nothing(machine, mode):
    with running(machine, [machine.programs / "visited", mode]) as job:
        assert all(kernels(capture(machine, job, 1)) > 0 for _ in range(3))


@pytest.mark.parametrize("mode", ["registers", "threads"])
def test_the_job_survives_a_kill_after_any_request_of_ptrace(machine, mode):
    killing = machine.env | {"LD_PRELOAD": str(machine.build / "tests" / "libkill_at_ptrace.so")}
    killing["TMPDIR"] = str(machine.folder)
    with running(machine, [machine.programs / "visited", mode]) as job:
        for request in range(1, 1000):
            attempt = machine.start("capture", job.pid, "--duration", 1, env=killing | {"KILL_AT_PTRACE": str(request)})
            attempt.communicate()
            if attempt.returncode != -signal.SIGKILL:
                break
        assert (attempt.returncode, request > 30) == (0, True)
        assert kernels(capture(machine, job)) > 0


def test_the_tracer_leaves_when_capture_is_killed_in_a_window(machine):
    machine.env["TMPDIR"] = str(machine.folder)
    with running(machine, looping(machine, SLEEPY)) as job:
        alone = threads(job.pid)
        with machine.start("capture", job.pid, "--duration", 60) as attempt:
            until(lambda: threads(job.pid) > alone)
            time.sleep(1)
            attempt.kill()
        until(lambda: threads(job.pid) == alone)


def test_an_interrupt_or_the_jobs_end_gives_the_verdict_early(machine):
    with running(machine, looping(machine, SLEEPY)) as job:
        for end in (lambda it: it.send_signal(signal.SIGINT), lambda _: os.write(job.stdin.fileno(), b"\n")):
            attempt = machine.start("capture", job.pid, "--duration", "1h", "--json")
            time.sleep(2)
            end(attempt)
            assert kernels(json.loads(attempt.communicate(timeout=60)[0])) > 0


def test_a_thread_that_holds_the_loaders_lock_is_left_alone(machine):
    with running(machine, [machine.programs / "visited", "loader"]) as job:
        time.sleep(0.2)
        report = capture(machine, job, 2.5)
        assert (has_tracer(job.pid), threads(job.pid)) == (False, 1)
    assert "could safely load the tracer" in report["notices"][0]


def test_a_stream_capture_that_began_earlier_is_not_spoilt(machine):
    capturing = """
        stream = cuda.stream(False)
        def loop():
            with cuda.capture(stream):
                print("ready", flush=True)
                while "gpuwhy_trace" not in open("/proc/self/maps").read():
                    time.sleep(0.01)
                time.sleep(0.5)
                for _ in range(50):
                    cuda.launch("node", 10, stream)
                    time.sleep(0.01)
            while not select.select([sys.stdin], [], [], 0.01)[0]:
                cuda.launch("after", 100)
            print("faults=0")
        sys.exit(loop())
    """
    with running(machine, looping(machine, "pass", capturing)) as job:
        assert kernels(capture(machine, job, 3.5)) > 0


def test_a_profiler_that_is_in_mid_session_keeps_cupti(machine):
    step = """
        fakeprofiler.enable()
        for _ in range(20):
            cuda.launch("k", 100)
            time.sleep(0.002)
        cuda.synchronize()
        assert fakeprofiler.stop(unsubscribe=False) == 20
    """
    with running(machine, looping(machine, step, "import fakeprofiler\nfakeprofiler.start()")) as job:
        assert "holds CUPTI" in capture(machine, job)["notices"][0]


def test_where_cupti_could_not_leave_it_never_comes(machine):
    machine.configure(hookable=0)
    with running(machine, looping(machine, SLEEPY)) as job:
        report = capture(machine, job, 2)
    assert "could not leave the job again" in report["notices"][0]
    assert (kernels(report), report["findings"][0]["cause"]) == (0, "host-wait")


def test_two_captures_at_once_do_not_disturb_each_other(machine):
    with running(machine, looping(machine, SLEEPY)) as job:
        first = machine.start("capture", job.pid, "--duration", 5, "--json")
        until(lambda: has_tracer(job.pid))
        second = capture(machine, job, 2.5)
        assert kernels(json.loads(first.communicate()[0])) > 0
    assert "Another gpuwhy is recording" in second["notices"][0]


def test_a_hung_python_job_is_stalled_with_each_threads_line(machine):
    machine.configure(utilization=0)
    hang = """
        import threading
        never = threading.Lock()
        never.acquire()
        def fetch():
            never.acquire()
        threading.Thread(target=fetch, daemon=True).start()
    """
    command = looping(machine, "threading.Event().wait()", hang)
    with hanging(machine, command) as job:
        text = words(machine.gpuwhy("capture", job.pid, "-o", "hung.gpuwhy").stdout)
    report = machine.report("hung.gpuwhy")
    assert [(found["cause"], found["where"]["source"]) for found in report["findings"]] == [
        ("stalled", "threading.Event().wait()")
    ]
    assert [thread["where"]["function"] for thread in report["job"]["stall"]["groups"][0]["threads"]] == ["fetch"]
    assert "that it was watched" in text
    assert "in fetch never.acquire()" in text


@pytest.mark.parametrize(("listens", "cause"), [(False, "stalled"), (True, "underused")])
def test_a_wait_on_a_queue_is_a_hang_unless_a_thread_listens_for_requests(machine, listens, cause):
    machine.configure(utilization=0)
    setup = f"""
        import queue, socket, threading
        if {listens}:
            threading.Thread(target=socket.create_server(("127.0.0.1", 0)).accept, daemon=True).start()
    """
    command = looping(machine, "queue.Queue().get()", setup)
    with hanging(machine, command) as job:
        report = capture(machine, job, 10)
    assert [found["cause"] for found in report["findings"]] == [cause]


def test_an_event_loop_is_borrowed_where_it_waits(machine):
    step = """
        cuda.launch("k", 100)
        began = time.monotonic()
        assert not poller.poll(0.1) and time.monotonic() > began + 0.099
    """
    with running(machine, looping(machine, step, "poller = select.epoll()")) as job:
        assert kernels(capture(machine, job, 2)) > 0


@pytest.mark.parametrize("shared", [False, True])
def test_a_thread_that_spins_behind_a_kernel_is_stalled_unless_that_moves_data(machine, shared):
    """The fake GPU's memory is always in use. On a GPU that is shared, that tells nothing."""
    machine.configure(gpus=2, utilization=100)
    command = looping(machine, "cuda.synchronize()", 'cuda.launch("endless", 1e9)')
    with tenant(machine, "other.py", GIB) if shared else contextlib.nullcontext(), hanging(machine, command) as job:
        report = capture(machine, job, 10)
    assert [found["remedy"]["name"] for found in report["findings"]] == ["find-endless-kernel"] * shared


def test_a_native_deadlock_shows_both_threads(machine):
    machine.configure(utilization=0)
    with running(machine, [machine.programs / "visited", "deadlock"]) as job:
        time.sleep(0.3)
        [group] = capture(machine, job, 10)["job"]["stall"]["groups"]
    assert "stands: first" in group["where"]["source"]
    assert any("stands: second" in (thread["where"]["source"] or "") for thread in group["threads"])


def test_a_job_that_launches_from_one_line_is_not_stalled(machine):
    machine.configure(utilization=100)
    command = [machine.programs / "native_loop", "sleep", "100000"]
    with subprocess.Popen(command, env=machine.env) as job:
        time.sleep(0.5)
        report = capture(machine, job, 10, "--trace", "off")
        job.kill()
    assert report["findings"] == []


def test_it_says_why_there_is_nothing_to_capture(machine):
    with subprocess.Popen(["sleep", "60"]) as idle:
        assert "nor any of its children has started CUDA" in machine.gpuwhy("capture", idle.pid, status=1).stderr
        idle.kill()
    assert "no process 99999999" in machine.gpuwhy("capture", "99999999", status=1).stderr


def test_a_stopped_job_stays_stopped(machine):
    with running(machine, looping(machine, SLEEPY)) as job:
        job.send_signal(signal.SIGSTOP)
        until(lambda: "(stopped)" in Path(f"/proc/{job.pid}/status").read_text())
        assert f"`kill -CONT {job.pid}`" in machine.gpuwhy("capture", job.pid, status=1).stderr
        assert "(stopped)" in Path(f"/proc/{job.pid}/status").read_text()
        job.send_signal(signal.SIGCONT)


@pytest.fixture
def public(machine):
    """The machine, with gpuwhy, the fakes and a job where any user can reach them."""
    if os.getuid() != 0:
        pytest.skip("only root can act as two users")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)
        for part in ("bin/gpuwhy", "lib/gpuwhy/libgpuwhy_trace.so", "tests/programs/visited"):
            (folder / part).parent.mkdir(parents=True)
            shutil.copy(machine.build / part, folder / part)
        fakes = shutil.copytree(machine.build / "tests" / "fakes", folder / "fakes")
        machine.env |= {"LD_LIBRARY_PATH": f"{fakes}/cuda:{fakes}/nvml", "GPUWHY_CUPTI": f"{fakes}/cupti"}
        (folder / "driver").mkdir()
        (folder / "driver").chmod(0o777)
        machine.env |= {"FAKE_GPU_DIR": f"{name}/driver", "TMPDIR": name}
        machine.folder, machine.executable, machine.programs = folder, folder / "bin/gpuwhy", folder / "tests/programs"
        yield machine


@pytest.mark.parametrize("who", ["the user", "root", "root, from a private folder"])
def test_an_ordinary_users_job_is_captured_by(public, who):
    if who.endswith("private folder"):
        (public.folder / "lib").chmod(0o700)
    with running(public, [public.programs / "visited", "threads"], **NOBODY) as job:
        for _ in range(2):
            assert kernels(capture(public, job, 1.5, **(NOBODY if who == "the user" else {}))) > 0
        maps = Path(f"/proc/{job.pid}/maps").read_text().splitlines()
    assert len({line.split()[5] for line in maps if "libgpuwhy_trace" in line}) == 1
    assert not list(public.folder.glob("gpuwhy-*"))


def test_without_a_debuggers_rights_it_samples_and_says_what_would_help(public):
    with running(public, [public.programs / "visited", "threads"]) as job:
        report = capture(public, job, 1.5, **NOBODY)
        assert not has_tracer(job.pid)
    assert any("belongs to root: run gpuwhy as that user, or with sudo" in notice for notice in report["notices"])
    assert report["devices"][0]["kernels"] is None
