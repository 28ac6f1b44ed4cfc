// Draws readings, and the time axis.
import { format, formatMoment } from "./format.js";

/** @typedef {import("./draw_lanes.js").Pen} Pen */

const CAPTION = 14;

/** @type {WeakMap<Row, {value: number, time: number}>} */
const peaks = new WeakMap();

/**
 * @param {Row} row
 * @param {number} number
 */
export function paintOf(row, number) {
  return row.stacked ? `memory-${row.curves[number].name.replace("not followed", "live")}` : `curve-${number}`;
}

/**
 * The first of a chart's highest readings.
 * @param {Row} row
 */
function peakOf(row) {
  let peak = peaks.get(row);
  if (peak) return peak;
  peak = { value: 0, time: NaN };
  for (const { spans, value } of row.curves) {
    for (let i = 0; i < spans.count; i++) if (value[i] > peak.value) peak = { value: value[i], time: spans.start[i] };
  }
  peaks.set(row, peak);
  return peak;
}

/**
 * Each column's mean, or its highest value; NaN where there is no reading.
 * @param {Curve} curve
 * @param {boolean} highest
 * @param {number} from
 * @param {number} pixel
 * @param {number} width
 */
export function readingsOf({ spans, value }, highest, from, pixel, width) {
  const columns = new Float64Array(width);
  let [first] = spans.between(from, from);
  for (let x = 0; x < width; x++) {
    const [left, right] = [from + x * pixel, from + (x + 1) * pixel];
    while (first < spans.count && spans.end[first] < left) first++;
    let [sum, known, most] = [0, 0, -Infinity];
    for (let i = first; i < spans.count && spans.start[i] < right; i++) {
      const covered = Math.min(spans.end[i], right) - Math.max(spans.start[i], left) || 1;
      sum += value[i] * covered;
      known += covered;
      most = Math.max(most, value[i]);
    }
    columns[x] = known === 0 ? NaN : highest ? most : sum / known;
  }
  return columns;
}

/**
 * The line above a chart: each curve's mean or highest value in view, and the scale.
 * @param {Pen} pen
 * @param {Row} row
 * @param {Float64Array[]} curves
 * @param {number} top
 */
function drawCaption({ context, view, palette }, row, curves, top) {
  const y = CAPTION / 2 + 2;
  let x = 0;
  const write = (/** @type {string} */ words, /** @type {string} */ colour) => {
    context.fillStyle = colour;
    context.fillText(words, x, y);
    x += context.measureText(words).width + 5;
  };
  if (!row.stacked) write(row.peaks ? "most in view" : "mean in view", palette.faint);
  curves.forEach((columns, number) => {
    const known = columns.filter((value) => !Number.isNaN(value));
    const value = row.peaks ? Math.max(...known) : known.reduce((a, b) => a + b, 0) / known.length;
    const { name } = row.curves[number];
    context.fillStyle = palette.ink(paintOf(row, number)).fill;
    context.fillRect(x + 8, y - 2, 10, 3);
    x += 22;
    const figure = known.length > 0 ? format[row.unit](value) : "n/a";
    write(row.stacked ? name : `${name} ${figure}`.trim(), palette.text);
  });
  [context.textAlign, x] = ["right", view.width];
  write(row.peaks ? `0 to the peak, ${format[row.unit](top)}` : `0 to ${format[row.unit](top)}`, palette.faint);
  context.textAlign = "left";
}

/**
 * The least of 1, 2, 5, 10, 20 and so on that holds every value.
 * @param {Float64Array[]} curves
 */
function ceilingOf(curves) {
  const most = Math.max(...curves.map((columns) => columns.reduce((a, b) => (b > a ? b : a), 1)));
  const decade = 10 ** Math.floor(Math.log10(most));
  return decade * ([1, 2, 5].find((factor) => factor * decade >= most) ?? 10);
}

/**
 * The scale runs from 0. For CPU use and traffic it follows the view, or a spike at start-up would flatten the rest.
 * @param {Pen} pen
 * @param {Row} row
 * @param {number} height
 * @param {boolean} labelled
 */
export function drawChart(pen, row, height, labelled) {
  const { context, view, palette } = pen;
  const peak = peakOf(row);
  const curves = row.curves.map((curve) => readingsOf(curve, row.peaks, view.start, view.pixel, view.width));
  const top = row.unit === "percent" ? 100 : ["cores", "rate"].includes(row.unit) ? ceilingOf(curves) : peak.value;
  const margin = labelled ? CAPTION + 4 : 2;
  const y = (/** @type {number} */ value) =>
    height - 1 - (top > 0 ? Math.min(value / top, 1) : 0) * (height - 1 - margin);

  for (const [number, columns] of row.stacked ? [...curves.entries()].reverse() : curves.entries()) {
    const [line, area] = [new Path2D(), new Path2D()];
    for (let x = 0; x < view.width; x++) {
      if (Number.isNaN(columns[x])) continue;
      const [starts, level] = [x === 0 || Number.isNaN(columns[x - 1]), y(columns[x])];
      if (starts) line.moveTo(x, level);
      else if (columns[x] !== columns[x - 1]) line.lineTo(x, level);
      if (starts) area.moveTo(x, height);
      if (columns[x] !== columns[x - 1]) area.lineTo(x, level);
      if (columns[x] !== columns[x + 1]) for (const path of [line, area]) path.lineTo(x + 1, level);
      if (x + 1 === view.width || Number.isNaN(columns[x + 1])) area.lineTo(x + 1, height);
    }
    const colour = palette.ink(paintOf(row, number)).fill;
    const globalAlpha = row.stacked ? 1 : 0.14;
    Object.assign(context, { strokeStyle: colour, fillStyle: colour, lineWidth: 1.25, globalAlpha });
    if (number === 0 || row.stacked) context.fill(area);
    context.globalAlpha = 1;
    if (!row.stacked) context.stroke(line);
  }

  if (!labelled) return;
  drawCaption(pen, row, curves, top);
  if (!row.peaks || Number.isNaN(peak.time)) return;
  context.fillStyle = palette.text;
  context.beginPath();
  context.arc(view.x(Math.max(peak.time, view.whole[0])), y(peak.value), 3, 0, 2 * Math.PI);
  context.fill();
}

/**
 * The time between ticks that leaves room for their labels.
 * @param {Viewport} view
 */
function tickStep(view) {
  const least = Math.max(view.pixel * (view.pixel < 1e3 ? 130 : 100), 1);
  const decade = 10 ** Math.floor(Math.log10(least));
  const clock = [15, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, 86400].map((seconds) => seconds * 1e9);
  const steps = least > 10e9 && least < 86400e9 ? clock : [1, 2, 5, 10].map((factor) => factor * decade);
  return steps.find((step) => step >= least) ?? least;
}

/**
 * @param {Pen} pen
 * @param {number} height
 */
export function drawRuler({ context, view, palette }, height) {
  const step = tickStep(view);
  for (let tick = Math.floor(view.start / step); tick * step <= view.end; tick++) {
    const x = Math.round(view.x(tick * step));
    context.fillStyle = palette.faint;
    if (x >= 0) context.fillText(formatMoment(tick * step, step), x + 5, height / 2);
    context.globalAlpha = 0.5;
    context.fillRect(x, 4, 1, height);
    context.globalAlpha = 1;
  }
}
