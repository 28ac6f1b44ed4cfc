// Stretches of time in order, and sums over them that cost the same however many there are.

/** A lane keeps running totals at every so many spans. */
const CHUNK = 16;

/** What a span of no length weighs, so that it shows. */
export const SPECK = 1 / 64;

const BLOCK = 255;

/**
 * How many of the sorted values are at most `limit`.
 * @param {Float64Array} values
 * @param {number} limit
 */
function countUpTo(values, limit) {
  let low = 0;
  for (let high = values.length; low < high; ) {
    const middle = (low + high) >>> 1;
    if (values[middle] <= limit) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** None overlaps another. */
export class Spans {
  /**
   * @param {Float64Array} start
   * @param {Float64Array} end
   */
  constructor(start, end) {
    this.start = start;
    this.end = end;
    this.count = start.length;
  }

  /** @param {number} index */
  length(index) {
    return this.end[index] - this.start[index];
  }

  /**
   * @param {number} index
   * @returns {Interval}
   */
  time(index) {
    return [this.start[index], this.end[index]];
  }

  /**
   * The first span that reaches into the time, and the one after the last.
   * @param {number} from
   * @param {number} to
   */
  between(from, to) {
    return [countUpTo(this.end, from), countUpTo(this.start, to)];
  }

  /**
   * The span that holds the time, or -1.
   * @param {number} time
   */
  at(time) {
    const [first, last] = this.between(time, time);
    return first < last ? first : -1;
  }
}

export class Lane extends Spans {
  /**
   * @param {Spans} spans
   * @param {Uint32Array} item Of each span; 0 for a block of merged spans.
   * @param {(item: number) => string} paintOf
   * @param {{count: Float64Array, times: {paint: string, time: Float64Array}[]}} [blocks] In the order of the lane.
   */
  constructor(spans, item, paintOf, blocks = { count: new Float64Array(0), times: [] }) {
    super(spans.start, spans.end);
    this.item = item;
    this.blocks = blocks;
    /** For operations, the numbers of the calls that launched them. */
    this.launch = new Uint32Array(0);
    /** For calls, the number of the first. */
    this.firstCall = 0;
    /** The paints that occur. Those of the blocks come first, in their order. */
    this.paints = blocks.times.map(({ paint }) => paint);
    /** Each span's place in `paints`. */
    this.slot = new Uint8Array(this.count);
    /**
     * From a span to its place in `blocks`.
     * @type {Map<number, number>}
     */
    this.blockAt = new Map();
    for (let i = 0; i < this.count; i++) {
      if (item[i] === 0) {
        this.blockAt.set(i, this.blockAt.size);
        this.slot[i] = BLOCK;
        continue;
      }
      const paint = paintOf(item[i]);
      const slot = this.paints.indexOf(paint);
      this.slot[i] = slot >= 0 ? slot : this.paints.push(paint) - 1;
    }

    this.chunkStart = new Float64Array(Math.ceil(this.count / CHUNK));
    this.chunkTotals = new Float64Array(this.chunkStart.length * this.paints.length);
    const totals = new Float64Array(this.paints.length);
    for (let i = 0; i < this.count; i++) {
      if (i % CHUNK === 0) {
        this.chunkStart[i / CHUNK] = this.start[i];
        this.chunkTotals.set(totals, (i / CHUNK) * totals.length);
      }
      this.add(i, Infinity, totals, 0);
    }
  }

  /**
   * Adds what a span covers before `time` to the totals by paint that begin at `offset`.
   * @param {number} index
   * @param {number} time
   * @param {Float64Array} totals
   * @param {number} offset
   */
  add(index, time, totals, offset) {
    const covered = Math.min(this.end[index], time) - this.start[index];
    if (this.slot[index] !== BLOCK) {
      totals[offset + this.slot[index]] += covered + SPECK;
      return;
    }
    const block = this.blockAt.get(index) ?? 0;
    const share = time >= this.end[index] ? 1 : covered / this.length(index);
    this.blocks.times.forEach((each, slot) => (totals[offset + slot] += each.time[block] * share));
  }

  /**
   * The time that each paint covers in each of a row of equal stretches: that of paint p in stretch x is at
   * `x * paints.length + p`.
   * @param {number} from
   * @param {number} stretch
   * @param {number} stretches
   */
  cover(from, stretch, stretches) {
    const paints = this.paints.length;
    const totals = new Float64Array((stretches + 1) * paints);
    for (let x = 0; x <= stretches; x++) {
      const time = from + x * stretch;
      const chunk = countUpTo(this.chunkStart, time) - 1;
      if (chunk < 0) continue;
      for (let p = 0; p < paints; p++) totals[x * paints + p] = this.chunkTotals[chunk * paints + p];
      for (let i = chunk * CHUNK; i < this.count && this.start[i] <= time; i++) this.add(i, time, totals, x * paints);
    }
    for (let i = 0; i < stretches * paints; i++) totals[i] = totals[i + paints] - totals[i];
    return totals;
  }
}
