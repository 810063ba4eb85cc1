// The map. Each pixel shows the block and the moment at its centre, so it always has a colour of
// the legend, and a click finds what the eye saw.
import { themeColour } from "./dom.js";
import { countWhile } from "./history.js";
import { extentsOf, PLACES, hasFrame } from "./trace.js";
/** @import { Trace } from "./trace.js" */
/** @import { View } from "./view.js" */

/**
 * For each pixel, the live allocation's index plus one.
 * @param {View} view
 * @param {number} width
 * @param {number} height
 */
function paintOwners({ addresses, allocations, rows, time, trace }, width, height) {
  /** @param {number} fraction @param {number} size */
  const pixel = (fraction, size) => Math.min(Math.max(Math.ceil(fraction * size - 0.5), 0), size);
  const owners = new Uint32Array(width * height);
  for (const allocation of allocations) {
    for (const { since, until, blocks } of extentsOf(trace, allocation)) {
      const left = pixel(time.fractionOf(since), width);
      const right = pixel(time.fractionOf(Math.min(until, trace.duration)), width);
      if (left === right) continue;
      const [top, bottom] = [0, blocks].map((down) =>
        pixel(addresses.fractionOf(rows.positionOf(allocation.first, down)), height),
      );
      for (let y = top; y < bottom; y++)
        owners.fill(allocation.index + 1, y * width + left, y * width + right);
    }
  }
  return owners;
}

/** @param {Trace} trace @param {number} time */
export function snapshotIndex(trace, time) {
  const index = Math.floor((time - trace.overviewStart) / trace.overviewSlice);
  return Math.min(index, trace.snapshots.length - 1);
}

/** @param {View} view @param {number} block @param {Uint32Array} owners @param {Uint8Array} line */
function paintLine(view, block, owners, line) {
  const { trace } = view;
  const { events } = trace;
  const history = trace.histories.get(block) ?? [];
  let passed = countWhile(history.length, (at) => events.time[history[at]] <= view.time.start);
  for (let x = 0; x < line.length; x++) {
    const time = view.time.at((x + 0.5) / line.length);
    if (time > trace.duration) return;
    if (time > trace.detailEnd) {
      const { places, blocksPerRow } = trace.snapshots[snapshotIndex(trace, time)];
      if (owners[x] || !view.filter) line[x] = places[Math.floor(block / blocksPerRow)] ?? 0;
      continue;
    }
    while (passed < history.length && events.time[history[passed]] <= time) passed++;
    const latest = passed ? history[passed - 1] : -1;
    if (owners[x]) {
      const own = passed && events.allocation[latest] === owners[x] - 1;
      line[x] = own ? events.place[latest] : trace.allocations[owners[x] - 1].firstPlace;
    } else if (passed && hasFrame(events.place[latest]) && view.includes(latest)) {
      // A freed block keeps its frame until the kernels before the free have ended.
      line[x] = events.place[latest];
    }
  }
}

/**
 * The place at each pixel.
 * @param {View} view
 * @param {number} width
 * @param {number} height
 */
export function paintPlaces(view, width, height) {
  const owners = paintOwners(view, width, height);
  const places = new Uint8Array(width * height);
  for (let y = 0, previous = -1; y < height; y++) {
    const block = view.rows.blockAt(view.addresses.at((y + 0.5) / height));
    const [start, end] = [y * width, (y + 1) * width];
    if (block < 0) break;
    if (block === previous) places.copyWithin(start, start - width, start);
    else paintLine(view, block, owners.subarray(start, end), places.subarray(start, end));
    previous = block;
  }
  return places;
}

/** @param {Uint8Array} places @param {number} width @param {number} height */
export function colourPlaces(places, width, height) {
  const channels = PLACES.flatMap(({ colour }) => {
    const rgb = parseInt(themeColour(colour).slice(1), 16);
    return [rgb >> 16, rgb >> 8, rgb, 255];
  });
  const palette = new Uint32Array(new Uint8Array(channels).buffer);
  const image = new ImageData(width, height);
  const pixels = new Uint32Array(image.data.buffer);
  for (let at = 0; at < places.length; at++) pixels[at] = palette[places[at]];

  const canvas = new OffscreenCanvas(width, height);
  canvas.getContext("2d")?.putImageData(image, 0, 0);
  return canvas;
}
