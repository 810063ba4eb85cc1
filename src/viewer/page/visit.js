// A visit is one stay of a block on the device: the events from its cause to its end, or -1.
import { allocationAt, nearest, neighbours, seek } from "./history.js";
import { CAUSE, FLAG, KIND } from "./trace.js";
/** @import { Trace } from "./trace.js" */

/** @typedef {ReturnType<typeof visitOf>} Visit */

/**
 * The records of what a policy had been told when it asked for a block. Older traces have none.
 * @param {Trace} trace
 * @param {number} predict
 */
export function promptsOf(trace, predict) {
  const { kind, count } = trace.events;
  /** @param {number} event */
  const isPrompt = (event) => kind[event] === KIND.PROMPT;
  const prompts = [];
  let event = count[predict] ? seek(trace, predict, -1, isPrompt) : -1;
  while (prompts.length < count[predict] && isPrompt(event)) prompts.push(event--);
  return prompts.reverse();
}

/**
 * The first miss or the prediction that the upload answers. A block that is used remotely misses
 * again and again, and only the last of those misses makes it migrate.
 * @param {Trace} trace
 * @param {number} upload
 */
function triggerOf(trace, upload) {
  const { kind, cause, flags } = trace.events;
  const sought = cause[upload] === CAUSE.FAULT ? KIND.MISS : KIND.PREDICT;
  const candidates = [];
  let wasRemote = false;
  for (const event of neighbours(trace, upload, -1)) {
    wasRemote = kind[event] === KIND.REMOTE;
    if (kind[event] === KIND.UPLOAD) break;
    if (candidates.length && (kind[event] === KIND.RECALL || wasRemote)) break;
    if (kind[event] === sought) candidates.push(event);
  }
  const trigger = candidates.at(sought === KIND.MISS && !wasRemote ? -1 : 0) ?? -1;
  if (cause[upload] !== CAUSE.REQUEST || trigger < 0) return trigger;
  // What a policy asks for before a plain launch moves as if the program had asked.
  return flags[promptsOf(trace, trigger)[0]] & FLAG.PLAIN ? trigger : -1;
}

/** @param {Trace} trace @param {number} upload */
export function visitOf(trace, upload) {
  const visit = {
    upload,
    trigger: triggerOf(trace, upload),
    arrived: -1,
    /** @type {number[]} hits, and misses by kernels that it was on its way to */
    uses: [],
    /** @type {number[]} recalls after which it stayed */
    givenUp: [],
    evict: -1,
    cpuFault: -1,
    recall: -1,
    downloaded: -1,
    recalled: -1,
    release: -1,
    next: nearest(trace, upload, 1, KIND.UPLOAD),
  };
  for (const event of neighbours(trace, upload, 1)) {
    const kind = trace.events.kind[event];
    if (event === visit.next || visit.release >= 0) break;
    if (kind === KIND.UPLOADED) visit.arrived = event;
    else if (kind === KIND.HIT || (kind === KIND.MISS && visit.recall < 0)) visit.uses.push(event);
    else if (kind === KIND.GIVEN_UP) visit.givenUp.push(event);
    else if (kind === KIND.EVICT) visit.evict = event;
    else if (kind === KIND.CPU_FAULT && visit.recalled < 0) visit.cpuFault = event;
    else if (kind === KIND.RECALL) visit.recall = event;
    else if (kind === KIND.DOWNLOADED) visit.downloaded = event;
    else if (kind === KIND.RECALLED) visit.recalled = event;
    else if (kind === KIND.RELEASE) visit.release = event;
  }
  return visit;
}

/**
 * The visit that an event belongs to, or that ended last before it.
 * @param {Trace} trace
 * @param {number} event
 */
export function visitAround(trace, event) {
  const isUpload = trace.events.kind[event] === KIND.UPLOAD;
  const upload = isUpload ? event : nearest(trace, event, -1, KIND.UPLOAD);
  return upload < 0 ? undefined : visitOf(trace, upload);
}

/**
 * The visit that last had an upload's frame.
 * @param {Trace} trace
 * @param {number} upload
 */
export function previousTenant(trace, upload) {
  const { kind, value } = trace.events;
  const earlier = seek(
    trace,
    upload - 1,
    -1,
    (event) => kind[event] === KIND.UPLOAD && value[event] === value[upload],
  );
  return earlier < 0 ? undefined : visitOf(trace, earlier);
}

/**
 * The eviction that ended a visit, or -1. One that was given up does not count.
 * @param {Trace} trace
 * @param {Visit | undefined} visit
 */
export function evictionOf({ events }, visit) {
  return visit && events.cause[visit.release] === CAUSE.EVICTION ? visit.evict : -1;
}

/**
 * The upload that an eviction made room for, or -1 if no other block was waiting, or that block
 * did not come. Both ends of an eviction are told from this, so they cannot disagree.
 * @param {Trace} trace
 * @param {number} evict
 */
export function beneficiaryOf(trace, evict) {
  const { kind, value, block, allocation, time } = trace.events;
  const needy = value[evict];
  const owner = allocationAt(trace, needy, time[evict])?.index ?? -1;
  // A new prediction means that the block had stopped waiting.
  const outcomes = [KIND.UPLOAD, KIND.REMOTE, KIND.PREDICT];
  const outcome = trace.histories
    .get(needy)
    ?.find((event) => event > evict && outcomes.includes(kind[event]));
  if (outcome === undefined || needy === block[evict]) return -1;
  return kind[outcome] === KIND.UPLOAD && allocation[outcome] === owner ? outcome : -1;
}

/**
 * The evictions that made room for an upload.
 * @param {Trace} trace
 * @param {number} upload
 */
export function victimsFor(trace, upload) {
  const previous = nearest(trace, upload, -1, KIND.UPLOAD);
  return (trace.evictions.get(trace.events.block[upload]) ?? []).filter(
    (evict) =>
      evict > previous &&
      evict < upload &&
      beneficiaryOf(trace, evict) === upload &&
      evictionOf(trace, visitAround(trace, evict)) === evict,
  );
}

/**
 * The read from a file whose bytes an upload copied, or -1.
 * @param {Trace} trace
 * @param {number} upload
 */
export function readFor(trace, upload) {
  const { kind, value, flags } = trace.events;
  const read = nearest(trace, upload, -1, KIND.UPLOAD, KIND.LOADED, KIND.STORED);
  return kind[read] === KIND.LOADED && value[read] && flags[upload] & FLAG.COPY ? read : -1;
}

/**
 * The latest hint of these kinds that covers an event's block.
 * @param {Trace} trace
 * @param {number} event
 * @param {number[]} hints
 */
export function hintBefore(trace, event, ...hints) {
  const { kind, cause, block, count, time, allocation } = trace.events;
  const hint = seek(
    trace,
    event,
    -1,
    (other) =>
      kind[other] === KIND.HINT &&
      hints.includes(cause[other]) &&
      block[event] >= block[other] &&
      block[event] < block[other] + count[other],
  );
  return hint >= 0 && time[hint] >= trace.allocations[allocation[event]]?.allocated ? hint : -1;
}
