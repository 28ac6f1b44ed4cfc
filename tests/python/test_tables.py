"""Loading, saving and tables."""

import ast
import gc
import inspect
import sys
from functools import cached_property
from pathlib import Path

import gpuwhy
import numpy as np
import pyarrow
import pytest
from gpuwhy import _core
from gpuwhy._table import Labels, Numbers

PROPERTIES = {name: member.func for name, member in vars(gpuwhy.Run).items() if isinstance(member, cached_property)}
TABLES = [name for name, function in PROPERTIES.items() if function.__annotations__["return"] == "Table"]


@pytest.fixture
def run(python):
    python.machine.configure(clock_reasons=0x24, temperature=-3, gpus=2, first_visible=1)
    return python.record("""
        block = cuda.allocate(1 << 20)
        cuda.upload(4096)
        cuda.memset(64)
        for _ in range(6):
            cuda.launch("_Z4workPf", 1500, blocks=7, threads=96)
            cuda.synchronize()
        cuda.free(block)
        cuda.allocate_managed(1 << 16)
        cuda.migrate(8192, to_host=True)
        until_sampled(run)
    """)


def test_the_tables_hold_what_the_program_did(run):
    kernels = run.kernels
    assert list(kernels["name"]) == ["work(float*)"] * 6
    assert set(zip(kernels["duration_ns"], kernels["grid_x"], kernels["block_x"], strict=True)) == {(1_500_000, 7, 96)}
    assert set(kernels["device"]) == {1}
    assert 0 < kernels["start_ns"][0] < run.report["duration_ns"]
    assert set(kernels["correlation"]) == set(run.calls["correlation"][run.calls["name"] == "cuLaunchKernel"])

    copy = run.copies.to_arrow().to_pylist()[0]
    assert copy.items() >= {"bytes": 4096, "direction": "host to device", "source": "pageable", "peer": None}.items()
    assert list(run.memsets["bytes"]) == [64]
    assert (list(run.allocations["bytes"]), list(run.allocations["release"])) == (
        [1 << 20, 1 << 20, 1 << 16],
        [False, True, False],
    )
    [move] = run.migrations.to_arrow().to_pylist()
    assert (
        move.items()
        >= {"kind": "device to host", "bytes": 8192, "faults": None, "prefetch": False, "device": 1}.items()
    )
    assert set(run.samples["power_w"]) == {300}
    assert list(run.devices["device"]) == [0, 1]

    device = run.report["devices"][1]
    throttling = run.throttling.to_pandas().query("device == 1")
    assert throttling.groupby("reason").duration_ns.sum().to_dict() == device["throttle_ns"]
    assert set(device["throttle_ns"]) == {"sw-power-cap", "sw-thermal"}
    assert run.idle.to_pandas().groupby("cause").duration_ns.sum().to_dict() == device["idle_ns"]


def test_unknown_values_stay_missing(run):
    assert np.isnan(run.samples["temperature_c"]).all()
    assert run.samples.to_pandas().temperature_c.isna().all()
    assert run.samples.to_arrow()["temperature_c"].null_count == len(run.samples) > 0
    assert run.copies["peer"].mask.all()
    assert run.copies.to_pandas().peer.isna().all()


def test_columns_are_read_only_views_that_keep_the_recording_alive(run):
    power = run.samples["power_w"]
    assert np.shares_memory(power, run._analysis.table("samples")["power_w"])
    assert run.kernels["start_ns"] is run.kernels["start_ns"]
    with pytest.raises(ValueError, match="read-only"):
        power[0] = 0
    frame = run.samples.to_pandas()
    frame.loc[0, "power_w"] = 0

    lone = gpuwhy.load(run.path).samples["power_w"]
    gc.collect()
    assert list(lone) == list(power) == [300] * len(power)


def test_every_table_converts_and_shows_whether_or_not_it_has_rows(run):
    assert len(TABLES) > 10
    for name in TABLES:
        table = getattr(run, name)
        assert table.to_pandas().shape == pyarrow.table(table).shape == (len(table), len(table.columns))
        assert all(len(column) == len(table) for column in dict(table).values())
        assert f"{len(table)} row" in repr(table)
        assert f"{len(table)} row" in table._repr_html_()
    with pytest.raises(KeyError, match="there are start_ns, end_ns"):
        run.kernels["start"]


def test_names_stay_text_and_ids_with_one_name_are_one_category():
    labels = Labels.of(np.array([2, 0, 1, 2]), [None, "<b>", "<b>"].__getitem__)
    table = gpuwhy.Table(4, {"name": lambda: labels, "count": lambda: Numbers(np.arange(4))})
    assert list(table["name"]) == table.to_arrow()["name"].to_pylist() == ["<b>", None, "<b>", "<b>"]
    assert list(table.to_pandas()["name"].cat.categories) == ["<b>"]
    assert "<b>" not in table._repr_html_()


def test_a_missing_package_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ModuleNotFoundError, match="pip install pandas"):
        gpuwhy.Table(0, {}).to_pandas()


def test_a_saved_file_gives_the_same_report(run, python):
    target = python.folder / "copy.gpuwhy"
    target.write_text("older")
    run.select(last_s=0.01).save(target)
    assert python.machine.report(target) == run.report
    assert python.machine.gpuwhy("report", "--all", target).stdout.split() == run.summary(tables=True).split()
    assert python.machine.gpuwhy("report", target, "--html", "-").stdout == run.to_html()
    with pytest.raises(FileNotFoundError, match=r"nowhere/a\.gpuwhy"):
        run.save(python.folder / "nowhere" / "a.gpuwhy")
    with pytest.raises(gpuwhy.Error, match="not a regular file"):
        run.save(python.folder)
    assert not list(python.folder.glob(".gpuwhy-*"))


def test_a_file_that_cannot_be_read_gets_the_reason(tmp_path):
    with pytest.raises(FileNotFoundError):
        gpuwhy.load(tmp_path / "missing")
    odd = tmp_path / "\udcff"
    odd.write_bytes(b"")
    with pytest.raises(gpuwhy.Error, match="it is empty"):
        gpuwhy.load(odd)


def test_everything_public_is_documented():
    public = [getattr(gpuwhy, name) for name in gpuwhy.__all__]
    members = [member for kind in (gpuwhy.Run, gpuwhy.Table) for name, member in vars(kind).items() if name[0] != "_"]
    assert [each for each in public + members if not inspect.getdoc(each)] == []


def test_the_stub_names_what_the_extension_has():
    def declared(body):
        names = {node.target.id if isinstance(node, ast.AnnAssign) else getattr(node, "name", "_") for node in body}
        return {name for name in names if name[0] != "_"}

    def public(thing):
        return {name for name in vars(thing) if name[0] != "_"}

    stub = ast.parse(Path(_core.__file__).with_name("_core.pyi").read_text()).body
    assert declared(stub) - {"Timeline"} == public(_core)
    assert declared(next(node for node in stub if getattr(node, "name", "") == "Analysis").body) == public(
        _core.Analysis
    )
