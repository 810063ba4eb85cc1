// How the page behaves under the hand, on large screens and small.
import assert from "node:assert/strict";
import { test } from "node:test";
import { CHROMIUM_ONLY, chartOf, drawn, press, says, useBrowser } from "./browser.js";
import { FAULT, Recording, smallRun, thrashingRun } from "./traces.js";

const open = useBrowser();
const small = smallRun().save("small.trace");
const loop = thrashingRun(2000, 16).save("loop.trace");
const row = (index) => (index + 0.5) / 10;
const LAPTOP = { viewport: { width: 1280, height: 720 } };
const PHONE = { viewport: { width: 390, height: 780 } };

async function assertInSight(page, selector) {
  const { x, y, width, height } = await page.locator(selector).first().boundingBox();
  const screen = page.viewportSize();
  assert.ok(x >= 0 && x + width <= screen.width, `${selector} is too wide`);
  assert.ok(y >= 0 && y + height <= screen.height, `${selector} is too high or too low`);
}

test("a laptop's first screen has the main finding and the whole chart", () =>
  open(
    [loop],
    async (page) => {
      says(await page.innerText(".headline"), "Thrashing moved", "of loop", "again and again");
      for (const selector of [".headline", "canvas"]) await assertInSight(page, selector);
      await page.click(".headline button");
      await assertInSight(page, ".report .finding");
    },
    LAPTOP,
  ));

test("shortcuts work wherever the focus is, except in a field", () =>
  open([small], async (page) => {
    const title = () => page.innerText(".story h3");
    for (const [block, selector] of ["h1", "#theme", "summary"].entries()) {
      await page.click(selector);
      await press(page, "n");
      says(await title(), `block ${block} of`);
    }
    await page.focus(".filter");
    await press(page, "n");
    says(await title(), "block 2 of");
    await page.click("h1");
    await press(page, "f");
    await page.evaluate(() => document.activeElement.blur());
    await press(page, "3");
    says(await page.innerText(".step h3"), "Sorted batch");
  }));

test("the arrows scroll the page while the map has nowhere to pan", () =>
  open(
    [small],
    async (page) => {
      await press(page, "ArrowDown");
      await page.waitForFunction(() => scrollY > 0);
    },
    LAPTOP,
  ));

for (const [name, traces, screen] of [
  ["one trace", [small], LAPTOP],
  ["two traces", [small, loop], LAPTOP],
  ["a phone", [small], PHONE],
]) {
  test(`with ${name}, Next move and Next fault stay under the pointer`, () =>
    open(
      traces,
      async (page) => {
        const clickInPlace = async (text, source) => {
          const control = page.locator(`button:has-text('${text}')`).first();
          await control.scrollIntoViewIfNeeded();
          const box = await control.boundingBox();
          const seen = new Set();
          for (let click = 0; click < 4; click++) {
            await page.mouse.click(box.x + 9, box.y + 9);
            await drawn(page);
            assert.deepEqual(await control.boundingBox(), box);
            seen.add(await page.locator(source).first().innerText());
          }
          assert.equal(seen.size, 4);
        };
        await clickInPlace("Next move", ".story h3");
        await press(page, "f", "p", "p");
        await clickInPlace("Next fault", "dialog h2");
      },
      screen,
    ));
}

test("Fit clears the filter", () =>
  open([small], async (page) => {
    await page.selectOption(".filter", { label: "scratch" });
    await page.click("button:text('Fit')");
    await drawn(page);
    assert.equal(await page.inputValue(".filter"), "-1");
    says(await (await chartOf(page)).hover(0.3, row(0)), "block 0 of weights");
  }));

test("a click outlines the stretch that was clicked", () =>
  open([small], async (page) => {
    const chart = await chartOf(page);
    for (const [block, across, stretch] of [
      [3, 0.8, [0.41, 1]],
      [3, 0.3, [0.2, 0.41]],
      [3, 0.16, [0.12, 0.2]],
      [6, 0.3, [0.05, 0.6]],
      [9, 0.3, [0, 0.6]],
    ]) {
      await chart.click(across, row(block));
      assert.deepEqual(await chart.outline(row(block) + 0.03), stretch);
    }
  }));

test("nothing is drawn in front of an address, where it would read as a minus sign", () =>
  open([small], async (page) => {
    const { x, y } = (await chartOf(page)).point(1, 0);
    const lines = await page.locator("canvas").evaluate(
      (canvas, [left, top]) => {
        const copy = new OffscreenCanvas(70, 200).getContext("2d");
        copy.drawImage(canvas, left, top, 70, 200, 0, 0, 70, 200);
        const pixels = new Uint32Array(copy.getImageData(0, 0, 70, 200).data.buffer);
        return Array.from({ length: 200 }, (_, at) => [...pixels.slice(70 * at, 70 * at + 70)]);
      },
      [Math.round(x), y],
    );
    const ticks = lines.filter((line) => line[2]);
    assert.ok(ticks.length > 1);
    for (const line of ticks) assert.equal(new Set(line).size, 1);
  }));

test("on a phone, every step of a fault in a full tree fits the screen", () => {
  const run = new Recording({ frames: 32 }).add("setting", 0, { text: "FERRY_PREFETCH=tree" });
  run.allocate(0, 32, "a long name ".repeat(4)).at(1).add("miss", 16).upload(16, FAULT, 0);
  return open(
    [run.at(2).add("uploaded", 16).save("tree.trace")],
    async (page) => {
      assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
      for (const key of "f234567") {
        await press(page, key);
        for (const selector of ["dialog nav", "dialog .toolbar"])
          await assertInSight(page, selector);
        assert.ok((await page.locator(".step").boundingBox()).height > 400);
        const overflowing = await page.$$eval(".step, .step div", (nodes) =>
          nodes
            .filter((node) => node.scrollWidth > node.clientWidth + 1)
            .map((node) => node.className),
        );
        assert.deepEqual(overflowing, []);
      }
    },
    PHONE,
  );
});

test(
  "two fingers zoom time when side by side, and addresses when one is above",
  CHROMIUM_ONLY,
  () =>
    open(
      [small],
      async (page) => {
        await page.locator("canvas").scrollIntoViewIfNeeded();
        const chart = await chartOf(page);
        const session = await page.context().newCDPSession(page);
        const pinch = async (resting, from, to) => {
          const box = await page.locator("canvas").boundingBox();
          const touch = (type, ...spots) =>
            session.send("Input.dispatchTouchEvent", {
              type,
              touchPoints: spots
                .map((spot) => chart.point(...spot))
                .map(({ x, y }, id) => ({ id, x: box.x + x, y: box.y + y })),
            });
          await touch("touchStart", resting, from);
          await touch("touchMove", resting, to);
          await touch("touchEnd");
        };
        await pinch([0.2, 0.5], [0.5, 0.5], [0.8, 0.5]);
        await pinch([0.5, 0.2], [0.5, 0.5], [0.5, 0.8]);
        await page.waitForFunction(() => location.hash.includes("addresses"));
        says(await chart.hover(0.9, 0.9), "block 5 of weights", "At 55.");
        says(await page.innerText(".story"), "How to read the map");
      },
      { ...PHONE, hasTouch: true },
    ),
);
