"""What `gpuwhy fleet` shows."""

import math
import sys
import time
from collections.abc import Sequence

from gpuwhy._fleet.tables import Tables
from gpuwhy._output import Row, printable


class Progress:
    """One line that is redrawn on a terminal; in a log, a line now and then."""

    def __init__(self, total: int) -> None:
        self._total = total
        self._done = self._failed = 0
        self._terminal = sys.stderr.isatty()
        self._began = time.monotonic()
        self._shown = -math.inf

    def advance(self, failed: bool) -> None:
        self._done += 1
        self._failed += failed
        now = time.monotonic()
        last = self._done == self._total
        if not last and now - self._shown < (0.1 if self._terminal else 10):
            return
        self._shown = now
        line = f"Read {self._done:,} of {counted(self._total, 'file')}"
        if self._failed:
            line += f", {self._failed:,} bad"
        if not last and self._done > 1:
            line += f"; about {(now - self._began) / self._done * (self._total - self._done):,.0f} s to go"
        redrawn = f"\r{line}\x1b[K" + "\n" * last
        print(redrawn if self._terminal else line + "\n", end="", file=sys.stderr, flush=True)


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def _amount(value: float | None) -> str:
    """Three digits, or all of the whole ones."""
    if value is None:
        return "n/a"
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value)))}f}" if value > 0 else "0"


def _table(heading: Sequence[str], rows: Sequence[Sequence[str]], left: int) -> list[str]:
    """The last `left` columns are set left."""
    cells = [heading, *rows]
    widths = [max(len(row[i]) for row in cells) for i in range(len(heading))]
    align = [str.rjust] * (len(heading) - left) + [str.ljust] * left
    return ["  " + "  ".join(align[i](cell, widths[i]) for i, cell in enumerate(row)).rstrip() for row in cells]


def _lost(row: Row) -> list[str]:
    return [_amount(row["lost_gpu_hours"]), _amount(row["lost_kwh"])]


def _why(job: Row) -> str:
    if job["cause"] == "straggler" and job["straggler"] is not None:
        return f"straggler: rank {job['straggler']}, {job['straggler_cause']}"
    return str(job["cause"])


def verdict(tables: Tables, top: int) -> str:
    totals, jobs, bad = tables.totals(), tables.jobs(), tables.bad_files()
    lines = [
        f"{counted(len(jobs), 'job')} used {_amount(totals['gpu_hours'])} GPU-hours and {_amount(totals['kwh'])} kWh, "
        f"and lost {_amount(totals['lost_gpu_hours'])} GPU-hours and {_amount(totals['lost_kwh'])} kWh."
    ]
    unmetered = sum(job["kwh"] is None for job in jobs)
    if 0 < unmetered < len(jobs):
        lines.append(f"The energy leaves out {counted(unmetered, 'job')} with no readings of power.")
    ill = [job for job in jobs if job["cause"] is not None]
    if ill:
        lost = ["GPU-hours lost", "kWh lost"]
        causes = [[*_lost(cause), f"{cause['jobs']:,}", cause["cause"]] for cause in tables.causes()]
        worst = [[*_lost(job), f"{job['gpus']:,}", job["job"], _why(job)] for job in ill[:top]]
        lines += [
            "",
            *_table([*lost, "jobs", "cause"], causes, 1),
            "",
            *_table([*lost, "GPUs", "job", "why"], worst, 2),
        ]
    if len(ill) > top:
        lines.append(f"  and {counted(len(ill) - top, 'more job')} with a finding")
    partial = [job["job"] for job in jobs if job["missing_ranks"]]
    if partial or bad:
        lines.append("")
    if partial:
        lines.append(f"Ranks are missing from {counted(len(partial), 'job')}: {', '.join(partial[:top])}")
    lines += [f"Bad file: {row['problem']}" for row in bad[:top]]
    if len(bad) > top:
        lines.append(f"and {counted(len(bad) - top, 'more bad file')}")
    return "\n".join(map(printable, lines))
