"""`gpuwhy report` and `gpuwhy demo`, on recordings from a real GPU."""

import json
import os
import pty
import re
import shutil
import subprocess
from pathlib import Path

import gpuwhy
import pytest

TESTS = Path(__file__).resolve().parents[1]
RECORDINGS = TESTS / "data" / "recordings"
FIELD = TESTS / "data" / "field"
CASES = [
    case for listing in sorted((TESTS / "gpu" / "cases").glob("*.json")) for case in json.loads(listing.read_text())
]

# No sample fell on the faulty line: it has none, or it runs for microseconds in all.
NO_LINE = {
    "launch_blocking",
    "fp32_matmul",
    "cpu_only",
    "small_grid",
    "one_stream",
    "crowded_cpu",
    "neighbour",
    "gil_hog",
}

# Recorded with the framework installed outside site-packages, so that its lines count as the user's.
FRAMEWORK_LINE = {"lightning_workers"}

# Reading a value back also slows JAX's dispatch, which the estimate leaves to `host-compute`.
UNDERESTIMATED = {"jax_readback"}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_a_known_fault_is_found(machine, case):
    report = machine.report(RECORDINGS / f"{case['name']}.gpuwhy")
    if "peak_bytes" in case:
        assert report["processes"][0]["peak_allocated_bytes"] == case["peak_bytes"]
        return
    causes = [finding["cause"] for finding in report["findings"]]
    expected = [cause for cause in (case["cause"], case.get("also")) if cause]
    assert causes[: max(len(expected), 1)] == expected
    for finding in report["findings"][:1]:
        assert case["name"] in NO_LINE | FRAMEWORK_LINE or finding["where"]["source"].endswith(" planted")
        if "saving" in case and case["name"] not in UNDERESTIMATED:
            assert finding["saving"] == pytest.approx(case["saving"], abs=0.15)


@pytest.mark.parametrize(
    ("name", "kind", "words"),
    [
        ("default_stream", "findings", "cudaMemsetAsync uses the legacy default stream"),
        ("sync_each_task", "findings", "waits in cudaStreamSynchronize after each task"),
        ("streams-event", "findings", "waits for an event"),
        ("streams-free", "findings", "cudaFree between the tasks"),
        ("streams-queues", "findings", "share a hardware queue"),
        ("streams-pageable", "notes", "pageable memory blocks the host"),
        ("streams-copy-engine", "notes", "share an engine"),
        ("streams-full", "notes", "fills the GPU"),
        ("streams-late", "notes", "only after the task before has ended"),
    ],
)
def test_the_rule_that_keeps_streams_apart_is_named(machine, name, kind, words):
    verdicts = machine.report(RECORDINGS / f"{name}.gpuwhy")[kind]
    assert words in next(verdict["evidence"] for verdict in verdicts if verdict["cause"] == "streams-serialized")


def test_windows_give_the_answer_of_a_full_trace(machine):
    windowed, full = (machine.report(RECORDINGS / f"{name}.gpuwhy") for name in ("auto-pipeline", "default_stream"))
    assert windowed["devices"][0]["traced_share"] < 0.9
    assert [finding["cause"] for finding in windowed["findings"]] == [finding["cause"] for finding in full["findings"]]
    assert windowed["findings"][0]["saving"] == pytest.approx(full["findings"][0]["saving"], abs=0.05)


def test_the_time_between_windows_is_not_idle(machine):
    report = machine.report(RECORDINGS / "auto-slow_loader.gpuwhy")
    assert [finding["cause"] for finding in report["findings"]] == ["input"]
    steady = report["devices"][0]["steady"]
    assert steady["span_ns"] < 0.5 * (steady["end_ns"] - steady["start_ns"])


def test_a_wait_for_the_gil_names_its_holder(machine):
    assert "at gil_hog.py:15" in machine.report(RECORDINGS / "gil_hog.gpuwhy")["findings"][0]["evidence"]


def test_a_rare_stall_shows_among_the_steps(machine):
    steps = machine.report(RECORDINGS / "fp32_conv_and_stall.gpuwhy")["devices"][0]["steps"]
    assert steps["slow_every"] == 100
    assert steps["slowest"][0]["cause"] == "host-wait"


def test_a_server_that_waits_for_requests_is_not_blamed(machine):
    idle = machine.report(RECORDINGS / "bursty_server.gpuwhy")["devices"][0]["steady"]["idle_ns"]
    assert max(idle, key=idle.get) == "no-work"


@pytest.mark.parametrize("path", sorted(RECORDINGS.glob("*.gpuwhy")), ids=lambda path: path.stem)
def test_the_text_fits_one_screen(machine, path):
    lines = machine.gpuwhy("report", path).stdout.splitlines()
    assert lines[0].startswith(("The job's", "GPU 0"))
    assert any(line.startswith("GPU 0") for line in lines[:12])
    assert len(lines) <= 44
    assert max(map(len, lines)) <= 100


def test_parts_of_a_recording_add_up(machine):
    path = RECORDINGS / "host_gap.gpuwhy"
    whole, before, after = (machine.report(path, *flags) for flags in ([], ["--to", "1"], ["--from", "1"]))
    assert before["duration_ns"] == 10**9
    assert before["devices"][0]["busy_ns"] > 0
    assert before["devices"][0]["busy_ns"] + after["devices"][0]["busy_ns"] == whole["devices"][0]["busy_ns"]
    assert machine.report(path, "--last", f"{after['duration_ns']}ns")["devices"] == after["devices"]


@pytest.mark.parametrize(
    ("flags", "words"), [(["--from", "1h"], "that part is empty"), (["--range", "x"], "no ranges")]
)
def test_a_part_that_is_not_there_is_refused(machine, flags, words):
    assert words in machine.gpuwhy("report", RECORDINGS / "host_gap.gpuwhy", *flags, status=1).stderr


@pytest.mark.parametrize(("variables", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_needs_a_terminal_and_consent(machine, variables, coloured):
    path = RECORDINGS / "host_gap.gpuwhy"
    ours, theirs = pty.openpty()
    env = {name: value for name, value in machine.env.items() if name != "NO_COLOR"} | {"TERM": "xterm"} | variables
    report = machine.start("report", path, stdout=theirs, env=env)
    first = os.read(ours, 200)
    report.kill()
    report.communicate()
    assert (b"\x1b[" in first) == coloured
    assert "\x1b" not in machine.gpuwhy("report", path, env=env).stdout


def test_a_copy_needs_neither_the_sources_nor_a_driver(machine):
    shutil.copy(RECORDINGS / "item_sync.gpuwhy", machine.folder / "copy")
    machine.install()
    assert ".item()" in machine.gpuwhy("report", "copy").stdout


def test_the_demo_needs_no_gpu_and_shows_phases_and_a_finding_on_busy_time(machine):
    machine.configure(gpus=0)
    text = machine.gpuwhy("demo").stdout
    assert "comes with gpuwhy" in text
    assert re.findall(r"^  (\w+) .* 3 times", text, re.MULTILINE) == ["train", "evaluate", "checkpoint"]
    assert "Attention writes its scores to memory" in text
    line = int(re.search(r"finetune.py:(\d+) in forward", text)[1])
    assert (TESTS.parent / "examples/finetune.py").read_text().splitlines()[line - 1].strip() in text
    machine.gpuwhy(*re.search(r"Its timeline: +gpuwhy (.*)", text)[1].split())
    assert (machine.folder / "demo.html").exists()


def test_a_compiled_models_backward_pass_is_its_own_though_later_steps_are_graphs(machine):
    device = machine.report(TESTS / "data/busy/reduce_overhead.gpuwhy")["devices"][0]
    backward = [row for row in device["operators"] if row["pass"] == "backward"]
    assert {(row["module"], row["where"]["function"]) for row in backward} == {("model", "forward")}
    assert sum(row["gpu_ns"] for row in device["operators"]) >= 0.95 * device["kernel_ns"]


def test_a_phase_alone_keeps_its_count_and_the_length_of_its_steps(machine):
    report = machine.report(TESTS / "data/phases/lightning_images.gpuwhy", "--range", "evaluate")
    assert [phase["count"] for phase in report["phases"] if phase["kind"] == "evaluate"] == [4]
    text = machine.gpuwhy("report", TESTS / "data/phases/lightning_images.gpuwhy", "--range", "evaluate").stdout
    assert re.search(r"slowest\s+takes\s+2\d\.\d\s+ms", text)


def test_a_program_with_no_operators_has_its_kernels_named_on_the_first_screen(machine):
    text = machine.gpuwhy("report", TESTS / "data/phases/tsunami.gpuwhy").stdout
    assert re.search(r"^  kernels  \w+ \d+%", text, re.MULTILINE)


def test_a_finding_has_its_remedy_for_programs_to_read(machine):
    remedy = machine.report(RECORDINGS / "slow_loader.gpuwhy")["findings"][0]["remedy"]
    assert remedy["name"] == "add-workers"
    assert remedy["parameters"]["framework"] == "pytorch"
    found = gpuwhy.load(RECORDINGS / "slow_loader.gpuwhy").findings[0]
    assert found.remedy == gpuwhy.Remedy(**remedy)
    assert f"num_workers={remedy['parameters']['workers']} or more" in found.advice


def test_tuning_for_each_new_shape_is_compiling_and_nothing_else(machine):
    report = machine.report(FIELD / "speech_frames.gpuwhy")
    (finding,) = report["findings"]
    assert (finding["cause"], finding["remedy"]["name"]) == ("compile", "pad-shapes")
    assert finding["saving"] == pytest.approx(0.984, abs=0.05)
    assert "cudnn.benchmark" in finding["advice"]
    assert {note.get("cause") for note in report["notes"]}.isdisjoint({"sync", "alloc", "host-compute"})


def test_running_a_compiled_graph_is_neither_compiling_nor_told_to_become_a_graph(machine):
    report = machine.report(FIELD / "decode_graph.gpuwhy")
    found = {each.get("cause"): each for each in report["findings"] + report["notes"]}
    assert "compile" not in found
    assert found["launch-bound"]["remedy"]["name"] == "graph-the-rest"
    assert found["launch-bound"]["where"]["function"] == "top_p"


def test_workers_that_are_forked_in_each_epoch_are_to_be_kept(machine):
    finding = machine.report(FIELD / "small_dataset.gpuwhy")["findings"][0]
    assert "its 8 workers anew" in finding["evidence"]
    assert "persistent_workers=True" in finding["advice"]
    assert "num_workers" not in finding["advice"]


def test_the_text_names_the_library_function_below_the_users_line(machine):
    assert "backend_compile_and_load" in machine.gpuwhy("report", RECORDINGS / "jax_recompile.gpuwhy").stdout


def test_the_command_and_python_give_a_long_recording_the_same_report(machine):
    settings = ["steps=400", "kernels=980", "stall_step=200"]
    subprocess.run([machine.build / "tests" / "synthesize", "long.gpuwhy", *settings], cwd=machine.folder, check=True)
    run = gpuwhy.load(machine.folder / "long.gpuwhy")
    report = machine.report("long.gpuwhy")
    assert report["devices"][0]["kernels"] == 400 * 980
    assert report["devices"][0]["steps"]["slow"] == 1
    assert report == run.report
    assert machine.report("long.gpuwhy", "--from", "2s", "--to", "12s") == run.select(start_s=2, end_s=12).report
