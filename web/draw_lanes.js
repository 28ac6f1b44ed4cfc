// Draws spans. Each column of pixels shows what covers its time, and spans that are wide enough lie on top of that.
import { format } from "./format.js";
import { SPECK } from "./spans.js";

/** A span this many pixels wide is drawn as itself. */
export const WIDE = 4;

const LABELLED = 30;
const LETTER = 6;
const FEWEST_LETTERS = 8;
const HATCHED_SHARE = 0.3;

/** The steps of opacity for a column that is partly covered. The faintest still shows. */
const OPACITIES = [0.4, 0.6, 0.8, 1];

/**
 * @typedef {object} Pen
 * @property {CanvasRenderingContext2D} context
 * @property {Viewport} view
 * @property {Palette} palette
 * @property {Report} report
 */

/**
 * Columns begin at multiples of their length, or a pan would make them flicker.
 * @param {Lane} lane
 * @param {Viewport} view
 */
function columnsOf(lane, view) {
  return lane.cover(Math.round(view.start / view.pixel) * view.pixel, view.pixel, view.width);
}

/**
 * Calls `draw` once for each run of columns that have the same value, unless that is 0.
 * @param {number} width
 * @param {(x: number) => number} valueAt
 * @param {(value: number, x: number, width: number) => void} draw
 */
function inRuns(width, valueAt, draw) {
  for (let x = 0, from = 0, running = 0; x <= width; x++) {
    const value = x < width ? valueAt(x) : 0;
    if (value === running) continue;
    if (running) draw(running, from, x - from);
    [from, running] = [x, value];
  }
}

/**
 * Hatches the columns that were mostly not traced, and gives the traced time of each.
 * @param {Pen} pen
 * @param {?Lane} untraced
 * @param {number} height
 * @param {boolean} labelled
 */
export function drawUntraced({ context, view, palette, report }, untraced, height, labelled) {
  const traced = new Float64Array(view.width).fill(view.pixel);
  if (!untraced?.count) return traced;
  const cover = columnsOf(untraced, view);
  for (let x = 0; x < view.width; x++) traced[x] = cover[x] > view.pixel * 0.9999 ? 0 : view.pixel - cover[x];
  inRuns(
    view.width,
    (x) => Number(traced[x] < view.pixel / 2),
    (_, x, width) => {
      context.fillStyle = palette.hatch;
      context.fillRect(x, 0, width, height);
      const room = report.holeName.length * LETTER + 6;
      if (!labelled || width < room + 14 || traced.subarray(x + 1, x + width - 1).some(Boolean)) return;
      context.fillStyle = palette.paper;
      context.fillRect(x + (width - room) / 2, height / 2 - 8, room, 16);
      context.fillStyle = palette.faint;
      context.textAlign = "center";
      context.fillText(report.holeName, x + width / 2, height / 2 + 0.5);
      context.textAlign = "left";
    },
  );
  return traced;
}

/**
 * The most telling words that fit, or none: a row of "ate…" tells nothing.
 * @param {RowKind} kind
 * @param {string} label
 * @param {?Frame} where
 * @param {number} length
 * @param {number} letters
 */
function labelFor(kind, label, where, length, letters) {
  const time = format.time(length);
  const first = (/** @type {(string | false | null)[]} */ ...texts) =>
    texts.find((text) => text && text.length <= letters) || "";
  if (kind === "steps") return first(`${label}  ${time}`, time);
  if (kind === "gaps") return first(where && `${label}  ${time}  at ${where.place}`, `${label}  ${time}`, label, time);
  const short = label.replace(/^(\w+::)+|^cu(da)?(?=[A-Z])/, "");
  const cut = letters >= FEWEST_LETTERS && `${short.slice(0, letters - 1)}…`;
  if (where?.place !== label || !where.line) return first(label, short, cut);
  return first(
    `${label}   ${where.source}`,
    label,
    label.replace(/ in .*/, ""),
    `line ${where.line}`,
    `:${where.line}`,
  );
}

/**
 * Whether the next gap comes after some work, but within a pixel.
 * @param {Lane} gaps
 * @param {number} index
 * @param {number} pixel
 */
function workFollows(gaps, index, pixel) {
  const between = gaps.start[index + 1] - gaps.end[index];
  return between > 0 && between < pixel;
}

/**
 * @param {Pen} pen
 * @param {RowKind} kind
 * @param {Lane} lane
 * @param {number} top
 * @param {number} height
 */
function drawWideSpans({ context, view, palette, report }, kind, lane, top, height) {
  for (let x = 0; x < view.width + WIDE; x += WIDE) {
    const index = lane.at(view.time(x));
    if (index < 0 || lane.item[index] === 0 || lane.length(index) < WIDE * view.pixel) continue;
    const item = report.items[lane.item[index]];
    const left = Math.max(Math.round(view.x(lane.start[index])), -1);
    const right = Math.min(Math.round(view.x(lane.end[index])), view.width + 1);
    const ink = palette.ink(item.paint, item.label);
    context.fillStyle = ink.fill;
    context.fillRect(left, top, right - left, height);
    if (kind !== "gaps" && kind !== "alarms") {
      context.fillStyle = palette.paper;
      context.fillRect(right - 1, top, 1, height);
    }
    x = Math.max(x, right - WIDE);
    if (right - left < LABELLED) continue;

    if (kind === "gaps" && workFollows(lane, index, view.pixel)) {
      // The work between two long gaps can be too short to colour a column.
      context.fillStyle = palette.ink("busy").fill;
      context.fillRect(right - 1, top, 1, height);
    }

    const room = right - left - 8;
    const label = labelFor(kind, item.label, report.where(item.stack), lane.length(index), Math.floor(room / LETTER));
    context.fillStyle = ink.text;
    context.fillText(label, Math.max(left, 0) + 4, top + height / 2 + 0.5, room);
  }
}

/**
 * A moment has no width to hold its label, which goes beside it where there is room.
 * @param {Pen} pen
 * @param {Lane} lane
 * @param {number} middle
 */
function labelMoments({ context, view, palette, report }, lane, middle) {
  const [first, last] = lane.between(view.start - 1, view.time(view.width));
  context.fillStyle = palette.text;
  for (let index = first, free = 0; index < last; index++) {
    if (lane.length(index) > 0 || lane.item[index] === 0) continue;
    const { label } = report.items[lane.item[index]];
    const x = view.x(lane.start[index]);
    const room = label.length * LETTER + 2 * WIDE;
    const after = x + room <= (index + 1 < last ? view.x(lane.start[index + 1]) : view.width);
    context.textAlign = after ? "left" : "right";
    if (after || x - room >= free) context.fillText(label, after ? x + 2 * WIDE : x - WIDE, middle, room - 2 * WIDE);
    context.textAlign = "left";
    free = after ? x + room : x;
  }
}

/**
 * A column takes the paint that covers most of it, and is fainter the less of it is covered.
 * @param {Pen} pen
 * @param {RowKind} kind
 * @param {Lane} lane
 * @param {number} top
 * @param {number} height
 */
export function drawLane(pen, kind, lane, top, height) {
  const { context, view, palette } = pen;
  const cover = columnsOf(lane, view);
  const paints = lane.paints.length;
  const alarming = kind === "alarms";
  const lookAt = (/** @type {number} */ x) => {
    let [total, most] = [0, 0];
    for (let p = 0; p < paints; p++) {
      total += cover[x * paints + p];
      if (cover[x * paints + p] > cover[x * paints + most]) most = p;
    }
    const level = Math.round(Math.min(total / view.pixel, 1) * (OPACITIES.length - 1));
    return total < SPECK / 2 ? 0 : 1 + most * OPACITIES.length + (alarming ? OPACITIES.length - 1 : level);
  };
  inRuns(view.width, lookAt, (look, x, width) => {
    context.globalAlpha = OPACITIES[(look - 1) % OPACITIES.length];
    context.fillStyle = palette.ink(lane.paints[Math.floor((look - 1) / OPACITIES.length)]).fill;
    context.fillRect(x, top, alarming ? Math.max(width, 2) : width, height);
  });
  context.globalAlpha = 1;
  drawWideSpans(pen, kind, lane, top, height);
  if (alarming) labelMoments(pen, lane, top + height / 2 + 0.5);
}

/**
 * A column is shared out like its traced time: each cause of idle time from the top, and the busy time below. One that
 * was mostly not traced is lower, so that short windows show, and the hatching above them does too.
 * @param {Pen} pen
 * @param {Row} row
 * @param {number} height
 * @param {boolean} labelled
 */
export function drawGaps(pen, row, height, labelled) {
  const { context, view, palette } = pen;
  const traced = drawUntraced(pen, row.untraced, height, labelled);
  const fillDown = (/** @type {string} */ paint, /** @type {(x: number) => number} */ depthAt) => {
    context.fillStyle = palette.ink(paint).fill;
    for (const top of [0, Math.round(height * HATCHED_SHARE)]) {
      const depthHere = (/** @type {number} */ x) => (traced[x] < view.pixel / 2 === top > 0 ? depthAt(x) : 0);
      inRuns(view.width, depthHere, (depth, x, width) => context.fillRect(x, top, width, depth * (1 - top / height)));
    }
  };
  fillDown("busy", (x) => (traced[x] > 0 ? height : 0));
  for (const lane of row.lanes) {
    const cover = columnsOf(lane, view);
    const paints = lane.paints.length;
    // Each cause is painted down to where it ends, and those above it are painted over that.
    const idle = traced.map((_, x) => cover.subarray(x * paints, (x + 1) * paints).reduce((a, b) => a + b, 0));
    for (const cause of [...palette.causes].reverse()) {
      const slot = lane.paints.indexOf(cause);
      if (slot < 0) continue;
      const shows = (/** @type {number} */ x) => traced[x] > 0 && cover[x * paints + slot] * height > traced[x] / 8;
      fillDown(cause, (x) => (shows(x) ? Math.round(Math.min(idle[x] / traced[x], 1) * height * 4) / 4 : 0));
      for (let x = 0; x < view.width; x++) idle[x] -= cover[x * paints + slot];
    }
    if (labelled) drawWideSpans(pen, "gaps", lane, 0, height);
  }
}
