"""`--trace auto` past its opening, `capture`, and `--max-size`."""

import json
import time

import pytest

# Windows of about 250 calls, once a second.
BRIEF = ["--trace-first", "0.2", "--trace-every", "1", "--overhead", "0.125"]


def looping(machine, seconds, body, before=""):
    return machine.script(f"""
        import os, time, fakecuda as cuda
        cuda.init()
        {before}
        print("started", flush=True)
        end = time.monotonic() + {seconds}
        while time.monotonic() < end and not os.path.exists("stop"):
            {body}
        cuda.synchronize()
    """)


def test_windows_give_the_cause_and_the_peak_of_a_full_trace(machine):
    body = "cuda.launch('step', 100); cuda.synchronize(); time.sleep(0.002)"
    command = looping(machine, 6, body, "import atexit; atexit.register(lambda: cuda.free(cuda.allocate(1 << 30)))")
    report = machine.record(command, *BRIEF)
    device = report["devices"][0]
    assert 0.02 < device["traced_share"] < 0.9
    assert 0 <= device["overhead"] < 0.01
    assert sum(device["idle_ns"].values()) == device["span_ns"] - device["busy_ns"]
    assert report["findings"][0]["cause"] in ("host-wait", "cpu-starved")
    assert report["findings"][0]["where"]["source"] == body
    assert report["processes"][0]["peak_allocated_bytes"] == 1 << 30
    assert report["losses"] == {}


def test_work_that_was_queued_before_a_window_is_not_idle_time(machine):
    """One stream is always a third of a second behind, and the other never."""
    before = "slow, quick, start, done = cuda.stream(False), cuda.stream(False), time.monotonic(), 0"
    body = (
        "cuda.launch('slow', 2000, slow); cuda.launch('quick', 150, quick, blocks=1); done += 0.002; "
        "time.sleep(max(0, start + done - 0.33 - time.monotonic()))"
    )
    device = machine.record(
        looping(machine, 8, body, before), "--trace-first", "0.2", "--trace-every", "3", "--overhead", "0.12"
    )["devices"][0]
    assert device["traced_share"] < 0.9
    assert device["steady"]["busy_ns"] > 0.97 * device["steady"]["span_ns"]


def test_a_program_that_launches_little_is_always_traced(machine):
    command = looping(machine, 3, "cuda.launch('step', 20000); cuda.synchronize()")
    assert machine.record(command, *BRIEF)["devices"][0]["traced_share"] == 1


@pytest.mark.parametrize("whom", ["recorder", "program"])
def test_capture_traces_a_run_that_is_between_windows(machine, whom):
    command = looping(machine, 60, "cuda.launch('step', 100); time.sleep(0.002)", "print(os.getpid())")
    run = machine.start("run", "-o", "out.gpuwhy", "--trace-first", "0", "--overhead", "1e-9", "--", *command)
    pid = int(run.stdout.readline())
    time.sleep(2)
    captured = json.loads(
        machine.gpuwhy(
            "capture", run.pid if whom == "recorder" else pid, "--duration", "1.5", "--json", "-o", "part"
        ).stdout
    )
    (machine.folder / "stop").touch()
    run.communicate()
    assert run.returncode == 0
    assert machine.report("part")["devices"][0]["kernels"] >= captured["devices"][0]["kernels"] > 20
    assert captured["duration_ns"] == pytest.approx(1.5e9, rel=0.01)
    assert machine.report("out.gpuwhy")["devices"][0]["traced_share"] < 0.9


def test_max_size_keeps_the_newest_data_and_the_exact_peak(machine):
    command = machine.script("""
        import os, time, fakecuda as cuda
        cuda.init()
        cuda.allocate(1 << 30)
        cuda.launch("first", 10)
        for _ in range(700):
            for _ in range(45):
                cuda.launch("middle", 10)
            time.sleep(0.01)
        cuda.launch("last", 10)
        cuda.synchronize()
    """)
    run = machine.start("run", "-o", "out.gpuwhy", "--trace", "full", "--max-size", "150kB", "--", *command)
    while run.poll() is None:
        time.sleep(0.2)
    report = machine.report("out.gpuwhy")
    assert [path.name for path in machine.folder.glob("out.*")] == ["out.gpuwhy"]
    assert (machine.folder / "out.gpuwhy").stat().st_size <= 150_000
    assert {kernel["name"] for kernel in report["devices"][0]["top_kernels"]} == {"middle", "last"}
    assert any("--max-size" in notice for notice in report["notices"])
    assert report["processes"][0]["peak_allocated_bytes"] == 1 << 30


@pytest.mark.parametrize(
    "flag", ["--overhead=0", "--overhead=much", "--max-size=5", "--max-size=1XB", "--trace-every=1ms"]
)
def test_bad_budgets_are_refused(machine, flag):
    assert flag.split("=")[0] in machine.gpuwhy("run", flag, "--", "true", status=2).stderr
