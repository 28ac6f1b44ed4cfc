"""`gpuwhy capture` harms no job, however often it comes and wherever it is killed."""

import contextlib
import json
import os
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import PATIENCE, PROGRAMS, build, start

pytestmark = pytest.mark.gpu

# Only a job's first capture loads the tracer and hooks the driver, so each job is replaced after so many.
CAPTURES_OF_JOB = {"eager": 21, "graphs": 21, "jax": 21, "native": 3}
CAPTURES_OF_KIND = int(os.environ.get("GPUWHY_TEST_CAPTURES", "126"))
LANES = 2


def capture(pid, seconds):
    command = ["gpuwhy", "capture", str(pid), "--duration", str(seconds), "--json"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)


def visit_one_job(command, count):
    """How many of the captures had a trace. One more, at a random place among them, is killed."""
    traced, killed = 0, random.randrange(count)
    with start(command) as job, contextlib.ExitStack() as ending:
        ending.callback(job.kill)
        assert job.stdout.readline() == "ready\n"
        for number in range(count):
            if number == killed:
                with capture(job.pid, 10) as attempt:
                    time.sleep(random.choice([0.1, 0.8]) * random.random())
                    attempt.kill()
            report = json.loads(capture(job.pid, 0.8).communicate(timeout=PATIENCE)[0])
            traced += bool(report["devices"][0]["kernels"])
            assert job.poll() is None
        assert (job.communicate(timeout=PATIENCE)[0], job.returncode) == ("right\n", 0)
    return traced


@pytest.fixture(scope="module")
def visits(tmp_path_factory):
    native = build("endless", tmp_path_factory.mktemp("capture"))
    with contextlib.ExitStack() as stack:
        futures = {}
        for kind, count in CAPTURES_OF_JOB.items():
            command = [native] if kind == "native" else [sys.executable, PROGRAMS / "endless.py", kind]
            pool = stack.enter_context(ThreadPoolExecutor(LANES))
            futures[kind] = [pool.submit(visit_one_job, command, count) for _ in range(CAPTURES_OF_KIND // count)]
    return futures


@pytest.mark.parametrize("kind", CAPTURES_OF_JOB)
def test_no_crash_hang_or_changed_result(visits, kind):
    traced, made = sum(future.result() for future in visits[kind]), len(visits[kind]) * CAPTURES_OF_JOB[kind]
    print(f"{kind}: {made} captures of {len(visits[kind])} jobs, {traced} with a trace, and {len(visits[kind])} killed")
    assert traced >= 0.9 * made


def test_a_job_that_is_using_its_own_profiler_gets_what_it_gets_alone():
    assert visit_one_job([sys.executable, PROGRAMS / "endless.py", "profiled"], 2) == 0


HANGS = {
    "kernel": "torch.cuda._sleep(60 * 10**9); print(flush=True); torch.cuda.synchronize()",
    "host": "print(flush=True); import threading; threading.Event().wait()",
}


def test_a_hung_job_is_stalled_and_the_capture_ends(tmp_path):
    def verdict(name):
        (tmp_path / f"{name}.py").write_text(f"import torch; torch.ones(1).cuda()\n{HANGS[name]}\n")
        with start([sys.executable, tmp_path / f"{name}.py"]) as job, contextlib.ExitStack() as ending:
            ending.callback(job.kill)
            job.stdout.readline()
            finding = json.loads(capture(job.pid, 10).communicate(timeout=20)[0])["findings"][0]
        return finding["cause"], finding["where"]["line"]

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(verdict, HANGS)) == [("stalled", 2)] * len(HANGS)
