"""Phases and steps of whole jobs from a real GPU, against each job's own timers. The jobs are in bench/phases."""

import json
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
RECORDINGS = sorted((ROOT / "tests" / "data" / "phases").glob("*.gpuwhy"))
LIGHTNING = ROOT / "tests" / "data" / "phases" / "lightning_images.gpuwhy"
grade = runpy.run_path(str(ROOT / "bench" / "phases" / "score.py"))["grade"]


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.stem)
def test_they_agree_with_the_jobs_own_timers_and_cover_the_recording(machine, path):
    report = machine.report(path)
    checks = list(grade(json.loads(path.with_suffix(".truth.json").read_text()), report))
    assert len(checks) >= 5
    assert [str(check) for check in checks if not check.passed] == []
    assert sum(phase["wall_ns"] for phase in report["phases"]) == report["duration_ns"]


def test_the_report_opens_with_them_and_says_whose_each_finding_is(machine):
    lines = machine.gpuwhy("report", LIGHTNING).stdout.splitlines()
    assert lines[0] == "The job's 24.4 s"
    assert [line.split()[0] for line in lines[1:5]] == ["train", "checkpoint", "evaluate", "import"]
    assert any(line.startswith("1. checkpoint: The GPU waits for checkpoints.") for line in lines)


def test_a_saving_is_also_a_time_and_imports_are_told_by_package(machine):
    report = machine.report(LIGHTNING)
    phases = {phase["name"]: phase for phase in report["phases"]}
    assert report["findings"][0]["saving_ns"] == pytest.approx(phases["checkpoint"]["wall_ns"], rel=0.05)
    assert phases["import"]["packages"][0]["name"] == "lightning"
    assert phases["train"]["steps"] == report["devices"][0]["steps"]


def test_a_selected_phase_leaves_the_others_out(machine):
    report = machine.report(LIGHTNING, "--range", "evaluate")
    assert [phase["name"] for phase in report["phases"] if phase["steady"] and phase["wall_ns"] > 5e7] == ["evaluate"]
    assert sum(phase["wall_ns"] for phase in report["phases"]) == report["duration_ns"]


def test_a_long_forward_pass_and_its_head_on_the_next_line_are_one_step(machine):
    [phase] = machine.report(machine.data / "captures" / "speech_frames-auto.gpuwhy")["phases"]
    assert (phase["kind"], phase["steady"]) == ("train", True)
