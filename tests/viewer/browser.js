// Opens pages in headless Chromium, and works them as a user does.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createRequire } from "node:module";
import { resolve } from "node:path";
import { after, before } from "node:test";
import { pathToFileURL } from "node:url";

// Unlike import, require looks in NODE_PATH.
const { chromium } = createRequire(import.meta.url)("playwright-core");

const FLAGS = [
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];
const PATIENCE = 120_000;

export function startBrowser() {
  return chromium.launch({
    executablePath: process.env.CHROMIUM,
    args: FLAGS,
    // Chromium refuses to start as root with its sandbox.
    chromiumSandbox: process.getuid() !== 0,
    timeout: PATIENCE,
  });
}

/** Runs `ferry view`, and returns the page's address. */
export function makePage(...traces) {
  execFileSync(process.env.FERRY, ["view", ...traces, "-o", "page.html"], { stdio: "pipe" });
  return pathToFileURL(resolve("page.html")).href;
}

export async function drawn(page) {
  await page.waitForSelector("main[aria-busy=false]");
}

/** Fails if, meanwhile, the page logs or throws anything, or asks for anything but itself. */
export async function withPage(browser, traces, use, options = {}) {
  const url = makePage(...traces);
  const page = await browser.newPage({
    viewport: { width: 1400, height: 900 },
    offline: true,
    ...options,
  });
  const complaints = [];
  page.setDefaultTimeout(PATIENCE);
  page.on("console", (message) => complaints.push(message.text()));
  page.on("pageerror", (error) => complaints.push(error.stack));
  page.on("request", (request) => request.url() === url || complaints.push(request.url()));
  try {
    await page.goto(url);
    assert.deepEqual(complaints, []);
    await drawn(page);
    await use(page);
    assert.deepEqual(complaints, []);
  } finally {
    await page.context().close();
  }
}

export async function press(page, ...keys) {
  for (const key of keys) await page.keyboard.press(key);
  await drawn(page);
}

/** Many keys at once. Returns what `source` says after each. */
export function typeInto(page, target, keys, source) {
  return page.locator(target).evaluate(
    (node, typed) =>
      [...typed.keys].map((key) => {
        node.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
        return document.querySelector(typed.source).textContent;
      }),
    { keys, source },
  );
}

/** For a file of tests: a browser, and withPage for it. */
export function useBrowser() {
  let browser;
  before(async () => (browser = await startBrowser()));
  after(() => browser?.close());
  return (...parameters) => withPage(browser, ...parameters);
}

/** Works a chart that has one row of kernels. `across` and `down` are fractions of its map. */
export async function chartOf(page, pane = 0) {
  const canvas = page.locator("canvas").nth(pane);
  const { width, height } = await canvas.boundingBox();
  const map = { left: 112, top: 50, width: width - 190, height: height - 202 };
  const point = (across, down) => ({
    x: map.left + across * map.width,
    y: map.top + down * map.height,
  });
  const tooltipAt = async (position) => {
    await canvas.hover({ position, force: true });
    return page.locator(".tooltip").nth(pane).textContent();
  };
  return {
    hover: (across, down) => tooltipAt(point(across, down)),
    kernel: (across) => tooltipAt({ ...point(across, 0), y: 32 }),
    lane: (index, across) =>
      tooltipAt({ ...point(across, 0), y: map.top + map.height + 28 + 48 * index }),
    colour: (across, down) =>
      canvas.evaluate(
        (node, { x, y }) => {
          // Chromium warns when a canvas is read again and again, so a copy is read.
          const copy = new OffscreenCanvas(1, 1).getContext("2d");
          copy.drawImage(node, Math.floor(x), Math.floor(y), 1, 1, 0, 0, 1, 1);
          const [red, green, blue] = copy.getImageData(0, 0, 1, 1).data;
          return `rgb(${red}, ${green}, ${blue})`;
        },
        point(across, down),
      ),
    /** Of a lane's bar, in pixels. */
    barHeight: (index, across) =>
      canvas.evaluate(
        (node, { x, y }) => {
          const copy = new OffscreenCanvas(1, 40).getContext("2d");
          copy.drawImage(node, Math.floor(x), y, 1, 40, 0, 0, 1, 40);
          const pixels = new Uint32Array(copy.getImageData(0, 0, 1, 40).data.buffer);
          return pixels.filter((pixel) => pixel === pixels.at(-1)).length;
        },
        { ...point(across, 0), y: Math.round(map.top + map.height) + 8 + 48 * index },
      ),
    async click(across, down) {
      await canvas.click({ position: point(across, down), force: true });
      await drawn(page);
      return page.locator(".story").nth(pane).innerText();
    },
    width: map.width,
  };
}

/** Asserts that each phrase is in the text, in order, whatever the spacing. */
export function says(text, ...phrases) {
  let rest = text.replace(/\s+/g, " ");
  for (const phrase of phrases) {
    assert.ok(rest.includes(phrase), `expected "${phrase}" next in: ${text}`);
    rest = rest.slice(rest.indexOf(phrase) + phrase.length);
  }
}
