"""With the real CUPTI, a program gives the same output and status under gpuwhy as alone. The cases run side by side."""

import ctypes
import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from harness import PATIENCE, PLAIN, build, gist, outcome, recording, report, side_by_side, start

pytestmark = pytest.mark.gpu

# The kernels that must be recorded. None: some may be lost, and that must be said.
HABITS = {"fork": 200, "exec": None, "close": None, "_exit": None, "reset": 200, "threads": 200 + 32 * 500}


def habit(path, program, name):
    alone, watched = outcome([program, name]), outcome([*recording(path), program, name])
    found = gist(path)
    assert watched == alone, found
    if HABITS[name] is None:
        assert found["losses"]["trace_lost_ns"] > 0
    else:
        assert (found["kernels"], found["losses"]) == ({"count()": HABITS[name]}, {})
    return alone, found


def daemon(path, program):
    assert outcome([*recording(path), program, "daemon"]) == PLAIN
    return report(path)["ending"]


def signalled_recorder(path, program, number):
    with start([*recording(path), "sh", "-c", '"$0" loop; echo $?; exit 6', program]) as run:
        lines = [run.stdout.readline()]
        ctypes.CDLL(None).tgkill(run.pid, run.pid, number)  # Sent to the process, SIGSEGV would be the program's.
        run.stdin.close()
        lines += [run.stdout.readline(), run.stdout.readline()]
        run.send_signal(signal.SIGCONT)
    assert lines == ["100\n", "20200\n", "5\n"]
    assert run.returncode == (-number if number == signal.SIGKILL else 6)
    return gist(path)


def namespaces(*kinds):
    command = ["unshare", *([] if os.getuid() == 0 else ["--map-root-user"]), *kinds]
    if subprocess.run([*command, "true"], capture_output=True).returncode != 0:
        pytest.skip("this system allows no such namespace")
    return command


def full_disk(path, program):
    with tempfile.TemporaryDirectory() as disk:
        on_small_disk = 'mount -t tmpfs -o size=40k none "$0"; keep=$1; shift; "$@"; echo $?; cp "$0/out" "$keep"'
        command = [*namespaces("--mount"), "sh", "-c", on_small_disk, disk, path, *recording(f"{disk}/out")]
        with start([*command, program, "loop"], stderr=subprocess.PIPE) as run:
            assert run.stdout.readline() == "100\n"
            time.sleep(2.5)
            output, errors = run.communicate(timeout=PATIENCE)
    found = gist(path)
    assert output == "20200\n5\n", errors
    assert "No space left" in errors
    assert 100 <= found["kernels"]["count()"] < 20200
    assert found["losses"]
    return found


def first_process(path, program):
    leaving_an_orphan = ["sh", "-c", '(sleep 0.1 &); exec "$0" endless', program]
    with start([*namespaces("--pid", "--fork", "--mount-proc"), *recording(path), *leaving_an_orphan]) as outside:
        assert outside.stdout.readline() == "100\n"
        time.sleep(3)
        [first] = Path(f"/proc/{outside.pid}/task/{outside.pid}/children").read_text().split()
        children = Path(f"/proc/{first}/task/{first}/children").read_text().split()
        names = [Path(f"/proc/{child}/comm").read_text().strip() for child in children]
        os.kill(int(first), signal.SIGTERM)
        assert outside.wait(timeout=10) == 128 + signal.SIGTERM  # Docker's grace period.
    found = gist(path)
    assert "habits" in names
    assert "sleep" not in names  # A zombie keeps its name.
    assert "killed by signal 15" in report(path)["ending"]
    assert found["kernels"]["count()"] > 100
    return found


def no_privileges(path, program):
    nobody = {"user": 65534, "group": 65534, "extra_groups": []} if os.getuid() == 0 else {}
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        home, temporary = Path(folder, "home"), Path(folder, "tmp")
        home.mkdir(0o555)
        temporary.mkdir()
        temporary.chmod(0o777)
        command = ["gpuwhy", "run", "--", shutil.copy(program, folder), "pause"]
        env = os.environ | {"HOME": str(home), "TMPDIR": str(temporary)}
        assert outcome(command, cwd=home, env=env, **nobody) == PLAIN
        [written] = temporary.glob("*.gpuwhy")
        shutil.copy(written, path)
    found, whole = gist(path), report(path)
    assert found == {"kernels": {"count()": 200}, "losses": {}, "notices": []}
    assert whole["devices"][0]["power_mean_w"] > 0
    return {key: whole["devices"][0][key] for key in ("samples", "sm_active_mean")}, whole["processes"]


CASES = {name: (habit, name) for name in HABITS} | {
    "daemon": (daemon,),
    "recorder-killed": (signalled_recorder, signal.SIGKILL),
    "recorder-stopped": (signalled_recorder, signal.SIGSTOP),
    "recorder-crashed": (signalled_recorder, signal.SIGSEGV),
    "full-disk": (full_disk,),
    "first-process": (first_process,),
    "no-privileges": (no_privileges,),
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("harm")
    return side_by_side(CASES, scratch, build("habits", scratch))


@pytest.mark.parametrize("case", CASES)
def test_the_program_is_unharmed(results, case):
    print(case, results[case].result())
