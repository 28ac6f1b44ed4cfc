"""Phases in `--range` and in Python, and the row for helper processes."""

import csv
import io
import json
import subprocess

import gpuwhy
import pytest
from torchtrace import job


@pytest.fixture
def script(machine):
    return job(compile=400_000, names={"evaluate": "validate"}).save(machine.folder / "job.json")


@pytest.mark.parametrize("name", ["validate", "evaluate"])
def test_a_phase_is_selected_by_its_name_or_its_kind(machine, script, name):
    report = machine.report(script, "--range", name)
    assert report["devices"][0]["kernels"] == 3 * 10 * 2
    assert gpuwhy.load(script).select(range=name).report == report
    exported = machine.gpuwhy("export", script, "--to", "csv", "--range", name).stdout
    assert {row["name"] for row in csv.DictReader(io.StringIO(exported))} == {"forward", "argmax"}
    assert machine.report(script, "--range", name, "--last", "450ms")["devices"][0]["kernels"] == 10 * 2


def test_diff_compares_one_phase(machine, script):
    slower = job(evaluate=30_000, step=20_000).save(machine.folder / "slower.json")
    result = json.loads(machine.gpuwhy("diff", script, slower, "--range", "evaluate", "--json").stdout)
    assert result["time_change"] == pytest.approx(0.5, abs=0.02)


def test_a_range_comes_before_a_phase_of_its_name(machine):
    trace = job()
    with trace.inside("user_annotation", "train"):
        trace.kernel("marked", 100)
    assert machine.report(trace.save(machine.folder / "job.json"), "--range", "train")["devices"][0]["kernels"] == 1


def test_an_unknown_name_gets_the_known_ones(machine, script):
    names = ", ".join(phase["name"] for phase in machine.report(script)["phases"])
    complaint = machine.gpuwhy("report", script, "--range", "typo", status=1).stderr
    assert "validate" in names
    assert f"The phases are: {names}. Among the ranges are: Optimizer.step" in complaint
    with pytest.raises(gpuwhy.Error, match=names):
        gpuwhy.load(script).select(range="typo")
    assert (
        "lies in that part" in machine.gpuwhy("report", script, "--range", "validate", "--to", "1ms", status=1).stderr
    )


def test_a_long_recording_gives_the_same_phase_as_one_in_memory(machine):
    settings = ["steps=300", "kernels=980"]
    subprocess.run([machine.build / "tests" / "synthesize", "long.gpuwhy", *settings], cwd=machine.folder, check=True)
    run = gpuwhy.load(machine.folder / "long.gpuwhy")
    loop = max(run.report["phases"], key=lambda phase: phase["wall_ns"])
    report = machine.report("long.gpuwhy", "--range", loop["kind"], "--from", "2s", "--to", "3s")
    assert report["devices"][0]["kernels"] > 10_000
    assert report == run.select(range=loop["kind"], start_s=2, end_s=3).report


def test_python_has_the_phases_as_a_table(script):
    run = gpuwhy.load(script)
    rows = {row["kind"]: row for row in run.phases.to_arrow().to_pylist()}
    assert run.phases["wall_ns"].sum() == run.report["duration_ns"]
    assert rows["evaluate"].items() >= {"name": "validate", "function": "validate", "count": 3, "steady": True}.items()
    assert rows["train"]["step_ns"] == pytest.approx(50e6, rel=0.02)
    assert rows["compile"].items() >= {"steady": False, "steps": None, "step_ns": None}.items()
    assert list(run.phases.to_pandas().name) == [phase["name"] for phase in run.report["phases"]]


def test_python_has_the_phase_of_a_finding_and_what_happens_once(machine):
    run = gpuwhy.load(job(compile=20_000_000, save=1_000_000).save(machine.folder / "job.json"))
    assert (run.once[0].cause, run.once[0].saving) == ("compile", None)
    assert f"saves about {run.once[0].saving_ns / 1e9:.1f} s" in str(run.once[0])
    [checkpoint] = run.phases["name"][run.phases["kind"] == "checkpoint"]
    assert run.findings[0].phase == checkpoint
    assert 2e9 < run.findings[0].saving_ns <= 3.01e9


def test_helpers_share_a_row_and_a_child_that_works_keeps_its_own(machine):
    child = machine.script(
        """
        import sys, fakecuda as cuda
        cuda.driver.cuInit(0)
        if sys.argv[1] == "work":
            cuda.init()
            cuda.launch("child", 1000)
            cuda.synchronize()
        """,
        "child.py",
    )
    parent = f"""
        import subprocess, fakecuda as cuda
        cuda.init()
        cuda.launch("parent", 1000)
        cuda.synchronize()
        for role in ("help", "help", "help", "work"):
            subprocess.run([*{child!r}, role], check=True)
    """
    assert len(machine.record(machine.script(parent))["processes"]) == 5
    lines = machine.gpuwhy("report", "out.gpuwhy", "--all").stdout.splitlines()
    assert sum(line.startswith("  process ") for line in lines) == 2
    assert sum(line.startswith("  helpers  3 processes with no GPU work") for line in lines) == 1


def test_a_child_that_is_seen_before_its_exec_is_listed_once(machine):
    child = machine.script("import fakecuda as cuda; cuda.driver.cuInit(0)", "child.py")
    parent = f"""
        import os, time, fakecuda as cuda
        cuda.init()
        cuda.launch("parent", 1000)
        cuda.synchronize()
        for command in ({child!r}, None):
            if os.fork() == 0:
                time.sleep(1.5)
                os.execv(command[0], command) if command else os._exit(0)
            os.wait()
    """
    processes = machine.record(machine.script(parent))["processes"]
    assert ["child.py" in process["command"] for process in processes] == [False, True, False]
