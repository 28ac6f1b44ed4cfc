"""The recorder's threads, under ThreadSanitizer."""

import shutil
import subprocess

import pytest


def test_the_recorder_has_no_race(machine):
    built = machine.build.parent / "tsan" / "tests" / "record_only"
    if not built.exists():
        pytest.skip("`./dev test` builds the recorder with ThreadSanitizer")
    (machine.folder / "bin").mkdir()
    (machine.folder / "lib").symlink_to(machine.build / "lib")
    recorder = shutil.copy(built, machine.folder / "bin")
    machine.configure(gpus=2)
    python = machine.script("""
        import multiprocessing, time, fakecuda as cuda
        cuda.init()
        for _ in range(4):
            with multiprocessing.get_context("fork").Pool(2) as workers:
                for _ in workers.imap(time.sleep, [0.01] * 150):
                    cuda.launch("step", 100)
                    cuda.free(cuda.allocate(1024))
    """)
    both = ["sh", "-c", '"$0" sleep 300 & "$@"; wait', machine.programs / "native_loop", *python]
    # ThreadSanitizer cannot start where addresses are as random as newer kernels make them.
    fixed = ["setarch", "-R"] if subprocess.run(["setarch", "-R", "true"]).returncode == 0 else []
    done = subprocess.run(
        [*fixed, recorder, "out.gpuwhy", *both], cwd=machine.folder, env=machine.env, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    report = machine.report("out.gpuwhy")
    assert report["devices"][0]["samples"] > 0
    assert any("native_loop" in process["command"] for process in report["processes"])
