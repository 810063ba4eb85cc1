// Mouse and fingers on a chart: dragging pans, the wheel and pinching zoom, resting describes and a
// click selects.
import { showTooltip } from "./tooltip.js";
/** @import { Chart } from "./chart.js" */

/** @typedef {{x: number, y: number}} Point */

/** In pixels. A shorter drag is a click. */
const LEAST_DRAG = 4;
/** Fingers that are closer than this along an axis do not zoom it. */
const LEAST_SPREAD = 40;

/**
 * Keeps what was under each finger under it, as one moves and the other rests.
 * @param {Chart} chart
 * @param {Point} from
 * @param {Point} to
 * @param {Point} resting
 */
function pinch({ view, box }, from, to, resting) {
  for (const [axis, span, start, length] of /** @type {const} */ ([
    ["x", view.time, box.left, box.width],
    ["y", view.addresses, box.top, box.height],
  ])) {
    const [before, after] = [from, to].map((point) => Math.abs(point[axis] - resting[axis]));
    if (Math.min(before, after) < LEAST_SPREAD) span.pan((from[axis] - to[axis]) / 2 / length);
    else span.zoom(after / before, (resting[axis] - start) / length);
  }
}

/**
 * @param {Chart} chart
 * @param {HTMLElement} tooltip
 * @param {{redraw: () => void, click: (block: number, time: number) => void}} pane
 */
export function watchGestures(chart, tooltip, pane) {
  const { canvas, view, box } = chart;
  /** @type {Map<number, Point>} */
  const pressed = new Map();
  let dragging = false;

  canvas.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    pressed.set(event.pointerId, { x: event.offsetX, y: event.offsetY });
    dragging = pressed.size > 1;
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    const [from, to] = [pressed.get(event.pointerId), { x: event.offsetX, y: event.offsetY }];
    if (!from) return showTooltip(tooltip, chart, event);
    if (!dragging && Math.hypot(to.x - from.x, to.y - from.y) < LEAST_DRAG) return;
    dragging = tooltip.hidden = true;
    const resting = [...pressed.values()].find((point) => point !== from);
    pressed.set(event.pointerId, to);
    if (resting) {
      pinch(chart, from, to, resting);
    } else {
      view.time.pan((from.x - to.x) / box.width);
      view.addresses.pan((from.y - to.y) / box.height);
    }
    pane.redraw();
  });
  canvas.addEventListener("pointerup", (event) => {
    const spot = chart.locate(event.offsetX, event.offsetY);
    if (pressed.has(event.pointerId) && !dragging && spot?.place) pane.click(spot.block, spot.time);
  });
  canvas.addEventListener("lostpointercapture", (event) => pressed.delete(event.pointerId));
  canvas.addEventListener("pointerleave", () => (tooltip.hidden = true));
  document.addEventListener("keydown", () => (tooltip.hidden = true));

  // The plain wheel is left to scroll the page. A pinch on a touchpad arrives with Ctrl.
  canvas.addEventListener(
    "wheel",
    (event) => {
      const time = event.ctrlKey || event.metaKey;
      if (!time && !event.shiftKey) return;
      event.preventDefault();
      const factor = 2 ** Math.min(Math.max(-(event.deltaY || event.deltaX) / 60, -0.5), 0.5);
      if (time) view.time.zoom(factor, (event.offsetX - box.left) / box.width);
      if (event.shiftKey) view.addresses.zoom(factor, (event.offsetY - box.top) / box.height);
      tooltip.hidden = true;
      pane.redraw();
    },
    { passive: false },
  );
}
