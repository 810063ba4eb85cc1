// Traces from a real GPU, where moves overlap and misses come in large batches.
import assert from "node:assert/strict";
import { test } from "node:test";
import { drawn, press, says, typeKeys, useBrowser } from "./browser.js";
import { GPU_RUN, REWRITTEN_RUN, kindsIn } from "./traces.js";

const open = useBrowser();

/** What every step of every fault says. */
async function readSteps(page, trace) {
  const faults = kindsIn(trace).filter((kind) => kind === "miss").length;
  await page.click("button:text('Step through a fault')");
  await drawn(page);
  const keys = "p".repeat(faults) + "1234567n".repeat(faults);
  const steps = await typeKeys(page, keys, ".step");
  for (const text of steps) assert.doesNotMatch(text, /undefined|NaN|emulated/);
  return steps;
}

test("a GPU's trace has the totals that the program printed, and real times", () =>
  open([GPU_RUN], async (page) => {
    says(
      await page.innerText(".totals"),
      "Time 209 ms",
      "Budget 16 MiB",
      "To device 46.3 MiB",
      "To host 32.8 MiB",
      "GPU faults 240 CPU faults 54 Evictions 171",
    );
    const text = await page.innerText("main");
    says(text, "NVIDIA H200", "Thrashing moved 47.5 MiB of grid B", "spread_heat");
    assert.doesNotMatch(text, /emulated/i);
    const steps = await readSteps(page, GPU_RUN);
    assert.ok(steps.some((step) => step.includes("marked the entry as remote")));
    assert.ok(steps.some((step) => /evicted block \d+ of grid/.test(step)));
  }));

test("rewritten kernels have names, faults and stories, as checked ones do", () =>
  open([REWRITTEN_RUN], async (page) => {
    says(await page.innerText(".totals"), "To device 24 MiB", "GPU faults 49", "Evictions 4");
    says(await page.innerText(".report"), "_Z5twicePim", "_Z4fillPim");
    await press(page, "n");
    says(await page.innerText(".story"), "To the device: block", "Who touched it", "_Z4fillPim");
    const steps = await readSteps(page, REWRITTEN_RUN);
    assert.ok(steps.some((step) => step.includes("_Z5twicePim")));
  }));
