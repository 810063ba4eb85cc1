// What `ferry report` says, as parts of the page.
import { button, element, paragraph, table, tableRow } from "./dom.js";
import { bytesText, countText, durationText, momentText } from "./format.js";
/** @import { Content } from "./dom.js" */
/** @import { Finding, Totals, Trace } from "./trace.js" */

const MOST_ROWS = 20;

/** @template {{totals: Totals}} Item @param {Item[]} items @param {number} count */
export function costliest(items, count) {
  /** @param {Item} item */
  const cost = ({ totals }) => totals.toDevice + totals.toHost;
  return [...items].sort((a, b) => cost(b) - cost(a)).slice(0, count);
}

/** @param {Trace} trace */
export function noticesOf(trace) {
  const notices = [];
  if (trace.emulated)
    notices.push("Recorded on the emulated device: times and link speeds are not a GPU's.");
  if (trace.truncated)
    notices.push(
      `The trace is cut short. This is the run up to the cut, at ${momentText(trace.duration)}.`,
    );
  if (trace.snapshots.length) {
    const blocks = trace.snapshots[trace.snapshots.length - 1].blocksPerRow;
    notices.push(
      `Aggregated: only the first ${countText(trace.events.length)} of ${countText(trace.records)} events are kept one by one. ` +
        `After ${momentText(trace.detailEnd)}, the map has one sample for each ${durationText(trace.overviewSlice)} and ${bytesText(blocks * trace.blockSize)}, ` +
        "moves have no stories, and a filter leaves the lanes empty. Totals and findings cover the whole run.",
    );
  }
  return notices.map((notice) => paragraph(notice));
}

/**
 * A run's main figures, each with the way to write it.
 * @param {Trace} trace
 * @returns {[string, number, (value: number) => string][]}
 */
export function figuresOf({ totals, ...trace }) {
  return [
    [trace.emulated ? "Emulated time" : "Time", trace.duration, durationText],
    ["Allocated", trace.peakAllocated, bytesText],
    ["Budget", trace.frames * trace.blockSize, bytesText],
    ["To device", totals.toDevice, bytesText],
    ["To host", totals.toHost, bytesText],
    ["GPU faults", totals.gpuFaults, countText],
    ["CPU faults", totals.cpuFaults, countText],
    ["Evictions", totals.evictions, countText],
    ["Remote blocks", totals.remote, countText],
    ["Findings", trace.findings.length, countText],
  ];
}

/** @param {Trace} trace */
export function totalsOf(trace) {
  return figuresOf(trace).map(([name, value, write]) =>
    element("div", "", element("dt", "", name), element("dd", "", write(value))),
  );
}

/** What comes before the name of its allocation, if it has one. @param {Finding} finding */
function claimOf({ title, name, bytes, remoteBytes }) {
  return name === undefined
    ? `${title} sent about ${bytesText(remoteBytes)} over the link`
    : `${title} moved ${bytesText(bytes)} of `;
}

/**
 * The costliest finding, for the top of the page.
 * @param {Trace} trace
 * @param {() => void} showAll
 */
export function headlineOf({ findings }, showAll) {
  return findings
    .slice(0, 1)
    .map((finding) =>
      element(
        "p",
        "finding",
        element("strong", "", `${claimOf(finding)}${finding.name ?? ""}.`),
        ` ${finding.evidence} `,
        button("What would help", showAll),
      ),
    );
}

/** @param {number} count */
function leftOut(count) {
  const text = `${countText(count - MOST_ROWS)} more are left out here; ferry report --all lists them.`;
  return count > MOST_ROWS ? [element("p", "note", text)] : [];
}

/**
 * @template {{totals: Totals}} Item
 * @param {string[]} headings
 * @param {Item[]} items
 * @param {(item: Item) => Content[]} cellsOf
 */
function totalsTable(headings, items, cellsOf) {
  const rows = costliest(items, MOST_ROWS).map((item) => {
    const { toDevice, toHost, gpuFaults, evictions, remote } = item.totals;
    return tableRow("td", [
      ...cellsOf(item),
      ...[toDevice, toHost].map(bytesText),
      ...[gpuFaults, evictions, remote].map(countText),
    ]);
  });
  const head = tableRow("th", [
    ...headings,
    "To device",
    "To host",
    "GPU faults",
    "Evictions",
    "Remote blocks",
  ]);
  return table(head, ...rows);
}

/** @param {Trace} trace */
function timedKernelsOf({ kernels }) {
  const timed = kernels.filter((kernel) => kernel.timed).sort((a, b) => b.time - a.time);
  if (!timed.length) return [];
  const rows = timed
    .slice(0, MOST_ROWS)
    .map(({ name, launches, time, linkBytes }) =>
      tableRow("td", [name, countText(launches), durationText(time), bytesText(linkBytes)]),
    );
  return [
    element("h3", "", "Plain launches"),
    table(tableRow("th", ["Name", "Launches", "Time", "Link, about"]), ...rows),
    ...leftOut(timed.length),
  ];
}

/** @param {Trace} trace @param {(allocation: number) => void} show */
export function reportOf(trace, show) {
  /** @param {string} name @param {number} index */
  const link = (name, index) => (trace.allocations[index] ? button(name, () => show(index)) : name);
  const findings = trace.findings
    .slice(0, MOST_ROWS)
    .map((finding) =>
      element(
        "div",
        "finding",
        element("h4", "", claimOf(finding), link(finding.name ?? "", finding.allocation)),
        paragraph(finding.evidence),
        paragraph(finding.advice),
      ),
    );
  const kernels = trace.kernels.filter((kernel) => !kernel.timed);
  const usageNote =
    "To look for false sharing and sparse use too, record with FERRY_TRACE_USAGE=on.";
  return [
    element("h3", "", findings.length ? "Findings" : "No findings"),
    ...findings,
    ...leftOut(trace.findings.length),
    ...(trace.hasUsage ? [] : [element("p", "note", usageNote)]),
    element("h3", "", "Allocations"),
    totalsTable(
      ["Name", "Size", "CPU faults"],
      trace.allocations,
      ({ name, index, blocks, totals }) => [
        link(name, index),
        bytesText(blocks * trace.blockSize),
        countText(totals.cpuFaults),
      ],
    ),
    ...leftOut(trace.allocationCount),
    element("h3", "", "Kernels"),
    totalsTable(
      ["Name", "Launches", trace.emulated ? "Emulated time" : "Time"],
      kernels,
      ({ name, launches, time }) => [name, countText(launches), durationText(time)],
    ),
    ...leftOut(kernels.length),
    ...timedKernelsOf(trace),
    element(
      "details",
      "",
      element("summary", "", "Settings"),
      ...trace.settings.map((setting) => paragraph(setting)),
    ),
  ];
}
