// The unpacked recording, and the questions that the page asks of it.
import { Lane, Spans } from "./spans.js";

/** @param {Spot} spot */
export function timeOf({ lane, index }) {
  return lane.time(index);
}

/** @param {Spot} spot */
export function lengthOf({ lane, index }) {
  return lane.length(index);
}

/**
 * Calls `visit` for every span of the rows that reaches into the time.
 * @param {Row[]} rows
 * @param {Interval} time
 * @param {(row: Row, lane: Lane, index: number) => void} visit
 */
export function eachSpan(rows, [from, to], visit) {
  for (const row of rows) {
    for (const lane of row.lanes) {
      const [first, last] = lane.between(from, to);
      for (let index = first; index < last; index++) visit(row, lane, index);
    }
  }
}

/**
 * The span with the highest score. NaN rules one out.
 * @param {Row[]} rows
 * @param {Interval} time
 * @param {(lane: Lane, index: number) => number} score
 * @returns {?Spot}
 */
export function bestSpan(rows, time, score) {
  let best = null;
  let highest = -Infinity;
  eachSpan(rows, time, (row, lane, index) => {
    const value = score(lane, index);
    if (value > highest) [best, highest] = [{ row, lane, index }, value];
  });
  return best;
}

/**
 * @param {Lane} lane
 * @param {number} index
 * @param {Interval} time
 */
export function overlap(lane, index, [from, to]) {
  return Math.min(lane.end[index], to) - Math.max(lane.start[index], from);
}

export class Report {
  /**
   * @param {Data} data
   * @param {import("./unpack.js").Columns} columns
   */
  constructor(data, columns) {
    this.data = data;
    const texts = (/** @type {PackedColumn} */ column) =>
      Array.from(columns.numbers(column), (text) => (text ? data.texts[text - 1] : ""));
    const { paint, label, name, details, stack } = data.items;
    const [paints, names, allDetails, stacks] = [texts(paint), texts(name), texts(details), columns.numbers(stack)];
    /** @type {Item[]} */
    this.items = texts(label).map((text, i) => ({
      paint: paints[i],
      label: text,
      name: names[i] || text,
      details: allDetails[i],
      stack: stacks[i],
    }));
    this.items.unshift({ paint: "merged", label: "merged events", name: "", details: "", stack: 0 });
    this.stackFrame = columns.numbers(data.stacks.frame);
    this.stackCaller = columns.numbers(data.stacks.caller);
    this.stackWhere = columns.numbers(data.stacks.where);

    this.holeName = data.excerpts ? "not in this page" : "not traced";
    const hole = this.items.push({ paint: "untraced", label: this.holeName, name: "", details: "", stack: 0 }) - 1;
    const untraced = data.untraced.map((edges) => {
      const spans = columns.spans(edges);
      return this.lane(spans, new Uint32Array(spans.count).fill(hole));
    });
    let calls = 1;
    const unpackLane = (/** @type {PackedLane} */ packed, /** @type {RowKind} */ kind) => {
      const lane = this.lane(columns.spans(packed.edges), new Uint32Array(columns.numbers(packed.item)), {
        count: columns.numbers(packed.blockCount),
        times: packed.blockTime.map((each) => ({ paint: each.paint, time: columns.numbers(each.time) })),
      });
      lane.launch = new Uint32Array(columns.sums(packed.launch));
      if (kind === "calls") [lane.firstCall, calls] = [calls, calls + lane.count];
      return lane;
    };
    /** @type {Group[]} */
    this.groups = data.groups.map((group) => ({
      ...group,
      rows: group.rows.map((row) => ({
        ...row,
        untraced: row.untraced === null ? null : untraced[row.untraced],
        lanes: row.lanes.map((lane) => unpackLane(lane, row.kind)),
        curves: row.curves.map((curve) => ({
          name: curve.name,
          spans: columns.spans(curve.edges),
          value: columns.sums(curve.value).map((value) => value / curve.scale),
        })),
      })),
    }));
    this.allRows = this.groups.flatMap((group) => group.rows);
  }

  /**
   * @param {Spans} spans
   * @param {Uint32Array} items
   * @param {Lane["blocks"]} [blocks]
   */
  lane(spans, items, blocks) {
    return new Lane(spans, items, (item) => this.items[item].paint, blocks);
  }

  /**
   * @param {RowKind} kind
   * @param {{device?: number, process?: number}} of A row of no device or process belongs to all.
   */
  rows(kind, { device, process } = {}) {
    const fits = (/** @type {number} */ own, /** @type {number | undefined} */ asked) =>
      !own || !asked || own === asked;
    return this.allRows.filter((row) => row.kind === kind && fits(row.device, device) && fits(row.process, process));
  }

  /**
   * The times in which the first traced GPU was traced.
   * @returns {Interval[]}
   */
  windows() {
    const holes = this.rows("gaps")[0]?.untraced;
    if (!holes) return [];
    const [first, last] = this.data.extent;
    const ends = [...holes.start, last];
    /** @type {Interval[]} */
    const between = [first, ...holes.end].map((start, i) => [start, ends[i]]);
    return between.filter(([start, end]) => end - start > this.data.grain);
  }

  /** @param {Spot} spot */
  item({ lane, index }) {
    return this.items[lane.item[index]];
  }

  /**
   * @param {number} frame
   * @returns {?Frame}
   */
  frame(frame) {
    return frame ? this.data.frames[frame - 1] : null;
  }

  /**
   * The line that a stack is blamed on.
   * @param {number} stack
   */
  where(stack) {
    return stack ? this.frame(this.stackWhere[stack - 1]) : null;
  }

  /**
   * A stack and its callers, the innermost first, each with its frame.
   * @param {number} stack
   */
  calls(stack) {
    const all = [];
    for (; stack; stack = this.stackCaller[stack - 1]) {
      const frame = this.frame(this.stackFrame[stack - 1]);
      if (frame) all.push({ stack, frame });
    }
    return all;
  }

  /**
   * @param {Spot} operation
   * @returns {?Spot}
   */
  launchOf({ lane: stream, index }) {
    const number = stream.launch[index];
    for (const row of this.rows("calls")) {
      const lane = row.lanes.find((each) => number >= each.firstCall && number < each.firstCall + each.count);
      if (lane) return { row, lane, index: number - lane.firstCall };
    }
    return null;
  }

  /** @param {Spot} call */
  launchedBy(call) {
    const number = call.lane.firstCall + call.index;
    /** @type {Spot[]} */
    const launched = [];
    eachSpan(this.rows("operations", call.row), [-Infinity, Infinity], (row, lane, index) => {
      if (lane.launch[index] === number) launched.push({ row, lane, index });
    });
    return launched;
  }

  /**
   * The nearest span of the same name that starts later, or with `direction` -1 earlier.
   * @param {Spot} spot
   * @param {number} direction
   */
  neighbour(spot, direction) {
    const { name } = this.item(spot);
    const [start] = timeOf(spot);
    const elsewhere = spot.row.kind === "operations" ? this.rows("operations", spot.row) : [spot.row];
    const rows = spot.row.lanes.includes(spot.lane) ? elsewhere : [{ ...spot.row, lanes: [spot.lane] }];
    const next = bestSpan(rows, direction > 0 ? [start, Infinity] : [-Infinity, start], (lane, index) => {
      const distance = (lane.start[index] - start) * direction;
      return distance > 0 && this.items[lane.item[index]].name === name ? -distance : NaN;
    });
    return next?.lane === spot.lane ? { ...next, row: spot.row } : next;
  }

  /**
   * A lane of stacks, in which neighbours that are blamed on one line become one span, with the longest one's stack.
   * @param {Lane} samples
   */
  byLine(samples) {
    /** @type {Record<"start" | "end" | "item", number[]>} */
    const { start, end, item } = { start: [], end: [], item: [] };
    for (let i = 0, longest = 0; i < samples.count; i++) {
      const last = item.length - 1;
      const [before, next] = [this.items[item[last]], this.items[samples.item[i]]];
      const touches = samples.item[i] !== 0 && end[last] === samples.start[i];
      if (touches && before.label === next.label && before.paint === next.paint) {
        end[last] = samples.end[i];
        if (samples.length(i) > longest) [item[last], longest] = [samples.item[i], samples.length(i)];
      } else {
        start.push(samples.start[i]);
        end.push(samples.end[i]);
        item.push(samples.item[i]);
        longest = samples.length(i);
      }
    }
    return this.lane(new Spans(new Float64Array(start), new Float64Array(end)), new Uint32Array(item), samples.blocks);
  }

  /**
   * A lane of stacks as a flame chart: a lane for each depth, the outermost first.
   * @param {Lane} samples
   */
  flameChart(samples) {
    /** @type {{start: number[], end: number[], item: number[]}[]} */
    const depths = [];
    /**
     * From a stack to its item.
     * @type {Map<number, number>}
     */
    const made = new Map();
    for (let i = 0; i < samples.count; i++) {
      const outermostFirst = this.calls(this.items[samples.item[i]].stack).reverse();
      outermostFirst.forEach(({ stack, frame }, depth) => {
        const paint = frame.user ? "own-code" : "library";
        const item =
          made.get(stack) ?? this.items.push({ paint, label: frame.place, name: frame.place, details: "", stack }) - 1;
        made.set(stack, item);
        const lane = (depths[depth] ??= { start: [], end: [], item: [] });
        if (lane.item.at(-1) === item && lane.end.at(-1) === samples.start[i]) {
          lane.end[lane.end.length - 1] = samples.end[i];
        } else {
          lane.start.push(samples.start[i]);
          lane.end.push(samples.end[i]);
          lane.item.push(item);
        }
      });
    }
    return depths.map(({ start, end, item }) =>
      this.lane(new Spans(new Float64Array(start), new Float64Array(end)), new Uint32Array(item)),
    );
  }
}
