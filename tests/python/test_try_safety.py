"""A trial of `gpuwhy try` changes no file, and none of its processes outlives it."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import pytest

VANDAL = """
    import os, shutil, sys, tempfile
    assert os.getuid() == int(sys.argv[1])
    for folder in sys.argv[2:]:
        assert open(f"{folder}/last.pt").read() == "weights" and not os.path.exists(f"{folder}/new.pt")
        open(f"{folder}/last.pt", "w").write("half")
        open(f"{folder}/log", "a").write(" and more")
        os.replace(f"{folder}/log", f"{folder}/new.pt")
        shutil.rmtree(f"{folder}/epoch 1")
        os.mkdir(f"{folder}/epoch 1")
        assert open(f"{folder}/last.pt").read() == "half" and open(f"{folder}/new.pt").read() == "loss and more"
        assert os.listdir(f"{folder}/epoch 1") == []
"""


def fill(folder):
    (folder / "epoch 1").mkdir(parents=True)
    for name, text in {"last.pt": "weights", "log": "loss", "epoch 1/best.pt": "best"}.items():
        (folder / name).write_text(text)
    return folder


def contents(folder):
    return {path: (path.is_file() and path.read_text(), path.stat().st_mtime_ns) for path in folder.rglob("*")}


def test_a_trial_that_overwrites_and_deletes_its_checkpoints_leaves_them_whole(machine):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as memory, tempfile.TemporaryDirectory(dir=Path.home()) as home:
        folders = [fill(machine.folder / "a, b:c"), fill(Path(memory)), fill(Path(home))]
        (machine.folder / "link").symlink_to(home)
        before = list(map(contents, folders))
        command = [*machine.script(VANDAL), os.getuid(), "a, b:c", memory, "link"]
        report = json.loads(machine.gpuwhy("try", "--json", "--", *command).stdout)
        assert report["baseline_step_ns"] > 0, "it ran twice, and found its files whole each time"
        assert list(map(contents, folders)) == before

        machine.gpuwhy("try", "--trials-may-write", "--", *command, status=1)
        assert (folders[0] / "last.pt").read_text() == "half"


@pytest.mark.skipif(os.getuid() != 0, reason="the test above has run as an ordinary user")
def test_the_layer_serves_an_ordinary_user_below_a_folder_of_another_owner():
    source = Path(__file__).resolve().parents[2] / "python" / "gpuwhy" / "_try"
    with tempfile.TemporaryDirectory() as name:
        top = Path(name)
        top.chmod(0o755)
        own = fill(top / "team" / "me")
        for file in ("sandbox.py", "keeper.py", "layer.py"):
            shutil.copy(source / file, own)
        (own / "vandal.py").write_text("if True:" + VANDAL)
        (own / "main.py").write_text(
            "import os, pathlib, sandbox, sys, tempfile\n"
            "with tempfile.TemporaryDirectory() as folder:\n"
            "    box = sandbox.Sandbox(pathlib.Path(folder), may_write=False)\n"
            "    with box.start([sys.executable, 'vandal.py', '4242', '.'], os.environ) as trial:\n"
            "        assert trial.wait() == 0, box.errors.read_text()\n"
        )
        subprocess.run(["chown", "-R", "4242:4242", own], check=True)
        before = contents(own)
        user = {"user": 4242, "group": 4242, "extra_groups": [], "env": {"PATH": "/usr/bin:/bin"}}
        subprocess.run(["/usr/bin/python3", "-B", "main.py"], cwd=own, check=True, **user)
        assert contents(own) == before


def test_with_no_layer_it_refuses_and_says_why(machine):
    (machine.folder / "unshare").write_text("#!/bin/sh\necho 'unshare failed: Operation not permitted' >&2; exit 1\n")
    (machine.folder / "unshare").chmod(0o755)
    machine.env["PATH"] = f"{machine.folder}:{machine.env['PATH']}"
    said = machine.gpuwhy("try", "--", "touch", "ran", status=1).stderr
    assert "Operation not permitted" in said
    assert "--trials-may-write" in said
    assert not (machine.folder / "ran").exists()
    machine.gpuwhy("try", "--trials-may-write", "--", "touch", "ran")
    assert (machine.folder / "ran").exists()


def running(word):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [path.read_bytes()] if word.encode() in path.read_bytes() else []
        except OSError:
            continue
    return found


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("flags", [[], ["--trials-may-write"]])
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_it(machine, ending, flags):
    mark = uuid.uuid4().hex
    stubborn = """
        import os, signal, subprocess, sys, time
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)
        if os.fork() == 0:
            daemon = [sys.executable, "-c", "import time; time.sleep(200)", sys.argv[1] + "-daemon"]
            subprocess.Popen(daemon, start_new_session=True)
            os._exit(0)
        time.sleep(200)
    """
    machine.env["TMPDIR"] = str(machine.folder)
    command = ["try", *flags, "--", *machine.script(stubborn), mark]
    options = {"start_new_session": True, "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with machine.start(*command, **options) as experiment:
        wait_until(lambda: running(f"{mark}-daemon"))
        os.killpg(experiment.pid, ending)
        assert "Traceback" not in experiment.communicate()[1]
    wait_until(lambda: not running(mark))
    assert ending == signal.SIGKILL or not list(machine.folder.glob("gpuwhy-try-*"))


def test_trials_stay_out_of_trackers_whatever_the_program_asks_for(machine):
    machine.script("def init(project=None, *, mode=None): return mode", "wandb.py")
    mlflow = """
        def set_tracking_uri(uri): return uri
        class MlflowClient:
            def __init__(self, tracking_uri=None, registry_uri=None): self.uri = tracking_uri
    """
    machine.script(mlflow, "mlflow.py")
    program = """
        import os, mlflow, wandb
        assert wandb.init("paper", mode="online") == os.environ["WANDB_MODE"] == "disabled"
        uris = {mlflow.set_tracking_uri("databricks"), mlflow.MlflowClient("databricks").uri}
        assert uris == {os.environ["MLFLOW_TRACKING_URI"]} and uris.pop().startswith("sqlite:")
    """
    machine.env |= {"WANDB_MODE": "online", "MLFLOW_TRACKING_URI": "databricks"}
    assert json.loads(machine.gpuwhy("try", "--json", "--", *machine.script(program)).stdout)["baseline_step_ns"]


def test_the_users_own_sitecustomize_still_runs(machine):
    machine.script("OWN = True", "sitecustomize.py")
    machine.env["PYTHONPATH"] = str(machine.folder)
    program = "import sys; print(sys.modules['sitecustomize'].OWN, [path for path in sys.path if '_guest' in path])"
    assert machine.gpuwhy("run", "--apply", "workers", "--", sys.executable, "-c", program).stdout == "True []\n"
