"""What the commands that write tables share."""

import contextlib
import os
import sys
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from gpuwhy._extras import need

Row = dict[str, Any]
Schema = Mapping[str, str]
"""Each column's type, as pyarrow spells it; or "ranks", for a list of numbers."""

FINDING: Schema = {
    "cause": "string",
    "note": "bool",
    "saving": "float64",
    "rank": "int64",
    "source_file": "string",
    "line": "int64",
    "function": "string",
    "headline": "string",
    "evidence": "string",
    "advice": "string",
}


@contextlib.contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `target` once it is complete."""
    partial = target.with_name(f".gpuwhy-{uuid.uuid4().hex}")
    try:
        yield partial
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def finding_rows(report: Row) -> Iterator[Row]:
    """A report's findings and notes, with the columns of `FINDING` among their keys."""
    for key in ("findings", "notes"):
        for finding in report[key]:
            where = finding["where"] or {}
            place = {"source_file": where.get("file"), "line": where.get("line"), "function": where.get("function")}
            yield finding | place | {"note": key == "notes"}


def arrow_table(rows: Sequence[Row], schema: Schema) -> Any:
    pyarrow = need("pyarrow", "writing Parquet")
    special = {"ranks": pyarrow.list_(pyarrow.int64()), "timestamp": pyarrow.timestamp("us", "UTC")}
    types = {name: special.get(kind) or pyarrow.type_for_alias(kind) for name, kind in schema.items()}
    return pyarrow.table({name: pyarrow.array([row[name] for row in rows], kind) for name, kind in types.items()})


def write_parquet(table: Any, target: Path) -> None:
    with replacing(target) as partial, partial.open("wb") as file:
        need("pyarrow.parquet", "writing Parquet").write_table(table, file, compression="zstd")


def printable(text: str) -> str:
    """So that a name cannot command the terminal."""
    return "".join(character if character.isprintable() else "\N{REPLACEMENT CHARACTER}" for character in text)


def check_folder(path: Path) -> None:
    """For a folder that is about to be made or written to."""
    if path.exists() and not path.is_dir():
        raise NotADirectoryError(f"{path} is not a folder: name one for -o")


def say(sentence: str) -> None:
    print(f"gpuwhy: {printable(sentence)}", file=sys.stderr)


def run_command(command: Callable[[], int], failure: type[Exception]) -> int:
    """The command's exit status. What the user can mend is a sentence, and no traceback."""
    try:
        status = command()
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (OSError, ModuleNotFoundError, failure) as error:
        say(str(error))
        return 1
    except KeyboardInterrupt:
        return 130
    return status
