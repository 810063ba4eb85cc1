// Opens pages in headless Chromium, or in Firefox if $FIREFOX names it, and works them as a user does.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createRequire } from "node:module";
import { resolve } from "node:path";
import { after } from "node:test";
import { pathToFileURL } from "node:url";

// Unlike import, require looks in NODE_PATH.
const { chromium, _bidiFirefox: firefox } = createRequire(import.meta.url)("playwright-core");

const FLAGS = [
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];
const PATIENCE = 120_000;

/** The options of a test that needs Chromium's debugging protocol. */
export const CHROMIUM_ONLY = { skip: process.env.FIREFOX ? "it needs Chromium" : false };

export function startBrowser() {
  // Playwright's other driver for Firefox needs a patched build.
  if (process.env.FIREFOX)
    return firefox.launch({
      executablePath: process.env.FIREFOX,
      firefoxUserPrefs: { "network.dns.disabled": true },
      timeout: PATIENCE,
    });
  return chromium.launch({
    executablePath: process.env.CHROMIUM,
    args: FLAGS,
    // Chromium refuses to start as root with its sandbox.
    chromiumSandbox: process.getuid() !== 0,
    timeout: PATIENCE,
  });
}

let pagesMade = 0;

/** Runs `ferry view`, and returns the page's address. */
export function makePage(...traces) {
  const path = `page-${++pagesMade}.html`;
  execFileSync(process.env.FERRY, ["view", ...traces, "-o", path], { stdio: "pipe" });
  return pathToFileURL(resolve(path)).href;
}

export async function drawn(page) {
  await page.waitForSelector("main[aria-busy=false]");
}

/** Fails if, meanwhile, the page logs or throws anything, or asks for anything but itself. */
async function visit(page, url, use) {
  const complaints = [];
  page.setDefaultTimeout(PATIENCE);
  page.on("console", (message) => complaints.push(message.text()));
  page.on("pageerror", (error) => complaints.push(error.stack));
  page.on("request", (request) => request.url().startsWith(url) || complaints.push(request.url()));
  try {
    await page.goto(url);
    assert.deepEqual(complaints, []);
    await drawn(page);
    await use(page);
    assert.deepEqual(complaints, []);
  } finally {
    for (const type of ["console", "pageerror", "request"]) page.removeAllListeners(type);
  }
}

export async function press(page, ...keys) {
  for (const key of keys) await page.keyboard.press(key);
  await drawn(page);
}

/** Many keys at once, with nothing laid out meanwhile. Returns what `source` says after each. */
export function typeKeys(page, keys, source) {
  return page.evaluate(
    (typed) => {
      document.body.hidden = true;
      const texts = [...typed.keys].map((key) => {
        document.dispatchEvent(new KeyboardEvent("keydown", { key }));
        return document.querySelector(typed.source).textContent;
      });
      document.body.hidden = false;
      return texts;
    },
    { keys, source },
  );
}

let browser, shared;

/** For a file of tests. */
export function useBrowser() {
  after(() => browser?.close());
  return open;
}

/** A new tab is slow, so tests share one unless they emulate something. */
async function open(traces, use, { viewport = { width: 1400, height: 900 }, ...emulation } = {}) {
  browser ??= await startBrowser();
  const newTab = () => browser.newPage({ offline: true, ...emulation });
  const page = Object.keys(emulation).length ? await newTab() : (shared ??= await newTab());
  await page.setViewportSize(viewport);
  await visit(page, makePage(...traces), use);
}

/** Works a chart. `across` and `down` are fractions of its map. */
export async function chartOf(page, pane = 0, streams = 1) {
  const canvas = page.locator("canvas").nth(pane);
  const { width, height } = await canvas.boundingBox();
  const [left, right] = width < 480 ? [84, 66] : [112, 78];
  const top = 32 + 18 * streams;
  const map = { left, top, width: width - left - right, height: height - top - 152 };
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
    kernel: (across, row = 0) => tooltipAt({ ...point(across, 0), y: 32 + 18 * row }),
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
    /** Where the selection's outline is, as fractions of the map, along one of its rows. */
    outline: (down) =>
      canvas.evaluate(
        (node, { x, y, width }) => {
          const copy = new OffscreenCanvas(width + 8, 1).getContext("2d");
          copy.drawImage(node, x - 4, Math.floor(y), width + 8, 1, 0, 0, width + 8, 1);
          const pixels = new Uint32Array(copy.getImageData(0, 0, width + 8, 1).data.buffer);
          const ink = 0xff251e1a;
          const edges = [pixels.indexOf(ink) - 1, pixels.lastIndexOf(ink) - 7];
          return edges.map((edge) => Math.round((100 * edge) / width) / 100 + 0);
        },
        { ...point(0, down), width: Math.round(map.width) },
      ),
    point,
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
