// Looking things up in a trace. Where there is no such event, the answer is -1.
import { extentsOf, hasFrame, KIND, PLACE } from "./trace.js";
/** @import { Trace } from "./trace.js" */

export const MOVES = [KIND.UPLOAD, KIND.RECALL, KIND.REMOTE, KIND.STORED, KIND.LOADED];

/**
 * How many items lead the list while `holds` is true.
 * @param {number} length
 * @param {(index: number) => boolean} holds
 */
export function countWhile(length, holds) {
  let low = 0;
  for (let high = length; low < high;) {
    const middle = (low + high) >>> 1;
    if (holds(middle)) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** @param {Trace} trace @param {number} time */
export function eventsUntil({ events }, time) {
  return countWhile(events.length, (event) => events.time[event] <= time);
}

/**
 * The nearest that matches, from `start` on.
 * @param {Trace} trace
 * @param {number} start
 * @param {1 | -1} direction
 * @param {(event: number) => boolean} matches
 */
export function seek({ events }, start, direction, matches) {
  for (let event = start; event >= 0 && event < events.length; event += direction)
    if (matches(event)) return event;
  return -1;
}

/** @param {Trace} trace @param {number} block @param {number} event */
export function latestOfBlock(trace, block, event) {
  const history = trace.histories.get(block) ?? [];
  return history[countWhile(history.length, (index) => history[index] <= event) - 1] ?? -1;
}

/**
 * The events of the same block after or before one, nearest first, within its allocation.
 * @param {Trace} trace @param {number} event @param {1 | -1} direction
 */
export function* neighbours({ events, histories }, event, direction) {
  const history = histories.get(events.block[event]) ?? [];
  let index = countWhile(history.length, (at) => history[at] < event) + direction;
  for (; events.allocation[history[index]] === events.allocation[event]; index += direction) {
    if (index < 0 || index >= history.length) return;
    yield history[index];
  }
}

/** @param {Trace} trace @param {number} event @param {1 | -1} direction @param {number[]} kinds */
export function nearest(trace, event, direction, ...kinds) {
  for (const other of neighbours(trace, event, direction))
    if (kinds.includes(trace.events.kind[other])) return other;
  return -1;
}

/**
 * Of a block in the same allocation as `event`, just before it.
 * @param {Trace} trace
 * @param {number} block
 * @param {number} event
 */
export function placeBefore(trace, block, event) {
  const { place, allocation } = trace.events;
  const latest = latestOfBlock(trace, block, event - 1);
  if (latest >= 0 && allocation[latest] === allocation[event]) return place[latest];
  return trace.allocations[allocation[event]]?.firstPlace ?? PLACE.UNTOUCHED;
}

/**
 * For blocks that no allocation is known to own, each is one by itself.
 * @param {Trace} trace
 * @param {number} event
 */
export function allocationOf({ allocations, events }, event) {
  return (
    allocations[events.allocation[event]] ?? { first: events.block[event], blocks: 1, name: "" }
  );
}

/** @param {Trace} trace @param {number} event */
export function isInMappedFile({ allocations, events }, event) {
  return allocations[events.allocation[event]]?.firstPlace === PLACE.FILE;
}

/** @param {Trace} trace @param {number} event */
export function isMove({ events }, event) {
  return MOVES.includes(events.kind[event]);
}

/**
 * The latest allocation so far to cover a block.
 * @param {Trace} trace
 * @param {number} block
 * @param {number} time
 */
export function allocationAt(trace, block, time) {
  return trace.allocations.findLast((allocation) => {
    if (block < allocation.first || block >= allocation.first + allocation.blocks) return false;
    const extent = extentsOf(trace, allocation).findLast(({ since }) => since <= time);
    return extent && block < allocation.first + extent.blocks;
  });
}

/**
 * The time around a moment in which a block stayed in one place, and the block's last event
 * before that moment.
 * @param {Trace} trace
 * @param {number} block
 * @param {number} moment
 */
export function stretchAt(trace, block, moment) {
  const { time, place, allocation } = trace.events;
  const owner = allocationAt(trace, block, moment);
  const history = (trace.histories.get(block) ?? []).filter(
    (event) => allocation[event] === (owner?.index ?? -1),
  );
  const passed = countWhile(history.length, (at) => time[history[at]] <= moment);
  const latest = history[passed - 1] ?? -1;
  const here = place[latest] ?? owner?.firstPlace;
  /** @param {number} event */
  const isElsewhere = (event) => place[event] !== here;
  const since = history.slice(0, passed).findLastIndex(isElsewhere) + 1;
  const until = history.slice(passed).find(isElsewhere) ?? -1;
  const freed = hasFrame(here) ? Infinity : (owner?.freed ?? Infinity);
  return {
    latest,
    start: !since && owner && here === owner.firstPlace ? owner.allocated : time[history[since]],
    end: Math.min(time[until] ?? Infinity, freed, trace.duration, trace.detailEnd),
  };
}

/** @param {import("./trace.js").Allocation | undefined} allocation @param {number} block */
export function blockName(allocation, block) {
  return allocation ? `block ${block - allocation.first} of ${allocation.name}` : `block ${block}`;
}

/** @param {Trace} trace @param {number} event */
export function subjectOf(trace, event) {
  return blockName(trace.allocations[trace.events.allocation[event]], trace.events.block[event]);
}

/**
 * Of a record that names a checked launch.
 * @param {Trace} trace
 * @param {number} event
 */
export function kernelOf(trace, event) {
  const number = trace.events.launch[event];
  const launch = trace.launches.find((other) => other.number === number && !other.plain);
  return launch ? `${launch.name} (launch ${number})` : `launch ${number}`;
}

/** @param {Trace} trace @param {number} kind one of POLICY */
export function policySetting(trace, kind) {
  const prefix = `FERRY_${["EVICT", "PREFETCH", "PLACE", "PLAIN"][kind]}=`;
  return trace.settings.find((setting) => setting.startsWith(prefix))?.slice(prefix.length);
}

/** @param {Trace} trace @param {number} kind one of POLICY */
export function policyName(trace, kind) {
  const setting = policySetting(trace, kind);
  return `${["eviction", "prefetch", "placement", "plain-launch"][kind]} policy${setting ? ` “${setting}”` : ""}`;
}
