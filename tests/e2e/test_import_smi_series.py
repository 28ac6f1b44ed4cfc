"""nvidia-smi's logs over time: gaps, changes of the clock, joined logs, impossible readings and long logs."""

import gzip
import random
import subprocess
import sys
from datetime import datetime, timedelta

import gpuwhy
import pytest
from test_import_smi import refusal, save

HEADER = "timestamp, index, utilization.gpu [%], power.draw [W], clocks_event_reasons.active\n"
NOON = datetime(2025, 3, 14, 12)


def rows(start, count, every=1, gpu="0", rest="50 %, 360.00 W, 0x4"):
    times = (start + timedelta(seconds=every * row) for row in range(count))
    return [f"{time:%Y/%m/%d %H:%M:%S}.250, {gpu}, {rest}\n" for time in times]


def report_on(machine, lines, header=HEADER):
    return machine.report(save(machine, header + "".join(lines)))


def seconds(report):
    """The length, as each of three figures has it."""
    [device] = report["devices"]
    return {device["sampled_ns"] / 1e9, device["energy_j"] / 360, device["throttle_ns"]["sw-power-cap"] / 1e9}


def says(report, words):
    return any(words in notice for notice in report["notices"])


FIRST, NEXT_DAY = rows(NOON, 61), rows(NOON + timedelta(days=1), 61)


@pytest.mark.parametrize(
    "lines",
    [
        [*FIRST, HEADER, *NEXT_DAY],
        [*NEXT_DAY, HEADER, *FIRST],
        FIRST + rows(NOON + timedelta(hours=5), 1) + NEXT_DAY,
        FIRST + rows(NOON + timedelta(minutes=10), 61),
        FIRST + rows(NOON + timedelta(days=1), 7, every=10),
        [line for hour in range(60) for line in rows(NOON + timedelta(hours=hour), 3)],
    ],
    ids=["appended", "in the wrong order", "a lone row between", "a sleep", "another period", "bursts"],
)
def test_a_gap_is_not_measured_time(machine, lines):
    report = report_on(machine, lines)
    assert seconds(report) == {120}
    assert says(report, "gap")


def test_a_slow_or_late_logger_has_no_gaps(machine):
    assert seconds(report_on(machine, rows(NOON, 25, every=3600))) == {24 * 3600}
    assert seconds(report_on(machine, FIRST + rows(NOON + timedelta(seconds=64), 57))) == {120}


def test_energy_weighs_each_reading_by_its_time(machine):
    slow = rows(NOON + timedelta(days=1), 11, every=60, rest="50 %, 100.00 W, 0x0")
    assert report_on(machine, FIRST + slow)["devices"][0]["energy_j"] == 60 * 360 + 600 * 100


@pytest.mark.parametrize(
    ("before", "after", "count"),
    [
        (datetime(2025, 3, 9, 1, 59), datetime(2025, 3, 9, 3), 60),
        (datetime(2025, 10, 26, 2, 59), datetime(2025, 10, 26, 2), 60),
        (datetime(2025, 11, 2, 1), datetime(2025, 11, 2, 1), 3600),
        (NOON, NOON + timedelta(seconds=70), 100),
    ],
    ids=["spring", "autumn", "autumn, the whole hour twice", "set back"],
)
def test_a_change_of_the_clock_is_taken_out(machine, before, after, count):
    report = report_on(machine, rows(before, count) + rows(after, count))
    assert seconds(report) == {2 * count - 1} == {report["duration_ns"] / 1e9}
    assert says(report, "clock was changed once")


def test_rows_in_any_order(machine):
    lines = rows(NOON, 600)
    by_value = sorted(lines, key=lambda line: random.Random(line).randrange(5))
    for order in (by_value, random.Random(1).sample(lines, len(lines)), lines[:9] + lines[10:8:-1] + lines[11:]):
        assert seconds(report_on(machine, order)) == {599}


@pytest.mark.parametrize("column", ["uuid", "pci.bus_id", "serial", "name", "hostname"])
def test_gpus_with_one_index_are_kept_apart(machine, column):
    lines = rows(NOON, 9, rest="0 %, first") + rows(NOON, 9, rest="90 %, second")
    report = report_on(machine, lines, f"timestamp, index, utilization.gpu, {column}\n")
    assert [(device["utilization_mean"], device["sampled_ns"]) for device in report["devices"]] == [(0, 8e9), (90, 8e9)]
    assert says(report, "same index") == (column != "hostname")


def test_a_field_that_is_unknown_for_a_while_makes_no_new_gpu(machine):
    lines = rows(NOON, 2, rest="10, [GPU is lost]") + rows(NOON + timedelta(seconds=2), 2, rest="30, GPU-1")
    report = report_on(machine, lines, "timestamp, index, utilization.gpu, uuid\n")
    assert [device["utilization_mean"] for device in report["devices"]] == [20]


@pytest.mark.parametrize("between", [[HEADER], []])
def test_two_machines_logs_that_nothing_tells_apart_are_refused(machine, between):
    lines = FIRST + between + rows(NOON + timedelta(seconds=2), 61)
    assert "several machines' logs" in refusal(machine, HEADER + "".join(lines))


def test_an_impossible_reading_is_unknown_and_its_row_stays(machine):
    values = ["10, 50, 100, 200", "4294967295, 50, 300, 200", "30, 65535, -1, 200", "20, 40, 593120.5, 17592186044415"]
    lines = [rows(NOON + timedelta(seconds=row), 1, rest=rest)[0] for row, rest in enumerate(values)]
    report = report_on(machine, lines, "timestamp, index, utilization.gpu, temperature.gpu, power.draw, memory.used\n")
    keys = ("samples", "utilization_mean", "temperature_max_c", "power_mean_w", "memory_used_max_bytes")
    assert [report["devices"][0][key] for key in keys] == [4, 20, 50, 200, 200 << 20]
    assert says(report, "5 readings are outside what a GPU can give, and so unknown. The first is `4294967295`")


def test_too_many_gpus_are_refused_before_the_rest_is_read(machine):
    endless = "print('index, utilization.gpu')\nwhile True:\n  for gpu in range(5000): print(gpu, 1, sep=',')"
    with subprocess.Popen([sys.executable, "-c", endless], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as writer:
        assert "more than 4,096 GPUs" in machine.gpuwhy("report", "/dev/stdin", stdin=writer.stdout, status=1).stderr
        writer.kill()


def test_a_log_that_is_too_large_is_refused_by_its_size(machine):
    with open(machine.folder / save(machine, HEADER + "".join(FIRST)), "r+b") as log:
        log.truncate(17 << 30)
    assert "over 16 GiB" in machine.gpuwhy("report", "log", status=1).stderr


def test_a_long_log_taken_in_stretches_gives_what_it_gives_whole(machine):
    """GPU 0 is idle for a third of the time, and GPU 1 hot for a fifth: neither may be judged by those stretches."""
    chance = random.Random(1)
    lines = [HEADER.replace("\n", ", clocks.sm\n")]
    for second in range(30_000):
        time = NOON + timedelta(seconds=second + 9000 * (second // 7000))
        busy = "[N/A]" if 15_000 < second < 20_000 else 2 if second < 10_000 else chance.randrange(90, 101)
        lines += rows(time, 1, rest=f"{busy}, {chance.randrange(100, 300)}, 0x0, 1980")
        lines += rows(time, 1, gpu="1", rest="99, 300, 0x20, 900" if second >= 24_000 else "99, 300, 0x0, 1980")
    in_stretches = machine.report(save(machine, gzip.compress("".join(lines).encode())))
    whole = gpuwhy.load(machine.folder / "log").report
    assert [(finding["cause"], finding["device"]) for finding in whole["findings"]] == [("throttle", 1)]
    assert in_stretches["findings"] == whole["findings"]
    for ours, theirs in zip(in_stretches["devices"], whole["devices"], strict=True):
        assert ours["sampled_ns"] == (30_000 - 5) * 1e9
        numbers = {key: value for key, value in theirs.items() if isinstance(value, float)}
        assert {key: ours[key] for key in numbers} == pytest.approx(numbers, rel=1e-4)
        assert ours | numbers == theirs
    assert machine.report("log", "--last", "100s")["devices"][0]["samples"] == 100
