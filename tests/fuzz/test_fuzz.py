"""No input may crash a parser, the analysis or an output.

With the test build, each target gets a fixed run of damaged inputs. `./dev fuzz` runs libFuzzer under the sanitizers.
"""

import os
import random
import re
import subprocess
from pathlib import Path

import pytest
from corpus import TARGETS, first_inputs

ROUNDS = 200
BUILDS = Path(__file__).resolve().parents[2] / "build"
FUZZ = BUILDS / "fuzz"


@pytest.fixture(scope="module")
def prepared(shared_machine):
    return first_inputs(shared_machine), shared_machine.env


def damaged(content, chance):
    content = bytearray(content)
    for _ in range(chance.choice([1, 3, 10])):
        at, other, length = chance.randrange(len(content)), chance.randrange(len(content)), chance.randint(1, 8)
        content[at : at + length] = chance.choice(
            [chance.randbytes(length), b"\xff" * length, b"9" * length, content[other : other + length]]
        )
    return content + bytes(chance.randrange(6))


def replay(contents, env, folder):
    for number, content in enumerate(contents):
        (folder / str(number)).write_bytes(content)
    command = [BUILDS / "dev" / "tests" / "fuzz_targets", *folder.iterdir()]
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)


@pytest.mark.parametrize("target", TARGETS)
def test_first_inputs_get_past_their_parser(prepared, target, tmp_path):
    inputs, env = prepared
    done = replay(inputs[target], env | {"FUZZ_TARGET": target, "FUZZ_SOUND": "1"}, tmp_path)
    assert done.returncode == 0, done.stderr[-1000:]


@pytest.mark.parametrize("target", TARGETS)
def test_seeded_damage(prepared, target, tmp_path):
    inputs, env = prepared
    chance = random.Random(target)
    contents = [damaged(chance.choice(inputs[target]), chance) for _ in range(ROUNDS)]
    done = replay(contents, env | {"FUZZ_TARGET": target}, tmp_path)
    assert done.returncode == 0, done.stderr[-1000:]


@pytest.mark.fuzz
@pytest.mark.timeout(0)
@pytest.mark.parametrize("target", TARGETS)
def test_libfuzzer(prepared, target, tmp_path):
    inputs, env = prepared
    corpus = FUZZ / "corpus" / target
    corpus.mkdir(parents=True, exist_ok=True)
    for number, content in enumerate(inputs[target]):
        (corpus / f"first-{number}").write_bytes(content)
    # An input of the target `rows` means something only with its base, so that is kept too.
    base = FUZZ / "corpus" / "base.gpuwhy"
    if not base.exists():
        base.write_bytes(inputs["file"][0])
    seconds = os.environ.get("FUZZ_SECONDS", "60")
    flags = [f"-max_total_time={seconds}", "-timeout=30", f"-artifact_prefix={FUZZ}/{target}-"]
    env = env | {"FUZZ_TARGET": target, "FUZZ_BASE": base, "UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1"}
    command = [FUZZ / "tests" / "fuzz_targets", *flags, corpus]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, re.sub(r"(?m)^#\d+\t.*\n|^\tNEW_FUNC.*\n", "", done.stderr)[:6000]
    print(target, *done.stderr.splitlines()[-1:], re.findall(r"cov: \d+", done.stderr)[-1])
