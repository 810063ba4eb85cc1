// The dialog that walks through a fault.
import { bindButtons, button, element, part } from "./dom.js";
import { faultOf } from "./fault.js";
import { momentText } from "./format.js";
import { seek, subjectOf } from "./history.js";
import { STEPS } from "./steps.js";
import { Narrator } from "./story.js";
import { KIND } from "./trace.js";
/** @import { Actions } from "./dom.js" */
/** @import { View } from "./view.js" */

/** @param {View} view @param {number} start @param {1 | -1} direction */
export function seekMiss(view, start, direction) {
  const { kind } = view.trace.events;
  return seek(
    view.trace,
    start,
    direction,
    (event) => kind[event] === KIND.MISS && view.includes(event),
  );
}

export class Stepper {
  /** @param {HTMLDialogElement} dialog */
  constructor(dialog) {
    this.dialog = dialog;
    /** @type {{view: View, goTo: (event: number) => void} | undefined} */
    this.pane = undefined;
    this.miss = -1;
    this.step = 0;
    this.tabs = STEPS.map(({ title }, step) => {
      const tab = button(`${step + 1}`, () => this.show(step), "");
      tab.append(element("span", "", `. ${title}`));
      return tab;
    });
    part(dialog, "nav").append(...this.tabs);
    /** @type {Actions} */
    this.actions = {
      ...Object.fromEntries(STEPS.map((_, step) => [step + 1, () => this.show(step)])),
      ArrowLeft: () => this.show(Math.max(this.step - 1, 0)),
      ArrowRight: () => this.show(Math.min(this.step + 1, STEPS.length - 1)),
      n: () => this.turn(1),
      p: () => this.turn(-1),
      Escape: () => dialog.close(),
    };
    bindButtons(dialog, this.actions);
  }

  /** @param {NonNullable<Stepper["pane"]>} pane @param {number} miss */
  open(pane, miss, step = 0) {
    this.pane = pane;
    this.miss = miss;
    this.show(step);
    this.dialog.showModal();
    part(this.dialog, ".step").focus();
  }

  /**
   * Stays at the same step, so that faults can be compared.
   * @param {1 | -1} direction
   */
  turn(direction) {
    const miss = this.pane ? seekMiss(this.pane.view, this.miss + direction, direction) : -1;
    if (miss >= 0) this.miss = miss;
    this.show(this.step);
  }

  /** @param {number} step */
  show(step) {
    if (!this.pane) return;
    const { trace } = this.pane.view;
    const fault = faultOf(trace, this.miss);
    this.step = step;
    this.pane.goTo(fault.answer < 0 ? this.miss : fault.answer);
    part(this.dialog, "h2").textContent = `A fault on ${subjectOf(trace, this.miss)}`;
    part(this.dialog, ".timing").textContent =
      `At ${momentText(trace.events.time[this.miss])} in ${trace.name}.` +
      (trace.emulated ? " Times are the emulated device's, not a GPU's." : "");
    this.tabs.forEach((tab, index) => (tab.ariaCurrent = index === step ? "step" : null));
    const { title, draw } = STEPS[step];
    part(this.dialog, ".step").replaceChildren(
      element("h3", "", title),
      ...draw(new Narrator(trace), fault),
    );
  }
}
