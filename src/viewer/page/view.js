// The part of a run that is in sight: a range of time, and one of addresses.
import { countWhile } from "./history.js";
/** @import { Allocation, Trace } from "./trace.js" */

/** The part of [0, limit] that is in sight. */
export class Span {
  /** @param {number} limit @param {number} least */
  constructor(limit, least) {
    this.limit = Math.max(limit, 1);
    // Beyond this, doubles could not tell one tick of an axis from the next.
    this.least = Math.min(Math.max(least, this.limit / 2 ** 40), this.limit);
    this.start = 0;
    this.length = this.limit;
  }

  get end() {
    return this.start + this.length;
  }

  /** @param {number} start @param {number} length */
  set(start, length) {
    this.length = Math.min(Math.max(length, this.least), this.limit);
    this.start = Math.min(Math.max(start, 0), this.limit - this.length);
  }

  /** @param {number} fraction */
  at(fraction) {
    return this.start + fraction * this.length;
  }

  /** @param {number} value */
  fractionOf(value) {
    return (value - this.start) / this.length;
  }

  /**
   * Keeps what is at `fraction` in place.
   * @param {number} factor
   */
  zoom(factor, fraction = 0.5) {
    const fixed = this.at(fraction);
    this.set(this.start, this.length / factor);
    this.set(fixed - fraction * this.length, this.length);
  }

  /**
   * Says whether it moved.
   * @param {number} fraction
   */
  pan(fraction) {
    const { start } = this;
    this.set(this.at(fraction), this.length);
    return this.start !== start;
  }

  /** @param {number} value */
  holds(value) {
    return value >= this.start && value <= this.end;
  }

  /** @param {number} value */
  reveal(value) {
    if (!this.holds(value)) this.set(value - this.length / 2, this.length);
  }
}

/**
 * Stacks blocks as rows, leaving out the addresses that nothing used. Positions in the stack are in
 * bytes, so that runs with different block sizes can share a scale.
 */
export class Rows {
  /** @param {{first: number, blocks: number}[]} ranges @param {number} blockSize */
  constructor(ranges, blockSize) {
    /** @type {{first: number, end: number, row: number}[]} */
    this.extents = [];
    let count = 0;
    for (const { first, blocks } of [...ranges].sort((a, b) => a.first - b.first)) {
      let last = this.extents.at(-1);
      if (!last || first > last.end) this.extents.push((last = { first, end: first, row: count }));
      last.end = Math.max(last.end, first + blocks);
      count = last.row + last.end - last.first;
    }
    this.blockSize = blockSize;
    this.size = count * blockSize;
  }

  /**
   * Or -1, beyond the last row.
   * @param {number} position
   */
  blockAt(position) {
    const { extents } = this;
    const row = Math.floor(position / this.blockSize);
    const extent = extents[countWhile(extents.length, (at) => extents[at].row <= row) - 1];
    return extent && position < this.size ? extent.first + row - extent.row : -1;
  }

  /**
   * Negative for a block that has no row.
   * @param {number} block
   * @param {number} down how many rows below its top
   */
  positionOf(block, down = 0) {
    const { extents } = this;
    const extent = extents[countWhile(extents.length, (at) => extents[at].first <= block) - 1];
    if (!extent || block >= extent.end) return -1;
    return (extent.row + block - extent.first + down) * this.blockSize;
  }
}

/**
 * @typedef {object} Selection
 * @property {number} block
 * @property {number} time
 * @property {number} event the move whose story is told, or -1
 * @property {boolean} clicked whether a spot was chosen, rather than a move
 * @property {number} start of the outline
 * @property {number} end
 */

export class View {
  /** @param {Trace} trace */
  constructor(trace) {
    this.trace = trace;
    /** Scales sets both spans, and may share them between views. */
    this.time = new Span(0, 0);
    this.addresses = new Span(0, 0);
    this.rows = new Rows([], trace.blockSize);
    /** @type {Allocation | undefined} */
    this.filter = undefined;
    /** @type {Allocation[]} */
    this.allocations = [];
    /** @type {Selection | undefined} */
    this.selection = undefined;
    this.show(undefined);
  }

  /** @param {Allocation | undefined} filter */
  show(filter) {
    const { allocations, allocationCount, top, blockSize } = this.trace;
    const someUnnamed = !filter && allocations.length < allocationCount;
    this.filter = filter;
    this.allocations = filter ? [filter] : allocations;
    this.rows = new Rows(someUnnamed ? [{ first: 0, blocks: top }] : this.allocations, blockSize);
  }

  /** @param {number} event */
  includes(event) {
    return !this.filter || this.trace.events.allocation[event] === this.filter.index;
  }

  /** @param {number} event */
  showsBlockOf(event) {
    const middle = this.rows.positionOf(this.trace.events.block[event], 0.5);
    return this.includes(event) && this.addresses.holds(middle);
  }
}
