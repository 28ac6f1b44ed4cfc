"""The CPU time of `gpuwhy watch` against nvitop's, at the same interval. Needs a GPU, and `pip install nvitop`.

Both run at once, each in a terminal of its own, while two processes hold the GPU.
"""

import argparse
import contextlib
import ctypes
import fcntl
import os
import resource
import select
import struct
import subprocess
import sys
import termios
import time

TENANT = """
import ctypes
cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
print(flush=True)
open(0).read()
"""


class Monitor:
    def __init__(self, name: str, command: list[str]) -> None:
        self.name = name
        self.drawn = b""
        self.terminal, theirs = os.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 40, 120, 0, 0))
        env = os.environ | {"TERM": "xterm", "LC_ALL": "C.UTF-8"}
        self.process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=env)

    def cpu_seconds(self) -> float:
        """Of all its threads, in and outside the kernel."""
        clock = ctypes.c_int()
        if self.process.poll() is not None or ctypes.CDLL(None).clock_getcpuclockid(
            self.process.pid, ctypes.byref(clock)
        ):
            sys.exit(f"{self.name} has ended: {self.drawn[-2000:].decode(errors='replace')}")
        return time.clock_gettime(clock.value)

    def resident_mib(self) -> float:
        with open(f"/proc/{self.process.pid}/statm") as file:
            return int(file.read().split()[1]) * resource.getpagesize() / (1 << 20)


def drain(monitors: list[Monitor], seconds: float) -> None:
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        ready = select.select([monitor.terminal for monitor in monitors], [], [], left)[0]
        for monitor in monitors:
            if monitor.terminal in ready:
                monitor.drawn += os.read(monitor.terminal, 1 << 16)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--interval", default="1")
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--processes", type=int, default=2, help="how many hold the GPU")
    arguments = parser.parse_args()

    with contextlib.ExitStack() as stack:
        tenants = [
            stack.enter_context(
                subprocess.Popen([sys.executable, "-c", TENANT], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            )
            for _ in range(arguments.processes)
        ]
        if not all(tenant.stdout and tenant.stdout.readline() for tenant in tenants):
            sys.exit("CUDA did not start.")
        interval = ["--interval", arguments.interval]
        monitors = [
            Monitor("gpuwhy watch", ["gpuwhy", "watch", *interval]),
            Monitor("nvitop", [sys.executable, "-m", "nvitop", "--monitor", *interval]),
        ]
        for monitor in monitors:
            stack.callback(monitor.process.kill)
        drain(monitors, 3)
        starting = [monitor.cpu_seconds() for monitor in monitors]
        drain(monitors, arguments.seconds)
        steady = [monitor.cpu_seconds() - before for monitor, before in zip(monitors, starting, strict=True)]

        print(f"{'':14}{'first 3 s':>12}{'then':>14}{'resident':>12}")
        for monitor, first, later in zip(monitors, starting, steady, strict=True):
            if tenants and str(tenants[0].pid).encode() not in monitor.drawn:
                print(f"{monitor.name} did not show PID {tenants[0].pid}.")
            rate = later * 1000 / arguments.seconds
            print(f"{monitor.name:14}{first * 1000:9.0f} ms{rate:9.2f} ms/s{monitor.resident_mib():8.0f} MiB")
        print(f"Once started, gpuwhy takes {steady[0] / steady[1]:.1%} of nvitop's CPU time.")


if __name__ == "__main__":
    main()
