/** Times are whole nanoseconds, so there is nothing to see in less. */
const SHORTEST = 100;

/** The part of the recording that the timeline shows, across its width in pixels. */
export class Viewport {
  /**
   * @param {Interval} whole
   * @param {() => void} changed
   */
  constructor(whole, changed) {
    this.whole = whole;
    this.changed = changed;
    this.start = whole[0];
    this.end = whole[1];
    this.width = 1;
  }

  get length() {
    return this.end - this.start;
  }

  /** Nanoseconds a pixel. */
  get pixel() {
    return this.length / this.width;
  }

  /** @param {number} time */
  x(time) {
    return (time - this.start) / this.pixel;
  }

  /** @param {number} x */
  time(x) {
    return this.start + x * this.pixel;
  }

  /**
   * Shows that time, or the nearest that lies in the recording.
   * @param {Interval} time
   */
  show([start, end]) {
    const [first, last] = this.whole;
    const length = Math.min(Math.max(end - start, SHORTEST), last - first);
    this.start = Math.min(Math.max((start + end - length) / 2, first), last - length);
    this.end = this.start + length;
    this.changed();
  }

  /**
   * @param {Interval} time
   * @param {number} length
   */
  centre([start, end], length) {
    this.show([(start + end - length) / 2, (start + end + length) / 2]);
  }

  /** @param {number} pixels */
  pan(pixels) {
    this.show([this.time(pixels), this.time(this.width + pixels)]);
  }

  /**
   * @param {number} factor Above 1 zooms in.
   * @param {number} [x] What stays in place.
   */
  zoom(factor, x = this.width / 2) {
    const length = Math.max(this.length / factor, SHORTEST);
    const start = this.time(x) - (length * x) / this.width;
    this.show([start, start + length]);
  }
}
