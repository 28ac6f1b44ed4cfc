"""`gpuwhy nvprof -i` against NVIDIA's nvprof, byte for byte: its stored output for real files, and nvprof itself."""

import os
import random
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from nvprofdb import PID, Database

CHECKOUT = Path(__file__).resolve().parents[2]
FILES = CHECKOUT.parent / "shared" / "files"
NVPROF = Path(os.environ.get("GPUWHY_TEST_NVPROF", CHECKOUT / "build" / "nvprof" / "bin" / "nvprof"))
SEEDS = int(os.environ.get("GPUWHY_TEST_SEEDS", "30"))

TABLES = ["", "--print-gpu-summary", "--print-api-summary", "--print-summary-per-gpu", "--print-gpu-trace"]
TABLES += ["--print-api-trace", "--print-gpu-trace --print-api-trace"]
FORMS = ["", "--csv", "-u s", "-u ms", "-u us", "-u ns", "-u col", "--csv -u ns", "--csv -u ms"]

needs_nvprof = pytest.mark.skipif(not NVPROF.exists(), reason=f"NVIDIA's nvprof is not at {NVPROF}")

PROGRAM = """
    import fakecuda as cuda
    cuda.init()
    memory, pinned, stream = cuda.allocate(1 << 20), cuda.allocate_pinned(1 << 20), cuda.stream()
    for step in range(5):
        with cuda.nvtx_range("step"):
            cuda.upload(1 << 20, pinned, stream)
            cuda.memset(4096)
            cuda.launch("_Z4stepIfEvPT_", 50 + step, stream)
            cuda.wait_event(None, cuda.record_event(stream))
            cuda.download(16)
            cuda.synchronize()
    cuda.free(memory)
"""


@pytest.fixture
def exported(machine):
    machine.gpuwhy("nvprof", "-o", "exported.nvvp", *machine.script(PROGRAM))
    return machine.folder / "exported.nvvp"


def assert_same(machine, path, flags):
    arguments = ["-i", path, "--demangling", "off", *flags.split()]
    theirs = subprocess.run([NVPROF, *arguments], capture_output=True, text=True, check=True).stderr
    assert machine.gpuwhy("nvprof", *arguments).stderr.splitlines() == theirs.splitlines(), flags


def fill(database, draw):
    """Values of every size, with many ties and many that round at exactly a half."""
    longest, largest = draw.choice([3, 5, 7, 10]), draw.choice([2, 5, 7, 10])

    def amount(digits):
        return draw.choice(
            [32 * draw.randint(1, 4), int(10 ** draw.uniform(0, digits)), draw.randrange(5, 10**digits, 10)]
        )

    kinds = draw.sample(["kernel", "kernel", "copy", "memset", "peer", "child", "call", "range"], draw.randint(1, 8))
    names = ["".join(draw.choices("_Zabc019", k=draw.randint(1, 20))) for _ in range(draw.choice([3, 90]))]
    names = [draw.choice(["", "x" * 235, "y" * 4090]) + name for name in names] if draw.random() < 0.3 else names
    time = 0
    for number in range(1, draw.choice([5, 300])):
        time += draw.choice([0, amount(longest)])
        kind, length, thread = draw.choice(kinds), amount(longest), draw.choice([1, -5])
        work = {"correlationId": number, "device": draw.randint(0, 1), "streamId": draw.choice([7, 21])}
        if kind == "range":
            end = draw.choice([None] + [time + 10 * length] * 8)
            name, domain = draw.choice([*names[:3], None]), draw.choice([None, "net", "io"])
            database.marker(name, time, end, end is None and draw.random() < 0.5, thread, domain)
            continue
        if kind == "call" or (kind != "child" and "call" in kinds):
            api = draw.choice(["RUNTIME", "DRIVER"])
            database.call(draw.randint(1, 300), time, amount(longest) // 2, api, correlationId=number, threadId=thread)
        start = time + (251 if kind == "child" else draw.choice([0, 500]))
        if kind in ("kernel", "child"):
            work |= {"gridX": amount(7), "blockY": amount(2), "registersPerThread": amount(2), "gridId": number}
            work |= {"staticSharedMemory": amount(draw.choice([2, 5])), "dynamicSharedMemory": amount(2)}
            table = "CDP_KERNEL" if kind == "child" else draw.choice(["KERNEL", "CONCURRENT_KERNEL"])
            database.kernel(draw.choice(names), start, length, table, **work)
        elif kind == "memset":
            database.work("MEMSET", start, length - 1, bytes=amount(largest), memoryKind=draw.randint(0, 7), **work)
        elif kind == "copy":
            work |= {"copyKind": draw.randint(0, 9), "srcKind": draw.randint(0, 7), "dstKind": draw.randint(0, 7)}
            database.copy(start, length, amount(largest), **work)
        elif kind == "peer":
            work |= {"copyKind": 10, "srcContextId": 1, "dstDeviceId": 1, "dstContextId": 2}
            database.copy(start, length, amount(largest), "MEMCPY2", **work)
    if draw.random() < 0.5:
        database.name(2, "main thread", PID, 1, 0)
        database.name(3, "first", 0, 0, 0)
        database.name(4, "a long context name", 1, 2, 0)
        database.name(5, "the upload stream", 0, 1, 21)


@needs_nvprof
@pytest.mark.parametrize("seed", range(SEEDS))
def test_made_up_databases_print_as_in_nvprof(machine, exported, seed):
    draw = random.Random(seed)
    database = Database(exported, machine.folder / "random.nvvp")
    fill(database, draw)
    path = database.close()
    for table in TABLES:
        for form in ["", draw.choice(FORMS[1:])]:
            assert_same(machine, path, f"{table} {form}")


@needs_nvprof
def test_unified_memory_and_sensors_print_as_in_nvprof(machine, exported):
    database = Database(exported, machine.folder / "paging.nvvp")
    database.kernel("kernel", 0, 5000)
    for number in range(1, 40):
        kind, start = number % 8 + 1, 1000 * number
        end = None if kind in (3, 5, 7) else start + 777 * number**2
        row = {"value": 4096 * number, "address": 0x7F0000000000 + 4096 * number, "processId": PID}
        row |= {"srcId": 1, "dstId": 0 if kind >= 7 else number // 8 % 2}
        database.add("UNIFIED_MEMORY_COUNTER", counterKind=kind, start=start, end=end, **row)
        data = struct.pack("<5I", 1000 + number**2, 877, 3, 16, 0)
        database.add(
            "ENVIRONMENT", deviceId=number // 4 % 2, timestamp=start, environmentKind=number % 4 + 1, data=data
        )
    database.marker("range", 10, 20)
    path = database.close()
    for table in TABLES:
        for form in ["", "--csv", "-u ms"]:
            assert_same(machine, path, f"{table} {form}")


@needs_nvprof
def test_every_call_has_nvprofs_name(machine, exported):
    database = Database(exported, machine.folder / "calls.nvvp")
    for table, last in [("RUNTIME", 486), ("DRIVER", 783)]:
        for number in range(1, last + 1):
            database.call(number, 1000 * number, number, table)
    assert_same(machine, database.close(), "--print-api-trace")


@needs_nvprof
def test_records_without_times_are_counted_as_in_nvprof(machine, exported):
    database = Database(exported, machine.folder / "untimed.nvvp")
    database.kernel("good", 10, 10)
    database.kernel("backwards", 50, -10)
    for table in ["CONCURRENT_KERNEL", "KERNEL", "MEMCPY", "MEMSET", "MEMCPY2", "RUNTIME"]:
        database.add(table, start=5, end=None)
    assert_same(machine, database.close(), "")


@needs_nvprof
def test_nvprof_reads_back_the_tables_of_a_run(machine):
    for table in ["-s --system-profiling on", "--print-gpu-trace --print-api-trace"]:
        flags = [*table.split(), "--demangling", "off", "-f", "-o", "run.nvvp"]
        live = machine.gpuwhy("nvprof", *flags, *machine.script(PROGRAM)).stderr
        theirs = subprocess.run(
            [NVPROF, "-i", machine.folder / "run.nvvp", *flags[:-3]], capture_output=True, text=True
        )
        prefix = live.split()[0]
        assert live.replace(prefix, "========").splitlines()[2:-1] == theirs.stderr.splitlines()
        assert "_Z4stepIfEvPT_" in theirs.stderr


@pytest.mark.skipif(not FILES.exists(), reason=f"the real files are not at {FILES}")
@pytest.mark.parametrize("arguments", [["--nvprof"], ["nvprof/"]])
def test_real_files(machine, arguments):
    env = machine.env | {"PATH": str(machine.executable.parent)}
    done = subprocess.run([sys.executable, FILES / "check.py", *arguments], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
