"""The page's tree of modules, roofline plot, table of operators and chart of memory, in a real Chromium."""

import math
import re

import pytest
import snapshots
from networks import ACTIVATION_BYTES, PRODUCT_BYTES, PRODUCT_FLOPS, network
from playwright.sync_api import expect
from test_html import HOSTILE, browser, show, tab  # noqa: F401
from torchtrace import H100, Trace, tensor

# ruff: noqa: F811


def row(page, label):
    return page.find(".tree tr", has=page.find(f'.name > span:text-is("{label}")')).first


def cells(page, label):
    return row(page, label).locator("td").all_inner_texts()[1:]


def open_all(page):
    page.frame.evaluate(
        "() => { for (let x; (x = document.querySelector('.tree [aria-expanded=false]')); ) x.click(); }"
    )


def rows_of(page):
    """Each row's depth and time."""
    read = "rows => rows.map(row => [Number(row.dataset.depth), Number(row.dataset.time)])"
    return page.find(".tree tbody tr").evaluate_all(read)


def check_sums(rows):
    for i, (depth, time) in enumerate(rows):
        end = next((j for j in range(i + 1, len(rows)) if rows[j][0] <= depth), len(rows))
        assert end == i + 1 or sum(part for level, part in rows[i + 1 : end] if level == depth + 1) == time


def numbers(element, *names):
    return [float(element.get_attribute(name)) for name in names]


def test_the_tree_has_each_modules_times_passes_and_limit(machine, show):
    path = network(machine.folder / "net.json")
    page, [device] = show(path), machine.report(path)["devices"]
    least = {module["name"]: module["least_ns"] / module["gpu_ns"] for module in device["modules"]}
    assert cells(page, "All work")[:3] == ["18.4 ms", "", "100%"]
    assert cells(page, "Net.Block")[:3] == ["17.3 ms", "1.28 ms", "94%"]
    assert cells(page, "Linear") == ["16.0 ms", "16.0 ms", "87%", "", f"{least['Net.Block.Linear']:.0%}"]
    expect(row(page, "Linear").locator(".split")).to_have_attribute("aria-label", "forward 40%, backward 60%")
    assert cells(page, "Optimizer")[0] == "800 µs"
    assert cells(page, "Outside any module")[0] == "320 µs"

    expect(row(page, "mm")).to_have_count(0)
    row(page, "Linear").locator("button").click()
    expect(row(page, "mm")).to_contain_text(re.compile("backward · bfloat16 8192.4096, 4096.4096"))
    page.keyboard.press("Enter")
    expect(row(page, "mm")).to_have_count(0)

    expect(page.find(".rates")).to_contain_text(f"{device['flops_per_s'] / 1e12:.0f} TFLOP/s")
    expect(page.find(".rates")).to_contain_text(f"{device['mfu']:.0%}of the bfloat16 peak (MFU)")
    expect(page.find(".kinds small")).to_contain_text("product 87%, elementwise")


def test_a_dot_lies_at_its_intensity_and_rate_under_the_roofs(machine, show):
    path = network(machine.folder / "net.json")
    page, [device] = show(path), machine.report(path)["devices"]
    peak, bandwidth = device["peak_flops_per_s"], device["peak_bytes_per_s"]
    computing, moving = page.find(".roofline svg").all()
    expect(computing.locator(".peak")).to_have_text(["memory 3.35 TB/s", "bfloat16 989 TFLOP/s"])

    def place(label, axis):
        return numbers(computing.locator(f'text:text-is("{label}")'), axis)[0]

    ridge_x, roof_y = numbers(computing.locator(".roof"), "x1", "y1")
    assert numbers(computing.locator(".slope"), "x2", "y2") == pytest.approx([ridge_x, roof_y])
    across, up = place("1,000", "x") - place("100", "x"), place("1 PFLOP/s", "y") - place("100 TFLOP/s", "y")
    assert ridge_x == pytest.approx(place("100", "x") + across * math.log10(peak / bandwidth / 100))
    backward, forward = computing.locator("circle").all()
    for dot, seconds in (backward, 600e-6), (forward, 400e-6):
        x = place("100", "x") + across * math.log10(PRODUCT_FLOPS / PRODUCT_BYTES / 100)
        y = roof_y + up * math.log10(PRODUCT_FLOPS / seconds / peak)
        assert numbers(dot, "cx", "cy") == pytest.approx([x, y])
    assert (numbers(backward, "r")[0] / numbers(forward, "r")[0]) ** 2 == pytest.approx(1.5)

    none, whole = (numbers(moving.locator(f'text:text-is("{share}")'), "x")[0] for share in ("0%", "100%"))
    activation = numbers(moving.locator("circle").first, "cx")[0]
    assert (activation - none) / (whole - none) == pytest.approx(ACTIVATION_BYTES / 80e-6 / bandwidth)


def test_the_plot_and_the_tree_point_at_each_other(machine, show):
    page = show(network(machine.folder / "net.json"))
    forward = page.find(".roofline circle").nth(1)
    forward.hover()
    for words in "mm, forward", "Net.Block.Linear", "net.py:8", "6.40 ms, 35%", "687 TFLOP/s":
        expect(page.find(".tip")).to_contain_text(words)
    forward.click()
    expect(page.find(".tree [aria-current] .name")).to_contain_text(re.compile("^mmforward"))

    row(page, "Linear").hover()
    expect(page.find(".roofline circle:not(.faded)")).to_have_count(2)
    expect(page.find(".tip")).to_have_count(0)
    page.find(".work h2").hover()
    expect(page.find(".roofline .faded")).to_have_count(0)


def test_operators_have_a_table_that_finds_modules_and_lines(machine, show):
    page = show(network(machine.folder / "net.json"))
    page.find(".tables input").fill("Linear net.py:8")
    expect(page.find('.tabs [aria-pressed="true"]')).to_contain_text("Operators")
    assert page.column(1) == ["mm · Net.Block.Linear"] * 2
    assert list(zip(*map(page.column, (2, 4, 7, 8)), strict=True)) == [
        ("backward", "9.60 ms", "16", "458 TFLOP/s"),
        ("forward", "6.40 ms", "16", "687 TFLOP/s"),
    ]


def test_what_is_unknown_is_not_drawn(machine, show):
    page = show(network(machine.folder / "bare.json", shapes=False))
    assert cells(page, "Linear")[::4] == ["16.0 ms", "n/a"]
    expect(page.find(".roofline")).to_have_text("100% of the time has no known FLOPs or bytes, and is not drawn.")
    expect(page.find(".rates")).to_have_count(0)

    page = show(network(machine.folder / "odd.json", card={"name": "Novelty", "computeMajor": 77}))
    expect(page.find(".roofline circle").first).to_be_visible()
    expect(page.find(".roofline :is(.roof, .slope)")).to_have_count(0)
    expect(page.find(".roofline small")).to_contain_text("peak rates of FLOPs are unknown")
    expect(page.find(".rates")).not_to_contain_text("MFU")


def test_without_operators_there_are_only_the_kinds_that_names_tell(machine, show):
    page = show(machine.data / "recordings" / "hf_decode.gpuwhy")
    expect(page.find(".kinds small")).to_contain_text("elementwise")
    expect(page.find(".tree, .roofline, .rates")).to_have_count(0)
    expect(page.find(".tabs")).not_to_contain_text("Operators")

    trace = Trace()
    trace.kernel("mystery", 100)
    expect(show(trace.save(machine.folder / "one.json")).find(".work")).to_have_count(0)


def test_each_gpu_has_its_own_tree(machine, show):
    page = show(network(machine.folder / "net.json", gpus=2))
    assert cells(page, "All work")[0] == "18.4 ms"
    page.find(".work select").select_option("GPU 1")
    assert cells(page, "All work")[0] == "9.20 ms"


def test_names_stay_text(machine, show):
    page = show(network(machine.folder / "net.json", block=HOSTILE, activation="aten::" + HOSTILE * 20))
    open_all(page)
    expect(page.find(".tree")).to_contain_text("<img src=x onerror=console")
    page.find(".tree tr", has_text=HOSTILE * 20).hover()
    expect(page.find(".tip")).to_contain_text(HOSTILE)
    page.find(".tabs button", has_text="Operators").click()
    expect(page.find(".tables tbody")).to_contain_text(HOSTILE)
    assert page.find("img").count() == 0
    assert not page.overflows()


def test_a_module_keeps_the_time_of_operators_too_many_to_name(machine, show):
    trace = Trace()
    with trace.frames("nn.Module: Net_0"):
        for size in range(1, 4101):
            trace.launch("aten::relu", tensor(size), length=10)
    page = show(trace.save(machine.folder / "many.json", deviceProperties=[H100]))
    assert cells(page, "Net")[0] == "41.0 ms"
    open_all(page)
    assert cells(page, "smaller operators")[0] == "1.00 ms"


@pytest.mark.parametrize("name", ["gpt_pretrain", "long_context"])
def test_a_real_models_tree_adds_up(machine, show, tab, name):
    path = machine.data / "busy" / f"{name}.gpuwhy"
    page, [device] = show(path), machine.report(path)["devices"]
    open_all(page)
    rows = rows_of(page)
    check_sums(rows)
    assert len(rows) > len(device["operators"])
    local = sum(copies["total_ns"] for copies in device["copy_totals"] if copies["direction"] == "on the device")
    assert rows[0][1] == pytest.approx(device["kernel_ns"] + local, rel=0.005)
    assert page.find(".roofline circle").count() > 20
    tab.set_viewport_size({"width": 700, "height": 720})
    assert not page.overflows()


def test_memory_is_stacked_by_part_and_its_peak_has_a_table(machine, show):
    (machine.folder / "snapshot.pickle").write_bytes(snapshots.training().dumps())
    page, rows = show("snapshot.pickle"), machine.table("snapshot.pickle", "tensor_samples")
    peak = max(int(row["time_ns"]) for row in rows if float(row["live_bytes"]) == 1000 * snapshots.MIB) - 0.5e6
    page.mouse.move(*page.point("Tensors", peak))
    expect(page.find(".tip")).to_contain_text("weights100 MiBoptimizer200 MiBgradients100 MiBactivations600 MiB")
    assert len(page.colours("Tensors", peak)) >= 4
    first = page.find(".tables tbody tr").first.locator("td").all_inner_texts()
    assert (first[0].strip(), first[1], first[-2:]) == ("train.py:10 in main", "activations", ["600 MiB", "60%"])
