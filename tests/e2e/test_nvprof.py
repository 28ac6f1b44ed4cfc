"""`gpuwhy nvprof` as a user runs it, against the fake driver."""

import csv
import gzip
import os
import re
import signal
import socket
import struct
import subprocess

import pytest
from nvprofdb import Database

PROGRAM = """
    import os, sys
    import fakecuda as cuda
    cuda.init()
    for step in range(3):
        with cuda.nvtx_range("step"):
            cuda.upload(1 << 20)
            cuda.launch("_Z5saxpyifPfS_", 100, blocks=40, threads=128)
            cuda.synchronize()
    print(os.getpid())
    sys.exit(int(sys.argv[1]) if sys.argv[1:] else 0)
"""

FAMILY = """
    import subprocess, sys
    import fakecuda as cuda
    cuda.init()
    cuda.launch("in_child" if sys.argv[1:] else "in_parent", 10)
    cuda.synchronize()
    if not sys.argv[1:]:
        subprocess.run([sys.executable, __file__, "child"], check=True)
"""


def rows(text):
    """The rows of the one table in the output of --csv, without that of the units."""
    return list(csv.DictReader(line for line in text.splitlines() if not line.startswith("==")))[1:]


def names(text):
    return [row["Name"] for row in rows(text)]


@pytest.fixture
def program(machine):
    return machine.script(PROGRAM)


@pytest.fixture
def exported(machine, program):
    machine.gpuwhy("nvprof", "-o", "prof.nvvp", *program)
    return machine.folder / "prof.nvvp"


def test_the_summary_goes_to_stderr_with_the_pid(machine, program):
    done = machine.gpuwhy("nvprof", *program)
    pid, lines = int(done.stdout), done.stderr.splitlines()
    assert lines[:3] == [
        f"=={pid}== NVPROF is profiling process {pid}, command: {' '.join(program)}",
        f"=={pid}== Profiling application: {' '.join(program)}",
        f"=={pid}== Profiling result:",
    ]
    assert lines[3].split() == ["Type", "Time(%)", "Time", "Calls", "Avg", "Min", "Max", "Name"]
    assert lines[5].endswith("300.00us         3  100.00us  100.00us  100.00us  saxpy(int, float, float*, float*)")
    assert re.search(r"Range:  100.00% +\S+ +3 .* step\n", done.stderr)
    assert os.listdir(machine.folder) == ["program.py"]


def test_a_link_named_nvprof_is_the_command(machine, program):
    link = machine.folder / "nvprof"
    link.symlink_to(machine.executable)
    flags = ["--print-gpu-trace", "--csv", "-u", "ns", "--demangling", "off"]
    done = subprocess.run([link, *flags, *program], env=machine.env, capture_output=True, text=True, check=True)
    assert names(done.stderr) == ["[CUDA memcpy HtoD]", "_Z5saxpyifPfS_"] * 3
    copy, kernel = rows(done.stderr)[:2]
    assert (copy["Size"], copy["SrcMemType"], copy["DstMemType"]) == ("1.000000", "Pageable", "Device")
    assert (float(kernel["Duration"]), kernel["Grid X"], kernel["Block X"]) == (100_000, "40", "128")


def test_the_api_trace_has_calls_and_markers_in_order(machine, program):
    text = machine.gpuwhy("nvprof", "--print-api-trace", "--csv", *program).stderr
    calls = ["cuMemcpyHtoDAsync", "cuLaunchKernel", "cuCtxSynchronize"]
    step = ["[Range start] step (Domain: <unnamed>)", *calls, "[Range end] step (Domain: <unnamed>)"]
    assert names(text) == step * 3


def test_it_ends_as_the_program_does(machine, program):
    text = machine.gpuwhy("nvprof", *program, 7, status=7).stderr
    assert "saxpy" in text
    assert text.endswith("======== Error: Application returned non-zero code 7\n")
    killed = machine.gpuwhy("nvprof", "sh", "-c", "kill $$", status=-signal.SIGTERM).stderr
    assert killed == "======== Warning: No profile data collected.\n======== Error: Application received signal 15\n"


def test_the_database_gives_the_same_tables_and_a_report(machine, program):
    live = machine.gpuwhy("nvprof", "-sfo", "prof.nvvp", *program).stderr.splitlines()
    prefix = live[0].split()[0]
    assert live[-1] == f"{prefix} Generated result file: {machine.folder / 'prof.nvvp'}"
    machine.install()
    again = machine.gpuwhy("nvprof", "-i", "prof.nvvp").stderr.splitlines()
    assert again == [line.replace(prefix, "========") for line in live[2:-1]]
    (device,) = machine.report("prof.nvvp")["devices"]
    assert (device["kernels"], device["kernel_ns"], device["copies"]) == (3, 300_000, 3)
    assert [(total["name"], total["count"]) for total in device["ranges"]] == [("step", 3)]


def test_only_f_overwrites_and_a_refusal_costs_no_run(machine, program):
    path = machine.folder / "prof.nvvp"
    path.write_text("precious")
    for target, cause in [("prof.nvvp", "already exists"), ("nowhere/prof.nvvp", "No such file")]:
        done = machine.gpuwhy("nvprof", "-o", target, *program, status=4)
        assert cause in done.stderr
        assert done.stdout == ""
    machine.gpuwhy("nvprof", "-f", "-o", "prof.nvvp", "./mistyped", status=13)
    machine.gpuwhy("nvprof", "-i", "prof.nvvp", "--log-file", "prof.nvvp", status=4)
    assert path.read_text() == "precious"
    assert "Profiling result" not in machine.gpuwhy("nvprof", "-f", "-o", "prof.nvvp", *program).stderr
    assert path.read_bytes().startswith(b"SQLite")


def test_the_log_file_and_its_patterns(machine, program):
    machine.env["JOB"] = "seven"
    done = machine.gpuwhy("nvprof", "--log-file", "%q{JOB}-%h-%p-%%.log", *program)
    assert done.stderr == ""
    assert "saxpy" in (machine.folder / f"seven-{socket.gethostname()}-{int(done.stdout)}-%.log").read_text()
    assert "saxpy" in machine.gpuwhy("nvprof", "--log-file", "%1", *program).stdout


@pytest.mark.parametrize(
    ("start", "kernels"), [("off", ["inside", "inside_again"]), ("on", ["before", "inside", "inside_again"])]
)
def test_the_program_starts_and_stops_profiling(machine, start, kernels):
    program = machine.script("""
        import fakecuda as cuda
        cuda.init()
        cuda.launch("before", 20_000)  # Still running when profiling starts.
        for name in ["inside", "inside_again"]:
            cuda.driver.cuProfilerStart()
            cuda.launch(name, 10)
            cuda.driver.cuProfilerStop()
            cuda.launch("after", 10)
        cuda.synchronize()
    """)
    text = machine.gpuwhy("nvprof", "--profile-from-start", start, "--print-gpu-trace", "--csv", *program).stderr
    assert names(text) == kernels


def test_profiling_that_never_starts_is_explained(machine, program):
    text = machine.gpuwhy("nvprof", "--profile-from-start", "off", *program).stderr
    assert "cudaProfilerStart was never called" in text
    assert "No kernels were profiled." in text


def test_children_are_profiled_only_on_request(machine):
    family = machine.script(FAMILY)
    alone = machine.gpuwhy("nvprof", *family).stderr
    assert "in_parent" in alone
    assert "in_child" not in alone
    assert "Use option --profile-child-processes" in alone

    machine.gpuwhy("nvprof", "--profile-child-processes", "-s", "-o", "%p.nvvp", "--log-file", "%p.log", *family)
    found = {path.stem: machine.report(path)["devices"][0]["top_kernels"] for path in machine.folder.glob("*.nvvp")}
    assert sorted(kernel["name"] for (kernel,) in found.values()) == ["in_child", "in_parent"]
    for pid, (kernel,) in found.items():
        assert re.findall(r"in_\w+$", (machine.folder / f"{pid}.log").read_text(), re.M) == [kernel["name"]]


def test_devices_have_the_programs_own_numbers(machine):
    machine.configure(gpus=3, first_visible=1)
    program = machine.script("""
        import fakecuda as cuda
        for device in (0, 1):
            cuda.init(device)
            cuda.launch(f"on_{device}", 10)
            cuda.synchronize()
    """)
    each = machine.gpuwhy("nvprof", "--print-summary-per-gpu", *program).stderr
    assert re.findall(r'\((\d)\)"\n.*\n.* (on_\d)', each) == [("0", "on_0"), ("1", "on_1")]
    assert names(machine.gpuwhy("nvprof", "--devices", "1", "--print-gpu-summary", "--csv", *program).stderr) == [
        "on_1"
    ]


@pytest.mark.parametrize("handler", ["SIG_DFL", "SIG_IGN"])
def test_the_timeout_stops_the_program_and_keeps_its_trace(machine, handler):
    program = machine.script(f"""
        import signal, time
        import fakecuda as cuda
        signal.signal(signal.SIGTERM, signal.{handler})
        cuda.init()
        while True:
            cuda.launch("forever", 10)
            time.sleep(0.01)
    """)
    text = machine.gpuwhy("nvprof", "-t", "1", *program).stderr
    assert "Execution timeout, stopping the application..." in text
    assert re.search(r"GPU activities:  100.00% .* forever\n", text)


def test_what_was_not_traced_is_said(machine, program):
    machine.configure(dropped_records=5)
    assert "Warning: The result is incomplete: dropped_records = 5." in machine.gpuwhy("nvprof", *program).stderr
    machine.configure(cupti_taken=1)
    done = machine.gpuwhy("nvprof", *program)
    assert "holds CUPTI" in done.stderr
    assert "Profiling result" not in done.stderr
    assert done.stdout


def test_migrations_of_unified_memory_are_printed(machine):
    program = machine.script("""
        import fakecuda as cuda
        cuda.init()
        cuda.allocate_managed(1 << 20)
        cuda.migrate(65536), cuda.migrate(196608), cuda.migrate(4096, to_host=True)
        cuda.launch("kernel", 10)
        cuda.synchronize()
    """)
    text = machine.gpuwhy("nvprof", *program).stderr
    assert re.search(r" 2 +128.00KB +64.000KB +192.00KB +256.0000KB +32.76800us +Host To Device", text)
    assert re.search(r" 1 +4.0000KB .* Device To Host", text)
    assert re.search(
        r" 4.0+KB +- +\[Unified Memory Memcpy DtoH", machine.gpuwhy("nvprof", "--print-gpu-trace", *program).stderr
    )
    assert "Host To Device" not in machine.gpuwhy("nvprof", "--unified-memory-profiling", "off", *program).stderr


def test_options_that_have_no_effect_say_so(machine, program):
    flags = ["--cpu-profiling", "on", "--unified-memory-profiling", "off", "--profile-api-trace", "none"]
    text = machine.gpuwhy("nvprof", *flags, *program).stderr
    assert re.findall("Warning: (.*)", text) == ["gpuwhy ignores --cpu-profiling on."]
    assert "No API activities were profiled." in text


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--metrics ipc", "Nsight Compute"),
        ("-e all", "Nsight Compute"),
        ("--analysis-metrics", "Nsight Compute"),
        ("--profile-all-processes", "does not support"),
        ("--bogus", "invalid option : --bogus"),
        ("-u hours", "ns|us|ms|s|col|auto"),
        ("-t 0", "more than 0"),
        ("--devices first", "device numbers"),
        ("-o %x", "may follow a %"),
        ("--log-file %q{NOT_SET}", '"NOT_SET"'),
        ("--profile-child-processes -o one.nvvp", 'Add "%p"'),
        ("-s --print-gpu-trace", "either"),
        ("-i prof.nvvp", "at the same time"),
    ],
)
def test_a_bad_command_line_runs_nothing(machine, flags, cause):
    done = machine.gpuwhy("nvprof", *flags.split(), "echo", "ran", status=5)
    assert cause in done.stderr
    assert done.stdout == ""


def test_it_prints_gpuwhys_own_recordings(machine, program):
    machine.record(program, "--trace", "full")
    text = machine.gpuwhy("nvprof", "-i", "out.gpuwhy", "--print-gpu-trace", "--csv").stderr
    assert names(text) == ["[CUDA memcpy HtoD]", "saxpy(int, float, float*, float*)"] * 3


def test_files_that_are_packed_cut_or_no_profile(machine, exported):
    whole = exported.read_bytes()
    (machine.folder / "packed").write_bytes(gzip.compress(whole))
    assert machine.gpuwhy("nvprof", "-i", "packed").stderr == machine.gpuwhy("nvprof", "-i", exported).stderr
    assert exported.read_bytes() == whole

    (machine.folder / "cut").write_bytes(whole[: -4096 * 4])
    text = machine.gpuwhy("nvprof", "-i", "cut").stderr
    assert "Warning: The profile is invalid or incomplete" in text
    assert "saxpy" in text

    (machine.folder / "session.nvvp").write_text('<?xml version="1.0"?><session/>')
    assert "Visual Profiler session" in machine.gpuwhy("nvprof", "-i", "session.nvvp", status=20).stderr
    assert "No such file" in machine.gpuwhy("nvprof", "-i", "absent", status=20).stderr
    assert not (machine.folder / "absent").exists()


def test_a_databases_paging_becomes_migrations(machine, exported):
    database = Database(exported, machine.folder / "paging.nvvp")
    database.kernel("kernel", 0, 5000)
    for kind, end, source, flags in [(1, 20, 0, 1), (2, 30, 0, 2), (3, None, 0, 1), (4, 50, 1, 1), (5, None, 1, 0)]:
        row = {"counterKind": kind, "value": 64, "srcId": source, "dstId": 1, "flags": flags}
        database.add("UNIFIED_MEMORY_COUNTER", start=10 * kind, end=end, **row)
    table = machine.gpuwhy("export", "--to", "csv", "--table", "migrations", "-o", "-", database.close()).stdout
    assert [line.split(",", 3)[3] for line in table.splitlines()[1:]] == [
        "1,host to device,64,,true",
        "0,device to host,64,,false",
        ",CPU fault,,1,false",
        "1,GPU fault,,64,false",
    ]


def test_a_database_is_diagnosed(machine, exported):
    launch, synchronize = 211, 165  # CUPTI's numbers for cudaLaunchKernel and cudaDeviceSynchronize.
    database = Database(exported, machine.folder / "syncs.nvvp")
    for step in range(200):
        time = 100_000 * step
        database.call(launch, time, 5_000, correlationId=2 * step + 1, threadId=-5)
        database.kernel("work", time + 10_000, 50_000, correlationId=2 * step + 1, gridX=4096, blockX=256)
        database.call(synchronize, time + 6_000, 60_000, correlationId=2 * step + 2, threadId=-5)
    for time, milliwatts in [(0, 100_000), (10**7, 200_000)]:
        for device in (0, 1):
            data = struct.pack("<5I", milliwatts, 250_000, 0, 0, 0)
            database.add("ENVIRONMENT", deviceId=device, timestamp=time, environmentKind=3, data=data)
    database.add("CONCURRENT_KERNEL", start=None, end=None)
    report = machine.report(database.close())
    assert report["findings"][0]["cause"] == "sync"
    assert report["losses"] == {"untimed_operations": 1}
    assert "no source lines" in " ".join(report["notices"])
    (device,) = [device for device in report["devices"] if device["kernels"] or device["samples"]]
    assert (device["kernels"], device["power_mean_w"], device["utilization_mean"]) == (200, 150, None)
