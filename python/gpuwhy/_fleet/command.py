"""The `gpuwhy-fleet` command, which `gpuwhy fleet` runs."""

import argparse
import json
import os
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from gpuwhy._core import has_known_extension, known_extensions
from gpuwhy._fleet import cluster, native, text
from gpuwhy._fleet.native import AnalysisError
from gpuwhy._fleet.store import Store
from gpuwhy._fleet.tables import SCHEMAS, Tables, check_replaceable
from gpuwhy._output import check_folder, printable, run_command, say


def _positive(word: str) -> int:
    if not word.isdecimal() or int(word) < 1:
        raise argparse.ArgumentTypeError(f"'{word}' is not a number above 0")
    return int(word)


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "gpuwhy fleet",
        description="Rank the jobs and causes in many recordings by the GPU-hours and energy that they lose",
        epilog="Example: gpuwhy fleet /shared/recordings",
    )
    parser.add_argument("folder", type=Path, metavar="DIR", help="Searched with the folders in it")
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("gpuwhy-fleet"),
        metavar="OUT",
        help="The folder for the tables, and for what is done; gpuwhy-fleet by default",
    )
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--scheduler", metavar="ADDRESS", help="Use this Dask cluster, whose workers can read DIR")
    where.add_argument(
        "--workers", type=_positive, metavar="N", help="Read this many files at once; by default one a core"
    )
    parser.add_argument("--top", type=_positive, default=10, metavar="N", help="List this many jobs; 10 by default")
    parser.add_argument("--json", action="store_true", help="Write one JSON object")
    return parser.parse_args()


class Fleet:
    def __init__(self, root: Path, output: Path) -> None:
        self.tables = Tables(root)
        self.read = self.skipped = 0
        self._root = root
        self._version = native.version()
        self._store = Store(output / "summaries", self._version)
        self._stamps: dict[str, str] = {}
        self._groups: dict[str, list[str]] = {}

    def _search(self) -> Iterator[str]:
        def unlisted(error: OSError) -> None:
            self.tables.add_unread(error.filename, f"cannot read {error.filename}: {error.strerror}")

        for folder, folders, names in os.walk(self._root, onerror=unlisted):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            paths = (os.path.join(folder, name) for name in sorted(names) if has_known_extension(os.fsencode(name)))
            yield from filter(os.path.isfile, paths)

    def summarize(self, scheduler: str | None, threads: int | None) -> None:
        fresh: dict[str, int] = {}
        for path in self._search():
            try:
                status = os.stat(path)
            except FileNotFoundError:
                continue
            self._stamps[path] = self._store.stamp(status)
            if summary := self._store.get(path, self._stamps[path]):
                self._groups.setdefault(summary.group, []).append(path)
                self.skipped += 1
            else:
                fresh[path] = status.st_size
        if not self._stamps:
            raise AnalysisError(f"{self._root} holds no {known_extensions()} file")
        if self.skipped:
            say(f"skipping {text.counted(self.skipped, 'file')} done before")
        if not fresh:
            return
        with cluster.connect(scheduler, threads) as client:
            progress = text.Progress(len(fresh))
            for path, result in cluster.summarize(client, fresh, self._version):
                if isinstance(result, str):
                    self.tables.add_unread(path, result if path in result else f"{printable(path)}: {result}")
                else:
                    self._store.put(path, self._stamps[path], result)
                    self._groups.setdefault(result.group, []).append(path)
                    self.read += 1
                progress.advance(failed=isinstance(result, str))

    def combine(self) -> None:
        """Holds the summaries of one job at a time."""
        for paths in sorted(map(sorted, self._groups.values())):
            try:
                reports = native.combine(filter(None, (self._store.get(path, self._stamps[path]) for path in paths)))
            except AnalysisError as error:
                for path in paths:
                    self.tables.add_unread(path, f"{printable(path)}: {error}")
                continue
            for report in reports:
                self.tables.add_job(report)


def _run(arguments: argparse.Namespace) -> int:
    if not all(map(find_spec, ("distributed", "pyarrow"))):
        raise ModuleNotFoundError("fleet needs Dask and pyarrow: pip install 'gpuwhy[fleet]'")
    if not arguments.folder.is_dir():
        raise NotADirectoryError(f"{arguments.folder} is not a folder")
    check_folder(arguments.output)
    check_replaceable(arguments.output)
    fleet = Fleet(arguments.folder.resolve(), arguments.output)
    fleet.summarize(arguments.scheduler, arguments.workers)
    fleet.combine()
    tables = fleet.tables
    if not tables.rows["jobs"]:
        raise AnalysisError(f"no file could be read. The first: {tables.bad_files()[0]['problem']}")
    tables.write(arguments.output)
    if arguments.json:
        counts = {"schema": 1, "files_read": fleet.read, "files_skipped": fleet.skipped}
        jobs = [{key: value for key, value in job.items() if key != "started"} for job in tables.jobs()]
        ranked = {"causes": tables.causes(), "jobs": jobs, "bad_files": tables.bad_files()}
        print(json.dumps(counts | tables.totals() | ranked, indent=2))
    else:
        print(text.verdict(tables, arguments.top))
        print(f"\nParquet tables in {printable(str(arguments.output))}: {', '.join(SCHEMAS)}")
    return 0


def main() -> None:
    arguments = _parse()
    sys.exit(run_command(lambda: _run(arguments), AnalysisError))
