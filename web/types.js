// The data that src/present/html/encode.cpp writes. This file is no module, so its types are known in every other.
// Times are nanoseconds since the recording began. Items, stacks, frames and texts count from 1, and 0 is none.

/** @typedef {[start: number, end: number]} Interval */
/** @typedef {[offset: number, length: number, planes: number]} PackedColumn */
/** @typedef {{grain: number, distance: PackedColumn, length: PackedColumn}} PackedEdges */

/**
 * @typedef {object} PackedLane
 * @property {PackedEdges} edges
 * @property {PackedColumn} item 0 stands for a block of merged spans.
 * @property {PackedColumn} launch Differences of call numbers, which count from 1 over all lanes of calls.
 * @property {PackedColumn} blockCount
 * @property {{paint: string, time: PackedColumn}[]} blockTime
 */

/** @typedef {{name: string, edges: PackedEdges, scale: number, value: PackedColumn}} PackedCurve */
/** @typedef {"phases" | "gaps" | "steps" | "operations" | "ranges" | "calls" | "stacks" | "alarms" | "chart"} RowKind */

/**
 * @typedef {object} RowFacts
 * @property {RowKind} kind
 * @property {string} label
 * @property {string} note
 * @property {number} device
 * @property {number} process
 * @property {number} thread
 * @property {string} unit
 * @property {boolean} peaks
 * @property {boolean} stacked Each curve is a part of memory, and includes those before it.
 */

/** @typedef {RowFacts & {untraced: ?number, lanes: PackedLane[], curves: PackedCurve[]}} PackedRow */

/**
 * With one set of shapes, at one place in like layers. Its figures are sums over the recording.
 * @typedef {object} Operator
 * @property {string} name
 * @property {string} module Such as "layers.*.mlp", or empty outside any.
 * @property {string} moduleType
 * @property {string} pass
 * @property {string} kind
 * @property {string} operands
 * @property {string} place
 * @property {number} time
 * @property {?number} flops
 * @property {?number} bytes
 * @property {?number} least The time that it would take at the GPU's limit.
 */

/**
 * @typedef {object} Busy
 * @property {{name: string, paint: string, time: number}[]} kinds
 * @property {Operator[]} operators The longest first.
 * @property {number} unlabelled The time of the kernels and graphs that have no operator.
 * @property {?number} flops A second, over the steps.
 * @property {?number} mfu
 * @property {string} unit That does most of them.
 * @property {?number} ofLimit
 * @property {number} leastKnown A sum's least time is known where that of this share of its time is.
 * @property {{name: string, flops: number}[]} roofs The highest first.
 * @property {?number} bandwidth Of the memory, in bytes a second.
 */

/**
 * @typedef {object} Gpu
 * @property {number} device
 * @property {string} title
 * @property {string} name
 * @property {string} howBusy
 * @property {string} startUp
 * @property {?Interval} steady
 * @property {number} busy
 * @property {{paint: string, time: number}[]} idle
 * @property {string} steps
 * @property {string} budget
 * @property {string} tracing
 * @property {string} links
 * @property {number} step The median step's length, or 0.
 * @property {string} allClear
 * @property {string} limit
 * @property {?Busy} work
 * @property {{label: string, value: string}[]} figures
 */

/**
 * @typedef {object} Phase
 * @property {string} name
 * @property {string} kind
 * @property {string} paint
 * @property {number} where
 * @property {number} count
 * @property {number} time
 * @property {?number} busy
 * @property {number} steps
 * @property {number} step The median step's length, or 0.
 */

/**
 * @typedef {object} Finding
 * @property {string} cause
 * @property {number} device
 * @property {?number} saving
 * @property {boolean} savingIsBound
 * @property {?number} savingTime
 * @property {string} phase
 * @property {number} where
 * @property {string} headline
 * @property {string} evidence
 * @property {string} advice
 * @property {?Interval} example
 */

/** @typedef {{cells: (string | number | null)[], name: string, device: number, time: ?Interval}} Entry */

/**
 * @typedef {object} Table
 * @property {string} title
 * @property {RowKind | ""} kind
 * @property {{name: string, unit: string}[]} columns
 * @property {Entry[]} entries
 * @property {number} leftOut
 */

/**
 * @typedef {object} Frame
 * @property {string} place Such as "train.py:41 in load".
 * @property {string} function
 * @property {string} path
 * @property {number} line
 * @property {string} source
 * @property {boolean} user
 */

/**
 * @typedef {object} About
 * @property {string} command
 * @property {string} host
 * @property {string} source
 * @property {string} driver
 * @property {?number} began Milliseconds since the Unix epoch.
 * @property {{title: string, memory: string, cpu: string}[]} processes
 */

/**
 * @typedef {object} Data
 * @property {About} about
 * @property {Interval} extent
 * @property {Gpu[]} gpus
 * @property {Phase[]} phases
 * @property {Finding[]} once
 * @property {Finding[]} findings
 * @property {Finding[]} notes
 * @property {string[]} remarks
 * @property {Record<string, string>} meanings
 * @property {string[]} leftOut
 * @property {boolean} excerpts Only a few stretches of a long recording have their events here.
 * @property {number} grain
 * @property {number} block The longest block of merged spans, or 0.
 * @property {Interval[]} detail Where none are merged.
 * @property {PackedEdges[]} untraced
 * @property {{title: string, note: string, open: boolean, rows: PackedRow[]}[]} groups
 * @property {Table[]} tables
 * @property {{device: number, cause: string, stack: number, time: number}[]} flames
 * @property {Record<"paint" | "label" | "name" | "details" | "stack", PackedColumn>} items
 * @property {Record<"frame" | "caller" | "where", PackedColumn>} stacks
 * @property {Frame[]} frames
 * @property {string[]} texts
 */

/** @typedef {{paint: string, label: string, name: string, details: string, stack: number}} Item */
/** @typedef {import("./spans.js").Spans} Spans */
/** @typedef {import("./spans.js").Lane} Lane */
/** @typedef {import("./report.js").Report} Report */
/** @typedef {import("./paints.js").Palette} Palette */
/** @typedef {import("./viewport.js").Viewport} Viewport */
/** @typedef {{name: string, spans: Spans, value: Float64Array}} Curve */
/** @typedef {RowFacts & {untraced: ?Lane, lanes: Lane[], curves: Curve[]}} Row */
/** @typedef {{title: string, note: string, open: boolean, rows: Row[]}} Group */

/**
 * One span of the timeline.
 * @typedef {{row: Row, lane: Lane, index: number}} Spot
 */
