"""Jobs that run with no gpuwhy around them, until their standard input closes."""

import contextlib
import subprocess
import textwrap

LOOP = """\
import os, select, sys, time, fakecuda as cuda
cuda.init()
{setup}
print("ready", flush=True)
while not select.select([sys.stdin], [], [], 0)[0]:
{step}
print("faults=0")
"""


def looping(machine, step, setup="", name="job.py"):
    step = textwrap.indent(textwrap.dedent(step).strip(), "    ")
    return machine.script(LOOP.format(setup=textwrap.dedent(setup).strip(), step=step), name)


@contextlib.contextmanager
def running(machine, command, count=1, **options):
    """`count` processes must each end well, having noticed nothing."""
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": machine.env} | options
    with subprocess.Popen(command, cwd=machine.folder, **options) as job:
        try:
            assert [job.stdout.readline() for _ in range(count)] == ["ready\n"] * count
            yield job
            assert (job.communicate(timeout=60)[0], job.returncode) == ("faults=0\n" * count, 0)
        finally:
            job.kill()


@contextlib.contextmanager
def hanging(machine, command):
    """For one that never comes back to its standard input."""
    with subprocess.Popen(command, env=machine.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        try:
            job.stdout.readline()
            yield job
        finally:
            job.kill()
