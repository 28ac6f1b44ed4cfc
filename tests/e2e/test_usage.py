"""Each command's help has an example that works, and a newcomer's mistakes get a sentence that names them."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

LOOP = """
    import sys, time, fakecuda as cuda
    cuda.init()
    print(flush=True)
    for _ in range(int(sys.argv[1]) if sys.argv[1:] else 20):
        cuda.launch("step", 1000)
        cuda.synchronize()
        time.sleep(0.005)
"""


def test_the_example_in_each_commands_help_works(machine):
    machine.env["PATH"] = f"{Path(sys.executable).parent}:{machine.env['PATH']}"
    machine.script(LOOP, "train.py")
    (machine.folder / "recordings").mkdir()
    for name in ("main", "branch", "recordings/one"):
        shutil.copy(machine.data / "recordings/healthy.gpuwhy", machine.folder / f"{name}.gpuwhy")
    stand_ins = {"./saxpy": ["python", "train.py"], "/shared/recordings": ["recordings"], "30": ["0.5"]}

    commands = re.findall(r"^  ([a-z]+)  ", machine.gpuwhy("--help").stdout, re.MULTILINE)
    assert {"run", "demo"} <= set(commands)
    for command in commands:
        text = machine.gpuwhy(command, "--help").stdout
        assert machine.gpuwhy("help", command).stdout == text
        [example] = re.findall(f"^Example: gpuwhy ({command}.*)", text, re.MULTILINE)
        words = [new for word in shlex.split(example) for new in stand_ins.get(word, [word])]
        if not any(re.fullmatch(r"\d{4,}", word) for word in words):
            machine.gpuwhy(*words)
            continue
        with machine.start("run", "--", "python", "train.py", "600") as run:
            run.stdout.readline()
            machine.gpuwhy(*(run.pid if re.fullmatch(r"\d{4,}", word) else word for word in words))
            run.terminate()
            run.communicate()


MISTAKES = {
    "reprot a.gpuwhy": (2, "'reprot' is not a command. Begin with one of run, try, report,"),
    "-- python train.py": (2, "Begin with one of run,"),
    "run": (2, "A program to run is required"),
    "run --ouput a.gpuwhy -- true": (2, "--ouput"),
    "run -o -- true": (2, "-o needs a value"),
    "run -o - -- true": (125, "-o needs the name of a file"),
    "run -o folder -- true": (125, "Is a directory"),
    "run train.py": (127, "python train.py"),
    "run ./train.py": (126, "python ./train.py"),
    "run empty": (127, "./empty"),
    "run 'python train.py'": (127, "no quotes"),
    "run SEED=1 true": (127, "Set variables before"),
    "report absent": (1, "No such file"),
    "report empty": (1, "it is empty"),
    "report folder": (1, "holds no .gpuwhy"),
    "report train.py": (1, "it is not a gpuwhy recording"),
    "diff a.gpuwhy folder": (2, "Is a directory"),
    "export a.gpuwhy": (1, "needs --to"),
    "export a.gpuwhy --to csv -o folder": (1, "Is a directory"),
    "export a.gpuwhy --to parquet -o empty": (1, "empty is not a folder"),
    "fleet folder -o empty": (1, "empty is not a folder"),
    "watch -o folder": (1, "Is a directory"),
    "capture python": (1, "there is no process python"),
}


@pytest.mark.parametrize("line", MISTAKES)
def test_a_mistake_is_named_in_one_line_and_leaves_no_file(machine, line):
    status, words = MISTAKES[line]
    machine.script(LOOP, "train.py")
    (machine.folder / "empty").touch()
    (machine.folder / "folder").mkdir()
    shutil.copy(machine.data / "recordings/host_gap.gpuwhy", machine.folder / "a.gpuwhy")
    before = set(machine.folder.rglob("*"))
    [said] = machine.gpuwhy(*shlex.split(line), status=status, stdin=subprocess.DEVNULL).stderr.splitlines()
    assert words in said
    assert set(machine.folder.rglob("*")) == before
