"""`gpuwhy run` leaves the program as it would be alone, and never loses a file."""

import os
import signal
import subprocess
import sys

import pytest

LOOP = """
    import time, fakecuda as cuda
    cuda.init()
    for _ in range(40):
        cuda.launch("step", 2000)
        cuda.synchronize()
"""

SERVER = """
    import select, sys, fakecuda as cuda
    cuda.init()
    while not select.select([sys.stdin], [], [], 0)[0]:
        cuda.launch("serve", 2000)
        cuda.synchronize()
    print("served")
"""


def test_streams_and_status_pass_through(machine):
    done = machine.gpuwhy("run", "--", "sh", "-c", "cat; echo warning >&2; exit 7", input="hello\n", status=7)
    assert done.stdout == "hello\n"
    assert done.stderr.startswith("warning\n")
    assert "Recorded to sh.gpuwhy" in done.stderr


def test_a_program_killed_by_a_signal_ends_gpuwhy_the_same_way(machine):
    machine.gpuwhy("run", "-o", "a.gpuwhy", "--", "sh", "-c", "kill -TERM $$", status=-signal.SIGTERM)
    assert "killed by signal 15" in machine.gpuwhy("report", "a.gpuwhy").stdout


@pytest.mark.parametrize("whole_group", [False, True])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
def test_a_signal_reaches_the_program_once(machine, number, whole_group):
    command = machine.script(f"""
        import signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [{int(number)}])
        print("ready", flush=True)
        signal.sigwait([{int(number)}])
        print("twice" if signal.sigtimedwait([{int(number)}], 0.5) else "once")
    """)
    with machine.start("run", "--", *command, start_new_session=True) as process:
        assert process.stdout.readline() == "ready\n"
        (os.killpg if whole_group else os.kill)(process.pid, number)
        assert process.communicate()[0] == "once\n"
    assert process.returncode == 0


def test_the_program_keeps_its_terminal(machine):
    controller, terminal = os.openpty()
    check = "import os; raise SystemExit(0 if all(map(os.isatty, range(3))) else 9)"
    streams = {"stdin": terminal, "stdout": terminal, "stderr": terminal}
    machine.gpuwhy("run", "--", sys.executable, "-c", check, capture_output=False, **streams)
    assert b"Recorded to" in os.read(controller, 65536)


def test_the_program_inherits_no_descriptor(machine):
    listing = ["ls", "/proc/self/fd"]
    alone = subprocess.run(listing, capture_output=True, text=True).stdout
    assert machine.gpuwhy("run", "--", *listing).stdout == alone


def test_a_missing_program_leaves_no_file(machine):
    done = machine.gpuwhy("run", "--", "no-such-program", status=127)
    assert "no-such-program" in done.stderr
    assert list(machine.folder.iterdir()) == []


def test_an_existing_file_needs_force(machine):
    kept = machine.folder / "a.gpuwhy"
    kept.write_text("precious")
    assert "--force" in machine.gpuwhy("run", "-o", kept, "--", "true", status=125).stderr
    machine.gpuwhy("run", "-o", kept, "--force", "--", "no-such-program", status=127)
    assert kept.read_text() == "precious"
    machine.gpuwhy("run", "-o", kept, "--force", "--", "true")
    assert machine.report(kept)["schema"] == 1


def test_default_names_never_collide(machine):
    command = machine.script("", "train.py")
    for process in [machine.start("run", "--", *command) for _ in range(3)]:
        process.communicate()
    names = {path.name for path in machine.folder.glob("*.gpuwhy")}
    assert names == {"train.gpuwhy", "train-2.gpuwhy", "train-3.gpuwhy"}


def test_children_are_traced(machine):
    child = machine.script(LOOP)
    report = machine.record(["sh", "-c", '"$@" && "$@"', "sh", *child])
    assert report["devices"][0]["kernels"] == 80
    assert report["losses"] == {}


def test_duration_gives_the_verdict_while_the_program_goes_on(machine):
    command = machine.script(SERVER)
    with machine.start("run", "-o", "a.gpuwhy", "--duration", "2s", "--", *command, stdin=subprocess.PIPE) as process:
        assert any(line.startswith("Recorded to") for line in process.stderr)
        assert process.poll() is None
        assert machine.report("a.gpuwhy")["devices"][0]["kernels"] > 0
        assert process.communicate("\n")[0] == "served\n"
    assert process.returncode == 0


def test_delay_leaves_out_the_start(machine):
    command = machine.script("""
        import time, fakecuda as cuda
        cuda.init()
        cuda.launch("early", 100)
        cuda.synchronize()
        time.sleep(5)
        cuda.launch("late", 100)
        cuda.synchronize()
    """)
    machine.record(command, "--delay", "3s")
    text = machine.gpuwhy("report", "--all", "out.gpuwhy").stdout
    assert "late" in text
    assert "early" not in text


def test_with_no_driver_the_program_runs_and_the_cause_is_named(machine):
    machine.install()
    done = machine.gpuwhy("run", "--", "echo", "ran")
    assert done.stdout == "ran\n"
    assert "libnvidia-ml" in done.stderr


def test_a_driver_mismatch_is_named(machine):
    machine.configure(nvml_init=18)
    done = machine.gpuwhy("run", "--", "echo", "ran")
    assert done.stdout == "ran\n"
    assert "mismatch" in done.stderr.lower() or "do not match" in done.stderr


def test_with_no_cupti_samples_go_on_and_it_says_what_to_install(machine):
    del machine.env["GPUWHY_CUPTI"]
    machine.configure(cuda_version=12040)  # The build's own environment holds a CUPTI for CUDA 13.
    done = machine.gpuwhy("run", "-o", "a.gpuwhy", "--", *machine.script(LOOP))
    assert "pip install" in done.stderr
    device = machine.report("a.gpuwhy")["devices"][0]
    assert device["kernels"] is None
    assert device["samples"] > 0


def test_secrets_in_arguments_are_masked(machine):
    machine.record(["true", "--api-key=hunter2", "--password", "swordfish"])
    text = machine.gpuwhy("report", "--json", "out.gpuwhy").stdout
    assert "--api-key" in text
    assert "hunter2" not in text
    assert "swordfish" not in text
