"""The parent of one trial. It ends all the trial's processes when the program ends, or when `gpuwhy try` does.

Its standard input is a pipe from `gpuwhy try`, which closes however that ends. It has a session of its own, so a signal
to the terminal's group does not take it first. As a subreaper it inherits every orphan, daemons included.
It runs as a script, and takes its orders as JSON.
"""

import contextlib
import ctypes
import json
import os
import runpy
import select
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

CANNOT_START = 125
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


def _children() -> list[int]:
    children = []
    for pid in filter(str.isdecimal, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if int(Path("/proc", pid, "stat").read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                children.append(int(pid))
    return children


def _end_all() -> None:
    while children := _children():
        for pid in children:
            os.kill(pid, signal.SIGKILL)
        for pid in children:
            os.waitpid(pid, 0)


def _in_layer(orders: dict[str, Any]) -> list[str]:
    build = runpy.run_path(str(Path(__file__).with_name("layer.py")))["build"]
    root = build(Path(orders["memory"]), Path(orders["shared"]))
    return ["unshare", *orders["identity"], f"--root={root}", f"--wd={os.getcwd()}", "--"]


def _keep(orders: dict[str, Any]) -> int:
    prctl = ctypes.CDLL(None).prctl
    prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    command = [*(_in_layer(orders) if "memory" in orders else []), *orders["command"]]
    began = time.monotonic()
    program = subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0),
    )
    while program.poll() is None:
        if select.select([0], [], [], 0.002)[0]:
            return 128 + signal.SIGKILL
    Path(orders["lifetime"]).write_text(str(time.monotonic() - began))
    return program.returncode if program.returncode >= 0 else 128 - program.returncode


def main() -> int:
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        return _keep(json.loads(sys.argv[1]))
    except (OSError, subprocess.CalledProcessError) as error:
        print(getattr(error, "stderr", None) or error, file=sys.stderr)
        return CANNOT_START
    finally:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        _end_all()


if __name__ == "__main__":
    sys.exit(main())
