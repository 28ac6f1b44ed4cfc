"""The first inputs of each target in targets.cpp. They are made with the test build and the fake driver."""

import gzip
import socket
import sqlite3
import struct
import subprocess
from contextlib import closing

import jaxtrace
import snapshots
import test_import_smi
from test_import_nsys import Export
from torchtrace import model, training

TARGETS = ["file", "chunks", "rows", "messages", "torch", "nsys", "nvprof", "smi", "command", "hlo"]

PROGRAM = """
    import ctypes, os, time, fakecuda as cuda
    cuda.init()
    tracer = ctypes.CDLL(os.environ["CUDA_INJECTION64_PATH"])
    pinned, first, second = cuda.allocate_pinned(1 << 20), cuda.stream(), cuda.stream(False)
    for _ in range(8):
        tracer.gpuwhy_push_range(b"gpuwhy.step", b"step")
        memory = cuda.allocate(1 << 20)
        cuda.upload(1 << 20, pinned, first)
        cuda.wait_event(second, cuda.record_event(first))
        cuda.launch("_Z5sgemmPfii", 1000, second, blocks=4)
        cuda.launch("ncclAllReduce", 300, first)
        cuda.launch_graph(100)
        cuda.download(4096)
        cuda.free(memory)
        time.sleep(0.01)
        tracer.gpuwhy_pop_range(b"gpuwhy.step")
"""

SMI_TABLE = """Fri Mar 14 10:00:10 2025
| NVIDIA-SMI 525.60.13    Driver Version: 525.60.13    CUDA Version: 12.0     |
|===============================+======================+======================|
|   0  Tesla T4            On   | 00000000:00:04.0 Off |                    0 |
| N/A   41C    P0    20W /  70W |    300MiB / 15360MiB |     40%      Default |
+-------------------------------+----------------------+----------------------+
"""
SMI_DMON = "#Date Time gpu pwr sm\n#YYYYMMDD HH:MM:SS Idx W %\n 20250314 23:59:59 2 - 80\n 20250315 00:00:04 2 9 90\n"


def tracer_messages(machine, command):
    """Plays the recorder."""
    configure = struct.pack("<IIB59x", 1, 60, 1)
    tracer = machine.build / "lib/gpuwhy/libgpuwhy_trace.so"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path := str(machine.folder / "s"))
        listener.listen()
        with subprocess.Popen(command, env=machine.env | {"GPUWHY_SOCKET": path, "CUDA_INJECTION64_PATH": tracer}):
            link = listener.accept()[0]
            with link, link.makefile("rb") as stream:
                link.sendall(configure)
                return stream.read()


def dense(path):
    """With small pages, most of a database's bytes are values."""
    with closing(sqlite3.connect(path)) as database:
        database.executescript("PRAGMA page_size = 512; VACUUM")
    return path.read_bytes()


def first_inputs(machine):
    """Also sets FUZZ_BASE in the machine's environment."""
    command = machine.script(PROGRAM)
    machine.record(command)
    machine.env["FUZZ_BASE"] = str(machine.folder / "out.gpuwhy")
    machine.gpuwhy("nvprof", "-o", "out.nvvp", *command)
    recording = (machine.folder / "out.gpuwhy").read_bytes()
    trace = training(steps=3, python=True)
    trace.reserve(1 << 20)
    logs = [*test_import_smi.SAVED_AGAIN.values(), SMI_TABLE * 2, SMI_DMON]
    kinds = [*range(1, 10), *range(32, 49), *range(96, 104)]
    columns = bytes([1, 2, 2, 2, 2, 2, 2, 2] + [0, 2, 2, 2] * 12)
    return {
        "file": [recording, gzip.compress(recording), snapshots.training(steps=2).dumps()],
        "chunks": [b"".join(bytes([kind, 2, 0, len(columns)]) + columns for kind in kinds)],
        "rows": [struct.pack("<4Bh", kind, 1, 0, 138, 3) * 3 + bytes(kind % 6) for kind in kinds],
        "messages": [tracer_messages(machine, command)],
        "torch": [
            trace.text(distributedInfo={"rank": 1}, baseTimeNanoseconds=10**18).encode(),
            model(steps=1).text().encode(),
            jaxtrace.training(steps=3).save(machine.folder / "jax.json").read_bytes(),
        ],
        "nsys": [dense(Export().loop(steps=4).save(machine.folder / "out.sqlite"))],
        "nvprof": [dense(machine.folder / "out.nvvp")],
        "smi": [log if isinstance(log, bytes) else log.encode() for log in logs],
        "hlo": [(machine.data / "busy" / "step.hlo").read_bytes()],
        "command": [b"""run --token 'a b' KEY=c https://d:e@f {"secret": "g"} hf_aaaaaaaaaaaaaaaaaaaa"""],
    }
