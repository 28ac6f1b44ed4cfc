// Colours. The GPU's work is blue and the host's is muted, so that the causes of idle time stand out.

/**
 * From Okabe and Ito's set for colour-blind readers, without its blues. The costliest cause gets the first: there are
 * more causes than colours that can be told apart, but few in one recording.
 */
const CAUSE_COLOURS = ["#e69f00", "#cc79a7", "#009e73", "#f0e442", "#d55e00"];

/** A cause with less of the steady time gets no colour of its own. */
const LEAST_COLOURED = 0.001;

/**
 * For the light and the dark theme.
 * @type {Record<string, [string, string]>}
 */
const COLOURS = {
  busy: ["#0f6cb0", "#3584c6"],
  kernel: ["#0f6cb0", "#3584c6"],
  collective: ["#332288", "#9d92ee"],
  copy: ["#7cc6f0", "#9ad4f5"],
  memset: ["#8fa9bf", "#7690a6"],
  "minor-cause": ["#7d4a32", "#c7a08a"],
  unknown: ["#8d939c", "#8d939c"],
  startup: ["#d9dce1", "#3b4049"],
  shutdown: ["#d9dce1", "#3b4049"],
  merged: ["#8d939c", "#8d939c"],
  step: ["#d3dde9", "#364354"],
  "slow-step": ["#44516a", "#c4cfe0"],
  loop: ["#a8cbe8", "#2c5678"],
  evaluate: ["#a9d8c6", "#2f6350"],
  checkpoint: ["#ecd3a0", "#77602c"],
  between: ["#e2c3d4", "#6d4a5e"],
  once: ["#d0d4da", "#454b55"],
  range: ["#cbc5ea", "#554c86"],
  mark: ["#554c86", "#cbc5ea"],
  "launch-call": ["#5f86ad", "#6f97bf"],
  "copy-call": ["#7cc6f0", "#9ad4f5"],
  "sync-call": ["#d9c9ad", "#6b5e47"],
  "other-call": ["#aab1bb", "#69717d"],
  delay: ["#6b5e47", "#d9c9ad"],
  running: ["#a9c4ba", "#46635a"],
  waiting: ["#e3e6e4", "#343b3a"],
  "own-code": ["#a9c4ba", "#46635a"],
  library: ["#dde1e7", "#373e49"],
  alarm: ["#d55e00", "#d55e00"],
  "forward-pass": ["#0f6cb0", "#56b4e9"],
  "recomputed-pass": ["#cc79a7", "#cc79a7"],
  "backward-pass": ["#e69f00", "#e69f00"],
  "optimizer-pass": ["#009e73", "#1fb58b"],
  "memory-weights": ["#0f6cb0", "#3b93d1"],
  "memory-optimizer": ["#009e73", "#1fb58b"],
  "memory-gradients": ["#e69f00", "#e69f00"],
  "memory-activations": ["#56b4e9", "#9fd6f5"],
  "memory-other": ["#cc79a7", "#cc79a7"],
  "memory-live": ["#8a8a8a", "#8f96a0"],
  "memory-cached": ["#dde1e7", "#373e49"],
  "curve-0": ["#0f6cb0", "#56b4e9"],
  "curve-1": ["#d55e00", "#e69f00"],
  "curve-2": ["#3a3f47", "#e6e8eb"],
};

/** Kernels, ranges and lines of different names get one of these steps of lightness. */
const SHADES = [0, 0.14, -0.14, 0.28];

/** @param {string} colour */
function channels(colour) {
  return [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));
}

/**
 * A fill, and the colour of text on it.
 * @typedef {{fill: string, text: string}} Ink
 */

/**
 * @param {string} colour
 * @param {number} shade Towards white, or below 0 towards black.
 * @returns {Ink}
 */
function inkOf(colour, shade) {
  const rgb = channels(colour).map((value) => Math.round(value + (shade > 0 ? 255 - value : value) * shade));
  const [red, green, blue] = rgb.map((value) => (value / 255) ** 2.2);
  return { fill: `rgb(${rgb})`, text: 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.24 ? "#101317" : "#ffffff" };
}

export class Palette {
  /** @param {Report} report */
  constructor(report) {
    /** @type {Map<string, number>} */
    const times = new Map();
    const add = (/** @type {string} */ cause, /** @type {number} */ time) =>
      times.set(cause, (times.get(cause) ?? 0) + time);
    const { gpus, findings, notes, once } = report.data;
    for (const { idle } of gpus) for (const { paint, time } of idle) add(paint, time);
    for (const row of report.rows("gaps")) for (const lane of row.lanes) for (const paint of lane.paints) add(paint, 0);
    /** The causes of idle time in this recording, the costliest first. */
    this.causes = [...times].sort((a, b) => b[1] - a[1]).map(([cause]) => cause);
    const least =
      LEAST_COLOURED * gpus.reduce((sum, { idle, busy }) => idle.reduce((a, b) => a + b.time, sum + busy), 0);
    const named = this.causes.filter((cause) => !(cause in COLOURS));
    const blamed = new Set(findings.map(({ cause }) => cause));
    const telling = named.filter((cause) => blamed.has(cause) || (times.get(cause) ?? 0) >= least);
    this.major = telling.slice(0, CAUSE_COLOURS.length);
    /** These share one colour. */
    this.minor = named.filter((cause) => !this.major.includes(cause));
    /** Findings about something other than traced idle time. */
    this.wasteful = [...findings, ...notes, ...once].map(({ cause }) => cause).filter((cause) => !times.has(cause));
    /** @type {Map<string, Ink[]>} */
    this.inks = new Map();
    this.text = this.faint = this.rule = this.paper = this.font = "";
    /** @type {CanvasPattern | string} */
    this.hatch = "";
  }

  /**
   * Also sets a CSS variable for each paint.
   * @param {boolean} dark
   */
  useTheme(dark) {
    const root = document.documentElement;
    root.dataset.theme = dark ? "dark" : "light";
    const colours = new Map(Object.entries(COLOURS).map(([paint, pair]) => [paint, pair[Number(dark)]]));
    for (const cause of this.wasteful) colours.set(cause, COLOURS.unknown[Number(dark)]);
    this.major.forEach((cause, rank) => colours.set(cause, CAUSE_COLOURS[rank]));
    for (const cause of this.minor) colours.set(cause, COLOURS["minor-cause"][Number(dark)]);
    for (const [paint, colour] of colours) {
      const inks = (["kernel", "range", "running"].includes(paint) ? SHADES : [0]).map((shade) => inkOf(colour, shade));
      this.inks.set(paint, inks);
      root.style.setProperty(`--paint-${paint}`, inks[0].fill);
      root.style.setProperty(`--on-${paint}`, inks[0].text);
    }

    const style = getComputedStyle(root);
    const read = (/** @type {string} */ name) => style.getPropertyValue(`--${name}`).trim();
    [this.text, this.faint, this.rule, this.paper] = ["text", "faint", "rule", "paper"].map(read);
    this.font = `11px ${read("sans")}`;
    this.hatch = hatching(read("hatch"), this.paper);
  }

  /**
   * @param {string} paint
   * @param {string} [name] Chooses among a paint's shades.
   */
  ink(paint, name = "") {
    const inks = this.inks.get(paint) ?? [inkOf(COLOURS.unknown[0], 0)];
    let hash = 0;
    for (let i = 0; inks.length > 1 && i < name.length; i++) hash = (hash * 31 + name.charCodeAt(i)) % 65521;
    return inks[hash % inks.length];
  }
}

/**
 * @param {string} colour
 * @param {string} paper
 */
function hatching(colour, paper) {
  const size = 7;
  const tile = Object.assign(document.createElement("canvas"), { width: size, height: size });
  const context = tile.getContext("2d");
  if (!context) return colour;
  context.fillStyle = paper;
  context.fillRect(0, 0, size, size);
  context.fillStyle = colour;
  for (let i = 0; i < size; i++) context.fillRect(i, size - 1 - i, 1, 1);
  return context.createPattern(tile, "repeat") ?? colour;
}
