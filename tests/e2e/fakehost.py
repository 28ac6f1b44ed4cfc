"""The rest of a machine for the fake driver: a /sys with NUMA nodes, processes on its GPUs, and containers."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

MIB = 1 << 20
GIB = 1 << 30
REAL_CPUS = ",".join(map(str, sorted(os.sched_getaffinity(0))))

# As in an HGX A100, whose 12 links of 25 GB/s lead to switches, and in a pair of P100s with one link between them.
A100_X8 = {"gpus": 8, "compute_major": 8, "gpm": 0, "nvlinks": 12, "nvlink_version": 5, "nvswitch": 1}
P100_X2 = {"gpus": 2, "compute_major": 6, "gpm": 0, "nvlinks": 4, "nvlinks_up": 1, "nvlink_version": 1}


def sysfs(machine, nodes=(REAL_CPUS,), gpu_nodes=(), module=None):
    """Gives the machine a /sys with each node's CPUs, each GPU's node, and the version of the kernel module."""
    files = {"devices/system/node/online": f"0-{len(nodes) - 1}"}
    files |= {f"devices/system/node/node{node}/cpulist": cpus for node, cpus in enumerate(nodes)}
    for gpu, node in enumerate(gpu_nodes):
        device = {"numa_node": node, "vendor": "0x10de", "class": "0x030200"}
        files |= {f"bus/pci/devices/0000:{0x40 + gpu:02x}:00.0/{name}": value for name, value in device.items()}
    if module:
        files["module/nvidia/version"] = module
    root = machine.folder.parent / "sys"
    for name, value in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{value}\n")
    machine.env["GPUWHY_SYSFS"] = str(root)


def change(machine, **settings):
    """Changes the fake NVML's readings while programs run."""
    for name, value in settings.items():
        draft = machine.folder.parent / "draft"
        draft.write_text(str(value))
        draft.rename(f"{machine.env['FAKE_GPU_DIR']}.{name}")


def charge(machine, pid, size, gpu=0, peak=0):
    """Has the driver list a process."""
    draft = machine.folder.parent / "draft"
    draft.write_text(f"{size} {gpu} {peak}")
    draft.rename(Path(machine.env["FAKE_GPU_DIR"]) / str(pid))


def tenant(machine, name, size, gpu=0, user=None):
    """Starts a process that has the driver's library and `size` bytes, and lives until its input is closed."""
    become = f"os.setuid({user})" if user else ""
    source = f"import ctypes, os\nctypes.CDLL('libcuda.so.1')\n{become}\nprint(flush=True)\nos.read(0, 1)\n"
    (machine.folder / name).write_text(source)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = subprocess.Popen([sys.executable, "-S", name], cwd=machine.folder, env=machine.env, **pipes)
    process.stdout.readline()
    charge(machine, process.pid, size, gpu)
    return process


def in_container(machine, script):
    """Runs a shell script in PID and mount namespaces of its own, with gpuwhy on its PATH, and gives its output."""
    unshare = ["unshare", "--map-root-user", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode != 0:
        pytest.skip("namespaces cannot be made here")
    env = machine.env | {"PATH": f"{machine.executable.parent}:{machine.env['PATH']}"}
    done = subprocess.run([*unshare, "sh", "-ec", script], cwd=machine.folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def words(text):
    """Wrapped text as one line."""
    return " ".join(text.split())
