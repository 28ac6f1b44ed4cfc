"""A file that is past a limit is refused at once and by name, in little memory. docs/safety.md gives the limits."""

import gzip
import resource
import string
import struct
import subprocess

import pytest
from torchtrace import Trace, training

MIB = 1 << 20
SMI_HEADER = b"timestamp, index, utilization.gpu [%]\n2025/03/14 23:59:58.500, 0, 10 %\n"
RECORDING_HEADER = b"\x89GPUWHY\n\x01\0\0\0"


def capped():
    resource.setrlimit(resource.RLIMIT_AS, (2048 * MIB, 2048 * MIB))
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))


def inflating(start, filler):
    """About 8 MB, which inflate to 8 GiB."""
    return gzip.compress(start) + gzip.compress(filler * (4 * MIB // len(filler))) * 2048


def chunks(machine, *described):
    """Each is (kind, rows, first row, payload bytes, copies)."""
    maker = machine.build / "tests" / "make_chunk"
    made = [subprocess.check_output([maker, *map(str, numbers)]) * copies for *numbers, copies in described]
    return RECORDING_HEADER + b"".join(made)


def false_chunks(_):
    header = struct.pack("<4sIQIIIIqq", b"\xf7GWY", 8 * MIB, 0, 32, 1, 0, 16 * MIB, 0, 0)
    return RECORDING_HEADER + header * (16 * MIB // len(header))


def many_gpus(_):
    return SMI_HEADER + b"".join(b"2025/03/14 23:59:59.500, %d, 10 %%\n" % index for index in range(5000))


HOSTILE = {
    "gzipped JSON": (lambda _: inflating(b'{"traceEvents": [', b" "), "inflates"),
    "gzipped log": (lambda _: inflating(SMI_HEADER, b"\n"), "inflates"),
    "gzipped database": (lambda _: inflating(b"SQLite format 3\0", b"\0"), "inflates"),
    "gzipped recording": (lambda _: inflating(RECORDING_HEADER, b"\0"), "inflates"),
    "deep JSON": (lambda _: b'{"traceEvents": [{"args": ' + b"[" * (8 * MIB), "nested"),
    "vast JSON value": (lambda _: b'{"traceEvents": [{"name": "' + b"x" * (65 * MIB), "64 MiB"),
    "rows from nothing": (lambda machine: chunks(machine, (38, 65536, 0, 0, 10_000)), "inflates"),
    "payloads of zeros": (lambda machine: chunks(machine, (1, 1, 0, 64 * MIB, 1000)), "inflates"),
    "holes in a dictionary": (lambda m: chunks(m, *[(3, 1, n * MIB, 0, 1) for n in range(1, 40)]), "inflates"),
    "false chunks": (false_chunks, "too damaged"),
    "many GPUs": (many_gpus, "GPUs"),
}


@pytest.mark.parametrize("kind", HOSTILE)
def test_a_file_past_a_limit_is_refused(machine, kind):
    make, words = HOSTILE[kind]
    (machine.folder / "file").write_bytes(make(machine))
    assert words in machine.gpuwhy("report", "file", status=1, preexec_fn=capped).stderr


def doubling():
    """Types, each of which names the one before twice."""
    return "".join(f"S0_IS{level}_S{level}_E" for level in string.digits[1:] + string.ascii_uppercase)


CRAFTED = {
    "spells terabytes": "_Z1f1A1BIS_S_E" + doubling(),
    "searches before it spells": "_Z1fDp1AI1BIS_S_E" + doubling() + "E",
}


@pytest.mark.parametrize("kind", CRAFTED)
def test_a_crafted_symbol_stays_mangled(machine, kind):
    trace = Trace()
    for number in range(500):
        trace.kernel(CRAFTED[kind] + f".{number}", 100)
    path = trace.save(machine.folder / "t.json")
    for command in (["report", "--json"], ["export", "--to", "csv"]):
        assert CRAFTED[kind] in machine.gpuwhy(*command, path, preexec_fn=capped).stdout


def test_a_trace_keeps_what_came_before_a_limit(machine):
    text = training().text()
    (machine.folder / "t.json").write_text(text[:-2] + ', {"args": ' + "[" * 5000)
    report = machine.report("t.json")
    assert report["devices"][0]["kernels"] == 24
    assert "cut_file" in report["losses"]
