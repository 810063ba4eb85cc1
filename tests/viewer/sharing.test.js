// Pointing someone at something: addresses, pictures and comparisons.
import assert from "node:assert/strict";
import { test } from "node:test";
import { CHROMIUM_ONLY, chartOf, drawn, press, says, useBrowser } from "./browser.js";
import { Recording, smallRun } from "./traces.js";

const open = useBrowser();
const small = smallRun().save("small.trace");

/** All that the page shows, pictures included. */
async function appearance(page) {
  await drawn(page);
  return page.evaluate(() => [
    ...[...document.querySelectorAll(".story, dialog[open]")].map((one) => one.innerText),
    document.documentElement.className,
    ...[...document.querySelectorAll("select, input")].map((one) => [one.value, one.checked]),
    ...[...document.querySelectorAll("canvas")].map((canvas) => canvas.toDataURL()),
  ]);
}

/** The address follows the page after a pause, so `last` is what the last change put in it. */
async function survivesReload(page, last) {
  const before = await appearance(page);
  await page.waitForFunction((part) => location.hash.includes(part), last);
  await page.reload();
  assert.deepEqual(await appearance(page), before);
}

async function follow(page, bookmark) {
  await page.evaluate(
    (hash) =>
      new Promise((resolve) => {
        addEventListener("hashchange", () => resolve(), { once: true });
        location.hash = hash;
      }),
    bookmark,
  );
  await drawn(page);
}

test("a reload returns to the move, zoom, filter, step and theme", () =>
  open([small], async (page) => {
    await page.selectOption(".filter", { label: "weights" });
    await page.click("#theme");
    await press(page, "+", "]", "ArrowLeft", "n", "n");
    await press(page, "f", "4");
    await survivesReload(page, "step=4");
    says(await page.innerText("dialog"), "A fault on block", "The tree halves");
    await press(page, "Escape");
    await (await chartOf(page)).click(0.9, 0.4);
    await survivesReload(page, "spot=");
  }));

test("each of two panes returns to its own place", () =>
  open([small, smallRun().at(300).save("long.trace")], async (page) => {
    await page.uncheck("#linked");
    await page.locator(".filter").nth(1).selectOption({ label: "weights" });
    await page.locator("canvas").nth(1).focus();
    await press(page, "+", "ArrowLeft", "ArrowLeft", "n");
    await survivesReload(page, "move2=");
  }));

test("an edited address is followed, and what makes no sense in it is ignored", () =>
  open([small], async (page) => {
    const untouched = await appearance(page);
    await follow(page, "show=1&theme=dark");
    assert.equal(await page.inputValue(".filter"), "1");
    for (const bookmark of [
      "move=99999&fault=1&step=0&show=7&time=9,3&addresses=NaN,4&spot=4000,5&scales=own&move2=1",
      "theme=<img src=x>&show=length&move=-1&fault=__proto__&time=0,1e999&spot=1&%zz",
      "move=0&time=0,99999999999999999999",
    ]) {
      await follow(page, bookmark);
      assert.deepEqual(await appearance(page), untouched, bookmark);
    }
  }));

test("Copy link gives the address of what is shown, with no text from the trace", () =>
  open([small], async (page) => {
    await page.evaluate(() => {
      navigator.clipboard.writeText = async (text) => void (window.copied = text);
    });
    await page.selectOption(".filter", { label: "weights" });
    await page.click("button:text('Step through a fault')");
    await press(page, "5");
    await page.click("dialog .copy");
    const link = new URL(await page.evaluate(() => window.copied));
    assert.match(link.pathname, /page-\d+\.html$/);
    assert.match(link.hash, /^#show=0&move=\d+&fault=\d+&step=5$/);

    const offered = page.waitForEvent("dialog").then(async (dialog) => {
      await dialog.dismiss();
      return dialog.defaultValue();
    });
    await page.evaluate(() => {
      navigator.clipboard.writeText = () => Promise.reject(new Error("not allowed"));
      setTimeout(() => document.querySelector("dialog .copy").click());
    });
    assert.equal(await offered, link.href);
  }));

/** In the page: clicks the button, and reads the picture in place of the browser saving it. */
async function readPicture() {
  let saved;
  HTMLAnchorElement.prototype.click = function () {
    saved = this.href;
  };
  document.querySelector("#save").click();
  const bytes = Uint8Array.from(atob(saved.split(",")[1]), (letter) => letter.charCodeAt(0));
  const image = await createImageBitmap(new Blob([bytes]));
  const pen = new OffscreenCanvas(image.width, image.height).getContext("2d");
  pen.drawImage(image, 0, 0);
  const { data } = pen.getImageData(0, 0, image.width, image.height);
  const colourAt = (pixel) => `rgb(${data.slice(4 * pixel, 4 * pixel + 3).join(", ")})`;
  const line = (y) => [
    ...new Set(Array.from({ length: image.width }, (_, x) => colourAt(y * image.width + x))),
  ];
  return {
    opaque: data.every((value, at) => at % 4 < 3 || value === 255),
    corner: colourAt(0),
    map: line(100 + 16),
    legend: [32, 54].flatMap((above) => line(image.height - above)),
  };
}

test("Save picture has the theme's background, the map and the legend", () =>
  open([small], async (page) => {
    await page.click("#theme");
    await drawn(page);
    const { opaque, corner, map, legend } = await page.evaluate(readPicture);
    const [paper, ...places] = await page.$$eval("body, .legend .swatch", (nodes) =>
      nodes.map((node) => getComputedStyle(node).backgroundColor),
    );
    assert.ok(opaque);
    assert.equal(corner, paper);
    assert.ok(map.includes(places[0]) && map.includes(places[1]));
    for (const colour of places) assert.ok(legend.includes(colour), colour);
  }));

test("the picture is saved as a file", CHROMIUM_ONLY, () =>
  open([small], async (page) => {
    const [download] = await Promise.all([page.waitForEvent("download"), page.click("#save")]);
    assert.equal(download.suggestedFilename(), "ferry.png");
    assert.equal(await download.failure(), null);
  }),
);

test("two traces open with the settings and totals that differ", () => {
  const other = smallRun({ frames: 8 }).add("setting", 0, { text: "FERRY_EVICT=<b>a=b" });
  other.add("setting", 0, { text: "FERRY_PRESET=nvidia" });
  other.add("setting", 0, { text: "FERRY_TRACE=other.trace" });
  return open([small, other.at(250).save("other.trace")], async (page) => {
    const [settings, totals] = await page.$$eval("#comparison table", (tables) =>
      tables.map(({ rows }) =>
        [...rows].map((row) => [...row.cells].map((one) => one.textContent)),
      ),
    );
    assert.deepEqual(settings, [
      ["Settings that differ", "EVICT", "PRESET"],
      ["small.trace", "lru", "not set"],
      ["other.trace", "<b>a=b", "nvidia"],
    ]);
    assert.deepEqual(
      totals.map((row) => row.slice(0, 4)),
      [
        ["Totals", "Emulated time", "Allocated", "Budget"],
        ["small.trace", "100 ms", "640 KiB", "256 KiB"],
        ["other.trace", "250 ms", "640 KiB", "512 KiB"],
        ["Change", "× 2.5", "same", "× 2"],
      ],
    );
  });
});

test("two traces share one scale of addresses, whatever their block sizes, and one filter", () => {
  const fine = new Recording().allocate(0, 8, "a").allocate(8, 8, "b");
  const coarse = new Recording({ blockSize: 131072 }).allocate(0, 4, "a").allocate(4, 12, "b");
  return open(
    [fine.at(10).save("fine.trace"), coarse.at(10).save("coarse.trace")],
    async (page) => {
      const charts = [await chartOf(page, 0), await chartOf(page, 1)];
      const blocksAt = async (down) => {
        const names = [];
        for (const chart of charts) names.push((await chart.hover(0.5, down)).split("\n")[0]);
        return names;
      };
      assert.deepEqual(await blocksAt(0.33), ["block 2 of b", "block 1 of b"]);
      assert.deepEqual(await blocksAt(0.78), ["", "block 8 of b"]);
      await press(page, "]");
      assert.deepEqual(await blocksAt(0.28), ["block 4 of b", "block 2 of b"]);
      await page.locator(".filter").first().selectOption({ label: "a" });
      await drawn(page);
      assert.deepEqual(await blocksAt(0.8), ["block 6 of a", "block 3 of a"]);
      await page.uncheck("#linked");
      await press(page, "0");
      assert.deepEqual(await blocksAt(0.78), ["block 4 of b", "block 3 of a"]);
    },
  );
});
