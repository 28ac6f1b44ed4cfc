"""`gpuwhy diff`, on traces whose every time is known."""

import json

import pytest
from torchtrace import Trace, training


def diff(machine, before, after, *flags, status=0):
    before.save(machine.folder / "a.json")
    after.save(machine.folder / "b.json")
    return machine.gpuwhy("diff", "a.json", "b.json", *flags, status=status)


def figures(machine, before, after):
    return json.loads(diff(machine, before, after, "--json").stdout)


def growth(pair):
    return pair["b"] - pair["a"]


def test_figures_are_for_each_step_however_many_ran(machine):
    result = figures(machine, training(steps=10), training(steps=30, forward=1500, upload=2 << 20))
    [device] = result["devices"]
    assert device["basis"] == "step"
    assert growth(device["time_ns"]) == growth(device["busy_ns"]) == 500_000
    assert result["time_change"] == pytest.approx(500_000 / device["time_ns"]["a"], abs=1e-6)
    assert device["kernels"][0] == {
        "name": "void forward<float>(float*, int)",
        "count": {"a": 1, "b": 1},
        "time_ns": {"a": 1_000_000, "b": 1_500_000},
    }
    assert device["copies"][0]["name"] == "host to device, pinned"
    assert device["copies"][0]["bytes"] == {"a": 1 << 20, "b": 2 << 20}
    for side in "ab":
        idle = sum(pair[side] for pair in device["idle_ns"].values())
        assert device["busy_ns"][side] + idle == pytest.approx(device["time_ns"][side])


def test_a_fix_shows_as_a_cause_that_is_gone(machine):
    result = figures(machine, training(), training(loading=10))
    assert (result["findings_gone"], result["findings_new"]) == (["input"], [])
    assert growth(result["devices"][0]["idle_ns"]["input"]) == pytest.approx(-3_000_000, rel=0.02)
    text = diff(machine, training(), training(loading=10)).stdout
    assert "49.5% shorter" in text
    assert "idle: input" in text
    assert "Findings only in A: input" in text


def test_peak_memory_is_compared_and_unknown_is_not_zero(machine):
    before, after = training(), training()
    after.reserve(3 << 30)
    assert figures(machine, before, after)["peak_allocated_bytes"] == {"a": None, "b": 3 << 30}
    before.reserve(1 << 30)
    assert "+2.00 GiB" in diff(machine, before, after).stdout


@pytest.mark.parametrize(("forward", "status"), [(500, 0), (1000, 0), (1290, 0), (1320, 1)])
def test_fail_over(machine, forward, status):
    done = diff(machine, training(), training(forward=forward), "--fail-over", "5%", status=status)
    assert ("5.3% longer" in done.stderr) == (status == 1)


def test_work_with_no_steps_is_compared_whole(machine):
    before, after = Trace(), Trace()
    before.kernel("old", 1000)
    after.kernel("new", 3000)
    result = figures(machine, before, after)
    assert (result["devices"][0]["basis"], result["time_change"]) == ("whole", 2)
    assert [(kernel["name"], kernel["count"]) for kernel in result["devices"][0]["kernels"]] == [
        ("new", {"a": 0, "b": 1}),
        ("old", {"a": 1, "b": 0}),
    ]
    assert "repeating step" in result["remarks"][0]


def test_a_check_that_cannot_be_made_does_not_pass(machine):
    for name, percent in (("a.csv", 20), ("b.csv", 90)):
        (machine.folder / name).write_text("index, utilization.gpu [%]\n" + f"0, {percent} %\n" * 6)
    assert "+70%" in machine.gpuwhy("diff", "a.csv", "b.csv").stdout
    assert "needs a trace" in machine.gpuwhy("diff", "a.csv", "b.csv", "--fail-over", "5%", status=2).stderr
    assert "missing" in machine.gpuwhy("diff", "a.csv", "missing", "--fail-over", "5%", status=2).stderr
    assert "such as 5%" in machine.gpuwhy("diff", "a.csv", "b.csv", "--fail-over", "0.05", status=2).stderr


def test_recordings_of_our_own(machine):
    for name, launches in (("a.gpuwhy", 1), ("b.gpuwhy", 2)):
        program = f"""
            import fakecuda as cuda
            cuda.init()
            cuda.allocate({launches} << 20)
            for _ in range(20):
                cuda.launch("first", 300)
                for _ in range({launches}):
                    cuda.launch("_Z6secondv", 200)
                cuda.synchronize()
        """
        machine.gpuwhy("run", "-o", name, "--trace", "full", "--", *machine.script(program))
    result = json.loads(machine.gpuwhy("diff", "a.gpuwhy", "b.gpuwhy", "--json").stdout)
    kernel = result["devices"][0]["kernels"][0]
    assert (kernel["name"], kernel["count"]) == ("second()", {"a": 1, "b": 2})
    assert result["peak_allocated_bytes"] == {"a": 1 << 20, "b": 2 << 20}
