// The charts as a picture that stands by itself: with a background, names and the legend.
import { element, themeColour } from "./dom.js";
import { LEGEND, MARKS } from "./legend.js";
/** @import { Chart } from "./chart.js" */

/** In CSS pixels. */
const PICTURE = { margin: 16, line: 22, swatch: 13, entry: 128, marks: 240 };

/**
 * Where each entry of the legend goes, and after them the marks.
 * @param {number} width
 */
function layOutLegend(width) {
  let [x, y] = [0, 0];
  return [...LEGEND.map(() => PICTURE.entry), PICTURE.marks].map((room) => {
    if (x && x + room > width) [x, y] = [0, y + PICTURE.line];
    x += room;
    return { x: x - room, y };
  });
}

/** @param {Chart[]} charts */
function drawPicture(charts) {
  const { margin, line, swatch } = PICTURE;
  const { clientWidth, clientHeight } = charts[0].canvas;
  const width = charts.length * (clientWidth + margin) - margin;
  const spots = layOutLegend(width);
  const legendTop = 2 * line + clientHeight;
  const height = legendTop + spots[LEGEND.length].y + line;

  const picture = element("canvas");
  picture.width = (width + 2 * margin) * devicePixelRatio;
  picture.height = (height + 2 * margin) * devicePixelRatio;
  const pen = /** @type {CanvasRenderingContext2D} */ (picture.getContext("2d"));
  pen.fillStyle = themeColour("paper");
  pen.fillRect(0, 0, picture.width, picture.height);
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.translate(margin, margin);
  pen.textBaseline = "top";

  pen.fillStyle = themeColour("ink");
  for (const [index, { canvas, view }] of charts.entries()) {
    const left = index * (clientWidth + margin);
    pen.font = "bold 15px system-ui, sans-serif";
    pen.fillText(view.trace.name, left, 0, clientWidth);
    pen.font = "13px system-ui, sans-serif";
    pen.fillText(view.trace.device, left, line - 2, clientWidth);
    pen.drawImage(canvas, left, 2 * line, clientWidth, clientHeight);
  }

  pen.translate(0, legendTop);
  pen.fillText(MARKS, spots[LEGEND.length].x, spots[LEGEND.length].y);
  for (const [index, { colour, name }] of LEGEND.entries()) {
    const { x, y } = spots[index];
    pen.fillStyle = themeColour(colour);
    pen.fillRect(x, y, swatch, swatch);
    pen.fillStyle = themeColour("ink");
    pen.fillText(name, x + swatch + 5, y);
  }
  return picture;
}

/** @param {Chart[]} charts */
export function savePicture(charts) {
  const href = drawPicture(charts).toDataURL();
  Object.assign(element("a"), { href, download: "ferry.png" }).click();
}
