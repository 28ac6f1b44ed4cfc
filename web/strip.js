// One row of the timeline: its label, and its canvas.
import { button, element, swatch, titled } from "./dom.js";
import { drawChart, paintOf, readingsOf } from "./draw_charts.js";
import { WIDE, drawGaps, drawLane, drawUntraced } from "./draw_lanes.js";
import { format } from "./format.js";
import { bestSpan, lengthOf } from "./report.js";

const LANE = 20;
const THIN_LANE = 16;
const GAPS = 40;
const CHART = 54;
const PADDING = 2;
const FOLDED_LANES = 4;

/** A pointer this many pixels from a narrow span is on it. */
const REACH = 2;

/**
 * Sizes a canvas and clears it.
 * @param {HTMLCanvasElement} canvas
 * @param {number} height
 * @param {Omit<import("./draw_lanes.js").Pen, "context">} tools
 * @returns {import("./draw_lanes.js").Pen}
 */
export function penFor(canvas, height, tools) {
  // With a fractional scale, neighbouring columns would have seams between them.
  const scale = Math.min(Math.ceil(devicePixelRatio), 2);
  if (canvas.width !== tools.view.width * scale) canvas.width = tools.view.width * scale;
  if (canvas.height !== height * scale) canvas.height = height * scale;
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.setTransform(scale, 0, 0, scale, 0, 0);
  context.clearRect(0, 0, tools.view.width, height);
  Object.assign(context, { font: tools.palette.font, textBaseline: "middle" });
  return { ...tools, context };
}

/**
 * What a row shows until it is unfolded: the blamed lines of stacks, the outermost calls, and the outer ranges.
 * @param {Row} row
 * @param {Report} report
 */
function foldedLanes({ kind, lanes }, report) {
  if (kind === "stacks") return [report.byLine(lanes[0])];
  if (kind === "calls" && lanes.length > 1) return [lanes[0]];
  return kind === "ranges" && lanes.length > FOLDED_LANES + 1 ? lanes.slice(0, FOLDED_LANES) : lanes;
}

export class Strip {
  /**
   * @param {Row} row
   * @param {Report} report
   * @param {() => void} changed
   */
  constructor(row, report, changed) {
    this.row = row;
    this.report = report;
    this.changed = changed;
    this.folded = foldedLanes(row, report);
    /** @type {Lane[] | undefined} */
    this.unfolded = undefined;
    this.lanes = this.folded;
    this.canvas = element("canvas", "plot");
    this.canvas.setAttribute("role", "img");
    this.canvas.setAttribute("aria-label", `${row.label} ${row.note}`);
    const words = [element("span", "", row.label), row.note && titled(element("small", "", row.note), row.note)];
    const folds = row.kind === "stacks" || this.folded !== row.lanes;
    this.fold = folds
      ? titled(
          button("name fold", () => this.unfold(this.lanes === this.folded), ...words),
          "Show or hide every level",
        )
      : null;
    const label = element("div", "label", this.fold ?? element("div", "name", ...words));
    this.element = element("div", `row ${row.kind}`, label, this.canvas);
    this.unfold(false);
  }

  /**
   * Shows every level of ranges and calls, or every frame of the stacks and not only the line that each is blamed on.
   * @param {boolean} open
   */
  unfold(open) {
    const { row, folded } = this;
    if (open)
      this.unfolded ??= row.kind === "stacks" ? [...folded, ...this.report.flameChart(row.lanes[0])] : row.lanes;
    this.lanes = (open && this.unfolded) || folded;
    this.fold?.setAttribute("aria-expanded", String(open));
    this.canvas.style.height = `${this.height}px`;
    this.changed();
  }

  get laneHeight() {
    return this.row.kind === "gaps" ? GAPS : this.lanes.length > 3 ? THIN_LANE : LANE;
  }

  get height() {
    return this.row.kind === "chart" ? CHART * (this.row.stacked ? 2 : 1) : this.laneHeight * Math.max(this.lanes.length, 1) + PADDING;
  }

  /** @param {Omit<import("./draw_lanes.js").Pen, "context">} tools */
  draw(tools) {
    const { row, laneHeight } = this;
    const pen = penFor(this.canvas, this.height, tools);
    if (row.kind === "chart") return drawChart(pen, row, this.height, true);
    if (row.kind === "gaps") return drawGaps(pen, row, this.height, true);
    drawUntraced(pen, row.untraced, this.height, false);
    this.lanes.forEach((lane, i) => drawLane(pen, row.kind, lane, PADDING + i * laneHeight, laneHeight - PADDING));
  }

  /** Frees the pixels of a row that is out of sight. */
  release() {
    this.canvas.width = 0;
  }

  /**
   * Where a lane lies, from the top of the row; null if it is folded away.
   * @param {Lane} lane
   */
  place(lane) {
    const number = this.row.kind === "stacks" && lane === this.row.lanes[0] ? 0 : this.lanes.indexOf(lane);
    if (this.row.kind === "gaps" || lane === this.row.untraced) return { top: 0, height: this.height };
    return number < 0 ? null : { top: PADDING + number * this.laneHeight, height: this.laneHeight - PADDING };
  }

  /**
   * The span under a point. Of several narrow ones, the longest.
   * @param {Viewport} view
   * @param {number} x
   * @param {number} y
   * @returns {?Spot}
   */
  spotAt(view, x, y) {
    const { row } = this;
    const hole = row.untraced && { row, lane: row.untraced, index: row.untraced.at(view.time(x)) };
    const lane = this.lanes[Math.min(Math.floor(y / this.laneHeight), this.lanes.length - 1)];
    const otherwise = hole && hole.index >= 0 ? hole : null;
    if (!lane) return otherwise;
    const under = { row, lane, index: lane.at(view.time(x)) };
    if (under.index >= 0 && lengthOf(under) >= WIDE * view.pixel) return under;
    const near = bestSpan([{ ...row, lanes: [lane] }], [view.time(x - REACH), view.time(x + REACH)], (_, index) =>
      lane.length(index) < WIDE * view.pixel ? lane.length(index) : -1,
    );
    return near ? { ...near, row } : otherwise;
  }

  /**
   * What to say of a point.
   * @param {Viewport} view
   * @param {number} x
   * @param {number} y
   * @returns {import("./dom.js").Child[]}
   */
  tipAt(view, x, y) {
    const { row, report } = this;
    const line = (/** @type {string} */ paint, /** @type {string} */ name, /** @type {string} */ value) =>
      element("div", "", swatch(paint), element("span", "", name), element("b", "", value));
    if (row.kind === "chart") {
      const values = row.curves.map((curve) => readingsOf(curve, row.peaks, view.time(x), view.pixel, 1)[0]);
      return row.curves.map((curve, i) => {
        const value = values[i] - (row.stacked && i > 0 ? values[i - 1] : 0);
        return line(paintOf(row, i), curve.name || row.label, Number.isNaN(value) ? "n/a" : format[row.unit](value));
      });
    }
    const spot = this.spotAt(view, x, y);
    if (!spot) return [row.kind === "gaps" && line("busy", "busy", "")];
    const item = report.item(spot);
    const more = row.kind === "gaps" ? report.where(item.stack)?.place : item.name !== item.label && item.name;
    return [line(item.paint, item.label, format.time(lengthOf(spot))), more && element("p", "", more)];
  }
}
