"""Whatever the program does, and whatever befalls gpuwhy, the program's output and exit status stay its own."""

import ctypes
import json
import os
import resource
import shutil
import signal
import subprocess
import tempfile
import textwrap
import time
from pathlib import Path

import pytest

PRELUDE = """
import os, sys, time, fakecuda as cuda

def work(count, name="step", pause=0):
    for _ in range(count):
        cuda.launch(name, 100)
        cuda.synchronize()
        time.sleep(pause)

def say(*words):
    print(*words, flush=True)
"""

LOADER = """
    import multiprocessing
    if __name__ == "__main__":
        cuda.init()
        work(5)
        with multiprocessing.get_context("{}").Pool(3) as workers:
            for batch in workers.imap(abs, range(-5, 0)):
                work(1)
                say(batch)
"""

# Each with the number of kernels that must be in the recording. None: some may be lost, and that must be said.
HABITS = {
    "fork": (
        10,
        """
        cuda.init()
        work(5)
        for status in range(3):
            if os.fork() == 0:
                sys.exit(status)  # Through the exit handlers, where a flush would hang.
            say(os.waitstatus_to_exitcode(os.wait()[1]))
        work(5)
        """,
    ),
    "workers by fork": (10, LOADER.format("fork")),
    "workers by spawn": (10, LOADER.format("spawn")),
    "exec": (
        None,
        """
        cuda.init()
        work(5)
        say(sys.argv[1:])
        if len(sys.argv) == 1:
            os.execv(sys.executable, [sys.executable, sys.argv[0], "again"])
        sys.exit(4)
        """,
    ),
    "daemon": (
        5,
        """
        cuda.init()
        work(5)
        if os.fork() == 0:
            os.setsid()
            if os.fork() == 0:
                time.sleep(0.5)
                os.execv(sys.executable, [sys.executable, "-c", "import fakecuda; fakecuda.init(); print('daemon')"])
            os._exit(0)
        os.wait()
        """,
    ),
    "closing every descriptor": (
        None,
        """
        cuda.init()
        work(5)
        os.closerange(3, 1024)
        ours = [os.open("mine", os.O_RDWR | os.O_CREAT | os.O_TRUNC) for _ in range(800)]
        work(30, pause=0.02)
        say(sum(os.fstat(fd).st_size for fd in ours))
        """,
    ),
    "_exit": (None, "cuda.init(); work(5); say('leaving'); os._exit(3)"),
    "32 threads": (
        32 * 200,
        """
        import threading
        cuda.init()
        launch = lambda stream: [cuda.launch("step", 1, stream) for _ in range(200)]
        threads = [threading.Thread(target=launch, args=[cuda.stream(False)]) for _ in range(32)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
        cuda.synchronize()
        say("joined")
        """,
    ),
}

# Works until its input ends, and says its own exit status, which a killed gpuwhy cannot pass on.
UNTIL_TOLD = """
    import select
    cuda.init()
    say("started")
    while not select.select([sys.stdin], [], [], 0.002)[0]:
        work(10)
    work(2000)
    say("finished")
    sys.exit(6)
"""
SAYING_STATUS = ["sh", "-c", '"$@"; echo $?', "sh"]


def program(machine, source):
    return machine.script(PRELUDE + textwrap.dedent(source))


def kernels_of(report):
    return {kernel["name"]: kernel["count"] for kernel in report["devices"][0]["top_kernels"]}


def run_like_alone(machine, command, *flags):
    alone = subprocess.run(command, cwd=machine.folder, env=machine.env, capture_output=True, text=True)
    assert alone.stdout
    assert not alone.stderr
    watched = machine.gpuwhy("run", "-o", "out.gpuwhy", *flags, "--", *command, status=alone.returncode)
    assert watched.stdout == alone.stdout
    return machine.report("out.gpuwhy")


@pytest.mark.parametrize("habit", HABITS)
def test_a_program_ends_as_it_would_alone(machine, habit):
    kernels, source = HABITS[habit]
    report = run_like_alone(machine, program(machine, source), "--trace", "full")
    if kernels is None:
        assert report["losses"]["trace_lost_ns"] > 0
    else:
        assert (report["devices"][0]["kernels"], report["losses"]) == (kernels, {})


@pytest.mark.parametrize("habit", ["sigwait", "cancel"])
def test_a_native_program_keeps_its_signals_and_cancellations(machine, habit):
    done = machine.gpuwhy("run", "-o", "out.gpuwhy", "--", machine.programs / "posix_habits", habit)
    assert done.stdout == "right\n"


def test_time_after_the_program_closed_the_tracers_socket_counts_as_lost(machine):
    report = machine.record(program(machine, "cuda.init(); work(5); os.closerange(3, 1024); work(100, pause=0.03)"))
    assert report["losses"]["trace_lost_ns"] > 2e9
    assert any("closed" in notice for notice in report["notices"])


def test_another_tools_injection_is_left_in_place(machine):
    machine.env["CUDA_INJECTION64_PATH"] = "/opt/nsight/libToolsInjection64.so"
    report = run_like_alone(machine, program(machine, "cuda.init(); say(os.environ['CUDA_INJECTION64_PATH'])"))
    assert any("another tool has set" in notice for notice in report["notices"])
    assert report["losses"] == {"untraced_processes": None}


WORKS = "cuda.init(); work(100, pause=0.01)"
KEPT_OUT = {
    "replaced": (["CUDA_INJECTION64_PATH=/opt/nsight/libTools.so"], WORKS, "another CUDA_INJECTION64_PATH", 1),
    "removed": (["-u", "CUDA_INJECTION64_PATH"], WORKS, "without CUDA_INJECTION64_PATH", 1),
    "no socket": (["-u", "GPUWHY_SOCKET"], WORKS, "without GPUWHY_SOCKET", 1),
    "from inside": ([], "del os.environ['CUDA_INJECTION64_PATH']; " + WORKS, "changes CUDA_INJECTION64_PATH", 1),
    "too quick to see": (["-u", "CUDA_INJECTION64_PATH"], "time.sleep(2.5)", "without CUDA_INJECTION64_PATH", None),
}


@pytest.mark.parametrize("way", KEPT_OUT)
def test_a_descendant_that_keeps_the_tracer_out_is_named_and_its_gpu_is_not_called_unused(machine, way):
    change, source, words, count = KEPT_OUT[way]
    report = machine.record([*SAYING_STATUS, "env", *change, *program(machine, source)])
    assert [notice for notice in report["notices"] if words in notice and "No trace of process" in notice]
    assert report["losses"] == {"untraced_processes": count}
    assert report["devices"][0]["kernels"] is None
    assert "gpu-unused" not in [finding["cause"] for finding in report["findings"]]


def test_a_helper_with_a_cleared_environment_is_no_loss_beside_traced_work(machine):
    report = machine.record(program(machine, "cuda.init(); work(5); os.system('env -i /bin/sleep 1')"))
    assert (report["losses"], report["notices"]) == ({}, [])


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_the_program_outlives_a_recorder_that_is_killed_or_stopped(machine, number):
    machine.env["TMPDIR"] = str(machine.folder)
    command = SAYING_STATUS + program(machine, UNTIL_TOLD)
    with machine.start("run", "-o", "out.gpuwhy", "--trace", "full", "--", *command, stdin=subprocess.PIPE) as run:
        assert run.stdout.readline() == "started\n"
        run.send_signal(number)
        time.sleep(0.5)
        run.stdin.close()
        assert [run.stdout.readline(), run.stdout.readline()] == ["finished\n", "6\n"]
        run.send_signal(signal.SIGCONT)
        run.stderr.read()
    assert run.returncode == (0 if number == signal.SIGSTOP else -number)
    assert machine.report("out.gpuwhy")["losses"]


def crash(pid, number, in_main_thread=True):
    """A signal to one thread counts as that thread's own. One to the process would be passed on to the program."""
    threads = [int(name) for name in os.listdir(f"/proc/{pid}/task") if (int(name) == pid) == in_main_thread]
    assert ctypes.CDLL(None).tgkill(pid, threads[0], number) == 0


def assert_crash_is_told(run, number):
    assert run.stderr.readline().startswith(f"gpuwhy: crashed with signal {int(number)},")


@pytest.mark.parametrize(("number", "in_main_thread"), [(signal.SIGSEGV, False), (signal.SIGABRT, True)])
def test_a_crash_of_the_recorder_costs_only_the_rest_of_the_recording(machine, number, in_main_thread):
    machine.env["TMPDIR"] = str(machine.folder)
    dies_with_its_parent = f"    import ctypes; ctypes.CDLL(None).prctl(1, {int(signal.SIGKILL)})"
    command = program(machine, dies_with_its_parent + UNTIL_TOLD)
    with machine.start("run", "-o", "out.gpuwhy", "--trace", "full", "--", *command, stdin=subprocess.PIPE) as run:
        assert run.stdout.readline() == "started\n"
        crash(run.pid, number, in_main_thread)
        assert_crash_is_told(run, number)
        assert run.communicate("") == ("finished\n", "")
    assert run.returncode == 6
    assert "last_seconds" in machine.report("out.gpuwhy")["losses"]


@pytest.mark.parametrize("whole_group", [False, True])
def test_after_a_crash_a_signal_still_reaches_the_program_once(machine, whole_group):
    machine.env["TMPDIR"] = str(machine.folder)
    source = """
        import signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        cuda.init()
        say("started")
        signal.sigwait([signal.SIGUSR1])
        say("twice" if signal.sigtimedwait([signal.SIGUSR1], 1) else "once")
        time.sleep(60)
    """
    with machine.start("run", "--", *program(machine, source), start_new_session=True) as run:
        assert run.stdout.readline() == "started\n"
        crash(run.pid, signal.SIGBUS)
        assert_crash_is_told(run, signal.SIGBUS)
        (os.killpg if whole_group else os.kill)(run.pid, signal.SIGUSR1)
        assert run.stdout.readline() == "once\n"
        run.terminate()
    assert run.returncode == -signal.SIGTERM


def test_a_crash_after_the_program_has_ended_keeps_its_status(machine):
    """A child that has stopped does not answer, which keeps the recorder from ending."""
    machine.env["TMPDIR"] = str(machine.folder)
    child = program(machine, "import signal; cuda.init(); say(os.getpid()); os.kill(os.getpid(), signal.SIGSTOP)")
    command = ["sh", "-c", 'echo $$; "$@" & read line; exit 6', "sh", *child]
    with machine.start("run", "--", *command, stdin=subprocess.PIPE) as run:
        shell, stopped = int(run.stdout.readline()), int(run.stdout.readline())
        run.stdin.close()
        while os.path.exists(f"/proc/{shell}"):
            time.sleep(0.01)
        crash(run.pid, signal.SIGSEGV)
        os.kill(stopped, signal.SIGKILL)
        assert_crash_is_told(run, signal.SIGSEGV)
    assert run.returncode == 6


def test_a_stack_overflow_in_the_recorder_is_survived(machine):
    """The bug is planted in a call that it makes once the program has started."""
    machine.env["TMPDIR"] = str(machine.folder)
    (machine.folder / "bug.cpp").write_text("""
        #include <unistd.h>
        int deeper(volatile char* above) { volatile char here[4096] = {*above}; return deeper(here) + 1; }
        extern "C" int ftruncate(int, off_t) noexcept { return deeper((char*)""); }
    """)
    subprocess.run(["c++", "-shared", "-fPIC", "-o", "bug.so", "bug.cpp"], cwd=machine.folder, check=True)
    (machine.folder / "out.gpuwhy").touch()
    machine.env["LD_PRELOAD"] = str(machine.folder / "bug.so")
    done = machine.gpuwhy("run", "-o", "out.gpuwhy", "--force", "--", "sh", "-c", "sleep 0.3; exit 6", status=6)
    assert "crashed with signal 11" in done.stderr


def test_cuda_starts_while_the_recorder_is_stopped(machine):
    command = program(machine, "say('started'); input(); cuda.init(); work(5); say('finished')")
    with machine.start("run", "-o", "out.gpuwhy", "--", *command, stdin=subprocess.PIPE) as run:
        assert run.stdout.readline() == "started\n"
        run.send_signal(signal.SIGSTOP)
        print(file=run.stdin, flush=True)
        assert run.stdout.readline() == "finished\n"
        run.send_signal(signal.SIGCONT)
        run.communicate()
    assert run.returncode == 0
    assert "gpu-unused" not in [finding["cause"] for finding in machine.report("out.gpuwhy")["findings"]]


def test_a_disk_that_is_full_from_the_start(machine):
    command = program(machine, "cuda.init(); work(5); say('done'); sys.exit(2)")
    done = machine.gpuwhy("run", "-o", "/dev/full", "--force", "--", *command, status=2)
    assert done.stdout == "done\n"
    assert "No space left" in done.stderr


def test_a_disk_that_fills_keeps_what_was_written(machine):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    command = program(machine, "cuda.init(); work(20); time.sleep(2.2); work(5000); say('done')")
    done = machine.gpuwhy("run", "-o", "out.gpuwhy", "--trace", "full", "--", *command, preexec_fn=limit)
    assert done.stdout == "done\n"
    assert "stops early" in done.stderr
    report = machine.report("out.gpuwhy")
    assert 20 <= report["devices"][0]["kernels"] < 5020
    assert report["losses"]


@pytest.mark.parametrize("trouble", ["missing", "not a library", "lacks functions", "too old", "too new"])
def test_a_cupti_that_cannot_be_used_costs_only_the_trace(machine, trouble):
    (machine.folder / "junk").write_text("junk")
    other = {
        "missing": machine.folder / "absent",
        "not a library": machine.folder / "junk",
        "lacks functions": machine.build / "tests/fakes/nvml/libnvidia-ml.so.1",
    }
    machine.env["GPUWHY_CUPTI"] = str(other.get(trouble, machine.env["GPUWHY_CUPTI"]))
    machine.configure(cupti_enable={"too old": 2, "too new": 15}.get(trouble, 0))
    report = run_like_alone(machine, program(machine, "cuda.init(); work(20, pause=0.01); say('done')"))
    assert any(machine.env["GPUWHY_CUPTI"] in notice for notice in report["notices"])
    assert report["devices"][0]["kernels"] is None
    assert report["devices"][0]["samples"] > 0


def test_a_user_with_no_privileges_and_nothing_writable_but_tmp(machine):
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        root.chmod(0o755)
        for part in ("bin", "lib", "tests/fakes", "tests/programs"):
            shutil.copytree(machine.build / part, root / part)
        (root / "home").mkdir(0o555)
        (root / "tmp").mkdir()
        (root / "tmp").chmod(0o777)
        fakes = root / "tests/fakes"
        env = {"HOME": root / "home", "TMPDIR": root / "tmp", "GPUWHY_CUPTI": fakes / "cupti"}
        env["LD_LIBRARY_PATH"] = f"{fakes}/cuda:{fakes}/nvml"
        nobody = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
        command = [root / "bin/gpuwhy", "run", "--", root / "tests/programs/native_loop", "sleep", "30"]
        assert subprocess.check_output(command, cwd=root / "home", env=env, **nobody) == b"failures=0\n"
        [recording] = (root / "tmp").iterdir()
        assert recording.stat().st_mode & 0o077 == 0
        report = machine.report(recording)
    assert report["devices"][0]["kernels"] == 30
    assert report["findings"][0]["where"]["file"].endswith("native_loop.cpp")


@pytest.fixture
def container():
    command = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"]
    if subprocess.run([*command, "true"], capture_output=True).returncode != 0:
        pytest.skip("this system allows no PID namespace")
    return command


@pytest.mark.parametrize("crashes", [False, True])
def test_as_a_containers_first_process(machine, container, crashes):
    machine.env["TMPDIR"] = str(machine.folder)
    source = f"""
        cuda.init()
        if {crashes}:
            import ctypes; ctypes.CDLL(None).tgkill(1, 1, {int(signal.SIGSEGV)})
        orphan = int(os.popen("sleep 0.1 >/dev/null & echo $!").read())
        while os.path.exists(f"/proc/{{orphan}}"):  # A zombie stays there.
            work(1, pause=0.01)
        say("reaped under", os.getppid())
        work(100_000, pause=0.01)
    """
    command = [*container, machine.executable, "run", "-o", "out.gpuwhy", "--", *program(machine, source)]
    with subprocess.Popen(command, cwd=machine.folder, env=machine.env, stdout=subprocess.PIPE, text=True) as outside:
        assert outside.stdout.readline() == "reaped under 1\n"
        os.kill(int(subprocess.check_output(["pgrep", "-P", str(outside.pid)])), signal.SIGTERM)
        assert outside.wait(timeout=10) == 128 + signal.SIGTERM  # Docker's grace period.
    assert ("has no end" if crashes else "killed by signal 15") in json.dumps(machine.report("out.gpuwhy"))


@pytest.mark.parametrize("apart", [False, True], ids=["same namespace", "another namespace"])
def test_a_killed_recorders_folder_is_cleared_away_and_a_live_ones_is_not(machine, apart, request, tmp_path_factory):
    machine.env["TMPDIR"] = str(temporary := tmp_path_factory.mktemp("t"))
    later = [*(request.getfixturevalue("container") if apart else []), machine.executable, "run", "--", "true"]
    waiting = ["run", "--", "sh", "-c", 'echo "${GPUWHY_SOCKET%/*}"; cat']
    with machine.start(*waiting, stdin=subprocess.PIPE) as live, machine.start(*waiting, stdin=subprocess.PIPE) as dead:
        kept, stale = (Path(run.stdout.readline().strip()) for run in (live, dead))
        live.send_signal(signal.SIGSTOP)
        dead.kill()
        dead.wait()
        # Only the kernel that made a folder knows of its lock.
        foreign, link = temporary / "gpuwhy-0therb00-abcdef", Path(f"{stale}-link")
        foreign.mkdir()
        os.link(stale / "socket", foreign / "socket")
        link.symlink_to(foreign)
        subprocess.run(later, cwd=machine.folder, env=machine.env, capture_output=True, check=True)
        live.send_signal(signal.SIGCONT)
        assert set(temporary.glob("*/socket")) == {folder / "socket" for folder in (kept, foreign, link)}
        assert not stale.exists()


@pytest.mark.parametrize("when", ["before", "during"])
def test_a_slow_verdict_gives_way_to_sigterm(machine, when):
    """Nobody reads gpuwhy's standard error, which is full, so the verdict never ends."""
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    os.write(writing, bytes(1 << 20))
    os.set_blocking(writing, True)
    source = f"""
        import signal
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(9))
        say("started")
        time.sleep({60 if when == "before" else 0})
        sys.exit(9)
    """
    with machine.start("run", "-o", "out.gpuwhy", "--", *program(machine, source), stderr=writing) as run:
        assert run.stdout.readline() == "started\n"
        while when == "during" and "exited" not in machine.gpuwhy("report", "--all", "out.gpuwhy").stdout:
            time.sleep(0.1)
        run.terminate()
        assert run.wait(timeout=10) == 9
    os.close(reading)
    os.close(writing)
    assert "exited with status 9" in json.dumps(machine.report("out.gpuwhy"))
