"""Starts a program under its keeper, with or without the throw-away layer."""

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

_KEEPER = [sys.executable, "-I", "-S", "-B", str(Path(__file__).with_name("keeper.py"))]


class TryError(Exception):
    """The message names the cause."""


class Sandbox:
    def __init__(self, folder: Path, may_write: bool) -> None:
        self.shared = folder / "shared"
        """The one folder that trials and `gpuwhy try` both see."""
        self.shared.mkdir()
        self.output, self.errors = folder / "output", folder / "errors"
        self.lifetime = folder / "lifetime"
        """Once a program has ended by itself, the seconds that it took, without the making of the layer."""
        self._prefix: list[str] = []
        self._orders: dict[str, Any] = {}
        if not may_write:
            (folder / "memory").mkdir()
            self._choose_layer(folder / "memory")

    def _choose_layer(self, memory: Path) -> None:
        """Root needs no user namespace. Anyone else is root in one while mounting, and then is themselves again."""
        themselves = [f"--map-user={os.getuid()}", f"--map-group={os.getgid()}"]
        ways = [([], []), (["--user", "--map-root-user"], themselves)]
        for namespaces, identity in ways[os.getuid() != 0 :]:
            self._prefix = ["unshare", *namespaces, "--mount", "--"]
            self._orders = {"memory": str(memory), "shared": str(self.shared), "identity": identity}
            try:
                with self.start(["true"], os.environ) as probe:
                    if probe.wait() == 0:
                        return
                reason = " ".join(self.errors.read_text(errors="replace").split())
            except FileNotFoundError:
                reason = "util-linux's unshare is not installed"
        raise TryError(
            f"trials would change your files, since this machine allows no throw-away layer over them ({reason}). "
            "If the program may overwrite what it writes, pass --trials-may-write"
        )

    @contextlib.contextmanager
    def start(self, command: Sequence[str], environment: Mapping[str, str]) -> Iterator[subprocess.Popen[bytes]]:
        """On leaving the block, no process of it is left."""
        orders = json.dumps(self._orders | {"command": command, "lifetime": str(self.lifetime)})
        with self.output.open("wb") as output, self.errors.open("wb") as errors:
            keeper = subprocess.Popen(
                [*self._prefix, *_KEEPER, orders],
                env=environment,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=errors,
                start_new_session=True,
            )
        with keeper:
            yield keeper
