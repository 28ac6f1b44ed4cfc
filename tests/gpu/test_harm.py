"""With the real CUPTI, a program gives the same output and status under gpuwhy as alone. The cases run side by side."""

import glob
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import PIPE

import pytest

pytestmark = pytest.mark.gpu

PROGRAMS = Path(__file__).resolve().parent / "programs"
PATIENCE = 60
WINDOWS = ["--trace-first", "0.2", "--trace-every", "1", "--overhead", "0.125"]
NSYS = shutil.which("nsys") or max(glob.glob("/opt/nvidia/nsight-compute/*/host/target-linux-*/nsys"), default=None)

PLAIN = ("100\n200\n", 5)

# Paths of other releases of libcupti, such as one that is older than the GPU and one that is newer than the driver.
OTHER_CUPTIS = os.environ.get("GPUWHY_TEST_CUPTIS", "").split()

# The kernels that must be recorded. None: some may be lost, and that must be said.
HABITS = {"fork": 200, "exec": None, "close": None, "_exit": None, "reset": 200, "threads": 200 + 32 * 500}


def outcome(command, **options):
    done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=PIPE, text=True, timeout=PATIENCE, **options)
    return done.stdout, done.returncode


def recording(path, *flags):
    return ["gpuwhy", "run", "--force", "-o", path, *(flags or ["--trace", "full"]), "--"]


def report(path):
    return json.loads(subprocess.check_output(["gpuwhy", "report", "--json", path]))


def gist(path):
    found = report(path)
    kernels = {kernel["name"][:120]: kernel["count"] for kernel in found["devices"][0]["top_kernels"] or []}
    return {"kernels": kernels, "losses": found["losses"], "notices": found["notices"]}


def habit(path, program, name):
    alone, watched = outcome([program, name]), outcome([*recording(path), program, name])
    found = gist(path)
    assert watched == alone, found
    if HABITS[name] is None:
        assert found["losses"]["trace_lost_ns"] > 0
    else:
        assert (found["kernels"], found["losses"]) == ({"count()": HABITS[name]}, {})
    return alone, found


def signalled_recorder(path, program, number):
    command = [*recording(path), "sh", "-c", '"$0" loop; echo $?', program]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True) as run:
        lines = [run.stdout.readline()]
        run.send_signal(number)
        run.stdin.close()
        lines += [run.stdout.readline(), run.stdout.readline()]
        run.send_signal(signal.SIGCONT)
    assert lines == ["100\n", "20200\n", "5\n"]
    return gist(path)


def hung_kernel(path, program):
    with subprocess.Popen([*recording(path), program, "hang"], stdin=PIPE, stdout=PIPE, text=True) as run:
        time.sleep(5)
        early = gist(path)
        deadline = time.monotonic() + 30
        while not {"unfinished_operations", "untimed_operations"} & (during := gist(path))["losses"].keys():
            if time.monotonic() > deadline:
                break
            time.sleep(1)
        assert (run.communicate(timeout=PATIENCE)[0], run.returncode) == ("199\n299\n", 5)
    after = gist(path)
    assert (during["kernels"].get("count()"), after["kernels"].get("count()")) == (99, 299), (early, during, after)
    return early, during, after


def daemon(path, program):
    assert outcome([*recording(path), program, "daemon"]) == PLAIN
    return report(path)["ending"]


def other_cupti(path, program, library):
    assert outcome([*recording(path), program, "plain"], env=os.environ | {"GPUWHY_CUPTI": library}) == PLAIN
    found = report(path)
    traced = found["devices"][0]["kernels"] == 200 and os.path.exists(library)
    assert traced or any(library in notice for notice in found["notices"]), found["notices"]
    return traced, found["notices"]


def no_privileges(_, program):
    nobody = {"user": 65534, "group": 65534, "extra_groups": []} if os.getuid() == 0 else {}
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        path = Path(folder, "out.gpuwhy")
        command = [*recording(path), shutil.copy(program, folder), "plain"]
        assert outcome(command, cwd=folder, env=os.environ | {"HOME": "/nonexistent"}, **nobody) == PLAIN
        found = gist(path)
    assert (found["kernels"], found["losses"]) == ({"count()": 200}, {})
    return found


def own_profiler(path, framework):
    output, status = outcome([*recording(path, *WINDOWS), sys.executable, PROGRAMS / "own_profiler.py", framework])
    found = gist(path)
    assert (output, status) == ({"torch": "28\n28\n2000\nTrue\n", "jax": "2000\n"}[framework], 0), found
    assert any("another tool" in notice for notice in found["notices"]), found
    return found


def with_nsight(path, program, outside):
    if not NSYS:
        pytest.skip("Nsight Systems is not installed")
    theirs = path.with_suffix("")
    nsys = [NSYS, "profile", "-t", "cuda", "-s", "none", "--cpuctxsw=none", "-f", "true", "-o", theirs]
    output, status = outcome([*(nsys + recording(path) if outside else recording(path) + nsys), program, "plain"])
    found = gist(path)
    assert ("100\n200\n" in output, status) == (True, 5), (output, found)
    assert "gpu-unused" not in [finding["cause"] for finding in report(path)["findings"]], found
    return found, {file.name: file.stat().st_size for file in path.parent.glob(theirs.name + ".*")}


CASES = {name: (habit, name) for name in HABITS} | {
    "recorder-killed": (signalled_recorder, signal.SIGKILL),
    "recorder-stopped": (signalled_recorder, signal.SIGSTOP),
    "hung-kernel": (hung_kernel,),
    "inside-nsight": (with_nsight, True),
    "around-nsight": (with_nsight, False),
    "daemon": (daemon,),
    "no-privileges": (no_privileges,),
    "missing-cupti": (other_cupti, "/nonexistent/libcupti.so"),
}
CASES |= {f"other-cupti-{number}": (other_cupti, library) for number, library in enumerate(OTHER_CUPTIS)}
FRAMEWORKS = ["torch", "jax"]


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("harm")
    folder = Path(os.environ.get("GPUWHY_TEST_KEEP", scratch))
    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(len(CASES) + len(FRAMEWORKS)) as pool:
        patch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        futures = {name: pool.submit(own_profiler, folder / f"harm-{name}.gpuwhy", name) for name in FRAMEWORKS}
        subprocess.check_call(["nvcc", "-arch=native", PROGRAMS / "habits.cu", "-o", scratch / "habits"])
        for name, (function, *arguments) in CASES.items():
            futures[name] = pool.submit(function, folder / f"harm-{name}.gpuwhy", scratch / "habits", *arguments)
        yield futures


@pytest.mark.parametrize("case", [*CASES, *FRAMEWORKS])
def test_the_program_is_unharmed(running, case):
    print(case, running[case].result())
