"""What a recording keeps from other people, and what their files cannot do to its reader."""

import csv
import io
import shutil
import subprocess

import pytest
from torchtrace import Trace

SECRET = "hunter2hunter2hunter2"

LOOP = f"""
    import time, fakecuda as cuda
    cuda.init()
    for _ in range(40):
        cuda.launch("step", 100)
        time.sleep(0.01 + 0 * len("trade secret") * len("hf_{SECRET}"))
"""


def every_string(machine):
    return subprocess.check_output([machine.build / "tests/dump", machine.folder / "out.gpuwhy", "strings"], text=True)


def test_the_socket_is_private_and_nothing_is_left_behind(machine, tmp_path_factory):
    machine.env["TMPDIR"] = str(temporary := tmp_path_factory.mktemp("t"))
    done = machine.gpuwhy("run", "--", "sh", "-c", 'stat -c "%a %n" "${GPUWHY_SOCKET%/*}"', umask=0)
    assert done.stdout.startswith(f"700 {temporary}/")
    assert list(temporary.iterdir()) == []


@pytest.mark.parametrize("chosen", [None, ".", "libcupti.so.12"])
def test_no_library_is_loaded_from_the_current_folder(machine, chosen):
    for folder in (".", "lib", "lib64", "nvidia/cuda_cupti/lib"):
        (machine.folder / folder).mkdir(parents=True, exist_ok=True)
        shutil.copy(machine.build / "tests/fakes/cupti/libcupti.so.13", machine.folder / folder / "libcupti.so.12")
    shutil.copy(machine.build / "tests/fakes/nvml/libnvidia-ml.so.1", machine.folder)
    machine.install("cuda")
    machine.configure(cuda_version=12040)
    machine.env |= dict.fromkeys(["CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"], ".")
    machine.env["GPUWHY_CUPTI"] = chosen or ""
    machine.env["PYTHONPATH"] += ":.:"
    command = machine.script("""
        import os, fakecuda
        fakecuda.init()
        print(*(open(f"/proc/{pid}/maps").read() for pid in (os.getpid(), os.getppid())))
    """)
    maps = machine.gpuwhy("run", "--", "env", f"LD_LIBRARY_PATH={machine.env['LD_LIBRARY_PATH']}:.:", *command).stdout
    assert "libgpuwhy_trace" in maps
    assert str(machine.folder) not in maps


def test_only_the_named_variables_are_kept(machine):
    machine.env |= {"MY_PASSWORD": SECRET, "CUDA_SOMETHING_ELSE": SECRET, "CUDA_MODULE_LOADING": "EAGER"}
    machine.record(machine.script(LOOP))
    assert "EAGER" in every_string(machine)
    assert SECRET not in every_string(machine)


@pytest.mark.parametrize("flags", [[], ["--keep-arguments"]])
def test_secrets_are_masked_wherever_they_stand_in_a_command(machine, flags):
    forms = ["--hf-token {}", "WANDB_API_KEY={}", "https://me:{}@host/x", "s3://b/x?a=1&token={}&b=2", "sk-{}"]
    forms += ["--set=model.api_key={}", '{{"password":"{}"}}']
    plain = [word.format(SECRET) for form in forms for word in form.split()]
    quoted = [f"-H 'Authorization: Bearer {SECRET}'", f"--password '{SECRET} {SECRET}'", f'{{"token": "{SECRET}"}}']
    kept = ["--max-tokens", "77", "--key", "--lr", "0.5"]
    machine.record(["true", *plain, " ".join(plain + quoted), "-H", f"Authorization: Bearer {SECRET}", *kept], *flags)
    strings = every_string(machine)
    assert "hunter2" not in strings
    assert " ".join(kept) in strings


@pytest.mark.parametrize("flags", [[], ["--keep-arguments"]])
def test_a_commands_values_are_kept_only_if_asked_for(machine, flags):
    (machine.folder / "data").mkdir()
    (machine.folder / "data" / "set").touch()
    command = [*machine.script("import os, fakecuda as c; c.init(); c.allocate(1); print(flush=True); os.read(0, 1)")]
    command += ["--model", "gpt2", "--lr", "0.5", "--in", "set"]
    shown = f"--model {'gpt2' if flags else '***'} --lr 0.5 --in set"
    in_data = ["sh", "-c", 'cd data; "$@"', "sh"]
    with machine.start("run", "-o", "out.gpuwhy", *flags, "--", *in_data, *command, stdin=subprocess.PIPE) as run:
        run.stdout.readline()
        assert shown in machine.gpuwhy("watch", "--duration", 0, *flags).stdout
        run.communicate()
    assert machine.report("out.gpuwhy")["processes"][0]["command"].endswith(shown)
    assert ("gpt2" in every_string(machine)) == bool(flags)
    assert ("gpt2" in machine.gpuwhy("nvprof", *flags, *command, input="").stderr) == bool(flags)


def test_no_source_leaves_out_the_text_and_keeps_the_place(machine):
    machine.record(machine.script(LOOP))
    assert "trade secret" in every_string(machine)
    where = machine.record(machine.script(LOOP), "--no-source")["findings"][0]["where"]
    assert (where["file"].endswith("program.py"), where["line"]) == (True, 5)
    assert "trade secret" not in every_string(machine)


def with_names(machine, *names):
    trace = Trace()
    for name in names * 5:
        with trace.inside("user_annotation", name):
            trace.kernel(name, 100)
            trace.now += 1000
    return trace.save(machine.folder / "t.json", host_name=names[0], deviceProperties=[{"id": 0, "name": names[0]}])


@pytest.mark.parametrize(
    "command",
    [["report", "--all"], ["diff", "--all", "t.json"], ["export", "--to", "csv"], ["report", "--range", "\x1b[2J"]],
    ids=lambda command: " ".join(command[:2]),
)
def test_a_name_cannot_command_the_terminal(machine, command):
    path = with_names(machine, "evil\x1b]0;title\x07\x1b[2J\x9b2J\rname")
    done = machine.gpuwhy(*command, path, status=int("--range" in command), text=False)
    shown = (done.stdout + done.stderr).decode()
    assert "evil" in shown
    assert not set(shown) & set("\x1b\x07\x9b\r")


def test_a_name_cannot_be_a_spreadsheets_formula(machine):
    names = ["=SUM(1,2)", "+1", "-1", "@A1", "\t=1", " =2"]
    table = machine.gpuwhy("export", "--to", "csv", with_names(machine, *names)).stdout
    assert {row["name"] for row in csv.DictReader(io.StringIO(table))} == {"'" + name.expandtabs(1) for name in names}


@pytest.mark.parametrize("table", ["--print-summary", "--print-gpu-trace", "--print-api-trace"])
def test_nvprofs_csv_has_no_formula_and_no_broken_row(machine, table):
    names = ['=HYPERLINK("x","y")', 'say "a",=1+1', "two\n=lines", "@A1"]
    text = machine.gpuwhy("nvprof", "--csv", table, "--log-file", "%1", "-i", with_names(machine, *names)).stdout
    rows = list(csv.reader(io.StringIO(text)))
    assert len(rows) == len(text.splitlines())
    cells = {cell for row in rows for cell in row if not cell.startswith("======== ")}
    assert not [cell for cell in cells if cell.strip().startswith(("=", "+", "-", "@"))]
    assert table == "--print-api-trace" or {"'" + names[0], names[1], "'@A1"} <= cells
