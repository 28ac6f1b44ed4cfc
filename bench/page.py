"""The size of the HTML report of a million operations, and how it pans beside that of ten thousand.

Run `./dev test` once first, which builds the tools and installs Chromium. The two pages take turns in one browser,
whose limit of 60 frames a second is lifted: with it, any frame under 17 ms would look the same. The CPU time of all its
processes stands beside the time of a frame, since other work on the machine disturbs that less.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

BUILD = Path(__file__).resolve().parent.parent / "build" / "dev"
KERNELS_A_STEP = 399  # And one copy.
MOST_BYTES = 15_000_000
MOST_SLOWDOWN = 2

# What is in view: a share of the whole run, or nanoseconds.
VIEWS = {"half the run": 0.5, "100 ms": 100e6, "1 ms": 1e6}

FRAMES = 80

ZOOM = """async (wanted) => {
  const frame = () => new Promise(requestAnimationFrame);
  const { dataset } = document.querySelector(".timeline");
  const plot = document.querySelector(".rows .plot");
  const { left, width } = plot.getBoundingClientRect();
  const wheel = (turn) => plot.dispatchEvent(new WheelEvent("wheel", { bubbles: true, cancelable: true, ...turn }));
  document.querySelector(".timeline .frame").scrollIntoView();
  // Zooming in on a kernel keeps the view among the events, and out of the gaps between steps.
  document.querySelector(".tables td button").click();
  document.dispatchEvent(new KeyboardEvent("keydown", { key: "Escape" }));
  await frame();
  const centre = (+dataset.start + +dataset.end) / 2;
  document.dispatchEvent(new KeyboardEvent("keydown", { key: "0" }));
  await frame();
  const whole = dataset.end - dataset.start;
  while (dataset.end - dataset.start > (wanted < 1 ? wanted * whole : wanted)) {
    const clientX = left + (width * (centre - dataset.start)) / (dataset.end - dataset.start);
    wheel({ ctrlKey: true, deltaY: -10, clientX });
    await frame();
  }
}"""

PAN = """async (frames) => {
  const { dataset } = document.querySelector(".timeline");
  const plot = document.querySelector(".rows .plot");
  const starts = new Set();
  const began = performance.now();
  for (let i = 0; i < frames; i++) {
    plot.dispatchEvent(new WheelEvent("wheel", { bubbles: true, cancelable: true, deltaX: i % 40 < 20 ? 7 : -7 }));
    await new Promise(requestAnimationFrame);
    starts.add(dataset.start);
  }
  if (starts.size < 10) throw new Error("The view did not move.");
  return (performance.now() - began) / frames;
}"""


class Page:
    def __init__(self, browser: Browser, gpuwhy: str, folder: Path, operations: int) -> None:
        recording, page = folder / f"{operations}.gpuwhy", folder / f"{operations}.html"
        steps = operations // (KERNELS_A_STEP + 1)
        settings = [f"steps={steps}", f"kernels={KERNELS_A_STEP}"]
        subprocess.run([BUILD / "tests" / "synthesize", recording, *settings], check=True)
        began = time.monotonic()
        subprocess.run([gpuwhy, "report", recording, "--html", page], check=True, capture_output=True)
        self.write_s = time.monotonic() - began
        (device,) = json.loads(subprocess.check_output([gpuwhy, "report", recording, "--json"]))["devices"]
        self.operations = device["kernels"] + device["copies"]
        self.bytes = page.stat().st_size

        self.tab = browser.new_page(viewport={"width": 1440, "height": 900})
        self.tab.set_default_timeout(300_000)
        self.browser = browser.new_browser_cdp_session()
        began = time.monotonic()
        self.tab.goto(page.as_uri())
        self.tab.wait_for_selector(".timeline[data-start]")
        self.open_s = time.monotonic() - began
        self.thinned = self.tab.get_by_text("too large for one page").count() > 0
        self.frames_ms: dict[str, list[float]] = {view: [] for view in VIEWS}
        self.cpus_ms: dict[str, list[float]] = {view: [] for view in VIEWS}

    def cpu_used_ms(self) -> float:
        return 1000 * float(
            sum(each["cpuTime"] for each in self.browser.send("SystemInfo.getProcessInfo")["processInfo"])
        )

    def pan(self, view: str) -> None:
        self.tab.bring_to_front()
        self.tab.evaluate(ZOOM, VIEWS[view])
        before = self.cpu_used_ms()
        self.frames_ms[view].append(self.tab.evaluate(PAN, FRAMES))
        self.cpus_ms[view].append((self.cpu_used_ms() - before) / FRAMES)

    def frame_ms(self, view: str) -> float:
        return statistics.median(self.frames_ms[view])

    def frame_text(self, view: str) -> str:
        return f"{self.frame_ms(view):.0f} ms ({statistics.median(self.cpus_ms[view]):.1f} CPU)"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpuwhy", default=str(BUILD / "bin" / "gpuwhy"))
    parser.add_argument("--operations", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        flags = ["--disable-frame-rate-limit", "--disable-gpu-vsync"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        small, large = (Page(browser, arguments.gpuwhy, Path(folder), n) for n in (10_000, arguments.operations))
        for _ in range(arguments.rounds):
            for view in VIEWS:
                small.pan(view)
                large.pan(view)
        print(f"Chromium {browser.version}\n")

    print("| Operations | Page | Thinned | To write | To open |", " | ".join(f"Frame, {view}" for view in VIEWS), "|")
    print("|---" * (5 + len(VIEWS)) + "|")
    for page in small, large:
        cells = [f"{page.operations:,}", f"{page.bytes / 1e6:.1f} MB", "yes" if page.thinned else "no"]
        cells += [f"{page.write_s:.1f} s", f"{page.open_s:.1f} s", *(page.frame_text(view) for view in VIEWS)]
        print("|", " | ".join(cells), "|")
    slowdown = max(large.frame_ms(view) / small.frame_ms(view) for view in VIEWS)
    print(f"\nThe large page's frames take up to {slowdown:.2f} times as long; the target is {MOST_SLOWDOWN}.")
    return 0 if large.bytes < MOST_BYTES and slowdown <= MOST_SLOWDOWN else 1


if __name__ == "__main__":
    sys.exit(main())
