// The timeline: its rows on one axis, and what is selected in it.
import { details } from "./details.js";
import { button, element, fill, showTip, signButton, swatch, titled } from "./dom.js";
import { drawChart, drawRuler } from "./draw_charts.js";
import { drawGaps } from "./draw_lanes.js";
import { format, formatMoment } from "./format.js";
import { onDrag, onKeys, onWheel } from "./gestures.js";
import { Overlay } from "./overlay.js";
import { bestSpan, lengthOf, overlap, timeOf } from "./report.js";
import { Strip, penFor } from "./strip.js";
import { Viewport } from "./viewport.js";

const OVERVIEW = 18;
const RULER = 22;
const LEAST_TRACED = 0.25;

const HELP =
  "Drag to pan. Zoom with Ctrl + wheel, a pinch or W and S, or drag along the time axis. Click anything for details.";

/**
 * What the page says of the events that it does not hold exactly.
 * @param {Data} data
 */
function thinningNotes({ excerpts, grain, block, detail, leftOut }) {
  const kept = detail.reduce((sum, [start, end]) => sum + end - start, 0);
  return [
    (excerpts || block > 0) && "This recording is too large for one page.",
    excerpts &&
      "The timeline, the table of calls and the flame graph hold only some stretches, around the findings and in the " +
        "steady part. The verdict, the other tables and the GPU's readings cover all of it.",
    block > 0 &&
      `Every event is kept for ${format.time(kept)}, underlined in the overview. Elsewhere on the timeline, events ` +
        `shorter than ${format.time(block)} are merged into blocks that keep their totals.`,
    (excerpts || block > 0) && "For any part in full, run gpuwhy report with --from and --to.",
    grain > 1 && `Times on the timeline are rounded to ${format.time(grain)}.`,
    ...leftOut,
  ];
}

/**
 * The steady part; or its longest traced window, where the rest would be little but hatching.
 * @param {Data} data
 * @param {Interval[]} windows
 * @returns {?Interval}
 */
function firstView({ gpus }, windows) {
  const steady = gpus.flatMap((gpu) => (gpu.steady ? [gpu.steady] : []));
  if (steady.length === 0) return null;
  const [from, to] = [Math.min(...steady.map((time) => time[0])), Math.max(...steady.map((time) => time[1]))];
  /** @type {Interval[]} */
  const parts = windows.map(([start, end]) => [Math.max(start, from), Math.min(end, to)]);
  const lengths = parts.map(([start, end]) => Math.max(end - start, 0));
  const traced = lengths.reduce((sum, length) => sum + length, 0);
  if (traced === 0 || traced >= LEAST_TRACED * (to - from)) return [from, to];
  return parts[lengths.indexOf(lengths.reduce((a, b) => Math.max(a, b)))];
}

export class Timeline {
  /**
   * @param {Report} report
   * @param {Palette} palette
   */
  constructor(report, palette) {
    this.report = report;
    this.palette = palette;
    const [first, last] = report.data.extent;
    this.view = new Viewport(last > first ? [first, last] : [first - 1e9, last], () => this.redraw());
    /** @type {?Spot} */
    this.selected = null;
    /**
     * The selected operation's launch, or the selected call's operation.
     * @type {?Spot}
     */
    this.linked = null;
    /** @type {?Interval} */
    this.marked = null;
    /** @type {number | undefined} */
    this.pointerX = undefined;
    this.waiting = false;
    /**
     * The rows that are in sight.
     * @type {Set<Strip>}
     */
    this.visible = new Set();
    this.windows = report.windows();
    this.strips = report.allRows.map((row) => new Strip(row, report, () => this.redraw()));
    report.allRows.forEach((row, i, all) => {
      const another = i > 0 && all[i - 1].thread && row.thread && row.thread !== all[i - 1].thread;
      this.strips[i].element.classList.toggle("apart", Boolean(another));
    });

    this.overlay = new Overlay();
    this.overview = element("canvas", "plot");
    this.window = element("div", "window");
    this.ruler = element("canvas", "plot");
    this.shown = element("small", "shown");
    this.drawer = element("aside", "drawer");
    this.drawer.setAttribute("aria-live", "polite");
    this.rows = element("div", "rows", ...report.groups.map((group) => this.group(group)), this.overlay.element);
    this.head = this.makeHead();
    this.frame = element("div", "frame", this.head, this.rows, this.drawer);
    this.frame.tabIndex = 0;
    const notes = thinningNotes(report.data).filter(Boolean).join(" ");
    this.element = element(
      "section",
      "timeline",
      element("header", "", element("h2", "", "Timeline"), element("p", "faint", HELP)),
      notes && element("p", "thinned", notes),
      this.frame,
    );
    this.listen();

    const opening = firstView(report.data, this.windows);
    if (opening) this.frameTime(opening);
  }

  /** @param {Interval} time */
  frameTime(time) {
    this.view.centre(time, (time[1] - time[0]) * 1.04);
  }

  /**
   * Shows the next traced window, or with `direction` -1 the one before.
   * @param {number} direction
   */
  stepWindow(direction) {
    const { view, windows } = this;
    const middle = (view.start + view.end) / 2;
    const inView = windows.filter(([start, end]) => end > view.start && start < view.end);
    const [here] = inView.length === 1 ? inView : [[middle, middle]];
    const next =
      direction > 0 ? windows.find(([start]) => start >= here[1]) : windows.filter(([, end]) => end <= here[0]).pop();
    this.frameTime(next ?? (direction > 0 ? windows[windows.length - 1] : windows[0]) ?? view.whole);
  }

  makeHead() {
    const { view, report } = this;
    const { causes, major, minor } = this.palette;
    const has = (/** @type {(row: Row) => unknown} */ test) => report.allRows.some(test);
    const paints = [
      ...(has((row) => row.kind === "gaps") ? ["busy"] : []),
      ...["copy", "collective"].filter((paint) => has((row) => row.lanes.some((lane) => lane.paints.includes(paint)))),
      ...major,
      ...(minor.length > 0 ? ["minor-cause"] : []),
      ...["unknown", "startup"].filter((cause) => causes.includes(cause)),
      ...(has((row) => row.kind === "gaps" && row.untraced?.count) ? ["untraced"] : []),
    ];
    const names = new Map([
      ["untraced", report.holeName],
      ["startup", "start-up and shut-down"],
      ["minor-cause", minor.length > 1 ? "other causes" : minor[0]],
    ]);
    const legend = paints.map((paint) => element("span", "", swatch(paint), names.get(paint) ?? paint));
    const tools = [
      signButton("−", "Zoom out (S)", () => view.zoom(1 / 2)),
      signButton("+", "Zoom in (W)", () => view.zoom(2)),
      titled(
        button("", () => view.show(view.whole), "Whole run"),
        "Show the whole recording (0)",
      ),
    ];
    const windows =
      this.windows.length > 1 &&
      element(
        "div",
        "tools windows",
        element(
          "small",
          "",
          `${report.data.excerpts ? "Shown" : "Traced"} in ${format.count(this.windows.length)} windows`,
        ),
        signButton("‹", "Previous traced window ([)", () => this.stepWindow(-1)),
        signButton("›", "Next traced window (])", () => this.stepWindow(1)),
      );
    const row = (/** @type {string} */ name, /** @type {Node} */ label, /** @type {Node[]} */ ...plot) =>
      element("div", `row ${name}`, element("div", "label", label), element("div", "track", ...plot));
    this.overview.style.height = `${OVERVIEW}px`;
    this.ruler.style.height = `${RULER}px`;
    return element(
      "div",
      "head",
      element("div", "bar", element("div", "tools", ...tools), element("div", "legend", ...legend), windows),
      row("overview", element("small", "", `${format.time(view.length)} in all`), this.overview, this.window),
      row("ruler", this.shown, this.ruler, this.overlay.rulerBand),
    );
  }

  /** @param {Group} group */
  group({ title, note, open, rows }) {
    const summary = element("summary", "", element("b", "", title), titled(element("small", "", note), note));
    const made = element("details", "group", summary, ...rows.map((row) => this.stripOf(row).element));
    made.open = open;
    made.addEventListener("toggle", () => this.redraw());
    return made;
  }

  /** @param {Row} row */
  stripOf(row) {
    return this.strips[this.report.allRows.indexOf(row)];
  }

  /** @param {number} clientX */
  xOf(clientX) {
    return clientX - this.ruler.getBoundingClientRect().left;
  }

  /**
   * The row under a pointer, and the pointer's place in it.
   * @param {MouseEvent} event
   */
  under(event) {
    const strip = this.strips.find(({ canvas }) => canvas === event.target);
    return strip && { strip, x: this.xOf(event.clientX), y: event.clientY - strip.canvas.getBoundingClientRect().top };
  }

  /**
   * A drag that marks a time, and zooms to it at its end.
   * @param {PointerEvent} press
   */
  marking(press) {
    const [before, from] = [this.marked, this.view.time(this.xOf(press.clientX))];
    return {
      move: (/** @type {number} */ clientX) => {
        const to = this.view.time(this.xOf(clientX));
        this.marked = [Math.min(from, to), Math.max(from, to)];
        this.redraw();
      },
      end: () => {
        if (this.marked && this.marked !== before) this.view.show(this.marked);
        this.marked = before;
      },
    };
  }

  listen() {
    const { view, rows } = this;
    onDrag(rows, (press) => {
      const at = this.under(press);
      if (!at) return null;
      if (press.shiftKey) return this.marking(press);
      const held = view.time(at.x);
      return {
        move: (clientX) => view.pan(view.x(held) - this.xOf(clientX)),
        end: (dragged) => dragged || this.select(at.strip.spotAt(view, at.x, at.y)),
      };
    });
    onDrag(this.ruler, (press) => this.marking(press));
    onDrag(this.overview, (press) => {
      const move = (/** @type {number} */ clientX) => {
        const time = view.whole[0] + (this.xOf(clientX) / view.width) * (view.whole[1] - view.whole[0]);
        view.centre([time, time], view.length);
      };
      move(press.clientX);
      return { move };
    });
    rows.addEventListener("dblclick", (event) => this.under(event) && this.zoomToSelected());
    const hover = (/** @type {PointerEvent} */ event) => {
      const at = event.buttons || event.type === "pointerleave" ? undefined : this.under(event);
      this.overlay.showCursor((this.pointerX = at?.x));
      const lines = at ? at.strip.tipAt(view, at.x, at.y) : [];
      const moment = at && lines.some(Boolean) && `at ${formatMoment(view.time(at.x), view.pixel)}`;
      showTip(event, ...lines, moment && element("small", "", moment));
    };
    for (const type of /** @type {const} */ (["pointermove", "pointerdown", "pointerleave"]))
      rows.addEventListener(type, hover);
    rows.addEventListener("wheel", (event) => showTip(event), { passive: true });
    for (const part of [this.head, rows]) onWheel(part, view, (clientX) => this.xOf(clientX));
    onKeys(this.frame, view, () => this.pointerX, {
      f: () => this.zoomToSelected(),
      n: () => this.step(1),
      p: () => this.step(-1),
      "[": () => this.stepWindow(-1),
      "]": () => this.stepWindow(1),
      escape: () => this.select(null),
    });

    new ResizeObserver(() => this.restyle()).observe(this.ruler);
    const sight = new IntersectionObserver(
      (changes) => {
        for (const { target, isIntersecting } of changes) {
          const strip = /** @type {Strip} */ (this.strips.find((each) => each.element === target));
          if (isIntersecting) this.visible.add(strip);
          else if (this.visible.delete(strip)) strip.release();
        }
        this.redraw();
      },
      { rootMargin: "300px" },
    );
    for (const strip of this.strips) sight.observe(strip.element);
  }

  /** Draws everything anew, as after a change of size or theme. */
  restyle() {
    const { view, palette, report } = this;
    view.width = Math.max(this.ruler.clientWidth, 1);
    const whole = Object.assign(new Viewport(view.whole, () => {}), { width: view.width });
    const pen = penFor(this.overview, OVERVIEW, { view: whole, palette, report });
    const [gaps] = report.rows("gaps");
    const [chart] = report.rows("chart").filter((row) => row.device);
    if (gaps) drawGaps(pen, gaps, OVERVIEW, false);
    else if (chart) drawChart(pen, chart, OVERVIEW, false);
    pen.context.fillStyle = palette.text;
    for (const [start, end] of report.data.detail) {
      pen.context.fillRect(whole.x(start), OVERVIEW - 3, Math.max((end - start) / whole.pixel, 2), 3);
    }
    this.draw();
  }

  redraw() {
    if (this.waiting) return;
    this.waiting = true;
    requestAnimationFrame(() => this.draw());
  }

  draw() {
    this.waiting = false;
    const { view, palette, report } = this;
    const boxes = [this.selected, this.linked].flatMap((spot) => (spot && this.boxOf(spot)) ?? []);
    for (const strip of this.visible) strip.draw({ view, palette, report });
    drawRuler(penFor(this.ruler, RULER, { view, palette, report }), RULER);
    this.overlay.showBand(view, this.marked);
    this.overlay.showSpans(view, boxes);
    const percent = (/** @type {number} */ time) => `${(time / (view.whole[1] - view.whole[0])) * 100}%`;
    Object.assign(this.window.style, { left: percent(view.start - view.whole[0]), width: percent(view.length) });
    this.shown.textContent = `${format.time(view.length)} shown`;
    Object.assign(this.element.dataset, { start: view.start, end: view.end });
  }

  /**
   * @param {Spot} spot
   * @returns {?import("./overlay.js").Box}
   */
  boxOf(spot) {
    const strip = this.stripOf(spot.row);
    const place = strip.place(spot.lane);
    if (!place || !strip.element.closest("details")?.open) return null;
    const [left, right] = timeOf(spot).map((time) => this.view.x(time));
    const top = strip.canvas.getBoundingClientRect().top - this.rows.getBoundingClientRect().top;
    return { left, right, top: top + place.top, height: place.height };
  }

  /** @param {?Spot} spot */
  select(spot) {
    const { report } = this;
    const kind = spot?.row.kind;
    this.selected = spot;
    this.marked = spot && timeOf(spot);
    this.linked = !spot
      ? null
      : kind === "operations"
        ? report.launchOf(spot)
        : kind === "calls"
          ? report.launchedBy(spot)[0]
          : null;
    const actions = [
      titled(
        button("", () => this.zoomToSelected(), "Zoom to it"),
        "F, or a double click",
      ),
      signButton("‹", "Previous of this name (P)", () => this.step(-1)),
      signButton("›", "Next of this name (N)", () => this.step(1)),
      signButton("×", "Close (Esc)", () => this.select(null)),
    ];
    fill(this.drawer, ...(spot ? details(report, spot, actions, (other) => this.goTo(other)) : []));
    if (spot) this.reveal(spot);
    this.redraw();
  }

  /**
   * Unfolds a row, and scrolls so that neither the axis nor the details cover it.
   * @param {Spot} spot
   */
  reveal({ row, lane }) {
    const strip = this.stripOf(row);
    if (!strip.place(lane)) strip.unfold(true);
    const target = strip.element;
    /** @type {HTMLDetailsElement} */ (target.closest("details")).open = true;
    const { top, bottom } = target.getBoundingClientRect();
    const [above, below] = [top - this.head.offsetHeight, bottom + this.drawer.offsetHeight - innerHeight];
    // Unlike scrollIntoView, this leaves the notebook around a frame where it is.
    if (above < 0 !== below > 0) scrollBy(0, above < 0 ? above : Math.min(below, above));
  }

  /**
   * Selects a span, and moves the view only as far as needed to see it.
   * @param {Spot} spot
   */
  goTo(spot) {
    const { view } = this;
    const [start, end] = timeOf(spot);
    const length = Math.min(Math.max(view.length, (end - start) * 1.5), Math.max(end - start, 1e3) * 200);
    if (length !== view.length || start < view.start || end > view.end) view.centre([start, end], length);
    this.select(spot);
  }

  /** @param {number} direction */
  step(direction) {
    const next = this.selected && this.report.neighbour(this.selected, direction);
    if (next) this.goTo(next);
  }

  zoomToSelected() {
    if (this.selected) this.view.centre(timeOf(this.selected), Math.max(lengthOf(this.selected) * 2, 1e3));
  }

  /**
   * Brings the timeline into sight, with a time marked and some of what lies around it.
   * @param {Interval} time
   * @param {number} device
   * @param {?Spot} spot
   */
  present(time, device, spot) {
    const length = Math.max(time[1] - time[0], 1e3);
    const step = this.report.data.gpus.find((gpu) => gpu.device === device)?.step ?? 0;
    this.view.centre(time, Math.max(length * 3, Math.min(step * 2.2, length * 40)));
    scrollBy(0, this.frame.getBoundingClientRect().top - 8);
    this.frame.focus({ preventScroll: true });
    this.select(spot);
    this.marked = time;
  }

  /**
   * Shows a time, and selects the largest gap in it of that cause, or else the largest operation.
   * @param {Interval} time
   * @param {number} device
   * @param {string} [cause]
   */
  showInstance(time, device, cause) {
    const { report } = this;
    const covers = (/** @type {Lane} */ lane, /** @type {number} */ index) => overlap(lane, index, time) || NaN;
    const ofCause = (/** @type {Lane} */ lane, /** @type {number} */ index) =>
      !cause || report.items[lane.item[index]].paint === cause ? covers(lane, index) : NaN;
    const gap = bestSpan(report.rows("gaps", { device }), time, ofCause);
    this.present(time, device, gap ?? bestSpan(report.rows("operations", { device }), time, covers));
  }

  /**
   * Shows the longest event of a name. False if the timeline holds none.
   * @param {RowKind} kind
   * @param {string} name
   * @param {number} device
   */
  showLongest(kind, name, device) {
    const { report } = this;
    const spot = bestSpan(report.rows(kind, { device }), [-Infinity, Infinity], (lane, index) =>
      report.items[lane.item[index]].name === name ? lane.length(index) : NaN,
    );
    if (spot) this.present(timeOf(spot), device, spot);
    return spot !== null;
  }
}
