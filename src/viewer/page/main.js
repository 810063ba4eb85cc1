// Starts the page: one pane for each trace.
import { bookmarkOf, returnTo } from "./bookmark.js";
import { comparisonOf } from "./comparison.js";
import { bindKeys, part } from "./dom.js";
import { Pane } from "./pane.js";
import { savePicture } from "./picture.js";
import { Scales } from "./scales.js";
import { Stepper } from "./stepper.js";
import { readTrace } from "./trace.js";

/** In milliseconds. Browsers refuse a page that changes its address much more often. */
const ADDRESS_PAUSE = 350;
const COPIED_NOTICE = 2000;

const traces = [...document.querySelectorAll(".trace-data")].map(readTrace);
const scales = new Scales(traces);
const stepper = new Stepper(part(document, "#stepper"));
const main = part(document, "main");
/** @type {HTMLInputElement} */
const linked = part(document, "#linked");
const prefersDark = matchMedia("(prefers-color-scheme: dark)");

const panes = scales.views.map((view) => {
  /** @type {HTMLTemplateElement} */
  const template = part(document, "#pane");
  const root = main.appendChild(document.importNode(part(template.content, ".pane"), true));
  return new Pane(root, view, { scales, stepper, redraw });
});
const charts = panes.map(({ chart }) => chart);
/** The theme is the system's until one is chosen. */
const page = { panes, scales, stepper, theme: "" };

function isDark() {
  return page.theme ? page.theme === "dark" : prefersDark.matches;
}

function currentAddress() {
  return Object.assign(new URL(location.href), { hash: bookmarkOf(page) }).href;
}

let addressIsResting = false;
function updateAddress() {
  if (addressIsResting || location.href === currentAddress()) return;
  history.replaceState(null, "", currentAddress());
  addressIsResting = true;
  setTimeout(() => {
    addressIsResting = false;
    updateAddress();
  }, ADDRESS_PAUSE);
}

/** aria-busy is true until the page shows the latest change. */
function redraw() {
  if (main.ariaBusy === "true") return;
  main.ariaBusy = "true";
  requestAnimationFrame(() => {
    document.documentElement.classList.toggle("dark", isDark());
    linked.checked = scales.linked;
    for (const pane of panes) pane.updateChoices();
    const streams = Math.max(...charts.map(({ streamRows }) => streamRows.size));
    for (const chart of charts) chart.measure(streams);
    for (const chart of charts) chart.draw(scales.linked ? charts : [chart]);
    main.ariaBusy = "false";
    updateAddress();
  });
}

/** @param {Element} control */
async function copyLink(control) {
  try {
    await navigator.clipboard.writeText(currentAddress());
    control.textContent = "Copied";
    setTimeout(() => (control.textContent = "Copy link"), COPIED_NOTICE);
  } catch {
    prompt("The browser would not copy the link, so here it is:", currentAddress());
  }
}

/** The keys work the pane that was last used. */
let active = panes[0];
for (const pane of panes)
  for (const type of ["pointerdown", "focusin"])
    pane.root.addEventListener(type, () => (active = pane));
bindKeys(() => (stepper.dialog.open ? stepper : active).actions);

part(document, "#theme").addEventListener("click", () => {
  page.theme = isDark() ? "light" : "dark";
  redraw();
});
linked.addEventListener("change", () => {
  scales.link(linked.checked);
  redraw();
});
for (const control of document.querySelectorAll(".copy"))
  control.addEventListener("click", () => copyLink(control));
part(document, "#save").addEventListener("click", () => savePicture(charts));
prefersDark.addEventListener("change", redraw);
stepper.dialog.addEventListener("close", redraw);
addEventListener("resize", redraw);
addEventListener("hashchange", ({ newURL }) => returnTo(page, new URL(newURL).hash.slice(1)));

if (traces.length > 1) {
  part(document, "#comparison").append(...comparisonOf(traces));
  document.body.classList.add("comparing");
}
document.title = `${traces.map(({ name }) => name).join(" and ")} – Ferry`;
returnTo(page, location.hash.slice(1));
