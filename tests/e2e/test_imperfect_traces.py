"""Traces with other white space, broken values, lost events and clocks that disagree."""

import json

import pytest
from torchtrace import H100, Trace, training

RANK = {"distributedInfo": {"backend": "nccl", "rank": 3, "world_size": 4}}


def report_of(machine, text):
    (machine.folder / "trace").write_bytes(text.encode(errors="surrogateescape"))
    return machine.report("trace")


def causes(report):
    return [finding["cause"] for finding in report["findings"]]


@pytest.mark.parametrize(("indent", "line_end"), [(2, "\r\n"), ("\t", "\n"), ("\t", "\r")])
def test_white_space_changes_nothing(machine, indent, line_end):
    text = training().text(**RANK)
    clean = report_of(machine, text)
    assert (clean["devices"][0]["name"], clean["processes"][0]["rank"]) == (H100["name"], 3)
    assert report_of(machine, json.dumps(json.loads(text), indent=indent).replace("\n", line_end)) == clean


@pytest.mark.parametrize("number", [float, str])
def test_the_spelling_of_whole_numbers_changes_nothing(machine, number):
    text = training().text(**RANK)
    assert report_of(machine, json.dumps(json.loads(text, parse_int=number))) == report_of(machine, text)


BROKEN = [
    "",
    "-nan",
    "default pg",
    '"a "b" c"',
    '"a"b"',
    '"C:\\data\\"',
    '"a\nb"',
    '"\udcff"',
    "[0, 1, ...",
    "[1]]",
    "{",
]


@pytest.mark.parametrize("value", BROKEN)
@pytest.mark.parametrize("layout", [{}, {"indent": 1}, {"sort_keys": True}])
def test_a_broken_argument_costs_nothing_else(machine, value, layout):
    trace = training()
    for place, event in enumerate(trace.events[:-1]):
        group = {"Group": "BROKEN"}
        event["args"] = group | event["args"] if place % 2 else event["args"] | group
    text = json.dumps(json.loads(trace.text(**RANK)), **layout)
    assert report_of(machine, text.replace('"BROKEN"', value)) == report_of(machine, text)


def test_a_broken_property_spares_the_gpu_and_the_rank(machine):
    text = training().text(deviceProperties=[{"new": "BROKEN"} | H100], distributedInfo={"pg": "BROKEN", "rank": 3})
    assert report_of(machine, text.replace('"BROKEN"', "")) == report_of(machine, text)


def test_a_quote_in_a_name_stays_in_it(machine):
    text = training().text()
    assert report_of(machine, text.replace("backward", 'back"ward')) == report_of(
        machine, text.replace("backward", 'back\\"ward')
    )


def overlapped(pause=0):
    """The host computes while a long kernel runs, and for `pause` after it."""
    trace = Trace()
    for _ in range(20):
        trace.kernel("short", 1000)
        trace.kernel("long", 4000)
        with trace.inside("cpu_op", "aten::sort"):
            trace.now += 4500
        trace.synchronize()
        with trace.inside("user_annotation", "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"):
            trace.now += pause
    return trace


def lose(trace, name, how):
    for event in [event for event in trace.events if event["name"] == name]:
        if how == "dropped":
            trace.events.remove(event)
        else:
            event[how] = None
    return trace.text()


@pytest.mark.parametrize("how", ["dropped", "ts", "dur"])
def test_the_time_of_lost_kernels_is_not_judged(machine, how):
    report = report_of(machine, lose(overlapped(), "long", how))
    assert report["findings"] == []
    assert report["devices"][0]["idle_ns"]["unknown"] == pytest.approx(19 * 4_000_000, rel=0.01)
    assert report["losses"] == ({} if how == "dropped" else {"unreadable_events": 20})
    assert "No verdict" in machine.gpuwhy("report", "trace").stdout


def test_lost_kernels_neither_hide_nor_swell_a_cause_beside_them(machine):
    [whole] = report_of(machine, overlapped(5000).text())["findings"]
    [holed] = report_of(machine, lose(overlapped(5000), "long", "dropped"))["findings"]
    assert (whole["cause"], holed["cause"]) == ("input", "input")
    assert holed["saving"] == pytest.approx(whole["saving"], abs=0.03)


def test_where_launches_are_lost_with_their_kernels_no_gap_is_judged(machine):
    trace = overlapped()
    lost = {event["args"]["correlation"] for event in trace.events if event["name"] == "long"}
    for event in trace.events:
        if event["args"].get("correlation") in lost:
            event["ts"] = None
    assert causes(report_of(machine, trace.text())) == []


def test_a_rank_that_lost_its_collectives_is_no_straggler(machine):
    """Each rank in turn is late, and the others wait for it."""
    for rank in range(4):
        trace = Trace()
        for step in range(60):
            late = 2000 if step % 4 == rank else 0
            trace.kernel("layer", 1000 + late)
            trace.kernel("ncclDevKernel_AllReduce_Sum_f32_RING_LL", 2500 - late)
            if rank == 1 and step % 5:
                trace.events.pop()
            trace.synchronize()
        trace.save(machine.folder / f"{rank}.json", distributedInfo={"rank": rank, "world_size": 4})
    assert causes(machine.report(*(f"{rank}.json" for rank in range(4)))) == ["comm"]


def test_launches_into_a_graph_have_lost_nothing(machine):
    trace = Trace()
    for _ in range(12):
        for name in ("cudaStreamBeginCapture", "cudaLaunchKernel", "cudaStreamEndCapture"):
            trace.call(name)
        with trace.inside("cpu_op", "aten::sort"):
            trace.now += 4000
        trace.kernel("step", 1000)
    report = report_of(machine, trace.text())
    assert causes(report) == ["host-compute"]
    assert "lacks the GPU work" not in " ".join(report["notices"])


def skewed(trace, offset, drift=0.0):
    for event in trace.events:
        if event["pid"] == 0:
            event["ts"] += offset + round(event["ts"] * drift)
    return trace.text()


@pytest.mark.parametrize("offset", [-60, -3000, -5_000_000, 400, 3000])
def test_a_gpu_clock_that_is_off_gives_the_same_verdict(machine, offset):
    clean, report = (report_of(machine, skewed(training(steps=30), by)) for by in (0, offset))
    assert causes(report) == causes(clean) == ["input"]
    assert report["findings"][0]["saving"] == pytest.approx(clean["findings"][0]["saving"], abs=0.01)
    assert report["devices"][0]["span_ns"] == clean["devices"][0]["span_ns"]
    assert "launch-blocking" not in report["devices"][0]["idle_ns"]
    assert ["clock disagrees" in " ".join(each["notices"]) for each in (clean, report)] == [False, True]


@pytest.mark.parametrize("drift", [-0.002, 0.002])
def test_clocks_that_drift_give_the_same_verdict(machine, drift):
    report = report_of(machine, skewed(training(steps=400), 0, drift))
    assert causes(report) == ["input"]
    assert report["devices"][0]["idle_ns"].get("unknown", 0) < report["devices"][0]["span_ns"] / 100


def test_one_wrong_time_moves_no_other(machine):
    trace = training()
    for event in trace.events:
        event["ts"] += 10_000_000
    next(event for event in trace.events if event["name"] == "backward")["ts"] = 0
    assert "clock disagrees" not in " ".join(report_of(machine, trace.text())["notices"])


@pytest.mark.parametrize("offset", [0, -3000])
def test_launches_that_do_block_are_still_found(machine, offset):
    trace = Trace()
    for _ in range(60):
        trace.kernel("step", 100)
        trace.events[-2]["dur"] += 105
        trace.now += 105 + 60
    assert causes(report_of(machine, skewed(trace, offset)))[0] == "launch-blocking"
