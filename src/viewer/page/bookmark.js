// The page's state, as the part of its address after "#". It holds only numbers and fixed words.
// Anyone can edit an address, so what does not fit this page's traces is ignored.
import { STEPS } from "./steps.js";
import { KIND } from "./trace.js";
/** @import { Pane } from "./pane.js" */
/** @import { Scales } from "./scales.js" */
/** @import { Stepper } from "./stepper.js" */

/** @typedef {{panes: Pane[], scales: Scales, stepper: Stepper, theme: string}} Page */

const SPANS = /** @type {const} */ (["time", "addresses"]);

/** @param {string} name @param {number} pane */
function keyOf(name, pane) {
  return pane ? `${name}${pane + 1}` : name;
}

/** @param {Page} page */
export function bookmarkOf({ panes, scales, stepper, theme }) {
  const parts = theme ? [`theme=${theme}`] : [];
  if (!scales.linked) parts.push("scales=own");
  for (const [index, pane] of panes.entries()) {
    /** @param {string} name @param {number[]} numbers */
    const put = (name, ...numbers) =>
      parts.push(`${keyOf(name, index)}=${numbers.map(Math.round).join(",")}`);
    const { view } = pane;
    if (view.filter) put("show", view.filter.index);
    for (const name of SPANS) {
      const { start, end, length, limit } = view[name];
      if (length < limit && scales.groupOf(view)[0] === view) put(name, start, end);
    }
    if (view.selection?.clicked) put("spot", view.selection.block, view.selection.time);
    else if (view.selection) put("move", view.selection.event);
    if (stepper.dialog.open && stepper.pane === pane) {
      put("fault", stepper.miss);
      put("step", stepper.step + 1);
    }
  }
  return parts.join("&");
}

/** @param {Page} page @param {string} bookmark */
export function returnTo(page, bookmark) {
  const { panes, scales, stepper } = page;
  const fields = new URLSearchParams(bookmark);
  /** @param {string} name @param {number} pane */
  const numbersOf = (name, pane) => {
    const text = fields.get(keyOf(name, pane)) ?? "";
    return /^\d{1,20}(,\d{1,20})?$/.test(text) ? text.split(",").map(Number) : [];
  };

  page.theme = ["light", "dark"].find((theme) => theme === fields.get("theme")) ?? "";
  stepper.dialog.close();
  for (const [index, { view }] of panes.entries())
    view.show(view.trace.allocations[numbersOf("show", index)[0]]);
  scales.link(fields.get("scales") !== "own" || panes.length < 2);

  for (const [index, pane] of panes.entries()) {
    const { events, top } = pane.view.trace;
    const [[move], [block, time], [miss], [step]] = ["move", "spot", "fault", "step"].map((name) =>
      numbersOf(name, index),
    );
    if (events.place[move]) pane.select(move);
    else if (block < top && time >= 0) pane.pick(block, time);
    else pane.deselect();
    if (events.kind[miss] === KIND.MISS) stepper.open(pane, miss, STEPS[step - 1] ? step - 1 : 0);
  }
  for (const [index, { view }] of panes.entries()) {
    for (const name of SPANS) {
      const [start, end] = numbersOf(name, index);
      if (start < end) view[name].set(start, end - start);
    }
  }
}
