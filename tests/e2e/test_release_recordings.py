"""A recording of release 942da68 opens whole. What it should hold comes from format1.py, and not from gpuwhy."""

import base64
import csv
import hashlib
import html
import io
import json
import re
import zlib
from collections import Counter
from types import SimpleNamespace

import format1
import gpuwhy
import pytest
from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as proto

# All are from an H200. They stand for the files that users keep, so they must never be recorded or written again.
DIGESTS = {
    # Recorded by the release itself.
    "release/heat_plate": "5d4a10185d24",  # C++, with native stacks.
    "release/flax_autoencoder": "2011b83cca07",  # Graphs that were traced whole, and XLA's ranges.
    "release/flax_denoiser-crashed": "66feda168ca7",  # Losses, and an Xid.
    # Among the release's own test data.
    "format/version-1": "cfd97c4b103a",  # Several streams.
    "recordings/auto-slow_loader": "5dc0a9297c07",  # PyTorch, traced in windows.
    "recordings/spike_pool": "f479eeffdd00",  # Allocations, and no work.
    "torchrun-gloo": "3accfda40c39",  # Two ranks.
}
COUNTS = {"kernel": "kernels", "graph": "graphs", "copy": "copies", "memset": "memsets"}
EVENT_TABLES = [format1.SCHEMA[kind].split()[0] for kind in range(32, 46)]


@pytest.fixture(scope="module", params=DIGESTS)
def old(request, shared_machine):
    path = shared_machine.data / f"{request.param}.gpuwhy"
    assert hashlib.sha256(path.read_bytes()).hexdigest().startswith(DIGESTS[request.param])
    tables = format1.read(path)
    work = {kind: [] for kind in format1.OPERATION_KINDS}
    for row in tables["operations"]:
        work[format1.OPERATION_KINDS[row["kind"]]].append(row)
    return SimpleNamespace(path=path, tables=tables, work=work, origin=tables["anchors"][0]["time_ns"])


def as_text(cell):
    return (
        "" if cell is None else re.sub("[\t\n]", " ", cell) if isinstance(cell, str) else str(cell).removesuffix(".0")
    )


def spans(rows, origin=0):
    return Counter((int(row["start_ns"]) - origin, int(row["end_ns"]) - origin) for row in rows)


def length(rows):
    return sum(row["end_ns"] - row["start_ns"] for row in rows)


def test_every_cell_of_every_table_is_read(machine, old):
    for name, stored in old.tables.items():
        read = machine.table(old.path, name)
        assert len(read) == len(stored), name
        expected = Counter(tuple(map(as_text, row.values())) for row in stored)
        assert Counter(tuple(row[column] for column in stored[0]) for row in read) == expected, name


def test_the_report_counts_all_of_it(machine, old):
    report = machine.report(old.path)
    [device] = report["devices"]
    assert {kind: device[key] for kind, key in COUNTS.items()} == {kind: len(old.work[kind]) for kind in COUNTS}
    assert device["kernel_ns"] == length(old.work["kernel"])
    assert device["samples"] == len(old.tables["samples"])
    assert device["power_max_w"] == max(row["power_w"] or 0 for row in old.tables["samples"])
    assert [event["code"] for event in device["events"] or []] == [row["code"] for row in old.tables["device_events"]]
    assert report["losses"] == {row["name"]: row["count"] for row in old.tables["losses"]}
    assert [report["ending"]] == [row["value"] for row in old.tables["facts"] if row["key"] == "ending"]
    commands = {process["pid"]: process["command"] for process in report["processes"]}
    assert (
        commands.items() >= {row["pid"]: row["command"] for row in old.tables["processes"] if row["opened_gpu"]}.items()
    )


def test_the_page_has_the_report_and_its_data(machine, old):
    page = machine.gpuwhy("report", old.path, "--html", "-").stdout
    text = machine.gpuwhy("report", old.path, "--all").stdout
    assert "GPU 0  NVIDIA H200" in text
    assert text.strip() in html.unescape(page)
    data = zlib.decompress(base64.b64decode(re.search('<script id="data"[^>]*>([^<]+)', page)[1]))
    assert b"NVIDIA H200" in data
    assert [row["name"] for row in old.tables["ranges"] + old.tables["calls"] if row["name"].encode() not in data] == []


def test_csv_has_every_event(machine, old):
    for name in EVENT_TABLES:
        if not (stored := old.tables[name]):
            continue
        text = machine.gpuwhy("export", old.path, "--to", "csv", "--table", name).stdout
        time = next(iter(stored[0]))
        exported = Counter(int(row[time]) for row in csv.DictReader(io.StringIO(text)))
        assert exported == Counter(row[time] - old.origin for row in stored), name


def test_the_timelines_have_every_operation(machine, old):
    starts = Counter(row["start_ns"] - old.origin for row in old.tables["operations"])

    events = json.loads(machine.gpuwhy("export", old.path, "--to", "chrome").stdout)["traceEvents"]
    streams = {e["tid"] for e in events if e["name"] == "thread_name" and e["args"]["name"].startswith("stream ")}
    assert Counter(round(e["ts"] * 1000) for e in events if e["ph"] == "X" and e["tid"] in streams) == starts

    packets = proto.Trace.FromString(machine.gpuwhy("export", old.path, "--to", "perfetto", text=False).stdout).packet
    streams = {p.track_descriptor.uuid for p in packets if p.track_descriptor.name.startswith("stream ")}
    on_streams = (p for p in packets if p.track_event.track_uuid in streams)
    assert Counter(p.timestamp for p in on_streams if p.track_event.type != p.track_event.TYPE_SLICE_END) == starts


def test_python_has_every_row_and_saves_them(machine, old):
    gpuwhy.load(old.path).save(machine.folder / "saved.gpuwhy")
    timed = {COUNTS[kind]: rows for kind, rows in old.work.items()} | {n: old.tables[n] for n in ("calls", "ranges")}
    for run in gpuwhy.load(old.path), gpuwhy.load(machine.folder / "saved.gpuwhy"):
        for name, stored in timed.items():
            assert spans(getattr(run, name).to_arrow().to_pylist()) == spans(stored, old.origin), name
        assert sorted(run.allocations["bytes"]) == sorted(row["bytes"] for row in old.tables["allocations"])
        assert run.samples.to_arrow()["power_w"].to_pylist() == [row["power_w"] for row in old.tables["samples"]]


def test_it_serves_as_a_baseline(machine, old):
    """Beside itself as today's gpuwhy writes it."""
    gpuwhy.load(old.path).save(machine.folder / "saved.gpuwhy")
    change = json.loads(machine.gpuwhy("diff", old.path, "saved.gpuwhy", "--json").stdout)
    assert (change["findings_gone"], change["findings_new"]) == ([], [])
    assert change["peak_allocated_bytes"]["a"] == change["peak_allocated_bytes"]["b"] > 0
    if old.tables["operations"]:
        assert change["devices"][0]["busy_ns"]["a"] > 0
        assert change["time_change"] == 0
        machine.gpuwhy("diff", old.path, "saved.gpuwhy", "--fail-over", "5%")


def test_the_figures_that_the_release_tested_still_hold(machine):
    pool, loader, ranks = (
        machine.report(machine.data / f"{name}.gpuwhy")
        for name in ("recordings/spike_pool", "recordings/auto-slow_loader", "torchrun-gloo")
    )
    assert pool["processes"][0]["peak_allocated_bytes"] == 2_415_919_104
    assert [finding["cause"] for finding in loader["findings"]] == ["input"]
    assert [(finding["cause"], finding["rank"]) for finding in ranks["findings"]] == [("straggler", 1)]
