"""nvidia-smi's logs, as it writes them and as other programs save them again."""

import gzip
import re

import pytest

MIB = 1 << 20
HEADER = "timestamp, index, name, utilization.gpu [%], memory.used [MiB], power.draw [W]\n"
ROWS = """\
2025/03/14 23:59:58.500, 0, NVIDIA A40, 10 %, 1024 MiB, 100.50 W
2025/03/14 23:59:58.502, 1, NVIDIA A40, 90 %, 2048 MiB, [N/A]
2025/03/14 23:59:59.500, 0, NVIDIA A40, [N/A], 4096 MiB, 200.50 W
2025/03/14 23:59:59.502, 1, NVIDIA A40, 100 %, 2048 MiB, [N/A]
2025/03/15 00:00:00.500, 0, NVIDIA A40, 30 %, 1024 MiB, 300.50 W
2025/03/15 00:00:00.502, 1, NVIDIA A40, 95 %, 2048 MiB, [N/A]
"""
LOG = HEADER + ROWS
KEYS = ("index", "samples", "sampled_ns", "utilization_mean", "memory_used_max_bytes", "power_mean_w")
FIGURES = [(0, 3, 2 * 10**9, 20, 4096 * MIB, 200.5), (1, 3, 2 * 10**9, 95, 2048 * MIB, None)]


def save(machine, content):
    (machine.folder / "log").write_bytes(content if isinstance(content, bytes) else content.encode())
    return "log"


def figures(report):
    return [tuple(device[key] for key in KEYS) for device in report["devices"]]


def refusal(machine, content, *flags):
    return machine.gpuwhy("report", save(machine, content), *flags, status=1).stderr


def with_dates(spelling):
    return re.sub(r"(\d{4})/(\d\d)/(\d\d) ", spelling, LOG)


def with_decimal_commas(text):
    return re.sub(r"(\d)\.(\d)", r"\1,\2", text)


SAVED_AGAIN = {
    "as written": LOG,
    "no units": HEADER + re.sub(r" (%|MiB|W)\b| %", "", ROWS),
    "gzip": gzip.compress(LOG.encode()),
    "byte order mark": "\ufeff" + LOG,
    "UTF-16": LOG.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16, big-endian and unmarked": LOG.encode("utf-16-be"),
    "UTF-32": LOG.encode("utf-32"),
    "joined, each part with its byte order mark": "\ufeff" + LOG.replace("\n2025/03/15", "\n\ufeff2025/03/15"),
    "colour codes": LOG.replace("power.draw", "\x1b[1;32mpower.draw\x1b[0m"),
    "CR": LOG.replace("\n", "\r"),
    "zeros after a crash": LOG + "\0" * (2 << 20),
    "a header typed with another separator": HEADER.replace(", ", "\t") + ROWS,
    "a quoted separator": LOG.replace("NVIDIA A40", '"NVIDIA A40, 48 GB"'),
    "newest first": HEADER + "".join(reversed(ROWS.splitlines(keepends=True))),
    "CRLF": LOG.replace("\n", "\r\n"),
    "no last line end": LOG.rstrip(),
    "semicolons and decimal commas": with_decimal_commas(LOG.replace(", ", ";")),
    "tabs": LOG.replace(", ", "\t"),
    "quoted": "".join('"' + line.replace(", ", '","') + '"\n' for line in LOG.splitlines()),
    "one quoted cell a line": "".join(f'"{line}"\n' for line in LOG.splitlines()),
    "a column of remarks": HEADER.replace("\n", ",remarks\n") + ROWS.replace("\n", ",checked\n"),
    "a separator at each end": LOG.replace("\n", ",\n"),
    "upper case": LOG.upper(),
    "blank rows": LOG.replace("\n", "\n\n,,,,,\n"),
    "title": "GPU log of 14 March, node 7\n\n" + LOG,
    "repeated header": LOG.replace("2025/03/15 00:00:00.500", HEADER + "2025/03/15 00:00:00.500"),
    "thousands": LOG.replace(", ", ";").replace("4096", "4,096").replace("2048", "2.048"),
    "ISO dates": with_dates(r"\1-\2-\3T"),
    "month first": with_dates(r"\2/\3/\1 "),
    "day first": with_dates(r"\3.\2.\1 "),
    "named month": with_dates(r"\3-Mar-\1 "),
    "short years, month first": with_dates(r"\2/\3/25 "),
    "short years, day first": with_dates(r"\3/\2/25 "),
    "short years, year first": with_dates(r"25/\2/\3 "),
    "no separators in the date": with_dates(r"\1\2\3 "),
    "in words": with_dates(r"March \3, \1 at ").replace(", 2025", " 2025"),
    "Japanese": with_dates(r"\1年\2月\3日 "),
    "after 2040": LOG.replace("2025", "2068"),
    "Thai years": LOG.replace("2025", "2568"),
    "PM after": re.sub(r" 00(:\S+),", r" 12\1 AM,", re.sub(r" 23(:\S+),", " 11\\1\u202fp.m.,", LOG)),
    "PM before": LOG.replace(" 23:", " PM 11:").replace(" 00:", " AM 12:"),
    "Korean": with_dates(r"\1. \2. \3. ").replace(" 23:", " 오후 11:").replace(" 00:", " 오전 12:"),
    "a change of zone": re.sub(r"(/14 \S+),", r"\1Z,", re.sub(r"/15 00(\S+),", r"/15 02\1+02:00,", LOG)),
    "the time first": re.sub(r"2025/03/(\d\d) (\S+),", r"\2 \1/03/2025,", LOG),
    "an offset and a zone": re.sub(r"(:\S+),", r"\1 +0100 CET,", LOG),
    "date's": re.sub(r"2025/03/(\d\d) (\S+),", r"Mar \1 \2 CET 2025,", LOG),
    "no dates": with_dates(""),
    "minutes and seconds, as Excel shows them": re.sub(r"\S+ \d\d:", "", LOG),
}


@pytest.mark.parametrize("variant", SAVED_AGAIN)
def test_a_log_gives_the_same_however_it_was_saved(machine, variant):
    report = machine.report(save(machine, SAVED_AGAIN[variant]))
    assert (figures(report), report["losses"]) == (FIGURES, {})
    assert report["devices"][0]["busy_ns"] is None
    assert "no kernels" in report["notices"][0]


@pytest.mark.parametrize("last", ["2025/03/15 00:0", "2025/03/15 00:00:01.500, 0, NVIDIA A40, 99 %, 1024 MiB, 3"])
def test_a_cut_last_line_is_left_out(machine, last):
    report = machine.report(save(machine, LOG + last))
    assert figures(report) == FIGURES
    assert "cut_file" in report["losses"]


@pytest.mark.parametrize("added", ["remarks", ""])
def test_a_column_that_is_added_to_the_only_one(machine, added):
    report = machine.report(save(machine, f"utilization.gpu [%],{added}\n80 %,{added}\n90 %,\n"))
    assert report["devices"][0]["utilization_mean"] == 85


def test_a_stray_line_is_counted_and_named(machine):
    report = machine.report(save(machine, LOG + "Unable to determine the device handle for GPU 0000:3B:00.0\n"))
    assert (figures(report), report["losses"]) == (FIGURES, {"unreadable_lines": 1})
    assert "line 8" in report["notices"][-1]


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (LOG.replace("100.50 W", "1.005 W"), "line 2: `1.005 W` could have decimals or thousands"),
        (LOG.replace("10 %", "0.1"), "line 2: `0.1` under utilization.gpu [%] could be a share of 1 or of 100"),
        (LOG.replace("2025/03/14", "01/02/2025").replace("2025/03/15", "01/04/2025"), "the day from the month"),
        (
            LOG.replace(" 23:", " μμ 11:").replace(" 00:", " πμ 12:"),
            "line 2: `2025/03/14 μμ 11:59:58.500` is not a time",
        ),
        (LOG.replace("2025/03/15", "2525/03/15"), "more than 10 years"),
        (HEADER + "1" * (2 << 20), "line 2 is over 1 MiB"),
        (HEADER, "no row"),
        (ROWS, "--columns"),
        ("# gpu pid type sm mem\n0 77 C 5 1\n", "pmon"),
    ],
    ids=lambda value: value[-30:],
)
def test_what_is_ambiguous_or_lacking_is_named(machine, log, cause):
    assert cause in refusal(machine, log)


def test_a_log_with_no_header_and_no_index(machine):
    rows = re.sub(r", \d, NVIDIA A40", "", ROWS)
    columns = ["--columns", "timestamp,utilization.gpu,memory.used,power.draw"]
    assert figures(machine.report(save(machine, rows), *columns, "--gpus", 2)) == FIGURES
    guessed = machine.report("log", *columns)
    assert figures(guessed) == FIGURES
    assert "--gpus N overrides" in guessed["notices"][0]
    assert "it has 4 columns, and --columns has 2" in refusal(machine, rows, "--columns", "timestamp,utilization.gpu")
    assert machine.report(save(machine, "Log 7\nlate, at, node, 7\n" + rows), *columns)["losses"] == {
        "unreadable_lines": 1
    }
    # Leaving out a row would give each later one to the wrong GPU.
    assert "line 2" in refusal(machine, rows.replace("90 %", "90 x"), *columns, "--gpus", 2)


def test_dmon_with_no_times_has_no_length(machine):
    header = "# gpu   pwr    sm    fb\n# Idx     W     %    MB\n"
    report = machine.report(save(machine, (header + "    0   100    10   512\n    0     -     -     -\n" * 3) * 2))
    assert figures(report) == [(0, 12, None, 10, 512 * MIB, 100)]
    assert (report["devices"][0]["energy_j"], report["duration_ns"]) == (None, None)
    assert [finding["cause"] for finding in report["findings"]] == ["underused"]


def test_dmon_with_times(machine):
    header = "#Date      Time      gpu   sm\n#YYYYMMDD  HH:MM:SS  Idx    %\n"
    report = machine.report(save(machine, header + " 20250314  23:59:59  2  80\n 20250315  00:00:04  2  90\n"))
    assert figures(report) == [(2, 2, 5 * 10**9, 85, None, None)]


def test_dmon_as_csv_with_gpm_metrics(machine):
    header = "#Time, gpu, sm, smutil, nvltx\n#HH:MM:SS, Idx, %, GPM:%, GPM:MiB/s\n"
    rows = " 10:00:00, 0, 90, -, -\n 10:00:01, 0, 90, 40, 100\n 10:00:02, 0, 90, 60, 300\n"
    [device] = machine.report(save(machine, header + rows))["devices"]
    assert (device["sm_active_mean"], device["nvlink_tx_bytes"]) == (50, 400 * MIB)


def test_reasons_for_slow_clocks_become_times(machine):
    rows = [f"2025/03/14 10:00:0{second}, 0, 0x{mask:016x}\n" for second, mask in enumerate([1, 4, 0x24, 0])]
    report = machine.report(save(machine, "timestamp, index, clocks_throttle_reasons.active\n" + "".join(rows)))
    assert report["devices"][0]["throttle_ns"] == {"sw-power-cap": 2 * 10**9, "sw-thermal": 10**9}


def test_the_default_table_in_a_loop(machine):
    table = """\
Fri Mar 14 10:00:{second} 2025
+-----------------------------------------------------------------------------+
| NVIDIA-SMI 525.60.13    Driver Version: 525.60.13    CUDA Version: 12.0     |
|-------------------------------+----------------------+----------------------+
| GPU  Name        Persistence-M| Bus-Id        Disp.A | Volatile Uncorr. ECC |
| Fan  Temp  Perf  Pwr:Usage/Cap|         Memory-Usage | GPU-Util  Compute M. |
|===============================+======================+======================|
|   0  Tesla T4            On   | 00000000:00:04.0 Off |                    0 |
| N/A   41C    P0    {watts}W /  70W |    300MiB / 15360MiB |     {busy}%      Default |
+-------------------------------+----------------------+----------------------+
|   1  Tesla T4            On   | 00000000:00:05.0 Off |                    0 |
|ERR!   ERR!   ERR!  ERR! / 70W |      0MiB / 15360MiB |    ERR!      Default |
+-------------------------------+----------------------+----------------------+
"""
    log = table.format(second=10, watts=20, busy=40) + table.format(second=15, watts=60, busy=60)
    report = machine.report(save(machine, log))
    assert figures(report) == [(0, 2, 5 * 10**9, 50, 300 * MIB, 40), (1, 2, 5 * 10**9, None, 0, None)]
    assert report["devices"][0]["name"] == "Tesla T4"
