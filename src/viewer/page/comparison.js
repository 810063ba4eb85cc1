// What differs between two runs.
import { element, table, tableRow } from "./dom.js";
import { bytesText } from "./format.js";
import { figuresOf } from "./report.js";
/** @import { Trace } from "./trace.js" */

/** Two only name a run's own output, and the trace's header gives the block size that was used. */
const LEFT_OUT = ["FERRY_TRACE", "FERRY_STATS", "FERRY_BLOCK_SIZE"];

/** @param {Trace} trace */
function settingsOf({ device, blockSize, settings }) {
  const values = new Map([
    ["Recorded on", device],
    ["BLOCK_SIZE", bytesText(blockSize)],
  ]);
  for (const setting of settings) {
    const [name, ...value] = setting.split("=");
    if (!LEFT_OUT.includes(name)) values.set(name.replace(/^FERRY_/, ""), value.join("="));
  }
  return values;
}

/** @param {Trace[]} traces */
function settingsTable(traces) {
  const settings = traces.map(settingsOf);
  const [first, second] = settings;
  const names = [...new Set([...first.keys(), ...second.keys()])].filter(
    (name) => first.get(name) !== second.get(name),
  );
  if (!names.length) return element("p", "note", "Both runs had the same settings.");
  return table(
    tableRow("th", ["Settings that differ", ...names]),
    ...settings.map((values, at) =>
      tableRow("td", [traces[at].name, ...names.map((name) => values.get(name) ?? "not set")]),
    ),
  );
}

/** @param {number} before @param {number} after */
function changeOf(before, after) {
  if (before === after) return "same";
  const ratio = Number((after / before).toPrecision(3));
  return element("strong", "", !before ? "from none" : !after ? "to none" : `× ${ratio}`);
}

/** @param {Trace[]} traces */
function figuresTable(traces) {
  const figures = traces.map(figuresOf);
  const [first, second] = figures;
  // Emulated time and real time go by different names, and no ratio of them means anything.
  const alike = first.map(([name], at) => name === second[at][0]);
  return table(
    tableRow("th", [
      "Totals",
      ...first.map(([name], at) => (alike[at] ? name : `${name} / ${second[at][0]}`)),
    ]),
    ...figures.map((run, at) =>
      tableRow("td", [traces[at].name, ...run.map(([, value, write]) => write(value))]),
    ),
    tableRow("td", [
      "Change",
      ...first.map(([, value], at) => (alike[at] ? changeOf(value, second[at][1]) : "")),
    ]),
  );
}

/** @param {Trace[]} traces two */
export function comparisonOf(traces) {
  return [settingsTable(traces), figuresTable(traces)];
}
