"""The `gpuwhy-parquet` command, which `gpuwhy export --to parquet` runs once it has checked its arguments."""

import argparse
import sys
from pathlib import Path

from gpuwhy._core import Error
from gpuwhy._extras import need
from gpuwhy._output import FINDING, Schema, arrow_table, check_folder, finding_rows, run_command, say, write_parquet
from gpuwhy._run import load

_EVENTS = (
    "phases",
    "operators",
    "modules",
    "devices",
    "samples",
    "kernels",
    "graphs",
    "copies",
    "memsets",
    "calls",
    "allocations",
    "memory",
    "memory_holders",
    "migrations",
    "ranges",
    "throttling",
    "idle",
    "nvlink",
)
_FINDINGS: Schema = {**FINDING, "device": "int64", "pid": "int64"}
_PROCESSES: Schema = {
    "pid": "int64",
    "rank": "int64",
    "command": "string",
    "peak_allocated_bytes": "int64",
    "peak_sampled_bytes": "int64",
    "cpu_cores": "float64",
}


def _export(arguments: argparse.Namespace) -> int:
    need("pyarrow", "export --to parquet")
    check_folder(arguments.output)
    files = {name: arguments.output / f"{name}.parquet" for name in (*_EVENTS, "findings", "processes")}
    for file in files.values():
        if file.exists() and not arguments.force:
            raise Error(f"{file} exists; overwrite it with --force")
    run = load(arguments.file, columns=arguments.column, gpus=arguments.gpus)
    part = {name: getattr(arguments, name) for name in ("start_s", "end_s", "last_s", "range")}
    if any(value is not None for value in part.values()):
        run = run.select(**part)

    arguments.output.mkdir(parents=True, exist_ok=True)
    for name in _EVENTS:
        write_parquet(getattr(run, name).to_arrow(), files[name])
    write_parquet(arrow_table(list(finding_rows(run.report)), _FINDINGS), files["findings"])
    write_parquet(arrow_table(run.report["processes"], _PROCESSES), files["processes"])
    if run.report["losses"]:
        say(f"{arguments.file} is not whole: {', '.join(run.report['losses'])}")
    return 0


def main() -> None:
    parser = argparse.ArgumentParser(description="Used by `gpuwhy export FILE --to parquet -o FOLDER`")
    parser.add_argument("file")
    parser.add_argument("output", type=Path)
    parser.add_argument("--force", action="store_true")
    for time in ("--start-s", "--end-s", "--last-s"):
        parser.add_argument(time, type=float)
    parser.add_argument("--range")
    parser.add_argument("--column", action="append", default=[])
    parser.add_argument("--gpus", type=int)
    arguments = parser.parse_args()
    sys.exit(run_command(lambda: _export(arguments), Error))
