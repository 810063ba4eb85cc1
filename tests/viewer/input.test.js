import assert from "node:assert/strict";
import { truncateSync } from "node:fs";
import { test } from "node:test";
import { chartOf, press, says, typeKeys, useBrowser } from "./browser.js";
import { Recording, smallRun, thrashingRun } from "./traces.js";

const open = useBrowser();

test("labels, kernels, devices, settings and file names stay text", () => {
  const markup = (id) =>
    `</script><!--<img src=x onerror="console.log(${id})">'"\\&amp; \${${id}} 重み🙂`;
  const run = smallRun({ weights: markup(1), kernel: markup(2), device: markup(3) });
  run.add("setting", 0, { text: `FERRY_X=${markup(4)}` });
  run.allocate(200, 1, Buffer.from("a\xff\x1b[2J\0\xe2\x80\xaeb", "latin1"));
  const name = markup(5).replaceAll("/", "");
  return open([run.save(name)], async (page) => {
    assert.equal(await page.textContent(".name"), name);
    assert.equal(await page.title(), `${name} – Ferry`);
    says(await page.textContent(".device"), markup(3));
    says(await page.textContent(".filter"), markup(1), "a??[2J??b");
    says(await page.textContent(".report"), markup(1), markup(2), markup(4));
    const chart = await chartOf(page);
    says(await chart.hover(0.3, 0.05), markup(1));
    says(await chart.kernel(0.3), markup(2));
    says(await chart.click(0.3, 0.05), markup(1), markup(2));
    for (const key of "f234567") await press(page, key);
    says(await page.textContent("dialog"), markup(1), name, markup(2));
    assert.equal(await page.locator("img").count(), 0);
  });
});

test("timed plain launches have a table, and overflow is the main finding", () => {
  const name = "<img src=x>".repeat(20);
  const run = new Recording().allocate(0, 8, "weights");
  run.add("time", 0, { text: name, count: 512, value: 9e6 });
  run.add("time", 0, { text: "add", value: 1e6 });
  return open([run.save("timed.trace")], async (page) => {
    says(await page.innerText("p.finding"), "Overflow sent about 512 KiB over the link.", "90%");
    says(await page.textContent(".report"), "--budget=1M", "Plain launches", name);
    assert.equal(await page.locator("img").count(), 0);
  });
});

test("a trace that is cut inside a record opens up to the cut, and says so", () => {
  const run = smallRun();
  // This falls inside the first record at 60 ms.
  truncateSync(run.save("cut.trace", false), run.size - 7 * 32 - 16);
  return open(["cut.trace"], async (page) => {
    says(await page.innerText(".notices"), "cut short", "up to the cut, at 52.000 ms");
    says(await page.innerText(".totals"), "To device 320 KiB", "To host 0");
    says(await (await chartOf(page)).hover(0.99, 0.45), "block 4", "device");
  });
});

test("a trace with no records opens", () =>
  open([new Recording().save("empty.trace")], async (page) => {
    await press(page, "+", "]", "n", "p", "f");
    says(await page.innerText(".pane"), "GPU faults 0", "No fault to step through", "No findings");
  }));

test("records in any order, a vast arena and a vast time break nothing", () => {
  const run = new Recording({ blocks: 2 ** 29 }).allocate(8, 2 ** 29 - 8, "vast");
  const kinds =
    "hint launch launchEnd batch miss hit predict remote evict upload uploaded download downloaded recalled release stored loaded recall prompt".split(
      " ",
    );
  let seed = 1;
  const random = (limit) => (seed = (seed * 48271) % 2147483647) % limit;
  for (let count = 0; count < 1500; count++) {
    const fields = {
      cause: random(8),
      flags: random(64),
      count: random(3),
      launch: random(4),
      value: random(4),
    };
    run.at(count >> 2).add(kinds[random(kinds.length)], random(12), fields);
  }
  return open([run.at(2 ** 40).save("random.trace")], async (page) => {
    const texts = [
      ...(await typeKeys(page, `${"n".repeat(400)}${"+]".repeat(70)}f`, ".story")),
      ...(await typeKeys(page, "1234567p".repeat(80), ".step")),
    ];
    assert.ok(new Set(texts).size > 500);
    for (const text of texts) assert.doesNotMatch(text, /undefined|NaN/);
    await press(page, "Escape");
  });
});

test("beyond a million events the run is aggregated, and the page says so", () => {
  const run = thrashingRun(1_100_000, 2048);
  const seconds = run.time / 1e9;
  // Then all is quiet for so long that the slices are doubled twice.
  run.at(1500).allocate(4096, 2048, "late");
  for (let block = 4096; block < 5120; block++) run.at(4000).cpuFault(block);
  const records = run.records.toLocaleString("en");
  return open([run.at(8000).save("long.trace")], async (page) => {
    says(await page.innerText(".notices"), `only the first 1,000,000 of ${records} events`);
    const faults = Math.round(seconds * 1e5).toLocaleString("en");
    says(await page.innerText(".totals"), `GPU faults ${faults} `);
    const chart = await chartOf(page);
    says(await chart.hover(0.48, 0.6), "of late", "untouched");
    says(await chart.hover(0.52, 0.6), "of late", "host");
    says(await chart.hover(0.999, 0.9), "of late", "untouched");
    assert.equal(await chart.hover(0.17, 0.6), "");
    for (const across of [0.1, 0.146]) {
      assert.equal(await chart.lane(0, across), "Link to device: 6.1 GiB/s");
      assert.equal(await chart.lane(2, across), "Budget in use: 64 MiB");
    }
    assert.equal(await chart.lane(0, 0.3), "Link to device: 0");
    says(await chart.click(0.1, 0.2), "of loop", "sweep (launch");
    says(await chart.click(0.6, 0.2), "aggregated");
    await press(page, "f");
    says(await page.innerText("dialog"), "A fault on block", "of loop");
  });
});
