// Which views share their ranges of time and of addresses.
import { Span, View } from "./view.js";
/** @import { Allocation, Trace } from "./trace.js" */

/** In nanoseconds. */
const LEAST_TIME = 1000;
const LEAST_ROWS = 4;

/** @param {View[]} group */
function fitTime(group) {
  const time = new Span(Math.max(...group.map(({ trace }) => trace.duration)), LEAST_TIME);
  for (const view of group) view.time = time;
}

/** @param {View[]} group */
function fitAddresses(group) {
  const addresses = new Span(
    Math.max(...group.map(({ rows }) => rows.size)),
    LEAST_ROWS * Math.min(...group.map(({ rows }) => rows.blockSize)),
  );
  for (const view of group) view.addresses = addresses;
}

/**
 * The allocation that plays the same part in a run, going by its name.
 * @param {Trace} trace
 * @param {Allocation} allocation
 */
function namesakeIn({ allocations }, { index, name }) {
  return allocations[index]?.name === name
    ? allocations[index]
    : allocations.find((other) => other.name === name);
}

export class Scales {
  /** @param {Trace[]} traces */
  constructor(traces) {
    this.views = traces.map((trace) => new View(trace));
    this.linked = true;
    this.link(true);
  }

  /** @param {View} view */
  groupOf(view) {
    return this.linked ? this.views : [view];
  }

  /** @param {boolean} linked */
  link(linked) {
    this.linked = linked;
    for (const view of this.views) {
      fitTime(this.groupOf(view));
      fitAddresses(this.groupOf(view));
    }
  }

  /** @param {View} view @param {Allocation | undefined} allocation */
  filter(view, allocation) {
    const group = this.groupOf(view);
    for (const peer of group) peer.show(allocation && namesakeIn(peer.trace, allocation));
    fitAddresses(group);
  }

  /** @param {View} view */
  fit(view) {
    this.filter(view, undefined);
    fitTime(this.groupOf(view));
  }
}
