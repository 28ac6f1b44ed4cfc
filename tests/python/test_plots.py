"""Figures show the recording's own numbers, and never draw what is unknown as 0."""

import gpuwhy
import matplotlib
import numpy as np
import pytest
import snapshots
from matplotlib import pyplot

matplotlib.use("agg")

COLUMNS = "timestamp, index, utilization.gpu [%], power.draw [W], clocks_throttle_reasons.active"


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


@pytest.fixture
def log(tmp_path):
    """Two GPUs for a minute. The second is capped from 10 s to 30 s and hot from 20 s to 40 s. Ten seconds are lost."""
    rows = [
        f"2026/01/01 00:00:{second:02}.000, {gpu}, {50 + second // 2} %, {'[N/A]' if gpu == 0 else '250.5 W'}, "
        f"{gpu * (0x4 * (10 <= second < 30) + 0x20 * (20 <= second < 40)):#018x}"
        for second in (*range(45), *range(55, 60))
        for gpu in range(2)
    ]
    (tmp_path / "log.csv").write_text("\n".join([COLUMNS, *rows, ""]))
    return gpuwhy.load(tmp_path / "log.csv")


def legend(axes):
    return [text.get_text() for text in axes.get_legend().get_texts()]


def test_throttled_periods_are_shaded_and_named(log):
    (axes,) = log.plot("utilization").axes
    shaded = {shade.get_label(): shade.get_paths()[0].vertices[:, 0] for shade in axes.collections}
    assert [(min(times), max(times)) for times in shaded.values()] == [(10, 30), (20, 40)]
    assert legend(axes) == ["GPU 0", "GPU 1", *shaded]
    assert all(name.startswith("throttled: ") and name.endswith("(GPU 1)") for name in shaded)
    assert len(log.plot("utilization", device=0).axes[0].collections) == 0


def test_a_line_has_the_readings_and_breaks_where_there_are_none(log):
    (line,) = log.plot("utilization", device=1).axes[0].lines
    times, values = line.get_data()
    assert list(values[~np.isnan(values)]) == [50 + second // 2 for second in (*range(45), *range(55, 60))]
    assert list(times[np.isnan(values)]) == [55]


def test_only_panels_with_data_come_unasked_and_an_empty_one_says_so(log):
    assert [axes.get_ylabel() for axes in log.plot().axes] == ["Utilization (%)", "Power (W)"]
    for axes in log.plot("idle", "power", "nvlink", "clocks", device=0).axes:
        assert len(axes.lines) == 0
        assert axes.texts[0].get_text().endswith(".")


def test_a_wrong_request_names_what_there_is(log):
    with pytest.raises(ValueError, match="there are idle, utilization"):
        log.plot("utilisation")
    with pytest.raises(ValueError, match="has GPU 0, GPU 1"):
        log.plot(device=2)


def test_idle_time_by_cause_adds_up_to_the_report(python):
    python.machine.configure(gpus=2, first_visible=1)
    run = python.record("cuda.allocate(1 << 30); steps(40, pause=0.01); until_sampled(run, column='sm_active_pct')")
    figure = run.plot()
    figure.savefig(python.folder / "figure.pdf")
    panels = {axes.get_ylabel(): axes for axes in figure.axes}
    assert {"GPU time (%)", "Memory (GiB)", "Clock (MHz)", "Temperature (°C)", "PCIe (GB/s)"} < set(panels)
    assert figure.axes[0].get_title("left") == "GPU 1, Fake H100"
    assert "peak allocated, at least 1 GiB" in legend(panels["Memory (GiB)"])

    seconds = {}
    for patch in panels["GPU time (%)"].patches:
        top, edges, floor = patch.get_data()
        seconds[patch.get_label().split()[0]] = np.sum((top - floor) / 100 * np.diff(edges))
    device = run.report["devices"][1]
    assert seconds["busy"] == pytest.approx(device["busy_ns"] / 1e9)
    assert seconds["host-wait"] == pytest.approx(device["idle_ns"]["host-wait"] / 1e9)
    assert sum(seconds.values()) == pytest.approx(device["span_ns"] / 1e9)


def test_time_without_a_trace_is_named(python):
    run = python.record("time.sleep(1); cuda.init(); steps()", before="")
    (hole,) = [each for each in run.plot("idle").axes[0].collections if each.get_label() == "not traced"]
    times = hole.get_paths()[0].vertices[:, 0]
    assert min(times) == 0
    assert 1 <= max(times) <= run.kernels["start_ns"][0] / 1e9


def test_nvlink_has_a_plot_and_a_table(python):
    python.machine.configure(gpus=2, gpm=0, nvlinks=4, nvlink_tx=2 * 10**9, nvlink_rx=10**9)
    run = python.record("steps(); until_sampled(run, column='nvlink_tx_bytes_per_s')")
    (axes,) = run.plot("nvlink", device=0).axes
    rates = {line.get_label(): np.nanmedian(line.get_ydata()) for line in axes.lines}
    assert rates == pytest.approx({"into the GPU": 4, "out": 8}, 0.1)
    assert legend(run.plot("nvlink", device=[0, 1]).axes[0]) == ["GPU 0", "GPU 1", "into the GPU", "out"]
    counters = run.nvlink.to_pandas().query("device == 0").groupby("link").tx_bytes
    assert (counters.last() - counters.first()).sum() == run.report["devices"][0]["nvlink_tx_bytes"]


def test_live_tensors_are_stacked_by_part_and_have_tables(tmp_path):
    (tmp_path / "snapshot.pickle").write_bytes(snapshots.training().dumps())
    run = gpuwhy.load(tmp_path / "snapshot.pickle")
    (axes,) = run.plot("tensors").axes
    tops = {
        patch.get_label(): patch.get_data().values[len(patch.get_data().values) // 2 :].max() * 1024
        for patch in axes.patches
    }
    assert (tops["weights"], tops["optimizer"], tops["activations"]) == (100, 300, 1000)
    assert max(run.memory["most_bytes"]) == sum(run.memory_holders["bytes"]) == 1000 * snapshots.MIB
    assert (run.memory_holders["part"][0], run.memory_holders["line"][0]) == ("activations", 10)
