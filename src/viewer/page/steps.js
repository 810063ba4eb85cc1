// The seven steps of a GPU fault, each drawn from the fault's own records.
import { paragraph } from "./dom.js";
import { answerTo, countsAsResident, treeAround } from "./fault.js";
import { barsFigure, cellsFigure, treeFigure } from "./figures.js";
import { bytesText, plural } from "./format.js";
import {
  allocationOf,
  kernelOf,
  latestOfBlock,
  placeBefore,
  policyName,
  seek,
  subjectOf,
} from "./history.js";
import { FLAG, KIND, PLACES, POLICY } from "./trace.js";
import { readFor, victimsFor, visitAround } from "./visit.js";
/** @import { Fault } from "./fault.js" */
/** @import { Narrator } from "./story.js" */
/** @import { Trace } from "./trace.js" */

/** @typedef {(narrator: Narrator, fault: Fault) => HTMLElement[]} Step */

const TABLE_ENTRIES = 9;

/** @param {Trace} trace @param {number} event @param {string[]} lines */
function eventCell(trace, event, ...lines) {
  const { block } = trace.events;
  const { first, name } = allocationOf(trace, event);
  const { colour } = PLACES[placeBefore(trace, block[event], event)];
  return { colour, title: name, lines: [`block ${block[event] - first}`, ...lines] };
}

/** @param {number} first @param {number} length */
function blocksFrom(first, length) {
  return Array.from({ length }, (_, index) => first + index);
}

/** @type {Step} */
function tableStep(narrator, { miss, answer, visit }) {
  const { trace, events } = narrator;
  const { first, blocks, name } = allocationOf(trace, miss);
  const length = Math.min(TABLE_ENTRIES, blocks);
  const start = Math.max(
    Math.min(events.block[miss] - (length >> 1), first + blocks - length),
    first,
  );
  /** @param {number} block */
  const entry = (block) => {
    const { colour, name: place } = PLACES[placeBefore(trace, block, miss)];
    return { colour, title: `block ${block - first}`, lines: [place] };
  };
  let late = "";
  if (visit && answer < miss)
    late = visit.givenUp.some((recall) => recall < miss)
      ? " The block still had its frame: Ferry had begun to take it off the device, and gave up."
      : " It had set out for the device by the time the host heard of this.";
  return [
    paragraph(
      "Before it touches a block, a kernel looks it up in a table, which has one entry for each block. This entry offered no frame of device memory.",
    ),
    paragraph(narrator.touch(miss), late),
    cellsFigure(
      blocksFrom(start, length),
      events.block[miss],
      entry,
      `Entries for ${name}, as the host knew them then. The outlined one missed.`,
    ),
  ];
}

/** @type {Step} */
function queueStep({ trace, events }, { miss, messages, misses }) {
  /** @param {number} event */
  const message = (event) =>
    eventCell(
      trace,
      event,
      events.kind[event] === KIND.HIT
        ? "hit"
        : `miss (${events.flags[event] & FLAG.WRITE ? "write" : "read"})`,
    );
  const hits = messages.length - misses.length;
  return [
    paragraph(
      "The threads that missed post one request to a queue in host memory, and wait. Other threads run on, and now and then report a hit there, for the eviction policy.",
    ),
    paragraph(
      `The host drained the queue, and found ${plural(misses.length, "miss", "misses")} and ${plural(hits, "hit")}.`,
    ),
    cellsFigure(
      messages,
      miss,
      message,
      "The messages. The trace does not keep the order in which they came.",
    ),
  ];
}

/** @type {Step} */
function batchStep(narrator, { miss, misses, answer, visit }) {
  const { trace, events } = narrator;
  /** @param {number} event */
  const verdict = (event) => {
    const outcome = answerTo(trace, event);
    if (outcome < 0) return "no answer";
    return events.kind[outcome] === KIND.REMOTE
      ? "stays on host"
      : outcome < event
        ? "already sent"
        : "migrates";
  };
  let decision = "The records end without an answer to this one.";
  if (visit) {
    const awaited =
      answer < miss || (visit.trigger >= 0 && events.kind[visit.trigger] !== KIND.MISS);
    decision = awaited
      ? "This block had been sent for already, so there was nothing to decide."
      : `The ${policyName(trace, POLICY.PLACE)} let this block migrate.`;
  } else if (answer >= 0) {
    decision = `This block stays on the host. ${narrator.whyRemote(answer)}`;
  }
  return [
    paragraph(
      "The host sorts the misses by launch and by address, so that neighbours can share one copy. Each then migrates, or stays on the host and is used over the link.",
    ),
    paragraph(decision),
    cellsFigure(
      misses,
      miss,
      (event) => eventCell(trace, event, `launch ${events.launch[event]}`, verdict(event)),
      `The sorted batch of ${plural(misses.length, "miss", "misses")}.`,
    ),
  ];
}

/** @param {Trace} trace @param {Fault} fault @param {{start: number, length: number}} tree */
function leavesOf(trace, { miss, messages, misses, predictions }, { start, length }) {
  const { block, allocation, kind } = trace.events;
  return blocksFrom(start, length).map((leaf) => {
    const missed = misses.some(
      (event) => block[event] === leaf && kind[answerTo(trace, event)] !== KIND.REMOTE,
    );
    const fetched = predictions.some((event) => block[event] === leaf);
    const latest = latestOfBlock(trace, leaf, messages[0] - 1);
    const resident = allocation[latest] === allocation[miss] && countsAsResident(trace, latest);
    const { colour } = PLACES[placeBefore(trace, leaf, miss)];
    return {
      colour,
      missed,
      counted: missed || (resident && !fetched),
      mark: missed ? "▲" : fetched ? "+" : resident ? "✓" : "·",
    };
  });
}

/** @param {number} count */
function moreBlocks(count) {
  return count ? plural(count, "more block") : "nothing more";
}

/** @param {Trace} trace @param {Fault} fault @param {NonNullable<ReturnType<typeof treeAround>>} tree */
function treeParts(trace, fault, tree) {
  const { first, name } = allocationOf(trace, fault.miss);
  const leaves = leavesOf(trace, fault, tree);
  const here = leaves.filter(({ mark }) => mark === "+").length;
  const elsewhere = fault.predictions.filter((event) => !tree.holds(event)).length;
  return [
    paragraph(
      `The tree halves a region of ${bytesText(tree.width * trace.blockSize)} again and again. Around each miss, it fetches the largest range that is over ${tree.threshold}% resident.`,
    ),
    paragraph(
      `In this region, the ${policyName(trace, POLICY.PREFETCH)} asked for ${moreBlocks(here)}.`,
      elsewhere ? ` Other regions, which are not drawn, got ${plural(elsewhere, "block")}.` : "",
    ),
    treeFigure(
      leaves,
      tree.threshold,
      `Blocks ${tree.start - first} to ${tree.start - first + leaves.length - 1} of ${name}: ✓ resident or sent for, ▲ missed, + prefetched now. ` +
        "Each range counts its ✓ and ▲. A filled range holds a miss, and is over the threshold.",
    ),
  ];
}

/** @type {Step} */
function prefetchStep({ trace }, fault) {
  const { miss, predictions } = fault;
  const tree = treeAround(trace, miss);
  if (tree) return treeParts(trace, fault, tree);
  return [
    paragraph(
      "Faults are slow, so a prefetch policy guesses which blocks come next. Record with FERRY_PRESET=nvidia to see NVIDIA's tree here.",
    ),
    paragraph(
      `The ${policyName(trace, POLICY.PREFETCH)} saw the whole batch, and asked for ${moreBlocks(predictions.length)}.`,
    ),
    ...(predictions.length
      ? [
          cellsFigure(
            predictions,
            -1,
            (event) => eventCell(trace, event, "prefetched"),
            "These queue behind all faults.",
          ),
        ]
      : []),
  ];
}

/** @type {Step} */
function evictionStep(narrator, { visit }) {
  const { trace, events } = narrator;
  const budget = `The budget has ${plural(trace.frames, "frame")} of ${bytesText(trace.blockSize)}. When they run short, a policy names victims, which go back to the host.`;
  if (!visit)
    return [paragraph(budget), paragraph("This block did not migrate, so it needed no frame.")];
  const victims = victimsFor(trace, visit.upload);
  const stays = victims.flatMap((evict) => visitAround(trace, evict) ?? []);
  /** @param {number} event */
  const victim = (event) =>
    eventCell(trace, event, `left frame ${events.value[stays[victims.indexOf(event)].upload]}`);
  return [
    paragraph(budget),
    paragraph("What was evicted for this block? ", ...narrator.roomFor(visit.upload)),
    ...(victims.length
      ? [
          paragraph(`Had ${subjectOf(trace, victims[0])} been used? ${narrator.useOf(stays[0])}`),
          cellsFigure(victims, victims[0], victim, "The victims."),
        ]
      : []),
  ];
}

/** @type {Step} */
function copyStep(narrator, { visit }) {
  const { trace, events } = narrator;
  if (!visit) return [paragraph("This block did not migrate, so nothing was copied.")];
  const { upload } = visit;
  /** @param {number} event */
  const isApart = (event) =>
    events.kind[event] !== KIND.UPLOAD || events.time[event] !== events.time[upload];
  const [before, after] = [seek(trace, upload, -1, isApart), seek(trace, upload, 1, isApart)];
  const uploads = blocksFrom(before + 1, (after < 0 ? events.length : after) - before - 1);
  /** @param {number} event */
  const cargo = (event) => ({
    ...eventCell(
      trace,
      event,
      `to frame ${events.value[event]}`,
      events.flags[event] & FLAG.COPY ? "copied" : "no copy",
    ),
    colour: "moving",
  });
  return [
    paragraph(
      "Blocks that have frames cross the link together. Neighbours in neighbouring frames share one copy.",
    ),
    paragraph(...narrator.copyOf(visit)),
    cellsFigure(uploads, upload, cargo, `${plural(uploads.length, "block")} set out together.`),
  ];
}

/** @type {Step} */
function resumeStep(narrator, { miss, answer, visit }) {
  const { trace, events } = narrator;
  const { time } = events;
  if (!visit && answer >= 0)
    return [
      paragraph(
        `The host marked the entry as remote at ${narrator.when(answer)}. The threads resume, and each of their accesses to this block crosses the link.`,
      ),
    ];
  if (!visit || visit.arrived < 0) return [paragraph("The records end before the threads resume.")];

  const hit = visit.uses.find((use) => use > miss && events.kind[use] === KIND.HIT) ?? -1;
  /** @param {string} title @param {string} colour @param {number} from @param {number} to */
  const bar = (title, colour, from, to) =>
    to > miss
      ? [{ title, colour, start: time[Math.max(from, miss)], end: time[Math.max(from, to)] }]
      : [];
  const read = readFor(trace, visit.upload);
  const bars = [
    ...bar("Waiting for the file", "file", miss, read),
    ...bar("Waiting for a frame and the link", "host", read, visit.upload),
    ...bar("On its way", "moving", visit.upload, visit.arrived),
    ...bar("Until the host hears of a use", "device", visit.arrived, hit),
  ];
  return [
    paragraph(
      `The host points the entry at frame ${events.value[visit.upload]}. The waiting threads see it change, and go on in device memory.`,
    ),
    paragraph(
      hit < 0
        ? "No use of the block was reported after that."
        : `The kernel ${kernelOf(trace, hit)} reported using the block ${narrator.between(miss, hit)} after the host read the miss.`,
    ),
    ...(bars.length ? [barsFigure(bars, "Where the time went.")] : []),
  ];
}

export const STEPS = [
  { title: "Table", draw: tableStep },
  { title: "Request queue", draw: queueStep },
  { title: "Sorted batch", draw: batchStep },
  { title: "Prefetch tree", draw: prefetchStep },
  { title: "Eviction", draw: evictionStep },
  { title: "Copy", draw: copyStep },
  { title: "Resume", draw: resumeStep },
];
