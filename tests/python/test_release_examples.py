"""The Python in the manual of release 942da68 still does what it says: docs/python.md and examples/quickstart.ipynb.

test_callbacks.py runs the callbacks in the real frameworks, and test_nvstatsrecorder.py holds that interface to the
published package's.
"""

import inspect
import shutil
from pathlib import Path

import gpuwhy
import numpy as np
import pyarrow
import pytest
from matplotlib.figure import Figure
from release_names import RUN_TABLES

ROOT = Path(__file__).resolve().parents[2]
TABLES = [table for table in RUN_TABLES if table not in ("processes", "findings")]  # Those two are only in Parquet.
PLOTS = ["idle", "utilization", "memory", "clocks", "temperature", "power", "pcie", "nvlink"]


@pytest.fixture(scope="module")
def run():
    return gpuwhy.load(ROOT / "tests" / "data" / "recordings" / "auto-slow_loader.gpuwhy")


def test_the_first_example(python):
    done = python.run("""
        cuda.init()
        train = steps

        with gpuwhy.record() as run:
            train()

        print(run.summary())
        run.plot().savefig("gpu.pdf")
        assert len(run.kernels.to_pandas()) == 20
        run.save("train.gpuwhy")
    """)
    assert "GPU 0  Fake H100" in done.stdout
    assert (python.folder / "gpu.pdf").read_bytes().startswith(b"%PDF")
    assert python.files() == [python.folder / "train.gpuwhy"]
    assert python.machine.report("train.gpuwhy")["devices"][0]["kernels"] == 20


def test_the_ways_to_record_and_to_mark(python):
    python.run("""
        cuda.init()
        decorated = gpuwhy.range("decorated")(steps)
        decorated(1)

        gpuwhy.start("a.gpuwhy", trace="full", interval_s=0.05, source=False)
        decorated(2)
        with gpuwhy.range("block"):
            steps(3)
        run = gpuwhy.stop()
        assert os.path.samefile(run.path, "a.gpuwhy")
        assert [len(run.select(range=name).kernels) for name in ("decorated", "block")] == [2, 3]

        run = gpuwhy.record("a.gpuwhy", trace="off", overwrite=True)
        run.start()
        steps(1)
        run.stop()
        assert len(run.kernels) == 0 < len(run.samples)
    """)


@pytest.mark.parametrize("function", [gpuwhy.record, gpuwhy.start])
def test_the_defaults_of_a_recording(function):
    defaults = {name: each.default for name, each in inspect.signature(function).parameters.items()}
    documented = {"path": None, "trace": "auto", "interval_s": 0.1, "overwrite": False, "source": True}
    assert defaults.items() >= documented.items()


def test_load(tmp_path):
    (tmp_path / "gpu.csv").write_text("10 %, 512 MiB\n20 %, 512 MiB\n")
    log = gpuwhy.load(tmp_path / "gpu.csv", columns=["utilization.gpu", "memory.used"], gpus=2)
    assert dict(zip(log.samples["device"], log.samples["utilization_pct"], strict=True)) == {0: 10, 1: 20}
    (tmp_path / "empty").touch()
    with pytest.raises(gpuwhy.Error, match="it is empty"):
        gpuwhy.load(tmp_path / "empty")


def test_the_members_of_a_run(run):
    [finding], [entry] = run.findings, run.report["findings"]
    assert finding.cause == "input"
    for name in ("saving", "headline", "evidence", "advice", "device", "pid"):
        assert getattr(finding, name) == entry[name] is not None
    for name in ("file", "line", "function", "source"):
        assert getattr(finding.where, name) == entry["where"][name] is not None
    assert [note.cause for note in run.notes] == [note["cause"] for note in run.report["notes"]]
    assert finding.headline in run.summary(tables=False)
    assert len(run.summary(tables=True)) > len(run.summary())
    assert run.to_html().startswith("<!doctype html>")
    assert run.select(start_s=1, end_s=3).report["duration_ns"] == run.select(last_s=2).report["duration_ns"] == 2e9


@pytest.mark.parametrize("name", TABLES)
def test_a_table_has_its_columns_in_every_form(run, name):
    table, columns = getattr(run, name), set(RUN_TABLES[name].split())
    assert columns <= set(table.to_pandas().columns)
    assert columns <= set(table.to_arrow().column_names)
    assert pyarrow.table(table).num_rows == len(table)
    for column in columns:
        assert isinstance(table[column], np.ndarray)
        assert not table[column].flags.writeable


def test_each_kind_of_plot_gets_a_panel(run):
    for kind in PLOTS:
        assert isinstance(run.plot(kind, device=0), Figure)
    figure = run.plot("idle", "utilization", "power", figsize=(7, 5))
    assert (len(figure.axes), *figure.get_size_inches()) == (3, 7, 5)


def test_the_notebook(python):
    """Its cells, with fewer steps, and the magic's other options."""
    shutil.copy(ROOT / "examples" / "tinygpu.py", python.folder)
    python.machine.env["IPYTHONDIR"] = str(python.folder.parent / "ipython")
    python.run('''
        import textwrap
        from IPython import InteractiveShell

        def cell(source):
            done = InteractiveShell.instance().run_cell(textwrap.dedent(source).lstrip(), store_history=True)
            done.raise_error()
            return done.result

        cell("""
            import time, gpuwhy, tinygpu
            gpu = tinygpu.Gpu()

            def fetch_batch():
                time.sleep(0.03)

            @gpuwhy.range("train")
            def train():
                for _ in range(4):
                    gpu.compute(milliseconds=2.5)
        """)
        run = cell("""
            with gpuwhy.record() as run:
                gpu.allocate(256 << 20)
                for _ in range(30):
                    fetch_batch()
                    train()
                gpu.wait()
            run
        """)
        lines = cell("""[f"{finding.cause} {finding.saving:.0%} {finding.where}" for finding in run.findings]""")
        assert any(line.endswith("% Cell In[1]:5 in fetch_batch") for line in lines), lines
        kernels = cell('run.kernels.to_pandas().groupby("name", observed=True).duration_ns.describe()')
        assert dict(kernels["count"]) == {"layer": 120}
        assert cell('run.save("slow.gpuwhy"); gpuwhy.load("slow.gpuwhy").summary()') == run.summary()

        cell("%load_ext gpuwhy")
        for options in ("", "-o slow.gpuwhy --force --trace full --no-live"):
            cell(f"%%gpuwhy fixed {options}\\ntrain()\\ngpu.wait()")
            assert cell("len(fixed.kernels)") == 4
    ''')
    assert len(gpuwhy.load(python.folder / "slow.gpuwhy").kernels) == 4


def test_the_names_of_the_callbacks_and_their_options(python):
    """The frameworks take long to import, so empty classes stand in for their callbacks' bases."""
    python.run("""
        from unittest.mock import MagicMock

        framework = MagicMock(Callback=type("Callback", (), {}), TrainerCallback=type("TrainerCallback", (), {}))
        framework.callbacks = framework.pytorch = framework
        for name in ("keras", "keras.callbacks", "lightning", "lightning.pytorch", "transformers"):
            sys.modules[name] = framework

        from gpuwhy.callbacks import HuggingFaceCallback, KerasCallback, LightningCallback
        from gpuwhy.nvstatsrecorder.callbacks import NVLinkStats, NVStats
        from gpuwhy.nvstatsrecorder.recorders import NVLinkStatsRecorder, NVStatsRecorder

        for callback in (HuggingFaceCallback, KerasCallback, LightningCallback):
            assert callback().run is None
            assert callback(path="a.gpuwhy", trace="full", overwrite=True, verbose=False).run is None
    """)
