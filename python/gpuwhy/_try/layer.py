"""The throw-away layer: a view of all files in which whatever is written goes to memory.

It is built with util-linux's `mount`, in a mount namespace of the trial's own, from the kernel's overlay file system.
In a user namespace that refuses a folder with another mount below it, so such a folder is rebuilt in memory and each of
its entries is treated in turn. What cannot be overlaid is read-only.
"""

import contextlib
import os
import re
import shutil
import subprocess
from pathlib import Path

_DEVICES = [Path("/proc"), Path("/sys"), Path("/dev")]
_LARGEST_COPY = 2**20


def _mount(*arguments: str | Path, cwd: Path | None = None) -> None:
    """Raises no OSError, which callers take for a file that they may leave out."""
    try:
        subprocess.run(["mount", "--no-mtab", *arguments], cwd=cwd, check=True, capture_output=True, text=True)
    except OSError as error:
        raise subprocess.CalledProcessError(1, "mount", stderr=str(error)) from error


def _lines(path: str) -> list[list[str]]:
    return [line.split(" ") for line in os.fsdecode(Path(path).read_bytes()).splitlines()]


def _mounts() -> dict[Path, str]:
    """The type of each. The kernel writes a space in a path as an octal escape."""
    return {
        Path(re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), words[1])): words[2]
        for words in _lines("/proc/self/mounts")
    }


class _Layer:
    def __init__(self, memory: Path) -> None:
        self._mounts = _mounts()
        self._with_mounts = {parent for mount in self._mounts for parent in mount.parents}
        self._memory, self._overlays = memory, 0
        self.root = memory / "root"
        _mount("-t", "tmpfs", "tmpfs", memory)

    def inside(self, path: Path) -> Path:
        return self.root / path.relative_to("/")

    def mirror(self, folder: Path) -> None:
        target = self.inside(folder)
        target.mkdir(exist_ok=True)
        if folder in _DEVICES:
            _mount("--rbind", folder, target)
        elif folder in self._with_mounts or self._mounts.get(folder) == "autofs":
            self._rebuild(folder)
        else:
            self._overlay(folder)

    def _rebuild(self, folder: Path) -> None:
        for entry in folder.iterdir():
            if self._mounts.get(folder) == "autofs" and entry not in self._mounts:
                continue  # Looking at it would mount it, and there may be thousands.
            target = self.inside(entry)
            with contextlib.suppress(OSError):  # The user cannot read it, or it has just gone.
                if entry.is_symlink():
                    target.symlink_to(entry.readlink())
                elif entry.is_dir():
                    self.mirror(entry)
                elif entry.is_file() and entry.stat().st_size <= _LARGEST_COPY:
                    shutil.copy2(entry, target)
                else:
                    target.touch()
                    self._read_only(entry)

    def _overlay(self, folder: Path) -> None:
        self._overlays += 1
        upper, work = self._memory / f"upper-{self._overlays}", self._memory / f"work-{self._overlays}"
        upper.mkdir()
        work.mkdir()
        shutil.copymode(folder, upper)
        # The kernel cannot copy up a folder that has another owner, such as /data/team in /data/team/me.
        for own in (Path.cwd(), Path(os.path.realpath(os.path.expanduser("~")))):
            if own.is_relative_to(folder) and own.is_dir():
                (upper / own.relative_to(folder)).mkdir(parents=True, exist_ok=True)
        options = f"lowerdir=.,upperdir={upper},workdir={work},userxattr"
        try:
            _mount("-t", "overlay", "overlay", "-o", options, self.inside(folder), cwd=folder)
        except subprocess.CalledProcessError:
            if Path.cwd().is_relative_to(folder):
                raise
            self._read_only(folder)

    def _read_only(self, path: Path) -> None:
        try:
            _mount("--bind", path, self.inside(path))
        except subprocess.CalledProcessError:
            return  # It stays empty.
        _mount("-o", "remount,bind,ro", self.inside(path))

    def keep_sockets(self) -> None:
        """An overlay hides the server behind a socket, such as the one that knows the users' names."""
        for path in {Path(words[-1]) for words in _lines("/proc/net/unix") if words[-1].startswith("/")}:
            with contextlib.suppress(OSError, subprocess.CalledProcessError):
                if self.inside(path.resolve()).is_socket():
                    _mount("--bind", path, self.inside(path.resolve()))


def build(memory: Path, shared: Path) -> Path:
    """Gives the new root, which is made in the empty folder `memory`. Only in `shared` do writes last."""
    layer = _Layer(memory)
    layer.mirror(Path("/"))
    if Path("/dev/shm").is_dir():
        layer.mirror(Path("/dev/shm").resolve())
    layer.keep_sockets()
    layer.inside(shared).mkdir(parents=True, exist_ok=True)
    _mount("--bind", shared, layer.inside(shared))
    return layer.root
