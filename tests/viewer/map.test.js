import assert from "node:assert/strict";
import { test } from "node:test";
import { CHROMIUM_ONLY, chartOf, drawn, press, says, useBrowser } from "./browser.js";
import { FAULT, MAPPED, PLAIN, Recording, smallRun, thrashingRun } from "./traces.js";

const open = useBrowser();
const small = smallRun().save("small.trace");
/** The middle of a row of the small run. */
const row = (index) => (index + 0.5) / 10;

function legendOf(page) {
  return page.$$eval(".legend .swatch", (swatches) =>
    Object.fromEntries(
      swatches.map((one) => [one.parentNode.textContent, getComputedStyle(one).backgroundColor]),
    ),
  );
}

test("each place has its colour from the legend, in both themes", () =>
  open([small], async (page) => {
    const chart = await chartOf(page);
    const spots = {
      host: [0.9, row(3)],
      device: [0.9, row(0)],
      both: [0.9, row(1)],
      "used remotely": [0.9, row(5)],
      "on its way": [0.16, row(0)],
      "in a file": [0.9, row(6)],
      untouched: [0.9, row(7)],
    };
    const light = await legendOf(page);
    for (const [place, spot] of Object.entries(spots)) {
      says(await chart.hover(...spot), "of weights", `: ${place}`);
      assert.equal(await chart.colour(...spot), light[place], place);
    }
    says(await chart.hover(0.5, row(9)), "block 1 of scratch", "untouched");
    assert.equal(await chart.hover(0.7, row(9)), "", "it has been freed");

    await page.click("#theme");
    await drawn(page);
    const dark = await legendOf(page);
    assert.notDeepEqual(dark, light);
    for (const [place, spot] of Object.entries(spots))
      assert.equal(await chart.colour(...spot), dark[place], place);
  }));

test("a mapped file's blocks are in a file until they are read", () => {
  const run = new Recording().add("allocate", 0, { count: 2, flags: MAPPED });
  run.at(2).cpuFault(0).at(5).add("loaded", 0).at(10);
  return open([run.save("mapped.trace")], async (page) => {
    const chart = await chartOf(page);
    for (const across of [0.1, 0.3]) says(await chart.hover(across, 0.25), ": in a file");
    says(await chart.hover(0.7, 0.25), ": host");
    says(await chart.hover(0.7, 0.75), ": in a file");
  });
});

test("kernels, the link and the budget are on the map's axis", () =>
  open([small], async (page) => {
    const chart = await chartOf(page);
    says(await chart.kernel(0.3), "forward", "Launch 1, on stream 0: 50 ms");
    assert.equal(await chart.kernel(0.7), "");
    assert.equal(await chart.lane(0, 0.47), "Link to device: 10.4 MiB/s");
    assert.equal(await chart.lane(0, 0.3), "Link to device: 0");
    assert.equal(await chart.lane(1, 0.72), "Link to host: 15.6 MiB/s");
    assert.equal(await chart.lane(2, 0.3), "Budget in use: 256 KiB");
    assert.equal(await chart.lane(2, 0.425), "Budget in use: 192 KiB");
    says(
      await page.innerText(".totals"),
      "Emulated time 100 ms",
      "To device 320 KiB",
      "To host 64 KiB",
      "GPU faults 5",
      "CPU faults 8",
      "Evictions 1",
    );
    says(await page.innerText(".notices"), "emulated device", "not a GPU's");
  }));

test("each stream has its row of kernels, and two maps line up whatever their streams", () => {
  const run = new Recording().allocate(0, 2, "data");
  run.at(10).add("launch", 0, { launch: 1, count: 0, text: "left" });
  run.at(20).add("launch", 0, { launch: 2, count: 7, text: "right" });
  run.add("miss", 1, { launch: 2 }).upload(1, FAULT, 0).add("uploaded", 1);
  run.at(30).add("hit", 1, { launch: 1 }).at(50).add("launchEnd", 0, { launch: 2 });
  run.at(60).add("launchEnd", 0, { launch: 1 });
  run.at(70).add("launch", 0, { launch: 1, flags: PLAIN });
  run.at(90).add("launchEnd", 0, { flags: PLAIN });
  return open([run.at(100).save("streams.trace"), small], async (page) => {
    const chart = await chartOf(page, 0, 2);
    says(await chart.kernel(0.3, 0), "left", "Launch 1, on stream 0: 50 ms");
    says(await chart.kernel(0.3, 1), "right", "Launch 2, on stream 7: 30 ms");
    assert.equal(await chart.kernel(0.55, 1), "");
    says(await chart.kernel(0.8, 0), "plain", "20 ms");
    says(
      await chart.click(0.4, row(1)),
      "right (launch 2) tried to read",
      "first by left (launch 1)",
    );
    says(await (await chartOf(page, 1, 2)).hover(0.4, 0.09), "block 0 of weights");
  });
});

test("it zooms, pans and filters", () =>
  open([small], async (page) => {
    const chart = await chartOf(page);
    const spotAt = async (across, down) => {
      const [, block, time] = /^block (\d+).*\nAt ([\d.]+) ms/.exec(
        await chart.hover(across, down),
      );
      return [Math.round(time), Number(block)];
    };
    await press(page, "+", "]");
    assert.deepEqual(await spotAt(0.1, 0.02), [30, 2]);
    await press(page, "ArrowRight", "ArrowDown");
    assert.deepEqual(await spotAt(0.1, 0.02), [40, 3]);
    await page.mouse.down();
    const { x, y } = await page.locator("canvas").boundingBox();
    await page.mouse.move(x + 112 + 0.5 * chart.width, y + 58);
    await page.mouse.up();
    await drawn(page);
    assert.deepEqual(await spotAt(0.1, 0.02), [20, 3]);

    await press(page, "0");
    assert.deepEqual(await spotAt(0.2, row(0)), [20, 0]);
    await page.evaluate(() => {
      window.wheeled = new Promise((resolve) => addEventListener("wheel", () => resolve()));
    });
    await page.mouse.move(x + 112, y + 99);
    await page.keyboard.down("Control");
    await page.mouse.wheel(0, -100);
    await page.keyboard.up("Control");
    await page.evaluate(() => window.wheeled);
    await drawn(page);
    assert.deepEqual(await spotAt(0.2, row(0)), [14, 0]);

    await page.selectOption(".filter", { label: "scratch" });
    await drawn(page);
    says(await chart.hover(0.3, 0.1), "block 0 of scratch");
    assert.equal(await chart.lane(2, 0.3), "Budget in use: 0");
    await page.click(".report button:text('weights')");
    await drawn(page);
    says(await chart.hover(0.3, 0.95), "block 7 of weights");
  }));

test("two traces share a time axis until it is unlinked, and keep their own findings", () => {
  const gpu = smallRun({ backend: "cuda", device: "Some GPU" }).at(500).save("gpu.trace");
  return open([gpu, thrashingRun(2000, 16).save("loop.trace")], async (page) => {
    const [left, right] = await page.locator(".pane").all();
    const [first, second] = await Promise.all(
      (await page.locator("canvas").all()).map((one) => one.boundingBox()),
    );
    assert.ok(first.y === second.y && first.x + first.width <= second.x, "side by side");
    assert.doesNotMatch(await left.innerText(), /emulated/i);
    says(await left.innerText(), "gpu.trace", "Some GPU", "No findings");
    says(
      await right.innerText(),
      "loop.trace",
      "emulated",
      "Thrashing moved",
      "loop",
      "FERRY_BUDGET",
    );

    const chart = await chartOf(page, 1);
    assert.equal(await chart.hover(0.5, 0.5), "", "the shorter run has ended");
    await page.uncheck("#linked");
    await drawn(page);
    says(await chart.hover(0.5, 0.5), "of loop", "At 1.1");
    says(await chart.click(0.5, 0.5), "of loop", "sweep");
    const story = await right.locator(".story").boundingBox();
    assert.ok(story.y + story.height <= page.viewportSize().height + 1, "the story is in sight");
  });
});

test("two traces share their lanes' scales until they are unlinked", () => {
  const copying = (count) => {
    const run = new Recording({ frames: count }).allocate(0, count, "data");
    for (let block = 0; block < count; block++) run.upload(block, FAULT, block);
    for (let block = 0; block < count; block++) run.at(10).add("uploaded", block);
    return run.save(`${count}.trace`);
  };
  return open([copying(3), copying(7)], async (page) => {
    const [slow, fast] = [await chartOf(page, 0), await chartOf(page, 1)];
    const heights = (lane) => Promise.all([slow, fast].map((one) => one.barHeight(lane, 0.5)));
    for (const lane of [0, 2]) assert.deepEqual(await heights(lane), [18, 40]);
    await page.uncheck("#linked");
    await drawn(page);
    for (const lane of [0, 2]) assert.deepEqual(await heights(lane), [40, 40]);
  });
});

/** The colours at the middles of a picture's equal parts, from left to right. */
function sample({ png, count }) {
  const bytes = Uint8Array.from(atob(png), (letter) => letter.charCodeAt(0));
  return createImageBitmap(new Blob([bytes])).then((image) => {
    const pen = new OffscreenCanvas(count, 1).getContext("2d");
    pen.imageSmoothingEnabled = false;
    pen.drawImage(image, 0, 0, count, 1);
    return [...pen.getImageData(0, 0, count, 1).data];
  });
}

/** From sRGB to Oklab, where distances follow what the eye sees. */
function toOklab(channels) {
  const times = (matrix, vector) =>
    matrix.map((line) => line.reduce((sum, factor, at) => sum + factor * vector[at], 0));
  const linear = channels.map((one) =>
    one <= 10 ? one / 3294.6 : ((one / 255 + 0.055) / 1.055) ** 2.4,
  );
  // prettier-ignore
  const cones = times([[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.63]], linear);
  // prettier-ignore
  return times([[0.2105, 0.7936, -0.0041], [1.978, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]], cones.map(Math.cbrt));
}

for (const colorScheme of ["light", "dark"]) {
  test(
    `the ${colorScheme} colours stay apart under Chromium's simulations of colour blindness`,
    CHROMIUM_ONLY,
    () =>
      open(
        [small],
        async (page) => {
          const legend = await legendOf(page);
          const names = Object.keys(legend);
          assert.equal(names.length, 7);
          const stripes = Object.values(legend).map(
            (colour) => `<div style="flex: 1; background: ${colour}"></div>`,
          );
          await page.setContent(
            `<div style="position: fixed; inset: 0; display: flex">${stripes.join("")}</div>`,
          );
          const session = await page.context().newCDPSession(page);
          for (const type of ["none", "protanopia", "deuteranopia", "tritanopia"]) {
            await session.send("Emulation.setEmulatedVisionDeficiency", { type });
            const png = (
              await page.screenshot({ clip: { x: 0, y: 0, width: 1400, height: 8 } })
            ).toString("base64");
            const seen = await page.evaluate(sample, { png, count: names.length });
            const colours = names.map((_, at) => seen.slice(4 * at, 4 * at + 3));
            assert.equal(
              `rgb(${colours[0].join(", ")})` === legend.host,
              type === "none",
              "the simulation is on",
            );
            for (const [a, one] of colours.map(toOklab).entries()) {
              for (const [b, other] of colours.slice(0, a).map(toOklab).entries()) {
                const distance = Math.hypot(...one.map((part, at) => part - other[at]));
                assert.ok(
                  distance >= 0.1,
                  `${type}: ${names[a]} and ${names[b]} are ${distance} apart`,
                );
              }
            }
          }
        },
        { colorScheme },
      ),
  );
}
