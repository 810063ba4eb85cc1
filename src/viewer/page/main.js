// Starts the page: one pane for each trace.
import { part } from "./dom.js";
import { Pane } from "./pane.js";
import { Stepper } from "./stepper.js";
import { readTrace } from "./trace.js";
import { Span, View } from "./view.js";

/** In nanoseconds. */
const LEAST_TIME = 1000;

const traces = [...document.querySelectorAll(".trace-data")].map(readTrace);
const sharedTime = new Span(Math.max(...traces.map(({ duration }) => duration)), LEAST_TIME);
const stepper = new Stepper(part(document, "#stepper"));
const main = part(document, "main");

/** aria-busy is true until the charts show the latest change. */
function redrawCharts() {
  if (main.ariaBusy === "true") return;
  main.ariaBusy = "true";
  requestAnimationFrame(() => {
    const charts = panes.map(({ chart }) => chart);
    for (const chart of charts) chart.measure();
    for (const chart of charts) chart.draw(chart.view.time === sharedTime ? charts : [chart]);
    main.ariaBusy = "false";
  });
}

const panes = traces.map((trace) => {
  /** @type {HTMLTemplateElement} */
  const template = part(document, "#pane");
  const root = main.appendChild(document.importNode(part(template.content, ".pane"), true));
  return new Pane(root, new View(trace, sharedTime), stepper, redrawCharts);
});

/** @param {boolean} dark */
function setTheme(dark) {
  document.documentElement.classList.toggle("dark", dark);
  redrawCharts();
}

/** @param {boolean} linked */
function linkTimes(linked) {
  for (const { view } of panes)
    view.time = linked ? sharedTime : new Span(view.trace.duration, LEAST_TIME);
  redrawCharts();
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.addEventListener("change", () => setTheme(prefersDark.matches));
part(document, "#theme").addEventListener("click", () =>
  setTheme(!document.documentElement.matches(".dark")),
);
part(document, "#linked").addEventListener("change", () =>
  linkTimes(part(document, "#linked").matches(":checked")),
);
part(document, "#linking").hidden = traces.length < 2;
addEventListener("resize", redrawCharts);

document.title = `${traces.map(({ name }) => name).join(" and ")} – Ferry`;
setTheme(prefersDark.matches);
panes[0].chart.canvas.focus({ preventScroll: true });
