"""torch.profiler's traces, and what all importers share: gzip, pipes, cuts, refusals and progress."""

import gzip
import json
import os
import pty
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest
from torchtrace import PID, Trace, training

REAL_FILES = Path(__file__).resolve().parents[3] / "shared" / "files"
COUNTS = ("kernels", "copies", "memsets", "kernel_ns", "busy_ns", "span_ns")


def report_of(machine, content):
    (machine.folder / "trace").write_bytes(content if isinstance(content, bytes) else content.encode())
    return machine.report("trace")


def counts(report):
    return {key: report["devices"][0][key] for key in COUNTS}


def test_a_slow_loader_is_found_and_the_report_says_what_is_lacking(machine):
    report = report_of(machine, training().text(distributedInfo={"rank": 3}))
    device, [finding] = report["devices"][0], report["findings"]
    assert (device["name"], device["kernels"], device["copies"]) == ("NVIDIA H100", 24, 12)
    assert (device["kernel_ns"], device["busy_ns"]) == (36_000_000, 36_240_000)
    assert sum(device["idle_ns"].values()) == device["span_ns"] - device["busy_ns"]
    assert device["utilization_mean"] is None
    assert (finding["cause"], finding["saving"]) == ("input", pytest.approx(0.48, abs=0.03))
    assert (report["processes"][0]["pid"], report["processes"][0]["rank"]) == (PID, 3)
    assert "with_stack=True" in report["notices"][0]


def test_python_stacks_name_the_users_line(machine):
    where = report_of(machine, training(python=True).text())["findings"][0]["where"]
    assert (where["file"], where["line"], where["function"]) == ("train.py", 41, "__getitem__")


def test_a_healthy_program_has_no_finding(machine):
    assert report_of(machine, training(loading=10).text())["findings"] == []


def test_a_trace_of_few_steps_in_mid_run_has_no_start_up(machine):
    report = report_of(machine, training(steps=2).text())
    assert "startup" not in report["devices"][0]["idle_ns"]
    assert report["findings"][0]["cause"] == "input"
    assert "of each 6.04 ms step" in report["findings"][0]["evidence"]


def test_holes_in_the_gpus_work_are_not_blamed_on_the_host(machine):
    trace = training(loading=10)
    trace.events = [event for event in trace.events if "forward" not in event["name"]]
    report = report_of(machine, trace.text())
    assert report["findings"] == []
    assert "lacks the GPU work of 12 of its 24 launches" in report["notices"][0]
    assert "has lost some of the GPU's work" in report["devices"][0]["remarks"][0]


@pytest.mark.parametrize(("launches", "cause"), [(False, "host-compute"), (True, "unknown")])
def test_a_long_operator_computes_on_the_cpu_only_if_it_launches_nothing(machine, launches, cause):
    trace = Trace()
    for _ in range(12):
        with trace.inside("cpu_op", "aten::mul"):
            trace.now += 20_000
            if launches:
                trace.kernel("multiply", 100)
        trace.kernel("step", 1000)
    idle = report_of(machine, trace.text())["devices"][0]["idle_ns"]
    assert max(idle, key=idle.get) == cause


def several_gpus(pauses):
    """One after the other, each GPU runs kernels with its pause between them, which nothing explains."""
    trace = Trace()
    for gpu, pause in enumerate(pauses):
        for _ in range(12):
            trace.kernel("step", 1000)
            trace.events[-1]["args"]["device"] = gpu
            trace.now += pause
        trace.synchronize()
    return trace


@pytest.mark.parametrize(("pauses", "whose"), [((9000, 0, 9000), "GPU 0, GPU 2"), ((9000, 9000), "Every GPU")])
def test_a_note_on_several_gpus_is_said_once_and_names_them(machine, pauses, whose):
    text = " ".join(machine.gpuwhy("report", several_gpus(pauses).save(machine.folder / "trace")).stdout.split())
    assert re.findall(r"Note: ([^.]*)Much of the idle time", text) == [f"{whose}: "]


def test_unexplained_idle_time_is_no_all_clear(machine):
    text = machine.gpuwhy("report", several_gpus([9000]).save(machine.folder / "trace")).stdout
    assert "No verdict: for 88% of the time" in text
    assert "Note: Much of the idle time" in text


@pytest.mark.parametrize(
    "name", ["ncclDevKernel_AllReduce_Sum_f32_RING_LL", "void vllm::cross_device_reduce_1stage<2>()"]
)
def test_a_gpu_that_only_runs_collectives_is_not_called_healthy(machine, name):
    trace = Trace()
    for _ in range(12):
        trace.kernel(name, 1000)
        trace.events[-1]["args"]["grid"] = [16, 1, 1]
    assert "busy with collectives" in machine.gpuwhy("report", trace.save(machine.folder / "trace")).stdout


@pytest.mark.parametrize(
    ("name", "causes"),
    [
        ("nvprof/v100x4-nccl-v16.nvvp.gz", []),
        ("nvprof/gtx1080-hello-v10.nvvp.gz", []),
        ("torch/nccl-128rank-rank0.json.gz", ["comm"]),
        ("torch/h100-planted-slow_loader.json.gz", ["input"]),
    ],
)
def test_real_files_get_no_doubtful_finding(machine, name, causes):
    if not REAL_FILES.exists():
        pytest.skip("../shared/files is absent")
    assert [finding["cause"] for finding in machine.report(REAL_FILES / name)["findings"]] == causes


def test_old_names_and_any_order_give_the_same(machine):
    old = {"kernel": "Kernel", "gpu_memcpy": "Memcpy", "cuda_runtime": "Runtime"}
    events = training().events
    for event in events:
        event["tid"] = f"stream {event['tid']}" if event["pid"] == 0 else str(event["tid"])
        event["cat"] = old.get(event["cat"], "Operator")
    random.Random(1).shuffle(events)
    report, modern = report_of(machine, json.dumps(events, indent=1)), report_of(machine, training().text())
    assert counts(report) == counts(modern)
    assert report["devices"][0]["idle_ns"] == modern["devices"][0]["idle_ns"]


def test_times_since_the_epoch_keep_their_nanoseconds(machine):
    kernel = '{"ph":"X","cat":"kernel","name":"k","pid":0,"tid":7,"ts":%s,"dur":%s}'
    events = [kernel % ("1712345678901234.001", "0.002"), kernel % ("1712345678901234.010", "0")]
    events.append(kernel.replace("kernel", "cuda_profiler_range") % ("1712345678901235", "9"))
    device = report_of(machine, f"[{','.join(events)}]")["devices"][0]
    assert (device["kernels"], device["busy_ns"], device["span_ns"]) == (2, 2, 9)


def test_gzip_a_pipe_and_a_byte_order_mark_change_nothing(machine):
    text = training(steps=400).text()  # Several of the parser's batches.
    plain = report_of(machine, text)
    assert plain["devices"][0]["kernels"] == 800
    assert report_of(machine, gzip.compress(text.encode())) == plain
    assert report_of(machine, "\ufeff" + text) == plain
    assert json.loads(machine.gpuwhy("report", "--json", "/dev/stdin", input=text).stdout) == plain


def test_names_that_look_like_the_end_of_an_event_do_not_split_one(machine):
    trace = Trace()
    for number in range(1500):
        trace.kernel("lambda" + '{"a": [{}, {}]}, {' * (number % 20), 3)
    report = report_of(machine, trace.text())
    assert (report["devices"][0]["kernels"], report["losses"]) == (1500, {})


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_cut_trace_is_read_as_far_as_it_goes(machine, pack):
    whole = pack(training(steps=400).text().encode())
    report = report_of(machine, whole[: len(whole) // 2])
    assert 350 < report["devices"][0]["kernels"] < 450
    assert report["findings"][0]["cause"] == "input"
    assert "cut_file" in report["losses"]
    assert "cut short" in machine.gpuwhy("report", "trace").stdout


def test_one_bad_event_is_counted_and_spares_the_rest(machine):
    text = json.dumps({"traceEvents": training().events}, indent=1).replace('"dur": 2000', '"dur": ', 1)
    report = report_of(machine, text)
    assert (report["devices"][0]["kernels"], report["losses"]) == (23, {"unreadable_events": 1})


@pytest.mark.parametrize("unclosed", ['"other": [', '"other": {', '"grid": [1', '"grid": [[1]'])
def test_an_event_that_is_left_open_spares_those_before_it(machine, unclosed):
    events = training().text()[:-2]
    (machine.folder / "t.json").write_text(events + ', {"args": {' + unclosed + ', "a": {} {"b": 1}')
    assert machine.report("t.json")["devices"][0]["kernels"] == 24


def test_a_trace_with_no_gpu_activity_gets_no_verdict(machine):
    trace = Trace()
    trace.add("cpu_op", "aten::add", 10, 5)
    report = report_of(machine, trace.text())
    assert report["findings"] == []
    assert "ProfilerActivity.CUDA" in report["notices"][0]


def test_damage_anywhere_never_crashes(machine):
    dice, whole = random.Random(7), training(steps=5, python=True).text()
    for _ in range(60):
        text = whole
        for _ in range(6):
            at = dice.randrange(len(text))
            noise = dice.choice(["", '"', "}", "[", "-", "e99", "9" * 15, "null", "\\", "\0"])
            text = text[:at] + noise + text[at + dice.randrange(3) :]
        (machine.folder / "trace").write_text(text)
        process = machine.start("report", "--all", "trace")
        complaint = process.communicate()[1]
        assert process.returncode == 0 or complaint.startswith("gpuwhy: cannot read trace: it is"), text


def test_a_long_import_shows_progress_on_a_terminal(machine):
    spaces = gzip.compress(b" " * 10**7, 1) * 1000  # The lowest level stays within the limit on inflation.
    (machine.folder / "vast").write_bytes(gzip.compress(b'{"traceEvents": [') + spaces)
    outer, terminal = pty.openpty()
    with machine.start("report", "vast", stderr=terminal, env=machine.env | {"TERM": "xterm"}) as process:
        os.close(terminal)
        shown = os.read(outer, 100)
        process.kill()
    os.close(outer)
    assert re.match(rb"\rReading vast: \d+%", shown)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b'{"name": "package"}', "no event of torch.profiler's"),
        (b'// From the cluster\n{"traceEvents": []}', "something stands before its JSON"),
        (b'<?xml version="1.0"?>\n<session/>', "Visual Profiler session"),
        (b"name,time\nAda,10:00\n", "it is not a gpuwhy recording"),
    ],
)
def test_other_files_are_named_for_what_they_are(machine, content, cause):
    (machine.folder / "trace").write_bytes(content)
    assert cause in machine.gpuwhy("report", "trace", status=1).stderr


@pytest.mark.skipif(not REAL_FILES.is_dir(), reason="the folder of real files is absent")
@pytest.mark.parametrize("kind", ["torch/", "nsys/", "smi/"])
def test_real_files_give_their_reference_values(machine, kind):
    environment = os.environ | {"PATH": str(machine.executable.parent)}
    done = subprocess.run([sys.executable, REAL_FILES / "check.py", kind], env=environment, capture_output=True)
    assert done.returncode == 0, done.stdout.decode()
