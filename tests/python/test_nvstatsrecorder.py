"""gpuwhy.nvstatsrecorder beside the published package, on the same fake driver."""

import inspect
import json
import math
import statistics

import pytest
from gpuwhy.nvstatsrecorder import recorders as ours

# The published package compares with `is not "None"`, and imports a package that has been renamed.
pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::FutureWarning")

PROGRAM = """
    import json
    from {prefix}nvstatsrecorder.recorders import NVStatsRecorder
    cuda.init()
    cuda.allocate(8 << 30)
    recorder = NVStatsRecorder({arguments})
    assert recorder.start(interval=0.1) is recorder
    until(lambda: len(recorder.get_data()["time_history"]) >= 6)
    recorder.stop()
    recorder.summary()
    print(json.dumps(recorder.get_data()))
"""


def run(python, prefix="gpuwhy.", arguments="gpu_index=0", more=""):
    """The lines that the program prints, and its data."""
    *lines, data = python.run(PROGRAM.format(prefix=prefix, arguments=arguments) + more).stdout.splitlines()
    return lines, json.loads(data)


def test_the_same_program_gives_the_same_data(python):
    python.machine.configure(max_pcie_generation=4, gpm=0, sm_clock=990, clock_reasons=4)
    their_lines, theirs = run(python, prefix="")
    our_lines, data = run(python)

    assert list(data) == list(theirs)
    assert json.dumps(data.pop("device_data")) == json.dumps(theirs.pop("device_data"))
    assert data.pop("throttle_reasons")[0] == theirs.pop("throttle_reasons")[0] == ["SwPowerCap", 0]
    assert data.pop("tensor_util_history") == theirs.pop("tensor_util_history") == []
    times, _ = data.pop("time_history"), theirs.pop("time_history")
    assert times[:5] == pytest.approx([0.1, 0.2, 0.3, 0.4, 0.5])
    for key, values in data.items():
        assert values == pytest.approx([theirs[key][0]] * len(times)), key
        assert type(values[0]) is type(theirs[key][0])
    assert our_lines == list(dict.fromkeys(their_lines))
    assert python.files() == []


def test_the_arguments_are_the_same():
    from nvstatsrecorder import recorders as theirs

    def arguments(function):
        return [(name, each.default) for name, each in inspect.signature(function).parameters.items()]

    for name in ("NVStatsRecorder", "NVLinkStatsRecorder"):
        methods = dict(inspect.getmembers(getattr(theirs, name), inspect.isfunction))
        for method in ["__init__", *(method for method in methods if method[0] != "_")]:
            assert arguments(getattr(getattr(ours, name), method)) == arguments(methods[method])


def test_every_reason_has_the_same_name_and_they_can_come_at_once(python):
    python.machine.configure(clock_reasons=0x11FF)
    theirs = python.run("""
        import json, nvstatsrecorder.recorders
        print(json.dumps(nvstatsrecorder.recorders.NVStatsRecorder().throttle_reason_map))
    """).stdout.splitlines()[-1]
    names = [json.loads(theirs)[str(1 << bit)] for bit in range(9)]
    assert [name for name, start in run(python)[1]["throttle_reasons"] if start == 0.2] == [*names, "Reason0x1000"]


def test_pcie_5_an_idle_gpu_and_tensor_activity_without_dcgm(python):
    python.machine.configure(utilization=0, gpm5=37, gpm20=20_000, gpm21=10_000)
    more = "    assert 'secret' not in repr(vars(recorder))"
    lines, data = run(python, arguments="tensor_util=True, sudo_password='secret'", more=more)
    assert data["device_data"]["max_pcie_bandwidth"] == 16 * 3_938_000
    assert data["pcie_txrx"][-1] == pytest.approx(100 * 30_000 * 1024 / (16 * 3_938_000))
    assert set(data["tensor_util_history"]) == {37}
    assert {"SM Util | 0 | 0 | n/a", "Tensor  | 37.0 | 37.0 | 37.0"} <= set(lines)


def test_what_the_driver_does_not_give_is_nan(python):
    python.machine.configure(gpm=0, power=-3, pcie_kib=-3, max_pcie_generation=-3)
    lines, data = run(python, arguments="tensor_util=True")
    assert all(map(math.isnan, data["pwr_history"] + data["pcie_txrx"] + data["tensor_util_history"]))
    assert data["device_data"]["max_pcie_bandwidth"] == -1
    assert "Power   | n/a | n/a | n/a" in lines


def test_the_charts_are_saved_even_with_too_little_to_smooth(python):
    python.machine.configure(clock_reasons=0x24)
    python.run("""
        from matplotlib import pyplot
        from gpuwhy.nvstatsrecorder.recorders import NVStatsRecorder

        def legend():
            return [text.get_text() for text in pyplot.gca().get_legend().get_texts()]

        recorder = NVStatsRecorder()
        recorder.plot_gpu_util(outpath="empty.png")
        recorder.start(interval=0.1)
        until(lambda: len(recorder.time_history) >= 3)
        recorder.stop()
        recorder.plot_gpu_util(smooth=1000, outpath="util.png")
        assert {"SM Util", "Power", "SwPowerCap", "SwThermalSlowdown"} <= set(legend())
        recorder.plot_gpu_temp(outpath="temp.png")
        assert {"Temperature", "Slowdown Temp", "Max Temp"} <= set(legend())
    """)
    assert len(list(python.folder.glob("*.png"))) == 3


def test_a_gpu_that_does_not_exist_is_named(python):
    done = python.run("from gpuwhy.nvstatsrecorder.recorders import *; NVStatsRecorder(3)", status=1)
    assert "there is no GPU 3: the driver shows 1" in done.stderr


def test_nvlink_traffic_has_the_same_unit(python):
    from nvstatsrecorder.recorders import NVLinkStatsRecorder

    # The published package reads this from nvidia-smi, as root. Only its parser is run, on one second of two links.
    links = "".join(f"Link {link}: Rx0: 1000000 KBytes, Tx0: 3000000 KBytes\n" for link in range(2))
    theirs = NVLinkStatsRecorder("", [0, 2])._parse_nvlink_output(f"GPU 0\n{links}GPU 1\n{links}GPU 2\n{links}", 1)

    python.machine.configure(gpus=3, gpm=0, nvlinks=2, nvlink_rx=1_024_000_000, nvlink_tx=3_072_000_000)
    done = python.run("""
        import json
        from matplotlib import pyplot
        from gpuwhy.nvstatsrecorder.recorders import NVLinkStatsRecorder
        recorder = NVLinkStatsRecorder("secret", [0, 2]).start(interval=0.5)
        until(lambda: len(recorder.time_history) >= 7)
        recorder.stop()
        recorder.plot_nvlink_traffic(outpath="links.png")
        assert [text.get_text() for text in pyplot.gca().get_legend().get_texts()] == ["GPU0", "GPU2"]
        assert list(recorder.get_data()) == ["time_history", "nvlink_history"]
        print(json.dumps(recorder.nvlink_history))
    """)
    history = json.loads(done.stdout)
    assert {gpu: statistics.median(entry[gpu] for entry in history) for gpu in history[0]} == pytest.approx(theirs, 0.1)
