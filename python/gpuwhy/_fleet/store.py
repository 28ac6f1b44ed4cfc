"""The summaries that are done, on disk."""

import hashlib
import os
import zlib
from pathlib import Path

from gpuwhy._fleet.native import Summary
from gpuwhy._output import replacing


class Store:
    """A file for each recording: a line with its stamp and its group, then its summary."""

    def __init__(self, folder: Path, version: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._version = version

    def stamp(self, status: os.stat_result) -> str:
        """Changes when the recording does, or gpuwhy. Take it before the recording is read, which may be growing."""
        return f"{self._version} {status.st_size} {status.st_mtime_ns}"

    def put(self, path: str, stamp: str, summary: Summary) -> None:
        with replacing(self._file(path)) as partial:
            partial.write_bytes(f"{stamp}\t{summary.group}\n".encode() + summary.packed)

    def get(self, path: str, stamp: str) -> Summary | None:
        """None where it is absent, out of date or damaged."""
        try:
            head, packed = self._file(path).read_bytes().split(b"\n", 1)
            kept_stamp, group = head.decode().split("\t")
            zlib.decompress(packed)
        except (OSError, ValueError, zlib.error):
            return None
        return Summary(group, packed) if kept_stamp == stamp else None

    def _file(self, path: str) -> Path:
        return self._folder / hashlib.sha256(os.fsencode(path)).hexdigest()[:32]
