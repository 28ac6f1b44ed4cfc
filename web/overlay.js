// What lies over the rows: the marked time, the selected span, and the line from a launch to its operation.
import { element } from "./dom.js";
import { format } from "./format.js";

/**
 * In pixels from the plots' top left corner.
 * @typedef {{left: number, right: number, top: number, height: number}} Box
 */

export class Overlay {
  constructor() {
    this.bandLabel = element("span");
    this.band = element("div", "band");
    this.rulerBand = element("div", "band", this.bandLabel);
    this.outlines = [element("div", "outline"), element("div", "outline")];
    this.link = element("div", "link");
    this.cursor = element("div", "cursor");
    this.element = element("div", "overlay", this.band, this.cursor, this.link, ...this.outlines);
    this.showCursor(undefined);
  }

  /** @param {number | undefined} x */
  showCursor(x) {
    this.cursor.hidden = x === undefined;
    this.cursor.style.transform = `translateX(${x ?? 0}px)`;
  }

  /**
   * @param {Viewport} view
   * @param {?Interval} time
   */
  showBand(view, time) {
    const [left, right] = (time ?? [0, 0]).map((edge) => clamp(view, view.x(edge)));
    for (const band of [this.band, this.rulerBand]) {
      band.hidden = !time || right < 0 || left > view.width;
      Object.assign(band.style, { left: `${left}px`, width: `${Math.max(right - left, 1)}px` });
    }
    this.bandLabel.textContent = time && time[1] > time[0] ? format.time(time[1] - time[0]) : "";
  }

  /**
   * Outlines one span, or two with a line between their starts.
   * @param {Viewport} view
   * @param {Box[]} boxes
   */
  showSpans(view, boxes) {
    this.outlines.forEach((outline, i) => {
      outline.hidden = i >= boxes.length;
      if (outline.hidden) return;
      const { top, height } = boxes[i];
      const [left, right] = [clamp(view, boxes[i].left), clamp(view, boxes[i].right)];
      const width = Math.max(right - left, 2);
      Object.assign(outline.style, { left: `${left}px`, width: `${width}px`, top: `${top}px`, height: `${height}px` });
    });
    this.link.hidden = boxes.length < 2;
    if (this.link.hidden) return;
    const [upper, lower] = [...boxes].sort((a, b) => a.top - b.top);
    const [x, y] = [clamp(view, upper.left), upper.top + upper.height];
    const [across, down] = [clamp(view, lower.left) - x, lower.top - y];
    this.link.style.width = `${Math.hypot(across, down)}px`;
    this.link.style.transform = `translate(${x}px, ${y}px) rotate(${Math.atan2(down, across)}rad)`;
  }
}

/**
 * Browsers lose their way with elements that are millions of pixels wide.
 * @param {Viewport} view
 * @param {number} x
 */
function clamp(view, x) {
  return Math.min(Math.max(x, -10), view.width + 10);
}
