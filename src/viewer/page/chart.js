// Drawing the map and its lanes on one time axis.
import { themeColour } from "./dom.js";
import { bytesText, momentText } from "./format.js";
import { eventsUntil } from "./history.js";
import { budgetUse, gatherTraffic, linkRates } from "./lanes.js";
import { colourPlaces, paintPlaces } from "./map.js";
import { KIND } from "./trace.js";
/** @import { Launch } from "./trace.js" */
/** @import { View } from "./view.js" */

/** In CSS pixels. */
export const SIZE = {
  axis: 24,
  stream: 18,
  lane: 40,
  gap: 8,
  column: 2,
  text: 14,
};
/** The margins beside the map, and the size of their text. */
const WIDE = { left: 112, right: 78, font: 12 };
const NARROW = { left: 84, right: 66, font: 10, below: 480 };
const MOST_STREAM_ROWS = 4;
const MOST_FAULT_MARKS = 400;

export class Chart {
  /** @param {HTMLCanvasElement} canvas @param {View} view */
  constructor(canvas, view) {
    this.canvas = canvas;
    this.view = view;
    this.pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    this.traffic = gatherTraffic(view.trace);
    const streams = [...new Set(view.trace.launches.map(({ stream }) => stream))];
    this.streamRows = new Map(streams.map((stream, index) => [stream, index % MOST_STREAM_ROWS]));
    this.margins = WIDE;
    /** The map's box. */
    this.box = { left: 0, top: 0, width: 1, height: 1 };
    /** @type {Uint8Array} */
    this.places = new Uint8Array(1);
    /** @type {{title: string, top: number, values: Float64Array, most: number, unit: string,
     *   colour: string}[]} */
    this.lanes = [];
  }

  /** @param {number} time */
  xOf(time) {
    const fraction = Math.min(Math.max(this.view.time.fractionOf(time), 0), 1);
    return this.box.left + fraction * this.box.width;
  }

  /** @param {number} position */
  yOf(position) {
    const fraction = Math.min(Math.max(this.view.addresses.fractionOf(position), 0), 1);
    return this.box.top + fraction * this.box.height;
  }

  /** @param {Launch} launch */
  topOf(launch) {
    return SIZE.axis + (this.streamRows.get(launch.stream) ?? 0) * SIZE.stream;
  }

  /**
   * Cuts the text short to fit.
   * @param {string} text
   * @param {number} x
   * @param {number} y
   * @param {number} room
   * @param {CanvasTextAlign} align
   */
  write(text, x, y, room, align = "left", colour = "faint") {
    const { pen } = this;
    const letters = [...text];
    while (letters.pop() && pen.measureText(text).width > room) text = `${letters.join("")}…`;
    pen.fillStyle = themeColour(colour);
    pen.textAlign = align;
    pen.fillText(text, x, y);
  }

  /** @param {string} text @param {number} y */
  writeLeft(text, y, colour = "ink") {
    this.write(text, this.box.left - 10, y, this.box.left - 10, "right", colour);
  }

  /** @param {string} text @param {number} y */
  writeRight(text, y) {
    this.write(text, this.box.left + this.box.width + 6, y, this.margins.right - 6);
  }

  /** @param {string} colour @param {[number, number, number, number]} box */
  fill(colour, ...box) {
    this.pen.fillStyle = themeColour(colour);
    this.pen.fillRect(...box);
  }

  /**
   * Lays the chart out, and works out its lanes.
   * @param {number} streams the most of any chart on the page, so that their maps line up
   */
  measure(streams) {
    const { canvas, view, traffic, box } = this;
    const streamRows = Math.min(Math.max(streams, 1), MOST_STREAM_ROWS);
    this.margins = canvas.clientWidth < NARROW.below ? NARROW : WIDE;
    box.left = this.margins.left;
    box.top = SIZE.axis + streamRows * SIZE.stream + SIZE.gap;
    box.width = Math.max(canvas.clientWidth - box.left - this.margins.right, 2 * SIZE.column);
    box.height = Math.max(canvas.clientHeight - box.top - 3 * (SIZE.lane + SIZE.gap) - SIZE.gap, 1);

    const columns = Math.floor(box.width / SIZE.column);
    /** @param {string} title @param {"toDevice" | "toHost"} direction @param {string} colour */
    const link = (title, direction, colour) => {
      const values = linkRates(view, traffic, direction, columns);
      return { title, values, most: Math.max(...values), unit: "/s", colour };
    };
    const values = budgetUse(view, traffic, columns);
    const budget = view.trace.frames * view.trace.blockSize;
    this.lanes = [
      link("Link to device", "toDevice", "device"),
      link("Link to host", "toHost", "host"),
      { title: "Budget in use", values, most: budget, unit: "", colour: "kernel" },
    ].map((lane, index) => ({
      ...lane,
      top: box.top + box.height + SIZE.gap + index * (SIZE.lane + SIZE.gap),
    }));
  }

  /** @param {Chart[]} peers measured charts, this among them, whose lanes share their scales */
  draw(peers) {
    const { canvas, pen, box } = this;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `${this.margins.font}px system-ui, sans-serif`;
    pen.textBaseline = "middle";
    pen.imageSmoothingEnabled = false;

    this.places = paintPlaces(this.view, box.width, box.height);
    pen.drawImage(colourPlaces(this.places, box.width, box.height), box.left, box.top);
    this.drawTimeAxis();
    this.drawKernels();
    this.drawAllocations();
    this.drawAddressAxis();
    this.drawFaults();
    this.drawLanes(peers);
    this.drawBoundary(this.view.trace.detailEnd, "aggregated from here");
    const { truncated, duration } = this.view.trace;
    if (truncated || duration < this.view.time.limit)
      this.drawBoundary(duration, truncated ? "cut short" : "end of this run");
    this.drawSelection();
  }

  drawTimeAxis() {
    const { time, trace } = this.view;
    const least = (time.length * 100) / this.box.width;
    const decade = 10 ** Math.floor(Math.log10(least));
    const step = decade * ([1, 2, 5].find((factor) => decade * factor >= least) ?? 10);
    for (let tick = Math.ceil(time.start / step); tick * step <= time.end; tick++) {
      const x = Math.round(this.xOf(tick * step));
      this.fill("faint", x, SIZE.axis - 7, 1, 5);
      // A label that was centred on the edge would run into the axis's name.
      const align = x - this.xOf(time.start) < 30 ? "left" : "center";
      this.write(momentText(tick * step, step), x, 8, 100, align);
    }
    this.writeLeft(trace.emulated ? "Emulated time" : "Time", 8);
  }

  drawKernels() {
    const { time, trace } = this.view;
    const colour = themeColour("kernel");
    const drawnUntil = new Map();
    this.writeLeft("Kernels", SIZE.axis + SIZE.stream / 2);
    for (const launch of trace.launches) {
      if (launch.start > time.end || launch.start + launch.length < time.start) continue;
      const [left, top] = [Math.floor(this.xOf(launch.start)), this.topOf(launch)];
      const width = Math.max(Math.floor(this.xOf(launch.start + launch.length)) - left - 1, 1);
      if (drawnUntil.get(top) === left + width) continue;
      drawnUntil.set(top, left + width);
      this.pen.fillStyle = colour;
      this.pen.fillRect(left, top, width, SIZE.stream - 1);
      if (width > 36)
        this.write(launch.name, left + 4, top + SIZE.stream / 2, width - 6, "left", "paper");
    }
  }

  /** Where allocations take turns at an address, the one longest in sight is named. */
  drawAllocations() {
    const { rows, allocations } = this.view;
    const bands = [];
    for (const { name, first, blocks, allocated, freed } of allocations) {
      const [left, right] = [this.xOf(allocated), this.xOf(freed)];
      if (right - left < 1) continue;
      const [top, bottom] = [0, blocks].map((down) => this.yOf(rows.positionOf(first, down)));
      if (bottom - top >= SIZE.text) bands.push({ name, blocks, top, bottom, left, right });
    }
    /** @type {typeof bands} */
    const named = [];
    for (const band of bands.sort((a, b) => b.right - b.left - (a.right - a.left))) {
      const { top, bottom } = band;
      if (top > this.box.top)
        this.fill("paper", band.left, Math.round(top), band.right - band.left, 1);
      if (named.some((other) => other.top < bottom && top < other.bottom)) continue;
      named.push(band);
      const roomy = bottom - top > 2.5 * SIZE.text;
      const middle = (top + bottom - (roomy ? SIZE.text : 0)) / 2;
      this.fill("line", this.box.left - 6, top + 2, 2, bottom - top - 4);
      this.writeLeft(band.name, middle);
      if (roomy)
        this.writeLeft(
          bytesText(band.blocks * this.view.trace.blockSize),
          middle + SIZE.text,
          "faint",
        );
    }
    if (!named.length) this.writeLeft("Blocks", this.box.top + this.box.height / 2);
  }

  /** Each label hangs below its line, where no part of the line can pass for a minus sign. */
  drawAddressAxis() {
    const { addresses, rows, trace, filter } = this.view;
    const { left, top, width, height } = this.box;
    const least = Math.max((addresses.length * 44) / height, trace.blockSize);
    const step = 2 ** Math.ceil(Math.log2(least));
    for (let at = Math.ceil(addresses.start / step) * step; at < rows.size; at += step) {
      const y = Math.round(this.yOf(at));
      if (y > top + height - SIZE.text) break;
      const offset = (rows.blockAt(at) - (filter?.first ?? 0)) * trace.blockSize;
      this.fill("line", left + width, y, this.margins.right, 1);
      this.writeRight(offset ? bytesText(offset) : "address 0", y + 2 + SIZE.text / 2);
    }
  }

  /** Only where they are few enough not to hide the map. */
  drawFaults() {
    const { pen, view } = this;
    const { events } = view.trace;
    if (this.box.height * view.trace.blockSize < 5 * view.addresses.length) return;
    const marks = [];
    const end = eventsUntil(view.trace, view.time.end);
    for (let event = eventsUntil(view.trace, view.time.start); event < end; event++) {
      if (events.kind[event] !== KIND.MISS && events.kind[event] !== KIND.CPU_FAULT) continue;
      if (!view.showsBlockOf(event)) continue;
      const y = this.yOf(view.rows.positionOf(events.block[event], 0.5));
      const shape = events.kind[event] === KIND.MISS ? "▲" : "●";
      if (marks.push({ shape, x: this.xOf(events.time[event]), y }) > MOST_FAULT_MARKS) return;
    }
    pen.strokeStyle = themeColour("paper");
    pen.lineWidth = 2;
    pen.fillStyle = themeColour("ink");
    pen.textAlign = "center";
    for (const { shape, x, y } of marks) {
      pen.strokeText(shape, x, y);
      pen.fillText(shape, x, y);
    }
  }

  /** @param {Chart[]} peers */
  drawLanes(peers) {
    const { box } = this;
    for (const [index, { title, values, unit, colour, top }] of this.lanes.entries()) {
      const most = Math.max(...peers.map(({ lanes }) => lanes[index].most));
      this.fill("panel", box.left, top, box.width, SIZE.lane);
      this.pen.fillStyle = themeColour(colour);
      for (const [column, value] of values.entries()) {
        const height = value > 0 ? Math.ceil(Math.min(value / most, 1) * SIZE.lane) : 0;
        this.pen.fillRect(
          box.left + column * SIZE.column,
          top + SIZE.lane - height,
          SIZE.column,
          height,
        );
      }
      this.writeLeft(title, top + SIZE.lane / 2);
      if (most) this.writeRight(bytesText(most) + unit, top + 5);
    }
  }

  /** @param {number} time @param {string} text */
  drawBoundary(time, text) {
    if (time < this.view.time.start || time > this.view.time.end) return;
    const { top, height, left, width } = this.box;
    const x = this.xOf(time);
    const room = this.pen.measureText(text).width + 10;
    const start = x + room < left + width ? x : x - room;
    this.fill("ink", x - 1, top, 2, height);
    // At the bottom, because a small run's only move is usually of the first block.
    const y = top + height - SIZE.stream;
    this.fill("ink", start, y, room, SIZE.stream);
    this.write(text, start + 5, y + SIZE.stream / 2, room, "left", "paper");
  }

  drawSelection() {
    const { selection, rows, time } = this.view;
    if (!selection || (selection.event >= 0 && !this.view.includes(selection.event))) return;
    const left = this.xOf(selection.start);
    const [top, bottom] = [0, 1].map((down) => this.yOf(rows.positionOf(selection.block, down)));
    if (top === bottom || selection.end < time.start || selection.start > time.end) return;
    for (const [colour, lineWidth] of Object.entries({ paper: 5, ink: 2 })) {
      Object.assign(this.pen, { strokeStyle: themeColour(colour), lineWidth });
      this.pen.strokeRect(left - 3, top - 3, this.xOf(selection.end) - left + 6, bottom - top + 6);
    }
  }

  /**
   * What the map shows at a point.
   * @param {number} x
   * @param {number} y
   */
  locate(x, y) {
    const { box, view } = this;
    const [column, line] = [Math.floor(x - box.left), Math.floor(y - box.top)];
    if (column < 0 || column >= box.width || line < 0 || line >= box.height) return undefined;
    return {
      time: view.time.at((column + 0.5) / box.width),
      block: view.rows.blockAt(view.addresses.at((line + 0.5) / box.height)),
      place: this.places[line * box.width + column],
    };
  }
}
