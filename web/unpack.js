// Reads what src/present/html/pack.cpp writes.
import { Spans } from "./spans.js";

export class Columns {
  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.bytes = bytes;
  }

  /** @param {PackedColumn} column */
  numbers([offset, length, planes]) {
    const values = new Float64Array(length);
    if (planes === 0) return values;
    // Bit operations would cut a time to 32 bits. The lowest bit is the sign, so the rest is read without it.
    for (let plane = 1, weight = 128; plane < planes; plane++, weight *= 256) {
      const bytes = this.bytes.subarray(offset + plane * length);
      for (let i = 0; i < length; i++) values[i] += bytes[i] * weight;
    }
    for (let i = 0; i < length; i++) {
      const low = this.bytes[offset + i];
      values[i] = low & 1 ? -(values[i] + (low >> 1)) - 1 : values[i] + (low >> 1);
    }
    return values;
  }

  /**
   * For a column of differences.
   * @param {PackedColumn} column
   */
  sums(column) {
    const values = this.numbers(column);
    for (let i = 1; i < values.length; i++) values[i] += values[i - 1];
    return values;
  }

  /** @param {PackedEdges} edges */
  spans({ grain, distance, length }) {
    const start = this.numbers(distance);
    const end = this.numbers(length);
    for (let i = 0, time = 0; i < start.length; i++) {
      start[i] = time += start[i] * grain;
      end[i] = time += end[i] * grain;
    }
    return new Spans(start, end);
  }
}

/**
 * @param {string} base64
 * @returns {Promise<{data: Data, columns: Columns}>}
 */
export async function unpack(base64) {
  const binary = atob(base64);
  const packed = new Uint8Array(binary.length);
  for (let i = 0; i < packed.length; i++) packed[i] = binary.charCodeAt(i);
  // TypeScript knows this class only from 5.1 on.
  const inflater = new (Reflect.get(window, "DecompressionStream"))("deflate");
  const buffer = await new Response(new Response(packed).body?.pipeThrough(inflater)).arrayBuffer();
  const length = new DataView(buffer).getUint32(0, true);
  return {
    data: JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, length))),
    columns: new Columns(new Uint8Array(buffer, 4 + length)),
  };
}
