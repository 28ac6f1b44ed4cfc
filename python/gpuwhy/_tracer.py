"""The tracer library inside this process: attaching it, detaching it, and its ranges."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from typing import NamedTuple

from gpuwhy import _frameworks

_CUDA_INJECTION = "CUDA_INJECTION64_PATH"
_SOCKET = "GPUWHY_SOCKET"


class Marker(NamedTuple):
    start: Callable[[bytes, bytes, int], object]
    end: Callable[[int], object]


def _marker(library: str) -> Marker:
    # PyDLL keeps the GIL: these calls are short, and letting go of it could cost the thread its turn.
    functions = ctypes.PyDLL(library)
    functions.gpuwhy_start_range.argtypes = [ctypes.c_char_p, ctypes.c_char_p, ctypes.c_uint64]
    functions.gpuwhy_end_range.argtypes = [ctypes.c_uint64]
    return Marker(functions.gpuwhy_start_range, functions.gpuwhy_end_range)


def is_traced() -> bool:
    """Whether a recorder has this process: `gpuwhy run`, or a recording started here or in a parent."""
    return "gpuwhy" in os.path.basename(os.environ.get(_CUDA_INJECTION, "")) and os.path.exists(
        os.environ.get(_SOCKET, "")
    )


def _inherited_marker() -> Marker | None:
    try:
        return _marker(os.environ[_CUDA_INJECTION]) if is_traced() else None
    except (OSError, AttributeError):
        return None


#: Where ranges go; None while nothing would record them.
marker = _inherited_marker()


def _cuda_has_started() -> bool:
    try:
        driver = ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD)
    except OSError:
        return False
    return bool(driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 0)


class Attachment:
    """Tracing, for as long as a recording lasts. `environment` is what the recorder asks its programs to have."""

    def __init__(self, environment: dict[str, str]) -> None:
        self._environment = environment
        self._before = {name: os.environ.get(name) for name in environment}
        self._library = ctypes.CDLL(environment[_CUDA_INJECTION])
        if _cuda_has_started():
            self._library.gpuwhy_arrive(_frameworks.is_capturing())

    def attach(self) -> bool:
        """Never starts CUDA, which would fix the visible devices and break fork. False where it failed."""
        global marker
        self._library.gpuwhy_detach()
        # With these the driver loads the tracer when CUDA starts, here or in a child, and it misses nothing.
        os.environ.update(self._environment)
        marker = _marker(self._environment[_CUDA_INJECTION])
        return not _cuda_has_started() or bool(self._library.gpuwhy_attach(os.fsencode(self._environment[_SOCKET])))

    def detach(self) -> None:
        global marker
        marker = None
        for name, value in self._before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        self._library.gpuwhy_detach()
