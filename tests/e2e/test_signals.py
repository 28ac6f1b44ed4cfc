"""Signals and job control work on a recorded program as on one alone, also through a wheel's command."""

import contextlib
import os
import resource
import shutil
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

PYTHON = Path(sysconfig.get_path("stdlib")).name
JOB_CONTROL = [signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU]
FAULTS = [signal.SIGABRT, signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGTRAP, signal.SIGSYS]
OTHERS = [signal.SIGXCPU, signal.SIGXFSZ, signal.SIGPIPE, signal.SIGPROF, signal.SIGVTALRM, signal.SIGIO]


def install(machine, packages=f"lib/{PYTHON}/site-packages"):
    """Lays the command and the package out as pip does, and has `machine` use that command."""
    prefix = machine.folder.parent / "prefix"
    (prefix / "bin").mkdir(parents=True)
    (prefix / packages).mkdir(parents=True, exist_ok=True)
    (prefix / packages / "gpuwhy").symlink_to(machine.build / "site-packages" / "gpuwhy")
    machine.executable = Path(shutil.copy(machine.build / "python" / "gpuwhy", prefix / "bin"))


@pytest.fixture(params=["native", "wheel"])
def either(machine, request):
    if request.param == "wheel":
        install(machine)
    return machine


@contextlib.contextmanager
def job(machine, *command):
    """Starts it as a shell with job control does."""

    def prepare():
        os.setpgrp()
        for number in JOB_CONTROL:
            signal.signal(number, signal.SIG_DFL)

    with machine.start("run", "-o", "out.gpuwhy", "--", *command, stdin=subprocess.PIPE, preexec_fn=prepare) as run:
        try:
            yield run
        except BaseException:  # A stopped job would never end.
            os.killpg(run.pid, signal.SIGKILL)
            raise


def stop_signal(process):
    status = os.waitpid(process.pid, os.WUNTRACED)[1]
    assert os.WIFSTOPPED(status)
    return os.WSTOPSIG(status)


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_every_signal_that_can_be_caught_is_the_programs(machine, send):
    numbers = [*FAULTS, *OTHERS, *JOB_CONTROL, signal.SIGCONT, signal.SIGRTMIN]
    command = machine.script(f"""
        import signal
        numbers = {[int(number) for number in numbers]}
        signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
        print("ready", flush=True)
        for _ in numbers:
            print(int(signal.sigwait(numbers)), flush=True)
        print(signal.sigtimedwait(numbers, 0.5))
    """)
    with job(machine, *command) as run:
        assert run.stdout.readline() == "ready\n"
        for number in numbers:
            send(run.pid, number)
            assert run.stdout.readline() == f"{int(number)}\n"
        output, verdict = run.communicate()
    assert (output, run.returncode) == ("None\n", 0)
    assert "nothing lost" in verdict


def test_an_abort_that_is_sent_ends_the_program_and_finishes_the_recording(either):
    source = "import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); print(flush=True); input()"
    with job(either, sys.executable, "-X", "faulthandler", "-c", source) as run:
        run.stdout.readline()
        run.send_signal(signal.SIGABRT)
        assert "Fatal Python error: Aborted" in run.stderr.read()
    assert run.returncode == -signal.SIGABRT
    assert "killed by signal 6" in either.report("out.gpuwhy")["ending"]


def test_gpuwhys_own_failed_write_is_no_signal_for_the_program(machine):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))

    done = machine.gpuwhy("run", "--", "sh", "-c", "sleep 1.2; echo lived", preexec_fn=limit)
    assert (done.stdout, "File too large" in done.stderr) == ("lived\n", True)


@pytest.mark.parametrize("number", [signal.SIGSTOP, signal.SIGTSTP])
@pytest.mark.parametrize("continued", ["group", "gpuwhy", "program"])
def test_a_program_that_stops_itself_stops_the_job(machine, number, continued):
    with job(machine, "sh", "-c", f"echo $$; kill -{int(number)} $$; echo on") as run:
        program = int(run.stdout.readline())
        assert stop_signal(run) == number
        os.kill({"group": -run.pid, "gpuwhy": run.pid, "program": program}[continued], signal.SIGCONT)
        assert run.communicate()[0] == "on\n"
    assert run.returncode == 0


def test_a_stopped_program_that_is_killed_ends_the_job(machine):
    with job(machine, "sh", "-c", "echo $$; kill -STOP $$") as run:
        program = int(run.stdout.readline())
        stop_signal(run)
        os.kill(program, signal.SIGKILL)
        run.communicate()
    assert run.returncode == -signal.SIGKILL


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_ctrl_z_and_fg(machine, send):
    with job(machine, "sh", "-c", "echo $$; read x; exit 4") as run:
        program = int(run.stdout.readline())
        send(run.pid, signal.SIGTSTP)
        assert stop_signal(run) == signal.SIGTSTP
        assert "T (stopped)" in Path(f"/proc/{program}/status").read_text()
        send(run.pid, signal.SIGCONT)
        run.communicate("\n")
    assert run.returncode == 4


def test_a_program_that_ignores_ctrl_z_goes_on(either):
    with job(either, "sh", "-c", "trap '' TSTP; echo; read x; exit 4") as run:
        run.stdout.readline()
        os.killpg(run.pid, signal.SIGTSTP)
        run.stdin.close()
        assert os.waitstatus_to_exitcode(os.waitpid(run.pid, os.WUNTRACED)[1]) == 4


@pytest.mark.parametrize("ignored", [[], [*FAULTS, *OTHERS, *JOB_CONTROL, signal.SIGCHLD, signal.SIGHUP]])
def test_the_program_inherits_ignored_and_blocked_signals(either, ignored):
    def prepare():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
        for number in ignored:
            signal.signal(number, signal.SIG_IGN)

    command = ["grep", "^Sig[BI]", "/proc/self/status"]
    alone = subprocess.check_output(command, preexec_fn=prepare, text=True)
    assert either.gpuwhy("run", "--", *command, preexec_fn=prepare).stdout == alone


def test_the_wheels_command_leaves_pythons_variables_to_the_program(machine):
    install(machine)
    (machine.folder / "signal.py").write_text("raise SystemExit('the wrong module')")
    machine.env |= {"PYTHONHOME": "/nowhere", "PYTHONPATH": str(machine.folder), "LC_ALL": "", "LANG": "C"}
    shown = machine.gpuwhy("run", "--trace", "off", "--", "env", "-0").stdout
    assert dict(entry.split("=", 1) for entry in shown.split("\0")[:-1]) == machine.env


@pytest.mark.parametrize("packages", [f"lib64/{PYTHON}/site-packages", f"lib/{PYTHON}/dist-packages", ".", ".."])
def test_the_wheels_command_finds_its_package_also_through_a_link(machine, packages):
    install(machine, packages)
    (machine.folder / "nvprof").symlink_to(machine.executable)
    machine.executable = machine.folder / "nvprof"
    assert "--print-gpu-trace" in machine.gpuwhy("--help").stdout


def test_the_wheels_command_says_that_its_package_is_missing(machine):
    install(machine, "elsewhere")
    assert "the package is not in" in machine.gpuwhy("--version", status=125).stderr
