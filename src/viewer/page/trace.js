// Reading what page.c wrote. The numbers are those of trace/record.h, policy.h and places.h.
import { part } from "./dom.js";

// prettier-ignore
export const KIND = {
  ALLOCATE: 2, FREE: 3,
  HINT: 5, LAUNCH: 6, BATCH: 9, MISS: 10, HIT: 11, CPU_FAULT: 12, PREDICT: 13, REMOTE: 14,
  EVICT: 15, UPLOAD: 16, UPLOADED: 17, DOWNLOAD: 18, DOWNLOADED: 19, RECALLED: 20, RELEASE: 21,
  STORED: 22, LOADED: 23, RECALL: 24, PROMPT: 25,
  GIVEN_UP: 254, // no record has it: see markGivenUp
};
export const CAUSE = { EARLY_UPLOAD: 1, PREDICTION: 2, REQUEST: 3, FAULT: 4, EVICTION: 6 };
// prettier-ignore
export const PROMPT = {
  MISS: 1, HIT: 2, CPU_FAULT: 3, ALLOCATION: 4, REQUEST: 5, LAUNCH: 6, PREPARE: 7,
};
export const FLAG = { WRITE: 1, COPY: 4, PLAIN: 16, RESIZE: 128 };
export const HINT = {
  PREFERRED_LOCATION: 3,
  NO_PREFERRED_LOCATION: 4,
  ACCESSED_BY: 5,
  NO_ACCESSED_BY: 6,
  PREFETCH: 64,
};
export const POLICY = { EVICT: 0, PREFETCH: 1, PLACE: 2, PLAIN: 3 };
/** As an event's value: no block, or the CPU as a location. */
export const MINUS_ONE = 0xffffffff;

export const PLACE = {
  NOWHERE: 0,
  UNTOUCHED: 1,
  HOST: 2,
  DEVICE: 3,
  BOTH: 4,
  REMOTE: 5,
  MOVING: 6,
  FILE: 7,
};
export const PLACES = [
  { colour: "paper", name: "not allocated", meaning: "No allocation has this address." },
  { colour: "untouched", name: "untouched", meaning: "Allocated, and not seen in use yet." },
  { colour: "host", name: "host", meaning: "In the CPU's memory." },
  { colour: "device", name: "device", meaning: "In the GPU's memory." },
  { colour: "both", name: "both", meaning: "The CPU has read it, and the GPU keeps its copy." },
  {
    colour: "remote",
    name: "used remotely",
    meaning: "On the host, where kernels last used it over the link. That is not a copy.",
  },
  {
    colour: "moving",
    name: "on its way",
    meaning: "Being copied over the link, or getting a frame without a copy.",
  },
  {
    colour: "file",
    name: "in a file",
    meaning: "Out of host memory, in a spill file or a mapped one.",
  },
];

/** @param {number} place */
export function hasFrame(place) {
  return place === PLACE.DEVICE || place === PLACE.BOTH || place === PLACE.MOVING;
}

/**
 * @typedef {object} Summary
 * @property {string} name
 * @property {string} backend
 * @property {string} device
 * @property {number} revision of the trace's format
 * @property {number} blockSize
 * @property {number} frames
 * @property {number} top no allocation reaches beyond this block
 * @property {number} duration in nanoseconds, like every time
 * @property {number} truncated
 * @property {number} hasUsage
 * @property {number} records
 * @property {number} events how many of the records are on the page
 * @property {number} allocationCount
 * @property {number} peakAllocated
 * @property {number} overviewStart
 * @property {number} overviewSlice
 * @property {number} overviewRows
 * @property {string[]} settings
 * @property {string[]} allocationNames
 * @property {string[]} kernelNames
 * @property {Finding[]} findings
 *
 * @typedef {{title: string, name?: string, evidence: string, advice: string, bytes: number,
 *   remoteBytes: number, allocation: number}} Finding
 * @typedef {ReturnType<typeof readTrace>} Trace
 * @typedef {Trace["totals"]} Totals
 * @typedef {Trace["allocations"][number]} Allocation
 * @typedef {Trace["launches"][number]} Launch
 */

class Numbers {
  /** @param {string} text */
  constructor(text) {
    this.text = text;
    this.at = 0;
  }

  next() {
    for (let value = 0, weight = 1; ; weight *= 32) {
      const digit = this.text.charCodeAt(this.at++) - 63;
      value += (digit & 31) * weight;
      if (!(digit & 32)) return value;
    }
  }

  /** @template Row @param {(numbers: Numbers, index: number) => Row} readRow */
  rows(readRow) {
    const rows = [];
    while (this.at < this.text.length) rows.push(readRow(this, rows.length));
    return rows;
  }
}

/** @param {Numbers} numbers */
function readTotals(numbers) {
  return {
    toDevice: numbers.next(),
    toHost: numbers.next(),
    gpuFaults: numbers.next(),
    cpuFaults: numbers.next(),
    evictions: numbers.next(),
    remote: numbers.next(),
  };
}

/**
 * An event is an index into these columns.
 * @param {Numbers} numbers
 * @param {number} length
 */
function readEvents(numbers, length) {
  const events = {
    length,
    time: new Float64Array(length),
    kind: new Uint8Array(length),
    cause: new Uint8Array(length),
    flags: new Uint8Array(length),
    /** Of the block after the event, or 0 if the event is not about one block. */
    place: new Uint8Array(length),
    block: new Uint32Array(length),
    allocation: new Int32Array(length),
    count: new Uint32Array(length),
    launch: new Uint32Array(length),
    value: new Uint32Array(length),
  };
  for (let event = 0, time = 0; event < length; event++) {
    events.time[event] = time += numbers.next();
    events.kind[event] = numbers.next();
    events.cause[event] = numbers.next();
    events.flags[event] = numbers.next();
    events.place[event] = numbers.next();
    events.block[event] = numbers.next();
    events.allocation[event] = numbers.next() - 1;
    events.count[event] = numbers.next();
    events.launch[event] = numbers.next();
    events.value[event] = numbers.next();
  }
  return events;
}

/**
 * @param {ReturnType<typeof readEvents>} events
 * @param {Uint32Array} keys one of their columns
 * @param {(event: number) => unknown} belongs
 */
function groupBy({ length }, keys, belongs) {
  /** @type {Map<number, number[]>} */
  const groups = new Map();
  for (let event = 0; event < length; event++) {
    if (!belongs(event)) continue;
    const group = groups.get(keys[event]);
    if (group) group.push(event);
    else groups.set(keys[event], [event]);
  }
  return groups;
}

/**
 * Ferry gives up a recall if kernels keep using the block, and writes no record of that. Such a
 * recall moves nothing, so it gets a kind of its own.
 * @param {ReturnType<typeof readEvents>} events
 * @param {boolean} complete whether they reach the end of the run
 */
function markGivenUp({ length, kind, block }, complete) {
  /** @type {Map<number, number>} for each block, the recall that has not ended */
  const open = new Map();
  for (let event = 0; event < length; event++) {
    if (kind[event] === KIND.RECALL) {
      const earlier = open.get(block[event]);
      if (earlier !== undefined) kind[earlier] = KIND.GIVEN_UP;
      open.set(block[event], event);
    } else if (kind[event] === KIND.RECALLED || kind[event] === KIND.RELEASE) {
      open.delete(block[event]);
    }
  }
  if (complete) for (const recall of open.values()) kind[recall] = KIND.GIVEN_UP;
}

/**
 * For each allocation, the sizes that it took, in order.
 * @param {ReturnType<typeof readEvents>} events
 */
function groupSizes({ length, kind, flags, allocation, time, block, count }) {
  /** @type {Map<number, {since: number, end: number}[]>} */
  const sizes = new Map();
  for (let event = 0; event < length; event++) {
    const grows = kind[event] === KIND.ALLOCATE;
    if (!grows && !(kind[event] === KIND.FREE && flags[event] & FLAG.RESIZE)) continue;
    const list = sizes.get(allocation[event]) ?? [];
    list.push({ since: time[event], end: block[event] + (grows ? count[event] : 0) });
    sizes.set(allocation[event], list);
  }
  return sizes;
}

/**
 * The stretches of an allocation's life in which it kept one size.
 * @param {Trace} trace
 * @param {Allocation} allocation
 */
export function extentsOf(trace, { index, first, blocks, allocated, freed }) {
  const sizes = trace.sizes.get(index) ?? [{ since: allocated, end: first + blocks }];
  return sizes.map(({ since, end }, at) => ({
    since,
    until: sizes[at + 1]?.since ?? freed,
    blocks: end - first,
  }));
}

/** @param {Element} data */
export function readTrace(data) {
  /** @param {string} name */
  const textOf = (name) => part(data, `[data-part=${name}]`).textContent ?? "";
  /** @param {string} name */
  const table = (name) => new Numbers(textOf(name));
  /** @type {Summary} */
  const summary = JSON.parse(textOf("summary"));
  const events = readEvents(table("events"), summary.events);
  markGivenUp(events, !summary.truncated && !summary.overviewSlice);
  return {
    ...summary,
    emulated: summary.backend === "emulated",
    /** The events end here, and the snapshots take over. */
    detailEnd: summary.overviewSlice ? summary.overviewStart : Infinity,
    events,
    histories: groupBy(events, events.block, (event) => events.place[event]),
    /** By the block that was first in line for a frame. */
    evictions: groupBy(events, events.value, (event) => events.kind[event] === KIND.EVICT),
    sizes: groupSizes(events),
    totals: readTotals(table("totals")),
    allocations: table("allocations").rows((row, index) => ({
      index,
      name: summary.allocationNames[index],
      first: row.next(),
      blocks: row.next(),
      allocated: row.next(),
      freed: (row.next() || Infinity) - 1,
      /** Of a block that has no events yet. */
      firstPlace: row.next() ? PLACE.FILE : PLACE.UNTOUCHED,
      totals: readTotals(row),
    })),
    kernels: table("kernels").rows((row, index) => ({
      name: summary.kernelNames[index],
      launches: row.next(),
      time: row.next(),
      timed: row.next(),
      linkBytes: row.next(),
      totals: readTotals(row),
    })),
    launches: table("launches").rows((row) => ({
      number: row.next(),
      stream: row.next(),
      name: summary.kernelNames[row.next()],
      plain: row.next(),
      merged: row.next(),
      start: row.next(),
      length: row.next(),
    })),
    snapshots: table("snapshots").rows((row) => ({
      toDevice: row.next(),
      toHost: row.next(),
      deviceBytes: row.next(),
      blocksPerRow: row.next(),
      places: new Uint8Array(summary.overviewRows).map(() => row.next()),
    })),
  };
}
