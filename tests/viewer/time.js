// Measures how long a million events take: to become a page, and for that to show its map.
import { statSync } from "node:fs";
import { loadavg } from "node:os";
import { drawn, makePage, startBrowser } from "./browser.js";
import { thrashingRun } from "./traces.js";

const RUNS = 5;

async function secondsOf(work) {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1000;
}

const trace = thrashingRun(1_000_000 - 10, 16384).save("million.trace");
const browser = await startBrowser();
console.log(`Chromium ${browser.version()}, load average ${loadavg()[0].toFixed(1)}`);
for (let run = 0; run < RUNS; run++) {
  let url;
  const making = await secondsOf(() => (url = makePage(trace)));
  const page = await browser.newPage({ viewport: { width: 1400, height: 900 } });
  // Unlike the clock, this leaves out the time that other programs had the processor.
  const session = await page.context().newCDPSession(page);
  await session.send("Performance.enable", { timeDomain: "threadTicks" });
  const opening = await secondsOf(() => page.goto(url).then(() => drawn(page)));
  const { metrics } = await session.send("Performance.getMetrics");
  const busy = metrics.find(({ name }) => name === "ProcessTime").value;
  const size = statSync(new URL(url)).size / 2 ** 20;
  console.log(
    `ferry view: ${making.toFixed(2)} s for ${size.toFixed(1)} MiB; ` +
      `opening: ${opening.toFixed(2)} s, and ${busy.toFixed(2)} s of the page's processor time`,
  );
  await page.context().close();
}
await browser.close();
