"""Running out of memory, on the fake driver and in recordings from a real GPU, and PyTorch's memory snapshots."""

import json
import pickle
from pathlib import Path

import pytest
from snapshots import IN_MODULE, MIB, Snapshot, training

GIB = 2**30
TESTS = Path(__file__).resolve().parents[1]
DATA = TESTS / "data" / "memory"

# Their recordings are large.
LEFT_OUT = {"code_completion", "ticket_router"}


def recorded(group):
    cases = json.loads((TESTS / "gpu" / "memory" / "cases.json").read_text())[group]
    return [case for case in cases if case["name"] not in LEFT_OUT]


def first_finding(machine, body, status=1):
    command = machine.script("import time, fakecuda as cuda\ncuda.init()\n" + body)
    machine.gpuwhy("run", "-o", "out.gpuwhy", "--", *command, status=status)
    first = machine.report("out.gpuwhy")["findings"][0]
    assert first["cause"] == "out-of-memory"
    return first


@pytest.mark.parametrize(
    ("kind", "others", "body"),
    [
        ("too-large", 0, f"cuda.allocate({50 * GIB})\ncuda.allocate({40 * GIB})"),
        ("other-process", 70 * GIB, f"cuda.allocate({20 * GIB})"),
        ("too-large", 30 * GIB, f"cuda.allocate({100 * GIB})"),
        ("growth", 0, f"while True:\n cuda.allocate({GIB}); cuda.launch('work', 2000); cuda.synchronize()"),
    ],
)
def test_the_way_of_running_out_is_told(machine, kind, others, body):
    machine.configure(others=others)
    assert first_finding(machine, body)["remedy"]["parameters"]["kind"] == kind


@pytest.mark.parametrize("case", recorded("failures"), ids=lambda case: case["name"])
def test_real_programs_get_their_cause_kind_and_line(machine, case):
    """They shared a GPU that had room, so that only one of them may blame another process."""
    findings = machine.report(DATA / f"{case['name']}.gpuwhy")["findings"]
    assert [each["cause"] for each in findings if "memory" in each["cause"]] == [case["cause"]] * bool(case["cause"])
    if case["cause"]:
        assert findings[0]["remedy"]["parameters"].get("kind", "growth") == case["kind"]
        assert findings[0]["where"]["line"] in case["lines"]


def test_jax_is_seen_to_have_grown_though_it_waits_before_it_fails(machine):
    first = machine.report(DATA / "jax_list.gpuwhy")["findings"][0]
    assert (first["remedy"]["parameters"]["kind"], first["where"]["source"][:11]) == ("growth", "kept.append")


def report_of(machine, data):
    (machine.folder / "snapshot.pickle").write_bytes(data)
    return machine.report("snapshot.pickle")


@pytest.mark.parametrize(("protocol", "last"), [(2, None), (4, None), (5, None), (4, 50)])
def test_a_snapshot_gives_the_peak_its_parts_and_lines_also_from_the_last_actions_alone(machine, protocol, last):
    report = report_of(machine, training().dumps(protocol, last))
    [process] = report["processes"]
    assert process["framework_peak_bytes"] == 1000 * MIB
    parts = {"weights": 100, "optimizer": 200, "gradients": 100, "activations": 600, "other": 0, "cached": 0}
    assert process["memory_parts"] == {name: size * MIB for name, size in parts.items()} | {"outside": None}
    assert (process["peak_lines"][0]["where"]["line"], process["peak_lines"][0]["bytes"]) == (10, 600 * MIB)
    assert (report["findings"], process["batch_factor"]) == ([], None)
    assert "live tensors peak at 1000 MiB" in machine.gpuwhy("report", "snapshot.pickle").stdout


def test_a_snapshot_with_no_actions_gives_what_was_live(machine):
    [process] = report_of(machine, training().dumps(last=0))["processes"]
    assert (process["memory_parts"]["weights"], process["memory_parts"]["optimizer"]) == (100 * MIB, 200 * MIB)


def test_a_cache_with_enough_free_bytes_is_fragmented(machine):
    snapshot = training()
    snapshot.act("oom", 400 * MIB, 20, device_free=MIB)
    data = pickle.loads(snapshot.dumps())
    data["segments"][0]["total_size"] += 500 * MIB
    first = report_of(machine, pickle.dumps(data))["findings"][0]
    assert (first["remedy"]["name"], first["where"]["line"]) == ("expand-segments", 20)


def test_a_failure_that_the_same_call_gets_over_is_none(machine):
    snapshot = Snapshot()
    snapshot.act("oom", GIB, 10, IN_MODULE, device_free=MIB)
    snapshot.allocate(MIB, 10, IN_MODULE)
    assert report_of(machine, snapshot.dumps())["findings"] == []


class Marker:
    def __reduce__(self):
        return open, ("made-by-the-pickle", "w")


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (pickle.dumps({"segments": [Marker()]}), "Nothing in it was run"),
        (pickle.dumps({"loss": [1, 2]}), "no memory snapshot"),
        (pickle.dumps({"segments": [], "device_traces": [[]]}), "held no memory"),
        (training().dumps()[:2000], "cut short"),
    ],
    ids=["objects", "other data", "empty", "cut"],
)
def test_any_other_pickle_is_refused_with_the_reason(machine, data, words):
    (machine.folder / "other.pickle").write_bytes(data)
    assert words in machine.gpuwhy("report", "other.pickle", status=1).stderr
    assert [path.name for path in machine.folder.iterdir()] == ["other.pickle"]


def test_diff_cannot_pass_on_memory_that_it_does_not_know(machine):
    machine.record(machine.script("import fakecuda, time\nfakecuda.init()\ntime.sleep(0.5)"), "--trace", "off")
    done = machine.gpuwhy("diff", "out.gpuwhy", "out.gpuwhy", "--fail-memory-over", "5%", status=2)
    assert "cannot compare" in done.stderr


@pytest.mark.parametrize("case", recorded("batches"), ids=lambda case: case["name"])
def test_the_batch_that_fits_is_just_below_the_largest_that_ran(machine, case):
    [process] = machine.report(DATA / f"{case['name']}.gpuwhy")["processes"]
    assert 0.9 <= int(process["batch_factor"] * case["batch"]) / case["largest_on_h200"] <= 1
