"""Scores `gpuwhy try` on unedited programs, against what their own --fixed saves here. Needs a GPU and PyTorch."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from score import LISTS, SHARED_CODE, Case, Runner

PROGRAMS = [
    *("review_trainer", "small_dataset", "speech_frames", "lora_finetune", "vit_finetune"),
    *("reward_scoring", "long_context", "landcover_amp", "full_finetune"),
]
ENOUGH = 0.8


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=PROGRAMS, help="programs of tests/gpu/field")
    parser.add_argument("--keep", type=Path, default=Path("build/trials"), help="the folder for the JSON")
    parser.add_argument("--time", help="for `gpuwhy try`")
    options = parser.parse_args()
    options.keep.mkdir(parents=True, exist_ok=True)

    reached, errors = 0, []
    for name in options.names:
        case = Case(name, str(LISTS["field"].with_name(f"{name}.py")))
        truth, began = Runner([], options.keep).true_saving(case), time.monotonic()
        limit = ["--time", options.time] if options.time else []
        command = ["gpuwhy", "try", "--json", *limit, "--", sys.executable, case.file]
        written = subprocess.check_output(command, env=os.environ | SHARED_CODE)
        (options.keep / f"{name}.json").write_bytes(written)
        report = json.loads(written)
        reached += report["saving"] >= ENOUGH * truth
        timed = [trial for trial in report["trials"] if trial["predicted"] is not None and trial["saving"] is not None]
        errors += [abs(trial["saving"] - trial["predicted"]) for trial in timed]
        kept = ",".join(report["remedies"]) or "nothing"
        print(
            f"{name:16} {report['saving']:4.0%} of {truth:4.0%} in {time.monotonic() - began:3.0f} s: {kept}",
            flush=True,
        )
    print(f"{reached}/{len(options.names)} reach {ENOUGH:.0%} of their own fix")
    if errors:
        print(f"predictions miss by a median of {100 * statistics.median(errors):.1f} points, in {len(errors)} trials")
    return int(reached < len(options.names))


if __name__ == "__main__":
    sys.exit(main())
