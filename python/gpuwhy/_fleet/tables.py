"""The fleet's tables. docs/fleet.md gives the meaning of each column."""

import os
from collections import Counter
from pathlib import Path

from gpuwhy._extras import need
from gpuwhy._fleet.native import Report
from gpuwhy._output import FINDING, Row, Schema, arrow_table, finding_rows, write_parquet

_LOST: Schema = {"lost_gpu_hours": "float64", "lost_kwh": "float64"}

SCHEMAS: dict[str, Schema] = {
    "jobs": {
        "job": "string",
        "job_id": "string",
        "command": "string",
        "started": "timestamp",
        "duration_ns": "int64",
        "gpus": "int64",
        "world_size": "int64",
        "missing_ranks": "ranks",
        "cause": "string",
        "straggler": "int64",
        "straggler_cause": "string",
        "gpu_hours": "float64",
        "kwh": "float64",
        **_LOST,
    },
    "findings": {"job": "string", **FINDING, "ranks": "ranks", **_LOST},
    "ranks": {
        "job": "string",
        "file": "string",
        "host": "string",
        **dict.fromkeys(["rank", "pid", "device", "clock_offset_ns", "comm_ns", "comm_hidden_ns"], "int64"),
        **dict.fromkeys(["comm_waiting_ns", "comm_transfer_ns", "comm_unmatched_ns"], "int64"),
        **dict.fromkeys(["working_share", "comm_share", "waiting_share", "transfer_share"], "float64"),
    },
    "files": {"file": "string", "job": "string", "problem": "string"},
}


def _cost(entry: Row, prefix: str = "") -> Row:
    time, energy = entry[f"{prefix}gpu_ns"], entry[f"{prefix}energy_j"]
    return {
        f"{prefix}gpu_hours": None if time is None else time / 3600e9,
        f"{prefix}kwh": None if energy is None else energy / 3.6e6,
    }


def _known_sum(rows: list[Row], column: str) -> float | None:
    known = [row[column] for row in rows if row[column] is not None]
    return sum(known) if known else None


def _costliest_first(rows: list[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: -(row["lost_gpu_hours"] or 0))


def _is_fleet_table(file: Path, name: str) -> bool:
    try:
        with file.open("rb") as stream:
            return bool(need("pyarrow.parquet", "fleet").read_schema(stream).names == list(SCHEMAS[name]))
    except (OSError, ValueError):
        return False


def check_replaceable(folder: Path) -> None:
    """Only the tables of an earlier `gpuwhy fleet` may be replaced. They are known by their columns."""
    for name in SCHEMAS:
        file = folder / f"{name}.parquet"
        if os.path.lexists(file) and not (file.is_file() and _is_fleet_table(file, name)):
            raise FileExistsError(f"{file} exists, and is not one of fleet's tables: name another folder for -o")


class Tables:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._names: Counter[str] = Counter()
        self.rows: dict[str, list[Row]] = {name: [] for name in SCHEMAS}

    def add_unread(self, path: str, problem: str) -> None:
        self.rows["files"].append({"file": os.fsencode(path).decode(errors="replace"), "job": None, "problem": problem})

    def add_job(self, report: Report) -> None:
        job, files = report["job"], report["files"]
        named = {"job": self._name(report)}
        straggler = job["straggler"] or {}
        starts = [file["wall_clock_ns"] // 1000 for file in files if file["wall_clock_ns"] is not None]
        described = {
            "job_id": job["id"],
            "command": files[0]["command"],
            "started": min(starts, default=None),
            "duration_ns": report["duration_ns"],
            **{key: job[key] for key in ("gpus", "world_size", "missing_ranks")},
            "cause": report["findings"][0]["cause"] if report["findings"] else None,
            "straggler": straggler.get("rank"),
            "straggler_cause": straggler.get("cause"),
        }
        self.rows["jobs"].append(named | described | _cost(job) | _cost(job, "lost_"))
        for finding in finding_rows(report):
            row = named | finding | _cost(finding, "lost_")
            self.rows["findings"].append({column: row[column] for column in SCHEMAS["findings"]})
        self.rows["ranks"] += [named | rank for rank in job["ranks"]]
        problems = {bad["file"]: bad["problem"] for bad in job["bad_files"]}
        self.rows["files"] += [named | {"file": file["file"], "problem": problems.get(file["file"])} for file in files]

    def _name(self, report: Report) -> str:
        """A job's id, or else its file or its folder; with a number for a later run of the same name."""
        path = Path(report["files"][0]["file"])
        if len(report["files"]) > 1:
            path = path.parent
        distributed = any(file["ranks"] for file in report["files"])
        name: str = (distributed and report["job"]["id"]) or os.path.relpath(path, self._root)
        name = self._root.name if name == "." else name
        self._names[name] += 1
        return name if self._names[name] == 1 else f"{name} #{self._names[name]}"

    def jobs(self) -> list[Row]:
        return _costliest_first(self.rows["jobs"])

    def causes(self) -> list[Row]:
        by_cause: dict[str, list[Row]] = {}
        for finding in self.rows["findings"]:
            if not finding["note"]:
                by_cause.setdefault(finding["cause"], []).append(finding)
        return _costliest_first(
            [
                {"cause": cause, "jobs": len({row["job"] for row in rows})}
                | {column: _known_sum(rows, column) for column in _LOST}
                for cause, rows in by_cause.items()
            ]
        )

    def totals(self) -> Row:
        return {column: _known_sum(self.rows["jobs"], column) for column in ("gpu_hours", "kwh", *_LOST)}

    def bad_files(self) -> list[Row]:
        return [row for row in self.rows["files"] if row["problem"] is not None]

    def write(self, folder: Path) -> None:
        check_replaceable(folder)
        for name, schema in SCHEMAS.items():
            rows = self.jobs() if name == "jobs" else self.rows[name]
            write_parquet(arrow_table(rows, schema), folder / f"{name}.parquet")
