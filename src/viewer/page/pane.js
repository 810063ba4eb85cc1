// One trace on the page: its chart, controls, story and report.
import { Chart } from "./chart.js";
import { bindButtons, button, element, paragraph, part } from "./dom.js";
import { bestMissIn } from "./fault.js";
import { bytesText } from "./format.js";
import { watchGestures } from "./gestures.js";
import {
  MOVES,
  allocationAt,
  blockName,
  eventsUntil,
  isMove,
  nearest,
  seek,
  stretchAt,
} from "./history.js";
import { legendItems } from "./legend.js";
import { costliest, headlineOf, noticesOf, reportOf, totalsOf } from "./report.js";
import { seekMiss } from "./stepper.js";
import { Narrator, storyElements } from "./story.js";
/** @import { Actions } from "./dom.js" */
/** @import { Scales } from "./scales.js" */
/** @import { Stepper } from "./stepper.js" */
/** @import { View } from "./view.js" */

const MOST_CHOICES = 500;
const KEY_PAN = 0.2;

export class Pane {
  /**
   * @param {HTMLElement} root
   * @param {View} view
   * @param {{scales: Scales, stepper: Stepper, redraw: () => void}} page
   */
  constructor(root, view, { scales, stepper, redraw }) {
    const { trace } = view;
    this.root = root;
    this.view = view;
    this.scales = scales;
    this.stepper = stepper;
    this.redraw = redraw;
    this.story = part(root, ".story");
    this.introduction = [...this.story.children];
    /** The fault behind the selected move. */
    this.miss = -1;
    /** @type {HTMLSelectElement} */
    this.choices = part(root, ".filter");
    /** @type {HTMLCanvasElement} */
    const canvas = part(root, "canvas");
    this.chart = new Chart(canvas, view);

    part(root, ".name").textContent = trace.name;
    part(root, ".device").textContent = `${trace.device} · blocks of ${bytesText(trace.blockSize)}`;
    part(root, ".notices").append(...noticesOf(trace));
    const report = part(root, ".report");
    part(root, ".headline").append(...headlineOf(trace, () => report.scrollIntoView()));
    part(root, ".totals").append(...totalsOf(trace));
    part(root, ".legend").append(...legendItems());
    report.append(
      ...reportOf(trace, (allocation) => {
        this.filter(allocation);
        canvas.focus();
      }),
    );

    const listed = costliest(trace.allocations, MOST_CHOICES).sort((a, b) => a.index - b.index);
    this.choices.append(
      new Option("All allocations", "-1"),
      ...listed.map(({ name, index }) => new Option(name, `${index}`)),
    );
    this.choices.addEventListener("change", () => this.filter(Number(this.choices.value)));
    watchGestures(this.chart, part(root, ".tooltip"), this);
    this.actions = this.makeActions();
    bindButtons(part(root, ".run"), this.actions);
  }

  /** @returns {Actions} */
  makeActions() {
    const { view } = this;
    /** @param {() => boolean | void} change */
    const redrawing = (change) => () => {
      this.redraw();
      return change();
    };
    return {
      "+": redrawing(() => this.zoom(2, 1)),
      "=": redrawing(() => this.zoom(2, 1)),
      "-": redrawing(() => this.zoom(1 / 2, 1)),
      "]": redrawing(() => this.zoom(1, 2)),
      "[": redrawing(() => this.zoom(1, 1 / 2)),
      0: redrawing(() => this.scales.fit(view)),
      ArrowLeft: redrawing(() => view.time.pan(-KEY_PAN)),
      ArrowRight: redrawing(() => view.time.pan(KEY_PAN)),
      ArrowUp: redrawing(() => view.addresses.pan(-KEY_PAN)),
      ArrowDown: redrawing(() => view.addresses.pan(KEY_PAN)),
      n: (input) => this.selectNeighbour(1, input),
      p: (input) => this.selectNeighbour(-1, input),
      f: () => this.stepThroughFault(),
    };
  }

  /**
   * Around the selection, if it is in sight.
   * @param {number} timeFactor
   * @param {number} rowFactor
   */
  zoom(timeFactor, rowFactor) {
    const { time, addresses, rows, selection } = this.view;
    const across = time.fractionOf(selection?.time ?? -1);
    const down = addresses.fractionOf(rows.positionOf(selection?.block ?? -1, 0.5));
    const inSight = [across, down].every((fraction) => fraction >= 0 && fraction <= 1);
    time.zoom(timeFactor, inSight ? across : 0.5);
    addresses.zoom(rowFactor, inSight ? down : 0.5);
  }

  /** @param {number} index of an allocation, or -1 for all */
  filter(index) {
    this.scales.filter(this.view, this.view.trace.allocations[index]);
    this.redraw();
  }

  /** The filter may have been set by a link, or in the other pane. */
  updateChoices() {
    const { filter } = this.view;
    this.choices.value = `${filter?.index ?? -1}`;
    if (filter && this.choices.selectedIndex < 0)
      this.choices.append(new Option(filter.name, `${filter.index}`, false, true));
  }

  /** @param {Element[]} elements */
  say(...elements) {
    // Tab must go on from here when the link that had the focus is gone.
    if (this.story.contains(document.activeElement)) this.story.focus({ preventScroll: true });
    this.story.replaceChildren(...elements);
    this.story.classList.toggle("told", elements[0] !== this.introduction[0]);
    this.story.scrollTop = 0;
    this.redraw();
  }

  revealStory() {
    const belowTheMap = this.story.offsetWidth >= this.chart.canvas.offsetWidth;
    if (belowTheMap) this.story.scrollIntoView({ block: "nearest" });
  }

  deselect() {
    this.view.selection = undefined;
    this.miss = -1;
    this.say(...this.introduction);
  }

  /** @param {number} event */
  select(event) {
    const { view } = this;
    const { block, time } = view.trace.events;
    const narrator = new Narrator(view.trace, (other) => this.goTo(other));
    const { title, chapters, miss, start, end } = narrator.tell(event);
    view.selection = { block: block[event], time: time[event], event, clicked: false, start, end };
    this.miss = miss;
    const step =
      miss < 0 ? [] : [button("Step through this fault", () => this.stepThroughFault(), "primary")];
    this.say(...storyElements(title, chapters), ...step);
  }

  /**
   * Selects an event, and brings it into sight.
   * @param {number} event
   */
  goTo(event) {
    const { view } = this;
    if (!view.includes(event)) this.filter(-1);
    view.time.reveal(view.trace.events.time[event]);
    view.addresses.reveal(view.rows.positionOf(view.trace.events.block[event], 0.5));
    this.select(event);
  }

  /**
   * Outlines the stretch in which a block stayed where it was, and tells what put it there.
   * @param {number} block
   * @param {number} time
   */
  pick(block, time) {
    const { trace } = this.view;
    const { latest, start, end } = stretchAt(trace, block, time);
    const title = `No move: ${blockName(allocationAt(trace, block, time), block)}`;
    /** @param {string} why */
    const explain = (why) => this.say(element("h3", "", title), paragraph(why));
    this.deselect();
    if (time > trace.detailEnd)
      return explain("This part of the run is aggregated, so its moves have no stories.");

    const move =
      latest < 0 || isMove(trace, latest) ? latest : nearest(trace, latest, -1, ...MOVES);
    const event = move < 0 ? latest : move;
    if (event < 0) explain("Nothing had been seen to touch it yet.");
    else this.select(event);
    this.view.selection = { block, time, event, clicked: true, start, end };
  }

  /** @param {number} block @param {number} time */
  click(block, time) {
    this.pick(block, Math.round(time));
    this.revealStory();
  }

  /** The selected move, or else the last event before those in sight. */
  position() {
    const { selection, time, trace } = this.view;
    return selection && selection.event >= 0 && time.holds(selection.time)
      ? selection.event
      : eventsUntil(trace, time.start) - 1;
  }

  /** @param {1 | -1} direction @param {Event} input */
  selectNeighbour(direction, input) {
    const { view } = this;
    const move = seek(
      view.trace,
      this.position() + direction,
      direction,
      (event) => isMove(view.trace, event) && view.includes(event),
    );
    if (move >= 0) this.goTo(move);
    // Scrolling would take a button from under the pointer.
    if (input instanceof KeyboardEvent) this.revealStory();
  }

  stepThroughFault() {
    const { view } = this;
    const from = Math.max(this.position(), 0);
    const miss = [
      this.miss,
      bestMissIn(view),
      seekMiss(view, from, 1),
      seekMiss(view, from, -1),
    ].find((event) => event >= 0 && view.includes(event));
    if (miss !== undefined) return this.stepper.open(this, miss);
    this.say(
      element("h3", "", "No fault to step through"),
      paragraph("No checked kernel faulted on this memory. Plain launches never fault."),
    );
    this.revealStory();
  }
}
