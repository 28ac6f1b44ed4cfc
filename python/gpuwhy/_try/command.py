"""The `gpuwhy-try` command. `gpuwhy try` and `gpuwhy run --apply` run it, once they have checked their options."""

import argparse
import json
import os
import signal
import sys
import tempfile
from pathlib import Path

from gpuwhy._guest import remedies
from gpuwhy._output import run_command, say
from gpuwhy._try import runner
from gpuwhy._try.sandbox import Sandbox, TryError


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("gpuwhy-try", description="Used by `gpuwhy try` and `gpuwhy run --apply`")
    parser.add_argument("--environment", metavar="REMEDIES")
    parser.add_argument("--time", type=float, metavar="SECONDS")
    parser.add_argument("--steady", type=float, default=5.0, metavar="SECONDS")
    for flag in ("--same-numerics", "--trials-may-write", "--json"):
        parser.add_argument(flag, action="store_true")
    words = sys.argv[1:]
    end = words.index("--") if "--" in words else len(words)  # argparse would drop a `--` of the program's own.
    return parser.parse_args(words[:end], argparse.Namespace(command=words[end + 1 :]))


def _write_environment(names: str) -> int:
    """Each word ends with a zero byte. It is NAME=VALUE, a NAME to unset, or an option of `gpuwhy run`."""
    try:
        chosen = remedies.parse(names)
    except ValueError as error:
        raise TryError(str(error)) from None
    changes = runner.variables(chosen, os.environ)
    words = [name if value is None else f"{name}={value}" for name, value in changes.items()]
    sys.stdout.buffer.write(b"".join(os.fsencode(word) + b"\0" for word in [*words, *runner.run_flags(chosen)]))
    return 0


def _try(options: argparse.Namespace) -> int:
    # These bring NumPy, for which `gpuwhy run --apply` need not wait.
    from gpuwhy._try import text
    from gpuwhy._try.experiment import Experiment

    def tell(doing: str, seconds_left: float | None) -> None:
        say(doing + (f"; at most {text.duration(max(seconds_left, 0))} left" if seconds_left is not None else ""))

    with tempfile.TemporaryDirectory(prefix="gpuwhy-try-") as folder:
        sandbox = Sandbox(Path(folder).resolve(), options.trials_may_write)
        files = "may change your files" if options.trials_may_write else "write to a throw-away layer"
        say(f"trials {files}. Experiment trackers are off, but nothing else that is done over the network is undone.")
        program = runner.Runner(options.command, sandbox, options.steady)
        experiment = Experiment(program, options.time, options.same_numerics, tell)
        try:
            experiment.conduct()
        finally:
            if experiment.report and options.json:
                print(json.dumps(text.as_json(experiment), indent=2))
            elif experiment.report:
                print(text.as_text(experiment, options.command))
    return 0


def main() -> None:
    options = _parse()
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    asks = options.environment is not None
    sys.exit(run_command(lambda: _write_environment(options.environment) if asks else _try(options), TryError))
