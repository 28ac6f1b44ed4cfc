"""A recording survives what the program does to its folder, and no other gpuwhy writes over it."""

import stat
import subprocess
import time

import pytest
from torchtrace import training

PROGRAM = """
    import os, sys, time, fakecuda as cuda
    cuda.init()
    for step in range(2):
        cuda.launch("step", 100)
        cuda.synchronize()
        if step == 0:
            assert os.system(sys.argv[1]) == 0
            time.sleep(float(sys.argv[2]))
"""

# Where the recording of out/r.gpuwhy must end up.
HABITS = {
    "rm -r out": "r.gpuwhy",
    "rm -r out && mkdir out": "out/r.gpuwhy",
    "rm out/*": "out/r.gpuwhy",
    "mv out old": "old/r.gpuwhy",
    "mv out old && mkdir out": "old/r.gpuwhy",
    "echo mine > new && mv new out/r.gpuwhy": "out/r-2.gpuwhy",
}


@pytest.fixture
def temporary(machine, tmp_path_factory):
    (machine.folder / "out").mkdir()
    machine.env["TMPDIR"] = str(folder := tmp_path_factory.mktemp("t"))
    return folder


def wait_for(look):
    deadline = time.monotonic() + 60
    while not (seen := look()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return seen


@pytest.mark.parametrize("pause", [0, 1.5])
@pytest.mark.parametrize("habit", HABITS)
def test_a_recording_outlives_its_folder(machine, temporary, habit, pause):
    done = machine.gpuwhy("run", "-o", "out/r.gpuwhy", "--", *machine.script(PROGRAM), habit, pause, umask=0o027)
    path = machine.folder / HABITS[habit]
    report = machine.report(path)
    assert (report["devices"][0]["kernels"], report["losses"]) == (2, {})
    assert f"Recorded to {HABITS[habit] if HABITS[habit] == 'out/r.gpuwhy' else path} " in done.stderr
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    assert list(temporary.iterdir()) == []
    assert "mine" not in habit or (machine.folder / "out/r.gpuwhy").read_text() == "mine\n"


def test_with_the_current_folder_gone_it_stays_in_a_temporary_one(machine, temporary):
    done = machine.gpuwhy("run", "--", "rm", "-r", machine.folder)
    machine.folder.mkdir()
    assert f"The recording is in {temporary}/rm.gpuwhy" in done.stderr
    assert machine.report(temporary / "rm.gpuwhy")["losses"] == {}


def test_a_removed_recording_survives_a_kill(machine, temporary):
    with machine.start("run", "-o", "out/r.gpuwhy", "--", "sh", "-c", "rm -r out; cat", stdin=subprocess.PIPE) as run:
        wait_for(lambda: (temporary / "r.gpuwhy").exists() and (temporary / "r.gpuwhy").stat().st_size)
        run.kill()
    assert machine.report(temporary / "r.gpuwhy")["processes"]


def test_watch_keeps_its_recording_too(machine, temporary):
    with machine.start("watch", "-o", "out/w.gpuwhy") as watch:
        watch.stdout.readline()
        subprocess.run(["rm", "-r", machine.folder / "out"], check=True)
        watch.terminate()
        assert f"recorded to {machine.folder}/w.gpuwhy" in watch.communicate()[1]
    assert machine.report("w.gpuwhy")["devices"][0]["samples"] > 0


@pytest.mark.parametrize("first", [["run", "--", "sh", "-c", "echo; cat"], ["watch"]], ids=["run", "watch"])
def test_a_file_that_is_being_written_is_not_overwritten(machine, first):
    trace = training().save(machine.folder / "t.json")
    with machine.start(first[0], "-o", "r.gpuwhy", *first[1:], stdin=subprocess.PIPE) as writer:
        writer.stdout.readline()
        for status, *command in (
            (125, "run", "-o", "r.gpuwhy", "--force", "--", "touch", "ran"),
            (1, "watch", "-o", "r.gpuwhy", "--force", "--duration", 0),
            (1, "export", trace, "--to", "csv", "-o", "r.gpuwhy", "--force"),
            (4, "nvprof", "-f", "-o", "r.gpuwhy", "touch", "ran"),
        ):
            assert "still writing r.gpuwhy" in machine.gpuwhy(*command, status=status).stderr
        writer.terminate()
        writer.communicate()
    assert not (machine.folder / "ran").exists()
    assert machine.report("r.gpuwhy")["losses"] == {}


def test_a_finished_recording_is_synced(machine):
    (machine.folder / "sync.cpp").write_text("""
        #include <cerrno>
        extern "C" int fsync(int) { errno = EDQUOT; return -1; }
    """)
    subprocess.run(["c++", "-shared", "-fPIC", "-o", "sync.so", "sync.cpp"], cwd=machine.folder, check=True)
    machine.env["LD_PRELOAD"] = str(machine.folder / "sync.so")
    assert "Disk quota exceeded" in machine.gpuwhy("run", "--", "true").stderr
