"""The two steps of the analysis, which the native executable does.

Each runs in a process of its own, so that a file that crashes it or takes all memory costs no worker, and its memory
goes back to the system.
"""

import json
import subprocess
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from gpuwhy._executable import EXECUTABLE

Report = dict[str, Any]


class AnalysisError(Exception):
    """The message names the cause."""


@dataclass(frozen=True)
class Summary:
    group: str
    """Equal for files that may be of one job."""
    packed: bytes


def _run(*arguments: str, given: bytes = b"") -> bytes:
    for _ in range(2):  # What a signal ended gets a second chance.
        done = subprocess.run([EXECUTABLE, *arguments], input=given, capture_output=True, check=False)
        if done.returncode == 0:
            return done.stdout
        if done.returncode > 0:
            raise AnalysisError(done.stderr.decode(errors="replace").strip().removeprefix("gpuwhy: "))
    raise AnalysisError(f"its analysis was killed by signal {-done.returncode}, as happens when memory runs out")


def version() -> str:
    return _run("--version").decode().strip()


def _summarize(path: str, wanted_version: str) -> Summary | str:
    try:
        made_by, group, summary = _run("fleet-summarize", path).split(b"\n", 2)
    except AnalysisError as error:
        return str(error)
    if made_by.decode() != wanted_version:
        return f"a worker has {made_by.decode()}, and this is {wanted_version}"
    return Summary(group.decode(), zlib.compress(summary))


def summarize(paths: list[str], wanted_version: str) -> list[Summary | str]:
    """Runs on a worker. Gives each file's summary, or why it has none."""
    return [_summarize(path, wanted_version) for path in paths]


def combine(summaries: Iterable[Summary]) -> list[Report]:
    """The report on each run among the summaries of one group, oldest first."""
    reports = _run("fleet-combine", given=b"".join(zlib.decompress(summary.packed) for summary in summaries))
    return [json.loads(line) for line in reports.splitlines()]
