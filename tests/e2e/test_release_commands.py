"""The commands in the manual of release 942da68 still do what it says. Each section is one of its pages."""

import csv
import gzip
import io
import json
import re
import shlex
import shutil
import socket
import subprocess
import sys
import time
import urllib.request

import duckdb
import pyarrow.parquet
import pytest
import release_names as names
from fakehost import GIB, tenant
from torchtrace import training

TRAIN = """
    import contextlib, os, time, fakecuda as cuda
    nvtx_range = cuda.nvtx_range if "CUDA_INJECTION64_PATH" in os.environ else contextlib.nullcontext
    cuda.init()
    cuda.allocate(1 << 30)
    stream = cuda.stream()
    for _ in range(20):
        time.sleep(0.01)
        with nvtx_range("forward"):
            cuda.upload(1 << 20, stream=stream)
            cuda.launch("_Z5saxpyifPfS_", 1000, stream)
            cuda.synchronize(stream)
    print("trained")
"""
SERVE = """
    import os, select, sys, fakecuda as cuda
    cuda.init()
    cuda.allocate(1 << 30)
    print(os.getpid(), flush=True)
    while not select.select([sys.stdin], [], [], 0.01)[0]:
        cuda.launch("request", 100)
        cuda.synchronize()
"""
LOG = "".join(f"2025/03/04 10:00:0{second}.000, {10 * gpu} %, 512 MiB\n" for second in range(5) for gpu in range(4))


def words(line):
    return [sys.executable if word == "python" else word for word in shlex.split(line)]


def typed(machine, line, status=0):
    program, *arguments = words(line)
    assert program == "gpuwhy"
    return machine.gpuwhy(*arguments, status=status)


def answer(machine, line):
    return json.loads(typed(machine, line).stdout)


def check_keys(documented, *objects):
    """Every path must lead to something in one of the objects, and all that it leads to must have the keys."""
    for path, keys in documented.items():
        found = list(objects)
        for key in filter(None, path.split(".")):
            values = [each[key] for each in found if each[key]]
            found = [item for value in values for item in (value if isinstance(value, list) else [value])]
        assert found, path
        assert {key for each in found for key in keys.split() if key not in each} == set(), path


def check_columns(documented, folder):
    for table, columns in documented.items():
        assert set(columns.split()) - set(pyarrow.parquet.read_schema(folder / f"{table}.parquet").names) == set()


def query(folder, sql):
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        database.execute(f"SET file_search_path = '{folder}'")
        return database.execute(sql).fetchall()


@pytest.fixture(scope="module")
def recorded(shared_machine):
    """A folder with the files that the examples name."""
    shared_machine.script(TRAIN, "train.py")
    shared_machine.script(SERVE, "serve.py")
    typed(shared_machine, "gpuwhy run -o train.gpuwhy -- python train.py")
    typed(shared_machine, "gpuwhy nvprof -o prof.nvvp python train.py")
    folder = shared_machine.folder
    training().save(folder / "before.json")
    training(forward=2000).save(folder / "after.json")
    (folder / "trace.json.gz").write_bytes(gzip.compress(training().text().encode()))
    (folder / "gpu.csv").write_text("timestamp, utilization.gpu [%]\n2025/03/04 10:00:00.000, 30 %\n")
    (folder / "bare.csv").write_text(LOG)
    return folder


@pytest.fixture
def user(machine, recorded):
    shutil.copytree(recorded, machine.folder, dirs_exist_ok=True)
    return machine


# README.md and recording.md


def test_run_keeps_the_programs_output_and_names_its_file(machine):
    machine.script(TRAIN, "train.py")
    done = typed(machine, "gpuwhy run -- python train.py")
    assert done.stdout == "trained\n"
    assert "GPU 0  Fake H100" in done.stderr
    [path] = machine.folder.glob("train*.gpuwhy")
    report = machine.report(path)
    assert (report["schema"], report["losses"], report["devices"][0]["kernels"]) == (1, {}, 20)
    assert report["processes"][0]["peak_allocated_bytes"] == 1 << 30


@pytest.mark.parametrize(
    ("flags", "kernels", "source"),
    [
        ("--trace auto --overhead 1 --trace-first 10s --trace-every 1m --interval 100ms", 20, True),
        ("--trace full --graph-nodes --max-size 500MB --bind --no-source", 20, False),
        ("--trace off", None, None),
    ],
)
def test_the_flags_of_run(user, flags, kernels, source):
    (user.folder / "out.gpuwhy").write_text("to be overwritten")
    typed(user, f"gpuwhy run -o out.gpuwhy --force {flags} -- python train.py")
    assert user.report("out.gpuwhy")["devices"][0]["kernels"] == kernels
    assert source is None or any(frame["source"] for frame in user.table("out.gpuwhy", "frames")) == source


def test_a_warm_server_gets_its_verdict_and_goes_on(user):
    line = "run -o warm.gpuwhy --delay 0.3s --duration 1s -- python serve.py"
    with user.start(*words(line), stdin=subprocess.PIPE) as run:
        assert any(line.startswith("GPU 0") for line in run.stderr)
        assert run.poll() is None
        run.communicate("\n")
    assert run.returncode == 0
    assert user.report("warm.gpuwhy")["devices"][0]["samples"] > 0


def test_capture_has_a_run_trace(user):
    with user.start(*words("run -- python serve.py"), stdin=subprocess.PIPE) as run:
        report = answer(user, f"gpuwhy capture {int(run.stdout.readline())} --duration 1 --json")
        run.communicate("\n")
    assert [kernel["name"] for kernel in report["devices"][0]["top_kernels"]] == ["request"]


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("gpuwhy run -- sh -c 'exit 7'", 7),
        ("gpuwhy run --no-such-flag -- true", 2),
        ("gpuwhy run -o train.gpuwhy -- true", 125),
        ("gpuwhy run -- ./train.py", 126),
        ("gpuwhy run -- ./absent", 127),
        ("gpuwhy diff train.gpuwhy train.gpuwhy --fail-over 5%", 0),
        ("gpuwhy diff after.json before.json --fail-over 5%", 0),
        ("gpuwhy diff before.json after.json --fail-over 5%", 1),
        ("gpuwhy diff before.json absent.json --fail-over 5%", 2),
        ("gpuwhy diff before.json gpu.csv --fail-over 5%", 2),
        ("gpuwhy nvprof sh -c 'exit 7'", 7),
        ("gpuwhy nvprof", 3),
        ("gpuwhy nvprof -o prof.nvvp true", 4),
        ("gpuwhy nvprof --metrics all true", 5),
        ("gpuwhy nvprof ./absent", 13),
        ("gpuwhy nvprof -i absent.nvvp", 20),
    ],
)
def test_exit_statuses(user, line, status):
    typed(user, line, status)


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("gpuwhy report train.gpuwhy --all", "saxpy"),
        ("gpuwhy report trace.json.gz", "The GPU waits for data"),
        ("gpuwhy diff before.json after.json --all", r"A step takes .* in A and .* in B: .*% longer"),
        ("gpuwhy doctor", "Fake H100"),
        ("gpuwhy watch --duration 0 --user nobody --sort peak --interval 100ms", "GPU 0"),
        ("gpuwhy fleet --help", "--scheduler"),
    ],
)
def test_what_a_command_prints(user, line, shown):
    assert re.search(shown, typed(user, line).stdout)


@pytest.mark.parametrize(
    ("arguments", "key", "values"),
    [
        ("train.gpuwhy --range forward", "kernels", [20]),
        ("prof.nvvp", "kernels", [20]),
        ("trace.json.gz", "kernels", [24]),
        ("gpu.csv", "utilization_mean", [30]),
        ("bare.csv --columns timestamp,utilization.gpu,memory.used --gpus 4", "utilization_mean", [0, 10, 20, 30]),
    ],
)
def test_what_report_reads(user, arguments, key, values):
    assert [device[key] for device in answer(user, f"gpuwhy report {arguments} --json")["devices"]] == values


@pytest.mark.parametrize("part", ["--from 10ms --to 0.03", "--last 20ms"])
def test_a_part_of_a_file(user, part):
    assert answer(user, f"gpuwhy report trace.json.gz --json {part}")["duration_ns"] == 20_000_000


def test_gpuwhy_cupti_names_the_library(user):
    facts = {fact["key"]: fact["value"] for fact in user.table("train.gpuwhy", "facts")}
    assert facts["cupti.path"].startswith(user.env["GPUWHY_CUPTI"])


def test_the_demo_needs_no_gpu(machine):
    machine.install()
    assert "Fixing it saves" in typed(machine, "gpuwhy demo").stdout


# json.md


def test_the_keys_of_a_report(user):
    user.configure(gpus=2, nvlinks=2, nvlink_tx=10**9, xid=31)
    user.record(user.script("import fakecuda as c; c.init(); c.copy_to_peer(1 << 20, 0, 1); c.synchronize()"))
    user.configure(utilization=5)
    user.gpuwhy(*words("run -o off.gpuwhy --trace off -- python train.py"))
    real = [
        user.data / "recordings" / "auto-slow_loader.gpuwhy",
        user.data / "release" / "flax_denoiser-crashed.gpuwhy",
    ]
    check_keys(names.REPORT, *map(user.report, ["train.gpuwhy", "out.gpuwhy", "off.gpuwhy", *real]))


def test_the_keys_of_a_job(machine):
    machine.simulate("slow", late=2, late_load_us=10_000)
    (machine.simulate("hung", late=2, hang_s=900) / "bad.gpuwhy").write_text("no recording")
    slow, hung = machine.report("slow"), machine.report("hung")
    check_keys(names.JOB, slow, hung)
    assert (slow["findings"][0]["cause"], slow["job"]["straggler"]["rank"]) == ("straggler", 2)
    assert hung["findings"][0]["cause"] == "stalled"


def test_the_keys_of_a_diff(user):
    change = answer(user, "gpuwhy diff before.json after.json --json")
    check_keys(names.DIFF, change)
    [device] = change["devices"]
    assert device["basis"] == "step"
    assert device["time_ns"]["b"] - device["time_ns"]["a"] == pytest.approx(1_000_000)
    assert change["time_change"] == pytest.approx(1_000_000 / device["time_ns"]["a"], rel=0.01)


# html.md and export-and-diff.md


@pytest.mark.parametrize(
    ("line", "path", "start"),
    [
        ("gpuwhy report train.gpuwhy --html", "train.html", b"<!doctype html>"),
        ("gpuwhy report trace.json.gz --html out.html", "out.html", b"<!doctype html>"),
        ("gpuwhy export train.gpuwhy --to perfetto -o train.pftrace --force", "train.pftrace", b"\n"),
        ("gpuwhy export train.gpuwhy --to chrome --from 0 --until 1h -o train.json --force", "train.json", b"{"),
        ("gpuwhy export train.gpuwhy --to csv --range forward -o part.csv --force", "part.csv", b"start_ns,end_ns,"),
    ],
)
def test_a_command_writes_its_file_and_replaces_it(user, line, path, start):
    before = set(user.folder.iterdir())
    typed(user, line)
    typed(user, line)
    assert set(user.folder.iterdir()) - before == {user.folder / path}
    assert (user.folder / path).read_bytes().startswith(start)


@pytest.mark.parametrize("table", names.CSV_TABLES)
def test_csv_columns_keep_their_places(user, table):
    header, *rows = csv.reader(io.StringIO(typed(user, f"gpuwhy export train.gpuwhy --to csv --table {table}").stdout))
    columns = names.CSV_TABLES[table].split()
    assert header[: len(columns)] == columns
    assert rows


def test_the_tracks_of_a_timeline(user):
    events = answer(user, "gpuwhy export train.gpuwhy --to chrome")["traceEvents"]
    tracks = {re.sub(r"\d+", "N", event["args"]["name"]) for event in events if event["name"] == "thread_name"}
    assert {"steps", "idle", "stream N", "thread N"} <= tracks
    counters = {event["name"] for event in events if event["ph"] == "C"}
    assert {"utilization_pct", "power_w", "allocated_bytes on GPU 0"} <= counters


# distributed.md and fleet.md


@pytest.mark.parametrize(
    ("variables", "flags", "path"),
    [
        ("SLURM_JOB_ID=4812 SLURM_PROCID=3 SLURM_NTASKS=8", "-o runs/%j/%r.gpuwhy", "runs/4812/3.gpuwhy"),
        ("PBS_JOBID=7", "-o runs/%j/%h.gpuwhy", f"runs/7/{socket.gethostname()}.gpuwhy"),
        ("OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_SIZE=16", "-o runs/%r.gpuwhy", "runs/5.gpuwhy"),
        ("PMI_RANK=2 PMI_SIZE=4 NAME=x", "-o %j-%r-%q{NAME}-%%.gpuwhy", "nojob-2-x-%.gpuwhy"),
        ("TORCHELASTIC_RUN_ID=JOB RANK=3 WORLD_SIZE=8", "", "true-JOB-rank3.gpuwhy"),
    ],
)
def test_each_rank_names_its_file_and_a_requeued_one_takes_a_number(machine, variables, flags, path):
    machine.env |= dict(pair.split("=") for pair in variables.split())
    for _ in range(2):
        typed(machine, f"gpuwhy run {flags} -- true")
    written = {str(file.relative_to(machine.folder)) for file in machine.folder.rglob("*.gpuwhy")}
    assert written == {path, path.replace(".gpuwhy", "-2.gpuwhy")}


def test_fleet_and_its_queries(machine):
    machine.simulate("runs", late=2, late_load_us=10_000)
    summary = answer(machine, "gpuwhy fleet runs --workers 1 --top 3 --json")
    check_keys(names.FLEET, summary)
    assert summary["files_read"] == 4
    folder = machine.folder / "gpuwhy-fleet"
    check_columns(names.FLEET_TABLES, folder)
    lines = """
        SELECT source_file, line, cause, count(DISTINCT job) AS jobs, sum(lost_gpu_hours) AS lost_gpu_hours
        FROM 'findings.parquet' WHERE NOT note AND line IS NOT NULL
        GROUP BY ALL ORDER BY lost_gpu_hours DESC LIMIT 10"""
    hosts = """
        SELECT r.host, count(*) AS jobs, list(DISTINCT j.straggler_cause) AS causes
        FROM 'jobs.parquet' j JOIN 'ranks.parquet' r ON r.job = j.job AND r.rank = j.straggler
        GROUP BY ALL ORDER BY jobs DESC"""
    months = """
        SELECT year(started) AS year, month(started) AS month, sum(lost_gpu_hours) / sum(gpu_hours) AS lost
        FROM 'jobs.parquet' GROUP BY ALL ORDER BY ALL"""
    assert query(folder, lines)[0][1:4] == (41, "straggler", 1)
    assert query(folder, hosts) == [("node0", 1, ["input"])]
    assert 0 < query(folder, months)[0][2] < 1


def test_parquet_and_its_queries(user):
    typed(user, "gpuwhy export train.gpuwhy --to parquet -o train")
    folder = user.folder / "train"
    check_columns(names.RUN_TABLES, folder)
    kernels = """
        SELECT p.rank, k.name, count(*) AS runs, sum(k.duration_ns) / 1e6 AS ms
        FROM 'kernels.parquet' k JOIN 'processes.parquet' p USING (pid)
        GROUP BY ALL ORDER BY ms DESC LIMIT 10"""
    idle = "SELECT cause, sum(duration_ns) / 1e6 AS ms FROM 'idle.parquet' GROUP BY ALL ORDER BY ms DESC"
    lead = """
        SELECT k.name, median(k.start_ns - c.end_ns) / 1e3 AS us
        FROM 'kernels.parquet' k JOIN 'calls.parquet' c USING (pid, correlation)
        GROUP BY ALL ORDER BY us DESC"""
    saxpy = "saxpy(int, float, float*, float*)"
    assert query(folder, kernels) == [(None, saxpy, 20, 20)]
    assert {cause for cause, _ in query(folder, idle)} == set(user.report("train.gpuwhy")["devices"][0]["idle_ns"])
    assert [name for name, _ in query(folder, lead)] == [saxpy]


# nvprof.md


@pytest.mark.parametrize(
    ("options", "shown", "times"),
    [
        ("python train.py", r"20\.000ms +20 .* saxpy\(", 2),
        ("--print-gpu-trace python train.py", r"saxpy\(", 20),
        ("-s -f -o prof.nvvp --devices 0 -t 600 --system-profiling on python train.py", "Temperature", 1),
        ("--profile-from-start off --unified-memory-profiling off python train.py", "No kernels were profiled", 1),
        ("--profile-child-processes --cpu-profiling off --trace gpu python train.py", r"saxpy\(|cuLaunchKernel", 1),
        ("-i prof.nvvp --csv", r'"saxpy\(int, float, float\*, float\*\)"', 2),
        ("-i prof.nvvp --print-gpu-summary --demangling off -u ns", r"1\.00e\+06  _Z5saxpyifPfS_", 2),
        ("-i prof.nvvp --print-summary-per-gpu", r'Device "Fake H100.* \(0\)"', 1),
        ("-i prof.nvvp --print-api-summary --profile-api-trace driver", "API calls:", 2),
        ("-i prof.nvvp --print-api-trace", "cuLaunchKernel", 20),
    ],
)
def test_nvprofs_options(user, options, shown, times):
    """A summary has a table for the whole run, and another for the NVTX range."""
    assert len(re.findall(shown, typed(user, f"gpuwhy nvprof {options}").stderr)) == times


def test_a_link_named_nvprof(user):
    (user.folder / "nvprof").symlink_to(user.executable)
    done = subprocess.check_output(words("./nvprof -i prof.nvvp --log-file %1"), cwd=user.folder, env=user.env)
    assert b"GPU activities:" in done


# watch.md and doctor.md


def test_watch_records_a_machine(machine):
    with tenant(machine, "job.py", GIB):
        assert typed(machine, "gpuwhy watch -q -o night.gpuwhy --duration 300ms").stdout == ""
    [process] = machine.report("night.gpuwhy")["processes"]
    assert "job.py" in process["command"]
    assert process["user"]
    assert process["peak_sampled_bytes"] >= GIB


def test_watch_follows_a_job_to_its_end(user):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    job = subprocess.Popen(words("python serve.py"), cwd=user.folder, env=user.env, **pipes)
    with job, user.start("watch", "--pid", int(job.stdout.readline())) as watch:
        assert any("serve.py" in line for line in watch.stdout)
        job.communicate(b"\n")
        assert "peak memory" in watch.stdout.read()
    assert watch.returncode == 0


def test_the_metrics_and_their_labels(machine):
    machine.configure(gpus=2, nvlinks=2, nvlink_tx=10**9, clock_reasons=4, xid=31)
    missing = {
        (f"gpuwhy_{metric}", label)
        for metrics, labels in names.METRICS.items()
        for metric in metrics.split()
        for label in ["gpu", "uuid", *labels.split()]
    }
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with tenant(machine, "job.py", GIB), machine.start(*words("watch -q --prometheus 0 --interval 100ms")) as watch:
        try:
            url = watch.stderr.readline().split()[-1]
            assert re.fullmatch(r"http://127\.0\.0\.1:\d+/metrics", url)
            deadline = time.monotonic() + 60
            while missing and time.monotonic() < deadline:  # Rates need two readings.
                time.sleep(0.1)
                with direct.open(url) as response:
                    text = response.read().decode()
                for metric, labels in re.findall(r"^(\w+){(.*)}", text, re.MULTILINE):
                    missing -= {(metric, label) for label in re.findall(r'(\w+)="', labels)}
        finally:
            watch.terminate()
    assert missing == set()
    assert "\ngpuwhy_last_sample_timestamp_seconds " in text


def test_doctor_measures_copies(machine):
    assert "pinned host to device" in typed(machine, "gpuwhy doctor --bandwidth").stdout
