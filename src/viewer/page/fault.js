// The records that belong to one GPU fault.
import { allocationOf, eventsUntil, nearest, neighbours, policySetting, seek } from "./history.js";
import { CAUSE, FLAG, KIND, POLICY, PROMPT } from "./trace.js";
import { promptsOf, victimsFor, visitOf } from "./visit.js";
/** @import { Trace } from "./trace.js" */
/** @import { View } from "./view.js" */

/** @typedef {ReturnType<typeof faultOf>} Fault */

/** The parameters of policies/prefetch/tree.c, where the setting does not give them. */
const TREE = { leaves: 32, threshold: 51 };
const MOST_CANDIDATES = 400;

/**
 * The upload or the order for remote use that answers a miss, or -1.
 * @param {Trace} trace
 * @param {number} miss
 */
export function answerTo(trace, miss) {
  const { kind, cause } = trace.events;
  const answers = [KIND.UPLOAD, KIND.REMOTE];
  const standing = nearest(trace, miss, -1, ...answers, KIND.RECALL, KIND.RELEASE);
  if (kind[standing] === KIND.UPLOAD) return standing;
  if (kind[standing] !== KIND.REMOTE) return nearest(trace, miss, 1, ...answers);
  // A block that is used remotely misses again and again, until it migrates or is prefetched.
  const next = nearest(trace, miss, 1, ...answers, KIND.MISS);
  return kind[next] === KIND.REMOTE || cause[next] === CAUSE.FAULT ? next : standing;
}

/**
 * Whether policies count a block as resident before an event: it is there, or asked for.
 * @param {Trace} trace
 * @param {number} latest the block's last event
 */
export function countsAsResident(trace, latest) {
  const { kind } = trace.events;
  for (const events of [[latest], neighbours(trace, latest, -1)]) {
    for (const event of events) {
      if (kind[event] === KIND.UPLOAD || kind[event] === KIND.PREDICT) return true;
      if (kind[event] === KIND.MISS) return kind[answerTo(trace, event)] !== KIND.REMOTE;
      if ([KIND.RECALL, KIND.RELEASE, KIND.REMOTE].includes(kind[event])) return false;
    }
  }
  return false;
}

/**
 * A batch's records all bear the time at which it was read.
 * @param {Trace} trace
 * @param {number} member
 */
function batchAround(trace, member) {
  const { kind, time, length } = trace.events;
  /** @param {number} event */
  const isBoundary = (event) => kind[event] === KIND.BATCH || time[event] !== time[member];
  const start = seek(trace, member, -1, isBoundary) + 1;
  const end = seek(trace, member, 1, isBoundary);
  return Array.from({ length: (end < 0 ? length : end) - start }, (_, at) => start + at);
}

/** @param {Trace} trace @param {number} miss */
export function faultOf(trace, miss) {
  const { kind, cause } = trace.events;
  const batch = batchAround(trace, miss);
  const answer = answerTo(trace, miss);
  return {
    miss,
    messages: batch.filter((event) => kind[event] === KIND.MISS || kind[event] === KIND.HIT),
    misses: batch.filter((event) => kind[event] === KIND.MISS),
    predictions: batch.filter(
      (event) => kind[event] === KIND.PREDICT && cause[event] === POLICY.PREFETCH,
    ),
    answer,
    visit: kind[answer] === KIND.UPLOAD ? visitOf(trace, answer) : undefined,
  };
}

/**
 * The tree that holds an event's block, if the prefetch policy is the one that has trees.
 * @param {Trace} trace
 * @param {number} event
 */
export function treeAround(trace, event) {
  const setting = policySetting(trace, POLICY.PREFETCH) ?? "";
  if (!/^tree(:|$)/.test(setting)) return undefined;
  /** @param {keyof TREE} name */
  const parameter = (name) =>
    Number(RegExp(`${name}=(\\d+(\\.\\d+)?)`).exec(setting)?.[1] ?? TREE[name]);
  const width = Math.min(Math.max(Math.floor(parameter("leaves")), 1), TREE.leaves);
  const { block } = trace.events;
  const { first, blocks } = allocationOf(trace, event);
  const start = block[event] - ((block[event] - first) % width);
  const length = Math.min(width, first + blocks - start);
  return {
    start,
    length,
    width,
    threshold: parameter("threshold"),
    /** @param {number} other */
    holds: (other) => block[other] >= start && block[other] < start + length,
  };
}

/**
 * The misses that a policy was answering when it asked for a block, nearest first. It was given a
 * whole batch, but the tree looks at no miss outside the block's region.
 * @param {Trace} trace
 * @param {number} predict
 */
export function missesBehind(trace, predict) {
  const { cause, block } = trace.events;
  const tree = treeAround(trace, predict);
  /** @param {number} event */
  const distance = (event) => Math.abs(block[event] - block[predict]);
  return promptsOf(trace, predict)
    .filter((prompt) => cause[prompt] === PROMPT.MISS && (!tree || tree.holds(prompt)))
    .map((prompt) => nearest(trace, prompt, -1, KIND.MISS))
    .filter((miss) => miss >= 0)
    .sort((one, other) => distance(one) - distance(other));
}

/**
 * How many of a fault's steps have something to show: a migration, a prefetch, a victim, a copy.
 * @param {Trace} trace
 * @param {number} miss
 */
function interestOf(trace, miss) {
  const { visit, predictions } = faultOf(trace, miss);
  if (visit?.trigger !== miss) return 0;
  return [
    true,
    predictions.some(treeAround(trace, miss)?.holds ?? (() => true)),
    victimsFor(trace, visit.upload).length,
    trace.events.flags[visit.upload] & FLAG.COPY,
  ].filter(Boolean).length;
}

/**
 * Of the faults in sight, or a sample of them, the first that shows the most. Or -1.
 * @param {View} view
 */
export function bestMissIn(view) {
  const { trace, time } = view;
  const misses = [];
  const end = eventsUntil(trace, time.end);
  for (let event = eventsUntil(trace, time.start - 1); event < end; event++)
    if (trace.events.kind[event] === KIND.MISS && view.showsBlockOf(event)) misses.push(event);
  const stride = Math.ceil(misses.length / MOST_CANDIDATES);
  const candidates = misses.filter((_, at) => at % stride === 0);
  const interests = candidates.map((miss) => interestOf(trace, miss));
  return candidates[interests.indexOf(Math.max(...interests))] ?? -1;
}
