"""The `gpuwhy` command of a wheel: replaces itself with the native executable that the package carries."""

import os
import signal
import sys
from typing import NoReturn

EXECUTABLE = os.path.join(os.path.dirname(__file__), "bin", "gpuwhy")


def _first_environment() -> dict[bytes, bytes]:
    """The environment before Python started, which sets LC_CTYPE in the C locale."""
    try:
        with open("/proc/self/environ", "rb") as file:
            entries = [entry.partition(b"=") for entry in file.read().split(b"\0")]
    except OSError:
        return dict(os.environb)
    return {name: value for name, _, value in entries if name}


def main() -> NoReturn:
    # Python ignores these, and the recorded program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execve(EXECUTABLE, sys.argv, _first_environment())
