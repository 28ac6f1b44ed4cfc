"""Runs and their tables cross to other processes, and into caches."""

import copy
import gc
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import gpuwhy
import pytest
from gpuwhy import _files
from test_tables import TABLES

JOB = Path(__file__).resolve().parents[1] / "data" / "phases" / "lightning_images.gpuwhy"


def again(thing):
    return pickle.loads(pickle.dumps(thing))


@pytest.fixture(scope="module")
def run():
    return gpuwhy.load(JOB)


def test_a_run_needs_neither_its_file_nor_its_process(run, tmp_path):
    file = Path(shutil.copy(JOB, tmp_path))
    pickled = pickle.dumps(gpuwhy.load(file))
    file.unlink()
    code = f"import pickle, sys; sys.path[:] = {sys.path}; print(pickle.load(sys.stdin.buffer))"
    assert subprocess.check_output([sys.executable, "-c", code], input=pickled).decode() == f"{run}\n"


def test_a_part_of_a_part_keeps_its_verdict_and_its_whole(run, tmp_path):
    part = run.select(range="train").select(last_s=2)
    assert again(part).report == part.report != run.report
    again(part).save(tmp_path / "whole.gpuwhy")
    assert gpuwhy.load(tmp_path / "whole.gpuwhy").report == run.report


@pytest.mark.parametrize("name", TABLES)
def test_a_table_keeps_its_values_and_its_unknowns(run, name):
    table = getattr(run, name)
    copied = again(table)
    assert (len(copied), copied.columns) == (len(table), table.columns)
    assert copied.to_pandas().equals(table.to_pandas())
    assert not any(copied[column].flags.writeable for column in copied)


def test_findings_and_a_diff(run):
    assert again(run.findings) == run.findings != []
    diff = gpuwhy.diff(run, run)
    assert len(diff.kernels) == len(again(diff).kernels) > 0


def test_a_long_recording_stays_out_of_memory_and_leaves_no_file(run, monkeypatch):
    monkeypatch.setattr(_files, "LONG_BYTES", 1000)
    copied = copy.deepcopy(gpuwhy.load(JOB))
    file = copied._source.path
    assert (copied.report["findings"], copied.path) == (run.report["findings"], JOB)
    del copied
    gc.collect()
    assert not file.exists()


def test_a_run_that_is_recording_says_so(python):
    python.record("""
        import pickle
        later = pickle.loads(pickle.dumps(gpuwhy.record()))
        assert repr(later) == "<gpuwhy.Run not started>"
        try:
            pickle.dumps(run)
        except gpuwhy.Error as error:
            assert "still recording" in str(error)
        else:
            raise AssertionError
    """)
