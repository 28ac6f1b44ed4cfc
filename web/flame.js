// The flame graph of what the host did while the GPU was idle: causes at the top, and stacks below them.
import { MEANINGS } from "./causes.js";
import { button, element, fill, painted, showTip } from "./dom.js";
import { format } from "./format.js";

const LEVEL = 21;

/** A box with less of the width than this is left out until a click widens it. */
const NARROWEST = 0.002;

/** @typedef {{label: string, more: string, paint: string, time: number, parent: ?Box, children: Map<unknown, Box>}} Box */

/**
 * Adds time to the box under `parent` that has the key.
 * @param {Box} parent
 * @param {unknown} key
 * @param {number} time
 * @param {{label: string, more: string, paint: string}} look
 */
function descend(parent, key, time, look) {
  const box = parent.children.get(key) ?? { ...look, time: 0, parent, children: new Map() };
  parent.children.set(key, box);
  box.time += time;
  return box;
}

/** @param {string} cause */
function isSteady(cause) {
  return cause !== "startup" && cause !== "shutdown";
}

export class FlameGraph {
  /** @param {Report} report */
  constructor(report) {
    this.report = report;
    const { flames, gpus } = report.data;
    const checkbox = () => Object.assign(element("input"), { type: "checkbox" });
    this.startUp = Object.assign(checkbox(), { checked: !flames.some(({ cause }) => isSteady(cause)) });
    this.libraries = checkbox();
    this.gpu = element(
      "select",
      "",
      new Option("All GPUs", "0"),
      ...gpus.map((gpu) => new Option(gpu.title, String(gpu.device))),
    );
    this.gpu.setAttribute("aria-label", "GPU");
    const options = element(
      "div",
      "options",
      gpus.length > 1 && this.gpu,
      element("label", "", this.libraries, "All library frames"),
      element("label", "", this.startUp, "Start-up and shut-down"),
    );
    options.addEventListener("change", () => this.render(this.tree()));
    this.boxes = element("div", "boxes");
    this.boxes.addEventListener("pointerleave", (event) => showTip(event));
    const header = element("header", "", element("h2", "", "What the host did while the GPU was idle"), options);
    this.element = element("section", "flame", header, element("div", "frame", this.boxes));
    this.render(this.tree());
  }

  tree() {
    /** @type {Box} */
    const root = { label: "idle", more: "", paint: "library", time: 0, parent: null, children: new Map() };
    for (const { device, cause, stack, time } of this.report.data.flames) {
      if (![0, device].includes(Number(this.gpu.value)) || !(this.startUp.checked || isSteady(cause))) continue;
      root.time += time;
      let box = descend(root, cause, time, { label: cause, more: MEANINGS[cause] ?? "", paint: cause });
      const frames = this.report.calls(stack).map(({ frame }) => frame);
      // Of the libraries' frames the innermost stays: it says what the user's line was waiting for.
      const blamed = this.report.where(stack);
      const kept = frames.filter(
        (frame, depth) => this.libraries.checked || frame.user || frame === blamed || depth === 0,
      );
      for (const frame of kept.reverse()) {
        const label = frame.source ? `${frame.place}   ${frame.source}` : frame.place;
        box = descend(box, frame, time, { label, more: frame.path, paint: frame.user ? "own-code" : "library" });
      }
    }
    return root;
  }

  /**
   * Draws a box across the whole width, with those above and below it.
   * @param {Box} focus
   */
  render(focus) {
    const above = [];
    for (let box = focus.parent; box; box = box.parent) above.unshift(box);
    const total = (above[0] ?? focus).time;
    let levels = 0;
    fill(this.boxes);
    const place = (
      /** @type {Box} */ box,
      /** @type {number} */ level,
      /** @type {number} */ left,
      /** @type {number} */ width,
    ) => {
      const amount = `${format.time(box.time)}, ${format.share(total > 0 ? box.time / total : 0)}`;
      const words = level <= 1 ? `${box.label}   ${amount}` : box.label;
      const made = painted(
        button("", () => this.render(box), width > 0.02 && words),
        box.paint,
      );
      made.setAttribute("aria-label", words);
      Object.assign(made.style, { top: `${level * LEVEL}px`, left: `${left * 100}%`, width: `${width * 100}%` });
      made.addEventListener("pointermove", (event) =>
        showTip(
          event,
          element("div", "", element("span", "", box.label), element("b", "", amount)),
          element("p", "", box.more),
        ),
      );
      this.boxes.append(made);
      levels = Math.max(levels, level + 1);
    };
    above.forEach((box, level) => place(box, level, 0, 1));
    const waiting = [{ box: focus, level: above.length, left: 0 }];
    for (const { box, level, left } of waiting) {
      place(box, level, left, box === focus ? 1 : box.time / focus.time);
      let x = left;
      for (const child of [...box.children.values()].sort((a, b) => b.time - a.time)) {
        if (child.time >= focus.time * NARROWEST) waiting.push({ box: child, level: level + 1, left: x });
        x += child.time / focus.time;
      }
    }
    this.boxes.style.height = `${levels * LEVEL}px`;
  }
}
