// Making elements. Strings only ever become text nodes, so nothing from a trace can be markup.

/** @typedef {Node | string} Content */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {Content[]} children
 */
export function element(tag, className = "", ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/** @param {Content[]} children */
export function paragraph(...children) {
  return element("p", "", ...children);
}

/** @param {string} text @param {() => void} act @param {string} className */
export function button(text, act, className = "link") {
  const made = element("button", className, text);
  made.addEventListener("click", act);
  return made;
}

/** @param {"th" | "td"} tag @param {Content[]} cells */
export function tableRow(tag, cells) {
  return element("tr", "", ...cells.map((cell) => element(tag, "", cell)));
}

/** @param {HTMLElement[]} rows */
export function table(...rows) {
  return element("div", "scroller", element("table", "", ...rows));
}

/** @param {string} colour the name of a variable in theme.css */
export function swatch(colour) {
  const made = element("i", "swatch");
  made.style.background = `var(--${colour})`;
  return made;
}

/** @param {string} name */
export function themeColour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

/**
 * A part of page.html.
 * @template {Element} [Type=HTMLElement]
 * @param {ParentNode} parent
 * @param {string} selector
 * @returns {Type}
 */
export function part(parent, selector) {
  const found = parent.querySelector(selector);
  if (!found) throw new Error(`the page has no ${selector}`);
  return /** @type {Type} */ (found);
}

/**
 * An action that returns false leaves its key to the browser.
 * @typedef {Record<string, (event: Event) => boolean | void>} Actions
 */

/**
 * Runs an action for each button that names its key in data-key.
 * @param {HTMLElement} parent
 * @param {Actions} actions
 */
export function bindButtons(parent, actions) {
  for (const control of parent.querySelectorAll("button"))
    if (control.dataset.key) control.addEventListener("click", actions[control.dataset.key]);
}

/**
 * Runs an action for its key, wherever the focus is, unless that is in a field.
 * @param {() => Actions} current
 */
export function bindKeys(current) {
  document.addEventListener("keydown", (event) => {
    const actions = current();
    const action = actions[event.key] ?? actions[event.key.toLowerCase()];
    const shortcut = event.metaKey || event.ctrlKey !== event.altKey; // Both together are AltGr.
    if (!action || shortcut || event.target instanceof HTMLSelectElement) return;
    if (action(event) !== false) event.preventDefault();
  });
}
