"""Runs Python programs that use the package of build/dev, against the fake driver."""

import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import gpuwhy
import pytest

HERE = Path(__file__).resolve().parent
PRELUDE = "import os, sys, time, gpuwhy, fakecuda as cuda; from workloads import *\n"


class Python:
    def __init__(self, machine):
        self.machine = machine
        self.folder = machine.folder
        self.executable = sys.executable
        paths = [machine.build / "site-packages", HERE, machine.env["PYTHONPATH"], HERE.parent / "gpu" / "programs"]
        machine.env |= {"PYTHONPATH": os.pathsep.join(map(str, paths)), "MPLBACKEND": "agg"}

    def command(self, source, prelude=PRELUDE):
        return [self.executable, *self.machine.script(prelude + textwrap.dedent(source).lstrip("\n"))[1:]]

    def run(self, source, status=0, prelude=PRELUDE):
        """The program holds the assertions that need its own objects."""
        options = {"cwd": self.folder, "env": self.machine.env, "capture_output": True, "text": True}
        done = subprocess.run(self.command(source, prelude), **options)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def record(self, source, before="cuda.init()", options=""):
        """Records `source` as the body of a `with` block, and loads the file here."""
        body = textwrap.indent(textwrap.dedent(source).strip("\n"), "    ")
        self.run(f"{textwrap.dedent(before)}\nwith gpuwhy.record('out.gpuwhy', {options}) as run:\n{body}\n")
        return gpuwhy.load(self.folder / "out.gpuwhy")

    def files(self):
        return sorted(self.folder.glob("*.gpuwhy"))

    def ended(self):
        """The one recording in the folder, once its recorder, which outlives the program, has ended it."""
        deadline = time.monotonic() + 60
        while not self.files()[0].stat().st_size or (run := gpuwhy.load(*self.files())).report["ending"] is None:
            assert time.monotonic() < deadline
            time.sleep(0.05)
        return run


@pytest.fixture
def python(machine):
    return Python(machine)
