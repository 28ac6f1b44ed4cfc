"""Files that gpuwhy does not read itself."""

import os
import sqlite3
import sys

import pytest
from test_import_smi import refusal

OTHERS = {
    "LFS": (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n", "git lfs pull"),
    "xplane": (b"\x0a\xb4\x8f\x02\x08\x01\x12\x0d/device:GPU:0\x1a\xc1\x01\x08\x0d", ".trace.json.gz"),
    "rocprofv3": (b'"Kind","Agent_Id","Queue_Id","Kernel_Name"\n"KERNEL_DISPATCH",1,1,"k"\n', "rocprof"),
    "rocprof": (b"Index,KernelName,gpu-id,queue-id,pid,BeginNs,EndNs\n0,k,0,0,7,1,2\n", "rocprof"),
    "dcgmi": (b"#Entity   SMACT   DRAMA\nID\nGPU 0     0.912   0.301\n", "`dcgmi dmon`"),
    "-q": (b"\n==============NVSMI LOG==============\n\nTimestamp    : Fri Mar 14 10:00:00 2025\n", "`nvidia-smi -q`"),
    "-q -x": (
        b'<?xml version="1.0" ?>\n<!DOCTYPE x SYSTEM "nvsmi_device_v12.dtd">\n<nvidia_smi_log>',
        "`nvidia-smi -q`",
    ),
}
REPORT = b"NVIDIA Tegra Profiler Report 2025\n\0\1"


@pytest.mark.parametrize("kind", OTHERS)
def test_a_known_kind_of_file_is_named(machine, kind):
    content, words = OTHERS[kind]
    assert words in refusal(machine, content)


def test_rocprofs_database_is_named(machine):
    with sqlite3.connect(machine.folder / "results.db") as database:
        database.execute("CREATE TABLE rocpd_kernel_dispatch_0a1b (id)")
    assert "rocprof" in machine.gpuwhy("report", "results.db", status=1).stderr


def put_nsys(machine, body):
    """A stand-in for nsys. `output` is the file that it is asked for."""
    (folder := machine.folder / "bin").mkdir()
    (machine.folder / "tmp").mkdir()
    start = "import shutil, sys\n[output] = (word[9:] for word in sys.argv if word.startswith('--output='))\n"
    (folder / "nsys").write_text(f"#!{sys.executable}\n{start}{body}\n")
    (folder / "nsys").chmod(0o755)
    machine.env |= {"PATH": str(folder), "TMPDIR": str(machine.folder / "tmp")}


def test_a_report_of_nsight_systems_is_exported_and_nothing_is_left(machine):
    with sqlite3.connect(machine.folder / "made.sqlite") as database:
        database.executescript(
            """CREATE TABLE StringIds (id, value);
            INSERT INTO StringIds VALUES (1, 'scale');
            CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (start, end, deviceId, streamId, demangledName);
            INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES (1000, 5000, 0, 7, 1);"""
        )
    put_nsys(machine, "print('Processing'); assert open(sys.argv[-1], 'rb').read(); shutil.copy('made.sqlite', output)")
    (machine.folder / "-run.nsys-rep").write_bytes(REPORT)
    found = machine.report("./-run.nsys-rep")
    assert (found["devices"][0]["kernels"], found) == (1, machine.report("made.sqlite"))
    assert os.listdir(machine.folder / "tmp") == []


def test_a_failed_export_gives_nsyss_reason(machine):
    put_nsys(machine, "sys.exit('Report was created in a newer version')")
    assert "It said: Report was created in a newer version" in refusal(machine, REPORT)
    assert os.listdir(machine.folder / "tmp") == []


def test_without_nsys_the_command_is_given(machine):
    machine.env["PATH"] = ""
    assert "nsys is not on the PATH. Export it, and give gpuwhy the .sqlite file: nsys export" in refusal(
        machine, REPORT
    )
