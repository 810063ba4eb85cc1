import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { chartOf, drawn, press, says, typeKeys, useBrowser } from "./browser.js";
import {
  ALLOCATION,
  BLOCK,
  CPU_FAULT,
  EVICTION,
  FAULT,
  HIT,
  HOST,
  LAUNCH,
  MAPPED,
  MISS,
  PLAIN,
  PREDICTION,
  PREFETCH,
  PREPARE,
  REQUEST,
  Recording,
  record,
  smallRun,
} from "./traces.js";

const open = useBrowser();
const small = smallRun().save("small.trace");
const row = (index) => (index + 0.5) / 10;

test("a move tells who touched what, who decided, what was evicted and whether it was used", () =>
  open([small], async (page) => {
    const chart = await chartOf(page);
    says(
      await chart.click(0.8, row(4)),
      "To the device: block 4 of weights",
      "forward (launch 1) tried to write it at 40.000 ms",
      "placement policy “always”",
      "eviction policy “lru” evicted block 3 of weights",
      "It took frame 3, which was freed that way",
      "64 KiB set out at 44.000 ms, and arrived 6 ms later",
      "Yes, by 1 launch",
      "It stayed to the end",
    );
    await page.click(".story button:text('block 3 of weights')");
    says(
      await page.innerText(".story"),
      "Back to the host: block 3",
      "“lru” evicted it at 41.000 ms, to make room for block 4",
      "Nothing had to be copied back",
      "had just faulted on blocks 0, 1 and 2 of weights",
      "prefetch policy “tree”",
      "Nothing. It took frame 3, which was free",
      "No: it left before",
    );
    says(await chart.click(0.3, row(0)), "tried to read", "Kernels touched 4 of its 32 parts");
    says(
      await chart.click(0.9, row(1)),
      "Back to the host: block 1",
      "The CPU tried to read byte 12",
      "64 KiB was copied back",
      "The device kept its copy",
    );
    says(await chart.click(0.9, row(5)), "Used over the link: block 5", "it prefers the host");
    says(
      await chart.click(0.9, row(6)),
      "Written to the spill file: block 6",
      "64 KiB was written to the spill file",
    );
    says(await chart.click(0.3, row(6)), "Not moved yet: block 6", "The CPU tried to write");
    says(await chart.click(0.9, row(7)), "No move: block 7");
  }));

test("a block that plain launches may have used is not called unused, and an address has one owner at a time", () => {
  const run = new Recording().allocate(0, 1, "old");
  run.at(10).add("hint", 0, { cause: 64, count: 1 }).upload(0, REQUEST, 0).add("uploaded");
  run
    .at(20)
    .add("launch", 0, { flags: PLAIN, launch: 1 })
    .at(30)
    .add("launchEnd", 0, { flags: PLAIN });
  run.at(40).add("free", 0, { count: 1 }).add("recall").add("recalled").add("release");
  run.at(60).allocate(0, 1, "new");
  return open([run.at(100).save("plain.trace")], async (page) => {
    const chart = await chartOf(page);
    says(
      await chart.click(0.25, 0.5),
      "block 0 of old",
      "The program prefetched it at 10.000 ms",
      "Unknown: a plain launch",
      "The program freed it",
    );
    assert.equal(await chart.hover(0.5, 0.5), "");
    says(await chart.hover(0.8, 0.5), "block 0 of new", "untouched");
    await press(page, "f");
    says(await page.innerText(".story"), "No fault to step through");
  });
});

/** Two trees of four blocks fault in one batch, whose last message is a hit in a third. */
function prefetchingRun(policy, revision = 1) {
  const run = new Recording({ frames: 12, revision });
  run.add("setting", 0, { text: `FERRY_PREFETCH=${policy}` }).allocate(0, 12, "data");
  run.upload(8, REQUEST, 8).add("uploaded", 8);
  run.at(10).add("launch", 0, { launch: 1, text: "scan" }).add("batch", 0, { count: 2 });
  run.add("miss", 0, { launch: 1 }).add("miss", 4, { launch: 1 }).add("hit", 8, { launch: 1 });
  run.predict([1, 5, 6], MISS, revision ? [0, 4] : []);
  for (const block of [0, 4]) run.at(11).upload(block, FAULT, block).add("uploaded", block);
  for (const block of [1, 5, 6]) run.upload(block, PREDICTION, block).add("uploaded", block);
  return run.at(100).save("prefetch.trace");
}

test("the tree's prefetches are put down to, and counted for, their own region", () =>
  open([prefetchingRun("tree:leaves=4,threshold=20")], async (page) => {
    const chart = await chartOf(page);
    says(await chart.click(0.5, 5.5 / 12), "block 5", "had just faulted on block 4 of data.");
    says(await chart.click(0.5, 1.5 / 12), "block 1", "had just faulted on block 0 of data.");
    await press(page, "f", "4");
    says(await page.innerText(".step"), "asked for 1 more block.", "got 2 blocks", "▲ + · ·");
  }));

test("another policy's prefetch is put down to all the faults that it was given", () =>
  open([prefetchingRun("default")], async (page) => {
    const story = await (await chartOf(page)).click(0.5, 5.5 / 12);
    says(story, "faulted on blocks 0 and 4 of data.", "does not say which", "policy “default”");
    await press(page, "f");
    says(await page.innerText("dialog h2"), "block 4 of data");
  }));

test("a trace from before causes were recorded says that they are not known", () =>
  open([prefetchingRun("tree:leaves=4,threshold=20", 0)], async (page) => {
    const story = await (await chartOf(page)).click(0.5, 5.5 / 12);
    says(story, "Who touched it", "is not known: the Ferry that wrote", "Who decided", "“tree");
    assert.equal(await page.locator(".story .link").count(), 0);
  }));

test("each cause of a prefetch is told", () => {
  const run = new Recording({ frames: 10 }).allocate(0, 10, "data");
  const missed = [...Array(10).keys()].map((index) => 20 + index);
  run.predict([1], ALLOCATION).upload(0, REQUEST, 0).add("uploaded", 0);
  run.cpuFault(9).predict([2], CPU_FAULT, [9]).predict([3], PREPARE, [0], { value: 7 });
  run.add("launch", 0, { launch: 1, text: "other", value: 6 });
  run.add("launch", 0, { launch: 2, text: "scan", value: 7 });
  run.predict([4], LAUNCH, [0], { launch: 2 }).predict([5], PREFETCH);
  for (const block of missed) run.add("miss", block, { launch: 1 });
  run.add("hit", 0, { launch: 1 }).predict([6], HIT, [0], { launch: 1 }).predict([7], MISS, missed);
  run.predict([8], PREPARE, [0], { flags: PLAIN }).predict([9], 99);
  for (let block = 1; block < 10; block++)
    run.upload(block, block === 8 ? REQUEST : PREDICTION, block).add("uploaded", block);
  const causes = [
    "just allocated the blocks from block 0 of data on.",
    "The CPU had just faulted on block 9 of data.",
    "about to start the kernel scan (launch 2).",
    "just launched the kernel scan (launch 2).",
    "just prefetched block 0 of data.",
    "The kernel other (launch 1) had just used block 0 of data.",
    "blocks 20, 21, 22, 23, 24, 25, 26 and 27, and on 2 blocks further away.",
    "about to start a plain launch.",
    "What prompted the policy is not known.",
  ];
  return open([run.at(100).save("causes.trace")], async (page) => {
    const chart = await chartOf(page);
    for (const [index, cause] of causes.entries())
      says(await chart.click(0.5, row(index + 1)), "Who touched it", cause, "prefetch policy");
  });
});

test("evictions that are given up, are for nobody, or take a duplicate are told as such", () => {
  const run = new Recording({ frames: 5 }).allocate(0, 10, "data");
  for (const block of [0, 1, 2, 3, 4]) run.upload(block, REQUEST, block).add("uploaded", block);
  const arrive = (block, frame) => run.upload(block, FAULT, frame).add("uploaded", block);
  const letGo = (block, cause) =>
    run.add("recall", block, { cause }).add("recalled", block, { cause });
  run.at(10).add("miss", 5).add("evict", 0, { value: 5 });
  letGo(0, EVICTION).at(20).add("miss", 0);
  arrive(0, 0).at(30).cpuFault(1);
  letGo(1, HOST).at(40).add("evict", 1, { value: 5 }).add("release", 1, { cause: EVICTION });
  run.evict(2, 0xffffffff);
  arrive(5, 2).at(50).add("miss", 6).evict(3, 6).add("remote", 6).at(60).add("miss", 6);
  arrive(6, 3).at(70).evict(4, 4).at(80).add("miss", 4);
  arrive(4, 4);
  return open([run.at(100).save("evictions.trace")], async (page) => {
    const chart = await chartOf(page);
    const given = await chart.click(0.15, row(0));
    says(given, "Asked to leave: block 0", "an eviction that was given up");
    assert.doesNotMatch(given, /evicted it|kept its copy/);
    says(await chart.hover(0.15, row(0)), "ms: device");
    says(await chart.click(0.9, row(0)), "Nothing. It still had frame 0");
    says(await chart.click(0.9, row(1)), "The CPU tried", "both sides had it", "room for block 5");
    says(await chart.click(0.9, row(2)), "evicted it at 40.000 ms, to have a frame free");
    says(await chart.click(0.9, row(5)), "evicted block 1 of data. It took frame 2, which another");
    says(await chart.click(0.9, row(3)), "a waiting block that then did not come");
    says(await chart.click(0.9, row(6)), "What was evicted for it Nothing.");
    says(await chart.click(0.9, row(4)), "What was evicted for it Nothing.");
  });
});

/** Kernels hold blocks 0 and 1 when they are chosen as victims. Only block 0 leaves in the end. */
function heldRun() {
  const run = new Recording({ frames: 2 }).allocate(0, 10, "data");
  const choose = (block) =>
    run.add("evict", block, { value: 5 }).add("recall", block, { cause: EVICTION });
  for (const block of [0, 1]) run.at(1).upload(block, REQUEST, block).add("uploaded", block);
  run.at(10).add("miss", 5, { launch: 1 });
  choose(0).at(20).add("miss", 0, { launch: 1 }).at(30);
  choose(0).at(40);
  choose(1).at(60).evict(0, 5).upload(5, FAULT, 0).add("uploaded", 5);
  run.at(80).add("miss", 0, { launch: 2 }).add("remote", 0);
  return run.at(100);
}

test("an eviction that kernels held up is no move, and answers no fault", () =>
  open([heldRun().save("held.trace")], async (page) => {
    assert.deepEqual(await typeKeys(page, "nnnnn", ".story h3"), [
      "To the device: block 0 of data",
      "To the device: block 1 of data",
      "Back to the host: block 0 of data",
      "To the device: block 5 of data",
      "Used over the link: block 0 of data",
    ]);
    const chart = await chartOf(page);
    says(
      await chart.click(0.5, row(0)),
      "To the device",
      "Was it used? Yes",
      "evicted it at 60.000 ms",
      "2 times, first at 10.000 ms, but gave up",
    );
    says(await chart.click(0.5, row(1)), "To the device", "stayed to the end", "at 40.000 ms, but");
    says(await chart.click(0.9, row(5)), "evicted block 0 of data. It took frame 0");
    const steps = await typeKeys(page, "fn3", ".step");
    says(steps[1], "at 20.000 ms", "still had its frame");
    says(steps[2], "nothing to decide");
  }));

test("an eviction that is under way where a trace is cut is not called given up", () =>
  open([heldRun().save("held-cut.trace", false)], async (page) => {
    const story = await (await chartOf(page)).click(0.9, row(1));
    says(story, "Asked to leave", "at 40.000 ms, and the records end before it does");
    assert.doesNotMatch(story, /gave up/);
  }));

test("after remote use, a migration is put down to the fault that caused it", () => {
  const run = new Recording().allocate(0, 10, "data");
  for (const block of [0, 1]) run.at(10).add("miss", block, { launch: 1 }).add("remote", block);
  for (const block of [0, 1]) run.at(20).add("miss", block, { launch: 2 });
  run.at(30).add("miss", 0, { launch: 3 }).upload(0, FAULT, 0).add("uploaded", 0);
  run.at(40).predict([1], LAUNCH, [0], { launch: 4 }).upload(1, PREDICTION, 1).add("uploaded", 1);
  return open([run.at(100).save("remote.trace")], async (page) => {
    const chart = await chartOf(page);
    says(await chart.click(0.9, row(0)), "launch 3 tried to read it at 30.000 ms");
    const steps = await typeKeys(page, "f3pp", ".step");
    says(steps[1], "let this block migrate");
    for (const step of steps.slice(2)) says(step, "This block stays on the host");
  });
});

test("a mapped file's block is read, uploaded, dropped and read again", () => {
  const run = new Recording().add("allocate", 0, { count: 1, flags: MAPPED });
  run.at(5).add("miss", 0, { launch: 1 }).at(10).add("loaded", 0, { value: BLOCK });
  run.at(20).upload(0, FAULT, 0).add("uploaded").at(40).evict(0, 0xffffffff);
  run.at(60).add("stored").at(80).add("loaded", 0, { value: BLOCK });
  return open([run.at(100).save("file.trace")], async (page) => {
    const chart = await chartOf(page);
    says(await chart.click(0.15, 0.5), "First read from its file", "64 KiB", "to the device");
    says(await chart.click(0.7, 0.5), "Dropped from host memory", "it had not changed");
    says(await chart.click(0.9, 0.5), "Back into host memory", "64 KiB was read from its file");
    says(await chart.click(0.3, 0.5), "The copy It was read from its file at 10.000 ms");
    await press(page, "f", "7");
    says(await page.innerText(".step"), "the file 5 ms", "a frame and the link 10 ms");
  });
});

test("a spilled block of zeros is neither written nor read", () => {
  const run = new Recording().allocate(0, 1, "zeros").cpuFault(0);
  run.at(20).add("stored").at(40).add("loaded").at(60).upload(0, REQUEST, 0).add("uploaded");
  return open([run.at(100).save("zeros.trace")], async (page) => {
    const chart = await chartOf(page);
    says(await chart.click(0.3, 0.5), "Dropped from host memory", "all zeros");
    says(await chart.click(0.5, 0.5), "Back into host memory", "No bytes had to be read");
    assert.equal(await page.locator(".story .link").count(), 0);
    assert.doesNotMatch(await chart.click(0.8, 0.5), /file/);
  });
});

test("step mode starts at the fault in sight that shows the most", () => {
  const run = new Recording({ frames: 2 }).allocate(0, 4, "data");
  run.at(10).add("miss", 3).add("remote", 3);
  run.at(20).add("miss", 0).upload(0, FAULT, 0).add("uploaded", 0);
  run.at(80).add("miss", 1).add("predict", 2, { cause: 1 }).evict(0, 1).upload(1, FAULT, 0);
  return open([run.at(100).save("faults.trace")], async (page) => {
    await press(page, "f");
    says(await page.innerText("dialog h2"), "block 1 of data");
    await press(page, "Escape", "+", "ArrowLeft", "ArrowLeft");
    await (await chartOf(page)).click(0.1, 0.6);
    await press(page, "f");
    says(await page.innerText("dialog h2"), "block 0 of data");
  });
});

test("the keyboard alone selects moves, and steps through faults", () =>
  open([small], async (page) => {
    const after = async (...keys) => {
      await press(page, ...keys);
      return page.innerText("dialog .step");
    };
    await press(page, "n", "n", "n", "p");
    says(await page.innerText(".story h3"), "To the device: block 1 of weights");
    says(
      await after("f"),
      "Table",
      "tried to write it at 10.000 ms",
      "block 6 host",
      "block 7 untouched",
    );
    says(await page.innerText("dialog"), "A fault on block 1 of weights", "the emulated device's");
    says(await page.innerText("dialog .chosen"), "block 1 host");
    says(
      await after("ArrowRight"),
      "Request queue",
      "3 misses and 0 hits",
      "block 0 miss (read)",
      "block 1 miss (write)",
    );
    says(await after("ArrowRight"), "Sorted batch", "“always” let this block migrate");
    says(
      await after("ArrowRight"),
      "Prefetch tree",
      "asked for 1 more block",
      "3/8 3/4 0/4 2/2 1/2 0/2 0/2 ▲ ▲ ▲ + · · · ·",
    );
    assert.deepEqual(await page.locator(".dense").allInnerTexts(), ["3/4", "2/2"]);
    says(await after("ArrowRight"), "Eviction", "Nothing. It took frame 1, which was free");
    says(await after("ArrowRight"), "Copy", "8 ms later", "4 blocks set out together");
    says(await after("ArrowRight", "ArrowRight"), "Resume", "frame 1", "11 ms after");

    says(
      await after("n", "n"),
      "Waiting for a frame and the link 4 ms",
      "On its way 6 ms",
      "a use 2 ms",
    );
    says(await after("5"), "evicted block 3 of weights", "No: it left before", "left frame 3");
    says(await after("ArrowLeft"), "asked for nothing more", "5/8 4/4 1/4", "✓ ✓ ✓ ✓ ▲ · · ·");
    says(await after("2"), "2 misses and 1 hit");
    says(
      await after("n", "3"),
      "it prefers the host",
      "block 4 launch 1 migrates",
      "block 5 launch 1 stays on host",
    );
    says(await after("7"), "marked the entry as remote");
    await press(page, "Escape");
    assert.ok(await page.isHidden("dialog"));
    says(await page.innerText(".story h3"), "Used over the link: block 5");
    await press(page, "n");
    says(await page.innerText(".story h3"), "Back to the host: block 3");
  }));

for (const settings of [{ FERRY_TRACE_USAGE: "on" }, { FERRY_PRESET: "nvidia" }]) {
  test(`a real run with ${JSON.stringify(settings)} agrees with its statistics and its report`, () => {
    record("real.trace", "stencil", { FERRY_BUDGET: "1M", FERRY_STATS: "stats.json", ...settings });
    const stats = JSON.parse(readFileSync("stats.json", "utf8"));
    const report = execFileSync(process.env.FERRY, ["report", "real.trace"], { encoding: "utf8" });
    return open(["real.trace"], async (page) => {
      const [faults, evictions] = [stats.cpu_faults, stats.evictions].map((count) =>
        count.toLocaleString("en"),
      );
      says(
        await page.innerText(".totals"),
        "Budget 1 MiB",
        `CPU faults ${faults} Evictions ${evictions} `,
      );
      const titles = (text) =>
        [...text.matchAll(/([A-Z][\w -]+) moved \d/g)].map((match) => match[1]);
      assert.deepEqual(titles(await page.innerText(".report")), titles(report));

      await page.selectOption(".filter", { label: "grid A" });
      await page.click("button:text('Step through a fault')");
      await drawn(page);
      const steps = await typeKeys(page, "1234567p".repeat(30), ".step");
      assert.equal(
        steps.some((step) => step.includes("The tree halves")),
        "FERRY_PRESET" in settings,
      );
      for (const text of steps) assert.doesNotMatch(text, /undefined|NaN|does not say/);
    });
  });
}
