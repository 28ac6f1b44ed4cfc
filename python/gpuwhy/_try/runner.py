"""Runs the program once with some remedies, until it has made enough steps."""

import json
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from gpuwhy._executable import EXECUTABLE
from gpuwhy._guest import journal, start, trial
from gpuwhy._guest.remedy import Remedy
from gpuwhy._try.observation import SHORT_WARM_UP, Observation, Plan
from gpuwhy._try.sandbox import Sandbox

_POLL_SECONDS = 0.02


def variables(remedies: Sequence[Remedy], given: Mapping[str, str]) -> dict[str, str | None]:
    """What to set in the environment, or with None to unset, so that the remedies apply."""
    changes: dict[str, str | None] = {
        start.APPLY: ",".join(map(str, remedies)),
        "PYTHONPATH": os.pathsep.join(filter(None, [start.SITE, given.get("PYTHONPATH")])),
    }
    for remedy in remedies:
        changes |= remedy.environment(given)
    return changes


def run_flags(remedies: Sequence[Remedy]) -> list[str]:
    return [flag for remedy in remedies for flag in remedy.run_flags]


class Runner:
    def __init__(self, command: Sequence[str], sandbox: Sandbox, steady_seconds: float) -> None:
        self._command, self._sandbox, self._steady_seconds = command, sandbox, steady_seconds
        self._journal = sandbox.shared / "journal"

    def _environment(self, remedies: Sequence[Remedy]) -> dict[str, str]:
        """Trials share their compilers' caches, so each variant is compiled once."""
        shared = self._sandbox.shared
        defaults = {"PYTHONHASHSEED": "0", "TORCHINDUCTOR_CACHE_DIR": str(shared / "inductor")}
        changes = variables(remedies, os.environ) | trial.TRACKERS_OFF
        changes |= {"MLFLOW_TRACKING_URI": trial.mlflow_store(str(shared)), journal.VARIABLE: str(self._journal)}
        for remedy in remedies:
            if remedy.shortens_start_up:
                changes |= dict.fromkeys(remedy.environment(os.environ), str(shared / remedy.name))
        return {name: value for name, value in (defaults | dict(os.environ) | changes).items() if value is not None}

    def _watch(
        self, prefix: list[str], remedies: Sequence[Remedy], limit: float, is_done: Callable[[Observation], bool]
    ) -> Observation:
        self._journal.write_bytes(b"")
        seen, unread = Observation(time.monotonic()), b""
        command = [*prefix, *self._command]
        with self._sandbox.start(command, self._environment(remedies)) as keeper, self._journal.open("rb") as events:
            while seen.status is None and not seen.problem and not is_done(seen):
                time.sleep(_POLL_SECONDS)
                seen.status, seen.seconds = keeper.poll(), time.monotonic() - seen.began
                *lines, unread = (unread + events.read()).split(b"\n")
                for line in lines:
                    seen.add(line)
                if seen.status is None and seen.seconds > limit:
                    seen.problem = f"was not done after {limit:.0f} s"
        if seen.status and not is_done(seen):
            seen.problem = self._describe_failure(seen.status)
        if seen.status == 0:
            seen.seconds = float(self._sandbox.lifetime.read_text())
        seen.output = self._sandbox.output.read_bytes()
        return seen

    def _describe_failure(self, status: int) -> str:
        """A traceback ends with its error, though a launcher's own follows the first."""
        lines = self._sandbox.errors.read_text(errors="replace").splitlines()
        errors = [line for line in lines if line.split(": ")[0].endswith(("Error", "Exception"))]
        errors += [line for line in lines if line.startswith("[rank") and "Error: " in line]
        own = [line for line in errors if "ChildFailedError" not in line]
        said = (own or [line for line in lines if line.strip()] or [""])[-1].strip()[:200]
        if "out of memory" in said.lower():
            return "ran out of memory"
        was_killed = status - 128 in signal.valid_signals()
        how = f"was killed by signal {status - 128}" if was_killed else f"exited with status {status}"
        return f"{how}: {said}" if said else how

    def time(self, remedies: Sequence[Remedy], plan: Plan, limit: float) -> Observation:
        flags = run_flags(remedies)
        prefix = [EXECUTABLE, "run", *flags, "--trace", "off", "--force", "-o", os.devnull, "--"] if flags else []
        seen = self._watch(prefix, remedies, limit, lambda seen: len(seen.ends(plan.clock)) >= seen.wanted_steps(plan))
        made = len(seen.ends(plan.clock))
        # A program that stops by the clock makes a step more or less.
        if plan.clock and not seen.problem and made < plan.steps + SHORT_WARM_UP - 1:
            seen.problem = f"ended after only {made} steps"
        return seen

    def diagnose(self, remedies: Sequence[Remedy], limit: float) -> tuple[Observation, dict[str, Any] | None]:
        """Also gives the JSON report, if there is one."""
        folder = Path(tempfile.mkdtemp(dir=self._sandbox.shared))
        recording = folder / "done.gpuwhy"

        def is_done(seen: Observation) -> bool:
            if seen.plan.clock is None and (plan := seen.steady_plan(self._steady_seconds)):
                seen.plan = plan
                (folder / "stop").touch()
            return seen.plan.clock is not None and recording.exists()

        prefix = [EXECUTABLE, "try-record", "--in", str(folder), *run_flags(remedies), "--"]
        seen = self._watch(prefix, remedies, limit, is_done)
        if seen.plan.clock is None:
            seen.plan = seen.short_plan()
        done = subprocess.run([EXECUTABLE, "report", "--json", recording], capture_output=True, check=False)
        return seen, json.loads(done.stdout) if done.returncode == 0 else None
