"""However a run on a real GPU ends, its file opens, is nearly whole, and says what it lacks."""

import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import PATIENCE, PLAIN, build, gist, outcome, recording, report, start
from test_survival import ENDINGS, KILLS

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build("habits", tmp_path_factory.mktemp("endings"))


def test_kills_at_random_moments(program, tmp_path):
    import gpuwhy

    def kill(seed):
        whom, number, words = list(ENDINGS.values())[seed % len(ENDINGS)]
        path = tmp_path / f"{seed}.gpuwhy"
        command = [
            *recording(path),
            "sh",
            "-c",
            'echo $$; ulimit -c 0; exec env --default-signal "$0" endless',
            program,
        ]
        with start(command, start_new_session=True, env=os.environ | {"TMPDIR": str(tmp_path)}) as run:
            pid = int(run.stdout.readline())
            began = time.monotonic()  # Just after the recording did.
            assert run.stdout.readline() == "100\n"
            time.sleep(pause := random.Random(seed).uniform(0, 4))
            killed = time.monotonic() - began
            os.kill({"program": pid, "recorder": run.pid, "group": -run.pid}[whom], number)
            run.wait(PATIENCE)
            run.communicate(timeout=PATIENCE)
        found = report(path)
        assert run.returncode == -number
        assert words in str(found)
        assert found["losses"].keys() & {"trace_lost_ns", "last_seconds"}
        assert "damaged_chunks" not in found["losses"]
        assert pause < 3 or found["devices"][0]["kernels"] >= 100
        return killed - max(gpuwhy.load(path).samples["time_ns"], default=0) / 1e9

    with ThreadPoolExecutor(8) as pool:
        lacking = max(pool.map(kill, range(KILLS)))
    print(f"{KILLS} kills: the most that a file lacked was {lacking:.2f} s of samples")
    assert lacking <= 2


def test_running_out_of_memory_leaves_a_whole_file(program, tmp_path):
    path = tmp_path / "out.gpuwhy"
    assert outcome([*recording(path), program, "greed"]) == ("100\n", 1)
    found = report(path)
    assert (found["devices"][0]["kernels"], found["losses"]) == (100, {})
    assert found["findings"][0]["cause"] == "out-of-memory"


def test_a_hung_kernel_leaves_what_came_before_it_and_a_long_queue_loses_nothing(program, tmp_path):
    """In both, CUPTI withholds its buffer all along. The kernel that hangs is whole once it has ended."""
    path, slow_path = tmp_path / "hung.gpuwhy", tmp_path / "slow.gpuwhy"
    with start([*recording(slow_path), program, "queue"]) as slow, start([*recording(path), program, "hang"]) as run:
        time.sleep(8)
        during = gist(path)
        time.sleep(18)
        assert (run.communicate(timeout=PATIENCE)[0], run.returncode) == ("199\n299\n", 5)
        assert (slow.communicate(timeout=PATIENCE)[0], slow.returncode) == PLAIN
    after = gist(path)
    assert (sum(gist(slow_path)["kernels"].values()), gist(slow_path)["losses"]) == (300, {})
    assert (during["kernels"].get("count()"), after["kernels"].get("count()")) == (99, 299), (during, after)
    assert after["losses"] == {}
    assert report(path)["devices"][0]["kernel_ns"] > 20e9
