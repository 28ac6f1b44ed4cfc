"""`gpuwhy fleet` on a real Dask cluster, the Parquet tables, and the schemas and queries in their page of the docs."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import duckdb
import pyarrow.parquet
import pytest
from torchtrace import training

PAGE = (Path(__file__).resolve().parents[2] / "docs" / "fleet.md").read_text()
FLEET_DOCS, EXPORT_DOCS = PAGE.split("## The fleet's tables")[1].split("## One recording's tables")


def fleet(machine, *arguments):
    return json.loads(machine.gpuwhy("fleet", "runs", "--json", *arguments).stdout)


def rows(folder, table):
    return pyarrow.parquet.read_table(folder / f"{table}.parquet").to_pylist()


def check_schemas(docs, folder):
    documented = {}
    for table, columns in re.findall(r"^\| `(\w+)` \| (`.*?) \|", docs, re.MULTILINE):
        documented.setdefault(table, set()).update(re.findall(r"`(\w+)`", columns))
    assert {file.stem: set(pyarrow.parquet.read_schema(file).names) for file in folder.glob("*.parquet")} == documented


def answers(docs, folder):
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        database.execute(f"SET file_search_path = '{folder}'")
        return [database.execute(query).fetchall() for query in re.findall(r"```sql\n(.*?)```", docs, re.DOTALL)]


@pytest.fixture
def runs(machine):
    machine.simulate("runs/a", job=1, ranks=16, late=9, late_load_us=10_000, skew_ms=800)
    machine.simulate("runs/b", job=2, ranks=8, per_file=8, load_us=10_000)
    machine.simulate("runs/b", job=3, ranks=2)
    machine.simulate("runs/c/deeper", job=4, ranks=4, late=2, hang_s=900)
    return machine.folder / "runs"


def test_jobs_and_causes_are_ranked_by_what_they_lose(machine, runs):
    (runs / "a" / "config.json").write_text('{"lr": 0.1}')
    report = fleet(machine)
    jobs = {job["job"]: job for job in report["jobs"]}
    assert [(name, job["cause"]) for name, job in jobs.items()] == [
        ("4", "stalled"),
        ("1", "straggler"),
        ("2", "input"),
        ("3", None),
    ]
    assert [cause["cause"] for cause in report["causes"]] == ["stalled", "straggler", "input"]
    # Four GPUs of 400 W hang for a quarter of an hour; sixteen wait for 10 ms in each of 40 steps.
    assert (jobs["4"]["lost_gpu_hours"], jobs["4"]["lost_kwh"]) == pytest.approx((1, 0.4), rel=0.01)
    assert jobs["1"]["lost_gpu_hours"] == pytest.approx(16 * 0.4 / 3600, rel=0.1)
    assert jobs["3"]["lost_gpu_hours"] == 0
    assert [bad["file"] for bad in report["bad_files"]] == [str(runs / "a" / "config.json")]

    output = machine.folder / "gpuwhy-fleet"
    check_schemas(FLEET_DOCS, output)
    lines, hosts, months = answers(FLEET_DOCS, output)
    assert [line[1:3] for line in lines] == [(70, "stalled"), (41, "straggler"), (41, "input")]
    assert hosts == [("node1", 1, ["input"])]
    assert months == [(2027, 1, pytest.approx(report["lost_gpu_hours"] / report["gpu_hours"]))]

    text = machine.gpuwhy("fleet", "runs").stdout
    assert "straggler: rank 9, input" in text
    assert "Bad file: cannot read" in text


def test_only_what_has_changed_is_read_again(machine, runs):
    first = fleet(machine)
    assert (first["files_read"], first["files_skipped"]) == (23, 0)
    again = fleet(machine)
    assert (again["files_read"], again["files_skipped"], again["jobs"]) == (0, 23, first["jobs"])

    next((machine.folder / "gpuwhy-fleet" / "summaries").iterdir()).write_bytes(b"cut")
    assert fleet(machine)["files_read"] == 1
    os.utime(runs / "a" / "1-0-rank0.gpuwhy", ns=(0, 0))
    (runs / "a" / "1-0-rank5.gpuwhy").unlink()
    machine.simulate("runs/b", job=3, ranks=2, start_s=60)
    last = fleet(machine)
    assert last["files_read"] == 3
    assert {job["job"]: job["missing_ranks"] for job in last["jobs"]} == {
        "1": [5],
        "2": [],
        "3": [],
        "3 #2": [],
        "4": [],
    }


def test_unknown_energy_is_not_zero(machine):
    (machine.folder / "runs").mkdir()
    (machine.folder / "runs" / "trace.json").write_text(training().text())
    report = fleet(machine)
    [job] = report["jobs"]
    assert (job["job"], job["cause"]) == ("trace.json", "input")
    assert job["lost_gpu_hours"] / job["gpu_hours"] == pytest.approx(0.4, abs=0.1)
    assert (job["lost_kwh"], report["kwh"]) == (None, None)


def test_mistakes_are_named(machine):
    assert "runs is not a folder" in machine.gpuwhy("fleet", "runs", status=1).stderr
    assert "holds no .gpuwhy" in machine.gpuwhy("fleet", ".", status=1).stderr
    assert "--scheduler" in machine.gpuwhy("fleet", "--help").stdout
    (machine.folder / "a.gpuwhy").touch()
    assert "it is empty" in machine.gpuwhy("fleet", ".", status=1).stderr
    machine.env["DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT"] = "200ms"
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        assert "cannot reach a Dask scheduler" in machine.gpuwhy("fleet", ".", "--scheduler", address, status=1).stderr


@contextlib.contextmanager
def dask_process(machine, kind, *arguments):
    command = [sys.executable, "-m", f"distributed.cli.dask_{kind}", *arguments, "--host", "127.0.0.1"]
    command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    environment = machine.env | {"PYTHONPATH": str(machine.build / "site-packages")}
    with subprocess.Popen(command, cwd=machine.folder, env=environment, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None
        time.sleep(0.05)


def test_1024_ranks_on_a_cluster_that_loses_a_worker(machine):
    clocks = {"skew_ms": 3000, "drift_ppm": 50, "window": 20, "pause_s": 60}
    machine.simulate("runs", ranks=1024, steps=60, late=700, late_load_us=10_000, **clocks)
    (machine.folder / "runs" / "4812-0-rank13.gpuwhy").write_bytes(b"\xff" * 1000)
    announced, output = machine.folder / "scheduler", machine.folder / "gpuwhy-fleet"

    with contextlib.ExitStack() as stack:
        scheduler = stack.enter_context(
            dask_process(machine, "scheduler", "--port", "0", "--scheduler-file", announced)
        )
        wait_for(lambda: announced.exists() and announced.read_text().endswith("}"), scheduler)
        address = json.loads(announced.read_text())["address"]
        worker = [machine, "worker", address, "--no-nanny", "--nthreads", "2"]
        doomed = stack.enter_context(dask_process(*worker))
        coordinator = stack.enter_context(machine.start("fleet", "runs", "--json", "--scheduler", address))
        stack.callback(coordinator.kill)
        # It is the only worker until then, so it surely dies with work in hand.
        wait_for(lambda: len(list(output.glob("summaries/*"))) >= 50, coordinator)
        doomed.send_signal(signal.SIGKILL)
        assert coordinator.poll() is None
        stack.enter_context(dask_process(*worker))
        stack.enter_context(dask_process(*worker))
        answer, progress = coordinator.communicate()

    assert "Read 1,024 of 1,024 files, 1 bad" in progress
    [job] = json.loads(answer)["jobs"]
    assert (job["straggler"], job["straggler_cause"], job["missing_ranks"], job["gpus"]) == (700, "input", [13], 1023)
    [finding] = [row for row in rows(output, "findings") if not row["note"]]
    assert (finding["rank"], finding["line"], finding["saving"]) == (700, 41, pytest.approx(10 / 30.8, abs=0.02))


def test_a_recording_is_exported_as_parquet(machine):
    [file] = machine.simulate(ranks=2, per_file=2, late=1, late_load_us=10_000).iterdir()
    machine.gpuwhy("export", file, "--to", "parquet", "-o", "out")
    output = machine.folder / "out"
    check_schemas(EXPORT_DOCS, output)
    kernels, idle, leads = answers(EXPORT_DOCS, output)
    assert kernels[0][:3] == (0, "ncclDevKernel_AllReduce_Sum_f32_RING_LL", 80)
    assert idle[0] == ("input", pytest.approx(400, rel=0.05))
    assert dict(leads)["backward"] == pytest.approx(8100, rel=0.02)
    assert sum(row["duration_ns"] for row in rows(output, "kernels")) == sum(
        device["kernel_ns"] for device in machine.report(file)["devices"]
    )

    assert "--force" in machine.gpuwhy("export", file, "--to", "parquet", "-o", "out", status=1).stderr
    assert "name a folder" in machine.gpuwhy("export", file, "--to", "parquet", status=1).stderr
    machine.gpuwhy("export", file, "--to", "parquet", "-o", "out", "--force", "--from", "1.5", "--until", "1.6")
    assert {row["start_ns"] // 100_000_000 for row in rows(output, "kernels")} == {15}


def test_only_fleets_own_tables_are_replaced(machine):
    recording = next(machine.simulate("runs", ranks=1).iterdir())
    machine.gpuwhy("export", recording, "--to", "parquet", "-o", "exported")
    (machine.folder / "mine").mkdir()
    (machine.folder / "mine" / "jobs.parquet").write_text("mine")
    for name in ("exported/findings.parquet", "mine/jobs.parquet"):
        folder = (machine.folder / name).parent
        before = {file: file.read_bytes() for file in folder.iterdir()}
        assert f"{name} exists" in machine.gpuwhy("fleet", "runs", "-o", folder, status=1).stderr
        assert {file: file.read_bytes() for file in folder.iterdir()} == before
    assert [fleet(machine)["files_read"] for _ in range(2)] == [1, 0]
